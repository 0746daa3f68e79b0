"""Polynomials with integer coefficients, in a canonical form whose text is Python's."""

from __future__ import annotations

import functools
import keyword
import math
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, NamedTuple, TypeAlias

from ..python.lazy import cached_property

Function: TypeAlias = Literal["//", "min", "max"]


class Factor(NamedTuple):
    """What a polynomial cannot take apart: a name, or a function of two other polynomials."""

    text: str
    kind: Literal["name"] | Function
    operands: tuple[Polynomial, ...] = ()
    name: str = ""


Monomial: TypeAlias = tuple[Factor, ...]  # Sorted, with a power as repeats.
Functions: TypeAlias = Mapping[Function, Callable[[Any, Any], Any]]

_CONSTANTS_KEPT = 1024

ON_INTEGERS: Functions = {"//": lambda a, b: a // max(b, 1), "min": min, "max": max}
"""A size divides only what is empty unless that size is positive. Then 1 stands for it."""


class Polynomial:
    """Immutable. Terms stand by falling degree, and then alphabetically."""

    def __init__(self, terms: Mapping[Monomial, int]) -> None:
        live = (term for term in terms.items() if term[1])
        self.terms = dict(sorted(live, key=lambda term: (-len(term[0]), term[0])))

    @staticmethod
    @functools.lru_cache(_CONSTANTS_KEPT, typed=True)
    def of(number: int) -> Polynomial:
        return Polynomial({(): number})

    @staticmethod
    def named(name: str) -> Polynomial:
        is_plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
        return Polynomial({(Factor(name if is_plain else repr(name), "name", name=name),): 1})

    @staticmethod
    def applying(function: Function, a: Polynomial, b: Polynomial) -> Polynomial:
        """As a new factor, without any simplification."""
        if function == "//":
            text = f"{a.as_operand} // {b.as_operand}"
        else:
            a, b = sorted((a, b), key=lambda operand: (operand.is_constant, operand.text))
            text = f"{function}({a.text}, {b.text})"
        return Polynomial({(Factor(text, function, (a, b)),): 1})

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Polynomial) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __repr__(self) -> str:
        return self.text

    @property
    def constant(self) -> int:
        return self.terms.get((), 0)

    @cached_property
    def is_constant(self) -> bool:
        return not any(self.terms)

    @property
    def content(self) -> int:
        """The greatest common divisor of the coefficients, the constant aside."""
        return math.gcd(*(c for monomial, c in self.terms.items() if monomial))

    @property
    def lone_factor(self) -> Factor | None:
        match list(self.terms.items()):
            case [((factor,), 1)]:
                return factor
            case _:
                return None

    def factors(self) -> Iterator[Factor]:
        return iter(dict.fromkeys(factor for monomial in self.terms for factor in monomial))

    @cached_property
    def names(self) -> frozenset[str]:
        own = (factor.name for factor in self.factors() if factor.kind == "name")
        inner = (operand.names for factor in self.factors() for operand in factor.operands)
        return frozenset(own).union(*inner)

    def __add__(self, other: Polynomial | int) -> Polynomial:
        terms = dict(self.terms)
        for monomial, c in other.terms.items() if isinstance(other, Polynomial) else [((), other)]:
            terms[monomial] = terms.get(monomial, 0) + c
        return Polynomial(terms)

    __radd__ = __add__

    def __mul__(self, other: Polynomial | int) -> Polynomial:
        if not isinstance(other, Polynomial):
            return Polynomial({monomial: c * other for monomial, c in self.terms.items()})
        terms: dict[Monomial, int] = {}
        for left, a in self.terms.items():
            for right, b in other.terms.items():
                monomial = tuple(sorted(left + right))
                terms[monomial] = terms.get(monomial, 0) + a * b
        return Polynomial(terms)

    __rmul__ = __mul__

    def __neg__(self) -> Polynomial:
        return self * -1

    def __sub__(self, other: Polynomial | int) -> Polynomial:
        return self + -other

    def __divmod__(self, divisor: Polynomial) -> tuple[Polynomial, Polynomial]:
        """Long division. The remainder keeps the terms that the divisor's first does not divide."""
        if divisor.is_constant:
            d = divisor.constant
            whole = Polynomial({m: c // d for m, c in self.terms.items() if not m or c % d == 0})
            return whole, self - whole * d
        (leading, d), whole, rest = next(iter(divisor.terms.items())), Polynomial({}), self
        while True:
            for monomial, c in rest.terms.items():
                if c % d == 0 and (others := _without(monomial, leading)) is not None:
                    step = Polynomial({others: c // d})
                    whole, rest = whole + step, rest - step * divisor
                    break
            else:
                return whole, rest

    def linear_in(self, factor: Factor) -> tuple[Polynomial, Polynomial]:
        """`slope` and `rest` with `self == slope * factor + rest`."""
        return divmod(self, Polynomial({(factor,): 1}))

    def fold(self, value_of: Callable[[Factor], Any]) -> Any:
        """The value, in whatever arithmetic `value_of` returns."""
        total: Any = None
        for monomial, c in self.terms.items():
            term: Any = c
            if monomial:
                product = functools.reduce(operator.mul, map(value_of, monomial))
                term = product if c == 1 else product * c
            total = term if total is None else total + term
        return 0 if total is None else total

    def evaluate(self, value_of: Callable[[str], Any], functions: Functions = ON_INTEGERS) -> Any:
        def factor_value(factor: Factor) -> Any:
            if factor.kind == "name":
                return value_of(factor.name)
            a, b = (operand.evaluate(value_of, functions) for operand in factor.operands)
            return functions[factor.kind](a, b)

        return self.fold(factor_value)

    @property
    def as_operand(self) -> str:
        lone = self.lone_factor
        is_bare = self.is_constant or (lone is not None and lone.kind != "//")
        return self.text if is_bare else f"({self.text})"

    @cached_property
    def text(self) -> str:
        text = ""
        for monomial, c in sorted(self.terms.items(), key=lambda term: term[1] < 0):
            is_alone = len(monomial) == 1 and (c == 1 or (c == -1 and text != ""))
            parts = [x.text if is_alone or x.kind != "//" else f"({x.text})" for x in monomial]
            product = " * ".join(parts if parts and abs(c) == 1 else [str(abs(c)), *parts])
            if text:
                text += f" - {product}" if c < 0 else f" + {product}"
            else:
                text = f"-{product}" if c < 0 else product
        return text or "0"


def _without(monomial: Monomial, divisor: Monomial) -> Monomial | None:
    rest = list(monomial)
    for factor in divisor:
        if factor not in rest:
            return None
        rest.remove(factor)
    return tuple(rest)
