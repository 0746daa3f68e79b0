"""Replacing a loop nest by an instruction whose meaning is that nest."""

from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import SSAValue

from ...dialects.tile.copies import perfect_nest
from ...dialects.tile.loops import ForOp
from ...dialects.tile.memory import AccessOp
from ...support.rewriting import ops_in
from .editing import refusal


@dataclass(frozen=True)
class Instruction:
    """`meaning` is a kernel with a single perfect nest."""

    name: str
    meaning: func.FuncOp


def _steps(loops: list[ForOp]) -> list[Hashable]:
    """What the nest's body computes, and from which iterations' elements, wherever they are."""
    body = list(loops[-1].block.ops)
    number: dict[SSAValue, int] = {result: n for n, op in enumerate(body) for result in op.results}
    steps: list[Hashable] = []
    for op in body:
        wiring = tuple(number[operand] for operand in op.operands if operand in number)
        if isinstance(op, AccessOp):
            indexed_by = tuple(not op.is_invariant_in(loop) for loop in loops)
            detail = op.properties.get("combine"), indexed_by
        else:
            detail = frozenset(op.properties.items()), len(op.operands)
        steps.append((op.name, tuple(op.result_types), wiring, detail))
    return steps


def mismatch(loop: ForOp, instruction: Instruction) -> str | None:
    """How the nest at `loop` differs from the instruction's meaning, if it does."""
    ours, theirs = perfect_nest(loop), perfect_nest(ops_in(instruction.meaning, ForOp)[0])
    has, needs = ("x".join(str(op.trips) for op in loops) for loops in (ours, theirs))
    if has != needs:
        return f"the nest is {has}, but '{instruction.name}' is {needs}"
    if masked := [op for op in ours if op.conditions]:
        return f"'{masked[0].label.data}' has a tail"
    if _steps(ours) != _steps(theirs):
        return f"the nest does not compute what '{instruction.name}' does"
    return None


def tensorize(loop: ForOp, instruction: Instruction) -> None:
    """Run the nest as one instruction. The nest stays in the IR, as the instruction's meaning."""
    if reason := mismatch(loop, instruction):
        raise refusal(loop, "tensorize", reason)
    loop.instruction = StringAttr(instruction.name)
