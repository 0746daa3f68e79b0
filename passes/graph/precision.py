"""Chooses a precision for each layer, and lowers it to that.

Only layers are narrowed: matmuls and convolutions with a weight, and large embedding tables. Sums,
norms, softmax and activation functions are sensitive, and are computed as they were.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter
from xdsl.transforms.dead_code_elimination import region_dce

from ...dialects.ccuo.operators.blockwise_int8 import GROUP_STEP, MAX_GROUP, suits_bytes
from ...dialects.ccuo.operators.casts import finite_limits
from ...dialects.ccuo.operators.indexing import Gather
from ...dialects.ccuo.ops import OperatorOp
from ...dialects.program.module import SUBGRAPH, TARGET, allow_flushing, target_cpu, target_npu
from ...dialects.program.precisions import (
    AUTO,
    BFP16,
    FLOAT,
    GROUPED,
    KEEP,
    PRECISIONS,
    ROUNDED_TO,
    LayerPrecision,
)
from ...support.devices.npu import NPUS
from ...support.errors import TegulaError, unknown
from ...support.ir.locations import error_at
from ...support.ir.records import get_text
from ...support.ir.watching import each_rewrite, explain, remark, report_findings
from ...support.python.lazy import cached_property
from ...support.tensors.elements import BF16, F32
from ..targets.lookup import is_target, target_named
from . import narrow_attention, narrowing
from .deferring import leave_to_placement
from .layer_costs import LayerCosts
from .layers import LAYER_KINDS, WeightedLayer, exposed_layers, node_name, outside_fusions
from .narrow_activations import keep_activations_narrow
from .narrowing import Activations
from .narrowing_plan import NarrowedOperator, NarrowingPlan
from .precision_overrides import PrecisionOverrides, assignment
from .projections import (
    Balancer,
    activations_by_precision,
    in_groups,
    is_projection,
    quantize_without_division,
)

ACTIVATIONS = ("auto", "dynamic", "calibrated", GROUPED, FLOAT)
_NAMED = "an override names it"
_Earlier = defaultdict[str, list[LayerPrecision]]  # Last first, for the parts of each node.


@dataclass(frozen=True)
class LowerPrecision(ModulePass):
    """Give the layers operands of bf16, bfp16, int8 or int4. They still add in 32 bits.

    Each of `overrides` is "PATTERN=PRECISION", for a kind of operator, a node's name or a glob of
    names; the last that matches decides. `activations` of int8 are `dynamic`, `calibrated`,
    `grouped` or `float`; `auto` groups a decoder's, and leaves floats only for few rows. Those of
    int4 are grouped unless they are `float`. Each of the calibrated `ranges` is "NODE=LOW:HIGH".
    What is int4 or grouped has a scale for each `group-size`. A layer in `auto` is left for
    `npu-place` to round to bf16, if it goes to the array. For the target `cpu`, a layer that would
    be slower keeps its activations or its precision, unless an override names it.
    """

    name = "lower-precision"
    to: str = "bf16"
    overrides: tuple[str, ...] = ()
    activations: str = "auto"
    group_size: int = 32
    ranges: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for precision in self._asked.precisions:
            if precision not in PRECISIONS:
                raise unknown("precision", precision, PRECISIONS)
        if self.activations not in ACTIVATIONS:
            raise unknown("kind of activations", self.activations, ACTIVATIONS)
        if self.activations in ("dynamic", "calibrated") and "int8" not in self._asked.precisions:
            raise TegulaError(f"only int8 has {self.activations} activations, and nothing is int8")
        if self.group_size < 2 or self.group_size % 2:
            raise TegulaError(f"a group's size must be even and above 0, but is {self.group_size}")
        if self.activations == GROUPED and not suits_bytes(self.group_size):
            rule = f"a group's size that is a multiple of {GROUP_STEP} and at most {MAX_GROUP}"
            raise TegulaError(f"grouped activations need {rule}, but it is {self.group_size}")
        if self._bounds and not self.saturates:
            raise TegulaError("ranges are only for calibrated activations")

    @property
    def lowers_precision(self) -> str | None:
        elements = [ROUNDED_TO[name] for name in self._asked.precisions if name in ROUNDED_TO]
        if BFP16 in self._asked.precisions and set(elements) <= {BF16}:
            return BFP16
        return min(elements, key=lambda element: element.bits).name if elements else None

    @property
    def saturates(self) -> bool:
        return self.activations == "calibrated"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        plan = self.plan(op)
        choices = {choice.op: choice for choice in plan.operators}
        report_findings(plan.layers)
        deferred = {old for old, choice in choices.items() if choice.is_deferred}
        for old in each_rewrite("narrow", [old for old in choices if old not in deferred]):
            Rewriter.replace_op(old, [], choices[old].written())
        self.connect_layers(op)
        if self.lowers_precision:
            allow_flushing(op)
        if _is_for_npu(op):
            leave_to_placement(op, deferred, self._is_kept)

    def connect_layers(self, module: ModuleOp) -> None:
        """The last step, once the narrow operators have replaced the others."""
        region_dce(module.body)
        if get_text(module, TARGET) == "cpu":
            keep_activations_narrow(module, self._is_kept)
        elif _is_for_npu(module):
            quantize_without_division(module, self._is_kept)

    def plan(self, module: ModuleOp, like: Sequence[LayerPrecision] = ()) -> NarrowingPlan:
        """Exposes the layers, and changes no result. Those in `like` get what they have there."""
        if BFP16 in self._asked.precisions:
            _require_bfp16(module)
        method = _default_activations(module) if self.activations == "auto" else self.activations
        operators = _operators(module)
        names = {name for op in operators for name in (op.CONTRACT.name, node_name(op))}
        layers = exposed_layers(module)
        if not operators:  # It is lowered already.
            return NarrowingPlan()
        others = list(self._other_operators(module))
        try:
            self._asked.refuse_idle(names, layers, {x.op.CONTRACT.name for x in others})
        except TegulaError as error:
            if (subgraph := get_text(module, SUBGRAPH)) is None:
                raise
            if subgraph == "first":  # The others are not known until a run comes to them.
                remark(module, f"in this subgraph, {error.message}")
        earlier = _Earlier(list)
        for choice in reversed(like):
            earlier[choice.name].append(choice)
        costs = LayerCosts(module, layers) if get_text(module, TARGET) == "cpu" else None
        narrowed, chosen = {x.op: x for x in others}, list[LayerPrecision]()
        of_rows = activations_by_precision(module, method, self.group_size)
        in_int4 = (x for x in layers if self._asked.precision_of(x.names) == "int4")
        balancer = Balancer(in_int4 if _is_for_npu(module) else ())
        for layer in layers:
            choose = partial(self._choice, layer, costs, of_rows, method, npu=_is_for_npu(module))
            chosen.append(choice := self._decide(layer.op, earlier, choose))
            if choice.precision != KEEP:
                narrowed[layer.op] = self._narrowed(module, layer, choice, balancer)
        for op in self._attention(module):
            choose = partial(narrow_attention.choice_for, op, module)
            choice = self._decide(op, earlier, choose)
            if choice.precision != KEEP:
                narrowed[op] = NarrowedOperator(op, "bf16", partial(narrow_attention.in_bf16, op))
            if choice.precision != KEEP or op not in narrowed:
                chosen.append(choice)
        for op in filter(narrow_attention.is_narrowable, _operators(module)):
            if self._precision_of(op) == BFP16:
                narrowed[op] = _attention_in_bfp16(op)
                chosen.append(LayerPrecision(node_name(op), BFP16, BFP16))
        return NarrowingPlan([*narrowed.values()], [x for x in chosen if x.precision != AUTO])

    def _attention(self, module: ModuleOp) -> list[OperatorOp]:
        """That which a CPU may take in bf16, also between layers in int8."""
        found = filter(narrow_attention.is_narrowable, _operators(module))
        asked = [x for x in found if self._precision_of(x) in ("bf16", "int8")]
        return asked if asked and narrow_attention.is_faster_in_bf16(module) else []

    def _decide(
        self, op: OperatorOp, earlier: _Earlier, choose: Callable[[], LayerPrecision]
    ) -> LayerPrecision:
        if same := earlier[node_name(op)]:
            return same.pop()
        choice = choose()
        outcome = "keeps its precision" if choice.precision == KEEP else f"gets {choice.summary}"
        if choice.reason:
            explain(op, f"this {op.CONTRACT.name} {outcome}: {choice.reason}")
        return choice

    @cached_property
    def _asked(self) -> PrecisionOverrides:
        return PrecisionOverrides(self.to, self.overrides)

    def _is_kept(self, op: Operation) -> bool:
        return isinstance(op, OperatorOp) and self._precision_of(op) == KEEP

    def _precision_of(self, op: OperatorOp) -> str:
        return self._asked.precision_of([op.CONTRACT.name, node_name(op)])

    @cached_property
    def _bounds(self) -> dict[str, tuple[float, float]]:
        pairs = (assignment(text, "NODE=LOW:HIGH") for text in self.ranges)
        return {name: _range(text) for name, text in pairs}

    def _other_operators(self, module: ModuleOp) -> Iterator[NarrowedOperator]:
        """Those that are not layers are narrowed only if their kind is asked for."""
        asked = dict(self._asked.pairs)
        for op in _operators(module):
            if op.CONTRACT.name not in LAYER_KINDS and asked.get(op.CONTRACT.name) == "bf16":
                yield NarrowedOperator(op, "bf16", partial(narrowing.operator_in_bf16, op))
            elif asked.get(op.CONTRACT.name) == BFP16 and narrow_attention.is_narrowable(op):
                yield _attention_in_bfp16(op)

    def _choice(
        self,
        layer: WeightedLayer,
        costs: LayerCosts | None,
        of_rows: dict[str, str],
        method: str,
        *,
        npu: bool,
    ) -> LayerPrecision:
        asked = self._as_asked(layer, of_rows, method, npu=npu)
        if not costs or asked.precision == KEEP or layer.op.CONTRACT is Gather:
            return asked
        if self._asked.named(layer.names):
            return replace(asked, reason=_NAMED)
        saves_space = asked.activations in (FLOAT, GROUPED) or asked.precision == "int4"
        return asked if saves_space else costs.unless_slower(layer, asked)

    def _as_asked(
        self, layer: WeightedLayer, of_rows: dict[str, str], method: str, *, npu: bool
    ) -> LayerPrecision:
        op, precision = layer.op, self._asked.precision_of(layer.names)
        is_table, chosen = op.CONTRACT is Gather, partial(LayerPrecision, layer.name)
        if precision == KEEP or (precision == AUTO and (is_table or not npu)):
            return chosen(KEEP, FLOAT, _NAMED if self._asked.named(layer.names) else "")
        if precision == BFP16 and not is_table:
            return chosen(BFP16, BFP16)
        if precision in ("bf16", BFP16, AUTO):
            if op.operand_specs[0].element == BF16:
                return chosen(KEEP, FLOAT, "it is in bf16")
            return chosen("bf16", FLOAT) if is_table else chosen(precision, "bf16")
        if obstacle := narrowing.obstacle_to_integers(layer):
            return chosen(KEEP, FLOAT, obstacle)
        if precision in of_rows and is_projection(layer):
            return chosen(precision, of_rows[precision])
        if precision == "int4":
            explain(op, f"this {op.CONTRACT.name} gets int8: only rows times a matrix have int4")
        return chosen("int8", self._activations(layer, method, npu=npu))

    def _activations(self, layer: WeightedLayer, method: str, *, npu: bool) -> str:
        method = "dynamic" if npu and method == "auto" else method
        if not narrowing.quantizes_activations(layer, method):
            return FLOAT
        if not self.saturates:
            return "dynamic"
        if layer.name not in self._bounds:
            notes = ["give samples that reach it, or an override that takes it out of int8"]
            raise error_at(layer.op, "this layer is to be calibrated, but has no range", notes)
        if self._bounds[layer.name] != (0, 0):
            return method
        explain(layer.op, "this layer's activations are dynamic: its range holds only 0")
        return "dynamic"

    def _narrowed(
        self, module: ModuleOp, layer: WeightedLayer, choice: LayerPrecision, balancer: Balancer
    ) -> NarrowedOperator:
        op, precision = layer.op, choice.precision
        if precision == BFP16:
            return NarrowedOperator(op, BFP16, partial(narrowing.in_bfp16, layer))
        if precision in ("bf16", AUTO):
            return NarrowedOperator(
                op, "bf16", partial(narrowing.in_bf16, layer), precision == AUTO
            )
        if precision == "int4" or choice.activations == GROUPED:
            write = partial(
                in_groups, layer, choice=choice, group_size=self.group_size, balancer=balancer
            )
            return NarrowedOperator(op, precision, write)
        # An NPU multiplies only bytes of one sign, as arm64 does, and x86 only those of two.
        is_signed = _is_for_npu(module) or target_cpu(module).architecture == "arm64"
        bounds = self._bounds.get(layer.name) if choice.activations == "calibrated" else None
        # Without that instruction, the rounding costs as much as the smaller image saves.
        rounds_fast = get_text(module, TARGET) == "cpu" and target_cpu(module).has("avx512bf16")
        in_bf16 = rounds_fast and choice.activations == "dynamic"
        activations = Activations(choice.activations, bounds, is_signed, in_bf16)
        return NarrowedOperator(
            op, precision, partial(narrowing.in_int8, layer, activations=activations)
        )


def _attention_in_bfp16(op: OperatorOp) -> NarrowedOperator:
    return NarrowedOperator(op, BFP16, partial(narrowing.attention_in_bfp16, op))


def _require_bfp16(module: ModuleOp) -> None:
    """A graph that names no target can say what it means, as one for `reference` does."""
    target = get_text(module, TARGET)
    is_offered = target in NPUS and any(x.is_bfp16 for x in target_npu(module).instructions)
    if not is_offered and target not in (None, "reference"):
        note = "use bf16, or one of the targets npu2 and reference"
        raise TegulaError(f"the target '{target}' cannot multiply in bfp16", notes=[note])


def _default_activations(module: ModuleOp) -> str:
    name = get_text(module, TARGET)
    return target_named(name).activations if name and is_target(name) else "auto"


def _is_for_npu(module: ModuleOp) -> bool:
    return get_text(module, TARGET) in NPUS


def _operators(module: ModuleOp) -> list[OperatorOp]:
    return [op for op in outside_fusions(module) if isinstance(op, OperatorOp)]


def _range(text: str) -> tuple[float, float]:
    try:
        low, high = map(float, text.split(":"))
    except ValueError:
        raise TegulaError(f"the range '{text}' is not of the form LOW:HIGH") from None
    least, largest = finite_limits(F32)
    if not least <= low <= high <= largest:
        raise TegulaError(f"the range '{text}' must be finite in f32, and may not fall")
    return low, high
