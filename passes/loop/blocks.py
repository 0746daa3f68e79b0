"""Taking an axis in blocks, across all the loops and buffers that run along it."""

from collections.abc import Mapping, Sequence

from xdsl.ir import SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.tile.blocks import BAND, BLOCKS_OF, OVER, UNPADDED
from ...dialects.tile.dependence import describe_access, is_defined_in
from ...dialects.tile.indexed import variable
from ...dialects.tile.indexing import value_of
from ...dialects.tile.loops import ForOp, loops_around
from ...dialects.tile.memory import AccessOp, BufferOp, StoreOp
from ...dialects.tile.ops import CheckedIndexOp
from ...support.ir.ir_types import MAX_ELEMENTS, spec_of
from ...support.ir.records import plain_value
from ...support.ir.rewriting import move, ops_in
from ...support.maths.affine import Affine
from ...support.maths.shapes import ceil_div
from ...support.sizes import lower_bound
from .editing import insert_before, refusal, require_unmarked, retype, substitute, zero_fill


def loops_over(outer: ForOp) -> list[ForOp]:
    """Those that run along the axis which `outer` may take in blocks."""
    axis = outer.attributes.get(BLOCKS_OF)
    return [loop for loop in ops_in(outer, ForOp) if axis and loop.attributes.get(OVER) == axis]


def block(outer: ForOp, size: int) -> None:
    """Have each iteration of `outer` take `size` elements of its axis. Its buffers shrink to that.

        for block to 1                      for block to 3
          t[20]                               t[8] = 0
          for i to 20: t[i] = a[i]    ->      for i to 8 where block * 8 + i < 20: t[i] = a[...]
          for i to 20: t[i] *= 2              for i to 8: t[i] *= 2

    Only loops that reach memory outside the block, or ask for it, get a tail. With a size of 1 no
    loop is needed.
    """
    members = _checked_members(outer, size)
    extent = members[0].trips
    axes = {op: _axes_along(op, members, outer) for op in ops_in(outer, BufferOp)}
    count = _common_count(outer, members)
    del outer.attributes[BLOCKS_OF]
    outer.trips = ceil_div(extent, size)
    if count is not None:
        outer.set_expressions([variable(outer.index) - (count + size - 1) // size])

    padded: set[ForOp] = set()
    for member in members:
        is_unpadded = UNPADDED in member.attributes
        part = _shortened(member, variable(outer.index) * size, size, axes)
        tail = variable(outer.index) * size + variable(part.index) - extent
        is_implied = any((tail - each).maximum() <= 0 for each in (Affine.of(-1), *part.conditions))
        if not is_implied and (part.conditions or is_unpadded or _reaches_outside(part, outer)):
            part.set_expressions([*part.conditions, tail])
            padded.update(() if is_unpadded else [part])
        elif size == 1 and not part.conditions:
            substitute(part, {part.index: Affine()})
            move(part.block.ops, InsertPoint.before(part))
            Rewriter.erase_op(part)

    for buffer in [op for op in axes if axes[op]]:
        spec = spec_of(buffer.result)
        shape = (size if axis in axes[buffer] else n for axis, n in enumerate(spec.shape))
        smaller = retype(buffer, spec.reshaped(shape))
        first = next(op for op in ops_in(outer, AccessOp) if op.buffer is smaller.result)
        if padded.intersection(loops_around(first)):
            zero_fill(smaller)


def skip_outside_band(sizes: Mapping[ForOp, int]) -> None:
    """Of two loops that now take blocks of these sizes, the inner runs only those in its band."""
    for inner in (loop for loop in sizes if BAND in loop.attributes):
        low, high = plain_value(inner.attributes.pop(BAND))
        for outer in [loop for loop in loops_around(inner) if loop in sizes][-1:]:
            distance = variable(inner.index) * sizes[inner] - variable(outer.index) * sizes[outer]
            bounds = distance - sizes[outer] - high, low - distance - sizes[inner]
            inner.set_expressions([*inner.conditions, *(x for x in bounds if x.maximum() >= 0)])


def _checked_members(outer: ForOp, size: int) -> list[ForOp]:
    if not 0 < lower_bound(size) <= MAX_ELEMENTS:
        raise refusal(outer, "block", f"the size must be from 1 to {MAX_ELEMENTS}, not {size}")
    members = loops_over(outer)
    if not members:
        reason = f"it needs the attribute '{BLOCKS_OF}', and loops with the same '{OVER}'"
        raise refusal(outer, "block", reason)
    for loop in outer, *members:
        require_unmarked(loop, "block")
    if outer.trips != 1 or outer.conditions or outer.index.uses:
        raise refusal(outer, "block", "it must run once, and nothing may use its index")
    if len({loop.trips for loop in members}) > 1:
        raise refusal(outer, "block", "the loops over its axis have different extents")
    if any(set(members).intersection(loops_around(loop)) for loop in members):
        raise refusal(outer, "block", "one loop over its axis is inside another")
    return members


def _axes_along(buffer: BufferOp, members: Sequence[ForOp], outer: ForOp) -> set[int]:
    """The buffer's axes that those loops index. Nothing else may index them."""
    accesses = [use.operation for use in buffer.result.uses if isinstance(use.operation, AccessOp)]
    indices = {variable(loop.index) for loop in members}
    keys = {loop.index for loop in members}
    axes = {
        axis
        for access in accesses
        for axis, index in enumerate(access.expressions)
        if any(var.key in keys for var in index.variables())
    }
    for access in accesses:
        if any(access.expressions[axis] not in indices for axis in axes):
            reason = f"{describe_access(access)} may reach into another block"
            raise refusal(outer, "block", reason)
    return axes


def _common_count(outer: ForOp, members: Sequence[ForOp]) -> Affine | None:
    """The iteration at which all those loops end, if that is known before `outer` starts."""
    first, *others = ({variable(op.index) - each for each in op.conditions} for op in members)
    counts = (
        count
        for count in first.intersection(*others)
        if not any(is_defined_in(value_of(var), outer) for var in count.variables())
    )
    return min(counts, key=Affine.maximum, default=None)


def _shortened(loop: ForOp, start: Affine, size: int, axes: dict[BufferOp, set[int]]) -> ForOp:
    """Put a loop over `size` iterations from `start` in its place."""
    part = ForOp(loop.label.data, size)
    own = variable(part.index)
    for access in ops_in(loop, AccessOp):
        if isinstance(buffer := access.buffer.owner, BufferOp) and (along := axes.get(buffer)):
            index = enumerate(access.expressions)
            access.set_expressions([own if axis in along else each for axis, each in index])
    values: dict[SSAValue, Affine] = {loop.index: start + own}
    part.set_expressions([condition.substitute(values) for condition in loop.conditions])
    insert_before(loop, part)
    move(loop.block.ops, InsertPoint.at_end(part.block))
    substitute(part, values)
    Rewriter.erase_op(loop)
    return part


def _reaches_outside(loop: ForOp, outer: ForOp) -> bool:
    """Whether a further iteration could fail, or touch memory that outlasts the block."""
    outside = (op for op in ops_in(loop, AccessOp) if not is_defined_in(op.buffer, outer))
    varies = any(isinstance(op, StoreOp) or not op.is_invariant_in(loop) for op in outside)
    return varies or bool(ops_in(loop, CheckedIndexOp))
