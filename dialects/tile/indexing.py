"""Index expressions in IR: stored as an affine map over operands, written inline."""

from collections.abc import Callable, Iterable, Sequence
from typing import cast

from xdsl.dialects.builtin import AffineMapAttr, IndexType
from xdsl.ir import SSAValue
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineMap,
)
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer

from ...support.errors import TegulaError
from ...support.ir.ir_types import MAX_ELEMENTS
from ...support.maths.affine import Affine, Var


def value_of(var: Var) -> SSAValue:
    """The IR value that a variable of an op's expression stands for."""
    return cast(SSAValue, var.key)


def values_in(expressions: Iterable[Affine]) -> list[SSAValue]:
    return list(dict.fromkeys(value_of(var) for e in expressions for var in e.variables()))


def encode(expressions: Sequence[Affine], values: Sequence[SSAValue]) -> AffineMapAttr:
    dimensions = {value: AffineDimExpr(position) for position, value in enumerate(values)}
    results = [e.evaluate(lambda var: dimensions[value_of(var)]) for e in expressions]
    exprs = tuple(AffineConstantExpr(r) if isinstance(r, int) else r for r in results)
    return AffineMapAttr(AffineMap(len(values), 0, exprs))


def decode(map: AffineMapAttr, variables: Sequence[Affine]) -> tuple[Affine, ...]:
    def convert(expr: AffineExpr) -> Affine:
        match expr:
            case AffineConstantExpr(value):
                if abs(value) > MAX_ELEMENTS:
                    raise TegulaError(f"has {value} in an index, which no buffer is as large as")
                return Affine.of(value)
            case AffineDimExpr(position) if position < len(variables):
                return variables[position]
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
            raise TegulaError("an index may be multiplied only by a constant")
        return lhs * rhs.constant if lhs.terms else rhs * lhs.constant
    if rhs.terms or rhs.constant <= 0:
        raise TegulaError("an index may be divided only by a positive constant")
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
    first, *pieces = expression.render(lambda _: "%").split("%")
    printer.print_string(first)
    for var, piece in zip(expression.variables(), pieces, strict=True):
        printer.print_ssa_value(value_of(var))
        printer.print_string(piece)


def print_condition(printer: Printer, negative: Affine) -> None:
    flipped = all(coefficient < 0 for coefficient in negative.terms.values())
    side = -negative if flipped else negative
    print_expression(printer, Affine(side.terms))
    printer.print_string(f" {'>' if flipped else '<'} {-side.constant}")
