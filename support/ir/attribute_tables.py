"""Attributes as the rows of a JSON table, with each distinct one once.

The kinds of which a kernel has many are taken apart, since xDSL is slow to print and parse them.
Any other is kept as its text. A row refers to its parts by their numbers, which are lower.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias, cast

from xdsl.context import Context
from xdsl.dialects import builtin
from xdsl.ir import Attribute, ParametrizedAttribute
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineMap,
)

from ..corrections.parser import parse_attribute
from ..corrections.printer import attribute_text

Row: TypeAlias = tuple[Any, ...]

_LEAVES: dict[str, Any] = {kind.name: kind for kind in (builtin.StringAttr, builtin.IntAttr)}
_COMPOSITES: dict[str, Any] = {
    kind.name: kind
    for kind in (builtin.IntegerAttr, builtin.MemRefType, builtin.FunctionType, builtin.NoneAttr)
}


class AttributeTable:
    """It lives no longer than the attributes that are put into it."""

    def __init__(self) -> None:
        self.rows: dict[Row, int] = {}
        self._numbers: dict[int, int] = {}  # By identity, since attributes are slow to hash.

    def number(self, attribute: Attribute) -> int:
        if id(attribute) not in self._numbers:
            row = self._row(attribute)
            self._numbers[id(attribute)] = self.rows.setdefault(row, len(self.rows))
        return self._numbers[id(attribute)]

    def _row(self, attribute: Attribute) -> Row:
        match attribute:
            case builtin.StringAttr() | builtin.IntAttr():
                return attribute.name, cast(Any, attribute).data
            case builtin.ArrayAttr():
                return "array", *map(self.number, cast(Any, attribute).data)
            case builtin.AffineMapAttr(data=AffineMap(dims, 0, results)):
                return "map", dims, *map(_plain_expression, results)
            case ParametrizedAttribute() if _COMPOSITES.get(attribute.name) is type(attribute):
                return attribute.name, *map(self.number, attribute.parameters)
            case _:
                return "text", attribute_text(attribute)


def attributes_in(context: Context, rows: Sequence[Row]) -> list[Attribute]:
    table: list[Attribute] = []

    def numbered(numbers: Sequence[int]) -> list[Attribute]:
        return [table[number] for number in numbers]

    for kind, *parts in rows:
        if kind == "text":
            table.append(parse_attribute(context, *parts))
        elif kind == "array":
            table.append(builtin.ArrayAttr(numbered(parts)))
        elif kind == "map":
            results = tuple(map(_expression, parts[1:]))
            table.append(builtin.AffineMapAttr(AffineMap(parts[0], 0, results)))
        elif kind in _LEAVES:
            table.append(_LEAVES[kind](*parts))
        else:
            table.append(_COMPOSITES[kind].new(numbered(parts)))
    return table


def _plain_expression(expression: AffineExpr) -> Any:
    match expression:
        case AffineBinaryOpExpr(kind, lhs, rhs):
            return kind.name, _plain_expression(lhs), _plain_expression(rhs)
        case AffineDimExpr(position):
            return "dim", position
        case _:
            return cast(AffineConstantExpr, expression).value


def _expression(plain: Any) -> AffineExpr:
    if isinstance(plain, int):
        return AffineConstantExpr(plain)
    kind, *parts = plain
    if kind == "dim":
        return AffineDimExpr(*parts)
    return AffineBinaryOpExpr(AffineBinaryOpKind[kind], *map(_expression, parts))
