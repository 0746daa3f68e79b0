"""Frozen dataclasses that are quick to define.

`dataclass` compiles six methods for each class. For hundreds of operators that would double the
time that a command takes to start, so these share one set of methods.
"""

import dataclasses
from typing import Any, NoReturn, TypeVar, dataclass_transform

T = TypeVar("T")


class Frozen:
    """The base of classes that `frozen` gives their fields."""

    def __init__(self, *positional: Any, **named: Any) -> None:
        kind: Any = type(self)
        fields = dataclasses.fields(kind)
        if len(positional) > len(fields):
            raise TypeError(
                f"{kind.__name__}() takes {len(fields)} arguments, not {len(positional)}"
            )
        values = {field.name: x for field, x in zip(fields, positional, strict=False)}
        for field in fields[len(positional) :]:
            values[field.name] = named.pop(field.name, field.default)
            if values[field.name] is dataclasses.MISSING:
                raise TypeError(f"{kind.__name__}() needs the argument '{field.name}'")
        if named:
            raise TypeError(f"{kind.__name__}() got an unexpected argument '{next(iter(named))}'")
        vars(self).update(values)

    def _values(self) -> dict[str, Any]:
        kind: Any = type(self)
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(kind)}

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Frozen)
            and type(other) is type(self)
            and other._values() == self._values()
        )

    def __hash__(self) -> int:
        return hash((type(self), *self._values().values()))

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in self._values().items())})"
        )

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise dataclasses.FrozenInstanceError(f"cannot assign to field '{name}'")


@dataclass_transform(frozen_default=True)
def frozen(kind: type[T]) -> type[T]:
    """A class that a user has made a frozen dataclass keeps that."""
    is_frozen = getattr(getattr(kind, "__dataclass_params__", None), "frozen", False)
    if is_frozen:
        return dataclasses.dataclass(frozen=True)(kind)
    return dataclasses.dataclass(init=False, repr=False, eq=False)(kind)
