"""Floats of 16 bits or fewer, to and from f32, in integer arithmetic on their codes.

No step for a float of at most 8 bits computes with a subnormal f32, which can be slow.
"""

import struct

from ...support.tensors.elements import BF16, F32, I8, I16, I32, Element, Encoding
from .builder import Expr
from .names import bits_of

_MANTISSA, _BIAS = 23, 127  # Of f32.
_SIGN, _INFINITY, _NAN = -(1 << 31), 0x7F80_0000, 0x7FC0_0000


def widened(narrow: Expr) -> Expr:
    """The same number as an f32."""
    element = narrow.element
    code = narrow.reinterpreted(bits_of(element)).cast("extui", I32)
    if element.encoding:
        return _decoded(code, element.encoding, element.bits)
    return _float(code << 16) if element == BF16 else _decoded_half(code)


def rounded(value: Expr, element: Element) -> Expr:
    """The nearest even `element`, which is not f16, to an f32, as an f32."""
    if element.encoding:
        return _rounded(value, element.encoding)
    bits = _bits(value)
    nearest = bits + (bits.op("shrui", 16) & 1) + 0x7FFF
    quiet = bits | 0x40_0000  # So that a NaN stays one without its low bits.
    return _float(value.compare("uno", value).select(quiet, nearest) & -0x1_0000)


def narrowed(value: Expr, element: Element) -> Expr:
    """An f32 as an `element`, which must hold it exactly unless it is f16."""
    if element.encoding:
        code = _encoded(value, element.encoding, element.bits).cast("trunci", I8)
    else:
        wide = _bits(value).op("shrui", 16) if element == BF16 else _encoded_half(value)
        code = wide.cast("trunci", I16)
    return code.reinterpreted(element)


def _bits_of(number: float) -> int:
    return int.from_bytes(struct.pack("<f", number), "little")


def _bits(value: Expr) -> Expr:
    return value.reinterpreted(I32)


def _float(bits: Expr) -> Expr:
    return bits.reinterpreted(F32)


def _decoded_half(code: Expr) -> Expr:
    shifted = (code & 0x7FFF) << 13
    # Scaling moves the exponent to f32's bias, and normalises a subnormal number on the way.
    finite = _bits(_float(shifted) * 2.0**112)
    size = shifted.compare("uge", 0x7C00 << 13).select(shifted | _INFINITY, finite)
    return _float(size | (code & 0x8000) << 16)


def _encoded_half(value: Expr) -> Expr:
    """Rounds to nearest even."""
    bits = _bits(value)
    size = bits & ~_SIGN
    normal = (size + (size.op("shrui", 13) & 1) + (0xFFF - (112 << 23))).op("shrui", 13)
    # Adding 1/2 has the hardware round at 2^-24, the step of the subnormal halves.
    subnormal = _bits(_float(size) + 0.5) - _bits_of(0.5)
    finite = size.compare("ult", 113 << 23).select(subnormal, normal.op("minui", 0x7C00))
    half = size.compare("ugt", _INFINITY).select(0x7E00, finite)
    return half | bits.op("shrui", 16) & 0x8000


def _decoded(code: Expr, encoding: Encoding, width: int) -> Expr:
    mantissa, sign = encoding.mantissa, 1 << width - 1
    if encoding.family == "power":
        power = (code << _MANTISSA).op("maxsi", _bits_of(encoding.least_normal))
        return _float(code.compare("eq", 0xFF).select(_NAN, power))
    field = code & sign - 1
    shifted = field << _MANTISSA - mantissa
    normal = shifted + (_BIAS - encoding.bias << _MANTISSA)
    subnormal = _bits(field.cast("sitofp", F32) * (encoding.least_normal / 2**mantissa))
    size = field.compare("slt", 1 << mantissa).select(subnormal, normal)
    if encoding.family == "ieee":
        is_special = size.compare("sgt", _bits_of(encoding.largest))
        size = is_special.select(shifted | _INFINITY, size)
    elif encoding.family == "fn":
        size = field.compare("eq", sign - 1).select(_NAN, size)
    elif encoding.family == "fnuz":
        size = code.compare("eq", sign).select(_NAN, size)
    return _float(size | (code & sign) << 32 - width)


def _encoded(value: Expr, encoding: Encoding, width: int) -> Expr:
    bits, mantissa, sign = _bits(value), encoding.mantissa, 1 << width - 1
    if encoding.family == "power":
        return bits.op("shrui", _MANTISSA)
    size = bits & ~_SIGN
    shifted = size.op("shrui", _MANTISSA - mantissa)
    normal = shifted - (_BIAS - encoding.bias << mantissa)
    # In a sum with this number, the last bit counts the steps between subnormal numbers.
    counter = encoding.least_normal * 2 ** (_MANTISSA - mantissa)
    subnormal = _bits(_float(size) + counter) - _bits_of(counter)
    field = size.compare("slt", _bits_of(encoding.least_normal)).select(subnormal, normal)
    is_special = size.compare("sge", _INFINITY)
    if encoding.family == "ieee":
        field = is_special.select(shifted & sign - 1, field)
    elif encoding.family != "finite":
        field = is_special.select(sign - 1 if encoding.family == "fn" else sign, field)
    return field | bits.op("shrui", 32 - width) & sign


def _nearest_power(bits: Expr, encoding: Encoding) -> Expr:
    """Ties go up."""
    least = encoding.least_normal
    power = bits + (1 << _MANTISSA - 1) & _INFINITY
    power = bits.compare("slt", _bits_of(1.5 * least)).select(_bits_of(least), power)
    is_outside = (bits - 1).compare("uge", _bits_of(1.5 * encoding.largest) - 1)
    return _float(is_outside.select(_NAN, power))


def _rounded(value: Expr, encoding: Encoding) -> Expr:
    bits, largest = _bits(value), _bits_of(encoding.largest)
    if encoding.family == "power":
        return _nearest_power(bits, encoding)
    sign, size = bits & _SIGN, bits & ~_SIGN
    is_nan = size.compare("sgt", _INFINITY)
    size = size.op("minsi", _bits_of(2 * encoding.largest))
    # Adding a number whose last bit is worth one step has the hardware round to nearest even.
    binade = (size & _INFINITY).op("maxsi", _bits_of(encoding.least_normal))
    counter = _float(binade + (_MANTISSA - encoding.mantissa << _MANTISSA))
    size = _bits(_float(size) + counter - counter)
    beyond = {"ieee": _INFINITY, "finite": largest}.get(encoding.family, _NAN)
    size = size.compare("sgt", largest).select(beyond, size)
    if encoding.family == "finite":  # ml_dtypes gives a NaN the zero of the other sign.
        return _float(is_nan.select(sign ^ _SIGN, size | sign))
    if encoding.family == "fnuz":
        sign = size.compare("eq", 0).select(0, sign)
    return _float(is_nan.select(_NAN, size) | sign)
