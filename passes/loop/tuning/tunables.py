"""What can be tuned: an operator or a kernel whose schedule has a space of parameters."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region

from ....dialects.ccuo.constants import ConstantOp
from ....dialects.ccuo.contract import Anchor
from ....dialects.ccuo.ops import OperatorOp, build
from ....dialects.program import npu_tiling as tiling
from ....dialects.program.module import DEVICE, ENTRY
from ....dialects.program.signature import listed
from ....support.corrections.printer import to_text
from ....support.ir.assumptions import answering_for, specialize
from ....support.ir.ir_types import spec_of
from ....support.ir.labels import Labelled, read_labels
from ....support.ir.rewriting import ops_in
from ....support.ir.size_attributes import size_names
from ....support.sizes import Size, typical
from ....support.tensors.elements import TensorSpec
from ...targets.declaration import Target
from ...targets.destinations import destination
from ...targets.lookup import target_named
from ...targets.search_space import SearchSpace
from ..matmul_nest import matmul_nest
from ..primitive import answers_to
from ..schedule import unscheduled_kernels
from ..schedule_catalog import PARAMETERS, Choice, Declaration

Point: TypeAlias = tuple[int, ...]
"""For each parameter, the position of its value. All zeros are the defaults."""


@dataclass(frozen=True)
class Subject:
    """`text` is a module with just this operator or kernel. `weights` are constant operands.

    Sizes have their typical values there, so it is measured at those, and keyed by them.
    """

    title: str
    text: str
    weights: list[int]
    device: str
    schedule: str
    attribute: str
    """Where the schedule finds its parameters."""
    space: dict[str, list[Choice]]
    is_simulated: bool = False
    fills: dict[int, int] = field(default_factory=dict[int, int])
    """The values of the operands that are not drawn at random, by position."""
    named_text: str | None = None
    """A kernel's `text` with its SSA names, by which 0.1.0 kept results."""

    @property
    def key(self) -> str:
        """Results stay valid when a parameter gets other values to try."""
        return self._key_of(self.text)

    @property
    def former_key(self) -> str:
        return self._key_of(self.named_text or self.text)

    def _key_of(self, text: str) -> str:
        return _digest([text, self.weights, self.device, self.schedule, sorted(self.space)])

    def parameters(self, point: Point) -> dict[str, Choice]:
        return {
            name: values[at] for (name, values), at in zip(self.space.items(), point, strict=True)
        }

    def point(self, parameters: dict[str, Choice]) -> Point | None:
        """None if it is not in the space."""
        if all(parameters.get(name) in values for name, values in self.space.items()):
            return tuple(values.index(parameters[name]) for name, values in self.space.items())
        return None


def _digest(facts: object) -> str:
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]


def _without_names(kernel: func.FuncOp) -> func.FuncOp:
    """A copy whose text has only labels for names, since results are kept by that text."""
    copy = kernel.clone()
    for op in copy.walk():
        read_labels(op)
        for result in () if isinstance(op, Labelled) else op.results:
            result.name_hint = None
    return copy


def _at_typical_sizes(specs: Iterable[TensorSpec]) -> list[TensorSpec]:
    return [spec.reshaped(map(typical, spec.shape)) for spec in specs]


def _own_space(target: Target, operator: str, operands: Sequence[TensorSpec]) -> SearchSpace | None:
    spaces = (each for each in target.schedules().spaces if operator in each.operators)
    return next((each for each in spaces if each.takes(operands)), None)


def _chosen(own: SearchSpace | None, theirs: Sequence[Declaration]) -> SearchSpace | None:
    """A user's schedule takes precedence, also if it has no parameters."""
    space = SearchSpace(theirs[0].schedule, (), theirs[0].space) if theirs else own
    return space if space and space.values else None


def _described(title: str, function: func.FuncOp, target: Target, space: SearchSpace) -> Subject:
    choices = {name: list(values) for name, values in space.values.items()}
    if values := {name: typical(Size.named(name)) for name in size_names(function)}:
        specialize(function, values)
        title += f" at {listed(values)}"
    text, device = to_text(ModuleOp([function])), target.schedules().device
    return Subject(
        title, text, [], device, space.schedule, space.attribute, choices, target.simulated
    )


def subject_of(
    op: Operation, declared: Sequence[Declaration], target: Target | None = None
) -> Subject | None:
    """`target` is that of its module, and by default the host."""
    if not (back_end := destination(op, target or target_named("cpu"))):
        return None
    declared = [each for each in declared if each.device == back_end.schedules().device]
    with answering_for(op):
        if isinstance(op, func.FuncOp):
            return _kernel_subject(op, declared, back_end)
        assert isinstance(op, OperatorOp)
        return _operator_subject(op, declared, back_end)


def _kernel_subject(
    kernel: func.FuncOp, declared: Sequence[Declaration], target: Target
) -> Subject | None:
    own = None
    if nest := matmul_nest(kernel):
        element = nest.accumulator.element
        factors = TensorSpec((nest.m, nest.k), element), TensorSpec((nest.k, nest.n), element)
        own = _own_space(target, "matmul", _at_typical_sizes(factors))
    if not (space := _chosen(own, [x for x in declared if answers_to(kernel, x.subject)])):
        return None
    title = f"{kernel.sym_name.data} {', '.join(str(spec_of(x)) for x in kernel.args)}"
    subject = _described(title, _without_names(kernel), target, space)
    return replace(subject, named_text=to_text(ModuleOp([kernel.clone()])))


def _operator_subject(
    op: OperatorOp, declared: Sequence[Declaration], target: Target
) -> Subject | None:
    name, specs = op.CONTRACT.name, _at_typical_sizes(op.operand_specs)
    if not all(spec.count for spec in specs):
        return None
    own = _own_space(target, name, specs)
    if not (space := _chosen(own, [each for each in declared if each.subject == name])):
        return None
    block = Block(arg_types=op.operand_types)
    alone = build(op.contract, block.args)
    alone.attributes.update({DEVICE: op.attributes[DEVICE]} if DEVICE in op.attributes else {})
    block.add_ops([alone, func.ReturnOp(*alone.results)])
    main = func.FuncOp(ENTRY, (block.arg_types, alone.result_types), Region(block))
    constant = [n for n, x in enumerate(op.operands) if isinstance(x.owner, ConstantOp)]
    subject = _described(f"{name} {', '.join(map(str, op.operand_specs))}", main, target, space)
    weights = [] if target.simulated else constant  # Their packing is not simulated.
    return replace(subject, weights=weights, fills=dict(own.fills(specs) if own else {}))


def tunable_ops(module: ModuleOp) -> list[Operation]:
    """Those that bring loops, and have not been given parameters."""
    anchors = [op for op in ops_in(module, OperatorOp) if issubclass(op.CONTRACT, Anchor)]
    ops: list[Operation] = [*anchors, *unscheduled_kernels(module)]
    return [op for op in ops if not {PARAMETERS, tiling.TILING} & op.attributes.keys()]
