"""Multiplexes data that has no DMA channel of its own onto the FIFOs of other data.

A core has two physical channels for inputs, and their BDs are part of the configuration. So a third
operand gets a multiplexed channel. Its data fills whole objects of a physical channel, which arrive
shuffled by its access patterns. The core undoes that as it copies the data into memory of its own.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.dialects.builtin import IndexType, IntegerAttr, i64

from ...dialects.aie import addressing
from ...dialects.aie.addressing import AccessPattern, Dim
from ...dialects.tile.indexed import variable
from ...dialects.tile.loops import ForOp
from ...dialects.tile.memory import LoadOp, StoreOp
from ...passes.loop.editing import attach, nest
from ...support.devices.npu import WORD_BYTES
from ...support.ir.ir_types import memref_type, spec_of
from ...support.ir.labels import label_of
from ...support.ir.locations import inherit_location
from ...support.maths.affine import Affine, Var
from ...support.maths.row_major import delinearize
from ...support.maths.shapes import ceil_div
from ...support.tensors.elements import TensorSpec
from .dataflow import Dataflow, Route, refusal
from .dma_patterns import parts_of, place_in_stream

_LANES = 32


class PhysicalChannel:
    """One of a configuration's routes, as a way for bytes to go from DRAM to the cores.

    A `load` is what a core gets of one object in DRAM, as one or several of its own.
    """

    def __init__(self, flow: Dataflow, route: Route) -> None:
        self.number, self.route = flow.routes.index(route), route
        self.axes, self.parts = flow.axes_used_by(route.hops[0].far), parts_of(flow, route)
        self.load = spec_of(route.hops[0].near.buffer).nbytes // self.parts
        self.object = spec_of(route.hops[-1].near.buffer)
        self.objects = self.load // self.object.nbytes
        self.is_split = bool(route.hops[1:] and flow.axes_used_by(route.hops[-1].far))
        self._steps = flow.steps_around(route.hops[-1].op, within=route.hops[0].op.parent_op())

    def position(self, step: Affine, loops: Sequence[ForOp]) -> Affine:
        """Where in a load an element of a core's object is. `loops` are like those of its copy."""
        first, last = self.route.hops[0], self.route.hops[-1]
        iterations = delinearize(step, [loop.trips for loop in self._steps])
        own = [*iterations, *(variable(loop.index) for loop in loops)]
        stride = last.near_stride if first is last else last.far_stride
        theirs = zip((*self._steps, *last.copy.loops), own, strict=True)
        stored = sum((index * stride(loop) for loop, index in theirs), Affine())
        return place_in_stream(first, self.parts, stored)


@dataclass(frozen=True)
class MultiplexedChannel:
    """A route over another's FIFOs. `spec` is that of its buffer in the core.

    `shared` are the bound loops whose cores get their parts one after another in one stream.
    """

    route: Route
    physical: PhysicalChannel
    spec: TensorSpec
    shared: Sequence[ForOp]

    @property
    def shared_axes(self) -> list[str]:
        return [loop.binding for loop in self.shared if loop.binding]

    @property
    def loads(self) -> int:
        cores = math.prod(loop.trips for loop in self.shared)
        return ceil_div(cores * self.spec.nbytes, self.physical.load)

    @property
    def as_sent(self) -> TensorSpec:
        """Its buffer in the core, with the physical channel's elements."""
        element = self.physical.object.element
        return TensorSpec((self.spec.nbytes // element.size,), element)

    @property
    def pattern(self) -> AccessPattern:
        """In DRAM, from its first element, for one channel and one run of its copy."""
        hop = self.route.hops[0]
        loops = sorted(hop.copy.loops, key=lambda loop: -hop.near_stride(loop))
        return tuple(Dim(loop.trips, hop.far_stride(loop)) for loop in (*self.shared, *loops))

    def filler(self) -> Iterator[tuple[int, AccessPattern]]:
        """What completes the last load: any of its argument, in long runs."""
        whole = spec_of(self.route.hops[0].far.buffer)
        size = whole.element.size
        run = Dim(whole.nbytes // WORD_BYTES * WORD_BYTES // size, 1)
        missing = self.loads * self.physical.load // size - addressing.length(self.pattern)
        return addressing.sections([run], 0, missing)

    def copier(self) -> func.FuncOp:
        """Copies from one of the physical channel's objects to the core's own buffer.

        It is also told which load that object is of, which step of it, and the core's place.
        """
        physical, (length,), hop = self.physical, self.as_sent.shape, self.physical.route.hops[-1]
        types = [memref_type(physical.object), memref_type(self.as_sent)]
        types += [IndexType()] * (2 + len(self.shared))
        function = func.FuncOp("unpack", (types, []))
        names = "object", "buffer", "load", "step", *self.shared_axes
        for argument, name in zip(function.args, names, strict=True):
            argument.name_hint = name
        held, own, load, step, *cores = function.args
        loops = nest((loop.label.data, loop.trips) for loop in hop.copy.loops)
        inner, index = loops[-1], [variable(loop.index) for loop in loops]
        at = physical.position(Affine.of(Var(step, physical.objects)), loops)
        at += variable(load) * (physical.objects * physical.object.count)
        for position, core in enumerate(cores):
            others = math.prod(loop.trips for loop in self.shared[position + 1 :])
            at -= variable(core) * (others * length)
        is_aligned = at.stride(inner.index) == 1 and length % inner.trips == 0
        first = at.substitute({inner.index: 0}) if is_aligned else at
        attach([-first - 1, first - length], loops)
        inner.block.add_ops([value := LoadOp(held, index), StoreOp(value.result, own, [at])])
        inner.vector = IntegerAttr(min(inner.trips, _LANES), i64)
        function.body.block.add_ops([loops[0], func.ReturnOp()])
        inherit_location(function, self.route.hops[0].op.location)
        return function


def multiplexed_channels(flow: Dataflow) -> list[MultiplexedChannel]:
    """Each on the route that wastes the fewest bytes."""
    routes = (x for x in flow.routes if x.inwards and flow.rows_per_channel(x) == 1)
    available = [PhysicalChannel(flow, route) for route in routes]
    channels: list[MultiplexedChannel] = []
    for route in flow.multiplexed:
        hop, name = route.hops[0], f"%{label_of(route.hops[0].far.buffer)}"
        if route.hops[1:]:
            raise refusal(hop.op, f"{name} has no channel of its own, so it cannot be in L2")
        spec = spec_of(hop.near.buffer)
        if spec.nbytes % WORD_BYTES:
            raise refusal(
                hop.op, f"a core's part of {name} has {spec.nbytes} bytes, not whole words"
            )
        used = flow.axes_used_by(hop.far)
        options = [
            MultiplexedChannel(
                route, physical, spec, [flow.bound[a] for a in used if a not in physical.axes]
            )
            for physical in available
            if _can_carry(physical, route)
        ]
        if not options:
            raise refusal(hop.op, f"{name} has no channel of its own, and none that it can share")
        channels.append(min(options, key=lambda channel: channel.loads * channel.physical.load))
    return channels


def _can_carry(physical: PhysicalChannel, route: Route) -> bool:
    element = spec_of(route.hops[0].far.buffer).element
    is_whole = physical.load % element.size == 0 and physical.object.element.size <= WORD_BYTES
    return is_whole and not physical.is_split
