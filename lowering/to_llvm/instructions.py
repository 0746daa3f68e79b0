"""Translates `tile.instruction`, by calling the lowering in the instruction's record."""

from collections.abc import Iterator, Sequence

from ...dialects.tile.instructions.op import Argument, InstructionOp
from ...dialects.tile.instructions.selection import Use, use_of
from ...support.errors import TegulaError, crash
from ...support.ir.ir_types import spec_of
from ...support.ir.locations import blaming
from ...support.tensors.elements import Element
from .builder import Builder, Value
from .frame import Entry, Frame
from .intrinsics import Emitter, Window


def emit_instruction(builder: Builder, op: InstructionOp, operands: Sequence[Value]) -> None:
    """`operands` are the op's own, translated: a pointer to each buffer, and an i64 offset."""
    use, arguments = use_of(op, builder.cpu), op.arguments

    def emit(windows: list[Window]) -> None:
        if (number := len(windows)) == len(arguments):
            emit_use(builder, use, windows)
            return
        start, offset = operands[2 * number : 2 * number + 2]
        element = use.instruction.nest.elements[number]
        for window in _windows(builder, arguments[number], element, start, offset):
            emit([*windows, window])

    with blaming(op):
        emit([])


def _windows(
    builder: Builder, argument: Argument, element: Element, start: Value, offset: Value
) -> Iterator[Window]:
    """A register's number is part of the machine code, so there is a branch for each candidate.

    LLVM removes all but one of them wherever the loops that choose among registers are unrolled.
    """
    layout, first = argument.layout, argument.register
    if first is None:
        yield Window(builder.offset(start, f"i{8 * element.size}", offset), element.name, *layout)
    elif offset.is_literal:
        yield Window(start, element.name, *layout, first + int(offset.text) // layout.span)
    else:
        for step in range(spec_of(argument.buffer).count // layout.span):
            with builder.when(offset.compare("eq", step * layout.span)):
                yield Window(start, element.name, *layout, first + step)


def emit_use(builder: Builder, use: Use, windows: Sequence[Window]) -> None:
    culprit, lowering = f"the lowering of '{use.instruction.name}'", use.form.lowering
    if not callable(lowering):
        raise TegulaError(f"{culprit} must be a function for a CPU, but is text")
    try:
        lowering(Emitter(builder), *windows)
    except TegulaError as error:
        raise TegulaError(f"in {culprit}: {error.message}", error.place) from None
    except Exception as error:
        raise crash(culprit, error) from error


def _instruction(frame: Frame, op: InstructionOp) -> None:
    emit_instruction(frame.builder, op, frame.operands(op))


ENTRIES: dict[str, Entry] = {InstructionOp.name: _instruction}
