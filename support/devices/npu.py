"""The Ryzen AI NPUs as data. The figures, and their sources, are in the TOML files beside this."""

import functools
import json
import re
import tomllib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias, cast

from ..errors import TegulaError, unknown
from ..storage.files import decode, read_bytes
from ..tensors.elements import Element

NPUS = ("npu1", "npu2")
WORD_BYTES = 4  # DMAs address memory, and streams carry data, in 32-bit words.
_BD_WORDS = 8
_MOST_DISPATCH_US = 1e6
_LARGEST = {"columns": 32, "compute_rows": 8, "shape": 32, "memory_bytes": 1 << 26, "bds": 1024}

TileKind: TypeAlias = Literal["shim", "memory", "compute"]


class Position(NamedTuple):
    """Where a tile is in the array."""

    column: int
    row: int

    def __str__(self) -> str:
        return f"tile ({self.column}, {self.row})"

    @property
    def kind(self) -> TileKind:
        """`"shim"` in row 0, `"memory"` in row 1, and `"compute"` above."""
        return "shim" if self.row == 0 else "memory" if self.row == 1 else "compute"


FIRST_COMPUTE_ROW = 2


@dataclass(frozen=True)
class TileLimits:
    """What one kind of tile has. `channels` counts one direction."""

    title: str
    memory_bytes: int
    memory_banks: int
    alignment_bytes: int
    """Of a buffer's address, for the widest load."""
    stack_bytes: int
    channels: int
    bds: int
    bd_banks: int
    """The equal sets into which its BDs are divided. Channels take turns among them."""
    locks: int
    dimensions: int
    """Of a BD's access pattern."""
    max_wrap: int
    """The greatest size of an inner dimension."""
    max_step_words: int
    max_length_words: int
    max_padding: list[int]
    neighbour_channels: int
    """How many of its first channels also reach the memory of the tiles east and west."""

    @property
    def usable_bytes(self) -> int:
        """Its memory, less the default stack."""
        return self.memory_bytes - self.stack_bytes


@dataclass(frozen=True)
class MatrixInstruction:
    """Multiplies an r x s by an s x t matrix and adds the product to an r x t one."""

    name: str
    input: Element
    accumulator: Element
    shape: tuple[int, int, int]
    macs_per_cycle: float
    output_cycles: float
    """For each sum, whenever it is brought into the accumulators and put back."""

    @property
    def is_bfp16(self) -> bool:
        """Whether it rounds its bf16 factors to blocks with one exponent first."""
        return self.name.endswith("bfp16")


def listed_name(instruction: str) -> str:
    """As a device's file has it. Its instruction for bytes takes them with or without a sign."""
    return "mac.i8" if instruction in ("mac.ui8", "mac.ui8.i8", "mac.i8.ui8") else instruction


@dataclass(frozen=True)
class NpuTiming:
    clock_hz: float
    stream_bytes_per_cycle: int
    output_byte_cycles: float
    """What `output_cycles` grows by for each byte that a sum has in memory."""
    kernel_rate: float
    dram_bytes_per_second: float
    """In one direction."""
    dram_burst_bytes: int
    dram_run_seconds: float
    """The least time for a contiguous run, however short it is."""
    dram_write_share: float
    """How much of a write's time holds up reads, and of a read's time writes."""
    dram_page_bytes: int
    """Runs whose stride is a multiple of this fall into the same banks."""
    dram_interleave_bytes: int
    """How much of a run lies in one bank."""
    dram_bank_bytes_per_second: float
    dram_latency_seconds: float
    """From the start of a task that reads DRAM to its first word."""
    dram_write_latency_seconds: float
    """The same for a task that writes."""
    shim_bytes_per_second: float
    """For all of one ShimTile's channels of one direction."""
    shim_read_efficiency: float
    """The share of its stream's rate that a channel reaches when it reads DRAM."""
    shim_write_run_seconds: float
    """The least time that a channel takes to write a contiguous run."""
    restart_seconds: float
    """Until a ShimTile's channel that had run out of tasks starts a new one."""
    task_gap_seconds: float
    """Between two tasks of a ShimTile's channel, if the second was already queued."""
    dispatch_seconds: float
    configure_seconds: float
    bd_write_seconds: float
    push_seconds: float
    token_seconds: float
    word_write_seconds: float
    """Of a `write32`, which is also how a parameter or a lock is set."""
    mask_write_seconds: float
    """Of a `maskwrite32`, which reads the register first."""
    watchdog_seconds: float
    vector_bits: int
    loop_cycles: int
    float_op_cycles: float
    """For one op on one vector of f32, outside the matrix instructions."""
    function_ops: int
    """The ops that stand for a division, a root or a function such as exp."""

    @property
    def transfer_seconds(self) -> float:
        """Of the commands for one transfer: to write its BD, push it and await it."""
        return self.bd_write_seconds + self.push_seconds + self.token_seconds

    @property
    def startup_seconds(self) -> float:
        """From the first push of a dispatch to the first word from DRAM."""
        return self.restart_seconds + self.dram_latency_seconds

    def block_write_seconds(self, words: int) -> float:
        """Of a `blockwrite`: on the line through the times of one word and of a BD's eight."""
        each = max(self.bd_write_seconds - self.word_write_seconds, 0) / (_BD_WORDS - 1)
        return max(self.bd_write_seconds + (words - _BD_WORDS) * each, 0)


@dataclass(frozen=True)
class Host:
    """The CPU beside the array, as placement takes it to be."""

    operations_per_second: float
    bytes_per_second: float


@dataclass(frozen=True)
class Npu:
    """The description of a device, as `support/devices/*.toml` gives it."""

    name: str
    columns: int
    compute_rows: int
    program_bytes: int
    """Of each core's program memory."""
    max_lock_value: int
    queue_depth: int
    max_repeat: int
    max_iteration: int
    max_burst_bytes: int
    """Of a ShimTile's accesses to DRAM. A BD may ask for any power of two from 64 to this."""
    pad_value_bits: int
    """Of the word with which a MemTile's channel pads. With none, it pads with zeros."""
    spare_columns: int
    """Those west of column 0. They have no ShimTile, but a neighbour reaches their memory."""
    batches_control_packets: int
    """1 if one BD may send several control packets to a tile, and else 0."""
    streams_up: int
    streams_down: int
    streams_across: int
    stream_words: int
    tiles: dict[TileKind, TileLimits]
    instructions: tuple[MatrixInstruction, ...]
    timing: NpuTiming
    host: Host
    measured: str
    """The kinds of a core's work whose cycles a measurement backs, with commas between them."""
    errors: dict[str, float]
    """The relative error to expect of each part of a run's time that measurements back."""
    changes: str = ""
    """How it differs from the device of its name."""

    @property
    def rows(self) -> int:
        """All rows, with those of the ShimTiles and the MemTiles."""
        return FIRST_COMPUTE_ROW + self.compute_rows

    def limits(self, tile: Position) -> TileLimits:
        """What the tile at this position has."""
        return self.tiles[tile.kind]

    def bd_ids(self, tile: Position, channel: int) -> range:
        """The ids of the BDs that a channel of this number can use."""
        limits = self.limits(tile)
        size = limits.bds // limits.bd_banks
        return range(first := channel % limits.bd_banks * size, first + size)

    def offers(self, feature: str) -> bool:
        """Its features are its name, without any count of columns, and its own instructions.

        :meta private:
        """
        return feature in (self.name.partition("_")[0], *(x.name for x in self.instructions))

    def peak_operations(self, instruction: MatrixInstruction) -> float:
        """In a second, on all cores. A multiply-add counts as two.

        :meta private:
        """
        cores = self.columns * self.compute_rows
        return 2 * instruction.macs_per_cycle * cores * self.timing.clock_hz

    def output_cycles(self, instruction: MatrixInstruction, kept_in: Element) -> float:
        """:meta private:"""
        return instruction.output_cycles + self.timing.output_byte_cycles * kept_in.size

    def instruction_for(self, input: Element) -> MatrixInstruction | None:
        """The exact one.

        :meta private:
        """
        return next((known for known in self.instructions if known.input == input), None)


def _table(name: str) -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text("utf-8"))


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    both = (
        key for key in base if isinstance(base[key], dict) and isinstance(changes.get(key), dict)
    )
    return base | changes | {key: _merged(base[key], changes[key]) for key in both}


def _check(changes: dict[str, Any], base: dict[str, Any], path: str = "") -> None:
    """A user's file may change any figure, but only to another of its kind."""
    for key, value in changes.items():
        if key not in base:
            raise unknown("key", path + key, (path + each for each in base))
        old: Any = base[key]
        if isinstance(old, dict) and isinstance(value, dict):
            _check(cast(Any, value), base[key], f"{path}{key}.")
        elif isinstance(old, str):
            if value != old and not (key == "measured" and isinstance(value, str)):
                raise TegulaError(f"'{path}{key}' cannot be changed from '{old}'")
        elif not _is_like(value, base[key], key):
            raise TegulaError(f"'{path}{key}' must be like {base[key]!r}, but is {value!r}")


def _is_like(value: Any, old: Any, key: str) -> bool:
    if isinstance(old, list):
        items, olds = cast(list[Any], value), cast(list[Any], old)
        is_list = isinstance(value, list) and len(items) == len(olds)
        return is_list and all(map(_is_like, items, olds, [key] * len(olds)))
    is_real = isinstance(old, float) or key in ("macs_per_cycle", "kernel_rate")
    if type(value) not in ((int, float) if is_real else (int,)):
        return False
    may_be_zero = not old or key.endswith(("_seconds", "_cycles", "_share"))
    return (value > 0 or (value == 0 and may_be_zero)) and value <= _LARGEST.get(key, 1e15)


def _instruction(name: str, fields: dict[str, Any]) -> MatrixInstruction:
    types = Element.named(fields["input"]), Element.named(fields["accumulator"])
    rates = fields["macs_per_cycle"], fields["output_cycles"]
    return MatrixInstruction(name, *types, tuple(fields["shape"]), *rates)


@functools.lru_cache(maxsize=64)
def npu_named(name: str, changes: str = "") -> Npu:
    """A whole device, such as `npu2`, or its first columns, such as `npu2_3col`.

    `changes` is TOML with any of the keys of the device's own file and of its family's.
    """
    if (part := re.fullmatch(r"(\w+)_([1-9])col", name)) and part[1] in NPUS:
        whole = npu_named(part[1], changes)
        if int(part[2]) <= whole.columns:
            return replace(whole, name=name, columns=int(part[2]))
    if name not in NPUS:
        raise unknown("device", name, NPUS)
    own = _table(name)
    facts = _merged(_table(own["family"]), own)
    try:
        _check(theirs := tomllib.loads(changes), facts)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise TegulaError(f"this is not TOML: {error}") from None
    usual_dispatch, facts = facts["timing"]["dispatch_seconds"], _merged(facts, theirs)
    del facts["family"]
    if facts["timing"]["dispatch_seconds"] != usual_dispatch:  # It is that of the user's machine.
        facts["errors"]["dispatch"] = facts["errors"]["given_dispatch"]
    del facts["errors"]["given_dispatch"]
    tiles = {kind: TileLimits(**limits) for kind, limits in facts.pop("tiles").items()}
    instructions = tuple(_instruction(*item) for item in facts.pop("instructions").items())
    facts |= {"timing": NpuTiming(**facts["timing"]), "host": Host(**facts["host"])}
    return Npu(name, tiles=tiles, instructions=instructions, changes=changes, **facts)


def changes_from(
    name: str,
    file: Path | None,
    kernel_rate: float = 0,
    dispatch_us: float | None = None,
    earlier: str = "",
    columns: int = 0,
) -> str:
    """What a user's device file and options change, on top of `earlier`."""
    text = decode(read_bytes(file), str(file)) if file else ""
    try:
        own = npu_named(name, text)
    except TegulaError as error:
        raise error.at(str(file) if file else None) from None
    timing = {"kernel_rate": kernel_rate} if kernel_rate else {}
    if dispatch_us is not None:
        if not 0 <= dispatch_us < _MOST_DISPATCH_US:
            limits = "0 or more microseconds, and under a second"
            raise TegulaError(f"a dispatch must take {limits}, but takes {dispatch_us:g}")
        timing["dispatch_seconds"] = float(dispatch_us) / 1e6
    if columns > own.columns:
        raise TegulaError(f"{name} has only {own.columns} columns, so {columns} cannot be used")
    options: dict[str, Any] = {"timing": timing} | ({"columns": columns} if columns else {})
    tables = tomllib.loads(earlier), tomllib.loads(text), options
    return changes_text(functools.reduce(_merged, tables))


def changes_text(table: dict[str, Any], path: str = "") -> str:
    """As TOML with dotted keys."""
    lines = (
        changes_text(cast(Any, value), f"{path}{key if key.isidentifier() else json.dumps(key)}.")
        if isinstance(value, dict)
        else f"{path}{key} = {json.dumps(value)}\n"
        for key, value in table.items()
    )
    return "".join(lines)
