"""Joins the products of a feed-forward block into one fusion, where an overlay runs that faster."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.ccuo.operators.linear import Matmul
from ...dialects.ccuo.ops import OperatorOp
from ...dialects.ccuo.region_ops import FusionOp
from ...dialects.program.module import DEVICE, target_npu
from ...dialects.program.npu_overlay import OVERLAY, Overlay
from ...dialects.program.npu_placement import may_use_overlay
from ...passes.graph.cutting import cut_fusion
from ...passes.graph.grouping import fusion_of, is_anchor, operands_first
from ...passes.graph.layers import outside_fusions
from ...support.ir.records import get_record
from ...support.ir.watching import each_rewrite, explain
from .configurations import ProgramMemory
from .divide import wanted_on_array
from .graph_offers import GraphOffers, Launched
from .offers import Offer

_Chain: TypeAlias = tuple[Launched, ...]

_MOST_PRODUCTS = 3  # A gate, the product that it gates, and the last.
_LEAST_GAIN = 1.05  # Less is within the error of the estimates.


def _operators(op: Launched) -> list[Operation]:
    return list(op.block.ops)[:-1] if isinstance(op, FusionOp) else [op]


def _is_product(op: object) -> bool:
    """Whether it is on the overlay, and a matmul is its last anchor."""
    if not isinstance(op, OperatorOp | FusionOp) or DEVICE not in op.attributes:
        return False
    anchors = [x.CONTRACT for x in _operators(op) if isinstance(x, OperatorOp) and is_anchor(x)]
    return may_use_overlay(op) and anchors[-1:] == [Matmul] and anchors.count(Matmul) == 1


def _chain_to(last: Launched) -> _Chain:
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
    return tuple(chain)


def _joined(chain: _Chain) -> list[FusionOp]:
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


class _BlockJoiner(GraphOffers):
    def __init__(self, ctx: Context, module: ModuleOp, overlay: Overlay) -> None:
        super().__init__(module)
        self._ctx, self._overlay = ctx, overlay

    def blocks(self) -> dict[_Chain, list[Offer]]:
        """Those that are faster joined, each with the kernels that it then has."""
        found, taken = dict[_Chain, list[Offer]](), set[Operation]()
        for last in reversed(outside_fusions(self._module)):
            if isinstance(last, OperatorOp | FusionOp) and last not in taken and _is_product(last):
                longest = _chain_to(last)
                for chain in (longest[n:] for n in range(len(longest) - 1)):
                    if joined := self._if_faster(chain):
                        found[chain] = joined
                        taken.update(chain)
                        break
        return found

    def _if_faster(self, chain: _Chain) -> list[Offer]:
        parts = _joined(chain)
        joined = [self.offer(part) for part in parts]
        for part in reversed(parts):
            Rewriter.erase_op(part)
        together = sum(offer.seconds(self._overlay) for offer in joined)
        apart = sum(self.offer(each).seconds(self._overlay) for each in chain)
        if _LEAST_GAIN * together < apart:
            return joined if all(x.scheduled(self._ctx, self._overlay) for x in joined) else []
        if together < math.inf:
            times = f"an estimated {together * 1e6:.1f} us, against {apart * 1e6:.1f} us"
            _stay_apart(chain, f"one kernel would take {times}")
        return []

    def has_room(self, blocks: Mapping[_Chain, list[Offer]]) -> bool:
        """Whether one configuration then holds all programs. A reload costs more than they gain."""
        replaced = {op for chain in blocks for op in chain}
        offers = [self.offer(op) for op in wanted_on_array(self._module) if op not in replaced]
        offers += (offer for joined in blocks.values() for offer in joined)
        plans = {offer: offer.plan(self._ctx, self._overlay) for offer in set(offers)}
        launches = [plan for offer in offers if (plan := plans[offer])]
        return ProgramMemory(target_npu(self._module)).holds(launches)


def _stay_apart(chain: _Chain, reason: str) -> None:
    explain(chain[-1], f"these {len(chain)} products stay apart: {reason}")


@dataclass(frozen=True)
class NpuFuseFeedForward(ModulePass):
    """Make one kernel of a feed-forward block's products, if its `npu.overlay` runs that faster.

    The hidden values then never reach DRAM, but each row of cores reads all the weights.
    """

    name = "npu-fuse-feed-forward"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if not (overlay := get_record(op, OVERLAY, Overlay)):
            return
        joiner = _BlockJoiner(ctx, op, overlay)
        if (blocks := joiner.blocks()) and not joiner.has_room(blocks):
            for chain in blocks:
                _stay_apart(chain, "a core could not hold the programs of all kernels")
            return
        chains = {chain[-1]: chain for chain in blocks}
        for last in each_rewrite("block", list(chains)):
            Rewriter.replace_op(last, [], _joined(chains[last])[-1].results)
            for earlier in reversed(chains[last][:-1]):
                Rewriter.erase_op(earlier)
