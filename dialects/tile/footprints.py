"""The box of a buffer that the accesses within a loop reach."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from ...support.ir.ir_types import spec_of
from ...support.maths.affine import Affine
from ...support.sizes import larger, lower_bound
from .dependence import is_defined_in
from .indexing import value_of
from .memory import AccessOp


class IndexSpan(NamedTuple):
    """`extent` indices from `start` on. They may overhang the axis, as a tile's tail does."""

    start: Affine
    """The first index, in terms of the loops around."""
    extent: int
    """The number of indices."""


def is_fixed_in(value: SSAValue, scope: Operation) -> bool:
    """Whether `value` is already there at the start of `scope`'s body."""
    return value.owner is scope.regions[0].block or not is_defined_in(value, scope)


def footprint(accesses: Sequence[AccessOp], scope: Operation) -> list[IndexSpan]:
    """For each axis, the indices that `accesses` may reach in one run of `scope`'s body."""
    indices = zip(*(access.expressions for access in accesses), strict=True)
    shape = spec_of(accesses[0].buffer).shape
    return [_span(axis, extent, scope) for axis, extent in zip(indices, shape, strict=True)]


def _span(indices: Sequence[Affine], extent: int, scope: Operation) -> IndexSpan:
    def fixed_part(index: Affine) -> Affine:
        terms = (Affine({atom: c}) for atom, c in index.terms.items())
        fixed = (t for t in terms if all(is_fixed_in(value_of(v), scope) for v in t.variables()))
        return sum(fixed, Affine())

    base = fixed_part(indices[0])
    if any(fixed_part(index) != base for index in indices):
        return IndexSpan(Affine(), extent)
    below = _greatest([base - index for index in indices])
    above = _greatest([index - base for index in indices])
    if below is None or above is None or lower_bound(below + above + 1 - extent) >= 0:
        return IndexSpan(Affine(), extent)
    return IndexSpan(base - below, larger(below + above + 1, 0))


def _greatest(offsets: Sequence[Affine]) -> int | None:
    bounds = [offset.greatest() for offset in offsets]
    finite = [bound for bound in bounds if not isinstance(bound, float)]
    return functools.reduce(larger, finite) if len(finite) == len(bounds) else None
