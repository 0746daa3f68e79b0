"""Operators that rearrange elements by their shapes alone."""

import math
from collections.abc import Sequence

from torch import fx

from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.operators import rearranging
from ....dialects.ccuo.size_arithmetic import ENDLESS, greatest, least
from ....support.errors import TegulaError
from ....support.maths.shapes import ceil_div
from ....support.sizes import at_most, is_static, require_equal
from ....support.tensors.elements import BOOL, I64
from ...importing import clamped_slice
from ..arithmetic import are_equal
from ..call import Call, Tensors, along, converts

_PADDINGS = {"reflection": "reflect", "replication": "edge"}


def sliced(x: Tensor, axis: int, start: int, count: int, step: int = 1) -> Tensor:
    return rearranging.sliced(
        x, axis, start if count else 0, count, 1 if at_most(count, 1) else step
    )


def from_front(index: int, extent: int) -> int:
    return index + extent if index < 0 else index


def span_of(
    extent: int, start: int | None, end: int | None, step: int, expected: int
) -> tuple[int, int]:
    """The first index and the length of `[start:end:step]`, which PyTorch has as `expected`."""
    start, end = start or 0, ENDLESS if end is None else end
    first, count = clamped_slice(extent, start, end, step)
    if count == expected or not is_static(step):
        return first, count
    # PyTorch has assumed where it clamps. These comparisons add guards that say the same.
    first = max(from_front(start, extent), 0)
    last = extent if at_most(ENDLESS, end) else min(from_front(end, extent), extent)
    return first, ceil_div(max(last - first, 0), step)


def joined(parts: Sequence[Tensor], axis: int) -> Tensor:
    first, *others = [part for part in parts if part.shape[axis]] or parts[:1]
    return first.op("concat", *others, axis=axis) if others else first


def moved(x: Tensor, axes: Sequence[int], to: int) -> Tensor:
    """With these axes side by side from position `to` on."""
    others = [axis for axis in range(x.spec.rank) if axis not in axes]
    return x.transpose([*others[:to], *axes, *others[to:]])


@converts("view", "_unsafe_view", "unsqueeze")
def reshape(call: Call, x: Tensor, *_: object) -> Tensor:
    return x.reshape(call.shape)


@converts("squeeze", "squeeze.dim", "squeeze.dims")
def squeeze(call: Call, x: Tensor, dims: int | Sequence[int] | None = None) -> Tensor:
    listed = range(x.spec.rank) if dims is None else [dims] if isinstance(dims, int) else dims
    if x.shape and sum(are_equal(x.shape[n], 1) for n in listed) != x.spec.rank - len(call.shape):
        raise TegulaError(f"the rank of its result depends on the sizes in {x.spec}")
    return x.reshape(call.shape)


@converts("as_strided")
def as_strided(call: Call, x: Tensor, *_: object) -> Tensor:
    """PyTorch uses it to give axes of extent 1 other strides, which moves no element."""
    before, after = (_addressing(node) for node in (call.node.all_input_nodes[0], call.node))
    if before != after:
        raise TegulaError("it depends on where elements are in memory")
    return x.reshape(call.shape)


def _addressing(node: fx.Node) -> list[str]:
    """As text, since comparing symbolic sizes would specialise on them."""
    example = node.meta["val"]
    axes = (f"{n} by {step}" for n, step in zip(example.shape, example.stride(), strict=True))
    return [str(example.storage_offset()), *(x for x in axes if not x.startswith("1 by"))]


@converts("expand")
def expand(call: Call, x: Tensor, *_: object) -> Tensor:
    return x.broadcast(call.shape)


@converts("permute")
def permute(call: Call, x: Tensor, dims: Sequence[int]) -> Tensor:
    return x.transpose(dim % x.spec.rank for dim in dims)


@converts("slice.Tensor")
def slice_of(
    call: Call, x: Tensor, dim: int, start: int | None, end: int | None, step: int
) -> Tensor:
    return sliced(*along(x, dim), *span_of(x.shape[dim], start, end, step, call.shape[dim]), step)


@converts("select.int")
def select(call: Call, x: Tensor, dim: int, index: int) -> Tensor:
    return sliced(*along(x, dim), from_front(index, x.shape[dim]), 1)


@converts("split_with_sizes")
def split(call: Call, x: Tensor, sizes: Sequence[int], dim: int) -> Tensors:
    ends = [sum(sizes[: n + 1]) for n in range(len(sizes))]
    require_equal(
        sum(sizes), x.shape[dim], f"parts of {list(sizes)} must fill axis {dim} of {x.spec}"
    )
    return [sliced(*along(x, dim), end - n, n) for n, end in zip(sizes, ends, strict=True)]


@converts("cat")
def cat(call: Call, parts: Sequence[Tensor], dim: int) -> Tensor:
    """A vector without elements may be joined to anything."""
    kept = [call.typed(part) for part in parts if part.shape != (0,)]
    return joined(kept, dim % len(call.shape)) if kept else parts[0]


@converts("repeat")
def repeat(call: Call, x: Tensor, repeats: Sequence[int]) -> Tensor:
    return x.reshape((1,) * (len(repeats) - x.spec.rank) + x.shape).op("tile", repeats=[*repeats])


@converts("flip")
def flip(call: Call, x: Tensor, dims: Sequence[int]) -> Tensor:
    return x.op("flip", axes=sorted(dim % x.spec.rank for dim in dims)) if x.shape else x


@converts("tril", "triu")
def triangle(call: Call, x: Tensor, diagonal: int) -> Tensor:
    return x.op("trilu", call.typed(diagonal, I64), upper=call.name == "triu")


@converts("diagonal")
def diagonal(call: Call, x: Tensor, offset: int, rows: int, columns: int) -> Tensor:
    last, height, width = x.spec.rank - 2, x.shape[rows], x.shape[columns]
    x = moved(x, [rows % x.spec.rank, columns % x.spec.rank], last)
    flat = x.reshape((*x.shape[:last], math.prod(x.shape[last:])))
    start = offset if offset >= 0 else -offset * width
    count = least(height, width - offset) if offset >= 0 else least(height + offset, width)
    return sliced(flat, last, start, greatest(count, 0), width + 1)


@converts("unfold")
def unfold(call: Call, x: Tensor, dim: int, size: int, step: int) -> Tensor:
    x, axis = along(x, dim)
    return moved(x.op("sliding_windows", axis=axis, size=size, step=step), [axis], x.spec.rank)


@converts("constant_pad_nd", *(f"{kind}_pad{n}d" for kind in _PADDINGS for n in (1, 2, 3)))
def pad(call: Call, x: Tensor, pads: Sequence[int], value: float = 0) -> Tensor:
    """`pads` has a pair for each of the last axes, from the last one backwards."""
    whole = [*pads, *[0] * (2 * x.spec.rank - len(pads))]
    mode = _PADDINGS.get(call.name.partition("_")[0], "constant")
    if mode != "constant" and any(each < 0 for each in pads):
        raise TegulaError("negative padding is supported only with a constant")
    border = {"before": whole[-2::-2], "after": whole[::-2]}
    filler = call.typed(value)
    if x.element.is_float or float(filler.number) == filler.number:
        return x.op("pad", **border, mode=mode, value=float(filler.number))
    inside = call.typed(True, BOOL).broadcast(x.shape).op("pad", **border)  # No float holds it.
    return inside.where(x.op("pad", **border), filler)
