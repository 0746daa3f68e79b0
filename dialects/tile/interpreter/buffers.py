"""Memory, read and written for all the iterations of a batch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.ir import Operation, SSAValue

from ....support.ir.ir_types import spec_of
from ....support.tensors.arrays import empty, poisoned
from ....support.tensors.elements import Array, Shape
from .batches import Batch
from .speculation import Storage, selected

_ZERO = np.zeros((), np.int64)


@dataclass(frozen=True)
class DenseBuffer:
    """Dense, row-major elements of `storage`. Each iteration may have a `start` of its own.

    An offset counts elements from the start.
    """

    storage: Storage
    shape: Shape
    start: Array | None = None

    @staticmethod
    def of(value: SSAValue, array: Array) -> "DenseBuffer":
        shape = spec.shape if (spec := spec_of(value)).is_static else array.shape
        return DenseBuffer(Storage(value, array.reshape(-1)), shape)

    @staticmethod
    def private(value: SSAValue, batch: Batch) -> "DenseBuffer":
        """Poisoned memory for each iteration of `batch`."""
        spec = spec_of(value)
        elements = poisoned(empty(spec.reshaped([batch.size * spec.count])))
        starts = np.arange(batch.size).reshape(*batch.shape, 1) * spec.count
        return DenseBuffer(Storage(value, elements), spec.shape, starts if batch.shape else None)

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    def offset(self, indices: Sequence[Array]) -> Array:
        offset = indices[0] if indices else _ZERO
        for index, extent in zip(indices[1:], self.shape[1:], strict=True):
            offset = offset * extent + index
        return offset

    def checked_offset(self, op: Operation, indices: Sequence[Array], batch: Batch) -> Array:
        """The offset of an element, whose every index must be within its axis."""
        axes = zip(indices, self.shape, strict=True)
        return self.offset([batch.checked(op, index, extent) for index, extent in axes])

    def _touch(self, offsets: Array, batch: Batch, *, is_write: bool) -> Array:
        positions = offsets if self.start is None else self.start + offsets
        for speculation in batch.speculations:
            speculation.touch(self.storage, positions, batch.mask, is_write=is_write)
        if batch.races:
            batch.races.touch(self.storage, positions, batch.mask, is_write=is_write)
        return positions

    def load(self, offsets: Array, batch: Batch) -> Array:
        """The offsets must be in range, even those of iterations that are skipped."""
        return np.asarray(self.storage.elements.take(self._touch(offsets, batch, is_write=False)))

    def store(self, offsets: Array, values: Array, batch: Batch, combiner: Any = None) -> None:
        elements, positions = self.storage.elements, self._touch(offsets, batch, is_write=True)
        positions, values = selected(batch.mask, positions, values.view(elements.dtype))
        elements[positions] = combiner(elements[positions], values) if combiner else values
