"""The locks that processes meet at."""

from collections.abc import Sequence

from xdsl.ir import Operation

from .....dialects.aie.resources import FIFO_ROLE, FifoRole, LockOp
from .....support.ir.records import get_record
from .events import Engine, Process, fault, wake_all
from .lock_order import LockOrder


class Lock:
    """A semaphore. `releasers` are those who may release it, for the report of a deadlock."""

    def __init__(self, op: LockOp, limit: int, engine: Engine) -> None:
        self.op, self.value, self._limit = op, op.initial, limit
        self.role = role = get_record(op, FIFO_ROLE, FifoRole)
        if role:
            self.cause = f"{'room' if role.counts == 'free' else 'data'} in @{role.fifo}"
        else:
            self.cause = f"the lock @{op.sym_name.data}" if op.sym_name else op.title
        self.releasers: list[Process] = []
        self.waiters: list[Process] = []
        self.released = 0
        """In all."""
        monitor = engine.monitor
        self.order = monitor and LockOrder(op, monitor, engine.hazards)
        """Only a run with checks has it."""

    def take(self, amount: int, process: Process) -> None:
        self.value -= amount
        if self.order:
            self.order.take(amount, process)

    def observe(self, process: Process) -> None:
        """Having waited for an exact value."""
        if self.order:
            self.order.observe(process)

    def release(self, amount: int, op: Operation, process: Process) -> None:
        self._add(amount, op)
        if self.order:
            self.order.release(amount, op, process)
        if self.waiters:
            wake_all(self.waiters)

    def set(self, value: int, op: Operation, process: Process) -> None:
        self.value = 0
        self._add(value, op)
        if self.order:
            self.order.set(value, op, process)
        wake_all(self.waiters)

    def _add(self, amount: int, op: Operation) -> None:
        if not 0 <= amount <= self._limit - self.value:
            problem = f"it is at {self.value} and holds at most {self._limit}"
            raise fault(op, f"releasing {amount} overflows {self.op.title}: {problem}")
        self.value += amount
        self.released += amount

    def explain(self) -> tuple[str, Sequence[Process]]:
        nobody = "" if self.releasers else ", and which nothing releases"
        what = f"{self.op.title}, which is at {self.value}{nobody}"
        if role := self.role:
            wanted = "room in" if role.counts == "free" else "an object of"
            what = f"{wanted} FIFO @{role.fifo}: {what}"
        return what, self.releasers
