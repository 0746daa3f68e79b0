"""A kernel as one core sees it: loops in time, messages on its channels, and calls.

A condition that is the same for all cores skips an iteration. One that is not, or that depends on
a symbolic size, is a mask: the core then leaves out its calls, but still takes and gives its
objects, as the others of its row and its column do.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from xdsl.dialects import arith, func
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from ....dialects.program.npu_overlay import CALLS_BODY, Overlay
from ....dialects.tile.loops import ForOp, loops_around
from ....dialects.tile.memory import BufferOp, StoreOp
from ....support.devices.npu import Npu
from ....support.ir.ir_types import is_buffer, spec_of
from ....support.ir.labels import label_of
from ....support.ir.rewriting import ancestors, move, ops_in
from ....support.maths.affine import Affine, Var
from ....support.maths.shapes import ceil_div
from ..dataflow import AXES, bound_loops, refusal
from .copies import BoxCopy, OverlayChannel, box_copies
from .core_functions import Argument, BufferSlice, outlined
from .sized_kernels import is_sized, require_static_cores


@dataclass(eq=False)
class Repeat:
    """A loop around messages. An iteration runs if all its `conditions` are negative."""

    loop: ForOp
    conditions: Sequence[Affine]
    body: list[CoreStatement]


@dataclass(eq=False)
class Compute:
    function: func.FuncOp
    arguments: Sequence[Argument]
    masks: Sequence[Affine]


@dataclass(eq=False)
class Message:
    """The boxes of its copies one after another, and then filler up to whole objects."""

    copies: list[BoxCopy]
    masks: Sequence[Affine]
    object_bytes: int

    @property
    def channel(self) -> OverlayChannel:
        return self.copies[0].channel

    @property
    def size(self) -> int:
        return sum(copy.stream_bytes for copy in self.copies)

    @property
    def objects(self) -> int:
        return ceil_div(self.size, self.object_bytes)


CoreStatement: TypeAlias = Repeat | Compute | Message


def leaves(statements: Sequence[CoreStatement]) -> Iterator[Compute | Message]:
    for statement in statements:
        if isinstance(statement, Repeat):
            yield from leaves(statement.body)
        else:
            yield statement


def buffers_of(statement: CoreStatement) -> list[SSAValue]:
    match statement:
        case Repeat():
            return [x for leaf in leaves(statement.body) for x in buffers_of(leaf)]
        case Compute():
            whole = (x.buffer if isinstance(x, BufferSlice) else x for x in statement.arguments)
            return [x for x in whole if isinstance(x, SSAValue) and is_buffer(x)]
        case Message():
            return [copy.buffer for copy in statement.copies]


def uses_channel(statement: CoreStatement, channel: OverlayChannel) -> bool:
    return any(isinstance(x, Message) and x.channel is channel for x in leaves([statement]))


def object_bytes(overlay: Overlay, channel: OverlayChannel) -> int:
    return {
        OverlayChannel.ROW: overlay.row_bytes,
        OverlayChannel.COLUMN: overlay.column_bytes,
        OverlayChannel.RESULT: overlay.result_bytes,
    }[channel]


class CoreView:
    """This takes the kernel apart. An axis that it does not bind has one core."""

    def __init__(
        self, kernel: func.FuncOp, overlay: Overlay, npu: Npu, constants: Collection[int]
    ) -> None:
        require_static_cores(kernel)
        self._overlay, bound = overlay, bound_loops(kernel, npu)
        self.bound = {axis: bound.get(axis) or ForOp(axis, 1) for axis in AXES}
        self._copies = {copy.nest: copy for copy in box_copies(kernel, self.bound, constants)}
        self._control = {loop for nest in self._copies for loop in loops_around(nest)}
        self._control.update(bound.values())
        for loop in (x for x in ops_in(kernel, ForOp) if CALLS_BODY in x.attributes):
            self._control.update([*loops_around(loop), loop])
        self._hoist_large_buffers(kernel, npu)
        self._require_private_buffers(kernel)
        rows = self.bound["rows"].trips
        idle = [self.coordinate("rows") - rows] if rows < npu.compute_rows else []
        self.statements = _joined(list(self._statements(kernel.body.block, idle)))

    def coordinate(self, axis: str) -> Affine:
        """It may be beyond the bound loop's extent, in an idle core."""
        return Affine.of(Var(self.bound[axis].index, None))

    def _hoist_large_buffers(self, kernel: func.FuncOp, npu: Npu) -> None:
        """A small buffer within a stretch of compute is in registers, or on the stack."""
        scopes, stack = {kernel, *self._control}, npu.tiles["compute"].stack_bytes
        for op in ops_in(kernel, BufferOp):
            if op.memory not in (None, "l1"):
                raise refusal(op, f"an overlay has no buffers in {op.memory}")
            if op.parent_op() not in scopes and 2 * spec_of(op.result).nbytes > stack:
                stretch = next(outer for outer in ancestors(op) if outer.parent_op() in scopes)
                move([op], InsertPoint.before(stretch))

    def _require_private_buffers(self, kernel: func.FuncOp) -> None:
        for loop in (loop for loop in self.bound.values() if loop.trips > 1):
            for store in ops_in(loop, StoreOp):
                if store.buffer not in kernel.args and not loop.is_ancestor(store.buffer.owner):
                    name = f"%{label_of(store.buffer)}"
                    raise refusal(store, f"the {loop.binding} would have to share {name}")

    def _statements(self, block: Block, masks: Sequence[Affine]) -> Iterator[CoreStatement]:
        stretch: list[Operation] = []

        def computed() -> Iterator[Compute]:
            if stretch:
                yield Compute(*outlined(stretch), masks)
                stretch.clear()

        for op in list(block.ops):
            if isinstance(op, BufferOp | arith.ConstantOp | func.ReturnOp):
                continue
            if isinstance(op, ForOp) and (copy := self._copies.get(op)):
                is_result = copy.channel is OverlayChannel.RESULT
                if is_result and not copy.is_plain:
                    yield from computed()
                    stretch.append(op)
                yield from computed()
                if tail := copy.tail:
                    arguments = [copy.buffer, tail.valid_bytes]
                    yield Compute(tail.compactor(), arguments, [*masks, *tail.is_partial])
                yield self._message(copy, masks)
                if not (is_result or copy.is_plain):
                    stretch.append(op)
                    yield from computed()
            elif isinstance(op, ForOp) and op in self._control:
                yield from computed()
                yield from self._loop(op, masks)
            else:
                stretch.append(op)
        yield from computed()

    def _message(self, copy: BoxCopy, masks: Sequence[Affine]) -> Message:
        """Of the cores that have the same result, the first gives it."""
        if copy.channel is OverlayChannel.RESULT:
            outside = (x for x in AXES if not self.bound[x].is_ancestor(copy.nest))
            masks = [*masks, *(self.coordinate(x) - 1 for x in outside if self.bound[x].trips > 1)]
        return Message([copy], masks, object_bytes(self._overlay, copy.channel))

    def _loop(self, loop: ForOp, masks: Sequence[Affine]) -> Iterator[CoreStatement]:
        around = {outer.index for outer in (*loops_around(loop), loop)}
        if any(var.key not in around for each in loop.conditions for var in each.variables()):
            raise refusal(loop, f"data decide whether '{loop.label.data}' runs")
        if loop.binding in AXES:
            yield from self._statements(loop.block, [*masks, *loop.conditions])
            return
        cores = [bound.index for bound in self.bound.values()]
        varying = [x for x in loop.conditions if any(map(x.uses, cores)) or is_sized(x)]
        body = _joined(list(self._statements(loop.block, [*masks, *varying])))
        yield Repeat(loop, [x for x in loop.conditions if x not in varying], body)


def _joined(statements: list[CoreStatement]) -> list[CoreStatement]:
    """An input joins the one before it on its channel, if that saves an object."""
    kept: list[CoreStatement] = []
    for statement in statements:
        if isinstance(statement, Message) and (earlier := _partner(statement, kept)):
            earlier.copies += statement.copies
        else:
            kept.append(statement)
    return kept


def _partner(message: Message, before: Sequence[CoreStatement]) -> Message | None:
    (copy,) = message.copies
    for other in reversed(before) if copy.channel is not OverlayChannel.RESULT else ():
        if isinstance(other, Repeat) or copy.buffer in buffers_of(other):
            return None
        if isinstance(other, Message) and other.channel is copy.channel:
            together = ceil_div(other.size + message.size, message.object_bytes)
            is_alike = (
                other.masks == message.masks and other.copies[0].is_constant == copy.is_constant
            )
            return other if is_alike and together < other.objects + message.objects else None
    return None
