"""The buffers and the accesses that are outside vector loops."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects import func, memref
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ...dialects.tile.indexed import IndexedOp
from ...dialects.tile.memory import BufferOp
from ...dialects.vector.values import SPACE
from ...passes.vector.builder import OpBuilder
from ...passes.vector.rewriting import replace
from ...support.ir.ir_types import scalar_type, spec_of
from ...support.ir.locations import error_at
from ...support.ir.rewriting import ancestors
from ...support.tensors.arrays import ALIGNMENT
from .indices import Indices
from .marks import MarkedConversion
from .ranges import is_marked
from .statements import Statements, facts_of

_STATEMENTS = ("tile.load", "tile.store", "tile.apply", "tile.check", "tile.checked_index")


class BufferToAlloca(RewritePattern):
    name, op_names = "buffer-to-alloca", ("tile.buffer",)

    @op_type_rewrite_pattern
    def match_and_rewrite(self, buffer: BufferOp, rewriter: PatternRewriter, /) -> None:
        if not (spec := spec_of(buffer.result)).is_static:
            advice = "make it an argument, as 'hoist-scratch' does"
            raise error_at(buffer, f"a buffer of {spec} cannot be on the stack", [advice])
        alloca = memref.AllocaOp.get(scalar_type(spec.element), ALIGNMENT, spec.shape)
        if buffer.level:
            alloca.attributes[SPACE] = buffer.level
        rewriter.replace(buffer, alloca)


@dataclass
class ConvertStatement(RewritePattern):
    statements: Statements

    name, op_names = "convert-statement", _STATEMENTS

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if any(map(is_marked, ancestors(op))):
            return
        statements = self.statements
        if isinstance(op, IndexedOp) and op not in statements.facts:  # A user's pattern made it.
            statements.facts[op] = facts_of(op)
        statements.builder.move_to(op)
        statements.convert(op)
        replace(op, list(map(statements.value, op.results)), rewriter)


@dataclass(frozen=True)
class TileToMemref(MarkedConversion):
    """Lower buffers, loads, stores and checks to `memref` and `cf`, but in vector loops."""

    name = "tile-to-memref"
    leaves_dead_ops = True

    def kernel_patterns(self, kernel: func.FuncOp, builder: OpBuilder) -> Sequence[RewritePattern]:
        ops = (op for op in kernel.walk() if op.name in _STATEMENTS)
        facts = {op: facts_of(op) for op in ops if isinstance(op, IndexedOp)}
        return [
            BufferToAlloca(),
            ConvertStatement(Statements(builder, Indices(builder), facts, {})),
        ]
