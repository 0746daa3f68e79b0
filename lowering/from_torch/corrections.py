"""Where PyTorch's decomposition of an operator departs from its kernel.

A correction takes PyTorch's rule, and then every argument of the operator's schema, in order.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, cast

import torch
from torch._prims_common import suggest_memory_format

Decomposition: TypeAlias = Callable[..., Any]

CORRECTIONS: dict[str, Decomposition] = {}

_TORCH: Any = cast(Any, torch)
_BOUNDS = "", ".Tensor_Tensor", ".Tensor_Scalar", ".Scalar_Tensor"


def _corrects(*names: str) -> Callable[[Decomposition], Decomposition]:
    def register(correction: Decomposition) -> Decomposition:
        CORRECTIONS.update({f"aten::{name}": correction for name in names})
        return correction

    return register


def _require(condition: torch.Tensor, message: str) -> None:
    _TORCH.ops.aten._assert_async.msg(condition.all(), message)


@_corrects("index_add", "index_copy")
def write_at_indices(
    rule: Decomposition,
    x: torch.Tensor,
    dim: int,
    index: torch.Tensor,
    source: torch.Tensor,
    alpha: Any = 1,
) -> Any:
    _require(index >= 0, "an index is negative")
    if x.dim() and source.dim():
        fits = x.dim() == source.dim() and all(
            x.shape[axis] == source.shape[axis] for axis in range(x.dim()) if axis != dim % x.dim()
        )
        _TORCH._check(fits, lambda: f"the source must have the tensor's shape, but for axis {dim}")
    return rule(x, dim, index, source, **({} if alpha == 1 else {"alpha": alpha}))


@_corrects("binary_cross_entropy")
def cross_entropy(rule: Decomposition, x: torch.Tensor, target: torch.Tensor, *rest: Any) -> Any:
    _require((x >= 0) & (x <= 1) & (target >= 0) & (target <= 1), "a probability is out of range")
    return rule(x, target, *rest)


@_corrects("max_unpool2d", "max_unpool3d")
def unpool(
    rule: Decomposition, x: torch.Tensor, at: torch.Tensor, size: Sequence[int], *rest: Any
) -> Any:
    _require((at >= 0) & (at < math.prod(size)), "an index is out of range")
    y = rule(x, at, size, *rest)
    return y.contiguous(memory_format=suggest_memory_format(x)) if len(size) == 2 else y


@_corrects(*(f"{name}{overload}" for name in ("linspace", "logspace") for overload in _BOUNDS))
def spaced(rule: Decomposition, start: Any, end: Any, *rest: Any) -> Any:
    """For several steps the kernels convert the bounds to the result's type, or refuse them."""
    options = dict(zip(("dtype", "layout", "device", "pin_memory"), rest[-4:], strict=True))
    dtype: torch.dtype | None = options["dtype"]
    if (
        rest[0] > 1
        and dtype
        and not (dtype.is_floating_point or dtype.is_complex or dtype == torch.bool)
    ):
        limits, message = torch.iinfo(dtype), f"a bound cannot be {dtype} without overflow"
        for bound in (start, end):
            wide = bound.double() if isinstance(bound, torch.Tensor) else bound
            fits = (wide >= float(limits.min or -limits.max)) & (wide <= float(limits.max))
            if isinstance(fits, torch.Tensor):
                _require(fits, message)
            else:
                _TORCH._check(fits, lambda: message)
    return rule(start, end, *rest[:-4], **{k: v for k, v in options.items() if v is not None})


@_corrects("xlogy.Scalar_Self", "xlogy.Scalar_Other")
@_corrects("special_xlog1py.self_scalar", "special_xlog1py.other_scalar")
def with_rounded_number(rule: Decomposition, a: Any, b: Any) -> Any:
    """The kernel gets the number in the result's type."""
    dtype = torch.result_type(a, b)
    dtype = dtype if dtype.is_floating_point else torch.get_default_dtype()

    def operand(x: Any) -> torch.Tensor:
        if isinstance(x, torch.Tensor):
            return x.to(dtype)
        return torch.scalar_tensor(x, dtype=torch.float64, device="cpu").to(dtype)

    return rule(operand(a), operand(b))


@_corrects("logit")
def logit(rule: Decomposition, x: torch.Tensor, epsilon: float | None) -> Any:
    """The kernel rounds every step. In 16 bits, a small epsilon so leaves the upper bound at 1."""
    if x.dtype not in (torch.float16, torch.bfloat16):
        return rule(x, epsilon)
    if epsilon is not None and epsilon >= 0:
        low = x.new_full((), epsilon)
        x = torch.where(x < low, low, torch.where(x > 1 - low, 1 - low, x))
    return (x / (1 - x)).log()


@_corrects("take")
def take(rule: Decomposition, x: torch.Tensor, index: torch.Tensor) -> Any:
    """PyTorch's rule asks for the value of an index without axes, which tracing cannot give."""
    return rule(x, index.reshape(-1)).reshape(index.shape)


@_corrects("dropout")
def dropout(rule: Decomposition, x: torch.Tensor, share: float, training: bool) -> Any:
    """With nothing to drop it gives the tensor itself, so a later write reaches both."""
    return x if 0 <= share <= 1 and not (training and share) else rule(x, share, training)


@_corrects("_softmax_backward_data")
def softmax_backward(
    rule: Decomposition, gradient: torch.Tensor, y: torch.Tensor, dim: int, dtype: torch.dtype
) -> Any:
    """PyTorch's rule multiplies this out, which takes one infinity from another."""
    gradient, y = _widened(gradient), _widened(y)
    return (y * (gradient - (gradient * y).sum(dim, keepdim=True))).to(dtype).contiguous()


def _widened(x: torch.Tensor) -> torch.Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def _reduced(losses: torch.Tensor, reduction: int, like: torch.Tensor) -> torch.Tensor:
    total = (losses, losses.mean(), losses.sum())[reduction]
    return total.reshape(like.shape).to(like.dtype)


# The kernels of the margin losses add only the terms that are above 0, so not those that are NaN.
# PyTorch's rules still check the shapes.
@_corrects("multi_margin_loss")
def margin_loss(
    rule: Decomposition,
    x: torch.Tensor,
    target: torch.Tensor,
    p: int,
    margin: float,
    weight: torch.Tensor | None,
    reduction: int,
) -> Any:
    like = rule(x, target, p, margin, weight, reduction)
    like = like if target.dim() else like.reshape(())
    x, target = _widened(x.reshape(-1, x.shape[-1] if x.dim() else 1)), target.reshape(-1, 1)
    excess = margin - x.gather(1, target) + x
    terms = excess**p if weight is None else excess**p * weight.reshape(-1)[target]
    counts = (excess > 0) & (torch.arange(x.shape[1], device=x.device) != target)
    return _reduced(terms.where(counts, 0).mean(1), reduction, like)


@_corrects("multilabel_margin_loss_forward")
def multilabel_loss(
    rule: Decomposition, x: torch.Tensor, target: torch.Tensor, reduction: int
) -> Any:
    like, is_label = rule(x, target, reduction)
    classes = x.shape[-1] if x.dim() else 1
    _require((target >= -1) & (target < classes), "a class is out of range")
    x, target = _widened(x.reshape(-1, classes)), target.reshape(-1, classes)
    is_listed = (target < 0).cumsum(1) == 0
    excess = 1 - x.gather(1, target.clamp(min=0))[:, :, None] + x[:, None]
    counts = (excess > 0) & is_listed[:, :, None] & (is_label.reshape(-1, 1, classes) == 0)
    like = like if like.dim() == 0 or is_label.dim() > 1 else like.reshape(())
    return _reduced(excess.where(counts, 0).sum((1, 2)) / classes, reduction, like), is_label
