"""Runs a program's NPU launches on the simulator."""

from collections.abc import Sequence

from ...dialects.aie.array import DeviceOp, device_of
from ...dialects.aie.sequence import SequenceOp
from ...support.devices.npu import Npu
from ...support.python.locks import new_lock
from ..runtime.frames import RunFrame
from ..runtime.plan import Step
from ..runtime.report import ArrayTime, Timing
from .simulator import Dispatch, Simulator
from .simulator.engine.events import BUSY


class NpuExecutor:
    """One simulated NPU. A design stays loaded, with its state, until another is needed."""

    def __init__(self, sequences: Sequence[SequenceOp]) -> None:
        self._sequences = sequences
        self._simulators = {d: Simulator(d) for d in dict.fromkeys(map(device_of, sequences))}
        self._unused = set(self._simulators)
        self._loaded: DeviceOp | None = None
        self._lock = new_lock()

    def run(self, steps: Sequence[Step], frame: RunFrame) -> list[Timing]:
        with self._lock:
            return [self._dispatch(step, frame) for step in steps]

    def _dispatch(self, step: Step, frame: RunFrame) -> Timing:
        sequence = self._sequences[step.kernel]
        device = device_of(sequence)
        simulator, reloads = self._simulators[device], self._loaded is not device
        if reloads and device not in self._unused:
            simulator.load()
        self._unused.discard(device)
        self._loaded = None  # After a fault the array's state is of no use.
        result = simulator.dispatch(
            sequence, [frame.arrays[slot] for slot in step.slots], frame.sizes
        )
        self._loaded = device
        configure = device.npu.timing.configure_seconds if reloads else 0.0
        parts = _parts(result, device.npu)
        return Timing(
            step.launch, result.seconds, simulated=True, configure_seconds=configure, array=parts
        )


def _parts(result: Dispatch, npu: Npu) -> ArrayTime:
    """The start of the ShimTiles' idle channels counts as part of the dispatch."""
    timing = npu.timing
    busiest = max((x.cycles.get(BUSY, 0) for x in result.units if x.kind == "core"), default=0)
    dispatch = min(timing.dispatch_seconds + timing.startup_seconds, result.seconds)
    compute = min(busiest / timing.clock_hz, result.seconds - dispatch)
    dram = result.seconds - dispatch - compute
    return ArrayTime(compute, dram, dispatch, result.assumed, npu.changes)
