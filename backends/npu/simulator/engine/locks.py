"""The locks that processes meet at."""

from collections import deque
from collections.abc import Sequence

from xdsl.ir import Operation

from .....dialects.aie.resources import FIFO_ROLE, FifoRole, LockOp
from .....support.ir.records import get_record
from .events import Process, fault, wake_all
from .hazards import located
from .ordering import Clock


class Lock:
    """With a monitor, whoever takes a count learns what was known to the one who released it."""

    def __init__(self, op: LockOp, limit: int) -> None:
        self.op, self.value, self._limit = op, op.initial, limit
        self.role = role = get_record(op, FIFO_ROLE, FifoRole)
        if role:
            self.cause = f"{'room' if role.counts == 'free' else 'data'} in @{role.fifo}"
        else:
            self.cause = f"lock {op.sym_name.data}" if op.sym_name else op.title
        self.releasers: list[Process] = []
        self.waiters: list[Process] = []
        self.released = 0
        """In all."""
        self._clocks = deque[Clock | None]([None] * self.value)
        self._latest: Clock | None = None
        self._counted: dict[Process, tuple[int, Operation]] = {}
        """Who took or released counts in this dispatch: the stamp and op of the last time."""
        self._overwrite: tuple[Process, int, Operation] | None = None
        """The last `set`."""

    def take(self, amount: int, process: Process) -> None:
        self.value -= amount
        if monitor := process.engine.monitor:
            for _ in range(amount):
                monitor.learn(process, self._clocks.popleft())
            self._counted[process] = monitor.stamp(process), self.op

    def observe(self, process: Process) -> None:
        """Having waited for an exact value."""
        if monitor := process.engine.monitor:
            for clock in (*self._clocks, self._latest):
                monitor.learn(process, clock)

    def release(self, amount: int, op: Operation, process: Process) -> None:
        if amount and (monitor := process.engine.monitor):
            self._counted[process] = monitor.stamp(process), op
            if self._overwrite:
                setter, stamp, overwrite = self._overwrite
                if not monitor.knows(process, setter, stamp):
                    self._race(setter, overwrite, process)
        self._add(amount, op, process)

    def _add(self, amount: int, op: Operation, process: Process) -> None:
        if not 0 <= amount <= self._limit - self.value:
            problem = f"it is at {self.value} and holds at most {self._limit}"
            raise fault(op, f"releasing {amount} overflows {self.op.title}: {problem}")
        self.value += amount
        self.released += amount
        if monitor := process.engine.monitor:
            self._latest = monitor.signal(process)
            self._clocks += [self._latest] * amount
        if self.waiters:
            wake_all(self.waiters)

    def set(self, value: int, op: Operation, process: Process) -> None:
        """This overwrites the count, so it races with any change that is not in order with it."""
        if monitor := process.engine.monitor:
            for other, (stamp, _) in self._counted.items():
                if not monitor.knows(process, other, stamp):
                    self._race(process, op, other)
            self._overwrite = process, monitor.stamp(process), op
        self.value = 0
        self._clocks.clear()
        self._add(value, op, process)

    def settle(self) -> None:
        """A dispatch takes so long that the changes until now come before any that it makes."""
        self._counted.clear()

    def _race(self, setter: Process, op: Operation, other: Process) -> None:
        message = f"{setter.title} sets {self.op.title} without a token or lock that orders it"
        note = f"{other.title} changes its count too, and timing decides whether that is lost"
        setter.engine.hazards.report("race", op, message, [located(self._counted[other][1], note)])

    def explain(self) -> tuple[str, Sequence[Process]]:
        nobody = "" if self.releasers else ", and which nothing releases"
        what = f"{self.op.title}, which is at {self.value}{nobody}"
        if role := self.role:
            wanted = "room in" if role.counts == "free" else "an object of"
            what = f"{wanted} FIFO @{role.fifo}: {what}"
        return what, self.releasers
