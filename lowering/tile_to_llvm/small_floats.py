"""Floats of at most 8 bits, to and from f32, by their `Encoding` alone.

No step computes with a subnormal f32, which would be slow on some machines.
"""

import struct

from ...support.tensors.elements import Encoding
from .builder import Value

_MANTISSA, _BIAS = 23, 127  # Of f32.
_SIGN, _INFINITY, _NAN = -(1 << 31), 0x7F80_0000, 0x7FC0_0000


def _bits_of(number: float) -> int:
    return int.from_bytes(struct.pack("<f", number), "little")


def _bits(value: Value) -> Value:
    return value.cast("bitcast", "i32")


def _float(bits: Value) -> Value:
    return bits.cast("bitcast", "float")


def _replaced(condition: Value, number: int, otherwise: Value) -> Value:
    return condition.select(otherwise.like(number), otherwise)


def decoded(stored: Value, encoding: Encoding, width: int) -> Value:
    code, mantissa, sign = stored.cast("zext", "i32"), encoding.mantissa, 1 << width - 1
    if encoding.family == "power":
        power = code.op("shl", _MANTISSA).intrinsic("smax", _bits_of(encoding.least_normal))
        return _float(_replaced(code.compare("eq", 0xFF), _NAN, power))
    field = code.op("and", sign - 1)
    shifted = field.op("shl", _MANTISSA - mantissa)
    normal = shifted + (_BIAS - encoding.bias << _MANTISSA)
    subnormal = _bits(field.cast("sitofp", "float") * (encoding.least_normal / 2**mantissa))
    size = field.compare("slt", 1 << mantissa).select(subnormal, normal)
    if encoding.family == "ieee":
        is_special = size.compare("sgt", _bits_of(encoding.largest))
        size = is_special.select(shifted.op("or", _INFINITY), size)
    elif encoding.family == "fn":
        size = _replaced(field.compare("eq", sign - 1), _NAN, size)
    elif encoding.family == "fnuz":
        size = _replaced(code.compare("eq", sign), _NAN, size)
    return _float(size.op("or", code.op("and", sign).op("shl", 32 - width)))


def encoded(value: Value, encoding: Encoding, width: int) -> Value:
    """`value` must be one that the encoding holds exactly."""
    bits, mantissa, sign = _bits(value), encoding.mantissa, 1 << width - 1
    if encoding.family == "power":
        return bits.op("lshr", _MANTISSA).cast("trunc", "i8")
    size = bits.op("and", ~_SIGN)
    shifted = size.op("lshr", _MANTISSA - mantissa)
    normal = shifted - (_BIAS - encoding.bias << mantissa)
    # In a sum with this number, the last bit counts the steps between subnormal numbers.
    counter = encoding.least_normal * 2 ** (_MANTISSA - mantissa)
    subnormal = _bits(_float(size) + counter) - _bits_of(counter)
    field = size.compare("slt", _bits_of(encoding.least_normal)).select(subnormal, normal)
    is_special = size.compare("sge", _INFINITY)
    if encoding.family == "ieee":
        field = is_special.select(shifted.op("and", sign - 1), field)
    elif encoding.family != "finite":
        field = _replaced(is_special, sign - 1 if encoding.family == "fn" else sign, field)
    return field.op("or", bits.op("lshr", 32 - width).op("and", sign)).cast("trunc", "i8")


def _nearest_power(bits: Value, encoding: Encoding) -> Value:
    """Ties go up."""
    least = encoding.least_normal
    power = (bits + (1 << _MANTISSA - 1)).op("and", _INFINITY)
    power = _replaced(bits.compare("slt", _bits_of(1.5 * least)), _bits_of(least), power)
    is_outside = (bits - 1).compare("uge", _bits_of(1.5 * encoding.largest) - 1)
    return _float(_replaced(is_outside, _NAN, power))


def rounded(value: Value, encoding: Encoding) -> Value:
    bits, largest = _bits(value), _bits_of(encoding.largest)
    if encoding.family == "power":
        return _nearest_power(bits, encoding)
    sign, size = bits.op("and", _SIGN), bits.op("and", ~_SIGN)
    is_nan = size.compare("sgt", _INFINITY)
    size = size.intrinsic("smin", _bits_of(2 * encoding.largest))
    # Adding a number whose last bit is worth one step has the hardware round to nearest even.
    binade = size.op("and", _INFINITY).intrinsic("smax", _bits_of(encoding.least_normal))
    counter = _float(binade + (_MANTISSA - encoding.mantissa << _MANTISSA))
    size = _bits(_float(size) + counter - counter)
    beyond = {"ieee": _INFINITY, "finite": largest}.get(encoding.family, _NAN)
    size = _replaced(size.compare("sgt", largest), beyond, size)
    if encoding.family == "finite":  # ml_dtypes gives a NaN the zero of the other sign.
        return _float(is_nan.select(sign.op("xor", _SIGN), size.op("or", sign)))
    if encoding.family == "fnuz":
        sign = _replaced(size.compare("eq", 0), 0, sign)
    return _float(_replaced(is_nan, _NAN, size).op("or", sign))
