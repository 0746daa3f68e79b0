"""Dispatches runtime sequences to a loaded design, and accounts for their time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ....dialects.aie.array import DeviceOp
from ....dialects.aie.sequence import SequenceOp
from ....support.ir.ir_types import is_buffer
from ....support.tensors.elements import Array
from .accounts import Unit, account, fifos_by_channel
from .commands import CommandProcessor
from .critical_path import CriticalPath, PathReader
from .deadlock import deadlock, leftovers, waits_from
from .events import Engine, fault
from .functions import Functions
from .machine import NpuMachine
from .memory import Memory, MemRefView
from .settings import Settings
from .wiring import most_processes


@dataclass(frozen=True)
class Dispatch:
    """One run of a runtime sequence. The times are simulated, and include the host's dispatch."""

    cycles: int
    seconds: float
    dram_bytes: int
    dram_busy_cycles: float
    units: list[Unit]
    multiply_adds: dict[str, int]
    assumed: tuple[str, ...]
    """The kinds of the cores' work whose cycles no measurement backs."""
    backed_cycles: dict[str, float]
    """By the name of the core, the cycles of its other calls."""
    buffers: list[Memory]
    """Those of the sequence's arguments."""
    path: CriticalPath


class Simulator:
    """A design whose FIFOs have been lowered. Its `hazards` are those since it was loaded."""

    def __init__(self, device: DeviceOp, settings: Settings | None = None) -> None:
        self._device, self._settings = device, settings or Settings()
        self._functions = Functions(device, self._settings)
        self._fifos = fifos_by_channel(device)
        self.load()

    def load(self) -> None:
        """Put the array in the state that loading the design leaves it in."""
        engine = Engine(self._settings, most_processes(self._device.npu))
        self._machine = NpuMachine(self._device, engine, self._functions)
        self._commands = CommandProcessor(self._machine)
        self.hazards = engine.hazards
        self.journal = engine.monitor and engine.monitor.journal
        self._start = 0.0
        self._buffers: list[Memory] = []

    def close(self) -> None:
        """Ends the processes in which C++ kernels run."""
        self._functions.close()

    def leftovers(self) -> list[str]:
        """What the next dispatch would find otherwise than the first did."""
        return leftovers(self._machine)

    def dispatch(self, sequence: SequenceOp, arrays: Sequence[Array]) -> Dispatch:
        """Run `sequence` on contiguous `arrays`, of which it overwrites the outputs."""
        machine, arguments = self._machine, filter(is_buffer, sequence.block.args)
        engine, dram, timing = machine.engine, machine.dram, machine.npu.timing
        views = {
            x: MemRefView.of(f"arg{x.index}", array)
            for x, array in zip(arguments, arrays, strict=True)
        }
        machine.values.update(views.items())
        self._start = start = engine.now
        self._buffers = [view.memory for view in views.values()]
        engine.progress()
        dram.bytes_moved = dram.busy_cycles = 0
        deadline = start + timing.watchdog_seconds * timing.clock_hz
        process = self._commands.process
        self._commands.dispatch(sequence)
        with np.errstate(all="ignore"):
            within_limits = engine.run(process, deadline)
        for core in machine.cores:
            core.flush()
        if engine.now > deadline:
            limit = f"{timing.watchdog_seconds:g} s of simulated time"
            raise fault(sequence, f"this run takes over {limit}, so the driver's watchdog kills it")
        if not within_limits:
            idling = f"{engine.idling} without a command or a finite task's DRAM transfer"
            message = f"the design does not seem to end: it has taken {idling}"
            raise fault(sequence, message, waits_from(process)[0])
        if not process.finished:
            raise deadlock(process, machine.locks)
        return self.account()

    def account(self) -> Dispatch:
        """Of the latest dispatch, as far as it got. Ask for it once, after a fault."""
        engine, dram, timing = self._machine.engine, self._machine.dram, self._machine.npu.timing
        cycles = math.ceil(engine.now - self._start)
        reader, is_aborted = (
            PathReader(self._start, self._fifos),
            not self._commands.process.finished,
        )
        return Dispatch(
            cycles,
            cycles / timing.clock_hz,
            dram.bytes_moved,
            dram.busy_cycles,
            [account(process, reader, is_aborted=is_aborted) for process in engine.processes],
            *self._functions.take_work(),
            self._buffers,
            reader.path_to(engine.step),
        )
