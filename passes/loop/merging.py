"""Making one loop of two neighbours, so that what the first writes is still near for the second."""

import functools
from itertools import pairwise

from xdsl.ir import Block, Operation
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.tile.dependence import carried
from ...dialects.tile.indexed import variable
from ...dialects.tile.loops import ForOp
from ...dialects.tile.memory import AccessOp, BufferOp, LoadOp, StoreOp
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.ir.rewriting import move, ops_in
from .editing import (
    fix_blocks,
    insert_before,
    is_plain,
    refusal,
    require_unmarked,
    retype,
    substitute,
)

_MOST_STORES = 32  # In a nest that is merged unasked, since each merge analyses all of it again.


def neighbours(block: Block) -> list[tuple[ForOp, ForOp]]:
    """The loops that have nothing but buffers between them."""
    pairs = pairwise(op for op in block.ops if not isinstance(op, BufferOp))
    return [(a, b) for a, b in pairs if isinstance(a, ForOp) and isinstance(b, ForOp)]


def merge(first: ForOp, second: ForOp, *, keep_parallel: bool = False) -> ForOp:
    """Run both bodies in each iteration of one loop, which has the second's name.

    A buffer of which each iteration then touches only its own part shrinks to that part:

        t[I, J]                              for i
        for p: for j: t[p, j] = ...    ->      t[J]
        for i: for j: ... t[i, j]              for j: t[j] = ...
                                               for j: ... t[j]
    """
    action = f"merge '{first.label.data}' into"
    for loop in first, second:
        require_unmarked(loop, "merge")
    if first.trips != second.trips or first.conditions or second.conditions:
        raise refusal(second, action, "they need equal extents and no conditions")
    if any(loop.label == second.label for loop in ops_in(first, ForOp)[1:]):
        raise refusal(second, action, "the first holds a loop of that name")
    merged, earlier = second.clone(), first.clone()
    fix_blocks(merged)
    moved = list(earlier.block.ops)
    insert_before(second, merged)
    move(moved, InsertPoint.at_start(merged.block))
    substitute(merged, {earlier.index: variable(merged.index)})
    earlier.erase()

    def is_earlier(op: Operation) -> bool:
        return any(each.is_ancestor(op) for each in moved)

    for each in carried(merged):
        if keep_parallel or (is_earlier(each.sink) and not is_earlier(each.source)):
            error = refusal(second, action, f"{each}, and their order would change")
            Rewriter.erase_op(merged)
            raise error
    for loop in first, second:
        Rewriter.erase_op(loop)
    for buffer in dict.fromkeys(access.buffer.owner for access in ops_in(merged, StoreOp)):
        if isinstance(buffer, BufferOp) and buffer.parent is merged.parent:
            _shrink(buffer, merged)
    return merged


def _shrink(buffer: BufferOp, loop: ForOp) -> None:
    users = [use.operation for use in buffer.result.uses]
    accesses = [op for op in users if isinstance(op, AccessOp) and loop.is_ancestor(op)]
    if len(accesses) < len(users):
        return
    spec, own = spec_of(buffer.result), variable(loop.index)
    axes = [n for n in range(spec.rank) if all(op.expressions[n] == own for op in accesses)][:1]
    if axes or loop.trips == 1:
        kept = [axis for axis in range(spec.rank) if axis not in axes]
        indices = [[access.expressions[axis] for axis in kept] for access in accesses]
        smaller = retype(buffer, spec.reshaped(spec.shape[axis] for axis in kept))
        move([smaller], InsertPoint.at_start(loop.block))
        for access, index in zip(accesses, indices, strict=True):
            access.redirect(smaller.result, index)


def merge_rows(block: Block) -> None:
    """Merge each plain loop into the next if it feeds that and they stay parallel; then inwards."""
    refused, feeds = set[ForOp](), functools.cache(_feeds)
    while pair := next((x for x in neighbours(block) if x[0] not in refused and feeds(*x)), None):
        try:
            merged = merge(*pair, keep_parallel=True)
        except TegulaError:
            refused.add(pair[0])
            continue
        for buffer in [op for op in merged.block.ops if isinstance(op, BufferOp)]:
            _forward(buffer)
        merge_rows(merged.block)


def _forward(buffer: BufferOp) -> None:
    """Store-to-load forwarding of a scalar. A loop that holds a buffer cannot be vectorized."""
    users = [use.operation for use in buffer.result.uses]
    plain = [op for op in users if isinstance(op, LoadOp | StoreOp) and not op.mask]
    stores = [op for op in plain if isinstance(op, StoreOp)]
    if spec_of(buffer.result).rank or len(plain) < len(users) or len(stores) != 1:
        return
    (store,), loads = stores, [op for op in plain if isinstance(op, LoadOp)]
    if store.combiner or any(op.parent is not buffer.parent for op in plain):
        return
    if all(store.is_before_in_block(load) for load in loads):
        for load in loads:
            Rewriter.replace_op(load, [], [store.value])
        Rewriter.erase_op(store)
        Rewriter.erase_op(buffer)


def _feeds(first: ForOp, second: ForOp) -> bool:
    if first.trips != second.trips or not (is_plain(first) and is_plain(second)):
        return False
    written = [store.buffer for store in ops_in(first, StoreOp)]
    is_read = any(load.buffer in written for load in ops_in(second, LoadOp))
    return is_read and len(written) <= _MOST_STORES
