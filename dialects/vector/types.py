"""Scalars and vectors alike. A source may also apply `arith` to tensors."""

import functools
from typing import cast

from xdsl.dialects.builtin import MemRefType, NoneAttr, StringAttr, TensorType, VectorType, i1
from xdsl.ir import Attribute, SSAValue

from ...support.ir.ir_types import memref_type
from ...support.tensors.elements import Shape, TensorSpec


def lane_type(type: Attribute) -> Attribute:
    """The type of one lane of a vector. A scalar is its own."""
    has_lanes = isinstance(type, VectorType | TensorType)
    return cast(VectorType, type).element_type if has_lanes else type


def lane_shape(type: Attribute) -> Shape:
    """The shape of a vector, and `()` for a scalar."""
    return type.get_shape() if isinstance(type, VectorType | TensorType) else ()


def type_beside(buffer: SSAValue, spec: TensorSpec) -> MemRefType:
    """That of a buffer of `spec` in the same address space."""
    plain, space = memref_type(spec), cast(MemRefType, buffer.type).memory_space
    if isinstance(space, NoneAttr | StringAttr):  # A string lists sizes.
        return plain
    return MemRefType(plain.element_type, plain.shape, memory_space=space)


@functools.cache
def _mask_of_shape(shape: Shape) -> VectorType:
    return VectorType(i1, shape)


def mask_type(type: Attribute) -> Attribute:
    """The type that has an `i1` for each lane of `type`."""
    if isinstance(type, TensorType):
        return TensorType(i1, type.get_shape(), type.encoding)
    return _mask_of_shape(type.get_shape()) if isinstance(type, VectorType) else i1
