"""Rewrites links and FIFOs into buffers, locks, flows and chains of buffer descriptors (BDs).

Each end of a FIFO gets a pool of buffers on its tile, and a DMA channel that loops over them.
Linked FIFOs share one pool, and so do neighbouring cores, which then need no DMA. An end on a
ShimTile becomes a named channel, for which the runtime sequence writes the BDs.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count, dropwhile, pairwise

from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.aie.array import DeviceOp, TileOp, TileProgram, position_of
from ...dialects.aie.attributes import FifoPort
from ...dialects.aie.dma import ShimAllocationOp
from ...dialects.aie.fifo import FifoOp, LinkOp, not_an_end
from ...dialects.aie.fifo_uses import FifoUse
from ...dialects.aie.flows import ChannelId, FlowOp
from ...dialects.aie.symbols import Symbols
from ...support.devices.npu import Position
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.ir.locations import inherit_location, naming
from .buffer_pools import BufferPool, new_pool
from .fifo_dma import add_chain, empty_program
from .fifo_ends import FifoEnd, depth_of, most_acquired, shared_memory, sides_of
from .tile_usage import channels_in_use


class Allocation:
    """The channels and pools that a device's FIFOs have got so far. Its tiles must come first."""

    def __init__(self, device: DeviceOp) -> None:
        self.symbols, self._npu = Symbols(device), device.npu
        self.linked: dict[FifoEnd, BufferPool] = {}
        self.for_cores: dict[tuple[FifoOp, Position, FifoPort], BufferPool | None] = {}
        """None where an end is linked."""
        self._channels = set(channels_in_use(device))
        self._acquired = functools.cache(most_acquired)
        self._programs: dict[SSAValue, TileProgram] = {}
        ops = list(device.block.ops)
        self._last_declared: Operation = [op for op in ops if isinstance(op, TileOp)][-1]
        from_fifos_on = dropwhile(lambda op: not isinstance(op, FifoOp), ops)
        kept = next((op for op in from_fifos_on if not isinstance(op, FifoOp | LinkOp)), None)
        self._programs_at = InsertPoint(device.block, kept)

    def declare(self, ops: Sequence[Operation], rewriter: PatternRewriter) -> None:
        """After the tiles, where all programs see them."""
        rewriter.insert(ops, InsertPoint.after(self._last_declared))
        self._last_declared = ops[-1]

    def depth(self, end: FifoEnd) -> int:
        return depth_of(end, self._acquired(end.tile)[end.fifo.sym_name.data])

    def channel(self, end: FifoEnd) -> ChannelId:
        tile = position_of(end.tile)
        direction = end.direction
        candidates = (ChannelId(tile, direction, number) for number in count())
        channel = next(free for free in candidates if free not in self._channels)
        if channel.number >= (available := self._npu.limits(tile).channels):
            need = f"@{end.fifo.sym_name.data} needs another {direction} channel on {tile}"
            raise TegulaError(f"{need}, but all {available} are in use")
        self._channels.add(channel)
        return channel

    def dma_program(self, end: FifoEnd) -> TileProgram:
        if end.tile not in self._programs:
            program = self._programs[end.tile] = empty_program(end.tile)
            inherit_location(program, end.fifo.location)
            Rewriter.insert_op(program, self._programs_at)
        return self._programs[end.tile]

    def pool_for(self, use: FifoUse, tile: Position) -> BufferPool:
        key = self.symbols.find(use.fifo, FifoOp), tile, use.port.data
        if key not in self.for_cores:
            raise not_an_end(*key)
        if (pool := self.for_cores[key]) is None:
            raise TegulaError(f"uses {use.fifo} where it is linked, so that DMA moves its objects")
        return pool


@dataclass
class LowerLink(RewritePattern):
    """One pool for all the FIFOs that meet. Links must be lowered before their FIFOs."""

    allocation: Allocation
    op_names = (LinkOp.name,)

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: LinkOp, rewriter: PatternRewriter, /) -> None:
        allocation, linked = self.allocation, self.allocation.linked
        with naming(op):
            whole, parts = sides_of(op)
            ends, size = [whole, *parts], spec_of(whole.fifo.type.object).count
            if position_of(whole.tile).kind == "shim" or any(end in linked for end in ends):
                raise TegulaError("needs FIFO ends that are in the array, and in no other link")
            if any(start >= stop for start, stop in pairwise([-1, *op.offsets, size])):
                raise TegulaError(f"needs rising offsets below {size}, but has {op.offsets}")
            pool, declarations = new_pool(
                whole,
                allocation.symbols,
                allocation.depth(whole),
                produces=whole.is_producer,
                weight=math.lcm(*(end.fifo.repeats for end in ends if end.is_producer)),
                offsets=op.offsets,
            )
        allocation.declare(declarations, rewriter)
        linked[whole] = pool
        linked.update((end, pool.only(number)) for number, end in enumerate(parts))
        rewriter.erase(op)


@dataclass
class LowerSharedFifo(RewritePattern):
    """Two cores that reach the same memory use one pool there."""

    allocation: Allocation
    op_names = (FifoOp.name,)

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: FifoOp, rewriter: PatternRewriter, /) -> None:
        allocation = self.allocation
        with naming(op):
            if (owner := shared_memory(op, allocation.linked)) is None:
                return
            depth = max(end.depth for end in op.endpoints)
            pool, declarations = new_pool(owner, allocation.symbols, depth, produces=True)
        allocation.declare(declarations, rewriter)
        for tile, port in zip(op.tiles, (FifoPort.PRODUCE, FifoPort.CONSUME), strict=True):
            allocation.for_cores[op, position_of(tile), port] = pool
        rewriter.erase(op)


@dataclass
class LowerStreamedFifo(RewritePattern):
    """Each end gets a DMA channel, and flows lead from the producer's to the consumers'."""

    allocation: Allocation
    op_names = (FifoOp.name,)

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: FifoOp, rewriter: PatternRewriter, /) -> None:
        with naming(op):
            if sum(position_of(tile).kind == "shim" for tile in op.tiles) > 1:
                raise TegulaError("may have only one end on a ShimTile")
            channels = [self._connect(FifoEnd(op, n), rewriter) for n in range(len(op.tiles))]
        source, *destinations = zip(op.tiles, channels, strict=True)
        self.allocation.declare([FlowOp(*source, *each) for each in destinations], rewriter)
        rewriter.erase(op)

    def _connect(self, end: FifoEnd, rewriter: PatternRewriter) -> int:
        """Gives the number of the end's channel."""
        allocation, channel = self.allocation, self.allocation.channel(end)
        if channel.tile.kind == "shim":
            name = end.fifo.sym_name.data
            named = ShimAllocationOp(name, end.tile, channel.direction, channel.number)
            allocation.declare([named], rewriter)
            return channel.number
        if (pool := allocation.linked.get(end)) is None:
            depth = allocation.depth(end)
            pool, declarations = new_pool(end, allocation.symbols, depth, produces=end.is_producer)
            allocation.declare(declarations, rewriter)
        usable = None if end in allocation.linked else pool
        allocation.for_cores.setdefault((end.fifo, channel.tile, end.port), usable)
        add_chain(allocation.dma_program(end), end, channel, pool)
        return channel.number
