"""The base of the ops that have index expressions."""

from collections.abc import Sequence
from typing import ClassVar

from xdsl.dialects.builtin import (
    AffineMapAttr,
    IndexType,
    IntegerAttr,
)
from xdsl.ir import Block, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    prop_def,
)
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer

from ...support.affine import Affine, Var
from . import indexing


def variable(value: SSAValue) -> Affine:
    """An index value as an expression that knows the value's range."""
    owner = value.owner
    op = owner.parent_op() if isinstance(owner, Block) else owner
    bound = (
        op.properties.get("extent")
        if op and op.name in ("tile.for", "tile.checked_index")
        else None
    )
    extent: int | None = bound.value.data if isinstance(bound, IntegerAttr) else None
    return Affine.of(Var(value, extent))


class IndexedOp(IRDLOperation):
    """An op whose last operands are the variables of its index expressions."""

    LEADING_OPERANDS: ClassVar[int] = 0
    map = prop_def(AffineMapAttr)

    @property
    def own_variables(self) -> Sequence[SSAValue]:
        """Variables that the op defines; they come first in its map."""
        return ()

    @property
    def mask(self) -> SSAValue | None:
        """The condition of a masked access, which stands after the variables."""
        last = self.operands[-1] if len(self.operands) > self.LEADING_OPERANDS else None
        return None if last is None or isinstance(last.type, IndexType) else last

    @property
    def indices(self) -> Sequence[SSAValue]:
        return self.operands[self.LEADING_OPERANDS : -1 if self.mask else None]

    @property
    def expressions(self) -> tuple[Affine, ...]:
        values = [*self.own_variables, *self.indices]
        return indexing.decode(self.map, [variable(value) for value in values])

    def set_expressions(self, expressions: Sequence[Affine]) -> None:
        own = self.own_variables
        values = [value for value in indexing.values_in(expressions) if value not in own]
        self.operands = [
            *self.operands[: self.LEADING_OPERANDS],
            *values,
            *filter(None, [self.mask]),
        ]
        self.map = indexing.encode(expressions, [*own, *values])

    @staticmethod
    def parse_indices(parser: Parser) -> list[Affine]:
        def outer(operand: UnresolvedOperand) -> Affine:
            return variable(indexing.resolve_index(parser, operand))

        return parser.parse_comma_separated_list(
            parser.Delimiter.SQUARE, lambda: indexing.parse_expression(parser, outer)
        )

    def print_indices(self, printer: Printer) -> None:
        with printer.in_square_brackets():
            printer.print_list(self.expressions, lambda e: indexing.print_expression(printer, e))
