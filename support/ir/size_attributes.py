"""Sizes as attributes, and a way to reach every size within an op."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias, cast

from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    FunctionType,
    IntegerAttr,
    MemRefType,
    TensorType,
    i64,
)
from xdsl.ir import Attribute, Data, Operation, SSAValue
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from ..sizes import Size, names_in
from ..sizes.text import parse_size
from .ir_types import has_named_sizes, reshaped_type, spec_of

SizeChange: TypeAlias = Callable[[int], int]


class HoldsSizes(ABC):
    """An attribute with sizes in it."""

    @abstractmethod
    def with_sizes(self, change: SizeChange) -> Attribute: ...


@irdl_attr_definition
class SizeAttr(Data[int], HoldsSizes):
    """`#ccuo.size<"n - 1">`, in place of an integer. A custom syntax has just the string."""

    name = "ccuo.size"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> int:
        with parser.in_angle_brackets():
            return parse_size(parser.parse_str_literal())

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            printer.print_string_literal(str(self.data))

    def with_sizes(self, change: SizeChange) -> Attribute:
        return size_attribute(change(self.data))


ExtentAttr: TypeAlias = IntegerAttr[Any] | SizeAttr


def size_attribute(size: int) -> ExtentAttr:
    return SizeAttr(size) if isinstance(size, Size) else IntegerAttr(size, i64)


def size_in(attribute: ExtentAttr) -> int:
    return attribute.data if isinstance(attribute, SizeAttr) else attribute.value.data


def parse_extent(parser: AttrParser) -> int:
    """An integer, or a size in a string."""
    text = parser.parse_optional_str_literal()
    return parser.parse_integer(allow_boolean=False) if text is None else parse_size(text)


def print_extent(printer: Printer, size: int) -> None:
    (printer.print_string_literal if isinstance(size, Size) else printer.print_string)(str(size))


def with_sizes(attribute: Attribute, change: SizeChange) -> Attribute:
    """The same object if it holds no size."""

    def changed(parts: Any) -> list[Any] | None:
        new = [with_sizes(part, change) for part in parts]
        return None if all(a is b for a, b in zip(new, parts, strict=True)) else new

    known: Any = attribute
    match attribute:
        case TensorType() | MemRefType() if has_named_sizes(known):
            return reshaped_type(known, tuple(map(change, spec_of(known).shape)))
        case ArrayAttr() | FunctionType() if new := changed(
            known.data if isinstance(attribute, ArrayAttr) else known.parameters
        ):
            return ArrayAttr(new) if isinstance(attribute, ArrayAttr) else FunctionType(*new)
        case DictionaryAttr() if new := changed(attribute.data.values()):
            return DictionaryAttr(dict(zip(attribute.data, new, strict=True)))
        case _ if hasattr(attribute, "with_sizes"):
            return cast(HoldsSizes, attribute).with_sizes(change)
        case _:
            return known


def values_of(op: Operation) -> Iterator[SSAValue]:
    """Those that it defines."""
    yield from op.results
    for region in op.regions:
        for block in region.blocks:
            yield from block.args


def retype(value: SSAValue, type: Attribute) -> None:
    """In place, where xDSL would make another value."""
    value._type = type  # pyright: ignore[reportPrivateUsage]


def change_sizes(root: Operation, change: SizeChange) -> None:
    """In place, in all types and attributes."""
    for op in root.walk():
        for table in (op.properties, op.attributes):
            table.update({key: with_sizes(value, change) for key, value in table.items()})
        for value in values_of(op):
            retype(value, with_sizes(value.type, change))


def size_names(root: Operation) -> list[str]:
    """All that it mentions, in its operands' types too, in alphabetical order."""
    found: list[int] = []

    def note(size: int) -> int:
        found.append(size)
        return size

    attributes: dict[int, Attribute] = {id(type): type for type in root.operand_types}
    for op in root.walk():
        own = *op.properties.values(), *op.attributes.values(), *(x.type for x in values_of(op))
        attributes.update((id(attribute), attribute) for attribute in own)
    for attribute in attributes.values():
        with_sizes(attribute, note)
    return sorted(names_in(found))
