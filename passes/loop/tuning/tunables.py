"""What can be tuned: an operator or a kernel whose schedule has a space of parameters."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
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
from ...targets.lookup import target_named
from ..matmul_nest import matmul_nest
from ..primitive import answers_to
from ..schedule import unscheduled_kernels
from ..schedule_catalog import PARAMETERS, Choice, Declaration, Space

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


def _described(
    title: str,
    function: func.FuncOp,
    weights: list[int],
    device: str,
    theirs: list[tuple[str, Space]],
    is_matmul: bool,
) -> Subject | None:
    attribute = tiling.TILING if device == "npu" and not theirs else PARAMETERS
    gemm = tiling.SPACE if device == "npu" else target_named("cpu").schedules().space
    own: list[tuple[str, Space]] = [("gemm", gemm)] if is_matmul else []
    schedule, space = next(iter(theirs + own), ("", dict[str, list[Choice]]()))
    if not space:
        return None
    choices = {name: list(values) for name, values in space.items()}
    if values := {name: typical(Size.named(name)) for name in size_names(function)}:
        specialize(function, values)
        title += f" at {listed(values)}"
    return Subject(
        title, to_text(ModuleOp([function])), weights, device, schedule, attribute, choices
    )


def subject_of(op: Operation, declared: Sequence[Declaration]) -> Subject | None:
    with answering_for(op):
        return _subject_of(op, declared)


def _subject_of(op: Operation, declared: Sequence[Declaration]) -> Subject | None:
    device = "npu" if DEVICE in op.attributes else "cpu"
    declared = [each for each in declared if each.device == device]
    if isinstance(op, func.FuncOp):
        theirs = [(x.schedule, x.space) for x in declared if answers_to(op, x.subject)]
        title = f"{op.sym_name.data} {', '.join(str(spec_of(x)) for x in op.args)}"
        is_matmul = matmul_nest(op) is not None
        subject = _described(title, _without_names(op), [], device, theirs, is_matmul)
        return subject and replace(subject, named_text=to_text(ModuleOp([op.clone()])))
    assert isinstance(op, OperatorOp)
    name, specs = op.CONTRACT.name, op.operand_specs
    theirs = [(each.schedule, each.space) for each in declared if each.subject == name]
    if not (theirs or name == "matmul") or not all(spec.count for spec in specs):
        return None
    block = Block(arg_types=op.operand_types)
    alone = build(op.contract, block.args)
    alone.attributes.update({DEVICE: op.attributes[DEVICE]} if device == "npu" else {})
    block.add_ops([alone, func.ReturnOp(*alone.results)])
    main = func.FuncOp(ENTRY, (block.arg_types, alone.result_types), Region(block))
    constant = [n for n, x in enumerate(op.operands) if isinstance(x.owner, ConstantOp)]
    weights = constant if device == "cpu" else []
    title = f"{name} {', '.join(map(str, specs))}"
    return _described(title, main, weights, device, theirs, name == "matmul")


def tunable_ops(module: ModuleOp) -> list[Operation]:
    """Those that bring loops, and have not been given parameters."""
    anchors = [op for op in ops_in(module, OperatorOp) if issubclass(op.CONTRACT, Anchor)]
    ops: list[Operation] = [*anchors, *unscheduled_kernels(module)]
    return [op for op in ops if not {PARAMETERS, tiling.TILING} & op.attributes.keys()]
