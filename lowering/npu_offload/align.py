"""Pads a matmul whose operands' rows are not whole words, where an overlay would refuse it."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ...dialects.ccuo.constants import ConstantOp
from ...dialects.ccuo.contract import View
from ...dialects.ccuo.graph import Tensor
from ...dialects.ccuo.operators.borders import Pad
from ...dialects.ccuo.operators.linear import Matmul
from ...dialects.ccuo.operators.shape import Broadcast, Reshape, Slice
from ...dialects.ccuo.ops import OperatorOp
from ...dialects.program.module import DEVICE
from ...dialects.program.npu_placement import may_use_overlay
from ...passes.graph.editing import graph_before
from ...passes.graph.layers import outside_fusions
from ...passes.graph.npu.pad import applied_now
from ...support.devices.npu import WORD_BYTES
from ...support.ir.ir_types import spec_of
from ...support.ir.watching import each_rewrite
from .graph_offers import GraphOffers
from .offers import Offer


def _row_padding(x: Tensor) -> int:
    """The elements that its rows lack to be whole words.

    A constant is packed in any layout, and what a view reads of its source is up to the schedule.
    """
    source = x.value.owner
    while isinstance(source, OperatorOp) and source.CONTRACT in (Reshape, Broadcast):
        source = source.operands[0].owner
    is_view = isinstance(source, OperatorOp) and issubclass(source.CONTRACT, View)
    if is_view or isinstance(source, ConstantOp) or not x.spec.is_static:
        return 0
    return -x.shape[-1] % (WORD_BYTES // x.element.size)


def _factors(matmul: OperatorOp) -> list[Tensor]:
    return list(map(graph_before(matmul).tensor, matmul.operands))


def _is_accepted(ctx: Context, offer: Offer) -> bool:
    best = min(offer.proposed, key=offer.seconds, default=None)
    return bool(best and offer.scheduled(ctx, best))


def _pad(matmul: OperatorOp) -> None:
    a, b = _factors(matmul)
    k, n, none = _row_padding(a), _row_padding(b), (0,) * a.spec.rank
    a = applied_now(a, Pad(none, (*none[:-1], k))) if k else a
    c = a.graph.apply(matmul.contract, a, applied_now(b, Pad(none, (*none[:-2], k, n))))
    assert isinstance(c.value.owner, Operation)
    c.value.owner.attributes.update(matmul.annotations)
    c = c.apply(Slice.leading(spec_of(matmul.results[0]).shape)) if n else c
    Rewriter.replace_op(matmul, [], [c.value])


@dataclass(frozen=True)
class NpuAlign(ModulePass):
    """Pad the rows of a placed matmul's operands to whole words, if no schedule takes them."""

    name = "npu-align"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        operators = (x for x in outside_fusions(op) if isinstance(x, OperatorOp))
        placed = (x for x in operators if DEVICE in x.attributes and may_use_overlay(x))
        uneven = (x for x in placed if x.CONTRACT is Matmul and any(map(_row_padding, _factors(x))))
        offers = GraphOffers(op)
        refused = [x for x in uneven if not _is_accepted(ctx, offers.offer(x))]
        for matmul in each_rewrite("padding", refused):
            _pad(matmul)
