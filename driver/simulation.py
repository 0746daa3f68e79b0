"""`tegula.simulate`: runs a design by itself."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from ..backends.npu.simulator import Dispatch, Simulator, Unit
from ..backends.npu.simulator.events import BUSY
from ..dialects.aie.array import BufferOp, device_of
from ..dialects.aie.attributes import Direction
from ..dialects.aie.limits import check_design
from ..dialects.aie.sequence import MemcpyOp, SequenceOp
from ..dialects.aie.symbols import Symbols
from ..passes.aie.finish import finish_design
from ..support.devices.npu import Position, changes_from
from ..support.elements import Array, empty
from ..support.errors import TegulaError, unknown
from ..support.ir_types import spec_of
from ..support.locations import error_at
from ..support.rewriting import ops_in
from ..support.signature import Port, bind_shape, check_names, conform, ports
from ..support.verifier import verify
from .sampling import random_array
from .sources import read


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

    @property
    def bound(self) -> str:
        """The resource that is busy for longest."""
        return max(self.shares, key=self.shares.__getitem__)


class Design:
    """One runtime sequence of a module, which this takes over and lowers."""

    def __init__(
        self, module: ModuleOp, sequence: str | None = None, *, is_ours: bool = False
    ) -> None:
        """If the design `is_ours`, only its limits need checking."""
        self._sequence = chosen_sequence(module, sequence)
        self.device = device_of(self._sequence)
        finish_design(self.device)
        (check_design if is_ours else verify)(self.device)
        arguments = self._sequence.block.args
        self._specs = {f"arg{argument.index}": spec_of(argument) for argument in arguments}
        self.arguments = ports(self._specs)
        symbols = Symbols(self.device)
        self._moved = {
            (f"arg{arguments.index(op.buffer)}", symbols.shim_end(op.metadata)[1])
            for op in ops_in(self._sequence, MemcpyOp)
        }

    @property
    def outputs(self) -> list[Port]:
        return [port for port in self.arguments if (port.name, Direction.S2MM) in self._moved]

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
            elif (port.name, Direction.MM2S) in self._moved:
                array[...] = random_array(spec, rng)
            else:
                array.fill(0)
        return arrays

    def run(
        self,
        inputs: Mapping[str, Any],
        *,
        timing_only: bool = False,
        seed: int = 0,
        records: bool = False,
    ) -> Simulation:
        """If it `records`, the result's units have their spans of time."""
        check_names(self.arguments, inputs)
        arrays = (
            list(map(empty, self._specs.values())) if timing_only else self._arrays(inputs, seed)
        )
        simulator = Simulator(self.device, timing_only=timing_only, records=records)
        result = simulator.dispatch(self._sequence, arrays)
        named = dict(zip(self._specs, arrays, strict=True))
        memories: dict[Position, dict[str, int]] = {}
        for number, buffer in enumerate(ops_in(self.device, BufferOp)):
            name = (
                buffer.sym_name.data
                if buffer.sym_name
                else f"{buffer.result.name_hint or 'buffer'} #{number}"
            )
            memories.setdefault(buffer.position, {})[name] = spec_of(buffer.result).nbytes
        used = {tile: sum(sizes.values()) for tile, sizes in memories.items()}
        return Simulation(
            self.device.npu.name,
            {} if timing_only else {port.name: named[port.name] for port in self.outputs},
            result.cycles,
            result.seconds,
            result.dram_bytes,
            max((size for tile, size in used.items() if tile.kind == "compute"), default=0),
            sum(size for tile, size in used.items() if tile.kind == "memory"),
            _shares(result),
            result.units,
            dict(sorted(memories.items())),
            result.multiply_adds,
        )


def _shares(result: Dispatch) -> dict[str, float]:
    def busiest(kind: str) -> float:
        return max(
            (unit.cycles.get(BUSY, 0) for unit in result.units if unit.kind == kind), default=0
        )

    cycles = {"compute": busiest("core"), "dram": result.dram_busy_cycles}
    cycles |= {"stream": busiest("channel"), "dispatch": busiest("sequence")}
    return {name: count / max(result.cycles, 1) for name, count in cycles.items()}


def chosen_sequence(module: ModuleOp, name: str | None) -> SequenceOp:
    sequences = ops_in(module, SequenceOp)
    names = [op.sym_name.data if op.sym_name else f"#{n}" for n, op in enumerate(sequences)]
    if not sequences:
        raise error_at(
            module, "there is no 'aie.device' with an 'aie.runtime_sequence' to simulate"
        )
    if name is None and len(sequences) > 1:
        choices = ", ".join(names)
        raise TegulaError(f"choose a runtime sequence, with --sequence or sequence=: {choices}")
    if name is not None and name not in names:
        raise unknown("runtime sequence", name, names)
    return sequences[0 if name is None else names.index(name)]


def changed_design(
    module: ModuleOp, sequence: str | None, file: Path | None, kernel_rate: float = 0
) -> Design:
    device = device_of(chosen_sequence(module, sequence))
    if file or kernel_rate:
        device.change(changes_from(device.device.data, file, kernel_rate, device.npu.changes))
    return Design(module, sequence)


def simulate(
    design: "str | os.PathLike[str] | ModuleOp",
    inputs: Mapping[str, Any] | None = None,
    *,
    sequence: str | None = None,
    timing_only: bool = False,
    device: "str | os.PathLike[str] | None" = None,
) -> Simulation:
    """Run a design's runtime sequence on the simulator.

    Args:
        design: The path of a file with an `aie.device`, or a module.
        inputs: Arrays for `arg0`, `arg1`, ...; seeded random values stand in for those left out.
        sequence: The name of the runtime sequence, if there are several.
        timing_only: Skip the data. The cycles are the same, and there are no outputs.
        device: A TOML file with changes to the description of the design's NPU.
    """
    return changed_design(read(design), sequence, Path(device) if device else None).run(
        {} if inputs is None else inputs, timing_only=timing_only
    )
