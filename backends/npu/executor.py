"""Runs a program's NPU launches on the simulator."""

import threading
from collections.abc import Sequence

from ...dialects.aie.array import DeviceOp, device_of
from ...dialects.aie.sequence import SequenceOp
from ..runtime.plan import Frame, Step
from ..runtime.report import Timing
from .simulator import Simulator


class NpuExecutor:
    """One simulated NPU. A design stays loaded, with its state, until another is needed."""

    def __init__(self, sequences: Sequence[SequenceOp]) -> None:
        self._sequences = sequences
        self._simulators = {d: Simulator(d) for d in dict.fromkeys(map(device_of, sequences))}
        self._loaded: DeviceOp | None = None
        self._turn = threading.Lock()

    def run(self, steps: Sequence[Step], frame: Frame) -> list[Timing]:
        with self._turn:
            return [self._dispatch(step, frame) for step in steps]

    def _dispatch(self, step: Step, frame: Frame) -> Timing:
        sequence = self._sequences[step.kernel]
        device = device_of(sequence)
        simulator, reloads = self._simulators[device], self._loaded is not device
        if reloads:
            simulator.load()
        self._loaded = None  # After a fault the array's state is of no use.
        result = simulator.dispatch(sequence, [frame.arrays[slot] for slot in step.slots])
        self._loaded = device
        configure = device.npu.timing.configure_seconds * reloads
        return Timing(step.launch, result.seconds, simulated=True, configure_seconds=configure)
