"""How each element type is held in memory and in registers.

Registers hold 16-bit floats as f32, rounded after every op, so no machine needs instructions for
them. Memory holds a boolean as a byte.
"""

from ...support.elements import BF16, BOOL, F16, F64, Element
from .builder import Value


def register_type(element: Element) -> str:
    if element.is_float:
        return "double" if element == F64 else "float"
    return f"i{element.bits}"


def memory_type(element: Element) -> str:
    return f"i{8 * element.size}" if element in (BOOL, F16, BF16) else register_type(element)


def from_memory(stored: Value, element: Element) -> Value:
    if element == BF16:
        return stored.cast("zext", "i32").op("shl", 16).cast("bitcast", "float")
    if element == F16:
        return stored.cast("bitcast", "half").cast("fpext", "float")
    return stored.compare("ne", 0) if element == BOOL else stored


def to_memory(value: Value, element: Element) -> Value:
    """`value` must be one that `element` holds exactly."""
    if element == BF16:
        return value.cast("bitcast", "i32").op("lshr", 16).cast("trunc", "i16")
    if element == F16:
        return value.cast("fptrunc", "half").cast("bitcast", "i16")
    return value.cast("zext", "i8") if element == BOOL else value


def rounded(value: Value, element: Element) -> Value:
    """`value`, of the element's register type, rounded to the nearest even `element`."""
    if element == F16:
        return value.cast("fptrunc", "half").cast("fpext", "float")
    if element != BF16:
        return value
    bits = value.cast("bitcast", "i32")
    nearest = bits + bits.op("lshr", 16).op("and", 1) + 0x7FFF
    quiet = bits.op("or", 0x40_0000)  # So that a NaN stays one without its low bits.
    kept = value.compare("uno", value).select(quiet, nearest).op("and", -0x1_0000)
    return kept.cast("bitcast", "float")
