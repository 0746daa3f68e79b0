"""What pointwise operators give for one element of each operand, where those may be sizes.

A result is exactly what the operator computes when it runs, or else None.
"""

import functools
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

from ...support.sizes import Size, at_most, exact_quotient, larger, smaller, typical
from ...support.sizes.guards import Assumptions, Guard, SizeCondition, ask, current_assumptions
from ...support.sizes.size import polynomial_of
from ...support.tensors.elements import BOOL, F32, F64, I64, Element

ENDLESS = (1 << 63) - 1  # No size is larger. Exporters write it for "up to the end".
_EXACT_UP_TO = {F32: 1 << 24, F64: 1 << 53}  # Every integer as far as this is a float.


class SizeRatio(NamedTuple):
    """A float. It is rounded unless the denominator, which is positive, is a power of two."""

    numerator: int
    denominator: int = 1

    @property
    def is_exact(self) -> bool:
        return self.denominator.bit_count() == 1


Symbolic: TypeAlias = int | SizeRatio | None  # A boolean is 0 or 1.


def of_number(number: float) -> Symbolic:
    if isinstance(number, float):
        return SizeRatio(*number.as_integer_ratio()) if math.isfinite(number) else None
    return int(number)


def least(a: int, b: int) -> int:
    """Like `smaller`, but plain wherever the guards so far decide it."""
    if at_most(a, b) or at_most(b, a):
        return a if at_most(a, b) else b
    return a if b == ENDLESS else b if a == ENDLESS else smaller(a, b)


def greatest(a: int, b: int) -> int:
    """Like `larger`, but plain wherever the guards so far decide it."""
    return a if at_most(b, a) else b if at_most(a, b) else larger(a, b)


def _floor_quotient(a: int, b: int) -> int | None:
    return a // b if b else None


def _truncated_quotient(a: int, b: int) -> int | None:
    if (whole := exact_quotient(a, b)) is not None:
        return whole
    if not b:
        return None
    if not isinstance(b, Size) and b < 0:
        a, b = -a, -b
    return greatest(a, 0) // b - greatest(-a, 0) // b


def _remainder(quotient_of: Callable[[int, int], int | None]) -> Callable[[int, int], int | None]:
    return lambda a, b: None if (quotient := quotient_of(a, b)) is None else a - quotient * b


def _magnitude(a: int) -> int:
    return greatest(a, -a)


def _clamped(a: int, low: int, high: int) -> int:
    return least(greatest(a, low), high)


def _sign(a: int) -> int:
    return _clamped(a, -1, 1)


def _exactly_one(a: int, b: int) -> int:
    return least(greatest(a, b), 1 - least(a, b))


def _power(base: int, exponent: int) -> int | None:
    return base**exponent if exponent in (1, 2, 3) else None


_ON_INTEGERS: Mapping[str, Callable[..., int | None]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": functools.partial(operator.sub, 0),
    "abs": _magnitude,
    "sign": _sign,
    "minimum": least,
    "maximum": greatest,
    "clamp": _clamped,
    "div": _truncated_quotient,
    "floor_div": _floor_quotient,
    "rem": _remainder(_truncated_quotient),
    "mod": _remainder(_floor_quotient),
    "int_pow": _power,
}
_ON_BOOLEANS: Mapping[str, Callable[..., int]] = {
    "bit_and": least,
    "bit_or": greatest,
    "bit_xor": _exactly_one,
    "bit_not": functools.partial(operator.sub, 1),
}
# A quotient of exact floats is never rounded across an integer, so these may follow a division.
_ROUNDINGS: Mapping[str, Callable[[int, int], int | None]] = {
    "floor": _floor_quotient,
    "ceil": lambda a, b: (a + b - 1) // b,
    "trunc": _truncated_quotient,
}
_DIVISIONS = "div", "floor_div", "rem", "mod"
_SCALE_FREE = "add", "sub", "neg", "abs", "minimum", "maximum", "clamp"

POINTWISE = frozenset({*_ON_INTEGERS, *_ON_BOOLEANS, *_ROUNDINGS, "cast", "compare", "select"})


class SizeArithmetic(NamedTuple):
    """`may_guard` lets it answer from the typical sizes what the algebra cannot decide."""

    may_guard: bool
    indicates: bool = False
    """Whether a comparison that is not decided gives a size that is 0 or 1, and so no guard."""

    def apply(self, contract: Any, result: Element, *operands: Any) -> Symbolic:
        """`contract` is one of `POINTWISE`."""
        name: str = contract.name
        if name == "select":
            condition, if_true, if_false = operands
            return None if condition is None else _selected(condition, if_true, if_false)
        if any(operand is None for operand in operands):
            return None
        if name == "cast":
            return self._cast(operands[0], result)
        if name == "compare":
            return self._compare(contract.relation, *operands)
        return self.combine(name, result, *operands)

    def combine(self, name: str, element: Element, *operands: Any) -> Symbolic:
        """An operator whose operands and result are all of one type."""
        if any(operand is None for operand in operands):
            return None
        if element.is_float:
            return self._as_float(_on_floats(name, operands), element)
        by_size = name in _DIVISIONS and isinstance(operands[1], Size)
        if by_size and not self._holds(1 - operands[1], "<="):
            return None
        function = (_ON_BOOLEANS if element == BOOL else _ON_INTEGERS).get(name)
        return _as_integer(function(*operands), element) if function else None

    def _cast(self, value: int | SizeRatio, to: Element) -> Symbolic:
        if to == BOOL:
            return self._compare("ne", value, SizeRatio(0) if isinstance(value, SizeRatio) else 0)
        if not isinstance(value, SizeRatio):
            return self._as_float(SizeRatio(value), to) if to.is_float else _as_integer(value, to)
        if to.is_float:
            return self._as_float(value, to) if value.is_exact else None
        return _as_integer(_truncated_quotient(*value), to)

    def _as_float(self, value: SizeRatio | None, element: Element) -> SizeRatio | None:
        if value is None or (limit := _EXACT_UP_TO.get(element)) is None:
            return None
        if abs(typical(value.numerator)) > limit or value.denominator > limit:
            return None
        sides = value.numerator, -value.numerator
        is_within = (self._fits_a_float(side - limit) for side in sides)
        return value if all(is_within) else None

    def _compare(self, relation: str, a: Any, b: Any) -> int | None:
        if isinstance(a, SizeRatio):
            if not (a.is_exact and b.is_exact):
                return None
            a, b = a.numerator * b.denominator, b.numerator * a.denominator
        difference, kind = {
            "eq": (a - b, "=="),
            "ne": (a - b, "!="),
            "le": (a - b, "<="),
            "lt": (a - b + 1, "<="),
            "ge": (b - a, "<="),
            "gt": (b - a + 1, "<="),
        }[relation]
        if self.indicates and _decided(difference, kind) is None:
            return _indicator(difference, kind)
        return None if (answer := self._holds(difference, kind)) is None else int(answer)

    def _fits_a_float(self, excess: int) -> bool | None:
        """Apart from `_holds`, so that the guard's asker says what it is for."""
        if self.may_guard:
            return ask(SizeCondition(polynomial_of(excess), "<="))
        return _decided(excess, "<=")

    def _holds(self, difference: int, relation: Any) -> bool | None:
        if self.may_guard:
            return ask(SizeCondition(polynomial_of(difference), relation))
        return _decided(difference, relation)


def only_rules_out_rounding(guard: Guard) -> bool:
    """Whether it says no more than that a float holds a size exactly."""
    return guard.asker.endswith("SizeArithmetic._fits_a_float")


def _decided(difference: int, relation: Any) -> bool | None:
    condition = SizeCondition(polynomial_of(difference), relation)
    return (current_assumptions() or Assumptions()).decide(condition)


def _selected(condition: int, if_true: Symbolic, if_false: Symbolic) -> Symbolic:
    if not isinstance(condition, Size):
        return if_true if condition else if_false
    if not (isinstance(if_true, int | Size) and isinstance(if_false, int | Size)):
        return None
    gain = if_true - if_false
    for extreme, loss in ((greatest, -gain), (least, gain)):  # The algebra can bound these.
        if condition in (_indicator(loss, "<="), _indicator(loss + 1, "<=")):
            return extreme(if_true, if_false)
    return _as_integer(if_false + condition * gain, I64)


def _indicator(difference: int, relation: str) -> int:
    """1 where it stands in this relation to 0, and 0 elsewhere."""
    if relation == "<=":
        return 1 - _clamped(difference, 0, 1)
    differs = least(greatest(difference, 0) + greatest(-difference, 0), 1)
    return differs if relation == "!=" else 1 - differs


def _as_integer(value: int | None, element: Element) -> int | None:
    """None if it may wrap around. A size is taken to fit in 32 bits, as the model takes it to."""
    if value is None:
        return None
    low, high = map(int, element.limits)
    if isinstance(value, Size) and element.bits >= 32:
        coefficients = value.polynomial.terms.values()
        is_moderate = all(abs(each) <= high // 2 for each in coefficients)
        return value if is_moderate and (low < 0 or at_most(0, value)) else None
    return value if at_most(low, value) and at_most(value, high) else None


def _on_floats(name: str, operands: tuple[SizeRatio, ...]) -> SizeRatio | None:
    if name in _ROUNDINGS:
        whole = _ROUNDINGS[name](*operands[0])
        return None if whole is None else SizeRatio(whole)
    if not all(operand.is_exact for operand in operands):
        return None
    if name in _SCALE_FREE:
        common = max(operand.denominator for operand in operands)
        numerator = _ON_INTEGERS[name](*(top * (common // bottom) for top, bottom in operands))
        return None if numerator is None else SizeRatio(numerator, common)
    if name not in ("mul", "div"):
        return None
    a, b = operands
    if name == "mul":
        return SizeRatio(a.numerator * b.numerator, a.denominator * b.denominator)
    if isinstance(b.numerator, Size) or b.numerator <= 0:
        return None
    return SizeRatio(a.numerator * b.denominator, a.denominator * b.numerator)
