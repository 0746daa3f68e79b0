"""One runtime sequence of a design, ready to be simulated."""

import io
from collections.abc import Mapping
from contextlib import AbstractContextManager, closing, redirect_stdout
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...backends.npu.simulator import Simulator
from ...backends.npu.simulator.deadlock import Deadlock
from ...backends.npu.simulator.engine.hazards import PROGRAM_SIZE, Hazards
from ...backends.npu.simulator.sequence.queues import LUCK
from ...backends.npu.simulator.settings import Settings
from ...dialects.aie.array import DeviceOp, device_of
from ...dialects.aie.attributes import Direction
from ...dialects.aie.reconfiguration import designs_of
from ...dialects.aie.sequence import SequenceOp
from ...dialects.program.signature import Port, bind_shape, check_names, conform, ports
from ...passes.aie.costs.program_size import core_sizes
from ...support.errors import DesignFault
from ...support.ir.ir_types import is_buffer, spec_of
from ...support.tensors.arrays import empty
from ...support.tensors.elements import Array
from ..checking.sampling import random_array
from .arguments import argument_transfers
from .diagnosis import check_written, cure
from .origins import Origins
from .preparation import prepare
from .results import AbortedRun, Simulation, summary


def unprinted() -> AbstractContextManager[object]:
    """For a rerun, whose kernels have already printed what they have to say."""
    return redirect_stdout(io.StringIO())


class Design:
    """This takes over the sequence's device and those that it loads, and lowers them.

    `numbers` has the integer arguments by position, and `parameters` the scratchpad's by name. If
    the design `is_ours`, only its limits need checking.
    """

    def __init__(
        self,
        sequence: SequenceOp,
        numbers: Mapping[int, int] | None = None,
        parameters: Mapping[str, object] | None = None,
        *,
        is_ours: bool = False,
    ) -> None:
        self._sequence, self.device, self._hazards = sequence, device_of(sequence), Hazards()
        self._written = prepare(
            sequence, numbers or {}, parameters or {}, self._hazards, is_ours=is_ours
        )
        """As they were before their FIFOs were lowered."""
        self.devices = designs_of(sequence)
        self._specs = {f"arg{x.index}": spec_of(x) for x in sequence.block.args if is_buffer(x)}
        self.arguments = ports(self._specs)
        self._movers = {key: op for op, key in argument_transfers(sequence)}
        self._program_bytes = max(map(self._checked_program_bytes, self.devices))

    def _checked_program_bytes(self, device: DeviceOp) -> int:
        """Of its largest core. Too large a one is only a warning, since that is an estimate."""
        sizes, limit = core_sizes(device), device.npu.program_bytes
        if (largest := max(sizes.values(), default=0)) > limit:
            core = max(sizes, key=sizes.__getitem__)
            message = f"this core's program has an estimated {largest} bytes, but {limit} fit"
            self._hazards.report(PROGRAM_SIZE, core, message)
        return largest

    @property
    def inputs(self) -> list[str]:
        """The names of the arguments that it reads."""
        return [name for name in self._specs if (name, Direction.MM2S) in self._movers]

    @property
    def outputs(self) -> list[Port]:
        return [port for port in self.arguments if (port.name, Direction.S2MM) in self._movers]

    def _arrays(self, given: Mapping[str, Any], seed: int) -> list[Array]:
        """Arguments that are not given are random if the design reads them, and else zeros."""
        rng, arrays = np.random.default_rng(seed), list[Array]()
        for port, spec in zip(self.arguments, self._specs.values(), strict=True):
            arrays.append(array := empty(spec))
            if port.name in given:
                value = conform(port, given[port.name])
                if value.size != spec.count or 1 not in (value.ndim, spec.rank):
                    bind_shape(port, value.shape, {})
                array[...] = value.reshape(spec.shape)
            elif (port.name, Direction.MM2S) in self._movers:
                array[...] = random_array(spec, rng)
            else:
                array.fill(0)
        return arrays

    def run(
        self, inputs: Mapping[str, Any], settings: Settings, *, seed: int = 0, runs: int = 1
    ) -> Simulation:
        """The last of several runs on the same inputs. A fault has the warnings so far as notes."""
        check_names(self.arguments, inputs)
        result, needed_luck = self._dispatches(inputs, settings, seed, runs)
        if needed_luck:
            lucky = replace(settings, is_lucky=True, records=False)
            try:
                with unprinted():
                    self._dispatches(inputs, lucky, seed, runs)
            except AbortedRun as fault:
                fault.simulation = replace(result, outputs={})
                raise
        return result

    def _dispatches(
        self, inputs: Mapping[str, Any], settings: Settings, seed: int, runs: int
    ) -> tuple[Simulation, bool]:
        """The last one's result, and whether the sequence had to wait as if it were lucky."""
        result, inherited, needed_luck = None, list[str](), False
        with closing(Simulator(self.device, settings)) as simulator:
            simulator.hazards.found += self._hazards.found
            try:
                for number in range(1, runs + 1):
                    if number > 1:
                        simulator.hazards.context = f"in run {number}, "
                    if number == 2:
                        inherited = simulator.leftovers()
                    result = self._run_once(simulator, inputs, settings, seed, result)
                    needed_luck |= any(LUCK in unit.cycles for unit in result.units)
            except DesignFault as fault:
                advice = list[str]()
                if isinstance(fault, Deadlock) and self._written:
                    rerun = partial(self._rerun, inputs, settings, seed, runs, simulator.design)
                    advice = cure(self._written.copy_of(simulator.design), fault, rerun)
                raise self._aborted(simulator, fault, inherited, advice) from fault
        assert result is not None
        return replace(result, warnings=simulator.hazards.found, inherited=inherited), needed_luck

    def _aborted(
        self, simulator: Simulator, fault: DesignFault, inherited: list[str], advice: list[str]
    ) -> AbortedRun:
        hazards = simulator.hazards
        notes = [*fault.notes, *(f"inherited: {line}" for line in inherited), *advice]
        notes += (line for hazard in hazards.found for line in str(hazard).splitlines())
        so_far = summary(self.devices, simulator.account(), {}, ())
        so_far = replace(
            so_far, program_bytes=self._program_bytes, warnings=hazards.found, inherited=inherited
        )
        return AbortedRun(hazards.context + fault.message, fault.place, notes, so_far)

    def _rerun(
        self,
        inputs: Mapping[str, Any],
        settings: Settings,
        seed: int,
        runs: int,
        original: DeviceOp,
        changed: DeviceOp,
    ) -> None:
        assert self._written
        design = Design(self._written.sequence_with(original, changed), is_ours=True)
        with unprinted():
            design.run(inputs, replace(settings, records=False), seed=seed, runs=runs)

    def _run_once(
        self,
        simulator: Simulator,
        inputs: Mapping[str, Any],
        settings: Settings,
        seed: int,
        earlier: Simulation | None,
    ) -> Simulation:
        is_blank = settings.timing_only
        arrays = list(map(empty, self._specs.values())) if is_blank else self._arrays(inputs, seed)
        result = simulator.dispatch(self._sequence, arrays)
        outputs, unknown = dict[str, Array](), list[str]()
        for name, array, memory in zip(self._specs, arrays, result.buffers, strict=True):
            if is_blank or (writer := self._movers.get((name, Direction.S2MM))) is None:
                continue
            if settings.checks and (name, Direction.MM2S) not in self._movers:
                check_written(memory, writer, simulator.hazards)
            if not memory.is_known:
                unknown.append(name)
                continue
            outputs[name] = array
            if earlier and earlier.outputs.get(name, array).tobytes() != array.tobytes():
                message = f"{name} differs from that of the run before, with the same inputs"
                simulator.hazards.report("runs-differ", writer, message)
        buffers = zip(self._specs.items(), result.buffers, strict=True)
        origins = Origins(simulator.journal, {name: (x, spec) for (name, spec), x in buffers})
        is_jittered = settings.jitter is not None
        whole = summary(self.devices, result, outputs, unknown, is_jittered=is_jittered)
        return replace(whole, origins=origins, program_bytes=self._program_bytes)
