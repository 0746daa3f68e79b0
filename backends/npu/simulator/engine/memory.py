"""Buffers, in the array or in DRAM, and the views that cores take of them."""

from __future__ import annotations

from typing import Any

import numpy as np

from .....support.devices.npu import WORD_BYTES
from .....support.errors import DesignFault
from .....support.maths.shapes import row_major
from .....support.python.lazy import cached_property
from .....support.tensors.arrays import aligned_bytes, raw_bytes
from .....support.tensors.elements import Array, Element, Shape, TensorSpec

WRITTEN = 0xFFFF_FFFF


class Memory:
    """A buffer's bytes. `written` has a byte for each, which is zero until something writes it."""

    def __init__(self, title: str, data: Array, *, is_written: bool) -> None:
        self.title, self.data, self._is_written = title, data, is_written
        self.words = _as_words(data)
        self.is_known = True
        """False once it has data that the run does not compute."""
        self.is_received = False
        """Whether a DMA has written to it."""
        self.tile_address = 0
        """Where mlir-aie's allocator puts it. Only a run with C++ kernels works that out."""
        self.notes: list[str] = []
        """For a warning that it is read before it is written."""

    @cached_property
    def written(self) -> Array:
        return np.full(self.data.size, 0xFF if self._is_written else 0, np.uint8)

    @cached_property
    def written_words(self) -> Array:
        return _as_words(self.written)


def _as_words(data: Array) -> Array:
    return data[: data.size // WORD_BYTES * WORD_BYTES].view(np.uint32)


class _Scalars:
    """Like a `memoryview`, for the floats that it has no format for."""

    def __init__(self, array: Array) -> None:
        self._array = array

    def __getitem__(self, position: int) -> float:
        return float(self._array[position])

    def __setitem__(self, position: int, value: float) -> None:
        self._array[position] = value


class MemRefView:
    """What a memref is at run time. `start` counts bytes, and `strides` elements."""

    def __init__(
        self, memory: Memory, spec: TensorSpec, start: int = 0, strides: Shape | None = None
    ) -> None:
        self.memory, self.spec, self.start, self.shape = memory, spec, start, spec.shape
        self.strides = row_major(spec.shape) if strides is None else strides
        last = sum(
            (extent - 1) * step for extent, step in zip(spec.shape, self.strides, strict=True)
        )
        self.stop = start + (last + 1) * spec.element.size if spec.count else start
        if start < 0 or self.stop > memory.data.size or min((*self.strides, *spec.shape, 0)) < 0:
            has = f"{memory.title} has {memory.data.size}"
            raise DesignFault(f"this view is of bytes {start} to {self.stop - 1}, but {has}")
        self.address: int = memory.data.ctypes.data + start

    @staticmethod
    def allocated(title: str, spec: TensorSpec, initial: bytes | None = None) -> MemRefView:
        data = aligned_bytes(spec.nbytes)
        data[:] = 0 if initial is None else np.frombuffer(initial, np.uint8)
        return MemRefView(Memory(title, data, is_written=initial is not None), spec)

    @staticmethod
    def of(title: str, array: Array) -> MemRefView:
        """The memory of a contiguous array itself."""
        return MemRefView(Memory(title, raw_bytes(array), is_written=False), TensorSpec.of(array))

    def _flat(self, data: Array, element: Element | str) -> Array:
        return data[self.start : self.stop].view(
            element if isinstance(element, str) else element.dtype
        )

    def _shaped(self, flat: Array) -> Array:
        steps = [stride * flat.itemsize for stride in self.strides]
        return np.ndarray(self.shape, flat.dtype, flat.view(np.uint8), strides=steps)

    @cached_property
    def array(self) -> Array:
        return self._shaped(self._flat(self.memory.data, self.spec.element))

    @cached_property
    def written(self) -> Array:
        """For each element, a number that is zero until it is written."""
        return self._shaped(self._flat(self.memory.written, f"i{self.spec.element.size}"))

    @cached_property
    def items(self) -> Any:
        """The elements by their offset, as Python numbers. Integers are signed, as in `arith`."""
        flat = self._flat(self.memory.data, self.spec.element.signless)
        return flat.data if flat.dtype.char in "?bhilqfd" else _Scalars(flat)

    @cached_property
    def flags(self) -> Any:
        """`written`, by offset."""
        return self._flat(self.memory.written, f"i{self.spec.element.size}").data
