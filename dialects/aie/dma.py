"""DMA programs: the channels that a tile starts, and the order of their BDs."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import (
    I32,
    BoolAttr,
    IndexType,
    IntegerAttr,
    StringAttr,
    SymbolNameConstraint,
    i1,
)
from xdsl.ir import Block, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_attr_def,
    opt_prop_def,
    prop_def,
    result_def,
    successor_def,
    traits_def,
    var_region_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import HasAncestor, HasParent, IsTerminator, NoTerminator, SymbolOpInterface

from ...support.devices.npu import Position
from ...support.errors import TegulaError
from .array import (
    DeviceOp,
    MemOp,
    MemTileDmaOp,
    position_of,
    tile_kind,
)
from .attributes import Direction, DirectionAttr, PacketAttr
from .flows import ChannelId
from .numbers import int32


@irdl_op_definition
class ShimAllocationOp(IRDLOperation):
    """Names a ShimTile's channel for the runtime sequence."""

    name = "aie.shim_dma_allocation"
    sym_name = prop_def(SymbolNameConstraint())
    tile = operand_def(IndexType)
    direction = prop_def(DirectionAttr)
    number = prop_def(IntegerAttr[I32])
    packet = opt_prop_def(PacketAttr)
    traits = traits_def(HasParent(DeviceOp), SymbolOpInterface())

    def __init__(self, name: str, tile: SSAValue, direction: Direction, number: int) -> None:
        properties = {
            "sym_name": StringAttr(name),
            "direction": DirectionAttr(direction),
            "number": int32(number),
        }
        super().__init__(operands=[tile], properties=properties)

    @property
    def channel(self) -> ChannelId:
        """The channel that it names."""
        return ChannelId(position_of(self.tile), self.direction.data, self.number.value.data)

    def verify_(self) -> None:
        if tile_kind(self.tile) != "shim":
            raise TegulaError(f"needs a ShimTile, but has {self.channel.tile}")

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_symbol_name(self.sym_name)
        with printer.in_parens():
            printer.print_ssa_value(self.tile)
            printer.print_string(f", {self.direction.data}, {self.number.value.data}")
            if self.packet:
                printer.print_string(", ")
                self.packet.print_parameter(printer)
        printer.print_op_attributes(self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name = parser.parse_symbol_name().data
        with parser.in_parens():
            tile = parser.parse_operand(IndexType())
            parser.parse_punctuation(",")
            direction = parser.parse_str_enum(Direction)
            parser.parse_punctuation(",")
            op = cls(name, tile, direction, parser.parse_integer())
            if parser.parse_optional_punctuation(","):
                op.packet = PacketAttr.parse_bare(parser)
        op.attributes.update(parser.parse_optional_attr_dict())
        return op


class Start(IRDLOperation):
    """Queues a chain on a channel, to run `repeat_count` + 1 times.

    `pad_value` is the 32-bit word that the channel sends wherever one of its BDs has padding.
    """

    direction = prop_def(DirectionAttr)
    number = prop_def(IntegerAttr[I32])
    pad_value = opt_attr_def(IntegerAttr[I32])
    valid = result_def(i1)

    @property
    def runs(self) -> int:
        """How many times the chain runs."""
        repeats = self.get_attr_or_prop("repeat_count")
        return 1 + (repeats.value.data if isinstance(repeats, IntegerAttr) else 0)

    @property
    def pad_word(self) -> int:
        """`pad_value` as an unsigned number, which is 0 if there is none."""
        return 0 if self.pad_value is None else self.pad_value.value.data % 2**32

    def channel_on(self, tile: Position) -> ChannelId:
        """:meta private:"""
        return ChannelId(tile, self.direction.data, self.number.value.data)


@irdl_op_definition
class DmaOp(Start):
    """Starts a channel on a chain with one BD in each region, which loops unless `loop` is off."""

    name = "aie.dma"
    loop = opt_attr_def(BoolAttr)
    repeat_count = opt_attr_def(IntegerAttr)
    sym_name = opt_attr_def(StringAttr)
    """A name, for the reader."""
    bodies = var_region_def("single_block")
    traits = traits_def(HasParent(MemOp, MemTileDmaOp), NoTerminator())

    def __init__(
        self, direction: Direction, number: int, bodies: Sequence[Region], *, loop: bool = True
    ) -> None:
        super().__init__(
            properties={"direction": DirectionAttr(direction), "number": int32(number)},
            attributes={"loop": None if loop else BoolAttr.from_bool(False)},
            regions=[bodies],
            result_types=[i1],
        )

    @property
    def loops_to(self) -> int | None:
        """:meta private:"""
        return 0 if self.bodies and (self.loop is None or self.loop.value.data) else None

    def print(self, printer: Printer) -> None:
        printer.print_string(f"({self.direction.data}, {self.number.value.data})")
        printer.print_op_attributes(self.attributes)
        printer.print_string(" ")
        with printer.in_square_brackets():
            printer.print_list(self.bodies, printer.print_region)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        with parser.in_parens():
            direction = DirectionAttr(parser.parse_str_enum(Direction))
            parser.parse_punctuation(",")
            properties = {"direction": direction, "number": int32(parser.parse_integer())}
        return cls.create(
            result_types=[i1],
            properties=properties,
            attributes=parser.parse_optional_attr_dict(),
            regions=parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_region),
        )


@irdl_op_definition
class DmaStartOp(Start):
    """Starts a channel on the chain that begins at `first`. The program goes on at `following`."""

    name = "aie.dma_start"
    repeat_count = opt_prop_def(IntegerAttr[I32])
    first = successor_def()
    following = successor_def()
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
    """Ends the block of a BD, and names the block of the next."""

    name = "aie.next_bd"
    next = successor_def()
    traits = traits_def(IsTerminator(), HasAncestor(DeviceOp))
    assembly_format = "$next attr-dict"

    def __init__(self, next: Block) -> None:
        super().__init__(successors=[next])
