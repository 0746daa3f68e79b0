"""A module's typical sizes and guards, which it keeps as attributes."""

import dataclasses
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar, cast

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, StringAttr
from xdsl.ir import Attribute, Operation

from ..errors import TegulaError
from ..sizes import evaluated
from ..sizes.guards import Assumptions, Guard, SizeCondition, assuming, current_assumptions
from ..sizes.size import polynomial_of, size_of
from ..sizes.text import parse_condition
from .locations import blaming
from .records import plain_value, to_attribute
from .size_attributes import change_sizes

TYPICAL = "tegula.typical"  # {tokens = 128}
GUARDS = "tegula.guards"  # [{that = "tokens <= 512", message = "...", origin = "..."}]
BOUND_NAME = "size_name"  # The property of an op that defines a name.

OpT = TypeVar("OpT", bound=Operation)
_TEXTS = "message", "origin", "asker"


def _entries(attribute: Attribute, kind: type, rule: str) -> dict[str, Any]:
    if isinstance(attribute, DictionaryAttr):
        entries = {key: plain_value(value) for key, value in attribute.data.items()}
        if all(type(value) is kind for value in entries.values()):
            return entries
    raise TegulaError(f"{rule}, but has {attribute}")


def _guard(attribute: Attribute) -> Guard:
    rule = f"'{GUARDS}' needs entries such as {{that = \"n <= 512\"}}"
    texts = _entries(attribute, str, rule)
    if "that" not in texts or not texts.keys() <= {"that", *_TEXTS}:
        raise TegulaError(f"{rule}, but has {attribute}")
    return Guard(parse_condition(texts.pop("that")), **texts)


def _children(op: Operation) -> Iterator[Operation]:
    return (child for region in op.regions for block in region.blocks for child in block.ops)


def bindings_in(module: Operation) -> Iterator[tuple[str, bool]]:
    """Each name that is bound to data, and whether that is within a branch or a loop."""
    for op in (op for function in _children(module) for op in _children(function)):
        for inner in op.walk() if op.dialect_name() in ("ccuo", "task") else ():
            if isinstance(name := inner.properties.get(BOUND_NAME), StringAttr):
                yield name.data, inner is not op


def _local_names(module: Operation) -> set[str]:
    return {name for name, is_local in bindings_in(module) if is_local}


def assumptions_of(module: Operation) -> Assumptions:
    with blaming(module):
        typical = module.attributes.get(TYPICAL, DictionaryAttr({}))
        guards = module.attributes.get(GUARDS, ArrayAttr([]))
        rows = cast(ArrayAttr[Attribute], guards) if isinstance(guards, ArrayAttr) else [guards]
        values = _entries(typical, int, f"'{TYPICAL}' needs an integer for each name")
        for name in (name for name, size in values.items() if size < 0):
            raise TegulaError(f"the typical size of '{name}' cannot be {values[name]}")
        return Assumptions(values, map(_guard, rows), lambda: _local_names(module))


def set_assumptions(module: Operation, assumptions: Assumptions) -> None:
    def row(guard: Guard) -> Attribute:
        texts = {"that": str(guard.condition)} | {key: getattr(guard, key) for key in _TEXTS}
        return DictionaryAttr({key: StringAttr(text) for key, text in texts.items() if text})

    for key in (TYPICAL, GUARDS):
        module.attributes.pop(key, None)
    if typical := {name: to_attribute(size) for name, size in assumptions.typical.items()}:
        module.attributes[TYPICAL] = DictionaryAttr(typical)
    if assumptions.guards:
        module.attributes[GUARDS] = ArrayAttr(map(row, assumptions.guards))


@contextmanager
def recording_guards(module: Operation) -> Generator[None]:
    """Questions about sizes within it are answered for this module, which keeps the guards."""
    assumptions = assumptions_of(module)
    known = len(assumptions.guards)
    with assuming(assumptions):
        yield
    if new := assumptions.guards[known:]:
        latest = assumptions_of(module)  # It may have been edited meanwhile.
        added = [guard for guard in new if not latest.decide(guard.condition)]
        set_assumptions(module, Assumptions(latest.typical, [*latest.guards, *added]))


@contextmanager
def dropping_lost_guards(module: Operation) -> Generator[None]:
    """If a branch or a loop is erased within it, so are the guards on the names that it bound."""
    local = _local_names(module) if GUARDS in module.attributes else set[str]()
    yield
    if local and (lost := local - {name for name, _ in bindings_in(module)}):
        own = assumptions_of(module)
        kept = (guard for guard in own.guards if not lost & guard.condition.difference.names)
        set_assumptions(module, Assumptions(own.typical, kept))


@contextmanager
def answering_for(op: Operation) -> Generator[None]:
    """For a check that may run outside any pass. It then leaves no guard."""
    with assuming(current_assumptions() or assumptions_of(_outermost(op))):
        yield


def _outermost(op: Operation) -> Operation:
    parent = op.parent_op()
    return _outermost(parent) if parent else op


def specialize(op: Operation, values: Mapping[str, int]) -> None:
    """Replace names by integers or other sizes, in place. Refuses values that fail a guard."""
    assumptions, guards = assumptions_of(op), list[Guard]()
    for guard in assumptions.guards:
        difference = evaluated(size_of(guard.condition.difference), values)
        condition = SizeCondition(polynomial_of(difference), guard.condition.relation)
        if not condition.difference.is_constant:
            guards.append(dataclasses.replace(guard, condition=condition))
        elif not condition.holds(values.__getitem__):
            raise guard.failure(values)
    typical = {name: size for name, size in assumptions.typical.items() if name not in values}
    set_assumptions(op, Assumptions(typical, guards))
    change_sizes(op, lambda size: evaluated(size, values))


def specialized(op: OpT, values: Mapping[str, int]) -> OpT:
    specialize(copy := op.clone(), values)
    return copy
