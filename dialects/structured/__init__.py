"""MLIR's dialects of structured ops and loop nests, with the corrections that xDSL's need."""

import functools
from collections.abc import Callable

from xdsl.ir import Dialect

from ...support.python.lazy import imported

DIALECTS: dict[str, Callable[[], Dialect]] = {
    name: functools.partial(imported, f".{name}", name.upper(), __package__)
    for name in ("affine", "linalg", "tensor")
}
"""The dialects that Tegula reads. Each is loaded when it is first named."""
