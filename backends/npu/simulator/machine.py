"""Builds the array that a design describes, and dispatches runtime sequences to it."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.dialects import arith, func
from xdsl.ir import SSAValue

from ....dialects.aie import array as aie
from ....dialects.aie.dma import Chain, ChainLink, ChannelId, ShimAllocationOp, chains_of, ends_of
from ....dialects.aie.sequence import SequenceOp, SetLockOp
from ....dialects.tile.scalars import constant_value
from ....support.devices.npu import Position
from ....support.elements import Array
from ....support.ir_types import spec_of
from ....support.locations import error_at
from ....support.rewriting import ops_in
from .commands import CommandProcessor
from .cores import Core, Functions
from .deadlock import deadlock
from .descriptors import Access, Descriptor, LockUse
from .dma import Channel, Stream, Task
from .dram import Dram
from .events import Engine, Lock, Process, Span, fault
from .memory import Memory

IDLE_BUDGET = 20_000_000  # Steps without a command or a DRAM transfer, before a design is given up.

_MODELLED = (
    aie.TileOp | aie.Resource | aie.FlowOp | aie.TileProgram | aie.EndOp | ShimAllocationOp
    | SequenceOp | func.FuncOp | arith.ConstantOp
)  # fmt: skip


@dataclass(frozen=True)
class Unit:
    """A `core`, a `channel` or the `sequence`, and its cycles by cause: `busy`, or what it awaited.

    It has its `spans` only if the run was recorded.
    """

    name: str
    kind: str
    tile: Position | None
    cycles: dict[str, float]
    spans: list[Span]


@dataclass(frozen=True)
class Dispatch:
    """One run of a runtime sequence. The times are simulated, and include the host's dispatch."""

    cycles: int
    seconds: float
    dram_bytes: int
    dram_busy_cycles: float
    units: list[Unit]
    multiply_adds: dict[str, int]


class Simulator:
    """A design whose FIFOs have been lowered. With `timing_only` no data moves, in equal time."""

    def __init__(
        self, device: aie.DeviceOp, *, timing_only: bool = False, records: bool = False
    ) -> None:
        for op in device.block.ops:
            if not isinstance(op, _MODELLED):
                raise error_at(op, f"the simulator does not model '{op.name}' here")
        self._device, self._npu, self._timing_only = device, device.npu, timing_only
        self._records = records
        self._functions = Functions(device, timing_only)
        self.load()

    def load(self) -> None:
        """Put the array in the state that loading the design leaves it in."""
        device, timing = self._device, self._npu.timing
        self._engine = Engine(self._records)
        self._dram = Dram(self._engine, timing)
        self._channels: dict[ChannelId, Channel] = {}
        self._values: dict[SSAValue, Any] = {}
        for op in device.walk():
            if isinstance(op, aie.BufferOp):
                self._values[op.result] = Memory.zeroed(spec_of(op.result))
            elif isinstance(op, aie.LockOp):
                limit = self._npu.max_lock_value
                cause = f"lock {op.sym_name.data}" if op.sym_name else op.title
                self._values[op.result] = Lock(op.title, cause, op.initial, limit)
            elif isinstance(op, arith.ConstantOp) and op.parent is device.block:
                self._values[op.result] = constant_value(op).item()
        self._connect_streams()
        for program in ops_in(device, aie.TileProgram):
            if isinstance(program, aie.CoreOp):
                Core(program, self._engine, self._values, self._functions)
                continue
            for chain in chains_of(program):
                self._channel(chain.channel).push(Task(chain.start, self._descriptors(chain)))
        self._commands = CommandProcessor(
            device, self._engine, self._values, self._channel, self._dram
        )
        for op in ops_in(device, SetLockOp):
            self._values[op.lock].releasers.append(self._commands.process)

    def _channel(self, id: ChannelId) -> Channel:
        if id not in self._channels:
            self._channels[id] = Channel(id, self._engine, self._npu)
        return self._channels[id]

    def _connect_streams(self) -> None:
        destinations: dict[ChannelId, list[ChannelId]] = {}
        for source, dest in map(ends_of, ops_in(self._device, aie.FlowOp)):
            destinations.setdefault(source, []).append(dest)
        for source, dests in destinations.items():
            dram = self._dram if any(end.tile.kind == "shim" for end in (source, *dests)) else None
            ends = [self._channel(end) for end in (source, *dests)]
            stream = Stream(self._engine, self._npu, dram, ends, self._timing_only)
            for end in ends:
                end.stream = stream

    def _descriptors(self, chain: Chain) -> Iterator[Descriptor]:
        bds = [self._descriptor(link, self._channel(chain.channel)) for link in chain.links]
        if chain.loops_to is None:
            return iter(bds * chain.runs)
        return itertools.chain(bds, itertools.cycle(bds[chain.loops_to :]))

    def _descriptor(self, link: ChainLink, channel: Channel) -> Descriptor:
        bd = link.bd
        access = Access.of_elements(
            self._values[bd.buffer], bd.offset.value.data, bd.pattern, bd.padding
        )
        acquire, release = (
            LockUse(self._values[use.lock], use, use.amount) if use else None
            for use in (link.acquire, link.release)
        )
        if release:
            release.lock.releasers.append(channel)
        return Descriptor(bd, access, acquire, release)

    def dispatch(self, sequence: SequenceOp, arrays: Sequence[Array]) -> Dispatch:
        """Run `sequence` on contiguous `arrays`, of which it overwrites the outputs."""
        engine, timing = self._engine, self._npu.timing
        self._values.update(zip(sequence.block.args, map(Memory.of, arrays), strict=True))
        start, engine.idle_steps = engine.now, 0
        self._dram.bytes_moved = self._dram.busy_cycles = 0
        deadline = start + timing.watchdog_seconds * timing.clock_hz
        self._commands.dispatch(sequence)
        with np.errstate(all="ignore"):
            within_limits = engine.run(self._commands.process, deadline, IDLE_BUDGET)
        if engine.now > deadline:
            limit = f"{timing.watchdog_seconds:g} s of simulated time"
            raise fault(sequence, f"this run takes over {limit}, so the driver's watchdog kills it")
        if not within_limits:
            idling = f"{IDLE_BUDGET} steps without a command or a DRAM transfer"
            raise fault(sequence, f"the design does not seem to end: it has taken {idling}")
        if not self._commands.process.finished:
            raise deadlock(self._commands.process)
        cycles = math.ceil(engine.now - start)
        dram, units = self._dram, list(map(_account, engine.processes))
        return Dispatch(
            cycles,
            cycles / timing.clock_hz,
            dram.bytes_moved,
            dram.busy_cycles,
            units,
            self._functions.take_multiply_adds(),
        )


def _account(process: Process) -> Unit:
    """Of its time since the last account."""
    process.enter(process.cause)
    kind = "channel" if isinstance(process, Channel) else "core" if process.tile else "sequence"
    unit = Unit(process.title, kind, process.tile, dict(process.cycles), list(process.spans or ()))
    process.cycles.clear()
    process.spans = None if process.spans is None else []
    return unit
