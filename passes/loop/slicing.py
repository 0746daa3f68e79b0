"""A loop's body as statements, which a primitive can run apart from each other."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, product

from xdsl.ir import Operation

from ...dialects.tile.dependence import Dependence, carried, dependences, describe_access
from ...dialects.tile.loops import ForOp
from ...dialects.tile.memory import AccessOp, BufferOp
from ...dialects.tile.ops import CheckedIndexOp, is_pure
from ...support.ir.rewriting import ops_in, used_by, written_name
from .editing import refusal


@dataclass(frozen=True, eq=False)
class Statement:
    """A store, an inner loop or a check, with the ops of the body that compute what it uses."""

    ops: tuple[Operation, ...]
    """In program order, so the statement itself is last. Others may have some of them too."""

    @property
    def accesses(self) -> list[AccessOp]:
        """Its loads and stores, at any depth."""
        return [access for op in self.ops for access in ops_in(op, AccessOp)]

    def __str__(self) -> str:
        if isinstance(last := self.ops[-1], ForOp):
            return f"the loop '{last.label.data}'"
        return describe_access(last) if isinstance(last, AccessOp) else f"the '{last.name}'"


def statements(loop: ForOp) -> list[Statement]:
    """Those of the loop's body, in order. Its buffers, and values that nothing uses, are in none.

    It is an error if the body has an op whose effects dependences do not describe, as a barrier.
    """
    for op in loop.walk():
        if not (is_pure(op) or isinstance(op, ForOp | AccessOp | BufferOp | CheckedIndexOp)):
            reason = f"it holds a '{written_name(op)}', whose order must not change"
            raise refusal(loop, "separate the statements of", reason)
    slices: dict[Operation, set[Operation]] = {}
    for op in (op for op in loop.block.ops if not isinstance(op, BufferOp)):
        inputs = (x.owner for x in used_by(op) if isinstance(x.owner, Operation))
        slices[op] = {op}.union(*(slices[each] for each in inputs if each in slices))
    found: list[Statement] = []
    covered = set[Operation]()
    for op in reversed(slices):
        if op not in covered and not is_pure(op):
            found.insert(0, Statement(tuple(each for each in slices if each in slices[op])))
            covered |= slices[op]
    return found


def ops_of(group: Iterable[Statement], loop: ForOp) -> list[Operation]:
    """The ops of some of the loop's statements and the body's buffers that they use, in order."""
    members = list(group)
    needed = {op for statement in members for op in statement.ops}
    buffers = {access.buffer.owner for statement in members for access in statement.accesses}
    return [op for op in loop.block.ops if op in needed or op in buffers]


def statement_dependences(
    body: Sequence[Statement], loop: ForOp
) -> Iterator[tuple[Statement, Statement, Dependence]]:
    """The edges of the dependence graph: a source, another statement as the sink, and the cause.

    They include those within one iteration, whose distance in the loop is 0.
    """
    holders = defaultdict[AccessOp, list[Statement]](list)
    for statement in body:
        for access in statement.accesses:
            holders[access].append(statement)
    for dependence in chain(dependences({loop: "="}), carried(loop)):
        for source, sink in product(holders[dependence.source], holders[dependence.sink]):
            if source is not sink:
                yield source, sink, dependence
