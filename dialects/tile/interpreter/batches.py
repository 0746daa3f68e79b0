"""Iterations that run at once, each loop as one more axis of the values inside it."""

import math
from dataclasses import dataclass

import numpy as np
from xdsl.ir import Operation

from ....support.errors import out_of_range
from ....support.ir.locations import error_at
from ....support.ir.records import get_text
from ....support.tensors.elements import Array, Shape
from .race_detection import RaceDetector
from .speculation import Speculation


@dataclass(frozen=True)
class Batch:
    """Those outside of `mask` are skipped: their values are arbitrary, and they touch nothing."""

    shape: Shape = ()
    mask: Array | None = None
    speculations: tuple[Speculation, ...] = ()
    races: RaceDetector | None = None
    """Within a `gpu.launch`, whose work-groups and threads are the last two axes of `shape`."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def axis(self, start: int, stop: int) -> Array:
        """These iterations of a further loop, along a new leading axis."""
        return np.arange(start, stop).reshape(-1, *[1] * len(self.shape), 1)

    def widened(self, count: int, *speculations: Speculation) -> "Batch":
        return Batch(
            (count, *self.shape), self.mask, (*self.speculations, *speculations), self.races
        )

    def where(self, condition: Array) -> "Batch | None":
        """The part in which `condition` holds. None if that is empty."""
        if condition.all():
            return self
        mask = condition if self.mask is None else condition & self.mask
        return Batch(self.shape, mask, self.speculations, self.races) if mask.any() else None

    def first(self, condition: Array, values: Array) -> int | None:
        """One of `values` for which `condition` holds, if there is one that is not skipped."""
        if self.mask is not None:
            condition = condition & self.mask
        if not condition.any():
            return None
        condition, values = np.broadcast_arrays(condition, values)
        return int(values[condition][0])

    def checked(self, op: Operation, index: Array, extent: int, *, low: int = 0) -> Array:
        """`index` if it is from `low` up to `extent`, made harmless where it is skipped."""
        outside = (index < low) | (index >= extent)
        if not outside.any():
            return index
        if (wrong := self.first(outside, index)) is not None:
            raise error_at(op, get_text(op, "message") or out_of_range(wrong, extent))
        return np.where(outside, 0, index)
