"""Three ops of `memref`, with the syntax that xDSL lacks for them."""

from typing import Self, TypeVar

from xdsl.dialects import memref
from xdsl.dialects.builtin import StringAttr, UnitAttr
from xdsl.ir import Attribute, Operation
from xdsl.parser import Parser

from ...support.corrections.parser import parse_dense_literal

OpT = TypeVar("OpT", bound=Operation)


def _parse_conversion(cls: type[OpT], parser: Parser) -> OpT:
    """`%a : TYPE to TYPE`, or for a copy `%a, %b : TYPE to TYPE`."""
    names = parser.parse_comma_separated_list(
        parser.Delimiter.NONE, parser.parse_unresolved_operand
    )
    parser.parse_punctuation(":")
    source = parser.parse_type()
    parser.parse_keyword("to")
    types = source, parser.parse_type()
    operands = list(map(parser.resolve_operand, names, types))
    return cls.create(operands=operands, result_types=types[len(operands) :])


def _parse_global(cls: type[OpT], parser: Parser) -> OpT:
    """`"private" constant @name : TYPE = dense<...>`, where only the name and the type must be."""
    visibility = StringAttr(parser.parse_optional_str_literal() or "public")
    properties: dict[str, Attribute] = {"sym_visibility": visibility, "initial_value": UnitAttr()}
    if parser.parse_optional_keyword("constant"):
        properties["constant"] = UnitAttr()
    properties["sym_name"] = parser.parse_symbol_name()
    parser.parse_punctuation(":")
    properties["type"] = type = parser.parse_type()
    if parser.parse_optional_punctuation("=") and not parser.parse_optional_keyword(
        "uninitialized"
    ):
        properties["initial_value"] = parse_dense_literal(parser, type)
    return cls.create(properties=properties, attributes=parser.parse_optional_attr_dict())


class CastOp(memref.CastOp):
    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return _parse_conversion(cls, parser)


class CopyOp(memref.CopyOp):
    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return _parse_conversion(cls, parser)


class GlobalOp(memref.GlobalOp):
    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return _parse_global(cls, parser)
