"""Identifiers from labels, which may be any text."""

import collections
import re

from .floats import FUNCTIONS
from .helpers import HELPERS

# A variable may hide any other function of the library. All other macros have capitals.
_WORDS = """
    auto break case char const continue default do double else enum extern float for goto if inline
    int long register restrict return short signed sizeof static struct switch typedef typeof union
    unsigned void volatile while

    bool half quad uchar ushort uint ulong complex imaginary global local constant private generic
    kernel read_only write_only read_write uniform pipe true false vec_step addrspace_cast

    alignas alignof and and_eq asm bitand bitor catch class co_await co_return co_yield compl
    concept const_cast consteval constexpr constinit decltype delete dynamic_cast explicit export
    friend mutable namespace new noexcept not not_eq nullptr operator or or_eq protected public
    reinterpret_cast requires static_assert static_cast template this thread_local throw try typeid
    typename using virtual xor xor_eq

    linux unix i386 sun errno stdin stdout stderr math_errhandling
    min max mul_hi fmod barrier get_group_id get_local_id
"""
_RESERVED = frozenset([*_WORDS.split(), *FUNCTIONS.values(), *HELPERS])
_RESERVED_FORMS = re.compile(
    r"(cl|cles|pocl|as|convert)_.*|.*_t|(bool|half|float|double|u?(char|short|int|long))\d+"
)
_MAX_LENGTH = 48


def identifier(label: str) -> str:
    """Lower-case letters, digits and single underscores, with a letter first."""
    name = "_".join(re.findall("[a-z0-9]+", label.lower()))[:_MAX_LENGTH].rstrip("_")
    return name if name[:1].isalpha() else f"v{name}"


class Identifiers:
    """Gives each once, and none that C, OpenCL or CUDA has taken."""

    def __init__(self) -> None:
        self._taken = set(_RESERVED)
        self._counts = collections.Counter[str]()

    def fresh(self, label: str | None) -> str:
        stem = identifier(label) if label else "t"
        if _RESERVED_FORMS.fullmatch(stem):
            stem = f"v_{stem}_v"
        name = stem if label else None
        while name is None or name in self._taken:
            self._counts[stem] += 1
            name = f"{stem}_{self._counts[stem]}" if label else f"{stem}{self._counts[stem]}"
        self._taken.add(name)
        return name
