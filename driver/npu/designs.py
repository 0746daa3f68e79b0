"""One runtime sequence of a design, ready to be simulated, and what comes of that."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np
from xdsl.ir import BlockArgument, Operation
from xdsl.rewriter import Rewriter

from ...backends.npu.simulator import Dispatch, Simulator, Unit
from ...backends.npu.simulator.deadlock import Deadlock
from ...backends.npu.simulator.events import BUSY
from ...backends.npu.simulator.hazards import Hazard, Hazards
from ...backends.npu.simulator.settings import Settings
from ...dialects.aie.array import DeviceOp, device_of
from ...dialects.aie.attributes import Direction
from ...dialects.aie.bd import DmaBdOp
from ...dialects.aie.limits import check_design
from ...dialects.aie.resources import BufferOp
from ...dialects.aie.sequence import MemcpyOp, SequenceOp
from ...dialects.aie.symbols import Symbols
from ...dialects.aie.tasks import Configure
from ...dialects.program.signature import Port, bind_shape, check_names, conform, ports
from ...passes.aie.finish import finish_design
from ...passes.aie.place_tiles import place_tiles
from ...passes.aie.unroll_sequence import unroll_sequence
from ...support.corrections.verifier import verify
from ...support.devices.npu import Position
from ...support.errors import DesignFault
from ...support.ir.ir_types import is_buffer, spec_of
from ...support.ir.rewriting import ops_in
from ...support.tensors.arrays import empty
from ...support.tensors.elements import Array
from ..checking.sampling import random_array
from ..registry import added_patterns
from .diagnosis import check_text, check_written, cure


@dataclass(frozen=True)
class Simulation:
    """`outputs` has the arguments that the design wrote, by the names `arg0`, `arg1`, ...

    `cycles` and `simulated_seconds` cover one dispatch of a design that is already loaded.
    `l1_bytes` is what the fullest core uses, without its stack, and `l2_bytes` all the MemTiles.
    """

    device: str
    outputs: dict[str, Array]
    cycles: int
    simulated_seconds: float
    dram_bytes: int
    l1_bytes: int
    l2_bytes: int
    shares: dict[str, float]
    """Of the time, how much `compute`, `dram`, the busiest `stream` and `dispatch` each take."""
    units: list[Unit]
    memories: dict[Position, dict[str, int]]
    """The bytes of each buffer, by tile."""
    multiply_adds: dict[str, int]
    """By matrix instruction."""
    warnings: Sequence[Hazard] = ()
    """Each has a `kind`, a `message`, a source location as `place`, and `notes`."""
    unknown: Sequence[str] = ()
    """The outputs that depend on a stub, which `outputs` lacks."""
    inherited: Sequence[str] = ()
    """With several runs, what the second found that the first had not."""

    @property
    def bound(self) -> str:
        """The resource that is busy for longest."""
        return max(self.shares, key=self.shares.__getitem__)


class Design:
    """This takes the sequence's device over, and lowers it.

    `numbers` has the integer arguments by position. If the design `is_ours`, only its limits need
    checking.
    """

    def __init__(
        self,
        sequence: SequenceOp,
        numbers: Mapping[int, int] | None = None,
        *,
        is_ours: bool = False,
    ) -> None:
        self._sequence, self.device, self._hazards = sequence, device_of(sequence), Hazards()
        for other in ops_in(self.device, SequenceOp):
            if other is not sequence:
                Rewriter.erase_op(other)
        self._written: DeviceOp | None = None
        """As it was before its FIFOs were lowered."""
        if not is_ours:
            place_tiles(self.device)
            check_text(self.device, self._hazards)
            unroll_sequence(sequence, numbers or {})
            check_design(self.device)
            self._written = self.device.clone()
        finish_design(self.device, added_patterns())
        (check_design if is_ours else verify)(self.device)
        self._specs = {f"arg{x.index}": spec_of(x) for x in sequence.block.args if is_buffer(x)}
        self.arguments = ports(self._specs)
        self._movers = {key: op for op, key in _transfers(sequence)}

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
        simulator = Simulator(self.device, settings)
        simulator.hazards.found += self._hazards.found
        result, inherited = None, list[str]()
        try:
            for number in range(1, runs + 1):
                if number > 1:
                    simulator.hazards.context = f"in run {number}, "
                    inherited = inherited if number > 2 else simulator.leftovers()
                result = self._run_once(simulator, inputs, settings, seed, result)
        except DesignFault as fault:
            notes = [*fault.notes, *(f"inherited: {line}" for line in inherited)]
            if isinstance(fault, Deadlock) and self._written:
                notes += cure(
                    self._written, fault, partial(self._rerun, inputs, settings, seed, runs)
                )
            notes += (
                line for hazard in simulator.hazards.found for line in str(hazard).splitlines()
            )
            kind = Deadlock if isinstance(fault, Deadlock) else DesignFault
            raise kind(simulator.hazards.context + fault.message, fault.place, notes) from None
        assert result is not None
        return replace(result, warnings=simulator.hazards.found, inherited=inherited)

    def _rerun(
        self, inputs: Mapping[str, Any], settings: Settings, seed: int, runs: int, device: DeviceOp
    ) -> None:
        (sequence,) = ops_in(device, SequenceOp)
        Design(sequence, is_ours=True).run(
            inputs, replace(settings, records=False), seed=seed, runs=runs
        )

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
        return _summary(self.device, result, outputs, unknown)


def _transfers(sequence: SequenceOp) -> Iterator[tuple[Operation, tuple[str, Direction]]]:
    """Each op that moves an argument, with the argument's name and the direction."""
    symbols = Symbols(device_of(sequence))
    for op in sequence.walk():
        if isinstance(op, MemcpyOp | DmaBdOp) and isinstance(op.buffer, BlockArgument):
            if isinstance(op, MemcpyOp):
                _, direction = symbols.shim_end(op.metadata)
            else:
                direction = symbols.channel_of(cast(Configure, op.parent_op())).direction
            yield op, (f"arg{op.buffer.index}", direction)


def _summary(
    device: DeviceOp, result: Dispatch, outputs: dict[str, Array], unknown: Sequence[str]
) -> Simulation:
    memories: dict[Position, dict[str, int]] = {}
    for number, buffer in enumerate(ops_in(device, BufferOp)):
        unnamed = f"{buffer.result.name_hint or 'buffer'} #{number}"
        name = buffer.sym_name.data if buffer.sym_name else unnamed
        memories.setdefault(buffer.position, {})[name] = spec_of(buffer.result).nbytes
    used = {tile: sum(sizes.values()) for tile, sizes in memories.items()}
    return Simulation(
        device.npu.name,
        outputs,
        result.cycles,
        result.seconds,
        result.dram_bytes,
        max((size for tile, size in used.items() if tile.kind == "compute"), default=0),
        sum(size for tile, size in used.items() if tile.kind == "memory"),
        _shares(result),
        result.units,
        dict(sorted(memories.items())),
        result.multiply_adds,
        unknown=unknown,
    )


def _shares(result: Dispatch) -> dict[str, float]:
    def busiest(kind: str) -> float:
        return max(
            (unit.cycles.get(BUSY, 0) for unit in result.units if unit.kind == kind), default=0
        )

    cycles = {"compute": busiest("core"), "dram": result.dram_busy_cycles}
    cycles |= {"stream": busiest("channel"), "dispatch": busiest("sequence")}
    return {name: count / max(result.cycles, 1) for name, count in cycles.items()}
