"""The custom syntax of the two ops that have regions in theirs."""

from typing import Self

from xdsl.ir import Attribute, Block, Region
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Commutative

from ...support.corrections.parser import share_names
from ...support.errors import TegulaError
from .attributes import parse_integers
from .base import Operands, PrettyOp, StablehloOp
from .syntax import ReturnSyntax, parse_words


class WhileSyntax(StablehloOp):
    """`(%state = %start) : TYPE cond { ... } do { ... }`"""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def binding():
            argument = parser.parse_argument(expect_type=False)
            parser.parse_punctuation("=")
            return argument, parser.parse_unresolved_operand()

        bindings, start = (
            parser.parse_comma_separated_list(parser.Delimiter.PAREN, binding),
            parser.pos,
        )
        types = ReturnSyntax.parse_types(parser, len(bindings))[0]
        operands = parser.resolve_operands([operand for _, operand in bindings], types, start)
        attributes = parser.parse_optional_attr_dict_with_keyword()
        arguments = [x.resolve(type) for (x, _), type in zip(bindings, types, strict=True)]
        regions = [
            parser.parse_region(arguments) for x in ("cond", "do") if parser.parse_keyword(x)
        ]
        op = cls(operands, types, regions)
        op.attributes.update(attributes.data if attributes else {})
        return op

    def print(self, printer: Printer) -> None:
        def binding(position: int) -> None:
            printer.print_ssa_value(condition.block.args[position])
            printer.print_string(" = ")
            printer.print_operand(self.operands[position])

        condition, body = self.regions
        with printer.in_parens():
            printer.print_list(range(len(self.operands)), binding)
        printer.print_string(" : " if self.operands else "")
        printer.print_list(self.operand_types, printer.print_attribute)
        printer.print_op_attributes(self.attributes, print_keyword=True)
        share_names(printer, condition.block.args, body.block.args)
        for keyword, region in ("cond", condition), ("do", body):
            printer.print_string(f" {keyword} ")
            printer.print_region(region, print_entry_block_args=False)

    def verify_(self) -> None:
        super().verify_()
        types = [self.result_types, *(region.block.arg_types for region in self.regions)]
        if any(len(each) != len(self.operands) for each in types):
            raise TegulaError("needs a result, and an argument of each region, for each operand")


class ReduceSyntax(StablehloOp):
    """`(%x init: %zero) applies stablehlo.add across dimensions = [1] : TYPES`

    In place of `applies`, a body may follow: `reducer(%a: TYPE, %b: TYPE) { ... }`, with a pair of
    arguments for each input.
    """

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def pair() -> Operands:
            with parser.in_parens():
                x = parser.parse_unresolved_operand()
                parse_words(parser, "init :")
                return x, parser.parse_unresolved_operand()

        pairs = parser.parse_comma_separated_list(parser.Delimiter.NONE, pair)
        applied = parser.parse_optional_keyword("applies") and parser.parse_identifier()
        parse_words(parser, "across dimensions =")
        axes, attributes = parse_integers(parser), parser.parse_optional_attr_dict()
        start, (inputs, outputs) = parser.pos, PrettyOp.parse_types(parser, 2 * len(pairs))
        operands = parser.resolve_operands([x[n] for n in (0, 1) for x in pairs], inputs, start)
        body = (
            _applying(parser, applied, inputs[-1])
            if applied
            else _parse_reducer(parser, len(pairs))
        )
        op = cls(operands, outputs, [body], dimensions=axes)
        op.attributes.update(attributes)
        return op

    def _applied(self) -> str | None:
        """The name of the op that is all of the body."""
        block = self.regions[0].block
        first, *others = block.ops
        is_plain = first.has_trait(Commutative) and not first.attributes and len(others) == 1
        types = {*block.arg_types, *first.result_types, self.operand_types[-1]}
        is_whole = is_plain and tuple(first.operands) == block.args and len(types) == 1
        return first.name if is_whole and tuple(others[0].operands) == first.results else None

    def print(self, printer: Printer) -> None:
        def pair(position: int) -> None:
            with printer.in_parens():
                printer.print_operand(self.operands[position])
                printer.print_string(" init: ")
                printer.print_operand(self.operands[count + position])

        count, applied = len(self.results), self._applied()
        printer.print_list(range(count), pair)
        printer.print_string(f" applies {applied}" if applied else "")
        printer.print_string(f" across dimensions = {list(self.get('dimensions'))}")
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        printer.print_operation_type(self)
        if not applied:
            printer.print_string(" reducer")
            for position in range(count):
                with printer.in_parens():
                    arguments = self.regions[0].block.args[position::count]
                    printer.print_list(arguments, printer.print_block_argument)
                printer.print_string(" ")
            printer.print_region(self.regions[0], print_entry_block_args=False)

    def verify_(self) -> None:
        super().verify_()
        if not len(self.operands) == len(self.regions[0].block.args) == 2 * len(self.results):
            raise TegulaError("needs two operands, and two arguments of its body, for each result")


def _applying(parser: Parser, name: str, scalar: Attribute) -> Region:
    block = Block(arg_types=[scalar, scalar])
    combine = parser.ctx.get_op(name).create(operands=block.args, result_types=[scalar])
    block.add_ops([combine, parser.ctx.get_op("stablehlo.return").create(operands=combine.results)])
    return Region(block)


def _parse_reducer(parser: Parser, count: int) -> Region:
    def argument() -> Parser.Argument:
        parsed = parser.parse_argument()
        parser.parse_optional_location()
        return parsed

    def pair() -> tuple[Parser.Argument, Parser.Argument]:
        with parser.in_parens():
            first, _ = argument(), parser.parse_punctuation(",")
            return first, argument()

    parser.parse_keyword("reducer")
    pairs = [pair() for _ in range(count)]
    return parser.parse_region([each[n] for n in (0, 1) for each in pairs])
