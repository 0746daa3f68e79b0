"""Making one loop of several, and one axis of a buffer of several."""

import math
from dataclasses import dataclass

from ...dialects.tile.copies import perfect_nest
from ...dialects.tile.indexed import variable
from ...support.errors import TegulaError
from ...support.ir.ir_types import MAX_ELEMENTS, spec_of
from ...support.ir.locations import error_at
from ...support.maths.row_major import linearize
from ...support.maths.shapes import ceil_div
from ...support.sizes import is_static
from .body import Body, local_buffers
from .editing import (
    accesses_to,
    insert_before,
    is_in_range,
    nest,
    refusal,
    require_free_labels,
    require_label,
    require_unmarked,
    retype,
)
from .flattening import flatten_into, iterations_of
from .primitive import Primitive


@dataclass(frozen=True)
class Coalesce(Primitive):
    """Make one loop, called `into`, of each perfect nest of these `loops`. No order changes.

    Its extent is rounded up to a `multiple`, with a condition for the tail. In Halide this is
    `fuse`.

        for y to 4                  ->      for i to 28
          for x to 7: ... y, x                ... i // 7, i % 7
    """

    name = "loop-coalesce"
    loops: tuple[str, ...]
    into: str
    multiple: int = 1

    def rewrite(self, kernel: Body) -> None:
        if not (self.loops and is_static(self.multiple) and 0 < self.multiple <= MAX_ELEMENTS):
            raise TegulaError("cannot coalesce: give some loops, and a positive multiple")
        require_label(self.into)
        candidates = kernel.loops(self.loops[0])
        nests = [
            loops
            for loops in (perfect_nest(each)[: len(self.loops)] for each in candidates)
            if tuple(loop.label.data for loop in loops) == self.loops
        ]
        if not nests:
            reason = f"it does not start a perfect nest of {list(self.loops)}"
            raise refusal(candidates[0], "coalesce", reason)
        for loops in nests:
            for loop in loops:
                require_unmarked(loop, "coalesce")
            require_free_labels(loops[0], "coalesce", {self.into}.difference(self.loops))
            trips = ceil_div(iterations_of(loops), self.multiple) * self.multiple
            (whole,) = nest([(self.into, trips)])
            insert_before(loops[0], whole)
            flatten_into(whole, loops, variable(whole.index))


@dataclass(frozen=True)
class MergeAxes(Primitive):
    """Make one axis of `count` that start at `axis` in a local buffer, with `padding` after them.

    This undoes `split_axis`, and is Exo's `mult_dim`.

        t[4, 7, 8]: t[y, x, j]      ->      t[28, 8]: t[7 * y + x, j]
    """

    name = "loop-merge-axes"
    buffer: str
    axis: int
    count: int
    padding: int = 0

    def rewrite(self, kernel: Body) -> None:
        for buffer in local_buffers(kernel, self.buffer):
            spec, cannot = spec_of(buffer.result), f"cannot merge axes of %{self.buffer}"
            start, end = self.axis, self.axis + self.count
            if not (is_static(start, end) and 0 <= start < end <= spec.rank):
                reason = f"it has {spec.rank}, and not {self.count} from axis {start} on"
                raise error_at(buffer, f"{cannot}: {reason}")
            if not (is_static(self.padding) and 0 <= self.padding <= MAX_ELEMENTS):
                raise error_at(buffer, f"{cannot} with a padding of {self.padding}")
            accesses, parts = accesses_to(buffer.result, kernel.function), spec.shape[start:end]
            if not all(map(is_in_range, accesses)):
                raise error_at(buffer, f"{cannot}: not every access is proved to be in range")
            merged = math.prod(parts) + self.padding
            retype(buffer, spec.reshaped([*spec.shape[:start], merged, *spec.shape[end:]]))
            for access in accesses:
                index = list(access.expressions)
                index[start:end] = [linearize(index[start:end], parts)]
                access.set_expressions(index)
