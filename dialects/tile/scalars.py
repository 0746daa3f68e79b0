"""What the `arith` and `math` ops of a kernel mean, as NumPy functions.

Where MLIR leaves a result undefined, Tegula defines it, so that no input can crash a kernel:
an integer divided by zero is 0, and so is its remainder; a shift by the full width or more shifts
every bit out; a float that an integer cannot hold saturates.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, IntegerAttr
from xdsl.ir import Operation

from ...support.ir.ir_types import element_of, scalar_type
from ...support.ir.locations import error_at
from ...support.tensors.elements import BOOL, Array, Element, convert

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
    """The name of the `arith` op that combines two elements."""
    if combiner in ("add", "mul"):
        return f"arith.{combiner}{'f' if element.is_float else 'i'}"
    suffix = "imumf" if element.is_float else "si" if element.kind == "signed" else "ui"
    return f"arith.{combiner}{suffix}"


def erf(x: Array) -> Array:
    return np.vectorize(math.erf, otypes=[np.float64])(x).astype(x.dtype)


def truncating_divide(a: Array, b: Array) -> Array:
    with np.errstate(all="ignore"):
        return (a - np.fmod(a, b)) // b


def _as_unsigned(x: Array) -> Array:
    if x.dtype.kind == "V":  # Of fewer than 8 bits.
        return x.view(f"u{x.dtype.name.removeprefix('u')}").astype(np.uint8)
    return x if x.dtype == np.bool_ else x.view(f"u{x.dtype.itemsize}")


def _as_signed(x: Array) -> Array:
    return -x.astype(np.int8) if x.dtype == np.bool_ else x


def _unsigned(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: function(*map(_as_unsigned, operands))


def _same(x: Array) -> Array:
    return x


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "arith.addf": np.add,
    "arith.subf": np.subtract,
    "arith.mulf": np.multiply,
    "arith.divf": np.divide,
    "arith.remf": np.fmod,
    "arith.negf": np.negative,
    "arith.maximumf": np.maximum,
    "arith.minimumf": np.minimum,
    "arith.addi": np.add,
    "arith.subi": np.subtract,
    "arith.muli": np.multiply,
    "arith.divsi": truncating_divide,
    "arith.divui": _unsigned(np.floor_divide),
    "arith.remsi": np.fmod,
    "arith.remui": _unsigned(np.fmod),
    "arith.maxsi": np.maximum,
    "arith.minsi": np.minimum,
    "arith.maxui": _unsigned(np.maximum),
    "arith.minui": _unsigned(np.minimum),
    "arith.andi": np.bitwise_and,
    "arith.ori": np.bitwise_or,
    "arith.xori": np.bitwise_xor,
    "arith.shli": _unsigned(np.left_shift),
    "arith.shrui": _unsigned(np.right_shift),
    "arith.shrsi": np.right_shift,
    "arith.select": np.where,
    "arith.extf": _same,
    "arith.truncf": _same,
    "arith.extsi": _as_signed,
    "arith.extui": _as_unsigned,
    "arith.trunci": _same,
    "arith.index_cast": _as_signed,
    "arith.sitofp": _as_signed,
    "arith.uitofp": _as_unsigned,
    "arith.fptosi": _same,
    "math.absf": np.abs,
    "math.sqrt": np.sqrt,
    "math.exp": np.exp,
    "math.log": np.log,
    "math.exp2": np.exp2,
    "math.expm1": np.expm1,
    "math.log2": np.log2,
    "math.log1p": np.log1p,
    "math.tanh": np.tanh,
    "math.sin": np.sin,
    "math.cos": np.cos,
    "math.erf": erf,
    "math.floor": np.floor,
    "math.ceil": np.ceil,
    "math.trunc": np.trunc,
    "math.roundeven": np.rint,
    "math.powf": np.power,
    "math.atan2": np.arctan2,
    "math.copysign": np.copysign,
}

MATH_FUNCTIONS = tuple(  # Those of one operand.
    name.removeprefix("math.")
    for name, function in _FUNCTIONS.items()
    if name.startswith("math.") and getattr(function, "nin", 1) == 1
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


def constant_value(op: arith.ConstantOp) -> Array:
    if not isinstance(op.value, IntegerAttr | FloatAttr):
        raise error_at(op, "a kernel's constants must be scalars")
    return np.array(op.value.value.data).astype(element_of(op.result.type).dtype)


def _function(op: Operation, result: Element) -> Callable[..., Any] | None:
    match op:
        case arith.ConstantOp():
            value = constant_value(op)
            return lambda: value
        case arith.CmpiOp():
            relation = RELATIONS[predicate_of(op)[-2:]]
            return _unsigned(relation) if predicate_of(op)[0] == "u" else relation
        case arith.CmpfOp():
            return _float_comparison(predicate_of(op))
        case arith.FPToUIOp():
            return functools.partial(convert, to=Element.named(f"ui{result.bits}"))
        case arith.TruncIOp() if result == BOOL:
            return functools.partial(np.bitwise_and, 1)
        case arith.BitcastOp():
            return operator.methodcaller("view", result.dtype)
        case _:
            return _FUNCTIONS.get(op.name)


def evaluator(op: Operation) -> Callable[..., Array]:
    """The function from arrays of `op`'s operands to the array of its results."""
    result = element_of(op.results[0].type) if len(op.results) == 1 else None
    function = _function(op, result) if result else None
    if result is None or function is None:
        raise error_at(op, f"'{op.name}' is not supported in a kernel")
    return lambda *operands: convert(np.asarray(function(*operands)), result)
