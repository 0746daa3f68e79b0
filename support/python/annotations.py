"""Holds plain values to type annotations, be they arguments, JSON or the attributes of an op."""

import dataclasses
import functools
import numbers
import os
from collections.abc import Callable, Mapping, Sequence
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

import numpy as np

from ..errors import TegulaError
from ..sizes import Size
from ..tensors.elements import Element


class WrongType(TegulaError):
    def __init__(self, expected: str, value: object) -> None:
        super().__init__(f"{value!r:.40} stands where {expected} is expected")


class Expectation(NamedTuple):
    """What an annotation asks for."""

    name: str
    """In a message, such as "an integer"."""
    classes: tuple[type, ...]
    convert: Callable[[Any], Any] = lambda value: value
    """Takes an instance of one of the classes, and checks what is within it."""
    is_scalar: bool = False

    def read(self, value: Any) -> Any:
        if not isinstance(value, self.classes):
            raise WrongType(self.name, value)
        return self.convert(value)


def _integer(value: Any) -> int:
    if isinstance(value, bool):
        raise WrongType("an integer", value)
    return value if isinstance(value, Size) else int(value)


def _flag(value: Any) -> bool:
    if type(value) not in (bool, np.bool_):
        raise WrongType("True or False", value)
    return bool(value)


_SCALARS: dict[Any, Expectation] = {
    str: Expectation("a string", (str,), is_scalar=True),
    bool: Expectation("True or False", (int, np.bool_), _flag, is_scalar=True),
    int: Expectation("an integer", (int, np.integer, Size), _integer, is_scalar=True),
    float: Expectation("a number", (float, numbers.Real), float, is_scalar=True),
    os.PathLike: Expectation("a path", (os.PathLike,), is_scalar=True),
    NoneType: Expectation("None", (NoneType,), is_scalar=True),
}


@functools.cache
def expectation(annotation: Any) -> Expectation:
    """A list becomes a tuple, a mapping becomes a dataclass, and a name an element type."""
    kind: Any = get_origin(annotation) or annotation
    arguments = get_args(annotation)
    if kind in _SCALARS:
        return _SCALARS[kind]
    if kind is Element:
        return Expectation("the name of an element type", (str,), Element.named)
    if kind is Literal:
        return _one_of(arguments)
    if kind in (Union, UnionType):
        return _first_fit([expectation(member) for member in arguments])
    if kind in (dict, Mapping) and arguments:
        entry = expectation(arguments[1])
        return Expectation("a mapping", (Mapping,), functools.partial(_entries, entry))
    if kind in (tuple, Sequence) and arguments:
        return _list_of(_first_fit([expectation(item) for item in arguments if item is not ...]))
    if dataclasses.is_dataclass(annotation):
        classes: Any = dict, annotation
        return Expectation("a mapping", classes, functools.partial(_record, annotation))
    if isinstance(kind, type) and kind is not Any:
        return Expectation(f"a {kind.__name__}", (kind,))
    return Expectation("anything", (object,))


@functools.cache
def fields_of(kind: Any) -> dict[str, tuple[Any, Any]]:
    """Each field's type and default, which is `dataclasses.MISSING` if it has none."""
    types = get_type_hints(kind)
    return {field.name: (types[field.name], field.default) for field in dataclasses.fields(kind)}


def _one_of(choices: Sequence[Any]) -> Expectation:
    name = f"one of {', '.join(map(repr, choices))}"

    def convert(value: Any) -> Any:
        if value not in choices:
            raise WrongType(name, value)
        return value

    return Expectation(name, tuple(map(type, choices)), convert, is_scalar=True)


def _first_fit(members: Sequence[Expectation]) -> Expectation:
    def convert(value: Any) -> Any:
        errors: list[TegulaError] = []
        for member in members:
            if isinstance(value, member.classes):
                try:
                    return member.convert(value)
                except TegulaError as error:
                    errors.append(error)
        raise errors[0]

    if len(members) == 1:
        return members[0]
    name = " or ".join(dict.fromkeys(member.name for member in members))
    classes = tuple(each for member in members for each in member.classes)
    return Expectation(name, classes, convert, all(member.is_scalar for member in members))


def _list_of(item: Expectation) -> Expectation:
    name = f"a list in which each item is {item.name}" if item.is_scalar else "a list"
    return Expectation(name, (list, tuple, range), functools.partial(_items, item))


def _items(item: Expectation, given: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(map(item.read, given))


def _entries(entry: Expectation, given: Mapping[str, Any]) -> dict[str, Any]:
    return {key: entry.read(value) for key, value in given.items()}


def _record(kind: Any, given: Any) -> Any:
    """Keys that `kind` lacks are passed over, so that a later release may add some."""
    if isinstance(given, kind):
        return given
    values: dict[str, Any] = {}
    for name, (annotation, default) in fields_of(kind).items():
        if name in given:
            try:
                values[name] = expectation(annotation).read(given[name])
            except WrongType as error:
                raise TegulaError(f"in '{name}', {error.message}") from None
        elif default is dataclasses.MISSING:
            raise TegulaError(f"'{name}' is missing")
    return kind(**values)
