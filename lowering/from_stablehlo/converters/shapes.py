"""Ops that only move elements, to places that follow from shapes."""

import math
from collections.abc import Sequence

from ....dialects.ccuo.folding import known_scalar
from ....dialects.ccuo.graph import Graph, Tensor
from ....dialects.ccuo.operators.borders import Pad
from ....dialects.ccuo.operators.creation import Iota
from ....dialects.ccuo.operators.shape import Broadcast, Concat, Slice
from ....passes.graph.editing import operands_of
from ....support.errors import TegulaError
from ....support.maths.shapes import ceil_div, with_axis
from ....support.sizes import at_most, is_static, larger, require_at_most, require_equal
from ....support.tensors.elements import BOOL, I64, Element, Shape
from ..node import HloNode, Tensors, are_equal, conformed, converts, is_named, require_axes


def is_one(extent: int) -> bool:
    """At every size."""
    return is_static(extent) and extent == 1


def _static(node: HloNode) -> Shape:
    if not all(map(is_named, node.result.shape)):
        raise TegulaError("its result needs a static shape")
    return node.result.shape


def _require_entries(rank: int, *lists: Sequence[int]) -> None:
    if any(len(each) != rank for each in lists):
        raise TegulaError(f"each of its lists needs an entry for each of {rank} axes")


@converts(
    "optimization_barrier",
    "sdy.sharding_constraint",
    "@Sharding",
    "@LayoutConstraint",
    "@annotate_device_placement",
)
def annotation(node: HloNode, *operands: Tensor) -> Tensors:
    return operands


@converts("get_dimension_size")
def dimension_size(node: HloNode, x: Tensor) -> Tensor:
    require_axes([axis := node.get("dimension")], x.spec.rank, "the dimensions")
    return node.graph.scalar(x.shape[axis], node.element)


def iota(graph: Graph, shape: Shape, axis: int, element: Element = I64) -> Tensor:
    require_axes([axis], len(shape), "the dimensions")
    line = graph.apply(Iota((shape[axis],))).cast(element)
    return line.reshape((shape[axis], *[1] * (len(shape) - axis - 1))).broadcast(shape)


@converts("iota", "dynamic_iota")
def convert_iota(node: HloNode, shape: Tensor | None = None) -> Tensor:
    sizes = node.sizes(shape, node.result.shape) if shape else _static(node)
    return iota(node.graph, sizes, node.get("iota_dimension"), node.element)


@converts("reshape", "dynamic_reshape")
def reshape(node: HloNode, x: Tensor, shape: Tensor | None = None) -> Tensor:
    return _reshaped(x, node.sizes(shape, node.result.shape) if shape else _static(node))


def _reshaped(x: Tensor, shape: Shape) -> Tensor:
    """What only repeats one number, or only gains leading axes, is a broadcast."""
    if isinstance(x.contract, Broadcast) and not (source := operands_of(x)[0]).shape:
        require_equal(x.spec.count, math.prod(shape), f"cannot reshape {x.spec} to {list(shape)}")
        return source.broadcast(shape)
    gained = len(shape) - x.spec.rank
    return x.broadcast(shape) if are_equal(shape, (1,) * gained + x.shape) else x.reshape(shape)


def transposed(x: Tensor, order: Sequence[int]) -> Tensor:
    """A reshape, if only axes of extent 1 change places."""
    require_axes(order, x.spec.rank, "the dimensions")
    moved = [axis for axis in order if not is_one(x.shape[axis])]
    if len(order) == x.spec.rank and moved == sorted(moved):
        return x.reshape(x.shape[axis] for axis in order)
    return x.transpose(order)


@converts("transpose")
def transpose(node: HloNode, x: Tensor) -> Tensor:
    return transposed(x, node.get("permutation"))


def broadcast_to_axes(x: Tensor, shape: Shape, axes: Sequence[int]) -> Tensor:
    """Axis n of x becomes `axes[n]`. It is spelled as NumPy would, for the recognisers' sake."""
    require_axes(axes, len(shape), "the dimensions")
    _require_entries(x.spec.rank, axes)
    x = transposed(x, sorted(range(len(axes)), key=axes.__getitem__))
    extents = dict(zip(sorted(axes), x.shape, strict=True))
    for axis, extent in extents.items():
        if are_equal([extent], [shape[axis]]):
            shape = with_axis(shape, axis, extent)
        elif not is_one(extent):  # Whether it repeats may then vary by call.
            problem = f"cannot broadcast {x.spec} to {list(shape)}"
            require_equal((extent - 1) * (extent - shape[axis]), 0, problem)
            positions = iota(x.graph, (shape[axis],), 0).op("minimum", extent - 1)
            x, extents[axis] = x.op("gather", positions, axis=sorted(axes).index(axis)), shape[axis]
    first = min(axes, default=len(shape))
    x = _reshaped(x, tuple(extents.get(axis, 1) for axis in range(first, len(shape))))
    return (operands_of(x)[0] if isinstance(x.contract, Broadcast) else x).broadcast(shape)


@converts("broadcast_in_dim", "dynamic_broadcast_in_dim")
def broadcast_in_dim(node: HloNode, x: Tensor, shape: Tensor | None = None) -> Tensor:
    sizes = node.sizes(shape, node.result.shape) if shape else _static(node)
    return broadcast_to_axes(x, sizes, node.get("broadcast_dimensions"))


@converts("broadcast")
def broadcast(node: HloNode, x: Tensor) -> Tensor:
    return x.broadcast(node.get("broadcast_sizes") + x.shape)


def flipped(x: Tensor, axes: Sequence[int]) -> Tensor:
    require_axes(axes, x.spec.rank, "the dimensions")
    starts = [larger(n - 1, 0) if axis in axes else 0 for axis, n in enumerate(x.shape)]
    return sliced(x, starts, x.shape, [-1 if axis in axes else 1 for axis in range(x.spec.rank)])


@converts("reverse")
def reverse(node: HloNode, x: Tensor) -> Tensor:
    return flipped(x, node.get("dimensions"))


@converts("concatenate")
def concatenate(node: HloNode, first: Tensor, *others: Tensor) -> Tensor:
    require_axes([axis := node.get("dimension")], first.spec.rank, "the dimensions")
    parts = [first]
    for x in others:
        shape = first.shape[:axis] + x.shape[axis : axis + 1] + first.shape[axis + 1 :]
        parts.append(conformed(x, shape, "the operands, but for that dimension,"))
    return node.graph.apply(Concat(axis), *parts) if others else first


def sliced(
    x: Tensor, starts: Sequence[int], shape: Sequence[int], steps: Sequence[int] | None = None
) -> Tensor:
    contract = Slice(tuple(shape), tuple(starts), tuple(steps or [1] * len(starts)))
    is_whole = all(map(at_most, x.shape, shape)) and all(map(is_one, contract.steps))
    return x if is_whole and all(at_most(n, 0) for n in starts) else x.apply(contract)


def cut(x: Tensor, axis: int, start: int, length: int, step: int = 1) -> Tensor:
    """A slice of one axis."""
    starts, steps = (
        with_axis((0,) * x.spec.rank, axis, start),
        with_axis((1,) * x.spec.rank, axis, step),
    )
    return sliced(x, starts, with_axis(x.shape, axis, length), steps)


@converts("slice")
def convert_slice(node: HloNode, x: Tensor) -> Tensor:
    return between(x, *map(node.get, ("start_indices", "limit_indices", "strides")))


def between(x: Tensor, starts: Shape, limits: Shape, steps: Shape) -> Tensor:
    _require_entries(x.spec.rank, starts, limits, steps)
    for extent, start, limit, step in zip(x.shape, starts, limits, steps, strict=True):
        problem = f"cannot take [{start}:{limit}:{step}] of {extent} elements"
        for low, high in (0, start), (start, limit), (limit, extent), (1, step):
            require_at_most(low, high, problem)
    shape = [ceil_div(b - a, step) for a, b, step in zip(starts, limits, steps, strict=True)]
    return sliced(x, starts, shape, steps)


def _with_border(x: Tensor, value: float, before: Sequence[int], after: Sequence[int]) -> Tensor:
    is_bare = all(at_most(width, 0) for width in (*before, *after))
    return x if is_bare else x.apply(Pad(tuple(before), tuple(after), value=value))


def _dilated(x: Tensor, value: float, gaps: Sequence[int]) -> Tensor:
    for axis, gap in enumerate(gaps):
        require_at_most(0, gap, "the interior padding cannot be negative")
        if not at_most(gap, 0):
            shape, nothing = x.shape, (0,) * (x.spec.rank + 1)
            x = x.reshape((*shape[: axis + 1], 1, *shape[axis + 1 :]))
            x = _with_border(x, value, nothing, with_axis(nothing, axis + 1, gap))
            x = x.reshape(with_axis(shape, axis, length := shape[axis] * (gap + 1)))
            x = cut(x, axis, 0, larger(length - gap, 0))
    return x


def padded(
    x: Tensor,
    fill: Tensor | float,
    low: Sequence[int],
    high: Sequence[int],
    gaps: Sequence[int] = (),
) -> Tensor:
    """With `gaps` between the elements, and then `low` and `high`, which cut if negative."""
    value = known_scalar(fill.value) if isinstance(fill, Tensor) else fill
    if isinstance(fill, Tensor) and (
        value is None or (x.element.is_integer and float(value) != value)
    ):
        inside = padded(x.graph.scalar(True, BOOL).broadcast(x.shape), 0, low, high, gaps)
        return inside.where(padded(x, 0, low, high, gaps), fill)
    assert value is not None
    x = _dilated(x, float(value), gaps)
    shape = [n + a + b for n, a, b in zip(x.shape, low, high, strict=True)]
    for extent in shape:
        require_at_most(0, extent, "the padding cuts off more elements than there are")
    x = _with_border(x, float(value), [larger(a, 0) for a in low], [larger(b, 0) for b in high])
    return sliced(x, [larger(-a, 0) for a in low], shape)


@converts("pad", "dynamic_pad")
def pad(node: HloNode, x: Tensor, fill: Tensor, *widths: Tensor) -> Tensor:
    if fill.shape or fill.element != x.element:
        raise TegulaError(f"it pads with a scalar of {x.element}, and not with {fill.spec}")
    names = "edge_padding_low", "edge_padding_high", "interior_padding"
    low, high, gaps = map(node.sizes, widths) if widths else map(node.get, names)
    _require_entries(x.spec.rank, low, high, gaps)
    return padded(x, fill, low, high, gaps)
