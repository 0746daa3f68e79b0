"""Carries out the mark `instruction`: the nest becomes one op, or else stays as plain loops."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.program.module import DEVICE, target_cpu
from ...dialects.tile.instructions.catalog import name_of
from ...dialects.tile.instructions.op import Argument, InstructionOp
from ...dialects.tile.instructions.record import HasFeatures
from ...dialects.tile.instructions.selection import Selection
from ...dialects.tile.loops import ForOp
from ...dialects.tile.ops import ApplyOp
from ...passes.conversion import Conversion
from ...passes.vector.rewriting import host_kernels
from ...support.corrections.patterns import convert
from ...support.ir.locations import inherit_location
from ...support.ir.rewriting import ancestors
from ...support.ir.watching import explain
from .marks import prove_marks_once


@dataclass
class LowerNest(RewritePattern):
    """Registers are shared between nests, so each follows one selection for the whole kernel."""

    selection: Selection
    op_names = (ForOp.name,)

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if not isinstance(op, ForOp) or op.instruction is None:
            return
        name = op.instruction.data
        if op not in self.selection.chosen:
            del op.properties["instruction"]
            rewriter.notify_op_modified(op)
            reason = self.selection.declined[op]
            # On an op inside, since a reason is dropped along with the op that is rewritten.
            explain(list(op.walk())[-1], f"'{op.label.data}' runs as loops, not '{name}': {reason}")
            return
        regions, numbers = self.selection.chosen[op].regions, self.selection.numbers
        offsets = [ApplyOp(region.offset) for region in regions]
        arguments = [
            Argument(region.buffer, offset.result, region.layout, numbers.get(region.buffer))
            for region, offset in zip(regions, offsets, strict=True)
        ]
        rewriter.replace(op, [*offsets, InstructionOp(name, arguments)])


def _set_up_registers(selection: Selection) -> None:
    for registers, (first, last) in list(selection.configured_spans()):
        points = InsertPoint.before(first), InsertPoint.after(last)
        for instruction, point in zip((registers.setup, registers.teardown), points, strict=True):
            if instruction:
                inherit_location(op := InstructionOp(name_of(instruction)), first.location)
                Rewriter.insert_op(op, point)


def lower_instructions(
    kernel: Operation, device: HasFeatures, added: Sequence[RewritePattern] = ()
) -> bool:
    """Returns whether anything was rewritten."""
    # The selection is made among the nests that a user's patterns leave.
    has_changed = convert(kernel, added) if added else False
    selection = Selection(kernel, device)
    if selection.chosen or selection.declined:
        _set_up_registers(selection)
        has_changed |= convert(kernel, [LowerNest(selection)])
    return has_changed


@dataclass(frozen=True)
class LowerInstructions(Conversion):
    """Replace each nest that is marked as an instruction by that instruction, if the CPU has it."""

    name = "lower-instructions"

    def roots(self, module: ModuleOp) -> Iterable[Operation]:
        return host_kernels(module)

    def lowers(self, op: Operation) -> bool:
        is_marked = isinstance(op, ForOp) and op.instruction is not None
        elsewhere = (x.dialect_name() == "aie" or DEVICE in x.attributes for x in ancestors(op))
        return is_marked and not any(elsewhere)

    def convert(self, root: Operation) -> bool:
        module = root.parent_op()
        assert isinstance(module, ModuleOp)
        if self.added or any(map(self.lowers, root.walk())):  # Finding the host's CPU loads LLVM.
            prove_marks_once(root)
            return lower_instructions(root, target_cpu(module), self.added)
        return False
