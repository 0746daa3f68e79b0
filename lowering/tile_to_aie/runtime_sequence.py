"""Writes the runtime sequence: the cores' parameters, then every transfer from and to DRAM.

A round is one iteration of the loops around the copies of results and of multiplexed data. A route
has one transfer on each of its channels in a round, which covers the loops within it, and those are
issued in the kernel's own order.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, product

from xdsl.dialects import func
from xdsl.ir import Block, Operation, Region

from ...dialects.aie import addressing
from ...dialects.aie.addressing import AccessPattern, Dim
from ...dialects.aie.sequence import RtpWriteOp, SequenceOp, SetLockOp
from ...dialects.aie.transfer import TransferOp
from ...dialects.tile.loops import ForOp, loops_around
from ...support.devices.npu import Npu
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.ir.labels import label_of
from .cores import CoreBuilder
from .dataflow import Dataflow, Route, refusal
from .dma_patterns import dram_stream, parts_of
from .fabric import Fabric, Place
from .multiplexing import MultiplexedChannel

_SHORT_ROUND_BYTES = 256 * 1024  # Such a round takes about as long as the commands for it.
MAX_TRANSFERS = 1 << 18


@dataclass(frozen=True)
class _Piece:
    """What one channel moves for each run of a route's copy: all, or if multiplexed a section.

    It starts at `offset` from the copy's first element, or if it `is_filler` from the argument's.
    """

    fifo: str
    route: Route
    place: Place
    pattern: AccessPattern
    offset: int = 0
    section: int = 0
    is_filler: bool = False

    @property
    def element_bytes(self) -> int:
        return spec_of(self.route.hops[0].far.buffer).element.size


@dataclass(frozen=True)
class Transfer:
    order: tuple[int, ...]
    piece: _Piece
    start: int
    pattern: AccessPattern
    group: object


def _pieces(
    flow: Dataflow, fabric: Fabric, channels: Sequence[MultiplexedChannel], npu: Npu
) -> Iterator[_Piece]:
    for number, route in enumerate(flow.routes):
        pattern = dram_stream(route.hops[0], parts_of(flow, route), npu).far
        if (rows := flow.rows_per_channel(route)) > 1:
            pattern = (Dim(rows, route.hops[0].far_stride(flow.bound["rows"])), *pattern)
        yield from (_Piece(fifo, route, at, pattern) for fifo, at in fabric.shim_fifos[number])
    for channel in channels:
        for n, (offset, pattern) in enumerate([(0, channel.pattern), *channel.filler()]):
            for fifo, place in fabric.shim_fifos[channel.physical.number]:
                yield _Piece(fifo, channel.route, place, pattern, offset, n, n > 0)


def _pattern(flow: Dataflow, piece: _Piece, rounds: Sequence[ForOp]) -> AccessPattern:
    hop = piece.route.hops[0]
    inner = (loop for loop in flow.steps_around(hop.op) if loop not in rounds)
    return (*(Dim(loop.trips, hop.far_stride(loop)) for loop in inner), *piece.pattern)


def _round_loops(flow: Dataflow, pieces: Sequence[_Piece], npu: Npu) -> list[ForOp]:
    """Short rounds are joined for as long as each channel's transfer stays one task."""
    fixed = [loop for route in flow.multiplexed for loop in flow.steps_around(route.hops[0].op)]
    outputs = (route.hops[0].op for route in flow.routes if not route.inwards)
    rounds = list(dict.fromkeys([*fixed, *(x for op in outputs for x in flow.steps_around(op))]))
    own = [piece for piece in pieces if piece.route in flow.routes]
    while rounds and rounds[-1] not in fixed:
        sizes = (addressing.length(_pattern(flow, x, rounds)) * x.element_bytes for x in own)
        joined = ((_pattern(flow, x, rounds[:-1]), x.element_bytes) for x in own)
        if sum(sizes) > _SHORT_ROUND_BYTES or not all(
            addressing.is_one_task(*x, npu) for x in joined
        ):
            break
        rounds.pop()
    return rounds


def _transfers(flow: Dataflow, piece: _Piece, rounds: list[ForOp]) -> Iterator[Transfer]:
    hop, pattern = piece.route.hops[0], _pattern(flow, piece, rounds)
    cores = [(flow.bound[axis], at) for axis, at in piece.place.items() if axis in flow.bound]
    base = hop.far.position.constant + sum(at * hop.far_stride(loop) for loop, at in cores)
    around = flow.steps_around(hop.op)
    outer = {loop: hop.far_stride(loop) for loop in around if loop in rounds}
    try:
        addressing.words("an offset", base + piece.offset, piece.element_bytes)
        steps = (Dim(loop.trips, stride) for loop, stride in outer.items())
        addressing.in_words([*steps, *addressing.merged(pattern)], piece.element_bytes)
    except TegulaError as error:
        raise refusal(hop.op, f"the DMA for %{label_of(hop.far.buffer)} {error.message}") from None
    path = [(op, _position_of(op)) for op in (*loops_around(hop.op), hop.op)]
    stream = next((loop for loop in around if loop not in rounds), None)
    together = (hop, piece.section) if piece.route in flow.multiplexed else (stream, hop.inwards)
    for iterations in product(*(range(loop.trips) for loop in outer)):
        iteration_of: dict[Operation, int] = dict(zip(outer, iterations, strict=True))
        order = tuple(n for op, position in path for n in (position, iteration_of.get(op, 0)))
        start = piece.offset
        if not piece.is_filler:
            start += base + sum(iteration_of[loop] * stride for loop, stride in outer.items())
        yield Transfer((*order, piece.section), piece, start, pattern, (iterations, *together))


def _position_of(op: Operation) -> int:
    assert op.parent is not None
    return op.parent.get_operation_index(op)


def transfers_of(
    flow: Dataflow, fabric: Fabric, channels: Sequence[MultiplexedChannel], npu: Npu
) -> list[Transfer]:
    """In the order that they are issued in."""
    pieces = list(_pieces(flow, fabric, channels, npu))
    rounds = _round_loops(flow, pieces, npu)
    if (count := len(pieces) * math.prod(loop.trips for loop in rounds)) > MAX_TRANSFERS:
        limit = f"{count} transfers, of at most {MAX_TRANSFERS}; use larger tiles"
        raise refusal(flow.kernel, f"its runtime sequence needs {limit}")
    transfers = (each for piece in pieces for each in _transfers(flow, piece, rounds))
    return sorted(transfers, key=lambda each: each.order)


def runtime_sequence(
    kernel: func.FuncOp,
    cores: Sequence[CoreBuilder],
    parameters: Mapping[int, int],
    transfers: Sequence[Transfer],
) -> SequenceOp:
    block = Block(arg_types=[argument.type for argument in kernel.args])
    for number, argument in enumerate(block.args):
        argument.name_hint = f"arg{number}"
    for core in cores:
        block.add_ops([RtpWriteOp(core.parameters, *entry) for entry in parameters.items()])
        block.add_op(SetLockOp(core.start.result, 1))
    for number, (_, group) in enumerate(groupby(transfers, lambda each: each.group)):
        for each in group:
            buffer = block.args[each.piece.route.argument]
            block.add_op(TransferOp(buffer, each.start, each.pattern, each.piece.fifo, number))
    return SequenceOp(kernel.sym_name, Region(block))
