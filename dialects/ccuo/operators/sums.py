"""What operators share whose every result is a sum."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from ....support.elements import Array, Element, Shape
from ..contract import Arrays, Contract
from ..tolerance import ROUNDED
from .reductions import summation_bound


class Summing(Contract):
    """The error scales with the number of terms and with their magnitudes, not with the result."""

    tolerance = ROUNDED

    @abstractmethod
    def terms(self, shapes: Sequence[Shape]) -> int:
        """The most roundings on the way to one result, given the operands' shapes."""

    def magnitudes(self, operands: Arrays) -> Array:
        """For each result, a bound on the sum of its terms' magnitudes."""
        return np.asarray(
            self.reference([np.abs(x) if x.dtype.kind == "f" else x for x in operands])
        )

    def error_bound(self, operands: Arrays, expected: Array) -> Array:
        element = Element.of(expected.dtype)
        if not (element.is_float and expected.size and self.tolerance.relative):
            return np.zeros(expected.shape)
        wide = [x.astype(np.float64) if Element.of(x.dtype).is_float else x for x in operands]
        with np.errstate(all="ignore"):
            magnitudes = self.magnitudes(wide)
        terms = self.terms([x.shape for x in operands])
        return summation_bound(magnitudes, terms, element) + self.tolerance.bound(expected)


def largest(x: Array) -> Array:
    """The greatest finite magnitude."""
    return np.abs(x[np.isfinite(x)]).max(initial=0)
