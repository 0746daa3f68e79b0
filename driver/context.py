"""The dialects that Tegula reads, xDSL's among them. Each is loaded when it is first named."""

import functools
import importlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from xdsl.context import Context
from xdsl.dialects import get_all_dialects
from xdsl.ir import Dialect, Operation

from ..dialects import structured
from ..dialects.vector.ops import DIALECT_NAMES, dialect_named
from ..passes import plugins
from ..support.errors import TegulaError
from ..support.python.lazy import imported
from .extensions import load_installed

OWN_DIALECTS: dict[str, Callable[[], Dialect]] = {
    "ccuo": lambda: imported("..dialects.ccuo", "dialect", __package__)(),
    "tile": functools.partial(imported, "..dialects.tile", "Tile", __package__),
    "task": functools.partial(imported, "..dialects.task", "Task", __package__),
    "aie": functools.partial(imported, "..dialects.aie", "Aie", __package__),
    "aiex": functools.partial(imported, "..dialects.aie", "Aiex", __package__),
    "stablehlo": functools.partial(imported, "..dialects.stablehlo", "Stablehlo", __package__),
    "chlo": functools.partial(imported, "..dialects.stablehlo", "Chlo", __package__),
    "sdy": functools.partial(imported, "..dialects.stablehlo", "Shardy", __package__),
}

# Tegula cannot do without these. Any other dialect, `gpu` too, gives way to a user's.
_RESERVED = frozenset(["ccuo", "tile", "task", "aie", "aiex", *DIALECT_NAMES]) - {"gpu"}


def _ccuo() -> Any:
    return importlib.import_module("..dialects.ccuo.ops", __package__)


class _Context(Context):
    """Asks for each of ccuo's operators when it is named."""

    def get_optional_op(
        self, name: str, *, dialect_stack: Sequence[str] = ()
    ) -> type[Operation] | None:
        own = _ccuo().op_named(name.removeprefix("ccuo.")) if name.startswith("ccuo.") else None
        return own or super().get_optional_op(name, dialect_stack=dialect_stack)

    @property
    def loaded_ops(self) -> Iterable[type[Operation]]:
        return [*super().loaded_ops, *_ccuo().all_operators().values()]


def new_context(*, allow_unregistered: bool = False) -> Context:
    load_installed()
    context = _Context(allow_unregistered)
    factories = get_all_dialects() | structured.DIALECTS | OWN_DIALECTS
    factories |= {name: functools.partial(dialect_named, name) for name in DIALECT_NAMES}
    factories["ccuo"] = lambda: imported("..dialects.ccuo", "dialect", __package__)(
        with_operators=False
    )
    for name, dialect in plugins.DIALECTS.items():
        if name in _RESERVED:
            raise TegulaError(f"there is already a dialect called '{name}'")
        factories[name] = lambda dialect=dialect: dialect
    for name, factory in factories.items():
        context.register_dialect(name, factory)
    return context
