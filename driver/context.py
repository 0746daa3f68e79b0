"""The dialects that Tegula reads. Each is loaded when it is first named."""

import functools
from collections.abc import Callable

from xdsl.context import Context
from xdsl.dialects import get_all_dialects
from xdsl.ir import Dialect

from ..passes import plugins
from ..support.errors import TegulaError
from ..support.lazy import imported
from .extensions import load_installed

_FROM_XDSL = ("builtin", "func", "math", "scf", "affine", "cf", "test")

DIALECTS: dict[str, Callable[[], Dialect]] = {
    "arith": functools.partial(imported, "..dialects.tile.scalars", "ARITH", __package__),
    "memref": functools.partial(imported, "..support.memrefs", "MEMREF", __package__),
    "ccuo": lambda: imported("..dialects.ccuo", "dialect", __package__)(),
    "tile": functools.partial(imported, "..dialects.tile", "Tile", __package__),
    "task": functools.partial(imported, "..dialects.task", "Task", __package__),
    "aie": functools.partial(imported, "..dialects.aie", "Aie", __package__),
    "aiex": functools.partial(imported, "..dialects.aie", "Aiex", __package__),
}


def new_context(*, allow_unregistered: bool = False) -> Context:
    load_installed()
    context, stock = Context(allow_unregistered), get_all_dialects()
    factories = {name: stock[name] for name in _FROM_XDSL} | DIALECTS
    for name, dialect in plugins.DIALECTS.items():
        if name in factories:
            raise TegulaError(f"there is already a dialect called '{name}'")
        factories[name] = lambda dialect=dialect: dialect
    for name, factory in factories.items():
        context.register_dialect(name, factory)
    return context
