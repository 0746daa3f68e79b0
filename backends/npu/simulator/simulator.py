"""Dispatches runtime sequences to the array, and loads the designs that they ask for."""

import functools
import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from xdsl.ir import Operation, SSAValue

from ....dialects.aie.array import DeviceOp
from ....dialects.aie.reconfiguration import DesignLoad, commands_of, name_of, windows_of
from ....dialects.aie.sequence import SequenceOp
from ....dialects.aie.sequence_walk import SequenceWalk
from ....dialects.aie.windows import window_spec
from ....support.errors import DesignFault
from ....support.ir.ir_types import is_buffer
from ....support.sizes import evaluated
from ....support.tensors.elements import Array
from .accounts import account, end_dispatch, fifos_by_channel
from .compute.functions import Functions
from .critical_path import PathReader
from .deadlock import deadlock, is_stuck, leftovers, waits_from
from .dispatches import Dispatch, joined
from .engine.events import RECONFIGURATION, Engine, fault
from .engine.hazards import located
from .engine.memory import Memory, MemRefView
from .machine import NpuMachine
from .movement.wiring import most_processes
from .phases import PhaseLog
from .sequence.commands import CommandProcessor
from .sequence.loads import LoadHistory, opening_load
from .sequence.retention import RetainedMemory
from .settings import Settings


class Simulator:
    """Designs whose FIFOs have been lowered. Its `hazards` are those since `device` was loaded."""

    def __init__(self, device: DeviceOp, settings: Settings | None = None) -> None:
        self._device, self._npu, self._settings = device, device.npu, settings or Settings()
        self._functions = dict[DeviceOp, Functions]()
        self._fifos = functools.cache(fifos_by_channel)
        self.load()

    def load(self) -> None:
        """Put the array in the state that the driver's loading of the design leaves it in."""
        self._engine = engine = Engine(self._settings, most_processes(self._npu))
        self.hazards = engine.hazards
        self.journal = engine.monitor and engine.monitor.journal
        self._history, self._retained = LoadHistory(self._device), RetainedMemory(self._npu)
        self._opening: DesignLoad | None = None
        self._start, self._walk = 0.0, SequenceWalk()
        self._buffers: list[Memory] = []
        self._parts: list[Dispatch] = []
        """The accounts of this dispatch until each of its loads."""
        self._install(self._device)

    def _install(self, design: DeviceOp) -> None:
        if design not in self._functions:
            self._functions[design] = Functions(design, self._settings)
        self._machine = NpuMachine(design, self._engine, self._functions[design])
        self._commands = CommandProcessor(self._machine)
        self._functions[design].read_register = self._commands.space.read_for_core
        self._phases = PhaseLog(self._engine, self._functions[design].log)
        self._engine.on_written = self._phases.note_written

    @property
    def design(self) -> DeviceOp:
        """The one that is loaded."""
        return self._history.design

    def close(self) -> None:
        """Ends the processes in which C++ kernels run."""
        for functions in self._functions.values():
            functions.close()

    def leftovers(self) -> list[str]:
        """What the next dispatch would find otherwise than the first did."""
        name, found = f"@{name_of(self.design)}", leftovers(self._machine)
        if self._opening is None:
            return found if self.design is self._device else [f"{name} is still loaded", *found]
        if self._history.skips(self._opening):
            return [located(self._opening, f"{name} is still loaded, so this is skipped"), *found]
        return []

    def dispatch(
        self, sequence: SequenceOp, arrays: Sequence[Array], sizes: Mapping[str, int] | None = None
    ) -> Dispatch:
        """Run `sequence` on contiguous `arrays`, of which it overwrites the outputs.

        `sizes` has the values of the names in those that it takes.
        """
        engine, timing, history = self._engine, self._npu.timing, self._history
        views, commands = self._views(sequence, arrays), commands_of(sequence)
        self._walk = SequenceWalk()
        if sequence.sizes:
            for argument, size in zip(sequence.integers, sequence.sizes, strict=True):
                self._walk.give(argument, evaluated(size, sizes or {}))
            commands = self._walk.commands(commands)
        self._opening = opening_load(commands_of(sequence))
        if self._opening and history.latest is None:
            self._vacate()
        self._start, self._parts = engine.now, []
        deadline = engine.now + timing.watchdog_seconds * timing.clock_hz
        try:
            while True:
                self._machine.values.update(views)
                self._run(sequence, history.until_due(commands), deadline)
                if history.due is None:
                    break
                # A small design may load much faster, so the watchdog leaves this time out.
                deadline += self._reconfigure(history.due)
        except DesignFault as error:
            error.notes = (*error.notes, *history.notes)
            raise
        self._commands.queues.check_all_done()
        return self.account()

    def _views(self, sequence: SequenceOp, arrays: Sequence[Array]) -> dict[SSAValue, MemRefView]:
        views: dict[SSAValue, MemRefView] = {
            x: MemRefView.of(f"arg{x.index}", array)
            for x, array in zip(filter(is_buffer, sequence.block.args), arrays, strict=True)
        }
        self._buffers = [view.memory for view in views.values()]
        for value, (argument, start) in windows_of(sequence).items():
            if value is not argument:
                views[value] = MemRefView(views[argument].memory, window_spec(value), start)
        return views

    def _vacate(self) -> None:
        """A sequence that begins with a load needs no design from the driver, so none has run."""
        empty = DeviceOp(self._device.device.data)
        empty.change(self._npu.changes)
        self._engine.reset()
        self._install(empty)

    def _run(self, sequence: SequenceOp, commands: Iterator[Operation], deadline: float) -> None:
        engine, machine, process = self._engine, self._machine, self._commands.process
        engine.progress()
        machine.dram.bytes_moved = machine.dram.busy_cycles = 0
        if is_dispatch := not self._parts:
            commands = self._once_dispatched(commands)
        self._commands.start(sequence, commands, self._walk, is_dispatch=is_dispatch)
        with np.errstate(all="ignore"):
            within_limits = engine.run(process, deadline, lambda: is_stuck(engine.processes))
        for core in machine.cores:
            core.flush()
        if engine.now > deadline:
            limit = f"{self._npu.timing.watchdog_seconds:g} s of simulated time"
            raise fault(sequence, f"this run takes over {limit}, so the driver's watchdog kills it")
        if not within_limits:
            idling = f"{engine.idling} without a command or a finite task's DRAM transfer"
            message = f"the design does not seem to end: it has taken {idling}"
            raise fault(sequence, message, waits_from(process)[0])
        if not process.finished:
            raise deadlock(process, machine.locks)

    def _once_dispatched(self, commands: Iterator[Operation]) -> Iterator[Operation]:
        end_dispatch(self._engine.processes)
        yield from commands

    def _reconfigure(self, load: DesignLoad) -> float:
        """Whatever is under way stops where it is. Gives the cycles that this takes."""
        engine, timing, sequence = self._engine, self._npu.timing, self._commands.process
        reset = located(load, "the array is reset here; await the transfer first")
        self._commands.queues.check_none_in_flight("another design is loaded", [reset])
        self._retained.save(self._machine, self._commands.space.contents, sequence)
        for process in engine.processes:
            process.enter(RECONFIGURATION if process is sequence else "idle")
        engine.now += (cycles := timing.configure_seconds * timing.clock_hz)
        engine.step = engine.now, (sequence, RECONFIGURATION), engine.step
        self._parts.append(self._account_part())
        engine.reset()
        self._history.record(load)
        self._install(load.design)
        self._retained.restore(self._machine, self._commands.space.contents, load)
        return cycles

    def account(self) -> Dispatch:
        """Of the latest dispatch, as far as it got. Ask for it once, after a fault."""
        return joined([*self._parts, self._account_part()])

    def _account_part(self) -> Dispatch:
        engine, dram, design = self._engine, self._machine.dram, self._machine.device
        cycles = math.ceil(engine.now - self._start)
        reader = PathReader(self._start, self._fifos(design))
        is_aborted = not self._commands.process.finished
        path = reader.path_to(engine.step, self._machine.locks)
        phases = self._phases.take(reader, path.stretches)
        return Dispatch(
            cycles,
            cycles / self._npu.timing.clock_hz,
            dram.bytes_moved,
            dram.busy_cycles,
            [account(process, reader, is_aborted=is_aborted) for process in engine.processes],
            self._functions[design].log.take_multiply_adds(),
            phases,
            self._buffers,
            path,
        )
