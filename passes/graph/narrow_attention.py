"""Attention has no weight to shrink, so it is narrowed only for a CPU's matrix unit."""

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

_LEAST_GAIN = 3  # Of the products' rate, to repay rounding and packing. Only tiles reach it.
_EXAMPLE = 128, 128, 128
_TILE, _WIDEST = 16, 512  # The rows and columns of a tile, and the widest head that runs in tiles.


def has_matrix_unit(module: ModuleOp) -> bool:
    if get_text(module, TARGET) != "cpu":
        return False
    cpu, rate = target_cpu(module), target_named("cpu").schedules().product_rate
    return rate(cpu, BF16, BF16, *_EXAMPLE) > _LEAST_GAIN * rate(cpu, F32, F32, *_EXAMPLE)


def is_narrowable(op: OperatorOp) -> bool:
    return op.CONTRACT is Attention and op.operand_specs[0].element in (F32, F16, BF16)


def choice_for(op: OperatorOp, module: ModuleOp) -> LayerPrecision:
    """On a CPU that `has_matrix_unit`."""
    if obstacle := _obstacle(op, module):
        return LayerPrecision(node_name(op), KEEP, FLOAT, obstacle)
    return LayerPrecision(node_name(op), "bf16", "bf16", "its products then run in tiles")


def _obstacle(op: OperatorOp, module: ModuleOp) -> str | None:
    q, k, v, *_ = op.operand_specs
    (queries, width), keys, value_width = q.shape[2:], k.shape[2], v.shape[3]
    if not is_static(width, value_width):
        return "the width of its heads varies by call"
    if min(width, value_width) < _TILE or max(width, value_width) > _WIDEST or value_width % _TILE:
        return f"heads of {width} and values of {value_width} do not suit the tiles"
    if min(typical(queries), typical(keys)) < _TILE:
        return f"{typical(queries)} queries and {typical(keys)} keys do not fill a tile"
    may_have_cache = queries != keys and not is_static(queries, keys)
    if q.element != BF16 and (may_have_cache or any(map(has_varying_state, functions(module)))):
        return "each step would round a whole cache again"
    return None


def in_tiles(op: OperatorOp, graph: Graph) -> Sequence[Tensor]:
    attention = op.contract
    assert isinstance(attention, Attention)
    return operator_in_bf16(op, graph, replace(attention, rounds_weights=True))
