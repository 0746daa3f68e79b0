"""Whether linear constraints have a solution in integers, as plain maths.

Equations are solved exactly, by Euclid's algorithm. Inequalities go by Fourier-Motzkin elimination,
rounding each to the integers as in Pugh's Omega test. So "no" is a proof, and "yes" is right for
all but unusual systems.

A product that involves a size is an unknown of its own, so the system stays linear.
"""

import functools
import math
from collections.abc import Hashable, Iterable, Sequence
from typing import TypeAlias

from ..sizes import Size
from ..sizes.bounds import infimum
from ..sizes.polynomial import Polynomial
from .affine import Affine, Atom, FloorDivision, FloorMod, Var

_Row: TypeAlias = dict[Hashable, int]  # Coefficients by unknown; `_ONE` has the constant.
_FrozenRows: TypeAlias = tuple[tuple[tuple[Hashable, int], ...], ...]
_ONE = None
_SYSTEMS_KEPT = 1024
_FAR = 1 << 40  # No loop has more iterations.
_MOST_ROWS = 400  # Where elimination gives up, and assumes a solution.


def is_satisfiable(zero: Iterable[Affine], negative: Iterable[Affine]) -> bool:
    """Whether variables within their ranges may make these expressions zero, and those negative."""
    system = _System()
    equations = [system.row(expression) for expression in zero]
    system.nonnegative += [system.row(-expression - 1) for expression in negative]
    return _solves(
        *(tuple(tuple(row.items()) for row in x) for x in (equations, system.nonnegative))
    )


@functools.lru_cache(_SYSTEMS_KEPT)
def _solves(equations: _FrozenRows, nonnegative: _FrozenRows) -> bool:
    """A schedule's steps, and then the verifier, ask the same questions again."""
    rows = _without_equations(list(map(dict, equations)), list(map(dict, nonnegative)))
    return rows is not None and _has_solution(rows)


def stays_within(index: Affine, extent: int, negative: Sequence[Affine]) -> bool:
    """Like `Affine.is_within`, whose intervals lose a tail's condition in a quotient."""
    if index.is_within(extent, negative):
        return True
    match list(index.terms.items()):
        case [(FloorDivision(dividend, Size() as divisor), 1)]:  # The solver knows nothing of it.
            return stays_within(dividend + index.constant * divisor, extent * divisor, negative)
        case _:
            outside = index, -index + extent - 1
    return bool(negative) and not any(is_satisfiable((), [*negative, side]) for side in outside)


def least(value: Affine, zero: Sequence[Affine], negative: Sequence[Affine]) -> int:
    """The least `value` in a system that is satisfiable."""
    low, high = int(max(value.minimum(), -_FAR)), int(min(value.maximum(), _FAR))
    while low < high:
        middle = (low + high) // 2
        if is_satisfiable(zero, [*negative, value - middle - 1]):
            high = middle
        else:
            low = middle + 1
    return low


class _System:
    """Turns expressions into rows. Each quotient becomes an unknown, with its own bounds."""

    def __init__(self) -> None:
        self.nonnegative: list[_Row] = []
        self._numbers: dict[Hashable, int] = {}

    def row(self, expression: Affine) -> _Row:
        row = self._size(expression.constant)
        for atom, coefficient in expression.terms.items():
            if isinstance(coefficient, Size):
                row = _sum(row, 1, self._size(coefficient, times=atom), 1)
            else:
                row = _sum(row, 1, self._atom(atom), coefficient)
        return row

    def _atom(self, atom: Atom) -> _Row:
        if isinstance(atom, FloorMod) and not isinstance(atom.divisor, Size):
            return self._remainder(atom)
        return {self._unknown(atom): 1}

    def _size(self, size: int, times: Atom | None = None) -> _Row:
        if not isinstance(size, Size):
            return {_ONE: size}
        row: _Row = {}
        for monomial, c in size.polynomial.terms.items():
            if not monomial:
                row = _sum(row, 1, self._atom(times) if times else {_ONE: 1}, c)
                continue
            is_new = (monomial, times) not in self._numbers
            row[number := self._numbers.setdefault((monomial, times), len(self._numbers))] = c
            if is_new and not times and infimum(Polynomial({monomial: 1})) >= 0:
                self.nonnegative.append({number: 1})
        return row

    def _remainder(self, atom: FloorDivision | FloorMod) -> _Row:
        quotient = self._unknown(FloorDivision(atom.operand, atom.divisor))
        return _sum(self.row(atom.operand), 1, {quotient: 1}, -atom.divisor)

    def _unknown(self, atom: Atom) -> int:
        if atom not in self._numbers:
            number = self._numbers[atom] = len(self._numbers)
            if isinstance(atom, Var):
                if atom.extent is not None:
                    self._bound({number: 1}, atom.extent)
            elif isinstance(atom, FloorMod):
                self._bound({number: 1}, atom.divisor)
            elif not isinstance(atom.divisor, Size):
                self._bound(self._remainder(atom), atom.divisor)
        return self._numbers[atom]

    def _bound(self, row: _Row, extent: int) -> None:
        self.nonnegative += [row, _sum(self._size(extent - 1), 1, row, -1)]


def _sum(a: _Row, times_a: int, b: _Row, times_b: int) -> _Row:
    total = {key: a.get(key, 0) * times_a + b.get(key, 0) * times_b for key in a | b}
    return {key: value for key, value in total.items() if value}


def _unknowns(row: _Row) -> _Row:
    return {key: value for key, value in row.items() if key is not _ONE}


def _without_equations(equations: list[_Row], rows: list[_Row]) -> list[_Row] | None:
    """`rows` with an unknown less for each equation; None if the equations have no solution."""
    while equations:
        equation, terms = equations[-1], _unknowns(equations[-1])
        if equation.get(_ONE, 0) % (math.gcd(*terms.values()) or math.inf):
            return None
        if not terms:
            equations.pop()
            continue
        # Shift the unknown with the least coefficient by multiples of the others, which leaves them
        # remainders. Once it is alone in the equation it is zero.
        pivot = min(terms, key=lambda key: abs(terms[key]))
        shift = {key: c // terms[pivot] for key, c in equation.items() if key != pivot}
        if all(c % terms[pivot] == 0 for c in equation.values()):
            shift[pivot] = 1
        equations, rows = (
            [_sum(row, 1, shift, -row[pivot]) if pivot in row else row for row in part]
            for part in (equations, rows)
        )
    return rows


def _tightened(rows: list[_Row]) -> list[_Row] | None:
    """Each row divided through and rounded, and only the strongest of parallel ones."""
    strongest: dict[frozenset[tuple[Hashable, int]], int] = {}
    for row in rows:
        terms, constant = _unknowns(row), row.get(_ONE, 0)
        if common := math.gcd(*terms.values()):
            key = frozenset((unknown, c // common) for unknown, c in terms.items())
            strongest[key] = min(constant // common, strongest.get(key, constant // common))
        elif constant < 0:
            return None
    return [dict(key) | {_ONE: constant} for key, constant in strongest.items()]


def _has_solution(nonnegative: list[_Row]) -> bool:
    while (rows := _tightened(nonnegative)) and len(rows) <= _MOST_ROWS:
        bounds: dict[Hashable, tuple[list[_Row], list[_Row]]] = {}
        for row in rows:
            for unknown, coefficient in _unknowns(row).items():
                bounds.setdefault(unknown, ([], []))[coefficient < 0].append(row)
        x = min(sorted(bounds, key=str), key=lambda unknown: _cost(unknown, *bounds[unknown]))
        lower, upper = bounds[x]
        nonnegative = [row for row in rows if x not in row]
        nonnegative += [_sum(low, -high[x], high, low[x]) for low in lower for high in upper]
    return rows is not None


def _cost(x: Hashable, lower: list[_Row], upper: list[_Row]) -> tuple[bool, int]:
    """Eliminating `x` loses nothing if all its bounds on one side have the coefficient 1."""
    is_exact = any(all(abs(row[x]) == 1 for row in side) for side in (lower, upper))
    return not is_exact, len(lower) * len(upper)
