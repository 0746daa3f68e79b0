"""The ops whose custom syntax is their own."""

import re
from collections.abc import Mapping, Sequence
from typing import ClassVar, Self

import numpy as np
from xdsl.dialects.builtin import (
    ArrayAttr,
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    IntegerAttr,
    StringAttr,
    i1,
    i32,
    i64,
)
from xdsl.ir import Attribute
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.hints import isa

from ...support.errors import TegulaError
from .attributes import (
    Axes,
    ComparisonDirectionAttr,
    ComparisonTypeAttr,
    ConvAttr,
    ConvDimensions,
    DotAlgorithmAttr,
    DotAttr,
    DotDimensions,
    PrecisionAttr,
    parse_integers,
)
from .base import (
    ChloOp,
    Operands,
    PrettyOp,
    Properties,
    SameTypeOp,
    Signature,
    StablehloOp,
    dense_literal,
)

_MOST_SPELLED_OUT = 100  # MLIR prints more elements than this in hexadecimal.


def _parse_parenthesised(parser: Parser) -> Operands:
    return parser.parse_comma_separated_list(
        parser.Delimiter.PAREN, parser.parse_unresolved_operand
    )


def parse_words(parser: Parser, text: str) -> None:
    for word in text.split():
        parser.parse_characters(word)


class ConstantSyntax(StablehloOp):
    """`dense<1.0> : tensor<f32>`"""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        attributes, start = parser.parse_optional_attr_dict(), parser.pos
        if not isa(value := parser.parse_attribute(), DenseIntOrFPElementsAttr):
            parser.raise_error("expected the elements, as dense<...>", start)
        properties: Properties = {"value": value}
        return cls.create(result_types=[value.type], properties=properties, attributes=attributes)

    def print(self, printer: Printer) -> None:
        printer.print_op_attributes(self.attributes)
        printer.print_string(" ")
        value = self.properties["value"]
        assert isa(value, DenseIntOrFPElementsAttr)
        if len(value) <= _MOST_SPELLED_OUT:
            printer.print_attribute(value)
        elif value.get_element_type() == i1:  # Releases of MLIR differ in how they pack these.
            printer.print_string(f"dense<{str(self.get('value').tolist()).lower()}> : {value.type}")
        else:  # xDSL would first unpack each element.
            data, size = value.data.data, len(value.data.data) // len(value)
            data = data[:size] if data[size:] == data[:-size] else data
            printer.print_string(f'dense<"0x{data.hex().upper()}"> : {value.type}')

    def verify_(self) -> None:
        super().verify_()
        value = self.properties["value"]
        if isa(value, DenseIntOrFPElementsAttr) and value.type != self.result_types[0]:
            raise TegulaError(f"gives {self.result_types[0]}, but its literal is {value.type}")


class ReturnSyntax(PrettyOp):
    """`%a, %b : TYPE, TYPE`"""

    @classmethod
    def parse_types(cls, parser: Parser, operands: int) -> Signature:
        return super().parse_types(parser, operands) if operands else ([], [])

    @classmethod
    def short_signature(cls, types: Sequence[Attribute], operands: int) -> Signature | None:
        return types, []

    def print_types(self, printer: Printer) -> None:
        printer.print_string(" : " if self.operands else "")
        printer.print_list(self.operand_types, printer.print_attribute)


class BarrierSyntax(PrettyOp):
    """`%a, %b : TYPE, TYPE`, which are the results' types too."""

    @classmethod
    def short_signature(cls, types: Sequence[Attribute], operands: int) -> Signature | None:
        return types, types


class SelectSyntax(PrettyOp):
    """`%condition, %a, %b : CONDITION TYPE, TYPE`"""

    @classmethod
    def short_signature(cls, types: Sequence[Attribute], operands: int) -> Signature | None:
        return ([*types, types[1]], [types[1]]) if len(types) == 2 else None


class ComplexSyntax(PrettyOp):
    """`%real, %imaginary : COMPLEX TYPE`"""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_operand)
        return cls(operands, cls.parse_types(parser, 0)[1])

    @classmethod
    def short_signature(cls, types: Sequence[Attribute], operands: int) -> Signature | None:
        return [], types


class CompareSyntax(PrettyOp):
    """`LT, %a, %b, FLOAT`"""

    IN_HEAD: ClassVar[Sequence[str]] = "comparison_direction", "compare_type"

    @classmethod
    def parse_head(cls, parser: Parser, properties: Properties) -> Operands:
        direction = ComparisonDirectionAttr.parse_parameter(parser)
        properties["comparison_direction"] = ComparisonDirectionAttr(direction)
        parser.parse_punctuation(",")
        operands = super().parse_head(parser, properties)
        if kind := parser.parse_optional_keyword_in(ComparisonTypeAttr.CASES):
            properties["compare_type"] = ComparisonTypeAttr(kind)
        return operands

    def print_head(self, printer: Printer) -> None:
        printer.print_string(f" {self.get('comparison_direction')},")
        super().print_head(printer)
        printer.print_string(f", {kind}" if (kind := self.get("compare_type")) else "")


class SliceSyntax(PrettyOp):
    """`%x [0:4, 1:8:2]`"""

    IN_HEAD: ClassVar[Sequence[str]] = "start_indices", "limit_indices", "strides"

    @classmethod
    def parse_head(cls, parser: Parser, properties: Properties) -> Operands:
        def cut() -> Axes:
            start = parser.parse_integer()
            parser.parse_punctuation(":")
            limit = parser.parse_integer()
            return (
                start,
                limit,
                parser.parse_integer() if parser.parse_optional_punctuation(":") else 1,
            )

        operand = parser.parse_unresolved_operand()
        cuts = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, cut)
        for position, name in enumerate(cls.IN_HEAD):
            properties[name] = DenseArrayBase.from_list(i64, [each[position] for each in cuts])
        return [operand]

    def print_head(self, printer: Printer) -> None:
        super().print_head(printer)
        cuts = zip(*map(self.get, self.IN_HEAD), strict=True)
        texts = (f"{start}:{limit}{f':{step}' if step != 1 else ''}" for start, limit, step in cuts)
        printer.print_string(f" [{', '.join(texts)}]")

    def verify_(self) -> None:
        super().verify_()
        if len({len(self.get(name)) for name in self.IN_HEAD}) > 1:
            raise TegulaError("needs as many starts as limits and strides")


class ReducePrecisionSyntax(SameTypeOp):
    """`%x, format = e5m10`"""

    KEYWORDS: ClassVar[Mapping[str, str]] = {"format": "exponent_bits"}
    IN_HEAD: ClassVar[Sequence[str]] = "exponent_bits", "mantissa_bits"

    @classmethod
    def parse_keyword_value(cls, parser: Parser, keyword: str, properties: Properties) -> None:
        start = parser.pos
        if not (widths := re.fullmatch(r"e(\d+)m(\d+)", parser.parse_identifier())):
            parser.raise_error("expected a format such as e5m10", start)
        for name, width in zip(cls.IN_HEAD, widths.groups(), strict=True):
            properties[name] = IntegerAttr(int(width), i32)

    def keyword_value(self, keyword: str) -> str:
        return "e{}m{}".format(*map(self.get, self.IN_HEAD))


class DotSyntax(PrettyOp):
    """`%a, %b, batching_dims = [0] x [0], contracting_dims = [2] x [1]`, and its precision"""

    KEYWORDS: ClassVar[Mapping[str, str]] = {
        "batching_dims": "dot_dimension_numbers",
        "contracting_dims": "dot_dimension_numbers",
        "precision": "precision_config",
        "algorithm": "algorithm",
    }

    @classmethod
    def parse_keyword_value(cls, parser: Parser, keyword: str, properties: Properties) -> None:
        def precision() -> Attribute:
            return PrecisionAttr(PrecisionAttr.parse_parameter(parser))

        name = cls.KEYWORDS[keyword]
        if keyword == "algorithm":
            properties[name] = DotAlgorithmAttr(DotAlgorithmAttr.parse_parameter(parser))
        elif keyword == "precision":
            listed = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, precision)
            properties[name] = ArrayAttr(listed)
        else:
            lhs, _, rhs = parse_integers(parser), parser.parse_keyword("x"), parse_integers(parser)
            old = (
                known.data
                if isinstance(known := properties.get(name), DotAttr)
                else DotDimensions()
            )
            parts = (lhs, rhs, *old[2:]) if keyword == "batching_dims" else (*old[:2], lhs, rhs)
            properties[name] = DotAttr(DotDimensions(*parts))

    def keyword_value(self, keyword: str) -> str:
        value = self.get(self.KEYWORDS[keyword])
        if keyword == "algorithm":
            return f"<{value}>"
        if keyword == "precision":
            return f"[{', '.join(each.data for each in value)}]"
        return "{} x {}".format(*map(list, value[:2] if keyword == "batching_dims" else value[2:]))


_WINDOW = {
    "stride": "window_strides",
    "pad": "padding",
    "lhs_dilate": "lhs_dilation",
    "rhs_dilate": "rhs_dilation",
    "reverse": "window_reversal",
}


class ConvolutionSyntax(PrettyOp):
    """`(%x, %w) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {stride = [2]}`"""

    IN_HEAD: ClassVar[Sequence[str]] = "dimension_numbers", *_WINDOW.values()

    @classmethod
    def parse_head(cls, parser: Parser, properties: Properties) -> Operands:
        def entry() -> None:
            name = _WINDOW[keyword := parser.parse_keyword_in(_WINDOW)]
            parser.parse_punctuation("=")
            if keyword == "pad":
                square = parser.Delimiter.SQUARE
                pairs = parser.parse_comma_separated_list(square, lambda: parse_integers(parser))
                properties[name] = dense_literal(np.array(pairs, np.int64).reshape(len(pairs), 2))
            else:
                element = i1 if keyword == "reverse" else i64
                properties[name] = DenseArrayBase.from_list(element, parse_integers(parser))

        operands = _parse_parenthesised(parser)
        parse_words(parser, "dim_numbers =")
        properties["dimension_numbers"] = ConvAttr(ConvDimensions.parse(parser))
        parse_words(parser, ", window =")
        parser.parse_comma_separated_list(parser.Delimiter.BRACES, entry)
        return operands

    def print_head(self, printer: Printer) -> None:
        def entry(keyword: str) -> str:
            values = np.array(self.get(_WINDOW[keyword]), bool if keyword == "reverse" else int)
            return f"{keyword} = {str(values.tolist()).lower()}"

        printer.print_operands(self.operands)
        window = ", ".join(entry(x) for x, name in _WINDOW.items() if name in self.properties)
        printer.print_string(
            f" dim_numbers = {self.get('dimension_numbers')}, window = {{{window}}}"
        )


class CustomCallSyntax(PrettyOp):
    """`@target(%a, %b)`"""

    IN_HEAD: ClassVar[Sequence[str]] = ("call_target_name",)

    @classmethod
    def parse_head(cls, parser: Parser, properties: Properties) -> Operands:
        properties["call_target_name"] = parser.parse_symbol_name()
        return _parse_parenthesised(parser)

    def print_head(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_symbol_name(self.get("call_target_name"))
        printer.print_operands(self.operands)


class CompositeSyntax(PrettyOp):
    """`"name" %a, %b`"""

    IN_HEAD: ClassVar[Sequence[str]] = ("name",)

    @classmethod
    def parse_head(cls, parser: Parser, properties: Properties) -> Operands:
        properties["name"] = StringAttr(parser.parse_str_literal())
        return super().parse_head(parser, properties)

    def print_head(self, printer: Printer) -> None:
        printer.print_string(f" {self.properties['name']}")
        super().print_head(printer)


class TopKSyntax(ChloOp):
    """`(%x, k = 2)`"""

    KEYWORDS: ClassVar[Mapping[str, str]] = {"k": "k", "is_stable": "is_stable"}

    @classmethod
    def parse_head(cls, parser: Parser, properties: Properties) -> Operands:
        with parser.in_parens():
            return super().parse_head(parser, properties)

    def print_head(self, printer: Printer) -> None:
        with printer.in_parens():
            super().print_head(printer)
