"""Probes: native functions that check an instruction's lowering against its meaning.

A probe holds seeded operands and the results that the interpreter gives for them. It is linked and
saved with the kernels that use the instruction, so each machine runs it before it runs those.
"""

import hashlib
import re
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from ...dialects.tile.copies import as_copy
from ...dialects.tile.instructions.catalog import is_own, known_instructions
from ...dialects.tile.instructions.checking import mismatch_message, uses_to_check
from ...dialects.tile.instructions.meaning import WindowLayout
from ...dialects.tile.instructions.record import Instruction, Registers
from ...dialects.tile.instructions.selection import Use
from ...lowering.to_llvm.builder import Builder, Value
from ...lowering.to_llvm.instructions import emit_use
from ...lowering.to_llvm.intrinsics import Window
from ...support.devices.abi import PROBE_PREFIX, RuntimeCheck
from ...support.devices.cpu import Cpu
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.tensors.elements import Array
from ..runtime.objects import machine_code
from .code_cache import cached_code
from .isolation import fatal_error

_SLACK_BYTES = 256  # After each operand, so that a store that is too wide spoils nothing.


class Probe:
    """It is called as a kernel without arguments is, and has one check."""

    def __init__(self, use: Use, cpu: Cpu) -> None:
        self._use, self._instruction = use, use.instruction
        registers = self._instruction.registers
        self._loads = {x: _move(self._instruction, x, cpu, inwards=True) for x in registers}
        output = self._instruction.operand(self._instruction.nest.output).registers
        self._store = _move(self._instruction, output, cpu, inwards=False) if output else None
        self._setups = [_plain_use(x.setup, cpu) for x in registers if x.setup]
        self._teardowns = [_plain_use(x.teardown, cpu) for x in registers if x.teardown]
        helpers = *self._loads.values(), self._store, *self._setups, *self._teardowns
        self._uses = [use, *filter(None, helpers)]
        self.cpu = cpu.using(chain(*(each.form.features for each in self._uses)))
        self.symbol = f"{PROBE_PREFIX}{self._instruction.name.replace('-', '_')}"

    @property
    def check(self) -> RuntimeCheck:
        return RuntimeCheck(None, 0, mismatch_message(self._use, "compile for a CPU without it"))

    def image(self) -> bytes:
        """The object code. A user may edit a lowering, so theirs is cached by its LLVM IR."""
        if all(is_own(x.instruction) for x in self._uses):
            form = self._instruction.forms.index(self._use.form)
            facts = self.symbol, form, self._use.layouts, self.cpu
            return cached_code(lambda: machine_code(self._module()), "probe", *facts)
        text = self._module()
        return cached_code(lambda: self._checked_code(text), "probe", text)

    def _checked_code(self, text: str) -> bytes:
        culprit = f"the lowering of '{self._instruction.name}'"
        intrinsics = re.findall(r'^declare .*?@"?(llvm\.[\w.]+)', text, re.MULTILINE)
        if intrinsics and (said := fatal_error(text)):
            hardware = self._use.form.hardware
            remedy = f"its form names '{hardware}'; add each feature that its intrinsics need"
            raise TegulaError(
                f"LLVM cannot compile {culprit} for {self.cpu}: {said}", notes=[remedy]
            )
        try:
            image = machine_code(text)
        except RuntimeError as error:
            notes = [line for line in str(error).splitlines() if line.strip()][:4]
            raise TegulaError(f"{culprit} gives invalid LLVM IR", notes=notes) from None
        for name in intrinsics:
            if f"{name}\0".encode() in image:  # LLVM has taken it for a function to link with.
                raise TegulaError(f"{culprit} calls '{name}', which is no intrinsic of LLVM")
        return image

    def _module(self) -> str:
        from ...dialects.tile.instructions.samples import samples_for  # Imports the interpreter.

        samples, definitions = samples_for(self._use), dict[str, str]()
        builder, output = Builder(definitions, self.cpu), self._instruction.nest.output
        zero, count = (builder.literal(n, "i64") for n in (0, len(samples.lowest)))
        with builder.loop(zero, count) as sample:
            starts = [_copied(builder, table, sample) for table in samples.operands]
            self._emit_use(builder, starts)
            tables = samples.masks, samples.lowest, samples.ranges
            is_wrong = _is_wrong(builder, starts[output], tables, sample)
            for number, table in enumerate(samples.operands):
                if number != output:
                    is_changed = _is_wrong(builder, starts[number], _exactly(table), sample)
                    is_wrong = is_wrong.op("or", is_changed)
            builder.return_if(is_wrong, lambda: builder.literal(1, "i64"))
        function = builder.define(f"i64 @{self.symbol}(ptr %arguments, ptr %pool)")
        features = ",".join(f"+{name}" for name in self.cpu.features.split())
        attributes = f'attributes #0 = {{ nounwind "target-features"="{features}" }}'
        triple = f'target triple = "{self.cpu.triple}"'
        return "\n".join([triple, function, *definitions.values(), attributes])

    def _emit_use(self, builder: Builder, starts: Sequence[Value]) -> None:
        """On operands in memory. Those that belong in registers are moved there and back."""
        nest, windows = self._instruction.nest, list[Window]()
        for setup in self._setups:
            emit_use(builder, setup, [])
        for number, (start, layout) in enumerate(zip(starts, self._use.layouts, strict=True)):
            register = None
            if registers := self._instruction.operand(number).registers:
                register = (-1 - number) % registers.count
                _emit_move(builder, self._loads[registers], start, register)
            windows.append(Window(start, nest.elements[number].name, *layout, register))
        emit_use(builder, self._use, windows)
        if self._store:
            _emit_move(builder, self._store, starts[nest.output], windows[nest.output].register)
        for teardown in self._teardowns:
            emit_use(builder, teardown, [])


def probes_for(uses: Sequence[Use], cpu: Cpu) -> list[Probe]:
    return [Probe(use, cpu) for use in uses_to_check(uses)]


def _plain_use(instruction: Instruction, cpu: Cpu) -> Use:
    if (form := instruction.form_on(cpu)) is None:
        raise TegulaError(f"{cpu} does not have the instruction '{instruction.name}'")
    return Use(instruction, form, ())


def _moves(registers: Registers, cpu: Cpu, *, inwards: bool) -> Iterator[Use]:
    """The instructions that copy memory to one of these registers as it is, or back."""
    for each in known_instructions():
        if each.registers != [registers] or len(each.operands) != 2:
            continue
        copy, output = as_copy(each.nest.loops[0]), each.nest.output
        memories = each.operands[1 - output].registers, each.operands[output].registers
        layouts = tuple(WindowLayout.dense(spec_of(x).shape) for x in each.nest.kernel.args)
        is_plain = copy is not None and copy.load.position == copy.store.position
        is_right_way = memories == ((None, registers) if inwards else (registers, None))
        if is_plain and is_right_way and (form := each.form_on(cpu, layouts)):
            yield Use(each, form, layouts)


def _move(subject: Instruction, registers: Registers, cpu: Cpu, *, inwards: bool) -> Use:
    if found := next(_moves(registers, cpu, inwards=inwards), None):
        return found
    needed = f"one that copies {'memory to' if inwards else 'to memory from'} '{registers.name}'"
    raise TegulaError(f"cannot check the instruction '{subject.name}': also register {needed}")


def _emit_move(builder: Builder, move: Use, start: Value, register: int | None) -> None:
    parts = zip(
        move.instruction.nest.elements, move.layouts, move.instruction.operands, strict=True
    )
    windows = [
        Window(start, element.name, *layout, register if operand.registers else None)
        for element, layout, operand in parts
    ]
    emit_use(builder, move, windows)


def _element(builder: Builder, table: Array, row: Value, column: Value) -> Value:
    """Of a matrix of integers, which becomes a constant of the module."""
    scalar, data = f"i{8 * table.itemsize}", table.tobytes()
    if table.min() == table.max():
        return builder.literal(table.view(f"i{table.itemsize}").item(0), scalar)
    name, text = f"@table.{hashlib.sha256(data).hexdigest()}", "\\" + data.hex("\\")
    builder.declarations[name] = f'{name} = private constant [{table.nbytes} x i8] c"{text}"'
    position = row * table.shape[1] + column
    return builder.load(builder.offset(Value(builder, name, "ptr"), scalar, position), scalar)


def _copied(builder: Builder, table: Array, row: Value) -> Value:
    """A row of the table, on the stack."""
    start = builder.stack(f"[{table[0].nbytes + _SLACK_BYTES} x i8]")
    with builder.loop(row.like(0), row.like(table.shape[1])) as column:
        value = _element(builder, table, row, column)
        builder.store(value, builder.offset(start, value.scalar, column))
    return start


def _exactly(table: Array) -> tuple[Array, Array, Array]:
    """The masks, lowest values and ranges that accept only these bits."""
    zeros = np.zeros_like(table)
    return ~zeros, table, zeros


def _is_wrong(builder: Builder, result: Value, tables: Sequence[Array], row: Value) -> Value:
    flag = builder.stack("i1")
    builder.store(builder.literal(0, "i1"), flag)
    with builder.loop(row.like(0), row.like(tables[0].shape[1])) as column:
        mask, lowest, width = (_element(builder, table, row, column) for table in tables)
        bits = builder.load(builder.offset(result, mask.scalar, column), mask.scalar)
        is_outside = (bits.op("and", mask) - lowest).compare("ugt", width)
        builder.store(builder.load(flag, "i1").op("or", is_outside), flag)
    return builder.load(flag, "i1")
