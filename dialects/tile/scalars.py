"""What the `arith` and `math` ops of a kernel mean: one table, for all that runs them.

Where MLIR leaves a result undefined, Tegula defines it, so that no input can crash a kernel:
an integer divided by zero is 0, and so is its remainder; a shift by the full width or more shifts
every bit out; a float that an integer cannot hold saturates.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, FloatAttr, IntegerAttr, i1
from xdsl.ir import Operation
from xdsl.utils.hints import isa

from ...support.errors import TegulaError
from ...support.ir.ir_types import element_of, scalar_type
from ...support.ir.locations import error_at
from ...support.maths.fma import fused_multiply_add
from ...support.tensors.elements import BOOL, Array, Element, convert
from ..vector.types import lane_shape, lane_type

MAY_FLUSH = "tile.may_flush"  # Of an `arith.truncf` that may take a subnormal number as 0.
COMBINERS: dict[str, np.ufunc] = {
    "add": np.add,
    "mul": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
}


def identity(combiner: str, element: Element) -> float:
    """The value that `combiner` leaves every other unchanged with."""
    low, high = element.limits
    return {"add": 0, "mul": 1, "max": low, "min": high}[combiner]


def combining_op(combiner: str, element: Element) -> str:
    """The name of the `arith` op that combines two elements. As in NumPy, booleans add by `or`."""
    if element == BOOL and combiner == "add":
        return "arith.maxui"
    if combiner in ("add", "mul"):
        return f"arith.{combiner}{'f' if element.is_float else 'i'}"
    suffix = "imumf" if element.is_float else "si" if element.kind == "signed" else "ui"
    return f"arith.{combiner}{suffix}"


def erf(x: Array) -> Array:
    return np.vectorize(math.erf, otypes=[np.float64])(x).astype(x.dtype)


def truncating_divide(a: Array, b: Array) -> Array:
    with np.errstate(all="ignore"):
        return (a - np.fmod(a, b)) // b


def _ceiling_divide(a: Array, b: Array) -> Array:
    return np.where(a % b == 0, a // b, a // b + 1)


def _as_unsigned(x: Array) -> Array:
    if x.dtype.kind == "V":  # Of fewer than 8 bits.
        return x.view(f"u{x.dtype.name.removeprefix('u')}").astype(np.uint8)
    return x if x.dtype == np.bool_ else x.view(f"u{x.dtype.itemsize}")


def _as_signed(x: Array) -> Array:
    return -x.astype(np.int8) if x.dtype == np.bool_ else x


def _unsigned(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: function(*map(_as_unsigned, operands))


def _on_bits(function: Callable[..., Any]) -> Callable[..., Any]:
    """An `i1` is an integer that is 0 or -1 and wraps, which NumPy's booleans are not."""
    return lambda *operands: function(*map(_as_signed, operands)) & 1


def _same(x: Array) -> Array:
    return x


class ScalarMeaning(NamedTuple):
    """`on_arrays` defines an op, once its result is converted to the result's type.

    `on_numbers` is a shortcut for single Python numbers, among which integers are signed and are
    never `i1`. In it {0} and {1} are the operands, {mask} has all bits of an operand, and {general}
    stands for `on_arrays`. A float is then rounded, and with `wraps` an integer is wrapped.
    """

    on_arrays: Callable[..., Any]
    on_numbers: str | None = None
    wraps: bool = False


IF_POSITIVE = " if {0} >= 0 and {1} > 0 else {general}"  # Then signs and rounding do not matter.

MEANINGS: dict[str, ScalarMeaning] = {
    # A double is so much wider than an f32 that rounding these twice does no harm.
    "arith.addf": ScalarMeaning(np.add, "{0} + {1}"),
    "arith.subf": ScalarMeaning(np.subtract, "{0} - {1}"),
    "arith.mulf": ScalarMeaning(np.multiply, "{0} * {1}"),
    "arith.divf": ScalarMeaning(np.divide, "{0} / {1} if {1} else {general}"),
    "arith.remf": ScalarMeaning(np.fmod),
    "arith.negf": ScalarMeaning(np.negative, "-{0}"),
    "arith.maximumf": ScalarMeaning(np.maximum),
    "arith.minimumf": ScalarMeaning(np.minimum),
    "arith.addi": ScalarMeaning(np.add, "{0} + {1}", wraps=True),
    "arith.subi": ScalarMeaning(np.subtract, "{0} - {1}", wraps=True),
    "arith.muli": ScalarMeaning(np.multiply, "{0} * {1}", wraps=True),
    "arith.divsi": ScalarMeaning(truncating_divide, "{0} // {1}" + IF_POSITIVE),
    "arith.divui": ScalarMeaning(_unsigned(np.floor_divide), "{0} // {1}" + IF_POSITIVE),
    "arith.floordivsi": ScalarMeaning(np.floor_divide, "{0} // {1}" + IF_POSITIVE),
    "arith.ceildivsi": ScalarMeaning(_ceiling_divide, "({0} + {1} - 1) // {1}" + IF_POSITIVE),
    "arith.remsi": ScalarMeaning(np.fmod, "{0} % {1}" + IF_POSITIVE),
    "arith.remui": ScalarMeaning(_unsigned(np.fmod), "{0} % {1}" + IF_POSITIVE),
    "arith.maxsi": ScalarMeaning(np.maximum, "{0} if {0} > {1} else {1}"),
    "arith.minsi": ScalarMeaning(np.minimum, "{0} if {0} < {1} else {1}"),
    "arith.maxui": ScalarMeaning(_unsigned(np.maximum)),
    "arith.minui": ScalarMeaning(_unsigned(np.minimum)),
    "arith.andi": ScalarMeaning(np.bitwise_and, "{0} & {1}"),
    "arith.ori": ScalarMeaning(np.bitwise_or, "{0} | {1}"),
    "arith.xori": ScalarMeaning(np.bitwise_xor, "{0} ^ {1}"),
    "arith.shli": ScalarMeaning(
        _unsigned(np.left_shift), "{0} << {1} if 0 <= {1} < 64 else {general}", wraps=True
    ),
    "arith.shrui": ScalarMeaning(_unsigned(np.right_shift), "{0} >> {1}" + IF_POSITIVE),
    "arith.shrsi": ScalarMeaning(np.right_shift, "{0} >> {1} if {1} >= 0 else {general}"),
    "arith.select": ScalarMeaning(np.where),
    "arith.extf": ScalarMeaning(_same, "{0}"),
    "arith.truncf": ScalarMeaning(_same, "{0}"),
    "arith.extsi": ScalarMeaning(_as_signed, "{0}"),
    "arith.extui": ScalarMeaning(_as_unsigned, "{0} & {mask}"),
    "arith.trunci": ScalarMeaning(_same, "{0}", wraps=True),
    "arith.index_cast": ScalarMeaning(_as_signed, "{0}", wraps=True),
    "arith.sitofp": ScalarMeaning(_as_signed),
    "arith.uitofp": ScalarMeaning(_as_unsigned),
    "arith.fptosi": ScalarMeaning(_same),
    "math.absf": ScalarMeaning(np.abs),
    "math.sqrt": ScalarMeaning(np.sqrt),
    "math.exp": ScalarMeaning(np.exp),
    "math.log": ScalarMeaning(np.log),
    "math.exp2": ScalarMeaning(np.exp2),
    "math.expm1": ScalarMeaning(np.expm1),
    "math.log2": ScalarMeaning(np.log2),
    "math.log1p": ScalarMeaning(np.log1p),
    "math.tanh": ScalarMeaning(np.tanh),
    "math.sin": ScalarMeaning(np.sin),
    "math.cos": ScalarMeaning(np.cos),
    "math.erf": ScalarMeaning(erf),
    "math.floor": ScalarMeaning(np.floor),
    "math.ceil": ScalarMeaning(np.ceil),
    "math.trunc": ScalarMeaning(np.trunc),
    "math.roundeven": ScalarMeaning(np.rint),
    "math.powf": ScalarMeaning(np.power),
    "math.atan2": ScalarMeaning(np.arctan2),
    "math.copysign": ScalarMeaning(np.copysign),
    "math.fma": ScalarMeaning(fused_multiply_add),
}
_SPECIALIZED = ("arith.constant", "arith.cmpi", "arith.cmpf", "arith.fptoui", "arith.bitcast")
_BITWISE = ("arith.andi", "arith.ori", "arith.xori", "arith.select")
_OF_SEVERAL = ("math.powf", "math.atan2", "math.copysign", "math.fma")

KERNEL_OPS = frozenset([*MEANINGS, *_SPECIALIZED]) - {"arith.ceildivsi"}
"""The names of the ops that a kernel may have. The one left out is for an NPU's control code."""

MATH_FUNCTIONS = tuple(  # Those of one operand.
    name.removeprefix("math.")
    for name in MEANINGS
    if name.startswith("math.") and name not in _OF_SEVERAL
)

RELATIONS: dict[str, np.ufunc] = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}


def predicate_of(op: arith.CmpiOp | arith.CmpfOp) -> str:
    """The predicate as MLIR and LLVM both spell it, such as `slt` or `oeq`."""
    integer = isinstance(op, arith.CmpiOp)
    names = arith.CMPI_COMPARISON_OPERATIONS if integer else arith.CMPF_COMPARISON_OPERATIONS
    return names[op.predicate.value.data]


def _float_comparison(predicate: str) -> Callable[[Array, Array], Any]:
    def compare(a: Array, b: Array) -> Any:
        unordered = np.isnan(a) | np.isnan(b)
        relation = RELATIONS.get(predicate[1:])
        ordered = relation(a, b) if relation else predicate in ("ord", "true")
        return np.where(unordered, predicate[0] == "u" or predicate == "true", ordered)

    return compare


def constant_op(number: Any, element: Element) -> arith.ConstantOp:
    value = convert(np.array(number), element)
    type: Any = scalar_type(element.signless)
    if element.is_float:
        return arith.ConstantOp(FloatAttr(float(value), type))
    return arith.ConstantOp(IntegerAttr(int(value.view(element.signless.dtype)), type))


def _result_element(op: Operation) -> Element:
    return element_of(lane_type(op.results[0].type))


def constant_value(op: arith.ConstantOp) -> Array:
    if lane_shape(op.result.type) and isa(op.value, DenseIntOrFPElementsAttr):
        return np.array(op.value.get_values()).astype(_result_element(op).dtype)
    if not isinstance(op.value, IntegerAttr | FloatAttr):
        raise error_at(op, "a kernel's constants must be scalars or vectors")
    return np.array(op.value.value.data).astype(element_of(op.result.type).dtype)


def _specialized(op: Operation, result: Element) -> Callable[..., Any] | None:
    """The meaning of an op for which its name is not enough."""
    match op:
        case arith.ConstantOp():
            value = constant_value(op)
            return lambda: value
        case arith.CmpiOp():
            relation = RELATIONS[predicate_of(op)[-2:]]
            if predicate_of(op)[0] == "u":
                return _unsigned(relation)
            return _on_bits(relation) if lane_type(op.lhs.type) == i1 else relation
        case arith.CmpfOp():
            return _float_comparison(predicate_of(op))
        case arith.FPToSIOp() if result == BOOL:
            return functools.partial(np.greater_equal, -1)
        case arith.FPToUIOp() if result == BOOL:
            return functools.partial(np.less_equal, 1)
        case arith.FPToUIOp():
            return functools.partial(convert, to=Element.named(f"ui{result.bits}"))
        case arith.BitcastOp():
            return operator.methodcaller("view", result.dtype)
        case _:
            return None


def _converting(function: Callable[..., Any], result: Element) -> Callable[..., Array]:
    return lambda *operands: convert(np.asarray(function(*operands)), result)


def named_evaluator(name: str, result: Element) -> Callable[..., Array]:
    if name not in MEANINGS:
        raise TegulaError(f"'{name}' is not supported in a kernel")
    function = MEANINGS[name].on_arrays
    if result == BOOL and name not in _BITWISE:
        function = _on_bits(function)
    return _converting(function, result)


def evaluator(op: Operation) -> Callable[..., Array]:
    """The function from arrays of `op`'s operands to the array of its results, lane by lane."""
    if op.name not in MEANINGS and op.name not in _SPECIALIZED:
        raise error_at(op, f"'{op.name}' is not supported in a kernel")
    result = _result_element(op)
    if function := _specialized(op, result):
        return _converting(function, result)
    return named_evaluator(op.name, result)
