"""Floats in C: exact constants, comparisons that heed NaN, and the bits of narrow ones."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from ...support.maths.known_integers import KnownInteger
from ...support.tensors.elements import F32, F64, Element, convert
from .expressions import (
    TRUTH,
    Code,
    Precedence,
    call,
    cast,
    infix,
    integer,
    negation,
    stored_type,
    variable,
)
from .integers import unsigned

_ORDERED = {"eq": "==", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_OPPOSITES = {"eq": "ne", "ne": "eq", "lt": "ge", "le": "gt", "gt": "le", "ge": "lt"}
_HALF_BITS = KnownInteger.of_width(16, is_signed=False)


def literal(number: float, element: Element) -> Code:
    """The shortest decimal that reads back as the same number. A NaN keeps its bits."""
    value = convert(np.array(number), element)
    if math.isnan(number) or element not in (F32, F64):
        return from_bits(integer(int(value.view(f"u{element.size}"))), element)
    type, sign = stored_type(element), "-" if math.copysign(1, number) < 0 else ""
    if math.isinf(number):
        text = f"{sign}INFINITY" if element == F32 else f"(double){sign}INFINITY"
    else:
        text = f"{value[()]!s}f" if element == F32 else repr(float(number))
    is_name = text[0].isalnum()
    return Code(text, type, precedence=Precedence.NAME if is_name else Precedence.PREFIX)


def from_bits(bits: Code, element: Element) -> Code:
    """The value of that type which has the bits of an integer."""
    if element not in (F32, F64):
        return bits
    type, holders = stored_type(element), ("int", "uint") if element == F32 else ("long", "ulong")
    return call(f"as_{type}", bits if bits.type in holders else cast(bits, holders[1]), type=type)


def to_bits(x: Code) -> Code:
    if not x.is_float:
        return x
    type = "uint" if x.type == "float" else "ulong"
    return call(f"as_{type}", x, type=type)


def from_half(bits: Code) -> Code:
    return call("half_to_float", unsigned(16, bits), type="float")


def to_half(x: Code) -> Code:
    return call("float_to_half", x, type="ushort", known=_HALF_BITS)


def compare(predicate: str, a: Code, b: Code) -> Code:
    """All of C's comparisons but `!=` are false of NaN. The operands may be repeated."""
    if predicate in ("true", "false"):
        return integer(int(predicate == "true"))
    if a == b and predicate in ("oeq", "une"):
        # NVIDIA's compiler takes the constant 0 / 0 to be equal to itself.
        is_number = infix(a, "<=", variable("INFINITY", "float"), "int", TRUTH)
        return is_number if predicate == "oeq" else negation(is_number)
    if predicate == "une":
        return infix(a, "!=", b, "int", TRUTH)
    if predicate == "one":
        return infix(compare("olt", a, b), "||", compare("ogt", a, b), "int", TRUTH)
    if predicate in ("ord", "uno"):
        own, joint = ("oeq", "&&") if predicate == "ord" else ("une", "||")
        first, second = compare(own, a, a), compare(own, b, b)
        return first if a == b else infix(first, joint, second, "int", TRUTH)
    if predicate.startswith("u"):
        return negation(compare(f"o{_OPPOSITES[predicate[1:]]}", a, b))
    return infix(a, _ORDERED[predicate[1:]], b, "int", TRUTH)


def function(name: str, *operands: Code) -> Code:
    return call(name, *operands, type=operands[0].type)


def _operator(symbol: str, a: Code, b: Code) -> Code:
    return infix(a, symbol, b, a.type)


def _helper(name: str, a: Code, b: Code) -> Code:
    return function(f"{name}_{a.type}", a, b)


BINARY: dict[str, Callable[[Code, Code], Code]] = {
    "addf": partial(_operator, "+"),
    "subf": partial(_operator, "-"),
    "mulf": partial(_operator, "*"),
    "divf": partial(_operator, "/"),
    "remf": partial(function, "fmod"),
    "maximumf": partial(_helper, "maximum"),
    "minimumf": partial(_helper, "minimum"),
}
"""By the names of `arith`."""

FUNCTIONS = {
    **{name: name for name in ("exp", "exp2", "expm1", "log", "log2", "log1p", "sqrt", "fma")},
    **{name: name for name in ("tanh", "erf", "sin", "cos", "atan2", "copysign")},
    **{name: name for name in ("floor", "ceil", "trunc")},
    "absf": "fabs",
    "roundeven": "rint",
    "powf": "pow",
}
"""OpenCL's, by the names of `math`."""
