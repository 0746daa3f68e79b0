"""Checks one transfer against the fields of its tile's BDs."""

import contextlib
from collections.abc import Generator
from contextlib import contextmanager

from xdsl.ir import SSAValue

from ...support.devices.npu import Npu, Position
from ...support.errors import TegulaError
from . import addressing
from .addressing import AccessPattern, Dim
from .attributes import Direction
from .bd import DmaBdOp
from .flows import ChannelId
from .windows import window_spec

_TASKS_SHOWN = 4
_SHORTEST_BURST = 64  # bytes


def within(what: str, value: int, low: int, high: int, owner: str) -> None:
    if not low <= value <= high:
        raise TegulaError(f"has {what} {value}, but {owner} allows {low} to {high}")


def _text(pattern: AccessPattern) -> str:
    return f"sizes {[dim.size for dim in pattern]} with strides {[dim.stride for dim in pattern]}"


def _legal_forms(pattern: AccessPattern, size: int, tile: Position, npu: Npu) -> list[str]:
    """The same offsets in one BD, or on a ShimTile in several tasks."""
    with contextlib.suppress(TegulaError):
        return [
            f"one BD can do the same as {_text(addressing.fitted(pattern, size, npu.limits(tile)))}"
        ]
    if tile.kind != "shim":
        return []
    with contextlib.suppress(TegulaError):
        tasks = addressing.as_tasks(pattern, size, npu)
        shown = [f"  from offset +{start}: {_text(task)}" for start, task in tasks[:_TASKS_SHOWN]]
        if len(tasks) > _TASKS_SHOWN:
            shown.append("  ...")
        count = f"{len(tasks)} tasks" if len(tasks) > 1 else "one task"
        return [f"{count} can do the same:", *shown]
    return []


@contextmanager
def suggesting(pattern: AccessPattern, size: int, tile: Position, npu: Npu) -> Generator[None]:
    """A pattern that is refused within it gets a legal split, if there is one."""
    try:
        yield
    except TegulaError as error:
        is_valid = all(dim.size > 0 and dim.stride >= 0 for dim in pattern)
        notes = _legal_forms(pattern, size, tile, npu) if is_valid else []
        raise TegulaError(error.message, notes=notes) from None


def check_access(
    buffer: SSAValue, start: int, outer: Dim, pattern: AccessPattern, tile: Position, npu: Npu
) -> None:
    """`outer` is the iteration, or with a stride of 0 a repeat."""
    spec, limits = window_spec(buffer), npu.limits(tile)
    addressing.words("an offset", start, size := spec.element.size)
    is_linear = all(dim.size > 0 for dim in pattern) and addressing.is_linear(pattern)
    with suggesting((outer, *pattern), size, tile, npu):
        addressing.check(addressing.merged(pattern) if is_linear else pattern, size, limits)
        if outer.stride and outer.size > 1:
            within("an iteration of", outer.size, 1, npu.max_iteration, "a BD")
            step = addressing.words("a stride", outer.stride, size)
            within("a step, in words, of", step, 1, limits.max_step_words, f"a {limits.title}")
        within("a repeat of", outer.size, 1, npu.max_repeat, "a task")
    end = start + addressing.reach((outer, *pattern))
    if start < 0 or end > spec.count:
        raise TegulaError(f"reaches elements {start} to {end - 1} of a buffer of {spec.count}")


def check_burst_length(length: int, tile: Position, npu: Npu) -> None:
    """In bytes. 0 stands for the longest."""
    if length and tile.kind != "shim":
        raise TegulaError("has a burst length, which only a ShimTile's BDs have")
    known = [n for power in range(8) if (n := _SHORTEST_BURST << power) <= npu.max_burst_bytes]
    if length not in (0, *known):
        listed = ", ".join(map(str, known))
        raise TegulaError(f"has a burst length of {length}, but {npu.name} has only {listed}")


def check_pad_value(channel: ChannelId, npu: Npu) -> None:
    """Refuse a channel that cannot pad with anything but zeros."""
    if channel.direction != Direction.MM2S or not npu.limits(channel.tile).max_padding:
        raise TegulaError("has a pad value, but only a MemTile pads, and only when it sends")
    if not npu.pad_value_bits:
        raise TegulaError(f"has a pad value, but {npu.name} pads only with zeros")


def check_bd(bd: DmaBdOp, channel: ChannelId, npu: Npu) -> None:
    size, stride, _ = bd.iteration_fields
    check_access(bd.buffer, bd.offset.value.data, Dim(size, stride), bd.pattern, channel.tile, npu)
    if not bd.padding:
        return
    limits, element = npu.limits(channel.tile), window_spec(bd.buffer).element
    if channel.direction != Direction.MM2S or not limits.max_padding:
        raise TegulaError("has padding, which only a MemTile adds, and only when it sends")
    if len(bd.padding) != len(bd.dims):
        raise TegulaError(f"has {len(bd.dims)} dimensions, but padding for {len(bd.padding)}")
    allowed = [*limits.max_padding, *[0] * len(bd.padding)]
    for depth, pads in enumerate(bd.padding[::-1]):
        for pad in pads:
            steps = pad if depth else addressing.words("padding", pad, element.size)
            within("a padding of", steps, 0, allowed[depth], f"dimension {depth}")
    if (total := addressing.padded_length(bd.dims, bd.padding)) != bd.len.value.data:
        raise TegulaError(f"has a length of {bd.len.value.data}, but pads to {total} elements")
