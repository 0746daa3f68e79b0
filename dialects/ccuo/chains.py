"""The error bound of an operator that is a chain of dot products and functions."""

import math
from typing import ClassVar

import numpy as np

from ...support.elements import FLOATS, Array, Element
from .contract import Arrays, Contract
from .tolerance import Tolerance, roundoff, working_type

_TRIALS = 3
_STEP = 2.0**-30  # Small enough for a linear response, and far above float64's own noise.
_MARGIN = 8  # Times the largest change that the trials show in a row.


class Chain(Contract):
    """A result may be as far off as operands that are wrong by a few roundoffs would make it.

    That follows cancellation and amplification, of which a worst-case bound knows nothing. It is
    measured by disturbing the operands at random, and a sum of n terms counts sqrt(n) roundoffs.
    """

    elements = FLOATS
    typed_operand = 0
    tolerance = Tolerance(relative=16)
    rounds_between_steps: ClassVar[bool] = False
    """Whether what one step hands to the next may be rounded to the operands' type."""

    def error_bound(self, operands: Arrays, expected: Array) -> Array:
        element = Element.of(operands[self.typed_operand].dtype)
        if not Element.of(expected.dtype).is_float or not expected.size:
            return np.zeros(expected.shape)
        terms = max(max(operand.shape, default=1) for operand in operands)
        error = roundoff(working_type(element)) * (1 + math.sqrt(terms))
        error += roundoff(element) * self.rounds_between_steps
        response = self._response(operands, expected.shape)
        return self.tolerance.bound(expected) + _MARGIN * error * response

    def _response(self, operands: Arrays, shape: tuple[int, ...]) -> Array:
        """How far each row of the results of this shape moves, per relative change of operands."""
        rng = np.random.default_rng(0)

        def results(step: float) -> Array:
            moved = [
                x.astype(np.float64) * (1 + step * rng.choice([-1, 1], x.shape))
                if Element.of(x.dtype).is_float
                else x
                for x in operands
            ]
            computed = self.reference(moved)
            arrays = computed if isinstance(computed, tuple) else (computed,)
            return np.array([array for array in arrays if array.shape == shape], np.float64)

        with np.errstate(all="ignore"):
            changes = np.abs(np.array([results(_STEP) for _ in range(_TRIALS)]) - results(0))
        largest = np.nan_to_num(changes, posinf=0).max((0, 1)) / _STEP
        return largest.max(-1, keepdims=True) if shape else largest
