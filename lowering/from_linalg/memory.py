"""Buffers and their accesses."""

from typing import Any

import numpy as np
from xdsl.dialects import affine, memref
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.utils.hints import isa

from ...dialects.ccuo.constants import ConstantOp
from ...support.corrections.symbols import lookup
from ...support.errors import TegulaError
from ...support.ir.ir_types import element_of, scalar_type
from ...support.maths.affine import Affine
from ...support.tensors.elements import Array, Element
from .builder import NestBuilder, Patterns
from .indices import Index, applied, index_of, mixed
from .nests import label_for
from .views import declared_shape, view_of

PATTERNS = Patterns()
MAX_TABLE_ELEMENTS = 1024  # A kernel has no constant data, so it writes each of these itself.
_OF_A_BASE = "memref.reinterpret_cast", "memref.dealloc"


def declared_element(value: SSAValue) -> Element:
    type: Any = value.type
    return element_of(type.element_type)


def _index(op: Operation, operands: Any) -> Index:
    if isinstance(op, affine.LoadOp | affine.StoreOp):
        return applied(op.map.data, operands)
    return [index_of(operand) for operand in operands]


@PATTERNS.of("affine.load", "memref.load", "tensor.extract")
def load(op: Operation, builder: NestBuilder) -> None:
    buffer, *indices = op.operands
    builder.replace(builder.load(view_of(buffer), _index(op, indices), op.results[0].type))


@PATTERNS.of("affine.store", "memref.store")
def store(op: Operation, builder: NestBuilder) -> None:
    value, buffer, *indices = op.operands
    builder.store(value, view_of(buffer), _index(op, indices))
    builder.replace()


def allocate_result(builder: NestBuilder, extents: Any) -> SSAValue:
    """A buffer for the matched op's result, given the values of its `?`."""
    (result,) = builder.matched.results
    shape = mixed(declared_shape(result), extents)
    return builder.allocate(label_for(result, "buffer"), shape, declared_element(result))


@PATTERNS.of("memref.alloc", "memref.alloca", "tensor.empty")
def allocation(op: Operation, builder: NestBuilder) -> None:
    builder.replace(allocate_result(builder, op.operands))


@PATTERNS.of("memref.dealloc", "memref.assume_alignment")
def without_effect(op: Operation, builder: NestBuilder) -> None:
    builder.replace(*op.operands[: len(op.results)])


@PATTERNS.of("memref.extract_strided_metadata")
def strided_metadata(op: memref.ExtractStridedMetaDataOp, builder: NestBuilder) -> None:
    """The base is the whole buffer, which only a `reinterpret_cast` can make use of."""
    view = view_of(op.source)
    if any(use.operation.name not in _OF_A_BASE for use in op.base_buffer.uses):
        raise TegulaError("has a base that may go only to 'memref.reinterpret_cast'")
    offset, strides = view.layout()
    numbers = map(builder.value, (offset, *view.shape, *strides))
    for old, new in zip(op.results, (view.buffer, *numbers), strict=True):
        old.replace_all_uses_with(new)
    builder.rewriter.erase(op)


@PATTERNS.of("memref.copy")
def copy(op: Operation, builder: NestBuilder) -> None:
    for axis in range(len(view_of(op.operands[0]).shape)):
        source, target = (view_of(operand).shape[axis] for operand in op.operands)
        builder.equate(source, target, f"axis {axis}")
    builder.copy(*map(view_of, op.operands))
    builder.replace()


def array_of(literal: Attribute | None) -> Array:
    """Of one element, if all are alike."""
    if not isa(literal, DenseIntOrFPElementsAttr):
        raise TegulaError("needs its elements as a 'dense' literal")
    array = ConstantOp(literal, literal.type).array
    bits = array.reshape(array.size, 1).view(np.uint8)
    return array.reshape(-1)[:1].reshape(()) if array.size and (bits == bits[0]).all() else array


def table(builder: NestBuilder, literal: Attribute | None) -> SSAValue:
    """A buffer for the matched op's result, with these elements."""
    array, buffer = array_of(literal), allocate_result(builder, ())
    view = view_of(buffer)
    if array.size > MAX_TABLE_ELEMENTS:
        limit = (
            f"has {array.size} elements, but a constant in a kernel may have {MAX_TABLE_ELEMENTS}"
        )
        raise TegulaError(limit, notes=["pass it as an argument, or keep the function on tensors"])
    type = scalar_type(view.element)
    if not array.ndim:
        inside, index = builder.points("fill", view.shape)
        inside.store(inside.number(array, type), view, index)
        return buffer
    for position, number in np.ndenumerate(array):
        builder.store(builder.number(number, type), view, [Affine.of(n) for n in position])
    return buffer


@PATTERNS.of("memref.get_global")
def global_constant(op: memref.GetGlobalOp, builder: NestBuilder) -> None:
    declared = lookup(op, op.name_)
    if not isinstance(declared, memref.GlobalOp) or "constant" not in declared.properties:
        raise TegulaError(f"needs {op.name_} to be a constant: a kernel keeps no state")
    builder.replace(table(builder, declared.initial_value))
