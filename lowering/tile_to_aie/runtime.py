"""Writes the runtime sequence: the cores' trip counts, then every transfer from and to DRAM.

A round is one iteration of the loops around the results' copies. It has one transfer on each
channel, which covers the loops within it, and those are issued in the kernel's own order.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, product

from xdsl.ir import Block, Operation, Region

from ...dialects.aie import patterns
from ...dialects.aie.patterns import Dim, Pattern
from ...dialects.aie.sequence import RtpWriteOp, SequenceOp, SetLockOp, TransferOp
from ...dialects.tile.loops import ForOp, loops_around
from ...support.devices.npu import Npu
from ...support.errors import TegulaError
from ...support.ir_types import spec_of
from .cores import CoreProgram
from .dataflow import Dataflow, refusal
from .fabric import ShimChannel
from .streams import stride_of

_SHORT_ROUND_BYTES = 256 * 1024  # Such a round takes about as long as the commands for it.
MAX_TRANSFERS = 1 << 18


@dataclass(frozen=True)
class _Transfer:
    order: tuple[int, ...]
    channel: ShimChannel
    start: int
    pattern: Pattern
    group: object


def _pattern(flow: Dataflow, channel: ShimChannel, rounds: Sequence[ForOp]) -> Pattern:
    hop = channel.route.hops[0]
    inner = (loop for loop in flow.steps_around(hop.op) if loop not in rounds)
    return (*(Dim(loop.trips, stride_of(hop.far, loop)) for loop in inner), *channel.pattern)


def _element_bytes(channel: ShimChannel) -> int:
    return spec_of(channel.route.hops[0].far.buffer).element.size


def _round_loops(flow: Dataflow, channels: Sequence[ShimChannel], npu: Npu) -> list[ForOp]:
    """Short rounds are joined for as long as each channel's transfer stays one task."""
    outputs = (route.hops[0].op for route in flow.routes if not route.inwards)
    rounds = list(dict.fromkeys(loop for op in outputs for loop in flow.steps_around(op)))
    while rounds:
        sizes = (patterns.length(_pattern(flow, c, rounds)) * _element_bytes(c) for c in channels)
        joined = ((_pattern(flow, c, rounds[:-1]), _element_bytes(c)) for c in channels)
        if sum(sizes) > _SHORT_ROUND_BYTES or not all(
            patterns.is_one_task(*x, npu) for x in joined
        ):
            break
        rounds.pop()
    return rounds


def _transfers(flow: Dataflow, channel: ShimChannel, rounds: list[ForOp]) -> Iterator[_Transfer]:
    hop, pattern = channel.route.hops[0], _pattern(flow, channel, rounds)
    strides = (at * stride_of(hop.far, flow.bound[axis]) for axis, at in channel.place.items())
    base = hop.far.position.constant + sum(strides)
    around = flow.steps_around(hop.op)
    outer = {loop: stride_of(hop.far, loop) for loop in around if loop in rounds}
    try:
        patterns.in_words(
            [*(Dim(x.trips, n) for x, n in outer.items()), *pattern], _element_bytes(channel)
        )
    except TegulaError as error:
        raise refusal(hop.op, f"the DMA for %{hop.far.buffer.name_hint} {error.message}") from None
    path = [(op, _position_of(op)) for op in (*loops_around(hop.op), hop.op)]
    stream = next((loop for loop in around if loop not in rounds), None)
    for turns in product(*(range(loop.trips) for loop in outer)):
        turn_of: dict[Operation, int] = dict(zip(outer, turns, strict=True))
        order = tuple(n for op, position in path for n in (position, turn_of.get(op, 0)))
        start = base + sum(turn_of[loop] * stride for loop, stride in outer.items())
        yield _Transfer(order, channel, start, pattern, (turns, stream, hop.inwards))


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

    rounds = _round_loops(flow, channels, npu)
    if (count := len(channels) * math.prod(loop.trips for loop in rounds)) > MAX_TRANSFERS:
        limit = f"{count} transfers, of at most {MAX_TRANSFERS}; use larger tiles"
        raise refusal(flow.kernel, f"its runtime sequence needs {limit}")
    transfers = (each for channel in channels for each in _transfers(flow, channel, rounds))
    groups = groupby(sorted(transfers, key=lambda each: each.order), lambda each: each.group)
    for number, (_, group) in enumerate(groups):
        for each in group:
            buffer = block.args[each.channel.route.argument]
            block.add_op(TransferOp(buffer, each.start, each.pattern, each.channel.fifo, number))
    return SequenceOp(flow.kernel.sym_name, Region(block))
