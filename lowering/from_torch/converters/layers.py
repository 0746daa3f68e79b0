"""Matrix products, attention, softmax and normalisation."""

import math
from collections.abc import Sequence

import numpy as np

from ....dialects.ccuo.graph import Tensor, matmul
from ....dialects.ccuo.operators.attention import Attention
from ....dialects.ccuo.operators.linear import accumulator_for
from ....dialects.ccuo.tolerance import working_type
from ....support.errors import TegulaError
from ....support.maths.shapes import common_shape
from ....support.tensors.elements import BOOL, Shape
from ..call import Call, along, converts


@converts("mm", "bmm", "mv", "dot", "_int_mm")
def product(call: Call, a: Tensor, b: Tensor) -> Tensor:
    return matmul(a, b, call.element)


@converts("addmm", "baddbmm", "addmv")
def product_and_sum(
    call: Call, c: Tensor, a: Tensor, b: Tensor, beta: float, alpha: float
) -> Tensor:
    def scaled(x: Tensor, factor: float) -> Tensor:
        return x if factor == 1 else x * call.typed(factor, x.element)

    y = scaled(matmul(a, b, accumulator_for(a.element)), alpha)
    return y + scaled(c.cast(y.element), beta) if beta else y


@converts("_softmax", "_log_softmax")
def softmax(call: Call, x: Tensor, dim: int, *_: object) -> Tensor:
    x, axis = along(call.typed(x), dim)
    return x.op(call.name.removeprefix("_"), axis=axis)


@converts("_safe_softmax")
def safe_softmax(call: Call, x: Tensor, dim: int, *_: object) -> Tensor:
    x, axis = along(call.typed(x), dim)
    return x.op("masked_softmax", x.compare("ne", -math.inf), axis=axis)


@converts("scaled_dot_product_attention")
def attention(
    call: Call,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    dropout: float,
    causal: bool,
    scale: float | None,
    *_: object,
) -> Tensor:
    """Any number of axes may come before the heads, and all of those broadcast."""
    if dropout:
        raise TegulaError("dropout is not supported")
    *batch, heads, _queries, _width = (1, 1, *call.shape)

    def batched(x: Tensor, heads: int | None) -> Tensor:
        inner = (1, 1, 1, *x.shape)[-3:]
        inner = (heads or inner[0], *inner[1:])
        return x.broadcast((*batch, *inner)).reshape((math.prod(batch), *inner))

    (key_heads,) = common_shape([x.shape[-3:-2] or (1,) for x in (k, v)])
    scale = 1 / math.sqrt(q.shape[-1] or 1) if scale is None else scale
    if mask and mask.element == BOOL:  # PyTorch adds any mask, so that it hides no NaN.
        mask = mask.where(call.typed(0), -math.inf)
    contract = Attention(scale, causal, sum_type=working_type(q.element).name if mask else "")
    q, k, v = batched(q, heads), batched(k, key_heads), batched(v, key_heads)
    operands = contract.completed(q, k, v, mask and batched(mask, None))
    return call.graph.apply(contract, *operands).reshape(call.shape)


@converts("_scaled_dot_product_flash_attention_for_cpu")
def flash_attention(
    call: Call,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    dropout: float,
    causal: bool,
    mask: Tensor | None,
    scale: float | None,
) -> Tensor:
    return attention(call, q, k, v, mask, dropout, causal, scale)


def _affine(call: Call, shape: Shape, x: Tensor, *given: Tensor | None) -> list[Tensor]:
    """x, a scale and a bias, which may be missing, and any statistics, all in one type."""
    element = max((each.element for each in (x, *given) if each), key=lambda each: each.bits)
    neutral = (call.typed(n == 0, element).broadcast(shape) for n in range(len(given)))
    others = (each or default for each, default in zip(given, neutral, strict=True))
    return [each.cast(element) for each in (x, *others)]


@converts("native_layer_norm")
def layer_norm(
    call: Call,
    x: Tensor,
    shape: Sequence[int],
    scale: Tensor | None,
    bias: Tensor | None,
    eps: float,
) -> Tensor:
    x, *affine = _affine(call, tuple(shape), x, scale, bias)
    return x.op("layernorm", *affine, axis=x.spec.rank - len(shape), epsilon=eps)


@converts("rms_norm", "_fused_rms_norm")
def rms_norm(
    call: Call, x: Tensor, shape: Sequence[int], scale: Tensor | None, eps: float | None
) -> Tensor:
    x, scale = _affine(call, tuple(shape), x, scale)
    eps = float(np.finfo(x.widened().element.dtype).eps) if eps is None else eps
    return x.op("rmsnorm", scale, axis=x.spec.rank - len(shape), epsilon=eps)


@converts("native_group_norm")
def group_norm(
    call: Call,
    x: Tensor,
    scale: Tensor | None,
    bias: Tensor | None,
    batch: int,
    channels: int,
    pixels: int,
    groups: int,
    eps: float,
) -> Tensor:
    x, *affine = _affine(call, (channels,), x, scale, bias)
    return x.op("groupnorm", *affine, groups=groups, epsilon=eps)


@converts("_native_batch_norm_legit_no_training")
def batch_norm(
    call: Call,
    x: Tensor,
    scale: Tensor | None,
    bias: Tensor | None,
    mean: Tensor,
    variance: Tensor,
    momentum: float,
    eps: float,
) -> Tensor:
    x, *vectors = _affine(call, x.shape[1:2], x, scale, bias, mean, variance)
    return x.op("batchnorm", *vectors, epsilon=eps)


@converts("_native_batch_norm_legit.no_stats")
def batch_norm_by_own_statistics(
    call: Call,
    x: Tensor,
    scale: Tensor | None,
    bias: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
) -> Tensor:
    """Which is also how PyTorch writes an instance norm."""
    axes = [0, *range(2, x.spec.rank)]
    mean, variance = (x.widened().op(name, axes=axes) for name in ("reduce_mean", "reduce_var"))
    return batch_norm(call, x, scale, bias, mean, variance, momentum, eps)
