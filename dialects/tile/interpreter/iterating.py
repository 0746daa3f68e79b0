"""Runs the iterations of a loop in as few batches as its dependences allow."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from xdsl.ir import Block, Operation, OpResult, SSAValue

from ....support.errors import TegulaError
from ....support.ir.ir_types import is_buffer, spec_of
from ....support.python.lazy import cached_property
from ....support.tensors.elements import Array
from ...vector.types import lane_shape
from .batches import Batch
from .speculation import Misspeculation, Speculation

MAX_BATCH_ELEMENTS = 1 << 20  # Of a value, over all iterations in flight. It bounds temporaries.
_BUFFER_RATIO = 8  # A private buffer may be this much larger, since there are few of them.

BatchBody: TypeAlias = Callable[[Array, Batch], None]
"""Runs the iterations with these numbers, which count from 0."""


def _elements(value: OpResult) -> int:
    if is_buffer(value):
        is_view = any(map(is_buffer, value.op.operands))
        return 1 if is_view else spec_of(value).count // _BUFFER_RATIO
    return max(lane_shape(value.type), default=1)


def widest_value(body: Block | Operation) -> int:
    """The most elements that one iteration needs for a value."""
    return max([1, *(_elements(result) for op in body.walk() for result in op.results)])


class Iterations:
    """Of the loop over `index`. The results are always those of one iteration after another.

    `analysis` says whether the iterations are independent, and gives None if only running them can
    tell. It is asked at most once.
    """

    def __init__(self, index: SSAValue, analysis: Callable[[], bool | None]) -> None:
        self._index, self._analysis = index, analysis
        self._written: set[SSAValue] = set()

    @cached_property
    def _independent(self) -> bool | None:
        return self._analysis()

    @cached_property
    def _widest(self) -> int:
        return widest_value(self._index.owner)

    def run(self, trips: int, body: BatchBody, batch: Batch) -> None:
        done = 0
        while trips - done > 1 and self._independent is not False:
            count = min(trips - done, MAX_BATCH_ELEMENTS // (batch.size * self._widest))
            if count < 2:
                break
            numbers = batch.axis(done, done + count)
            if self._independent:
                body(numbers, batch.widened(count))
            elif not self._speculate(numbers, body, batch):
                continue
            done += count
        for number in range(done, trips):
            body(np.array(number), batch)

    def _speculate(self, numbers: Array, body: BatchBody, batch: Batch) -> bool:
        """If it fails, memory is as it was, and more is known about the loop."""
        speculation = Speculation(self._index, numbers, self._written)
        try:
            body(numbers, batch.widened(len(numbers), speculation))
        except Misspeculation as failure:
            if failure.speculation is not speculation:
                raise
            if failure.is_dependence:
                self._independent = False
        except TegulaError:
            # It may come of a value that was read too early, or not be the first error.
            if batch.speculations:
                raise
            self._independent = False
        else:
            return True
        speculation.undo()
        return False
