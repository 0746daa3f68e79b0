"""Which of a kernel's marked nests run as instructions on a device, and in which registers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from ....support.ir.ir_types import spec_of
from ....support.ir.labels import label_of
from ....support.ir.locations import blaming, error_at
from ....support.ir.rewriting import ancestors, ops_in
from ....support.maths.affine import Affine
from ....support.maths.constraints import stays_within
from ..loops import ForOp, loops_around
from ..memory import AccessOp
from .catalog import instruction_named, name_of
from .matching import Region, marked_regions, misplacement
from .meaning import WindowLayout
from .op import BRACKETS, InstructionOp, bracket_ops
from .record import Form, HasFeatures, Instruction, Registers


class Use(NamedTuple):
    """An instruction as it runs: in which form, and on operands of which layouts."""

    instruction: Instruction
    form: Form
    layouts: tuple[WindowLayout, ...]


@dataclass(frozen=True)
class ChosenUse:
    use: Use
    regions: list[Region]

    def in_registers(self) -> Iterator[tuple[Region, Registers]]:
        for region, operand in zip(self.regions, self.use.instruction.operands, strict=False):
            if operand.registers:
                yield region, operand.registers


class OpSpan(NamedTuple):
    """The ops of one block from `first` to `last`."""

    first: Operation
    last: Operation


def use_of(op: InstructionOp, device: HasFeatures) -> Use:
    with blaming(op):
        instruction, layouts = op.instruction, tuple(op.layouts)
    form = instruction.form_on(device, layouts)
    if form is None or form.lowering is None:
        raise error_at(op, f"{device} does not have the instruction '{instruction.name}'")
    return Use(instruction, form, layouts)


def uses_in(kernel: Operation, device: HasFeatures) -> list[Use]:
    """The instructions that really run, before or after `lower-instructions`."""
    selection = Selection(kernel, device)
    uses = [use_of(op, device) for op in ops_in(kernel, InstructionOp)]
    around = (op for each in kernel.walk() for key in BRACKETS for op in bracket_ops(each, key))
    uses += (use_of(op, device) for op in around)
    uses += (choice.use for choice in selection.chosen.values())
    brackets = (each for registers in selection.registers.values() for each in registers.brackets)
    uses += (use_of(InstructionOp(each.name), device) for each in brackets)
    return list(dict.fromkeys(uses))


def reported_names(uses: Sequence[Use]) -> tuple[str, ...]:
    """For a report: the instructions that really run, without those that only set up."""
    used = (use.instruction for use in uses)
    return tuple(dict.fromkeys(name_of(each) for each in used if each.meaning is not None))


class Selection:
    """Each marked nest is `chosen`, or `declined` for a reason and so runs as loops."""

    def __init__(self, kernel: Operation, device: HasFeatures) -> None:
        self._device = device
        self.chosen: dict[ForOp, ChosenUse] = {}
        self.declined: dict[ForOp, str] = {}
        self.registers: dict[SSAValue, Registers] = {}
        """The buffers that are kept in registers."""
        self.numbers: dict[SSAValue, int] = {}
        """The first register of each."""
        for loop in ops_in(kernel, ForOp):
            if loop.instruction and self.chosen.keys().isdisjoint(ancestors(loop)):
                self._consider(loop, loop.instruction.data)
        self._order: dict[Operation, int] = {}
        if any(choice.use.instruction.registers for choice in self.chosen.values()):
            self._order = {op: position for position, op in enumerate(kernel.walk())}
            while obstacle := self._allocate():
                self._leave_in_memory(*obstacle)

    def _consider(self, loop: ForOp, name: str) -> None:
        with blaming(loop):
            instruction = instruction_named(name)
        if not any(form.lowering for form in instruction.forms):
            self.declined[loop] = "it has no lowering"
            return
        regions = marked_regions(loop, instruction)
        layouts = tuple(region.layout for region in regions)
        form = instruction.form_on(self._device, layouts)
        brackets = [each for registers in instruction.registers for each in registers.brackets]
        if not (form and form.lowering and all(x.form_on(self._device) for x in brackets)):
            has_other = form is None and instruction.form_on(self._device)
            lack = "has no form of it for these operands" if has_other else "does not have it"
            self.declined[loop] = f"{self._device} {lack}"
            if form is None and not has_other:
                needs = " or ".join(f"'{each.hardware}'" for each in instruction.forms)
                self.declined[loop] += f"; it needs the features {needs}"
        elif not all(map(_is_in_bounds, ops_in(loop, AccessOp))):
            self.declined[loop] = "an index may be out of range"
        elif reason := misplacement(regions, instruction):
            self.declined[loop] = reason
        else:
            self.chosen[loop] = ChosenUse(Use(instruction, form, layouts), regions)

    def _allocate(self) -> tuple[SSAValue, str] | None:
        """Number the registers by linear scan; or give a buffer that cannot have any, and why."""
        self.registers, self.numbers = {}, {}
        for choice in self.chosen.values():
            for region, registers in choice.in_registers():
                self.registers[region.buffer] = registers
                size = region.layout.span
                is_whole = size * spec_of(region.buffer).element.size == registers.bytes
                if not is_whole or region.offset % size != Affine():
                    return region.buffer, "an operand is not one whole register of it"
        for buffer in sorted(self.registers, key=lambda x: self._order[_lifetime(x).first]):
            if reason := self._obstacle(buffer):
                return buffer, reason
            registers, start = self.registers[buffer], self._order[_lifetime(buffer).first]
            taken = {
                first + step
                for other, first in self.numbers.items()
                if self.registers[other] is registers and self._end(_lifetime(other)) >= start
                for step in range(self._count(other))
            }
            needed = self._count(buffer)
            first = next(n for n in count() if taken.isdisjoint(range(n, n + needed)))
            if first + needed > registers.count:
                return buffer, f"that takes {first + needed} registers, of {registers.count}"
            self.numbers[buffer] = first
        return None

    def _obstacle(self, buffer: SSAValue) -> str | None:
        for use in buffer.uses:
            choices = (self.chosen[x] for x in loops_around(use.operation) if x in self.chosen)
            if not any(x.buffer is buffer for each in choices for x, _ in each.in_registers()):
                return "something other than an instruction on registers touches it"
        span = _lifetime(buffer)
        living = range(self._order[span.first], self._end(span) + 1)
        if any(_is_parallel(op) for op, position in self._order.items() if position in living):
            return "it lives across a parallel loop"
        return None

    def _leave_in_memory(self, buffer: SSAValue, reason: str) -> None:
        stays = f"%{label_of(buffer)} cannot be kept in '{self.registers[buffer].name}'"
        for loop, choice in list(self.chosen.items()):
            if any(region.buffer is buffer for region, _ in choice.in_registers()):
                del self.chosen[loop]
                self.declined[loop] = f"{stays}: {reason}"

    def _count(self, buffer: SSAValue) -> int:
        return spec_of(buffer).nbytes // self.registers[buffer].bytes

    def _end(self, span: OpSpan) -> int:
        return max(self._order[op] for op in span.last.walk())

    def configured_spans(self) -> Iterator[tuple[Registers, OpSpan]]:
        """Where registers must be set up: around as much as one thread runs without a break."""
        for registers in dict.fromkeys(self.registers.values()):
            own = (buffer for buffer, each in self.registers.items() if each is registers)
            merged: list[OpSpan] = []
            for span in sorted(map(_widened_lifetime, own), key=lambda x: self._order[x.first]):
                if merged and self._order[span.first] <= self._end(merged[-1]):
                    last = max(merged[-1], span, key=self._end).last
                    merged[-1] = OpSpan(merged[-1].first, last)
                else:
                    merged.append(span)
            yield from ((registers, span) for span in merged)


def _is_in_bounds(access: AccessOp) -> bool:
    facts = [condition for loop in loops_around(access) for condition in loop.conditions]
    axes = zip(access.expressions, spec_of(access.buffer).shape, strict=True)
    return all(stays_within(index, extent, facts) for index, extent in axes)


def _is_parallel(op: Operation) -> bool:
    return isinstance(op, ForOp) and op.binding is not None


def _lifetime(buffer: SSAValue) -> OpSpan:
    first = buffer.owner
    assert isinstance(first, Operation) and first.parent
    users = {op for use in buffer.uses for op in (use.operation, *ancestors(use.operation))}
    return OpSpan(first, next(op for op in reversed(first.parent.ops) if op in users))


def _widened_lifetime(buffer: SSAValue) -> OpSpan:
    span = _lifetime(buffer)
    for loop in reversed(loops_around(span.first)):
        if any(map(_is_parallel, loop.walk())):
            break
        span = OpSpan(loop, loop)
    return span
