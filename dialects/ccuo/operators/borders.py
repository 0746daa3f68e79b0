"""The operator that adds a border to a tensor, or takes one away."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from ....support.maths.affine import Affine
from ....support.sizes import (
    at_most,
    larger,
    require_at_most,
    smaller,
)
from ....support.tensors.elements import STORABLE, Array, Element, Shape, TensorSpec, convert
from ...tile.dsl import Index, Scalar, constant, grid, loop, points, prefixed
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
    clamped,
)
from ..ops import operator
from ..requirements import (
    require_known,
    require_per_axis,
)
from .shape import shifted


class _Stretch(NamedTuple):
    """Consecutive elements of an axis."""

    start: int
    length: int


PAD_MODES = ("constant", "edge", "reflect", "wrap")


@operator
class Pad(DataMovement, Anchor):
    """Adds elements `before` and `after` x on each axis. Negative numbers first take some away.

    What is added depends on `mode`: `value`, converted as `cast` does, for constant; the nearest
    element for edge; x mirrored about its first and last elements for reflect; and x repeated for
    wrap. The border may be wider than x.
    """

    name = "pad"
    fusion = Fusion.LIGHT
    elements = STORABLE
    before: tuple[int, ...]
    after: tuple[int, ...]
    mode: str = "constant"
    value: float = 0.0

    def infer(self, operands: Specs) -> TensorSpec:
        (x,) = operands
        require_per_axis(x, before=self.before, after=self.after)
        require_known(self.mode, PAD_MODES)
        result = x.reshaped(map(sum, zip(self.before, x.shape, self.after, strict=True)))
        for axis, kept in enumerate(self._kept(x.shape)):
            where, extent = f"on axis {axis} of {x}", result.shape[axis]
            require_at_most(0, extent, f"would leave {extent} elements {where}")
            if self.mode != "constant":
                refusal = f"has no element {where} for the mode {self.mode}"
                require_at_most(1, kept.length, refusal, unless_empty=result.shape)
        return result

    def _kept(self, shape: Shape) -> list[_Stretch]:
        runs: list[_Stretch] = []
        for before, extent, after in zip(self.before, shape, self.after, strict=True):
            start, end = larger(-before, 0), extent + smaller(after, 0)
            runs.append(
                _Stretch(start, end - start if at_most(start, end) else larger(end - start, 0))
            )
        return runs

    def reference(self, operands: Arrays) -> Array:
        (x,) = operands
        changes = np.array([self.before, self.after], np.int64).T
        shape, widths = changes.sum(1) + np.array(x.shape, np.int64), np.maximum(changes, 0)
        x = x[*(slice(start, -end or None) for start, end in widths - changes), ...]
        if self.mode != "constant":
            return np.pad(x, widths, cast(Any, self.mode)) if x.ndim else x
        value = convert(np.array(float(self.value)), Element.of(x.dtype))
        padded = np.full(shape, value)
        padded[*map(slice, widths[:, 0], widths[:, 0] + x.shape), ...] = x
        return padded

    def kernel(self, operands: Sequence[Source], results: Sequence[Sink]) -> None:
        (x,), (result,) = operands, results
        shape, kept = result.spec.shape, self._kept(x.spec.shape)
        if self.is_frame and shape[-1:] == x.spec.shape[-1:]:  # Then both write whole rows.
            for index in points(x.spec.shape):
                result[self.interior(index)] = x[index]
            for index in self.border(x.spec):
                result[index] = self.fill(x.spec)
            return
        for index, inside in self._sweep(kept, shape, len(shape)):
            if inside < len(shape) and self.mode == "constant":
                result[index] = self.fill(x.spec)
                continue
            source = list(shifted(index, [-before for before in self.before]))
            for axis in range(inside, len(shape)):
                if shape[axis] != kept[axis].length:
                    offset = self._brought_in(source[axis] - kept[axis].start, kept[axis].length)
                    source[axis] = offset + kept[axis].start
            result[index] = x[source]

    def _sweep(
        self, kept: Sequence[_Stretch], shape: Shape, depth: int, outer: Index = ()
    ) -> Iterator[tuple[Index, int]]:
        """Loops in the order of the result, so that each of its cache lines is visited once.

        Each index comes with the number of leading axes on which it is known to be within x, which
        is at most `depth`.
        """
        if (axis := len(outer)) == len(shape):
            yield outer, axis
            return
        names = [f"d{n}" for n in range(axis, len(shape))]
        first = smaller(larger(self.before[axis], 0), shape[axis])
        end = first + kept[axis].length

        def side(start: int, length: int) -> Iterator[tuple[Index, int]]:
            for i, *rest in grid(names, (length, *shape[axis + 1 :])) if length else ():
                yield (*outer, i + start, *rest), axis

        yield from side(0, first)
        for i in loop(names[0], end - first) if end != first and axis < depth else ():
            yield from self._sweep(kept, shape, depth, (*outer, i + first))
        yield from side(end, shape[axis] - end)

    @property
    def is_frame(self) -> bool:
        """Whether it only puts a constant around x, so that x can be written straight into it."""
        return self.mode == "constant" and all(at_most(0, n) for n in (*self.before, *self.after))

    def fill(self, x: TensorSpec) -> Scalar:
        return constant(float(self.value), x.element)

    def interior(self, index: Index) -> Index:
        """Where a frame has the element of x at `index`."""
        return shifted(index, self.before)

    def masked_element(
        self, x: TensorSpec, index: Index, load: Callable[[Index, Scalar | None], Scalar]
    ) -> Scalar:
        """An element of a frame, by a `load` of x that gives 0 where its mask fails."""
        inner, tests = shifted(index, [-before for before in self.before]), list[Scalar]()
        for position, extent, *sides in zip(inner, x.shape, self.before, self.after, strict=True):
            if any(sides):  # With both tests, the mask proves the index to be in range.
                tests += Scalar.of_index(position) >= 0, Scalar.of_index(position - extent) < 0
        if not tests:
            return load(inner, None)
        inside = functools.reduce(Scalar.__and__, tests)
        value = load(inner, inside)
        is_zero = not any(convert(np.array(float(self.value)), x.element).tobytes())
        return value if is_zero else inside.select(value, self.fill(x))

    def border(self, x: TensorSpec) -> Iterator[Index]:
        """Loops over the other elements of a frame."""
        shape = self.infer([x]).shape
        if padded := [axis for axis, extent in enumerate(shape) if extent != x.shape[axis]]:
            with prefixed("border."):
                for index, _ in self._sweep(self._kept(x.shape), shape, padded[-1]):
                    yield index

    def _brought_in(self, offset: Affine, extent: int) -> Affine:
        """The one of `extent` elements that stands at `offset` from the first."""
        last = extent - 1
        if self.mode == "wrap" or not last:
            return offset % extent
        if self.mode == "edge":
            return clamped(Scalar.of_index(offset), 0, last).index_into(extent)
        period = larger(2 * last, 1)
        return abs(Scalar.of_index((offset + last) % period - last)).index_into(extent)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls((1, 0, 2), (0, 3, 9)), [draw((2, 3, 19))]
        yield cls((1, -2), (-1, 3), value=-np.inf), [draw.special((3, 19))]
        yield cls((1,), (1,), value=2.5), [draw((0,))]
        yield cls((-4, 3), (2, -3), value=1.0), [draw((3, 2))]
        for mode in PAD_MODES[1:]:
            yield cls((7, -1), (1, 3), mode), [draw((3, 11))]
