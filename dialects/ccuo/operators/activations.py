"""Activation functions."""

import math
from collections.abc import Sequence

import numpy as np

from ....support.elements import FLOATS, NUMBERS, Array
from ...tile.scalars import erf
from ..contract import Arrays, Composite, Elementwise
from ..graph import Tensor
from ..ops import operator
from ..tolerance import Tolerance, working_type
from .arithmetic import Erf, Maximum


@operator
class Relu(Elementwise, Composite):
    """max(x, 0). NaN stays NaN."""

    name = "relu"
    elements = NUMBERS

    def reference(self, operands: Arrays) -> Array:
        return np.maximum(operands[0], np.zeros((), operands[0].dtype))

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        return operands[0].combine(Maximum(), 0)


@operator
class Gelu(Elementwise, Composite):
    """x (1 + erf(x / sqrt 2)) / 2."""

    name = "gelu"
    elements = FLOATS
    tolerance = Tolerance(relative=16, absolute=40)

    def reference(self, operands: Arrays) -> Array:
        (x,) = operands
        return x * (1 + erf(np.asarray(x / math.sqrt(2)))) / 2

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        x = operands[0].cast(working_type(operands[0].element))
        return (x * 0.5 * ((x * math.sqrt(0.5)).apply(Erf()) + 1)).cast(operands[0].element)
