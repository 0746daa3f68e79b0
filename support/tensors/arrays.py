"""NumPy arrays as buffers: aligned allocation, filling, and their addresses and bytes."""

import ctypes
from collections.abc import Iterable

import numpy as np

from ..errors import TegulaError
from ..sizes.solving import solved
from .elements import U8, Array, TensorSpec, convert

_BLOCK_COLUMNS = 128
ALIGNMENT = 64  # Bytes: a cache line, and the widest vector.
_BYTE = np.dtype(np.uint8)
_DATA_OFFSET = object.__basicsize__  # NumPy's C ABI has the data pointer right after the header.
_pointer_at = ctypes.c_size_t.from_address


def address_of(array: Array) -> int:
    """`array.ctypes.data` takes ten times as long, which counts in a call to a small kernel."""
    return _pointer_at(id(array) + _DATA_OFFSET).value


def allocated(spec: TensorSpec) -> tuple[Array, int]:
    """An uninitialised array, and its address, which is a multiple of `ALIGNMENT`."""
    try:
        memory = np.empty(spec.nbytes + ALIGNMENT, _BYTE)
    except (MemoryError, ValueError):
        raise TegulaError(
            f"there is not enough memory for a buffer of {spec.nbytes} bytes"
        ) from None
    address = address_of(memory)
    start = -address % ALIGNMENT
    return np.ndarray(spec.shape, spec.element.dtype, memory, start), address + start


def empty(spec: TensorSpec) -> Array:
    return allocated(spec)[0]


def aligned_bytes(count: int) -> Array:
    return empty(TensorSpec((count,), U8))


def poisoned(array: Array) -> Array:
    """Fill a contiguous array so that reading it too early shows: with NaN, or with all ones."""
    raw_bytes(array).fill(1 if array.dtype == np.bool_ else 0xFF)
    return array


def random_integers(
    rng: np.random.Generator, spec: TensorSpec, bounds: tuple[float, float] | None = None
) -> Array:
    """Uniform between the bounds, which are included, and by default are the type's limits."""
    low, high = map(int, bounds or spec.element.limits)
    drawn = np.int8 if spec.element.is_narrow else spec.element.dtype
    return convert(np.asarray(rng.integers(low, high, spec.shape, drawn, True)), spec.element)


def raw_bytes(array: Array) -> Array:
    """The bytes of `array` in row-major order; a view if it is contiguous."""
    return _row_major(array).reshape(-1).view(np.uint8)


def _row_major(array: Array) -> Array:
    """NumPy transposes a whole row at a time, and so misses the cache on each element."""
    if array.ndim != 2 or array.flags.c_contiguous or not array.flags.f_contiguous:
        return np.ascontiguousarray(array)
    result = np.empty(array.shape, array.dtype)
    for first in range(0, array.shape[1], _BLOCK_COLUMNS):
        result[:, first : first + _BLOCK_COLUMNS] = array[:, first : first + _BLOCK_COLUMNS]
    return result


def from_bytes(data: Array, spec: TensorSpec) -> Array:
    """View the start of the byte array `data` as a tensor."""
    return data[: spec.nbytes].view(spec.element.dtype).reshape(spec.shape)


def have_same_bits(a: Array, b: Array) -> bool:
    bits = f"u{a.itemsize}"
    return a.dtype == b.dtype and np.array_equal(a.view(bits), b.view(bits))


def sizes_in(specs: Iterable[TensorSpec], arrays: Iterable[Array]) -> dict[str, int]:
    """The values of the names that follow from these arrays' having those types."""
    pairs = zip(specs, arrays, strict=False)
    return solved(x for spec, array in pairs for x in zip(spec.shape, array.shape, strict=False))
