"""Pooling: one number for each window of each channel."""

import functools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from ....support.errors import TegulaError
from ....support.tensors.elements import FLOATS, I64, NUMBERS, Array, Element, Shape, TensorSpec
from ...tile.dsl import grid, points
from ...tile.scalars import COMBINERS, identity
from ..bases import Summing
from ..composite import Composite
from ..contract import Anchor, Arrays, DataMovement, Draw, Fusion, Sample, Sink, Source, Specs
from ..graph import Graph, Tensor
from ..kernels.planes import padded_reader, row_width, sweep_rows
from ..ops import operator
from ..references import windows
from ..references.numbers import COMBINING, neutral
from ..requirements import require_each, require_known
from ..tables import Table, TableMaker, applied
from ..tolerance import EXACT, Tolerance, working_type
from ..windows import SlidingWindow, spatial
from .creation import zeros
from .indexing import checked
from .patches import Unfold
from .reductions import Reduce


class Pool(Summing):
    """Shares the rules of operators that take [N, C, *image] to [N, C, *positions]."""

    elements = FLOATS
    kernel_shape: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    pads: tuple[int, ...]
    ceil_mode: bool

    def window(self, x: Sequence[int]) -> SlidingWindow:
        steps = self.strides, self.dilations, self.pads
        return SlidingWindow.over(tuple(x[2:]), self.kernel_shape, *steps, self.ceil_mode).fitting()

    def pooled(self, x: TensorSpec) -> TensorSpec:
        return x.reshaped((*x.shape[:2], *self.window((0, 0, *spatial(x))).positions))

    def infer(self, operands: Specs) -> TensorSpec | tuple[TensorSpec, ...]:
        return self.pooled(operands[0])

    def axes_of(self, x: Array) -> list[windows.Axis]:
        return windows.axes_of(x.shape[2:], self.kernel_shape, self, self.ceil_mode)

    def taps_of(self, x: Array, fill: float = 0) -> Iterator[Array]:
        return windows.taps_of(x, self.axes_of(x), fill)

    def combined(self, combiner: str, x: Tensor) -> Tensor:
        steps = self.strides, self.dilations, self.pads
        return x.apply(ReduceWindow(combiner, self.kernel_shape, *steps, self.ceil_mode))

    def operations(self, operands: Specs) -> int:
        return self.pooled(operands[0]).count * math.prod(self.kernel_shape)

    def terms(self, shapes: Sequence[Shape]) -> int:
        return math.prod(self.kernel_shape)


@operator
class ReduceWindow(Pool, Anchor):
    """Combines the elements in each window of [N, C, *image] with add, mul, max or min.

    The windows are those of `unfold`, but the padding takes no part, and a window without elements
    gives the combiner's identity. With `ceil_mode` a last window may hang over the padding's end,
    unless it would start in the padding. Max and min keep NaN, and 16-bit floats accumulate in f32.
    """

    name = "reduce_window"
    elements = NUMBERS
    fusion = Fusion.CONTRACTION
    combiner: str
    kernel_shape: tuple[int, ...]
    strides: tuple[int, ...] = ()
    dilations: tuple[int, ...] = ()
    pads: tuple[int, ...] = ()
    ceil_mode: bool = False

    def infer(self, operands: Specs) -> TensorSpec:
        require_known(self.combiner, COMBINERS)
        return self.pooled(operands[0])

    def reference(self, operands: Arrays) -> Array:
        (x,), ufunc = operands, COMBINING[self.combiner]
        return functools.reduce(ufunc, self.taps_of(x, neutral(ufunc, x.dtype)))

    def error_bound(self, operands: Arrays, expected: Array) -> Array:
        rounds = self.combiner in ("add", "mul")
        return super().error_bound(operands, expected) if rounds else np.zeros(expected.shape)

    def kernel(self, operands: Sequence[Source], results: Sequence[Sink]) -> None:
        (x,), (y,) = operands, results
        window, element = self.window(x.spec.shape), working_type(x.spec.element)
        start = identity(self.combiner, element)
        for channel in grid("nc", x.spec.shape[:2]):
            read = padded_reader(x, channel, window, element, start, row_width(window))
            accumulators = sweep_rows(window, self.combiner, element, read)
            for position in points(window.positions, "out"):
                y[*channel, *position] = accumulators[position].to(x.spec.element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls("add", (2, 3), (1, 2), (2, 1), (1, 0, 2, 1), True), [draw((2, 3, 5, 19))]
        yield cls("mul", (2,), pads=(2, 0)), [draw((1, 2, 5))]
        yield cls("min", (35,)), [draw((1, 2, 45))]
        yield cls("max", (2,), (2,)), [draw.special((1, 3, 37))]
        yield cls("add", (2,)), [draw((1, 2, 0))]


def _unfolded(x: Tensor, window: SlidingWindow) -> Tensor:
    """The reshape only restates symbolic positions as `window` has them."""
    return x.apply(Unfold.of(window)).reshape((*x.shape[:2], *window.kernel, *window.positions))


def _countdown(graph: Graph, window: SlidingWindow) -> Tensor:
    """What each tap meets in an image that counts down to 1: the first wins, and padding loses."""
    tables, count = (
        TableMaker.over(graph, *window.reach, *window.extents),
        math.prod(window.extents),
    )
    for shape in (window.reach, window.kernel + window.positions):
        tables.require_room(*shape)
    image = (count - tables.counting(count)).reshape(window.extents)
    if tables.graph:
        return _unfolded(image.reshape((1, 1, *window.extents)), window)
    return graph.constant(window.unfolded(image)[None, None])


@operator
class MaxPool(Pool, Composite):
    """The greatest element in each window of `reduce_window`; NaN if any is NaN.

    With `indices` it also gives where that is in x, as a row-major position in the whole of x: the
    first of equal ones, or the first NaN. A window without elements gives the least value and -1.
    """

    name = "max_pool"
    elements = NUMBERS
    tolerance = EXACT
    kernel_shape: tuple[int, ...]
    strides: tuple[int, ...] = ()
    dilations: tuple[int, ...] = ()
    pads: tuple[int, ...] = ()
    ceil_mode: bool = False
    indices: bool = False

    def infer(self, operands: Specs) -> tuple[TensorSpec, ...]:
        y = self.pooled(operands[0])
        return (y, y.retyped(I64)) if self.indices else (y,)

    def reference(self, operands: Arrays) -> tuple[Array, ...]:
        (x,) = operands
        taps = list(self.taps_of(x, Element.of(x.dtype).limits[0]))
        peaks = functools.reduce(np.maximum, taps)
        if not self.indices:
            return (peaks,)
        found = np.full(peaks.shape, -1)
        places = self.taps_of(np.arange(x.size).reshape(x.shape), -1)
        for tap, place in zip(taps, places, strict=True):
            found = np.where((found < 0) & ((tap == peaks) | np.isnan(tap)), place, found)
        return peaks, found

    def decompose(self, operands: Sequence[Tensor]) -> tuple[Tensor, ...]:
        (x,) = operands
        peaks = self.combined("max", x)
        if not self.indices:
            return (peaks,)
        window, count = self.window(x.shape), math.prod(x.shape[2:])
        ranks = _countdown(x.graph, window)
        taps = _unfolded(x, window)
        spread = peaks.reshape((*x.shape[:2], *[1] * len(window.kernel), *window.positions))
        chosen = (taps.compare("eq", spread) | taps.compare("ne", taps)).where(ranks, 0)
        best = chosen.apply(Reduce("max", tuple(range(2, x.spec.rank))))
        planes = math.prod(x.shape[:2])
        ends = (TableMaker.over(x.graph, planes, count).counting(planes) + 1) * count
        place = ends.reshape((*x.shape[:2], *[1] * len(window.kernel))) - best
        return peaks, (best > 0).where(place, -1)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls((3, 2), (2, 2), (), (1, 0, 1, 1), True, True), [draw.special((2, 2, 6, 10))]
        yield cls((2,), (), (2,), (3, 0), indices=True), [draw((1, 2, 5))]
        yield cls((2,), (3,), pads=(0, 2), ceil_mode=True), [draw((1, 2, 6))]
        yield cls((2,)), [draw((0, 2, 3))]


@operator
class AvgPool(Pool, Composite):
    """The mean of the elements in each window of `reduce_window`; NaN if it has none.

    With `count_include_pad` the padding counts as zeros. What `ceil_mode` adds to it never does.
    """

    name = "avg_pool"
    kernel_shape: tuple[int, ...]
    strides: tuple[int, ...] = ()
    dilations: tuple[int, ...] = ()
    pads: tuple[int, ...] = ()
    ceil_mode: bool = False
    count_include_pad: bool = False

    def reference(self, operands: Arrays) -> Array:
        (x,) = operands
        counts = windows.counts(self.axes_of(x), with_padding=self.count_include_pad)
        return functools.reduce(np.add, self.taps_of(x)) / counts

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        (x,), window = operands, self.window(operands[0].shape)
        if all(s.is_always_full(with_padding=self.count_include_pad) for s in window.sweeps):
            divisor = window.taps
        else:
            divisor = self._counts(
                TableMaker.over(x.graph, *window.positions, *window.reach), window
            )
            if not isinstance(divisor, Tensor) and len(distinct := np.unique(divisor)) == 1:
                divisor = distinct[0]
        sums = self.combined("add", x.widened())
        divisor = divisor.cast(sums.element) if isinstance(divisor, Tensor) else divisor
        return (sums / divisor).cast(x.element)

    def _counts(self, tables: TableMaker, window: SlidingWindow) -> Table:
        """How many taps of each window count."""
        tables.require_room(*window.positions)
        counts = tables.number(1, I64)
        for sweep in window.sweeps:
            low, high = sweep.counted(with_padding=self.count_include_pad)
            starts = tables.counting(sweep.positions) * sweep.stride
            skipped = applied("maximum", -((starts - low) // sweep.dilation), 0)
            reached = applied("minimum", -((starts - high) // sweep.dilation), sweep.taps)
            counts = counts.reshape((*counts.shape, 1)) * applied("maximum", reached - skipped, 0)
        return counts

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for counted in (False, True):
            yield cls((3, 2), (2, 2), (), (1, 0, 1, 1), True, counted), [draw((2, 2, 6, 10))]
        yield cls((2,), (), (2,), (3, 0)), [draw.special((1, 2, 19))]
        yield cls((3,), (2,), pads=(1, 1), count_include_pad=True), [draw((1, 2, 7))]
        yield cls((3,), (2,), pads=(1, 1)), [draw((1, 2, 3))]
        yield cls((2,)), [draw((0, 2, 3))]


def require_power(p: int) -> None:
    if p < 1:
        raise TegulaError(f"needs a p of at least 1, but has {p}")


def powers(x: Tensor, p: int) -> Tensor:
    """|x| to the power p, in the working type."""
    wide = x.widened()
    if p == 2:
        return wide * wide
    return abs(wide) if p == 1 else abs(wide) ** p


def root(total: Tensor, p: int) -> Tensor:
    if p == 1:
        return total
    return total.op("sqrt") if p == 2 else total ** (1 / p)


# Rounding 1 / p moves a root by up to ln(root) roundoffs, which is below 30 in f32 from p = 3 on.
ROOTED = Tolerance(relative=40)


@operator
class LpPool(Pool, Composite):
    """The p-th root of the sum of |x| to the power p, over each window of `reduce_window`.

    The powers are not scaled, so they must fit the working type.
    """

    name = "lp_pool"
    tolerance = ROOTED
    kernel_shape: tuple[int, ...]
    strides: tuple[int, ...] = ()
    dilations: tuple[int, ...] = ()
    pads: tuple[int, ...] = ()
    ceil_mode: bool = False
    p: int = 2

    def infer(self, operands: Specs) -> TensorSpec:
        require_power(self.p)
        return self.pooled(operands[0])

    def reference(self, operands: Arrays) -> Array:
        return functools.reduce(np.add, self.taps_of(np.abs(operands[0]) ** self.p)) ** (1 / self.p)

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        (x,) = operands
        return root(self.combined("add", powers(x, self.p)), self.p).cast(x.element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls((3, 2), (2, 2), (), (1, 0, 1, 1), True), [draw((2, 2, 6, 10))]
        yield cls((2,), dilations=(3,), p=3), [draw((1, 2, 19))]
        yield cls((2,), p=1), [draw.special((1, 2, 19))]
        yield cls((2,)), [draw((0, 2, 3))]


@operator
class MaxUnpool(DataMovement, Composite):
    """Zeros of the result's shape, with the elements of x at the places that the indices name.

    The indices have the shape of x, and are row-major positions as `max_pool` gives them. Repeated,
    negative and invalid ones are as for `scatter`.
    """

    name = "max_unpool"
    operands = ("x", "indices")
    elements = NUMBERS
    typed_operand = 0
    shape: Shape

    def infer(self, operands: Specs) -> TensorSpec:
        x, indices = operands
        if indices != x.retyped(I64):
            raise TegulaError(f"needs indices of {x.retyped(I64)}, but has {indices}")
        require_each("sizes", self.shape, x.rank, least=0)
        return x.reshaped(self.shape)

    def index_limits(self, operands: Specs) -> dict[int, int]:
        return {1: math.prod(self.shape)}

    def reference(self, operands: Arrays) -> Array:
        (x, indices), y = operands, np.zeros(self.shape, operands[0].dtype)
        checked(indices, y.size)
        y.put(indices, x)
        return y

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        x, indices = (operand.reshape((operand.spec.count,)) for operand in operands)
        flat = zeros(x, (math.prod(self.shape),))
        return flat.op("scatter", indices, x, axis=0).reshape(self.shape)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls((1, 2, 19)), [draw.special((1, 2, 9)), draw.rng.integers(-38, 38, (1, 2, 9))]
        yield cls((1, 1, 2)), [draw((1, 1, 0)), np.zeros((1, 1, 0), np.int64)]
