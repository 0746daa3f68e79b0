"""Upstream's types have no names for their sizes, and the translator's strides are numbers."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects import func, memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, StringAttr
from xdsl.ir import BlockArgument, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from ...dialects.vector.accesses import LOADS, STORES
from ...dialects.vector.arguments import SIZES, annotate, declared_spec
from ...dialects.vector.values import INDEX, constant_lanes
from ...support.ir.ir_types import UNNAMED, has_named_sizes, is_buffer, memref_type, spec_of
from ...support.ir.locations import error_at
from ...support.sizes import Size, is_static
from .builder import Expr, OpBuilder
from .rewriting import VectorConversion, replace


def _extents(builder: OpBuilder, buffer: SSAValue) -> list[Expr]:
    if isinstance(view := buffer.owner, memref.ReinterpretCastOp):
        dynamic = map(builder.of, view.sizes)
        fixed = view.static_sizes.get_values()
        return [next(dynamic) if n == DYNAMIC_INDEX else builder.constant(n, INDEX) for n in fixed]
    spec = declared_spec(buffer) if isinstance(buffer, BlockArgument) else spec_of(buffer)
    if UNNAMED in spec.shape and isinstance(buffer.owner, Operation):
        raise error_at(buffer.owner, "a buffer whose size varies must be an argument of the kernel")
    return [builder.constant(extent, INDEX) for extent in spec.shape]


@dataclass
class ResolveDimension(RewritePattern):
    builder: OpBuilder

    name, op_names = "resolve-dimension", ("memref.dim",)

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        self.builder.move_to(op)
        extents, axis = _extents(self.builder, op.operands[0]), constant_lanes(op.operands[1])
        if axis is None or not 0 <= axis[0] < len(extents):
            raise error_at(op, f"'{op.name}' needs a constant axis below {len(extents)}")
        replace(op, [extents[int(axis[0])]], rewriter)


@dataclass
class FlattenAccess(RewritePattern):
    """For hand-written IR. The accesses that come from `tile` are flat already."""

    builder: OpBuilder

    name, op_names = "flatten-access", (*LOADS, *STORES, "memref.prefetch")

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        at, buffer = next((n, x) for n, x in enumerate(op.operands) if is_buffer(x))
        spec, builder = spec_of(buffer), self.builder
        if is_static(*spec.shape[1:]):
            return
        builder.move_to(op)
        position, *indices = map(builder.of, op.operands[at + 1 : at + 1 + spec.rank])
        count, *extents = _extents(builder, buffer)
        for index, extent in zip(indices, extents, strict=True):
            position, count = position * extent + index, count * extent
        flat = builder.flat_view(buffer, count)
        op.operands = [*op.operands[:at], flat, position.value, *op.operands[at + 1 + spec.rank :]]
        rewriter.notify_op_modified(op)


@dataclass(frozen=True)
class LowerSizes(VectorConversion):
    """Leave bare `?` in types, with an `index` argument for each named size that is used.

    An argument keeps the names of its extents in the attribute `tegula.sizes`.
    """

    name = "lower-sizes"

    def takes(self, kernel: func.FuncOp) -> bool:
        has_sizes = any(is_buffer(x) and not spec_of(x).is_static for x in kernel.args)
        return (has_sizes or bool(self.added) or _has_dimensions(kernel)) and super().takes(kernel)

    def kernel_patterns(self, kernel: func.FuncOp, builder: OpBuilder) -> Sequence[RewritePattern]:
        return [EraseNames(), ResolveDimension(builder), FlattenAccess(builder)]


def _has_dimensions(kernel: func.FuncOp) -> bool:
    """Or views whose strides vary."""
    return any(op.name == "memref.dim" or getattr(op, "sizes", None) for op in kernel.walk())


class EraseNames(RewritePattern):
    name, op_names = "erase-names", ("func.func",)

    def match_and_rewrite(self, kernel: Operation, rewriter: PatternRewriter, /) -> None:
        assert isinstance(kernel, func.FuncOp)
        for argument in [x for x in kernel.args if has_named_sizes(x.type)]:
            spec = spec_of(argument)
            sizes = [str(extent) for extent in spec.shape if isinstance(extent, Size)]
            annotate(kernel, argument, {SIZES: StringAttr(", ".join(sizes))})
            bare = (UNNAMED if isinstance(extent, Size) else extent for extent in spec.shape)
            rewriter.replace_value_with_new_type(argument, memref_type(spec.reshaped(bare)))
        kernel.update_function_type()
