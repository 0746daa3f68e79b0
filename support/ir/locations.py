"""Where an op came from, and errors that point there."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import cast

from xdsl.dialects.builtin import (
    ArrayAttr,
    CallSiteLoc,
    FileLineColLoc,
    FusedLoc,
    IntAttr,
    LocationAttr,
    NameLoc,
    NoneAttr,
    StringAttr,
    UnknownLoc,
)
from xdsl.ir import Attribute, Operation

from ..errors import TegulaError
from ..sizes.guards import asking_for


def node_location(file: str, node: str) -> LocationAttr:
    """The origin of an op that came from a node of a model, which has no lines."""
    return NameLoc(StringAttr(node), FileLineColLoc(StringAttr(file), IntAttr(0), IntAttr(0)))


def describe(location: Attribute) -> str | None:
    """`file:line:column`, or a model's node; None if the location is unknown."""
    match location:
        case FileLineColLoc(filename=file, line=line, column=column):
            return f"{file.data}:{line.data}:{column.data}"
        case NameLoc(desc=name, location=FileLineColLoc(filename=file, line=IntAttr(0))):
            return f"{file.data}: node {name.data!r}"
        case NameLoc(desc=name, location=inner):
            return describe(inner) or name.data
        case CallSiteLoc(callee=callee):
            return describe(callee)
        case FusedLoc(locations=parts):
            return next(filter(None, map(describe, cast(ArrayAttr[Attribute], parts))), None)
        case _:
            return None


def _parts(location: LocationAttr) -> Iterator[LocationAttr]:
    if isinstance(location, FusedLoc):
        for part in cast(ArrayAttr[LocationAttr], location.locations):
            yield from _parts(part)
    elif not isinstance(location, UnknownLoc):
        yield location


def leading_location(location: LocationAttr) -> LocationAttr:
    """The part that errors point to. Thousands of ops that repeat all parts make a text huge."""
    return next(_parts(location), location)


def _name(location: LocationAttr) -> str | None:
    return location.desc.data if isinstance(location, NameLoc) else describe(location)


def joint_location(ops: Iterable[Operation]) -> LocationAttr:
    """For an op that does the work of all these. Errors point to the first."""
    distinct = {id(op.location): op.location for op in ops}.values()
    parts = tuple({_name(x): x for whole in distinct for x in _parts(whole)}.values())
    return FusedLoc(parts, NoneAttr()) if len(parts) > 1 else next(iter(parts), UnknownLoc())


def nodes_of(op: Operation) -> tuple[str, ...]:
    """All that `op` came from: the names of a model's nodes, or else lines."""
    return nodes_at(op.location)


def nodes_at(location: LocationAttr) -> tuple[str, ...]:
    """Those of an op with this location."""
    return tuple(filter(None, map(_name, _parts(location))))


def source_location(op: Operation) -> str | None:
    """The attribute `op.location` as text, or else that of the nearest op around it with one."""
    parent = op.parent_op()
    return describe(op.location) or (source_location(parent) if parent else None)


def error_at(op: Operation, message: str, notes: Sequence[str] = ()) -> TegulaError:
    return TegulaError(message, source_location(op), notes)


@contextmanager
def blaming(op: Operation) -> Generator[None]:
    """Give the location of `op` to any error or guard that arises without one."""
    try:
        with asking_for(lambda: source_location(op)):
            yield
    except TegulaError as error:
        raise error.at(source_location(op)) from None


@contextmanager
def naming(op: Operation) -> Generator[None]:
    """Like `blaming`, for messages that need the op as their subject, such as "has no result"."""
    try:
        with asking_for(lambda: source_location(op)):
            yield
    except TegulaError as error:
        if error.place or error.message.startswith("'"):
            raise
        raise error_at(op, f"'{op.name}' {error.message}", error.notes) from None


def inherit_location(op: Operation, location: LocationAttr) -> None:
    """Give `location` to `op` and the ops in it, wherever they have none."""
    for inner in op.walk():
        if isinstance(inner.location, UnknownLoc):
            inner.location = location
