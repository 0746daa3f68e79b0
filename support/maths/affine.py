"""Quasi-affine index expressions over bounded variables, as plain maths.

An expression is a sum of atoms with integer coefficients. Variables know their ranges, so `//` and
`%` simplify as they are built: with `j` below 16, `(16 * i + j) // 32` is `i // 2`.

An extent, a coefficient, a divisor or the constant may be a `Size`. Bounds then rely on no guard,
but only on this: where an expression is evaluated, its extents and divisors are at least 1.
"""

from __future__ import annotations

import functools
import json
import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from ..python.lazy import cached_property
from ..sizes import Size, exact_quotient, is_static, lower_bound, upper_bound
from ..sizes.size import as_divisor, common_factor, divided_terms, magnitude, size_of


class Var(NamedTuple):  # Which is hashed without a call to Python.
    """An integer in `range(extent)`, or any integer if `extent` is None."""

    key: Hashable
    """What it stands for. In an op's expression that is an IR value, which `value_of` gives."""
    extent: int | None
    """The number of its values, if that is known."""


@dataclass(frozen=True)
class _Division:
    """It remembers what would otherwise be found again at each level of a nested expression."""

    operand: Affine
    divisor: int

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[type[_Division], tuple[Affine, int]]:
        return type(self), (self.operand, self.divisor)  # Another process has other hashes.

    @cached_property
    def _hash(self) -> int:
        return hash((type(self), self.operand, self.divisor))

    @cached_property
    def size(self) -> int:
        return self.operand.size + 1


class FloorDivision(_Division):
    """Division that rounds down."""

    @cached_property
    def limits(self) -> tuple[float, float]:
        return self.limits_given(())

    def limits_given(self, negative: Sequence[Affine]) -> tuple[float, float]:
        low, high = -(-self.operand).greatest(negative), self.operand.greatest(negative)
        if isinstance(low, Size) and lower_bound(low) < 0 <= self.operand.minimum(negative):
            low = 0  # The size is the better bound only when it is large.
        return (
            low if isinstance(low, float) else low // self.divisor,
            high if isinstance(high, float) else high // self.divisor,
        )


class FloorMod(_Division):
    """The remainder of `FloorDivision`, which is never negative."""

    @cached_property
    def quotient(self) -> Affine:
        return self.operand // self.divisor


Atom: TypeAlias = Var | FloorDivision | FloorMod

_MOST_ATOMS = 32
_RESULTS_KEPT = 4096


class Affine:
    """An immutable index expression: `+` and `-` combine two, and `*`, `//` and `%` take a number.

    It is its `constant` plus its `terms`, each a variable or a division with its coefficient. They
    stand by falling coefficient, as an address is written. Any of the numbers may be a size.
    """

    __slots__ = ("constant", "terms")

    def __init__(self, terms: Mapping[Atom, int] | None = None, constant: int = 0) -> None:
        live = [term for term in terms.items() if term[1]] if terms else []
        if len(live) > 1:
            live.sort(key=lambda term: -abs(magnitude(term[1])))
        self.terms: dict[Atom, int] = dict(live)
        self.constant = constant

    @staticmethod
    def _ordered(terms: dict[Atom, int], constant: int) -> Affine:
        """Of terms that are in order already, and none of which is 0."""
        result = object.__new__(Affine)
        result.terms, result.constant = terms, constant
        return result

    @staticmethod
    def of(value: Affine | Atom | int) -> Affine:
        """A number, a size or a variable as an expression."""
        if isinstance(value, Affine):
            return value
        if isinstance(value, int | Size):
            return Affine._ordered({}, value)
        return Affine._ordered({value: 1}, 0)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Affine):
            return NotImplemented
        return self.constant == other.constant and self.terms == other.terms

    def __hash__(self) -> int:
        return hash((self.constant, frozenset(self.terms.items())))

    def __repr__(self) -> str:
        return self.render(lambda var: str(var.key))

    def __add__(self, other: Affine | int) -> Affine:
        other = Affine.of(other)
        if not (self.terms and other.terms):
            terms = self.terms or other.terms
            return Affine._ordered(terms, self.constant + other.constant)._recombined()
        terms = dict(self.terms)
        for atom, coefficient in other.terms.items():
            terms[atom] = terms.get(atom, 0) + coefficient
        return Affine(terms, self.constant + other.constant)._recombined()

    __radd__ = __add__

    def __mul__(self, factor: int) -> Affine:
        if factor == 1:
            return self
        terms = {atom: c * factor for atom, c in self.terms.items()} if factor else {}
        return Affine._ordered(terms, self.constant * factor)

    __rmul__ = __mul__

    def __neg__(self) -> Affine:
        return self * -1

    def __sub__(self, other: Affine | int) -> Affine:
        return self + -other

    def __rsub__(self, other: int) -> Affine:
        return -self + other

    def __floordiv__(self, divisor: int) -> Affine:
        return self._divided(divisor)[0]

    def quotient(self, divisor: int, negative: Sequence[Affine]) -> Affine:
        """`self // divisor`, given that the expressions in `negative` are below zero."""
        return self._divided(divisor, negative)[0]

    def __mod__(self, divisor: int) -> Affine:
        return self._divided(divisor)[1]

    def _split(self, divisor: int) -> tuple[Affine, Affine]:
        """`whole` and `rest` with `self == whole * divisor + rest`."""
        quotients = {atom: exact_quotient(c, divisor) for atom, c in self.terms.items()}
        whole = {atom: c for atom, c in quotients.items() if c is not None}
        rest = {atom: c for atom, c in self.terms.items() if atom not in whole}
        constants = divided_terms(self.constant, divisor)
        return Affine(whole, constants[0]), Affine(rest, constants[1])

    def _divided(self, divisor: int, negative: Sequence[Affine] = ()) -> tuple[Affine, Affine]:
        if not isinstance(divisor, Size):
            return self._divided_anew(divisor, negative)
        original, (form, *facts) = _numbered([self, *negative])
        quotient, remainder = _remembered(Affine._divided_anew, form, divisor, tuple(facts))
        return quotient.renamed(original), remainder.renamed(original)

    def _divided_anew(self, divisor: int, negative: Sequence[Affine]) -> tuple[Affine, Affine]:
        whole, rest = self._split(divisor)
        if not rest.terms:
            return whole + rest.constant // divisor, Affine.of(rest.constant % divisor)
        if rest.is_within(divisor, negative):
            return whole, rest
        # (g x + y) // (g d) = x // d, and the remainder is g (x % d) + y, where 0 <= y < g.
        factors = dict.fromkeys(common_factor(c, divisor) for c in rest.terms.values())
        for common in sorted((x for x in factors if x != 1), key=magnitude, reverse=True):
            high, low = rest._split(common)
            if low.is_within(common, negative):
                quotient, remainder = high._divided(divisor // common, negative)
                return whole + quotient, remainder * common + low
        quotient, remainder = (
            Affine.of(FloorDivision(rest, divisor)),
            Affine.of(FloorMod(rest, divisor)),
        )
        inner = next(
            (x for x, c in rest.terms.items() if c == 1 and isinstance(x, FloorDivision)), None
        )
        if inner:  # (y + x // a) // b = (a y + x) // (a b)
            others = rest - Affine.of(inner)
            dividend = others * inner.divisor + inner.operand
            quotient = dividend.quotient(inner.divisor * divisor, negative)
        elif isinstance(lone := rest._lone_atom(), FloorMod) and lone.divisor % divisor == 0:
            remainder = lone.operand % divisor  # x % (a b) % b = x % b
            quotient = lone.operand // divisor % (lone.divisor // divisor)
        return whole + quotient, remainder

    def _lone_atom(self) -> Atom | None:
        alone = self.constant == 0 and list(self.terms.values()) == [1]
        return next(iter(self.terms)) if alone else None

    def _recombined(self) -> Affine:
        """Apply `d (x // d) + x % d = x`, which makes a reshaped index linear again."""
        for atom, c in self.terms.items():
            if isinstance(atom, FloorMod):
                quotient = atom.quotient._lone_atom()
                if quotient is not None and self.terms.get(quotient) == c * atom.divisor:
                    others = {a: n for a, n in self.terms.items() if a not in (atom, quotient)}
                    return Affine(others, self.constant) + atom.operand * c
        return self

    @property
    def size(self) -> int:
        """The number of variables and divisions when it is written out."""
        return sum(1 if isinstance(atom, Var) else atom.size for atom in self.terms)

    @property
    def is_too_long(self) -> bool:
        """Whether to stop building on it. A reshape after a transposition can double its size."""
        return self.size > _MOST_ATOMS

    def variables(self) -> Iterator[Var]:
        """Each occurrence of a variable, also within a division."""
        for atom in self.terms:
            if isinstance(atom, Var):
                yield atom
            else:
                yield from atom.operand.variables()

    def uses(self, key: Hashable) -> bool:
        """Whether it has the variable with this key, such as a loop's `index`."""
        return any(var.key == key for var in self.variables())

    def stride(self, key: Hashable) -> int | None:
        """The change for one step of a variable; None if that is not the same everywhere."""
        if any(not isinstance(atom, Var) and atom.operand.uses(key) for atom in self.terms):
            return None
        return sum(c for atom, c in self.terms.items() if isinstance(atom, Var) and atom.key == key)

    def evaluate(self, value_of: Callable[[Var], Any]) -> Any:
        """The value, in whatever arithmetic `value_of` returns: integers, arrays or expressions."""
        total: Any = self.constant
        for atom, coefficient in self.terms.items():
            match atom:
                case Var():
                    value = value_of(atom)
                case FloorDivision(operand, divisor):
                    value = operand.evaluate(value_of) // divisor
                case FloorMod(operand, divisor):
                    value = operand.evaluate(value_of) % divisor
            total = total + value * coefficient
        return total

    def substitute(self, values: Mapping[Any, Affine | int]) -> Affine:
        """Replace the variables whose keys are in `values`."""
        return Affine.of(self.evaluate(lambda var: Affine.of(values.get(var.key, var))))

    def divisors(self) -> Iterator[int]:
        """The divisor of each of its divisions and remainders."""
        for atom in self.terms:
            if not isinstance(atom, Var):
                yield atom.divisor
                yield from atom.operand.divisors()

    def renamed(self, new: Callable[[Var], Var]) -> Affine:
        """With other variables. They must stay distinct, for nothing is simplified."""
        terms: dict[Atom, int] = {}
        for atom, coefficient in self.terms.items():
            if isinstance(atom, Var):
                terms[new(atom)] = coefficient
            else:
                terms[type(atom)(atom.operand.renamed(new), atom.divisor)] = coefficient
        return Affine._ordered(terms, self.constant)

    def numbers(self) -> Iterator[int]:
        """Its constants, coefficients and divisors."""
        yield self.constant
        for atom, coefficient in self.terms.items():
            yield coefficient
            if not isinstance(atom, Var):
                yield atom.divisor
                yield from atom.operand.numbers()

    def with_numbers(self, change: Callable[[int], int]) -> Affine:
        """With each of its `numbers` changed. A divisor below 1 becomes 1, as nothing runs."""
        total = Affine.of(change(self.constant))
        for atom, coefficient in self.terms.items():
            if isinstance(atom, Var):
                part = Affine.of(atom)
            else:
                operand = atom.operand.with_numbers(change)
                divisor = as_divisor(change(atom.divisor))
                part = operand % divisor if isinstance(atom, FloorMod) else operand // divisor
            total += part * change(coefficient)
        return total

    def _nonnegative(self, negative: Sequence[Affine] = ()) -> Iterator[int]:
        """Sizes that are not negative where it is evaluated."""
        for atom in self.terms:
            if not isinstance(atom, Var):
                yield _if_positive(atom.divisor) - 1
                yield from atom.operand._nonnegative()
            elif atom.extent is not None:
                yield _if_positive(atom.extent) - 1
        for fact in negative:
            yield from fact._nonnegative()
            if not isinstance(room := (-fact)._at_extremes(()), float):
                yield room - 1

    def _at_extremes(self, negative: Sequence[Affine]) -> float:
        """An upper bound, with each atom at an end of its range: an integer, a size or infinity."""
        bound = self.constant
        for atom, c in self.terms.items():
            if isinstance(c, Size):
                rises = lower_bound(c, self._nonnegative()) >= 0
                if not rises and upper_bound(c, self._nonnegative()) > 0:
                    return math.inf
            else:
                rises = c > 0
            low, high = _range_of(atom, negative)
            if isinstance(end := high if rises else low, float):
                return math.inf
            bound += c * end
        return bound

    def _upper_bounds(self, negative: Sequence[Affine]) -> list[Any]:
        bounds = [self._at_extremes(negative)]
        quotient = Affine._ordered(self.terms, 0)._lone_atom() if negative else None
        if isinstance(quotient, FloorDivision) and not is_static(*self.numbers()):
            # The dividend's bound that is least at large sizes may not be the one that proves most.
            own = quotient.operand._upper_bounds(negative)
            bounds += (
                x // quotient.divisor + self.constant for x in own if not isinstance(x, float)
            )
        for position, fact in enumerate(negative):
            # self <= self - n (fact + 1) for any n >= 0, so cancel the first term that they share.
            shared = (self.terms[atom] // c for atom, c in fact.terms.items() if atom in self.terms)
            if (times := next(shared, 0)) and lower_bound(times) >= 0:
                others = [*negative[:position], *negative[position + 1 :]]
                bounds += (self - (fact + 1) * times)._upper_bounds(others)
        return bounds

    def greatest(self, negative: Sequence[Affine] = ()) -> float:
        """Like `maximum`, but it may be a size: the least one when all names are large."""
        return min(self._upper_bounds(negative), key=magnitude)

    def maximum(self, negative: Sequence[Affine] = ()) -> float:
        """An upper bound at every size, given that the expressions in `negative` are below zero."""
        least = math.inf
        for bound in self._upper_bounds(negative):
            if isinstance(bound, Size):
                bound = upper_bound(bound, self._nonnegative(negative))
            least = min(least, bound)
        return least

    def minimum(self, negative: Sequence[Affine] = ()) -> float:
        """A lower bound at every size, given that the expressions in `negative` are below zero."""
        return -(-self).maximum(negative)

    def is_within(self, extent: int, negative: Sequence[Affine] = ()) -> bool:
        """Whether the value is sure to be in `range(extent)`."""
        if not isinstance(extent, Size):
            return self._is_within(extent, negative)
        _, (form, *facts) = _numbered([self, *negative])
        return _remembered(Affine._is_within, form, extent, tuple(facts))

    def _is_within(self, extent: int, negative: Sequence[Affine]) -> bool:
        return self.minimum(negative) >= 0 and (self - extent).maximum(negative) < 0

    def varies_less_than(self, step: int, negative: Sequence[Affine] = ()) -> bool:
        """Whether any two of its values are sure to be less than `step` apart."""
        bounds = (-self)._upper_bounds(negative)
        # Of bounds that are sizes, none need be the tightest at all sizes.
        worth_trying: list[float] = [x for x in bounds if isinstance(x, Size)]
        worth_trying.append(min((x for x in bounds if not isinstance(x, Size)), default=math.inf))
        finite = (x for x in worth_trying if not isinstance(x, float))
        return any((self + bound - step).maximum(negative) < 0 for bound in finite)

    def render(self, name_of: Callable[[Var], str]) -> str:
        """The expression in MLIR's affine syntax, with each size as a string."""

        def term(c: int, atom: Atom | None) -> tuple[bool, str]:
            is_negative = magnitude(c) < 0
            number = -c if is_negative else c
            if atom is None:
                return is_negative, _number_text(number)
            text = atom_text(atom, bare=c == 1)
            return is_negative, text if number == 1 else f"{text} * {_number_text(number)}"

        def atom_text(atom: Atom, bare: bool) -> str:
            if isinstance(atom, Var):
                return name_of(atom)
            operand = atom.operand.render(name_of)
            if not isinstance(atom.operand._lone_atom(), Var):
                operand = f"({operand})"
            operator = "floordiv" if isinstance(atom, FloorDivision) else "mod"
            text = f"{operand} {operator} {_number_text(atom.divisor)}"
            return text if bare else f"({text})"

        parts = [term(c, atom) for atom, c in self.terms.items()]
        if self.constant or not parts:
            parts.append(term(self.constant, None))
        first = "-" * parts[0][0] + parts[0][1]
        return first + "".join(f" {'-' if minus else '+'} {text}" for minus, text in parts[1:])


def _numbered(expressions: Sequence[Affine]) -> tuple[Callable[[Var], Var], list[Affine]]:
    """The way back, and the expressions with numbers as keys, which keep no IR alive."""
    variables = dict.fromkeys(var for each in expressions for var in each.variables())
    numbers = {var: Var(position, var.extent) for position, var in enumerate(variables)}
    originals = {number: var for var, number in numbers.items()}
    return originals.__getitem__, [each.renamed(numbers.__getitem__) for each in expressions]


@functools.lru_cache(_RESULTS_KEPT)
def _remembered(method: Callable[..., Any], *arguments: Hashable) -> Any:
    """Proofs about sizes are slow, and each copy of a loop asks for the same ones."""
    return method(*arguments)


def _number_text(number: int) -> str:
    return json.dumps(str(number), ensure_ascii=False) if isinstance(number, Size) else str(number)


def _if_positive(extent: int) -> int:
    """`max(n - 1, 0)` is `n - 1` wherever it divides, or is the extent of a variable."""
    if isinstance(extent, Size) and (lone := extent.polynomial.lone_factor) and lone.kind == "max":
        a, b = map(size_of, lone.operands)
        return b if upper_bound(a) <= 0 else a if upper_bound(b) <= 0 else extent
    return extent


def _range_of(atom: Atom, negative: Sequence[Affine]) -> tuple[float, float]:
    match atom:
        case Var(_, extent):
            if extent is None:
                return -math.inf, math.inf
            return 0, _if_positive(extent) - 1 if extent else 0
        case FloorDivision():
            return atom.limits_given(negative) if negative else atom.limits
        case FloorMod(_, divisor):
            return 0, _if_positive(divisor) - 1
