"""Which ops of the vector level touch memory, and where their operands stand."""

from collections.abc import Iterator

from xdsl.ir import Operation, SSAValue

from ...support.ir.ir_types import spec_of

LOADS = ("memref.load", "vector.load", "vector.maskedload", "vector.gather")
STORES = ("memref.store", "vector.store", "vector.maskedstore", "vector.scatter")


def data_position(access: Operation) -> int | None:
    """That of the value which is stored, or which a masked load gives in the other lanes."""
    if access.name in ("memref.load", "vector.load"):
        return None
    return 0 if access.name in ("memref.store", "vector.store") else len(access.operands) - 1


def users_of(buffer: SSAValue) -> Iterator[Operation]:
    """Its own, and those of its views."""
    for use in buffer.uses:
        if use.operation.name == "memref.reinterpret_cast":
            yield from users_of(use.operation.results[0])
        else:
            yield use.operation


def overruns_source(view: Operation) -> bool:
    """Whether a `memref.reinterpret_cast` has more elements, as far as the types say."""
    source, result = spec_of(view.operands[0]), spec_of(view.results[0])
    return source.is_static and result.is_static and result.count > source.count
