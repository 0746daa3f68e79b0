"""`scf`, whose parallel loop has no syntax in xDSL."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects import scf
from xdsl.dialects.builtin import IndexType
from xdsl.ir import Block, SSAValue
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator

from .extending import extended


def _print_values(printer: Printer, before: str, values: Sequence[SSAValue]) -> None:
    printer.print_string(before)
    with printer.in_parens():
        printer.print_list(values, printer.print_ssa_value)


def _parse_indices(parser: Parser) -> list[SSAValue]:
    names = parser.parse_comma_separated_list(
        parser.Delimiter.PAREN, parser.parse_unresolved_operand
    )
    return [parser.resolve_operand(name, IndexType()) for name in names]


class ParallelOp(scf.ParallelOp):
    """`scf.parallel (%i, %j) = (%a, %b) to (%c, %d) step (%e, %f) { ... }`."""

    def print(self, printer: Printer) -> None:
        _print_values(printer, " ", self.body.block.args)
        _print_values(printer, " = ", self.lowerBound)
        _print_values(printer, " to ", self.upperBound)
        _print_values(printer, " step ", self.step)
        if self.initVals:
            _print_values(printer, " init ", self.initVals)
            printer.print_string(" -> ")
            with printer.in_parens():
                printer.print_list(self.result_types, printer.print_attribute)
        printer.print_string(" ")
        printer.print_region(
            self.body, print_entry_block_args=False, print_block_terminators=bool(self.initVals)
        )
        printer.print_op_attributes(self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        names = parser.parse_comma_separated_list(
            parser.Delimiter.PAREN, lambda: parser.parse_argument(expect_type=False)
        )
        parser.parse_punctuation("=")
        starts = _parse_indices(parser)
        parser.parse_keyword("to")
        stops = _parse_indices(parser)
        parser.parse_keyword("step")
        steps = _parse_indices(parser)
        initial: Sequence[SSAValue] = ()
        if parser.parse_optional_keyword("init"):
            operands = parser.parse_comma_separated_list(
                parser.Delimiter.PAREN, parser.parse_unresolved_operand
            )
            parser.parse_punctuation("->")
            types = parser.parse_optional_comma_separated_list(
                parser.Delimiter.PAREN, parser.parse_type
            )
            initial = parser.resolve_operands(operands, types or [parser.parse_type()], parser.pos)
        body = parser.parse_region([name.resolve(IndexType()) for name in names])
        if not body.blocks:
            body.add_block(Block())
        if (last := body.block.last_op) is None or not last.has_trait(IsTerminator):
            body.block.add_op(scf.ReduceOp())
        op = cls(starts, stops, steps, body, initial)
        op.attributes.update(parser.parse_optional_attr_dict())
        return op


SCF = extended(scf.Scf, [ParallelOp])
