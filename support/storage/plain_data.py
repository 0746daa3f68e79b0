"""Dataclasses as JSON, checked against their type annotations when they are read."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from typing import (
    Any,
    TypeVar,
    cast,
)

import numpy as np

from ..errors import TegulaError
from ..python.annotations import expectation
from ..sizes import Size
from ..sizes.text import SizeText, parse_size
from ..tensors.elements import Element
from .files import require_text_size

T = TypeVar("T")
_SIZE = "#ccuo.size"  # The only key of an object that stands for a symbolic size.


def to_plain(value: Any) -> Any:
    """As dicts, lists, strings and numbers. An element type is its name."""
    if isinstance(value, Element):
        return value.name
    if isinstance(value, Size | SizeText):
        return {_SIZE: str(value)}
    if dataclasses.is_dataclass(value):
        return {f.name: to_plain(getattr(value, f.name)) for f in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {key: to_plain(item) for key, item in cast(Mapping[str, Any], value).items()}
    if isinstance(value, list | tuple):
        return [to_plain(item) for item in cast(Sequence[Any], value)]
    return int(cast(int, value)) if isinstance(value, np.integer) else value


def to_json(value: Any) -> bytes:
    return json.dumps(to_plain(value), separators=(",", ":")).encode()


def _size_or_object(entries: dict[str, Any]) -> Any:
    return parse_size(text) if isinstance(text := entries.get(_SIZE), str) else entries


def parse_json(data: bytes, *, with_sizes: bool = False) -> Any:
    require_text_size(data, "")
    try:
        return json.loads(data, object_hook=_size_or_object if with_sizes else None)
    except (ValueError, RecursionError) as error:
        raise TegulaError(f"it is not JSON: {error}") from None
    except MemoryError:
        raise TegulaError("there is not enough memory to read it") from None


def from_plain(kind: type[T], value: Any) -> T:
    """Keys that `kind` lacks are passed over, so that a later release may add some."""
    try:
        return expectation(kind).read(value)
    except RecursionError:
        raise TegulaError("it is nested too deeply") from None
    except OverflowError:
        raise TegulaError("a number in it is too large") from None
