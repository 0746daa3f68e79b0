"""Operators that keep a number of elements that depends on the data.

Shapes are static, so each gives results of the largest size that they can have, and a count.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from ....support.elements import BOOL, I64, Array, TensorSpec
from ....support.errors import TegulaError
from ...tile.dsl import Accumulator, Buffer, loop, points
from ..contract import Arrays, Draw, Revisiting, Sample, Source, Specs, require_axis
from ..ops import operator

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
        total = Accumulator("total", "add", I64)
        for i in loop("i", shape[axis]):
            total.update(mask[i].to(I64))
        count[()] = total.value

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(), [draw.special((37,)), draw.rng.random(37) < 0.5]
        yield cls(1), [draw((2, 5, 19)), np.array([0, 1, 1, 0, 1], np.bool_)]
        yield cls(1), [draw((0, 2)), np.ones(2, np.bool_)]
        yield cls(), [draw((0,)), np.ones(0, np.bool_)]
