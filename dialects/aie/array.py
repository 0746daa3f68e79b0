"""The array itself: a device with its tiles, and their programs."""

from typing import Self

from xdsl.dialects.builtin import (
    I32,
    ArrayAttr,
    BoolAttr,
    IndexType,
    IntegerAttr,
    StringAttr,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_attr_def,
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
from ...support.errors import TegulaError, unknown
from ...support.ir.locations import blaming
from ...support.ir.records import get_text
from ..program.module import NPU_CHANGES
from .attributes import PacketAttr
from .numbers import int32


@irdl_op_definition
class DeviceOp(IRDLOperation):
    """One configuration of the array, with the runtime sequences that use it: a design."""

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
        """The block that holds its tiles, FIFOs, programs and sequences."""
        return self.body.block

    @property
    def npu(self) -> Npu:
        """The description of the device, with its limits."""
        with blaming(self):
            return npu_named(self.device.data, get_text(self, NPU_CHANGES) or "")

    def change(self, changes: str) -> None:
        """Have the design be for a device that differs so from the one of its name.

        :meta private:
        """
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


BANK_AWARE, SEQUENTIAL = "bank-aware", "basic-sequential"


class AnyTile(IRDLOperation):
    """The base of the tiles, placed or not."""

    allocation_scheme = opt_attr_def(StringAttr)
    """How its buffers get addresses: `bank-aware`, `basic-sequential`, or by default either."""
    controller_id = opt_attr_def(PacketAttr)
    """The header of its tokens' packets. Tokens arrive whatever it is."""
    result = result_def(IndexType)
    traits = traits_def(HasParent(DeviceOp))

    @property
    def scheme(self) -> str | None:
        """:meta private:"""
        return None if self.allocation_scheme is None else self.allocation_scheme.data

    def verify_(self) -> None:
        if self.scheme not in (None, BANK_AWARE, SEQUENTIAL):
            known = f"but there are only '{BANK_AWARE}' and '{SEQUENTIAL}'"
            raise TegulaError(f"has the allocation scheme '{self.scheme}', {known}")
        if self.scheme and tile_kind(self.result) == "shim":
            raise TegulaError("has an allocation scheme, but a ShimTile has no memory")


@irdl_op_definition
class TileOp(AnyTile):
    """The tile at a column and a row. Row 0 has the ShimTiles and row 1 the MemTiles."""

    name = "aie.tile"
    col = prop_def(IntegerAttr[I32])
    row = prop_def(IntegerAttr[I32])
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
class LogicalTileOp(AnyTile):
    """A tile of some kind, with `?` for each coordinate that `place-tiles` is to choose."""

    name = "aie.logical_tile"
    tile_type = prop_def(StringAttr)
    col = opt_prop_def(IntegerAttr[I32])
    row = opt_prop_def(IntegerAttr[I32])

    def __init__(self, kind: TileKind, column: int | None = None, row: int | None = None) -> None:
        names = {own: name for name, own in _LOGICAL_KINDS.items()}
        if kind not in names:
            raise unknown("kind of tile", kind, names)
        wishes = {"col": column, "row": row}
        properties = {field: None if n is None else int32(n) for field, n in wishes.items()}
        super().__init__(
            properties={"tile_type": StringAttr(names[kind]), **properties},
            result_types=[IndexType()],
        )

    @property
    def wishes(self) -> list[int | None]:
        """Its column and its row, each None if it is left open."""
        return [None if wish is None else wish.value.data for wish in (self.col, self.row)]

    def verify_(self) -> None:
        if self.tile_type.data not in _LOGICAL_KINDS:
            raise TegulaError(f"must be one of {', '.join(_LOGICAL_KINDS)}")
        AnyTile.verify_(self)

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
    """The kind of a tile, which need not be placed yet."""
    if isinstance(tile.owner, LogicalTileOp):
        return _LOGICAL_KINDS[tile.owner.tile_type.data]
    return position_of(tile).kind


def position_of(tile: SSAValue) -> Position:
    """The column and the row of the result of an `aie.tile`."""
    if not isinstance(tile.owner, TileOp):
        is_open = isinstance(tile.owner, LogicalTileOp)
        notes = ["an 'aie.logical_tile' has no position until 'place-tiles' has run"]
        raise TegulaError("needs an 'aie.tile' as its tile", notes=notes if is_open else [])
    return Position(tile.owner.col.value.data, tile.owner.row.value.data)


class OnTile(IRDLOperation):
    """Something that belongs to one tile."""

    tile = operand_def(IndexType)
    traits = traits_def(HasAncestor(DeviceOp))

    @property
    def position(self) -> Position:
        """The column and the row of its tile."""
        return position_of(self.tile)

    def verify_(self) -> None:
        tile_kind(self.tile)


class TileProgram(OnTile):
    """The base of the ops whose body one of a tile's engines runs: its core or its DMA."""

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
    """The program of a CompTile's core."""

    name = "aie.core"
    emit_parameter_sync_preamble = opt_attr_def(BoolAttr)
    """Whether it waits for its parameters of the scratchpad. By default, if it reads any."""
    stack_size = opt_attr_def(IntegerAttr)
    link_with = opt_attr_def(StringAttr)
    """A file with the code of the functions that it calls. The simulator finds them by name."""
    link_files = opt_attr_def(ArrayAttr[StringAttr])
    """Several of those."""
    link_merge_files = opt_attr_def(ArrayAttr[StringAttr])
    """Those that are merged before code is generated."""
    dynamic_objfifo_lowering = opt_attr_def(BoolAttr)
    """Whether mlir-aie counts its FIFOs' objects at run time or unrolls. It gets the same ones."""
    assembly_format = _PROGRAM_FORMAT

    @property
    def stack_bytes(self) -> int | None:
        """Its `stack_size`, or None if it has the device's default."""
        return None if self.stack_size is None else self.stack_size.value.data

    def verify_(self) -> None:
        TileProgram.verify_(self)
        if self.link_with is not None and (self.link_files, self.link_merge_files) != (None, None):
            raise TegulaError("has 'link_with' and also a list of files, but may have only one")
        if both := set(self.link_files or ()) & set(self.link_merge_files or ()):
            raise TegulaError(f"is both to link and to merge {min(x.data for x in both)!r}")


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
    """Ends a core's program, a DMA program or a chain of BDs."""

    name = "aie.end"
    traits = traits_def(IsTerminator())
    assembly_format = "attr-dict"

    def __init__(self) -> None:
        super().__init__()


def core_on(tile: SSAValue) -> CoreOp | None:
    """The program of the tile's core, if it has one."""
    return next((use.operation for use in tile.uses if isinstance(use.operation, CoreOp)), None)


def device_of(part: Operation | SSAValue) -> DeviceOp:
    """The `aie.device` around an op, or around a value such as a tile."""
    parent = (part.owner if isinstance(part, SSAValue) else part).parent_op()
    if parent is None:
        raise TegulaError("must be inside an 'aie.device'")
    return parent if isinstance(parent, DeviceOp) else device_of(parent)


def can_reach(core: Position, memory: Position) -> bool:
    """Whether a core can use a tile's memory: its own, or a CompTile's north, south or west."""
    step = memory.column - core.column, memory.row - core.row
    return memory.kind == "compute" and step in ((0, 0), (0, 1), (0, -1), (-1, 0))
