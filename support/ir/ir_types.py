"""Conversions between xDSL's builtin types and Tegula's plain ones.

An extent that is a size is `?`, and a string after the element type lists those sizes, as in
`tensor<?x?x384xf32, "batch, tokens">`. To MLIR that is an encoding, or a memory space.
"""

import functools
import math
from typing import cast

from xdsl.dialects import builtin
from xdsl.ir import Attribute, SSAValue

from ..errors import TegulaError
from ..maths.shapes import MAX_RANK
from ..sizes import Size
from ..sizes.text import parse_sizes
from ..tensors.elements import ELEMENTS, I64, Element, Shape, TensorSpec

MAX_ELEMENTS = 1 << 40  # So that no offset comes near the limits of 64-bit arithmetic.
UNNAMED = Size.named(
    "?"
)  # A bare `?`. Reading names those above vector IR, which has no use for it.
_TYPES_KEPT = 4096  # Making a type, or even hashing one, takes xDSL tens of microseconds.


def _ir_type(element: Element) -> Attribute:
    if element.is_float:
        return getattr(builtin, element.name)
    unsigned = element.kind == "unsigned"
    sign = builtin.Signedness.UNSIGNED if unsigned else builtin.Signedness.SIGNLESS
    return builtin.IntegerType(element.bits, sign)


_IR_TYPES = {element: _ir_type(element) for element in ELEMENTS.values()}
_ELEMENTS = {ir: element for element, ir in _IR_TYPES.items()} | {builtin.IndexType(): I64}


def scalar_type(element: Element) -> Attribute:
    return _IR_TYPES[element]


@functools.lru_cache(_TYPES_KEPT)
def tensor_type(spec: TensorSpec) -> builtin.TensorType:
    return builtin.TensorType(scalar_type(spec.element), _dimensions(spec), _names(spec))


@functools.lru_cache(_TYPES_KEPT)
def memref_type(spec: TensorSpec) -> builtin.MemRefType:
    element = scalar_type(spec.element)
    return builtin.MemRefType(element, _dimensions(spec), memory_space=_names(spec))


def _dimensions(spec: TensorSpec) -> list[int]:
    return [builtin.DYNAMIC_INDEX if isinstance(x, Size) else x for x in spec.shape]


def _names(spec: TensorSpec) -> Attribute:
    sizes = [extent for extent in spec.shape if isinstance(extent, Size)]
    if all(size == UNNAMED for size in sizes):
        return builtin.NoneAttr()
    return builtin.StringAttr(", ".join(map(str, sizes)))


def _listed_sizes(type: Attribute) -> str | None:
    if not isinstance(type, builtin.TensorType | builtin.MemRefType):
        return None
    names = type.encoding if isinstance(type, builtin.TensorType) else type.memory_space
    is_listed = isinstance(names, builtin.StringAttr) and builtin.DYNAMIC_INDEX in type.get_shape()
    return cast(builtin.StringAttr, names).data if is_listed else None


def has_named_sizes(type: Attribute) -> bool:
    return _listed_sizes(type) is not None


def reshaped_type(type: Attribute, shape: Shape) -> Attribute:
    """A tensor's or a buffer's."""
    spec = spec_of(type)
    make = tensor_type if isinstance(type, builtin.TensorType) else memref_type
    return make(spec.reshaped(shape))


def element_of(type: Attribute) -> Element:
    """The element that a scalar type stands for; `index` is a 64-bit integer."""
    if type not in _ELEMENTS:
        raise TegulaError(f"elements of type {type} are not supported")
    return _ELEMENTS[type]


def is_buffer(value: SSAValue) -> bool:
    return isinstance(value.type, builtin.MemRefType)


_SPECS: dict[int, tuple[TensorSpec, Attribute]] = {}  # By the id of the type, which it keeps alive.


def spec_of(source: SSAValue | Attribute) -> TensorSpec:
    """The shape and element of a tensor or memref, given as a value or as a type."""
    type = source.type if isinstance(source, SSAValue) else source
    if (known := _SPECS.get(id(type))) is None:
        if len(_SPECS) >= _TYPES_KEPT:
            _SPECS.clear()
        known = _SPECS[id(type)] = _spec_of_type(type), type
    return known[0]


def _spec_of_type(type: Attribute) -> TensorSpec:
    if not isinstance(type, builtin.TensorType | builtin.MemRefType):
        raise TegulaError(f"expected a tensor or a memref, but got {type}")
    shaped = cast(builtin.TensorType | builtin.MemRefType, type)
    shape = shaped.get_shape()
    if unknown := shape.count(builtin.DYNAMIC_INDEX):
        listed = _listed_sizes(shaped)
        sizes = [UNNAMED] * unknown if listed is None else list(parse_sizes(listed))
        if len(sizes) != unknown:
            raise TegulaError(f"{shaped} needs a size for each '?', but lists {len(sizes)}")
        shape = tuple(sizes.pop(0) if x == builtin.DYNAMIC_INDEX else x for x in shape)
    fixed = [extent for extent in shape if not isinstance(extent, Size)]
    if any(extent < 0 for extent in fixed):
        raise TegulaError(f"an extent cannot be negative, but got {shaped}")
    if isinstance(shaped, builtin.MemRefType) and not isinstance(shaped.layout, builtin.NoneAttr):
        raise TegulaError(f"buffers must be dense and row-major, but got {shaped}")
    if len(shape) > MAX_RANK:
        raise TegulaError(f"a tensor may have {MAX_RANK} axes, but got one of {len(shape)}")
    if math.prod(extent or 1 for extent in fixed) > MAX_ELEMENTS:
        raise TegulaError(f"a tensor may have {MAX_ELEMENTS} elements, but got {shaped}")
    return TensorSpec(shape, element_of(shaped.element_type))
