"""Translates `tile.instruction`, by filling in the text of the instruction's record."""

import re
from collections.abc import Sequence

from ...dialects.tile.instructions.op import InstructionOp
from ...dialects.tile.instructions.selection import Use, use_of
from ...support.errors import TegulaError, unknown
from ...support.ir.labels import label_of
from ...support.ir.locations import blaming
from .expressions import integer
from .frame import INDENT, Entry, FunctionWriter
from .memory import Address

_OPERAND = re.compile(r"\$([A-Za-z_]\w*)(?:\[\s*(\d+)\s*\])?")


def lines_of(use: Use, starts: Sequence[Address]) -> list[str]:
    """A block of C, for operands whose windows start there, as one thread sees them.

    `$a[5]` is the window's sixth element in row-major order, and a bare `$a` points to its first.
    """
    culprit, text = f"the lowering of '{use.instruction.name}'", use.form.lowering
    if not isinstance(text, str):
        raise TegulaError(f"{culprit} must be text for a GPU, but is a function")
    names = [label_of(x) or f"arg{x.index}" for x in use.instruction.nest.kernel.args]

    def operand(match: re.Match[str]) -> str:
        name, element = match.groups()
        if name not in names:
            raise TegulaError(f"{culprit} has an {unknown('operand', name, names).message}")
        start, layout = starts[names.index(name)], use.layouts[names.index(name)].own_part
        if element is None:
            return f"(&{start.scalar})"
        if int(element) >= len(positions := layout.positions()):
            has = f"a thread has {len(positions)} elements of '{name}'"
            raise TegulaError(f"{culprit} uses {match[0]}, but {has}")
        return str(start.plus(integer(int(positions[int(element)]))).scalar)

    body = _OPERAND.sub(operand, text.strip("\n")).splitlines()
    return ["{", *(INDENT + line for line in body), "}"]


def _instruction(writer: FunctionWriter, op: InstructionOp) -> None:
    use, starts = use_of(op, writer.kernel.gpu), list[Address]()
    if use.instruction.meaning is None or use.instruction.registers:
        raise TegulaError(f"'{use.instruction.name}' needs numbered registers, which no GPU has")
    for argument, element in zip(op.arguments, use.instruction.nest.elements, strict=True):
        # Under a name that the text's own variables will not hide.
        position = writer.constant(writer.scalar(argument.offset), "window_start")
        starts.append(Address(writer.buffers[argument.buffer], element, position))
    with blaming(op):
        for line in lines_of(use, starts):
            writer.statement(line)


ENTRIES: dict[str, Entry] = {InstructionOp.name: _instruction}
