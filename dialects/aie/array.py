"""The array itself: a device with its tiles, their buffers, locks and cores, and flows."""

from typing import Self

from xdsl.dialects.builtin import (
    I32,
    IndexType,
    IntegerAttr,
    MemRefType,
    StringAttr,
    i32,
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

from ...support.devices.npu import Npu, Position, npu_named
from ...support.errors import TegulaError
from ...support.ir_types import spec_of
from ...support.locations import blaming
from ...support.parser import name_hint
from ...support.programs import NPU_CHANGES
from ...support.records import get_text
from .attributes import LockAction, LockActionAttr


def int32(value: int) -> IntegerAttr[I32]:
    return IntegerAttr(value, i32)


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
        self.attributes.update({NPU_CHANGES: StringAttr(changes)} if changes else {})

    def verify_(self) -> None:
        from .limits import check_design  # It imports the ops, which import this.

        check_design(self)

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
        position_of(self.tile)


class Resource(OnTile):
    sym_name = opt_attr_def(StringAttr)

    def named(self, name: str) -> Self:
        self.sym_name = StringAttr(name)
        self.results[0].name_hint = name_hint(name)
        return self

    @property
    def title(self) -> str:
        """What messages call it."""
        name = self.sym_name.data if self.sym_name else self.results[0].name_hint
        kind = self.name.removeprefix("aie.")
        return f"{kind} '{name}' of {self.position}" if name else f"a {kind} of {self.position}"


@irdl_op_definition
class BufferOp(Resource):
    name = "aie.buffer"
    result = result_def(MemRefType)
    assembly_format = "`(` $tile `)` attr-dict `:` type($result)"

    def __init__(self, tile: SSAValue, type: Attribute) -> None:
        super().__init__(operands=[tile], result_types=[type])

    def verify_(self) -> None:
        OnTile.verify_(self)
        spec_of(self.result)


@irdl_op_definition
class LockOp(Resource):
    """A counting semaphore."""

    name = "aie.lock"
    id = opt_prop_def(IntegerAttr[I32], prop_name="lockID")
    init = opt_attr_def(IntegerAttr[I32])
    result = result_def(IndexType)
    assembly_format = "`(` $tile (`,` $lockID^)? `)` attr-dict"

    def __init__(self, tile: SSAValue, initial: int) -> None:
        attributes = {"init": int32(initial)}
        super().__init__(operands=[tile], attributes=attributes, result_types=[IndexType()])

    @property
    def initial(self) -> int:
        return self.init.value.data if self.init is not None else 0


def lock_of(value: SSAValue) -> LockOp:
    if not isinstance(value.owner, LockOp):
        raise TegulaError("needs an 'aie.lock' as its lock")
    return value.owner


@irdl_op_definition
class UseLockOp(IRDLOperation):
    """`AcquireGreaterEqual` waits for the lock to have `value` and takes it; `Release` adds it."""

    name = "aie.use_lock"
    lock = operand_def(IndexType)
    action = prop_def(LockActionAttr)
    value = prop_def(IntegerAttr[I32], default_value=int32(1))
    traits = traits_def(HasAncestor(DeviceOp))

    def __init__(self, lock: SSAValue, action: LockAction, value: int = 1) -> None:
        properties = {"action": LockActionAttr(action), "value": int32(value)}
        super().__init__(operands=[lock], properties=properties)

    @property
    def acquires(self) -> bool:
        return self.action.data == LockAction.ACQUIRE

    @property
    def amount(self) -> int:
        return self.value.value.data

    def verify_(self) -> None:
        lock_of(self.lock)

    def print(self, printer: Printer) -> None:
        with printer.in_parens():
            printer.print_ssa_value(self.lock)
            printer.print_string(f", {self.action.data}, {self.amount}")
        printer.print_op_attributes(self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        with parser.in_parens():
            lock = parser.parse_operand(IndexType())
            parser.parse_punctuation(",")
            action = parser.parse_str_enum(LockAction)
            amount = parser.parse_integer() if parser.parse_optional_punctuation(",") else 1
        op = cls(lock, action, amount)
        op.attributes.update(parser.parse_optional_attr_dict())
        return op


@irdl_op_definition
class FlowOp(IRDLOperation):
    """A stream from an MM2S channel to an S2MM channel. Flows from one channel are a broadcast."""

    name = "aie.flow"
    source = operand_def(IndexType)
    dest = operand_def(IndexType)
    source_channel = prop_def(IntegerAttr[I32])
    dest_channel = prop_def(IntegerAttr[I32])
    traits = traits_def(HasParent(DeviceOp))
    assembly_format = (
        "`(` $source `,` `DMA` `:` $source_channel `,` $dest `,` `DMA` `:` $dest_channel `)`"
        " attr-dict"
    )

    def __init__(self, source: SSAValue, sending: int, dest: SSAValue, receiving: int) -> None:
        properties = {"source_channel": int32(sending), "dest_channel": int32(receiving)}
        super().__init__(operands=[source, dest], properties=properties)

    def verify_(self) -> None:
        position_of(self.source)
        position_of(self.dest)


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
