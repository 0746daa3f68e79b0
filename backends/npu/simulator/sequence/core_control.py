"""A core's control register, which stops it, lets it go on, and takes it back to its start."""

from collections.abc import Sequence

from xdsl.ir import Operation

from .....support.errors import TegulaError
from ..compute.cores import Core
from ..engine.events import Activity, Process, wake
from ..engine.locks import Lock
from ..engine.ordering import Clock


class CoreControl:
    """As a condition, it is the wait of a core that is disabled or in reset."""

    cause = "disabled"

    def __init__(self, core: Core) -> None:
        self._core, self._process = core, core.process
        self._enable, self.is_in_reset = True, False
        self._clock: Clock | None = None
        """What was known to the one who last wrote the register."""
        self.waiters: list[Process] = []

    @property
    def is_enabled(self) -> bool:
        """A core disables itself when it ends."""
        return self._enable and not self._process.finished

    def explain(self) -> tuple[str, Sequence[Process]]:
        return "the end of its reset" if self.is_in_reset else "a write that enables it", []

    def write(self, op: Operation, writer: Process, *, enable: int, reset: int) -> None:
        process = self._process
        if reset and not self.is_in_reset:
            self._stop(op, writer, "reset")
            self._restart(op)
        elif self.is_enabled and not enable and not self.is_in_reset:
            self._stop(op, writer, "disabled")
            process.activity = self._once_enabled(process.activity, op)
        self._enable, self.is_in_reset = bool(enable), bool(reset)
        if monitor := writer.engine.monitor:
            self._clock = monitor.signal(writer)
        wake(self)

    def _stop(self, op: Operation, writer: Process, how: str) -> None:
        process = self._process
        self._core.flush()
        if monitor := writer.engine.monitor:
            monitor.learn(writer, monitor.signal(process))
        if not process.finished and process.waiting is None:
            message = f"{process.title} is {how} while it runs, and timing decides how far it got"
            writer.engine.hazards.report("race", op, message)

    def _restart(self, op: Operation) -> None:
        process, activity = self._process, self._once_enabled(self._core.program(), op)
        if process.waiting:
            if not isinstance(condition := process.waiting[0], Lock | CoreControl):
                raise TegulaError(f"resets {process.title} at a port, which is not modelled")
            condition.waiters.remove(process)
        if process.finished or process.waiting:
            process.start(activity)
        else:  # Its next step is already on the clock.
            process.activity = activity

    def _once_enabled(self, activity: Activity, op: Operation) -> Activity:
        while self.is_in_reset or not self._enable:
            yield self, op
        if monitor := self._process.engine.monitor:
            monitor.learn(self._process, self._clock)
        yield from activity
