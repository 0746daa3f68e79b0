"""What operators on images become when their channels are stored last, whole or in blocks."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias, TypeVar

import numpy as np

from ...dialects.ccuo.contract import Contract, Layout, Specs
from ...dialects.ccuo.folding import known_array
from ...dialects.ccuo.graph import Tensor
from ...dialects.ccuo.operators.borders import Pad
from ...dialects.ccuo.operators.channel_views import MergeChannels, SplitChannels
from ...dialects.ccuo.operators.convolution import Conv, DepthwiseConv
from ...dialects.ccuo.operators.indexing import Gather
from ...dialects.ccuo.operators.layouts import BLOCKED, CHANNELS_LAST, PLAIN, TransData
from ...dialects.ccuo.operators.linear import Matmul, accumulator_for
from ...dialects.ccuo.operators.patches import SlidingWindows
from ...dialects.ccuo.operators.pooling import ReduceWindow
from ...dialects.ccuo.operators.reductions import Reduce
from ...dialects.ccuo.operators.shape import Concat, Reshape, Slice, Transpose
from ...dialects.ccuo.operators.winograd import WinogradConv
from ...dialects.ccuo.windows import SlidingWindow, Sweep
from ...dialects.tile.scalars import identity
from ...support.maths.shapes import with_axis
from ...support.sizes import is_static, larger
from ...support.tensors.elements import Element, Shape, TensorSpec

T = TypeVar("T")
Tensors: TypeAlias = Sequence[Tensor]

_LEAST_CHANNELS = 16  # That fill a vector.


@dataclass(frozen=True)
class ChannelLayout:
    """NHWC, or with a `block` NC1HWC0. Channels that the block does not divide are one block."""

    block: int = 0
    thin: int = 1
    """Groups of up to this many filters would each fill only a part of a vector."""
    word: int = 1
    """A convolution of bytes takes a multiple of so many channels, as a dot product does."""

    def lanes(self, channels: int) -> int:
        return self.block if self.block and channels % self.block == 0 else channels

    def spread(self, per_axis: Sequence[T], blocks: T) -> tuple[T, ...]:
        """From a value for each plain axis to one for each stored one."""
        batch, channels, *image = per_axis
        return (batch, blocks, *image, channels) if self.block else (batch, *image, channels)

    def shape(self, plain: Shape) -> Shape:
        lanes = self.lanes(plain[1])
        return self.spread(with_axis(plain, 1, lanes), plain[1] // lanes)

    def axis(self, plain: int, rank: int) -> int:
        return self.spread(range(rank), -1).index(plain)

    def _conversion(self, source: str, target: str, plain: Shape) -> TransData:
        block = {"block": self.lanes(plain[1])} if self.block else {}
        return TransData(source, target, **block, plain=plain if source == BLOCKED else ())

    def into(self, x: Tensor) -> Tensor:
        if is_the_same_in_all(x.shape):
            return x.reshape(self.shape(x.shape))
        return x.apply(self._conversion(PLAIN, BLOCKED if self.block else CHANNELS_LAST, x.shape))

    def out_of(self, x: Tensor, plain: Shape) -> Tensor:
        if is_the_same_in_all(plain):
            return x.reshape(plain)
        return x.apply(self._conversion(BLOCKED if self.block else CHANNELS_LAST, PLAIN, plain))

    def whole_channels(self, x: Tensor) -> Tensor:
        """A view of a stored tensor in NHWC."""
        if not self.block:
            return x
        last = x.spec.rank - 1
        return x.transpose((0, *range(2, last), 1, last)).reshape(
            (x.shape[0], *x.shape[2:last], -1)
        )

    def in_blocks(self, x: Tensor) -> Tensor:
        """The inverse of `whole_channels`."""
        if not self.block:
            return x
        rank = x.spec.rank
        split = x.reshape((*x.shape[:-1], -1, self.lanes(x.shape[-1])))
        return split.transpose((0, rank - 1, *range(1, rank - 1), rank))


def is_the_same_in_all(plain: Shape) -> bool:
    return plain[1] == 1 or math.prod(plain[2:]) == 1


@dataclass(frozen=True)
class StoredForm:
    """`write` is given the operands at the positions `stored` so, and gives its result so."""

    stored: Sequence[int]
    write: Callable[[Tensors], Tensor]
    gives_plain: bool = False


def form_of(contract: Contract, operands: Specs, storage: ChannelLayout) -> StoredForm | None:
    """None for an operator that needs the plain layout."""
    result, *others = contract.results(operands)
    if others or not operands or (x := operands[0]).rank < 3:
        return None
    if not all(each.count and each.element in TransData.elements for each in (*operands, result)):
        return None
    rank, everything = x.rank, range(len(operands))

    def using(other: Contract, stored: Sequence[int] = (0,)) -> StoredForm:
        return StoredForm(stored, lambda tensors: tensors[0].graph.apply(other, *tensors))

    keeps_blocks = not storage.block or result.shape[1:2] == x.shape[1:2]
    match contract:
        case Conv() if has_few_filters(contract, operands[1], storage):
            window = contract.window(x.shape, operands[1].shape)
            return StoredForm([0], lambda t: _dotted(t[0], t[1], window, storage))
        case Conv(groups=groups) if groups == 1 or operands[1].shape[1] != 1:
            window = contract.window(x.shape, operands[1].shape)
            multiplied = partial(_convolved, product=Matmul(contract.bfp16))
            write = _weighted if is_thin(operands[1], groups, storage) else multiplied
            return StoredForm([0], lambda t: write(t[0], t[1], window, groups, storage))
        case Conv() | DepthwiseConv() if keeps_blocks:
            window = contract.window(x.shape, operands[1].shape)
            return StoredForm([0], lambda t: _weighted(t[0], t[1], window, x.shape[1], storage))
        case WinogradConv(channels_last=False) if not storage.block:
            return using(replace(contract, channels_last=True))
        case ReduceWindow(combiner) if _has_float_identity(combiner, x.element):
            window, fill = contract.window(x.shape), identity(combiner, x.element)
            return StoredForm(
                [0],
                lambda t: _combined(_taps(t[0], window, fill, storage), window.kernel, combiner),
            )
        case Reduce(combiner, axes) if axes == tuple(range(2, rank)):
            over = Reduce(combiner, tuple(storage.axis(axis, rank) for axis in axes))
            return StoredForm(
                [0], lambda t: t[0].apply(over).reshape(result.shape), gives_plain=True
            )
        case Transpose(order) if order == (0, *range(2, rank), 1):
            return StoredForm([0], lambda t: storage.whole_channels(t[0]), gives_plain=True)
        case Transpose(order) if order[:2] == (0, 1):
            axes = (storage.axis(axis, rank) for axis in order)
            return using(Transpose(storage.spread(tuple(axes), 1)))
        case SlidingWindows(axis) if axis > 1:
            return using(replace(contract, axis=storage.axis(axis, rank)))
        case SplitChannels(parts) if not storage.block:
            return StoredForm([0], lambda t: _parts_first(t[0], parts))
        case MergeChannels() if not storage.block:
            order, shape = (0, *range(2, rank - 1), 1, rank - 1), storage.shape(result.shape)
            return StoredForm([0], lambda t: t[0].transpose(order).reshape(shape))
        case Reshape(shape) if len(shape) > 2 and shape[:2] == x.shape[:2]:
            return using(Reshape(storage.shape(shape)))
        case Concat(1) if storage.block:
            fits = all(each.shape[1] % storage.block == 0 for each in operands)
            return using(contract, everything) if fits else None
        case Concat(axis):
            return using(Concat(storage.axis(axis, rank)), everything)
        case Gather(axis) if axis > 1 and operands[1].rank == 1:
            return using(Gather(storage.axis(axis, rank)))
        case Slice(shape, starts, steps) if keeps_blocks and steps[1] == 1:
            return using(
                Slice(storage.shape(shape), storage.spread(starts, 0), storage.spread(steps, 1))
            )
        case Pad(before, after) if not (storage.block and (before[1] or after[1])):
            return using(
                replace(contract, before=storage.spread(before, 0), after=storage.spread(after, 0))
            )
        case _ if contract.layout == Layout.ANY and {x.shape for x in operands} == {result.shape}:
            return using(contract, everything)
        case _:
            return None


def has_few_filters(conv: Contract, w: TensorSpec, storage: ChannelLayout) -> bool:
    """Whether its vectors should run along its channels instead."""
    is_dense = isinstance(conv, Conv) and conv.groups == 1 and w.is_static and w.element.is_float
    return is_dense and 2 * w.shape[0] <= storage.thin and w.shape[1] >= _LEAST_CHANNELS


def is_thin(w: TensorSpec, groups: int, storage: ChannelLayout) -> bool:
    """Whether several groups should share a vector. Integers gain more from dot products."""
    if groups == 1 or storage.block or not (w.element.is_float and w.is_static):
        return False
    return w.shape[1] <= w.shape[0] // groups <= storage.thin


def _has_float_identity(combiner: str, element: Element) -> bool:
    """The value of a `pad` is a float, which need not hold the limits of a wide integer."""
    is_short = element.is_integer and element.bits <= 16
    return element.is_float or is_short or combiner in ("add", "mul")


def _in_whole_words(x: Tensor, w: Tensor, word: int) -> tuple[Tensor, Tensor]:
    """With further channels of zeros, if a row of a window of bytes would end within a word."""
    if x.element.size > 1 or not w.spec.is_static or w.shape[1] * w.shape[-1] % word == 0:
        return x, w
    none, short = (0,) * x.spec.rank, -w.shape[1] % word
    x, after = x.apply(Pad(none, (*none[1:], short))), with_axis(none, 1, short)
    if (known := known_array(w.value)) is not None:  # A pad that grows a weight is not folded.
        return x, w.graph.constant(np.pad(known, list(zip(none, after, strict=True))))
    return x, w.apply(Pad(none, after))


def _parts_first(x: Tensor, parts: int) -> Tensor:
    rank = x.spec.rank
    split = x.reshape((*x.shape[:-1], parts, x.shape[-1] // parts))
    return split.transpose((0, rank - 1, *range(1, rank - 1), rank))


def _padding_after(sweep: Sweep) -> int:
    """As much as the windows reach into. If that varies with a size, the most that they can."""
    if is_static(sweep.extent):
        return sweep.reach - sweep.before - sweep.extent
    most = sweep.after + (sweep.stride - 1 if sweep.ceil else 0)
    least = sweep.span - 1 - sweep.before  # So that windows can be taken of an empty axis.
    return larger(most, least) if sweep.before or most else 0


def _padded(x: Tensor, window: SlidingWindow, fill: float, storage: ChannelLayout) -> Tensor:
    sides = [(sweep.before, _padding_after(sweep)) for sweep in window.sweeps]
    before, after = (storage.spread((0, 0, *side), 0) for side in zip(*sides, strict=True))
    return x.apply(Pad(before, after, value=float(fill))) if any(before + after) else x


def _windows(x: Tensor, window: SlidingWindow) -> Tensor:
    """A view of padded [..., *image, C] as [..., *positions, *kernel, C]."""
    first, count = x.spec.rank - 1 - len(window.sweeps), len(window.sweeps)
    for number, sweep in enumerate(window.sweeps):
        axis = first + 2 * number
        if sweep.span == sweep.stride == 1:
            x = x.reshape((*x.shape[:axis], 1, *x.shape[axis:]))
        else:
            x = x.apply(SlidingWindows(axis, sweep.span, sweep.stride))
        shape = (*x.shape[:axis], sweep.taps, sweep.positions, *x.shape[axis + 2 :])
        if shape != x.shape:
            steps = with_axis((1,) * len(shape), axis, sweep.dilation)
            x = x.apply(Slice(shape, (0,) * len(shape), steps))
    taps = range(first, first + 2 * count, 2)
    return x.transpose((*range(first), *(axis + 1 for axis in taps), *taps, x.spec.rank - 1))


def _convolved(
    x: Tensor,
    w: Tensor,
    window: SlidingWindow,
    groups: int,
    storage: ChannelLayout,
    product: Matmul,
) -> Tensor:
    """A matmul whose first operand is a view of the windows, with a row for each position."""
    if groups == 1 and not storage.block:
        x, w = _in_whole_words(x, w, storage.word)
    windows = _windows(storage.whole_channels(_padded(x, window, 0, storage)), window)
    rows, (filters, channels) = x.shape[0] * math.prod(window.positions), w.shape[:2]
    batch = (groups,) if groups > 1 else ()
    a = windows.reshape((rows, window.taps, groups, channels)).transpose((2, 0, 1, 3))
    b = w.reshape((groups, filters // groups, channels, window.taps)).transpose((0, 3, 2, 1))
    a, b = a.reshape((*batch, rows, -1)), b.reshape((*batch, -1, filters // groups))
    sums = x.graph.apply(product, a, b)
    sums = sums.transpose((1, 0, 2)) if batch else sums
    return storage.in_blocks(sums.reshape((x.shape[0], *window.positions, filters)))


def _dotted(x: Tensor, w: Tensor, window: SlidingWindow, storage: ChannelLayout) -> Tensor:
    """A dot product for each position and filter, along the runs of memory in its window."""
    windows = _windows(storage.whole_channels(_padded(x, window, 0, storage)), window)
    element, first = accumulator_for(x.element), w.spec.rank - 1
    w = w.transpose((0, *range(2, w.spec.rank), 1))
    runs = (*w.shape[1:-2], math.prod(w.shape[-2:])) if window.dilations[-1] == 1 else w.shape[1:]
    windows = windows.reshape((*windows.shape[:first], 1, *runs))
    products = windows.cast(element) * w.reshape((w.shape[0], *runs)).cast(element)
    sums = products.apply(Reduce("add", tuple(range(first + 1, products.spec.rank))))
    return storage.in_blocks(sums)


def _taps(x: Tensor, window: SlidingWindow, fill: float, storage: ChannelLayout) -> Tensor:
    return _windows(_padded(x, window, fill, storage), window)


def _combined(taps: Tensor, kernel: Shape, combiner: str) -> Tensor:
    channels = taps.spec.rank - 1
    return taps.apply(Reduce(combiner, tuple(range(channels - len(kernel), channels))))


def _weighted(
    x: Tensor, w: Tensor, window: SlidingWindow, groups: int, storage: ChannelLayout
) -> Tensor:
    """A convolution as a sum over its windows, with the filters of all groups side by side.

    The channels of a group, if it has several, are one more axis of taps. It is before the last,
    along which neighbouring windows share their loads.
    """
    element, taps = accumulator_for(x.element), _taps(x, window, 0, storage)
    *outer, last = range(taps.spec.rank - 1)
    channels = storage.whole_channels(x).shape[-1] // groups
    filters, kernel = w.spec.count // (groups * channels * window.taps), window.kernel
    if channels != 1:
        split = taps.reshape((*taps.shape[:-1], groups, channels))
        taps = split.transpose((*outer, last + 2, last, last + 1))
        w = w.reshape((groups * filters, channels, -1, kernel[-1])).transpose((0, 2, 1, 3))
        kernel = (*kernel[:-1], channels, kernel[-1])
    if filters != 1:
        repeated = taps.reshape((*taps.shape, 1)).broadcast((*taps.shape, filters))
        taps = repeated.reshape((*taps.shape[:-1], taps.shape[-1] * filters))
    lanes = taps.shape[-1]
    weights = w.reshape((-1, lanes, math.prod(kernel))).transpose((0, 2, 1))
    weights = weights.reshape((-1, *[1] * len(window.sweeps), *kernel, lanes))
    if not element.is_float:  # Widened at each use, they are seen to fit a faster multiplication.
        weights = weights.broadcast(taps.shape)
    return _combined(taps.cast(element) * weights.cast(element), kernel, "add")
