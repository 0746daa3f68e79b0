"""Lets a package offer names without importing their modules until they are used."""

import functools
import importlib
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar

from .collector import rare_collections
from .forking import importing

T = TypeVar("T")


def imported(module: str, name: str, package: str | None) -> Any:
    """What `from module import name` gives, within `package`."""
    with importing(), rare_collections():  # They would take a sixth of importing the compiler.
        found = importlib.import_module(module, package)
        return vars(found).get(name) or importlib.import_module(f"{found.__name__}.{name}")


def lazy_attributes(package: str, names: Mapping[str, Sequence[str]]) -> Callable[[str], Any]:
    """A `__getattr__` for `package`, given the names that it takes from each module."""

    def getter(name: str) -> Any:
        for module, offered in names.items():
            if name in offered:
                return imported(module, name, package)
        raise AttributeError(f"module '{package}' has no attribute '{name}'")

    return getter


@functools.cache
def import_all(package: str) -> list[ModuleType]:
    """Every module of `package`, for one whose modules register what they define."""
    folders = importlib.import_module(package).__path__
    names = (module.name for module in pkgutil.iter_modules(folders))
    return [importlib.import_module(f"{package}.{name}") for name in names]


class _UnlockedProperty(functools.cached_property[T]):
    """Without the lock that Python 3.11 shares among all instances.

    That makes one object wait for another's value, and stays held in a forked child.
    """

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None:
            return self
        return vars(instance).setdefault(self.attrname or "", self.func(instance))


if TYPE_CHECKING:
    from functools import cached_property as cached_property
else:
    cached_property = _UnlockedProperty
