"""Writes the cores' programs: loops and FIFO operations around calls to the kernel's compute."""

import sys
from dataclasses import dataclass
from itertools import groupby

from xdsl.dialects import arith, func, memref, scf
from xdsl.dialects.builtin import IndexType, IntegerAttr, MemRefType, i32
from xdsl.ir import Block, Operation, Region, SSAValue

from ...dialects.aie import resources
from ...dialects.aie.array import CoreOp, EndOp
from ...dialects.aie.attributes import FifoPort, LockAction, SubviewType
from ...dialects.aie.fifo_uses import AcquireOp, ReleaseOp, SubviewAccessOp
from ...dialects.aie.resources import LockOp, UseLockOp
from ...dialects.tile.loops import ForOp
from ...dialects.tile.memory import BufferOp
from ...dialects.tile.ops import CallOp
from ...support.locations import inherit_location
from ...support.rewriting import free_values
from .dataflow import AXES, Dataflow, Hop, level_of, refusal
from .fabric import Fabric, Place, core_at


@dataclass(frozen=True)
class Stretch:
    """Consecutive statements that touch no lock, as a function that every core calls."""

    function: func.FuncOp
    arguments: list[SSAValue]


def outline_compute(flow: Dataflow) -> dict[Operation, Stretch]:
    """The kernel's stretches, each under its first op."""

    def is_compute(op: Operation) -> bool:
        is_declaration = isinstance(op, BufferOp | arith.ConstantOp | func.ReturnOp)
        return not (is_declaration or op in flow.control or op in flow.hops)

    stretches: dict[Operation, Stretch] = {}
    for owner in (op for op in flow.kernel.walk() if op is flow.kernel or op in flow.control):
        for compute, run in groupby(owner.regions[0].ops, is_compute):
            if compute:
                ops = list(run)
                stretches[ops[0]] = _outline(ops, f"compute{len(stretches)}")
    return stretches


def _outline(ops: list[Operation], name: str) -> Stretch:
    needed = free_values(ops)
    constants = [value.owner for value in needed if isinstance(value.owner, arith.ConstantOp)]
    arguments = [value for value in needed if value.owner not in constants]
    if any(isinstance(v.owner, Operation) and not isinstance(v.owner, BufferOp) for v in arguments):
        raise refusal(ops[0], "a scalar is computed before a transfer and used after it")
    function = func.FuncOp(name, ([value.type for value in arguments], []), visibility="private")
    inside = dict[SSAValue, SSAValue](zip(arguments, function.args, strict=True))
    for outer, inner in inside.items():
        inner.name_hint = outer.name_hint
    function.body.block.add_ops([*(op.clone(inside) for op in (*constants, *ops)), func.ReturnOp()])
    inherit_location(function, ops[0].location)
    return Stretch(function, arguments)


class CoreProgram:
    """One core. For each dispatch it waits for `start`, reads its trip counts and does its part."""

    def __init__(
        self, flow: Dataflow, fabric: Fabric, stretches: dict[Operation, Stretch], place: Place
    ) -> None:
        self._flow, self._fabric, self._stretches = flow, fabric, stretches
        self._position = core_at(place)
        self._tile = fabric.tile(self._position)
        self._entry = Block()
        self._numbers: dict[int, SSAValue] = {}
        passed = {value for stretch in stretches.values() for value in stretch.arguments}
        indices = ((loop.index, place[axis]) for axis, loop in flow.bound.items())
        self._values = {index: self._number(at) for index, at in indices if index in passed}
        self._trips: dict[ForOp, SSAValue] = {}

        sized, label = flow.sized_loops, f"c{place['columns']}r{place['rows']}"
        self.parameters = f"trips.{label}"
        counts = resources.BufferOp(self._tile, MemRefType(i32, [max(len(sized), 1)]))
        self.start = LockOp(self._tile, 0).named(f"start.{label}")
        self.ops: list[Operation] = [counts.named(self.parameters), self.start]

        dispatch = Block(
            [UseLockOp(self.start.result, LockAction.ACQUIRE)], arg_types=[IndexType()]
        )
        for slot, loop in enumerate(sized):
            count = memref.LoadOp.get(counts, [self._number(slot)])
            dispatch.add_ops([count, trips := arith.IndexCastOp(count, IndexType())])
            self._trips[loop] = trips.result
        self._statements(flow.kernel.body.block, dispatch)
        self._entry.add_ops([self._loop(self._number(sys.maxsize), dispatch), EndOp()])
        self.ops.append(CoreOp(self._tile, Region(self._entry)))

    def _number(self, value: int) -> SSAValue:
        if value not in self._numbers:
            self._entry.add_op(constant := arith.ConstantOp(IntegerAttr(value, IndexType())))
            constant.result.name_hint = "forever" if value == sys.maxsize else f"c{value}"
            self._numbers[value] = constant.result
        return self._numbers[value]

    def _loop(self, trips: SSAValue, body: Block) -> scf.ForOp:
        body.add_op(scf.YieldOp())
        return scf.ForOp(self._number(0), trips, self._number(1), [], body)

    def _statements(self, source: Block, code: Block) -> None:
        """An arriving object is held to the end of its block; a leaving one, from its start."""
        leaving = {hop.buffer: hop for hop in self._flow.hops.values() if not hop.inwards}
        releases: list[Operation] = []
        for op in source.ops:
            hop = self._flow.hops.get(op) if isinstance(op, ForOp) else None
            if stretch := self._stretches.get(op):
                arguments = [self._values[value] for value in stretch.arguments]
                code.add_op(call := CallOp(stretch.function.sym_name.data, arguments))
                call.location = op.location
            elif isinstance(op, BufferOp) and level_of(op.result) == "l1":
                if op in leaving:
                    self._acquire(leaving[op], code)
                elif not any(hop.buffer is op for hop in self._flow.hops.values()):
                    self.ops.append(own := resources.BufferOp(self._tile, op.result.type))
                    self._values[op.result] = own.result
            elif hop and level_of(hop.near.buffer) == "l1":
                if hop.inwards:
                    self._acquire(hop, code)
                    releases.append(ReleaseOp(self._fifo(hop), FifoPort.CONSUME, 1))
                else:
                    code.add_op(ReleaseOp(self._fifo(hop), FifoPort.PRODUCE, 1))
            elif isinstance(op, ForOp) and op in self._flow.control:
                self._control(op, code)
        code.add_ops(releases)

    def _control(self, loop: ForOp, code: Block) -> None:
        if loop.binding in AXES:
            self._statements(loop.block, code)
            return
        body = Block(arg_types=[IndexType()])
        body.args[0].name_hint = loop.label.data
        self._values[loop.index] = body.args[0]
        self._statements(loop.block, body)
        code.add_op(self._loop(self._trips.get(loop) or self._number(loop.trips), body))

    def _fifo(self, hop: Hop) -> str:
        return self._fabric.core_fifos[hop, self._position]

    def _acquire(self, hop: Hop, code: Block) -> None:
        type, port = hop.buffer.result.type, FifoPort.CONSUME if hop.inwards else FifoPort.PRODUCE
        acquire = AcquireOp(self._fifo(hop), port, 1, [SubviewType(type)])
        code.add_ops([acquire, access := SubviewAccessOp(acquire.held[0], 0, type)])
        access.result.name_hint = hop.near.buffer.name_hint
        self._values[hop.near.buffer] = access.result
