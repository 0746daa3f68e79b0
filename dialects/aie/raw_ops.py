"""The runtime sequence's raw commands, in both of mlir-aie's spellings."""

from collections.abc import Sequence
from typing import ClassVar, Self

from xdsl.dialects import memref
from xdsl.dialects.builtin import (
    I32,
    BoolAttr,
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    FlatSymbolRefAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    MemRefType,
    Signedness,
)
from xdsl.ir import Attribute
from xdsl.irdl import (
    attr_def,
    irdl_op_definition,
    operand_def,
    opt_attr_def,
    prop_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import SymbolTable
from xdsl.utils.hints import isa

from ...support.devices.npu import WORD_BYTES, Position
from ...support.devices.registers import (
    OFFSET_MASK,
    WORD_MASK,
    RegisterBank,
    bank_of,
    register_at,
    split_address,
)
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from .array import TileOp, device_of, position_of, tile_kind
from .attributes import DirectionAttr, parse_direction
from .bd_limits import within
from .flows import ChannelId
from .numbers import Deferring, int32, parse_entry
from .raw import (
    MOST_CONTROL_WORDS,
    READ_OPCODE,
    WRITE_OPCODE,
    RawOp,
    RawWrite,
    check_tile,
    control_bank,
    offset_in,
    queue_bank,
)
from .resources import BufferOp

_UI32 = IntegerType(32, Signedness.UNSIGNED)
_UNSIGNED = "address", "addr", "value", "mask"


class Numbered(RawOp, Deferring):
    """Its `OPERANDS` are attributes in the earlier spelling, and values in the later.

    :meta private:
    """

    OPERANDS: ClassVar[tuple[str, ...]] = ()

    @property
    def is_settled(self) -> bool:
        return not self.dynamic

    def set_number(self, field: str, number: int) -> None:
        is_unsigned = field in _UNSIGNED
        word = int32(number).value.data & WORD_MASK
        self.attributes[field] = IntegerAttr(word, _UI32) if is_unsigned else int32(number)

    def print_operand(self, printer: Printer, field: str) -> None:
        number = self.attributes[field]
        assert isinstance(number, IntegerAttr)
        self.print_entry(printer, field, number.value.data)

    def print_tail(self, printer: Printer, *, has_types: bool = True) -> None:
        """The attributes, less those that were printed as operands, and the operands' types."""
        printed = self.OPERANDS if self.dynamic else ()
        printer.print_op_attributes({k: v for k, v in self.attributes.items() if k not in printed})
        if printed and has_types:
            printer.print_string(" : " + ", ".join(["i32"] * len(printed)))

    def parse_tail(self, parser: Parser) -> Self:
        self.attributes = parser.parse_optional_attr_dict() | self.attributes
        if parser.parse_optional_punctuation(":"):
            parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
        return self


def _word(number: IntegerAttr) -> int:
    return int32(number.value.data).value.data & WORD_MASK


class Addressed(RawOp):
    """`address` counts words of `buffer`, or bytes of the tile at `column` and `row`.

    With none of those it is an address in the array, whose top bits are the column and the row.
    """

    address = attr_def(IntegerAttr)
    buffer = opt_attr_def(FlatSymbolRefAttr)
    column = opt_attr_def(IntegerAttr[I32])
    row = opt_attr_def(IntegerAttr[I32])

    def at_address(self, words: Sequence[int], mask: int = WORD_MASK) -> list[RawWrite]:
        """:meta private:"""
        address = _word(self.address)
        if self.buffer is not None:
            name = self.buffer.root_reference
            buffers = (op for op in device_of(self).block.ops if isinstance(op, BufferOp))
            if (buffer := next((op for op in buffers if op.sym_name == name), None)) is None:
                raise TegulaError(f"names {self.buffer}, which is no 'aie.buffer' of this device")
            return [RawWrite(buffer, address * WORD_BYTES, words, mask)]
        if self.column is None and self.row is None:
            return [RawWrite(*split_address(address), words, mask)]
        if self.column is None or self.row is None:
            raise TegulaError("needs both 'column' and 'row', or neither")
        tile = Position(self.column.value.data, self.row.value.data)
        return [RawWrite(tile, address & OFFSET_MASK, words, mask)]


class WordWrite(Addressed, Numbered):
    """:meta private:"""

    value = attr_def(IntegerAttr)

    def print(self, printer: Printer) -> None:
        if self.dynamic:
            with printer.in_parens():
                printer.print_list(self.OPERANDS, lambda field: self.print_operand(printer, field))
        self.print_tail(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        op, round = cls.create(), parser.Delimiter.PAREN
        entries = parser.parse_optional_comma_separated_list(round, lambda: parse_entry(parser))
        if entries is not None and len(entries) != len(cls.OPERANDS):
            raise TegulaError(f"expected {len(cls.OPERANDS)} operands: {', '.join(cls.OPERANDS)}")
        for field, entry in zip(cls.OPERANDS, entries or (), strict=False):
            op.give(field, entry)
        return op.parse_tail(parser)


@irdl_op_definition
class Write32Op(WordWrite):
    """Writes one word to a register or to memory."""

    name = "aiex.npu.write32"
    OPERANDS: ClassVar[tuple[str, ...]] = "address", "value"

    def writes(self) -> list[RawWrite]:
        return self.at_address([_word(self.value)])


@irdl_op_definition
class MaskWrite32Op(WordWrite):
    """Writes the bits of one word that `mask` has, and leaves the others."""

    name = "aiex.npu.maskwrite32"
    OPERANDS: ClassVar[tuple[str, ...]] = "address", "value", "mask"
    mask = attr_def(IntegerAttr)

    def writes(self) -> list[RawWrite]:
        return self.at_address([_word(self.value)], _word(self.mask))


@irdl_op_definition
class BlockWriteOp(Addressed):
    """Writes the words of a `memref.global`, one after the other."""

    name = "aiex.npu.blockwrite"
    data = operand_def(MemRefType)
    assembly_format = "`(` $data `)` attr-dict `:` type($data)"

    def writes(self) -> list[RawWrite]:
        source = self.data.owner
        is_global = isinstance(source, memref.GetGlobalOp)
        named = SymbolTable.lookup_symbol(device_of(self), source.name_) if is_global else None
        content = named.initial_value if isinstance(named, memref.GlobalOp) else None
        if not isa(content, DenseIntOrFPElementsAttr):
            raise TegulaError("needs a 'memref.global' of its device, with a value, as its data")
        if spec_of(self.data).element.size != WORD_BYTES:
            raise TegulaError(f"needs data of 32-bit words, but has {self.data.type}")
        return self.at_address(memoryview(content.data.data).cast("I").tolist())


@irdl_op_definition
class AddressPatchOp(Numbered):
    """Points a ShimTile's BD at the byte `arg_plus` of the sequence's argument `arg_idx`.

    `addr` is the address in the array of the BD's second word.
    """

    name = "aiex.npu.address_patch"
    OPERANDS: ClassVar[tuple[str, ...]] = ("arg_plus",)
    addr = attr_def(IntegerAttr)
    arg_idx = attr_def(IntegerAttr[I32])
    arg_plus = attr_def(IntegerAttr[I32])

    def writes(self) -> list[RawWrite]:
        tile, offset = split_address(_word(self.addr))
        register = register_at(tile, offset)
        address = bank_of("shim", "bd").fields["base_address"]
        if register.bank is not bank_of("shim", "bd") or register.word != address.word:
            raise TegulaError(
                f"patches {register}, but only a ShimTile's BDs address DRAM, in word 1"
            )
        if (plus := _word(self.arg_plus)) % WORD_BYTES:
            raise TegulaError(f"has an offset of {plus} bytes, but a DMA counts in words of 4")
        return [RawWrite(tile, offset, [plus])]

    def print(self, printer: Printer) -> None:
        if self.dynamic:
            with printer.in_parens():
                self.print_operand(printer, "arg_plus")
                printer.print_string(" : i32")
        if "addr" in self.pending:
            printer.print_string(" addr ")
            self.print_operand(printer, "addr")
            printer.print_string(" : i32")
        self.print_tail(printer, has_types=False)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def operand(field: str) -> None:
            op.give(field, parse_entry(parser))
            parser.parse_punctuation(":")
            parser.parse_type()

        op = cls.create()
        if parser.parse_optional_punctuation("("):
            operand("arg_plus")
            parser.parse_punctuation(")")
        if parser.parse_optional_keyword("addr"):
            operand("addr")
        return op.parse_tail(parser)


@irdl_op_definition
class PushQueueOp(Numbered):
    """Queues the chain that begins at the BD `bd_id` on a channel, for `repeat_count` + 1 runs."""

    name = "aiex.npu.push_queue"
    OPERANDS: ClassVar[tuple[str, ...]] = "bd_id", "repeat_count"
    column = prop_def(IntegerAttr[I32])
    row = prop_def(IntegerAttr[I32])
    direction = prop_def(DirectionAttr)
    number = prop_def(IntegerAttr[I32])
    bd_id = attr_def(IntegerAttr[I32])
    repeat_count = attr_def(IntegerAttr[I32])
    issue_token = attr_def(BoolAttr)

    @property
    def channel(self) -> ChannelId:
        """The channel that will run the task."""
        tile = Position(self.column.value.data, self.row.value.data)
        return ChannelId(tile, self.direction.data, self.number.value.data)

    def writes(self) -> list[RawWrite]:
        channel, bank = self.channel, queue_bank(self.channel)
        fields = {"bd_id": self.bd_id.value.data, "repeat_count": self.repeat_count.value.data}
        words = bank.pack(fields | {"issue_token": bool(self.issue_token)})
        return [RawWrite(channel.tile, offset_in(bank, channel), words)]

    def print(self, printer: Printer) -> None:
        channel = self.channel
        column, row = channel.tile
        printer.print_string(f"({column}, {row}, {channel.direction} : {channel.number})")
        for keyword, field in zip(("bd_id", "repeat"), self.OPERANDS, strict=True):
            if self.dynamic:
                printer.print_string(f" {keyword} ")
                self.print_operand(printer, field)
        self.print_tail(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties: dict[str, Attribute] = {}
        with parser.in_parens():
            for field in ("column", "row"):
                properties[field] = int32(parser.parse_integer())
                parser.parse_punctuation(",")
            properties["direction"] = parse_direction(parser)
            parser.parse_punctuation(":")
            properties["number"] = int32(parser.parse_integer())
        op = cls.create(properties=properties)
        for keyword, field in zip(("bd_id", "repeat"), cls.OPERANDS, strict=True):
            if parser.parse_optional_keyword(keyword):
                op.give(field, parse_entry(parser))
        return op.parse_tail(parser)


@irdl_op_definition
class ControlPacketOp(RawOp):
    """A control packet: with `opcode` 0 it writes `data` at an address in the array.

    With `opcode` 1 it reads `length` words, which the tile sends as a packet with `stream_id`.
    """

    name = "aiex.control_packet"
    address = attr_def(IntegerAttr)
    opcode = attr_def(IntegerAttr[I32])
    stream_id = attr_def(IntegerAttr[I32])
    length = opt_attr_def(IntegerAttr[I32])
    data = opt_attr_def(DenseArrayBase[I32])
    assembly_format = "attr-dict"

    @property
    def target(self) -> tuple[Position, int]:
        """The tile, and the offset in it."""
        return split_address(_word(self.address))

    @property
    def words_read(self) -> int:
        """0 if it writes."""
        is_read = self.opcode.value.data == READ_OPCODE and self.length is not None
        return self.length.value.data if is_read and self.length else 0

    def writes(self) -> list[RawWrite]:
        if self.opcode.value.data == READ_OPCODE:
            check_tile(self.target[0], device_of(self).npu)
            within("a length of", self.words_read, 1, MOST_CONTROL_WORDS, "a control packet")
            return []
        if self.opcode.value.data != WRITE_OPCODE:
            raise TegulaError(f"has the opcode {self.opcode.value.data}, which is not modelled")
        if self.data is None:
            raise TegulaError("writes, so it needs 'data'")
        return [RawWrite(*self.target, [word & WORD_MASK for word in self.data.get_values()])]


class Reset(RawOp):
    """:meta private:"""

    tile = operand_def(IndexType)

    @property
    def is_settled(self) -> bool:
        tile_kind(self.tile)
        return isinstance(self.tile.owner, TileOp)

    def pulse(self, bank: RegisterBank, offset: int) -> list[RawWrite]:
        bit = bank.fields["reset"].mask
        return [RawWrite(position_of(self.tile), offset, [value], bit) for value in (bit, 0)]


@irdl_op_definition
class CoreResetOp(Reset):
    """Takes a core back to the start of its program. One that has ended must be enabled again."""

    name = "aiex.core_reset"
    assembly_format = "`(` $tile `)` attr-dict"

    def writes(self) -> list[RawWrite]:
        if tile_kind(self.tile) != "compute":
            raise TegulaError(f"needs a CompTile, but has {position_of(self.tile)}")
        return self.pulse(bank := bank_of("compute", "core_control"), bank.offset)


@irdl_op_definition
class ChannelResetOp(Reset):
    """Drops the running and the queued tasks of a channel. Its BDs and locks stay as they are."""

    name = "aiex.dma_channel_reset"
    direction = prop_def(DirectionAttr)
    number = prop_def(IntegerAttr[I32])
    assembly_format = "`(` $tile `,` $direction `,` $number `)` attr-dict"

    def writes(self) -> list[RawWrite]:
        channel = ChannelId(position_of(self.tile), self.direction.data, self.number.value.data)
        if channel.tile.kind == "shim":
            raise TegulaError(f"resets {channel}, but a ShimTile's channels have no reset")
        return self.pulse(bank := control_bank(channel), offset_in(bank, channel))
