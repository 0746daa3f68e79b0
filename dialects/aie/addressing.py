"""DMA access patterns, as plain maths.

An access pattern is a list of dimensions, outermost first, as a buffer descriptor (BD) holds them.
The IR counts elements and the hardware words.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from ...support.devices.npu import WORD_BYTES, Npu, TileKind, TileLimits
from ...support.errors import TegulaError
from ...support.tensors.elements import Array


class Dim(NamedTuple):
    """One dimension of a DMA's access pattern, in elements."""

    size: int
    stride: int


AccessPattern: TypeAlias = tuple[Dim, ...]

TASK_DIMENSIONS = 4
_LARGEST_PORTABLE_SIZE = 512  # Of a lasting BD, in mlir-aie until August 2026.
_MOST_TASKS = 1 << 18  # That one pattern is split into.


def length(pattern: Iterable[Dim]) -> int:
    return math.prod(dim.size for dim in pattern)


def padded_length(pattern: Sequence[Dim], padding: Sequence[tuple[int, int]]) -> int:
    """The padding is for the innermost dimensions."""
    pads = [*[(0, 0)] * (len(pattern) - len(padding)), *padding]
    return math.prod(dim.size + sum(pad) for dim, pad in zip(pattern, pads, strict=False))


def reach(pattern: Iterable[Dim]) -> int:
    """One past the greatest offset."""
    return 1 + sum((dim.size - 1) * dim.stride for dim in pattern)


def merged(pattern: Iterable[Dim]) -> AccessPattern:
    """The same offsets, in the same order, in as few dimensions as possible but at least one."""
    dims: list[Dim] = []
    for dim in pattern:
        if dims and dims[-1].stride == dim.size * dim.stride:
            dims[-1] = Dim(dims[-1].size * dim.size, dim.stride)
        elif dim.size != 1:
            dims.append(dim)
    return tuple(dims) or (Dim(1, 1),)


def is_linear(pattern: Iterable[Dim]) -> bool:
    return [dim.stride for dim in merged(pattern)] == [1]


def offsets(pattern: Iterable[Dim]) -> Array:
    result = np.zeros(1, np.intp)
    for dim in pattern:
        result = np.add.outer(result, np.arange(dim.size) * dim.stride).ravel()
    return result


def sections(pattern: Sequence[Dim], begin: int, end: int) -> Iterator[tuple[int, AccessPattern]]:
    """The offsets from `begin` to `end` of a pattern that is repeated for ever, as few patterns.

    Each comes with its start.
    """
    return _sections((Dim(end, 0), *merged(pattern)), begin, end)


def _sections(pattern: AccessPattern, begin: int, end: int) -> Iterator[tuple[int, AccessPattern]]:
    (_, stride), inner = pattern[0], pattern[1:]
    while begin < end:
        index, skipped = divmod(begin, size := length(inner))
        if not skipped and (whole := (end - begin) // size):
            yield index * stride, (Dim(whole, stride), *inner)
            begin += whole * size
            continue
        stop = min(skipped + end - begin, size)
        yield from ((index * stride + at, part) for at, part in _sections(inner, skipped, stop))
        begin += stop - skipped


def outermost_axis(pattern: Sequence[Dim]) -> int:
    """The position of the first dimension that has several steps, or else of the last."""
    return next((axis for axis, dim in enumerate(pattern) if dim.size > 1), len(pattern) - 1)


def folded(pieces: Iterable[tuple[int, AccessPattern]]) -> list[tuple[int, AccessPattern]]:
    """The same offsets, with each run of equal patterns at evenly rising starts as one."""
    runs: list[tuple[int, Dim, AccessPattern]] = []
    for start, pattern in pieces:
        if runs and runs[-1][2] == pattern:
            first, (count, step), _ = runs[-1]
            step = start - first if count == 1 else step
            if step >= 0 and start == first + count * step:
                runs[-1] = first, Dim(count + 1, step), pattern
                continue
        runs.append((start, Dim(1, 0), pattern))
    return [(start, merged((outer, *pattern))) for start, outer, pattern in runs]


def words(what: str, elements: int, element_bytes: int) -> int:
    count, rest = divmod(elements * element_bytes, WORD_BYTES)
    if rest:
        amount = f"{elements * element_bytes} bytes"
        raise TegulaError(f"has {what} of {amount}, but a DMA counts in words of {WORD_BYTES}")
    return count


def in_words(pattern: Sequence[Dim], element_bytes: int) -> AccessPattern:
    *outer, inner = pattern
    if inner.stride != 1 and inner.size != 1:  # Each element is then a run of its own.
        outer, inner = ([*outer, inner], Dim(1, 1))
    steps = [
        Dim(size, words("a stride", stride, element_bytes) if size > 1 else 0)
        for size, stride in outer
    ]
    run = Dim(words("a contiguous run", inner.size, element_bytes), 1)
    return (*steps, run) if len(steps) < len(pattern) or run.size > 1 else tuple(steps)


def check(pattern: Sequence[Dim], element_bytes: int, tile: TileLimits) -> None:
    """Refuse a pattern that one of the tile's BDs cannot hold."""
    if any(dim.size < 1 or dim.stride < 0 for dim in pattern):
        raise TegulaError("needs positive sizes and strides")
    dims = [dim for dim in in_words(pattern, element_bytes) if dim.size > 1]
    if len(dims) > tile.dimensions:
        raise TegulaError(
            f"has {len(dims)} dimensions, but a {tile.title}'s BD has {tile.dimensions}"
        )
    for position, (size, stride) in enumerate(dims):
        if stride == 0:
            raise TegulaError(
                "has a stride of 0, which a BD cannot encode; repeat the task instead"
            )
        if stride > tile.max_step_words:
            limit = f"a {tile.title}'s largest is {tile.max_step_words}"
            raise TegulaError(f"has a step of {stride} words, but {limit}")
        if position and size > tile.max_wrap:  # The outermost dimension never wraps.
            limit = f"a {tile.title}'s largest wrap is {tile.max_wrap}"
            raise TegulaError(f"has an inner dimension of {size} steps, but {limit}")
    if length(dims) > tile.max_length_words:
        limit = f"a {tile.title}'s BD moves at most {tile.max_length_words}"
        raise TegulaError(f"moves {length(dims)} words, but {limit}")


def _longest(stride: int, element_bytes: int, tile: TileLimits) -> int:
    """The greatest size that a wrap can hold. That of a contiguous run counts words."""
    return tile.max_wrap * WORD_BYTES // element_bytes if stride == 1 else tile.max_wrap


def _factored(dim: Dim, element_bytes: int, longest: int) -> list[Dim]:
    """As two dimensions if it is too long, of which the inner is as long as it may be."""
    size, stride = dim
    per_word = max(WORD_BYTES // element_bytes, 1) if stride == 1 else 1
    part = next((n for n in range(longest, 0, -per_word) if size % n == 0), size)
    return [Dim(size // part, part * stride), Dim(part, stride)] if part < size else [dim]


def fitted(pattern: Iterable[Dim], element_bytes: int, tile: TileLimits) -> AccessPattern:
    """The same offsets in a form that passes `check`, by merging and then splitting dimensions."""
    first, *inner = merged(pattern)
    dims = [first]
    for dim in inner:
        dims += _factored(dim, element_bytes, _longest(dim.stride, element_bytes, tile))
    check(dims, element_bytes, tile)
    return tuple(dims)


def as_lasting_bd(pattern: Iterable[Dim], element_bytes: int, tile: TileLimits) -> AccessPattern:
    """As every version of mlir-aie takes it in a tile's DMA program or a FIFO; empty if linear.

    There the outermost dimension is limited like the others.
    """

    def longest(dim: Dim) -> int:
        return min(_longest(dim.stride, element_bytes, tile), _LARGEST_PORTABLE_SIZE)

    if is_linear(dims := merged(pattern)):
        check(dims, element_bytes, tile)
        return ()
    if dims[-1].stride != 1 and element_bytes != WORD_BYTES:
        dims = (*dims, Dim(1, 1))
    dims = tuple(part for dim in dims for part in _factored(dim, element_bytes, longest(dim)))
    check(dims, element_bytes, tile)
    if len(dims) > tile.dimensions or any(dim.size > longest(dim) for dim in dims):
        raise TegulaError(f"has no form with sizes of up to {_LARGEST_PORTABLE_SIZE}")
    return dims


def with_all_dimensions(outer: Dim, inner: Sequence[Dim]) -> AccessPattern:
    """The four dimensions of a task."""
    return (outer, *[Dim(1, 0)] * (TASK_DIMENSIONS - 1 - len(inner)), *inner)


def as_task(
    pattern: Sequence[Dim], element_bytes: int, npu: Npu, kind: TileKind = "shim"
) -> AccessPattern:
    """As one task that mlir-aie takes: a repeat or an iteration, then the dimensions of its BD.

    It allows a repeat only as many steps as an iteration, and a wrap limits the last two sizes.
    """
    tile = replace(npu.tiles[kind], dimensions=TASK_DIMENSIONS - 1)
    outer, *inner = merged(pattern)
    try:
        dims, outer = fitted(pattern, element_bytes, tile), Dim(1, 0)
    except TegulaError:
        step, rest = divmod(outer.stride * element_bytes, WORD_BYTES)
        if outer.size > npu.max_iteration or step > tile.max_step_words or rest:
            raise
        dims = fitted(inner, element_bytes, tile)
    dims = (*dims, Dim(1, 1)) if dims[-1].stride != 1 else dims  # The start counts in this stride.
    if len(dims) >= TASK_DIMENSIONS:
        raise TegulaError("has no contiguous run and no dimension to spare")
    if len(dims) == 2 and dims[0].size > tile.max_wrap:
        dims = dims[0], Dim(1, 0), dims[1]
    return with_all_dimensions(outer, dims)


def is_one_task(
    pattern: Sequence[Dim], element_bytes: int, npu: Npu, kind: TileKind = "shim"
) -> bool:
    try:
        as_task(pattern, element_bytes, npu, kind)
    except TegulaError:
        return False
    return True


def as_tasks(
    pattern: Sequence[Dim], element_bytes: int, npu: Npu, kind: TileKind = "shim"
) -> list[tuple[int, AccessPattern]]:
    """The same offsets, in order, as few tasks, each with its start. Outer dimensions are cut."""
    (size, stride), *inner = dims = merged(pattern)
    if is_linear(dims) or is_one_task(dims, element_bytes, npu, kind):
        return [(0, as_task(dims, element_bytes, npu, kind))]
    words("a stride", stride, element_bytes)
    most = [Dim(npu.max_iteration, stride), *inner]
    iterates = npu.max_iteration < size and is_one_task(most, element_bytes, npu, kind)
    part = npu.max_iteration if iterates else 1
    by_count = {
        count: as_tasks([Dim(count, stride), *inner], element_bytes, npu, kind)
        for count in {part, size % part or part}
    }
    if size // part * len(by_count[part]) > _MOST_TASKS:
        raise TegulaError(f"would have to be split into more than {_MOST_TASKS} tasks")
    return [
        (first * stride + start, task)
        for first in range(0, size, part)
        for start, task in by_count[min(part, size - first)]
    ]
