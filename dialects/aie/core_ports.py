"""A core's own ways in and out: the cascade to a neighbour, and the stream ports."""

from typing import NamedTuple, Self

from xdsl.dialects import func
from xdsl.dialects.builtin import (
    AnyFloat,
    IndexType,
    IntegerType,
    StringAttr,
    VectorType,
    f32,
    i32,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import (
    AnyOf,
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import HasAncestor, HasParent
from xdsl.utils.hints import isa

from ...support.devices.npu import Position
from ...support.errors import TegulaError
from ...support.ir.locations import naming
from .array import CoreOp, DeviceOp, TileOp, position_of, tile_kind

CASCADE_BITS = 512
_INPUTS, _OUTPUTS = ("North", "West"), ("South", "East")
_STEPS = {"North": (0, 1), "West": (-1, 0), "South": (0, -1), "East": (1, 0)}
_STREAMED = AnyOf.get(i32, f32, IntegerType(128))


def neighbour(tile: Position, direction: str) -> Position:
    """The tile to the `North`, `West`, `South` or `East`."""
    columns, rows = _STEPS[direction]
    return Position(tile.column + columns, tile.row + rows)


def bits_of(type: Attribute) -> int:
    """The width of a number or a vector, and 0 for any other type."""
    if isa(type, VectorType):
        return type.element_count() * bits_of(type.element_type)
    return type.bitwidth if isinstance(type, IntegerType | AnyFloat) else 0


def _require_cores(*tiles: SSAValue) -> None:
    if any(tile_kind(tile) != "compute" for tile in tiles):
        raise TegulaError("needs CompTiles, since ShimTiles and MemTiles have no cascade")


@irdl_op_definition
class CascadeFlowOp(IRDLOperation):
    """A cascade from one core to its neighbour to the south or the east."""

    name = "aie.cascade_flow"
    source = operand_def(IndexType)
    dest = operand_def(IndexType)
    traits = traits_def(HasParent(DeviceOp))
    assembly_format = "`(` $source `,` $dest `)` attr-dict"

    def __init__(self, source: SSAValue, dest: SSAValue) -> None:
        super().__init__(operands=[source, dest])

    def directions(self) -> tuple[str, str]:
        """That of the destination's input, and that of the source's output."""
        source, dest = map(position_of, self.operands)
        for input, output in zip(_INPUTS, _OUTPUTS, strict=True):
            if neighbour(source, output) == dest:
                return input, output
        rule = "a cascade goes only to the next tile south or east"
        raise TegulaError(f"goes from {source} to {dest}, but {rule}")

    def verify_(self) -> None:
        _require_cores(*self.operands)
        if all(isinstance(tile.owner, TileOp) for tile in self.operands):
            self.directions()


@irdl_op_definition
class ConfigureCascadeOp(IRDLOperation):
    """Sets where a core's cascade comes from, `North` or `West`, and goes: `South` or `East`."""

    name = "aie.configure_cascade"
    tile = operand_def(IndexType)
    input = prop_def(StringAttr)
    output = prop_def(StringAttr)
    traits = traits_def(HasParent(DeviceOp))

    def __init__(self, tile: SSAValue, input: str, output: str) -> None:
        properties = {"input": StringAttr(input), "output": StringAttr(output)}
        super().__init__(operands=[tile], properties=properties)

    def verify_(self) -> None:
        position_of(self.tile)
        _require_cores(self.tile)
        for role, own, legal in ("input", self.input, _INPUTS), ("output", self.output, _OUTPUTS):
            if own.data not in legal:
                raise TegulaError(f"needs {' or '.join(legal)} as its {role}, but has {own.data}")

    def print(self, printer: Printer) -> None:
        with printer.in_parens():
            printer.print_ssa_value(self.tile)
            printer.print_string(f", {self.input.data}, {self.output.data}")
        printer.print_op_attributes(self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        with parser.in_parens():
            tile = parser.parse_operand(IndexType())
            parser.parse_punctuation(",")
            input = parser.parse_identifier_or_str_literal()
            parser.parse_punctuation(",")
            op = cls(tile, input, parser.parse_identifier_or_str_literal())
        op.attributes.update(parser.parse_optional_attr_dict())
        return op


class CascadeSides(NamedTuple):
    """Those of one core. The defaults are the hardware's after a reset."""

    input: str = _INPUTS[0]
    output: str = _OUTPUTS[0]


def cascade_sides(device: DeviceOp) -> dict[Position, CascadeSides]:
    """Of the cores for which a placed design sets any."""
    chosen: dict[Position, dict[str, str]] = {}
    for op in device.block.ops:
        if isinstance(op, CascadeFlowOp):
            tiles, directions = (op.dest, op.source), op.directions()
        elif isinstance(op, ConfigureCascadeOp):
            tiles, directions = (op.tile, op.tile), (op.input.data, op.output.data)
        else:
            continue
        for tile, role, direction in zip(tiles, CascadeSides._fields, directions, strict=True):
            earlier = chosen.setdefault(position_of(tile), {}).setdefault(role, direction)
            if earlier != direction:
                with naming(op):
                    has = f"the one cascade {role} of {position_of(tile)}"
                    raise TegulaError(
                        f"turns {has} to the {direction}, but it is {earlier} already"
                    )
    return {tile: CascadeSides(**sides) for tile, sides in chosen.items()}


class PortOp(IRDLOperation):
    """The base of the ops by which a core sends or receives a value, and waits until it can."""

    traits = traits_def(HasAncestor(CoreOp, func.FuncOp))


def _verify_cascaded(op: Operation) -> None:
    (type,) = *op.operand_types, *op.result_types
    if bits_of(type) != CASCADE_BITS:
        raise TegulaError(f"needs {CASCADE_BITS} bits, such as a vector<16xi32>, but has {type}")


@irdl_op_definition
class PutCascadeOp(PortOp):
    """Sends 512 bits down the core's cascade."""

    name = "aie.put_cascade"
    value = operand_def()
    assembly_format = "`(` $value `:` type($value) `)` attr-dict"

    def verify_(self) -> None:
        _verify_cascaded(self)


@irdl_op_definition
class GetCascadeOp(PortOp):
    """Receives 512 bits from the core's cascade."""

    name = "aie.get_cascade"
    value = result_def()
    assembly_format = "`(` `)` attr-dict `:` type($value)"

    def verify_(self) -> None:
        _verify_cascaded(self)


@irdl_op_definition
class PutStreamOp(PortOp):
    """Sends an `i32`, an `f32` or an `i128` from the core's stream port."""

    name = "aie.put_stream"
    channel = operand_def(IntegerType)
    value = operand_def(_STREAMED)
    assembly_format = "`(` $channel `:` type($channel) `,` $value `:` type($value) `)` attr-dict"


@irdl_op_definition
class GetStreamOp(PortOp):
    """Receives an `i32`, an `f32` or an `i128` at the core's stream port."""

    name = "aie.get_stream"
    channel = operand_def(IntegerType)
    value = result_def(_STREAMED)
    assembly_format = "`(` $channel `:` type($channel) `)` attr-dict `:` type($value)"
