"""Extents that vary by call, while a function is traced."""

import dataclasses
import math
import re
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from xdsl.dialects import func

from ...passes.plugins import members_of
from ...support.errors import TegulaError
from ...support.ir.assumptions import set_assumptions, specialize
from ...support.ir.locations import describe
from ...support.maths.shapes import ceil_div, common_shape
from ...support.sizes import (
    Size,
    is_static,
    larger,
    names_in,
    require_at_most,
    require_equal,
    smaller,
)
from ...support.sizes.guards import (
    Assumptions,
    Guard,
    SizeCondition,
    assuming,
    current_assumptions,
)
from ...support.sizes.size import size_of
from ...support.sizes.text import parse_size
from ...support.sizes.unification import Unifier
from ...support.tensors.elements import Shape, TensorSpec, is_whole_number
from .frames import users_location

EXTENT = r"(\d+|\?|\[[^\]]*\])x"


def parse_shape(text: str, owner: str) -> Shape:
    """From `?x[2 * n]x8x`. Each `?` gets a name of its own, after `owner` and its axis."""

    def extent(axis: int, written: str) -> int:
        if written == "?":
            return Size.named(f"{owner}_{axis}")
        return int(written) if written.isdecimal() else parse_size(written[1:-1])

    return tuple(extent(*axis) for axis in enumerate(re.findall(EXTENT, text)))


def require_same(a: Shape, b: Shape, message: str) -> None:
    if len(a) != len(b):
        raise TegulaError(message)
    for extents in zip(a, b, strict=True):
        require_equal(*extents, message)


def broadcast_shape(shapes: Sequence[Shape]) -> Shape:
    """A symbolic extent is never stretched: it must equal the others on its axis that are not 1."""
    message = f"the shapes {' and '.join(str(list(x)) for x in shapes)} do not broadcast together"
    first: dict[int, int] = {}

    def agreed(axis: int, extent: int) -> int:
        if extent == 1 or is_static(extent, other := first.setdefault(axis, extent)):
            return extent
        require_equal(other, extent, message)
        return other

    return common_shape([tuple(agreed(*x) for x in enumerate(s, -len(s))) for s in shapes])


def reshaped(old: Shape, given: Any) -> Shape:
    """The shape that NumPy's `reshape` would give, in which a negative extent takes the rest."""
    message, count = f"cannot reshape {old} to {given}", math.prod(old)
    listed: Sequence[Any] = members_of(given.tolist() if isinstance(given, np.ndarray) else given)
    if not all(isinstance(x, Size) or is_whole_number(x) for x in listed):
        raise TegulaError(message)
    extents = [x if isinstance(x, Size) else int(x) for x in listed]
    if unknown := [axis for axis, x in enumerate(extents) if is_static(x) and x < 0]:
        others = math.prod(x for axis, x in enumerate(extents) if axis != unknown[0])
        if len(unknown) > 1 or not others:
            raise TegulaError(message)
        extents[unknown[0]] = count // others
    for extent in extents:
        require_at_most(0, extent, message)
    require_equal(math.prod(extents), count, message)
    return tuple(extents)


def slice_of(start: int | None, stop: int | None, *, step: int, extent: int) -> tuple[int, int]:
    """The first index and the count of a slice, by Python's rules.

    An end is clamped only where that changes a count above 0. So `x[1:]` and `x[:-1]` are alike.
    """
    if step > 0:
        first = 0 if start is None else start if start >= 0 else larger(extent + start, 0)
        end = extent if stop is None else smaller(stop, extent) if stop >= 0 else extent + stop
    else:
        last = extent - 1
        first = last if start is None else smaller(start, last) if start >= 0 else extent + start
        end = -1 if stop is None else stop if stop >= 0 else larger(extent + stop, -1)
    count = larger(ceil_div(end - first, step), 0)
    return first if count else 0, count


class _Unpinned(Assumptions):
    """A lone kernel is never compiled again, so it cannot make a name static as a model does."""

    def assume(self, condition: SizeCondition, message: str = "") -> None:
        if not message and (name := Guard(condition).pinned):
            raise TegulaError(
                f"Python needs a number here, but the size {name} varies by call",
                notes=[
                    "loop with kernel.loop, and give x.shape[0] in place of len(x)",
                    "to compute with a size, combine it with an array or put it in a kernel.buffer",
                ],
            )
        super().assume(condition, message)
        origin = describe(users_location())
        self.guards[-1] = dataclasses.replace(self.guards[-1], origin=origin or "")


@contextmanager
def own_guards() -> Generator[Assumptions | None]:
    """Those of a kernel that is traced alone. In a pass there are none, for the module has them."""
    own = None if current_assumptions() else _Unpinned()
    with assuming(own or current_assumptions()):
        yield own


def keep_guards(kernel: func.FuncOp, guards: Assumptions, specs: Sequence[TensorSpec]) -> None:
    """Names that must be equal become the first of them. Each call checks the other guards."""
    if not guards.guards:
        return
    names = (name for spec in specs for extent in spec.shape for name in sorted(names_in([extent])))
    unifier = Unifier({name: n for n, name in enumerate(dict.fromkeys(names))})
    for condition in (guard.condition for guard in guards.guards):
        if condition.relation == "==":
            unifier.unify(size_of(condition.difference), 0)
    set_assumptions(kernel, guards)
    specialize(kernel, {name: unifier.resolved(size) for name, size in unifier.solved.items()})
