"""Data races: the dependences between a bound loop's iterations that no barrier orders."""

from collections.abc import Iterator, Sequence

from xdsl.ir import Operation

from ...support.ir.locations import error_at
from ...support.maths.affine import Affine
from ...support.sizes import lower_bound
from .barrier import BarrierOp, barriers_of
from .dependence import Dependence, at_sink, carried, distance_in
from .loops import ForOp, loops_around
from .masks import effective_conditions


def races(loop: ForOp) -> Iterator[Dependence]:
    """What forbids the iterations to run at once. Without a barrier, all that the loop carries."""
    if not (barriers := barriers_of(loop)):
        yield from carried(loop)
        return
    phases = _Phases(loop, barriers)
    for dependence in carried_despite_masks(loop):
        cases = (dependence.given(*case) for case in phases.overlaps(dependence))
        if race := next(filter(None, cases), None):
            yield race


def carried_despite_masks(loop: ForOp) -> Iterator[Dependence]:
    """Primitives may copy an element unmasked, so only a proof that follows each may use this."""
    for dependence in carried(loop):
        later = (at_sink(each, loop) for each in effective_conditions(dependence.sink))
        if left := dependence.given([], [*effective_conditions(dependence.source), *later]):
            yield left


def require_no_race(loop: ForOp) -> None:
    """A loop that waits at a barrier cannot run in order instead, so a race is an error."""
    if race := next(races(loop), None):
        message = f"the iterations of '{loop.label.data}' race: {race}"
        raise error_at(loop, message, ["no barrier lies between these two accesses"])


class _Phases:
    """A phase is what an iteration of `loop` does from one of its barriers to the next."""

    def __init__(self, loop: ForOp, barriers: Sequence[BarrierOp]) -> None:
        self._loop, self._barriers = loop, barriers
        self._position = {op: number for number, op in enumerate(loop.walk())}

    def overlaps(self, dependence: Dependence) -> Iterator[tuple[list[Affine], list[Affine]]]:
        """Each way for both accesses to be in one phase, as what is then zero and negative.

        They are in the same iteration of all the sequential loops that hold barriers, or one is at
        the end of an iteration of such a loop and the other at the start of a later one.
        """
        source, sink = dependence.source, dependence.sink
        rounds = [
            inner
            for inner in loops_around(source, self._loop)
            if not inner.bind and inner.is_ancestor(sink) and self._barriers_in(inner)
        ]
        distances = [distance_in(inner) for inner in rounds]
        if not self._is_between(source, sink):
            yield distances, []
        for depth, inner in enumerate(rounds):
            for first, second, sign in (source, sink, 1), (sink, source, -1):
                if self._is_after(first, inner) or self._is_before(second, inner):
                    continue
                ahead = distances[depth] * sign
                if inner.conditions or not self._reached(inner):
                    yield distances[:depth], [-ahead]
                else:  # An iteration between the two would have a barrier.
                    yield [*distances[:depth], ahead - 1], []

    def _barriers_in(self, scope: ForOp) -> list[BarrierOp]:
        return [barrier for barrier in self._barriers if scope.is_ancestor(barrier)]

    def _reached(self, scope: ForOp, *running: Operation) -> list[int]:
        """The positions of the barriers that an iteration of `scope` cannot skip if these run."""

        def is_entered(inner: ForOp) -> bool:
            runs = lower_bound(inner.trips) > 0 and not inner.conditions
            is_sure = inner.bind is not None or runs
            return is_sure or any(map(inner.is_ancestor, running))

        return [
            self._position[barrier]
            for barrier in self._barriers_in(scope)
            if all(map(is_entered, loops_around(barrier, scope)))
        ]

    def _is_between(self, one: Operation, other: Operation) -> bool:
        low, high = sorted([self._position[one], self._position[other]])
        return any(low < barrier < high for barrier in self._reached(self._loop, one, other))

    def _is_after(self, op: Operation, scope: ForOp) -> bool:
        return any(barrier > self._position[op] for barrier in self._reached(scope, op))

    def _is_before(self, op: Operation, scope: ForOp) -> bool:
        return any(barrier < self._position[op] for barrier in self._reached(scope, op))
