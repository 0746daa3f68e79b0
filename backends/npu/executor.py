"""Runs a program's NPU launches on the simulator."""

from collections.abc import Sequence

from ...dialects.aie.array import DeviceOp, device_of
from ...dialects.aie.sequence import SequenceOp
from ...support.devices.npu import Npu
from ...support.python.locks import new_lock
from ..runtime.frames import RunFrame
from ..runtime.plan import Step
from ..runtime.report import ArrayTime, Timing
from .simulator import Dispatch, Settings, Simulator
from .simulator.engine.hazards import require_harmless


class NpuExecutor:
    """One simulated NPU. A design stays loaded, with its state, until another is needed."""

    def __init__(self, sequences: Sequence[SequenceOp]) -> None:
        self._sequences = sequences
        self._simulators: dict[tuple[DeviceOp, bool, bool], Simulator] = {}
        """For each design and kind of run. One for timing only compiles no kernels."""
        self._designs: dict[str, object] = {}
        self._lock = new_lock()

    def run(self, steps: Sequence[Step], frame: RunFrame) -> list[Timing]:
        with self._lock:
            return [timing for step in steps for timing in self._dispatch(step, frame)]

    def _dispatch(self, step: Step, frame: RunFrame) -> list[Timing]:
        sequence, mode = self._sequences[step.kernel], frame.mode
        device, arrays = device_of(sequence), [frame.arrays[slot] for slot in step.slots]
        key = device, mode.timing_only, mode.strict
        designs = self._designs if mode.designs is None else mode.designs
        # After a fault the array's state is of no use, so both are put back only at the end.
        simulator = self._simulators.pop(key, None)
        reloads = designs.pop(step.launch.stream, None) is not device
        if simulator is None:
            simulator = Simulator(device, Settings(mode.timing_only, checks=mode.strict))
        elif reloads:
            simulator.load()
        result = simulator.dispatch(sequence, arrays, frame.sizes)
        require_harmless(simulator.hazards.found)
        self._simulators[key], designs[step.launch.stream] = simulator, device
        if simulator.journal:
            simulator.journal.entries.clear()
        if mode.timing_only:
            reads = step.slots[: len(step.slots) - step.writes]
            for slot in set(step.slots).difference(reads):
                frame.arrays[slot].fill(0)  # The host would be timed on stale NaNs otherwise.
        timings = _timings(step, result, device.npu)
        timings[0].configure_seconds = device.npu.timing.configure_seconds if reloads else 0.0
        return timings


def _timings(step: Step, result: Dispatch, npu: Npu) -> list[Timing]:
    """One for each phase. The first has the dispatch, and the start of the idle channels."""
    clock, last = npu.timing.clock_hz, len(step.phases) - 1
    parts = [ArrayTime(changes=npu.changes, dispatches=int(n == 0)) for n in range(last + 1)]
    left = npu.timing.dispatch_seconds + npu.timing.startup_seconds
    for account in result.phases:
        seconds = account.cycles / clock
        dispatch, left = min(left, seconds), 0
        compute = min(account.compute / clock, seconds - dispatch)
        path, guessed = (
            {part: cycles / clock for part, cycles in each.items()}
            for each in (account.path, account.guessed)
        )
        own = compute, seconds - dispatch - compute, dispatch, account.assumed, npu.changes
        parts[min(account.number, last)] += ArrayTime(*own, 0, path, guessed)
    pairs = zip(step.phases, parts, strict=True)
    return [Timing(launch, own.seconds, simulated=True, array=own) for launch, own in pairs]
