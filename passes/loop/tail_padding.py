"""Running a tail as a whole tile, on buffers that are made larger for it."""

import functools
from collections.abc import Sequence

from xdsl.dialects import arith, func
from xdsl.dialects.builtin import IntegerAttr, i64
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.tile.dependence import is_defined_in
from ...dialects.tile.loops import ForOp
from ...dialects.tile.memory import AccessOp, BufferOp, LoadOp, StoreOp
from ...dialects.tile.ops import ApplyOp, CheckedIndexOp
from ...dialects.tile.scalars import constant_op
from ...support.ir.ir_types import element_of, spec_of
from ...support.ir.labels import label_of
from ...support.ir.locations import inherit_location
from ...support.ir.rewriting import ops_in
from ...support.maths.affine import Affine
from ...support.sizes import larger, upper_bound
from .editing import accesses_to, facts_at, insert_before, is_in_range, refusal, retype, sweep


def pad(kernel: func.FuncOp, loop: ForOp) -> None:
    """Drop the conditions of `loop`, and let the added iterations work on padding.

        for i.1 to 8 where i.0 * 8 + i.1 < 20           a.padded[24] = a, and zeros
          c[i.0 * 8 + i.1] = a[i.0 * 8 + i.1]     ->    for i.1 to 8: c.padded[...] = a.padded[...]
                                                        c = c.padded[:20]

    An argument is padded in a copy. An access that the added iterations would make to real
    elements, such as the update of a sum, gets a mask.
    """
    tails = list(loop.conditions)
    if not tails:
        return
    if any(condition.maximum() == float("inf") for condition in tails):
        raise refusal(loop, "pad", "its condition is not the tail of a tiling")
    was_in_range = {access: is_in_range(access) for access in ops_in(loop, AccessOp)}
    loop.set_expressions([])
    masked: list[Operation] = [*ops_in(loop, CheckedIndexOp)]
    overhanging: dict[SSAValue, list[AccessOp]] = {}
    for access, in_range in was_in_range.items():
        is_shared_store = isinstance(access, StoreOp) and not is_defined_in(access.buffer, loop)
        if not in_range or (is_shared_store and not _lands_outside(access, tails)):
            masked.append(access)
        elif not is_in_range(access):
            overhanging.setdefault(access.buffer, []).append(access)
    _mask(loop, tails, masked)
    for buffer, accesses in overhanging.items():
        own = buffer.owner if isinstance(buffer.owner, BufferOp) else _copied(kernel, buffer)
        _enlarge(kernel, own, accesses)


def _lands_outside(store: AccessOp, tails: Sequence[Affine]) -> bool:
    """Whether `store` is beyond its buffer in each iteration that one of `tails` rules out."""
    axes = zip(store.expressions, spec_of(store.buffer).shape, strict=True)
    excesses = [excess for index, extent in axes for excess in (index - extent, -index - 1)]
    return all(
        any(excess.minimum(facts) >= 0 for excess in excesses)
        for facts in ([*facts_at(store), -tail - 1] for tail in tails)
    )


def _mask(loop: ForOp, tails: Sequence[Affine], ops: Sequence[Operation]) -> None:
    first = loop.block.first_op
    if not ops or first is None:
        return
    tests: list[Operation] = [zero := arith.ConstantOp(IntegerAttr(0, i64))]
    live: SSAValue | None = None
    for tail in tails:
        tests += [index := ApplyOp(tail), number := arith.IndexCastOp(index, i64)]
        tests.append(holds := arith.CmpiOp(number, zero, "slt"))
        tests += [arith.AndIOp(live, holds)] if live else []
        live = tests[-1].results[0]
    assert live is not None
    insert_before(first, *tests)
    for op in ops:
        if not isinstance(op, AccessOp):
            start = constant_op(0, element_of(op.operands[0].type))
            insert_before(op, start, harmless := arith.SelectOp(live, op.operands[0], start))
            op.operands[0] = harmless.result
        elif op.mask:
            insert_before(op, both := arith.AndIOp(live, op.mask))
            op.masked(both.result)
        else:
            op.masked(live)


def _copied(kernel: func.FuncOp, argument: SSAValue) -> BufferOp:
    """Have the whole kernel work on a copy of an argument."""
    spec, accesses = spec_of(argument), accesses_to(argument, kernel)
    local = BufferOp(f"{label_of(argument) or 'argument'}.padded", spec)
    for access in accesses:
        access.redirect(local.result, access.expressions)

    def copy(name: str, source: SSAValue, destination: SSAValue) -> list[Operation]:
        def moves(index: list[Affine]) -> list[Operation]:
            return [load := LoadOp(source, index), StoreOp(load.result, destination, index)]

        return sweep(f"{label_of(local.result)}.{name}", spec.shape, moves)

    first, last = kernel.body.block.first_op, kernel.body.block.last_op
    assert first is not None and last is not None
    insert_before(first, local, *copy("in", argument, local.result))
    if any(isinstance(access, StoreOp) for access in accesses):
        insert_before(last, *copy("out", local.result, argument))
    return local


def _greatest(index: Affine, facts: Sequence[Affine]) -> int:
    bound = index.greatest(facts)
    return int(bound) if isinstance(bound, float) else bound


def _enlarge(kernel: func.FuncOp, buffer: BufferOp, overhanging: Sequence[AccessOp]) -> None:
    """Put zeros around `buffer` on each axis, as far as these accesses reach."""
    spec = spec_of(buffer.result)
    reaches = [[(e, facts_at(access)) for e in access.expressions] for access in overhanging]
    before, shape = list[int](), list[int]()
    for extent, indices in zip(spec.shape, zip(*reaches, strict=True), strict=True):
        starts = [_greatest(-index, facts) for index, facts in indices]
        ends = [_greatest(index, facts) + 1 for index, facts in indices]
        before.append(functools.reduce(larger, starts, 0))
        shape.append(before[-1] + functools.reduce(larger, ends, extent))
    buffer = retype(buffer, spec.reshaped(shape))
    for access in accesses_to(buffer.result, kernel):
        access.set_expressions([i + n for i, n in zip(access.expressions, before, strict=True)])

    fills: list[Operation] = [zero := constant_op(0, spec.element)]
    for axis, extent in enumerate(spec.shape):
        for start, end in ((0, before[axis]), (before[axis] + extent, shape[axis])):

            def store(index: list[Affine], axis: int = axis, start: int = start) -> list[Operation]:
                shifted = [i + start if n == axis else i for n, i in enumerate(index)]
                return [StoreOp(zero.result, buffer.result, shifted)]

            slab = [*shape[:axis], end - start, *shape[axis + 1 :]]
            if upper_bound(end - start) > 0:
                fills += sweep(f"{label_of(buffer.result)}.zero", slab, store)
    for op in fills:
        inherit_location(op, buffer.location)
    Rewriter.insert_op(fills, InsertPoint.after(buffer))
