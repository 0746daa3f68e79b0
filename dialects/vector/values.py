"""The types and constants of the vector level, as plain data."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

from xdsl.dialects import arith, builtin
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.utils.hints import isa

from ...support.errors import TegulaError
from ...support.ir.ir_types import element_of, scalar_type
from ...support.ir.locations import error_at
from ...support.tensors.elements import Element

INDEX = Element("index", "signed", 64, "int64")
SCALAR = 0  # In the place of a number of lanes. A vector may have a single one.

UNROLL = "tile.unroll"  # Of an `scf.for`: the copies of its body in each iteration.
EXTENT = "tile.extent"  # Of a `cf.assert` that an index is in range: a number, or a size as text.
SPACE = "tile.space"  # Of a `memref.alloca`.
GUARDED = "tile.guarded"  # Of an op whose undefined cases, or failure, no longer reach its users.

_KEPT = 4096  # xDSL takes tens of microseconds to make an attribute, or to hash one.


class ValueType(NamedTuple):
    """The type of a scalar, or of a vector of one dimension."""

    element: Element
    lanes: int = SCALAR


@functools.lru_cache(_KEPT)
def ir_type(element: Element, lanes: int = SCALAR) -> Attribute:
    scalar = builtin.IndexType() if element is INDEX else scalar_type(element)
    return builtin.VectorType(scalar, [lanes]) if lanes else scalar


_TYPES: dict[int, tuple[ValueType, Attribute]] = {}  # By the id of the type, which it keeps alive.


def value_type(value: SSAValue) -> ValueType:
    if (known := _TYPES.get(id(value.type))) is None:
        if len(_TYPES) >= _KEPT:
            _TYPES.clear()
        known = _TYPES[id(value.type)] = _value_type(value.type), value.type
    return known[0]


def _value_type(type: Attribute) -> ValueType:
    if isinstance(type, builtin.MemRefType):
        raise TegulaError(f"expected a scalar or a vector, but got {type}")
    if not isa(type, builtin.VectorType):
        return ValueType(INDEX if isinstance(type, builtin.IndexType) else element_of(type))
    if type.get_num_dims() != 1 or type.get_num_scalable_dims() or not type.element_count():
        raise TegulaError(f"a vector must have one dimension, of a fixed size, but got {type}")
    return ValueType(_value_type(type.element_type).element, type.element_count())


def constant_attribute(numbers: Sequence[float], type: ValueType) -> Attribute:
    """One number stands for all lanes."""
    # By their text, since 0.0 equals -0.0 and NaN equals nothing.
    return _constant_attribute(tuple(map(repr, numbers)), type)


@functools.lru_cache(_KEPT)
def _constant_attribute(texts: tuple[str, ...], type: ValueType) -> Attribute:
    element, its_type = type.element, ir_type(*type)
    numbers: Any = [float(x) if element.is_float else _wrapped(int(x), element) for x in texts]
    given: Any = its_type
    if type.lanes:
        return builtin.DenseIntOrFPElementsAttr.from_list(given, numbers)
    kind = builtin.FloatAttr if element.is_float else builtin.IntegerAttr
    return kind(numbers[0], given)


def is_same_constant(first: Any, second: Any) -> bool:
    """Unlike `==` it tells 0.0 from -0.0, and it is quick to say no."""
    if first is second:
        return True
    if type(first) is not type(second):
        return False
    if isinstance(first, builtin.DenseIntOrFPElementsAttr):
        has_same_numbers = first.data.data == second.data.data
    else:
        has_same_numbers = repr(first.value.data) == repr(second.value.data)
    return has_same_numbers and first.get_type() == second.get_type()


def _wrapped(number: int, element: Element) -> int:
    half = 1 << element.bits - 1
    return (number + half) % (2 * half) - half


def constant_lanes(value: SSAValue) -> tuple[float, ...] | None:
    """The numbers of a constant: one for a scalar, or else one for each lane."""
    if not isinstance(op := value.owner, arith.ConstantOp):
        return None
    attribute: Any = op.properties["value"]
    if isinstance(attribute, builtin.DenseIntOrFPElementsAttr):
        return tuple(attribute.get_values())
    return (attribute.value.data,)


def is_positive(value: SSAValue) -> bool:
    """Whether all its lanes plainly are, so that a division by it cannot trap."""
    if (numbers := constant_lanes(value)) is not None:
        return all(0 < number < 1 << 63 for number in numbers)
    op = value.owner
    is_transparent = isinstance(op, Operation) and op.name in ("arith.maxsi", "vector.broadcast")
    return is_transparent and any(map(is_positive, cast(Operation, op).operands))


def kind_of(reduction: Operation) -> str:
    """How a `vector.reduction` combines, such as `add` or `maxsi`."""
    kind: Any = reduction.properties["kind"]
    return kind.data.value


def unroll_factor(loop: Operation) -> int:
    if (factor := loop.attributes.get(UNROLL)) is None:
        return 1
    if not isa(factor, builtin.IntegerAttr) or factor.value.data < 1:
        raise error_at(loop, f"'{UNROLL}' must be a positive integer, but is {factor}")
    return factor.value.data
