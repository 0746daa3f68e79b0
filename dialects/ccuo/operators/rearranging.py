"""Operators that cut, repeat, mirror and shuffle a tensor, all made of views."""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate

import numpy as np

from ....support.errors import TegulaError
from ....support.maths.shapes import interleaved, with_axis
from ....support.sizes import at_most, larger, require_at_most, require_equal
from ....support.tensors.elements import I64, STORABLE, Array, TensorSpec
from ..composite import Composite
from ..contract import Arrays, DataMovement, Draw, Sample, Specs
from ..graph import Tensor
from ..ops import operator
from ..requirements import require_axis, require_counts, require_per_axis
from .borders import Pad
from .creation import indices_along
from .shape import Concat, Slice


class Rearrangement(DataMovement, Composite):
    """An operator that decomposes into views, and so computes nothing."""


def sliced(x: Tensor, axis: int, start: int, count: int, step: int = 1) -> Tensor:
    """`count` slices along one axis."""
    if (start, count, step) == (0, x.shape[axis], 1):
        return x
    starts = with_axis((0,) * x.spec.rank, axis, start)
    steps = with_axis((1,) * x.spec.rank, axis, step)
    return x.apply(Slice(with_axis(x.shape, axis, count), starts, steps))


def unstacked(x: Tensor, axis: int, count: int | None = None) -> list[Tensor]:
    """The slices along `axis`, without it. If a `count` is given, there must be so many."""
    parts = x.graph.apply_all(Split(axis, (1,) * (count or x.shape[axis])), [x])
    return [part.reshape(x.shape[:axis] + x.shape[axis + 1 :]) for part in parts]


def stacked(parts: Sequence[Tensor], axis: int = 0) -> Tensor:
    """Joined along a new axis."""
    rows = (x.reshape((*x.shape[:axis], 1, *x.shape[axis:])) for x in parts)
    return parts[0].graph.apply(Concat(axis), *rows)


def as_rows(x: Tensor, axes: int) -> Tensor:
    """With its first `axes` axes as one."""
    return x.reshape((math.prod(x.shape[:axes]), *x.shape[axes:]))


def padded_to(x: Tensor, axis: int, extent: int, value: float = 0) -> Tensor:
    """With `value` appended along `axis`, if x is shorter than `extent`."""
    if at_most(missing := extent - x.shape[axis], 0):
        return x
    missing = missing if at_most(0, missing) else larger(missing, 0)
    none = (0,) * x.spec.rank
    return x.apply(Pad(none, with_axis(none, axis, missing), value=value))


@operator
class Split(Rearrangement):
    """Cuts x along `axis` into parts of the given `sizes`."""

    name = "split"
    elements = STORABLE
    axis: int
    sizes: tuple[int, ...]

    def infer(self, operands: Specs) -> tuple[TensorSpec, ...]:
        (x,) = operands
        require_axis(self.axis, x)

        def refusal() -> str:
            return f"cannot cut axis {self.axis} of {x} into {list(self.sizes)}"

        if not self.sizes:
            raise TegulaError(refusal())
        require_equal(sum(self.sizes), x.shape[self.axis], refusal)
        require_counts(self.sizes, refusal)
        return tuple(x.reshaped(with_axis(x.shape, self.axis, size)) for size in self.sizes)

    def reference(self, operands: Arrays) -> tuple[Array, ...]:
        return tuple(np.split(operands[0], list(accumulate(self.sizes[:-1])), self.axis))

    def decompose(self, operands: Sequence[Tensor]) -> tuple[Tensor, ...]:
        parts = zip(accumulate(self.sizes, initial=0), self.sizes, strict=False)
        return tuple(sliced(operands[0], self.axis, start, size) for start, size in parts)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(1, (2, 0, 17)), [draw((3, 19))]


@operator
class Tile(Rearrangement):
    """Lays `repeats[n]` copies of the whole of x side by side along each axis n."""

    name = "tile"
    elements = STORABLE
    repeats: tuple[int, ...]

    def infer(self, operands: Specs) -> TensorSpec:
        (x,) = operands
        require_per_axis(x, repeats=self.repeats)
        for count in self.repeats:
            require_at_most(0, count, f"cannot make {count} copies")
        return x.reshaped(n * extent for n, extent in zip(self.repeats, x.shape, strict=True))

    def reference(self, operands: Arrays) -> Array:
        return np.tile(operands[0], self.repeats)

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        (x,) = operands
        spread = x.reshape(interleaved([1] * x.spec.rank, x.shape))
        copies = interleaved(self.repeats, x.shape)
        return spread.broadcast(copies).reshape(self.infer([x.spec]).shape)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls((2, 1, 3)), [draw.special((2, 3, 7))]
        yield cls((0, 2)), [draw((2, 3))]


@operator
class RepeatInterleave(Rearrangement):
    """Puts `repeats` copies of each slice along `axis` in its place, as for grouped KV heads."""

    name = "repeat_interleave"
    elements = STORABLE
    axis: int
    repeats: int

    def infer(self, operands: Specs) -> TensorSpec:
        (x,) = operands
        require_axis(self.axis, x)
        require_at_most(0, self.repeats, f"cannot make {self.repeats} copies")
        return x.reshaped(with_axis(x.shape, self.axis, x.shape[self.axis] * self.repeats))

    def reference(self, operands: Arrays) -> Array:
        return np.repeat(operands[0], self.repeats, self.axis)

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        (x,) = operands
        before, after = x.shape[: self.axis + 1], x.shape[self.axis + 1 :]
        copies = x.reshape((*before, 1, *after)).broadcast((*before, self.repeats, *after))
        return copies.reshape(self.infer([x.spec]).shape)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(1, 3), [draw.special((2, 2, 19))]
        yield cls(0, 2), [draw((11,))]
        yield cls(0, 0), [draw((2,))]


@operator
class Flip(Rearrangement):
    """Reverses the order of the elements along each of `axes`."""

    name = "flip"
    axes: tuple[int, ...]

    def infer(self, operands: Specs) -> TensorSpec:
        for axis in self.axes:
            require_axis(axis, operands[0])
        if len(set(self.axes)) < len(self.axes):
            raise TegulaError(f"names an axis twice in {list(self.axes)}")
        return operands[0]

    def reference(self, operands: Arrays) -> Array:
        return np.flip(operands[0], self.axes)

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        (x,) = operands
        for axis in self.axes:
            x = sliced(x, axis, x.shape[axis] - 1, x.shape[axis], -1)
        return x

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls((2, 0)), [draw.special((2, 3, 19))]
        yield cls((0,)), [draw((0, 2))]


@operator
class Roll(Rearrangement):
    """Moves the elements `shifts[n]` places on along each axis n. Those that leave come round."""

    name = "roll"
    shifts: tuple[int, ...]

    def infer(self, operands: Specs) -> TensorSpec:
        require_per_axis(operands[0], shifts=self.shifts)
        return operands[0]

    def reference(self, operands: Arrays) -> Array:
        (x,) = operands
        return np.roll(x, self.shifts, tuple(range(x.ndim))) if x.ndim else x

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        (x,) = operands
        for axis, (shift, extent) in enumerate(zip(self.shifts, x.shape, strict=True)):
            if moved := shift % larger(extent, 1):
                parts = sliced(x, axis, extent - moved, moved), sliced(x, axis, 0, extent - moved)
                x = x.graph.apply(Concat(axis), *parts)
        return x

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls((0, -1, 22)), [draw.special((2, 3, 19))]
        yield cls((1,)), [draw((0,))]


@operator
class Trilu(Rearrangement):
    """Keeps a triangle of each matrix in the last two axes, and has zeros elsewhere.

    An element stays if its column less its row is at least `diagonal`, a scalar of i64, or, for
    the triangle that is not `upper`, at most that.
    """

    name = "trilu"
    operands = ("x", "diagonal")
    typed_operand = 0
    upper: bool = True

    def infer(self, operands: Specs) -> TensorSpec:
        x, diagonal = operands
        if x.rank < 2 or diagonal != TensorSpec((), I64):
            raise TegulaError(f"needs matrices and a scalar of i64, but has {x} and {diagonal}")
        return x

    def reference(self, operands: Arrays) -> Array:
        x, diagonal = operands
        within = max(-x.shape[-2], min(int(diagonal), x.shape[-1]))
        return (np.triu if self.upper else np.tril)(x, within)

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        x, diagonal = operands
        rows, columns = (indices_along(x.graph, x.shape[-2:], axis) for axis in (0, 1))
        offsets = columns.broadcast(x.shape) - rows
        return offsets.compare("ge" if self.upper else "le", diagonal).where(x, 0)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(), [draw.special((2, 5, 19)), np.array(2)]
        yield cls(upper=False), [draw.special((7, 4)), np.array(-1)]
        yield cls(), [draw((0, 4)), np.array(0)]
