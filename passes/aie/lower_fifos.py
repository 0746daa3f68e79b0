"""Lowers object FIFOs to buffers, locks, flows and BD chains.

Each end of a FIFO gets a pool of buffers on its tile, and a DMA channel that loops over them.
Linked FIFOs share one pool, and so do neighbouring cores, which then need no DMA. An end on a
ShimTile becomes a named channel, for which the runtime sequence writes the BDs.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, pairwise

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.aie.array import (
    CoreOp,
    DeviceOp,
    MemOp,
    MemTileDmaOp,
    TileOp,
    can_reach,
    position_of,
)
from ...dialects.aie.attributes import Direction, FifoPort
from ...dialects.aie.chains import chains_of
from ...dialects.aie.dma import ShimAllocationOp
from ...dialects.aie.fifo import FifoOp, LinkOp
from ...dialects.aie.fifo_uses import AcquireOp, FifoUse
from ...dialects.aie.flows import DMA, ChannelId, FlowOp, PacketPort, ends_of
from ...dialects.aie.resources import FIFO_ROLE, BufferOp, FifoRole, LockOp, Resource
from ...dialects.aie.symbols import Symbols
from ...dialects.aie.tasks import ConfigureOp
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.ir.locations import naming
from ...support.ir.records import set_record
from ...support.ir.rewriting import fresh_name, move, ops_in
from ...support.ir.watching import each_rewrite
from .core_fifos import lower_core
from .fifo_dma import Transfers, dma_program
from .pools import Part, Pool
from .spilling import spill


def _channels_in_use(device: DeviceOp) -> Iterator[ChannelId]:
    for op in device.walk():
        if isinstance(op, FlowOp):
            yield from ends_of(op)
        elif isinstance(op, ShimAllocationOp | ConfigureOp) or (
            isinstance(op, PacketPort) and op.bundle.data == DMA
        ):
            yield op.channel
        elif isinstance(op, MemOp | MemTileDmaOp):
            yield from (chain.channel for chain in chains_of(op))


def _owner_first(ends: Sequence[tuple[FifoOp, int]]) -> tuple[int, bool, int]:
    """Orders the sides of a link. Objects that are padded as they leave are not stored so."""
    (fifo, end), *_ = ends
    return len(ends), end == 0 and fifo.padding is not None, -spec_of(fifo.type.object).nbytes


class _Lowering:
    def __init__(self, device: DeviceOp) -> None:
        self._device, self._symbols = device, Symbols(device)
        self._pools: dict[tuple[FifoOp, int], Pool] = {}
        self._linked: set[tuple[FifoOp, int]] = set()
        self._channels = set(_channels_in_use(device))
        self._most_held = Counter[tuple[SSAValue, str]]()
        for core in ops_in(device, CoreOp):
            for acquire in ops_in(core, AcquireOp):
                key = core.tile, acquire.fifo.string_value()
                self._most_held[key] = max(self._most_held[key], acquire.count)
        self._transfers = defaultdict[SSAValue, list[Transfers]](list)
        self._declarations: list[Operation] = []

    def run(self) -> None:
        device = self._device
        fifos, links = ops_in(device, FifoOp), ops_in(device, LinkOp)
        for link in links:
            with naming(link):
                self._link(link)
        for fifo in fifos:
            with naming(fifo):
                self._connect(fifo)
        programs = [dma_program(tile, work) for tile, work in self._transfers.items()]
        tiles = ops_in(device, TileOp)
        first = next(op for op in device.block.ops if not isinstance(op, TileOp))
        move(tiles, InsertPoint.before(first))
        Rewriter.insert_op(self._declarations, InsertPoint.before(first))
        Rewriter.insert_op(programs, InsertPoint.before(fifos[0]))
        for core in ops_in(device, CoreOp):
            lower_core(core, lambda use, core=core: self._pool_for(core, use))
        for op in (*links, *fifos):
            Rewriter.erase_op(op)
        spill(device, [op for op in self._declarations if isinstance(op, BufferOp)])

    def _declare(self, op: Operation, fifo: FifoOp) -> None:
        op.location = fifo.location
        self._declarations.append(op)

    def _resource(self, op: Resource, fifo: FifoOp, end: int, role: str) -> SSAValue:
        side = f"cons{end - 1}" if end else "prod"
        name = fresh_name(f"{fifo.sym_name.data}.{side}.{role}", self._symbols)
        self._symbols.add(name, op)
        self._declare(op.named(name), fifo)
        return op.results[0]

    def _depth(self, fifo: FifoOp, end: int) -> int:
        """Given one depth, mlir-aie lets a core have one more than it ever holds, to prefetch."""
        own, tile = fifo.endpoints[end].depth, fifo.tiles[end]
        if len(fifo.depths) > 1 or (end == 0 and fifo.initial_values):
            return own
        most = self._most_held[tile, fifo.sym_name.data]
        return own if most == 0 or most == own == 1 else most + 1

    def _pool(
        self, fifo: FifoOp, end: int, offsets: Sequence[int] = (0,), depth: int = 0, weight: int = 0
    ) -> Pool:
        tile, type, depth = fifo.tiles[end], fifo.type.object, depth or self._depth(fifo, end)
        is_first = end == 0 or self._shared_memory(fifo) is not None
        initial = list(fifo.initial_values or ()) if is_first else []
        weight = weight or (fifo.repeats if is_first else 1)
        if depth * weight > (most := self._device.npu.max_lock_value):
            raise TegulaError(
                f"needs locks that count to {depth * weight}, but they stop at {most}"
            )
        contents = [*initial, *[None] * (depth - len(initial))]
        buffers = [
            self._resource(BufferOp(tile, type, content), fifo, end, f"buf{number}")
            for number, content in enumerate(contents)
        ]
        parts: list[Part] = []
        for number, (start, stop) in enumerate(pairwise([*offsets, spec_of(type).count])):
            locks: list[SSAValue] = []
            for role, objects in (("free", depth - len(initial)), ("full", len(initial))):
                lock, suffix = LockOp(tile, objects * weight), str(number) * (len(offsets) > 1)
                set_record(lock, FIFO_ROLE, FifoRole(fifo.sym_name.data, role, depth, weight))
                locks.append(self._resource(lock, fifo, end, role + suffix))
            parts.append(Part(start, stop - start, *locks))
        return Pool(buffers, parts, weight)

    def _link(self, link: LinkOp) -> None:
        inputs = [self._symbols.find(symbol, FifoOp) for symbol in link.inputs]
        outputs = [self._symbols.find(symbol, FifoOp) for symbol in link.outputs]
        tile = position_of(outputs[0].tiles[0])
        arriving = [(fifo, fifo.end_at(tile, FifoPort.CONSUME)) for fifo in inputs]
        leaving = [(fifo, fifo.end_at(tile, FifoPort.PRODUCE)) for fifo in outputs]
        if tile.kind == "shim" or not self._linked.isdisjoint(arriving + leaving):
            raise TegulaError("needs FIFO ends that are in the array, and in no other link")
        # The side with the whole objects owns the buffers; the other side has their parts.
        (whole,), parts = sorted((arriving, leaving), key=_owner_first)
        size = spec_of(whole[0].type.object).count
        if any(start >= stop for start, stop in pairwise([-1, *link.offsets, size])):
            raise TegulaError(f"needs rising offsets below {size}, but has {link.offsets}")
        weight = math.lcm(*(fifo.repeats for fifo in outputs))
        pool = self._pools[whole] = self._pool(*whole, link.offsets, weight=weight)
        self._pools.update((end, pool.only(number)) for number, end in enumerate(parts))
        self._linked.update(arriving + leaving)

    def _connect(self, fifo: FifoOp) -> None:
        ends = fifo.endpoints
        if (owner := self._shared_memory(fifo)) is not None:
            pool = self._pool(fifo, owner, depth=max(end.depth for end in ends))
            self._pools[fifo, 0] = self._pools[fifo, 1] = pool
            return
        if sum(end.position.kind == "shim" for end in ends) > 1:
            raise TegulaError("may have only one end on a ShimTile")
        source, *destinations = (self._channel_for(fifo, number) for number in range(len(ends)))
        for end, dest in zip(ends[1:], destinations, strict=True):
            self._declare(FlowOp(ends[0].tile, source.number, end.tile, dest.number), fifo)

    def _shared_memory(self, fifo: FifoOp) -> int | None:
        """The end whose memory both of a FIFO's two cores reach, if they can do without DMA."""
        ends = fifo.endpoints
        if len(ends) > 2 or any(end.pattern or end.position.kind != "compute" for end in ends):
            return None
        needs_dma = fifo.via_dma or fifo.repeat_count is not None
        if needs_dma or not self._linked.isdisjoint({(fifo, 0), (fifo, 1)}):
            return None
        return next((n for n in (0, 1) if can_reach(ends[1 - n].position, ends[n].position)), None)

    def _channel_for(self, fifo: FifoOp, number: int) -> ChannelId:
        end, direction = fifo.endpoints[number], Direction.S2MM if number else Direction.MM2S
        candidates = (ChannelId(end.position, direction, n) for n in count())
        channel = next(free for free in candidates if free not in self._channels)
        if channel.number >= (available := self._device.npu.limits(end.position).channels):
            need = f"another {direction} channel on {end.position}"
            raise TegulaError(f"@{fifo.sym_name.data} needs {need}, but all {available} are in use")
        self._channels.add(channel)
        if end.position.kind == "shim":
            named = ShimAllocationOp(fifo.sym_name.data, end.tile, direction, channel.number)
            self._declare(named, fifo)
            return channel
        if (fifo, number) not in self._pools:
            self._pools[fifo, number] = self._pool(fifo, number)
        self._transfers[end.tile].append(Transfers(fifo, channel, end, self._pools[fifo, number]))
        return channel

    def _pool_for(self, core: CoreOp, use: FifoUse) -> Pool:
        fifo = self._symbols.find(use.fifo, FifoOp)
        end = fifo, fifo.end_at(core.position, use.port.data)
        if end in self._linked:
            raise TegulaError(f"uses {use.fifo} where it is linked, so that DMA moves its objects")
        return self._pools[end]


def lower_fifos(device: DeviceOp) -> None:
    if ops_in(device, FifoOp):
        _Lowering(device).run()


@dataclass(frozen=True)
class LowerObjectFifos(ModulePass):
    """Replace object FIFOs by buffers, locks, flows and BD chains."""

    name = "lower-objectfifos"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for device in each_rewrite("device", ops_in(op, DeviceOp)):
            lower_fifos(device)

    def lowers(self, op: Operation) -> bool:
        return op.name.startswith("aie.objectfifo")
