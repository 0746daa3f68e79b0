"""Reshape, Expand, Slice, Pad and Range by numbers that only a run gives."""

import functools
import math
import operator
from collections.abc import Sequence

from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.operators.creation import counting
from ....dialects.ccuo.operators.rearranging import sliced
from ....dialects.ccuo.operators.shape import Concat
from ....dialects.ccuo.size_arithmetic import greatest
from ....support.maths.shapes import with_axis
from ....support.sizes import exact_quotient, is_static, require_equal
from ....support.tensors.elements import F64, I64
from ..data_sizes import Entry, bound_if_positive
from ..node import Node

_LONGEST_RANGE = 2.0**62


def _as_tensor(node: Node, entry: Entry) -> Tensor:
    return entry if isinstance(entry, Tensor) else node.graph.scalar(entry, I64)


def _nonzero(step: Tensor) -> Tensor:
    return step.op("check", step.compare("ne", 0), message="the step is 0")


def reshaped_extents(node: Node, entries: Sequence[Entry], *, copies: bool) -> list[int]:
    """A tensor among them may be -1, and with `copies` 0 for the input's own extent."""
    x, shape = node[0], list(entries)
    computed = [axis for axis, entry in enumerate(entries) if isinstance(entry, Tensor)]
    known = [entry for entry in entries if not isinstance(entry, Tensor)]
    for axis in computed:
        entry = _as_tensor(node, shape[axis])
        if copies and axis < x.spec.rank:
            # A length that a Range has used stays the same size wherever it is not 0.
            if -1 in known and (earlier := bound_if_positive(entry)) is not None and earlier > 0:
                continue
            shape[axis] = entry.compare("eq", 0).where(x.shape[axis], entry)
    if computed and -1 not in known:
        tensors = [_as_tensor(node, entry) for entry in shape]
        rest = abs(functools.reduce(operator.mul, tensors)).op("maximum", 1)
        inferred = node.graph.scalar(x.spec.count, I64) // rest
        for axis in computed:
            shape[axis] = tensors[axis].compare("eq", -1).where(inferred, tensors[axis])
    extents = list(map(node.data.extent, shape))
    only = exact_quotient(x.spec.count, math.prod(known))
    if len(computed) == 1 and -1 not in known and only is not None:
        refusal = f"cannot put the {x.spec.count} elements of {x.spec} in {extents}"
        require_equal(extents[computed[0]], only, refusal)
        extents[computed[0]] = only
    return extents


def expanded_extents(node: Node, entries: Sequence[Entry]) -> tuple[Tensor, list[int]]:
    """The input, repeated along those axes that may or may not be 1, and the shape to give it."""
    x, extents = node[0], list[int]()
    for axis, entry in enumerate(entries, start=x.spec.rank - len(entries)):
        if not isinstance(entry, Tensor) or axis < 0 or (own := x.shape[axis]) == 1:
            extents.append(node.data.extent(entry))
            continue
        extent = node.data.extent(entry.compare("eq", 1).where(own, entry))
        refusal = f"cannot repeat axis {axis} of {node[0].spec} to an extent of {extent}"
        require_equal(extent if is_static(own) else (own - 1) * (extent - own) + own, own, refusal)
        if not is_static(own):
            x = x.op("gather", counting(x, extent).op("minimum", own - 1), axis=axis)
        extents.append(x.shape[axis])
    return x, extents


def slice_by(node: Node, x: Tensor, axis: int, start: Entry, end: Entry, step: Entry) -> Tensor:
    """As `clamped_slice` says."""
    extent, is_leading = x.shape[axis], (start, step) == (0, 1)
    start, end, step = (_as_tensor(node, entry) for entry in (start, end, step))
    start, end = ((index < 0).where(index + extent, index) for index in (start, end))
    backwards = (_nonzero(step) < 0).cast(I64)
    highest = extent - backwards
    first, last = start.op("clamp", 0, highest), end.op("clamp", -backwards, highest)
    count = node.data.clamped(-((first - last) // step))
    if is_leading:
        return sliced(x, axis, 0, count)
    return x.op("gather", first + counting(x, count) * step, axis=axis)


def pad_by(node: Node, x: Tensor, axis: int, pads: Sequence[Entry], fill: Tensor | str) -> Tensor:
    """As `ccuo.pad` does, with a scalar or in another mode.

    It is a gather, since sizes for pads of either sign would make the extents long expressions.
    """
    before, after = (_as_tensor(node, entry) for entry in pads)
    extent, total = x.shape[axis], before + after + x.shape[axis]
    refusal = f"would leave a negative number of elements on axis {axis} of {x.spec}"
    total = total.op("check", total >= 0, message=refusal)
    first = (-before).op("maximum", 0)
    last = after.op("minimum", 0) + extent - first - 1  # Of those that are kept, from the first.
    offset = counting(x, node.data.extent(total)) - before.op("maximum", 0)
    if isinstance(fill, Tensor):
        border = fill.broadcast(with_axis(x.shape, axis, 1))
        index = ((offset >= 0) & (offset <= last)).where(first + offset, extent)
        return x.graph.apply(Concat(axis), x, border).op("gather", index, axis=axis)
    refusal = f"has no element on axis {axis} of {x.spec} for the mode {fill}"
    last = last.op("check", (last >= 0) | total.compare("eq", 0), message=refusal)
    if fill == "reflect":
        offset = abs((offset + last) % (2 * last).op("maximum", 1) - last)
    else:
        offset = offset % (last + 1) if fill == "wrap" else offset.op("clamp", 0, last)
    return x.op("gather", first + offset, axis=axis)


def range_length(node: Node, start: Tensor, limit: Tensor, step: Tensor) -> int:
    """Of scalars."""
    if not start.element.is_float:
        first, end, stride = (node.entries(position)[0] for position in range(3))
        if (first, stride) == (0, 1):
            return node.data.clamped(end) if isinstance(end, Tensor) else greatest(end, 0)
        span = _as_tensor(node, first) - _as_tensor(node, end)
        return node.data.clamped(-(span // _nonzero(_as_tensor(node, stride))))
    count = ((limit.cast(F64) - start.cast(F64)) / _nonzero(step).cast(F64)).op("ceil")
    count = count.op("check", count < _LONGEST_RANGE, message="there is no end to the range")
    return node.data.clamped(count.op("maximum", 0).cast(I64))
