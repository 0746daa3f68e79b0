"""Solves equations between sizes for names that nobody has given a meaning yet."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from .size import Size, divided_terms, evaluated, exact_quotient, lower_bound, names_in

Equation: TypeAlias = tuple[int, int]


@dataclass(frozen=True)
class Unifier:
    """Both kinds of name are numbered as they are made, and later ones are eliminated first."""

    parameters: dict[str, int] = field(default_factory=dict[str, int])
    """They may stay."""
    unknowns: dict[str, int] = field(default_factory=dict[str, int])
    """They must go, so no parameter is expressed by them."""
    solved: ChainMap[str, int] = field(default_factory=ChainMap[str, int])

    def fresh(self, name: str, *, is_parameter: bool) -> int:
        while name in self.parameters or name in self.unknowns:
            name += "_"
        names = self.parameters if is_parameter else self.unknowns
        names[name] = len(names)
        return Size.named(name)

    def resolved(self, size: int) -> int:
        while known := {x: self.solved[x] for x in names_in([size]) if x in self.solved}:
            size = evaluated(size, known)
        return size

    def unknowns_in(self, size: int) -> list[str]:
        return [name for name in names_in([self.resolved(size)]) if name in self.unknowns]

    def unify(self, a: int, b: int) -> None:
        """An equation that has no simple solution is left out."""
        self.solved.update(self.solution(a, b))

    def given(self, equations: Iterable[Equation]) -> Unifier:
        """A copy in which these hold too."""
        copy = replace(self, solved=self.solved.new_child())
        for equation in equations:
            copy.unify(*equation)
        return copy

    def solution(self, a: int, b: int) -> dict[str, int]:
        """For one name, or for none."""
        difference = self.resolved(a - b)
        unknowns = self.unknowns_in(difference)
        order = self.unknowns if unknowns else self.parameters
        names = [name for name in names_in([difference]) if name in order]
        for name in sorted(names, key=order.__getitem__, reverse=True):
            slope, rest = divided_terms(difference, Size.named(name))
            if not slope or name in names_in([slope, rest]):
                continue
            value = exact_quotient(-rest, slope)
            if value is not None and (unknowns or lower_bound(value) >= 0):
                return {name: value}
            if len(unknowns) == 1:  # Whoever needs the equation checks that nothing remains.
                return {name: -rest // slope if lower_bound(slope) >= 0 else rest // -slope}
        return {}
