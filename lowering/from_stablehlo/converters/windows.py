"""`reduce_window` and `select_and_scatter`."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ....dialects.ccuo.graph import Tensor
from ....support.errors import TegulaError
from ....support.maths.shapes import inverse_permutation
from ....support.sizes import at_most, larger, require_at_most
from ....support.tensors.elements import Shape
from ..node import HloNode, Tensors, are_equal, converts, require_same
from .indexing import scattered
from .reductions import by_body, combined, combiner_of, inputs_and_inits, is_identity, reduced_last
from .shapes import cut, flipped, iota, is_one, padded


class _Sweep(NamedTuple):
    """How the windows move along one axis, whose elements are first put `spread` apart."""

    taps: int
    stride: int
    dilation: int
    spread: int
    low: int
    high: int

    @property
    def reach(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    @property
    def is_trivial(self) -> bool:
        return are_equal(self, (1, 1, self.dilation, 1, 0, 0))

    def positions(self, extent: int) -> int:
        length = larger((extent - 1) * self.spread + 1, 0) + self.low + self.high
        return larger((length - self.reach) // self.stride + 1, 0)


def _sweeps(steps: Sequence[Sequence[int]], padding: Sequence[Sequence[int]]) -> list[_Sweep]:
    """From a list for each of the first fields, and a pair of widths for each axis."""
    for step in (step for each in steps for step in each):
        require_at_most(1, step, "the sizes, strides and dilations of windows must be at least 1")
    if any(len(widths) != 2 for widths in padding):
        raise TegulaError("its padding needs two widths for each axis")
    return [_Sweep(*axis, *widths) for *axis, widths in zip(*steps, padding, strict=True)]


def _stated_sweeps(node: HloNode, rank: int) -> list[_Sweep]:
    names = "window_dimensions", "window_strides", "window_dilations", "base_dilations"
    steps = [node.per_axis(name, rank, 1) for name in names]
    return _sweeps(steps, node.per_axis("padding", rank, (0, 0)))


def _result_shape(x: Tensor, sweeps: Sequence[_Sweep]) -> Shape:
    return tuple(sweep.positions(n) for sweep, n in zip(sweeps, x.shape, strict=True))


def _filled(x: Tensor, fill: Tensor | float, sweeps: Sequence[_Sweep]) -> Tensor:
    low, high = [sweep.low for sweep in sweeps], [sweep.high for sweep in sweeps]
    return padded(x, fill, low, high, [sweep.spread - 1 for sweep in sweeps])


def _windows(x: Tensor, fill: Tensor | float, sweeps: Sequence[_Sweep]) -> Tensor:
    """With the elements of each along a new last axis, in row-major order."""
    shape = _result_shape(x, sweeps)
    x = _filled(x, fill, sweeps)
    x = x.reshape((*x.shape, 1))
    for axis, sweep in enumerate(sweeps):
        if not sweep.is_trivial:
            x = x.op("sliding_windows", axis=axis, size=sweep.reach, step=sweep.stride)
            x = cut(x, axis, 0, sweep.taps, sweep.dilation)
            x = x.transpose([*(n for n in range(x.spec.rank) if n != axis), axis])
            x = x.reshape((*x.shape[:-2], x.shape[-2] * sweep.taps))
    return x.reshape((*shape, x.shape[-1]))


def _pooled(x: Tensor, combiner: str, sweeps: Sequence[_Sweep]) -> Tensor:
    """The padding takes no part. The first and last axes without a window are N and C."""
    moving = [axis for axis, sweep in enumerate(sweeps) if not sweep.is_trivial]
    resting = [axis for axis in range(len(sweeps)) if axis not in moving]
    if not moving:
        return x
    x = x.transpose(order := resting + moving)
    outer, own = x.shape[: len(resting)], [sweeps[axis] for axis in moving]
    y = x.reshape((math.prod(outer[:-1]), math.prod(outer[-1:]), *x.shape[len(outer) :])).op(
        "reduce_window",
        combiner=combiner,
        kernel_shape=tuple(sweep.taps for sweep in own),
        strides=tuple(sweep.stride for sweep in own),
        dilations=tuple(sweep.dilation for sweep in own),
        pads=(*(sweep.low for sweep in own), *(sweep.high for sweep in own)),
    )
    return y.reshape(outer + y.shape[2:]).transpose(inverse_permutation(order))


def _scan(x: Tensor, combiner: str, sweeps: Sequence[_Sweep]) -> Tensor | None:
    """If each window holds all the elements up to its own, or from it on, as for JAX's `cumsum`."""
    moving = [axis for axis, sweep in enumerate(sweeps) if not sweep.is_trivial]
    if len(moving) != 1:
        return None
    n = x.shape[axis := moving[0]]
    if are_equal(sweeps[axis], (n, 1, 1, 1, n - 1, 0)):
        return x.op("scan", combiner=combiner, axis=axis)
    if are_equal(sweeps[axis], (n, 1, 1, 1, 0, n - 1)):
        return flipped(flipped(x, [axis]).op("scan", combiner=combiner, axis=axis), [axis])
    return None


@converts("reduce_window")
def reduce_window(node: HloNode, *operands: Tensor) -> Tensors:
    return _reduced(node, operands, _stated_sweeps(node, operands[0].spec.rank))


@converts("@stablehlo.dynamic_reduce_window")
def dynamic_reduce_window(node: HloNode, *operands: Tensor) -> Tensors:
    rank = operands[0].spec.rank if len(operands) >= 7 else -1
    if [x.shape for x in operands[-5:]] != [*[(rank,)] * 4, (rank, 2)]:
        raise TegulaError("it needs inputs, initial values, and five lists for the windows")
    tensors, (taps, strides, spreads, dilations, padding) = operands[:-5], list(operands[-5:])
    widths = node.sizes(padding.reshape((2 * rank,)))
    steps = list(map(node.sizes, (taps, strides, dilations, spreads)))
    return _reduced(
        node, tensors, _sweeps(steps, list(zip(widths[::2], widths[1::2], strict=True)))
    )


def _reduced(node: HloNode, operands: Tensors, sweeps: Sequence[_Sweep]) -> Tensors:
    inputs, inits = inputs_and_inits(operands, body := node.op.regions[0])
    (x, *_), (init, *_) = inputs, inits
    shape = _result_shape(x, sweeps)
    if any(at_most(extent, 0) for extent in shape):
        return [each.broadcast(shape) for each in inits]
    if not (combiner := combiner_of(body)):
        windows = [_windows(*pair, sweeps) for pair in zip(inputs, inits, strict=True)]
        return reduced_last(windows, inits, by_body(node, body))
    is_plain = all(is_one(x.spread) and at_most(0, x.low) and at_most(0, x.high) for x in sweeps)
    if not (is_plain and is_identity(init, combiner)):
        x = _filled(x, init, sweeps)
        sweeps = [_Sweep(sweep.taps, sweep.stride, sweep.dilation, 1, 0, 0) for sweep in sweeps]

    def reduce(x: Tensor) -> Tensor:
        return _scan(x, combiner, sweeps) or _pooled(x, combiner, sweeps)

    return [combined(x, init, combiner, reduce)]


@converts("select_and_scatter")
def select_and_scatter(node: HloNode, x: Tensor, source: Tensor, init: Tensor) -> Tensor:
    """Each window's element of `source` goes to the element of x that it selects, never padding."""
    select, scatter = node.op.regions
    sweeps = _stated_sweeps(node, x.spec.rank)
    require_same(source.shape, _result_shape(x, sweeps), "the source and the windows")
    if any(at_most(extent, 0) for extent in source.shape):
        return init.broadcast(x.shape)

    def choose(firsts: Tensors, seconds: Tensors) -> Tensors:
        (a, a_at), (b, b_at) = firsts, seconds
        (stays,) = node.map(select, [a, b])
        stays = (a_at >= 0) & (stays | (b_at < 0))
        return [stays.where(a, b), stays.where(a_at, b_at)]

    positions = iota(node.graph, (x.spec.count,), 0).reshape(x.shape)
    _, chosen = reduced_last(
        [_windows(x, 0, sweeps), _windows(positions, -1, sweeps)], None, choose
    )
    rows = chosen.reshape((source.spec.count,))
    start, updates = init.broadcast((x.spec.count,)), source.reshape(rows.shape)
    (result,) = scattered(node, scatter, [start], rows, rows >= 0, [updates])
    return result.reshape(x.shape)
