"""Rules for the operators that measure, make and rearrange tensors."""

import itertools

import numpy as np

from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.operators.creation import Iota
from ....support.errors import TegulaError
from ....support.maths.shapes import distinct_axes, normalized_axis
from ..node import Node, Outputs
from .bounded import (
    at_run_time,
    bounded,
    expanded,
    extents_of,
    growing_axes,
    joined,
    part_of,
    require_static,
    reshaped,
    scalar,
)
from .extents import (
    Extent,
    described,
    product,
    quotient,
    replaced,
    same,
    simplified,
    slice_bounds,
    upper_bounds,
)
from .rules import ANY, follows, integers_of, on_buffers, table_of


@follows("Shape")
def shape_of(node: Node) -> Tensor:
    extents = extents_of(node[0])[node.attribute("start", 0) : node.attribute("end", None)]
    return at_run_time(node[0], *extents)


@follows("Size")
def size_of(node: Node) -> Tensor:
    return scalar(node[0], product(extents_of(node[0])))


@follows("Range", growing=())
def range_of(node: Node) -> Tensor:
    if any(node[position].spec.count != 1 for position in range(3)):
        raise TegulaError("its start, its limit and its step must each be one number")
    start, limit, step = (table_of(node, position).ravel() for position in range(3))
    if not step.all():
        raise TegulaError("the step is 0")
    element = node[0].element
    count = np.ceil((limit - start) / step) if element.is_float else -((start - limit) // step)
    extents = (simplified(np.maximum(count, 0)),)
    first, stride = (node[position].reshape(()).widened() for position in (0, 2))
    counted = node.graph.apply(Iota(upper_bounds(extents), first.element))
    return bounded((first + counted * stride).cast(element), extents)


@follows("ConstantOfShape", growing=())
def constant_of_shape(node: Node) -> Tensor:
    value = node.graph.constant(node.attribute("value", np.zeros(1, np.float32)))
    return expanded(value.reshape(()), integers_of(node, "shape", 0))


@follows("Expand")
def expand(node: Node) -> Tensor:
    return expanded(node[0], integers_of(node, "shape", 1))


@follows("Reshape")
def reshape(node: Node) -> Tensor:
    old, new = extents_of(node[0]), integers_of(node, "shape", 1)
    if not node.flag("allowzero"):
        new = tuple(old[n] if same(e, 0) and n < len(old) else e for n, e in enumerate(new))
    for axis in (axis for axis, extent in enumerate(new) if same(extent, -1)):
        return reshaped(
            node[0], replaced(new, axis, quotient(product(old), product(replaced(new, axis))))
        )
    return reshaped(node[0], new)


@follows("Flatten")
def flatten(node: Node) -> Tensor:
    extents = extents_of(node[0])
    axis = len(extents) if node.attribute("axis", 1) == len(extents) else node.axis(1)
    return reshaped(node[0], [product(extents[:axis]), product(extents[axis:])])


@follows("Unsqueeze")
def unsqueeze(node: Node) -> Tensor:
    extents, axes = list[Extent](extents_of(node[0])), node.integers("axes", 1)
    for axis in sorted(distinct_axes(axes, len(extents) + len(axes))):
        extents.insert(axis, 1)
    return reshaped(node[0], extents)


@follows("Squeeze")
def squeeze(node: Node) -> Tensor:
    extents = extents_of(node[0])
    ones = [axis for axis, extent in enumerate(extents) if np.any(extent == 1)]
    axes = {normalized_axis(axis, len(extents)) for axis in node.integers("axes", 1, ones)}
    require_static(node[0], axes, "drop")
    return reshaped(node[0], (extent for axis, extent in enumerate(extents) if axis not in axes))


@follows("Transpose")
def transpose(node: Node) -> Tensor:
    x, order = node[0], list(node.attribute("perm", reversed(range(node[0].spec.rank))))
    return bounded(x.transpose(order), map(extents_of(x).__getitem__, order))


@follows("Concat", growing=ANY)
def concat(node: Node) -> Tensor:
    return joined(node.all_inputs, node.axis())


@follows("Slice")
def slice_of(node: Node) -> Tensor:
    x, starts, ends = node[0], integers_of(node, "starts", 1), integers_of(node, "ends", 2)
    axes = distinct_axes(node.integers("axes", 3, range(len(starts))), x.spec.rank)
    steps = node.integers("steps", 4, [1] * len(starts))
    if not len(starts) == len(ends) == len(axes) == len(steps) or 0 in steps:
        raise TegulaError("it needs one start, one end and one step other than 0 for each axis")
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        x = part_of(x, axis, *slice_bounds(extents_of(x)[axis], start, end, step), step)
    return x


@follows("Split")
def split(node: Node) -> Outputs:
    x, axis, extents = node[0], node.axis(0), extents_of(node[0])
    if axis not in growing_axes(x):
        return [y and bounded(y, replaced(extents, axis, y.shape[axis])) for y in on_buffers(node)]
    if not (sizes := integers_of(node, "split", 1, ())):
        require_static(x, [axis], "evenly divide")
    if not same(sum(sizes), extents[axis]) or any(np.min(size) < 0 for size in sizes):
        raise TegulaError(
            f"it cannot cut axis {axis} of {described(extents)} into {described(sizes)}"
        )
    firsts = itertools.accumulate(sizes, initial=0)
    return [part_of(x, axis, simplified(first), n) for first, n in zip(firsts, sizes, strict=False)]


@follows("Tile")
def tile(node: Node) -> Tensor:
    extents, repeats = extents_of(node[0]), integers_of(node, "repeats", 1)
    if len(repeats) != len(extents):
        raise TegulaError(f"it needs {len(extents)} repeats, but has {described(repeats)}")
    pairs = list(zip(repeats, extents, strict=True))
    apart = reshaped(node[0], (each for extent in extents for each in (1, extent)))
    return reshaped(expanded(apart, tuple(itertools.chain(*pairs))), map(product, pairs))


@follows("Pad")
def pad(node: Node) -> Outputs:
    x, pads = node[0], integers_of(node, "pads", 1)
    axes = distinct_axes(node.integers("axes", 3, range(x.spec.rank)), x.spec.rank)
    if len(pads) != 2 * len(axes) or any(np.min(width) < 0 for width in pads):
        raise TegulaError(f"it needs {2 * len(axes)} pads of 0 or more, but has {described(pads)}")
    if (mode := node.text("mode", "constant")) != "constant":
        raise TegulaError(f"the mode {mode} cannot follow the length of the state")
    value = node.optional(2) or node.graph.scalar(node.attribute("value", 0.0), x.element)
    for axis, *widths in zip(axes, pads, pads[len(axes) :], strict=False):
        before, after = (
            [] if same(n, 0) else [expanded(value.reshape(()), replaced(extents_of(x), axis, n))]
            for n in widths
        )
        x = joined([*before, x, *after], axis) if before or after else x
    return [x]
