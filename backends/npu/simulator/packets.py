"""Streams that channels share. A packet has its destinations to itself until it has passed."""

from .dma import Channel, Stream
from .events import fault


class PacketStream(Stream):
    """The way of one source's packets with one id."""

    switch: "Switch"
    keeps_header = False

    def claim(self) -> bool:
        if any(isinstance(end.stream, PacketStream) for end in self.ends[1:]):
            return False
        for end in self.ends:
            end.stream = self
        self.unloaded = [end.left for end in self.ends].count(0)
        if not self.unloaded:
            self.start()
        return True

    def pass_on(self, words: int) -> None:
        source, *destinations = self.ends
        if source.left > words:
            super().pass_on(words)
            return
        for end in self.ends:
            end.stream = self.switch.idle(end)
        for end in destinations:
            end.moved(words)
        self.switch.serve()  # Those who wait come before this source's next packet.
        source.moved(words)


class Switch:
    def __init__(self) -> None:
        self._routes: dict[tuple[Channel, int], PacketStream] = {}
        self._idle: dict[Channel, Stream] = {}
        self._waiting: list[PacketStream] = []

    def add(self, number: int, stream: PacketStream) -> None:
        source = stream.ends[0]
        self._routes[source, number] = stream
        stream.switch = self
        source.send_packet = self.send
        for end in stream.ends:
            self._idle.setdefault(end, end.stream)
            end.peers += (peer for peer in stream.ends if (peer is source) != (end is source))

    def idle(self, channel: Channel) -> Stream:
        return self._idle[channel]

    def send(self, source: Channel) -> None:
        """The BD that `source` has just loaded."""
        packet = source.bd.packet
        if packet is None or (source, packet.id) not in self._routes:
            known = sorted(number for own, number in self._routes if own is source)
            sent = "a BD without a packet id" if packet is None else f"the packet id {packet.id}"
            raise fault(source.bd.op, f"{source.id} sends {sent}, but has routes only for {known}")
        route = self._routes[source, packet.id]
        if not route.keeps_header:
            source.left -= 1
        self._waiting.append(route)
        self.serve()

    def serve(self) -> None:
        self._waiting = [route for route in self._waiting if not route.claim()]
