"""Rewrites links and FIFOs into buffers, locks, flows and chains of buffer descriptors (BDs).

Each end of a FIFO gets a pool of buffers on its tile, and a DMA channel that loops over them.
Linked FIFOs share one pool, and so do neighbouring cores, which then need no DMA. An end on a
ShimTile becomes a named channel, for which the runtime sequence writes the BDs.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import dropwhile

from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.aie.array import DeviceOp, TileOp, TileProgram, position_of
from ...dialects.aie.attributes import FifoPort
from ...dialects.aie.dma import ShimAllocationOp
from ...dialects.aie.fifo import FIFO_NAME, AllocateOp, FifoOp, LinkOp, not_an_end
from ...dialects.aie.fifo_uses import FifoUse
from ...dialects.aie.flows import FlowOp
from ...dialects.aie.symbols import Symbols
from ...support.devices.npu import Position
from ...support.errors import TegulaError
from ...support.ir.locations import inherit_location, naming
from .buffer_pools import BufferPool, new_pool
from .fifo_dma import add_chain, empty_program, spans_of
from .fifo_ends import FifoEnd, FifoGraph, FifoLink, ends_of
from .fifo_plan import FifoPlanner


class Allocation:
    """The plan for a device's FIFOs, and the pools made so far. Its tiles must come first."""

    def __init__(self, device: DeviceOp) -> None:
        self._device, self._symbols, self.graph = device, Symbols(device), FifoGraph(device)
        self.plan = FifoPlanner(device, self.graph).plan()
        self._pools: dict[FifoEnd, BufferPool] = {}
        self._for_cores: dict[tuple[FifoOp, Position, FifoPort], BufferPool | None] = {}
        """None where an end is linked."""
        self._programs: dict[SSAValue, TileProgram] = {}
        ops = list(device.block.ops)
        tiles = [op for op in ops if isinstance(op, TileOp)]
        self._tiles = {position_of(op.result): op for op in tiles}
        self._last_declared: Operation = tiles[-1]
        from_fifos_on = dropwhile(lambda op: not isinstance(op, FifoOp), ops)
        kept = (op for op in from_fifos_on if not isinstance(op, FifoOp | LinkOp | AllocateOp))
        self._programs_at = InsertPoint(device.block, next(kept, None))

    def declare(self, ops: Sequence[Operation], rewriter: PatternRewriter) -> None:
        """After the tiles, where all programs see them."""
        rewriter.insert(ops, InsertPoint.after(self._last_declared))
        self._last_declared = ops[-1]

    def _tile(self, position: Position) -> SSAValue:
        """A buffer may spill into a tile that the design does not name."""
        if position not in self._tiles:
            self._tiles[position] = TileOp(position)
            Rewriter.insert_op(self._tiles[position], InsertPoint.at_start(self._device.block))
        return self._tiles[position].result

    def pool_of(self, owner: FifoEnd, rewriter: PatternRewriter) -> BufferPool:
        """It is declared when it is first asked for."""
        if owner not in self._pools:
            tiles = list(map(self._tile, self.plan.tiles[owner]))
            self._pools[owner], declarations = new_pool(owner, self.graph, self._symbols, tiles)
            self.declare(declarations, rewriter)
        return self._pools[owner]

    def attach(self, end: FifoEnd, rewriter: PatternRewriter) -> BufferPool:
        """The buffers that an end goes round. Only on a MemTile are they always all its owner's."""
        pool = self.pool_of(self.graph.owner(end), rewriter)
        if end.position.kind == "compute":
            pool = replace(pool, buffers=pool.buffers[: self.graph.own_depth(end)])
        usable = None if end in self.graph.links else pool
        self._for_cores.setdefault((end.fifo, end.position, end.port), usable)
        return pool

    def dma_program(self, end: FifoEnd) -> TileProgram:
        if end.tile not in self._programs:
            program = self._programs[end.tile] = empty_program(end.tile)
            inherit_location(program, end.fifo.location)
            Rewriter.insert_op(program, self._programs_at)
        return self._programs[end.tile]

    def pool_for(self, use: FifoUse, tile: Position) -> BufferPool:
        key = self._symbols.find(use.fifo, FifoOp), tile, use.port.data
        if key not in self._for_cores:
            raise not_an_end(*key)
        if (pool := self._for_cores[key]) is None:
            raise TegulaError(f"uses {use.fifo} where it is linked, so that DMA moves its objects")
        return pool


@dataclass
class LowerLink(RewritePattern):
    """One pool for all the FIFOs that meet. Links must be lowered before their FIFOs."""

    allocation: Allocation
    op_names = (LinkOp.name,)

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: LinkOp, rewriter: PatternRewriter, /) -> None:
        with naming(op):
            self.allocation.pool_of(FifoLink.of(op).whole, rewriter)
        rewriter.erase(op)


@dataclass
class LowerSharedFifo(RewritePattern):
    """Two cores that reach the same memory use one pool there."""

    allocation: Allocation
    op_names = (FifoOp.name,)

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: FifoOp, rewriter: PatternRewriter, /) -> None:
        if self.allocation.graph.sharer(op) is None:
            return
        with naming(op):
            for end in ends_of(op):
                self.allocation.attach(end, rewriter)
        rewriter.erase(op)


@dataclass
class LowerStreamedFifo(RewritePattern):
    """Each end gets a channel, and flows lead from the producer's to the consumers'."""

    allocation: Allocation
    op_names = (FifoOp.name,)

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: FifoOp, rewriter: PatternRewriter, /) -> None:
        producer, *consumers = ends = ends_of(op)
        with naming(op):
            if sum(end.position.kind == "shim" for end in ends) > 1:
                raise TegulaError("may have only one end on a ShimTile")
            for end in ends:
                self._connect(end, rewriter)
        self.allocation.declare([self._flow(producer, end) for end in consumers], rewriter)
        rewriter.erase(op)

    def _connect(self, end: FifoEnd, rewriter: PatternRewriter) -> None:
        allocation, channel = self.allocation, self.allocation.plan.channels[end]
        if end.has_buffers:
            pool, spans = allocation.attach(end, rewriter), spans_of(end, allocation.graph)
            add_chain(allocation.dma_program(end), end, channel, pool, spans)
        elif channel.tile.kind == "shim":
            name = end.fifo.sym_name.data
            named = ShimAllocationOp(name, end.tile, channel.direction, channel.number)
            allocation.declare([named], rewriter)

    def _flow(self, producer: FifoEnd, consumer: FifoEnd) -> FlowOp:
        source, dest = (self.allocation.plan.channels[end] for end in (producer, consumer))
        bundles = source.bundle, dest.bundle
        flow = FlowOp(producer.tile, source.number, consumer.tile, dest.number, bundles)
        flow.attributes[FIFO_NAME] = producer.fifo.sym_name
        return flow


class LowerAllocate(RewritePattern):
    """Its FIFO's pool has been placed, so nothing is left to do."""

    op_names = (AllocateOp.name,)

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: AllocateOp, rewriter: PatternRewriter, /) -> None:
        rewriter.erase(op)
