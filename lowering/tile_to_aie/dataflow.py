"""Reads from a scheduled kernel where its data goes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from xdsl.dialects import func
from xdsl.ir import Block, BlockArgument, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from ...dialects.tile.barrier import BarrierOp
from ...dialects.tile.copies import Copy, as_copy
from ...dialects.tile.dependence import describe_access
from ...dialects.tile.loops import ForOp, loops_around
from ...dialects.tile.memory import AccessOp, BufferOp
from ...support.devices.npu import Npu
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.ir.labels import label_of
from ...support.ir.locations import error_at
from ...support.ir.rewriting import ancestors, fresh_name, move, ops_in
from ...support.maths.affine import Affine
from ...support.maths.shapes import ceil_div, round_up

AXES = ("columns", "rows")
ALIGNMENT = 64  # Bytes, of a buffer in a core's own memory: one vector.


def refusal(op: Operation, reason: str) -> TegulaError:
    return error_at(op, f"cannot map this kernel to the array: {reason}")


def level_of(buffer: SSAValue) -> str:
    """`dram`, `l2` or `l1`. A buffer that names no level is the core's own."""
    return (buffer.owner.memory or "l1") if isinstance(buffer.owner, BufferOp) else "dram"


@dataclass(frozen=True)
class Hop:
    """A copy between two levels. `near` is its access to `buffer`, which is nearer the cores."""

    copy: Copy
    near: AccessOp
    far: AccessOp
    buffer: BufferOp

    @property
    def op(self) -> ForOp:
        return self.copy.loops[0]

    @property
    def inwards(self) -> bool:
        return self.near is self.copy.store

    def near_stride(self, loop: ForOp) -> int:
        return self._stride(self.near, loop)

    def far_stride(self, loop: ForOp) -> int:
        return self._stride(self.far, loop)

    @cached_property
    def _positions(self) -> dict[AccessOp, Affine]:
        return {access: access.position for access in (self.near, self.far)}

    def _stride(self, access: AccessOp, loop: ForOp) -> int:
        stride = self._positions[access].stride(loop.index)
        if stride is None or stride < 0:
            problem = f"does not advance evenly with '{loop.label.data}'"
            raise refusal(access, f"{describe_access(access)} {problem}")
        return stride


@dataclass(frozen=True)
class Route:
    """The way between an argument and a buffer in the cores: one hop, or two by way of L2."""

    name: str
    argument: int
    hops: tuple[Hop, ...]  # From DRAM inwards.

    @property
    def inwards(self) -> bool:
        return self.hops[0].inwards


def _as_hop(op: Operation) -> Hop | None:
    copy = as_copy(op)
    if copy is None or any(loop.binding in AXES for loop in copy.loops):
        return None
    near, far = sorted((copy.load, copy.store), key=lambda a: _DISTANCE[level_of(a.buffer)])
    if level_of(near.buffer) == level_of(far.buffer):
        return None
    assert isinstance(near.buffer.owner, BufferOp)
    return Hop(copy, near, far, near.buffer.owner)


_DISTANCE = {"l1": 0, "l2": 1, "dram": 2}


def _hops_in(block: Block) -> Iterator[Hop]:
    for op in block.ops:
        if hop := _as_hop(op):
            yield hop
        elif isinstance(op, ForOp):
            yield from _hops_in(op.block)


def bound_loops(kernel: func.FuncOp, npu: Npu) -> dict[str, ForOp]:
    bound: dict[str, ForOp] = {}
    for loop in ops_in(kernel, ForOp):
        if (axis := loop.binding) not in AXES:
            continue
        available = npu.columns if axis == "columns" else npu.compute_rows
        if axis in bound:
            raise refusal(loop, f"two loops are bound to the {axis}")
        if not 1 <= loop.trips <= available:
            need = f"'{loop.label.data}' needs {loop.trips} {axis}"
            raise refusal(loop, f"{need}, but {npu.name} has {available}")
        bound[axis] = loop
    return bound


class Dataflow:
    """`routes` get FIFOs, and those that are `multiplexed` travel over the FIFOs of others."""

    def __init__(self, kernel: func.FuncOp, npu: Npu) -> None:
        self.kernel, self._columns = kernel, npu.columns
        self.hops = {hop.op: hop for hop in _hops_in(kernel.body.block)}
        self.bound = bound_loops(kernel, npu)
        # Loops that order transfers. All others are compute, which runs without touching a lock.
        self.control = {loop for op in self.hops for loop in loops_around(op)}
        self.control.update(self.bound.values())
        self._check_statements()
        self.routes, self.multiplexed = self._divided(self._routes(), npu)
        self._lay_out_l1(npu)
        self.sized_loops = self._sized_loops()

    def _check_statements(self) -> None:
        for barrier in ops_in(self.kernel, BarrierOp):
            raise refusal(barrier, "its cores cannot wait for each other at a barrier")
        copying = {loop for hop in self.hops.values() for loop in hop.copy.loops}
        for loop in ops_in(self.kernel, ForOp):
            if loop in self.control | copying and (loop.conditions or not loop.trips):
                raise refusal(
                    loop, f"'{loop.label.data}' has a tail; pad the problem to whole tiles"
                )
        for access in ops_in(self.kernel, AccessOp):
            if access.parent_op() in copying:
                axes = zip(access.expressions, spec_of(access.buffer).shape, strict=True)
                if not all(index.is_within(extent) for index, extent in axes):
                    raise refusal(access, f"{describe_access(access)} may be out of range")
                continue
            if (level := level_of(access.buffer)) != "l1":
                where = f"{describe_access(access)} is in {level.upper()}"
                raise refusal(access, f"{where}, but a core reaches only L1; stage it there")
            if not set(loops_around(access)) >= set(self.bound.values()):
                raise refusal(access, f"{describe_access(access)} is outside a bound loop")

    def _divided(self, routes: list[Route], npu: Npu) -> tuple[list[Route], list[Route]]:
        """The last to arrive get the channels, so that none is held while another needs it."""
        channels, order = npu.tiles["compute"].channels, list(self.hops.values())
        arriving = sorted((x for x in routes if x.inwards), key=lambda x: order.index(x.hops[0]))
        if (results := len(routes) - len(arriving)) > channels:
            raise refusal(self.kernel, f"it has {results} results, and a core {channels} channels")
        multiplexed = arriving[:-channels]
        return [route for route in routes if route not in multiplexed], multiplexed

    def _lay_out_l1(self, npu: Npu) -> None:
        """A small buffer within a stretch of compute is in registers, or on the stack."""
        scopes, core = {self.kernel, *self.control}, npu.tiles["compute"]
        buffers = [op for op in ops_in(self.kernel, BufferOp) if level_of(op.result) == "l1"]
        for op in buffers:
            if op.parent_op() not in scopes and 2 * spec_of(op.result).nbytes > core.stack_bytes:
                stretch = next(outer for outer in ancestors(op) if outer.parent_op() in scopes)
                move([op], InsertPoint.before(stretch))
        objects = [op for op in buffers if any(op is x.hops[-1].buffer for x in self.routes)]
        self.fifo_bytes = sum(op.depth * spec_of(op.result).nbytes for op in objects)
        self.offsets: dict[SSAValue, int] = {}
        self.own_bytes = 0
        for op in (op for op in buffers if op.parent_op() in scopes and op not in objects):
            self.offsets[op.result] = self.own_bytes
            self.own_bytes += round_up(spec_of(op.result).nbytes, ALIGNMENT)
        if (needed := self.fifo_bytes + self.own_bytes) > core.usable_bytes:
            parts = [f"{op.depth} x {spec_of(op.result).nbytes}" for op in objects]
            if self.own_bytes:
                parts.append(str(self.own_bytes))
            needs = f"a core needs {needed} bytes ({' + '.join(parts)})"
            raise refusal(self.kernel, f"{needs}, but has {core.usable_bytes}")

    def _routes(self) -> list[Route]:
        hops = list(self.hops.values())
        routes: list[Route] = []
        for hop in hops:
            sharing = [other for other in hops if other.near.buffer is hop.near.buffer]
            onward = [other for other in hops if other.far.buffer is hop.near.buffer]
            name = f"%{label_of(hop.near.buffer)}"
            if len(sharing) > 1:
                raise refusal(hop.op, f"{name} is both filled and emptied by DMA, or twice")
            if level_of(hop.near.buffer) == "l2" and [o.inwards for o in onward] != [hop.inwards]:
                raise refusal(hop.op, f"{name} is in L2, so it needs one copy in and one out")
            if isinstance(argument := hop.far.buffer, BlockArgument):
                name = fresh_name(f"arg{argument.index}", [route.name for route in routes])
                routes.append(Route(name, argument.index, (hop, *onward)))
        if unrouted := [hop for hop in hops if not any(hop in route.hops for route in routes)]:
            raise refusal(unrouted[0].op, "this copy's data neither comes from DRAM nor goes there")
        return sorted(routes, key=lambda route: route.argument)

    def axes_used_by(self, access: AccessOp) -> list[str]:
        return [a for a in AXES if a in self.bound and self.bound[a].index in access.indices]

    def extent(self, axis: str) -> int:
        return self.bound[axis].trips if axis in self.bound else 1

    def rows_per_channel(self, route: Route) -> int:
        """With fewer columns than rows, several rows' data comes to L2 as one object."""
        rows, axes = self.extent("rows"), [self.axes_used_by(hop.far) for hop in route.hops]
        if not route.inwards or axes != [["rows"], []]:
            return 1
        return next(n for n in range(ceil_div(rows, self._columns), rows + 1) if rows % n == 0)

    def steps_around(self, op: Operation, within: Operation | None = None) -> list[ForOp]:
        """The loops around `op` that run in time and not across cores, outermost first."""
        return [loop for loop in loops_around(op, within) if loop.binding not in AXES]

    def _sized_loops(self) -> list[ForOp]:
        """The loops whose trip counts depend on the problem's size: those that walk over DRAM."""
        routes = *self.routes, *self.multiplexed
        walking = {loop for route in routes for loop in self.steps_around(route.hops[0].op)}
        return [loop for loop in ops_in(self.kernel, ForOp) if loop in walking]
