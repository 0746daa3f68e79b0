"""Writes the runtime sequence: the cores' trip counts, then every transfer from and to DRAM.

As many loops as a BD can hold are folded into one transfer, and the rest are unrolled. Transfers
are issued in the kernel's own order, and a channel waits only for its oldest one, when it needs
that one's BD again. All that this depends on comes earlier in that order, so it cannot deadlock.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from xdsl.ir import Block, Operation, Region

from ...dialects.aie import patterns
from ...dialects.aie.patterns import Dim, Pattern
from ...dialects.aie.sequence import (
    MEMCPY_DIMENSIONS,
    MemcpyOp,
    RtpWriteOp,
    SequenceOp,
    SetLockOp,
    WaitOp,
)
from ...dialects.tile.loops import loops_around
from ...support.devices.npu import WORD_BYTES, Npu
from ...support.errors import TegulaError
from ...support.ir_types import spec_of
from .cores import CoreProgram
from .dataflow import Dataflow, refusal
from .fabric import ShimChannel
from .streams import stride_of


@dataclass(frozen=True)
class _Transfer:
    order: tuple[int, ...]
    channel: int
    start: int
    pattern: Pattern


def _as_memcpy(pattern: Sequence[Dim], element_bytes: int, npu: Npu) -> Pattern:
    """The four dimensions of a memcpy: a repeat or an iteration, then those of its BD."""
    shim = npu.tiles["shim"]
    outer, *inner = patterns.merged(pattern)
    try:
        dims, outer = patterns.fitted(pattern, element_bytes, shim), Dim(1, 0)
    except TegulaError:
        step, rest = divmod(outer.stride * element_bytes, WORD_BYTES)
        most = npu.max_iteration if step else npu.max_repeat
        if outer.size > most or step > shim.max_step_words or rest or not inner:
            raise
        dims = patterns.fitted(inner, element_bytes, shim)
    dims = (*dims, Dim(1, 1)) if dims[-1].stride != 1 else dims  # The start counts in this stride.
    if len(dims) >= MEMCPY_DIMENSIONS:
        raise TegulaError("has no contiguous run and no dimension to spare")
    return (outer, *[Dim(1, 0)] * (MEMCPY_DIMENSIONS - 1 - len(dims)), *dims)


def _transfers(flow: Dataflow, channel: ShimChannel, number: int, npu: Npu) -> Iterator[_Transfer]:
    hop = channel.route.hops[0]
    steps = flow.steps_around(hop.op)
    dims = [Dim(loop.trips, stride_of(hop.far, loop)) for loop in steps]
    unrolled, pattern = _fold(dims, channel, npu)
    strides = (at * stride_of(hop.far, flow.bound[axis]) for axis, at in channel.place.items())
    base = hop.far.position.constant + sum(strides)
    path = [(op, _position_of(op)) for op in (*loops_around(hop.op), hop.op)]
    for turns in product(*(range(dim.size) for dim in dims[:unrolled])):
        turn_of = dict(zip(steps, turns, strict=False))
        order = tuple(n for op, position in path for n in (position, turn_of.get(op, 0)))
        start = base + sum(turn * dim.stride for turn, dim in zip(turns, dims, strict=False))
        yield _Transfer(order, number, start, pattern)


def _fold(steps: list[Dim], channel: ShimChannel, npu: Npu) -> tuple[int, Pattern]:
    """The number of outer steps to unroll, and the pattern that covers the others."""
    hop, problem = channel.route.hops[0], ""
    for unrolled in range(len(steps) + 1):
        pattern = [*steps[unrolled:], *channel.pattern]
        try:
            return unrolled, _as_memcpy(pattern, spec_of(hop.far.buffer).element.size, npu)
        except TegulaError as error:
            problem = error.message
    raise refusal(hop.op, f"the DMA for %{hop.far.buffer.name_hint} {problem}")


def _position_of(op: Operation) -> int:
    assert op.parent is not None
    return op.parent.get_operation_index(op)


def runtime_sequence(
    flow: Dataflow, channels: Sequence[ShimChannel], cores: Sequence[CoreProgram], npu: Npu
) -> SequenceOp:
    block = Block(arg_types=[argument.type for argument in flow.kernel.args])
    for number, argument in enumerate(block.args):
        argument.name_hint = f"arg{number}"
    trips = [loop.trips for loop in flow.sized_loops]
    for core in cores:
        block.add_ops([RtpWriteOp(core.parameters, *entry) for entry in enumerate(trips)])
        block.add_op(SetLockOp(core.start.result, 1))

    # A ShimTile's BDs are shared out evenly among its channels.
    sharers = Counter(channel.column for channel in channels)
    windows = [
        max(min(npu.queue_depth, npu.tiles["shim"].bds // sharers[c.column]), 1) for c in channels
    ]
    ranks = [sum(c.column == own.column for c in channels[:n]) for n, own in enumerate(channels)]
    issued = [0] * len(channels)
    transfers = (t for n, channel in enumerate(channels) for t in _transfers(flow, channel, n, npu))
    for transfer in sorted(transfers, key=lambda transfer: transfer.order):
        number, channel = transfer.channel, channels[transfer.channel]
        if issued[number] >= windows[number]:
            block.add_op(WaitOp(channel.fifo))
        bd = ranks[number] * windows[number] + issued[number] % windows[number]
        buffer = block.args[channel.route.argument]
        block.add_op(MemcpyOp(buffer, transfer.start, transfer.pattern, channel.fifo, bd))
        issued[number] += 1
    for channel, count, window in zip(channels, issued, windows, strict=True):
        block.add_ops([WaitOp(channel.fifo) for _ in range(min(count, window))])
    return SequenceOp(flow.kernel.sym_name, Region(block))
