"""Trades speed for size in the loops of a core's functions, until its program fits."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from xdsl.dialects import func
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Block

from ....dialects.program.npu_overlay import UNPIPELINED
from ....dialects.tile.loops import ForOp, loops_around
from ....support.devices.npu import Npu
from .core_cycles import loop_cycles
from .microkernels import Microkernel
from .program_size import loop_bytes


class _Trade(NamedTuple):
    saved_bytes: float
    added_cycles: float


def _repeating_loops(block: Block, npu: Npu) -> Iterator[ForOp]:
    """Those that are pipelined or unrolled."""
    for loop in (op for op in block.ops if isinstance(op, ForOp)):
        if Microkernel.of(loop, npu) or not any(isinstance(x, ForOp) for x in loop.block.ops):
            yield loop
        else:
            yield from [loop] if loop.unroll else []
            yield from _repeating_loops(loop.block, npu)


def _shrink(loop: ForOp) -> None:
    """By one step: its unrolling goes first, and then its software pipelining."""
    if loop.unroll and not loop.instruction:
        loop.unroll = None
    else:
        loop.attributes[UNPIPELINED] = UnitAttr()


def _trade(loop: ForOp, calls: float, npu: Npu) -> _Trade:
    """What its next step would do."""
    size, cycles = loop_bytes(loop, npu), loop_cycles(loop, npu)
    unroll, attributes = loop.unroll, dict(loop.attributes)
    _shrink(loop)
    saved, added = size - loop_bytes(loop, npu), loop_cycles(loop, npu) - cycles
    loop.unroll, loop.attributes = unroll, attributes
    return _Trade(saved, added * calls * math.prod(x.trips for x in loops_around(loop)))


def shrink_functions(calls: Mapping[func.FuncOp, float], excess: float, npu: Npu) -> None:
    """Save `excess` bytes where they cost the fewest cycles, given how often each function runs.

    It stops before the cycles that it adds would be those of loading another configuration.
    """
    calls_of = {x: n for each, n in calls.items() for x in _repeating_loops(each.body.block, npu)}
    trades = {loop: _trade(loop, count, npu) for loop, count in calls_of.items()}
    budget = npu.timing.configure_seconds * npu.timing.clock_hz
    while excess > 0 and (useful := [x for x in trades if trades[x].saved_bytes > 0]):
        loop = min(useful, key=lambda x: trades[x].added_cycles / trades[x].saved_bytes)
        excess, budget = excess - trades[loop].saved_bytes, budget - trades[loop].added_cycles
        if budget < 0:
            return
        _shrink(loop)
        related = (x for x in trades if x.is_ancestor(loop) or loop.is_ancestor(x))
        trades |= {x: _trade(x, calls_of[x], npu) for x in related}
