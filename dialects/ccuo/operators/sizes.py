"""Sizes as data."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ....support.errors import TegulaError
from ....support.maths.row_major import linearize
from ....support.tensors.elements import I64, Array, Shape, TensorSpec
from ...tile.dsl import Index, Scalar, constant
from ..contract import Arrays, Draw, Sample, Source, Specs, View
from ..ops import operator


@operator
class Sizes(View):
    """A tensor of i64 that holds `values` in row-major order. Each is an integer or a size."""

    name = "sizes"
    operands = ()
    elements = (I64,)

    shape: Shape
    values: tuple[int, ...]

    def infer(self, operands: Specs) -> TensorSpec:
        if math.prod(self.shape) != len(self.values):
            raise TegulaError(f"cannot put {len(self.values)} values in {list(self.shape)}")
        return TensorSpec(self.shape, I64)

    def reference(self, operands: Arrays) -> Array:
        return np.array(self.values, np.int64).reshape(self.shape)

    def element_at(self, operands: Sequence[Source], index: Index) -> Scalar:
        first, *others = (constant(value, I64) for value in self.values or (0,))
        for number, value in enumerate(others, start=1):
            position = Scalar.of_index(linearize(index, self.shape))
            first = position.compare("eq", number).select(value, first)
        return first

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for shape, values in (((), (7,)), ((2, 2), (3, 0, -1, 1 << 33)), ((0,), ())):
            yield cls(shape, values), []
