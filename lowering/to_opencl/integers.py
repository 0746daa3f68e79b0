"""MLIR's signless integers, which wrap around, in C, whose signed ones must not overflow.

An integer of N bits is held as any C value that equals it modulo 2^N, and is cut to its bits only
where they matter. Each op computes in the narrowest type that the ranges of its values allow, which
is what gives most indices 32 bits. Each function takes the width first.
"""

import operator
from collections.abc import Callable
from functools import partial

from ...support.maths.known_integers import KnownInteger
from .expressions import (
    INTEGER_TYPES,
    TRUTH,
    Code,
    call,
    cast,
    conditional,
    infix,
    integer,
    narrowest,
    negation,
    operand_of,
    prefix,
)

_RANKS = {type: rank for rank, type in enumerate(INTEGER_TYPES)}
_SIGNED_TYPES = {8: "signed char", 16: "short", 32: "int", 64: "long"}
_UNSIGNED_TYPES = {8: "uchar", 16: "ushort", 32: "uint", 64: "ulong"}
_RELATIONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}


def _wrapping_type(bits: int) -> str:
    return "uint" if bits <= 32 else "ulong"


def _width(type: str) -> int:
    return 32 if type in ("int", "uint") else 64


def _cut(x: Code, type: str, whole: KnownInteger) -> Code:
    if type in INTEGER_TYPES:
        return cast(x, type)
    return prefix(f"({type})", x, type, x.known.wrapped_into(whole))


def unsigned(bits: int, x: Code) -> Code:
    """The number that its bits mean without a sign."""
    if x.known.is_within(whole := KnownInteger.of_width(bits, is_signed=False)):
        return x
    if bits in _UNSIGNED_TYPES:
        return _cut(x, _UNSIGNED_TYPES[bits], whole)
    return _bitwise("&", bits, x, integer(whole.high))


def signed(bits: int, x: Code) -> Code:
    """The number that its bits mean in two's complement."""
    if x.known.is_within(whole := KnownInteger.of_width(bits, is_signed=True)):
        return x
    if bits in _SIGNED_TYPES:
        return _cut(x, _SIGNED_TYPES[bits], whole)
    sign = integer(-whole.low)
    return subtract(32, _bitwise("^", 32, unsigned(bits, x), sign), sign)


def _in_type(type: str, a: Code, b: Code) -> tuple[Code, Code]:
    """With the fewest casts that make an operator compute in that type."""
    a, b = (cast(x, type) if _RANKS[x.promoted] > _RANKS[type] else x for x in (a, b))
    if type in (a.promoted, b.promoted):
        return a, b
    return (a, cast(b, type)) if b.known.constant is not None else (cast(a, type), b)


def _operator(symbol: str, a: Code, b: Code, type: str, known: KnownInteger) -> Code:
    a, b = _in_type(type, a, b)
    return infix(a, symbol, b, type, known.wrapped_into(INTEGER_TYPES[type]))


def _type_for(bits: int, *values: KnownInteger) -> str:
    """One that holds them all, or else one that wraps around at a multiple of 2^bits."""
    type = narrowest(*values)
    return type if type and _width(type) <= max(bits, 32) else _wrapping_type(bits)


def _modular(symbol: str, bits: int, a: Code, b: Code, exact: KnownInteger) -> Code:
    return _operator(symbol, a, b, _type_for(bits, a.known, b.known, exact), exact)


def add(bits: int, a: Code, b: Code) -> Code:
    if 0 in (a.known.constant, b.known.constant):
        return b if a.known.constant == 0 else a
    if (number := b.known.constant) is not None and number < 0:
        return subtract(bits, a, integer(-number))
    return _modular("+", bits, a, b, a.known.plus(b.known))


def subtract(bits: int, a: Code, b: Code) -> Code:
    return a if b.known.constant == 0 else _modular("-", bits, a, b, a.known.minus(b.known))


def multiply(bits: int, a: Code, b: Code) -> Code:
    return a if b.known.constant == 1 else _modular("*", bits, a, b, a.known.times(b.known))


def _bitwise(symbol: str, bits: int, a: Code, b: Code) -> Code:
    type, highs = (
        _type_for(bits, a.known, b.known),
        [x.known.high for x in (a, b) if x.known.low >= 0],
    )
    if a.known.constant is not None and b.known.constant is not None:
        function = {"&": int.__and__, "|": int.__or__, "^": int.__xor__}[symbol]
        known = KnownInteger.exactly(function(a.known.low, b.known.low))
    elif symbol == "&" and highs:
        known = KnownInteger(0, min(highs))
    elif len(highs) == 2:
        known = KnownInteger(0, (1 << max(highs).bit_length()) - 1)
    else:
        known = INTEGER_TYPES[type]
    return _operator(symbol, a, b, type, known)


def _logical(symbol: str, bits: int, a: Code, b: Code) -> Code:
    """`&&` and `||` are for reading, unless they would put a load behind a branch."""
    if bits > 1:
        return _bitwise(symbol, bits, a, b)
    a, b = unsigned(1, a), unsigned(1, b)
    for fixed, other in (a, b), (b, a):
        if (number := fixed.known.constant) is None:
            continue
        if symbol == "^":
            return negation(other) if number else other
        return other if number == (symbol == "&") else fixed
    return (
        _bitwise(symbol, 1, a, b)
        if symbol == "^" or b.reads
        else infix(a, symbol * 2, b, "int", TRUTH)
    )


both = partial(_logical, "&", 1)


def _holding(a: Code, b: Code) -> str:
    type = narrowest(a.known, b.known)
    assert type is not None  # Both are signed, or both are unsigned.
    return type


def _divide_unsigned(symbol: str, bits: int, a: Code, b: Code) -> Code:
    a, b = unsigned(bits, a), unsigned(bits, b)
    if narrowest(a.known) == "int" and narrowest(b.known) in ("long", "ulong"):
        b = _extreme("min", unsigned, bits, b, integer(1 << 31))  # So that it divides in 32 bits.
    known = a.known.quotient(b.known) if symbol == "/" else a.known.remainder(b.known)
    return _operator(symbol, a, b, _wrapping_type(_width(_holding(a, b))), known)


def _divide_signed(symbol: str, bits: int, a: Code, b: Code) -> Code:
    """Without signs a division by a constant is shorter."""
    a, b = signed(bits, a), signed(bits, b)
    if a.known.low >= 0 and b.known.low >= 0:
        return _divide_unsigned("%" if symbol == "%" else "/", bits, a, b)
    most = max(abs(a.known.low), abs(a.known.high))
    is_narrow = bits <= 32 or narrowest(KnownInteger(-most, most), b.known) == "int"
    type = "int" if is_narrow else "long"
    whole = INTEGER_TYPES[type]
    known = KnownInteger(max(-most, whole.low), min(most, whole.high))
    if symbol != "//":
        return _operator(symbol, a, b, type, known)
    known = a.known.quotient(b.known) if b.known.low > 0 else known
    return call(f"floor_div_{type}", a, b, type=type, known=known)


def _distance(bits: int, by: Code) -> Code:
    """A guarded shift may be by any distance, if its result is not used. In C it may not."""
    by, most = unsigned(bits, by), max(bits, 32) - 1
    return by if by.known.high <= most else _bitwise("&", 32, by, integer(most))


def _powers_of_two(exponent: KnownInteger) -> KnownInteger:
    return KnownInteger(1 << exponent.low, 1 << exponent.high, 1 << exponent.low)


def shift_left(bits: int, a: Code, by: Code) -> Code:
    if (by := _distance(bits, by)).known.constant == 0:
        return a
    exact = a.known.times(factor := _powers_of_two(by.known))
    type = _type_for(bits, exact, factor) if a.known.low >= 0 else _wrapping_type(bits)
    return infix(operand_of(type, a), "<<", by, type, exact.wrapped_into(INTEGER_TYPES[type]))


def shift_right(extend: Callable[[int, Code], Code], bits: int, a: Code, by: Code) -> Code:
    a, by = extend(bits, a), _distance(bits, by)
    if by.known.constant == 0:
        return a
    known = a.known.quotient(_powers_of_two(by.known))
    type = narrowest(a.known) or a.promoted
    if by.known.high >= _width(type):
        type = "long" if a.known.low < 0 else "ulong"
    return infix(operand_of(type, a), ">>", by, type, known)


def _extreme(name: str, extend: Callable[[int, Code], Code], bits: int, a: Code, b: Code) -> Code:
    a, b = extend(bits, a), extend(bits, b)
    type = _holding(a, b)
    known = a.known.least(b.known) if name == "min" else a.known.greatest(b.known)
    return call(name, cast(a, type), cast(b, type), type=type, known=known)


def compare(predicate: str, bits: int, a: Code, b: Code) -> Code:
    whole = KnownInteger.of_width(bits, is_signed=True)
    are_signed = a.known.is_within(whole) and b.known.is_within(whole)
    has_sign = are_signed if predicate in ("eq", "ne") else predicate.startswith("s")
    a, b = (signed(bits, x) if has_sign else unsigned(bits, x) for x in (a, b))
    low, high, _ = a.known.minus(b.known)
    relation: Callable[[int, int], bool] = getattr(operator, predicate[-2:])
    outcomes = {relation(difference, 0) for difference in (low, high, min(max(0, low), high))}
    a, b = _in_type(_holding(a, b), a, b)
    known = TRUTH if len(outcomes) > 1 else KnownInteger.exactly(int(outcomes.pop()))
    return infix(a, _RELATIONS[predicate[-2:]], b, "int", known)


def select(bits: int, condition: Code, a: Code, b: Code) -> Code:
    """It takes floats too."""
    if (holds := (condition := unsigned(1, condition)).known.constant) is not None:
        return a if holds else b
    if a.is_float:
        return conditional(condition, a, b, a.type, None)
    type = _type_for(bits, a.known, b.known)
    known = a.known.either(b.known).wrapped_into(INTEGER_TYPES[type])
    return conditional(condition, *_in_type(type, a, b), type, known)


def high_product(extend: Callable[[int, Code], Code], bits: int, a: Code, b: Code) -> Code:
    """The upper half of a product of twice the width."""
    a, b = extend(bits, a), extend(bits, b)
    if bits <= 32:
        return shift_right(extend, 64, multiply(64, a, b), integer(bits))
    type = "long" if extend is signed else "ulong"
    return call("mul_hi", cast(a, type), cast(b, type), type=type)


BINARY: dict[str, Callable[[int, Code, Code], Code]] = {
    "addi": add,
    "subi": subtract,
    "muli": multiply,
    "andi": partial(_logical, "&"),
    "ori": partial(_logical, "|"),
    "xori": partial(_logical, "^"),
    "divui": partial(_divide_unsigned, "/"),
    "remui": partial(_divide_unsigned, "%"),
    "divsi": partial(_divide_signed, "/"),
    "remsi": partial(_divide_signed, "%"),
    "floordivsi": partial(_divide_signed, "//"),
    "shli": shift_left,
    "shrui": partial(shift_right, unsigned),
    "shrsi": partial(shift_right, signed),
    "minui": partial(_extreme, "min", unsigned),
    "maxui": partial(_extreme, "max", unsigned),
    "minsi": partial(_extreme, "min", signed),
    "maxsi": partial(_extreme, "max", signed),
}
"""By the names of `arith`."""
