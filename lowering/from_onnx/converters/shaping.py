"""Converters for the operators that measure and rearrange tensors.

`Shape` gives a constant or `ccuo.sizes`, and the graph folds the arithmetic that follows it.
"""

import math
from collections.abc import Sequence
from typing import cast

from ....dialects.ccuo.folding import known_scalar
from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.operators.borders import PAD_MODES, Pad
from ....dialects.ccuo.operators.creation import zeros
from ....dialects.ccuo.operators.layouts import DepthToSpace, SpaceToDepth
from ....dialects.ccuo.operators.rearranging import Split, Tile, Trilu
from ....dialects.ccuo.operators.shape import Concat, Slice
from ....dialects.ccuo.requirements import require_known
from ....dialects.ccuo.size_arithmetic import greatest, least
from ....support.errors import TegulaError
from ....support.maths.shapes import (
    ceil_div,
    common_shape,
    distinct_axes,
    normalized_axis,
    require_shape,
)
from ....support.sizes import Size, at_most, exact_quotient, is_static, lower_bound, smaller
from ....support.sizes.guards import SizeCondition, ask
from ....support.sizes.size import polynomial_of
from ....support.tensors.elements import BOOL, I64
from ...importing import clamped_slice
from ..node import Node, converts
from ..values import Value
from .computed_shapes import expanded_extents, pad_by, reshaped_extents, slice_by


@converts("Identity")
def identity(node: Node) -> Value:
    return node.value(0)


@converts("Shape")
def shape_of(node: Node) -> Tensor:
    extents = node[0].shape[node.attribute("start", 0) : node.attribute("end", None)]
    return node.graph.sizes(extents)


@converts("Size")
def size_of(node: Node) -> Tensor:
    return node.graph.scalar(node[0].spec.count, I64)


@converts("Reshape")
def reshape(node: Node) -> Tensor:
    x, shape, copies = node[0], list(node.listed("shape", 1)), not node.flag("allowzero")
    for axis, own in enumerate(x.shape[: len(shape)] if copies else ()):
        others = [*shape[:axis], *shape[axis + 1 :]]
        if not isinstance(extent := shape[axis], Tensor) and _means_copy(extent, own, others, x):
            shape[axis] = own
    return x.reshape(reshaped_extents(node, shape, copies=copies))


def _means_copy(extent: int, own: int, others: Sequence[int | Tensor], x: Tensor) -> bool:
    """Whether it is 0. That takes a guard only if a copy of `own` could give another result."""
    if is_static(extent):
        return extent == 0
    if exact_quotient(x.spec.count, extent) is None or lower_bound(extent) < 0:
        return extent <= 0 <= extent
    if all(not isinstance(other, Tensor) and lower_bound(other) > 0 for other in others):
        return False  # x is empty where it is 0, so any other extent would be an error.
    return exact_quotient(own, extent) is None and not ask(
        SizeCondition(polynomial_of(smaller(own, 1) - extent), "<=")
    )


@converts("Flatten")
def flatten(node: Node) -> Tensor:
    x = node[0]
    axis = x.spec.rank if node.attribute("axis", 1) == x.spec.rank else node.axis(1)
    return x.reshape((math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


@converts("Unsqueeze")
def unsqueeze(node: Node) -> Tensor:
    shape, axes = list(node[0].shape), node.integers("axes", 1)
    for axis in sorted(distinct_axes(axes, len(shape) + len(axes))):
        shape.insert(axis, 1)
    return node[0].reshape(shape)


@converts("Squeeze")
def squeeze(node: Node) -> Tensor:
    x = node[0]
    named = cast(list[int] | None, node.integers("axes", 1, None))
    if named is None:  # The rank depends on which sizes are 1, so each takes a guard.
        ones = (SizeCondition(polynomial_of(extent - 1), "==") for extent in x.shape)
        named = [axis for axis, is_one in enumerate(ones) if ask(is_one)]
    axes = {normalized_axis(axis, x.spec.rank) for axis in named}
    for axis in axes:
        if not is_static(x.shape[axis]):
            require_shape([x.shape[axis]], [1], f"axis {axis} of {x.spec} cannot be squeezed")
    return x.reshape(extent for axis, extent in enumerate(x.shape) if axis not in axes)


@converts("Transpose")
def transpose(node: Node) -> Tensor:
    return node[0].transpose(node.attribute("perm", reversed(range(node[0].spec.rank))))


@converts("Expand")
def expand(node: Node) -> Tensor:
    x, extents = expanded_extents(node, node.listed("shape", 1))
    return x.broadcast(common_shape([x.shape, tuple(extents)]))


@converts("Concat")
def concat(node: Node) -> Tensor:
    return node.graph.apply(Concat(node.axis()), *node.all_inputs)


@converts("Slice")
def slice_of(node: Node) -> Tensor:
    x, starts, ends = node[0], node.listed("starts", 1), node.listed("ends", 2)
    axes = node.integers("axes", 3, range(len(starts)))
    steps = node.listed("steps", 4, [1] * len(starts))
    if not len(starts) == len(ends) == len(axes) == len(steps) or 0 in steps:
        raise TegulaError("it needs one start, one end and one step other than 0 for each axis")
    shape, firsts, strides = list(x.shape), [0] * x.spec.rank, [1] * x.spec.rank
    named = zip(distinct_axes(axes, x.spec.rank), starts, ends, steps, strict=True)
    for axis, start, end, step in named:
        if isinstance(start, Tensor) or isinstance(end, Tensor) or isinstance(step, Tensor | Size):
            x = slice_by(node, x, axis, start, end, step)
            shape[axis] = x.shape[axis]
            continue
        first, shape[axis] = clamped_slice(x.shape[axis], start, end, step)
        firsts[axis] = first if shape[axis] else 0
        strides[axis] = 1 if at_most(shape[axis], 1) else step
    return x.apply(Slice(tuple(shape), tuple(firsts), tuple(strides)))


@converts("Split")
def split(node: Node) -> tuple[Tensor, ...]:
    axis, parts = node.axis(0), len(node.proto.output)
    extent = node[0].shape[axis]
    size = ceil_div(extent, max(parts, 1))
    even = [greatest(least(size, extent - part * size), 0) for part in range(parts)]
    sizes = tuple(node.sizes("split", 1, even))
    if (asked := node.attribute("num_outputs", len(sizes))) != parts:
        raise TegulaError(f"it has {parts} outputs for {asked} parts")
    return node.graph.apply_all(Split(axis, sizes), [node[0]])


def _per_axis(x: Tensor, axes: Sequence[int], values: Sequence[int]) -> tuple[int, ...]:
    """The values at their axes, and 0 at the others."""
    placed = dict(zip(distinct_axes(axes, x.spec.rank), values, strict=True))
    return tuple(placed.get(axis, 0) for axis in range(x.spec.rank))


def _fill(node: Node, mode: str) -> Tensor | str:
    require_known(mode, PAD_MODES)
    if mode != "constant":
        return mode
    value = node.optional(2)
    return value.reshape(()) if value and value.spec.count else zeros(node[0], ())


@converts("Pad")
def pad(node: Node) -> Tensor:
    x, mode = node[0], node.text("mode", "constant")
    pads = node.listed("pads", 1)
    axes = node.integers("axes", 3, range(x.spec.rank))
    if len(pads) != 2 * len(axes):
        raise TegulaError(
            f"it needs {2 * len(axes)} pads for {len(axes)} axes, but has {len(pads)}"
        )
    starts, ends = [0] * len(axes), [0] * len(axes)
    for n, axis in enumerate(distinct_axes(axes, x.spec.rank)):
        start, end = pads[n :: len(axes)]
        if isinstance(start, Tensor) or isinstance(end, Tensor):
            x = pad_by(node, x, axis, (start, end), _fill(node, mode))
        else:
            starts[n], ends[n] = start, end
    before, after = _per_axis(x, axes, starts), _per_axis(x, axes, ends)
    if (value := node.optional(2)) is None or mode != "constant" or not value.spec.count:
        return x.apply(Pad(before, after, mode, node.attribute("value", 0.0)))
    number = known_scalar((value := value.reshape(())).value)
    if number is not None and (x.element.is_float or float(number) == number):
        return x.apply(Pad(before, after, mode, float(number)))
    is_inside = node.graph.scalar(True, BOOL).broadcast(x.shape).apply(Pad(before, after))
    return is_inside.where(x.apply(Pad(before, after)), value)


@converts("CenterCropPad")
def center_crop_pad(node: Node) -> Tensor:
    x, wanted = node[0], node.listed("shape", 1)
    axes = distinct_axes(node.attribute("axes", range(x.spec.rank)), x.spec.rank)
    if len(wanted) != len(axes):
        raise TegulaError(f"it needs {len(axes)} extents, one for each axis, but has {wanted}")
    growth: list[int] = []
    for axis, extent in zip(axes, wanted, strict=True):
        if isinstance(extent, Tensor):
            half = (more := extent - x.shape[axis]) / 2
            x = pad_by(node, x, axis, (half, more - half), zeros(x, ()))
        growth.append(0 if isinstance(extent, Tensor) else extent - x.shape[axis])
    before = [greatest(each, 0) // 2 - greatest(-each, 0) // 2 for each in growth]
    after = [each - first for each, first in zip(growth, before, strict=True)]
    return x.apply(Pad(_per_axis(x, axes, before), _per_axis(x, axes, after)))


@converts("Tile")
def tile(node: Node) -> Tensor:
    return node[0].apply(Tile(tuple(node.sizes("repeats", 1))))


@converts("Trilu")
def trilu(node: Node) -> Tensor:
    diagonal = (node.optional(1) or node.graph.scalar(0, I64)).reshape(())
    return node.graph.apply(Trilu(node.flag("upper", True)), node[0], diagonal)


@converts("DepthToSpace", "SpaceToDepth")
def shuffle_blocks(node: Node) -> Tensor:
    kind = DepthToSpace if node.proto.op_type == "DepthToSpace" else SpaceToDepth
    return node[0].apply(kind(node.attribute("blocksize"), node.text("mode", "DCR")))
