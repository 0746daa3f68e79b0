"""Labels a streamed attention's kernel for its schedule, and describes it for the estimate."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from xdsl.ir import BlockArgument, Operation, SSAValue

from ....dialects.tile.blocks import BAND
from ....dialects.tile.loops import ForOp, first_step
from ....dialects.tile.memory import AccessOp, LoadOp, StoreOp
from ....passes.aie.costs.attention_blocks import (
    BY_BLOCK,
    BY_ROUND,
    BY_TILE,
    GRID,
    HeadNest,
    HeadOperand,
    HeadShape,
)
from ....passes.aie.costs.issue import added_up, busiest_slot, issued_ops, issues_of
from ....passes.aie.costs.overlay_time import LANES
from ....passes.aie.costs.products import matrix_instruction
from ....passes.loop.attention_nests import AttentionLoops, AttentionNest
from ....passes.loop.packing import before_extension, ops_behind, summed_products
from ....passes.loop.relabeling import with_labels
from ....passes.loop.schedule import Kernel
from ....support.devices.npu import Npu
from ....support.ir.ir_types import spec_of
from ....support.ir.locations import error_at
from ....support.ir.records import plain_value
from ....support.ir.rewriting import ops_in
from ....support.sizes import is_static, typical, upper_bound
from ....support.tensors.elements import BF16, F32

PRODUCTS = "qk", "pv"
_INNERMOST = "channel", "key", "query"  # The first of these that a nest has gets the vectors.


class StreamedAttention(NamedTuple):
    """A loop is called as its nest and its axis, as in `qk.key` and `softmax2.query`."""

    kernel: Kernel
    shape: HeadShape
    operands: Mapping[tuple[str, int], HeadOperand]
    """By the name of the nest, which is empty for a scalar outside all, and by position."""


def streamed_attention(kernel: Kernel, loops: AttentionLoops, npu: Npu) -> StreamedAttention:
    """An error says why an overlay cannot take it."""
    _require_fixed_grid(loops)
    _require_plain_operands(kernel, loops)
    (key, query, channel), pv = loops.product("qk").loops.values(), loops.product("pv")
    queries, weights = map(loops.own_factor, PRODUCTS)
    assert queries and weights
    scores, sums = (ops_in(loops.product(x).outermost, StoreOp)[0].buffer for x in PRODUCTS)
    is_rounded = spec_of(weights).element == BF16

    named = dict(_named(loops))
    wanted = dict(zip((x.index for x in (*loops.grid, loops.keys)), (*GRID, "keys"), strict=True))
    for name, nest in named.items():
        wanted |= {loop.index: f"{name}.{axis}" for axis, loop in nest.loops.items()}
    wanted |= {queries: "queries", sums: "sums", weights: "weights"}
    wanted[scores] = "scores"  # Exact weights are in the same buffer.
    operands = dict(_operands(loops, named))
    shape = HeadShape(
        units=(*(loop.trips for loop in loops.grid[:-1]), query.trips),
        keys=max(typical(key.trips), 1),
        is_growing=not is_static(key.trips),
        band=tuple(plain_value(band)) if (band := loops.keys.attributes.get(BAND)) else None,
        width=channel.trips,
        value_width=pv.loops["channel"].trips,
        mac=matrix_instruction(kernel.function, BF16, npu) if is_rounded else None,
        operands=tuple(operands.values()),
        nests=tuple(_described(nest, loops, is_rounded, npu) for nest in loops.nests),
    )
    return StreamedAttention(with_labels(kernel, wanted), shape, operands)


def _require_fixed_grid(loops: AttentionLoops) -> None:
    outermost = loops.grid[0]
    if len(loops.grid) != len(GRID):
        raise error_at(outermost, "data decide which keys this attention reads: it is not streamed")
    (key, *qk), (_, *pv) = (loops.product(kind).loops.values() for kind in PRODUCTS)
    extents = [loop.trips for loop in (*loops.grid, *qk, *pv)]
    if not is_static(*extents):
        raise error_at(outermost, "of an attention's sizes, only the number of keys may vary")
    if min(*extents, upper_bound(key.trips)) < 1:
        raise error_at(outermost, "this attention has nothing to multiply")


def _require_plain_operands(kernel: Kernel, loops: AttentionLoops) -> None:
    for access in ops_in(kernel.function, AccessOp):
        element = spec_of(access.buffer).element
        if not loops.grid[0].is_ancestor(access):
            raise error_at(access, "a core takes no other nest before or after an attention")
        if element.bits > F32.bits:
            raise error_at(access, f"the cores have no vectors of {element}")


def _named(loops: AttentionLoops) -> Iterator[tuple[str, AttentionNest]]:
    counts = Counter[str]()
    for nest in loops.nests:
        yield f"{nest.kind}{counts[nest.kind] or ''}", nest
        counts[nest.kind] += 1


def _depth(nest: AttentionNest, loops: AttentionLoops) -> int:
    if nest.kind in PRODUCTS:
        return BY_TILE
    return BY_BLOCK if loops.keys.is_ancestor(nest.outermost) else BY_ROUND


def _operands(
    loops: AttentionLoops, named: Mapping[str, AttentionNest]
) -> Iterator[tuple[tuple[str, int], HeadOperand]]:
    for access in ops_in(loops.grid[0], AccessOp):
        argument = access.buffer
        if not isinstance(argument, BlockArgument):
            continue
        name = next((name for name, x in named.items() if x.outermost.is_ancestor(access)), "")
        own = dict(zip(GRID, loops.grid, strict=True)) | (named[name].loops if name else {})
        axes = {x: loop for x, loop in own.items() if not access.is_invariant_in(loop)}
        operand = HeadOperand(
            kind=named[name].kind if name else "",
            depth=_depth(named[name], loops) if name else BY_ROUND,
            axes=frozenset({*axes, *(["block"] if "query" in axes else [])}),
            run=_contiguous(access, axes),
            element_bytes=spec_of(argument).element.size,
            is_result=isinstance(access, StoreOp),
        )
        yield (name, argument.index), operand


def _contiguous(access: AccessOp, axes: Mapping[str, ForOp]) -> tuple[str, ...]:
    """The axis whose elements lie end to end, and after whole rows of channels the next such."""
    by_step = {first_step(access.position, x): name for name, x in axes.items() if x.trips != 1}
    if by_step.get(1) == "channel" and (outer := by_step.get(axes["channel"].trips)):
        return "channel", outer
    return (by_step[1],) if 1 in by_step else ()


def _described(nest: AttentionNest, loops: AttentionLoops, is_rounded: bool, npu: Npu) -> HeadNest:
    axes = [axis for axis in reversed(_INNERMOST) if axis in nest.loops]
    ops = list(ops_in(nest.outermost, ForOp)[-1].block.ops)
    if is_rounded and nest.kind in PRODUCTS:
        axes.remove("query")
        ops = ops_behind(_shared_factor(nest), nest.outermost)
    cycles = busiest_slot(added_up(issues_of(op, npu) for op in issued_ops(ops)))
    combining = _combining_cycles(ops, nest.loops[axes[-1]], npu)
    each = cycles + npu.timing.loop_cycles
    return HeadNest(nest.kind, _depth(nest, loops), tuple(axes), each, combining)


def _shared_factor(nest: AttentionNest) -> SSAValue:
    """The key or the value, in bf16."""
    (product,), query = summed_products(nest.outermost), nest.loops["query"]

    def is_shared(factor: SSAValue) -> bool:
        loads = (op for op in ops_behind(factor, nest.outermost) if isinstance(op, LoadOp))
        return all(load.is_invariant_in(query) for load in loads)

    return before_extension(next(filter(is_shared, product.operands)))[0]


def _combining_cycles(ops: list[Operation], vector: ForOp, npu: Npu) -> float:
    """A shuffle and an op halve each accumulator's lanes, until one is left."""
    updates = (op for op in ops if isinstance(op, StoreOp) and op.combiner)
    count = sum(op.is_invariant_in(vector) for op in updates)
    return count * math.log2(LANES) * 2 * npu.timing.float_op_cycles
