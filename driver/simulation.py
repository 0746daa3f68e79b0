"""`tegula.simulate`: runs a design by itself."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from ..backends.npu.simulator import Simulator
from ..dialects.aie.array import BufferOp, device_of
from ..dialects.aie.attributes import Direction
from ..dialects.aie.sequence import MemcpyOp, SequenceOp
from ..dialects.aie.symbols import Symbols
from ..passes.aie.lower_fifos import lower_fifos
from ..support.devices.npu import Position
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


class Design:
    """One runtime sequence of a module, which this takes over and lowers."""

    def __init__(self, module: ModuleOp, sequence: str | None = None) -> None:
        self._sequence = _chosen(module, sequence)
        self._device = device_of(self._sequence)
        lower_fifos(self._device)
        verify(self._device)
        arguments = self._sequence.block.args
        self._specs = {f"arg{argument.index}": spec_of(argument) for argument in arguments}
        self.arguments = ports(self._specs)
        symbols = Symbols(self._device)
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
        self, inputs: Mapping[str, Any], *, timing_only: bool = False, seed: int = 0
    ) -> Simulation:
        check_names(self.arguments, inputs)
        arrays = (
            list(map(empty, self._specs.values())) if timing_only else self._arrays(inputs, seed)
        )
        result = Simulator(self._device, timing_only=timing_only).dispatch(self._sequence, arrays)
        named = dict(zip(self._specs, arrays, strict=True))
        used: dict[Position, int] = {}
        for buffer in ops_in(self._device, BufferOp):
            used[buffer.position] = used.get(buffer.position, 0) + spec_of(buffer.result).nbytes
        return Simulation(
            self._device.npu.name,
            {} if timing_only else {port.name: named[port.name] for port in self.outputs},
            result.cycles,
            result.seconds,
            result.dram_bytes,
            max((size for tile, size in used.items() if tile.kind == "compute"), default=0),
            sum(size for tile, size in used.items() if tile.kind == "memory"),
        )


def _chosen(module: ModuleOp, name: str | None) -> SequenceOp:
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


def simulate(
    design: "str | os.PathLike[str] | ModuleOp",
    inputs: Mapping[str, Any] | None = None,
    *,
    sequence: str | None = None,
    timing_only: bool = False,
) -> Simulation:
    """Run a design's runtime sequence on the simulator.

    Args:
        design: The path of a file with an `aie.device`, or a module.
        inputs: Arrays for `arg0`, `arg1`, ...; seeded random values stand in for those left out.
        sequence: The name of the runtime sequence, if there are several.
        timing_only: Skip the data. The cycles are the same, and there are no outputs.
    """
    return Design(read(design), sequence).run(
        {} if inputs is None else inputs, timing_only=timing_only
    )
