"""What comes of simulating a design."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ...backends.npu.simulator import Dispatch, Unit
from ...backends.npu.simulator.engine.events import BUSY, COMPUTE, DRAM_TIME, STREAM
from ...backends.npu.simulator.engine.hazards import Hazard
from ...dialects.aie.array import DeviceOp
from ...dialects.aie.resources import BufferOp
from ...support.devices.npu import Position
from ...support.errors import DesignFault
from ...support.ir.ir_types import spec_of
from ...support.ir.rewriting import ops_in
from ...support.tensors.elements import Array
from .backing import Backing
from .blame import Blame
from .origins import Origins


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
    """Of the time, how much `compute`, `dram`, the busiest `stream` and `dispatch` are busy."""
    blame: Blame
    """The critical path: its `parts`, their `subjects`, and its `serialisations`."""
    backing: Backing
    """The parts of the time that are `backed` by measurements, and their `expected_error`."""
    units: list[Unit]
    memories: dict[Position, dict[str, int]]
    """The bytes of each buffer, by tile. Of several designs, the one that uses most of the tile."""
    multiply_adds: dict[str, int]
    """By matrix instruction."""
    program_bytes: int = 0
    """An estimate of the largest program of a core, without its external functions."""
    warnings: Sequence[Hazard] = ()
    """Each has a `kind`, a `message`, a source location as `place`, and `notes`."""
    unknown: Sequence[str] = ()
    """The outputs that depend on a stub, which `outputs` lacks."""
    inherited: Sequence[str] = ()
    """With several runs, what the second found that the first had not."""
    origins: Origins = field(default=Origins(None, {}), repr=False, compare=False)
    """:meta private:"""

    def origin_of(self, output: str, index: int) -> list[str]:
        """Lines on the transfers that brought an element of an output, last first.

        `index` counts the elements in the order of memory.
        """
        return self.origins.of(output, index)

    @property
    def bound(self) -> str:
        """The resource that takes most of the critical path."""
        return self.blame.bound


class AbortedRun(DesignFault):
    """A fault in a run. `simulation` covers the time until then, and has no outputs."""

    def __init__(
        self, message: str, place: str | None, notes: Sequence[str], simulation: Simulation
    ) -> None:
        super().__init__(message, place, notes)
        self.simulation = simulation

    def __reduce__(self) -> tuple[Any, ...]:
        """Only the fault goes to another process."""
        return DesignFault, (self.message, self.place, self.notes)


def _buffers_by_tile(device: DeviceOp) -> dict[Position, dict[str, int]]:
    memories: dict[Position, dict[str, int]] = {}
    for number, buffer in enumerate(ops_in(device, BufferOp)):
        unnamed = f"{buffer.result.name_hint or 'buffer'} #{number}"
        name = buffer.sym_name.data if buffer.sym_name else unnamed
        memories.setdefault(buffer.position, {})[name] = spec_of(buffer.result).nbytes
    return memories


def summary(
    devices: Sequence[DeviceOp],
    result: Dispatch,
    outputs: dict[str, Array],
    unknown: Sequence[str],
    *,
    is_jittered: bool = False,
) -> Simulation:
    device, tiles = devices[0], (x for each in devices for x in _buffers_by_tile(each).items())
    memories = dict(sorted(tiles, key=lambda item: sum(item[1].values())))  # The fullest stays.
    used = {tile: sum(sizes.values()) for tile, sizes in memories.items()}
    shares = _shares(result)
    blame = Blame.of(result.path, max(shares[part] for part in (COMPUTE, DRAM_TIME, STREAM)))
    npu = replace(device.npu, errors={}) if is_jittered else device.npu  # Nothing backs that time.
    whole = sum(phase.cycles for phase in result.phases) or 1
    guessed = {p: sum(x.guessed.get(p, 0) for x in result.phases) / whole for p in blame.parts}
    assumed = dict.fromkeys(kind for phase in result.phases for kind in phase.assumed)
    return Simulation(
        device.npu.name,
        outputs,
        result.cycles,
        result.seconds,
        result.dram_bytes,
        max((size for tile, size in used.items() if tile.kind == "compute"), default=0),
        sum(size for tile, size in used.items() if tile.kind == "memory"),
        shares,
        blame,
        Backing.of(npu, blame.parts, guessed, list(assumed)),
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
