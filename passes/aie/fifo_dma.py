"""The DMA programs that move the objects of FIFOs between pools."""

import itertools
from dataclasses import dataclass
from itertools import pairwise

from xdsl.ir import Block, Operation, Region, SSAValue

from ...dialects.aie import addressing
from ...dialects.aie.array import EndOp, MemOp, MemTileDmaOp, position_of
from ...dialects.aie.attributes import Direction, LockAction
from ...dialects.aie.bd import DmaBdOp
from ...dialects.aie.dma import DmaStartOp, NextBdOp
from ...dialects.aie.fifo import Endpoint, FifoOp
from ...dialects.aie.flows import ChannelId
from ...dialects.aie.numbers import int32
from ...dialects.aie.resources import UseLockOp
from ...support.ir.locations import inherit_location
from .pools import Part, Pool


@dataclass(frozen=True)
class Transfers:
    """What one DMA channel does for a FIFO."""

    fifo: FifoOp
    channel: ChannelId
    end: Endpoint
    pool: Pool

    @property
    def rounds(self) -> int | None:
        """Of its chain; None for ever."""
        count = self.fifo.iter_count
        return (
            count.value.data if count is not None and self.channel.tile.kind == "memory" else None
        )

    def _bd(self, buffer: SSAValue, part: Part, sending: bool) -> Block:
        takes, gives = (part.full, part.free) if sending else (part.free, part.full)
        bd = DmaBdOp(buffer, part.offset, part.length, self.end.pattern)
        if sending and (padding := self.fifo.padding):
            bd.pad_dimensions = padding
            bd.set_number("len", addressing.padded_length(self.end.pattern, padding.data))
        amount = self.pool.weight // (self.fifo.repeats if sending else 1)
        acquire = UseLockOp(takes, LockAction.ACQUIRE, amount)
        return Block([acquire, bd, UseLockOp(gives, LockAction.RELEASE, amount)])

    def blocks(self, end: Block) -> list[Block]:
        sending, pool = self.channel.direction == Direction.MM2S, self.pool
        is_alone = len(pool.buffers) == 1 and self.rounds is None  # Then going round repeats it.
        repeats = range(self.fifo.repeats if sending and not is_alone else 1)
        steps = itertools.product(pool.buffers, repeats, pool.parts)
        blocks = [self._bd(buffer, part, sending) for buffer, _, part in steps]
        for block, following in pairwise([*blocks, blocks[0] if self.rounds is None else end]):
            block.add_op(NextBdOp(following))
        return blocks


def dma_program(tile: SSAValue, work: list[Transfers]) -> Operation:
    starts = [*(Block() for _ in work), Block([EndOp()])]
    body = Region()
    for transfers, (start, following) in zip(work, pairwise(starts), strict=True):
        chain, channel = transfers.blocks(starts[-1]), transfers.channel
        start.add_op(op := DmaStartOp(channel.direction, channel.number, chain[0], following))
        if transfers.rounds is not None:
            op.repeat_count = int32(transfers.rounds - 1)
        body.add_block([start, *chain])
        for op in (op for block in (start, *chain) for op in block.ops):
            op.location = transfers.fifo.location
    body.add_block(starts[-1])
    program = (MemOp if position_of(tile).kind == "compute" else MemTileDmaOp)(tile, body)
    inherit_location(program, work[0].fifo.location)
    return program
