"""DMA programs: channels, and the chains of buffer descriptors (BDs) that they run."""

from dataclasses import dataclass
from typing import NamedTuple, Self

from xdsl.dialects.builtin import (
    I32,
    IndexType,
    IntegerAttr,
    MemRefType,
    StringAttr,
    SymbolNameConstraint,
    i1,
)
from xdsl.ir import Block, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    successor_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import HasParent, IsTerminator, SymbolOpInterface

from ...support.devices.npu import Position
from ...support.errors import TegulaError
from ...support.ir_types import spec_of
from ...support.locations import error_at
from .array import (
    BufferOp,
    DeviceOp,
    EndOp,
    FlowOp,
    LockOp,
    MemOp,
    MemTileDmaOp,
    TileProgram,
    UseLockOp,
    int32,
    position_of,
)
from .attributes import DimsAttr, Direction, DirectionAttr, PadsAttr
from .patterns import Dim, Pattern, length


class ChannelId(NamedTuple):
    tile: Position
    direction: Direction
    number: int

    def __str__(self) -> str:
        return f"{self.direction} {self.number} of {self.tile}"


def ends_of(flow: FlowOp) -> tuple[ChannelId, ChannelId]:
    return (
        ChannelId(position_of(flow.source), Direction.MM2S, flow.source_channel.value.data),
        ChannelId(position_of(flow.dest), Direction.S2MM, flow.dest_channel.value.data),
    )


@irdl_op_definition
class ShimAllocationOp(IRDLOperation):
    """Names a ShimTile's channel for the runtime sequence."""

    name = "aie.shim_dma_allocation"
    sym_name = prop_def(SymbolNameConstraint())
    tile = operand_def(IndexType)
    direction = prop_def(DirectionAttr)
    number = prop_def(IntegerAttr[I32])
    traits = traits_def(HasParent(DeviceOp), SymbolOpInterface())
    assembly_format = "$sym_name `(` $tile `,` $direction `,` $number `)` attr-dict"

    def __init__(self, name: str, tile: SSAValue, direction: Direction, number: int) -> None:
        properties = {
            "sym_name": StringAttr(name),
            "direction": DirectionAttr(direction),
            "number": int32(number),
        }
        super().__init__(operands=[tile], properties=properties)

    @property
    def channel(self) -> ChannelId:
        return ChannelId(position_of(self.tile), self.direction.data, self.number.value.data)

    def verify_(self) -> None:
        if (tile := self.channel.tile).kind != "shim":
            raise TegulaError(f"needs a ShimTile, but has {tile}")


@irdl_op_definition
class DmaStartOp(IRDLOperation):
    """Queues the chain at `first` on a channel, to run `repeat_count` + 1 times, and goes on."""

    name = "aie.dma_start"
    direction = prop_def(DirectionAttr)
    number = prop_def(IntegerAttr[I32])
    repeat_count = opt_prop_def(IntegerAttr[I32])
    first = successor_def()
    following = successor_def()
    valid = result_def(i1)
    traits = traits_def(IsTerminator(), HasParent(MemOp, MemTileDmaOp))
    assembly_format = (
        "`(` $direction `,` $number `,` $first `,` $following"
        " (`,` `repeat_count` `=` $repeat_count^)? `)` attr-dict"
    )

    def __init__(self, direction: Direction, number: int, first: Block, following: Block) -> None:
        properties = {"direction": DirectionAttr(direction), "number": int32(number)}
        super().__init__(properties=properties, successors=[first, following], result_types=[i1])


@irdl_op_definition
class NextBdOp(IRDLOperation):
    name = "aie.next_bd"
    next = successor_def()
    traits = traits_def(IsTerminator(), HasParent(MemOp, MemTileDmaOp))
    assembly_format = "$next attr-dict"

    def __init__(self, next: Block) -> None:
        super().__init__(successors=[next])


@irdl_op_definition
class DmaBdOp(IRDLOperation):
    """`aie.dma_bd(%buffer : TYPE, OFFSET, LENGTH, [DIMENSIONS], [PADDING])`, all in elements.

    The length includes padding. If it exceeds the pattern's, the outermost dimension goes on.
    """

    name = "aie.dma_bd"
    buffer = operand_def(MemRefType)
    offset = prop_def(IntegerAttr[I32])
    len = prop_def(IntegerAttr[I32])
    dimensions = opt_prop_def(DimsAttr)
    pad_dimensions = opt_prop_def(PadsAttr)
    traits = traits_def(HasParent(MemOp, MemTileDmaOp))

    def __init__(self, buffer: SSAValue, offset: int, count: int, pattern: Pattern = ()) -> None:
        dimensions = DimsAttr(pattern) if pattern else None
        properties = {"offset": int32(offset), "len": int32(count), "dimensions": dimensions}
        super().__init__(operands=[buffer], properties=properties)

    @property
    def padding(self) -> tuple[tuple[int, int], ...]:
        return self.pad_dimensions.data if self.pad_dimensions else ()

    @property
    def pattern(self) -> Pattern:
        """The dimensions, with the outermost as long as the length makes it."""
        total = self.len.value.data
        if not self.dimensions or not self.dimensions.data:
            return (Dim(total, 1),)
        outermost, *inner = self.dimensions.pattern
        if self.padding:
            return (outermost, *inner)
        turn = max(length(inner), 1)
        if total % turn:
            raise TegulaError(
                f"moves {total} elements, which is not a multiple of its inner {turn}"
            )
        return (Dim(total // turn, outermost.stride), *inner)

    def verify_(self) -> None:
        if not isinstance(self.buffer.owner, BufferOp):
            raise TegulaError("needs an 'aie.buffer' as its buffer")

    def print(self, printer: Printer) -> None:
        with printer.in_parens():
            printer.print_ssa_value(self.buffer)
            printer.print_string(f" : {self.buffer.type}")
            printer.print_string(f", {self.offset.value.data}, {self.len.value.data}")
            for part in filter(None, (self.dimensions, self.pad_dimensions)):
                printer.print_string(", ")
                part.print_parameter(printer)
        printer.print_op_attributes(self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def more() -> bool:
            return parser.parse_optional_punctuation(",") is not None

        with parser.in_parens():
            operand = parser.parse_unresolved_operand()
            parser.parse_punctuation(":")
            buffer = parser.resolve_operand(operand, parser.parse_type())
            offset = parser.parse_integer() if more() else 0
            op = cls(buffer, offset, parser.parse_integer() if more() else spec_of(buffer).count)
            if more():
                op.dimensions = DimsAttr.parse_bare(parser)
            if more():
                op.pad_dimensions = PadsAttr.parse_bare(parser)
        op.attributes.update(parser.parse_optional_attr_dict())
        return op


@dataclass(frozen=True)
class ChainLink:
    acquire: UseLockOp | None
    bd: DmaBdOp
    release: UseLockOp | None


@dataclass(frozen=True)
class Chain:
    """What one `aie.dma_start` queues. After the last link it goes back to `loops_to`, or ends."""

    start: DmaStartOp
    channel: ChannelId
    links: list[ChainLink]
    loops_to: int | None

    @property
    def runs(self) -> int:
        repeats = self.start.repeat_count
        return 1 + (repeats.value.data if repeats is not None else 0)


def chains_of(program: TileProgram) -> list[Chain]:
    """The tasks that a tile's DMA program queues, in order."""
    starts: list[DmaStartOp] = []
    op = program.body.blocks[0].last_op
    while isinstance(op, DmaStartOp):
        if op in starts:
            raise error_at(op, "'aie.dma_start' is reached again, so it would be queued for ever")
        starts.append(op)
        op = op.following.last_op
    return [_chain(start, program.position) for start in starts]


def _chain(start: DmaStartOp, tile: Position) -> Chain:
    channel = ChannelId(tile, start.direction.data, start.number.value.data)
    blocks: list[Block] = []
    block: Block | None = start.first
    while block is not None and block not in blocks and not isinstance(block.first_op, EndOp):
        blocks.append(block)
        block = block.last_op.next if isinstance(block.last_op, NextBdOp) else None
    loops_to = blocks.index(block) if block is not None and block in blocks else None
    return Chain(start, channel, [_link(block) for block in blocks], loops_to)


def _link(block: Block) -> ChainLink:
    *ops, last = (op for op in block.ops if not isinstance(op, BufferOp | LockOp))
    uses = [op for op in ops if isinstance(op, UseLockOp)]
    bds = [op for op in ops if isinstance(op, DmaBdOp)]
    acquires, releases = [u for u in uses if u.acquires], [u for u in uses if not u.acquires]
    for kind, found in (("'aie.dma_bd'", bds), ("acquire", acquires), ("release", releases)):
        if len(found) > 1:
            raise error_at(found[1], f"a BD has at most one {kind}, but this has {len(found)}")
    if strangers := [op for op in ops if op not in (*uses, *bds)]:
        raise error_at(strangers[0], f"a BD cannot run '{strangers[0].name}'")
    if not bds or isinstance(last, DmaStartOp):
        raise error_at(last, "a BD's block needs an 'aie.dma_bd', and 'aie.next_bd' or 'aie.end'")
    return ChainLink(next(iter(acquires), None), bds[0], next(iter(releases), None))
