"""Index expressions in IR: stored as a map over operands, written inline."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias, cast

from xdsl.dialects.builtin import AffineMapAttr, IndexType
from xdsl.ir import Attribute, Data, SSAValue
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineMap,
)
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser, Parser, UnresolvedOperand
from xdsl.printer import Printer

from ...support.errors import TegulaError
from ...support.ir.ir_types import MAX_ELEMENTS
from ...support.ir.size_attributes import HoldsSizes, SizeChange, print_extent
from ...support.maths.affine import Affine, Var
from ...support.sizes import is_static, upper_bound
from ...support.sizes.size import magnitude
from ...support.sizes.text import parse_size

_MAPS_KEPT = 4096


def value_of(var: Var) -> SSAValue:
    """The IR value that a variable of an op's expression stands for."""
    return cast(SSAValue, var.key)


def less_than(left: Affine | int, right: Affine | int) -> Affine:
    """The condition `left < right`: an expression that is negative where that holds."""
    return Affine.of(left) - right


def values_in(expressions: Iterable[Affine]) -> list[SSAValue]:
    return list(dict.fromkeys(value_of(var) for e in expressions for var in e.variables()))


@irdl_attr_definition
class SizedMapAttr(Data[tuple[Affine, ...]], HoldsSizes):
    """`#tile.map<[%0 floordiv "n", %0 mod "n"]>`: a map with sizes, which `affine_map` cannot hold.

    Its variables are keyed by their operands' positions.
    """

    name = "tile.map"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[Affine, ...]:
        def positional(operand: UnresolvedOperand) -> Affine:
            if not operand.operand_name.isdecimal():
                parser.raise_error("expected the position of an operand", operand.span)
            return Affine.of(Var(int(operand.operand_name), None))

        with parser.in_angle_brackets():
            parse = functools.partial(parse_expression, cast(Parser, parser), positional)
            return tuple(parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parse))

    def print_parameter(self, printer: Printer) -> None:
        texts = (expression.render(lambda var: f"%{var.key}") for expression in self.data)
        printer.print_string(f"<[{', '.join(texts)}]>")

    def with_sizes(self, change: SizeChange) -> Attribute:
        return SizedMapAttr(tuple(expression.with_numbers(change) for expression in self.data))


MapAttr: TypeAlias = AffineMapAttr | SizedMapAttr


def encode(expressions: Sequence[Affine], values: Sequence[SSAValue]) -> MapAttr:
    if not all(is_static(*expression.numbers()) for expression in expressions):
        positions = {value: Var(position, None) for position, value in enumerate(values)}
        return SizedMapAttr(tuple(e.renamed(lambda x: positions[value_of(x)]) for e in expressions))
    dimensions = {value: AffineDimExpr(position) for position, value in enumerate(values)}
    results = [e.evaluate(lambda var: dimensions[value_of(var)]) for e in expressions]
    exprs = tuple(AffineConstantExpr(r) if isinstance(r, int) else r for r in results)
    return AffineMapAttr(AffineMap(len(values), 0, exprs))


@functools.lru_cache(_MAPS_KEPT)
def _simplified(map: SizedMapAttr, variables: tuple[Var, ...]) -> tuple[Affine, ...]:
    """Each step of a schedule copies the kernel, whose maps are then all decoded again."""
    operands = {position: Affine.of(var) for position, var in enumerate(variables)}
    if any(var.key not in operands for e in map.data for var in e.variables()):
        raise TegulaError("has too few operands for its map")
    return tuple(expression.substitute(operands) for expression in map.data)


def decode(map: MapAttr, variables: Sequence[Var]) -> tuple[Affine, ...]:
    if isinstance(map, SizedMapAttr):
        numbered = tuple(Var(variables.index(var), var.extent) for var in variables)
        simplified = _simplified(map, numbered)
        return tuple(e.renamed(lambda var: variables[cast(int, var.key)]) for e in simplified)

    def convert(expr: AffineExpr) -> Affine:
        match expr:
            case AffineConstantExpr(value):
                if abs(value) > MAX_ELEMENTS:
                    raise TegulaError(f"has {value} in an index, which no buffer is as large as")
                return Affine.of(value)
            case AffineDimExpr(position) if position < len(variables):
                return Affine.of(variables[position])
            case AffineBinaryOpExpr(kind, lhs, rhs):
                return _combine(kind, convert(lhs), convert(rhs))
            case _:
                raise TegulaError(f"has no operand for '{expr}' in its map")

    return tuple(convert(expr) for expr in map.data.results)


def _combine(kind: AffineBinaryOpKind, lhs: Affine, rhs: Affine) -> Affine:
    if kind == AffineBinaryOpKind.Add:
        return lhs + rhs
    if kind == AffineBinaryOpKind.Mul:
        if lhs.terms and rhs.terms:
            raise TegulaError("an index may be multiplied only by a constant or a size")
        return lhs * rhs.constant if lhs.terms else rhs * lhs.constant
    if rhs.terms or upper_bound(rhs.constant) <= 0:
        raise TegulaError("an index may be divided only by a positive constant or a size")
    if kind == AffineBinaryOpKind.Mod:
        return lhs % rhs.constant
    return (lhs if kind == AffineBinaryOpKind.FloorDiv else lhs + rhs.constant - 1) // rhs.constant


def parse_expression(parser: Parser, variable: Callable[[UnresolvedOperand], Affine]) -> Affine:
    def factor() -> Affine:
        if parser.parse_optional_punctuation("-"):
            return -factor()
        if parser.parse_optional_punctuation("("):
            inner = parse_expression(parser, variable)
            parser.parse_punctuation(")")
            return inner
        if operand := parser.parse_optional_unresolved_operand():
            return variable(operand)
        if (text := parser.parse_optional_str_literal()) is not None:
            return Affine.of(parse_size(text))
        return Affine.of(parser.parse_integer(allow_boolean=False, context_msg=" or an index"))

    def product() -> Affine:
        result = factor()
        kinds = [kind for kind in AffineBinaryOpKind if kind != AffineBinaryOpKind.Add]
        while kind := next(
            (k for k in kinds if parser.parse_optional_characters(k.get_token())), None
        ):
            result = _combine(kind, result, factor())
        return result

    total = product()
    while sign := parser.parse_optional_punctuation("+") or parser.parse_optional_punctuation("-"):
        total += product() if sign == "+" else -product()
    return total


def parse_condition(parser: Parser, variable: Callable[[UnresolvedOperand], Affine]) -> Affine:
    """Parse `a < b`, or `<=`, `>` or `>=`, as the expression that is negative where it holds."""
    lhs = parse_expression(parser, variable)
    if not (is_greater := parser.parse_optional_punctuation(">")):
        parser.parse_punctuation("<", ", '<=', '>' or '>=' in a condition")
    slack = 1 if parser.parse_optional_punctuation("=") else 0
    rhs = parse_expression(parser, variable)
    return (rhs - lhs if is_greater else lhs - rhs) - slack


def resolve_index(parser: Parser, operand: UnresolvedOperand) -> SSAValue:
    return parser.resolve_operand(operand, IndexType())


def print_expression(printer: Printer, expression: Affine) -> None:
    # Only the printer knows a value's name, so print the text around the variables in pieces.
    first, *pieces = expression.render(lambda _: "\0").split("\0")
    printer.print_string(first)
    for var, piece in zip(expression.variables(), pieces, strict=True):
        printer.print_ssa_value(value_of(var))
        printer.print_string(piece)


def print_condition(printer: Printer, negative: Affine) -> None:
    flipped = all(magnitude(coefficient) < 0 for coefficient in negative.terms.values())
    side = -negative if flipped else negative
    print_expression(printer, Affine(side.terms))
    printer.print_string(" > " if flipped else " < ")
    print_extent(printer, -side.constant)
