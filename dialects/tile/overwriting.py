"""Whether what a buffer holds before a kernel runs can make a difference."""

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from ...support.ir.ir_types import spec_of
from ...support.ir.rewriting import ancestors
from ...support.maths.affine import Affine
from ...support.sizes import at_most
from ..vector.accesses import STORES, users_of
from .indexed import variable
from .loops import ForOp, loops_around
from .memory import AccessOp, StoreOp


def is_read(buffer: SSAValue) -> bool:
    """At any stage between `tile` and vector IR. An accumulation reads too."""
    return not all(map(_only_writes, users_of(buffer)))


def _only_writes(op: Operation) -> bool:
    return op.combiner is None if isinstance(op, StoreOp) else op.name in STORES


def is_overwritten(argument: SSAValue) -> bool:
    """Whether it is proved that the kernel writes each element, and does so before reading it."""
    users = {use.operation for use in argument.uses}
    accesses = [op for op in argument.owner.walk() if op in users and isinstance(op, AccessOp)]
    if not accesses or len(accesses) != len(users):
        return False
    first, *later = accesses
    return _fills(first) and all(_follows(access, first) for access in later)


def _fills(access: AccessOp) -> bool:
    """Whether its loops reach every element, as the digits of each index."""
    *scopes, _ = (op for op in ancestors(access) if op.name != "builtin.module")
    loops = loops_around(access)
    if not _only_writes(access) or access.mask or len(loops) != len(scopes):
        return False
    axes = list(zip(access.expressions, spec_of(access.buffer).shape, strict=True))
    inside = [index - extent for index, extent in axes]
    if any(condition not in inside for loop in loops for condition in loop.conditions):
        return False
    digits = [_digits(index, loops) for index, _ in axes]
    if len(used := [loop for own in digits for loop in own]) != len(set(used)):
        return False
    others_run = all(at_most(1, loop.trips) for loop in loops if loop not in used)
    return others_run and all(_counts(*axis, own) for axis, own in zip(axes, digits, strict=True))


def _digits(index: Affine, loops: Sequence[ForOp]) -> list[ForOp]:
    """The loops that it depends on, from the least coefficient up."""
    by_index = {variable(loop.index): loop for loop in loops}
    terms = map(Affine.of, reversed(index.terms))
    return [by_index[term] for term in terms if term in by_index]


def _counts(index: Affine, extent: int, digits: Sequence[ForOp]) -> bool:
    """Whether `index` takes every value below `extent`."""
    number, stride = Affine(), 1
    for loop in digits:
        number, stride = number + variable(loop.index) * stride, stride * loop.trips
    return number == index and at_most(extent, stride)


def _follows(access: AccessOp, store: AccessOp) -> bool:
    """In the loops that they share, `access` may touch only what `store` has just written."""
    shared = [loop for loop in loops_around(store) if loop.is_ancestor(access)]
    pairs = zip(access.expressions, store.expressions, strict=True)
    return _only_writes(access) or all(a == b or not _digits(b, shared) for a, b in pairs)
