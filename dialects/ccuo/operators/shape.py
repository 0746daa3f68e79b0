"""Operators that rearrange elements."""

from collections.abc import Iterator, Sequence

import numpy as np

from ....support.affine import Affine, delinearize, linearize
from ....support.elements import Array, Shape, TensorSpec
from ....support.errors import TegulaError
from ...tile.dsl import Index, Scalar, constant, points
from ..contract import (
    Anchor,
    Arrays,
    Draw,
    Fusion,
    Sample,
    Sink,
    Source,
    Specs,
    View,
    require_axis,
    require_per_axis,
    require_same,
)
from ..ops import operator


def with_axis(shape: Shape, axis: int, extent: int) -> Shape:
    return (*shape[:axis], extent, *shape[axis + 1 :])


def _shifted(index: Index, offsets: Sequence[int]) -> Index:
    return tuple(coordinate + offset for coordinate, offset in zip(index, offsets, strict=True))


@operator
class Reshape(View):
    """The same elements, in row-major order, in the result's shape."""

    name = "reshape"
    fusion = Fusion.RELAYOUT
    shape: Shape

    def infer(self, operands: Specs) -> TensorSpec:
        (x,), result = operands, operands[0].reshaped(self.shape)
        if result.count != x.count or any(extent < 0 for extent in self.shape):
            raise TegulaError(f"cannot put the {x.count} elements of {x} in {list(self.shape)}")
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
        pairs = zip(reversed(x.shape), reversed(self.shape), strict=False)
        fits = x.rank <= len(self.shape) and all(old in (1, new) for old, new in pairs)
        if not fits or any(extent < 0 for extent in self.shape):
            raise TegulaError(f"cannot repeat {x} to fill {list(self.shape)}")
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
        for axis, (start, step) in enumerate(zip(self.starts, self.steps, strict=True)):
            last = start + (self.shape[axis] - 1) * step
            if step == 0:
                raise TegulaError(f"has a step of 0 on axis {axis}")
            if self.shape[axis] and not all(0 <= end < x.shape[axis] for end in (start, last)):
                raise TegulaError(f"runs from {start} to {last} on axis {axis}, outside {x}")
        return x.reshaped(self.shape)

    def reference(self, operands: Arrays) -> Array:
        axes = zip(self.starts, self.steps, strict=True)
        onwards = operands[0][tuple(slice(start, None, step) for start, step in axes)]
        return onwards[tuple(slice(extent) for extent in self.shape)]

    def element_at(self, operands: Sequence[Source], index: Index) -> Scalar:
        scaled = tuple(i * step for i, step in zip(index, self.steps, strict=True))
        return operands[0][_shifted(scaled, self.starts)]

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
class Concat(Anchor):
    """Joins tensors along `axis`. Any of them may be empty."""

    name = "concat"
    operands = ("*parts",)
    axis: int

    def infer(self, operands: Specs) -> TensorSpec:
        for part in operands:
            require_axis(self.axis, part)
        total = sum(part.shape[self.axis] for part in operands)
        joined = [part.reshaped(with_axis(part.shape, self.axis, total)) for part in operands]
        if len(set(joined)) > 1:
            require_same(f"type but for axis {self.axis}", operands)
        return joined[0]

    def reference(self, operands: Arrays) -> Array:
        return np.concatenate(operands, self.axis)

    def operations(self, operands: Specs) -> int:
        return 0

    def kernel(self, operands: Sequence[Source], results: Sequence[Sink]) -> None:
        offsets = [0] * results[0].spec.rank
        for part in operands:
            for index in points(part.spec.shape):
                results[0][_shifted(index, offsets)] = part[index]
            offsets[self.axis] += part.spec.shape[self.axis]

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(0), [draw((2, 19)), draw((0, 19)), draw((3, 19))]
        yield cls(1), [draw((2, 3)), draw((2, 17))]


@operator
class Pad(Anchor):
    """Puts zeros `before` and `after` x on each axis."""

    name = "pad"
    before: tuple[int, ...]
    after: tuple[int, ...]

    def infer(self, operands: Specs) -> TensorSpec:
        (x,) = operands
        require_per_axis(x, before=self.before, after=self.after)
        if (least := min(self.before + self.after, default=0)) < 0:
            raise TegulaError(f"cannot add {least} zeros")
        return x.reshaped(map(sum, zip(self.before, x.shape, self.after, strict=True)))

    def reference(self, operands: Arrays) -> Array:
        (x,) = operands
        return np.pad(x, list(zip(self.before, self.after, strict=True))) if x.ndim else x

    def operations(self, operands: Specs) -> int:
        return 0

    def kernel(self, operands: Sequence[Source], results: Sequence[Sink]) -> None:
        (x,), (result,) = operands, results
        inner, outer = x.spec.shape, result.spec.shape
        for index in points(inner):
            result[_shifted(index, self.before)] = x[index]
        # The border is a slab on each side of each axis, less the slabs of the axes before it.
        for axis, (before, after) in enumerate(zip(self.before, self.after, strict=True)):
            for start, width in ((0, before), (before + inner[axis], after)):
                corner = (*self.before[:axis], start, *[0] * (len(inner) - axis - 1))
                slab = (*inner[:axis], width, *outer[axis + 1 :])
                for index in points(slab) if width else ():
                    result[_shifted(index, corner)] = constant(0, x.spec.element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls((1, 0, 2), (0, 3, 9)), [draw((2, 3, 19))]
        yield cls((1,), (1,)), [draw((0,))]
