"""Rewrites a core's acquires and releases of FIFO objects into uses of locks and buffers.

Trip counts may be known only at run time, so the core keeps each FIFO's next buffer in its memory.
It keeps the number of objects that it holds there too, if that is not the same on every path.
"""

from collections.abc import Callable

from xdsl.builder import Builder
from xdsl.dialects import arith, memref, scf
from xdsl.dialects.builtin import IndexType, IntegerAttr, MemRefType
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.aie.array import CoreOp
from ...dialects.aie.attributes import FifoPort, LockAction
from ...dialects.aie.fifo_uses import AcquireOp, FifoUse, SubviewAccessOp
from ...dialects.aie.resources import BufferOp, UseLockOp
from ...dialects.tile.scalars import constant_value
from ...support.ir.locations import error_at, inherit_location, naming
from ...support.ir.rewriting import ops_in
from .pools import Pool


def objects_held(core: CoreOp, uses: list[FifoUse]) -> dict[FifoUse, int] | None:
    """How many objects the core holds before each of one port's `uses`; None if that varies."""
    before: dict[FifoUse, int] = {}

    def after(block: Block, held: int) -> int | None:
        for op in block.ops:
            if isinstance(op, FifoUse) and op in uses:
                before[op] = held
                held = max(held, op.count) if isinstance(op, AcquireOp) else max(held - op.count, 0)
            elif any(after(inner, held) != held for r in op.regions for inner in r.blocks):
                return None
        return held

    ends = [after(block, 0) for block in core.body.blocks]
    return before if None not in ends and (len(ends) == 1 or not any(ends)) else None


class _Port:
    """One core's side of one FIFO."""

    def __init__(self, code: "_CoreCode", pool: Pool, uses: list[FifoUse]) -> None:
        self._code, self._buffers, self._uses = code, pool.buffers, uses
        (part,), self._weight = pool.parts, pool.weight
        producing = uses[0].port.data == FifoPort.PRODUCE
        self._takes, self._gives = (part.free, part.full) if producing else (part.full, part.free)
        self._known = objects_held(code.core, uses)
        self._next = code.counter() if len(pool.buffers) > 1 else None
        self._held = code.counter() if self._known is None else None

    def rewrite(self) -> None:
        for use in self._uses:
            if use.count > len(self._buffers):
                holds = f"{use.fifo} holds {len(self._buffers)} here"
                raise error_at(use, f"'{use.name}' asks for {use.count} objects, but {holds}")
            builder = Builder(
                InsertPoint.before(use),
                operation_insertion_handler=[lambda op, at=use: inherit_location(op, at.location)],
            )
            if isinstance(use, AcquireOp):
                self._acquire(use, builder)
            else:
                self._release(use, builder)
            Rewriter.erase_op(use)

    def _acquire(self, acquire: AcquireOp, builder: Builder) -> None:
        number = self._code.number
        if self._held is not None:
            held = builder.insert(memref.LoadOp.get(self._held, [])).res
            one = Block(
                [UseLockOp(self._takes, LockAction.ACQUIRE, self._weight), scf.YieldOp()],
                arg_types=[held.type],
            )
            builder.insert(scf.ForOp(held, number(acquire.count), number(1), [], one))
            most = builder.insert(arith.MaxSIOp(held, number(acquire.count)))
            builder.insert(memref.StoreOp.get(most, self._held, []))
        elif self._known and (missing := acquire.count - self._known[acquire]) > 0:
            builder.insert(UseLockOp(self._takes, LockAction.ACQUIRE, missing * self._weight))
        for value, place in acquire.objects:
            value.replace_all_uses_with(self._buffer(place, builder))
            if isinstance(value.owner, SubviewAccessOp):
                Rewriter.erase_op(value.owner)

    def _ahead(self, steps: int, builder: Builder) -> SSAValue:
        assert self._next is not None
        number = self._code.number
        current = builder.insert(memref.LoadOp.get(self._next, [])).res
        if steps == 0:
            return current
        moved = builder.insert(arith.AddiOp(current, number(steps)))
        return builder.insert(arith.RemSIOp(moved, number(len(self._buffers)))).result

    def _buffer(self, index: int, builder: Builder) -> SSAValue:
        chosen, *others = self._buffers
        if others:
            turn = self._ahead(index, builder)
            for position, buffer in enumerate(others, start=1):
                is_its_turn = builder.insert(arith.CmpiOp(turn, self._code.number(position), "eq"))
                chosen = builder.insert(arith.SelectOp(is_its_turn, buffer, chosen)).result
        return chosen

    def _release(self, release: FifoUse, builder: Builder) -> None:
        number = self._code.number
        builder.insert(UseLockOp(self._gives, LockAction.RELEASE, release.count * self._weight))
        if self._next is not None:
            builder.insert(memref.StoreOp.get(self._ahead(release.count, builder), self._next, []))
        if self._held is not None:
            held = builder.insert(memref.LoadOp.get(self._held, []))
            fewer = builder.insert(arith.SubiOp(held, number(release.count)))
            kept = builder.insert(arith.MaxSIOp(fewer, number(0)))
            builder.insert(memref.StoreOp.get(kept, self._held, []))


class _CoreCode:
    """Adds constants and counters at the start of a core."""

    def __init__(self, core: CoreOp) -> None:
        self.core = core
        # The core's own index constants move up to serve both, so that none is there twice.
        constants = [op for op in core.body.blocks[0].ops if isinstance(op, arith.ConstantOp)]
        self._prologue: list[Operation] = list(constants)
        self._numbers: dict[int, SSAValue] = {}
        for constant in constants:
            constant.detach()
            if isinstance(constant.result.type, IndexType):
                self._numbers[int(constant_value(constant))] = constant.result

    def number(self, value: int) -> SSAValue:
        if value not in self._numbers:
            self._prologue.append(constant := arith.ConstantOp(IntegerAttr(value, IndexType())))
            constant.result.name_hint = f"c{value}"
            self._numbers[value] = constant.result
        return self._numbers[value]

    def counter(self) -> SSAValue:
        buffer = BufferOp(self.core.tile, MemRefType(IndexType(), []))
        buffer.result.name_hint, buffer.location = "counter", self.core.location
        Rewriter.insert_op(buffer, InsertPoint.before(self.core))
        self._prologue.append(memref.StoreOp.get(self.number(0), buffer, []))
        return buffer.result

    def finish(self) -> None:
        Rewriter.insert_op(self._prologue, InsertPoint.at_start(self.core.body.blocks[0]))
        inherit_location(self.core, self.core.location)


def lower_core(core: CoreOp, pool_for: Callable[[FifoUse], Pool]) -> None:
    by_port: dict[tuple[object, object], list[FifoUse]] = {}
    for use in ops_in(core, FifoUse):
        by_port.setdefault((use.fifo, use.port), []).append(use)
    code = _CoreCode(core)
    for uses in by_port.values():
        with naming(uses[0]):
            _Port(code, pool_for(uses[0]), uses).rewrite()
    code.finish()
