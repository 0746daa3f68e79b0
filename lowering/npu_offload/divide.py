"""Divides the fusions that the array cannot take whole, or takes faster in parts.

A fusion may be cut at the operands and the results of its anchors. The search begins with all of
those cuts, and drops each one without which the parts take no longer.
"""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.ccuo.contract import Fusion
from ...dialects.ccuo.ops import OperatorOp
from ...dialects.ccuo.region_ops import FusionOp
from ...dialects.program.module import DEVICE, functions, is_graph
from ...dialects.program.npu_overlay import OVERLAY
from ...dialects.program.npu_placement import FORCE_NPU, may_use_overlay
from ...passes.graph.cutting import cut_fusion, cutting_points
from ...passes.graph.grouping import is_anchor, operands_first
from ...passes.graph.layers import outside_fusions
from ...passes.graph.nests import fusion_class
from ...support.ir.records import set_record
from ...support.ir.rewriting import used_by
from ...support.ir.watching import each_rewrite
from .graph_offers import GraphOffers, Launched, needs_kernel
from .offers import Offer
from .placement import overlay_of, settled_overlay

_Seconds: TypeAlias = Callable[[Offer], float]


def _launched(module: ModuleOp) -> list[Launched]:
    ops = outside_fusions(*filter(is_graph, functions(module)))
    found = (op for op in ops if isinstance(op, OperatorOp | FusionOp) and may_use_overlay(op))
    return [op for op in found if needs_kernel(op)]


def _among_products(module: ModuleOp) -> set[Operation]:
    """The placed products, and all that is needed by one and needs another."""
    ops = outside_fusions(module)
    before = {op for op in ops if DEVICE in op.attributes and may_use_overlay(op)}
    after = set(before)
    for op in ops:
        if any(x.owner in after for x in used_by(op)):
            after.add(op)
    for op in reversed(ops):
        if op in before:
            before.update(x.owner for x in used_by(op) if isinstance(x.owner, Operation))
    return before & after


def wanted_on_array(module: ModuleOp) -> list[Launched]:
    """The placed products and what lies between them, and with `force-npu` all."""
    among = None if FORCE_NPU in module.attributes else _among_products(module)
    return [each for each in _launched(module) if among is None or each in among]


def _has_stages(fusion: FusionOp) -> bool:
    """Several anchors, or a contraction with arithmetic before it, which cores would repeat."""
    ops = list(fusion.block.ops)
    factors = (x for op in ops if fusion_class(op) == Fusion.CONTRACTION for x in op.operands)
    before = operands_first(list(factors), set(ops))
    return sum(map(is_anchor, ops)) > 1 or Fusion.POINTWISE in map(fusion_class, before)


class _Divider(GraphOffers):
    def divide(self, ops: Sequence[Launched], seconds: _Seconds, *, for_speed: bool) -> None:
        """Those that are refused, and `for_speed` also those with several stages."""
        for offer, own in self.launches([op for op in ops if isinstance(op, FusionOp)]).items():
            fusions = [op for op in own if isinstance(op, FusionOp)]
            has_stages = _has_stages(fusions[0])
            if seconds(offer) < math.inf and not (for_speed and has_stages):
                continue
            if cuts := self._best_cuts(fusions[0], seconds):
                for fusion in each_rewrite("division", fusions):
                    cut_fusion(fusion, cuts)

    def _best_cuts(self, fusion: FusionOp, seconds: _Seconds) -> list[int]:
        cuts = cutting_points(fusion)
        least, tried = self._total(fusion, cuts, seconds), None
        while cuts != tried:
            for dropped in (tried := cuts):
                fewer = [cut for cut in cuts if cut != dropped]
                if (total := self._total(fusion, fewer, seconds)) <= least:
                    cuts, least = fewer, total
        return cuts if least < self._total(fusion, [], seconds) else []

    def _total(self, fusion: FusionOp, cuts: Collection[int], seconds: _Seconds) -> float:
        """The parts are tried beside the fusion, so that they have its operands."""
        Rewriter.insert_op(copy := fusion.clone(), InsertPoint.before(fusion))
        parts = cut_fusion(copy, cuts)
        offers = [self.offer(part) for part in parts if needs_kernel(part)]
        for part in reversed(parts):
            Rewriter.erase_op(part)
        return sum(min(seconds(x), x.seconds_elsewhere) for x in offers)


@dataclass(frozen=True)
class NpuDivide(ModulePass):
    """Divide the fusions that an NPU's overlay refuses, or runs faster in parts.

    It looks at the placed products and what lies between them, and with `force-npu` at all. It
    gives the module the `npu.overlay` that suits the parts best, unless that has one.
    """

    name = "npu-divide"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        def if_accepted(offer: Offer) -> float:
            return offer.seconds(overlay) if offer.scheduled(ctx, overlay) else math.inf

        if not wanted_on_array(op):
            return
        divider = _Divider(op)
        given = settled_overlay(op, divider.launches(_launched(op)))
        divider.divide(wanted_on_array(op), lambda offer: offer.seconds(given), for_speed=True)
        overlay = overlay_of(op, divider.launches(_launched(op)))
        set_record(op, OVERLAY, overlay)
        divider.divide(wanted_on_array(op), if_accepted, for_speed=False)
