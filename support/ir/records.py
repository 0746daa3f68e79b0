"""Keeps the fields of a dataclass as IR attributes, converting by their type annotations."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, get_type_hints

from xdsl.dialects.builtin import (
    ArrayAttr,
    BoolAttr,
    DictionaryAttr,
    FloatAttr,
    IntegerAttr,
    StringAttr,
    f64,
    i1,
    i64,
)
from xdsl.ir import Attribute, Operation
from xdsl.utils.hints import isa

from ..errors import TegulaError, suggestion
from .locations import error_at

RecordT = TypeVar("RecordT")


def to_attribute(value: Any) -> Attribute:
    match value:
        case bool():
            return BoolAttr.from_bool(value)
        case int():
            return IntegerAttr(value, i64)
        case float():
            return FloatAttr(value, f64)
        case str():
            return StringAttr(value)
        case _:
            return ArrayAttr([to_attribute(x if isinstance(x, str) else int(x)) for x in value])


def _integer(attribute: Attribute) -> int | None:
    return attribute.value.data if isa(attribute, IntegerAttr) and attribute.type != i1 else None


def _boolean(attribute: Attribute) -> bool | None:
    return bool(attribute.value.data) if isa(attribute, BoolAttr) else None


def _number(attribute: Attribute) -> float | None:
    return float(attribute.value.data) if isa(attribute, FloatAttr | IntegerAttr) else None


def _text(attribute: Attribute) -> str | None:
    return attribute.data if isinstance(attribute, StringAttr) else None


def _integers(attribute: Attribute) -> tuple[int, ...] | None:
    if not isa(attribute, ArrayAttr):
        return None
    items = [value for item in attribute if (value := _integer(item)) is not None]
    return tuple(items) if len(items) == len(attribute) else None


def plain_value(attribute: Attribute) -> Any:
    """The opposite of `to_attribute`."""
    if isa(attribute, ArrayAttr):
        return tuple(map(plain_value, attribute))
    values = (read(attribute) for read in (_boolean, _integer, _number, _text))
    if (value := next((x for x in values if x is not None), None)) is None:
        raise TegulaError(f"{attribute} is not a number, a string, a boolean or a list of those")
    return value


_READERS: dict[Any, tuple[str, Callable[[Attribute], Any]]] = {
    int: ("an integer", _integer),
    bool: ("true or false", _boolean),
    float: ("a number", _number),
    str: ("a string", _text),
    tuple[int, ...]: ("a list of integers", _integers),
}


@functools.cache
def fields_of(kind: Any) -> dict[str, tuple[Any, Any]]:
    """Each field's type and default, which is `dataclasses.MISSING` if it has none."""
    types = get_type_hints(kind)
    return {field.name: (types[field.name], field.default) for field in dataclasses.fields(kind)}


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
        expected, read = _READERS[fields[name][0]]
        values[name] = read(attribute)
        if values[name] is None:
            raise TegulaError(f"needs '{name}' to be {expected}, but it is {attribute}")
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
