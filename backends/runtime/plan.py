"""A `task` program as tables, and running it."""

import dataclasses
import functools
import queue
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Protocol, cast

from ...dialects.program.signature import Port, sizes_of
from ...support.errors import TegulaError
from ...support.maths.stream_ordering import HOST
from ...support.sizes import evaluated, is_static, typical
from ...support.sizes.evaluation import FROM_INPUTS
from ...support.sizes.guards import DEFAULT_TYPICAL, Assumptions, NeedsAnotherProgram, assuming
from ...support.tensors.arrays import address_of
from ...support.tensors.elements import Array
from .device_frames import DeviceFrame, LinkedDevice
from .device_memory import DeviceArray, DeviceMemory, Resident, on_host
from .frames import PLAIN, PlacedFrame, RunFrame, RunMode
from .placement import placements_of
from .report import ArrayLaunch, Launch, Timing
from .slots import Slot, root_slot

BIND_SIZE = "task.bind_size"
EVENTS = ("task.record", "task.wait")  # The names of the steps that only order others.


@dataclass(frozen=True)
class Step:
    """`kernel` is the executor's own number for what to run, and `slots` its arguments."""

    executor: "Executor"
    kernel: int
    slots: tuple[int, ...]
    launch: Launch
    nested: tuple["Step", ...] = ()
    """Those of a branch or a loop."""
    writes: int = 0
    """How many of the last `slots` it may write."""
    sizes: tuple[int, ...] = ()
    """The slots of the sizes that a native kernel takes after its buffers, or of one to bind."""
    phases: tuple[ArrayLaunch, ...] = ()
    """The kernels of an NPU's dispatch."""
    follows_array: bool = False
    """Whether it may read what an NPU has computed, which a timing-only run does not know."""


class Executor(Protocol):
    def run(self, steps: Sequence[Step], frame: RunFrame) -> list[Timing]:
        """Run consecutive steps, which are the same object in every run.

        Several threads may call this at once, with different frames.
        """
        ...


class Routine:
    """Steps to run in order."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self.steps = steps
        self._stages = [list(run) for _, run in groupby(steps, lambda step: step.executor)]

    def __call__(self, frame: RunFrame) -> list[Timing]:
        return [timing for steps in self._stages for timing in run_stage(steps, frame)]


def run_stage(steps: Sequence[Step], frame: RunFrame) -> list[Timing]:
    """Consecutive steps of one executor."""
    if frame.mode.timing_only:
        return [timing for step in steps for timing in _run_for_timing(step, frame)]
    return steps[0].executor.run(steps, frame)


def _run_for_timing(step: Step, frame: RunFrame) -> list[Timing]:
    """The host's kernels run on zeros in the place of the array's results, to be measured."""
    if step.phases or not step.follows_array:
        return step.executor.run([step], frame)
    if step.nested or step.launch.kernel == BIND_SIZE:
        what = "a size" if step.launch.kernel == BIND_SIZE else "which way the program goes"
        message = f"{what} depends on data from the NPU, which a timing-only run does not compute"
        raise TegulaError(message, step.launch.origin)
    start = time.perf_counter()
    try:
        return step.executor.run([step], frame)
    except TegulaError:  # Such as an index that is out of range only for want of the real data.
        return [Timing(step.launch, time.perf_counter() - start)]


def _leaves(steps: Sequence[Step]) -> Iterator[Step]:
    for step in steps:
        if step.nested:
            yield from _leaves(step.nested)
        else:
            yield step


def _launch_at(launch: Launch, value_of: Callable[[int], int]) -> Launch:
    if is_static(launch.operations, launch.bytes):
        return launch
    operations, moved = value_of(launch.operations), value_of(launch.bytes)
    return dataclasses.replace(launch, operations=operations, bytes=moved)


@dataclass
class Plan:
    slots: Sequence[Slot]
    constants: Sequence[Array]
    routine: Routine
    outputs: Sequence[int]
    poisons: bool = False
    """Fill all buffers before each run, so that an element which is never written shows."""
    assumptions: Assumptions = field(default_factory=Assumptions)

    def __post_init__(self) -> None:
        slots, steps = self.slots, list(_leaves(self.routine.steps))
        on_device = [step for step in steps if isinstance(step.executor, LinkedDevice)]
        self.device = cast(LinkedDevice, on_device[0].executor) if on_device else None
        roots = (root_slot(slots, number) for step in on_device for number in step.slots)
        self._uploaded = {int(slot.where) for slot in roots if slot.kind == "constant"}
        self._resident = {int(x.where) for x in slots if x.kind == "input" and x.device != HOST}
        bound = [str(slots[x.sizes[0]].where) for x in steps if x.launch.kernel == BIND_SIZE]
        self._placements = placements_of(slots, self.assumptions.guards, bound)
        inputs = {x.where: x.spec for x in reversed(slots) if x.kind == "input"}
        self._inputs = [Port(f"#{n}", x.shape, x.element) for n, x in sorted(inputs.items())]
        self._has_names = not all(spec.is_static for spec in inputs.values())
        if all(slot.is_static for slot in slots):
            self._placements[FROM_INPUTS].at({})  # Refuses buffers that no run could have.
        self._idle = queue.SimpleQueue[PlacedFrame]()  # So each concurrent run has its own arenas.
        returned = (root_slot(slots, number) for number in self.outputs)
        self._updated = {int(slot.where) for slot in returned if slot.kind == "input"}

    @property
    def launches(self) -> list[Launch]:
        """With their work at the typical sizes."""
        launches = (x for step in _leaves(self.routine.steps) for x in step.phases or [step.launch])
        with assuming(self.assumptions):
            return [
                _launch_at(x, typical) for x in launches if x.kernel not in (*EVENTS, BIND_SIZE)
            ]

    @property
    def arena_bytes(self) -> int:
        """At the typical sizes."""
        sizes = defaultdict(lambda: DEFAULT_TYPICAL, self.assumptions.typical)
        return sum(placement.arena_bytes(sizes) for placement in self._placements.values())

    @property
    def weight_bytes(self) -> int:
        return sum(constant.nbytes for constant in self.constants)

    def homes(self) -> dict[int, DeviceMemory]:
        """The inputs that `run_resident` takes in a device's memory, by their positions."""
        return dict.fromkeys(self._resident, self.device.memory()) if self.device else {}

    def run(
        self, inputs: Sequence[Array], mode: RunMode = PLAIN, sizes: Mapping[str, int] | None = None
    ) -> tuple[list[Array], list[Timing]]:
        """The inputs must be contiguous. Those that an output updates are overwritten.

        `sizes` are the values of the names in their shapes, if the caller has found those already.
        """
        if not self.device:
            return cast(tuple[list[Array], list[Timing]], self.run_resident(inputs, mode, sizes))
        homes = self.homes()
        placed = [homes[n].holding(x) if n in homes else x for n, x in enumerate(inputs)]
        outputs, timings = self.run_resident(placed, mode, sizes)
        return list(map(on_host, outputs)), timings

    def _frame(self) -> PlacedFrame:
        memory = self.device and self.device.memory()
        try:
            return self._idle.get_nowait()
        except queue.Empty:
            layout = self.slots, self.constants, self._placements
        return DeviceFrame(*layout, memory, self._uploaded) if memory else PlacedFrame(*layout)

    def run_resident(
        self,
        inputs: Sequence[Resident],
        mode: RunMode = PLAIN,
        sizes: Mapping[str, int] | None = None,
    ) -> tuple[list[Resident], list[Timing]]:
        """The inputs are in their `homes`, and the outputs stay where the program leaves them."""
        if sizes is None:
            sizes = sizes_of(self._inputs, cast(Sequence[Array], inputs)) if self._has_names else {}
        if self._updated:
            inputs = _safe_to_write(inputs, self._updated)
        frame = self._frame()
        frame.mode, frame.poisons = mode, self.poisons
        try:
            frame.begin(inputs, sizes)
        except Exception:
            frame.end()
            self._idle.put(frame)
            raise
        try:
            timings = self.routine(frame)  # If it fails, a stream may still be using the frame.
        except NeedsAnotherProgram as unmet:
            if self._updated:  # It is too late to start again.
                raise TegulaError(unmet.message, unmet.place, unmet.notes) from None
            raise
        outputs = list(map(frame.output, self.outputs))
        for timing in timings if frame.sizes else ():
            timing.launch = _launch_at(
                timing.launch, functools.partial(evaluated, values=frame.sizes)
            )
        frame.end()
        self._idle.put(frame)
        return outputs, timings


def _safe_to_write(inputs: Sequence[Resident], updated: Collection[int]) -> list[Resident]:
    """With a copy for each updated input that is read-only, or shares memory with another."""
    arrays = {n: x for n, x in enumerate(inputs) if not isinstance(x, DeviceArray)}
    unsafe = {n for n in updated if n in arrays and not arrays[n].flags.writeable}
    reach, furthest = 0, -1
    for address, number in sorted((address_of(x), n) for n, x in arrays.items() if x.size):
        if address < reach:
            unsafe.update(n for n in (number, furthest) if n in updated)
        if address + arrays[number].nbytes > reach:
            reach, furthest = address + arrays[number].nbytes, number
    return [arrays[n].copy() if n in unsafe else array for n, array in enumerate(inputs)]
