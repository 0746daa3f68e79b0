"""The runtime sequence's tasks: chains of BDs that it writes, starts, awaits and frees."""

from collections.abc import Mapping, Sequence
from typing import Self

from xdsl.dialects.builtin import (
    I32,
    BoolAttr,
    FlatSymbolRefAttr,
    IndexType,
    IntegerAttr,
    SymbolRefAttr,
)
from xdsl.ir import Attribute, Region, SSAValue
from xdsl.irdl import (
    attr_def,
    irdl_op_definition,
    operand_def,
    opt_attr_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer

from ...support.devices.npu import Position
from ...support.errors import TegulaError
from .array import position_of, tile_kind
from .attributes import Direction, DirectionAttr, PacketAttr, parse_direction
from .flows import ChannelId
from .numbers import Deferring, int32, parse_entry
from .sequence import Command


class Configure(Command, Deferring):
    """Writes the BDs of its body. The task will run them `repeat_count` + 1 times."""

    body = region_def()
    task = result_def(IndexType)
    issue_token = opt_attr_def(BoolAttr)
    repeat_count = opt_attr_def(IntegerAttr[I32])
    packet = opt_prop_def(PacketAttr)

    def __init__(
        self,
        tiles: Sequence[SSAValue],
        properties: Mapping[str, Attribute],
        body: Region,
        *,
        issue_token: bool,
    ) -> None:
        super().__init__(
            operands=[*tiles, []],
            properties=properties,
            attributes={"issue_token": BoolAttr.from_bool(True) if issue_token else None},
            regions=[body],
            result_types=[IndexType()],
        )

    @property
    def runs(self) -> int:
        """How many times the task runs its BDs: `repeat_count` + 1."""
        return 1 + (self.repeat_count.value.data if self.repeat_count is not None else 0)

    def set_number(self, field: str, number: int) -> None:
        self.repeat_count = int32(number)

    def verify_(self) -> None:
        if self.body.first_block is None:
            raise TegulaError("needs a BD")

    def print_rest(self, printer: Printer) -> None:
        for value in self.dynamic:
            printer.print_string(" repeat ")
            printer.print_ssa_value(value)
            printer.print_string(f" : {value.type}")
        printer.print_string(" ")
        printer.print_region(self.body)
        printer.print_op_attributes(self.attributes)

    @classmethod
    def parse_rest(
        cls, parser: Parser, operands: list[SSAValue], properties: dict[str, Attribute]
    ) -> Self:
        repeats = parse_entry(parser) if parser.parse_optional_keyword("repeat") else None
        if repeats is not None:
            parser.parse_punctuation(":")
            parser.parse_type()
        if parser.parse_optional_keyword("bd_id"):
            raise TegulaError("a task whose 'bd_id' is chosen at run time is not modelled")
        op = cls.create(
            operands=operands,
            result_types=[IndexType()],
            properties=properties,
            regions=[parser.parse_region()],
            attributes=parser.parse_optional_attr_dict(),
        )
        if repeats is not None:
            op.give("repeat_count", repeats)
        return op


@irdl_op_definition
class ConfigureOp(Configure):
    """Writes the BDs of its body, as a task for a tile's channel."""

    name = "aiex.dma_configure_task"
    tile = operand_def(IndexType)
    direction = prop_def(DirectionAttr)
    number = prop_def(IntegerAttr[I32])

    def __init__(
        self,
        tile: SSAValue,
        direction: Direction,
        number: int,
        body: Region,
        *,
        issue_token: bool = False,
    ) -> None:
        properties = {"direction": DirectionAttr(direction), "number": int32(number)}
        super().__init__([tile], properties, body, issue_token=issue_token)

    @property
    def channel(self) -> ChannelId:
        """The channel that will run the task."""
        return ChannelId(position_of(self.tile), self.direction.data, self.number.value.data)

    def verify_(self) -> None:
        tile_kind(self.tile)
        Configure.verify_(self)

    def print(self, printer: Printer) -> None:
        with printer.in_parens():
            printer.print_ssa_value(self.tile)
            printer.print_string(f", {self.direction.data}, {self.number.value.data}")
            if self.packet:
                printer.print_string(", ")
                self.packet.print_parameter(printer)
        self.print_rest(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        with parser.in_parens():
            tile = parser.parse_operand(IndexType())
            parser.parse_punctuation(",")
            properties: dict[str, Attribute] = {"direction": parse_direction(parser)}
            parser.parse_punctuation(",")
            properties["number"] = int32(parser.parse_integer())
            if parser.parse_optional_punctuation(","):
                properties["packet"] = PacketAttr.parse_bare(parser)
        return cls.parse_rest(parser, [tile], properties)


@irdl_op_definition
class ConfigureForOp(Configure):
    """Writes the BDs of its body, as a task for the channel of a FIFO or of an allocation."""

    name = "aiex.dma_configure_task_for"
    symbol = prop_def(FlatSymbolRefAttr)

    def __init__(self, channel: str, body: Region, *, issue_token: bool = False) -> None:
        super().__init__([], {"symbol": SymbolRefAttr(channel)}, body, issue_token=issue_token)

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.symbol}")
        self.print_rest(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.parse_rest(parser, [], {"symbol": SymbolRefAttr(parser.parse_symbol_name())})


class TaskCommand(Command):
    task = operand_def(IndexType)

    def __init__(self, task: SSAValue) -> None:
        super().__init__(operands=[task])

    @property
    def configured(self) -> Configure:
        """The op that configures its task."""
        if not isinstance(self.task.owner, Configure):
            raise TegulaError("needs the result of an 'aiex.dma_configure_task'")
        return self.task.owner


_TASK_FORMAT = "`(` $task `)` attr-dict"


@irdl_op_definition
class StartTaskOp(TaskCommand):
    """Queues a task on its channel."""

    name = "aiex.dma_start_task"
    assembly_format = _TASK_FORMAT


@irdl_op_definition
class AwaitTaskOp(TaskCommand):
    """Waits for one token of the task's channel, whichever task issued it, and frees the task."""

    name = "aiex.dma_await_task"
    assembly_format = _TASK_FORMAT


@irdl_op_definition
class FreeTaskOp(TaskCommand):
    """Lets later tasks have the ids of this one's BDs. It does not wait."""

    name = "aiex.dma_free_task"
    assembly_format = _TASK_FORMAT


_SYNC_FIELDS = "column", "row", "direction", "channel", "column_num", "row_num"


@irdl_op_definition
class SyncOp(Command, Deferring):
    """Waits for one token of a channel on each tile of a rectangle. Direction 0 is S2MM."""

    name = "aiex.npu.sync"
    column = attr_def(IntegerAttr)
    row = attr_def(IntegerAttr)
    direction = attr_def(IntegerAttr)
    channel = attr_def(IntegerAttr)
    column_num = attr_def(IntegerAttr)
    row_num = attr_def(IntegerAttr)

    def __init__(self, channel: ChannelId, columns: int = 1, rows: int = 1) -> None:
        """The rectangle extends east and north from the channel's tile."""
        sends = int(channel.direction == Direction.MM2S)
        numbers = map(int32, (*channel.tile, sends, channel.number, columns, rows))
        super().__init__(operands=[[]], attributes=dict(zip(_SYNC_FIELDS, numbers, strict=True)))

    def _number(self, field: str) -> int:
        if not isinstance(number := self.attributes.get(field), IntegerAttr):
            raise TegulaError(f"needs the integer '{field}'")
        return number.value.data

    def set_number(self, field: str, number: int) -> None:
        self.attributes[field] = int32(number)

    @property
    def channels(self) -> list[ChannelId]:
        """All that it waits for."""
        column, row, sends, number, width, height = map(self._number, _SYNC_FIELDS)
        if not (0 < width < 64 and 0 < height < 64):
            raise TegulaError(f"waits for {width} by {height} tiles")
        if sends not in (0, 1):
            raise TegulaError(f"has the direction {sends}, but there are 0, S2MM, and 1, MM2S")
        direction = Direction.MM2S if sends else Direction.S2MM
        tiles = (Position(column + x, row + y) for x in range(width) for y in range(height))
        return [ChannelId(tile, direction, number) for tile in tiles]

    def print(self, printer: Printer) -> None:
        if self.dynamic:
            with printer.in_parens():
                printer.print_list(
                    _SYNC_FIELDS, lambda name: self.print_entry(printer, name, self._number(name))
                )
            printer.print_string(" : " + ", ".join(["i32"] * len(_SYNC_FIELDS)))
        else:
            printer.print_op_attributes(self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        op, round = cls.create(), parser.Delimiter.PAREN
        entries = parser.parse_optional_comma_separated_list(round, lambda: parse_entry(parser))
        op.attributes.update(parser.parse_optional_attr_dict())
        if entries is not None and len(entries) != len(_SYNC_FIELDS):
            raise TegulaError(f"expected {len(_SYNC_FIELDS)} numbers: {', '.join(_SYNC_FIELDS)}")
        for field, entry in zip(_SYNC_FIELDS, entries or (), strict=False):
            op.give(field, entry)
        if entries and parser.parse_optional_punctuation(":"):
            parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
        return op
