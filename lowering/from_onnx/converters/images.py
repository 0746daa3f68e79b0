"""Resizing, warping and boxes."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ....dialects.ccuo.graph import Graph, Tensor
from ....dialects.ccuo.operators.boxes import Nms
from ....dialects.ccuo.operators.creation import Iota
from ....dialects.ccuo.operators.resizing import Resize
from ....dialects.ccuo.operators.roi_pooling import MaxRoiPool, RoiAlign
from ....dialects.ccuo.operators.selection import Compact
from ....dialects.ccuo.operators.shape import Concat, Slice
from ....dialects.ccuo.operators.warping import AffineGrid, GridSample
from ....dialects.ccuo.size_arithmetic import greatest, least
from ....dialects.ccuo.size_folding import known_sizes
from ....support.errors import TegulaError
from ....support.maths.shapes import distinct_axes, require_shape
from ....support.sizes import Size, typical
from ....support.tensors.elements import F32, F64, I64, Array
from ..node import Node, converts

_POLICIES = {"stretch": None, "not_larger": min, "not_smaller": max}
_ROI_TRANSFORMS = ("half_pixel", "output_half_pixel")


def _interpolated(x: Tensor, mode: str, compute: Callable[[Tensor], Tensor]) -> Tensor:
    """In floats, and rounded once. The nearest elements of x are just copied."""
    if mode == "nearest" or x.element.is_float:
        return compute(x if mode == "nearest" else x.widened()).cast(x.element)
    return compute(x.cast(F32 if x.element.bits < 32 else F64)).op("round").cast(x.element)


def _resized(x: Tensor, steps: Sequence[Resize]) -> Tensor:
    def is_idle(step: Resize) -> bool:
        is_whole = (step.start, step.end) == (0, 1) and step.scale in (0, 1)
        if is_whole and step.transform == "tf_half_pixel_for_nn":  # It would shift the elements.
            return step.size <= x.shape[step.axis] <= step.size
        return is_whole and step.size == x.shape[step.axis]

    def urgency(step: Resize) -> tuple[bool, int]:
        """The last axis is the slow one, so it is resized while the tensor is at its smallest."""
        grows = typical(step.size) > typical(x.shape[step.axis])
        return grows, -step.axis if grows else step.axis

    busy = sorted((step for step in steps if not is_idle(step)), key=urgency)
    if not busy:
        return x
    return _interpolated(x, busy[0].mode, lambda y: functools.reduce(Tensor.apply, busy, y))


def _given(node: Node, position: int) -> Array | None:
    """An input, unless it is left out or empty."""
    tensor = node.optional(position)
    return node.known(position).ravel() if tensor and tensor.spec.count else None


def _require_count(what: str, values: Sequence[float] | Array, count: int) -> None:
    if len(values) != count:
        raise TegulaError(f"there must be {count} {what}, but there are {len(values)}")


def _scaled(
    graph: Graph, extents: Sequence[int], scales: Sequence[float] | Array
) -> list[tuple[int, float]]:
    """Each axis's size and scale. The product is taken in f32, in which 10 times 0.7 is 7."""
    _require_count("scales", scales, len(extents))
    if not all(0 < scale < 2**31 for scale in scales):
        raise TegulaError(
            f"the scales must be positive and finite, but are {np.asarray(scales).tolist()}"
        )
    return [(_times(graph, n, s), float(s)) for n, s in zip(extents, scales, strict=True)]


def _times(graph: Graph, extent: int, scale: float) -> int:
    if isinstance(extent, Size):
        if scale == 1:
            return extent
        product = (graph.scalar(extent, F32) * float(scale)).cast(I64)
        if exact := known_sizes(product.value, may_guard=True):
            return exact[0]
    return int(np.float32(scale) * np.float32(int(extent)))


def _sized(node: Node, extents: Sequence[int], sizes: Sequence[int]) -> list[tuple[int, float]]:
    _require_count("sizes", sizes, len(extents))
    policy = node.choice("keep_aspect_ratio_policy", _POLICIES, "stretch")
    if (choose := _POLICIES[policy]) is None or 0 in (extents := list(map(int, extents))):
        return [(size, 0.0) for size in sizes]
    scale = choose(int(size) / n for size, n in zip(sizes, extents, strict=True))
    return [(math.floor(n * scale + 0.5), scale) for n in extents]


@converts("Upsample")
def upsample(node: Node) -> Tensor:
    """Also Resize in opset 10, which rounds up when it shrinks."""
    x, mode = node[0], node.text("mode", "nearest").removeprefix("bi")
    scales = node.known(1).ravel() if node.optional(1) else node.attribute("scales")
    steps = [
        Resize(axis, size, mode, "asymmetric", scale, "ceil" if scale < 1 else "floor")
        for axis, (size, scale) in enumerate(_scaled(node.graph, x.shape, scales))
    ]
    return _resized(x, steps)


@converts("Resize")
def resize(node: Node) -> Tensor:
    if node.opset < 11:
        return upsample(node)
    x, scales, sizes = node[0], _given(node, 2), node.sizes("sizes", 3, []) or None
    axes = distinct_axes(node.attribute("axes", range(x.spec.rank)), x.spec.rank)
    extents = [x.shape[axis] for axis in axes]
    if scales is not None and sizes is None:
        node.ignore("keep_aspect_ratio_policy")  # It is for sizes.
        targets = _scaled(node.graph, extents, scales)
    elif sizes is not None and scales is None:
        targets = _sized(node, extents, sizes)
    else:
        raise TegulaError("exactly one of the scales and the sizes must be given")
    shared = Resize(
        axis=0,
        size=0,
        mode=node.text("mode", "nearest"),
        transform=node.text("coordinate_transformation_mode", "half_pixel"),
        rounding=node.text("nearest_mode", "round_prefer_floor"),
        cubic_a=node.attribute("cubic_coeff_a", -0.75),
        antialias=node.flag("antialias"),
        exclude_outside=node.flag("exclude_outside"),
        extrapolation=node.attribute("extrapolation_value", 0.0),
    )
    node.ignore(1)  # Only one transform has a use for the roi.
    roi = _given(node, 1) if shared.transform == "tf_crop_and_resize" else None
    roi = np.repeat([0, 1], len(axes)) if roi is None else roi
    _require_count("numbers in the roi", roi, 2 * len(axes))
    parts = zip(axes, targets, roi.astype(float).reshape(2, -1).T.tolist(), strict=True)
    steps = [
        replace(shared, axis=axis, size=size, scale=scale, start=start, end=end)
        for axis, (size, scale), (start, end) in parts
    ]
    return _resized(x, steps)


@converts("GridSample")
def grid_sample(node: Node) -> Tensor:
    mode = node.text("mode", "linear").removeprefix("bi")  # Opset 16 says bilinear and bicubic.
    contract = GridSample(mode, node.text("padding_mode", "zeros"), node.flag("align_corners"))
    x = node[0] if node[0].element.is_float else node[0].cast(F64)
    return node.graph.apply(contract, x, node[1]).cast(node[0].element)


@converts("AffineGrid")
def affine_grid(node: Node) -> Tensor:
    size = node.sizes("size", 1)
    return node[0].apply(AffineGrid(tuple(size[2:]), node.flag("align_corners")))


@converts("RoiAlign")
def roi_align(node: Node) -> Tensor:
    default = _ROI_TRANSFORMS[node.opset < 16]
    transform = node.choice("coordinate_transformation_mode", _ROI_TRANSFORMS, default)
    contract = RoiAlign(
        size=(node.attribute("output_height", 1), node.attribute("output_width", 1)),
        spatial_scale=node.attribute("spatial_scale", 1.0),
        sampling_ratio=node.attribute("sampling_ratio", 0),
        aligned=transform == "half_pixel",
        mode=node.text("mode", "avg"),
    )
    return node.graph.apply(contract, node[0], node[1].cast(F32), node[2])


@converts("MaxRoiPool")
def max_roi_pool(node: Node) -> Tensor:
    rois = node[1]
    require_shape(rois.shape[1:], [5], f"the rois must be rows of 5, but are {rois.spec}")
    boxes = rois.apply(Slice((rois.shape[0], 4), (0, 1), (1, 1))).cast(F32)
    images = rois.apply(Slice.leading((rois.shape[0], 1))).reshape(rois.shape[:1]).cast(I64)
    contract = MaxRoiPool(
        tuple(node.attribute("pooled_shape")), node.attribute("spatial_scale", 1.0)
    )
    return node.graph.apply(contract, node[0], boxes, images)


@converts("NonMaxSuppression")
def non_max_suppression(node: Node) -> Tensor:
    def threshold(position: int, default: float) -> Tensor:
        given = node.optional(position)
        return given.reshape(()) if given and given.spec.count else graph.scalar(default, F32)

    graph, boxes, scores = node.graph, node[0], node[1]
    if boxes.spec.rank != 3 or boxes.shape[2] != 4:
        raise TegulaError(f"the boxes must be [B, N, 4], but are {boxes.spec}")
    if node.flag("center_point_box"):
        centres, sizes = (
            boxes.apply(Slice((*boxes.shape[:2], 2), (0, 0, n), (1, 1, 1))) for n in (0, 2)
        )
        boxes = graph.apply(Concat(2), centres - sizes / 2, centres + sizes / 2)
    most = next(iter(node.listed("", 2, [0])), 0)
    if isinstance(most, Tensor):
        limit = node.data.clamped(most.op("minimum", boxes.shape[1]))
    else:
        limit = least(greatest(most, 0), boxes.shape[1])
    chosen, _ = graph.apply_all(Nms(limit), [boxes, scores, threshold(3, 0), threshold(4, np.nan)])
    flat = chosen.reshape((chosen.spec.count,))
    # Each as one number, of which the batch, the class and the box are the digits.
    classes, room = greatest(scores.shape[1], 1), greatest(boxes.shape[1], 1)
    starts = graph.apply(Iota(flat.shape)) // greatest(limit, 1) * room
    packed, count = graph.apply_all(Compact(), [starts + flat, flat >= 0])
    found = node.trimmed(packed.reshape((*packed.shape, 1)), count)
    return graph.apply(Concat(1), found // (classes * room), found // room % classes, found % room)
