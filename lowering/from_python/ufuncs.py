"""What NumPy's universal functions compute, on operands that already have the right types."""

import math
from collections.abc import Callable
from functools import partial, reduce

from ...dialects.ccuo.operators.numbers import FloorDiv, Mod
from ...dialects.tile.dsl import Scalar, constant
from ...support.errors import TegulaError
from ...support.tensors.elements import BOOL, F64

MOST_MULTIPLICATIONS = 16  # A constant power up to this is multiplied out.


def _rounding(function: str) -> Callable[[Scalar], Scalar]:
    return lambda x: x.math(function) if x.element.is_float else x


def _power(a: Scalar, b: Scalar) -> Scalar:
    if not a.element.is_float:
        raise TegulaError(f"an integer's power must be a constant from 1 to {MOST_MULTIPLICATIONS}")
    return a**b


def multiplied_out(x: Scalar, power: int) -> Scalar:
    return reduce(Scalar.__mul__, [x] * power)


def _comparison(relation: str) -> Callable[[Scalar, Scalar], Scalar]:
    return lambda a, b: a.compare(relation, b)


_UNARY: dict[str, Callable[[Scalar], Scalar]] = {
    "negative": Scalar.__neg__,
    "positive": lambda x: x,
    "absolute": Scalar.__abs__,
    "fabs": Scalar.__abs__,
    "sign": lambda x: (x > 0).select(1, (x < 0).select(-constant(1, x.element), abs(x))),
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    **{f: partial(Scalar.math, function=f) for f in ("sqrt", "exp", "log", "tanh", "sin", "cos")},
    **{name: _rounding(name) for name in ("floor", "ceil", "trunc")},
    "rint": _rounding("roundeven"),
    "isnan": lambda x: x.compare("ne", x),
    "isinf": lambda x: abs(x.to(F64)).compare("eq", math.inf),
    "isfinite": lambda x: abs(x.to(F64)) < math.inf,
    "invert": Scalar.__invert__,
    "logical_not": lambda x: x.to(BOOL) ^ 1,
}
_BINARY: dict[str, Callable[[Scalar, Scalar], Scalar]] = {
    "add": lambda a, b: a | b if a.element == BOOL else a + b,
    "subtract": Scalar.__sub__,
    "multiply": Scalar.__mul__,
    "divide": Scalar.__truediv__,
    "floor_divide": lambda a, b: FloorDiv().scalar([a, b]),
    "remainder": lambda a, b: Mod().scalar([a, b]),
    "power": _power,
    "maximum": lambda a, b: a.combine("max", b),
    "minimum": lambda a, b: a.combine("min", b),
    "equal": _comparison("eq"),
    "not_equal": _comparison("ne"),
    "less": _comparison("lt"),
    "less_equal": _comparison("le"),
    "greater": _comparison("gt"),
    "greater_equal": _comparison("ge"),
    "bitwise_and": Scalar.__and__,
    "bitwise_or": Scalar.__or__,
    "bitwise_xor": Scalar.__xor__,
    "left_shift": Scalar.__lshift__,
    "right_shift": Scalar.__rshift__,
    "logical_and": lambda a, b: a.to(BOOL) & b.to(BOOL),
    "logical_or": lambda a, b: a.to(BOOL) | b.to(BOOL),
    "logical_xor": lambda a, b: a.to(BOOL) ^ b.to(BOOL),
}
UFUNCS: dict[str, Callable[..., Scalar]] = {**_UNARY, **_BINARY}
