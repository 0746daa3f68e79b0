"""The DMA programs that move the objects of FIFOs between pools."""

from itertools import pairwise, product

from xdsl.ir import Block, Region, SSAValue

from ...dialects.aie import addressing
from ...dialects.aie.array import EndOp, MemOp, MemTileDmaOp, TileProgram, position_of
from ...dialects.aie.attributes import LockAction
from ...dialects.aie.bd import DmaBdOp
from ...dialects.aie.dma import DmaStartOp, NextBdOp
from ...dialects.aie.flows import ChannelId
from ...dialects.aie.numbers import int32
from ...dialects.aie.resources import UseLockOp
from .buffer_pools import BufferPool, Part
from .fifo_ends import FifoEnd


def empty_program(tile: SSAValue) -> TileProgram:
    kind = MemOp if position_of(tile).kind == "compute" else MemTileDmaOp
    return kind(tile, Region(Block([EndOp()])))


def _bd(end: FifoEnd, buffer: SSAValue, part: Part, weight: int) -> Block:
    pattern = end.fifo.dimensions.data[end.number].pattern
    bd = DmaBdOp(buffer, part.offset, part.length, pattern)
    if end.is_producer:
        takes, gives, amount = part.full, part.free, weight // end.fifo.repeats
        if padding := end.fifo.padding:
            bd.pad_dimensions = padding
            bd.set_number("len", addressing.padded_length(pattern, padding.data))
    else:
        takes, gives, amount = part.free, part.full, weight
    acquire = UseLockOp(takes, LockAction.ACQUIRE, amount)
    return Block([acquire, bd, UseLockOp(gives, LockAction.RELEASE, amount)])


def add_chain(program: TileProgram, end: FifoEnd, channel: ChannelId, pool: BufferPool) -> None:
    """Have `channel` go round the pool: for ever, or on a MemTile `iter_count` times."""
    fifo, last = end.fifo, program.body.blocks[-1]
    rounds = fifo.iter_count if channel.tile.kind == "memory" else None
    repeats_itself = len(pool.buffers) == 1 and rounds is None
    repeats = fifo.repeats if end.is_producer and not repeats_itself else 1
    steps = product(pool.buffers, range(repeats), pool.parts)
    chain = [_bd(end, buffer, part, pool.weight) for buffer, _, part in steps]
    for block, following in pairwise([*chain, chain[0] if rounds is None else last]):
        block.add_op(NextBdOp(following))

    start = DmaStartOp(channel.direction, channel.number, chain[0], last)
    if rounds is not None:
        start.repeat_count = int32(rounds.value.data - 1)
    blocks = [Block([start]), *chain]
    for block in blocks:
        for op in block.ops:
            op.location = fifo.location
    for block in program.body.blocks:
        if isinstance(previous := block.last_op, DmaStartOp) and previous.following is last:
            previous.successors = [previous.first, blocks[0]]
    program.body.insert_block_before(blocks, last)
