"""The channels' task queues, as the runtime sequence fills them.

Where the hardware would lose a task or a BD unless a transfer is quick enough, the sequence waits
as if it had been, and a warning says so. If that wait cannot end, no timing saves the design. Nor
does any within the range of jitter, if even the luckiest of those has to wait.
"""

from collections import defaultdict, deque
from collections.abc import Sequence

from xdsl.ir import Operation

from .....dialects.aie.flows import ChannelId
from .....support.errors import DesignFault
from .....support.units import counted
from ..engine.events import Activity, Process, fault
from ..engine.hazards import TOKENS_UNUSED, located
from ..movement.dma import Channel, DmaTask
from ..movement.slots import BdSlot
from ..movement.wiring import Wiring

LUCK = "luck"


def _token_balance(channel: Channel) -> str:
    tokens = channel.tokens
    awaited = f"only {tokens.awaited}" if tokens.awaited else "none"
    issued = counted(tokens.promised, "token")
    return f"{channel.id} is to issue {issued}, of which the sequence awaits {awaited}"


class AssumedWait:
    """A wait for a channel that the hardware does not do. `loss` is the fault if it never ends."""

    cause = LUCK

    def __init__(self, channel: Channel, loss: DesignFault) -> None:
        self.loss, self._channel = loss, channel
        self.waiters: list[Process] = channel.watchers

    def explain(self) -> tuple[str, Sequence[Process]]:
        return f"{self._channel.id} to get on", [self._channel]


class TaskQueues:
    """`process` is the one that pushes."""

    def __init__(self, wiring: Wiring, process: Process) -> None:
        self._wiring, self._npu = wiring, wiring.npu
        self._process, self._engine = process, process.engine
        self._users: dict[BdSlot, tuple[Channel, DmaTask]] = {}
        """The task that each BD was last started in."""
        self._unsettled = defaultdict[Channel, deque[DmaTask]](deque)
        """The tasks that the sequence does not know to be done."""
        self._last_with_token: dict[Channel, DmaTask] = {}

    def _is_settled(self, channel: Channel, task: DmaTask) -> bool:
        """Without a monitor, a task that is done counts as known to be."""
        monitor = self._engine.monitor
        if task.end is None or monitor is None:
            return task.end is not None
        return monitor.knows(self._process, channel, task.end)

    def rewrite(self, slot: BdSlot, channel: ChannelId, op: Operation) -> Activity:
        if slot not in self._users or self._is_settled(*self._users[slot]):
            return
        theirs, task = self._users[slot]
        bd = f"BD {slot[1]} of {slot[0]}"
        what = "is rewritten" if theirs.id == channel else "has two owners: it is rewritten"
        started = f"it was started here, on {theirs.id}, and nothing has awaited that"
        notes = [located(task.op, started)]
        if 0 < theirs.tokens.awaited < theirs.tokens.promised:
            notes.append(f"a wait takes only one token, and so far {_token_balance(theirs)}")
        message = f"{bd} {what} while it may still be queued or running"
        self._engine.hazards.report("bd-rewritten", op, message, notes)
        while task.loads_left:
            loss = fault(op, f"{bd} {what} while a task that has yet to load it is queued", notes)
            # How soon a channel loads the BD of the task that it is starting is not known.
            is_starting = theirs.tasks[0] is task
            yield from self._hope(theirs, loss, op, is_certain=not is_starting)

    def _hope(
        self, channel: Channel, loss: DesignFault, op: Operation, *, is_certain: bool
    ) -> Activity:
        """Wait for the channel to get on, unless this run is already as lucky as can be."""
        if is_certain and self._engine.settings.is_lucky:
            notes = [*loss.notes, "it is so with any timing within the range of --jitter"]
            raise fault(op, loss.message, notes)
        yield AssumedWait(channel, loss), op

    def push(self, id: ChannelId, task: DmaTask) -> Activity:
        channel, depth = self._wiring.channel(id), self._npu.queue_depth
        unsettled = self._unsettled[channel]
        while unsettled and self._is_settled(channel, unsettled[0]):
            unsettled.popleft()
        if len(unsettled) > depth:
            queue = f"the task queue of {id} may be full: it runs one task and queues {depth}"
            notes = [
                f"{len(unsettled)} have not been awaited, and a push too many is dropped silently"
            ]
            self._engine.hazards.report("queue-full", task.op, queue, notes)
        while len(channel.tasks) > depth:
            queue = f"{id} is running one task and has {depth} queued"
            loss = fault(task.op, f"{queue}, so the hardware would drop this one silently")
            yield from self._hope(channel, loss, task.op, is_certain=True)
        unsettled.append(task)
        if task.issues_token:
            self._last_with_token[channel] = task
        self._users.update(((id.tile, bd.id), (channel, task)) for bd in task.bds)
        if id.reaches_dram:
            task.on_end = self._wiring.dram.expect(id, [bd.access for bd in task.bds])
        if monitor := self._engine.monitor:
            task.clock = monitor.signal(self._process)
        channel.push(task)

    def reset(self, id: ChannelId) -> bool:
        """Drop the channel's tasks. False if one of them is moving words."""
        channel = self._wiring.channel(id)
        dropped = list(channel.tasks)
        if not channel.reset():
            return False
        channel.tokens.promised -= sum(task.issues_token for task in dropped)
        self._unsettled.pop(channel, None)
        self._users = {slot: user for slot, user in self._users.items() if user[1] not in dropped}
        return True

    def check_all_done(self) -> None:
        """The host takes its buffers back as soon as the sequence ends."""
        for channel, task in self._last_with_token.items():
            tokens = channel.tokens
            if tokens.promised and not tokens.awaited:
                self._engine.hazards.report(TOKENS_UNUSED, task.op, _token_balance(channel))
            elif tokens.promised > tokens.awaited:
                note = "a later wait, also in the next run, takes such a token and ends too soon"
                self._engine.hazards.report("tokens-left", task.op, _token_balance(channel), [note])
        self._last_with_token.clear()
        for channel in self._wiring.channels.values():
            channel.tokens.promised = channel.tokens.awaited = 0
        self.check_none_in_flight("the sequence ends")

    def check_none_in_flight(self, when: str, notes: Sequence[str] = ()) -> None:
        for channel, tasks in self._unsettled.items():
            late = [task for task in tasks if not self._is_settled(channel, task)]
            if late and channel.id.reaches_dram:
                state = "is still" if late[-1].end is None else "is not awaited, so it may be"
                message = f"this transfer on {channel.id} {state} in flight when {when}"
                self._engine.hazards.report("in-flight", late[-1].op, message, notes)
