"""MLIR's dialects of structured ops and loop nests, with the corrections that xDSL's need."""

from collections.abc import Callable

from xdsl.ir import Dialect

DIALECTS: dict[str, Callable[[], Dialect]] = {}
