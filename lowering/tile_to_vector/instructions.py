"""Carries out the mark `instruction`: the nest becomes one op, or else stays as plain loops."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.program.module import target_cpu
from ...dialects.task.ops import kernels
from ...dialects.tile.copies import perfect_nest
from ...dialects.tile.instructions.catalog import name_of
from ...dialects.tile.instructions.op import Argument, InstructionOp
from ...dialects.tile.instructions.record import Device
from ...dialects.tile.instructions.selection import Selection
from ...dialects.tile.loops import ForOp
from ...dialects.tile.memory import LoadOp
from ...dialects.tile.ops import ApplyOp
from ...passes.conversion import Conversion
from ...support.corrections.patterns import convert
from ...support.ir.ir_types import spec_of
from ...support.ir.locations import inherit_location
from ...support.ir.rewriting import ancestors, ops_in
from ...support.ir.watching import explain
from ...support.tensors.arrays import ALIGNMENT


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
        rewriter.replace(op, [*_prefetching_loads(op), *offsets, InstructionOp(name, arguments)])


def _prefetching_loads(nest: ForOp) -> Iterator[LoadOp]:
    """Unused loads that keep the nest's prefetches: one for each cache line that it reads."""
    loops = perfect_nest(nest)
    for load in ops_in(nest, LoadOp):
        if load.prefetch is None and load.prefetch_next is None:
            continue
        line, lines = ALIGNMENT // spec_of(load.buffer).element.size, set[int]()
        strides = [load.position.stride(loop.index) or 0 for loop in loops]
        # A prefetch that is spread over an outer loop does not depend on the element.
        extents = [1 if load.prefetch is None else loop.trips for loop in loops]
        for point in product(*map(range, extents)):
            number = sum(i * stride for i, stride in zip(point, strides, strict=True)) // line
            if number not in lines:
                lines.add(number)
                fixed = {loop.index: i for loop, i in zip(loops, point, strict=True)}
                copy = LoadOp(load.buffer, [index.substitute(fixed) for index in load.expressions])
                copy.attributes.update(load.attributes)
                yield copy


def _set_up_registers(selection: Selection) -> None:
    for registers, (first, last) in list(selection.configured_spans()):
        points = InsertPoint.before(first), InsertPoint.after(last)
        for instruction, point in zip((registers.setup, registers.teardown), points, strict=True):
            if instruction:
                inherit_location(op := InstructionOp(name_of(instruction)), first.location)
                Rewriter.insert_op(op, point)


def lower_instructions(
    kernel: Operation, device: Device, added: Sequence[RewritePattern] = ()
) -> None:
    if added:  # The selection is made among the nests that a user's patterns leave.
        convert(kernel, added)
    selection = Selection(kernel, device)
    if selection.chosen or selection.declined:
        _set_up_registers(selection)
        convert(kernel, [LowerNest(selection)])


@dataclass(frozen=True)
class LowerInstructions(Conversion):
    """Replace each nest that is marked as an instruction by that instruction, if the CPU has it."""

    name = "lower-instructions"

    def roots(self, module: ModuleOp) -> Iterable[Operation]:
        return kernels(module)

    def lowers(self, op: Operation) -> bool:
        is_marked = isinstance(op, ForOp) and op.instruction is not None
        return is_marked and not any(x.dialect_name() == "aie" for x in ancestors(op))

    def convert(self, root: Operation) -> None:
        module = root.parent_op()
        assert isinstance(module, ModuleOp)
        if self.added or any(map(self.lowers, root.walk())):  # Finding the host's CPU loads LLVM.
            lower_instructions(root, target_cpu(module), self.added)
