"""xDSL's `memref` dialect, with the syntax that it lacks for three ops."""

from typing import Any

from xdsl.dialects import memref
from xdsl.dialects.builtin import StringAttr, UnitAttr
from xdsl.ir import Attribute, Operation
from xdsl.parser import Parser

from .parser import parse_dense_literal


def _parse_conversion(cls: type[Operation], parser: Parser) -> Operation:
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


def _parse_global(cls: type[Operation], parser: Parser) -> Operation:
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


_PARSERS: dict[Any, Any] = {
    memref.CastOp: _parse_conversion,
    memref.CopyOp: _parse_conversion,
    memref.GlobalOp: _parse_global,
}
for _op, _parser in _PARSERS.items():
    _op.parse = classmethod(_parser)

MEMREF = memref.MemRef
