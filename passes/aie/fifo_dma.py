"""The DMA programs that move the objects of FIFOs between pools."""

from itertools import pairwise, product
from typing import NamedTuple

from xdsl.ir import Block, Operation, Region, SSAValue

from ...dialects.aie import addressing
from ...dialects.aie.array import EndOp, MemOp, MemTileDmaOp, TileProgram, position_of
from ...dialects.aie.attributes import LockAction
from ...dialects.aie.bd import DmaBdOp
from ...dialects.aie.dma import DmaStartOp, NextBdOp
from ...dialects.aie.flows import ChannelId
from ...dialects.aie.numbers import int32
from ...dialects.aie.resources import UseLockOp
from ...support.ir.ir_types import spec_of
from .buffer_pools import BufferPool
from .fifo_ends import FifoEnd, FifoGraph


class BdSpan(NamedTuple):
    """The elements of a buffer that one BD moves, and which part of a join or a split that is."""

    part: int
    offset: int
    length: int


def spans_of(end: FifoEnd, graph: FifoGraph) -> list[BdSpan]:
    """The BDs that an end has for each buffer, as long as mlir-aie makes them.

    A MemTile moves the larger of two linked objects at both ends, and a CompTile each end's own.
    The whole side of a join or a split has a BD for each part, and applies its pattern to each.
    """
    own = spec_of(end.object).count
    if (link := graph.links.get(end)) is None:
        return [BdSpan(0, 0, own)]
    whole = spec_of(link.whole.object).count
    if len(link.parts) == 1:
        return [BdSpan(0, 0, max(own, whole) if end.position.kind == "memory" else own)]
    bounds = enumerate(pairwise([*link.op.offsets, whole]))
    spans = [BdSpan(part, start, stop - start) for part, (start, stop) in bounds]
    return spans if end == link.whole else [spans[link.parts.index(end)]]


def sent_length(end: FifoEnd) -> int:
    """The elements that an end's pattern covers, with its padding."""
    if end.is_producer and end.fifo.padding:
        return addressing.padded_length(end.pattern, end.fifo.padding.data)
    return addressing.length(end.pattern)


def empty_program(tile: SSAValue) -> TileProgram:
    kind = MemOp if position_of(tile).kind == "compute" else MemTileDmaOp
    return kind(tile, Region(Block([EndOp()])))


def _bd(end: FifoEnd, buffer: SSAValue, span: BdSpan, pool: BufferPool) -> list[Operation]:
    bd = DmaBdOp(buffer, span.offset, span.length, end.pattern)
    if end.is_producer and end.fifo.padding:
        bd.pad_dimensions = end.fifo.padding
        bd.set_number("len", max(span.length, sent_length(end)))
    if not pool.locks:
        return [bd]
    free, full = pool.locks[span.part]
    if end.is_producer:
        takes, gives, amount = full, free, pool.weight // end.fifo.repeats
    else:
        takes, gives, amount = free, full, pool.weight
    acquire = UseLockOp(takes, LockAction.ACQUIRE, amount)
    return [acquire, bd, UseLockOp(gives, LockAction.RELEASE, amount)]


def add_chain(
    program: TileProgram, end: FifoEnd, channel: ChannelId, pool: BufferPool, spans: list[BdSpan]
) -> None:
    """Have `channel` go round the pool: for ever, or on a MemTile `iter_count` times."""
    fifo, last = end.fifo, program.body.blocks[-1]
    rounds = fifo.iter_count if channel.tile.kind == "memory" else None
    repeats_itself = len(pool.buffers) == 1 and rounds is None
    repeats = fifo.repeats if end.is_producer and not repeats_itself else 1
    steps = product(pool.buffers, range(repeats), spans)
    chain = [Block(_bd(end, buffer, span, pool)) for buffer, _, span in steps]
    for block, following in pairwise([*chain, chain[0] if rounds is None else last]):
        block.add_op(NextBdOp(following))

    start = DmaStartOp(channel.direction, channel.number, chain[0], last)
    if rounds is not None:
        start.repeat_count = int32(rounds.value.data - 1)
    if end.is_producer and fifo.pad_value:
        start.pad_value = fifo.pad_value
    blocks = [Block([start]), *chain]
    for block in blocks:
        for op in block.ops:
            op.location = fifo.location
    for block in program.body.blocks:
        if isinstance(previous := block.last_op, DmaStartOp) and previous.following is last:
            previous.successors = [previous.first, blocks[0]]
    program.body.insert_block_before(blocks, last)
