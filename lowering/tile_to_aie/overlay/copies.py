"""Finds the nests in which a kernel touches its arguments, and the boxes that they move."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import TypeGuard

from xdsl.dialects import func
from xdsl.ir import BlockArgument, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ....dialects.tile.copies import as_copy, perfect_nest
from ....dialects.tile.dependence import describe_access
from ....dialects.tile.indexed import variable
from ....dialects.tile.loops import ForOp, first_step, loops_around
from ....dialects.tile.memory import AccessOp, BufferOp, LoadOp, StoreOp
from ....passes.loop.editing import facts_at, insert_before, is_in_range, stores_zero
from ....support.devices.npu import WORD_BYTES
from ....support.errors import TegulaError
from ....support.ir.ir_types import spec_of
from ....support.ir.labels import label_of
from ....support.ir.rewriting import move, ops_in
from ....support.maths.affine import Affine
from ....support.maths.row_major import linearize
from ....support.maths.shapes import round_up
from ....support.sizes import is_static
from ....support.tensors.elements import TensorSpec
from ..dataflow import AXES, refusal
from .compaction import InnerTail, inner_tail
from .sized_kernels import is_sized


class OverlayChannel(Enum):
    ROW = "row"
    COLUMN = "column"
    RESULT = "result"


@dataclass(frozen=True, eq=False)
class BoxCopy:
    """Moves a dense box between an argument and the whole of a core's `buffer`.

    `position` is an element's offset in the argument, and `axes` are the box's, outermost first.
    """

    nest: ForOp
    argument: BlockArgument
    channel: OverlayChannel
    position: Affine
    axes: Sequence[ForOp]
    conditions: Sequence[Affine]
    buffer: SSAValue
    is_plain: bool
    """Otherwise `buffer` is a landing buffer, and the core runs the nest on that."""
    is_constant: bool
    tail: InnerTail | None
    """Of a result. The core compacts the buffer for it, in place."""
    boxes: int
    """How many lie side by side in a column's stream of inputs: one, or one for each row."""
    zeroed: Sequence[Affine]
    """A constant is packed with zeros where one of these conditions fails."""

    @property
    def unused(self) -> dict[SSAValue, int]:
        """The nest's other indices, which make no difference to what is moved."""
        return {loop.index: 0 for loop in perfect_nest(self.nest) if loop not in self.axes}

    @property
    def box_bytes(self) -> int:
        return round_up(spec_of(self.buffer).nbytes, WORD_BYTES)

    @property
    def stream_bytes(self) -> int:
        return self.boxes * self.box_bytes


def time_loops(op: Operation) -> list[ForOp]:
    """The loops around `op` that are not spread over the cores, outermost first."""
    return [loop for loop in loops_around(op) if loop.binding not in AXES]


def declaration(buffer: SSAValue) -> Operation:
    assert isinstance(buffer.owner, BufferOp)
    return buffer.owner


def _is_innermost_of_copy(
    op: Operation | None, arguments: Collection[SSAValue]
) -> TypeGuard[ForOp]:
    if not isinstance(op, ForOp) or op.binding in AXES:
        return False
    is_flat = not any(isinstance(inner, ForOp | BufferOp) for inner in op.block.ops)
    return is_flat and sum(each.buffer in arguments for each in ops_in(op, AccessOp)) == 1


def _looped(access: AccessOp) -> ForOp:
    """The copy of a single element, in a loop of one iteration."""
    is_store = isinstance(access, StoreOp)
    load, store = (access.prev_op, access) if is_store else (access, access.next_op)
    if not (isinstance(load, LoadOp) and isinstance(store, StoreOp)):
        raise _unstaged(access)
    if load.result.get_user_of_unique_use() is not store:
        raise _unstaged(access)
    insert_before(load, once := ForOp("element", 1))
    move([load, store], InsertPoint.at_end(once.block))
    return once


def _unstaged(access: AccessOp) -> TegulaError:
    where = f"{describe_access(access)} is in DRAM"
    return refusal(access, f"{where}, but a core reaches only L1; stage it there")


def _nest_of(access: AccessOp, arguments: Collection[SSAValue]) -> ForOp:
    if not _is_innermost_of_copy(nest := access.parent_op(), arguments):
        nest = _looped(access)
    if not _is_innermost_of_copy(nest, arguments):
        raise _unstaged(access)
    while isinstance(outer := nest.parent_op(), ForOp):
        if outer.binding in AXES or outer.only_loop is not nest or not is_static(outer.trips):
            break
        nest = outer
    return nest


def _check(access: AccessOp) -> None:
    what, element = describe_access(access), spec_of(access.buffer).element
    loops = {loop.index for loop in loops_around(access)}
    deciding = [access.position, *(facts_at(access) if isinstance(access, StoreOp) else ())]
    if element.size > WORD_BYTES:
        raise refusal(access, f"the cores have no vectors of {element}")
    if any(var.key not in loops for each in deciding for var in each.variables()):
        raise refusal(access, f"data decide where {what} is, and a DMA's addresses are fixed")
    if isinstance(access, StoreOp) and (access.combiner or access.mask):
        raise refusal(access, f"{what} is masked or accumulates, which a DMA cannot do")
    if not (access.mask or is_in_range(access)):
        raise refusal(access, f"{what} may be out of range")


def _channel(access: AccessOp, bound: Mapping[str, ForOp]) -> OverlayChannel:
    if isinstance(access, StoreOp):
        return OverlayChannel.RESULT
    by_column, by_row = (access.position.uses(bound[axis].index) for axis in AXES)
    is_one_stream = bound["columns"].trips == 1 and not by_row
    return OverlayChannel.COLUMN if by_column or is_one_stream else OverlayChannel.ROW


def _is_plain(nest: ForOp, local: AccessOp, axes: Sequence[ForOp], fill: ForOp | None) -> bool:
    """Whether the stream's order is the buffer's.

    With a tail, junk must overwrite nothing, and nothing may need a result once it is compacted.
    """
    extents = [loop.trips for loop in axes]
    dense = linearize([variable(loop.index) for loop in axes], extents)
    ones = {loop.index: 0 for loop in perfect_nest(nest) if loop.trips == 1}
    if (
        local.position.substitute(ones) != dense
        or math.prod(extents) != spec_of(local.buffer).count
    ):
        return False
    if not any(loop.conditions for loop in perfect_nest(nest)):
        return True
    scope = declaration(local.buffer).parent
    assert scope is not None
    accesses = [
        op
        for op in ops_in(scope, AccessOp)
        if op.buffer is local.buffer and not (fill and fill.is_ancestor(op))
    ]
    is_at_an_end = local is accesses[0 if isinstance(local, StoreOp) else -1]
    return is_at_an_end and time_loops(declaration(local.buffer)) == time_loops(nest)


def _zero_fill(nest: ForOp, position: Affine, local: AccessOp) -> ForOp | None:
    """The nest that clears the buffer just before, if packing a constant can do that instead."""
    own, fill = {var.key for var in position.variables()}, nest.prev_op
    conditions = [condition for loop in perfect_nest(nest) for condition in loop.conditions]
    free = (x for each in conditions for x in each.variables() if x.key not in own)
    if not isinstance(fill, ForOp) or not conditions or any(map(is_sized, conditions)):
        return None
    clears = all(
        isinstance(op, StoreOp) and stores_zero(op) and op.buffer is local.buffer
        for op in ops_in(fill, AccessOp)
    )
    return fill if clears and all(var.extent == 1 for var in free) else None


def _box_copy(
    nest: ForOp, access: AccessOp, bound: Mapping[str, ForOp], is_constant: bool
) -> BoxCopy:
    argument, position, channel = access.buffer, access.position, _channel(access, bound)
    assert isinstance(argument, BlockArgument)
    is_constant &= not is_sized(position)  # It could not be packed.
    copy = as_copy(nest)
    local = copy and (copy.load if copy.store is access else copy.store)
    axes = [x for x in perfect_nest(nest) if x.trips > 1 and position.uses(x.index)]
    if not is_constant:
        axes.sort(key=lambda loop: -first_step(position, loop))
    elif local:  # It is packed in whatever order suits the core.
        axes.sort(key=lambda loop: -first_step(local.position, loop))
    fill = _zero_fill(nest, position, local) if local and is_constant else None
    conditions = facts_at(access)
    is_plain = local is not None and _is_plain(nest, local, axes, fill)
    zeroed = [x for loop in perfect_nest(nest) for x in loop.conditions if is_plain and fill]
    if is_plain and fill:
        Rewriter.erase_op(fill)
    if local and is_plain:
        buffer = local.buffer
    else:
        spec = TensorSpec(tuple(loop.trips for loop in axes), spec_of(argument).element)
        insert_before(nest, landing := BufferOp(f"{label_of(argument) or 'argument'}.box", spec))
        access.redirect(buffer := landing.result, [variable(loop.index) for loop in axes])
    rows = bound["rows"]
    boxes = rows.trips if channel is OverlayChannel.COLUMN and position.uses(rows.index) else 1
    is_result, size = channel is OverlayChannel.RESULT, spec_of(argument).element.size
    tail = inner_tail(axes, conditions, size) if is_result else None
    return BoxCopy(
        nest,
        argument,
        channel,
        position,
        axes,
        conditions,
        buffer,
        is_plain,
        is_constant,
        tail,
        boxes,
        zeroed,
    )


def box_copies(
    kernel: func.FuncOp, bound: Mapping[str, ForOp], constants: Collection[int]
) -> Iterator[BoxCopy]:
    """A nest that does more than to copy gets a landing buffer in the place of its argument."""
    arguments = set(kernel.args)
    accesses = [op for op in ops_in(kernel, AccessOp) if op.buffer in arguments]
    written = {op.buffer for op in accesses if isinstance(op, StoreOp)}
    nests = [_nest_of(access, arguments) for access in accesses]
    for access in accesses:
        _check(access)
        if access.buffer in written and not isinstance(access, StoreOp):
            raise refusal(access, f"%{label_of(access.buffer)} is both read and written")
    for nest, access in zip(nests, accesses, strict=True):
        assert isinstance(access.buffer, BlockArgument)
        yield _box_copy(nest, access, bound, access.buffer.index in constants)
