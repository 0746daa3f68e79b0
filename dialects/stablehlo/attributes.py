"""StableHLO's attributes: enumerations, and the numbers that say what an op's axes are for."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple, Self, TypeAlias, TypeVar

from xdsl.ir import Attribute, Data, SpacedOpaqueSyntaxAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from ...support.corrections.parser import parse_verbatim

Axes: TypeAlias = tuple[int, ...]


def parse_integers(parser: AttrParser) -> Axes:
    """`[1, 2]`"""
    return tuple(parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_integer))


class EnumAttr(Data[str], SpacedOpaqueSyntaxAttribute):
    """`#stablehlo<NAME CASE>`"""

    CASES: ClassVar[Sequence[str]]

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        return parser.parse_keyword_in(cls.CASES)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(self.data)


def _enum(name: str, cases: str) -> type[EnumAttr]:
    members = {"name": f"stablehlo.{name}", "CASES": cases.split()}
    return irdl_attr_definition(type(f"{name.title().replace('_', '')}Attr", (EnumAttr,), members))


ComparisonDirectionAttr = _enum("comparison_direction", "EQ NE GE GT LE LT")
ComparisonTypeAttr = _enum("comparison_type", "NOTYPE FLOAT TOTALORDER SIGNED UNSIGNED")
FftTypeAttr = _enum("fft_type", "FFT IFFT RFFT IRFFT")
PrecisionAttr = _enum("precision", "DEFAULT HIGH HIGHEST")
RngAlgorithmAttr = _enum("rng_algorithm", "DEFAULT THREE_FRY PHILOX")
RngDistributionAttr = _enum("rng_distribution", "UNIFORM NORMAL")
TransposeAttr = _enum("transpose", "TRANSPOSE_INVALID NO_TRANSPOSE TRANSPOSE ADJOINT")


class VerbatimAttr(Data[str]):
    """One that changes no result, so its text between the angle brackets is only kept."""

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        return parse_verbatim(parser)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")


def verbatim(name: str) -> type[VerbatimAttr]:
    return irdl_attr_definition(type("VerbatimAttr", (VerbatimAttr,), {"name": name}))


DotAlgorithmAttr = verbatim("stablehlo.dot_algorithm")
OutputOperandAliasAttr = verbatim("stablehlo.output_operand_alias")
ResultAccuracyAttr = verbatim("stablehlo.result_accuracy")
ChannelHandleAttr = verbatim("stablehlo.channel_handle")


class DotDimensions(NamedTuple):
    lhs_batching_dimensions: Axes = ()
    rhs_batching_dimensions: Axes = ()
    lhs_contracting_dimensions: Axes = ()
    rhs_contracting_dimensions: Axes = ()


class GatherDimensions(NamedTuple):
    offset_dims: Axes = ()
    collapsed_slice_dims: Axes = ()
    operand_batching_dims: Axes = ()
    start_indices_batching_dims: Axes = ()
    start_index_map: Axes = ()
    index_vector_dim: int = 0


class ScatterDimensions(NamedTuple):
    update_window_dims: Axes = ()
    inserted_window_dims: Axes = ()
    input_batching_dims: Axes = ()
    scatter_indices_batching_dims: Axes = ()
    scatter_dims_to_operand_dims: Axes = ()
    index_vector_dim: int = 0


_Record = TypeVar("_Record", DotDimensions, GatherDimensions, ScatterDimensions)


def _parse_record(parser: AttrParser, empty: _Record) -> _Record:
    """`<name = [1, 2], other = 3>`, in which what is left out is empty or 0."""

    def field() -> tuple[str, Axes | int]:
        name = parser.parse_keyword_in(empty._fields)
        parser.parse_punctuation("=")
        is_list = isinstance(getattr(empty, name), tuple)
        return name, parse_integers(parser) if is_list else parser.parse_integer()

    return empty._replace(**dict(parser.parse_comma_separated_list(parser.Delimiter.ANGLE, field)))


def _print_record(printer: Printer, record: _Record) -> None:
    given = ((name, value) for name, value in record._asdict().items() if value)
    fields = (f"{name} = {x if isinstance(x, int) else list(x)}" for name, x in given)
    printer.print_string(f"<{', '.join(fields)}>")


@irdl_attr_definition
class DotAttr(Data[DotDimensions]):
    name = "stablehlo.dot"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> DotDimensions:
        return _parse_record(parser, DotDimensions())

    def print_parameter(self, printer: Printer) -> None:
        _print_record(printer, self.data)


@irdl_attr_definition
class GatherAttr(Data[GatherDimensions]):
    name = "stablehlo.gather"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> GatherDimensions:
        return _parse_record(parser, GatherDimensions())

    def print_parameter(self, printer: Printer) -> None:
        _print_record(printer, self.data)


@irdl_attr_definition
class ScatterAttr(Data[ScatterDimensions]):
    name = "stablehlo.scatter"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> ScatterDimensions:
        return _parse_record(parser, ScatterDimensions())

    def print_parameter(self, printer: Printer) -> None:
        _print_record(printer, self.data)


class ConvDimensions(NamedTuple):
    """For each tensor, the permutation that puts it in the order of `ccuo.conv`.

    That is batch, features and image for the input and the output, and for the kernel output
    features, input features and image.
    """

    input: Axes
    kernel: Axes
    output: Axes

    def __str__(self) -> str:
        def layout(order: Axes, letters: str) -> str:
            labels = dict(zip(order, [*letters, *map(str, range(len(order) - 2))], strict=True))
            return f"[{', '.join(labels[axis] for axis in sorted(labels))}]"

        return "{}x{}->{}".format(*map(layout, self, ("bf", "oi", "bf")))

    @classmethod
    def parse(cls, parser: AttrParser) -> Self:
        """`[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]`"""

        def label() -> str:
            return parser.parse_optional_identifier() or str(parser.parse_integer())

        def layout(letters: str) -> Axes:
            start = parser.pos
            labels = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, label)
            wanted = [*letters, *map(str, range(len(labels) - 2))]
            if sorted(labels) != sorted(wanted):
                parser.raise_error(f"expected each of {', '.join(wanted)} once", start)
            return tuple(map(labels.index, wanted))

        input = layout("bf")
        parser.parse_keyword("x")
        kernel = layout("oi")
        parser.parse_punctuation("->")
        return cls(input, kernel, layout("bf"))


@irdl_attr_definition
class ConvAttr(Data[ConvDimensions]):
    name = "stablehlo.conv"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> ConvDimensions:
        with parser.in_angle_brackets():
            return ConvDimensions.parse(parser)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")


ATTRIBUTES: list[type[Attribute]] = [
    *[ComparisonDirectionAttr, ComparisonTypeAttr, FftTypeAttr, PrecisionAttr, TransposeAttr],
    *[RngAlgorithmAttr, RngDistributionAttr, DotAttr, GatherAttr, ScatterAttr, ConvAttr],
    *[DotAlgorithmAttr, OutputOperandAliasAttr, ResultAccuracyAttr, ChannelHandleAttr],
]
