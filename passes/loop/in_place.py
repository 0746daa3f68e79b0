"""Accumulating in the destination, for machines that keep a tile of the result in memory."""

from xdsl.rewriter import Rewriter

from ...dialects.tile.memory import BufferOp, LoadOp, StoreOp
from ...support.ir_types import spec_of
from ...support.locations import error_at
from .editing import accesses_to


def final_copy(accumulator: BufferOp) -> StoreOp | None:
    """The store that copies a scalar's last value out unchanged, to an element of its own."""
    scope = accumulator.parent_op()
    assert scope is not None
    accesses = accesses_to(accumulator.result, scope)
    if spec_of(accumulator.result).rank or not accesses or not isinstance(accesses[-1], LoadOp):
        return None
    store = accesses[-1].result.get_user_of_unique_use()
    if not isinstance(store, StoreOp) or store.combiner or store.parent is not accumulator.parent:
        return None
    if store.mask or accesses[-1].mask:
        return None
    computed_here = any(value.owner.parent is store.parent for value in store.operands[1:])
    same_type = spec_of(store.buffer).element == spec_of(accumulator.result).element
    alone = accesses_to(store.buffer, scope) == [store]
    return store if same_type and alone and not computed_here else None


def accumulate_in_place(accumulator: BufferOp) -> None:
    """Replace a scalar buffer by the element that it ends up in.

    total = 0                           c[i] = 0
    for k: total += ...       ->        for k: c[i] += ...
    c[i] = total
    """
    store = final_copy(accumulator)
    if store is None:
        reason = "it is not a scalar whose last value is stored unchanged"
        name = accumulator.result.name_hint
        raise error_at(accumulator, f"cannot accumulate %{name} in place: {reason}")
    scope, load = accumulator.parent_op(), store.value.owner
    assert scope is not None and isinstance(load, LoadOp)
    for access in accesses_to(accumulator.result, scope):
        access.redirect(store.buffer, store.expressions)
    for op in (store, load, accumulator):
        Rewriter.erase_op(op)
