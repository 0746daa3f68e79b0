"""Which buffers of a program hold something that is still needed."""

from collections.abc import Iterator

from xdsl.dialects import func
from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import Pure

from ...dialects.task.control import IfOp, WhileOp
from ...dialects.task.exchanges import Accessing
from ...dialects.task.ops import AllocOp, CopyOp, is_whole, is_writable, root_of
from ...dialects.task.temporaries import lifetimes_in
from ...support.ir.locations import error_at
from ...support.ir.rewriting import ops_in


class Liveness:
    """Backward dataflow over a program's writable buffers, in the order of its text.

    A buffer is live if a later task, or the caller, may read what it holds. It is dead before a
    copy to all of it, and before its first write. Any other launch may keep or read a part of what
    it writes. Views count as their roots. Make a new one after adding or moving tasks.
    """

    def __init__(self, program: func.FuncOp) -> None:
        self._first_writes = set(_first_writes(program))
        self._after: dict[Operation, frozenset[SSAValue]] = {}
        self._at_start = self._live_before(program.body.block, frozenset(), records=True)

    @property
    def live_in(self) -> frozenset[SSAValue]:
        """The arguments that are updated, if their values at the start are needed."""
        return self._at_start

    def live_after(self, op: Operation) -> frozenset[SSAValue]:
        """The allocations and updated arguments that are live once `op` has run."""
        if op not in self._after:
            raise error_at(op, f"this '{op.name}' was not in the program that was analysed")
        return self._after[op]

    def is_live_after(self, buffer: SSAValue, op: Operation) -> bool:
        """Whether its root is. Constants, and inputs that no result updates, always are."""
        return root_of(buffer) in self.live_after(op) or not is_writable(root_of(buffer))

    def overwrites(self, op: Operation, buffer: SSAValue) -> bool:
        """Whether nothing that `buffer` held matters once `op`, which writes it, has begun."""
        return (isinstance(op, CopyOp) and is_whole(buffer)) or (
            (op, root_of(buffer)) in self._first_writes
        )

    def _live_before(
        self, block: Block, live: frozenset[SSAValue], *, records: bool
    ) -> frozenset[SSAValue]:
        for op in reversed(block.ops):
            if records:
                self._after[op] = live
            match op:
                case AllocOp():
                    live -= {op.result}
                case func.ReturnOp():
                    live = writable_roots(op)
                case IfOp():
                    ways = [self._live_before(r.block, live, records=records) for r in op.regions]
                    live = writable_roots(op).union(*ways)
                case WhileOp():
                    carried = self._live_before(op.body.block, frozenset(), records=False)
                    live |= writable_roots(op) | carried
                    if records:
                        self._live_before(op.body.block, live, records=True)
                case _ if isinstance(op, Accessing):
                    dead = {root_of(x) for x in op.writes if self.overwrites(op, x)}
                    roots = writable_roots(op)
                    live = (live | roots) - dead | (roots & set(map(root_of, op.reads)))
                case _:
                    live |= frozenset() if op.has_trait(Pure) else writable_roots(op)
        return live


def writable_roots(op: Operation) -> frozenset[SSAValue]:
    return frozenset(filter(is_writable, map(root_of, op.operands)))


def _first_writes(program: func.FuncOp) -> Iterator[tuple[Operation, SSAValue]]:
    """The task before which an allocation is sure to hold nothing, where there is one."""
    seen: set[SSAValue] = set()
    for op in program.walk():
        if not op.results:
            roots = writable_roots(op) - seen
            seen |= roots
            yield from ((op, root) for root in roots if root.owner.parent is op.parent)


def lifetimes(program: func.FuncOp) -> dict[AllocOp, range]:
    """For each allocation that is no output, the positions among the tasks at which it is in use.

    Two whose ranges are apart may share bytes, in whatever order the events let the streams run.
    """
    block = program.body.block
    assert block.last_op is not None
    outputs = {root_of(buffer).owner for buffer in block.last_op.operands}
    return lifetimes_in(block, [[op for op in ops_in(block, AllocOp) if op not in outputs]])
