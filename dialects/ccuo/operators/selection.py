"""Operators that keep a number of elements that depends on the data.

Shapes are static, so each gives results of the largest size that they can have, and a count.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ....support.errors import TegulaError
from ....support.maths.shapes import with_axis
from ....support.tensors.elements import BOOL, I64, U8, Array, TensorSpec
from ...tile.dsl import Accumulator, Buffer, loop, points
from ..composite import Composite
from ..contract import Arrays, Draw, Revisiting, Sample, Source, Specs
from ..graph import Tensor
from ..ops import operator
from ..regions import Tensors, repeat
from ..requirements import require_axis
from .creation import indices_along

COUNT = TensorSpec((), I64)


@operator
class Compact(Revisiting):
    """Moves the slices along `axis` for which the mask holds to the front, in their order.

    Zeros follow them. The second result, a scalar of i64, is their number.
    """

    name = "compact"
    operands = ("x", "mask")
    typed_operand = 0
    axis: int = 0

    def infer(self, operands: Specs) -> tuple[TensorSpec, TensorSpec]:
        x, mask = operands
        require_axis(self.axis, x)
        if mask != (expected := TensorSpec((x.shape[self.axis],), BOOL)):
            raise TegulaError(f"needs a mask of {expected} for axis {self.axis}, but has {mask}")
        return x, COUNT

    def reference(self, operands: Arrays) -> tuple[Array, Array]:
        x, mask = operands
        dropped = np.zeros_like(np.compress(~mask, x, self.axis))
        return np.concatenate([np.compress(mask, x, self.axis), dropped], self.axis), mask.sum()

    def operations(self, operands: Specs) -> int:
        return operands[1].count

    def fill(self, operands: Sequence[Source], results: Sequence[Buffer]) -> None:
        (x, mask), (packed, count), axis = operands, results, self.axis
        shape = x.spec.shape
        for index in points(shape):
            packed[index] = 0
        for outer in points(shape[:axis]):
            kept = Accumulator("kept", "add", I64)
            for i in loop("i", shape[axis]):
                # Without a branch: a dropped slice writes zeros where the next kept one will go.
                stays, free = mask[i], kept.value.index_into(shape[axis])
                for inner in points(shape[axis + 1 :], "j"):
                    packed[*outer, free, *inner] = stays.select(x[*outer, i, *inner], 0)
                kept.update(stays.to(I64))
        accumulator = Accumulator("total", "add", I64)
        for i in loop("i", shape[axis]):
            accumulator.update(mask[i].to(I64))
        count[()] = accumulator.value

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(), [draw.special((37,)), draw.rng.random(37) < 0.5]
        yield cls(1), [draw((2, 5, 19)), np.array([0, 1, 1, 0, 1], np.bool_)]
        yield cls(1), [draw((0, 2)), np.ones(2, np.bool_)]
        yield cls(), [draw((0,)), np.ones(0, np.bool_)]


def _in_order(rows: Tensor) -> Tensor:
    """The positions that sort the rows: a stable sort by each column, from the last."""
    count, width = rows.shape
    keys = rows.cast(U8) if rows.element == BOOL else rows
    if width == 1:
        return keys.reshape((count,)).op("argsort", axis=0)

    def by_column(iteration: Tensor, state: Tensors) -> Tensors:
        column = keys.op("gather", -1 - iteration, axis=1).op("gather", state[0], axis=0)
        return [state[0].op("gather", column.op("argsort", axis=0), axis=0)]

    unsorted = indices_along(rows.graph, (count,))
    return repeat(rows.graph, width, [unsorted], by_column)[0] if width else unsorted


@operator
class Unique(Composite):
    """The distinct slices of x along `axis`: rising if `sorted`, and otherwise as they first occur.

    The results are those slices; where each first occurs; for each slice of x, which of them it
    is; how often each occurs; and their number, beyond which the first, second and fourth have
    zeros. Slices compare element by element, with -0 as 0, and all NaN as one greatest value.
    """

    name = "unique"
    axis: int = 0
    sorted: bool = True

    def infer(self, operands: Specs) -> tuple[TensorSpec, ...]:
        (x,) = operands
        require_axis(self.axis, x)
        return x, *[COUNT.reshaped((x.shape[self.axis],))] * 3, COUNT

    def reference(self, operands: Arrays) -> tuple[Array, ...]:
        slices = np.moveaxis(operands[0], self.axis, 0)
        occurrences: dict[tuple[tuple[bool, float], ...], list[int]] = {}
        for position, each in enumerate(slices):
            key = tuple((False, x) if x == x else (True, 0) for x in np.ravel(each).tolist())
            occurrences.setdefault(key, []).append(position)
        values, (firsts, inverse, counts) = np.zeros_like(slices), np.zeros((3, len(slices)), int)
        for number, key in enumerate(sorted(occurrences) if self.sorted else occurrences):
            where = occurrences[key]
            values[number], firsts[number], counts[number] = slices[where[0]], where[0], len(where)
            inverse[where] = number
        return (
            np.moveaxis(values, 0, self.axis),
            firsts,
            inverse,
            counts,
            np.array(len(occurrences)),
        )

    def decompose(self, operands: Sequence[Tensor]) -> tuple[Tensor, ...]:
        (x,), graph = operands, operands[0].graph
        n, others = x.shape[self.axis], [a for a in range(x.spec.rank) if a != self.axis]
        position, zeros = indices_along(graph, (n,)), graph.scalar(0, I64).broadcast((n,))
        if not n:
            return x, zeros, zeros, zeros, graph.scalar(0, I64)
        width = math.prod(x.shape[axis] for axis in others)
        rows = x.transpose((self.axis, *others)).reshape((n, width))
        order = _in_order(rows)
        own = rows.op("gather", order, axis=0)
        previous = own.op("gather", position - 1, axis=0)
        differs = own.compare("ne", previous) & (
            own.compare("eq", own) | previous.compare("eq", previous)
        )
        is_new = differs.op("reduce_any", axes=(1,)) | position.compare("eq", 0)
        firsts, count = graph.apply_all(Compact(), [order, is_new])
        inverse = zeros.op("scatter", order, is_new.cast(I64).op("cumsum", axis=0) - 1, axis=0)
        if not self.sorted:
            origins = firsts.op("gather", inverse, axis=0)
            is_first = origins.compare("eq", position)
            firsts, _ = graph.apply_all(Compact(), [position, is_first])
            inverse = is_first.cast(I64).op("cumsum", axis=0).op("gather", origins, axis=0) - 1
        counts = zeros.op("scatter", inverse, zeros + 1, axis=0, combiner="add")
        is_used = (position < count).reshape(with_axis((1,) * x.spec.rank, self.axis, n))
        values = is_used.where(x.op("gather", firsts, axis=self.axis), 0)
        return values, firsts, inverse, counts, count

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(), [draw.special((23,))]
        yield cls(1, sorted=False), [draw.special((2, 4))[:, draw.rng.integers(4, size=9)]]
        yield cls(), [draw((0, 2))]
