"""Joins the products of a feed-forward block into one fusion, where an overlay runs that faster."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.ccuo.operators.linear import Matmul
from ...dialects.ccuo.ops import OperatorOp
from ...dialects.ccuo.region_ops import FusionOp
from ...dialects.program.module import DEVICE
from ...dialects.program.npu_overlay import OVERLAY, Overlay
from ...dialects.program.npu_placement import may_use_overlay
from ...passes.graph.cutting import cut_fusion
from ...passes.graph.grouping import fusion_of, is_anchor, operands_first
from ...passes.graph.layers import outside_fusions
from ...support.ir.records import get_record
from ...support.ir.watching import each_rewrite, explain
from .graph_offers import GraphOffers, Launched

_MOST_PRODUCTS = 3  # A gate, the product that it gates, and the last.
_LEAST_GAIN = 1.05  # Since the joined kernel takes more of a core's program memory.


def _operators(op: Launched) -> list[Operation]:
    return list(op.block.ops)[:-1] if isinstance(op, FusionOp) else [op]


def _is_product(op: object) -> bool:
    """Whether it is on the overlay, and a matmul is its last anchor."""
    if not isinstance(op, OperatorOp | FusionOp) or DEVICE not in op.attributes:
        return False
    anchors = [x.CONTRACT for x in _operators(op) if isinstance(x, OperatorOp) and is_anchor(x)]
    return may_use_overlay(op) and anchors[-1:] == [Matmul] and anchors.count(Matmul) == 1


def _chain_to(last: Launched) -> list[Launched]:
    """It and the products before it, each of which has one result, for the next one alone."""
    chain = [last]
    while len(chain) < _MOST_PRODUCTS:
        makers = (x.owner for x in chain[0].operands if x.has_one_use())
        products = [
            op for op in makers if isinstance(op, OperatorOp | FusionOp) and _is_product(op)
        ]
        if (
            len(products) != 1
            or len(products[0].results) != 1
            or products[0].parent is not last.parent
        ):
            break
        chain.insert(0, products[0])
    return chain


def _joined(chain: Sequence[Launched]) -> list[FusionOp]:
    """Copies of their operators as one fusion before the last, and any norm of the rows apart."""
    values, copies = dict[SSAValue, SSAValue](), list[Operation]()
    for op in chain:
        if isinstance(op, FusionOp):
            values.update(
                (inner, values.get(x, x))
                for inner, x in zip(op.block.args, op.operands, strict=True)
            )
        copies += (each.clone(values) for each in _operators(op))
        if isinstance(op, FusionOp):
            values.update(
                (outer, values[x]) for outer, x in zip(op.results, op.yielded, strict=True)
            )
    results = [values[x] for x in chain[-1].results]
    fusion = fusion_of(operands_first(results, set(copies)), results)
    for copy in reversed(copies):
        copy.erase()
    Rewriter.insert_op(fusion, InsertPoint.before(chain[-1]))
    *ops, _ = fusion.block.ops
    first = next(op for op in ops if isinstance(op, OperatorOp) and op.CONTRACT is Matmul)
    prologue = operands_first(first.operands[:1], set(ops))
    is_cut = any(map(is_anchor, prologue))
    return cut_fusion(fusion, [ops.index(prologue[-1])]) if is_cut else [fusion]


@dataclass(frozen=True)
class NpuFuseFeedForward(ModulePass):
    """Make one kernel of a feed-forward block's products, if its `npu.overlay` runs that faster.

    The hidden values then never reach DRAM, but each row of cores reads all the weights.
    """

    name = "npu-fuse-feed-forward"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if not (overlay := get_record(op, OVERLAY, Overlay)):
            return
        offers, taken = GraphOffers(op), set[Operation]()

        def pays(chain: Sequence[Launched]) -> bool:
            parts = _joined(chain)
            joined = [offers.offer(part) for part in parts]
            for part in reversed(parts):
                Rewriter.erase_op(part)
            together = sum(offer.seconds(overlay) for offer in joined)
            apart = sum(offers.offer(each).seconds(overlay) for each in chain)
            if _LEAST_GAIN * together < apart:
                return all(offer.scheduled(ctx, overlay) for offer in joined)
            if together < math.inf:
                times = f"an estimated {together * 1e6:.1f} us, against {apart * 1e6:.1f} us"
                explain(chain[-1], f"these products stay apart: one kernel would take {times}")
            return False

        chains: dict[Launched, list[Launched]] = {}
        for last in reversed(outside_fusions(op)):
            if isinstance(last, OperatorOp | FusionOp) and last not in taken and _is_product(last):
                longest = _chain_to(last)
                if chain := next(
                    filter(pays, (longest[n:] for n in range(len(longest) - 1))), None
                ):
                    taken.update(chain)
                    chains[last] = chain
        for last in each_rewrite("block", list(chains)):
            Rewriter.replace_op(last, [], _joined(chains[last])[-1].results)
            for earlier in reversed(chains[last][:-1]):
                Rewriter.erase_op(earlier)
