"""The chains of BDs that a DMA program or a task describes, in either of their styles."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from xdsl.ir import Block, Operation

from ...support.ir.locations import error_at
from .array import EndOp, TileProgram
from .bd import DmaBdOp
from .dma import DmaOp, DmaStartOp, NextBdOp, Start
from .flows import ChannelId
from .resources import BufferOp, LockOp, UseLockOp
from .tasks import Configure


@dataclass(frozen=True)
class ChainLink:
    """One BD, with the uses of locks before and after it."""

    acquire: UseLockOp | None
    bd: DmaBdOp
    release: UseLockOp | None

    @property
    def ops(self) -> list[UseLockOp | DmaBdOp]:
        """Those of the three that it has."""
        return [op for op in (self.acquire, self.bd, self.release) if op is not None]


@dataclass(frozen=True)
class BdChain:
    """What the op `start` queues. After the last link it goes back to `loops_to`, or ends."""

    start: Operation
    channel: ChannelId
    links: list[ChainLink]
    loops_to: int | None
    runs: int
    pad_value: int = 0
    """The unsigned 32-bit word with which its BDs pad."""

    def successors(self) -> Iterator[tuple[DmaBdOp, DmaBdOp | None]]:
        """Each of its BDs, with the one that follows it."""
        bds = [link.bd for link in self.links]
        last = None if self.loops_to is None else bds[self.loops_to]
        return zip(bds, [*bds[1:], last], strict=False)


def chains_of(program: TileProgram) -> list[BdChain]:
    """The chains of BDs that a tile's DMA program queues, in order, in either style of syntax."""
    chains: list[BdChain] = []
    for op in program.body.blocks[0].ops:
        if isinstance(op, DmaOp):
            links = [_link(region.block.ops, op) for region in op.bodies]
            chains.append(_started(op, program, links, op.loops_to))
    starts, op = list[DmaStartOp](), program.body.blocks[0].last_op
    while isinstance(op, DmaStartOp):
        if op in starts:
            raise error_at(op, "'aie.dma_start' is reached again, so it would be queued for ever")
        starts.append(op)
        chains.append(_started(op, program, *_follow(op.first)))
        op = op.following.last_op
    return chains


def _started(
    start: Start, program: TileProgram, links: list[ChainLink], loops_to: int | None
) -> BdChain:
    channel = start.channel_on(program.position)
    return BdChain(start, channel, links, loops_to, start.runs, start.pad_word)


def chain_of_task(task: Configure, channel: ChannelId) -> BdChain:
    """Its last BD may name, by `next_bd_id`, the one that it goes back to."""
    first = task.body.blocks[0]
    links, loops_to = _follow(
        first.first_op.next if isinstance(first.first_op, NextBdOp) else first
    )
    if links and loops_to is None and (named := links[-1].bd.next_bd_id) is not None:
        loops_to = next((n for n, link in enumerate(links) if link.bd.bd_id == named), None)
    return BdChain(task, channel, links, loops_to, task.runs)


def _follow(first: Block) -> tuple[list[ChainLink], int | None]:
    blocks: list[Block] = []
    block: Block | None = first
    while block is not None and block not in blocks and not isinstance(block.first_op, EndOp):
        blocks.append(block)
        block = block.last_op.next if isinstance(block.last_op, NextBdOp) else None
    loops_to = blocks.index(block) if block is not None and block in blocks else None
    return [_link(each.ops, each.last_op) for each in blocks if each.last_op], loops_to


def _link(block: Iterable[Operation], end: Operation) -> ChainLink:
    passive = BufferOp | LockOp | NextBdOp | EndOp
    ops = [op for op in block if not isinstance(op, passive) and op.dialect_name() != "arith"]
    uses = [op for op in ops if isinstance(op, UseLockOp)]
    bds = [op for op in ops if isinstance(op, DmaBdOp)]
    acquires, releases = [u for u in uses if u.acquires], [u for u in uses if not u.acquires]
    for kind, found in (("'aie.dma_bd'", bds), ("acquire", acquires), ("release", releases)):
        if len(found) > 1:
            raise error_at(found[1], f"a BD has at most one {kind}, but this has {len(found)}")
    if not bds or isinstance(end, DmaStartOp):
        raise error_at(end, "a BD's block needs an 'aie.dma_bd', and 'aie.next_bd' or 'aie.end'")
    if strangers := [op for op in ops if op not in (*uses, *bds)]:
        raise error_at(strangers[0], f"a BD cannot run '{strangers[0].name}'")
    acquire = next((use for use in acquires if not use.is_skipped), None)
    return ChainLink(acquire, bds[0], next(iter(releases), None))
