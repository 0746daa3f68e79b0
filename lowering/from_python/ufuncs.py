"""NumPy's universal functions as the operators that mean the same.

Their operands already have the right types. All that is said here is what NumPy does with the
types that an operator does not take.
"""

from collections.abc import Callable
from functools import reduce
from typing import TypeAlias

import numpy as np

from ...dialects.ccuo.contract import Pointwise
from ...dialects.ccuo.operators import arithmetic, logic, numbers
from ...dialects.tile.dsl import Scalar
from ...dialects.tile.scalars import RELATIONS
from ...support.errors import TegulaError
from ...support.tensors.elements import BOOL, F64, Element

ScalarFunction: TypeAlias = Callable[..., Scalar]

MOST_MULTIPLICATIONS = 16  # A constant power up to this is multiplied out.

_SAME = (
    *(arithmetic.Sqrt, arithmetic.Exp, arithmetic.Log, arithmetic.Tanh, arithmetic.Sin),
    *(arithmetic.Cos, numbers.Neg, numbers.Abs, numbers.Sign, numbers.Square, numbers.Reciprocal),
    *(numbers.Minimum, numbers.FloorDiv, numbers.Mod, logic.IsNan, logic.ShiftLeft),
    *(logic.ShiftRight, logic.BitAnd, logic.BitOr, logic.BitXor, logic.BitNot),
)
_ROUNDINGS = numbers.Floor, numbers.Ceil, numbers.Trunc, numbers.Round


def _meaning(contract: Pointwise, operands_as: Element | None = None) -> ScalarFunction:
    return lambda *values: contract.scalar([x.to(operands_as or x.element) for x in values])


def _rounding(contract: Pointwise) -> Callable[[Scalar], Scalar]:
    return lambda x: contract.scalar([x]) if x.element.is_float else x


def _unchanged(x: Scalar) -> Scalar:
    return x


def _add(a: Scalar, b: Scalar) -> Scalar:
    contract = logic.BitOr() if a.element == BOOL else arithmetic.Add()
    return contract.scalar([a, b])


def _power(a: Scalar, b: Scalar) -> Scalar:
    if not a.element.is_float:
        raise TegulaError(f"an integer's power must be a constant from 1 to {MOST_MULTIPLICATIONS}")
    return arithmetic.Pow().scalar([a, b])


def multiplied_out(x: Scalar, power: int) -> Scalar:
    return reduce(Scalar.__mul__, [x] * power)


UFUNCS: dict[object, ScalarFunction] = {
    **{contract.ufunc: _meaning(contract()) for contract in _SAME},
    **{contract.ufunc: _rounding(contract()) for contract in _ROUNDINGS},
    **{ufunc: _meaning(arithmetic.Compare(relation)) for relation, ufunc in RELATIONS.items()},
    np.add: _add,
    np.subtract: _meaning(arithmetic.Sub()),
    np.multiply: _meaning(arithmetic.Mul()),
    np.divide: _meaning(arithmetic.Div()),
    np.power: _power,
    np.maximum: _meaning(arithmetic.Maximum()),
    np.fabs: _meaning(numbers.Abs()),
    np.positive: _unchanged,
    np.isinf: _meaning(logic.IsInf(), operands_as=F64),
    np.isfinite: _meaning(logic.IsFinite(), operands_as=F64),
    np.logical_and: _meaning(logic.BitAnd(), operands_as=BOOL),
    np.logical_or: _meaning(logic.BitOr(), operands_as=BOOL),
    np.logical_xor: _meaning(logic.BitXor(), operands_as=BOOL),
    np.logical_not: _meaning(logic.BitNot(), operands_as=BOOL),
}
