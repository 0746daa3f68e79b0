"""Patterns over graphs: trees of operators with captures and conditions.

    op("add", op("matmul", "x", constant("w"), one_use=True), scalar("shift"))

A string captures any value, and the same string twice means the same value. A number matches a
constant that is filled with it. The operands of a commutative operator match in either order.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
from xdsl.ir import Operation, SSAValue

from ...dialects.ccuo.folding import constant_source, known_scalar
from ...dialects.ccuo.graph import Tensor
from ...dialects.ccuo.ops import OperatorOp, contract_fields, contract_named
from ...dialects.ccuo.tolerance import roundoff
from ...support.errors import TegulaError, unknown
from ...support.ir.ir_types import spec_of
from ...support.python.annotations import fields_of
from ...support.python.arguments import checks_arguments
from ...support.tensors.elements import F32, Element, convert, element_for

Like: TypeAlias = "Matcher | str | float"


@dataclass(frozen=True)
class Found:
    """One way in which a pattern has matched so far. `score` counts the nodes that have."""

    captures: Mapping[str, SSAValue] = field(default_factory=dict[str, SSAValue])
    ops: tuple[Operation, ...] = ()
    score: int = 0


@dataclass
class Misses:
    """The failure that came after the most had matched."""

    score: int = -1
    reason: str = ""

    def note(self, found: Found, reason: str) -> None:
        if found.score > self.score:
            self.score, self.reason = found.score, reason


def _what(value: SSAValue) -> str:
    if constant_source(value):
        number = known_scalar(value)
        return "a constant" if number is None else f"the constant {number:g}"
    return f"a '{value.owner.name}'" if isinstance(value.owner, Operation) else "an argument"


@dataclass(frozen=True, kw_only=True)
class Matcher(ABC):
    """Any pattern can capture its value under a name, and ask for a type or for a single user."""

    name: str | None = None
    element: str | None = None
    rank: int | None = None
    one_use: bool = False
    size: int = field(init=False, repr=False, compare=False)
    """The score of a whole match."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", self._count())  # Now, so that no recursion is needed.

    @property
    def parts(self) -> Sequence["Matcher"]:
        return ()

    def _count(self) -> int:
        return 1

    @property
    def roots(self) -> frozenset[str] | None:
        """The operators whose results it can match; None for any."""
        return None

    def names(self) -> set[str]:
        return {name for part in self.parts for name in part.names()} | set(
            filter(None, [self.name])
        )

    @abstractmethod
    def _ways(
        self, value: SSAValue, role: str, found: Found, misses: Misses
    ) -> Iterator[Found]: ...

    def ways(self, value: SSAValue, role: str, found: Found, misses: Misses) -> Iterator[Found]:
        """Each way to go on from `found` by matching `value`, which messages call `role`."""
        for way in self._ways(value, role, found, misses):
            if objection := self._objection(value, way):
                misses.note(way, f"{role} {objection}")
            else:
                yield (
                    replace(way, captures={**way.captures, self.name: value}) if self.name else way
                )

    def _objection(self, value: SSAValue, found: Found) -> str | None:
        if self.name and found.captures.get(self.name, value) is not value:
            return f"is not the same value as the other '{self.name}'"
        if self.element and (element := spec_of(value).element) != element_for(self.element):
            return f"has elements of {element}, not {self.element}"
        if self.rank is not None and (rank := spec_of(value).rank) != self.rank:
            return f"has rank {rank}, not {self.rank}"
        if self.one_use and (users := len({use.operation for use in value.uses})) > 1:
            return f"has {users} users, not one"
        return None


@dataclass(frozen=True, kw_only=True)
class _Value(Matcher):
    def _count(self) -> int:
        return 0

    def _ways(self, value: SSAValue, role: str, found: Found, misses: Misses) -> Iterator[Found]:
        yield found


@dataclass(frozen=True, kw_only=True)
class _Constant(Matcher):
    is_scalar: bool = False
    number: float | None = None

    def _ways(self, value: SSAValue, role: str, found: Found, misses: Misses) -> Iterator[Found]:
        if self._accepts(value):
            yield replace(found, score=found.score + 1)
            return
        wanted = "a single number" if self.is_scalar else "a constant"
        wanted = wanted if self.number is None else f"{self.number:g}"
        misses.note(found, f"{role} is {_what(value)}, not {wanted}")

    def _accepts(self, value: SSAValue) -> bool:
        if not self.is_scalar:
            return constant_source(value) is not None
        number = known_scalar(value)
        if number is None or self.number is None:
            return number is not None
        return _stands_for(number, self.number, spec_of(value).element)


def _stands_for(stored: float, number: float, element: Element) -> bool:
    """Whether it is the type's nearest value, or in 32 bits and more as near as digits make it."""
    if not element.is_float or number % 1 == 0:
        return stored == number
    nearest = float(convert(np.array(number), element))
    slack = 2 * roundoff(element) if element.bits >= F32.bits else 0
    return stored == nearest or math.isclose(stored, number, rel_tol=slack)


@dataclass(frozen=True, kw_only=True)
class _Operator(Matcher):
    operator: str
    operands: tuple[Matcher, ...]
    attributes: Mapping[str, Any]

    @property
    def parts(self) -> Sequence[Matcher]:
        return self.operands

    def _count(self) -> int:
        return 1 + sum(operand.size for operand in self.operands)

    @property
    def roots(self) -> frozenset[str]:
        return frozenset([self.operator])

    def _ways(self, value: SSAValue, role: str, found: Found, misses: Misses) -> Iterator[Found]:
        owner = value.owner
        if not isinstance(owner, OperatorOp) or owner.CONTRACT.name != self.operator:
            misses.note(found, f"{role} is {_what(value)}, not a 'ccuo.{self.operator}'")
            return
        found = replace(found, ops=(*found.ops, owner), score=found.score + 1)
        if self.operands and len(owner.operands) != len(self.operands):
            misses.note(
                found, f"{role} has {len(owner.operands)} operands, not {len(self.operands)}"
            )
            return
        numbered = list(enumerate(owner.operands)) if self.operands else []
        for order in [numbered, numbered[::-1]][: 1 + owner.CONTRACT.commutative]:
            for way in self._operands_from(0, order, found, misses):
                if wrong := self._wrong_attribute(owner):
                    misses.note(way, f"{role} has {wrong}")
                else:
                    yield way

    def _operands_from(
        self, first: int, operands: Sequence[tuple[int, SSAValue]], found: Found, misses: Misses
    ) -> Iterator[Found]:
        if first == len(operands):
            yield found
            return
        role = f"operand {operands[first][0]} of the '{self.operator}'"
        for way in self.operands[first].ways(operands[first][1], role, found, misses):
            yield from self._operands_from(first + 1, operands, way, misses)

    def _wrong_attribute(self, op: OperatorOp) -> str | None:
        for key, wanted in self.attributes.items():
            if (actual := getattr(op.contract, key)) != wanted:
                return f"{key} = {actual}, not {wanted}"
        return None


@dataclass(frozen=True, kw_only=True)
class _Either(Matcher):
    choices: tuple[Matcher, ...]

    @property
    def parts(self) -> Sequence[Matcher]:
        return self.choices

    def _count(self) -> int:
        return min(choice.size for choice in self.choices)

    @property
    def roots(self) -> frozenset[str] | None:
        each = [choice.roots for choice in self.choices]
        return None if None in each else frozenset[str]().union(*filter(None, each))

    def _ways(self, value: SSAValue, role: str, found: Found, misses: Misses) -> Iterator[Found]:
        for choice in self.choices:
            yield from choice.ways(value, role, found, misses)


def as_matcher(like: object) -> Matcher:
    match like:
        case Matcher():
            return like
        case str():
            return _Value(name=like)
        case int() | float():
            return _Constant(is_scalar=True, number=like)
        case Tensor():
            raise TegulaError('op() makes a pattern; to apply an operator, write x.op("add", y)')
        case _:
            raise TegulaError(f"a pattern is made of patterns, names and numbers, not {like!r}")


@checks_arguments
def op(
    operator: str,
    /,
    *operands: Like,
    name: str | None = None,
    element: str | None = None,
    rank: int | None = None,
    one_use: bool = False,
    **attributes: Any,
) -> Matcher:
    """The result of an operator with these attributes. Given no operands, it may have any."""
    contract, parts = contract_named(operator), tuple(map(as_matcher, operands))
    for key in attributes.keys() - fields_of(contract).keys():
        raise unknown(f"attribute of '{contract.name}'", key, fields_of(contract))
    if (
        operands
        and len(operands) != len(contract.operands)
        and "*" not in "".join(contract.operands)
    ):
        counts = f"{len(contract.operands)} operands, but the pattern has {len(operands)}"
        raise TegulaError(f"'{contract.name}' takes {counts}")
    return _Operator(
        operator=contract.name,
        operands=parts,
        attributes=contract_fields(attributes),
        name=name,
        element=element,
        rank=rank,
        one_use=one_use,
    )


@checks_arguments
def value(
    name: str, *, element: str | None = None, rank: int | None = None, one_use: bool = False
) -> Matcher:
    """Any value that meets the conditions."""
    return _Value(name=name, element=element, rank=rank, one_use=one_use)


@checks_arguments
def constant(name: str, *, element: str | None = None, rank: int | None = None) -> Matcher:
    """A constant or a weight, perhaps broadcast. Its elements are the capture's `array`."""
    return _Constant(name=name, element=element, rank=rank)


@checks_arguments
def scalar(name: str, *, element: str | None = None) -> Matcher:
    """A constant that is filled with one number, which is the capture's `number`."""
    return _Constant(name=name, element=element, is_scalar=True)


def either(first: Like, *others: Like, name: str | None = None) -> Matcher:
    """Whichever of these matches first. What only another choice captures is None."""
    return _Either(choices=tuple(map(as_matcher, (first, *others))), name=name)
