"""Object FIFOs: queues of buffers between tiles, before they are buffers, locks, flows and BDs."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Self

from xdsl.dialects.builtin import (
    I32,
    ArrayAttr,
    BoolAttr,
    FlatSymbolRefAttr,
    IndexType,
    IntegerAttr,
    MemRefType,
    StringAttr,
    SymbolRefAttr,
    i64,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    opt_attr_def,
    opt_prop_def,
    prop_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import HasParent, SymbolOpInterface
from xdsl.utils.hints import isa

from ...support.corrections.symbols import lookup
from ...support.devices.npu import Position
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from .addressing import AccessPattern
from .array import DeviceOp, position_of, tile_kind
from .attributes import DimsAttr, FifoPort, FifoType, PadsAttr
from .numbers import int32
from .resources import stored_bytes


@dataclass(frozen=True)
class Endpoint:
    """A FIFO's producer or a consumer, as written. No pattern means the objects' own order."""

    tile: SSAValue
    depth: int
    pattern: AccessPattern = ()

    @property
    def position(self) -> Position:
        """The column and the row of its tile."""
        return position_of(self.tile)


@irdl_op_definition
class FifoOp(IRDLOperation):
    """A queue of buffers, its objects, from one tile to one or more others.

    The producer may have `dimensionsToStream`, and each consumer `dimensionsFromStream`. The depth
    is one for each tile, or one number, which a core that is reached by DMA adapts to its needs. An
    object is sent `repeat_count` times. A MemTile goes round its buffers `iter_count` times. The
    constructor takes the producer and then the consumers.
    """

    name = "aie.objectfifo"
    sym_name = prop_def(StringAttr)
    tiles = var_operand_def(IndexType)
    depths = prop_def(ArrayAttr[IntegerAttr])
    """As written. A `FifoEnd` has the `depth` that follows, and `set_depth`."""
    dimensions = prop_def(ArrayAttr[DimsAttr])
    type = prop_def(FifoType)
    initial_values = opt_prop_def(ArrayAttr[Attribute])
    via_dma = opt_attr_def(BoolAttr, attr_name="via_DMA")
    repeat_count = opt_attr_def(IntegerAttr[I32])
    iter_count = opt_attr_def(IntegerAttr[I32])
    padding = opt_attr_def(PadsAttr, attr_name="padDimensions")
    traits = traits_def(HasParent(DeviceOp), SymbolOpInterface())

    def __init__(self, name: str, endpoints: Sequence[Endpoint], object: MemRefType) -> None:
        depths = [end.depth for end in endpoints]
        is_plain = len(set(depths)) == 1 and depths[0] <= 2  # No core would adapt these.
        properties = {
            "sym_name": StringAttr(name),
            "depths": ArrayAttr(list(map(int32, depths[:1] if is_plain else depths))),
            "dimensions": ArrayAttr([DimsAttr(end.pattern) for end in endpoints]),
            "type": FifoType(object),
        }
        super().__init__(operands=[[end.tile for end in endpoints]], properties=properties)

    @property
    def endpoints(self) -> list[Endpoint]:
        """The producer, then the consumers."""
        ends = zip(self.tiles, cycle(self.depths), self.dimensions, strict=False)
        return [Endpoint(tile, depth.value.data, dims.pattern) for tile, depth, dims in ends]

    @property
    def object_bytes(self) -> int:
        """The memory that one of its buffers takes."""
        return stored_bytes(self.type.object)

    @property
    def repeats(self) -> int:
        """How many times each object is sent."""
        return 1 if self.repeat_count is None else self.repeat_count.value.data

    def end_at(self, tile: Position, port: FifoPort) -> int:
        """The position among the endpoints of the one that `tile` uses through `port`.

        :meta private:
        """
        for number, end in enumerate(self.tiles):
            if position_of(end) == tile and (number == 0) == (port == FifoPort.PRODUCE):
                return number
        raise not_an_end(self, tile, port)

    def verify_(self) -> None:
        if not 2 <= len(self.tiles) == len(self.dimensions):
            raise TegulaError("needs a producer and at least one consumer")
        if len(self.depths) not in (1, len(self.tiles)):
            raise TegulaError(f"needs one depth, or {len(self.tiles)}, but has {len(self.depths)}")
        known = "via_DMA", "repeat_count", "iter_count", "padDimensions"
        for name, value in self.attributes.items():
            if "." not in name and name not in known and value != BoolAttr.from_bool(False):
                raise TegulaError(f"has the option '{name}', which is not modelled")
        if self.repeats < 1 or len(self.initial_values or ()) > self.endpoints[0].depth:
            raise TegulaError("needs a positive repeat count, and room for its initial values")
        if spec_of(self.type.object).count >= 2**31:
            raise TegulaError(f"has objects of {self.type.object}, which no tile can hold")
        for end in self.endpoints:
            if end.depth < 1 and tile_kind(end.tile) != "shim":
                raise TegulaError(f"has a depth of {end.depth} in the array")

    def print(self, printer: Printer) -> None:
        def print_end(end: Endpoint, keyword: str) -> None:
            printer.print_ssa_value(end.tile)
            if end.pattern:
                printer.print_string(f" {keyword} ")
                DimsAttr(end.pattern).print_parameter(printer)

        producer, *consumers = self.endpoints
        printer.print_string(" ")
        printer.print_symbol_name(self.sym_name)
        with printer.in_parens():
            print_end(producer, "dimensionsToStream")
            printer.print_string(", ")
            with printer.in_braces():
                printer.print_list(consumers, lambda end: print_end(end, "dimensionsFromStream"))
            printer.print_string(", ")
            printer.print_attribute(self.depths.data[0] if len(self.depths) == 1 else self.depths)
        printer.print_op_attributes(self.attributes)
        printer.print_string(f" : {self.type}")
        if self.initial_values:
            printer.print_string(" = ")
            printer.print_attribute(self.initial_values)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def parse_end(keyword: str) -> tuple[SSAValue, AccessPattern]:
            tile = parser.parse_operand(IndexType())
            has_pattern = parser.parse_optional_keyword(keyword)
            return tile, DimsAttr.parse_bare(parser).pattern if has_pattern else ()

        name = parser.parse_symbol_name()
        with parser.in_parens():
            ends = [parse_end("dimensionsToStream")]
            parser.parse_punctuation(",")
            ends += parser.parse_comma_separated_list(
                parser.Delimiter.BRACES, lambda: parse_end("dimensionsFromStream")
            )
            parser.parse_punctuation(",")
            given = parser.parse_attribute()
            depths = ArrayAttr([given]) if isa(given, IntegerAttr) else given
            if not isa(depths, ArrayAttr[IntegerAttr]):
                raise TegulaError(f"expected one depth, or {len(ends)}, but got {given}")
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        if not isinstance(type := parser.parse_type(), FifoType):
            raise TegulaError(f"expected an !aie.objectfifo, but got {type}")
        op = cls(name.data, [Endpoint(tile, 1, pattern) for tile, pattern in ends], type.object)
        op.depths = ArrayAttr([int32(depth.value.data) for depth in depths])
        op.attributes.update(attributes)
        if parser.parse_optional_punctuation("="):
            op.properties["initial_values"] = parser.parse_attribute()
        return op


def fifo_named(user: Operation, symbol: SymbolRefAttr) -> FifoOp:
    if not isinstance(fifo := lookup(user, symbol), FifoOp):
        raise TegulaError(f"names {symbol}, which is no '{FifoOp.name}' of this device")
    return fifo


def not_an_end(fifo: FifoOp, tile: Position, port: FifoPort) -> TegulaError:
    role = "the producer" if port == FifoPort.PRODUCE else "a consumer"
    return TegulaError(f"is on {tile}, which is not {role} of @{fifo.sym_name.data}")


@irdl_op_definition
class LinkOp(IRDLOperation):
    """Passes objects from FIFO to FIFO on the tile where they meet, whose buffers they share.

    Several inputs are joined into each object of the output, or one input's objects are split over
    several outputs. The two lists give the offsets of a join and of a split, in elements.
    """

    name = "aie.objectfifo.link"
    inputs = prop_def(ArrayAttr[FlatSymbolRefAttr])
    outputs = prop_def(ArrayAttr[FlatSymbolRefAttr])
    join_offsets = prop_def(ArrayAttr[IntegerAttr])
    split_offsets = prop_def(ArrayAttr[IntegerAttr])
    traits = traits_def(HasParent(DeviceOp))

    def __init__(
        self, inputs: Sequence[str], outputs: Sequence[str], offsets: Sequence[int] = ()
    ) -> None:
        listed = ArrayAttr([IntegerAttr(offset, i64) for offset in offsets])
        super().__init__(
            properties={
                "inputs": ArrayAttr([SymbolRefAttr(name) for name in inputs]),
                "outputs": ArrayAttr([SymbolRefAttr(name) for name in outputs]),
                "join_offsets": listed if len(inputs) > 1 else ArrayAttr(()),
                "split_offsets": listed if len(outputs) > 1 else ArrayAttr(()),
            }
        )

    @property
    def input_fifos(self) -> list[FifoOp]:
        """The FIFOs that end at the link's tile."""
        return [fifo_named(self, symbol) for symbol in self.inputs]

    @property
    def output_fifos(self) -> list[FifoOp]:
        """The FIFOs that start there."""
        return [fifo_named(self, symbol) for symbol in self.outputs]

    @property
    def offsets(self) -> list[int]:
        """Where each part starts in the shared objects."""
        return [offset.value.data for offset in (*self.join_offsets, *self.split_offsets)] or [0]

    def verify_(self) -> None:
        fewer, more = sorted((len(self.inputs), len(self.outputs)))
        if fewer != 1:
            raise TegulaError("needs exactly one FIFO on one side, and at least one on the other")
        if len(self.offsets) != more:
            raise TegulaError(f"needs {more} offsets, one for each part")

    def print(self, printer: Printer) -> None:
        join, split = ([o.value.data for o in s] for s in (self.join_offsets, self.split_offsets))
        printer.print_string(f" {self.inputs} -> {self.outputs}({join} {split})")
        printer.print_op_attributes(self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        square = parser.Delimiter.SQUARE
        inputs = parser.parse_comma_separated_list(square, parser.parse_symbol_name)
        parser.parse_punctuation("->")
        outputs = parser.parse_comma_separated_list(square, parser.parse_symbol_name)
        with parser.in_parens():
            offsets = parser.parse_comma_separated_list(square, parser.parse_integer)
            offsets += parser.parse_comma_separated_list(square, parser.parse_integer)
        op = cls([name.data for name in inputs], [name.data for name in outputs], offsets)
        op.attributes.update(parser.parse_optional_attr_dict())
        return op
