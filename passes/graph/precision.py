"""Chooses a precision for each layer, and lowers it to that.

Only layers are narrowed: matmuls and convolutions with a weight, and large embedding tables. Sums,
norms, softmax, activation functions and the residual stream are sensitive, and stay as they are.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter
from xdsl.transforms.dead_code_elimination import region_dce

from ...dialects.ccuo.graph import Graph, Tensor
from ...dialects.ccuo.operators.casts import finite_limits
from ...dialects.ccuo.operators.indexing import Gather
from ...dialects.ccuo.ops import OperatorOp
from ...dialects.program.module import SUBGRAPH, TARGET, target_cpu
from ...dialects.program.precisions import AUTO, KEEP, PRECISIONS, ROUNDED_TO
from ...support.devices.npu import NPUS
from ...support.errors import TegulaError, suggestion, unknown
from ...support.ir.locations import blaming, error_at
from ...support.ir.records import get_text
from ...support.ir.watching import each_rewrite, explain, remark
from ...support.python.lazy import cached_property
from ...support.tensors.elements import BF16, F32
from . import narrowing
from .deferring import leave_to_placement
from .editing import graph_before
from .layers import LAYER_KINDS, WeightedLayer, exposed_layers, node_name, outside_fusions
from .narrowing import Activations
from .projections import in_int4, is_projection

ACTIVATIONS = ("auto", "dynamic", "calibrated", "float")


@dataclass(frozen=True)
class NarrowedOperator:
    """An operator that is to be narrowed. `write` makes what replaces its results.

    One that `is_deferred` is narrowed later, if it is placed on an NPU's array.
    """

    op: OperatorOp
    precision: str
    write: Callable[[Graph], Tensor | Sequence[Tensor]]
    is_deferred: bool = False

    def written(self) -> list[SSAValue]:
        """Before the operator, which stays."""
        with blaming(self.op):
            made = self.write(graph_before(self.op))
        return [tensor.value for tensor in ([made] if isinstance(made, Tensor) else made)]


@dataclass(frozen=True)
class LowerPrecision(ModulePass):
    """Give the layers operands of bf16, int8 or int4. They still add in 32 bits.

    Each of `overrides` is "PATTERN=PRECISION", for a kind of operator, a node's name or a glob of
    names; the last that matches decides. `activations` of int8 are `dynamic`, `calibrated` or
    `float`, and `auto` leaves them as floats only for few rows. Each of the calibrated `ranges` is
    "NODE=LOW:HIGH". Weights of int4 have a scale for each `group-size`. A layer in `auto` is left
    for `npu-place` to round to bf16, if it goes to the array.
    """

    name = "lower-precision"
    to: str = "bf16"
    overrides: tuple[str, ...] = ()
    activations: str = "auto"
    group_size: int = 32
    ranges: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for precision in self._precisions():
            if precision not in PRECISIONS:
                raise unknown("precision", precision, PRECISIONS)
        if self.activations not in ACTIVATIONS:
            raise unknown("kind of activations", self.activations, ACTIVATIONS)
        if self.activations in ("dynamic", "calibrated") and "int8" not in self._precisions():
            raise TegulaError(f"only int8 has {self.activations} activations, and nothing is int8")
        if self.group_size < 2 or self.group_size % 2:
            raise TegulaError(f"a group's size must be even and above 0, but is {self.group_size}")
        if self._bounds and not self.saturates:
            raise TegulaError("ranges are only for calibrated activations")

    @property
    def lowers_precision(self) -> str | None:
        elements = [ROUNDED_TO[name] for name in self._precisions() if name in ROUNDED_TO]
        return min(elements, key=lambda element: element.bits).name if elements else None

    @property
    def saturates(self) -> bool:
        return self.activations == "calibrated"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        choices = {choice.op: choice for choice in self.choices(op)}
        deferred = {old for old, choice in choices.items() if choice.is_deferred}
        for old in each_rewrite("narrow", [old for old in choices if old not in deferred]):
            Rewriter.replace_op(old, [], choices[old].written())
        region_dce(op.body)
        if _is_for_npu(op):
            leave_to_placement(op, deferred, self._is_kept)

    def choices(self, module: ModuleOp) -> list[NarrowedOperator]:
        """This exposes the layers, and changes no result."""
        operators = _operators(module)
        names = {name for op in operators for name in (op.CONTRACT.name, node_name(op))}
        layers = exposed_layers(module)
        if not operators:  # It is lowered already.
            return []
        others = list(self._other_operators(module))
        try:
            self._refuse_idle_overrides(names, layers, {x.op.CONTRACT.name for x in others})
        except TegulaError as error:
            if (subgraph := get_text(module, SUBGRAPH)) is None:
                raise
            if subgraph == "first":  # The others are not known until a run comes to them.
                remark(module, f"in this subgraph, {error.message}")
        return [*filter(None, (self._choice(module, layer) for layer in layers)), *others]

    def _overrides(self) -> list[tuple[str, str]]:
        return [_assignment(text, "PATTERN=PRECISION") for text in self.overrides]

    def _precisions(self) -> list[str]:
        return [self.to, *(precision for _, precision in self._overrides())]

    def _precision_of(self, names: Sequence[str]) -> str:
        asked = [precision for pattern, precision in self._overrides() if _matches(pattern, names)]
        return [self.to, *asked][-1]

    def _is_kept(self, op: Operation) -> bool:
        if not isinstance(op, OperatorOp):
            return False
        return self._precision_of([op.CONTRACT.name, node_name(op)]) == KEEP

    @cached_property
    def _bounds(self) -> dict[str, tuple[float, float]]:
        pairs = (_assignment(text, "NODE=LOW:HIGH") for text in self.ranges)
        return {name: _range(text) for name, text in pairs}

    def _other_operators(self, module: ModuleOp) -> Iterator[NarrowedOperator]:
        """Those that are not layers are narrowed only if their kind is asked for."""
        asked = dict(self._overrides())
        for op in _operators(module):
            if op.CONTRACT.name not in LAYER_KINDS and asked.get(op.CONTRACT.name) == "bf16":
                yield NarrowedOperator(op, "bf16", partial(narrowing.operator_in_bf16, op))

    def _refuse_idle_overrides(
        self, names: set[str], layers: list[WeightedLayer], others: set[str]
    ) -> None:
        of_layers = {name for layer in layers for name in (*layer.kinds, layer.name)}
        for pattern, precision in self._overrides():
            if _matches(pattern, of_layers) or pattern in others:
                continue
            if not _matches(pattern, names):
                hint = suggestion(pattern, sorted(names | of_layers))
                message = f"the override '{pattern}' matches no operator or node{hint}"
                raise TegulaError(message, notes=_examples(layers))
            if precision != KEEP:
                note = "a layer is a matmul or a convolution with a weight, or a large table"
                message = (
                    f"the override '{pattern}' matches no layer, so nothing can be {precision}"
                )
                raise TegulaError(message, notes=[note])

    def _choice(self, module: ModuleOp, layer: WeightedLayer) -> NarrowedOperator | None:
        op, precision = layer.op, self._precision_of((*layer.kinds, layer.name))
        may_be_placed = _is_for_npu(module) and op.CONTRACT is not Gather
        if precision == KEEP or (precision == AUTO and not may_be_placed):
            return None
        if precision in ("bf16", AUTO):
            choice = NarrowedOperator(
                op, "bf16", partial(narrowing.in_bf16, layer), precision == AUTO
            )
            return None if op.operand_specs[0].element == BF16 else choice
        if obstacle := narrowing.obstacle_to_integers(layer):
            explain(op, f"this {op.CONTRACT.name} keeps its precision: {obstacle}")
            return None
        if precision == "int4" and is_projection(layer):
            write = partial(in_int4, layer, group_size=self.group_size)
            return NarrowedOperator(op, precision, write)
        if precision == "int4":
            explain(op, f"this {op.CONTRACT.name} gets int8: only rows times a matrix have int4")
        activations = self._activations(module, layer)
        return NarrowedOperator(
            op, "int8", partial(narrowing.in_int8, layer, activations=activations)
        )

    def _activations(self, module: ModuleOp, layer: WeightedLayer) -> Activations:
        """An NPU multiplies only bytes of one sign, as arm64 does, and x86 only those of two."""
        is_on_npu = _is_for_npu(module)
        method = "dynamic" if is_on_npu and self.activations == "auto" else self.activations
        bounds = self._bounds.get(layer.name)
        if self.saturates and not bounds and narrowing.quantizes_activations(layer, method):
            notes = ["give samples that reach it, or an override that takes it out of int8"]
            raise error_at(layer.op, "this layer is to be calibrated, but has no range", notes)
        if bounds == (0, 0):
            explain(layer.op, "this layer's activations are dynamic: its range holds only 0")
            bounds = None
        return Activations(method, bounds, is_on_npu or target_cpu(module).architecture == "arm64")


def _examples(layers: Sequence[WeightedLayer]) -> list[str]:
    """An importer may have chosen other kinds and names than the model's author knows."""
    if not layers:
        return []
    kinds = ", ".join(sorted({kind for layer in layers for kind in layer.kinds}))
    return [f"the layers have the kinds {kinds}, and names such as '{layers[0].name}'"]


def _is_for_npu(module: ModuleOp) -> bool:
    return get_text(module, TARGET) in NPUS


def _operators(module: ModuleOp) -> list[OperatorOp]:
    return [op for op in outside_fusions(module) if isinstance(op, OperatorOp)]


def _matches(pattern: str, names: Iterable[str]) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for name in names)


def _assignment(text: str, form: str) -> tuple[str, str]:
    name, _, value = text.rpartition("=")
    if not name:
        raise TegulaError(f"'{text}' is not of the form {form}")
    return name, value


def _range(text: str) -> tuple[float, float]:
    try:
        low, high = map(float, text.split(":"))
    except ValueError:
        raise TegulaError(f"the range '{text}' is not of the form LOW:HIGH") from None
    least, largest = finite_limits(F32)
    if not least <= low <= high <= largest:
        raise TegulaError(f"the range '{text}' must be finite in f32, and may not fall")
    return low, high
