"""Small tools for rewriting IR that xDSL does not have."""

import functools
from collections.abc import Container, Hashable, Iterable, Iterator, Sequence
from typing import TypeVar, cast

from xdsl.dialects.builtin import UnregisteredOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

OpT = TypeVar("OpT", bound=Operation)

_is_subclass = functools.lru_cache(4096)(issubclass)  # Ops are ABCs, for which asking is slow.


def ops_in(root: Operation | Block, kind: type[OpT]) -> list[OpT]:
    """The ops of one kind at any depth, in program order, as a list that rewrites do not upset."""
    return cast(list[OpT], [op for op in root.walk() if _is_subclass(type(op), kind)])


def are_equivalent(first: Region | Operation, second: Region | Operation) -> bool:
    """xDSL's own test ignores the types of results, which alone tell one cast from another."""
    pairs = zip(first.walk(), second.walk(), strict=True)
    around = first.parent if isinstance(first, Operation) else None
    is_alike = first.is_structurally_equivalent(second, {around: around} if around else None)
    return is_alike and all(a.result_types == b.result_types for a, b in pairs)


def ancestors(op: Operation) -> Iterator[Operation]:
    """The ops around `op`, innermost first."""
    parent = op.parent_op()
    while parent is not None:
        yield parent
        parent = parent.parent_op()


def free_values(ops: Iterable[Operation]) -> list[SSAValue]:
    """The values that `ops` use and do not define, in order of first use."""
    defined: set[SSAValue] = set()
    free: dict[SSAValue, None] = {}
    for op in (inner for outer in ops for inner in outer.walk()):
        free.update((value, None) for value in op.operands if value not in defined)
        defined.update(op.results)
        defined.update(arg for region in op.regions for b in region.blocks for arg in b.args)
    return list(free)


def used_by(op: Operation) -> Sequence[SSAValue]:
    """Its operands, and the values from outside that its regions use."""
    return free_values([op]) if op.regions else op.operands


def origins(value: SSAValue) -> tuple[list[Operation], list[SSAValue]]:
    """The ops that `value` follows from, producers first, and the block arguments."""
    ops: dict[Operation, None] = {}
    arguments: dict[SSAValue, None] = {}
    waiting = [(value, False)]
    while waiting:
        value, is_ready = waiting.pop()
        if not isinstance(op := value.owner, Operation):
            arguments[value] = None
        elif is_ready:
            ops[op] = None
        elif op not in ops:
            waiting += [(value, True), *((operand, False) for operand in used_by(op))]
    return list(ops), list(arguments)


def signature_of(op: Operation) -> Hashable:
    """Equal for ops without regions that compute the same from the same operands."""
    return op.name, frozenset((op.attributes | op.properties).items()), tuple(op.result_types)


def move(ops: Iterable[Operation], point: InsertPoint) -> None:
    """Take these ops from where they are, and put them at `point` in this order."""
    moved = list(ops)
    for op in moved:
        op.detach()
    Rewriter.insert_op(moved, point)


def fresh_name(stem: str, taken: Container[str]) -> str:
    """`stem`, or else the first of `stem_1`, `stem_2`, ... that is free."""
    name, suffix = stem, 0
    while name in taken:
        suffix += 1
        name = f"{stem}_{suffix}"
    return name


def written_name(op: Operation) -> str:
    """As in the text. xDSL has one name for all ops of dialects that it does not know."""
    return op.op_name.data if isinstance(op, UnregisteredOp) else op.name
