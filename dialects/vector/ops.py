"""The class of each op of vector IR, by its name. A dialect is imported when it is first named."""

import functools

from xdsl.ir import Dialect, Operation

from ...support.python.lazy import imported

_HOMES = {
    "arith": (".arithmetic", "ARITH"),
    "builtin": ("xdsl.dialects.builtin", "Builtin"),
    "cf": ("xdsl.dialects.cf", "Cf"),
    "func": ("xdsl.dialects.func", "Func"),
    "gpu": (".gpu", "GPU_DIALECT"),
    "math": ("xdsl.dialects.math", "Math"),
    "memref": (".memory", "MEMREF"),
    "scf": (".control", "SCF"),
    "vector": (".lanes", "VECTOR"),
}
DIALECT_NAMES = tuple(_HOMES)


def dialect_named(name: str) -> Dialect:
    module, variable = _HOMES[name]
    return imported(module, variable, __package__)


@functools.cache
def op_class(name: str) -> type[Operation]:
    """The class that the parser makes for the op `name`, such as `arith.cmpf`.

    Its `create` fills in `fastmath`, `overflowFlags` and the properties of `memref.prefetch`. It
    does not fill in `operandSegmentSizes`, which `memref.alloca`, `memref.reinterpret_cast` and
    `scf.parallel` have: make those with `build` or with their constructors.
    """
    dialect = dialect_named(name.partition(".")[0])
    return {op.name: op for op in dialect.operations}[name]
