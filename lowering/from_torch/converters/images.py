"""Convolution and pooling."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.operators.creation import Iota
from ....dialects.ccuo.operators.pooling import MaxPool
from ....dialects.ccuo.windows import SlidingWindow
from ..call import Call, Tensors, converts

Sizes: TypeAlias = Sequence[int]


def _each(values: Sizes, rank: int) -> tuple[int, ...]:
    """One number may stand for all axes."""
    return tuple(values) * (rank if len(values) == 1 else 1)


def _batched(call: Call, x: Tensor) -> tuple[Tensor, int]:
    """With a batch axis, and the rank of its images, which is in the operator's name."""
    rank = next(n for n in (1, 2, 3) if f"{n}d" in call.name)
    return x.reshape((1, *x.shape)[-rank - 2 :]), rank


def _window(rank: int, kernel: Sizes, strides: Sizes, pads: Sizes, ceil: bool) -> dict[str, Any]:
    return {
        "kernel_shape": _each(kernel, rank),
        "strides": _each(strides or kernel, rank),
        "pads": _each(pads, rank) * 2,
        "ceil_mode": ceil,
    }


@converts("convolution")
def convolution(
    call: Call,
    x: Tensor,
    w: Tensor,
    bias: Tensor | None,
    strides: Sizes,
    padding: Sizes,
    dilations: Sizes,
    transposed: bool,
    output_padding: Sizes,
    groups: int,
) -> Tensor:
    rank = w.spec.rank - 2
    before, extra = _each(padding, rank), _each(output_padding if transposed else [0], rank)
    y = x.op(
        "conv_transpose" if transposed else "conv",
        w,
        strides=_each(strides, rank),
        dilations=_each(dilations, rank),
        pads=(*before, *(pad - more for pad, more in zip(before, extra, strict=True))),
        groups=groups,
    )
    return y + bias.cast(y.element).reshape(bias.shape + (1,) * rank) if bias else y


@converts("max_pool2d_with_indices", "max_pool3d_with_indices")
def max_pool(
    call: Call, x: Tensor, kernel: Sizes, strides: Sizes, pads: Sizes, dilations: Sizes, ceil: bool
) -> Tensors:
    x, rank = _batched(call, x)
    window = _window(rank, kernel, strides, pads, ceil)
    contract = MaxPool(**window, dilations=_each(dilations, rank), indices=1 in call.wanted)
    y, *indices = call.graph.apply_all(contract, [x])
    pixels = math.prod(x.shape[2:])
    if indices and x.element.is_float:  # Of several NaNs, PyTorch names the last.
        positions = call.graph.apply(Iota((pixels,))).reshape(x.shape[2:])
        last = x.op("isnan").where(positions, -1).apply(replace(contract, indices=False))
        indices = [y.op("isnan").where(last.cast(indices[0].element), indices[0])]
    return [y, *(each % pixels for each in indices)]


@converts("avg_pool2d", "avg_pool3d")
def avg_pool(
    call: Call,
    x: Tensor,
    kernel: Sizes,
    strides: Sizes,
    pads: Sizes,
    ceil: bool,
    count_pads: bool,
    divisor: int | None,
) -> Tensor:
    x, rank = _batched(call, x)
    window = _window(rank, kernel, strides, pads, ceil)
    if divisor is None:
        return x.op("avg_pool", **window, count_include_pad=count_pads)
    return x.widened().op("reduce_window", combiner="add", **window) / divisor


@converts("_adaptive_avg_pool2d", "_adaptive_avg_pool3d")
@converts("adaptive_max_pool2d", "adaptive_max_pool3d")
def adaptive_pool(call: Call, x: Tensor, size: Sizes) -> Tensor:
    x, rank = _batched(call, x)
    return x.op(call.name.strip("_")[:-2], size=call.shape[-rank:])


@converts("col2im")
def col2im(
    call: Call, x: Tensor, size: Sizes, kernel: Sizes, dilations: Sizes, pads: Sizes, strides: Sizes
) -> Tensor:
    window = SlidingWindow.over(
        tuple(size), kernel, tuple(strides), tuple(dilations), tuple(pads) * 2
    )
    windows = x.reshape(((1, *call.shape)[-4], call.shape[-3], *kernel, *window.positions))
    steps = {"strides": window.strides, "dilations": window.dilations, "pads": window.pads}
    return windows.op("fold", size=tuple(size), **steps)
