"""Rewrites of `task` programs and of the kernels' interfaces.

The names here are public, and are what such a pass is written with. The modules are not.
"""

from typing import TYPE_CHECKING

from ...support.python.lazy import lazy_attributes

if TYPE_CHECKING:
    from ...dialects.task.aliasing import why_not_in_place
    from ...dialects.task.ops import (
        device_of,
        extent_of,
        is_whole,
        is_writable,
        kernels,
        launches_by_callee,
        programs,
        root_of,
    )
    from ...support.maths.stream_ordering import ByteRange
    from .effects import TaskOrder, conflicts, may_alias, reads_of, writes_of
    from .liveness import Liveness, lifetimes

__all__ = [
    "ByteRange",
    "Liveness",
    "TaskOrder",
    "conflicts",
    "device_of",
    "extent_of",
    "is_whole",
    "is_writable",
    "kernels",
    "launches_by_callee",
    "lifetimes",
    "may_alias",
    "programs",
    "reads_of",
    "root_of",
    "why_not_in_place",
    "writes_of",
]

__getattr__ = lazy_attributes(
    __name__,
    {
        "...dialects.task.aliasing": ["why_not_in_place"],
        "...dialects.task.ops": [
            "device_of",
            "extent_of",
            "is_whole",
            "is_writable",
            "kernels",
            "launches_by_callee",
            "programs",
            "root_of",
        ],
        "...support.maths.stream_ordering": ["ByteRange"],
        ".effects": ["TaskOrder", "conflicts", "may_alias", "reads_of", "writes_of"],
        ".liveness": ["Liveness", "lifetimes"],
    },
)


def __dir__() -> list[str]:
    return __all__
