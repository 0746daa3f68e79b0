"""MLIR's `arith` has no unsigned types, and it packs vectors of i1 and i4, which we do not."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import Rewriter

from ...dialects.vector.accesses import LOADS, STORES, data_position
from ...dialects.vector.arguments import ELEMENT, annotate
from ...dialects.vector.types import type_beside
from ...dialects.vector.values import ir_type, value_type
from ...support.ir.ir_types import is_buffer, spec_of
from ...support.ir.locations import blaming
from ...support.ir.watching import explain
from ...support.tensors.elements import BOOL, Element
from .builder import Expr, OpBuilder
from .names import bits_of
from .narrow_floats import narrow_floats_in
from .rewriting import VectorConversion

_CASTS = ("arith.bitcast", "builtin.unrealized_conversion_cast")


def _in_memory(element: Element) -> Element:
    return element if element.is_float and element.bits > 8 else bits_of(element)


def _in_registers(element: Element) -> Element:
    return bits_of(element) if element.encoding else element.signless


def _new_type(value: SSAValue) -> Attribute | None:
    if is_buffer(value):
        spec = spec_of(value)
        element = _in_memory(spec.element)
        return None if element == spec.element else type_beside(value, spec.retyped(element))
    element, lanes = value_type(value)
    return None if _in_registers(element) == element else ir_type(_in_registers(element), lanes)


def _new_types(op: Operation) -> dict[SSAValue, Attribute]:
    arguments = (x for region in op.regions for block in region.blocks for x in block.args)
    with blaming(op):
        return {value: type for value in (*arguments, *op.results) if (type := _new_type(value))}


def _resized(x: Expr, to: Element) -> Expr:
    return x.cast("extui" if to.bits > x.element.bits else "trunci", to)


class StoreAsBytes(RewritePattern):
    """A change of types leaves the kernel valid only when it is complete, so it is one rewrite."""

    name, op_names = "store-as-bytes", ("func.func",)

    def __init__(self, builder: OpBuilder) -> None:
        self._builder = builder

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        assert isinstance(op, func.FuncOp)
        ops = list(op.walk())
        types = {value: type for inner in ops for value, type in _new_types(inner).items()}
        if not types:
            return
        for inner in ops:  # Such a float would become a mere integer.
            if any(element.encoding for element in narrow_floats_in(inner)):
                explain(inner, "'emulate-narrow-floats' must run first")
                return
        _declare_elements(op, [argument in types for argument in op.args])
        for value, type in types.items():
            rewriter.replace_value_with_new_type(value, type)
        op.update_function_type()
        for inner in ops:
            if inner.name in _CASTS:
                self._cast(inner)
            elif inner.name in LOADS or inner.name in STORES:
                self._access(inner)

    def _cast(self, op: Operation) -> None:
        """Both sides may have become integers, of which one may be a whole byte."""
        self._builder.move_to(op)
        source, to = self._builder.of(op.operands[0]), value_type(op.results[0]).element
        if not (source.element.is_float or to.is_float):
            Rewriter.replace_op(op, [], [_resized(source, to).value])

    def _access(self, op: Operation) -> None:
        """An integer of fewer than 8 bits takes a byte, whose other bits are 0."""
        builder, position = self._builder, data_position(op)
        stored = spec_of(next(filter(is_buffer, op.operands))).element
        element, lanes = value_type(op.results[0] if position is None else op.operands[position])
        if element.bits == stored.bits:
            return
        builder.move_to(op)
        if position is not None:
            op.operands[position] = _resized(builder.of(op.operands[position]), stored).value
        if op.name in LOADS:
            loaded = builder.like(op, op.operands, stored, lanes)
            result = loaded.compare("ne", 0) if element == BOOL else _resized(loaded, element)
            Rewriter.replace_op(op, [], [result.value])


def _declare_elements(kernel: func.FuncOp, changed: Sequence[bool]) -> None:
    """So that callers still know what the arguments hold."""
    for argument, is_changed in zip(kernel.args, changed, strict=True):
        if is_changed:
            own = spec_of(argument) if is_buffer(argument) else value_type(argument)
            annotate(kernel, argument, {ELEMENT: StringAttr(own.element.name)})


@dataclass(frozen=True)
class LowerStorageTypes(VectorConversion):
    """Hold unsigned integers, and all types of at most 8 bits, as signless whole bytes.

    An argument keeps its true type in the attribute `tegula.element`.
    """

    name = "lower-storage-types"

    def kernel_patterns(self, kernel: func.FuncOp, builder: OpBuilder) -> Sequence[RewritePattern]:
        return [StoreAsBytes(builder)]
