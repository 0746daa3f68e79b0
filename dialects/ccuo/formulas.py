"""Bases for pointwise operators that are stated in a line or two."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from ...support.elements import FLOATS, Array
from ..tile.dsl import Scalar
from .contract import Arrays, Pointwise, widened


class Ufunc(Pointwise):
    """An operator whose reference is one of NumPy's functions."""

    ufunc: ClassVar[np.ufunc]

    def reference(self, operands: Arrays) -> Array:
        return self.ufunc(*operands)


class Formula(Pointwise):
    """A function of one operand that takes several steps, and rounds to 16 bits only once."""

    elements = FLOATS

    @abstractmethod
    def formula(self, x: Scalar) -> Scalar: ...

    def scalar(self, values: Sequence[Scalar]) -> Scalar:
        return self.formula(widened(values[0])).to(values[0].element)


class Function(Ufunc):
    """An operator that the `math` dialect has under the same name."""

    elements = FLOATS

    def scalar(self, values: Sequence[Scalar]) -> Scalar:
        x, *others = values
        return x.binary(f"math.{self.name}", *others) if others else x.math(self.name)
