"""Buffers, in the array or in DRAM."""

import numpy as np

from ....support.devices.npu import WORD_BYTES
from ....support.elements import Array, TensorSpec, aligned_bytes, from_bytes, raw_bytes


class Memory:
    """One buffer: as elements for cores, as words for DMAs, and by address for native code."""

    def __init__(self, spec: TensorSpec, data: Array) -> None:
        self.spec = spec
        self.elements = from_bytes(data, spec.retyped(spec.element.signless))
        self.words = data[: data.size // WORD_BYTES * WORD_BYTES].view(np.uint32)
        self.address: int = data.ctypes.data
        self.is_known = True
        """False once a run that skips the data would have written some."""

    @staticmethod
    def zeroed(spec: TensorSpec) -> "Memory":
        data = aligned_bytes(spec.nbytes)
        data.fill(0)
        return Memory(spec, data)

    @staticmethod
    def of(array: Array) -> "Memory":
        """The memory of a contiguous array itself."""
        return Memory(TensorSpec.of(array), raw_bytes(array))
