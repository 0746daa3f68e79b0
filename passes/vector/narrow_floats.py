"""Floats of 16 bits or fewer are computed in f32, so no machine needs instructions for them."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from ...dialects.tile.scalars import MAY_FLUSH
from ...dialects.vector.values import constant_lanes, value_type
from ...support.devices.cpu import Cpu
from ...support.ir.locations import blaming
from ...support.tensors.elements import BF16, F16, F32, Element
from . import float_formats
from .builder import Expr, OpBuilder
from .rewriting import VectorConversion, cpu_of, replace

# These give one of their operands' numbers, so there is nothing to round.
_EXACT = {"arith.constant", "arith.select", "arith.maximumf", "arith.minimumf", "vector.broadcast"}
_COMPUTING = ("arith.", "math.", "vector.fma", "vector.reduction", "vector.broadcast")


def _is_narrow(element: Element) -> bool:
    return element.is_float and element.bits < 32


class ComputeInF32(RewritePattern):
    name = "compute-in-f32"

    def __init__(self, builder: OpBuilder, cpu: Cpu | None, op_names: set[str]) -> None:
        self.op_names, self._builder = op_names, builder
        # Otherwise LLVM would call helpers that a process need not have. Every GPU converts.
        self._converts_halves = cpu is None or cpu.architecture == "arm64" or cpu.has("f16c")
        self._rounds_to_bf16 = cpu is not None and cpu.has("avx512bf16")
        self._wide: dict[SSAValue, Expr] = {}  # So that a chain of ops never leaves f32.

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if not narrow_floats_in(op) or self._is_native(op):
            return
        self._builder.move_to(op)
        element, lanes = value_type(op.results[0])
        result = self._in_f32(op, F32 if _is_narrow(element) else element, lanes)
        if _is_narrow(element):
            result = self._narrowed(result, element, is_exact=op.name in _EXACT)
        replace(op, [result], rewriter)

    def _is_native(self, op: Operation) -> bool:
        if op.name not in ("arith.extf", "arith.truncf"):
            return False
        elements = {value_type(x).element for x in (*op.operands, *op.results)}
        if elements == {BF16, F32}:
            return self._rounds_to_bf16 and MAY_FLUSH in op.attributes
        return self._converts_halves and elements == {F16, F32}

    def _in_f32(self, op: Operation, element: Element, lanes: int) -> Expr:
        if numbers := constant_lanes(op.results[0]):
            builder = self._builder
            return builder.vector(numbers, F32) if lanes else builder.constant(numbers[0], F32)
        operands = [self._widened(self._builder.of(operand)) for operand in op.operands]
        if op.name in ("arith.extf", "arith.truncf"):
            return operands[0].cast("extf" if element.bits > 32 else "truncf", element)
        return self._builder.like(op, operands, element, lanes)

    def _widened(self, x: Expr) -> Expr:
        if not _is_narrow(x.element):
            return x
        if x.value in self._wide:
            return self._wide[x.value]
        if x.element == F16 and self._converts_halves:
            return x.cast("extf", F32)
        return float_formats.widened(x)

    def _narrowed(self, x: Expr, element: Element, *, is_exact: bool) -> Expr:
        if element != F16 and not is_exact:
            x, is_exact = float_formats.rounded(x, element), True
        if element == F16 and self._converts_halves:
            narrow = x.cast("truncf", F16)
        else:
            narrow = float_formats.narrowed(x, element)
        if is_exact:
            self._wide[narrow.value] = x
        return narrow


def narrow_floats_in(op: Operation) -> set[Element]:
    """Those that `op` computes with, and does not merely move."""
    if op.name == "arith.bitcast" or len(op.results) != 1 or not op.name.startswith(_COMPUTING):
        return set()
    with blaming(op):
        elements = [value_type(x).element for x in (*op.results, *op.operands)]
    return set(filter(_is_narrow, elements))


@dataclass(frozen=True)
class EmulateNarrowFloats(VectorConversion):
    """Compute f16, bf16 and smaller floats in f32, and round after each op.

    What is left of those types is only loaded, moved and stored, or converted by an instruction.
    """

    name = "emulate-narrow-floats"
    leaves_dead_ops = True

    def kernel_patterns(self, kernel: func.FuncOp, builder: OpBuilder) -> Sequence[RewritePattern]:
        names = {op.name for op in kernel.walk() if narrow_floats_in(op)}
        return [ComputeInF32(builder, cpu_of(kernel), names)]
