"""Rewrites a core's acquires and releases of FIFO objects into uses of locks and buffers.

Trip counts may be known only at run time, so the core keeps each FIFO's next buffer in its memory.
It keeps the number of objects that it holds there too, if that is not the same on every path.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass

from xdsl.dialects import arith, memref, scf
from xdsl.dialects.builtin import IndexType, IntegerAttr, MemRefType, SymbolRefAttr
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.aie.array import CoreOp
from ...dialects.aie.attributes import FifoPort, LockAction, SubviewType
from ...dialects.aie.fifo_uses import AcquireOp, FifoUse, ReleaseOp, SubviewAccessOp
from ...dialects.aie.numbers import constant_of
from ...dialects.aie.resources import BufferOp, UseLockOp, stored_bytes
from ...support.devices.npu import Position
from ...support.errors import TegulaError
from ...support.ir.locations import error_at, naming
from ...support.ir.rewriting import ancestors, move
from .buffer_pools import BufferPool

_COUNTER = MemRefType(IndexType(), [])
PORT_BYTES = 2 * stored_bytes(_COUNTER)  # The most that a core's counters for one FIFO take.


def objects_held(
    body: Region, held_after: Callable[[Operation, int], int]
) -> dict[Operation, int] | None:
    """How many objects of one FIFO the core holds before each op; None if that varies."""
    before: dict[Operation, int] = {}

    def after(block: Block, held: int) -> int | None:
        for op in block.ops:
            before[op] = held
            if not op.regions:
                held = held_after(op, held)
            elif any(after(inner, held) != held for r in op.regions for inner in r.blocks):
                return None
        return held

    ends = [after(block, 0) for block in body.blocks]
    return before if None not in ends and (len(ends) == 1 or not any(ends)) else None


class Prologue:
    """Adds constants and counters at the start of a core."""

    def __init__(self, core: CoreOp) -> None:
        self.core, entry = core, core.body.blocks[0]
        # The core's own index constants move up to serve both, so that none is there twice.
        constants = [op for op in entry.ops if isinstance(op, arith.ConstantOp)]
        move_to = next(op for op in entry.ops if not isinstance(op, arith.ConstantOp))
        move(constants, InsertPoint.before(move_to))
        self._last: Operation | None = constants[-1] if constants else None
        indices = (op.result for op in constants if isinstance(op.result.type, IndexType))
        self._numbers = {constant_of(value): value for value in indices}

    def _add(self, op: Operation) -> None:
        start = InsertPoint.at_start(self.core.body.blocks[0])
        Rewriter.insert_op(op, start if self._last is None else InsertPoint.after(self._last))
        op.location, self._last = self.core.location, op

    def number(self, value: int) -> SSAValue:
        if value not in self._numbers:
            self._add(constant := arith.ConstantOp(IntegerAttr(value, IndexType())))
            constant.result.name_hint = f"c{value}"
            self._numbers[value] = constant.result
        return self._numbers[value]

    def counter(self) -> SSAValue:
        buffer = BufferOp(self.core.tile, _COUNTER)
        buffer.result.name_hint, buffer.location = "counter", self.core.location
        Rewriter.insert_op(buffer, InsertPoint.before(self.core))
        self._add(memref.StoreOp.get(self.number(0), buffer, []))
        return buffer.result


class CorePort:
    """One core's side of one FIFO: the lock that it takes, the one that it gives, its counters.

    Without synchronisation it has no locks, and only goes round the buffers.
    """

    def __init__(self, use: FifoUse, pool: BufferPool, prologue: Prologue) -> None:
        self._core, self._names = prologue.core, (use.fifo, use.port)
        self.buffers, self.weight, self.number = pool.buffers, pool.weight, prologue.number
        self.takes = self.gives = None
        self._held: dict[Operation, int] | None = {}
        if pool.locks:
            ((free, full),) = pool.locks
            is_producer = use.port.data == FifoPort.PRODUCE
            self.takes, self.gives = (free, full) if is_producer else (full, free)
            self._held = objects_held(self._core.body, self._held_after)
        self.next_counter = prologue.counter() if len(pool.buffers) > 1 else None
        self.held_counter = prologue.counter() if self._held is None else None

    def _held_after(self, op: Operation, held: int) -> int:
        """What has been lowered already counts too, whoever's pattern did that."""
        if isinstance(op, UseLockOp):
            if op.lock is self.takes and op.acquires:
                return held + op.amount // self.weight
            if op.lock is self.gives and not op.acquires:
                return max(held - op.amount // self.weight, 0)
        elif isinstance(op, FifoUse) and (op.fifo, op.port) == self._names:
            return max(held, op.count) if isinstance(op, AcquireOp) else max(held - op.count, 0)
        return held

    def held_before(self, acquire: AcquireOp) -> int:
        """For a port that has no `held_counter`."""
        if self._held is not None and acquire not in self._held:  # A user's pattern has made it.
            self._held = objects_held(self._core.body, self._held_after)
        if self._held is None:
            varying = f"the number of objects that the core holds of {acquire.fifo} vary"
            raise error_at(acquire, f"an added pattern has made {varying} between paths")
        return self._held[acquire]

    def position(self, ahead: int, rewriter: PatternRewriter) -> SSAValue:
        """Where in the ring the buffer is that comes `ahead` steps after the next."""
        assert self.next_counter is not None
        current = rewriter.insert(memref.LoadOp.get(self.next_counter, [])).res
        if ahead == 0:
            return current
        moved = rewriter.insert(arith.AddiOp(current, self.number(ahead)))
        return rewriter.insert(arith.RemSIOp(moved, self.number(len(self.buffers)))).result


class Ports:
    """Sets up each port at its first use."""

    def __init__(self, pool_for: Callable[[FifoUse, Position], BufferPool]) -> None:
        self._pool_for, self._prologue_of = pool_for, functools.cache(Prologue)
        self._ports: dict[tuple[CoreOp, SymbolRefAttr, FifoPort], CorePort] = {}

    def of(self, use: FifoUse) -> CorePort:
        core = next(op for op in ancestors(use) if isinstance(op, CoreOp))
        key = core, use.fifo, use.port.data
        with naming(use):
            if (port := self._ports.get(key)) is None:
                pool = self._pool_for(use, core.position)
                port = self._ports[key] = CorePort(use, pool, self._prologue_of(core))
            if use.count > len(port.buffers):
                holds = f"{use.fifo} holds {len(port.buffers)} here"
                raise TegulaError(f"asks for {use.count} objects, but {holds}")
        return port


@dataclass
class LowerAcquire(RewritePattern):
    """Waits for the objects that the core does not hold yet, and selects their buffers."""

    ports: Ports
    op_names = (AcquireOp.name,)

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: AcquireOp, rewriter: PatternRewriter, /) -> None:
        if (
            isinstance(op.held[0].type, SubviewType)
            and len(op.objects) < op.held[0].uses.get_length()
        ):
            return  # Only an access says which of the objects is meant.
        port = self.ports.of(op)
        if port.takes is not None:
            self._wait(op, port, port.takes, rewriter)
        for value, index in op.objects:
            rewriter.replace_all_uses_with(value, self._buffer(port, index, rewriter))
            if isinstance(value.owner, SubviewAccessOp):
                rewriter.erase(value.owner)
        rewriter.erase(op)

    @staticmethod
    def _wait(op: AcquireOp, port: CorePort, lock: SSAValue, rewriter: PatternRewriter) -> None:
        if (counter := port.held_counter) is not None:
            held, wanted = (
                rewriter.insert(memref.LoadOp.get(counter, [])).res,
                port.number(op.count),
            )
            take = UseLockOp(lock, LockAction.ACQUIRE, port.weight)
            body = Block([take, scf.YieldOp()], arg_types=[held.type])
            rewriter.insert(scf.ForOp(held, wanted, port.number(1), [], body))
            most = rewriter.insert(arith.MaxSIOp(held, wanted))
            rewriter.insert(memref.StoreOp.get(most, counter, []))
        elif (missing := op.count - port.held_before(op)) > 0:
            rewriter.insert(UseLockOp(lock, LockAction.ACQUIRE, missing * port.weight))

    @staticmethod
    def _buffer(port: CorePort, index: int, rewriter: PatternRewriter) -> SSAValue:
        chosen, *others = port.buffers
        if others:
            position = port.position(index, rewriter)
            for number, buffer in enumerate(others, start=1):
                is_there = rewriter.insert(arith.CmpiOp(position, port.number(number), "eq"))
                chosen = rewriter.insert(arith.SelectOp(is_there, buffer, chosen)).result
        return chosen


@dataclass
class LowerRelease(RewritePattern):
    """Gives the objects to the other side, and moves on in the ring."""

    ports: Ports
    op_names = (ReleaseOp.name,)

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ReleaseOp, rewriter: PatternRewriter, /) -> None:
        port = self.ports.of(op)
        if port.gives is not None:
            rewriter.insert(UseLockOp(port.gives, LockAction.RELEASE, op.count * port.weight))
        if (counter := port.next_counter) is not None:
            rewriter.insert(memref.StoreOp.get(port.position(op.count, rewriter), counter, []))
        if (counter := port.held_counter) is not None:
            held = rewriter.insert(memref.LoadOp.get(counter, []))
            fewer = rewriter.insert(arith.SubiOp(held, port.number(op.count)))
            kept = rewriter.insert(arith.MaxSIOp(fewer, port.number(0)))
            rewriter.insert(memref.StoreOp.get(kept, counter, []))
        rewriter.erase(op)
