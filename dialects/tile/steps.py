"""A schedule as IR: the steps that lead from a plain kernel to a fast one."""

from collections.abc import Mapping, Sequence
from typing import Self

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, IntegerAttr, ModuleOp, StringAttr, i64
from xdsl.ir import Attribute, Block, Region
from xdsl.irdl import IRDLOperation, irdl_op_definition, prop_def, region_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import NoTerminator
from xdsl.utils.hints import isa

from ...support.errors import TegulaError


@irdl_op_definition
class StepOp(IRDLOperation):
    """`tile.step vectorize(loop = "j", width = 8)`: a primitive and its options."""

    name = "tile.step"
    primitive = prop_def(StringAttr)
    options = prop_def(DictionaryAttr)

    def __init__(self, primitive: str, options: Mapping[str, Attribute]) -> None:
        super().__init__(
            properties={"primitive": StringAttr(primitive), "options": DictionaryAttr(options)}
        )

    def verify_(self) -> None:
        if not isinstance(self.parent_op(), ScheduleOp):
            raise TegulaError("belongs in a 'tile.schedule'")

    def print(self, printer: Printer) -> None:
        def value(attribute: Attribute) -> None:
            if isa(attribute, ArrayAttr):
                with printer.in_square_brackets():
                    printer.print_list(attribute, value)
            elif isa(attribute, IntegerAttr) and attribute.type == i64:
                printer.print_int(attribute.value.data)
            else:
                printer.print_attribute(attribute)

        def option(name: str) -> None:
            printer.print_identifier_or_string_literal(name)
            printer.print_string(" = ")
            value(self.options.data[name])

        printer.print_string(" ")
        printer.print_identifier_or_string_literal(self.primitive.data)
        with printer.in_parens():
            printer.print_list(self.options.data, option)
        printer.print_op_attributes(self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def option() -> tuple[str, Attribute]:
            name = parser.parse_identifier_or_str_literal()
            parser.parse_punctuation("=")
            return name, parser.parse_attribute()

        primitive = parser.parse_identifier_or_str_literal()
        options = parser.parse_comma_separated_list(parser.Delimiter.PAREN, option)
        if len(dict(options)) < len(options):
            parser.raise_error("an option is given twice")
        op = cls(primitive, dict(options))
        op.attributes.update(parser.parse_optional_attr_dict())
        return op


@irdl_op_definition
class ScheduleOp(IRDLOperation):
    """`tile.schedule "matmul" { STEPS }`, for the kernels of this name or of this operator."""

    name = "tile.schedule"
    subject = prop_def(StringAttr)
    body = region_def()
    traits = traits_def(NoTerminator())
    assembly_format = "$subject attr-dict-with-keyword $body"

    def __init__(self, subject: str, steps: Sequence[StepOp]) -> None:
        super().__init__(
            properties={"subject": StringAttr(subject)}, regions=[Region(Block(steps))]
        )

    @property
    def steps(self) -> list[StepOp]:
        return [op for op in self.body.walk() if isinstance(op, StepOp)]

    def verify_(self) -> None:
        if not isinstance(self.parent_op(), ModuleOp):
            raise TegulaError("belongs at the top of a module")
        if len(self.body.blocks) > 1 or len(self.steps) != len(list(self.body.walk())):
            raise TegulaError("may hold only one block of 'tile.step' ops")
