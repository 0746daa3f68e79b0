"""Finds the nests that slide a window over an image whose channels are stored last.

Depthwise convolutions and pooling are such nests, whatever has been fused around them:

    for n, y, x, c
      for ky, kx: total += image[n, y * stride + ky, x * stride + kx, c] * weights[ky, kx, c]
      result[n, y, x, c] = total
"""

from dataclasses import dataclass

from xdsl.dialects import func

from ...dialects.tile.copies import perfect_nest
from ...dialects.tile.loops import ForOp
from ...dialects.tile.memory import BufferOp, LoadOp, StoreOp
from ...support.ir.rewriting import ops_in
from ...support.maths.affine import Affine, Var
from ...support.sizes import is_static
from .editing import is_plain

_MOST_MULTIPLIER = 16


@dataclass(frozen=True)
class WindowNest:
    rows: list[ForOp]
    """The loops around `column`: over the batch, and the image's other axes."""
    column: ForOp
    channel: ForOp
    taps: list[ForOp]
    update: StoreOp
    image: LoadOp
    multiplier: int
    """How many channels of the result in a row read the same element: a group's filters."""

    @property
    def loops(self) -> list[ForOp]:
        return [*self.rows, self.column, self.channel, *self.taps]


def window_nests(kernel: func.FuncOp) -> list[WindowNest]:
    """Those that have no schedule yet."""
    nests = (op for op in kernel.body.ops if isinstance(op, ForOp) and is_plain(op))
    return [found for nest in nests if (found := window_nest(nest))]


def window_nest(nest: ForOp) -> WindowNest | None:
    outer, loops = list(perfect_nest(nest)), ops_in(nest, ForOp)
    taps = loops[len(outer) :]
    if len(outer) < 2 or not taps or list(perfect_nest(taps[0])) != taps:
        return None
    *rows, column, channel = outer
    if any(loop.conditions or loop.trips == 0 for loop in loops):
        return None
    if not is_static(channel.trips, *(tap.trips for tap in taps)) or channel.trips == 1:
        return None
    update, *others = ops_in(taps[0], StoreOp) or [None]
    if not update or others or not update.combiner:
        return None
    if not isinstance(total := update.buffer.owner, BufferOp) or total.parent is not channel.block:
        return None
    for load in ops_in(taps[0], LoadOp):
        if _slides(load, [*rows, column], taps) and (multiplier := _multiplier(load, channel)):
            return WindowNest(rows, column, channel, taps, update, load, multiplier)
    return None


def _slides(load: LoadOp, positions: list[ForOp], taps: list[ForOp]) -> bool:
    """Whether a position and a tap both move it along one axis."""
    return any(
        all(any(index.uses(loop.index) for loop in loops) for loops in (positions, taps))
        for index in load.expressions
    )


def _multiplier(load: LoadOp, channel: ForOp) -> int | None:
    """None unless it reads close channels in order, each for that many iterations."""
    if (stride := load.position.stride(channel.index)) is not None:
        return 1 if stride == 1 else None
    for times in (n for n in range(2, _MOST_MULTIPLIER + 1) if channel.trips % n == 0):
        read, again = Affine.of(Var("read", channel.trips // times)), Affine.of(Var("again", times))
        position = load.position.substitute({channel.index: read * times + again})
        if position.stride("read") in range(1, 2 * times) and not position.uses("again"):
            return times
    return None
