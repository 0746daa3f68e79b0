"""Checks one transfer against the fields of its tile's BDs."""

from collections.abc import Callable, Generator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from itertools import dropwhile

from xdsl.ir import BlockArgument, SSAValue

from ...support.devices.npu import Npu, Position
from ...support.errors import TegulaError
from ...support.tensors.elements import TensorSpec
from . import addressing
from .addressing import AccessPattern, Dim
from .attributes import Direction
from .bd import DmaBdOp
from .flows import ChannelId
from .sequence import Command, MemcpyOp
from .windows import window_spec

_TASKS_SHOWN = 4
_SHORTEST_BURST = 64  # bytes


def within(what: str, value: int, low: int, high: int, owner: str) -> None:
    if not low <= value <= high:
        raise TegulaError(f"has {what} {value}, but {owner} allows {low} to {high}")


def _text(pattern: AccessPattern) -> str:
    return f"sizes {[dim.size for dim in pattern]} with strides {[dim.stride for dim in pattern]}"


def _as_one_bd(pattern: AccessPattern, size: int, tile: Position, npu: Npu) -> list[str]:
    dims = addressing.as_lasting_bd(pattern, size, npu.limits(tile))
    return [f"one BD can do the same {f'as {_text(dims)}' if dims else 'without dimensions'}"]


def _as_tasks(pattern: AccessPattern, size: int, tile: Position, npu: Npu) -> list[str]:
    tasks = addressing.as_tasks(pattern, size, npu, tile.kind)
    if len(tasks) == 1 and (only := tasks[0][1])[0].size == 1:
        dims = tuple(dropwhile(lambda dim: dim == Dim(1, 0), only))
        return [f"one BD can do the same as {_text(dims)}"]
    shown = [f"  from offset +{start}: {_text(task)}" for start, task in tasks[:_TASKS_SHOWN]]
    if len(tasks) > _TASKS_SHOWN:
        shown.append("  ...")
    count = f"{len(tasks)} tasks" if len(tasks) > 1 else "one task"
    return [f"{count} can do the same:", *shown]


@contextmanager
def _advising(
    advice: Callable[[AccessPattern, int, Position, Npu], list[str]],
    pattern: AccessPattern,
    size: int,
    tile: Position,
    npu: Npu,
) -> Generator[None]:
    """A pattern that is refused within it gets a legal form, if there is one."""
    try:
        yield
    except TegulaError as error:
        notes = list[str]()
        if all(dim.size > 0 and dim.stride >= 0 for dim in pattern):
            with suppress(TegulaError):
                notes = advice(pattern, size, tile, npu)
        raise TegulaError(error.message, notes=notes) from None


suggesting = partial(_advising, _as_one_bd)
"""For a BD of a tile's DMA program, or a FIFO's end."""
suggesting_tasks = partial(_advising, _as_tasks)
"""For a transfer of the runtime sequence."""


def _check_dimensions(pattern: AccessPattern, size: int, tile: Position, npu: Npu) -> None:
    is_linear = all(dim.size > 0 for dim in pattern) and addressing.is_linear(pattern)
    addressing.check(addressing.merged(pattern) if is_linear else pattern, size, npu.limits(tile))


def _check_iteration(outer: Dim, size: int, tile: Position, npu: Npu) -> None:
    """With a stride of 0 it is a repeat."""
    if outer.stride and outer.size > 1:
        within("an iteration of", outer.size, 1, npu.max_iteration, "a BD")
        step, limits = addressing.words("a stride", outer.stride, size), npu.limits(tile)
        within("a step, in words, of", step, 1, limits.max_step_words, f"a {limits.title}")
    within("a repeat of", outer.size, 1, npu.max_repeat, "a task")


def _check_bounds(buffer: SSAValue, spec: TensorSpec, start: int, pattern: AccessPattern) -> None:
    end = start + addressing.reach(pattern)
    addressing.words("an offset", start, spec.element.size)
    if start < 0 or end > spec.count:
        notes = list[str]()
        if isinstance(buffer, BlockArgument) and start >= 0:
            option = f"--host-buffer arg{buffer.index}={end}"
            notes.append(f"if the host allocates more than the type declares, say so: {option}")
        outside = f"reaches elements {start} to {end - 1} of a buffer of {spec.count}"
        raise TegulaError(outside, notes=notes)


def _check_task(pattern: AccessPattern, size: int, tile: Position, npu: Npu) -> None:
    with suggesting_tasks(pattern, size, tile, npu):
        _check_dimensions(pattern[1:], size, tile, npu)
        _check_iteration(pattern[0], size, tile, npu)


def check_memcpy(memcpy: MemcpyOp, shim: Position, npu: Npu) -> None:
    limits = npu.limits(shim)
    within("the id", memcpy.id.value.data, 0, limits.bds - 1, f"a {limits.title}")
    if memcpy.burst_length:
        check_burst_length(memcpy.burst_length.value.data, shim, npu)
    if not memcpy.varies:
        check_access(memcpy.buffer, window_spec(memcpy.buffer), memcpy.access, shim, npu)


def check_access(
    buffer: SSAValue, spec: TensorSpec, access: tuple[int, AccessPattern], shim: Position, npu: Npu
) -> None:
    """That of a memcpy, in a buffer that has `spec` when it runs."""
    _check_task(access[1], spec.element.size, shim, npu)
    _check_bounds(buffer, spec, *access)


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
    outer, size, tile = (
        Dim(*bd.iteration_fields[:2]),
        window_spec(bd.buffer).element.size,
        channel.tile,
    )
    if bd.burst_length:
        check_burst_length(bd.burst_length.value.data, tile, npu)
    if isinstance(bd.parent_op(), Command) and not bd.padding:
        _check_task((outer, *bd.pattern), size, tile, npu)
    else:
        with nullcontext() if bd.padding else suggesting(bd.pattern, size, tile, npu):
            _check_dimensions(bd.pattern, size, tile, npu)
        _check_iteration(outer, size, tile, npu)
    _check_bounds(bd.buffer, window_spec(bd.buffer), bd.offset.value.data, (outer, *bd.pattern))
    if bd.padding:
        _check_padding(bd, channel, npu)


def _check_padding(bd: DmaBdOp, channel: ChannelId, npu: Npu) -> None:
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
