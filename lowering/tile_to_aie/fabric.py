"""Places a kernel's routes on the array, as object FIFOs and links."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import TypeAlias

from xdsl.ir import Operation, SSAValue

from ...dialects.aie.array import TileOp
from ...dialects.aie.fifo import Endpoint, FifoOp, LinkOp
from ...dialects.aie.patterns import Pattern
from ...support.devices.npu import FIRST_COMPUTE_ROW, Npu, Position
from ...support.ir_types import memref_type, spec_of
from .dataflow import AXES, Dataflow, Hop, Route, refusal
from .streams import Stream, core_stream, dram_stream, parts_of, stride_of

Place: TypeAlias = Mapping[str, int]
"""Values for some of the bound axes. It stands for all the cores that agree with it."""


@dataclass(frozen=True)
class ShimChannel:
    """A FIFO that the runtime sequence feeds or drains, for the cores of one place."""

    fifo: str
    column: int
    route: Route
    place: Place
    pattern: Pattern  # Of one object in DRAM.


class Fabric:
    def __init__(self, flow: Dataflow, npu: Npu) -> None:
        self._flow, self._npu = flow, npu
        self.tiles: dict[Position, TileOp] = {}
        self.ops: list[Operation] = []
        self.channels: list[ShimChannel] = []
        self.core_fifos: dict[tuple[Hop, Position], str] = {}
        for number, route in enumerate(flow.routes):
            self._place(route, number)

    def tile(self, position: Position) -> SSAValue:
        return self.tiles.setdefault(position, TileOp(position)).result

    def places(self, axes: Sequence[str], within: Place) -> Iterator[Place]:
        free = [axis for axis in axes if axis not in within]
        for values in product(*(range(self._flow.extent(axis)) for axis in free)):
            yield {**within, **dict(zip(free, values, strict=True))}

    def cores(self, place: Place) -> list[Position]:
        return [core_at(core) for core in self.places(AXES, place)]

    def _column(self, place: Place, number: int) -> int:
        """Data for one column stays in it. Rows, and routes to all cores, are spread out."""
        if "columns" in place:
            return place["columns"]
        if "rows" in place:
            return place["rows"] * self._npu.columns // self._flow.extent("rows")
        return number % self._npu.columns

    def _place(self, route: Route, number: int) -> None:
        flow, first = self._flow, route.hops[0]
        parts = parts_of(flow, route)
        outer = dram_stream(first, parts, self._npu)
        inner = core_stream(flow, route.hops[1], parts, self._npu) if route.hops[1:] else None
        for place in self.places(flow.axes_used_by(first.far), {}):
            column, name = self._column(place, number), _name(route, first, place)
            self.channels.append(ShimChannel(name, column, route, place, outer.far))
            shim = Endpoint(self.tile(Position(column, 0)), first.buffer.depth)
            if inner is None:
                self._fifo_to_cores(name, first, shim, place, outer.near)
                continue
            memory = self.tile(Position(column, 1))
            self._fifo(name, first, shim, [Endpoint(memory, first.buffer.depth, outer.near)])
            self._through_l2(
                route, name, Endpoint(memory, first.buffer.depth, inner.far), place, inner
            )

    def _through_l2(
        self, route: Route, outer: str, memory: Endpoint, place: Place, stream: Stream
    ) -> None:
        hop, axes = route.hops[1], self._flow.axes_used_by(route.hops[1].far)
        by_offset: dict[int, str] = {}
        for part in self.places(axes, place):
            offset = sum(part[a] * stride_of(hop.far, self._flow.bound[a]) for a in axes)
            by_offset[offset] = _name(route, hop, part)
            self._fifo_to_cores(by_offset[offset], hop, memory, part, stream.near)
        offsets = sorted(by_offset)
        parts = [by_offset[offset] for offset in offsets]
        link = LinkOp([outer], parts, offsets) if route.inwards else LinkOp(parts, [outer], offsets)
        link.location = hop.op.location
        self.ops.append(link)

    def _fifo_to_cores(
        self, name: str, hop: Hop, far: Endpoint, place: Place, pattern: Pattern
    ) -> None:
        cores = self.cores(place)
        self._fifo(
            name, hop, far, [Endpoint(self.tile(c), hop.buffer.depth, pattern) for c in cores]
        )
        self.core_fifos.update(((hop, core), name) for core in cores)

    def _fifo(self, name: str, hop: Hop, far: Endpoint, near: list[Endpoint]) -> None:
        if not hop.inwards and len(near) > 1:
            raise refusal(hop.op, f"{len(near)} cores would write the same elements")
        ends = [far, *near] if hop.inwards else [*near, far]
        fifo = FifoOp(name, ends, memref_type(spec_of(hop.near.buffer)))
        fifo.location = hop.op.location
        self.ops.append(fifo)


def core_at(place: Place) -> Position:
    return Position(place["columns"], FIRST_COMPUTE_ROW + place["rows"])


def _name(route: Route, hop: Hop, place: Place) -> str:
    """Such as `arg0.l2.r3`: the FIFO that brings the first argument to L2, for the fourth row."""
    where = "".join(f"{axis[0]}{place[axis]}" for axis in AXES if axis in place)
    return ".".join(filter(None, (route.name, hop.buffer.memory or "l1", where)))
