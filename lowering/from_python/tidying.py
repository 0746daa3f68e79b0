"""Turns what a trace recorded into the IR that one would have written."""

from xdsl.dialects import arith, func
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from ...dialects.tile.loops import ForOp
from ...dialects.tile.memory import LoadOp, StoreOp
from ...dialects.tile.ops import CheckedIndexOp
from ...dialects.tile.scalars import COMBINERS, combining_op, constant_op
from ...passes.loop.editing import accesses_to, insert_before
from ...support.ir.ir_types import spec_of
from ...support.ir.rewriting import ops_in


def tidy(kernel: func.FuncOp) -> None:
    for store in ops_in(kernel, StoreOp):
        if store.combiner is None:
            _as_update(store)
    for op in reversed([inner for outer in kernel.body.ops for inner in outer.walk()]):
        if _is_dead(op):
            Rewriter.erase_op(op)


def _is_dead(op: Operation) -> bool:
    if isinstance(op, ForOp):
        return op.block.is_empty
    return bool(op.results) and not isinstance(op, CheckedIndexOp) and not op.results[0].uses


def _is_old_value(value: SSAValue, store: StoreOp) -> bool:
    """Whether `value` is what the element holds when `store` runs."""
    load = value.owner
    if not isinstance(load, LoadOp) or load.parent is not store.parent:
        return False
    op = load.next_op
    while op is not None and op is not store:
        if any(isinstance(access, StoreOp) for access in accesses_to(store.buffer, op)):
            return False
        op = op.next_op
    same_element = load.buffer is store.buffer and load.expressions == store.expressions
    return same_element and load.mask in (None, store.mask)


def _as_update(store: StoreOp) -> None:
    """Make `c[i] = c[i] + x` one accumulating store, which schedules know to be a reduction."""
    op, element = store.value.owner, spec_of(store.buffer).element
    names = {combining_op(combiner, element): combiner for combiner in COMBINERS}
    if _is_old_value(store.value, store):
        Rewriter.erase_op(store)
    elif isinstance(op, arith.SubfOp | arith.SubiOp) and _is_old_value(op.lhs, store):
        insert_before(store, zero := constant_op(-0.0, element))
        insert_before(store, negated := type(op)(zero, op.rhs))
        _accumulate(store, "add", negated.result)
    elif isinstance(op, Operation) and op.name in names:
        for old, other in (op.operands, op.operands[::-1]):
            if _is_old_value(old, store) and store.combiner is None:
                _accumulate(store, names[op.name], other)


def _accumulate(store: StoreOp, combiner: str, value: SSAValue) -> None:
    store.operands[0], store.combine = value, StringAttr(combiner)
