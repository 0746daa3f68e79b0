"""Which buffers of a program hold values at the same time, as in register allocation."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from xdsl.dialects import func
from xdsl.ir import Block, Operation, SSAValue

from ...dialects.task.control import IfOp, WhileOp
from ...dialects.task.exchanges import Accessing
from ...dialects.task.ops import AllocOp, CopyOp, LaunchOp, is_whole, is_writable, root_of


class Handover(NamedTuple):
    """A launch that is the last to read all of one buffer, and the first to write another."""

    launch: LaunchOp
    source: int
    destination: int


class Interference:
    """A graph on the writable buffers. Those without an edge can be one buffer.

    A pair that meets only in `handovers` can too, if those launches may run in place.
    """

    def __init__(self, function: func.FuncOp) -> None:
        self.edges = defaultdict[SSAValue, set[SSAValue]](set)
        self.handovers: list[Handover] = []
        self._first_writes = set(_first_writes(function))
        end = function.body.block.last_op
        assert end is not None
        outputs = _roots(end)
        for together in (outputs, self._live_before(function.body.block, outputs, records=True)):
            for buffer in together:
                self._separate(buffer, together)

    def _separate(self, buffer: SSAValue, others: set[SSAValue]) -> None:
        for other in others - {buffer}:
            self.edges[buffer].add(other)
            self.edges[other].add(buffer)

    def _live_before(self, block: Block, after: set[SSAValue], *, records: bool) -> set[SSAValue]:
        live = set(after)
        for op in reversed(block.ops):
            match op:
                case AllocOp():
                    live.discard(op.result)
                case IfOp():
                    ways = [self._live_before(r.block, live, records=records) for r in op.regions]
                    live = _roots(op).union(*ways)
                case WhileOp():
                    live |= _roots(op) | self._live_before(op.body.block, set(), records=False)
                    if records:
                        self._live_before(op.body.block, live, records=True)
                case _ if isinstance(op, Accessing):
                    if records:
                        self._record(op, live)
                    dead = {root_of(x) for x in op.writes if self._starts_anew(op, x)}
                    live = (live | _roots(op)) - dead | (_roots(op) & set(map(root_of, op.reads)))
                case _:
                    pass
        return live

    def _starts_anew(self, op: Accessing, buffer: SSAValue) -> bool:
        """A kernel may read its destination, or leave a part of it as it was."""
        overwrites = isinstance(op, CopyOp) and is_whole(buffer)
        return overwrites or (op, root_of(buffer)) in self._first_writes

    def _record(self, op: Accessing, live: set[SSAValue]) -> None:
        for destination, written in enumerate(op.writes, len(op.reads)):
            others = live | set(map(root_of, op.writes))
            for source, read in enumerate(op.reads):
                if not is_writable(root := root_of(read)):
                    continue
                is_clean = is_whole(read) and is_whole(written) and self._starts_anew(op, written)
                if not is_clean:
                    others.add(root)
                elif isinstance(op, LaunchOp) and root not in others:
                    self.handovers.append(Handover(op, source, destination))
            self._separate(root_of(written), others)


def _roots(op: Operation) -> set[SSAValue]:
    return set(filter(is_writable, map(root_of, op.operands)))


def _first_writes(function: func.FuncOp) -> Iterator[tuple[Operation, SSAValue]]:
    """The task before which an allocation is sure to hold nothing, where there is one."""
    seen: set[SSAValue] = set()
    for op in function.walk():
        if not op.results:
            roots = _roots(op) - seen
            seen |= roots
            yield from ((op, root) for root in roots if root.owner.parent is op.parent)
