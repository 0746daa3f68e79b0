"""Affine expressions that name their operands inline, as in `%a[%i + 1, symbol(%n) floordiv 2]`."""

from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import AffineMapAttr, IndexType
from xdsl.ir import SSAValue
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineDimExpr,
    AffineExpr,
    AffineMap,
    AffineSymExpr,
)
from xdsl.parser import Parser
from xdsl.printer import Printer

_PRODUCTS: dict[str, Callable[[AffineExpr, AffineExpr], AffineExpr]] = {
    "*": AffineExpr.__mul__,
    "floordiv": AffineExpr.__floordiv__,
    "ceildiv": AffineExpr.ceil_div,
    "mod": AffineExpr.__mod__,
}


class InlineMap:
    """Parses the results of one map, and collects its operands."""

    def __init__(self, parser: Parser) -> None:
        self._parser = parser
        self._dimensions: list[SSAValue] = []
        self._symbols: list[SSAValue] = []

    @property
    def operands(self) -> list[SSAValue]:
        return [*self._dimensions, *self._symbols]

    def attribute(self, results: Sequence[AffineExpr]) -> AffineMapAttr:
        return AffineMapAttr(AffineMap(len(self._dimensions), len(self._symbols), tuple(results)))

    def expression(self) -> AffineExpr:
        total, parser = self._product(), self._parser
        while sign := parser.parse_optional_characters("+") or parser.parse_optional_characters(
            "-"
        ):
            total = total + self._product() if sign == "+" else total - self._product()
        return total

    def _product(self) -> AffineExpr:
        result = self._factor()
        while token := next(filter(self._parser.parse_optional_characters, _PRODUCTS), None):
            result = _PRODUCTS[token](result, self._factor())
        return result

    def _factor(self) -> AffineExpr:
        parser = self._parser
        if parser.parse_optional_punctuation("-"):
            return -self._factor()
        if parser.parse_optional_punctuation("("):
            inner = self.expression()
            parser.parse_punctuation(")")
            return inner
        if parser.parse_optional_keyword("symbol"):
            with parser.in_parens():
                return AffineSymExpr(_position(self._symbols, parse_index(parser)))
        if name := parser.parse_optional_unresolved_operand():
            value = parser.resolve_operand(name, IndexType())
            return AffineDimExpr(_position(self._dimensions, value))
        number = parser.parse_integer(allow_boolean=False, context_msg=" or an index")
        return AffineExpr.constant(number)


def _position(values: list[SSAValue], value: SSAValue) -> int:
    if value not in values:
        values.append(value)
    return values.index(value)


def parse_index(parser: Parser) -> SSAValue:
    return parser.resolve_operand(parser.parse_unresolved_operand(), IndexType())


def print_inline(
    printer: Printer, expression: AffineExpr, map: AffineMap, operands: Sequence[SSAValue]
) -> None:
    def part(inner: AffineExpr, *, is_bare: bool) -> None:
        is_bare = is_bare or not isinstance(inner, AffineBinaryOpExpr)
        printer.print_string("" if is_bare else "(")
        print_inline(printer, inner, map, operands)
        printer.print_string("" if is_bare else ")")

    match expression:
        case AffineDimExpr(position):
            printer.print_operand(operands[position])
        case AffineSymExpr(position):
            printer.print_string("symbol")
            with printer.in_parens():
                printer.print_operand(operands[map.num_dims + position])
        case AffineBinaryOpExpr(kind, lhs, rhs):
            part(lhs, is_bare=kind == AffineBinaryOpKind.Add)
            printer.print_string(f" {kind.get_token()} ")
            part(rhs, is_bare=kind == AffineBinaryOpKind.Add)
        case _:
            printer.print_string(str(expression))
