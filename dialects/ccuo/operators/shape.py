"""Operators that rearrange elements."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ....support.errors import TegulaError
from ....support.maths.affine import Affine
from ....support.maths.row_major import delinearize, linearize
from ....support.maths.shapes import size_mismatch, with_axis
from ....support.sizes import (
    require_at_most,
    require_equal,
    typical,
)
from ....support.tensors.elements import STORABLE, Array, Shape, TensorSpec
from ...tile.dsl import Index, Scalar, grid
from ..contract import (
    Anchor,
    Arrays,
    DataMovement,
    Draw,
    Fusion,
    Sample,
    Sink,
    Source,
    Specs,
    View,
)
from ..ops import operator
from ..requirements import (
    require_axis,
    require_counts,
    require_per_axis,
)

_MOST_INTERLEAVED = 8


def shifted(index: Index, offsets: Sequence[int]) -> Index:
    return tuple(coordinate + offset for coordinate, offset in zip(index, offsets, strict=True))


@operator
class Reshape(View):
    """The same elements, in row-major order, in the result's shape."""

    name = "reshape"
    fusion = Fusion.RELAYOUT
    shape: Shape

    def infer(self, operands: Specs) -> TensorSpec:
        (x,), result = operands, operands[0].reshaped(self.shape)

        def refusal() -> str:
            return f"cannot put the {x.count} elements of {x} in {list(self.shape)}"

        require_equal(result.count, x.count, refusal)
        require_counts(self.shape, refusal)
        return result

    def reference(self, operands: Arrays) -> Array:
        return operands[0].reshape(self.shape)

    def element_at(self, operands: Sequence[Source], index: Index) -> Scalar:
        return operands[0][delinearize(linearize(index, self.shape), operands[0].spec.shape)]

    def result_index(self, operand: TensorSpec, index: Index) -> Index:
        return delinearize(linearize(index, operand.shape), self.shape)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for old, new in (((6, 35), (7, 2, 15)), ((1, 1), ()), ((0, 3), (3, 0, 2))):
            yield cls(new), [draw(old)]


@operator
class Transpose(View):
    """Axis n of the result is axis `permutation[n]` of x."""

    name = "transpose"
    fusion = Fusion.RELAYOUT
    permutation: tuple[int, ...]

    def infer(self, operands: Specs) -> TensorSpec:
        (x,) = operands
        if sorted(self.permutation) != list(range(x.rank)):
            raise TegulaError(f"needs each axis of {x} once, but has {list(self.permutation)}")
        return x.reshaped(x.shape[axis] for axis in self.permutation)

    def reference(self, operands: Arrays) -> Array:
        return operands[0].transpose(self.permutation)

    def element_at(self, operands: Sequence[Source], index: Index) -> Scalar:
        return operands[0][[index[self.permutation.index(axis)] for axis in range(len(index))]]

    def result_index(self, operand: TensorSpec, index: Index) -> Index:
        return tuple(index[axis] for axis in self.permutation)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls((1, 0)), [draw((19, 5))]
        yield cls((2, 0, 1)), [draw((3, 17, 2))]


@operator
class Broadcast(View):
    """Repeats x to fill the result's shape. Axes are matched from the last, as in NumPy."""

    name = "broadcast"
    shape: Shape

    def infer(self, operands: Specs) -> TensorSpec:
        (x,) = operands

        def refusal() -> str:
            return f"cannot repeat {x} to fill {list(self.shape)}"

        if x.rank > len(self.shape):
            raise TegulaError(refusal())
        for old, new in zip(reversed(x.shape), reversed(self.shape), strict=False):
            if old not in (1, new):
                raise size_mismatch(refusal(), [old], [new], may_broadcast=True)
        require_counts(self.shape, refusal)
        return x.reshaped(self.shape)

    def reference(self, operands: Arrays) -> Array:
        return np.broadcast_to(operands[0], self.shape)

    def element_at(self, operands: Sequence[Source], index: Index) -> Scalar:
        (x,) = operands
        kept = zip(index[len(index) - x.spec.rank :], x.spec.shape, strict=True)
        return x[[coordinate if extent != 1 else Affine() for coordinate, extent in kept]]

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for old, new in (((), (2, 19)), ((3, 1), (2, 3, 19)), ((1, 4), (0, 4))):
            yield cls(new), [draw(old)]


@operator
class Slice(View):
    """Element i of each axis is element `starts + i * steps` of x. Steps may be negative."""

    name = "slice"
    shape: Shape
    starts: tuple[int, ...]
    steps: tuple[int, ...]

    def infer(self, operands: Specs) -> TensorSpec:
        (x,) = operands
        require_per_axis(x, starts=self.starts, steps=self.steps, extents=self.shape)
        for axis in range(x.rank):
            self._require_within(x, axis)
        return x.reshaped(self.shape)

    def _require_within(self, x: TensorSpec, axis: int) -> None:
        start, step, count = self.starts[axis], self.steps[axis], self.shape[axis]
        if step == 0:
            raise TegulaError(f"has a step of 0 on axis {axis}")
        last = start + (count - 1) * step

        def refusal() -> str:
            return f"runs from {start} to {last} on axis {axis}, outside {x}"

        lowest, highest = (start, last) if step >= 0 else (last, start)
        require_at_most(0, count, refusal)
        require_at_most(0, lowest, refusal, unless_empty=[count])
        require_at_most(highest + 1, x.shape[axis], refusal, unless_empty=[count])

    def reference(self, operands: Arrays) -> Array:
        axes = zip(self.starts, self.steps, strict=True)
        onwards = operands[0][tuple(slice(start, None, step) for start, step in axes)]
        return onwards[tuple(slice(extent) for extent in self.shape)]

    def element_at(self, operands: Sequence[Source], index: Index) -> Scalar:
        scaled = tuple(i * step for i, step in zip(index, self.steps, strict=True))
        return operands[0][shifted(scaled, self.starts)]

    @classmethod
    def leading(cls, shape: Shape) -> "Slice":
        """The first `shape` elements."""
        return cls(shape, (0,) * len(shape), (1,) * len(shape))

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls((2, 19), (1, 3), (2, 1)), [draw((5, 23))]
        yield cls((3, 11), (4, 22), (-1, -2)), [draw((5, 23))]
        yield cls.leading((0, 2)), [draw((5, 23))]


@operator
class Concat(DataMovement, Anchor):
    """Joins tensors along `axis`. Any of them may be empty."""

    name = "concat"
    operands = ("*parts",)
    elements = STORABLE
    axis: int

    def infer(self, operands: Specs) -> TensorSpec:
        for part in operands:
            require_axis(self.axis, part)
        total = sum(part.shape[self.axis] for part in operands)
        joined = [part.reshaped(with_axis(part.shape, self.axis, total)) for part in operands]
        if other := next((spec for spec in joined if spec != joined[0]), None):
            listed = " and ".join(map(str, operands))
            message = f"needs operands of one type but for axis {self.axis}, but has {listed}"
            raise size_mismatch(message, joined[0].shape, other.shape)
        return joined[0]

    def reference(self, operands: Arrays) -> Array:
        return np.concatenate(operands, self.axis)

    def kernel(self, operands: Sequence[Source], results: Sequence[Sink]) -> None:
        (result,), shape = results, results[0].spec.shape
        # Parts that alternate within a cache line are written in one pass.
        is_interleaved = typical(math.prod(shape[self.axis :])) <= _MOST_INTERLEAVED
        shared = self.axis if is_interleaved else 0
        names, offsets = [f"d{axis}" for axis in range(len(shape))], [0] * len(shape)
        for outer in grid(names[:shared], shape[:shared]):
            for part in operands:
                for inner in grid(names[shared:], part.spec.shape[shared:]):
                    result[shifted(outer + inner, offsets)] = part[outer + inner]
                offsets[self.axis] += part.spec.shape[self.axis]

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(0), [draw((2, 19)), draw((0, 19)), draw((3, 19))]
        yield cls(1), [draw((2, 3)), draw((2, 17))]
        yield cls(1), [draw((19, 1)), draw((19, 2))]
