"""Loops as `scf`. A condition becomes a bound where it can, and else an `scf.if`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile

from xdsl.dialects import func, scf
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ...dialects.tile.copies import perfect_nest
from ...dialects.tile.instructions.op import BRACKETS
from ...dialects.tile.loops import ForOp
from ...dialects.tile.work import WORK
from ...dialects.vector.control import ParallelOp
from ...dialects.vector.values import INDEX, ir_type
from ...passes.vector.builder import OpBuilder
from ...support.ir.rewriting import ancestors, ops_in
from ...support.maths.affine import Affine
from ...support.sizes import is_static
from ..from_linalg.steps import is_source
from .indices import Indices
from .marks import MarkedConversion
from .ranges import is_marked, range_of, runs_on_threads, undecided

LOWERED = "tile.lowered"  # Of a kernel in which nothing else shows that it is vector IR.


@dataclass
class _LoopPattern(RewritePattern):
    builder: OpBuilder
    indices: Indices
    conditions: dict[ForOp, tuple[Affine, ...]]
    """As they were before any loop was converted, when their variables had known ranges."""

    op_names = ("tile.for",)

    def conditions_of(self, loop: ForOp) -> list[Affine]:
        return list(map(self.indices.resolve, self.conditions.get(loop) or loop.conditions))

    def rebind(self, loop: ForOp, index: SSAValue, extent: int) -> None:
        index.name_hint = loop.label.data
        loop.index.replace_all_uses_with(index)
        self.indices.bind(loop.index, index, extent)

    def move_body(self, loop: ForOp, conditions: Iterable[Affine]) -> None:
        """To the insertion point, under those conditions."""

        def move() -> None:
            for op in list(loop.block.ops):
                op.detach()
                self.builder.location = op.location
                self.builder.insert(op)

        open = undecided(map(self.indices.resolve, conditions))
        if open:
            self.builder.branch(self.indices.are_negative(open), move)
        elif open is not None:
            move()


class ThreadsToParallel(_LoopPattern):
    name = "threads-to-parallel"

    @op_type_rewrite_pattern
    def match_and_rewrite(self, outermost: ForOp, rewriter: PatternRewriter, /) -> None:
        loops = list(takewhile(runs_on_threads, perfect_nest(outermost)))
        if not loops or any(map(is_marked, (*loops, *ancestors(outermost)))):
            return
        builder = self.builder
        builder.move_to(outermost)
        conditions = [condition for loop in loops for condition in self.conditions_of(loop)]
        block = Block(arg_types=[ir_type(INDEX)] * len(loops))
        zeros, ones = ([builder.constant(n, INDEX).value] * len(loops) for n in (0, 1))
        stops = [builder.constant(loop.trips, INDEX).value for loop in loops]
        if (own := range_of(outermost, self.conditions_of(outermost))).may_end_far_short:
            stop = self.indices.tightest("minsi", builder.of(stops[0]), own.stops)
            stops[0] = stop.op("maxsi", 0).value
        builder.insert(parallel := ParallelOp(zeros, stops, ones, Region(block)))
        for key in (key for key in (WORK, *BRACKETS) if key in outermost.attributes):
            parallel.attributes[key] = outermost.attributes[key]
        for loop, index in zip(loops, block.args, strict=True):
            self.rebind(loop, index, loop.trips)
        with builder.at(block):
            self.move_body(loops[-1], conditions)
            builder.insert(scf.ReduceOp())
        rewriter.erase(outermost)


class LoopToFor(_LoopPattern):
    name = "loop-to-for"

    @op_type_rewrite_pattern
    def match_and_rewrite(self, loop: ForOp, rewriter: PatternRewriter, /) -> None:
        if runs_on_threads(loop) or any(map(is_marked, (loop, *ancestors(loop)))):
            return
        builder, own = self.builder, range_of(loop, self.conditions_of(loop))
        builder.move_to(loop)
        unroll = loop.unroll.value.data if loop.unroll else 1
        start, stop = (builder.constant(n, INDEX) for n in (own.start, own.stop))
        conditions = [*own.bounding, *own.others]
        if own.count == 1:
            loop.index.replace_all_uses_with(start.value)
            self.indices.bound[loop.index] = Affine.of(own.start)
            self.move_body(loop, conditions)
        elif own.count:
            # An unrolled loop keeps a fixed count, and so its conditions.
            if unroll == 1 or not is_static(own.count) or own.may_end_far_short:
                start = self.indices.tightest("maxsi", start, own.starts)
                stop, conditions = self.indices.tightest("minsi", stop, own.stops), own.others
            block = Block(arg_types=[ir_type(INDEX)])
            builder.loop([start, stop], unroll, Region(block))
            self.rebind(loop, block.args[0], own.stop)
            with builder.at(block):
                self.move_body(loop, conditions)
                builder.create("scf.yield", [])
        rewriter.erase(loop)


@dataclass(frozen=True)
class TileToScf(MarkedConversion):
    """Lower loops to `scf.for`, and those on threads to `scf.parallel`. They stay rolled."""

    name = "tile-to-scf"
    leaves_dead_ops = True

    def kernel_patterns(self, kernel: func.FuncOp, builder: OpBuilder) -> Sequence[RewritePattern]:
        conditions = {loop: loop.conditions for loop in ops_in(kernel, ForOp)}
        shared = builder, Indices(builder), conditions
        return [ThreadsToParallel(*shared), LoopToFor(*shared)]

    def convert(self, root: Operation) -> bool:
        """Scalar loops would look like a source, which a resumed pipeline would schedule anew."""
        has_changed = super().convert(root)
        if has_changed and isinstance(root, func.FuncOp) and is_source(root):
            root.attributes[LOWERED] = UnitAttr()
        return has_changed
