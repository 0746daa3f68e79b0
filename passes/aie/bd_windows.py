"""Puts the tasks of a runtime sequence, and the waits that they need, in order.

A channel goes round its buffer descriptors (BDs) as a window: it waits only for its oldest tasks,
and rewrites their BDs while the others run. All that those depend on was issued before, so this
cannot deadlock.

In a chain of kernels each task has a phase. It waits for the tasks of earlier phases that it
depends on through DRAM, and those that depend on nothing, such as weights, are issued first.
"""

import math
from collections import deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from xdsl.dialects import scf
from xdsl.ir import Operation, SSAValue

from ...dialects.aie.sequence import MemcpyOp, WaitOp
from ...support.ir.locations import inherit_location

_PREFETCHED_TASKS = 2  # Of each channel. More would have to wait for the end of the phase before.


@dataclass(eq=False)
class BdWindow:
    """The BDs of one channel of a ShimTile."""

    name: str
    writes: bool
    bds: range
    issued: int = 0
    pending: deque["QueuedTask"] = field(default_factory=deque["QueuedTask"])
    """The tasks that are not known to be done, oldest first."""


@dataclass(eq=False)
class QueuedTask:
    memcpy: MemcpyOp
    window: BdWindow
    bd: int
    phase: int | None
    buffer: SSAValue
    first: float = 0
    stop: float = math.inf
    """It touches no element outside these bounds."""
    condition: SSAValue | None = None
    """If it is not always issued."""
    has_fixed_token: bool = False

    @property
    def may_spare_token(self) -> bool:
        """Whether a later task's token may stand for its own. One to DRAM always issues one."""
        return self.phase is not None and not (self.window.writes or self.has_fixed_token)

    def conflicts_with(self, other: "QueuedTask") -> bool:
        """A channel runs its own tasks in order."""
        return (
            self.buffer is other.buffer
            and self.first < other.stop
            and other.first < self.stop
            and (self.window.writes or other.window.writes)
            and self.window is not other.window
        )


class TaskIssuer:
    """Without `overlap`, a round's results are awaited before the next one's inputs are set up."""

    def __init__(self, windows: Iterable[BdWindow], *, overlap: bool) -> None:
        self._windows, self._overlap = list(windows), overlap
        self._commands: list[Operation] = []
        self._phase: int | None = None
        self._earlier: list[QueuedTask] = []
        """The pending tasks of other phases than the current one."""
        self._follows_results = False

    def take(self) -> list[Operation]:
        """The commands since the last call."""
        commands, self._commands = self._commands, []
        return commands

    def issue(self, tasks: Sequence[QueuedTask]) -> None:
        """Neighbours of one phase."""
        first = _independent(tasks, self._enter(tasks[0].phase))
        for task in first:
            self._issue(task)
        others = [task for task in tasks if task not in first]
        self._await_early(others)
        for task in others:
            self._issue(task)

    def make_way(self, tasks: Sequence[QueuedTask]) -> None:
        """For those of a loop: await what they depend on, and all tasks of their channels."""
        self._enter(tasks[0].phase)
        for task in tasks:
            self._await({task.window: len(task.window.pending)})
            self._await_conflicts(task)

    def finish(self) -> None:
        self._await({window: len(window.pending) for window in self._windows})

    def _enter(self, phase: int | None) -> list[QueuedTask]:
        """Gives the pending tasks of the phase that this ends."""
        if (before := self._phase) == phase:
            return []
        self._phase, self._earlier = phase, [task for x in self._windows for task in x.pending]
        return [task for task in self._earlier if task.phase == before]

    def _issue(self, task: QueuedTask) -> None:
        window = task.window
        if self._follows_results and not window.writes and not self._overlap:
            self._await({x: len(x.pending) for x in self._windows if x.writes})
        self._follows_results = window.writes
        if task.bd in (bds := [x.bd for x in window.pending]):
            needed = bds.index(task.bd) + 1
            takes_half = all(x.may_spare_token for x in window.pending)
            self._await({window: max(needed, len(bds) // 2 + 1) if takes_half else needed})
        self._await_conflicts(task)
        window.pending.append(task)
        self._add(task.memcpy, task)

    def _await_conflicts(self, task: QueuedTask) -> None:
        latest = {x.window: x for x in self._earlier if x.conflicts_with(task)}
        self._await({window: window.pending.index(x) + 1 for window, x in latest.items()})

    def _await_early(self, tasks: Sequence[QueuedTask]) -> None:
        """All that they will wait for but each channel's last result, which comes last."""
        latest = {x.window: x for x in self._earlier if any(map(x.conflicts_with, tasks))}
        counts = {window: window.pending.index(x) + 1 for window, x in latest.items()}
        self._await({x: count - 1 if x.writes else count for x, count in counts.items()})

    def _await(self, counts: Mapping[BdWindow, int]) -> None:
        """Wait until that many of each window's oldest pending tasks are done.

        Taking a token takes time. So in a chain those that come last are taken last: the last ones
        of the results.
        """
        awaited: list[tuple[int, QueuedTask]] = []
        for window, count in counts.items():
            tasks = [window.pending.popleft() for _ in range(count)]
            for later, task in zip(reversed(range(count)), tasks, strict=True):
                if task in self._earlier:
                    self._earlier.remove(task)
                if task.may_spare_token and later and not tasks[-1].condition:
                    task.memcpy.issue_token = None
                else:
                    awaited.append((later + (not window.writes), task))
        if self._phase is not None:
            awaited.sort(key=lambda each: -each[0])
        for _, task in awaited:
            wait = WaitOp(task.window.name)
            wait.phase = task.phase
            self._add(wait, task)

    def _add(self, command: Operation, task: QueuedTask) -> None:
        if task.condition:
            command = scf.IfOp(task.condition, [], [command, scf.YieldOp()])
        inherit_location(command, task.memcpy.location)
        self._commands.append(command)


def _independent(
    tasks: Sequence[QueuedTask], running: Sequence[QueuedTask]
) -> Collection[QueuedTask]:
    """The first tasks of each channel that need not wait for those `running`."""
    first: dict[QueuedTask, None] = {}
    room = {task.window: min(_PREFETCHED_TASKS, len(task.window.bds)) for task in tasks}
    for task in tasks if running else ():
        if room[task.window] and not any(map(task.conflicts_with, running)):
            first[task] = None
            room[task.window] -= 1
        else:
            room[task.window] = 0
    return first
