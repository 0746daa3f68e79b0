"""Loops, barriers and masks."""

import functools
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Generic, TypeVar, cast

from xdsl.rewriter import Rewriter

from ...dialects.tile import dsl
from ...dialects.tile.dsl import Index, Scalar
from ...dialects.tile.loops import ForOp
from ...support.errors import TegulaError, require, unknown
from ...support.ir.locations import error_at
from ...support.ir.rewriting import are_equivalent
from ...support.maths.affine import Affine
from ...support.maths.shapes import ceil_div
from ...support.sizes import is_static, larger, smaller
from ...support.tensors.elements import BOOL, I64
from . import frames
from .arrays import AffineIndex, Array
from .elementwise import as_affine, as_array, astype
from .python_state import Snapshot
from .storing import checked_name, checked_shape
from .trace_state import BodyScope, is_proved, loop_conditions, open_loops, state

Item = TypeVar("Item")
_ACCUMULATE = "to accumulate, update a kernel.buffer in place, with +="
_CHOOSE = "only stores are conditional; choose between values with np.where"


def loop(name: str, *bounds: int | Array, within: int | None = None) -> Iterable[Array]:
    """A named loop with the bounds of `range`. The start and the stop may come from outer loops.

    They may also be data, if the loop is said to stay `within` the first so many numbers.
    """
    require(name, str, 'a loop takes its name first, as in loop("i", 8); that must be text')
    if within is not None:
        return _loop_within(name, bounds, *checked_shape([within]))
    limits = [limit for bound in bounds if (limit := as_affine(bound)) is not None]
    if len(limits) != len(bounds) or len(bounds) not in (1, 2, 3):
        raise TegulaError("a loop takes 1 to 3 whole numbers or indices; data needs within=")
    start, stop = (Affine(), limits[0]) if len(limits) == 1 else limits[:2]
    step = limits[2] if len(limits) == 3 else Affine.of(1)
    if step.terms or not step.constant or not is_static(step.constant):
        raise TegulaError("a loop's step must be a constant other than 0")
    length, stride = (stop - start) * (1 if step.constant > 0 else -1), abs(step.constant)

    def begin(index: Index) -> Array:
        _set_conditions([index[0] * stride - length] if length.terms else [])
        return AffineIndex(start + index[0] * step.constant)

    extent = larger(ceil_div(cast(int, length.greatest()), stride), 0)
    return _Nest({name: extent}, begin, length)


def _loop_within(name: str, bounds: Sequence[int | Array], extent: int) -> Iterable[Array]:
    current = state()
    if len(bounds) not in (1, 2) or not all(
        as_array(x).element.is_integer and not as_array(x).shape for x in bounds
    ):
        raise TegulaError(
            "a loop within a range takes a stop, or a start and a stop: single integers"
        )
    given = bounds if len(bounds) == 2 else (0, *bounds)
    numbers = list(map(_as_i64, given))
    is_entered = numbers[0] < numbers[1]

    def limit(side: int, if_empty: int) -> Affine:
        """As with `range`, the bounds of a loop that has no iteration may be anything."""
        if (index := as_affine(given[side])) is not None and is_proved(index, extent + 1):
            return index
        number = is_entered.select(numbers[side], if_empty)
        return current.as_index(number, extent + 1, nonnegative=True)

    start, stop = limit(0, extent), limit(1, 0)

    def begin(index: Index) -> Array:
        _set_conditions([start - index[0] - 1, index[0] - stop])
        return AffineIndex(index[0])

    return _Nest({name: extent}, begin, stop - start)


def _as_i64(bound: int | Array) -> Scalar:
    number = as_array(bound).at(())
    is_wider = number.element.limits[1] > I64.limits[1]
    return (number.combine("min", I64.limits[1]) if is_wider else number).to(I64)


def _set_conditions(conditions: Sequence[Affine]) -> None:
    op = dsl.current_block().parent_op()
    assert isinstance(op, ForOp)
    op.set_expressions(conditions)


def grid(**extents: int) -> Iterable[tuple[Array, ...]]:
    """Nested loops, outermost first: `for i, j in grid(i=4, j=8)`."""
    if not extents:
        raise TegulaError("a grid needs a name and an extent for each loop, as in grid(i=4, j=8)")
    shape = checked_shape(list(extents.values()))
    loops = dict(zip(extents, shape, strict=True))
    shortest = Affine.of(functools.reduce(smaller, shape))
    return _Nest(loops, lambda index: tuple(map(AffineIndex, index)), shortest)


class _Nest(Generic[Item]):
    """Loops for a `for` statement. `begin` starts their body, and gives the statement its item.

    The body runs if `length` is positive.

    It is traced twice. If the second time gives the same ops and leaves the Python program in the
    same state as the first, then so would every further iteration.
    """

    def __init__(
        self, extents: dict[str, int], begin: Callable[[Index], Item], length: Affine
    ) -> None:
        self._scope = state().scope
        self._names = [checked_name(name, "a loop") for name in extents]
        self._extents, self._begin = list(extents.values()), begin
        self._may_be_empty = length.minimum(loop_conditions()) <= 0

    def __iter__(self) -> Iterator[Item]:
        self._scope.require_open()
        if taken := [name for name in self._names if name in open_loops()]:
            raise TegulaError(f"there is already a loop '{taken[0]}' around this one")
        self._require_for_statement(frames.is_starting_a_loop())
        return self._iterations()

    def _iterations(self) -> Iterator[Item]:
        current, block, name = state(), dsl.current_block(), self._names[-1]
        names_before, before = set(current.names), Snapshot()
        yield from self._iteration()
        first, after = block.last_op, Snapshot()
        assert first is not None
        # In an outer loop's second trace, this saves time that would double with each level.
        if not current.is_repeating or after.changed_since(before):
            was_repeating, current.is_repeating = current.is_repeating, True
            current.names = names_before
            yield from self._iteration()
            current.is_repeating, second = was_repeating, block.last_op
            assert second is not None
            variable = Snapshot().changed_since(after)
            if variable or not are_equivalent(first, second):
                what = "a Python variable" + (f", '{variable}'," if variable else "")
                message = f"the loop '{name}' carries {what} from one iteration to the next"
                raise error_at(first, message, [_ACCUMULATE])
            Rewriter.erase_op(second)
        if self._may_be_empty and (variable := after.escaping_since(before)):
            message = f"the loop '{name}' changes the Python variable '{variable}'"
            notes = ["keep the value in a kernel.buffer"]
            raise error_at(first, f"{message}, but may have no iteration", notes)

    def _iteration(self) -> Iterator[Item]:
        with state().entering(BodyScope("the iteration that made it", _ACCUMULATE)):
            for index in dsl.grid(self._names, self._extents):
                yield self._begin(index)
                self._require_for_statement(frames.is_in_for_statement())

    def _require_for_statement(self, is_in_one: bool) -> None:
        """Anything else may keep a count or a list where no snapshot sees it."""
        if not is_in_one:
            raise TegulaError(
                f"the loop '{self._names[-1]}' must stand directly in a for statement",
                notes=["a comprehension, zip, enumerate or sum needs Python's range"],
            )


def barrier(*loops: str) -> None:
    """All iterations of these loops get here before any goes on. It binds them to `threads`."""
    if state().mask is not None:
        raise TegulaError("a barrier cannot be in a kernel.when: every iteration must reach it")
    if not loops:
        raise TegulaError('a barrier takes the loops that wait at it, as in barrier("i")')
    for name in loops:
        require(name, str, "a barrier takes the names of loops")
        if name not in open_loops():
            raise unknown("open loop", name, open_loops())
    dsl.barrier(dict.fromkeys(loops, "threads"))


@contextmanager
def when(condition: Any) -> Generator[None]:
    """Within it, elements are stored, and must be in range, only where `condition` holds."""
    if (mask := astype(condition, BOOL)).shape:
        raise TegulaError(f"kernel.when takes one condition, not {mask.shape}; use np.where")
    entries = frames.offsets()
    before, scope = Snapshot(), BodyScope("the kernel.when that it was made in", _CHOOSE)
    with state().masking(mask.at(())), state().entering(scope):
        yield
    if frames.is_jumping_out_of_with(entries):
        raise TegulaError(
            "a return, break or continue leaves this kernel.when, whatever the condition is",
            notes=["put what it skips under the opposite condition"],
        )
    if variable := Snapshot().escaping_since(before):
        message = f"this kernel.when changes the Python variable '{variable}'"
        raise TegulaError(f"{message}, whatever the condition is", notes=[_CHOOSE])
