"""Giving a kernel's own buffer several axes in the place of one."""

import math
from dataclasses import dataclass

from ...support.ir.ir_types import spec_of
from ...support.ir.locations import error_at
from ...support.maths.row_major import delinearize
from ...support.sizes import exact_quotient, is_static
from .body import Body, local_buffers
from .editing import accesses_to, retype
from .primitive import Primitive


@dataclass(frozen=True)
class SplitAxis(Primitive):
    """Split an `axis` of a local buffer, as `tile` splits a loop: the inner ones have `sizes`.

    No element moves, but `lay_out` can then put the parts in any order. This is Exo's `divide_dim`.

        t[64, 8]: t[16 * a + b, j]      ->      t[4, 16, 8]: t[a, b, j]
    """

    name = "loop-split-axis"
    buffer: str
    axis: int
    sizes: tuple[int, ...]

    def rewrite(self, kernel: Body) -> None:
        for buffer in local_buffers(kernel, self.buffer):
            spec, axis = spec_of(buffer.result), self.axis
            cannot = f"cannot split axis {axis} of %{self.buffer}"
            if not is_static(axis) or axis not in range(spec.rank):
                raise error_at(buffer, f"{cannot}: it has {spec.rank} axes")
            is_positive = is_static(*self.sizes) and min(self.sizes, default=0) > 0
            count = exact_quotient(spec.shape[axis], math.prod(self.sizes)) if is_positive else None
            if count is None:
                reason = f"the sizes must divide its extent, {spec.shape[axis]}"
                raise error_at(buffer, f"{cannot}: {reason}, but are {list(self.sizes)}")
            parts, accesses = (count, *self.sizes), accesses_to(buffer.result, kernel.function)
            retype(buffer, spec.reshaped([*spec.shape[:axis], *parts, *spec.shape[axis + 1 :]]))
            for access in accesses:
                index = list(access.expressions)
                # A loop of one iteration would end up in any of the parts.
                zeros = {var.key: 0 for var in index[axis].variables() if var.extent == 1}
                index[axis : axis + 1] = delinearize(index[axis].substitute(zeros), parts)
                access.set_expressions(index)
