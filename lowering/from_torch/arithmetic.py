"""Python's arithmetic, on numbers that may depend on sizes.

An integer is then a `Size`, a float a `SizeRatio` and a boolean a `SizeClaim`. Where a result can
be none of these, the operands take their typical values, which pins their names.
"""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ...dialects.ccuo.size_arithmetic import SizeRatio, greatest, least
from ...support.errors import TegulaError
from ...support.maths.shapes import ceil_div
from ...support.sizes import Size, is_static
from ...support.sizes.guards import Relation, SizeCondition, ask, demand
from ...support.sizes.size import polynomial_of

_SHORT = 1 << 20  # A size times a numerator below this is exact in a float.


@dataclass(frozen=True)
class SizeClaim:
    """That all these conditions hold. To test it adds guards, and `required` adds errors."""

    conditions: tuple[SizeCondition, ...]

    def __bool__(self) -> bool:
        return all(map(ask, self.conditions))


def _claim(difference: int, relation: Relation) -> SizeClaim:
    return SizeClaim((SizeCondition(polynomial_of(difference), relation),))


def are_equal(a: int, b: int) -> bool:
    """Unlike `==`, it answers from the typical sizes where it must, with a guard."""
    return bool(_claim(a - b, "=="))


def required(claim: object, message: str) -> None:
    """Sizes for which it is false are an error: now if they are known, and else at the call."""
    if isinstance(claim, SizeClaim):
        for condition in claim.conditions:
            demand(condition, message)
    elif not claim:
        raise TegulaError(message)


def is_symbolic(number: object) -> bool:
    return isinstance(number, Size | SizeRatio | SizeClaim)


def pinned(number: Any) -> Any:
    """Its plain value at the typical sizes, with a guard."""
    return int(number) if isinstance(number, Size) else as_operand(number)


def as_operand(value: Any) -> Any:
    """Converters take sizes, but only plain floats and booleans."""
    if isinstance(value, SizeRatio):
        return int(value.numerator) / value.denominator
    return bool(value) if isinstance(value, SizeClaim) else value


def _dividing(function: Callable[[int, int], int]) -> Callable[[int, int], int]:
    def divided(a: int, b: int) -> int:
        return function(a, 0 if are_equal(b, 0) else b)  # Sizes would hide a division by zero.

    return divided


_ON_INTEGERS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "pos")},
    **dict.fromkeys(("int", "sym_int", "trunc", "floor", "ceil"), operator.pos),
    **dict.fromkeys(("min", "sym_min"), least),
    **dict.fromkeys(("max", "sym_max"), greatest),
    "abs": lambda a: greatest(a, -a),
    "floordiv": _dividing(operator.floordiv),
    "mod": _dividing(operator.mod),
    "pow": lambda a, b: a**b if is_static(b) and b >= 0 else None,
    "eq": lambda a, b: _claim(a - b, "=="),
    "ne": lambda a, b: _claim(a - b, "!="),
    "le": lambda a, b: _claim(a - b, "<="),
    "lt": lambda a, b: _claim(a - b + 1, "<="),
    "ge": lambda a, b: _claim(b - a, "<="),
    "gt": lambda a, b: _claim(b - a + 1, "<="),
}


def _ratio(number: Any) -> SizeRatio | None:
    if isinstance(number, float):
        is_short = math.isfinite(number) and abs(number.as_integer_ratio()[0]) < _SHORT
        return SizeRatio(*number.as_integer_ratio()) if is_short else None
    if isinstance(number, int | Size):
        return SizeRatio(number)
    return number if isinstance(number, SizeRatio) else None


def _on_floats(name: str, ratios: list[SizeRatio | None]) -> int | SizeRatio | None:
    """Only what is exact, or is rounded once and then to an integer."""
    match name, ratios:
        case "float" | "sym_float", [SizeRatio() as a]:
            return a
        case "floor", [SizeRatio(top, bottom)]:
            return top // bottom
        case "ceil", [SizeRatio(top, bottom)]:
            return ceil_div(top, bottom)
        case "trunc" | "int" | "sym_int", [SizeRatio(top, bottom)]:
            return top // bottom if top >= 0 else ceil_div(top, bottom)
        case "mul", [SizeRatio() as a, SizeRatio() as b] if a.is_exact and b.is_exact:
            return SizeRatio(a.numerator * b.numerator, a.denominator * b.denominator)
        case "truediv", [SizeRatio() as a, SizeRatio() as b] if a.is_exact and b.is_exact:
            is_plain = is_static(b.numerator) and b.numerator > 0
            ratio = SizeRatio(a.numerator * b.denominator, a.denominator * b.numerator)
            return ratio if is_plain else None
        case _:
            return None


def _on_booleans(name: str, operands: tuple[Any, ...]) -> object:
    match name, operands:
        case "and_", (SizeClaim(first), SizeClaim(second)):
            return SizeClaim(first + second)
        case "not_" | "sym_not", (SizeClaim((only,)),):
            return SizeClaim((only.negated(),))
        case "and_", (SizeClaim() | bool() as a, SizeClaim() | bool() as b):
            return (a and b) if isinstance(a, bool) else (b and a)
        case "or_", (SizeClaim() | bool() as a, SizeClaim() | bool() as b):
            return True if a else b
        case "sym_ite", (condition, a, b):
            return a if condition else b
        case _:
            return None


def computed(function: Callable[..., Any], *operands: Any) -> Any:
    """`function(*operands)`, for a function of Python's or its counterpart in PyTorch."""
    if not any(map(is_symbolic, operands)):
        return function(*operands)
    name = function.__name__
    if name in _ON_INTEGERS and all(isinstance(x, int | Size) for x in operands):
        result = _ON_INTEGERS[name](*operands)
    elif (result := _on_booleans(name, operands)) is None:
        result = _on_floats(name, list(map(_ratio, operands)))
    return function(*map(pinned, operands)) if result is None else result
