"""Finds the buffers of a work-group in which each element belongs to one thread.

Such a buffer can be dealt out to the threads' registers. On each axis an index must be
`high * period + owner + low`, where `owner` depends on the thread alone and is the same in every
access, `low` is below the owners' common factor, and `owner + low` is below the period.
"""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from ...dialects.tile.indexed import variable
from ...dialects.tile.memory import AccessOp
from ...support.devices.gpu import SUBGROUP
from ...support.maths.affine import Affine, Var
from ...support.maths.shapes import ceil_div
from ...support.sizes import is_static
from ...support.tensors.elements import Array
from ..loop.editing import facts_at
from .phases import phase_around
from .subgroups import holder_of


class OwnPart(NamedTuple):
    """The shape of one thread's part, and each access's index into that."""

    shape: list[int]
    indices: list[list[Affine]]


class _OwnAxis(NamedTuple):
    extent: int
    indices: list[Affine]


def thread_of(access: AccessOp) -> Affine | None:
    """The thread that makes an access, unless they all do."""
    if (phase := phase_around(access)) and phase.binding == SUBGROUP:
        return holder_of(access, phase)
    return variable(phase.index) if phase else None


def _inverse(thread: Affine, number: Var) -> dict[Hashable, Affine] | None:
    """The loops in terms of the thread's number, if they are its digits, each up or down."""
    digits: dict[Hashable, Affine] = {}
    for var in thread.variables():
        weight, extent = thread.stride(var.key) or 1, var.extent or 1
        digit = Affine.of(number) // abs(weight) % extent
        digits[var.key] = digit if weight > 0 else extent - 1 - digit
    return None if _values(thread.substitute(digits) - Affine.of(number), number).any() else digits


def own_part(accesses: Sequence[AccessOp], shape: Sequence[int], threads: int) -> OwnPart | None:
    """None if two threads may reach one element."""
    number = Var("thread", threads)
    active = np.zeros(threads, bool)
    indices: list[list[Affine]] = []
    for access in accesses:
        if (thread := thread_of(access)) is None or (renaming := _inverse(thread, number)) is None:
            return None
        indices.append([index.substitute(renaming) for index in access.expressions])
        active |= _satisfying([x.substitute(renaming) for x in facts_at(access)], number)
    owners, axes = list[Array](), list[_OwnAxis]()
    for extent, along in zip(shape, zip(*indices, strict=True), strict=True):
        forms = [_owner_in(index, number) for index in along]
        if any(set(x.variables()) - {number} or not is_static(*x.numbers()) for x in forms):
            return None
        # A fragment's owner may be spelled in several ways, which then differ by a constant.
        values, *others = (_values(form, number) for form in forms)
        if any(np.ptp(other - values) for other in others):
            return None
        shifts = [0, *(int(other[0] - values[0]) for other in others)]
        rests = [x - form + shift for x, form, shift in zip(along, forms, shifts, strict=True)]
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


def _without_owner(
    rests: list[Affine], extent: int, owners: Array, active: Array
) -> _OwnAxis | None:
    if not owners[active].any():
        return _OwnAxis(extent, rests)
    if owners[active].min() < 0:
        return None
    step = math.gcd(*map(int, owners[active]))
    for period in dict.fromkeys(int(x.max()) + step for x in (owners[active], owners)):
        if all((rest % period).is_within(step) for rest in rests):
            indices = [rest // period * step + rest % period for rest in rests]
            return _OwnAxis(ceil_div(extent, period) * step, indices)
    return None
