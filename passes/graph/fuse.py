"""Groups operators into fusions, each of which becomes one kernel.

The contracts' fusion classes decide. An anchor takes the pointwise operators and one-to-one views
after it into its final store, and then whatever can be recomputed for free into its loads. The
operators that remain form groups of their own in the same way. A value with a user outside a group
is never lost: the group ends there, or, if it is only a view, the group gets a copy.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter
from xdsl.traits import IsTerminator

from ...dialects.ccuo.constants import ConstantOp
from ...dialects.ccuo.contract import Fusion
from ...dialects.ccuo.control import IfOp, WhileOp
from ...dialects.ccuo.operators.shape import Broadcast
from ...dialects.ccuo.ops import DIVISIBLE, FusionOp, OperatorOp
from ...support.ir_types import spec_of
from ...support.programs import DEVICE, functions
from ...support.rewriting import ops_in
from ...support.watching import each_rewrite, explain
from .grouping import dissolve, fusion_of, operands_first

MAX_GROUP = 64  # Operators in one fusion; bounds a kernel's size and the depth of its tracing.

_ANCHORS = (Fusion.ANCHOR, Fusion.CONTRACTION, Fusion.REVISITING)
_VIEWS = (Fusion.VIEW, Fusion.RELAYOUT)


def _replace_by_fusion(ops: Sequence[Operation]) -> None:
    """The ops before the last stay as well if they have users elsewhere."""
    fusion = fusion_of(ops)
    for old, new in zip(ops[-1].results, fusion.results, strict=True):
        new.name_hint = old.name_hint
    Rewriter.replace_op(ops[-1], fusion)
    for op in reversed(ops[:-1]):
        if not any(result.uses for result in op.results):
            Rewriter.erase_op(op)


def _class_of(op: Operation) -> Fusion | None:
    """None for ops that take no part: other dialects, fusions, and operators for a device."""
    if isinstance(op, OperatorOp) and DEVICE not in op.attributes:
        return op.CONTRACT.fusion
    return None


def _users(op: Operation) -> set[Operation]:
    return {use.operation for result in op.results for use in result.uses}


def _divide(fusion: FusionOp) -> None:
    """A kernel with several anchors gets only the generic schedule, and so no fast GEMM."""
    if fusion.attributes.pop(DIVISIBLE, None) is None:
        return
    if sum(_class_of(op) in _ANCHORS for op in fusion.block.ops) > 1:
        explain(fusion, "this fusion is divided, so that each anchor gets a schedule of its own")
        dissolve(fusion)


class _Fuser:
    def __init__(self, block: Block) -> None:
        self._ops = list(block.ops)
        self._position = {op: position for position, op in enumerate(self._ops)}
        self._claimed: set[Operation] = set()

    def run(self) -> None:
        groups: dict[Operation, list[Operation]] = {}
        for op in self._ops:
            if _class_of(op) in _ANCHORS:
                group = [op] if _class_of(op) == Fusion.REVISITING else self._with_epilogue(op)
                self._claimed.update(group)
                groups[group[-1]] = group
        for op in reversed(self._ops):
            if op.parent is None or (op in self._claimed and op not in groups):
                continue
            if op in groups or _class_of(op) in (Fusion.POINTWISE, *_VIEWS):
                members = self._with_prologue(groups.get(op, [op]))
                for root in each_rewrite("group", [op] if len(members) > 1 else []):
                    _replace_by_fusion(operands_first(root, members))

    def _with_epilogue(self, anchor: Operation) -> list[Operation]:
        """The longest run of users, in program order, from which only the last value escapes."""
        group, best = [anchor], 1
        # The views between the anchor and a value. Operands must agree, to be at the same index.
        frames: dict[SSAValue, tuple[Operation, ...]] = dict.fromkeys(anchor.results, ())
        waiting = self._positions(_users(anchor)) if len(anchor.results) == 1 else []
        while waiting and waiting[0] >= 0 and len(group) < MAX_GROUP // 2:
            op = self._ops[waiting.pop(0)]
            seen = {frames[operand] for operand in op.operands if operand in frames}
            kind = _class_of(op)
            if obstacle := self._obstacle(op, agree=len(seen) == 1):
                ending = f"the fusion of this '{anchor.name}' ends at a '{group[best - 1].name}'"
                if best < len(group) or not op.has_trait(IsTerminator):
                    explain(anchor, f"{ending}: a '{op.name}' needs that result, and {obstacle}")
                break
            frames[op.results[0]] = seen.pop() + ((op,) if kind == Fusion.RELAYOUT else ())
            group.append(op)
            if not waiting:
                best = len(group)
            waiting = sorted({*waiting, *self._positions(_users(op))})
        return group[:best]

    def _obstacle(self, op: Operation, *, agree: bool) -> str | None:
        """Why `op` cannot be part of an anchor's final store."""
        if _class_of(op) not in (Fusion.POINTWISE, Fusion.RELAYOUT):
            return "is neither pointwise nor a one-to-one view"
        if op in self._claimed:
            return "is in another fusion already"
        return None if agree else "takes two different elements of it"

    def _positions(self, ops: Iterable[Operation]) -> list[int]:
        """Sorted positions in the block; -1 for an op in a nested region."""
        return sorted(self._position.get(op, -1) for op in ops)

    def _producers(self, op: Operation) -> set[Operation]:
        owners = (operand.owner for operand in op.operands)
        return {o for o in owners if isinstance(o, Operation) and o in self._position}

    def _with_prologue(self, group: list[Operation]) -> set[Operation]:
        members = set(group)
        # Members that read each element of their operands more than once.
        rereading = {op for op in group if _class_of(op) == Fusion.CONTRACTION}
        candidates = {producer for op in group for producer in self._producers(op)} - members
        while candidates:
            op = max(candidates, key=self._position.__getitem__)  # So its users are decided.
            candidates.remove(op)
            reread = any(op in self._producers(member) for member in rereading)
            if isinstance(op, ConstantOp):
                joins = spec_of(op.result).count == 1
            elif op in self._claimed or len(members) >= MAX_GROUP:
                joins = False
            elif _class_of(op) == Fusion.POINTWISE:
                joins = not reread and all(use.operation in members for use in op.results[0].uses)
            else:
                joins = _class_of(op) in _VIEWS
            if joins:
                members.add(op)
                candidates |= self._producers(op) - members
                if reread or (isinstance(op, OperatorOp) and op.CONTRACT is Broadcast):
                    rereading.add(op)
        return members


@dataclass(frozen=True)
class Fuse(ModulePass):
    """Group operators into `ccuo.fusion` regions, as their contracts allow."""

    name = "fuse"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            for fusion in ops_in(function, FusionOp):
                _divide(fusion)
            owners = [x for x in function.walk() if isinstance(x, FuncOp | IfOp | WhileOp)]
            for block in (b for owner in owners for region in owner.regions for b in region.blocks):
                _Fuser(block).run()
