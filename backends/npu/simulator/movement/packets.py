"""Streams that channels share. A packet has its destinations to itself until it has passed."""

from collections.abc import Sequence

from xdsl.ir import Operation

from .....dialects.aie.flows import MAX_PACKET_ID
from .....support.ir.locations import error_at
from ..engine.events import fault
from ..engine.hazards import located
from .dma import Channel
from .streams import Stream


class PacketStream(Stream):
    """The way of one source's packets with one id. It is its ends' stream only while one passes."""

    switch: "Switch"
    keeps_header = False

    def claim(self) -> bool:
        if any(end.stream for end in self.destinations):
            return False
        for end in self.ends:
            end.stream = self
        self.switch.check_order(self)
        self.advance()
        return True

    def advance(self) -> None:
        if self.source.stream is self:
            super().advance()

    def pass_on(self, words: int, active: Sequence[Channel]) -> None:
        if self.source.left > words:
            super().pass_on(words, active)
            return
        for end in self.ends:
            end.stream = None
        source, *destinations = active
        source.offered = 0
        for end in destinations:
            end.moved(words)
        self.switch.serve()  # Those who wait come before this source's next packet.
        source.moved(words)


def _packet_id(source: Channel) -> int:
    """A BD that adds no header must begin with one."""
    bd = source.bd
    if bd.packet:
        return bd.packet.id
    if source.engine.settings.timing_only or not bd.access.memory.is_known:
        raise error_at(bd.op, "this packet's header is data, which this run does not compute")
    return int(bd.read(0, 1)[0]) & MAX_PACKET_ID


class Switch:
    def __init__(self) -> None:
        self._routes: dict[tuple[Channel, int], PacketStream] = {}
        self._waiting: list[PacketStream] = []
        self._latest: dict[Channel, tuple[Channel, int, Operation]] = {}
        """By destination, the source of its last packet, with the stamp and the BD of that."""

    def add(self, number: int, stream: PacketStream) -> None:
        source = stream.source
        self._routes[source, number] = stream
        stream.switch = self
        source.send_packet = self.send
        for end in stream.ends:
            end.peers += (peer for peer in stream.ends if (peer is source) != (end is source))

    def send(self, source: Channel) -> None:
        """The BD that `source` has just loaded."""
        number = _packet_id(source)
        if (source, number) not in self._routes:
            known = sorted(number for own, number in self._routes if own is source)
            sent = f"the packet id {number}"
            if source.bd.packet is None:
                sent = f"a BD without a packet id, whose first word gives {sent}"
            raise fault(source.bd.op, f"{source.id} sends {sent}, but has routes only for {known}")
        route = self._routes[source, number]
        if not route.keeps_header:
            if source.left == 1:
                raise fault(source.bd.op, f"{source.id} sends a packet that is only a header")
            source.drop_header()
        self._waiting.append(route)
        self.serve()

    def check_order(self, route: PacketStream) -> None:
        """Of the packet that begins. Its receiver cannot tell sources apart without the header."""
        source = route.source
        if route.keeps_header or not (monitor := source.engine.monitor):
            return
        for end in route.destinations:
            if end in self._latest:
                other, stamp, op = self._latest[end]
                if not monitor.knows(source, other, stamp):
                    message = f"nothing orders this packet of {source.id} with another for {end.id}"
                    note = f"{other.id} sends that one, and timing decides which comes first"
                    hazards = source.engine.hazards
                    hazards.report("packet-order", source.bd.op, message, [located(op, note)])
            self._latest[end] = source, monitor.stamp(source), source.bd.op

    def serve(self) -> None:
        self._waiting = [route for route in self._waiting if not route.claim()]
