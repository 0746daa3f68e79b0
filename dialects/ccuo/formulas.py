"""Bases for pointwise operators that are stated in a line or two."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np

from ...support.elements import FLOATS, Array
from ..tile.dsl import Scalar
from .contract import Arrays, Draw, Pointwise, Sample, widened


class Brief(Pointwise):
    """The loops around a pointwise operator are the same for all, so two samples are enough."""

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for shape in ((0, 3), (11, 19)):
            yield cls(), [draw.special(shape) for _ in cls.operands]


class Ufunc(Brief):
    """An operator whose reference is one of NumPy's functions."""

    ufunc: ClassVar[np.ufunc]

    def reference(self, operands: Arrays) -> Array:
        return self.ufunc(*operands)


class Formula(Brief):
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
