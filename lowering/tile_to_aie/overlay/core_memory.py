"""Where a kernel's buffers are in L1: in its messages' objects, or in the core's own memory."""

from collections import Counter
from collections.abc import Sequence

from xdsl.ir import SSAValue

from ....passes.task.arena_packing import pack_buffers
from ....support.ir.ir_types import spec_of
from ....support.maths.shapes import round_up
from ..dataflow import ALIGNMENT
from .copies import OverlayChannel, declaration, time_loops
from .statements import (
    CoreStatement,
    Message,
    Repeat,
    buffers_of,
    leaves,
    uses_channel,
)


def _depth(buffer: SSAValue) -> int:
    """How many loops in time are around its declaration."""
    return len(time_loops(declaration(buffer)))


class CoreMemory:
    def __init__(self, statements: Sequence[CoreStatement], *, views: bool = True) -> None:
        self._views = views
        messages = [x for x in leaves(statements) if isinstance(x, Message)]
        self._copies_of = Counter(buffer for x in messages for buffer in buffers_of(x))
        self.held: dict[Message, CoreStatement] = {}
        """The messages whose buffers are views of their one object. An input is held until after
        this statement, and a result from before it."""
        self._lives: dict[SSAValue, tuple[int, int]] = {}
        self._clock = 0
        self._visit(statements, 0)
        viewed = {buffer for message in self.held for buffer in buffers_of(message)}
        sizes = {x: round_up(spec_of(x).nbytes, ALIGNMENT) for x in self._lives if x not in viewed}
        offsets = pack_buffers((*self._lives[x], size) for x, size in sizes.items())
        self.offsets = dict(zip(sizes, offsets, strict=True))
        self.own_bytes = max((self.offsets[x] + size for x, size in sizes.items()), default=0)

    def _visit(self, body: Sequence[CoreStatement], depth: int) -> None:
        """A buffer lives from its first use to its last, among the statements of its own scope."""
        for statement in body:
            start = self._clock
            if isinstance(statement, Repeat):
                self._visit(statement.body, depth + 1)
            elif isinstance(statement, Message) and self._views:
                is_result = statement.channel is OverlayChannel.RESULT
                self._hold(statement, depth, body[::-1] if is_result else body)
            self._clock += 1
            for buffer in (x for x in buffers_of(statement) if _depth(x) <= depth):
                self._lives[buffer] = min(self._lives.get(buffer, (start,))[0], start), self._clock

    def _hold(self, message: Message, depth: int, body: Sequence[CoreStatement]) -> None:
        """`body` is in the order in which the message must come before its buffers' users."""
        buffers, at = set(buffers_of(message)), body.index(message)
        if message.objects > 1 or any(_depth(x) < depth or self._copies_of[x] > 1 for x in buffers):
            return
        users = [n for n, x in enumerate(body) if buffers.intersection(buffers_of(x))]
        between = body[at + 1 : users[-1] + 1]
        if users[0] == at and not any(uses_channel(x, message.channel) for x in between):
            self.held[message] = body[users[-1]]
