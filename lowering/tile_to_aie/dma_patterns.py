"""Turns a copy into the access patterns at the two ends of a stream.

A copy may visit its elements in any order. That order is the stream's, and it is chosen so that
both ends fit their tiles' buffer descriptors (BDs).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, permutations
from typing import NamedTuple

from ...dialects.aie import addressing
from ...dialects.aie.addressing import AccessPattern, Dim
from ...dialects.tile.memory import AccessOp
from ...support.devices.npu import Npu, TileLimits
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.ir.labels import label_of
from ...support.maths.affine import Affine
from ...support.maths.row_major import linearize
from .dataflow import Dataflow, Hop, Route, level_of, refusal

_ORDERS_TRIED = 720


class _Axis(NamedTuple):
    size: int
    near: int
    far: int


@dataclass(frozen=True)
class EndPatterns:
    """The patterns at the ends of one hop. Where L2 is split or joined they cover one part."""

    near: AccessPattern
    far: AccessPattern


def parts_of(flow: Dataflow, route: Route) -> int:
    """Into how many parts the route's L2 objects are split, or from how many they are joined."""
    if len(route.hops) == 1:
        return 1
    hop, parts = route.hops[1], 1
    access = hop.far
    loops = [flow.bound[axis] for axis in flow.axes_used_by(access)]
    size = spec_of(access.buffer).count
    for loop in sorted(loops, key=lambda loop: -hop.far_stride(loop)):
        parts *= loop.trips
        if hop.far_stride(loop) * parts != size:
            problem = f"'{loop.label.data}' must come first in the layout of the L2 buffer"
            raise refusal(access, f"{problem}, so that each core's part is contiguous")
    return parts


def _axes(hop: Hop) -> list[_Axis]:
    loops = (loop for loop in hop.copy.loops if loop.trips > 1)
    return [_Axis(op.trips, hop.near_stride(op), hop.far_stride(op)) for op in loops]


def _on_chip(
    access: AccessOp, pattern: Sequence[Dim], size: int, tile: TileLimits
) -> AccessPattern:
    """`pattern` as a FIFO's end has it: fitted to the tile, and empty if it is the plain order."""
    if addressing.length(pattern) != size:
        counts = f"{addressing.length(pattern)} elements of an object of {size}"
        raise TegulaError(f"moves {counts}")
    fitted = addressing.fitted(pattern, spec_of(access.buffer).element.size, tile)
    return () if addressing.is_linear(fitted) else fitted


def _too_hard(hop: Hop, error: TegulaError) -> TegulaError:
    return refusal(hop.op, f"the DMA for %{label_of(hop.near.buffer)} {error.message}")


def _dram_order(hop: Hop, part: int) -> list[_Axis]:
    """Part by part, and within a part in DRAM's order, which makes the longest runs there."""
    return sorted(_axes(hop), key=lambda axis: (-(axis.near // part), -axis.far))


def place_in_stream(hop: Hop, parts: int, offset: Affine) -> Affine:
    """When the element at `offset` in a part of the near buffer passes between it and DRAM."""
    part = spec_of(hop.near.buffer).count // parts
    axes = [axis for axis in _dram_order(hop, part) if axis.near < part]
    return linearize([offset // x.near % x.size for x in axes], [x.size for x in axes])


def dram_stream(hop: Hop, parts: int, npu: Npu) -> EndPatterns:
    part = spec_of(hop.near.buffer).count // parts
    axes = _dram_order(hop, part)
    near = [Dim(axis.size, axis.near) for axis in axes if axis.near < part]
    tile = npu.tiles["memory" if level_of(hop.near.buffer) == "l2" else "compute"]
    try:
        return EndPatterns(
            _on_chip(hop.near, near, part, tile), tuple(Dim(a.size, a.far) for a in axes)
        )
    except TegulaError as error:
        raise _too_hard(hop, error) from None


def core_stream(flow: Dataflow, hop: Hop, parts: int, npu: Npu) -> EndPatterns:
    """One BD on the MemTile serves all the core's objects that one L2 object holds."""
    owner = hop.far.buffer.owner
    steps = flow.steps_around(hop.op, within=owner.parent_op())
    outer = [Dim(loop.trips, hop.far_stride(loop)) for loop in steps]
    sizes = spec_of(hop.near.buffer).count, spec_of(hop.far.buffer).count // parts
    errors: list[TegulaError] = []
    for axes in _orders(_axes(hop)):
        near = [Dim(axis.size, axis.near) for axis in axes]
        far = [*outer, *(Dim(axis.size, axis.far) for axis in axes)]
        try:
            return EndPatterns(
                _on_chip(hop.near, near, sizes[0], npu.tiles["compute"]),
                _on_chip(hop.far, far, sizes[1], npu.tiles["memory"]),
            )
        except TegulaError as error:
            errors.append(error)
    raise _too_hard(hop, errors[0])


def _orders(axes: list[_Axis]) -> Iterator[Sequence[_Axis]]:
    """The core's own order first, as its DMA is the weaker one."""
    return islice(permutations(sorted(axes, key=lambda axis: -axis.near)), _ORDERS_TRIED)
