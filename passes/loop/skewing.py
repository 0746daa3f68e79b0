"""Loop skewing, which turns a stencil's dependences into ones that an interchange keeps."""

from dataclasses import dataclass

from ...dialects.tile import ForOp, loops_around, variable
from .. import at_most, is_static, larger
from . import (
    Body,
    Primitive,
    facts_at,
    fix_blocks,
    refusal,
    reindex,
    require_plain_scope,
    require_unmarked,
    within,
)

_MAX_FACTOR = 1 << 16  # So that no index comes near the limits of 64-bit arithmetic.


@dataclass(frozen=True)
class Skew(Primitive):
    """Shift the iterations of `loop` by `factor` for each iteration of the outer loop `by`.

        for i to 4                for i to 4
          for j to 8       ->       for j to 11 where j - i > -1, j - i < 8
            ... j                     ... j - i

    The order stays, so it is always legal. A distance (a, b) becomes (a, b + factor * a).
    """

    name = "loop-skew"
    loop: str
    by: str
    factor: int = 1

    def rewrite(self, kernel: Body) -> None:
        loops, outers = kernel.loops(self.loop), kernel.loops(self.by)
        if not (is_static(self.factor) and 0 < abs(self.factor) <= _MAX_FACTOR):
            reason = f"the factor must be 1 to {_MAX_FACTOR} or minus that, but is {self.factor}"
            raise refusal(loops[0], "skew", reason)
        nests = [(x, loop) for loop in loops for x in loops_around(loop) if x in outers]
        if not nests:
            raise refusal(loops[0], "skew", f"it is not inside '{self.by}'")
        for _, loop in nests:
            require_unmarked(loop, "skew")
            require_plain_scope(loop, "skew inside")
        for outer, loop in nests:
            _skew(loop, outer, self.factor)


def _skew(loop: ForOp, outer: ForOp, factor: int) -> None:
    fix_blocks(*loops_around(loop), loop)
    extent, last = loop.trips, larger(outer.trips - 1, 0)
    if at_most(extent, 0):
        return
    # Iterations count from 0, so with a negative factor it is the last row that stays in place.
    shift = variable(outer.index) * factor - (last * factor if factor < 0 else 0)
    loop.trips = extent + abs(factor) * last
    reindex(loop, lambda index: index - shift)
    bounds = within(variable(loop.index) - shift, extent, facts_at(loop))
    loop.conditions = [*bounds, *loop.conditions]
