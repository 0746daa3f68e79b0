"""Dataclasses as JSON, checked against their type annotations when they are read."""

import dataclasses
import functools
import json
from collections.abc import Callable, Mapping, Sequence
from types import UnionType
from typing import (
    Any,
    Literal,
    TypeAlias,
    TypeVar,
    Union,
    cast,
    get_args,
    get_origin,
    get_type_hints,
)

import numpy as np

from ..errors import TegulaError
from ..tensors.elements import Element
from .files import require_text_size

T = TypeVar("T")
_Reader: TypeAlias = Callable[[Any], Any]


def to_plain(value: Any) -> Any:
    """As dicts, lists, strings and numbers. An element type is its name."""
    if isinstance(value, Element):
        return value.name
    if dataclasses.is_dataclass(value):
        return {f.name: to_plain(getattr(value, f.name)) for f in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {key: to_plain(item) for key, item in cast(Mapping[str, Any], value).items()}
    if isinstance(value, list | tuple):
        return [to_plain(item) for item in cast(Sequence[Any], value)]
    return int(cast(int, value)) if isinstance(value, np.integer) else value


def to_json(value: Any) -> bytes:
    return json.dumps(to_plain(value), separators=(",", ":")).encode()


def parse_json(data: bytes) -> Any:
    require_text_size(data, "")
    try:
        return json.loads(data)
    except (ValueError, RecursionError) as error:
        raise TegulaError(f"it is not JSON: {error}") from None
    except MemoryError:
        raise TegulaError("there is not enough memory to read it") from None


def from_plain(kind: type[T], value: Any) -> T:
    """Keys that `kind` lacks are passed over, so that a later release may add some."""
    try:
        return _reader(kind)(value)
    except RecursionError:
        raise TegulaError("it is nested too deeply") from None


def _exactly(kind: type, value: Any) -> Any:
    if value.__class__ is not kind:
        raise TegulaError(f"{value!r:.40} stands where {kind.__name__} is expected")
    return value


@functools.cache
def _reader(kind: Any) -> _Reader:
    origin, arguments = get_origin(kind), get_args(kind)
    if kind is Element:
        return lambda value: Element.named(_exactly(str, value))
    if dataclasses.is_dataclass(kind):
        return functools.partial(_record, kind, get_type_hints(kind))
    if origin is Literal:
        return functools.partial(_one_of, arguments)
    if origin in (Union, UnionType):
        return functools.partial(_first_fit, list(map(_reader, arguments)))
    if origin in (dict, Mapping):
        entry = _reader(arguments[1])
        return lambda value: {key: entry(x) for key, x in _exactly(dict, value).items()}
    if origin in (tuple, Sequence):
        item = _reader(arguments[0])
        return lambda value: tuple(map(item, _exactly(list, value)))
    return functools.partial(_exactly, kind)


def _record(kind: Any, types: Mapping[str, Any], value: Any) -> Any:
    given = _exactly(dict, value)
    for field in dataclasses.fields(kind):
        if field.name not in given and field.default is dataclasses.MISSING:
            raise TegulaError(f"'{field.name}' is missing")
    return kind(**{name: _reader(types[name])(given[name]) for name in types if name in given})


def _one_of(choices: Sequence[Any], value: Any) -> Any:
    if value not in choices:
        raise TegulaError(f"{value!r:.40} is none of {', '.join(choices)}")
    return value


def _first_fit(readers: Sequence[_Reader], value: Any) -> Any:
    errors: list[TegulaError] = []
    for read in readers:
        try:
            return read(value)
        except TegulaError as error:
            errors.append(error)
    raise errors[0]
