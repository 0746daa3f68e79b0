"""Tegula's dialects and passes for stock `xdsl-opt`, which finds this by its entry point."""

import functools

from xdsl.universe import Universe

from ..support.lazy import imported
from .context import DIALECTS
from .registry import OWN_PASSES

UNIVERSE = Universe(
    all_dialects=DIALECTS,
    all_passes={
        name: functools.partial(imported, *home, __package__) for name, home in OWN_PASSES.items()
    },
)
