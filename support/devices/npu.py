"""The Ryzen AI NPUs as data. The figures, and their sources, are in the TOML files beside this."""

import functools
import re
import tomllib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

from ..elements import Element
from ..errors import unknown

NPUS = ("npu1", "npu2")
WORD_BYTES = 4  # DMAs address memory, and streams carry data, in 32-bit words.

TileKind: TypeAlias = Literal["shim", "memory", "compute"]


class Position(NamedTuple):
    column: int
    row: int

    def __str__(self) -> str:
        return f"tile ({self.column}, {self.row})"

    @property
    def kind(self) -> TileKind:
        return "shim" if self.row == 0 else "memory" if self.row == 1 else "compute"


FIRST_COMPUTE_ROW = 2


@dataclass(frozen=True)
class TileLimits:
    """What one kind of tile has. `channels` counts one direction."""

    title: str
    memory_bytes: int
    stack_bytes: int
    channels: int
    bds: int
    bd_banks: int
    locks: int
    dimensions: int
    max_wrap: int
    max_step_words: int
    max_length_words: int
    max_padding: list[int]
    neighbour_channels: int

    @property
    def usable_bytes(self) -> int:
        return self.memory_bytes - self.stack_bytes


@dataclass(frozen=True)
class MatrixInstruction:
    """Multiplies an r x s by an s x t matrix and adds the product to an r x t one."""

    name: str
    input: Element
    accumulator: Element
    shape: tuple[int, int, int]
    macs_per_cycle: int


@dataclass(frozen=True)
class Timing:
    clock_hz: float
    stream_bytes_per_cycle: int
    dram_bytes_per_second: float
    dispatch_seconds: float
    configure_seconds: float
    bd_write_seconds: float
    push_seconds: float
    token_seconds: float
    word_write_seconds: float
    watchdog_seconds: float
    vector_bits: int
    loop_cycles: int


@dataclass(frozen=True)
class Npu:
    name: str
    columns: int
    compute_rows: int
    max_lock_value: int
    queue_depth: int
    max_repeat: int
    max_iteration: int
    streams_up: int
    streams_down: int
    streams_across: int
    tiles: dict[TileKind, TileLimits]
    instructions: tuple[MatrixInstruction, ...]
    timing: Timing

    @property
    def rows(self) -> int:
        return FIRST_COMPUTE_ROW + self.compute_rows

    def limits(self, tile: Position) -> TileLimits:
        return self.tiles[tile.kind]

    def instruction_for(self, input: Element) -> MatrixInstruction | None:
        return next((known for known in self.instructions if known.input == input), None)


def _table(name: str) -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text("utf-8"))


def _instruction(name: str, fields: dict[str, Any]) -> MatrixInstruction:
    types = Element.named(fields["input"]), Element.named(fields["accumulator"])
    return MatrixInstruction(name, *types, tuple(fields["shape"]), fields["macs_per_cycle"])


@functools.cache
def npu_named(name: str) -> Npu:
    """A whole device, such as `npu2`, or its first columns, such as `npu2_3col`."""
    if (part := re.fullmatch(r"(\w+)_([1-9])col", name)) and part[1] in NPUS:
        whole = npu_named(part[1])
        if int(part[2]) <= whole.columns:
            return replace(whole, name=name, columns=int(part[2]))
    if name not in NPUS:
        raise unknown("device", name, NPUS)
    own = _table(name)
    family = _table(own.pop("family"))
    tiles = {kind: TileLimits(**limits) for kind, limits in family.pop("tiles").items()}
    instructions = tuple(_instruction(*item) for item in own.pop("instructions").items())
    timing = Timing(**family.pop("timing"), **own.pop("timing"))
    return Npu(name, tiles=tiles, instructions=instructions, timing=timing, **family, **own)
