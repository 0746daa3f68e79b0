"""The attributes and types of `aie`."""

from typing import ClassVar, Self

from xdsl.dialects.builtin import MemRefType
from xdsl.dialects.utils import EnumAttribute
from xdsl.ir import (
    Data,
    OpaqueSyntaxAttribute,
    ParametrizedAttribute,
    SpacedOpaqueSyntaxAttribute,
    TypeAttribute,
)
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.str_enum import StrEnum

from .patterns import Dim, Pattern


class Direction(StrEnum):
    S2MM = "S2MM"  # From a stream into memory.
    MM2S = "MM2S"


class LockAction(StrEnum):
    ACQUIRE = "AcquireGreaterEqual"
    RELEASE = "Release"


class FifoPort(StrEnum):
    PRODUCE = "Produce"
    CONSUME = "Consume"


@irdl_attr_definition
class DirectionAttr(EnumAttribute[Direction], SpacedOpaqueSyntaxAttribute):
    name = "aie.direction"


@irdl_attr_definition
class LockActionAttr(EnumAttribute[LockAction], SpacedOpaqueSyntaxAttribute):
    name = "aie.lock_action"


@irdl_attr_definition
class FifoPortAttr(EnumAttribute[FifoPort], SpacedOpaqueSyntaxAttribute):
    name = "aie.fifo_port"


class _Pairs(Data[tuple[tuple[int, int], ...]], OpaqueSyntaxAttribute):
    """`[<FIRST = 1, SECOND = 2>, ...]`"""

    KEYS: ClassVar[tuple[str, str]]

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[tuple[int, int], ...]:
        def field(key: str) -> int:
            parser.parse_keyword(key)
            parser.parse_punctuation("=")
            return parser.parse_integer(allow_boolean=False)

        def pair() -> tuple[int, int]:
            with parser.in_angle_brackets():
                first = field(cls.KEYS[0])
                parser.parse_punctuation(",")
                return first, field(cls.KEYS[1])

        return tuple(parser.parse_comma_separated_list(parser.Delimiter.SQUARE, pair))

    @classmethod
    def parse_bare(cls, parser: AttrParser) -> Self:
        return cls(cls.parse_parameter(parser))

    def print_parameter(self, printer: Printer) -> None:
        pairs = (f"<{self.KEYS[0]} = {a}, {self.KEYS[1]} = {b}>" for a, b in self.data)
        printer.print_string(f"[{', '.join(pairs)}]")


@irdl_attr_definition
class DimsAttr(_Pairs):
    name = "aie.bd_dim_layout_array"
    KEYS = ("size", "stride")

    @property
    def pattern(self) -> Pattern:
        return tuple(Dim(*pair) for pair in self.data)


@irdl_attr_definition
class PadsAttr(_Pairs):
    name = "aie.bd_pad_layout_array"
    KEYS = ("const_pad_before", "const_pad_after")


@irdl_attr_definition
class FifoType(ParametrizedAttribute, TypeAttribute):
    name = "aie.objectfifo"
    object: MemRefType


@irdl_attr_definition
class SubviewType(ParametrizedAttribute, TypeAttribute):
    name = "aie.objectfifosubview"
    object: MemRefType
