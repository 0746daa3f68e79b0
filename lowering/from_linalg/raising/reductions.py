"""Accumulations over loops: matrix products, convolutions, pooling and plain reductions."""

from typing import NamedTuple

from ....dialects.ccuo.operators.convolution import Conv
from ....dialects.ccuo.operators.linear import Matmul
from ....support.maths.affine import Affine
from .terms import Axes, NoOperator, Term, count, extent_of, term_of


class _Window(NamedTuple):
    """An axis that is indexed by `stride * position + dilation * tap`."""

    axis: Affine
    position: Affine
    stride: int
    tap: Affine
    dilation: int


def _windows(x: Term, kept: Axes) -> list[_Window]:
    windows: list[_Window] = []
    for axis in (axis for axis in x.axes if len(axis.terms) > 1):
        parts = [(Affine.of(atom), coefficient) for atom, coefficient in axis.terms.items()]
        position, tap = sorted(parts, key=lambda part: part[0] not in kept)
        if position[0] not in kept or tap[0] in kept:
            raise NoOperator("one of its indices is a sum of loops, but no sliding window")
        windows.append(_Window(axis, *position, *tap))
    return windows


def _geometry(windows: list[_Window]) -> dict[str, tuple[int, ...]]:
    return {
        "strides": tuple(window.stride for window in windows),
        "dilations": tuple(window.dilation for window in windows),
    }


def reduced(x: Term, combiner: str, kept: Axes, dropped: Axes) -> Term:
    """`x` combined over the loops `dropped`."""
    if x.is_outer:
        raise NoOperator("it reduces a tensor that is far larger than its operands")
    own = [axis for axis in x.axes if axis in kept]
    if not (windows := _windows(x, kept)):
        axes = [*x.axes, *(axis for axis in dropped if axis not in x.axes)]
        positions = [n for n, axis in enumerate(axes) if axis in dropped]
        return Term(x.over(axes).reduce(combiner, positions), own)
    if set(dropped) != {window.tap for window in windows}:
        raise NoOperator("it reduces over more than its sliding windows")
    first = x.axes.index(windows[0].axis)
    # What follows the windows is the channels, so that no layout is transposed more than it must.
    channels = [axis for axis in x.axes[first:] if axis in kept] or own[-1:]
    batch = [axis for axis in own if axis not in channels]
    image = x.grouped(batch, channels, *([window.axis] for window in windows))
    taps = tuple(extent_of(window.tap) for window in windows)
    pooled = image.op("reduce_window", combiner=combiner, kernel_shape=taps, **_geometry(windows))
    return term_of(pooled, [*batch, *channels, *(window.position for window in windows)])


def is_contraction(x: Term, y: Term, dropped: Axes) -> bool:
    """Whether the sum of `x * y` uses elements more than once, and each loop runs through both."""
    loops = [{Affine.of(var) for axis in z.axes for var in axis.variables()} for z in (x, y)]
    return loops[0] != loops[1] and set(dropped) <= loops[0] & loops[1]


def contracted(x: Term, y: Term, kept: Axes) -> Term:
    """The sum of `x * y` over the loops that are not `kept`, in the type that `matmul` gives."""
    if x.is_outer or y.is_outer:
        raise NoOperator("a factor of its product is far larger than its operands")
    last = next((axis for axis in reversed(kept) if (axis in x.axes) != (axis in y.axes)), None)
    is_vector = all(axis in x.axes for axis in y.axes)
    if _windows(y, kept) or (not _windows(x, kept) and last in x.axes and not is_vector):
        x, y = y, x
    batch = [axis for axis in kept if axis in x.axes and axis in y.axes]
    rows = [axis for axis in kept if axis in x.axes and axis not in batch]
    columns = [axis for axis in kept if axis in y.axes and axis not in batch]
    depth = [axis for axis in x.axes if axis in y.axes and axis not in kept]
    if not (windows := _windows(x, kept)):
        each = [[axis] for axis in batch]
        a, b = x.grouped(*each, rows, depth), y.grouped(*each, depth, columns)
        return term_of(a.graph.apply(Matmul(), a, b), [*batch, *rows, *columns])
    positions = [window.position for window in windows]
    if set(positions) & set(y.axes):
        raise NoOperator("its filter differs from one window to the next")
    image = x.grouped(rows, [*batch, *depth], *([window.axis] for window in windows))
    filters = y.grouped([*batch, *columns], depth, *([window.tap] for window in windows))
    result = image.graph.apply(
        Conv(groups=count(batch), bfp16=False, **_geometry(windows)), image, filters
    )
    return term_of(result, [*rows, *batch, *columns, *positions])
