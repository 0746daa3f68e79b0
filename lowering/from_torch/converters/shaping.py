"""Operators that rearrange elements by their shapes alone."""

import math
from collections.abc import Sequence

from torch import fx

from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.operators import rearranging
from ....support.errors import TegulaError
from ....support.tensors.elements import BOOL, I64
from ..call import Call, Tensors, along, converts

_PADDINGS = {"reflection": "reflect", "replication": "edge"}


def sliced(x: Tensor, axis: int, span: range) -> Tensor:
    start, step = span.start if span else 0, span.step if len(span) > 1 else 1
    return rearranging.sliced(x, axis, start, len(span), step)


def joined(parts: Sequence[Tensor], axis: int) -> Tensor:
    first, *others = [part for part in parts if part.shape[axis]] or parts[:1]
    return first.op("concat", *others, axis=axis) if others else first


def moved(x: Tensor, axes: Sequence[int], to: int) -> Tensor:
    """With these axes side by side from position `to` on."""
    others = [axis for axis in range(x.spec.rank) if axis not in axes]
    return x.transpose([*others[:to], *axes, *others[to:]])


@converts("view", "_unsafe_view", "unsqueeze", "squeeze", "squeeze.dim", "squeeze.dims")
def reshape(call: Call, x: Tensor, *_: object) -> Tensor:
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
    return sliced(*along(x, dim), range(x.shape[dim])[start:end:step])


@converts("select.int")
def select(call: Call, x: Tensor, dim: int, index: int) -> Tensor:
    return sliced(*along(x, dim), range(x.shape[dim])[index:][:1])


@converts("split_with_sizes")
def split(call: Call, x: Tensor, sizes: Sequence[int], dim: int) -> Tensors:
    ends = [sum(sizes[: n + 1]) for n in range(len(sizes))]
    return [sliced(*along(x, dim), range(end - n, end)) for n, end in zip(sizes, ends, strict=True)]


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
    last, width = x.spec.rank - 2, x.shape[columns]
    x = moved(x, [rows % x.spec.rank, columns % x.spec.rank], last)
    flat = x.reshape((*x.shape[:last], math.prod(x.shape[last:])))
    start = offset if offset >= 0 else -offset * width
    return sliced(flat, last, range(start, flat.shape[last], width + 1)[: call.shape[-1]])


@converts("unfold")
def unfold(call: Call, x: Tensor, dim: int, size: int, step: int) -> Tensor:
    x, axis = along(x, dim)
    return moved(x.op("sliding_windows", axis=axis, size=size, step=step), [axis], x.spec.rank)


@converts("constant_pad_nd", *(f"{kind}_pad{n}d" for kind in _PADDINGS for n in (1, 2, 3)))
def pad(call: Call, x: Tensor, pads: Sequence[int], value: float = 0) -> Tensor:
    """`pads` has a pair for each of the last axes, from the last one backwards."""
    whole = [*pads, *[0] * (2 * x.spec.rank - len(pads))]
    mode = _PADDINGS.get(call.name.partition("_")[0], "constant")
    if mode != "constant" and min(pads) < 0:
        raise TegulaError("negative padding is supported only with a constant")
    border = {"before": whole[-2::-2], "after": whole[::-2]}
    filler = call.typed(value)
    if x.element.is_float or float(filler.number) == filler.number:
        return x.op("pad", **border, mode=mode, value=float(filler.number))
    inside = call.typed(True, BOOL).broadcast(x.shape).op("pad", **border)  # No float holds it.
    return inside.where(x.op("pad", **border), filler)
