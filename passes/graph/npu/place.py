"""Decides which products run on the array: those of matrices, and attention."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import ClassVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr, UnitAttr
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ....dialects.ccuo.contract import View
from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.operators.attending import Attending
from ....dialects.ccuo.operators.linear import Matmul
from ....dialects.ccuo.ops import OperatorOp
from ....dialects.ccuo.region_ops import DIVISIBLE, FusionOp
from ....dialects.program.module import DEVICE, ROUNDED, target_npu
from ....dialects.program.npu_placement import FORCE_NPU, NPU
from ....dialects.program.size_scopes import require_static
from ....support.devices.npu import Npu
from ....support.ir.rewriting import ops_in
from ....support.ir.size_attributes import size_names
from ....support.ir.watching import each_rewrite, explain
from ....support.sizes import typical
from ....support.tensors.elements import BF16, F16, F32, I8, U8, Element
from ...aie.costs.profitability import Option
from ...loop.schedule_catalog import scheduled_by_users
from ...targets.gate import DEVICE_GATE, refuses
from ..deferring import DEFERRED, KEPT, take_kept_nodes
from ..editing import graph_before, operands_of
from ..grouping import dissolve
from ..layers import WeightedLayer, Weights, outside_fusions
from ..narrow_activations import keep_images_narrow
from ..narrowing import rounded, rounded_operands
from ..nests import frame_of
from .attention import for_an_npu
from .pad import dedicated_option
from .products import is_product, seconds_on_host, seconds_on_overlay
from .steps import GraphSteps, may_run_on

_MOST_UNREAD = 8  # A view's source is rounded in its place if it is at most so many times larger.


def _rounded_at_source(x: Tensor) -> Tensor:
    """The cast goes before views and zero padding, where it can join the kernel that makes x."""
    op = x.value.owner
    if x.element not in (F32, F16) or not isinstance(op, OperatorOp) or len(op.operands) != 1:
        return rounded(x)
    (source,), pad = operands_of(x), frame_of(op)
    is_view = issubclass(op.CONTRACT, View) or (pad and pad.value == 0)
    is_near = typical(source.spec.count) <= _MOST_UNREAD * typical(x.spec.count)
    if is_view and is_near and source.element == x.element and source.spec.is_static:
        return _rounded_at_source(source).apply(op.contract)
    return rounded(x)


def _round(matmul: OperatorOp, weights: Weights) -> None:
    """A weight is rounded now, and not in every run."""
    graph, known = graph_before(matmul), [x in weights for x in matmul.operands]
    matmul.operands = [
        x if is_weight else _rounded_at_source(graph.tensor(x)).value
        for x, is_weight in zip(matmul.operands, known, strict=True)
    ]
    if any(known) and matmul.operand_specs[position := int(known[1])].element != BF16:
        operands = rounded_operands(WeightedLayer(matmul, (), position), graph)
    else:
        operands = [rounded(graph.tensor(x)) for x in matmul.operands]
    matmul.operands = [x.value for x in operands]


def _streamed(attention: OperatorOp, *, narrow: bool) -> OperatorOp:
    """Replace it by the form that an NPU takes, and give that."""
    graph = graph_before(attention)
    if narrow and not size_names(attention):
        factors = (_rounded_at_source(graph.tensor(x)).value for x in attention.operands[:3])
        attention.operands = [*factors, *attention.operands[3:]]
    results = [x.value for x in for_an_npu(attention, graph, narrow=narrow)]
    new = attention.prev_op
    while not (isinstance(new, OperatorOp) and issubclass(new.CONTRACT, Attending)):
        assert new is not None
        new = new.prev_op
    Rewriter.replace_op(attention, [], results)
    return new


def _repaying(options: Mapping[OperatorOp, Option], npu: Npu) -> Iterator[OperatorOp]:
    """The other operators mostly join the products' kernels, so they cost nothing here."""

    def free(op: Operation) -> Option:
        return Option(0, 0 if may_run_on(npu, op) else math.inf)

    for block in dict.fromkeys(op.parent for op in options if op.parent):
        steps = GraphSteps(block, options, free, npu)
        for op in (op for op in options if op.parent is block):
            if reason := steps.why_not(op):
                _stays(op, reason)
            else:
                yield op


@dataclass(frozen=True)
class ForceNpu(ModulePass):
    """Have later passes put on the NPU all that can run there, whatever it costs."""

    name = "force-npu"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        op.attributes[FORCE_NPU] = UnitAttr()


@dataclass(frozen=True)
class NpuPlace(ModulePass):
    """Put on the NPU the products of matrices, and the attention, that repay the cost of that.

    Those with nothing between them that needs the host share a dispatch.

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
        divisible = (x for x in ops_in(op, FusionOp) if DIVISIBLE in x.attributes)
        holding = [x for x in divisible if any(map(is_product, x.block.ops))]
        for fusion in each_rewrite("division", holding):
            dissolve(fusion)
        npu, weights = target_npu(op), Weights(op.walk())
        products = [x for x in outside_fusions(op) if isinstance(x, OperatorOp) and is_product(x)]
        factors = {x: element for x in products if (element := self._factors(x, npu, op, weights))}
        op.attributes.pop(DEFERRED, None)
        moved = set(factors)
        if FORCE_NPU not in op.attributes:
            options = {x: _option(x, element, op) for x, element in factors.items()}
            moved = set(_repaying(options, npu))
        placed = [x for x in factors if x in moved and DEVICE not in x.attributes]
        names = {x.CONTRACT.name for x in placed} - scheduled_by_users(op, "npu")
        refused = {name for name in names if refuses(op, DEVICE_GATE, [name])}
        for product in each_rewrite(
            "product", [x for x in placed if x.CONTRACT.name not in refused]
        ):
            element = factors[product]
            if rounds := element == BF16 and product.operand_specs[0].element != BF16:
                op.attributes[ROUNDED] = StringAttr(BF16.name)
            if issubclass(product.CONTRACT, Attending):
                narrow = element == BF16 and self._may_round(product, op, weights)
                product = _streamed(product, narrow=narrow)
            elif rounds:
                _round(product, weights)
            product.attributes[DEVICE] = NPU
        is_kept = take_kept_nodes(op)
        if self.narrow:
            keep_images_narrow(op, is_kept)

    def _may_round(self, op: OperatorOp, module: ModuleOp, weights: Weights) -> bool:
        if not self.narrow or KEPT in op.attributes:
            return False
        if op.CONTRACT is not Matmul:
            return issubclass(op.CONTRACT, Attending)
        is_layer = any(x in weights for x in op.operands)
        return (DEFERRED if is_layer else FORCE_NPU) in module.attributes

    def _factors(
        self, op: OperatorOp, npu: Npu, module: ModuleOp, weights: Weights
    ) -> Element | None:
        """The type that its first operand would have on the array, if it can run there."""
        is_attention, (a, b, *_) = issubclass(op.CONTRACT, Attending), op.operand_specs
        if op.attributes.get(DEVICE, NPU) != NPU or not (a.count and b.count):
            return None
        if size_names(op) and not is_attention:
            _stays(op, f"{npu.name} needs static shapes, but it has the length of a state")
            return None
        is_real, is_placed = a.element in (F32, F16, BF16), DEVICE in op.attributes
        if is_real and not is_placed and self._may_round(op, module, weights):
            return BF16
        is_bytes = {a.element, b.element} <= {I8, U8}
        is_exact = is_real and (a.element == BF16 or bool(size_names(op)))
        has_packed_weights = not is_attention and op.CONTRACT is not Matmul
        if is_bytes or is_exact or has_packed_weights:
            return a.element
        if is_attention and is_real:
            _stays(op, f"{npu.name} would round its factors to bf16, but their precision is kept")
        else:
            _stays(op, f"{npu.name} cannot multiply {a.element}")
        return None


def _option(op: OperatorOp, element: Element, module: ModuleOp) -> Option:
    npu = target_npu(module)
    option = dedicated_option(op, element, module) or Option(
        0, seconds_on_overlay(op, element, npu)
    )
    host = math.inf if DEVICE in op.attributes else seconds_on_host(op, npu)
    return replace(option, host=host, is_product=True)


def _stays(op: OperatorOp, reason: str) -> None:
    explain(op, f"this {op.CONTRACT.name} stays on the host: {reason}")
