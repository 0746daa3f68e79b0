"""The attributes and types of `aie`."""

from collections.abc import Sequence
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

from ...support.errors import TegulaError
from .addressing import AccessPattern, Dim

MAX_PACKET_ID = 31


class Direction(StrEnum):
    """Of a DMA channel: `S2MM` is from a stream into memory, and `MM2S` the other way."""

    S2MM = "S2MM"
    MM2S = "MM2S"


class LockAction(StrEnum):
    """What an `aie.use_lock` does."""

    ACQUIRE = "AcquireGreaterEqual"
    EQUAL = "Acquire"
    RELEASE = "Release"


class FifoPort(StrEnum):
    """Whether a core fills a FIFO's objects or empties them."""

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


def parse_direction(parser: AttrParser) -> DirectionAttr:
    return DirectionAttr(parser.parse_str_enum(Direction))


def _parse_fields(parser: AttrParser, keys: Sequence[str]) -> tuple[int, ...]:
    """`<KEY = 1, ...>` in any order, or only the numbers. A key that is left out is 0."""
    given: dict[str, int] = {}

    def field() -> None:
        key = parser.parse_optional_keyword_in(set(keys) - given.keys())
        if key:
            parser.parse_punctuation("=")
        elif len(given) == len(keys):
            parser.raise_error("expected '>'")
        given[key or next(each for each in keys if each not in given)] = parser.parse_integer(
            allow_boolean=False
        )

    parser.parse_comma_separated_list(parser.Delimiter.ANGLE, field)
    return tuple(given.get(key, 0) for key in keys)


def _fields_text(keys: Sequence[str], numbers: Sequence[int]) -> str:
    return f"<{', '.join(f'{key} = {n}' for key, n in zip(keys, numbers, strict=True))}>"


class _Fields(Data[tuple[int, ...]]):
    KEYS: ClassVar[tuple[str, ...]]

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[int, ...]:
        return _parse_fields(parser, cls.KEYS)

    @classmethod
    def parse_bare(cls, parser: AttrParser) -> Self:
        own = parser.parse_optional_attribute()
        return own if isinstance(own, cls) else cls(cls.parse_parameter(parser))

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(_fields_text(self.KEYS, self.data))


@irdl_attr_definition
class PacketAttr(_Fields):
    """The header of a packet: its type and its id."""

    name = "aie.packet_info"
    KEYS = ("pkt_type", "pkt_id")

    def verify(self) -> None:
        for key, number, most in zip(self.KEYS, self.data, (7, MAX_PACKET_ID), strict=True):
            if not 0 <= number <= most:
                raise TegulaError(f"a packet's header allows a {key} of 0 to {most}, not {number}")


@irdl_attr_definition
class IterationAttr(_Fields):
    """`(size, stride, current)`: load k of a BD starts `(current + k) % size` strides on."""

    name = "aie.bd_iteration"
    KEYS = ("size", "stride", "current")

    def verify(self) -> None:
        size, stride, current = self.data
        if size < 1 or (size > 1 and stride < 1):
            raise TegulaError("an iteration needs a positive size and a positive stride")
        if not 0 <= current < size:
            raise TegulaError(f"an iteration of {size} steps cannot be at step {current}")


class _Pairs(Data[tuple[tuple[int, int], ...]], OpaqueSyntaxAttribute):
    """`[<FIRST = 1, SECOND = 2>, ...]`"""

    KEYS: ClassVar[tuple[str, str]]

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[tuple[int, int], ...]:
        def pair() -> tuple[int, int]:
            first, second = _parse_fields(parser, cls.KEYS)
            return first, second

        return tuple(parser.parse_comma_separated_list(parser.Delimiter.SQUARE, pair))

    @classmethod
    def parse_bare(cls, parser: AttrParser) -> Self:
        return cls(cls.parse_parameter(parser))

    def print_parameter(self, printer: Printer) -> None:
        pairs = (_fields_text(self.KEYS, pair) for pair in self.data)
        printer.print_string(f"[{', '.join(pairs)}]")


@irdl_attr_definition
class DimsAttr(_Pairs):
    """An access pattern: a `(size, stride)` for each dimension, outermost first, in elements."""

    name = "aie.bd_dim_layout_array"
    KEYS = ("size", "stride")

    @property
    def pattern(self) -> AccessPattern:
        """The pairs as `Dim`s."""
        return tuple(Dim(*pair) for pair in self.data)


@irdl_attr_definition
class PadsAttr(_Pairs):
    """The zeros that are sent before and after each dimension, as pairs."""

    name = "aie.bd_pad_layout_array"
    KEYS = ("const_pad_before", "const_pad_after")


@irdl_attr_definition
class FifoType(ParametrizedAttribute, TypeAttribute):
    """The type of a FIFO whose objects are buffers of the type `object`."""

    name = "aie.objectfifo"
    object: MemRefType


@irdl_attr_definition
class SubviewType(ParametrizedAttribute, TypeAttribute):
    """The objects that an acquire holds, each of the type `object`."""

    name = "aie.objectfifosubview"
    object: MemRefType
