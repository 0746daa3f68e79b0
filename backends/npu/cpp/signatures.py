"""Checks a design's declaration of a kernel against its C++ type, and packs its arguments.

A signature is a letter for the result and one for each parameter, as host/entry.hpp writes them.
"""

from collections.abc import Sequence

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import IndexType, IntegerType, MemRefType, bf16, f32, f64
from xdsl.ir import Attribute

from ....support.errors import TegulaError
from ....support.ir.ir_types import element_of

_MEANINGS = {
    "v": ("void", "nothing"),
    "p": ("void *", "a pointer"),
    "i": ("int32_t", "an integer of up to 32 bits"),
    "l": ("int64_t", "an integer of 64 bits"),
    "f": ("float", "a float"),
    "d": ("double", "a double"),
    "h": ("bfloat16", "a bfloat16"),
    "x": ("", "a vector or a struct by value"),
}


def _letter(type: Attribute) -> str:
    if isinstance(type, MemRefType):
        return "p"
    if isinstance(type, IndexType):
        return "l"
    if isinstance(type, IntegerType):
        return "i" if type.bitwidth <= 32 else "l" if type.bitwidth == 64 else "x"
    letters: dict[Attribute, str] = {f32: "f", f64: "d", bf16: "h"}
    return letters.get(type, "x")


def cpp_type(function: func.FuncOp) -> str | None:
    """The C++ type that the declaration stands for, if it can be called."""
    inputs, outputs = function.function_type.inputs.data, function.function_type.outputs.data
    result, *parameters = (
        _MEANINGS[letter][0]
        for letter in [*([*map(_letter, outputs)] or "v"), *map(_letter, inputs)]
    )
    is_callable = len(outputs) < 2 and result not in ("", "void *") and all(parameters)
    return f"{result}({', '.join(parameters)})" if is_callable else None


def _fits(type: Attribute, letter: str) -> bool:
    return letter in ("il" if isinstance(type, IndexType) else _letter(type))


def check_signature(function: func.FuncOp, signature: str, source: str) -> str | None:
    """Refuses what would pass garbage on a core. Spare arguments do not, and get a warning."""
    name, (result, *parameters) = function.sym_name.data, signature
    inputs, outputs = function.function_type.inputs.data, function.function_type.outputs.data
    counts = f"@{name} has {len(parameters)} parameters in {source}, but {len(inputs)} here"
    if len(inputs) < len(parameters):
        raise TegulaError(counts)
    for number, (type, letter) in enumerate(zip(inputs, parameters, strict=False), 1):
        if not _fits(type, letter):
            theirs = f"{_MEANINGS[letter][1]} in {source}"
            raise TegulaError(f"argument {number} of @{name} is {type} here, but {theirs}")
    if outputs and not _fits(outputs[0], result):
        raise TegulaError(
            f"@{name} returns {outputs[0]} here, but {_MEANINGS[result][1]} in {source}"
        )
    return counts if len(inputs) > len(parameters) else None


def packed(number: float, type: Attribute) -> int:
    """The 64 bits that a kernel's process gets for a scalar."""
    element = element_of(type)
    if element.is_float:
        return int.from_bytes(np.array(number, element.dtype).tobytes(), "little")
    is_unsigned = element.dtype.kind in "ub"
    return int(number) % (1 << (element.bits if is_unsigned else 64))


def unpacked(word: int, types: Sequence[Attribute]) -> list[float]:
    """A kernel's result, if the design asks for it."""
    bits = word.to_bytes(8, "little")
    return [np.frombuffer(bits, element_of(x).signless.dtype, 1)[0].item() for x in types]
