"""Parts of the kernels that slide a window over one channel of one image at a time."""

import itertools
import math
from collections.abc import Callable, Sequence

from ....support.maths.affine import Affine
from ....support.maths.row_major import linearize
from ....support.maths.shapes import ceil_div, round_up
from ....support.sizes import at_most, is_static, typical
from ....support.tensors.elements import Element, Shape, TensorSpec
from ...tile.dsl import Buffer, Index, Scalar, grid, points
from ...tile.scalars import identity
from ..contract import Source
from ..windows import SlidingWindow

_LANES = 8  # Rows are computed to a multiple of this, since a part of a vector is slow to load.
_MOST_UNROLLED = 32  # Taps that are written out; bounds a kernel's size.
_MOST_PHASES = 16  # Each has a loop of its own.
_WIDEST_VECTOR = 16  # Elements of f32, as of AVX-512.


class Plane:
    """The kernel's own padded copy of a channel, in which no tap needs a test.

    A row is stored as that many `phases`, so that elements which are so far apart are neighbours.
    """

    def __init__(self, shape: Shape, element: Element, fill: float, phases: int = 1) -> None:
        if phases > 1:
            shape = (*shape[:-1], phases, ceil_div(shape[-1], phases))
        self._shape, self.phases = shape, phases
        # One long loop fills it faster, but with symbolic strides no dependence could be decided.
        self._is_flat = is_static(*shape[1:])
        stored = (math.prod(shape),) if self._is_flat else shape
        self._buffer = Buffer.local("plane", TensorSpec(stored, element))
        for index in grid(["fill"], stored) if self._is_flat else points(stored, "fill"):
            self._buffer[index] = fill

    def _stored_at(self, index: Index) -> Index:
        if self.phases > 1:
            index = (*index[:-1], index[-1] % self.phases, index[-1] // self.phases)
        return (linearize(index, self._shape),) if self._is_flat else index

    def __getitem__(self, index: Index) -> Scalar:
        return self._buffer[self._stored_at(index)]

    def update(self, index: Index, combiner: str | None, value: Scalar) -> None:
        self._buffer.update(self._stored_at(index), combiner, value)


def summing_plane(window: SlidingWindow, element: Element) -> Plane:
    """Of zeros, and laid out so that a tap adds to a row with plain vectors, and not scatters."""
    last = window.sweeps[-1]
    is_known = is_static(last.taps, last.stride, last.dilation, last.before)
    overlaps = is_known and last.stride < last.taps and last.positions != 1
    phases = last.stride if overlaps and last.stride <= _MOST_PHASES else 1
    # A load stalls if a masked store to the row before it reaches into its vector.
    width = last.reach if is_static(last.reach) else round_up(last.reach, phases * _WIDEST_VECTOR)
    return Plane((*window.reach[:-1], width), element, 0, phases)


def padded_reader(
    x: Source, channel: Index, window: SlidingWindow, element: Element, fill: float, width: int = 0
) -> Callable[[Index], Scalar]:
    """Reads a channel by coordinates from the padding's start, for rows of `width` windows."""
    last = window.sweeps[-1]
    widest = last if at_most(width, last.positions) else last.with_positions(width)
    shape = (*window.reach[:-1], widest.reach)
    if shape == window.extents:
        return lambda index: x[*channel, *index].to(element)
    plane = Plane(shape, element, fill)
    for index in points(window.extents, "in"):
        plane.update(window.inside(index), None, x[*channel, *index].to(element))
    return plane.__getitem__


def row_width(window: SlidingWindow) -> int:
    """How many windows to compute for a row. A channel that needs no copy is not given one."""
    last = window.sweeps[-1]
    is_in_place = window.reach == window.extents and typical(last.positions) > _LANES
    return (
        last.positions if is_in_place or last.positions == 1 else round_up(last.positions, _LANES)
    )


def _is_unrolled(kernel: Shape) -> bool:
    return is_static(*kernel) and math.prod(kernel) <= _MOST_UNROLLED


def sweep_rows(
    window: SlidingWindow,
    combiner: str,
    element: Element,
    read: Callable[[Index], Scalar],
    weights: Buffer | None = None,
) -> Buffer:
    """Each window's taps combined, after any `weights` have multiplied them, by position."""
    kernel, width = window.kernel, row_width(window)
    looped = next(n for n in itertools.count() if _is_unrolled(kernel[n:]))
    accumulators = Buffer.local("totals", TensorSpec((*window.positions[:-1], width), element))

    def term(position: Index, tap: Sequence[Affine | int]) -> Scalar:
        value = read(window.at(position, tap))
        return value if weights is None else value * weights[tap]

    for index in points(accumulators.shape, "start") if looped else ():
        accumulators[index] = identity(combiner, element)
    for outer in points(kernel[:looped], "tap"):
        for position in points(accumulators.shape, "at"):
            taps = itertools.product(*map(range, kernel[looped:]))
            terms = [term(position, (*outer, *inner)) for inner in taps]
            accumulators.update(position, combiner if looped else None, _tree(combiner, terms))
    return accumulators


def _tree(combiner: str, terms: Sequence[Scalar]) -> Scalar:
    """In pairs, so that no step waits for all those before it."""
    if len(terms) == 1:
        return terms[0]
    half = len(terms) // 2
    return _tree(combiner, terms[:half]).combine(combiner, _tree(combiner, terms[half:]))
