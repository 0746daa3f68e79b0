"""Keeps the fields of a dataclass as IR attributes, converting by their type annotations."""

import dataclasses
from collections.abc import Mapping
from typing import Any, TypeVar

from xdsl.dialects.builtin import (
    ArrayAttr,
    BoolAttr,
    DictionaryAttr,
    FloatAttr,
    IntegerAttr,
    StringAttr,
    f64,
    i1,
)
from xdsl.ir import Attribute, Operation

from ..errors import TegulaError, suggestion
from ..python.annotations import expectation, fields_of
from ..sizes import Size
from .locations import error_at
from .size_attributes import SizeAttr, size_attribute

RecordT = TypeVar("RecordT")


def to_attribute(value: Any) -> Attribute:
    match value:
        case bool():
            return BoolAttr.from_bool(value)
        case int() | Size():
            return size_attribute(value)
        case float():
            return FloatAttr(value, f64)
        case str():
            return StringAttr(value)
        case _:
            return ArrayAttr(
                [to_attribute(x if isinstance(x, str | Size) else int(x)) for x in value]
            )


def plain_value(attribute: Attribute) -> Any:
    """The opposite of `to_attribute`."""
    known: Any = attribute
    match attribute:
        case IntegerAttr():
            return bool(known.value.data) if known.type == i1 else known.value.data
        case FloatAttr():
            return known.value.data
        case StringAttr() | SizeAttr():
            return attribute.data
        case ArrayAttr():
            return tuple(map(plain_value, known))
        case _:
            kinds = "a number, a string, a boolean or a list of those"
            raise TegulaError(f"{attribute} is not {kinds}")


def rarely_set(default: Any) -> Any:
    """A field that is left out of the IR while it has its default."""
    return dataclasses.field(default=default, metadata={"rarely_set": True})


def to_attributes(record: Any, skip: tuple[str, ...] = ()) -> dict[str, Attribute]:
    values = ((field, getattr(record, field.name)) for field in dataclasses.fields(record))
    return {
        field.name: to_attribute(value)
        for field, value in values
        if field.name not in skip
        and not ("rarely_set" in field.metadata and value == field.default)
    }


def from_attributes(
    kind: type[RecordT], attributes: Mapping[str, Attribute], **given: Any
) -> RecordT:
    """Build a record. `given` supplies fields that are not kept as attributes."""
    fields = fields_of(kind)
    values = {name: value for name, value in given.items() if name in fields}
    for name, attribute in attributes.items():
        if name not in fields or name in given:
            hint = suggestion(name, fields.keys() - given.keys())
            raise TegulaError(f"has no attribute '{name}'{hint}")
        expected = expectation(fields[name][0])
        try:
            values[name] = expected.read(plain_value(attribute))
        except TegulaError:
            needs = f"needs '{name}' to be {expected.name.lower()}"
            raise TegulaError(f"{needs}, but it is {attribute}") from None
    for name, (_, default) in fields.items():
        if name not in values and default is dataclasses.MISSING:
            raise TegulaError(f"needs the attribute '{name}'")
    return kind(**values)


def set_record(op: Operation, key: str, record: Any) -> None:
    op.attributes[key] = DictionaryAttr(to_attributes(record))


def get_record(op: Operation, key: str, kind: type[RecordT]) -> RecordT | None:
    attribute = op.attributes.get(key)
    if attribute is None:
        return None
    if not isinstance(attribute, DictionaryAttr):
        raise error_at(op, f"'{key}' must be a dictionary, but it is {attribute}")
    try:
        return from_attributes(kind, attribute.data)
    except TegulaError as error:
        raise error_at(op, f"'{key}' {error.message}") from None


def get_text(op: Operation, key: str) -> str | None:
    attribute = op.attributes.get(key)
    if attribute is not None and not isinstance(attribute, StringAttr):
        raise error_at(op, f"'{key}' must be a string, but it is {attribute}")
    return None if attribute is None else attribute.data
