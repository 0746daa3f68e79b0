"""The parts of which the custom syntax of linalg's ops is made."""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import MemRefType, TensorType
from xdsl.dialects.linalg.ops import YieldOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.hints import isa


def element_type(type: Attribute) -> Attribute:
    """Of an operand, which may be a scalar."""
    return type.element_type if isa(type, TensorType | MemRefType) else type


def rank_of(type: Attribute) -> int:
    return type.get_num_dims() if isa(type, TensorType | MemRefType) else 0


def tensor_types(outputs: Sequence[SSAValue]) -> list[Attribute]:
    """The results of an op with these outputs."""
    return [output.type for output in outputs if isa(output.type, TensorType)]


def parse_operands(parser: Parser) -> tuple[Sequence[SSAValue], Sequence[SSAValue]]:
    """`ins(%a, %b : TYPES) outs(%c : TYPE)`"""

    def group(keyword: str) -> Sequence[SSAValue]:
        if not parser.parse_optional_keyword(keyword):
            return ()
        parser.parse_punctuation("(")
        if parser.parse_optional_punctuation(")"):
            return ()
        start, plain = parser.pos, parser.Delimiter.NONE
        names = parser.parse_comma_separated_list(plain, parser.parse_unresolved_operand)
        parser.parse_punctuation(":")
        types = parser.parse_comma_separated_list(plain, parser.parse_type)
        parser.parse_punctuation(")")
        return parser.resolve_operands(names, types, start)

    return group("ins"), group("outs")


def print_operands(
    printer: Printer, inputs: Sequence[SSAValue], outputs: Sequence[SSAValue]
) -> None:
    for keyword, values in ("ins", inputs), ("outs", outputs):
        if values:
            printer.print_string(f" {keyword}(")
            printer.print_list(values, printer.print_operand)
            printer.print_string(" : ")
            printer.print_list((value.type for value in values), printer.print_attribute)
            printer.print_string(")")


def parse_payload(parser: Parser) -> Region:
    """`(%x: f32, %y: f32) { ... }`"""
    arguments = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parser.parse_argument)
    return parser.parse_region(arguments)


def print_payload(printer: Printer, body: Region) -> None:
    printer.print_string(" ")
    with printer.in_parens():
        printer.print_list(body.block.args, printer.print_block_argument)
    printer.print_string(" ")
    printer.print_region(body, print_entry_block_args=False)


class ShortPayload(NamedTuple):
    """A body of one op, which is written `{ arith.cmpf {predicate = 1} }`."""

    kind: type[Operation]
    properties: dict[str, Attribute]

    def fill(self, block: Block, operands: Sequence[SSAValue], type: Attribute) -> None:
        op = self.kind.create(operands=operands, result_types=[type], properties=self.properties)
        block.add_ops([op, YieldOp(op.results[0])])


def parse_short_payload(parser: Parser) -> ShortPayload | None:
    if not parser.parse_optional_punctuation("{"):
        return None
    start, name = parser.pos, parser.parse_identifier_or_str_literal()
    if (kind := parser.ctx.get_optional_op(name)) is None:
        parser.raise_error(f"unknown operation '{name}'", start)
    properties = parser.parse_optional_attr_dict()
    parser.parse_punctuation("}")
    return ShortPayload(kind, properties)
