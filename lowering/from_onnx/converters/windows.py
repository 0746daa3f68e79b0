"""Convolution and pooling."""

import math
from collections.abc import Sequence
from typing import Any

from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.operators.conv_transpose import ConvTranspose
from ....dialects.ccuo.operators.convolution import Conv
from ....dialects.ccuo.operators.global_pooling import GlobalAvgPool, GlobalLpPool, GlobalMaxPool
from ....dialects.ccuo.operators.patches import Fold
from ....dialects.ccuo.operators.pooling import AvgPool, LpPool, MaxPool, MaxUnpool
from ....dialects.ccuo.operators.warping import DeformConv
from ....dialects.ccuo.requirements import require_divisible, require_each
from ....dialects.ccuo.windows import SlidingWindow, halves, spatial
from ....support.errors import unknown
from ....support.maths.shapes import require_shape
from ..node import Node, converts

_PADDINGS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")


def _listed(node: Node, name: str) -> tuple[int, ...]:
    return tuple(node.attribute(name, (), like=[0]))


def _auto_pad(node: Node) -> str:
    if (padding := node.text("auto_pad", "") or "NOTSET") not in _PADDINGS:
        raise unknown("auto_pad", padding, _PADDINGS)
    return padding


def window_of(node: Node, extents: Sequence[int], kernel: Sequence[int]) -> SlidingWindow:
    """From the attributes `strides`, `dilations`, `pads` and `auto_pad`."""
    padding = _auto_pad(node)
    pads = _listed(node, "pads")
    steps = _listed(node, "strides"), _listed(node, "dilations")
    window = SlidingWindow.over(tuple(extents), kernel, *steps, pads if padding == "NOTSET" else ())
    return window.same(extra_first=padding == "SAME_LOWER") if "SAME" in padding else window


def filter_window(node: Node, x: Tensor, w: Tensor) -> SlidingWindow:
    if given := _listed(node, "kernel_shape"):
        refusal = f"the kernel_shape is {list(given)}, but the filters are {w.spec}"
        require_shape(w.shape[2:], given, refusal)
    return window_of(node, spatial(x.spec), w.shape[2:])


def conv_of(node: Node, x: Tensor, w: Tensor) -> Conv:
    """The convolution that the node's attributes describe, for these operands."""
    window = filter_window(node, x, w)
    return Conv(window.strides, window.dilations, window.pads, node.attribute("group", 1))


def biased(sums: Tensor, bias: Tensor | None) -> Tensor:
    """With one number added to each channel."""
    if bias is None:
        return sums
    refusal = f"the bias is {bias.spec}, but there are {sums.shape[1]} filters"
    require_shape(bias.shape, sums.shape[1:2], refusal)
    return sums + bias.cast(sums.element).reshape((*bias.shape, *[1] * (sums.spec.rank - 2)))


def convolved(node: Node) -> Tensor:
    x, w = node[0], node[1]
    return biased(node.graph.apply(conv_of(node, x, w), x, w), node.optional(2))


@converts("Conv")
def conv(node: Node) -> Tensor:
    return convolved(node).cast(node[0].element)


@converts("DeformConv")
def deform_conv(node: Node) -> Tensor:
    x, w, offsets = node[0], node[1], node[2]
    window, shares = filter_window(node, x, w), node.attribute("offset_group", 1)
    steps = window.strides, window.dilations, window.pads
    ones = node.graph.scalar(1, x.element)
    mask = node.optional(4) or ones.broadcast((x.shape[0], shares * window.taps, *window.positions))
    sums = node.graph.apply(
        DeformConv(*steps, node.attribute("group", 1), shares), x, w, offsets, mask
    )
    return biased(sums, node.optional(3)).cast(x.element)


@converts("ConvTranspose")
def conv_transpose(node: Node) -> Tensor:
    x, w, padding = node[0], node[1], _auto_pad(node)
    window, rank = filter_window(node, x, w), x.spec.rank - 2
    extra = _listed(node, "output_padding") or (0,) * rank
    require_each("output paddings", extra, rank, least=0)
    # Some exporters put the batch and the channels first.
    wanted = _listed(node, "output_shape")[-rank:]
    if not wanted and "SAME" in padding:
        wanted = tuple(sweep.extent * sweep.stride for sweep in window.sweeps)
    cuts = [(sweep.before, sweep.after) for sweep in window.sweeps]
    if wanted:
        require_each("output sizes", wanted, rank, least=0)
        axes = zip(window.sweeps, extra, wanted, strict=True)
        totals = [(s.extent - 1) * s.stride + s.span + more - size for s, more, size in axes]
        is_lower = padding != "SAME_UPPER"
        cuts = [halves(n, extra_first=is_lower) if n > 0 else (0, n) for n in totals]
    ends = (end - more for (_, end), more in zip(cuts, extra, strict=True))
    pads = *(start for start, _ in cuts), *ends
    contract = ConvTranspose(window.strides, window.dilations, pads, node.attribute("group", 1))
    return biased(node.graph.apply(contract, x, w), node.optional(2)).cast(x.element)


@converts("Col2Im")
def col2im(node: Node) -> Tensor:
    x, size, block = node[0], node.sizes("image_shape", 1), node.integers("block_shape", 2)
    window = window_of(node, size, block)
    wanted = f"[N, C * {window.taps}, {math.prod(window.positions)}]"
    refusal = f"these blocks and this image need {wanted}, but the input is {x.spec}"
    require_shape(x.shape[2:], [math.prod(window.positions)], refusal)
    require_divisible(x.shape[1], window.taps, refusal)
    windows = x.reshape((x.shape[0], x.shape[1] // window.taps, *block, *window.positions))
    return windows.apply(Fold(window.extents, window.strides, window.dilations, window.pads))


def pooling(node: Node, x: Tensor) -> dict[str, Any]:
    window = window_of(node, spatial(x.spec), node.attribute("kernel_shape"))
    steps = {"strides": window.strides, "dilations": window.dilations, "pads": window.pads}
    return {
        "kernel_shape": window.kernel,
        "ceil_mode": node.flag("ceil_mode"),
    } | steps


@converts("MaxPool")
def max_pool(node: Node) -> Sequence[Tensor]:
    x = node[0]
    results = node.graph.apply_all(MaxPool(**pooling(node, x), indices=node.wants(1)), [x])
    if not (node.flag("storage_order") and node.wants(1) and x.spec.count):
        return results
    # The channels stay in order, and within each the first axis is the fastest.
    (peaks, rest), image = results, x.shape[2:]
    within = rest * 0
    for extent in reversed(image):
        within, rest = within * extent + rest % extent, rest // extent
    return peaks, rest * math.prod(image) + within


@converts("MaxUnpool")
def max_unpool(node: Node) -> Tensor:
    x = node[0]
    sweeps = window_of(node, spatial(x.spec), node.attribute("kernel_shape")).sweeps
    size = ((s.extent - 1) * s.stride + s.span - s.before - s.after for s in sweeps)
    shape = node.sizes("output_shape", 2, [*x.shape[:2], *size])
    return node.graph.apply(MaxUnpool(tuple(shape)), x, node[1])


@converts("AveragePool")
def average_pool(node: Node) -> Tensor:
    counted = node.flag("count_include_pad")
    return node[0].apply(AvgPool(**pooling(node, node[0]), count_include_pad=counted))


@converts("LpPool")
def lp_pool(node: Node) -> Tensor:
    return node[0].apply(LpPool(**pooling(node, node[0]), p=node.attribute("p", 2)))


@converts("GlobalAveragePool")
def global_average_pool(node: Node) -> Tensor:
    return node[0].apply(GlobalAvgPool())


@converts("GlobalMaxPool")
def global_max_pool(node: Node) -> Tensor:
    return node[0].apply(GlobalMaxPool())


@converts("GlobalLpPool")
def global_lp_pool(node: Node) -> Tensor:
    return node[0].apply(GlobalLpPool(node.attribute("p", 2)))
