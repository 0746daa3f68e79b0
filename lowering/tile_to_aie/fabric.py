"""Places a kernel's routes on the array, as object FIFOs and links."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import product
from typing import TypeAlias

from xdsl.ir import Operation, SSAValue

from ...dialects.aie.addressing import AccessPattern
from ...dialects.aie.array import TileOp, position_of
from ...dialects.aie.fifo import Endpoint, FifoOp, LinkOp
from ...support.devices.npu import FIRST_COMPUTE_ROW, Npu, Position
from ...support.ir.ir_types import memref_type, spec_of
from ...support.tensors.elements import TensorSpec
from .dataflow import AXES, Dataflow, Hop, Route, refusal
from .dma_patterns import EndPatterns, core_stream, dram_stream, parts_of

Place: TypeAlias = Mapping[str, int]
"""Values for some of the bound axes. It stands for all the cores that agree with it."""


FIRST_CORE = Position(0, FIRST_COMPUTE_ROW)


class Fabric:
    """Routes go by their numbers, so that kernels with an equal `signature` can use one fabric."""

    def __init__(self, flow: Dataflow, npu: Npu) -> None:
        self.flow, self._npu = flow, npu
        self.tiles: dict[Position, TileOp] = {}
        self.ops: list[Operation] = []
        self.shim_fifos = defaultdict[int, list[tuple[str, Place]]](list)
        """Those that the runtime sequence feeds or drains, each for the cores of one place."""
        self.core_fifos: dict[tuple[int, Position], str] = {}
        for number, route in enumerate(flow.routes):
            self._place(route, number)

    @property
    def signature(self) -> Hashable:
        fifos = (op for op in self.ops if isinstance(op, FifoOp))
        ends = ((op.type, op.depths, op.dimensions, *map(position_of, op.tiles)) for op in fifos)
        return *ends, *(tuple(op.offsets) for op in self.ops if isinstance(op, LinkOp))

    @property
    def lacks_channels(self) -> bool:
        """Whether a ShimTile would need more of them in one direction than it has."""
        ends = Counter(
            (end.position, number == 0)
            for op in self.ops
            if isinstance(op, FifoOp)
            for number, end in enumerate(op.endpoints)
            if end.position.row == 0
        )
        return max(ends.values(), default=0) > self._npu.tiles["shim"].channels

    def tile(self, position: Position) -> SSAValue:
        return self.tiles.setdefault(position, TileOp(position)).result

    def places(self, axes: Sequence[str], within: Place) -> Iterator[Place]:
        free = [axis for axis in axes if axis not in within]
        for values in product(*(range(self.flow.extent(axis)) for axis in free)):
            yield {**within, **dict(zip(free, values, strict=True))}

    def cores(self, place: Place) -> list[Position]:
        return [core_at(core) for core in self.places(AXES, place)]

    def _column(self, place: Place, number: int) -> int:
        """Data for one column stays in it. Rows, and routes to all cores, are spread out."""
        if "columns" in place:
            return place["columns"]
        if "rows" in place:
            return place["rows"] * self._npu.columns // self.flow.extent("rows")
        return number % self._npu.columns

    def _place(self, route: Route, number: int) -> None:
        flow, first = self.flow, route.hops[0]
        parts = parts_of(flow, route)
        outer = dram_stream(first, parts, self._npu)
        inner = core_stream(flow, route.hops[1], parts, self._npu) if route.hops[1:] else None
        rows = flow.rows_per_channel(route)
        for place in list(self.places(flow.axes_used_by(first.far), {}))[::rows]:
            column, name = self._column(place, number), _name(route, first, place)
            self.shim_fifos[number].append((name, place))
            shim = Endpoint(self.tile(Position(column, 0)), first.buffer.depth)
            if inner is None:
                self._fifo_to_cores(name, route, shim, place, outer.near)
                continue
            memory = self.tile(Position(column, 1))
            self._fifo(name, first, shim, [Endpoint(memory, first.buffer.depth, outer.near)], rows)
            self._through_l2(
                route, name, Endpoint(memory, first.buffer.depth, inner.far), place, inner
            )

    def _through_l2(
        self, route: Route, outer: str, memory: Endpoint, place: Place, stream: EndPatterns
    ) -> None:
        hop, axes = route.hops[1], self.flow.axes_used_by(route.hops[1].far)
        by_offset: dict[int, str] = {}
        strides = {axis: hop.far_stride(self.flow.bound[axis]) for axis in axes}
        sharers = list(self.places(axes, place))
        if (rows := self.flow.rows_per_channel(route)) > 1:
            sharers = [{"rows": place["rows"] + row} for row in range(rows)]
            strides = {"rows": spec_of(hop.far.buffer).count}
        for part in sharers:
            offset = sum((part[x] - place.get(x, 0)) * stride for x, stride in strides.items())
            by_offset[offset] = _name(route, hop, part)
            self._fifo_to_cores(by_offset[offset], route, memory, part, stream.near)
        offsets = sorted(by_offset)
        parts = [by_offset[offset] for offset in offsets]
        link = LinkOp([outer], parts, offsets) if route.inwards else LinkOp(parts, [outer], offsets)
        link.location = hop.op.location
        self.ops.append(link)

    def _fifo_to_cores(
        self, name: str, route: Route, far: Endpoint, place: Place, pattern: AccessPattern
    ) -> None:
        cores, hop, number = self.cores(place), route.hops[-1], self.flow.routes.index(route)
        self._fifo(
            name, hop, far, [Endpoint(self.tile(c), hop.buffer.depth, pattern) for c in cores]
        )
        self.core_fifos.update(((number, core), name) for core in cores)

    def _fifo(
        self, name: str, hop: Hop, far: Endpoint, near: list[Endpoint], count: int = 1
    ) -> None:
        """Each of its objects holds `count` of the hop's buffers."""
        if not hop.inwards and len(near) > 1:
            raise refusal(hop.op, f"{len(near)} cores would write the same elements")
        ends = [far, *near] if hop.inwards else [*near, far]
        spec = spec_of(hop.near.buffer)
        whole = TensorSpec((count, *spec.shape), spec.element) if count > 1 else spec
        fifo = FifoOp(name, ends, memref_type(whole))
        fifo.location = hop.op.location
        self.ops.append(fifo)


def core_at(place: Place) -> Position:
    return Position(place["columns"], FIRST_COMPUTE_ROW + place["rows"])


def _name(route: Route, hop: Hop, place: Place) -> str:
    """Such as `arg0.l2.r3`: the FIFO that brings the first argument to L2, for the fourth row."""
    where = "".join(f"{axis[0]}{place[axis]}" for axis in AXES if axis in place)
    return ".".join(filter(None, (route.name, hop.buffer.memory or "l1", where)))
