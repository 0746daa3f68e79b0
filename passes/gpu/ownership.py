"""Finds the buffers of a work-group in which each element belongs to one thread.

Such a buffer can be dealt out to the threads' registers. On each axis an index must be
`high * period + owner + low`, where `owner` depends on the thread alone and is the same in every
access, `low` is below the owners' common factor, and `owner + low` is below the period.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...dialects.tile.indexed import variable
from ...dialects.tile.memory import AccessOp
from ...support.maths.affine import Affine, Var
from ...support.maths.shapes import ceil_div
from ...support.sizes import is_static
from ...support.tensors.elements import Array
from ..loop.editing import facts_at
from .phases import phase_around


class OwnPart(NamedTuple):
    """The shape of one thread's part, and each access's index into that."""

    shape: list[int]
    indices: list[list[Affine]]


class _Axis(NamedTuple):
    extent: int
    indices: list[Affine]


def thread_of(access: AccessOp) -> Affine | None:
    """The thread that makes an access, unless they all do."""
    phase = phase_around(access)
    return variable(phase.index) if phase else None


def own_part(accesses: Sequence[AccessOp], shape: Sequence[int], threads: int) -> OwnPart | None:
    """None if two threads may reach one element."""
    number = Var("thread", threads)
    active = np.zeros(threads, bool)
    indices: list[list[Affine]] = []
    for access in accesses:
        if (thread := thread_of(access)) is None:
            return None
        renaming = {var.key: Affine.of(number) for var in thread.variables()}
        indices.append([index.substitute(renaming) for index in access.expressions])
        active |= _satisfying([x.substitute(renaming) for x in facts_at(access)], number)
    owners, axes = list[Array](), list[_Axis]()
    for extent, along in zip(shape, zip(*indices, strict=True), strict=True):
        owner, *others = {_owner_in(index, number) for index in along}
        if others or set(owner.variables()) - {number} or not is_static(*owner.numbers()):
            return None
        values = _values(owner, number)
        rests = [index - owner for index in along]
        if not (axis := _without_owner(rests, extent, values, active)):
            return None
        owners.append(values[active])
        axes.append(axis)
    if len({tuple(row[n] for row in owners) for n in range(active.sum())}) < active.sum():
        return None
    kept = [x for x in axes if x.extent != 1 or any(index != Affine() for index in x.indices)]
    by_access = [[axis.indices[n] for axis in kept] for n in range(len(accesses))]
    return OwnPart([axis.extent for axis in kept], by_access)


def _values(expression: Affine, thread: Var) -> Array:
    """For each thread."""
    numbers = np.arange(thread.extent or 0)
    return np.broadcast_to(expression.evaluate(lambda _: numbers), numbers.shape)


def _satisfying(conditions: Sequence[Affine], thread: Var) -> Array:
    """Which threads meet those of the conditions that depend on nothing else."""
    own = (x for x in conditions if set(x.variables()) == {thread} and is_static(*x.numbers()))
    return np.all([_values(x, thread) < 0 for x in (Affine.of(-1), *own)], axis=0)


def _owner_in(index: Affine, thread: Var) -> Affine:
    return Affine({x: c for x, c in index.terms.items() if Affine.of(x).uses(thread.key)})


def _without_owner(rests: list[Affine], extent: int, owners: Array, active: Array) -> _Axis | None:
    if not owners[active].any():
        return _Axis(extent, rests)
    if owners[active].min() < 0:
        return None
    step = math.gcd(*map(int, owners[active]))
    for period in dict.fromkeys(int(x.max()) + step for x in (owners[active], owners)):
        if all((rest % period).is_within(step) for rest in rests):
            indices = [rest // period * step + rest % period for rest in rests]
            return _Axis(ceil_div(extent, period) * step, indices)
    return None
