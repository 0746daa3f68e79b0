"""The fused operators that ONNX Runtime's optimiser writes into models, but for attention."""

import math
from collections.abc import Callable
from typing import NamedTuple

from ....dialects.ccuo.graph import Tensor, matmul
from ....dialects.ccuo.operators.creation import counting, zeros
from ....dialects.ccuo.operators.experts import MoeCombine, MoeDispatch, TopkSoftmax
from ....dialects.ccuo.operators.fused import FusedAddNorm
from ....dialects.ccuo.operators.rearranging import sliced
from ....dialects.ccuo.requirements import require_each
from ....dialects.ccuo.tolerance import working_type
from ....support.errors import TegulaError
from ....support.tensors.elements import F32, I32, I64
from ..node import Node, Outputs, converts
from .indexing import table_rows
from .linear import gemm
from .norms import statistics
from .windows import convolved

_EPSILON = 1e-12
_GELUS = {"Gelu": "gelu", "BiasGelu": "gelu", "FastGelu": "gelu_tanh"}
_EXPERT_ACTIVATIONS = {"relu": "relu", "gelu": "gelu_tanh", "silu": "silu"}


class _Activation(NamedTuple):
    apply: Callable[..., Tensor]
    parameters: tuple[str, ...]


def _operator(name: str, *parameters: str) -> _Activation:
    def apply(x: Tensor, *values: float) -> Tensor:
        return x.op(name, **dict(zip(parameters, values, strict=True)))

    return _Activation(apply, parameters)


def _clip(x: Tensor, low: float, high: float) -> Tensor:
    return x.op("clamp", low, high)


def _scaled(name: str) -> _Activation:
    def apply(x: Tensor, alpha: float, beta: float) -> Tensor:
        return (x * beta).op(name) * alpha

    return _Activation(apply, ("alpha", "beta"))


_ACTIVATIONS = {
    **{x: _operator(x.lower()) for x in ("Relu", "Sigmoid", "Tanh", "Softplus", "Softsign")},
    "Elu": _operator("elu", "alpha"),
    "LeakyRelu": _operator("leaky_relu", "alpha"),
    "ThresholdedRelu": _operator("thresholded_relu", "alpha"),
    "Selu": _operator("selu", "alpha", "gamma"),
    "HardSigmoid": _operator("hard_sigmoid", "alpha", "beta"),
    "HardSwish": _operator("hard_swish"),
    "ScaledTanh": _scaled("tanh"),
    "ParametricSoftplus": _scaled("softplus"),
    "Clip": _Activation(_clip, ("low", "high")),
}


def _plus(x: Tensor, bias: Tensor | None) -> Tensor:
    return x + bias.cast(x.element) if bias else x


@converts(*(f"com.microsoft.{name}" for name in _GELUS))
def gelu(node: Node) -> Tensor:
    x = node[0]
    bias = None if node.proto.op_type == "Gelu" else node.optional(1)
    return _plus(x.widened(), bias).op(_GELUS[node.proto.op_type]).cast(x.element)


@converts("com.microsoft.QuickGelu")
def quick_gelu(node: Node) -> Tensor:
    return node[0].op("silu", alpha=node.attribute("alpha", 1.702))


@converts("com.microsoft.FusedMatMul", "com.microsoft.TransposeMatMul")
def fused_matrix_product(node: Node) -> Tensor:
    def oriented(x: Tensor, name: str) -> Tensor:
        axes = list(range(x.spec.rank))
        if node.flag(f"transBatch{name}") and len(axes) > 2:
            axes.insert(-1, axes.pop(0))
        turned = x.transpose(axes[:-2] + axes[-2:][::-1] if node.flag(f"trans{name}") else axes)
        # Before a vector, ONNX Runtime gives A the transposed shape but moves no element.
        return x.reshape(turned.shape) if node[1].spec.rank == 1 else turned

    a, b, alpha = oriented(node[0], "A"), oriented(node[1], "B"), node.attribute("alpha", 1.0)
    return a @ b if alpha == 1 else (matmul(a, b, working_type(a.element)) * alpha).cast(a.element)


@converts("com.microsoft.FusedGemm")
def fused_gemm(node: Node) -> Tensor:
    activation = _ACTIVATIONS[node.choice("activation", _ACTIVATIONS, "")]
    node.ignore("activation_alpha", "activation_beta", "activation_gamma")  # Unless it takes them.
    values = [node.attribute(f"activation_{name}", like=0.0) for name in activation.parameters]
    return activation.apply(gemm(node.widened()), *values).cast(node[0].element)


@converts("com.microsoft.FusedConv")
def fused_conv(node: Node) -> Tensor:
    y, values = convolved(node), node.attribute("activation_params", [], like=[0.0])
    y = _plus(y, node.optional(3))
    if node.text("activation", ""):
        activation = _ACTIVATIONS[node.choice("activation", _ACTIVATIONS)]
        values = values[: len(activation.parameters)]  # ONNX Runtime reads no more.
        require_each("activation_params", values, len(activation.parameters))
        y = activation.apply(y, *values)
    return y.cast(node[0].element)


@converts("com.microsoft.SkipLayerNormalization", "com.microsoft.SkipSimplifiedLayerNormalization")
def skip_normalization(node: Node) -> Outputs:
    """The norm is that of the sum before it is rounded, which in f16 could overflow."""
    element, node = node[0].element, node.widened()
    rms, epsilon = "Simplified" in node.proto.op_type, node.attribute("epsilon", _EPSILON)
    x, scale = _plus(node.ranked(0, 2, 3), node.optional(3 if rms else 4)), node[2]
    shift, skip = None if rms else node.optional(3), node[1].broadcast(x.shape)
    axis = x.spec.rank - 1
    if node.wants(3):
        operands = [x, skip, scale, shift or zeros(x, scale.shape)]
        y, total = node.graph.apply_all(FusedAddNorm(epsilon, rms), operands)
    else:
        total = x + skip
        affine = [scale] if rms else [scale, shift or zeros(x, scale.shape)]
        y = total.op("rmsnorm" if rms else "layernorm", *affine, axis=axis, epsilon=epsilon)
    moments: Outputs = None, None
    if node.wants(1) or node.wants(2):
        moments = [each.cast(F32) for each in statistics(total, axis, epsilon, rms=rms)]
    return y.cast(element), *moments, total.cast(element)


def embedded(node: Node, rows: Callable[[int, Tensor], Tensor], positions: Tensor | None) -> Tensor:
    """The sum of the embeddings. `rows` gives those of the table at an input's position."""
    tokens = node.ranked(0, 2)
    total = rows(2, tokens) + rows(3, positions or counting(tokens, tokens.shape[1]))
    return total + rows(4, node[1]) if node.optional(1) else total


def normalized_embedding(
    node: Node, total: Tensor, scale: Tensor, bias: Tensor
) -> tuple[Tensor, Tensor]:
    """With the number of tokens that the mask leaves."""
    y = total.op("layernorm", scale, bias, axis=2, epsilon=node.attribute("epsilon", _EPSILON))
    mask = node.optional(7) or zeros(node[0], node[0].shape)
    return y, mask.compare("eq", 1).cast(I32).reduce("add", [1])


@converts("com.microsoft.EmbedLayerNormalization")
def embed_normalization(node: Node) -> Outputs:
    node.ignore("mask_index_type")  # It only tells shape inference whether there is that output.
    total = embedded(node, lambda at, ids: table_rows(node[at], ids).widened(), node.optional(8))
    y, counts = normalized_embedding(node, total, node[5].widened(), node[6].widened())
    return y.cast(node[2].element), counts, total.cast(node[2].element)


def _clamped_swiglu(node: Node, x: Tensor) -> Tensor:
    if node.attribute("swiglu_fusion", 0) != 1:
        raise TegulaError("swiglu is supported with interleaved weights only: swiglu_fusion = 1")
    gate, value = (sliced(x, 1, start, x.shape[1] // 2, step=2) for start in (0, 1))
    limit = node.attribute("swiglu_limit", math.inf)
    value = value.op("clamp", -limit, limit) + node.attribute("activation_beta", 0.0)
    return gate.op("minimum", limit).op(
        "swiglu", value, alpha=node.attribute("activation_alpha", 1.0)
    )


@converts("com.microsoft.MoE")
def mixture_of_experts(node: Node) -> Tensor:
    node.refuse_options(
        {6: "fc3_experts_weights"}, "use_sparse_mixer", "swiglu_limit_after_activation"
    )
    activation = node.choice(
        "activation_type", (*_EXPERT_ACTIVATIONS, "identity", "swiglu"), "relu"
    )
    if activation != "swiglu":
        node.ignore("swiglu_fusion", "swiglu_limit", "activation_alpha", "activation_beta")
    element, node = node[0].element, node.widened()
    x, logits, graph = node.ranked(0, 2, 3), node.ranked(1, 2), node.graph
    tokens, experts = logits.shape
    routing = TopkSoftmax(node.attribute("k", 1), node.flag("normalize_routing_weights"))
    # Of equal logits, ONNX Runtime chooses the later expert.
    backwards = logits.op("flip", axes=[1]).reshape((1, tokens, experts))
    weights, choices = graph.apply_all(routing, [backwards])
    everyone, choices = x.reshape((1, tokens, x.shape[-1])), experts - 1 - choices
    rows, counts, slots = graph.apply_all(MoeDispatch(experts, tokens), [everyone, choices])
    sizes = counts.reshape((experts,))
    row_numbers = counting(x, rows.shape[1]).reshape((rows.shape[1], 1))
    owners = (sizes.op("cumsum", axis=0) <= row_numbers).cast(I64).reduce("add", [1])

    def layer(x: Tensor, position: int) -> Tensor:
        """Older exports declare the last two extents in the other order, for the same bytes."""
        matrices, bias = node.ranked(position, 3), node.optional(position + 1)
        count, first, second = matrices.shape
        matrices = matrices if second == x.shape[1] else matrices.reshape((count, second, first))
        matrices = matrices.transpose((0, 2, 1))
        return _plus(
            x.op("grouped_matmul", matrices, sizes), bias and bias.op("gather", owners, axis=0)
        )

    hidden = layer(rows.reshape(rows.shape[1:]), 2)
    if activation == "swiglu":
        hidden = _clamped_swiglu(node, hidden)
    elif activation != "identity":
        hidden = hidden.op(_EXPERT_ACTIVATIONS[activation])
    outputs = layer(hidden, 4).reshape(rows.shape)
    return graph.apply(MoeCombine(), outputs, slots, weights).reshape(x.shape).cast(element)
