"""Attention has no weight to shrink, so it is narrowed only where a CPU multiplies bf16 faster."""

from collections.abc import Sequence
from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp

from ...dialects.ccuo.graph import Graph, Tensor
from ...dialects.ccuo.operators.attention import Attention
from ...dialects.ccuo.ops import OperatorOp
from ...dialects.program.module import TARGET, functions, target_cpu
from ...dialects.program.precisions import FLOAT, KEEP, LayerPrecision
from ...dialects.program.state_attributes import has_varying_state
from ...support.ir.records import get_text
from ...support.sizes import is_static, typical
from ...support.tensors.elements import BF16, F16, F32
from ..targets.lookup import target_named
from .layers import node_name
from .narrowing import operator_in_bf16

_LEAST_GAIN = 1.5  # Of the products' rate, to repay rounding and packing.
_EXAMPLE = 128, 128, 128
_LANES = 16  # Of a vector of accumulators, and the side of a tile.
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
