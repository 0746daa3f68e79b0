"""Primitives that say how a loop runs.

They mark the loop and leave its body scalar; code generation carries the marks out. So a scheduled
kernel stays as small and as readable as a plain one, and can still be analysed and rescheduled.
"""

import math
from collections.abc import Iterator, Sequence

from xdsl.dialects.builtin import IntegerAttr, StringAttr, i64
from xdsl.dialects.func import FuncOp

from ...dialects.tile.barrier import BarrierOp, barriers_of
from ...dialects.tile.dependence import carried
from ...dialects.tile.instructions.catalog import name_of
from ...dialects.tile.instructions.matching import misplacement, regions_of
from ...dialects.tile.instructions.record import Instruction
from ...dialects.tile.loops import ForOp, loops_around
from ...dialects.tile.memory import AccessOp, BufferOp, LoadOp, StoreOp
from ...dialects.tile.races import races, require_no_race
from ...support.errors import TegulaError
from ...support.ir.rewriting import ops_in
from ...support.maths.shapes import ceil_div
from ...support.sizes import is_static, typical, upper_bound
from .barriers import barrier_obstacle
from .editing import refusal

MAX_LANES = 256
MAX_UNROLL = 1024
MAX_DISTANCE = 1 << 16


def vector_obstacle(loop: ForOp, lanes: int, *, reassociate: bool) -> str | None:
    """Why `loop` cannot run in vectors, each statement for all lanes before the next, if so."""
    if any(isinstance(op, ForOp | BufferOp) for op in loop.block.ops):
        return "it holds a loop or a buffer"
    position = {op: number for number, op in enumerate(loop.block.ops)}

    def is_accumulator(access: AccessOp) -> bool:
        """Whether it accumulates in lanes, and reaches memory only after the loop."""
        accumulates = isinstance(access, StoreOp) and access.combiner is not None
        return accumulates and access.is_invariant_in(loop)

    for dependence in carried(loop):
        source, sink = dependence.source, dependence.sink
        if is_accumulator(source) or is_accumulator(sink):
            if not dependence.is_reduction:
                return str(dependence)
            if not reassociate and not dependence.is_exact_reduction:
                return f"{dependence}; the sum rounds, so pass reassociate=True to allow any order"
            continue
        overwrites = source is sink and not dependence.is_reduction  # Lanes are stored in order.
        is_kept = overwrites or position[source] < position[sink]
        if not is_kept and dependence.distance[loop.label.data] < lanes:
            return f"{dependence}, within a vector of {lanes}"
    return None


def unsafe_marks(loop: ForOp) -> Iterator[tuple[str, str]]:
    """Those that the primitives would refuse, as `vectors` or a binding, each with the reason."""
    if loop.bind and (dependence := next(races(loop), None)):
        yield loop.bind.data, str(dependence)
    if loop.lanes > 1 and (obstacle := vector_obstacle(loop, loop.lanes, reassociate=True)):
        yield "vectors", obstacle


def drop_unsafe_marks(kernel: FuncOp) -> Iterator[tuple[ForOp, str]]:
    """Marks in IR text have no proof. Gives each loop that loses one, with a message."""
    for loop in ops_in(kernel, ForOp):
        for mark, reason in list(unsafe_marks(loop)):
            if mark == "vectors":
                loop.vector = None
            elif barriers_of(loop):
                require_no_race(loop)
            else:
                loop.bind = None
            yield loop, f"'{loop.label.data}' runs in order, and not on {mark}: {reason}"


def _all_of(loop: ForOp, steps: int, action: str, option: str) -> int:
    """The mark that covers all these steps at once."""
    if math.isinf(most := upper_bound(steps)):
        raise refusal(loop, action, f"its extent, {loop.trips}, varies by call, so give a {option}")
    return max(int(most), 1)


def vectorize(loop: ForOp, width: int | None = None, *, reassociate: bool = False) -> None:
    """Run `width` iterations at once, by default all. What is left over runs in a narrower vector.

    A reduction keeps one partial result in each lane, and combines them after the loop.
    """
    lanes = _all_of(loop, loop.trips, "vectorize", "width") if width is None else width
    if not (is_static(lanes) and 1 <= lanes <= MAX_LANES):
        raise refusal(loop, "vectorize", f"the width must be 1 to {MAX_LANES}, but is {lanes}")
    if obstacle := vector_obstacle(loop, lanes, reassociate=reassociate):
        raise refusal(loop, "vectorize", obstacle)
    loop.vector = IntegerAttr(lanes, i64)


def unroll(loop: ForOp, factor: int | None = None) -> None:
    """Repeat the body `factor` times in each iteration; by default no loop remains."""
    steps = ceil_div(loop.trips, loop.lanes)
    copies = _all_of(loop, steps, "unroll", "factor") if factor is None else factor
    if not (is_static(copies) and 1 <= copies <= MAX_UNROLL):
        raise refusal(loop, "unroll", f"the factor must be 1 to {MAX_UNROLL}, but is {copies}")
    loop.unroll = IntegerAttr(copies, i64)


def bind(loop: ForOp, to: str) -> None:
    """Spread the iterations over one of the target's bindings. Its barriers follow the loop."""
    if race := next(races(loop), None):
        raise refusal(loop, "bind", str(race))
    waiting = {barrier: barrier.waiting for barrier in ops_in(loop, BarrierOp)}
    # These may come to wait at the barriers too, which changes nothing only if they have no race.
    for outer in loops_around(loop) if waiting else ():
        if outer.binding == to and (race := next(races(outer), None)):
            raise refusal(loop, "bind", f"'{outer.label.data}' has that binding too, and {race}")
    loop.bind = StringAttr(to)
    for barrier, loops in waiting.items():
        barrier.bindings = [each.bind.data for each in loops if each.bind]
    if waiting and (obstacle := barrier_obstacle(loop)):
        raise refusal(loop, "bind", obstacle)


def mismatch(loop: ForOp, instruction: Instruction) -> str | None:
    """How the nest at `loop` differs from the instruction's meaning, if it does."""
    try:
        return misplacement(regions_of(loop, instruction), instruction)
    except TegulaError as error:
        return error.message


def tensorize(loop: ForOp, instruction: Instruction) -> None:
    """Run the nest as one instruction. The nest stays in the IR, as the instruction's meaning."""
    if reason := mismatch(loop, instruction):
        raise refusal(loop, "tensorize", reason)
    loop.instruction = StringAttr(name_of(instruction))


def prefetch(loop: ForOp, loads: Sequence[LoadOp], distance: int, spread: bool) -> None:
    """Have each load ask the cache for what it will read `distance` iterations of `loop` later."""
    strides = [load.position.stride(loop.index) for load in loads]
    if not any(strides):
        raise refusal(loop, "prefetch in", "no load from that buffer advances evenly with it")
    if not (is_static(distance) and 0 < distance <= MAX_DISTANCE):
        raise refusal(loop, "prefetch in", f"the distance must be 1 to {MAX_DISTANCE}")
    if spread and distance > 1:
        raise refusal(loop, "prefetch in", "only the next iteration can be spread out")
    for load, stride in zip(loads, strides, strict=True):
        if stride and spread:
            load.prefetch_next = loop.label
        elif stride:  # It is only a hint, so it may miss at other sizes.
            load.prefetch = IntegerAttr(typical(stride) * distance, i64)
