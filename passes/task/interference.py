"""Which buffers of a program hold values at the same time, as in register allocation."""

from collections import defaultdict
from collections.abc import Set
from typing import NamedTuple

from xdsl.dialects import func
from xdsl.ir import SSAValue

from ...dialects.task.exchanges import Accessing
from ...dialects.task.ops import LaunchOp, is_whole, is_writable, root_of
from .liveness import Liveness, writable_roots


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
        liveness, end = Liveness(function), function.body.block.last_op
        assert end is not None
        for op in reversed(list(function.walk())):
            if isinstance(op, Accessing):
                self._record(op, liveness)
        for together in (writable_roots(end), liveness.live_in):
            for buffer in together:
                self._separate(buffer, together)

    def _separate(self, buffer: SSAValue, others: Set[SSAValue]) -> None:
        for other in others - {buffer}:
            self.edges[buffer].add(other)
            self.edges[other].add(buffer)

    def _record(self, op: Accessing, liveness: Liveness) -> None:
        live = set(liveness.live_after(op))
        for destination, written in enumerate(op.writes, len(op.reads)):
            others = live | set(map(root_of, op.writes))
            for source, read in enumerate(op.reads):
                if not is_writable(root := root_of(read)):
                    continue
                is_clean = is_whole(read) and is_whole(written) and liveness.overwrites(op, written)
                if not is_clean:
                    others.add(root)
                elif isinstance(op, LaunchOp) and root not in others:
                    self.handovers.append(Handover(op, source, destination))
            self._separate(root_of(written), others)
