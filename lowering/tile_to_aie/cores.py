"""Writes a core's code, which has the programs of all the kernels of a configuration."""

import sys
from collections.abc import Sequence

from xdsl.dialects import arith, memref, scf
from xdsl.dialects.builtin import DenseArrayBase, IndexType, IntegerAttr, MemRefType, i8, i32, i64
from xdsl.ir import Block, Operation, Region, SSAValue

from ...dialects.aie.array import CoreOp, EndOp
from ...dialects.aie.attributes import FifoPort, LockAction, SubviewType
from ...dialects.aie.fifo_uses import AcquireOp, ReleaseOp, SubviewAccessOp
from ...dialects.aie.resources import BufferOp, LockOp, UseLockOp
from ...dialects.tile.ops import CallOp
from ...support.ir.ir_types import memref_type
from .fabric import Fabric, Place, core_at
from .programs import (
    Acquire,
    Call,
    Coordinate,
    Held,
    Loop,
    Own,
    Parameter,
    Program,
    Release,
    Turn,
    Value,
    parameters_of,
)


class Core:
    """For each dispatch it waits for `start`, reads its parameters and runs a program.

    The parameters are `counts` trip counts and then, if there is a choice, the program's number.
    """

    def __init__(
        self, fabric: Fabric, place: Place, programs: Sequence[Program], counts: int, own_bytes: int
    ) -> None:
        self.place, self._fabric, self._position = place, fabric, core_at(place)
        self._entry, tile = Block(), fabric.tile(self._position)
        self._numbers: dict[int, SSAValue] = {}
        self._values: dict[Value | Parameter, SSAValue] = {}

        label, slots = f"c{place['columns']}r{place['rows']}", counts + (len(programs) > 1)
        self.parameters = f"trips.{label}"
        self._sent = BufferOp(tile, MemRefType(i32, [max(slots, 1)])).named(self.parameters)
        self.start = LockOp(tile, 0).named(f"start.{label}")
        self._own = BufferOp(tile, MemRefType(i8, [own_bytes])).named(f"own.{label}")

        dispatch = Block(
            [UseLockOp(self.start.result, LockAction.ACQUIRE)], arg_types=[IndexType()]
        )
        self._choose(programs, counts, dispatch)
        self._entry.add_ops([self._loop(self._number(sys.maxsize), dispatch), EndOp()])
        memory = [self._sent, self.start, *[self._own] * bool(own_bytes)]
        self.ops: list[Operation] = [*memory, CoreOp(tile, Region(self._entry))]

    def _choose(self, programs: Sequence[Program], slot: int, code: Block) -> None:
        if len(programs) == 1:
            self._program(programs[0], code)
            return
        *cases, last = (Region(self._program(program, Block())) for program in programs)
        for region in (*cases, last):
            region.block.add_op(scf.YieldOp())
        numbers = DenseArrayBase.from_list(i64, range(len(cases)))
        code.add_op(scf.IndexSwitchOp(self._read(slot, code), numbers, last, cases, []))

    def _read(self, slot: int, code: Block) -> SSAValue:
        word = memref.LoadOp.get(self._sent, [self._number(slot)])
        code.add_ops([word, number := arith.IndexCastOp(word, IndexType())])
        return number.result

    def _program(self, program: Program, code: Block) -> Block:
        self._values.update((x, self._read(x.slot, code)) for x in parameters_of(program))
        return self._write(program, code)

    def _number(self, value: int) -> SSAValue:
        if value not in self._numbers:
            self._entry.add_op(constant := arith.ConstantOp(IntegerAttr(value, IndexType())))
            constant.result.name_hint = "forever" if value == sys.maxsize else f"c{value}"
            self._numbers[value] = constant.result
        return self._numbers[value]

    def _value(self, value: Value) -> SSAValue:
        if isinstance(value, Coordinate):
            return self._number(self.place[value.axis] % value.extent)
        if isinstance(value, Own) and value not in self._values:
            view = memref.ViewOp(self._own, self._number(value.offset), [], memref_type(value.spec))
            self._entry.add_op(view)
            self._values[value] = view.result
        return self._values[value]

    def _loop(self, trips: SSAValue, body: Block) -> scf.ForOp:
        body.add_op(scf.YieldOp())
        return scf.ForOp(self._number(0), trips, self._number(1), [], body)

    def _write(self, program: Program, code: Block) -> Block:
        for statement in program:
            match statement:
                case Loop(name, 1, body):
                    self._values[Turn(name)] = self._number(0)
                    self._write(body, code)
                case Loop(name, trips, body):
                    inner = Block(arg_types=[IndexType()])
                    inner.args[0].name_hint, self._values[Turn(name)] = name, inner.args[0]
                    is_sent = isinstance(trips, Parameter)
                    count = self._values[trips] if is_sent else self._number(trips)
                    code.add_op(self._loop(count, self._write(body, inner)))
                case Acquire(route):
                    self._acquire(route, code)
                case Release(route):
                    code.add_op(ReleaseOp(*self._end(route), 1))
                case Call(function, arguments, location):
                    code.add_op(call := CallOp(function, list(map(self._value, arguments))))
                    call.location = location
        return code

    def _end(self, route: int) -> tuple[str, FifoPort]:
        port = FifoPort.CONSUME if self._fabric.flow.routes[route].inwards else FifoPort.PRODUCE
        return self._fabric.core_fifos[route, self._position], port

    def _acquire(self, route: int, code: Block) -> None:
        buffer = self._fabric.flow.routes[route].hops[-1].buffer.result
        acquire = AcquireOp(*self._end(route), 1, [SubviewType(buffer.type)])
        code.add_ops([acquire, access := SubviewAccessOp(acquire.held[0], 0, buffer.type)])
        access.result.name_hint, self._values[Held(route)] = buffer.name_hint, access.result
