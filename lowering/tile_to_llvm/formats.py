"""How each element type is held in memory and in registers.

Registers hold floats of 16 bits or fewer as f32, rounded after every op, so no machine needs
instructions for them. Memory holds whatever has fewer than 8 bits in a byte.
"""

from ...support.tensors.elements import BF16, BOOL, F16, F64, Element
from . import small_floats
from .builder import Value


def register_type(element: Element) -> str:
    if element.is_float:
        return "double" if element == F64 else "float"
    return f"i{element.bits}"


def memory_type(element: Element) -> str:
    return f"i{8 * element.size}" if element.bits < 32 else register_type(element)


def _converts_halves(value: Value) -> bool:
    """Otherwise LLVM would call helpers that a process need not have."""
    return value.builder.cpu.architecture == "arm64" or value.builder.cpu.has("f16c")


def _from_half(bits: Value) -> Value:
    if _converts_halves(bits):
        return bits.cast("bitcast", "half").cast("fpext", "float")
    wide = bits.cast("zext", "i32")
    shifted = wide.op("and", 0x7FFF).op("shl", 13)
    # Scaling moves the exponent to f32's bias, and normalises a subnormal number on the way.
    finite = (shifted.cast("bitcast", "float") * 2.0**112).cast("bitcast", "i32")
    size = shifted.compare("uge", 0x7C00 << 13).select(shifted.op("or", 0x7F80_0000), finite)
    return size.op("or", wide.op("and", 0x8000).op("shl", 16)).cast("bitcast", "float")


def _to_half(value: Value) -> Value:
    """Rounds to nearest even."""
    if _converts_halves(value):
        return value.cast("fptrunc", "half").cast("bitcast", "i16")
    bits = value.cast("bitcast", "i32")
    size = bits.op("and", 0x7FFF_FFFF)
    normal = (size + size.op("lshr", 13).op("and", 1) + (0xFFF - (112 << 23))).op("lshr", 13)
    # Adding 1/2 has the hardware round at 2^-24, the step of the subnormal halves.
    subnormal = (size.cast("bitcast", "float") + 0.5).cast("bitcast", "i32") - 0x3F00_0000
    finite = size.compare("ult", 113 << 23).select(subnormal, normal.intrinsic("umin", 0x7C00))
    half = size.compare("ugt", 0x7F80_0000).select(size.like(0x7E00), finite)
    return half.op("or", bits.op("lshr", 16).op("and", 0x8000)).cast("trunc", "i16")


def from_memory(stored: Value, element: Element) -> Value:
    if element == BF16:
        return stored.cast("zext", "i32").op("shl", 16).cast("bitcast", "float")
    if element == F16:
        return _from_half(stored)
    if element.encoding:
        return small_floats.decoded(stored, element.encoding, element.bits)
    if element == BOOL:
        return stored.compare("ne", 0)
    return stored.cast("trunc", register_type(element))


def to_memory(value: Value, element: Element) -> Value:
    """`value` must be one that `element` holds exactly."""
    if element == BF16:
        return value.cast("bitcast", "i32").op("lshr", 16).cast("trunc", "i16")
    if element == F16:
        return _to_half(value)
    if element.encoding:
        return small_floats.encoded(value, element.encoding, element.bits)
    return value.cast("zext", memory_type(element))


def rounded(value: Value, element: Element) -> Value:
    """`value`, of the element's register type, rounded to the nearest even `element`."""
    if element == F16:
        return _from_half(_to_half(value))
    if element.encoding:
        return small_floats.rounded(value, element.encoding)
    if element != BF16:
        return value
    bits = value.cast("bitcast", "i32")
    nearest = bits + bits.op("lshr", 16).op("and", 1) + 0x7FFF
    quiet = bits.op("or", 0x40_0000)  # So that a NaN stays one without its low bits.
    kept = value.compare("uno", value).select(quiet, nearest).op("and", -0x1_0000)
    return kept.cast("bitcast", "float")
