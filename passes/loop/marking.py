"""Primitives that say how a loop runs.

They mark the loop and leave its body scalar; code generation carries the marks out. So a scheduled
kernel stays as small and as readable as a plain one, and can still be analysed and rescheduled.
"""

from xdsl.dialects.builtin import IntegerAttr, StringAttr, i64

from ...dialects.tile.dependence import carried
from ...dialects.tile.loops import BINDINGS, ForOp
from ...dialects.tile.memory import BufferOp
from ...support.errors import unknown
from .editing import refusal

MAX_LANES = 256
MAX_UNROLL = 1024


def vector_obstacle(loop: ForOp, *, reassociate: bool) -> str | None:
    """Why `loop` cannot run in vector lanes, if it cannot."""
    if any(isinstance(op, ForOp | BufferOp) for op in loop.block.ops):
        return "it holds a loop or a buffer; reorder it to be innermost"
    for dependence in carried(loop):
        if not dependence.is_reduction or not dependence.first.is_invariant_in(loop):
            return str(dependence)
        if not reassociate and not dependence.is_exact_reduction:
            return f"{dependence}, and rounds; pass reassociate=True to allow another order"
    return None


def vectorize(loop: ForOp, width: int | None = None, *, reassociate: bool = False) -> None:
    """Run `width` iterations at once, by default all. What is left over runs in a narrower vector.

    A reduction keeps one partial result in each lane, and combines them after the loop.
    """
    lanes = max(loop.trips, 1) if width is None else width
    if not 1 <= lanes <= MAX_LANES:
        raise refusal(loop, "vectorize", f"the width must be 1 to {MAX_LANES}, but is {lanes}")
    if obstacle := vector_obstacle(loop, reassociate=reassociate):
        raise refusal(loop, "vectorize", obstacle)
    loop.vector = IntegerAttr(lanes, i64)


def unroll(loop: ForOp, factor: int | None = None) -> None:
    """Repeat the body `factor` times in each turn of the loop; by default no loop remains."""
    copies = max(loop.trips, 1) if factor is None else factor
    if not 1 <= copies <= MAX_UNROLL:
        raise refusal(loop, "unroll", f"the factor must be 1 to {MAX_UNROLL}, but is {copies}")
    loop.unroll = IntegerAttr(copies, i64)


def bind(loop: ForOp, to: str) -> None:
    """Spread the iterations over `threads`, or over the `rows` or `columns` of an NPU's cores."""
    if to not in BINDINGS:
        raise unknown("binding", to, BINDINGS)
    if dependence := next(carried(loop), None):
        raise refusal(loop, "bind", str(dependence))
    loop.bind = StringAttr(to)
