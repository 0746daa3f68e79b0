"""The array itself: a device with its tiles, and their programs."""

from typing import Self

from xdsl.dialects.builtin import (
    I32,
    IndexType,
    IntegerAttr,
    StringAttr,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    HasAncestor,
    HasParent,
    IsolatedFromAbove,
    IsTerminator,
    NoTerminator,
    OptionalSymbolOpInterface,
    SymbolTable,
)

from ...support.devices.npu import Npu, Position, TileKind, npu_named
from ...support.errors import TegulaError
from ...support.ir.locations import blaming
from ...support.ir.records import get_text
from ..program.module import NPU_CHANGES
from .numbers import int32


@irdl_op_definition
class DeviceOp(IRDLOperation):
    """`aie.device(npu2) @name { ... }`: one configuration of the array, with its sequences."""

    name = "aie.device"
    device = prop_def(StringAttr)
    sym_name = opt_prop_def(StringAttr)
    body = region_def("single_block")
    traits = traits_def(
        SymbolTable(), OptionalSymbolOpInterface(), IsolatedFromAbove(), NoTerminator()
    )

    def __init__(self, device: str, symbol: str | None = None, body: Region | None = None) -> None:
        properties = {
            "device": StringAttr(device),
            "sym_name": StringAttr(symbol) if symbol else None,
        }
        super().__init__(properties=properties, regions=[body or Region(Block())])

    @property
    def block(self) -> Block:
        return self.body.block

    @property
    def npu(self) -> Npu:
        with blaming(self):
            return npu_named(self.device.data, get_text(self, NPU_CHANGES) or "")

    def change(self, changes: str) -> None:
        """Have the design be for a device that differs so from the one of its name."""
        if changes:
            self.attributes[NPU_CHANGES] = StringAttr(changes)

    def print(self, printer: Printer) -> None:
        printer.print_string(f"({self.device.data}) ")
        if self.sym_name:
            printer.print_symbol_name(self.sym_name)
            printer.print_string(" ")
        printer.print_region(self.body, print_empty_block=False)
        printer.print_op_attributes(self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        with parser.in_parens():
            device = parser.parse_identifier()
        symbol = parser.parse_optional_symbol_name()
        op = cls(device, symbol.data if symbol else None, parser.parse_region([]))
        op.attributes.update(parser.parse_optional_attr_dict())
        return op


@irdl_op_definition
class TileOp(IRDLOperation):
    """`%t = aie.tile(COLUMN, ROW)`. Row 0 has the ShimTiles and row 1 the MemTiles."""

    name = "aie.tile"
    col = prop_def(IntegerAttr[I32])
    row = prop_def(IntegerAttr[I32])
    result = result_def(IndexType)
    traits = traits_def(HasParent(DeviceOp))
    assembly_format = "`(` $col `,` $row `)` attr-dict"

    def __init__(self, position: Position) -> None:
        properties = {"col": int32(position.column), "row": int32(position.row)}
        super().__init__(properties=properties, result_types=[IndexType()])
        self.result.name_hint = f"tile.{position.column}.{position.row}"


_LOGICAL_KINDS: dict[str, TileKind] = {
    "CoreTile": "compute",
    "MemTile": "memory",
    "ShimNOCTile": "shim",
}


@irdl_op_definition
class LogicalTileOp(IRDLOperation):
    """`%t = aie.logical_tile<CoreTile>(COLUMN, ROW)`, with `?` for what `place-tiles` chooses."""

    name = "aie.logical_tile"
    tile_type = prop_def(StringAttr)
    col = opt_prop_def(IntegerAttr[I32])
    row = opt_prop_def(IntegerAttr[I32])
    result = result_def(IndexType)
    traits = traits_def(HasParent(DeviceOp))

    @property
    def wishes(self) -> list[int | None]:
        return [None if wish is None else wish.value.data for wish in (self.col, self.row)]

    def verify_(self) -> None:
        if self.tile_type.data not in _LOGICAL_KINDS:
            raise TegulaError(f"must be one of {', '.join(_LOGICAL_KINDS)}")

    def print(self, printer: Printer) -> None:
        column, row = ("?" if wish is None else wish for wish in self.wishes)
        printer.print_string(f"<{self.tile_type.data}>({column}, {row})")
        printer.print_op_attributes(self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        with parser.in_angle_brackets():
            properties: dict[str, Attribute] = {"tile_type": StringAttr(parser.parse_identifier())}
        for opening, field in (("(", "col"), (",", "row")):
            parser.parse_characters(opening)
            if not parser.parse_optional_punctuation("?"):
                properties[field] = int32(parser.parse_integer())
        parser.parse_punctuation(")")
        attributes = parser.parse_optional_attr_dict()
        return cls.create(result_types=[IndexType()], properties=properties, attributes=attributes)


def tile_kind(tile: SSAValue) -> TileKind:
    """Of a tile that need not be placed yet."""
    if isinstance(tile.owner, LogicalTileOp):
        return _LOGICAL_KINDS[tile.owner.tile_type.data]
    return position_of(tile).kind


def position_of(tile: SSAValue) -> Position:
    if not isinstance(tile.owner, TileOp):
        raise TegulaError("needs an 'aie.tile' as its tile")
    return Position(tile.owner.col.value.data, tile.owner.row.value.data)


class OnTile(IRDLOperation):
    """Something that belongs to one tile."""

    tile = operand_def(IndexType)
    traits = traits_def(HasAncestor(DeviceOp))

    @property
    def position(self) -> Position:
        return position_of(self.tile)

    def verify_(self) -> None:
        tile_kind(self.tile)


class TileProgram(OnTile):
    """`%r = NAME(%tile) { ... }`: code that one of a tile's engines runs."""

    body = region_def()
    result = result_def(IndexType)
    traits = traits_def(HasParent(DeviceOp))

    def __init__(self, tile: SSAValue, body: Region) -> None:
        super().__init__(operands=[tile], regions=[body], result_types=[IndexType()])

    def verify_(self) -> None:
        OnTile.verify_(self)
        if self.body.first_block is None:
            raise TegulaError("needs a body, if only 'aie.end'")


_PROGRAM_FORMAT = "`(` $tile `)` $body attr-dict"


@irdl_op_definition
class CoreOp(TileProgram):
    name = "aie.core"
    assembly_format = _PROGRAM_FORMAT


@irdl_op_definition
class MemOp(TileProgram):
    """The DMA program of a CompTile."""

    name = "aie.mem"
    assembly_format = _PROGRAM_FORMAT


@irdl_op_definition
class MemTileDmaOp(TileProgram):
    """The DMA program of a MemTile."""

    name = "aie.memtile_dma"
    assembly_format = _PROGRAM_FORMAT


@irdl_op_definition
class EndOp(IRDLOperation):
    name = "aie.end"
    traits = traits_def(IsTerminator())
    assembly_format = "attr-dict"


def device_of(op: Operation) -> DeviceOp:
    parent = op.parent_op()
    if parent is None:
        raise TegulaError("must be inside an 'aie.device'")
    return parent if isinstance(parent, DeviceOp) else device_of(parent)


def can_reach(core: Position, memory: Position) -> bool:
    """A core reaches its own memory and that of the CompTiles north, south and west of it."""
    step = memory.column - core.column, memory.row - core.row
    return memory.kind == "compute" and step in ((0, 0), (0, 1), (0, -1), (-1, 0))
