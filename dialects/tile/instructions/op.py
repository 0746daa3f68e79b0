"""The op that a marked nest becomes."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from xdsl.dialects.builtin import I64, ArrayAttr, DenseArrayBase, IndexType, StringAttr, i64
from xdsl.ir import Operation, SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition, prop_def, var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.hints import isa

from ....support.errors import TegulaError
from ....support.ir.ir_types import is_buffer, spec_of
from ....support.ir.locations import error_at
from .catalog import find_instruction, instruction_named
from .meaning import WindowLayout
from .record import Instruction, Operand

_IN_MEMORY = -1
# Of a loop on threads: the instructions that a thread runs before and after a range of iterations.
BRACKETS = SETUP, TEARDOWN = "tile.setup", "tile.teardown"


def bracket_names(loop: Operation, key: str) -> list[str]:
    if (attribute := loop.attributes.get(key)) is None:
        return []
    if not isa(attribute, ArrayAttr[StringAttr]):
        raise error_at(loop, f"'{key}' must list the names of instructions, but is {attribute}")
    return [name.data for name in attribute]


def bracket_ops(loop: Operation, key: str) -> "list[InstructionOp]":
    """They are in no block."""
    ops = list(map(InstructionOp, bracket_names(loop, key)))
    for op in ops:
        op.location = loop.location
        if op.instruction.meaning is not None:
            raise error_at(loop, f"'{key}' names '{op.callee.data}', which needs operands")
    return ops


class Argument(NamedTuple):
    """A window of a buffer, `offset` elements in. `register` is the buffer's first, if any."""

    buffer: SSAValue
    offset: SSAValue
    layout: WindowLayout
    register: int | None = None


def _array(numbers: Sequence[int]) -> DenseArrayBase[I64]:
    return DenseArrayBase.from_list(i64, numbers)


@irdl_op_definition
class InstructionOp(IRDLOperation):
    """Runs an instruction on windows of buffers, each with its offset, extents and strides.

        tile.instruction "dot.i16"(%a[%0] [2] [1] : memref<8x8xi16>, ...)

    Whatever a buffer's type, its elements are read as those of the instruction's meaning. A buffer
    that is kept in an instruction's registers names the first of them, as in `register 4`. In a
    `gpu.launch` a fragment has the stride 0 along its threads, since each has a buffer of its own.
    """

    name = "tile.instruction"
    callee = prop_def(StringAttr)
    windows = var_operand_def()
    """A buffer and an offset for each operand."""
    extents = prop_def(ArrayAttr[DenseArrayBase[I64]])
    strides = prop_def(ArrayAttr[DenseArrayBase[I64]])
    registers = prop_def(DenseArrayBase[I64])

    def __init__(self, callee: str, arguments: Sequence[Argument] = ()) -> None:
        registers = [_IN_MEMORY if x.register is None else x.register for x in arguments]
        super().__init__(
            operands=[[value for x in arguments for value in (x.buffer, x.offset)]],
            properties={
                "callee": StringAttr(callee),
                "extents": ArrayAttr(_array(x.layout.shape) for x in arguments),
                "strides": ArrayAttr(_array(x.layout.strides) for x in arguments),
                "registers": _array(registers),
            },
        )

    @property
    def instruction(self) -> Instruction:
        return instruction_named(self.callee.data)

    @property
    def layouts(self) -> list[WindowLayout]:
        pairs = zip(self.extents, self.strides, strict=True)
        return [WindowLayout(tuple(a.get_values()), tuple(b.get_values())) for a, b in pairs]

    @property
    def arguments(self) -> list[Argument]:
        registers = (None if n == _IN_MEMORY else n for n in self.registers.get_values())
        buffers, offsets = self.operands[::2], self.operands[1::2]
        return list(map(Argument, buffers, offsets, self.layouts, registers))

    def verify_(self) -> None:
        counts = {len(self.extents), len(self.strides), len(self.registers), len(self.operands) / 2}
        if len(counts) > 1:
            raise TegulaError("needs a buffer, an offset, extents and strides for each operand")
        for buffer, offset, (shape, strides), _ in self.arguments:
            if not is_buffer(buffer) or not isinstance(offset.type, IndexType):
                raise TegulaError("needs a memref and an index for each operand")
            if len(shape) != len(strides) or any(n < 1 for n in (*shape, *strides[1:])):
                raise TegulaError("needs a positive extent and stride for each axis of a window")
        if instruction := find_instruction(self.callee.data):  # IR prints without its plug-ins too.
            self._verify_against(instruction)

    def _verify_against(self, instruction: Instruction) -> None:
        if instruction.meaning is None:
            if self.operands:
                raise TegulaError(f"has operands, but '{instruction.name}' takes none")
            return
        instruction.nest.sized([layout.shape for layout in self.layouts])
        for number, argument in enumerate(self.arguments):
            element, operand = instruction.nest.elements[number], instruction.operand(number)
            if spec_of(argument.buffer).element.size != element.size:
                raise TegulaError(f"needs elements as large as {element} in operand {number}")
            if not _has_strides_for(argument.layout, operand):
                raise TegulaError(f"has strides that operand {number} cannot have")
            if not _is_in_memory_for(argument, operand):
                memory = f"registers of '{operand.memory_name}'" if operand.registers else "memory"
                raise TegulaError(f"needs operand {number} in {memory}")

    def print(self, printer: Printer) -> None:
        def print_argument(argument: Argument) -> None:
            printer.print_ssa_value(argument.buffer)
            with printer.in_square_brackets():
                printer.print_ssa_value(argument.offset)
            printer.print_string(f" {list(argument.layout.shape)} {list(argument.layout.strides)}")
            if argument.register is not None:
                printer.print_string(f" register {argument.register}")
            printer.print_string(" : ")
            printer.print_attribute(argument.buffer.type)

        printer.print_string(" ")
        printer.print_string_literal(self.callee.data)
        with printer.in_parens():
            printer.print_list(self.arguments, print_argument)
        printer.print_op_attributes(self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def number() -> int:
            return parser.parse_integer(allow_boolean=False, allow_negative=False)

        def numbers() -> tuple[int, ...]:
            return tuple(parser.parse_comma_separated_list(parser.Delimiter.SQUARE, number))

        def argument() -> Argument:
            buffer = parser.parse_unresolved_operand()
            with parser.in_square_brackets():
                offset = parser.resolve_operand(parser.parse_unresolved_operand(), IndexType())
            layout = WindowLayout(numbers(), numbers())
            register = number() if parser.parse_optional_keyword("register") else None
            parser.parse_punctuation(":")
            resolved = parser.resolve_operand(buffer, parser.parse_type())
            return Argument(resolved, offset, layout, register)

        callee = parser.parse_str_literal()
        op = cls(callee, parser.parse_comma_separated_list(parser.Delimiter.PAREN, argument))
        op.attributes.update(parser.parse_optional_attr_dict())
        return op


def _has_strides_for(layout: WindowLayout, operand: Operand) -> bool:
    if layout.strides and layout.strides[0] < (0 if operand.fragment else 1):
        return False
    covered = [extent * stride for extent, stride in zip(*layout, strict=True)][1:]
    axes = enumerate(zip(layout.strides, [*covered, 1], strict=False))
    return all(operand.is_strided(axis) or stride == dense for axis, (stride, dense) in axes)


def _is_in_memory_for(argument: Argument, operand: Operand) -> bool:
    if operand.registers is None or argument.register is None:
        return operand.registers is None and argument.register is None
    count = spec_of(argument.buffer).count // argument.layout.span
    return 0 <= argument.register <= operand.registers.count - count
