"""Attention has no weight to shrink, so it is narrowed only where bf16 is multiplied faster."""

import math
from collections.abc import Sequence
from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp

from ...dialects.ccuo.graph import Graph, Tensor
from ...dialects.ccuo.operators.attention import Attending, Attention, FlashAttention
from ...dialects.ccuo.operators.positions import MAX_POSITION
from ...dialects.ccuo.ops import OperatorOp
from ...dialects.ccuo.size_folding import known_sizes
from ...dialects.program.module import TARGET, functions, target_cpu
from ...dialects.program.precisions import FLOAT, KEEP, LayerPrecision
from ...dialects.program.state_attributes import has_varying_state
from ...support.devices.npu import WORD_BYTES
from ...support.ir.records import get_text
from ...support.sizes import exact_quotient, is_static, typical, upper_bound
from ...support.tensors.elements import BF16, BOOL, F16, F32, I32
from ..targets.lookup import target_named
from .layers import node_name
from .narrowing import operator_in_bf16, rewritten, rounded

_LEAST_GAIN = 1.5  # Of the products' rate, to repay rounding and packing.
_EXAMPLE = 128, 128, 128
_LANES = 16  # Of a vector of accumulators, and the side of a tile.
_FEW_QUERIES = 4  # With fewer, reading a cache of f32 takes longer than exact products do.
_WIDEST = 512  # Of a head that runs in tiles.


def is_faster_in_bf16(module: ModuleOp) -> bool:
    if get_text(module, TARGET) != "cpu":
        return False
    cpu, rate = target_cpu(module), target_named("cpu").schedules().product_rate
    return rate(cpu, BF16, BF16, *_EXAMPLE) > _LEAST_GAIN * rate(cpu, F32, F32, *_EXAMPLE)


def is_narrowable(op: OperatorOp) -> bool:
    return op.CONTRACT is Attention and op.operand_specs[0].element in (F32, F16, BF16)


def choice_for(op: OperatorOp, module: ModuleOp) -> LayerPrecision:
    """On a CPU that `is_faster_in_bf16`."""
    if obstacle := _obstacle(op, module):
        return LayerPrecision(node_name(op), KEEP, FLOAT, obstacle)
    return LayerPrecision(node_name(op), "bf16", "bf16", "its products are then faster")


def _obstacle(op: OperatorOp, module: ModuleOp) -> str | None:
    q, k, v, *_ = op.operand_specs
    (queries, width), keys, value_width = q.shape[2:], k.shape[2], v.shape[3]
    if not is_static(width, value_width):
        return "the width of its heads varies by call"
    narrowest, widest = sorted((width, value_width))
    if narrowest < _LANES or widest > _WIDEST or value_width % _LANES:
        return f"heads of {width} and values of {value_width} do not suit the instructions for bf16"
    if min(typical(queries), typical(keys)) < _LANES:
        return f"{typical(queries)} queries and {typical(keys)} keys do not repay the rounding"
    may_have_cache = queries != keys and not is_static(queries, keys)
    if q.element != BF16 and (may_have_cache or any(map(has_varying_state, functions(module)))):
        return "each step would round a whole cache again"
    return None


def in_bf16(op: OperatorOp, graph: Graph) -> Sequence[Tensor]:
    attention = op.contract
    assert isinstance(attention, Attention)
    return operator_in_bf16(op, graph, replace(attention, rounds_weights=True))


def for_an_npu(op: OperatorOp, graph: Graph, *, narrow: bool) -> Sequence[Tensor]:
    """The same attention, streamed. With `narrow` its products take the matrix instruction."""
    contract = op.contract
    assert isinstance(contract, Attending)
    contract = replace(contract, streamed=True)
    q, k, v, mask, offsets, lengths, *others = (graph.tensor(x) for x in op.operands)
    is_cache = not is_static(k.shape[2])  # Each step would round all of it again.
    if narrow and not is_cache:
        q, k, v = map(rounded, (q, k, v))
    if narrow and q.element == BF16 and not isinstance(contract, FlashAttention):
        contract = replace(contract, rounds_weights=True)
    elif narrow and (q.element == BF16 or upper_bound(q.shape[2]) >= _FEW_QUERIES):
        contract = replace(contract, rounds_factors=True)
    positions = map(_in_32_bits, (offsets, lengths))
    return rewritten(op, contract, [q, k, v, _in_words(mask), *positions, *others])


def _in_32_bits(positions: Tensor) -> Tensor:
    """Those that data decide, which saturate. The kernel needs no operand for a size."""
    if positions.spec.count == 1 and known_sizes(positions.value):
        return positions
    clamped = positions.op("maximum", -MAX_POSITION).op("minimum", MAX_POSITION)
    return clamped.cast(I32)


def _in_words(mask: Tensor) -> Tensor:
    """A mask with the same meaning, whose rows a DMA can move."""
    row_bytes = mask.shape[3] * mask.element.size
    if mask.spec.count == 1 or exact_quotient(row_bytes, WORD_BYTES) is not None:
        return mask
    return (
        mask.where(mask.graph.scalar(0, F32), -math.inf) if mask.element == BOOL else mask.cast(F32)
    )
