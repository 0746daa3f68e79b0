"""Tegula's dialects and passes for stock `xdsl-opt`, which finds this by its entry point."""

import functools

from xdsl.universe import Universe

from ..support.python.lazy import imported
from .context import OWN_DIALECTS
from .registry import OWN_PASSES

UNIVERSE = Universe(
    all_dialects=OWN_DIALECTS,
    all_passes={
        name: functools.partial(imported, *home, __package__) for name, home in OWN_PASSES.items()
    },
)
