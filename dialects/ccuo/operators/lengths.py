"""Axes of which only a leading part counts, whose length is known only at run time."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ....support.errors import TegulaError
from ....support.tensors.elements import I64, ORDINARY, Array, Element, TensorSpec, convert
from ..composite import Composite
from ..contract import Arrays, Draw, Sample, Specs
from ..graph import Tensor
from ..ops import operator
from ..requirements import require_axis
from .creation import indices_along


@operator
class MaskTail(Composite):
    """x, with `value` in its place from the index `length` on along `axis`.

    The length is a scalar of i64, and the value is converted as `cast` does. What x holds there has
    no effect, even if it is NaN.
    """

    name = "mask_tail"
    operands = ("x", "length")
    elements = ORDINARY
    typed_operand = 0
    axis: int
    value: float = 0.0

    def infer(self, operands: Specs) -> TensorSpec:
        x, length = operands
        require_axis(self.axis, x)
        if length != TensorSpec((), I64):
            raise TegulaError(f"needs a scalar of i64 as its length, but has {length}")
        return x

    def reference(self, operands: Arrays) -> Array:
        x, length = operands
        value = convert(np.array(float(self.value)), Element.of(x.dtype))
        return np.where(np.indices(x.shape, sparse=True)[self.axis] < length, x, value)

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        x, length = operands
        counts = indices_along(x.graph, x.shape, self.axis) < length
        return counts.where(x, x.graph.scalar(float(self.value), x.element))

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(1, -math.inf), [draw.special((3, 19)), np.array(7)]
        yield cls(0), [draw((2, 3)), np.array(5)]
        yield cls(0, 1.0), [draw((2,)), np.array(-1)]
