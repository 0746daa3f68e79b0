"""Runs a nest that only rearranges a buffer as one strided copy, at the speed of memory."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import as_strided
from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue

from ...dialects.tile.copies import perfect_nest
from ...dialects.tile.loops import ForOp
from ...dialects.tile.memory import AccessOp, LoadOp, StoreOp
from ...dialects.tile.scalars import evaluator
from ...support.ir.ir_types import spec_of
from ...support.ir.rewriting import free_values
from ...support.maths.affine import Affine, Var
from ...support.maths.injectivity import determined
from ...support.maths.row_major import linearize
from ...support.tensors.elements import Array


def copy_strided(nest: ForOp, source: Array, destination: Array) -> bool:
    """`destination` must be full of zeros. Returns False, having done nothing, for another nest.

    It is a perfect nest of a load, arithmetic on that, and a store. Its indices are linear, and its
    conditions only keep the load within the source.
    """
    loops = perfect_nest(nest)
    body = list(loops[-1].block.ops)
    match [op for op in body if op.dialect_name() not in ("arith", "math")]:
        case [LoadOp(mask=None) as load, StoreOp(mask=None, combiner=None) as store]:
            arithmetic = [op for op in body if op not in (load, store)]
        case _:
            return False
    outer = [value.owner for value in free_values(arithmetic) if value is not load.result]
    constants = [op for op in outer if isinstance(op, arith.ConstantOp)]
    if len(constants) < len(outer) or not _is_rearrangement(loops, load, store):
        return False
    if store.value not in (load.result, *(op.results[0] for op in arithmetic)):
        return False
    values = _computed([*constants, *arithmetic], load, source)[store.value]
    values = np.broadcast_to(values, source.shape).view(destination.dtype)
    reaches = zip(load.expressions, source.shape, strict=True)
    tails = [(0, max(int(index.maximum()) + 1 - extent, 0)) for index, extent in reaches]
    bits = f"u{destination.itemsize}"
    padded = np.pad(values.view(bits), tails) if np.any(tails) else values.view(bits)
    _view(destination.view(bits), store, loops)[...] = _view(padded, load, loops)
    return True


def _is_rearrangement(loops: Sequence[ForOp], load: LoadOp, store: StoreOp) -> bool:
    reads, writes = load.expressions, store.expressions
    counters = {Var(loop.index, loop.trips) for loop in loops}
    if not all(index.terms.keys() <= counters for index in (*reads, *writes)):
        return False
    bounds = [index - n for index, n in zip(reads, spec_of(load.buffer).shape, strict=True)]
    conditions = {condition for loop in loops for condition in loop.expressions}
    return (
        _may_fail(conditions) == _may_fail(set(bounds))
        and all(index.minimum() >= 0 for index in reads)
        and all(map(Affine.is_within, writes, spec_of(store.buffer).shape))
        and determined(writes) >= {counter for counter in counters if counter.extent != 1}
    )


def _may_fail(conditions: set[Affine]) -> set[Affine]:
    return {condition for condition in conditions if condition.maximum() >= 0}


def _computed(ops: Sequence[Operation], load: LoadOp, source: Array) -> dict[SSAValue, Array]:
    values: dict[SSAValue, Array] = {
        load.result: source.view(spec_of(load.buffer).element.signless.dtype)
    }
    with np.errstate(all="ignore"):
        for op in ops:
            values[op.results[0]] = evaluator(op)(*(values[operand] for operand in op.operands))
    return values


def _view(array: Array, access: AccessOp, loops: Sequence[ForOp]) -> Array:
    """The element that each iteration touches, with an axis for each loop."""
    position = linearize(access.expressions, array.shape)
    strides = [(position.stride(loop.index) or 0) * array.itemsize for loop in loops]
    first = np.ascontiguousarray(array).reshape(-1)[position.constant :]
    return as_strided(first, [loop.trips for loop in loops], strides)
