"""The microbenchmarks. Each runs a small design, and measures it as one would on hardware.

In all of them MemTiles without locks take or give words as fast as they come.
"""

import functools
import math
from collections.abc import Callable, Sequence
from itertools import groupby, product

from tegula.driver.npu.designs import Design, Simulation
from tegula.support.devices.npu import WORD_BYTES, npu_named

from .ir_text import Changes, device, memcpy, parsed, tile_name, timed, wait

Probe = Callable[[str, Changes], float]
"""Gives the time of one event in seconds, which for a bandwidth is the moving of one byte."""
Channel = tuple[str, int, int]  # A ShimTile's: its direction, column and number.

_BUFFER_WORDS, _LONG_WORDS, _SHORT_WORDS = 8192, 1 << 19, 16
_PAGE_BYTES, _GATHERED_ROWS, _PASSES = 4096, 500, 16
_TYPE = f"memref<{1 << 24}xi32>"
_READER, _OTHER_READER, _WRITER = ("MM2S", 0, 0), ("MM2S", 0, 1), ("S2MM", 0, 0)
_REPEATS = 4  # As many tasks as a channel can queue.
_FIRST_BD_REGISTER = 0x1D000


def _name(channel: Channel) -> str:
    return "{}_{}_{}".format(*channel)


@functools.cache
def _design(npu: str, channels: tuple[Channel, ...], sequence: tuple[str, ...]) -> Design:
    body, columns = ['memref.global "private" constant @bd : memref<8xi32> = dense<0>'], {}
    for channel in channels:
        (direction, column, number), name = channel, _name(channel)
        shim, memory = tile_name(column, 0), tile_name(column, 1)
        source, target, theirs = (
            (shim, memory, "S2MM") if direction == "MM2S" else (memory, shim, "MM2S")
        )
        buffer = f"%{name} : memref<{_BUFFER_WORDS}xi32>"
        body += [
            buffer.replace(" :", f" = aie.buffer({memory}) :"),
            f"aie.flow({source}, DMA : {number}, {target}, DMA : {number})",
            f"aie.shim_dma_allocation @{name}({shim}, {direction}, {number})",
        ]
        endless = f"aie.dma({theirs}, {number}) [{{ aie.dma_bd({buffer}, 0, {_BUFFER_WORDS}) }}]"
        columns.setdefault(column, []).append(f"%dma_{name} = {endless}")
    for column, programs in columns.items():
        body += [f"aie.memtile_dma({tile_name(column, 1)}) {{", *programs, "aie.end", "}"]
    return parsed(device(npu, product(columns, (0, 1)), body, {"x": _TYPE}, sequence))


def _run(
    npu: str, changes: Changes, channels: Sequence[Channel], sequence: Sequence[str]
) -> Simulation:
    return timed(_design(npu, tuple(channels), tuple(sequence)), changes, records=True)


def _task(channel: Channel, bd: int, words: int) -> str:
    return memcpy("x", _TYPE, _name(channel), bd, 0, [(words, 1)], token=True)


def _added_seconds(
    npu: str, changes: Changes, channels: Sequence[Channel], base: list[str], more: list[str]
) -> float:
    """How much longer a sequence takes with `more` at its end."""
    short, long = (_run(npu, changes, channels, x).simulated_seconds for x in (base, base + more))
    return long - short


def _bandwidth(
    directions: Sequence[str], shims: int = 0, each: int = 2, run: int = 0, pitch: int = _PAGE_BYTES
) -> Probe:
    """With `each` channels of every direction, by default on all ShimTiles.

    Each has its own part of DRAM, which it takes whole, or else `run` bytes of every `pitch`.
    """
    gathered = (_PASSES, 0), (1, 0), (_GATHERED_ROWS, pitch // WORD_BYTES), (run // WORD_BYTES, 1)
    dims = gathered if run else [(_LONG_WORDS, 1)]
    words, part = math.prod(size for size, _ in dims), max(size * stride for size, stride in dims)

    def probe(npu: str, changes: Changes) -> float:
        channels = list(product(directions, range(shims or npu_named(npu).columns), range(each)))
        tasks = [
            memcpy("x", _TYPE, _name(x), 2 * directions.index(x[0]) + x[2], n * part, dims, True)
            for n, x in enumerate(channels)
        ]
        waits = [wait(_name(channel)) for channel in channels]
        seconds = _added_seconds(npu, changes, channels, [], tasks + waits)
        return seconds / (len(channels) * words * WORD_BYTES)

    return probe


def _command(repeated: str, before: Sequence[str] = ()) -> Probe:
    """In `repeated`, NUMBER is the number of the repetition."""

    def probe(npu: str, changes: Changes) -> float:
        more = [repeated.replace("NUMBER", str(number)) for number in range(_REPEATS)]
        return _added_seconds(npu, changes, [_READER, _OTHER_READER], [*before], more) / _REPEATS

    return probe


def _configure(number: object) -> str:
    bd = f"aie.dma_bd(%x : {_TYPE}, 0, {_SHORT_WORDS})"
    return f"%task{number} = aiex.dma_configure_task_for @{_name(_READER)} {{ {bd} aie.end }}"


def _tasks_in_trace(
    npu: str, changes: Changes, channel: Channel, sequence: list[str]
) -> list[tuple[float, float]]:
    """The seconds at which each of the channel's tasks starts and ends."""
    units = _run(npu, changes, [channel], sequence).units
    (shim,) = (x for x in units if x.kind == "channel" and x.tile and x.tile.kind == "shim")
    stretches = groupby(shim.spans, lambda span: span.cause not in ("idle", "restart"))
    tasks = [list(spans) for is_task, spans in stretches if is_task]
    clock = npu_named(npu).timing.clock_hz
    return [(spans[0].start / clock, spans[-1].end / clock) for spans in tasks]


def _line(npu: str, changes: Changes, channel: Channel) -> tuple[float, float]:
    """The slope and the intercept of a task's duration over its words."""
    sizes, durations = (_BUFFER_WORDS, 8 * _BUFFER_WORDS), list[float]()
    for words in sizes:
        sequence = [_task(channel, 0, words), wait(_name(channel))]
        ((start, end),) = _tasks_in_trace(npu, changes, channel, sequence)
        durations.append(end - start)
    slope = (durations[1] - durations[0]) / (sizes[1] - sizes[0])
    return slope, durations[0] - slope * sizes[0]


def _gap(npu: str, changes: Changes, *, is_awaited: bool) -> float:
    """Between two tasks. The second is pushed at once, or when the first has been awaited."""
    first, second = (_task(_READER, bd, _BUFFER_WORDS) for bd in (0, 1))
    done = wait(_name(_READER))
    sequence = [first, done, second, done] if is_awaited else [first, second, done, done]
    (_, end), (start, _) = _tasks_in_trace(npu, changes, _READER, sequence)
    return start - end


_REGISTER = f"address = {_FIRST_BD_REGISTER} : ui32, column = 0 : i32, row = 0 : i32"
_TOKENS_READY = [
    *(_task(_READER, bd, _SHORT_WORDS) for bd in range(_REPEATS)),
    _task(_OTHER_READER, _REPEATS, _LONG_WORDS),
    wait(_name(_OTHER_READER)),
]

PROBES: dict[str, Probe] = {
    "one_shim_mm2s_channel": _bandwidth(["MM2S"], shims=1, each=1),
    "one_shim_both_mm2s": _bandwidth(["MM2S"], shims=1),
    **{f"{n}_shims_one_channel_each": _bandwidth(["MM2S"], n, each=1) for n in range(2, 9)},
    "all_channels_one_direction": _bandwidth(["MM2S"]),
    "read_and_write_together": _bandwidth(["MM2S", "S2MM"]),
    **{
        f"gather_rows_{name}_stride_4KB_multiple": _bandwidth(["MM2S"], run=run)
        for name, run in {"le256B": 256, "512B": 512, "1024B": 1024, "1KB": 1024}.items()
    },
    **{
        f"paper_runs_of_{run}B": _bandwidth(["MM2S"], run=run, pitch=2 * run)
        for run in (72, 112, 448)
    },
    "bd_write": _command(_configure("NUMBER")),
    "queue_push": _command(
        "aiex.dma_start_task(%taskNUMBER)", [_configure(n) for n in range(_REPEATS)]
    ),
    "token_wait": _command(wait(_name(_READER)), _TOKENS_READY),
    "fill_to_token_round_trip": _command(
        f"{_task(_READER, 0, _SHORT_WORDS)}\n{wait(_name(_READER))}"
    ),
    "write32": _command(f"aiex.npu.write32 {{{_REGISTER}, value = 0 : ui32}}"),
    "maskwrite": _command(
        f"aiex.npu.maskwrite32 {{{_REGISTER}, value = 0 : ui32, mask = 1 : ui32}}"
    ),
    "blockwrite_8_words": _command(
        f"aiex.npu.blockwrite(%words) {{{_REGISTER}}} : memref<8xi32>",
        ["%words = memref.get_global @bd : memref<8xi32>"],
    ),
    "shim_mm2s": lambda npu, changes: _line(npu, changes, _READER)[0],
    "shim_s2mm": lambda npu, changes: _line(npu, changes, _WRITER)[0],
    "shim_mm2s_startup": lambda npu, changes: _line(npu, changes, _READER)[1],
    "shim_s2mm_startup": lambda npu, changes: _line(npu, changes, _WRITER)[1],
    "task_gap_idle_channel": functools.partial(_gap, is_awaited=True),
    "task_gap_busy_channel": functools.partial(_gap, is_awaited=False),
}
