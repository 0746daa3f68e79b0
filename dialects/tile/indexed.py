"""The base of the ops that have index expressions."""

from collections.abc import Sequence
from typing import ClassVar, cast

from xdsl.dialects.builtin import (
    IndexType,
    i1,
)
from xdsl.ir import Block, BlockArgument, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    base,
    eq,
    prop_def,
)
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer

from ...support.ir.size_attributes import ExtentAttr, size_in
from ...support.maths.affine import Affine, Var
from ..vector.grids import LAUNCH, id_extent
from . import indexing

INDEX_OR_MASK = base(IndexType) | eq(i1)
_DECODED = "decoded"


def _var(value: SSAValue) -> Var:
    owner = value.owner
    op = owner.parent_op() if isinstance(owner, Block) else owner
    if op and op.name == LAUNCH:
        return Var(value, id_extent(op, cast(BlockArgument, value)))
    bound = (
        op.properties.get("extent")
        if op and op.name in ("tile.for", "tile.checked_index")
        else None
    )
    return Var(value, None if bound is None else size_in(cast(ExtentAttr, bound)))


def variable(value: SSAValue) -> Affine:
    """An index value as an expression that knows the value's range."""
    return Affine.of(_var(value))


class IndexedOp(IRDLOperation):
    """An op whose last operands are the variables of its index expressions."""

    LEADING_OPERANDS: ClassVar[int] = 0
    map = prop_def(indexing.MapAttr)
    """Its expressions as they are stored. Use `expressions` and `set_expressions`."""

    @property
    def own_variables(self) -> Sequence[SSAValue]:
        """Variables that the op defines; they come first in its map.

        :meta private:
        """
        return ()

    @property
    def mask(self) -> SSAValue | None:
        """The condition of a masked access, which stands after the variables."""
        last = self.operands[-1] if len(self.operands) > self.LEADING_OPERANDS else None
        return None if last is None or isinstance(last.type, IndexType) else last

    @property
    def indices(self) -> Sequence[SSAValue]:
        """The values that its expressions use, less its own variables."""
        return self.operands[self.LEADING_OPERANDS : -1 if self.mask else None]

    @property
    def expressions(self) -> tuple[Affine, ...]:
        """An access's index on each axis, a loop's conditions, or what a `tile.apply` computes."""
        # They are decoded again only if the map, a variable or its range has changed.
        map, variables = self.map, [_var(x) for x in (*self.own_variables, *self.indices)]
        known = vars(self).get(_DECODED)
        if known is None or known[0] is not map or known[1] != variables:
            decoded = indexing.decode(map, variables)
            known = vars(self)[_DECODED] = map, variables, decoded
        return known[2]

    def set_expressions(self, expressions: Sequence[Affine]) -> None:
        """Replace its expressions, and with them its map and its operands."""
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
        """:meta private:"""

        def outer(operand: UnresolvedOperand) -> Affine:
            return variable(indexing.resolve_index(parser, operand))

        return parser.parse_comma_separated_list(
            parser.Delimiter.SQUARE, lambda: indexing.parse_expression(parser, outer)
        )

    def print_indices(self, printer: Printer) -> None:
        """:meta private:"""
        with printer.in_square_brackets():
            printer.print_list(self.expressions, lambda e: indexing.print_expression(printer, e))
