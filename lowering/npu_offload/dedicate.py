"""Chooses between the overlay and the GEMM design, for a model that has products of one kind."""

import math
from collections.abc import Mapping, Sized
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from ...dialects.ccuo.contract import View
from ...dialects.ccuo.folding import constant_source
from ...dialects.ccuo.ops import OperatorOp
from ...dialects.program.module import DEVICE, target_npu
from ...dialects.program.npu_overlay import OVERLAY
from ...dialects.program.npu_placement import DEDICATED, FORCE_NPU, NPU
from ...dialects.program.npu_tiling import TILING
from ...passes.aie.costs.balance import Problem, Sizes
from ...passes.aie.costs.profitability import Option
from ...passes.aie.costs.tiling_search import padding_seconds, shared_tilings
from ...passes.graph.layers import outside_fusions
from ...passes.graph.npu.pad import design_seconds, fits_gemm_design, is_dedicated
from ...passes.graph.npu.products import problems_of, seconds_on_host, seconds_on_overlay
from ...passes.graph.npu.steps import GraphSteps, may_run_on
from ...support.devices.npu import Npu
from ...support.ir.watching import each_rewrite
from ...support.tensors.elements import Element
from .graph_offers import GraphOffers
from .offers import only_moves_data
from .placement import overlay_of

_LEAST_GAIN = 1.1  # The two estimates are no more accurate than this.
_HOPELESS = 5  # Times an overlay's roofline, from which on the families are not even asked.


def _total(products: Mapping[OperatorOp, Option], npu: Npu) -> float:
    """Any other operator takes its time on the host, or joins a product on the overlay."""
    joins = not any(option.alone for option in products.values())

    def other(op: Operation) -> Option:
        host = 0.0
        if isinstance(op, OperatorOp) and op.operands and not issubclass(op.CONTRACT, View):
            host = seconds_on_host(op, npu)
        return Option(host, 0 if joins and may_run_on(npu, op) else math.inf)

    blocks = dict.fromkeys(op.parent for op in products if op.parent)
    return sum(GraphSteps(block, products, other, npu).seconds for block in blocks)


def _in_gemm_design(problems: Mapping[OperatorOp, Problem], npu: Npu) -> float:
    """The host pads A and trims C to whole steps of the array, and stores B by columns."""
    (tiling,) = shared_tilings(list(problems.values()), npu).values()
    options: dict[OperatorOp, Option] = {}
    for op, x in problems.items():
        b = 0 if constant_source(op.operands[1]) else x.batch * x.k * x.n * x.instruction.input.size
        copies = (
            float(padding_seconds(x, Sizes.of(tiling), npu)) + 2 * b / npu.host.bytes_per_second
        )
        options[op] = Option(math.inf, design_seconds(x, tiling, npu) + copies, alone=True)
    return _total(options, npu)


@dataclass(frozen=True)
class NpuDedicate(ModulePass):
    """Mark the NPU's products as `npu.dedicated` if the GEMM design is faster than an overlay.

    That takes a model whose products are all matmuls for one instruction, so that it needs no
    reload, and so large that a dispatch for each, with the rest on the host, does not matter.
    With `always` it marks every matmul that the design takes, whatever that costs.
    """

    name = "npu-dedicate"
    always: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        operators = (x for x in outside_fusions(op) if isinstance(x, OperatorOp))
        placed = {
            x: x.operand_specs[0].element for x in operators if x.attributes.get(DEVICE) == NPU
        }
        if not placed:
            return
        fitting = [
            x for x, element in placed.items() if fits_gemm_design(x, element, target_npu(op))
        ]
        free = [x for x in fitting if not is_dedicated(x, placed[x], op)]
        if free and (self.always or (len(fitting) == len(placed) and _repays(placed, free, op))):
            for matmul in each_rewrite("product", free):
                matmul.attributes[DEDICATED] = UnitAttr()


def _repays(placed: Mapping[OperatorOp, Element], free: Sized, module: ModuleOp) -> bool:
    """Only the `free` products may use either design."""
    if any(TILING in op.attributes for op in placed) or OVERLAY in module.attributes:
        return False
    problems = {op: problems_of(op, x, target_npu(module))[0] for op, x in placed.items()}
    if len({problem.instruction for problem in problems.values()}) > 1:
        return False
    is_loaded_anyway = len(free) < len(placed)
    return is_loaded_anyway or _is_overlay_slower(problems, module)


def _is_overlay_slower(problems: Mapping[OperatorOp, Problem], module: ModuleOp) -> bool:
    npu, offers = target_npu(module), GraphOffers(module)
    others = (x for x in outside_fusions(module) if isinstance(x, OperatorOp) and x not in problems)
    computing = (x for x in others if not only_moves_data(x.CONTRACT) and may_run_on(npu, x))
    if FORCE_NPU in module.attributes and any(computing):
        return False  # Only an overlay can take those too.
    design = _LEAST_GAIN * _in_gemm_design(problems, npu)
    ideal = {op: seconds_on_overlay(op, x.instruction.input, npu) for op, x in problems.items()}
    if design > _HOPELESS * _total({op: Option(math.inf, x) for op, x in ideal.items()}, npu):
        return False
    overlay = overlay_of(module, offers.launches(list(problems)))
    options = {op: Option(math.inf, offers.offer(op).seconds(overlay)) for op in problems}
    return design < _total(options, npu)
