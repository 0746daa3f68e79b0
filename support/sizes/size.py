"""An integer that is known only when a program is called."""

# pyright: reportIncompatibleMethodOverride=false

from __future__ import annotations

import functools
import math
import numbers
import operator
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import FrameType
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from ..errors import TegulaError
from . import functions
from .bounds import NO_FACTS, Facts, infimum, supremum
from .cases import is_never_positive
from .guards import (
    Assumptions,
    SizeCondition,
    ask,
    current_assumptions,
    demand,
    first_frame_outside,
)
from .polynomial import Functions, Polynomial

# To a type checker a size is an `int`, as it is to most code. If it were one when it runs, then
# `range` and NumPy would read a number out of it without a guard.
if TYPE_CHECKING:
    from builtins import int as _Integer
else:
    _Integer = object

_OnSizes: TypeAlias = Callable[[Polynomial, Polynomial], Any]

_LARGE = 16_777_259  # A prime, so that rounding to whole tiles changes it.
_RESULTS_KEPT = 4096
_WRITTEN_FOR_SIZES = frozenset({"tegula", "xdsl", *sys.stdlib_module_names})


def polynomial_of(size: int) -> Polynomial:
    return size.polynomial if isinstance(size, Size) else Polynomial.of(operator.index(size))


def size_of(polynomial: Polynomial) -> int:
    """A plain `int` if no name is left in it."""
    if polynomial.is_constant:
        return polynomial.constant
    size = object.__new__(Size)
    size.polynomial = polynomial
    return size


def _may_ask(frame: FrameType) -> bool:
    """Whether it runs a user's code, which may have been written for integers."""
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return package not in _WRITTEN_FOR_SIZES and current_assumptions() is not None


def _floor_divided(a: Polynomial, b: Polynomial) -> Polynomial:
    if not b.terms:
        raise ZeroDivisionError("integer division or modulo by zero")
    return functions.floor_divided(a, b)


def _arithmetic(function: Callable[[Polynomial, Polynomial], Polynomial]) -> _OnSizes:
    """A compile computes with the same few sizes over and over."""

    @functools.lru_cache(_RESULTS_KEPT)
    def computed(a: Polynomial, b: Polynomial) -> int:
        return size_of(function(a, b))

    return computed


_quotient = _arithmetic(_floor_divided)


def _divided(a: Polynomial, b: Polynomial) -> int:
    """A size that divides is taken to be positive. In a user's code, one like `n - 3` is asked."""
    is_doubtful = infimum(b) < 0 < supremum(b) and _may_ask(first_frame_outside())
    if is_doubtful and not ask(SizeCondition(-b, "<=")):
        return _quotient(-a, -b)
    return _quotient(a, b)


def _remainder(a: Polynomial, b: Polynomial) -> int:
    return size_of(a) - size_of(b) * _divided(a, b)


def _binary(
    name: str,
    on_sizes: _OnSizes | None = None,
    *,
    reflected: bool = False,
) -> Callable[[Size, Any], Any]:
    """Beside a float or an array, or without `on_sizes`, a size must take its typical value."""
    on_numbers = getattr(operator, f"__{name}__")

    def method(size: Size, other: Any) -> Any:
        a, b = (other, size) if reflected else (size, other)
        if on_sizes and isinstance(other, int | Size | np.integer):
            return on_sizes(polynomial_of(a), polynomial_of(b))
        if isinstance(other, int | Size | float | np.ndarray | np.generic):
            return on_numbers(*(int(x) if isinstance(x, Size) else x for x in (a, b)))
        return NotImplemented

    return method


def _both_ways(
    name: str,
    on_sizes: _OnSizes | None = None,
) -> tuple[Callable[[Size, Any], Any], Callable[[Size, Any], Any]]:
    return _binary(name, on_sizes), _binary(name, on_sizes, reflected=True)


class Size(_Integer):
    """An expression in named sizes, each of which is 0 or more.

    `<`, `int()` and the like record a guard where the algebra cannot decide them. So do `==` and
    `bool()` in users' code, which may have been written for integers. In Tegula's own code `==`
    means "equal at every size", and `bool()` "not 0 at every size". A size is hashed by its form.
    """

    __slots__ = ("polynomial",)
    __array_priority__ = 1000  # So that NumPy's integers defer to these operators.

    polynomial: Polynomial

    @staticmethod
    def named(name: str) -> int:
        return size_of(Polynomial.named(name))

    @property
    def name(self) -> str | None:
        """If it is just that."""
        lone = self.polynomial.lone_factor
        return lone.name if lone and lone.kind == "name" else None

    def __repr__(self) -> str:
        return self.polynomial.text

    def __format__(self, specification: str) -> str:
        return self.polynomial.text

    def __reduce__(self) -> tuple[Any, ...]:
        return size_of, (self.polynomial,)

    def __hash__(self) -> int:
        return hash(self.polynomial)

    def __eq__(self, other: object) -> bool:
        return self._equals(other)

    def __ne__(self, other: object) -> bool:
        return not self._equals(other)

    def __bool__(self) -> bool:
        return not self._equals(0)

    def _equals(self, other: Any) -> bool:
        if isinstance(other, Size) and self.polynomial == other.polynomial:
            return True
        if not _may_ask(sys._getframe(2)):  # pyright: ignore[reportPrivateUsage]
            return False
        if isinstance(other, numbers.Real) and float(other).is_integer():
            other = math.floor(other)
        is_integer = isinstance(other, int | Size)
        return is_integer and ask(SizeCondition(self.polynomial - polynomial_of(other), "=="))

    def __index__(self) -> int:
        value = typical(self)
        if not ask(SizeCondition(self.polynomial - value, "==")):
            raise TegulaError(f"the size {self} cannot have its typical value, {value}")
        return value

    __int__ = __index__

    def __float__(self) -> float:
        return float(int(self))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(int(self), dtype)

    def __neg__(self) -> int:
        return size_of(-self.polynomial)

    def __pos__(self) -> int:
        return self

    def __abs__(self) -> int:
        return larger(self, -self)

    def __divmod__(self, other: int) -> tuple[int, int]:
        return self // other, self % other

    def __rdivmod__(self, other: int) -> tuple[int, int]:
        return other // self, other % self

    def __pow__(self, exponent: Any) -> Any:
        if isinstance(exponent, int) and not isinstance(exponent, Size) and exponent >= 0:
            return functools.reduce(operator.mul, [self] * exponent, 1)
        return int(self) ** exponent

    def __getattr__(self, name: str) -> Any:
        """Such as `bit_length`."""
        if name.startswith("_") or not hasattr(int, name):
            raise AttributeError(f"a size has no attribute '{name}'")
        return getattr(int(self), name)

    __floor__ = __ceil__ = __trunc__ = __pos__
    __add__, __radd__ = _both_ways("add", _arithmetic(operator.add))
    __sub__, __rsub__ = _both_ways("sub", _arithmetic(operator.sub))
    __mul__, __rmul__ = _both_ways("mul", _arithmetic(operator.mul))
    __floordiv__, __rfloordiv__ = _both_ways("floordiv", _divided)
    __mod__, __rmod__ = _both_ways("mod", _remainder)
    __truediv__, __rtruediv__ = _both_ways("truediv")
    __and__, __rand__ = _both_ways("and")
    __or__, __ror__ = _both_ways("or")
    __xor__, __rxor__ = _both_ways("xor")
    __lshift__, __rlshift__ = _both_ways("lshift")
    __rshift__, __rrshift__ = _both_ways("rshift")
    __rpow__: Any = _binary("pow", reflected=True)
    __le__, __ge__ = _both_ways("le", lambda a, b: ask(SizeCondition(a - b, "<=")))
    __lt__, __gt__ = _both_ways("lt", lambda a, b: ask(SizeCondition(a - b + 1, "<=")))


def is_static(*sizes: int) -> bool:
    return not any(isinstance(size, Size) for size in sizes)


def names_in(sizes: Iterable[int]) -> frozenset[str]:
    return frozenset[str]().union(*(x.polynomial.names for x in sizes if isinstance(x, Size)))


def typical(size: int) -> int:
    """For a choice that is right at any size, and best at this one."""
    if not isinstance(size, Size):
        return size
    return size.polynomial.evaluate((current_assumptions() or Assumptions()).typical_of)


def smaller(a: int, b: int) -> int:
    if isinstance(a, Size) or isinstance(b, Size):
        return size_of(functions.minimum(polynomial_of(a), polynomial_of(b)))
    return min(a, b)


def larger(a: int, b: int) -> int:
    if isinstance(a, Size) or isinstance(b, Size):
        return size_of(functions.maximum(polynomial_of(a), polynomial_of(b)))
    return max(a, b)


def as_divisor(size: int) -> int:
    """What stands for a size that divides, once some of its names have values."""
    return size if upper_bound(size) > 0 else 1


_ON_SIZES: Functions = {"//": lambda a, b: a // as_divisor(b), "min": smaller, "max": larger}


def evaluated(size: int, values: Mapping[str, int]) -> int:
    """With those names replaced that `values` has, by integers or by other sizes."""
    if not isinstance(size, Size):
        return size
    return size.polynomial.evaluate(
        lambda name: values[name] if name in values else Size.named(name), _ON_SIZES
    )


def exact_quotient(dividend: int, divisor: int) -> int | None:
    """None unless the division leaves nothing at every size."""
    if not (isinstance(dividend, Size) or isinstance(divisor, Size)):
        return dividend // divisor if divisor and dividend % divisor == 0 else None
    if not divisor:
        return None
    whole, rest = divmod(polynomial_of(dividend), polynomial_of(divisor))
    return None if rest.terms else size_of(whole)


def divided_terms(dividend: int, divisor: int) -> tuple[int, int]:
    """Like `divmod`, but the remainder keeps any term that does not divide, however large."""
    if isinstance(dividend, Size) or isinstance(divisor, Size):
        whole, rest = divmod(polynomial_of(dividend), polynomial_of(divisor))
        return size_of(whole), size_of(rest)
    return divmod(dividend, divisor)


def common_factor(a: int, b: int) -> int:
    """Like `math.gcd`, but among sizes it is not always the greatest."""
    if not (isinstance(a, Size) or isinstance(b, Size)):
        return math.gcd(a, b)
    if exact_quotient(b, positive := a if magnitude(a) > 0 else -a) is not None:
        return positive
    terms = [term for size in (a, b) for term in polynomial_of(size).terms.items()]
    shared = functools.reduce(lambda a, b: a & b, (Counter(monomial) for monomial, _ in terms))
    return size_of(Polynomial({tuple(sorted(shared.elements())): math.gcd(*(c for _, c in terms))}))


def static_factor(size: int) -> int:
    """The greatest integer that divides all its terms."""
    return math.gcd(*polynomial_of(size).terms.values())


def magnitude(size: float) -> float:
    """Its value when every name is large, which orders sizes without a question."""
    return _magnitude(size.polynomial) if isinstance(size, Size) else size


@functools.lru_cache(4096)
def _magnitude(polynomial: Polynomial) -> int:
    return polynomial.evaluate(lambda _: _LARGE)


def _facts(nonnegative: Iterable[int]) -> Facts:
    return frozenset(x.polynomial for x in nonnegative if isinstance(x, Size)) or NO_FACTS


def upper_bound(size: int, nonnegative: Iterable[int] = ()) -> float:
    """An integer or infinity, given that those sizes are not negative. No guard is relied on."""
    return supremum(size.polynomial, _facts(nonnegative)) if isinstance(size, Size) else size


def lower_bound(size: int, nonnegative: Iterable[int] = ()) -> float:
    return infimum(size.polynomial, _facts(nonnegative)) if isinstance(size, Size) else size


def at_most(a: int, b: int) -> bool:
    """Whether `a <= b` is proved for all sizes that the guards so far allow."""
    if not isinstance(difference := a - b, Size):
        return difference <= 0
    assumptions = current_assumptions() or Assumptions()
    return bool(assumptions.decide(SizeCondition(difference.polynomial, "<=")))


def require_at_most(
    a: int, b: int, message: str | Callable[[], str], *, unless_empty: Sequence[int] = ()
) -> None:
    """Refuse sizes with `a > b`: now if all are such, and else when a call has them.

    Nothing is required where one of the extents `unless_empty` is 0.
    """
    if not (isinstance(excess := a - b, Size) or excess > 0) or not all(unless_empty):
        return
    claim, extents = polynomial_of(excess), [x for x in unless_empty if lower_bound(x) < 1]
    if is_never_positive(claim, _facts(extent - 1 for extent in extents)):
        return
    if not (at_most(a, b) or all(is_never_positive(claim, _facts([-x])) for x in extents)):
        applies = math.prod(smaller(extent, 1) for extent in extents)
        claim = polynomial_of(a * applies - (b if lower_bound(b) >= 0 else b * applies))
    demand(SizeCondition(claim, "<="), message if isinstance(message, str) else message())


def require_equal(a: int, b: int, message: str | Callable[[], str]) -> None:
    if isinstance(difference := a - b, Size) or difference:
        text = message if isinstance(message, str) else message()
        demand(SizeCondition(polynomial_of(difference), "=="), text)
