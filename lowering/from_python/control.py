"""Loops and masks."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from xdsl.rewriter import Rewriter

from ...dialects.tile import dsl
from ...dialects.tile.loops import ForOp
from ...support.affine import Affine
from ...support.elements import BOOL
from ...support.errors import TegulaError, require
from ...support.locations import error_at
from ...support.shapes import ceil_div
from .arrays import Array, Position
from .elementwise import as_affine, as_array, astype
from .state import open_loops, state, users_numbers
from .storing import checked_name, checked_shape


def loop(name: str, *bounds: int | Array, within: int | None = None) -> Iterator[Array]:
    """A named loop with the bounds of `range`. The start and the stop may come from outer loops.

    They may also be data, if the loop is said to stay `within` the first so many numbers.
    """
    require(name, str, 'a loop takes its name first, as in loop("i", 8); that must be text')
    if within is not None:
        yield from _loop_within(name, bounds, *checked_shape(within))
        return
    limits = [limit for bound in bounds if (limit := as_affine(bound)) is not None]
    if len(limits) != len(bounds) or len(bounds) not in (1, 2, 3):
        raise TegulaError("a loop takes 1 to 3 whole numbers or indices; data needs within=")
    start, stop, step = [*[Affine()] * (len(limits) == 1), *limits, Affine.of(1)][:3]
    if step.terms or not step.constant:
        raise TegulaError("a loop's step must be a constant other than 0")
    length, stride = (stop - start) * (1 if step.constant > 0 else -1), abs(step.constant)
    for (turn,) in _nest([name], [max(ceil_div(int(length.maximum()), stride), 0)]):
        op = dsl.current_block().parent_op()
        assert isinstance(op, ForOp)
        op.set_expressions([turn * stride - length] if length.terms else [])
        yield Position(start + turn * step.constant)


def _loop_within(name: str, bounds: Sequence[int | Array], extent: int) -> Iterator[Array]:
    if len(bounds) not in (1, 2) or not all(
        as_array(x).element.is_integer and not as_array(x).shape for x in bounds
    ):
        raise TegulaError(
            "a loop within a range takes a stop, or a start and a stop: single integers"
        )
    limits = [
        as_affine(x) or state().as_index(as_array(x).at(()), extent + 1) for x in (0, *bounds)
    ]
    for (index,) in _nest([name], [extent]):
        op = dsl.current_block().parent_op()
        assert isinstance(op, ForOp)
        op.set_expressions([limits[-2] - index - 1, index - limits[-1]])
        yield Position(index)


def grid(**extents: int) -> Iterator[tuple[Array, ...]]:
    """Nested loops, outermost first: `for i, j in grid(i=4, j=8)`."""
    if not extents:
        raise TegulaError("a grid needs a name and an extent for each loop, as in grid(i=4, j=8)")
    for index in _nest(list(extents), checked_shape(list(extents.values()))):
        yield tuple(map(Position, index))


def _nest(names: Sequence[str], extents: Sequence[int]) -> Iterator[dsl.Index]:
    """The body runs twice. If it then does something else, it keeps state in a Python variable."""
    current, block = state(), dsl.current_block()
    for name in names:
        if checked_name(name, "a loop") in open_loops():
            raise TegulaError(f"there is already a loop '{name}' around this one")
    names_before = set(current.names)
    yield from dsl.grid(names, extents)
    if current.is_repeating:
        return
    first, current.names, current.is_repeating = block.last_op, names_before, True
    numbers = users_numbers()
    yield from dsl.grid(names, extents)
    current.is_repeating, second = False, block.last_op
    assert first is not None and second is not None
    if numbers != users_numbers() or not first.is_structurally_equivalent(second, {block: block}):
        raise error_at(
            first,
            f"the loop '{names[-1]}' carries a Python variable from one iteration to the next",
            ["to accumulate, update a kernel.buffer in place, with +="],
        )
    Rewriter.erase_op(second)


@contextmanager
def when(condition: Any) -> Generator[None]:
    """Within it, elements are stored, and must be in range, only where `condition` holds."""
    if (mask := astype(condition, BOOL)).shape:
        raise TegulaError(f"kernel.when takes one condition, not {mask.shape}; use np.where")
    with state().masking(mask.at(())):
        yield
