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


def _compared(name: str, excess: int) -> SizeClaim:
    """`excess` is by how much the first operand is greater."""
    claims: dict[str, tuple[int, Relation]] = {
        "eq": (excess, "=="),
        "ne": (excess, "!="),
        "le": (excess, "<="),
        "lt": (excess + 1, "<="),
        "ge": (-excess, "<="),
        "gt": (1 - excess, "<="),
    }
    return _claim(*claims[name])


def _on_integers(name: str, operands: tuple[int, ...]) -> int | SizeClaim | None:
    match name, operands:
        case "add" | "sub" | "mul" | "neg" | "pos" | "pow", _:
            return getattr(operator, name)(*operands)
        case "floordiv" | "mod", (a, b):  # Sizes would hide a division by zero.
            return getattr(operator, name)(a, 0 if are_equal(b, 0) else b)
        case "min" | "sym_min", (a, b):
            return least(a, b)
        case "max" | "sym_max", (a, b):
            return greatest(a, b)
        case "abs", (a,):
            return greatest(a, -a)
        case "int" | "sym_int" | "trunc" | "floor" | "ceil", (a,):
            return a
        case "eq" | "ne" | "le" | "lt" | "ge" | "gt", (a, b):
            return _compared(name, a - b)
        case _:
            return None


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
    name, are_integers = function.__name__, all(isinstance(x, int | Size) for x in operands)
    result = _on_integers(name, operands) if are_integers else _on_booleans(name, operands)
    if result is None:
        result = _on_floats(name, list(map(_ratio, operands)))
    return function(*map(pinned, operands)) if result is None else result
