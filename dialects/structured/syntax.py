"""What ops with regions share: the syntax of their results, and the check of their terminator."""

from collections.abc import Sequence

from xdsl.ir import Attribute, Operation, Region
from xdsl.parser import Parser
from xdsl.printer import Printer

from ...support.errors import TegulaError


def parse_results(parser: Parser) -> list[Attribute]:
    """`-> TYPE`, `-> (TYPE, TYPE)` or nothing."""
    if not parser.parse_optional_punctuation("->"):
        return []
    types = parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, parser.parse_type)
    return [parser.parse_type()] if types is None else [*types]


def print_results(printer: Printer, op: Operation) -> None:
    if types := op.result_types:
        printer.print_string(" -> " if len(types) == 1 else " -> (")
        printer.print_list(types, printer.print_attribute)
        printer.print_string("" if len(types) == 1 else ")")


def listed(types: Sequence[Attribute]) -> str:
    return f"({', '.join(map(str, types))})"


def verify_yield(region: Region, name: str, types: Sequence[Attribute]) -> None:
    last = region.block.last_op if len(region.blocks) == 1 else None
    if last is None or last.name != name:
        raise TegulaError(f"needs one block that ends with '{name}'")
    if last.operand_types != tuple(types):
        raise TegulaError(f"must yield {listed(types)}, but yields {listed(last.operand_types)}")
