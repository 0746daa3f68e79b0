"""Sorting, and finding the greatest and the least."""

from collections.abc import Callable, Iterator, Sequence
from typing import ClassVar, cast

import numpy as np

from ....support.maths.affine import Affine
from ....support.maths.shapes import with_axis
from ....support.sizes import require_at_most, typical, upper_bound
from ....support.tensors.elements import BOOL, I64, NUMBERS, Array, TensorSpec
from ...tile.dsl import Accumulator, Scalar, loop
from ..bases import AlongAxis
from ..contract import Anchor, Arrays, Contract, Draw, Sample, Sink, Source, Specs
from ..kernels.ranking import key_of, key_type, least_positions
from ..ops import operator
from ..requirements import require_axis, require_counts
from ..tolerance import in_float64


def _order(x: Array, axis: int, *, descending: bool) -> Array:
    x = in_float64(x)
    if not descending:
        return np.argsort(x, axis, kind="stable")
    return x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, kind="stable"), axis)


class Ranking(AlongAxis, Anchor):
    elements = (*NUMBERS, BOOL)

    def operations(self, operands: Specs) -> int:
        """Comparisons."""
        kept = self.results(operands)[0].shape[self.axis]
        return operands[0].count * max(typical(kept).bit_length(), 1)

    def rank(
        self, x: Source, values: Sink | None, indices: Sink | None, count: int, *, descending: bool
    ) -> None:
        """Write the first `count` of each line."""
        length, element = x.spec.shape[self.axis], key_type(x.spec.element)
        for line in self.lines(x.spec.shape) if count else ():
            order = least_positions(
                lambda k, line=line: key_of(x[line(k)], descending=descending),
                element,
                length,
                count,
            )
            for rank in loop("rank", count):
                position = order(rank)
                if values:
                    values[line(rank)] = x[line(position.index_into(length))]
                if indices:
                    indices[line(rank)] = position


class Sorting(Ranking):
    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        make = cast(Callable[..., Contract], cls)
        yield make(0, descending=True), [draw.special((9, 3))]
        yield make(1), [draw.special((2, 67))]
        yield make(1), [draw((2, 0))]


@operator
class Argsort(Sorting):
    """The i64 positions along `axis` that put x in order. Equal elements keep their order.

    NaN counts as the greatest value, and -0 as equal to 0.
    """

    name = "argsort"
    axis: int
    descending: bool = False

    def infer(self, operands: Specs) -> TensorSpec:
        require_axis(self.axis, operands[0])
        return operands[0].retyped(I64)

    def reference(self, operands: Arrays) -> Array:
        return _order(operands[0], self.axis, descending=self.descending)

    def kernel(self, operands: Sequence[Source], results: Sequence[Sink]) -> None:
        (x,) = operands
        self.rank(x, None, results[0], x.spec.shape[self.axis], descending=self.descending)


@operator
class Sort(Sorting):
    """The elements along `axis` in the order that `argsort` gives."""

    name = "sort"
    axis: int
    descending: bool = False

    def reference(self, operands: Arrays) -> Array:
        (x,) = operands
        return np.take_along_axis(x, _order(x, self.axis, descending=self.descending), self.axis)

    def kernel(self, operands: Sequence[Source], results: Sequence[Sink]) -> None:
        (x,) = operands
        self.rank(x, results[0], None, x.spec.shape[self.axis], descending=self.descending)


@operator
class Topk(Ranking):
    """The k greatest elements along `axis`, or the k least, in order, and their i64 positions.

    Of equal elements the earlier comes first. NaN counts as the greatest value.
    """

    name = "topk"
    axis: int
    k: int
    largest: bool = True

    def infer(self, operands: Specs) -> tuple[TensorSpec, ...]:
        (x,) = operands
        require_axis(self.axis, x)
        refusal = f"cannot take {self.k} elements from axis {self.axis} of {x}"
        require_counts((self.k, x.shape[self.axis] - self.k), refusal)
        values = x.reshaped(with_axis(x.shape, self.axis, self.k))
        return values, values.retyped(I64)

    def reference(self, operands: Arrays) -> tuple[Array, ...]:
        (x,) = operands
        order = _order(x, self.axis, descending=self.largest).take(range(self.k), self.axis)
        return np.take_along_axis(x, order, self.axis), order

    def kernel(self, operands: Sequence[Source], results: Sequence[Sink]) -> None:
        self.rank(operands[0], results[0], results[1], self.k, descending=self.largest)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(0, 2), [draw.special((9, 3))]
        yield cls(1, 17, largest=False), [draw((1, 251))]
        yield cls(1, 0), [draw((2, 3))]


class Locating(AlongAxis, Anchor):
    elements = (*NUMBERS, BOOL)
    combiner: ClassVar[str]
    last: bool

    def infer(self, operands: Specs) -> TensorSpec:
        (x,) = operands
        require_axis(self.axis, x)
        result = TensorSpec(x.shape[: self.axis] + x.shape[self.axis + 1 :], I64)
        refusal = f"has nothing to choose from on axis {self.axis} of {x}"
        require_at_most(1, x.shape[self.axis], refusal, unless_empty=result.shape)
        return result

    def located(self, find: Callable[[Array, int], Array], x: Array) -> Array:
        x = in_float64(x)
        if self.last:
            return x.shape[self.axis] - 1 - find(np.flip(x, self.axis), self.axis)
        return find(x, self.axis)

    def operations(self, operands: Specs) -> int:
        return operands[0].count

    def kernel(self, operands: Sequence[Source], results: Sequence[Sink]) -> None:
        (x,), axis = operands, self.axis
        length, element = x.spec.shape[axis], x.spec.element
        counter = key_type(element) if upper_bound(length) < 2**31 else I64

        def key(value: Scalar) -> Scalar:
            if self.combiner == "max":
                return key_of(value)
            return key_of(-value if element.is_float else ~value)

        for line in self.lines(x.spec.shape):
            best = Accumulator("best", "max", key_type(element))
            found = Accumulator("found", "max" if self.last else "min", counter)
            for k in loop("k", length):
                best.update(key(x[line(k)]))
            wanted = best.value
            for k in loop("k", length):
                position = Scalar.of_index(k).to(counter)
                found.update(
                    (key(x[line(k)]) == wanted).select(position, 0 if self.last else length)
                )
            index = line(Affine())
            results[0][index[:axis] + index[axis + 1 :]] = found.value.to(I64)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        make = cast(Callable[..., Contract], cls)
        yield make(1), [draw((3, 101))]
        yield make(1), [draw.special((19, 4))]
        yield make(0, last=True), [draw.special((5, 19))]
        yield make(1), [draw((0, 2))]


@operator
class Argmax(Locating):
    """The i64 position of the greatest element along `axis`, which is dropped.

    Of equal elements it is the first, or the `last`. A NaN wins over any number.
    """

    name, combiner = "argmax", "max"
    axis: int
    last: bool = False

    def reference(self, operands: Arrays) -> Array:
        return self.located(np.argmax, operands[0])


@operator
class Argmin(Locating):
    """The i64 position of the least element along `axis`, which is dropped.

    Of equal elements it is the first, or the `last`. A NaN wins over any number.
    """

    name, combiner = "argmin", "min"
    axis: int
    last: bool = False

    def reference(self, operands: Arrays) -> Array:
        return self.located(np.argmin, operands[0])
