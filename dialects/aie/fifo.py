"""Object FIFOs: queues of buffers between tiles, before they are buffers, locks, flows and BDs."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Self

from xdsl.dialects.builtin import (
    I32,
    ArrayAttr,
    BoolAttr,
    DenseArrayBase,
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
    operand_def,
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

FIFO_NAME = "tegula.fifo_name"  # On the flows that a FIFO is lowered to.
_BOTH_ENDS = 2  # Of `aie_stream`.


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
    object is sent `repeat_count` times. A MemTile goes round its buffers `iter_count` times. With
    `disable_synchronization` there are no locks. The constructor takes the producer and then the
    consumers.
    """

    name = "aie.objectfifo"
    sym_name = prop_def(StringAttr)
    tiles = var_operand_def(IndexType)
    depths = prop_def(ArrayAttr[IntegerAttr])
    """As written. A `FifoEnd` has the `depth` that follows, and `set_depth`."""
    dimensions = prop_def(ArrayAttr[DimsAttr])
    type = prop_def(FifoType)
    consumer_type = opt_prop_def(FifoType)
    """Written after `->`, if the consumers take each object as several smaller ones."""
    initial_values = opt_prop_def(ArrayAttr[Attribute])
    via_dma = opt_attr_def(BoolAttr, attr_name="via_DMA")
    repeat_count = opt_attr_def(IntegerAttr[I32])
    iter_count = opt_attr_def(IntegerAttr[I32])
    padding = opt_attr_def(PadsAttr, attr_name="padDimensions")
    pad_value = opt_attr_def(IntegerAttr[I32], attr_name="padValue")
    """The 32-bit word to pad with."""
    disable_synchronization = opt_attr_def(BoolAttr)
    aie_stream = opt_attr_def(IntegerAttr[I32])
    """Who uses its core's stream port, and has no buffers: the producer (0), the consumer (1) or
    both (2)."""
    aie_stream_port = opt_attr_def(IntegerAttr[I32])
    prod_dma_channel = opt_attr_def(IntegerAttr[I32])
    cons_dma_channels = opt_attr_def(DenseArrayBase[I32])
    """For each consumer the channel that it must have, or -1 for any."""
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
        """The memory that one of its producer's buffers takes."""
        return stored_bytes(self.type.object)

    @property
    def repeats(self) -> int:
        """How many times each object is sent."""
        return 1 if self.repeat_count is None else self.repeat_count.value.data

    def object_for(self, port: FifoPort) -> MemRefType:
        """The type of the objects on one side."""
        own = self.consumer_type if port == FifoPort.CONSUME else None
        return (own or self.type).object

    def stream_port(self, end: int) -> int | None:
        """The core's stream port that an endpoint uses instead of buffers and DMA, if any."""
        if self.aie_stream is None or self.aie_stream_port is None:
            return None
        is_chosen = self.aie_stream.value.data in (min(end, 1), _BOTH_ENDS)
        return self.aie_stream_port.value.data if is_chosen else None

    def pinned_channel(self, end: int) -> int | None:
        """The DMA channel that an endpoint must have, if any."""
        if end == 0:
            return None if self.prod_dma_channel is None else self.prod_dma_channel.value.data
        pins = () if self.cons_dma_channels is None else self.cons_dma_channels.get_values()
        return pins[end - 1] if end <= len(pins) and pins[end - 1] >= 0 else None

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
        if self.repeats < 1 or len(self.initial_values or ()) > self.endpoints[0].depth:
            raise TegulaError("needs a positive repeat count, and room for its initial values")
        if spec_of(self.type.object).count >= 2**31:
            raise TegulaError(f"has objects of {self.type.object}, which no tile can hold")
        self._verify_stream()
        for number, end in enumerate(self.endpoints):
            if end.depth < 1 and tile_kind(end.tile) != "shim" and self.stream_port(number) is None:
                raise TegulaError(f"has a depth of {end.depth} in the array")
        self._verify_sending()
        self._verify_receiving()

    def _sending_options(self) -> list[str]:
        """Those that only a producer with buffers of its own can follow."""
        options = {
            "repeat_count": self.repeat_count,
            "padDimensions": self.padding,
            "initial values": self.initial_values,
        }
        return [name for name, value in options.items() if value is not None]

    def _verify_stream(self) -> None:
        if (self.aie_stream is None) != (self.aie_stream_port is None):
            raise TegulaError("needs both 'aie_stream' and 'aie_stream_port', or neither")
        if self.aie_stream is None:
            return
        if not 0 <= (who := self.aie_stream.value.data) <= _BOTH_ENDS:
            raise TegulaError(f"has 'aie_stream' {who}, of 0 (producer), 1 (consumer) and 2 (both)")
        if len(self.tiles) > 2:
            raise TegulaError("has 'aie_stream', which allows only one consumer")
        for number, end in enumerate(self.endpoints):
            if (port := self.stream_port(number)) is None:
                continue
            if tile_kind(end.tile) != "compute" or port not in (0, 1):
                raise TegulaError("has 'aie_stream', which needs port 0 or 1 of a CompTile's core")
            options = self._sending_options() if number == 0 else []
            options += ["dimensions"] if end.pattern else []
            options += ["a DMA channel"] if self.pinned_channel(number) is not None else []
            if options:
                raise TegulaError(f"has {options[0]} at a core's stream port, where no DMA runs")

    def _verify_sending(self) -> None:
        producer, kind = self.endpoints[0], tile_kind(self.tiles[0])
        if kind == "shim" and (options := self._sending_options()):
            raise TegulaError(f"has {options[0]}, but its producer is a ShimTile")
        if self.padding is not None and not (kind == "memory" and producer.pattern):
            raise TegulaError("has padDimensions, which needs a MemTile with dimensionsToStream")
        if self.pad_value and self.padding is None:
            raise TegulaError("has a padValue, but no padDimensions")
        if self.iter_count is not None and "memory" not in map(tile_kind, self.tiles):
            raise TegulaError("has an iter_count, which only a MemTile follows")

    def _verify_receiving(self) -> None:
        sent, received = (spec_of(self.object_for(port)) for port in FifoPort)
        if sent.element != received.element or not received.count or sent.count % received.count:
            raise TegulaError(f"sends {sent}, which is no whole number of {received}")
        consumers = len(self.tiles) - 1
        if self.cons_dma_channels is not None and len(self.cons_dma_channels) > consumers:
            pins = len(self.cons_dma_channels)
            raise TegulaError(f"has {pins} cons_dma_channels, but {consumers} consumers")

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
        if self.consumer_type:
            printer.print_string(f" -> {self.consumer_type}")
        if self.initial_values:
            printer.print_string(" = ")
            printer.print_attribute(self.initial_values)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def parse_end(keyword: str) -> tuple[SSAValue, AccessPattern]:
            tile = parser.parse_operand(IndexType())
            has_pattern = parser.parse_optional_keyword(keyword)
            return tile, DimsAttr.parse_bare(parser).pattern if has_pattern else ()

        def parse_type() -> FifoType:
            if not isinstance(type := parser.parse_type(), FifoType):
                raise TegulaError(f"expected an !aie.objectfifo, but got {type}")
            return type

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
        endpoints = [Endpoint(tile, 1, pattern) for tile, pattern in ends]
        op = cls(name.data, endpoints, parse_type().object)
        if parser.parse_optional_punctuation("->"):
            op.consumer_type = parse_type()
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


@irdl_op_definition
class AllocateOp(IRDLOperation):
    """Puts the buffers and locks of a FIFO between two cores on a tile that both reach.

    A linked FIFO with one shares the link's buffers with the core at its other end, without DMA.
    """

    name = "aie.objectfifo.allocate"
    fifo = prop_def(FlatSymbolRefAttr)
    tile = operand_def(IndexType)
    traits = traits_def(HasParent(DeviceOp))
    assembly_format = "$fifo `(` $tile `)` attr-dict"

    def __init__(self, fifo: FifoOp, tile: SSAValue) -> None:
        super().__init__(operands=[tile], properties={"fifo": SymbolRefAttr(fifo.sym_name)})

    def verify_(self) -> None:
        tile_kind(self.tile)
        fifo = fifo_named(self, self.fifo)
        obstacles = {
            "several consumers": len(fifo.tiles) > 2,
            "via_DMA": bool(fifo.via_dma),
            "a repeat_count": fifo.repeat_count is not None,
            "dimensionsToStream": bool(fifo.endpoints[0].pattern),
            "aie_stream": fifo.aie_stream is not None,
        }
        if found := [name for name, is_there in obstacles.items() if is_there]:
            raise TegulaError(f"needs a FIFO in shared memory, but {self.fifo} has {found[0]}")
