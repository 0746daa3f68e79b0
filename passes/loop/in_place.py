"""Accumulating in the destination, for machines that keep a tile of the result in memory."""

from xdsl.ir import Operation
from xdsl.rewriter import Rewriter

from ...dialects.tile.memory import BufferOp, LoadOp, StoreOp
from ...support.ir.ir_types import spec_of
from ...support.ir.labels import label_of
from ...support.ir.locations import error_at
from .conversions import TRUNCATIONS, converted, require_same_sums
from .editing import accesses_to


def _final_store(accumulator: BufferOp) -> StoreOp | None:
    """The store of a scalar's last value, unchanged or narrowed, to an element of its own."""
    scope = accumulator.parent_op()
    assert scope is not None
    accesses = accesses_to(accumulator.result, scope)
    if spec_of(accumulator.result).rank or not accesses or not isinstance(accesses[-1], LoadOp):
        return None
    store = accesses[-1].result.get_user_of_unique_use()
    if isinstance(store, TRUNCATIONS) and not any(isinstance(op, LoadOp) for op in accesses[:-1]):
        store = store.result.get_user_of_unique_use()
    elif (
        isinstance(store, StoreOp)
        and spec_of(store.buffer).element != spec_of(accumulator.result).element
    ):
        return None
    if not isinstance(store, StoreOp) or store.combiner or store.parent is not accumulator.parent:
        return None
    computed_here = any(value.owner.parent is store.parent for value in store.operands[1:])
    alone = accesses_to(store.buffer, scope) == [store]
    return store if alone and not (computed_here or store.mask or accesses[-1].mask) else None


def accumulate_in_place(accumulator: BufferOp, *, reassociate: bool = False) -> None:
    """Replace a scalar buffer by the element that it ends up in, which may be narrower.

    accumulator = 0                     c[i] = 0
    for k: accumulator += ...    ->     for k: c[i] += ...
    c[i] = accumulator
    """
    refusal = f"cannot accumulate %{label_of(accumulator.result)} in place"
    if (store := _final_store(accumulator)) is None:
        reason = "it is not a scalar whose last value is stored unchanged"
        raise error_at(accumulator, f"{refusal}: {reason}")
    scope = accumulator.parent_op()
    assert scope is not None
    *accesses, load = accesses_to(accumulator.result, scope)
    wide, narrow = (spec_of(buffer).element for buffer in (accumulator.result, store.buffer))
    stores = [op for op in accesses if isinstance(op, StoreOp)]
    if wide != narrow:
        require_same_sums([op for op in stores if op.combiner], narrow, refusal, reassociate)
    for op in stores:
        op.operands[0] = converted(op, op.value, wide, narrow)
    for access in accesses:
        access.redirect(store.buffer, store.expressions)
    for op in dict.fromkeys((store, store.value.owner, load, accumulator)):
        assert isinstance(op, Operation)
        Rewriter.erase_op(op)
