"""Holds the plain arguments of a public function to its annotations."""

import functools
import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from types import NoneType, UnionType
from typing import Any, Literal, ParamSpec, TypeVar, Union, get_args, get_origin

import numpy as np

from ..errors import TegulaError

P = ParamSpec("P")
T = TypeVar("T")

# For each plain annotation, its name in a message and the classes that it accepts.
_PLAIN: dict[Any, tuple[str, type | UnionType]] = {
    str: ("a string", str),
    bool: ("True or False", int | np.bool_),
    int: ("an integer", int | np.integer),
    os.PathLike: ("a path", os.PathLike),
    NoneType: ("None", NoneType),
}


def checks_arguments(function: Callable[P, T]) -> Callable[P, T]:
    """Refuse a string, flag, integer or path of the wrong type. The function checks the rest."""
    assert "annotations" not in inspect.unwrap(function).__globals__, "they must not be postponed"

    @functools.wraps(function)
    def checked(*positional: P.args, **named: P.kwargs) -> T:
        for parameter, value in _bound(function, positional, named):
            _check(parameter.name, value, parameter.annotation)
        return function(*positional, **named)

    return checked


def _bound(
    function: Callable[..., Any], positional: Sequence[object], named: Mapping[str, object]
) -> list[tuple[inspect.Parameter, object]]:
    """Arguments that fit no parameter are left for Python to refuse."""
    parameters = _signature(function).parameters
    leading = [each for each in parameters.values() if each.kind <= each.VAR_POSITIONAL]
    if leading and leading[-1].kind == inspect.Parameter.VAR_POSITIONAL:
        leading += leading[-1:] * len(positional)
    by_name = [(parameters[name], value) for name, value in named.items() if name in parameters]
    return [*zip(leading, positional, strict=False), *by_name]


_signature = functools.cache(inspect.signature)


def _check(name: str, value: object, annotation: Any) -> None:
    is_union = get_origin(annotation) in (Union, UnionType)
    kinds = [get_origin(x) or x for x in (get_args(annotation) if is_union else [annotation])]
    kinds = [str if kind is Literal else kind for kind in kinds]
    if all(kind in _PLAIN for kind in kinds):
        names, classes = zip(*map(_PLAIN.__getitem__, kinds), strict=True)
        if not isinstance(value, classes):
            raise TegulaError(f"{name} must be {' or '.join(names)}, but is {type(value).__name__}")
