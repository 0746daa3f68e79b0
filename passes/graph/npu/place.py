"""Decides which matrix products run on the array."""

import math
from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import ClassVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr, UnitAttr
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from ....dialects.ccuo.constants import ConstantOp
from ....dialects.ccuo.operators.attention import Attending
from ....dialects.ccuo.operators.linear import Matmul
from ....dialects.ccuo.ops import OperatorOp
from ....dialects.ccuo.region_ops import FusionOp
from ....dialects.program.module import DEVICE, ROUNDED, target_npu
from ....dialects.program.npu_tiling import instruction_for
from ....dialects.program.size_scopes import require_static
from ....support.corrections.patterns import apply_patterns
from ....support.devices.npu import Npu
from ....support.ir.rewriting import ops_in
from ....support.ir.size_attributes import size_names
from ....support.ir.watching import each_rewrite, explain
from ....support.tensors.elements import BF16, F16, F32, Element
from ...aie.costs.balance import Problem, Sizes, estimate
from ...aie.costs.profitability import Option, worth_moving
from ...aie.costs.tiling_search import shared_tilings
from ...loop.schedule_catalog import scheduled_by_users
from ...targets.gate import DEVICE_GATE, refuses
from ..decompose import Decompose, ExpandComposite
from ..deferring import DEFERRED, KEPT
from ..editing import graph_before
from ..layers import WeightedLayer, Weights
from ..narrowing import rounded, rounded_operands

NPU = StringAttr("npu")
FORCE_NPU = "tegula.force_npu"  # Of the module.


def problems_of(op: OperatorOp, element: Element, npu: Npu) -> list[Problem]:
    """The products of a matmul or of attention, with factors of this type."""
    a, b, *others = (spec.shape for spec in op.operand_specs)
    if op.CONTRACT is Matmul:
        batch, sides = math.prod(a[:-2]), [(*a[-2:], b[-1])]
    else:
        batch, rows = math.prod(b[:2]), a[1] // max(b[1], 1) * a[2]
        sides = [(rows, a[3], b[2]), (rows, b[2], others[0][3])]
    mac = instruction_for(npu, element)
    return [Problem(m, k, n, mac, mac.accumulator, "col", batch) for m, k, n in sides]


def _has_weight(op: OperatorOp) -> bool:
    """Whether one of `op`'s operands is a constant, or a view or conversion of one."""

    def is_weight(value: SSAValue) -> bool:
        while isinstance(value.owner, OperatorOp) and len(value.owner.operands) == 1:
            value = value.owner.operands[0]
        return isinstance(value.owner, ConstantOp)

    return any(map(is_weight, op.operands))


def _option(op: OperatorOp, problems: Sequence[Problem], tile: Sizes, npu: Npu) -> Option:
    """The host hands over each factor that is not a weight, and takes each result."""
    work = sum(x.operations for x in problems) / npu.host.operations_per_second
    weights = sum(x.batch * x.k * x.n * x.instruction.input.size for x in problems)
    others = sum(x.batch * x.m * x.k * x.instruction.input.size for x in problems)
    others += sum(x.batch * x.m * x.n * x.output.size for x in problems)
    host = max(work, (weights + others) / npu.host.bytes_per_second)
    transfer = (others if _has_weight(op) else others + weights) / npu.host.bytes_per_second
    array = sum(float(estimate(x, tile, npu).seconds) for x in problems)
    return Option(host, array, transfer, problems[0].instruction)


def _repaying(factors: dict[OperatorOp, Element], npu: Npu) -> dict[OperatorOp, Element]:
    problems = {op: problems_of(op, element, npu) for op, element in factors.items()}
    tilings = shared_tilings([x for own in problems.values() for x in own], npu)
    options = {
        op: _option(op, own, Sizes.of(tilings[own[0].instruction]), npu)
        for op, own in problems.items()
    }
    load = npu.timing.configure_seconds
    moves = dict(zip(options, worth_moving(list(options.values()), load), strict=True))
    for op in (op for op in options if not moves[op]):
        _stays(op, options[op].why_not(npu.name, load))
    return {op: element for op, element in factors.items() if moves[op]}


def _round(matmul: OperatorOp, weights: Weights) -> None:
    """A weight is rounded now, and not in every run."""
    graph, known = graph_before(matmul), [x in weights for x in matmul.operands]
    if any(known) and BF16 not in {spec.element for spec in matmul.operand_specs}:
        operands = rounded_operands(WeightedLayer(matmul, (), int(known[1])), graph)
    else:
        operands = [rounded(graph.tensor(x)) for x in matmul.operands]
    matmul.operands = [x.value for x in operands]


def _expanded(module: ModuleOp, composites: Container[Operation]) -> list[OperatorOp]:
    """Decompose these, and give the matmuls that this makes."""
    known, is_composite = set(ops_in(module, OperatorOp)), Decompose().lowers
    apply_patterns(
        module, [ExpandComposite(lambda x: x in composites or (x not in known and is_composite(x)))]
    )
    return [x for x in ops_in(module, OperatorOp) if x.CONTRACT is Matmul and x not in known]


@dataclass(frozen=True)
class ForceNpu(ModulePass):
    """Have later passes put on the NPU all that can run there, whatever it costs."""

    name = "force-npu"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        op.attributes[FORCE_NPU] = UnitAttr()


@dataclass(frozen=True)
class NpuPlace(ModulePass):
    """Put on the NPU the matmuls, and the products of attention, that repay the cost of that.

    With `narrow`, it rounds to bf16 the factors of what it places: attention, the layers that
    `lower-precision` has left to it, and if the NPU is forced any product without a weight.
    """

    name = "npu-place"
    narrow: bool = False
    notes_rounding: ClassVar[bool] = True

    @property
    def lowers_precision(self) -> str | None:
        return "bf16" if self.narrow else None

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        require_static(op, "an NPU")
        npu, is_forced = target_npu(op), FORCE_NPU in op.attributes
        weights = Weights(op.walk())
        factors = ((x, self._factors(x, npu, op, weights)) for x in ops_in(op, OperatorOp))
        moved = {each: element for each, element in factors if element}
        op.attributes.pop(DEFERRED, None)
        moved = moved if is_forced else _repaying(moved, npu)
        is_users = Matmul.name in scheduled_by_users(op, "npu")
        if moved and not is_users and refuses(op, DEVICE_GATE, [Matmul.name]):
            return
        if attentions := {each for each in moved if each.CONTRACT is not Matmul}:
            moved |= dict.fromkeys(_expanded(op, attentions), BF16)
        matmuls = [each for each in moved if each.parent and each not in attentions]
        for matmul in each_rewrite("product", matmuls):
            matmul.attributes[DEVICE] = NPU
            if any(spec.element != moved[matmul] for spec in matmul.operand_specs):
                _round(matmul, weights)
                op.attributes[ROUNDED] = StringAttr(BF16.name)

    def _may_round(self, op: OperatorOp, module: ModuleOp, weights: Weights) -> bool:
        if not self.narrow or KEPT in op.attributes:
            return False
        if op.CONTRACT is not Matmul:
            return True
        is_layer = any(x in weights for x in op.operands)
        return (DEFERRED if is_layer else FORCE_NPU) in module.attributes

    def _factors(
        self, op: OperatorOp, npu: Npu, module: ModuleOp, weights: Weights
    ) -> Element | None:
        """The type in which the array would multiply them, if it can."""
        is_attention = issubclass(op.CONTRACT, Attending)
        if not (is_attention or op.CONTRACT is Matmul) or isinstance(op.parent_op(), FusionOp):
            return None
        factors = op.operand_specs[: 3 if is_attention else 2]
        if DEVICE in op.attributes or not all(spec.count for spec in factors):
            return None
        if size_names(op):
            _stays(op, f"{npu.name} needs static shapes, but it has the length of a state")
            return None
        a, b = (spec.element for spec in factors[:2])
        if a in (F32, F16, BF16) and self._may_round(op, module, weights):
            return BF16
        if is_attention:
            _stays(op, f"{npu.name} would round its factors to bf16, but their precision is kept")
        elif a != b or not npu.instruction_for(a):
            _stays(op, f"{npu.name} cannot multiply {' by '.join(dict.fromkeys([a.name, b.name]))}")
        else:
            return a
        return None


def _stays(op: OperatorOp, reason: str) -> None:
    explain(op, f"this {op.CONTRACT.name} stays on the host: {reason}")
