"""Writes out the copies of a loop's body, which the translator otherwise makes as it goes.

A pass that follows can then treat the copies differently, and a reader can see them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl.dialects import func, memref, scf
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import InsertPoint

from ...dialects.tile.loops import MAX_KERNEL_OPS
from ...dialects.vector.values import UNROLL, unroll_factor
from ...support.ir.locations import error_at
from ...support.ir.rewriting import move
from .builder import Expr, OpBuilder
from .folding import folded, number_of
from .rewriting import VectorConversion

MAX_COPIED_OPS = 8 * MAX_KERNEL_OPS  # One op of `tile` becomes several here.


def _allocations(op: Operation) -> Iterator[Operation]:
    """Those within `op` that may be made once, before it. Each thread needs its own."""
    for inner in (inner for region in op.regions if region.blocks for inner in region.ops):
        if isinstance(inner, memref.AllocaOp) and not inner.operands:
            yield inner
        elif isinstance(inner, scf.ForOp | scf.IfOp):
            yield from _allocations(inner)


class _Copier:
    """Copies ops to the builder's insertion point, folding what has become constant."""

    def __init__(self, builder: OpBuilder) -> None:
        self._builder = builder
        self._copies: dict[SSAValue, SSAValue] = {}
        self._count = 0

    def _mapped(self, values: Sequence[SSAValue]) -> list[SSAValue]:
        return [self._copies.get(value, value) for value in values]

    def _inline(self, block: Block, arguments: Sequence[SSAValue] = ()) -> list[SSAValue]:
        """Copy all but the terminator, and return what that yields."""
        self._copies.update(zip(block.args, arguments, strict=True))
        *body, terminator = block.ops
        for op in body:
            self._copies.update(zip(op.results, self._copy(op), strict=True))
        return self._mapped(terminator.operands)

    def _copy(self, op: Operation) -> Sequence[SSAValue]:
        self._builder.location = op.location
        operands = self._mapped(op.operands)
        if isinstance(op, scf.ForOp) and unroll_factor(op) > 1:
            return self.unrolled(op)
        if isinstance(op, scf.IfOp) and (condition := number_of(operands[0])) is not None:
            region = op.true_region if condition else op.false_region
            return self._inline(region.block) if region.blocks else []
        if (results := folded(op, operands, self._builder)) is not None:
            return results
        if not isinstance(op, scf.ForOp | scf.IfOp | scf.ParallelOp):
            return self._builder.insert(op.clone(self._copies)).results
        copy = self._builder.insert(op.clone_without_regions(self._copies))
        for old, new in zip(op.regions, copy.regions, strict=True):
            if old.blocks:
                new.add_block(block := _block_like(old.block))
                with self._builder.at(block):
                    self._inline(old.block, block.args)
                    self._terminate(old.block)
        return copy.results

    def _terminate(self, original: Block) -> None:
        assert original.last_op is not None
        self._builder.insert(original.last_op.clone(self._copies))

    def unrolled(self, loop: scf.ForOp) -> list[SSAValue]:
        """Whole groups of copies in a loop, and then the iterations that are left over."""
        factor, carried = unroll_factor(loop), self._mapped(loop.iter_args)
        start, stop, step = map(self._builder.of, self._mapped(loop.operands[:3]))
        low, high, stride = (number_of(bound.value) for bound in (start, stop, step))
        if low is None or high is None or stride is None or stride < 1:
            group = step * factor if stride is None else step.like(stride * factor)
            span = (stop if low == 0 else stop - start).op("maxsi", 0)
            whole = span - span.op("remui", group)
            middle = whole if low == 0 else start + whole
            carried = self._loop(loop, (start, middle, group), factor, carried)
            return self._loop(loop, (middle, stop, step), 1, carried)
        indices = range(low, high, stride)
        if (groups := len(indices) // factor) > 1:
            bounds = start, step.like(low + groups * factor * stride), step.like(factor * stride)
            carried = self._loop(loop, bounds, factor, carried)
            indices = indices[groups * factor :]
        for index in indices:
            carried = self._iteration(loop, start.like(index), carried)
        return carried

    def _loop(
        self, loop: scf.ForOp, bounds: Sequence[Expr], copies: int, initial: Sequence[SSAValue]
    ) -> list[SSAValue]:
        builder, block = self._builder, _block_like(loop.body.block)
        step = builder.of(self._mapped([loop.step])[0])
        stride, builder.location = number_of(step.value), loop.location
        new = builder.create("scf.for", [*bounds, *initial], loop.result_types, {}, [Region(block)])
        new.attributes.update(loop.attributes)
        del new.attributes[UNROLL]
        first, carried = builder.of(block.args[0]), list[SSAValue](block.args[1:])
        with builder.at(block):
            carried = self._iteration(loop, first, carried)
            for number in range(1, copies):
                offset = step * number if stride is None else number * stride
                carried = self._iteration(loop, first + offset, carried)
            builder.create("scf.yield", carried)
        return list(new.results)

    def _iteration(self, loop: scf.ForOp, index: Expr, carried: list[SSAValue]) -> list[SSAValue]:
        self._count += len(loop.body.block.ops)
        if self._count > MAX_COPIED_OPS:
            message = f"this loop unrolls to more than {MAX_COPIED_OPS} ops"
            raise error_at(loop, f"{message}; lower '{UNROLL}' here or on a loop around it")
        return self._inline(loop.body.block, [index.value, *carried])


def _block_like(original: Block) -> Block:
    block = Block(arg_types=original.arg_types)
    for new, old in zip(block.args, original.args, strict=True):
        new.name_hint = old.name_hint
    return block


@dataclass
class _Unroll(RewritePattern):
    builder: OpBuilder
    name = "unroll"
    op_names = ("scf.for",)

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if not isinstance(op, scf.ForOp) or unroll_factor(op) == 1:
            return
        move(_allocations(op), InsertPoint.before(op))
        self.builder.move_to(op)
        rewriter.replace(op, [], _Copier(self.builder).unrolled(op))


@dataclass(frozen=True)
class UnrollLoops(VectorConversion):
    """Write out each `scf.for` that is marked `tile.unroll`, and fold constants in the copies."""

    name = "unroll-loops"
    leaves_dead_ops = True

    def kernel_patterns(self, kernel: func.FuncOp, builder: OpBuilder) -> Sequence[RewritePattern]:
        return [_Unroll(builder)]
