"""Operators that pick elements out by indices that are known only at run time.

For all of them, a negative index counts from the end and one that is out of range is an error,
unless the result is empty: then nothing runs, so nothing is checked. If it is only a symbolic size
that makes it empty, they may be checked all the same.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ....support.errors import TegulaError, out_of_range
from ....support.maths.shapes import size_mismatch
from ....support.sizes import require_at_most, upper_bound
from ....support.tensors.elements import I64, STORABLE, Array, Shape, TensorSpec
from ...tile.dsl import points
from ..composite import Composite
from ..contract import Anchor, Arrays, DataMovement, Draw, Fusion, Sample, Sink, Source, Specs
from ..graph import Tensor
from ..ops import operator
from ..requirements import require_axis, require_indices
from .creation import indices_along
from .rearranging import Split, as_rows


def checked(indices: Array, extent: int) -> Array:
    """For references: the indices counted from the start. Refuses any that are out of range."""
    wide = indices.astype(np.int64)
    if (outside := (wide < -extent) | (wide >= extent)).any():
        raise TegulaError(out_of_range(int(wide[outside].flat[0]), extent))
    return np.where(wide < 0, wide + extent, wide)


def resolved(indices: Tensor, extent: int) -> Tensor:
    """`checked` for decompositions, which must check each axis before they join several."""
    return indices.graph.apply(Gather(0), indices_along(indices.graph, (extent,)), indices)


def checked_lengths(lengths: Array, most: int) -> Array:
    """Like `checked`, for numbers from 0 to `most` that do not count from the end."""
    return checked(np.where(lengths < 0, lengths.astype(np.int64) - (most + 1), lengths), most + 1)


def resolved_lengths(lengths: Tensor, most: int) -> Tensor:
    wide = lengths.cast(I64)
    return resolved((wide < 0).where(wide - (most + 1), wide), most + 1)


@operator
class Gather(DataMovement, Anchor):
    """Replaces `axis` of x by the slices that the indices name.

    A negative index counts from the end. One that is out of range is an error at run time.
    """

    name = "gather"
    fusion = Fusion.LIGHT
    operands = ("x", "indices")
    elements = STORABLE
    typed_operand = 0
    axis: int

    def infer(self, operands: Specs) -> TensorSpec:
        x, indices = operands
        require_axis(self.axis, x)
        require_indices(indices)
        return x.reshaped((*x.shape[: self.axis], *indices.shape, *x.shape[self.axis + 1 :]))

    def reference(self, operands: Arrays) -> Array:
        x, indices = operands
        return np.take(x, checked(indices, x.shape[self.axis]), self.axis)

    def index_limits(self, operands: Specs) -> dict[int, int]:
        return {1: operands[0].shape[self.axis]}

    def kernel(self, operands: Sequence[Source], results: Sequence[Sink]) -> None:
        (x, indices), axis = operands, self.axis
        for outer in points(x.spec.shape[:axis], "d"):
            for position in points(indices.spec.shape, "i"):
                chosen = indices[position].index_into(x.spec.shape[axis])
                for inner in points(x.spec.shape[axis + 1 :], "j"):
                    results[0][*outer, *position, *inner] = x[*outer, chosen, *inner]

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(0), [draw((7, 19)), draw.rng.integers(-7, 7, (2, 3))]
        yield cls(1), [draw((3, 7)), draw.rng.integers(-7, 7, 19, np.int32)]
        yield cls(1), [draw((2, 3, 4)), np.array(-1)]
        yield cls(0), [draw((0, 3)), np.zeros(0, np.int64)]


def require_elementwise_indices(x: TensorSpec, indices: TensorSpec, axis: int) -> None:
    require_axis(axis, x)
    require_indices(indices)
    rule = f"indices of x's rank, and no larger than x but for axis {axis}"
    refusal = f"needs {rule}, but has {x} and {indices}"
    if indices.rank != x.rank:
        raise TegulaError(refusal)
    for other in range(x.rank):
        if other != axis:
            require_at_most(indices.shape[other], x.shape[other], refusal)


def element_index(shape: Shape, indices: Array, axis: int) -> tuple[Array, ...]:
    """For references: each index's own place, but for `axis`, where it is the index."""
    index = list[Array](np.indices(indices.shape, sparse=True))
    index[axis] = checked(indices, shape[axis])
    return tuple(index)


def element_positions(shape: Shape, indices: Tensor, axis: int) -> Tensor:
    """`element_index` for decompositions, as positions in row-major order."""
    positions = resolved(indices, shape[axis]) * math.prod(shape[axis + 1 :])
    for other, extent in enumerate(indices.shape):
        if other != axis and upper_bound(extent) > 1:
            own = indices_along(indices.graph, indices.shape, other)
            positions += own * math.prod(shape[other + 1 :])
    return positions


@operator
class GatherElements(DataMovement, Anchor, Composite):
    """For each index, the element of x at the same place, but at that index along `axis`.

    A negative index counts from the end. One that is out of range is an error at run time.
    """

    name = "gather_elements"
    operands = ("x", "indices")
    elements = STORABLE
    typed_operand = 0
    axis: int

    def infer(self, operands: Specs) -> TensorSpec:
        x, indices = operands
        require_elementwise_indices(x, indices, self.axis)
        return x.reshaped(indices.shape)

    def reference(self, operands: Arrays) -> Array:
        x, indices = operands
        return x[element_index(x.shape, indices, self.axis)]

    def index_limits(self, operands: Specs) -> dict[int, int]:
        return {1: operands[0].shape[self.axis]}

    def kernel(self, operands: Sequence[Source], results: Sequence[Sink]) -> None:
        (x, indices), axis = operands, self.axis
        for index in points(indices.spec.shape):
            chosen = indices[index].index_into(x.spec.shape[axis])
            results[0][index] = x[*index[:axis], chosen, *index[axis + 1 :]]

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        x, indices = operands
        positions = element_positions(x.shape, indices, self.axis)
        return x.graph.apply(Gather(0), x.reshape((x.spec.count,)), positions)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(1), [draw.special((3, 7)), draw.rng.integers(-7, 7, (2, 19))]
        yield cls(0), [draw((4, 3, 5)), draw.rng.integers(-4, 4, (5, 2, 5), np.int32)]
        yield cls(0), [draw((4, 3)), np.zeros((0, 3), np.int64)]


def addressed_axes(x: TensorSpec, indices: TensorSpec, batch_axes: int = 0) -> int:
    """How many leading axes of x are fixed by the batch and by one tuple of indices."""
    require_indices(indices)
    if not 0 <= batch_axes < indices.rank or indices.shape[:batch_axes] != x.shape[:batch_axes]:
        rule = f"indices with x's first {batch_axes} axes, and then at least one more"
        message = f"needs {rule}, but has {x} and {indices}"
        raise size_mismatch(message, indices.shape[:batch_axes], x.shape[:batch_axes])
    if (count := batch_axes + int(indices.shape[-1])) > x.rank:
        raise TegulaError(f"has tuples of {indices.shape[-1]} indices, which is too many for {x}")
    return count


def tuple_index(shape: Shape, indices: Array, batch_axes: int = 0) -> tuple[Array, ...]:
    """For references: an index into `x[None]`, whose extra axis keeps empty tuples apart."""
    batch = np.indices(indices.shape[:-1], sparse=True)[:batch_axes]
    own = map(checked, np.moveaxis(indices, -1, 0), shape[batch_axes:])
    return np.zeros(indices.shape[:-1], np.int64), *batch, *own


def tuple_positions(shape: Shape, indices: Tensor, batch_axes: int = 0) -> Tensor:
    """`tuple_index` for decompositions, as row-major positions in the axes that it addresses."""
    graph, (*places, length) = indices.graph, indices.shape
    coordinates = [indices_along(graph, tuple(places), axis) for axis in range(batch_axes)]
    parts = graph.apply_all(Split(len(places), (1,) * length), [indices]) if length else ()
    coordinates += map(resolved, (part.reshape(places) for part in parts), shape[batch_axes:])
    positions = graph.scalar(0, I64)
    for coordinate, extent in zip(coordinates, shape, strict=False):
        positions = positions * extent + coordinate
    return positions.broadcast(tuple(places))


@operator
class GatherNd(DataMovement, Composite):
    """The slices of x that the tuples along the last axis of the indices name.

    x and the indices share their first `batch_axes` axes, and a tuple addresses those that follow.
    A negative index counts from the end. One that is out of range is an error at run time.
    """

    name = "gather_nd"
    static_axes = (("indices", "the last axis"),)
    operands = ("x", "indices")
    elements = STORABLE
    typed_operand = 0
    batch_axes: int = 0

    def infer(self, operands: Specs) -> TensorSpec:
        x, indices = operands
        return x.reshaped(
            indices.shape[:-1] + x.shape[addressed_axes(x, indices, self.batch_axes) :]
        )

    def reference(self, operands: Arrays) -> Array:
        x, indices = operands
        return x[None][tuple_index(x.shape, indices, self.batch_axes)]

    def index_limits(self, operands: Specs) -> dict[int, int]:
        x, indices = operands
        return {1: min(x.shape[self.batch_axes :][: indices.shape[-1]], default=0)}

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        x, indices = operands
        rows = as_rows(x, addressed_axes(x.spec, indices.spec, self.batch_axes))
        return x.graph.apply(Gather(0), rows, tuple_positions(x.shape, indices, self.batch_axes))

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(), [draw.special((3, 4, 19)), draw.rng.integers(-3, 3, (5, 2))]
        yield cls(1), [draw((2, 3, 4)), draw.rng.integers(-3, 3, (2, 7, 2), np.int32)]
        yield cls(), [draw((3,)), np.zeros((2, 0), np.int64)]
        yield cls(), [draw((3, 2)), np.zeros((0, 1), np.int64)]
