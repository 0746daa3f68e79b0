"""Pointwise primitives: arithmetic, comparison and selection."""

from collections.abc import Iterator, Sequence

import numpy as np

from ....support.errors import TegulaError
from ....support.tensors.elements import BOOL, FLOATS, NUMBERS, STORABLE, Array, TensorSpec
from ...tile.dsl import Scalar
from ...tile.scalars import RELATIONS, erf, truncating_divide
from ..bases import MathFunction
from ..contract import Arrays, Draw, Pointwise, Sample, Specs
from ..ops import operator
from ..requirements import require_known, require_same
from ..tolerance import EXACT, Tolerance


class Binary(Pointwise):
    operands = ("a", "b")
    elements = NUMBERS


@operator
class Add(Binary):
    """a + b. Integers wrap."""

    name = "add"
    commutative = True

    def reference(self, operands: Arrays) -> Array:
        return operands[0] + operands[1]

    def scalar(self, values: Sequence[Scalar]) -> Scalar:
        return values[0] + values[1]


@operator
class Sub(Binary):
    """a - b. Integers wrap."""

    name = "sub"

    def reference(self, operands: Arrays) -> Array:
        return operands[0] - operands[1]

    def scalar(self, values: Sequence[Scalar]) -> Scalar:
        return values[0] - values[1]


@operator
class Mul(Binary):
    """a * b. Integers wrap."""

    name = "mul"
    commutative = True

    def reference(self, operands: Arrays) -> Array:
        return operands[0] * operands[1]

    def scalar(self, values: Sequence[Scalar]) -> Scalar:
        return values[0] * values[1]


@operator
class Div(Binary):
    """a / b. Integers truncate towards zero, and an integer divided by zero is 0."""

    name = "div"

    def reference(self, operands: Arrays) -> Array:
        a, b = operands
        return a / b if a.dtype.kind == "f" else truncating_divide(a, b)

    def scalar(self, values: Sequence[Scalar]) -> Scalar:
        return values[0] / values[1]


@operator
class Pow(Binary):
    """a to the power b, with the special cases of C's `pow`."""

    name = "pow"
    elements = FLOATS
    tolerance = Tolerance(relative=4)

    def reference(self, operands: Arrays) -> Array:
        return np.power(operands[0], operands[1])

    def scalar(self, values: Sequence[Scalar]) -> Scalar:
        return values[0] ** values[1]


@operator
class Maximum(Binary):
    """The greater of a and b; NaN if either is NaN."""

    name = "maximum"
    commutative = True
    tolerance = EXACT

    def reference(self, operands: Arrays) -> Array:
        return np.maximum(operands[0], operands[1])

    def scalar(self, values: Sequence[Scalar]) -> Scalar:
        return values[0].combine("max", values[1])


@operator
class Sqrt(MathFunction):
    """The square root; NaN below zero."""

    name = "sqrt"
    ufunc = np.sqrt


@operator
class Exp(MathFunction):
    """e to the power x."""

    name = "exp"
    tolerance = Tolerance(relative=4)
    ufunc = np.exp


@operator
class Log(MathFunction):
    """The natural logarithm; -infinity at zero, and NaN below."""

    name = "log"
    tolerance = Tolerance(relative=4)
    ufunc = np.log


@operator
class Tanh(MathFunction):
    """The hyperbolic tangent."""

    name = "tanh"
    tolerance = Tolerance(relative=6)
    ufunc = np.tanh


@operator
class Sin(MathFunction):
    """The sine of x radians, however large; NaN for infinity."""

    name = "sin"
    tolerance = Tolerance(relative=6)
    ufunc = np.sin


@operator
class Cos(MathFunction):
    """The cosine of x radians, however large; NaN for infinity."""

    name = "cos"
    tolerance = Tolerance(relative=6)
    ufunc = np.cos


@operator
class Erf(MathFunction):
    """The Gauss error function."""

    name = "erf"
    tolerance = Tolerance(relative=12)

    def reference(self, operands: Arrays) -> Array:
        return erf(operands[0])


@operator
class Compare(Pointwise):
    """Whether `relation` holds: eq, ne, lt, le, gt or ge. With a NaN only ne holds."""

    name = "compare"
    operands = ("a", "b")
    tolerance = EXACT
    relation: str

    def infer(self, operands: Specs) -> TensorSpec:
        require_known(self.relation, RELATIONS)
        return super().infer(operands).retyped(BOOL)

    def reference(self, operands: Arrays) -> Array:
        return RELATIONS[self.relation](*operands)

    def scalar(self, values: Sequence[Scalar]) -> Scalar:
        return values[0].compare(self.relation, values[1])

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for relation in RELATIONS:
            yield cls(relation), [draw.special((7, 19)), draw.special((7, 19))]


@operator
class Select(Pointwise):
    """a where the condition holds, and b elsewhere. The side not taken has no effect."""

    name = "select"
    operands = ("condition", "a", "b")
    elements = STORABLE
    tolerance = EXACT

    def infer(self, operands: Specs) -> TensorSpec:
        condition, a, b = operands
        require_same("type", [a, b])
        if condition != a.retyped(BOOL):
            raise TegulaError(f"needs a condition of type {a.retyped(BOOL)}, but has {condition}")
        return a

    def reference(self, operands: Arrays) -> Array:
        return np.where(operands[0], operands[1], operands[2])

    def scalar(self, values: Sequence[Scalar]) -> Scalar:
        return values[0].select(values[1], values[2])

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        shape = (5, 19)
        yield cls(), [draw.rng.random(shape) < 0.5, draw.special(shape), draw.special(shape)]
