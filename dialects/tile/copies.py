"""Recognises the loop nests that only move data."""

from dataclasses import dataclass

from xdsl.ir import Operation

from .loops import ForOp
from .memory import LoadOp, StoreOp


@dataclass(frozen=True)
class Copy:
    """A perfect nest around one load and the store of its value."""

    loops: tuple[ForOp, ...]
    load: LoadOp
    store: StoreOp


def perfect_nest(outermost: ForOp) -> list[ForOp]:
    loops = [outermost]
    while inner := loops[-1].only_loop:
        loops.append(inner)
    return loops


def as_copy(op: Operation) -> Copy | None:
    if not isinstance(op, ForOp):
        return None
    loops = perfect_nest(op)
    match list(loops[-1].block.ops):
        case [LoadOp() as load, StoreOp(combiner=None) as store] if store.value is load.result:
            return None if load.mask or store.mask else Copy(tuple(loops), load, store)
        case _:
            return None
