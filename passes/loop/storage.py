"""How a kernel's own buffers lie in memory. No step here changes what an element holds."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from xdsl.ir import Operation
from xdsl.rewriter import Rewriter

from ...dialects.tile.loops import loops_around
from ...dialects.tile.memory import AccessOp, BufferOp
from ...support.errors import TegulaError
from ...support.ir.ir_types import MAX_ELEMENTS, spec_of
from ...support.ir.labels import label_of
from ...support.ir.locations import error_at
from ...support.ir.rewriting import ancestors
from ...support.sizes import is_static
from .body import Body, local_buffers
from .editing import insert_before, is_in_range, retype
from .primitive import Primitive


def _accesses(buffer: BufferOp, action: str) -> list[AccessOp]:
    """They must be in range: in a larger buffer, one that is not would go unnoticed."""
    users = [use.operation for use in buffer.result.uses]
    accesses = [op for op in users if isinstance(op, AccessOp)]
    if len(accesses) < len(users) or not all(map(is_in_range, accesses)):
        reason = "not every use is a load or a store that is proved to be in range"
        raise error_at(buffer, f"cannot {action} %{label_of(buffer.result)}: {reason}")
    return accesses


@dataclass(frozen=True)
class LayOut(Primitive):
    """Store a buffer with its axes in this `order`, and with `padding` elements after each row.

    Padding keeps rows in different banks of memory. In Halide this is `reorder_storage` and
    `align_storage`.
    """

    name = "loop-lay-out"
    buffer: str
    order: tuple[int, ...] = ()
    padding: int = 0

    def rewrite(self, kernel: Body) -> None:
        for buffer in local_buffers(kernel, self.buffer):
            spec, cannot = spec_of(buffer.result), f"cannot lay out %{self.buffer}"
            order = self.order or range(spec.rank)
            if not spec.rank or sorted(order) != list(range(spec.rank)):
                reason = f"{list(order)} is not an order of its {spec.rank} axes"
                raise error_at(buffer, f"{cannot}: {reason}")
            if not (is_static(self.padding) and 0 <= self.padding <= MAX_ELEMENTS):
                raise error_at(buffer, f"{cannot} with a padding of {self.padding}")
            accesses, (*rows, length) = _accesses(buffer, "lay out"), (spec.shape[n] for n in order)
            retype(buffer, spec.reshaped([*rows, length + self.padding]))
            for access in accesses:
                access.set_expressions([access.expressions[axis] for axis in order])


@dataclass(frozen=True)
class ShareStorage(Primitive):
    """Keep in one buffer all those of these names, which must be in use one after another.

    It has the first name, and on each axis the greatest of their extents.
    """

    name = "loop-share-storage"
    buffers: tuple[str, ...]

    def rewrite(self, kernel: Body) -> None:
        buffers = [op for name in dict.fromkeys(self.buffers) for op in local_buffers(kernel, name)]
        if not buffers:
            raise TegulaError("cannot share storage: name some buffers")
        first, specs = buffers[0], [spec_of(buffer.result) for buffer in buffers]
        for buffer, spec in zip(buffers, specs, strict=True):
            if not is_static(*spec.shape):
                raise _refusal(first, buffer, f"{spec} varies by call")
            if (spec.element, spec.rank) != (specs[0].element, specs[0].rank):
                raise _refusal(first, buffer, f"{specs[0]} and {spec} differ in type or rank")
            if (buffer.memory, buffer.depth) != (first.memory, first.depth):
                raise _refusal(first, buffer, "they differ in memory space or copies")
            if {x for x in loops_around(buffer) if x.bind or x.instruction} != {
                x for x in loops_around(first) if x.bind or x.instruction
            }:
                raise _refusal(first, buffer, "they are in different bound loops")
        position = {op: number for number, op in enumerate(kernel.function.walk())}
        lives = {x: [position[op] for op in _in_use(x)] for x in buffers if x.result.uses}
        for earlier, later in pairwise(sorted(lives, key=lambda buffer: min(lives[buffer]))):
            if max(lives[earlier]) >= min(lives[later]):
                raise _refusal(earlier, later, "they are in use at the same time")
        shape = map(max, zip(*(spec.shape for spec in specs), strict=True))
        shared = BufferOp(self.buffers[0], specs[0].reshaped(shape), first.memory, first.depth)
        insert_before(_first_statement(sorted(buffers, key=position.__getitem__)), shared)
        for buffer in buffers:
            Rewriter.replace_op(buffer, [], [shared.result])


def _refusal(one: BufferOp, other: BufferOp, reason: str) -> TegulaError:
    names = f"%{label_of(one.result)} and %{label_of(other.result)}"
    return error_at(other, f"{names} cannot share storage: {reason}")


def _in_use(buffer: BufferOp) -> list[Operation]:
    """All the ops of those statements beside it that touch it."""
    accesses = _accesses(buffer, "share the storage of")
    statements = {x for op in accesses for x in (op, *ancestors(op)) if x.parent is buffer.parent}
    return [op for statement in statements for op in statement.walk()]


def _first_statement(buffers: Sequence[BufferOp]) -> Operation:
    """That which holds the first of them, in the innermost block that holds them all."""
    return next(
        op
        for op in (buffers[0], *ancestors(buffers[0]))
        if op.parent and all(map(op.parent.is_ancestor, buffers))
    )
