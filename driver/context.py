"""The dialects that Tegula reads. Each is loaded when it is first named."""

from xdsl.context import Context
from xdsl.dialects import get_all_dialects
from xdsl.ir import Dialect

_FROM_XDSL = ("builtin", "func", "arith", "math", "scf", "memref", "affine", "cf", "test")


def _ccuo() -> Dialect:
    from ..dialects.ccuo import dialect

    return dialect()


def _tile() -> Dialect:
    from ..dialects.tile import Tile

    return Tile


def _task() -> Dialect:
    from ..dialects.task import Task

    return Task


def _aie() -> Dialect:
    from ..dialects.aie import Aie

    return Aie


def _aiex() -> Dialect:
    from ..dialects.aie import Aiex

    return Aiex


DIALECTS = {"ccuo": _ccuo, "tile": _tile, "task": _task, "aie": _aie, "aiex": _aiex}


def new_context() -> Context:
    context, stock = Context(), get_all_dialects()
    for name, factory in ({name: stock[name] for name in _FROM_XDSL} | DIALECTS).items():
        context.register_dialect(name, factory)
    return context
