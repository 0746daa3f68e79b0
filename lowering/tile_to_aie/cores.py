"""Assembles a core, which has the programs of all the kernels of a configuration."""

import sys
from collections.abc import Sequence

from xdsl.dialects import arith, memref, scf
from xdsl.dialects.builtin import (
    DenseArrayBase,
    IndexType,
    IntegerAttr,
    MemRefType,
    SymbolRefAttr,
    i8,
    i32,
    i64,
)
from xdsl.ir import Block, Operation, Region, SSAValue

from ...dialects.aie.array import CoreOp, EndOp
from ...dialects.aie.attributes import LockAction
from ...dialects.aie.fifo_uses import FifoUse
from ...dialects.aie.resources import BufferOp, LockOp, UseLockOp
from ...support.ir.ir_types import memref_type
from ...support.ir.rewriting import free_values, ops_in
from .core_inputs import Coordinate, Inputs, Own, Parameter
from .fabric import FIRST_CORE, Fabric, Place, core_at


class CoreBuilder:
    """For each dispatch it waits for `start`, reads its parameters and runs a program.

    The parameters are `counts` trip counts and then, if there is a choice, the program's number.
    """

    def __init__(
        self,
        fabric: Fabric,
        place: Place,
        programs: Sequence[Region],
        inputs: Inputs,
        counts: int,
        own_bytes: int,
    ) -> None:
        self.place, self._inputs, position = place, inputs, core_at(place)
        self._entry, tile = Block(), fabric.tile(position)
        self._values: dict[int | Own, SSAValue] = {}
        self._fifos = {
            fabric.core_fifos[route, FIRST_CORE]: SymbolRefAttr(fabric.core_fifos[route, position])
            for route in range(len(fabric.flow.routes))
        }

        label = f"c{place['columns']}r{place['rows']}"
        slots = counts + 1 if len(programs) > 1 else max(counts, 1)
        self.parameters = f"trips.{label}"
        self._sent = BufferOp(tile, MemRefType(i32, [slots])).named(self.parameters)
        self.start = LockOp(tile, 0).named(f"start.{label}")
        self.ops: list[Operation] = [self._sent, self.start]
        self._own = BufferOp(tile, MemRefType(i8, [own_bytes])).named(f"own.{label}")
        if own_bytes:
            self.ops.append(self._own)

        wait = UseLockOp(self.start.result, LockAction.ACQUIRE)
        dispatch = Block([wait], arg_types=[IndexType()])
        self._choose(programs, counts, dispatch)
        dispatch.add_op(scf.YieldOp())
        forever, zero, one = map(self._value, (sys.maxsize, 0, 1))
        self._entry.add_ops([scf.ForOp(zero, forever, one, [], dispatch), EndOp()])
        self.ops.append(CoreOp(tile, Region(self._entry)))

    def _choose(self, programs: Sequence[Region], slot: int, code: Block) -> None:
        if len(programs) == 1:
            self._instantiate(programs[0], code)
            return
        *cases, last = regions = [Region(Block()) for _ in programs]
        for program, region in zip(programs, regions, strict=True):
            self._instantiate(program, region.block)
            region.block.add_op(scf.YieldOp())
        numbers = DenseArrayBase.from_list(i64, range(len(cases)))
        code.add_op(scf.IndexSwitchOp(self._read(slot, code), numbers, last, cases, []))

    def _instantiate(self, program: Region, code: Block) -> None:
        """Append a copy of `program` that has this core's inputs and FIFOs."""
        meanings = {value: self._inputs.meanings[value] for value in free_values(program.ops)}
        values = {
            value: self._read(meaning.slot, code)
            for value, meaning in meanings.items()
            if isinstance(meaning, Parameter)
        }
        for value, meaning in meanings.items():
            if isinstance(meaning, Coordinate):
                values[value] = self._value(self.place[meaning.axis])
            elif not isinstance(meaning, Parameter):
                values[value] = self._value(meaning)
        code.add_ops([op.clone(values) for op in program.ops])
        for use in ops_in(code, FifoUse):
            use.fifo = self._fifos.get(use.fifo.root_reference.data, use.fifo)

    def _read(self, slot: int, code: Block) -> SSAValue:
        word = memref.LoadOp.get(self._sent, [self._value(slot)])
        code.add_ops([word, number := arith.IndexCastOp(word, IndexType())])
        return number.result

    def _value(self, meaning: int | Own) -> SSAValue:
        """A constant or a view, which the core makes once, as it starts."""
        if meaning not in self._values:
            if isinstance(meaning, Own):
                offset = self._value(meaning.offset)
                op = memref.ViewOp(self._own, offset, [], memref_type(meaning.spec))
            else:
                op = arith.ConstantOp(IntegerAttr(meaning, IndexType()))
                op.result.name_hint = "forever" if meaning == sys.maxsize else f"c{meaning}"
            self._entry.add_op(op)
            self._values[meaning] = op.result
        return self._values[meaning]
