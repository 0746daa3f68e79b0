"""Carries out the mark `instruction`: the nest becomes one op, or else stays as plain loops."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.program.module import DEVICE, target_gpu
from ...dialects.tile.copies import perfect_nest
from ...dialects.tile.dependence import is_parallel
from ...dialects.tile.instructions.catalog import name_of
from ...dialects.tile.instructions.op import BRACKETS, Argument, InstructionOp, bracket_names
from ...dialects.tile.instructions.record import HasFeatures
from ...dialects.tile.instructions.selection import Selection
from ...dialects.tile.levels import is_mapped
from ...dialects.tile.loops import ForOp, loops_around
from ...dialects.tile.memory import BufferOp
from ...dialects.tile.ops import ApplyOp
from ...passes.conversion import Conversion
from ...passes.loop.editing import capped, is_plain
from ...passes.loop.generic import are_rows_adjacent
from ...passes.loop.hoisting import hoist
from ...passes.loop.marking import unroll, vectorize
from ...passes.loop.tiling import coalesce
from ...passes.vector.rewriting import compiled_kernels, cpu_of
from ...support.corrections.patterns import convert
from ...support.errors import TegulaError
from ...support.ir.locations import inherit_location
from ...support.ir.records import to_attribute
from ...support.ir.rewriting import ancestors, ops_in
from ...support.ir.watching import explain
from .marks import prove_marks_once
from .ranges import runs_on_threads

_MOST_LANES, _MOST_COPIES = 64, 16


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


def _vectorize(outermost: ForOp) -> None:
    """A nest that stays as loops gets vectors along its last, if that is parallel and unmarked."""
    *outer, inner = perfect_nest(outermost)
    is_innermost = not any(isinstance(op, ForOp | BufferOp) for op in inner.block.ops)
    if not (outer and is_innermost and is_plain(outermost) and is_parallel(inner)):
        return
    if len(outer) > 1 and are_rows_adjacent(outer[-1], inner):
        coalesce(outer.pop(), inner)
    if len(outer) > 1:  # As in a microkernel, the rows are unrolled and share what they all load.
        with suppress(TegulaError):
            hoist(outer[-1], outer[-1], "shared")
        unroll(outer[-1], capped(outer[-1].trips, _MOST_COPIES))
    for loop in (x for x in ops_in(outermost, ForOp) if len(ops_in(x, ForOp)) == 1):
        vectorize(loop, capped(loop.trips, _MOST_LANES))


def _set_up_registers(selection: Selection) -> None:
    """In a loop on threads, that is done once for each range of iterations that a thread takes."""
    for registers, (first, last) in list(selection.configured_spans()):
        grid = next(filter(runs_on_threads, loops_around(first)), None)
        points = InsertPoint.before(first), InsertPoint.after(last)
        steps = zip((registers.setup, registers.teardown), BRACKETS, points, strict=True)
        for instruction, key, point in steps:
            if instruction and grid:
                names = dict.fromkeys([*bracket_names(grid, key), name_of(instruction)])
                grid.attributes[key] = to_attribute(names)
            elif instruction:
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
    for loop in () if is_mapped(kernel) else selection.declined:
        _vectorize(loop)
    return has_changed


@dataclass(frozen=True)
class LowerInstructions(Conversion):
    """Replace each nest that is marked as an instruction by that, if the device has it."""

    name = "lower-instructions"

    def roots(self, module: ModuleOp) -> Iterable[Operation]:
        return compiled_kernels(module)

    def lowers(self, op: Operation) -> bool:
        is_marked = isinstance(op, ForOp) and op.instruction is not None
        placed = (x for x in ancestors(op) if x.dialect_name() == "aie" or DEVICE in x.attributes)
        return is_marked and all(map(is_mapped, placed))

    def convert(self, root: Operation) -> bool:
        module = root.parent_op()
        assert isinstance(root, func.FuncOp) and isinstance(module, ModuleOp)
        if self.added or any(map(self.lowers, root.walk())):  # Finding the host's CPU loads LLVM.
            prove_marks_once(root)
            return lower_instructions(root, cpu_of(root) or target_gpu(module), self.added)
        return False
