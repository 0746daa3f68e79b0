"""The ways that data takes between DMA channels: circuits, and routes for packets."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from xdsl.dialects.builtin import I32, BoolAttr, IndexType, IntegerAttr, StringAttr
from xdsl.ir import Block, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    lazy_traits_def,
    operand_def,
    opt_attr_def,
    prop_def,
    region_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import HasParent, NoTerminator

from ...support.devices.npu import Position
from ...support.errors import TegulaError
from .array import DeviceOp, EndOp, position_of, tile_kind
from .attributes import MAX_PACKET_ID, Direction
from .numbers import int32

DMA, CORE, CONTROL, TRACE = "DMA", "Core", "TileControl", "Trace"
_DATA_BUNDLES = {DMA, CORE, CONTROL}
_OLDER_NAMES = {"Ctrl": CONTROL}


class ChannelId(NamedTuple):
    """One DMA channel of the array, or with another `bundle` a core's or a control port."""

    tile: Position
    direction: Direction
    number: int
    bundle: str = DMA

    def __str__(self) -> str:
        if self.bundle == DMA:
            return f"{self.direction} {self.number} of {self.tile}"
        way = "output" if self.direction == Direction.MM2S else "input"
        return f"{self.bundle} {way} {self.number} of {self.tile}"

    @property
    def reaches_dram(self) -> bool:
        """Whether it is a DMA channel of a ShimTile."""
        return self.bundle == DMA and self.tile.kind == "shim"


def _parse_port(parser: Parser) -> tuple[SSAValue, str, int]:
    """`%tile, BUNDLE : NUMBER`"""
    tile = parser.parse_operand(IndexType())
    parser.parse_punctuation(",")
    bundle = parser.parse_identifier_or_str_literal()
    parser.parse_punctuation(":")
    return tile, _OLDER_NAMES.get(bundle, bundle), parser.parse_integer()


def _print_port(
    printer: Printer, tile: SSAValue, bundle: StringAttr, number: IntegerAttr[I32]
) -> None:
    printer.print_ssa_value(tile)
    printer.print_string(", ")
    printer.print_identifier_or_string_literal(bundle.data)
    printer.print_string(f" : {number.value.data}")


@irdl_op_definition
class FlowOp(IRDLOperation):
    """A stream from an MM2S channel to an S2MM channel. Flows from one channel are a broadcast."""

    name = "aie.flow"
    source = operand_def(IndexType)
    dest = operand_def(IndexType)
    source_channel = prop_def(IntegerAttr[I32])
    dest_channel = prop_def(IntegerAttr[I32])
    source_bundle = prop_def(StringAttr, default_value=StringAttr(DMA))
    dest_bundle = prop_def(StringAttr, default_value=StringAttr(DMA))
    traits = traits_def(HasParent(DeviceOp))

    def __init__(
        self,
        source: SSAValue,
        sending: int,
        dest: SSAValue,
        receiving: int,
        bundles: tuple[str, str] = (DMA, DMA),
    ) -> None:
        """An end with the bundle `Core` is a core's own stream port."""
        properties = {
            "source_channel": int32(sending),
            "dest_channel": int32(receiving),
            "source_bundle": StringAttr(bundles[0]),
            "dest_bundle": StringAttr(bundles[1]),
        }
        super().__init__(operands=[source, dest], properties=properties)

    @property
    def channels(self) -> tuple[ChannelId, ChannelId]:
        """The one that sends, and the one that receives."""
        sending, receiving = self.source_channel.value.data, self.dest_channel.value.data
        return (
            ChannelId(position_of(self.source), Direction.MM2S, sending, self.source_bundle.data),
            ChannelId(position_of(self.dest), Direction.S2MM, receiving, self.dest_bundle.data),
        )

    @property
    def carries_data(self) -> bool:
        """False if it comes from a trace unit."""
        return self.source_bundle.data != TRACE

    def verify_(self) -> None:
        tile_kind(self.source)
        tile_kind(self.dest)
        sender, receiver = self.source_bundle.data, self.dest_bundle.data
        if sender not in (DMA, CORE, TRACE) or receiver not in (DMA, CORE):
            raise TegulaError(f"from {sender} to {receiver} is not modelled, only DMA and Core")

    def print(self, printer: Printer) -> None:
        with printer.in_parens():
            _print_port(printer, self.source, self.source_bundle, self.source_channel)
            printer.print_string(", ")
            _print_port(printer, self.dest, self.dest_bundle, self.dest_channel)
        printer.print_op_attributes(self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        with parser.in_parens():
            source, sender, sending = _parse_port(parser)
            parser.parse_punctuation(",")
            dest, receiver, receiving = _parse_port(parser)
        op = cls(source, sending, dest, receiving, (sender, receiver))
        op.attributes.update(parser.parse_optional_attr_dict())
        return op


class PacketPort(IRDLOperation):
    """`NAME<%tile, BUNDLE : NUMBER>`"""

    tile = operand_def(IndexType)
    bundle = prop_def(StringAttr)
    number = prop_def(IntegerAttr[I32])
    traits = lazy_traits_def(lambda: (HasParent(PacketFlowOp),))

    def __init__(self, tile: SSAValue, number: int, bundle: str = DMA) -> None:
        properties = {"bundle": StringAttr(bundle), "number": int32(number)}
        super().__init__(operands=[tile], properties=properties)

    @property
    def channel(self) -> ChannelId:
        """The DMA channel, or the port of another bundle."""
        direction = Direction.MM2S if isinstance(self, PacketSourceOp) else Direction.S2MM
        tile, number = position_of(self.tile), self.number.value.data
        return ChannelId(tile, direction, number, self.bundle.data)

    def verify_(self) -> None:
        tile_kind(self.tile)

    def print(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            _print_port(printer, self.tile, self.bundle, self.number)
        printer.print_op_attributes(self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        with parser.in_angle_brackets():
            tile, bundle, number = _parse_port(parser)
        op = cls(tile, number, bundle)
        op.attributes.update(parser.parse_optional_attr_dict())
        return op


@irdl_op_definition
class PacketSourceOp(PacketPort):
    """A channel whose packets take the route around it."""

    name = "aie.packet_source"


@irdl_op_definition
class PacketDestOp(PacketPort):
    """A channel that the route around it leads to."""

    name = "aie.packet_dest"


@irdl_op_definition
class PacketFlowOp(IRDLOperation):
    """Takes the packets with this `id` from any of its sources to all of its destinations.

    A packet is what one BD sends. Routes for traces and for tokens carry no data.
    """

    name = "aie.packet_flow"
    id = prop_def(IntegerAttr[I32])
    keep_pkt_header = opt_attr_def(BoolAttr)
    priority_route = opt_attr_def(BoolAttr)
    """Has the router serve it first. What arrives is the same on any route."""
    body = region_def("single_block")
    traits = traits_def(HasParent(DeviceOp), NoTerminator())

    def __init__(self, id: int, ports: Sequence[PacketSourceOp | PacketDestOp]) -> None:
        super().__init__(properties={"id": int32(id)}, regions=[Region(Block(ports))])

    def ports(self, kind: type[PacketPort]) -> list[PacketPort]:
        """Those of a kind: `PacketSourceOp` or `PacketDestOp`."""
        return [op for op in self.body.ops if isinstance(op, kind)]

    @property
    def bundles(self) -> set[str]:
        """Of the sources.

        :meta private:
        """
        return {port.bundle.data for port in self.ports(PacketSourceOp)}

    @property
    def carries_data(self) -> bool:
        """False if it is for a trace, or takes tokens out of the array."""
        return all(port.bundle.data in _DATA_BUNDLES for port in self.ports(PacketPort))

    def verify_(self) -> None:
        if not all(isinstance(op, PacketPort | EndOp) for op in self.body.ops):
            raise TegulaError("may hold only sources and destinations")
        if not self.ports(PacketSourceOp) or not self.ports(PacketDestOp):
            raise TegulaError("needs a source and a destination")
        if not 0 <= self.id.value.data <= MAX_PACKET_ID:
            raise TegulaError(f"has the id {self.id.value.data}, of 0 to {MAX_PACKET_ID}")
        others = {port.bundle.data for port in self.ports(PacketPort)} - _DATA_BUNDLES
        if others and not self.bundles <= {TRACE, CONTROL}:
            raise TegulaError(f"is a route for a {min(others)} port, which is not modelled")

    def print(self, printer: Printer) -> None:
        printer.print_string(f"({self.id.value.data}) ")
        printer.print_region(self.body, print_empty_block=False)
        printer.print_op_attributes(self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        with parser.in_parens():
            properties = {"id": int32(parser.parse_integer())}
        body: Region = parser.parse_region([])
        attributes = parser.parse_optional_attr_dict()
        return cls.create(properties=properties, attributes=attributes, regions=[body])
