"""Gives attention the form that an NPU takes."""

import math
from collections.abc import Sequence
from dataclasses import replace

from ....dialects.ccuo.folding import known_scalar
from ....dialects.ccuo.graph import Graph, Tensor
from ....dialects.ccuo.operators.attending import Attending
from ....dialects.ccuo.operators.attention import Attention
from ....dialects.ccuo.operators.positions import MAX_POSITION
from ....dialects.ccuo.ops import OperatorOp
from ....dialects.ccuo.size_folding import known_sizes
from ....support.devices.npu import WORD_BYTES
from ....support.ir.ir_types import spec_of
from ....support.sizes import at_most, exact_quotient, is_static, upper_bound
from ....support.tensors.elements import BF16, BOOL, F32, I32
from ..narrowing import rounded

_FEW_QUERIES = 4  # With fewer, reading a cache of f32 takes longer than exact products do.


def for_an_npu(op: OperatorOp, graph: Graph, *, narrow: bool) -> Sequence[Tensor]:
    """The same attention, streamed. With `narrow` its products take the matrix instruction."""
    contract = op.contract
    assert isinstance(contract, Attending)
    q, k, v, mask, offsets, lengths, *others = (graph.tensor(x) for x in op.operands)
    contract = _without_idle_window(replace(contract, streamed=True), k, offsets)
    if narrow and is_static(k.shape[2]):  # Each step would round all of a cache again.
        q, k, v = map(rounded, (q, k, v))
    if narrow:
        contract = _rounding(contract, q)
    further, others = (others, []) if isinstance(contract, Attention) else ([], others)
    masks = [_in_words(mask), *map(_further_in_words, further)]
    if _may_stack_heads(contract, q, k):
        q, *masks = (_heads_as_queries(x, k.shape[1]) for x in (q, *masks))
    positions = map(_in_32_bits, (offsets, lengths))
    results = graph.apply_all(contract, [q, k, v, masks[0], *positions, *masks[1:], *others])
    if isinstance(new := results[0].value.owner, OperatorOp):
        new.attributes.update(op.annotations)
    specs = map(spec_of, op.results)
    return [y.reshape(x.shape).cast(x.element) for y, x in zip(results, specs, strict=True)]


def _without_idle_window(contract: Attending, k: Tensor, offsets: Tensor) -> Attending:
    """A causal mask hides nothing from a query at the last key."""
    known, (_, right) = known_sizes(offsets.value), contract.window
    if known and right >= 0 and all(at_most(k.shape[2], offset + right + 1) for offset in known):
        return replace(contract, causal=False, right_window=-1)
    return contract


def _rounding(contract: Attending, q: Tensor) -> Attending:
    if q.element == BF16 and isinstance(contract, Attention):
        return replace(contract, rounds_weights=True)
    is_worth_it = q.element == BF16 or upper_bound(q.shape[2]) >= _FEW_QUERIES
    return replace(contract, rounds_factors=True) if is_worth_it else contract


def _may_stack_heads(contract: Attending, q: Tensor, k: Tensor) -> bool:
    """Lone queries that share their keys can fill the rows of one matrix instruction."""
    has_position = max(contract.window) >= 0
    return is_static(*q.shape[1:3], k.shape[1]) and q.shape[2] == 1 and not has_position


def _heads_as_queries(x: Tensor, key_heads: int) -> Tensor:
    batch, heads, _, last = x.shape
    return x if heads == 1 else x.reshape((batch, key_heads, heads // key_heads, last))


def _in_32_bits(positions: Tensor) -> Tensor:
    """Those that data decide, which saturate. The kernel needs no operand for a size."""
    if positions.spec.count == 1 and known_sizes(positions.value):
        return positions
    return positions.op("maximum", -MAX_POSITION).op("minimum", MAX_POSITION).cast(I32)


def _has_whole_words(mask: Tensor) -> bool:
    """Whether a DMA can move its rows, or need not."""
    row_bytes = mask.shape[3] * mask.element.size
    is_number = mask.spec.count == 1 and known_scalar(mask.value) is not None
    return is_number or exact_quotient(row_bytes, WORD_BYTES) is not None


def _further_in_words(mask: Tensor) -> Tensor:
    return mask if _has_whole_words(mask) else mask.cast(I32 if mask.element == BOOL else F32)


def _in_words(mask: Tensor) -> Tensor:
    if _has_whole_words(mask):
        return mask
    if mask.element == BOOL:
        return mask.where(mask.graph.scalar(0, F32), -math.inf)
    return mask.cast(F32)
