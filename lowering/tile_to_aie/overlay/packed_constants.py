"""Packs the constants of a message at compile time, as its streams carry them."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ....dialects.tile.indexed import variable
from ....dialects.tile.loops import ForOp
from ....support.maths.affine import Affine
from ....support.maths.row_major import linearize
from ....support.tensors.elements import Array
from .copies import OverlayChannel, time_loops
from .statements import CoreView, Message


def _gathered(flat: Array, position: Affine, loops: Sequence[ForOp]) -> Array:
    """With an axis for each loop. What is out of range is zero."""
    shape = [loop.trips for loop in loops]
    strides = [position.stride(loop.index) for loop in loops]
    low, high = int(position.minimum()), int(position.maximum())
    before, after = max(-low, 0), max(high + 1 - len(flat), 0)
    padded = np.pad(flat, (before, after)) if before or after else flat
    steps = [stride * flat.itemsize for stride in strides if stride is not None]
    if len(steps) == len(loops):
        return as_strided(padded[before + position.evaluate(lambda _: 0) :], shape, steps)
    return np.broadcast_to(padded[before + _on_grid(position, loops)], shape)


def _on_grid(expression: Affine, loops: Sequence[ForOp]) -> Any:
    """With an axis for each loop. Other indices are 0."""
    indices = np.indices([loop.trips for loop in loops], sparse=True)
    grid = dict[Hashable, Any](zip((loop.index for loop in loops), indices, strict=True))
    return expression.evaluate(lambda var: grid.get(var.key, 0))


class PackedMessage:
    """It has one copy of the message for each iteration of the loops that change it."""

    def __init__(self, message: Message, view: CoreView) -> None:
        self.message, self._rows = message, view.bound["rows"]
        across = self._rows if message.channel is OverlayChannel.ROW else view.bound["columns"]
        self._loops = [
            loop
            for loop in (across, *time_loops(message.copies[0].nest))
            if any(copy.position.uses(loop.index) for copy in message.copies)
        ]
        self._shape = [loop.trips for loop in self._loops]
        self.number = linearize([variable(loop.index) for loop in self._loops], self._shape)
        """Which of those a run of the message needs."""

    @property
    def positions(self) -> list[int]:
        """Of the arguments that it is made of."""
        return [copy.argument.index for copy in self.message.copies]

    def packed(self, arrays: Mapping[int, Array]) -> Array:
        """As words."""
        size, start = self.message.objects * self.message.object_bytes, 0
        packed = np.zeros((*self._shape, size), np.uint8)
        for copy in self.message.copies:
            array = arrays[copy.argument.index]
            flat = array.reshape(-1).view(f"u{array.itemsize}")
            rows = [self._rows] if copy.boxes > 1 else []
            boxes = _gathered(flat, copy.position, loops := [*self._loops, *rows, *copy.axes])
            for condition in copy.zeroed:
                boxes = np.where(_on_grid(condition, loops) < 0, boxes, 0)
            part = packed[..., start : start + copy.stream_bytes].view(flat.dtype)
            count = math.prod(loop.trips for loop in copy.axes)
            by_core = part.reshape(*self._shape, copy.boxes, -1)[..., :count]
            by_core.reshape(boxes.shape)[...] = boxes  # Splitting an axis makes no copy.
            start += copy.stream_bytes
        return packed.reshape(-1).view(np.int32)
