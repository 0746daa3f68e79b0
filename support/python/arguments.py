"""Holds the plain arguments of a public function to its annotations."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ParamSpec, TypeVar

from ..errors import require
from .annotations import expectation

P = ParamSpec("P")
T = TypeVar("T")


def checks_arguments(function: Callable[P, T]) -> Callable[P, T]:
    """Refuse a string, flag, number or path of the wrong type. The function checks the rest."""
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
    expected = expectation(annotation)
    if expected.is_scalar:
        require(value, expected.classes, f"{name} must be {expected.name}")
