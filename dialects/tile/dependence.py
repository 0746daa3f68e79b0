"""Which iterations of loops touch the same element, and how far apart they are.

The answers are conservative: two accesses are called independent only if that is proved.
"""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Literal, NamedTuple, TypeAlias

from xdsl.ir import Operation, SSAValue

from ...support.ir.ir_types import spec_of
from ...support.ir.labels import label_of
from ...support.ir.rewriting import ops_in
from ...support.maths.affine import Affine, Var
from ...support.maths.constraints import is_satisfiable, least
from ...support.maths.injectivity import determined
from ...support.python.lazy import cached_property
from ...support.sizes import larger, upper_bound
from .barrier import waiting_around
from .indexed import variable
from .indexing import value_of
from .loops import ForOp, loops_around
from .memory import AccessOp, StoreOp

DependenceDirection: TypeAlias = Literal["<", "=", ">", "*"]
"""How the source's iteration of a loop compares with the sink's; `*` is any way."""


@dataclass(frozen=True, eq=False)
class Dependence:
    """Two accesses, one of them a store, that may reach one element: `source`, and then `sink`."""

    source: AccessOp
    """The access that runs first."""
    sink: AccessOp
    """The access that runs later."""
    _meeting: "_Meeting"

    @cached_property
    def distance(self) -> dict[str, int]:
        """For each loop that was asked about, the sink's iteration less the source's.

        Where there are several such distances, this is the nearest, from the outermost loop in.
        """
        zero, negative, steps = self._meeting
        found: dict[str, int] = {}
        for name, step in steps.items():
            sign = 1 if is_satisfiable(zero, [*negative, -step - 1]) else -1
            found[name] = sign * least(step * sign, zero, [*negative, -step * sign - 1])
            zero = [*zero, step - found[name]]
        return found

    def given(self, zero: Sequence[Affine], negative: Sequence[Affine]) -> "Dependence | None":
        """What is left of it where these are zero and those negative. See `distance_in`.

        :meta private:
        """
        own = self._meeting
        meeting = _Meeting([*own.zero, *zero], [*own.negative, *negative], own.steps)
        if not is_satisfiable(meeting.zero, meeting.negative):
            return None
        return Dependence(self.source, self.sink, meeting)

    @property
    def is_reduction(self) -> bool:
        """Whether both accumulate with the same combiner, so that they commute."""
        a, b = self.source, self.sink
        if not (isinstance(a, StoreOp) and isinstance(b, StoreOp)):
            return False
        return a.combiner is not None and a.combiner == b.combiner

    @property
    def is_exact_reduction(self) -> bool:
        """Whether it is a reduction whose result no order of the updates can change."""
        rounds = isinstance(self.source, StoreOp) and self.source.combiner in ("add", "mul")
        return self.is_reduction and not (rounds and spec_of(self.source.buffer).element.is_float)

    def __str__(self) -> str:
        accesses = self.source, self.sink
        from_data = any(isinstance(x.owner, Operation) for op in accesses for x in op.indices)
        may = "may " if from_data or any(access.mask for access in accesses) else ""
        steps = ", ".join(f"{count} in '{name}'" for name, count in self.distance.items())
        first, second = map(describe_access, accesses)
        second = "a later one" if self.source is self.sink else f"then {second}"
        return f"{first} and {second} {may}reach the same element (distance {steps})"


def describe_access(access: AccessOp) -> str:
    """For a message, as in "the load from %a[i, j + 1]"."""
    index = (e.render(lambda var: value_of(var).name_hint or "?") for e in access.expressions)
    verb = "store to" if isinstance(access, StoreOp) else "load from"
    return f"the {verb} %{label_of(access.buffer) or '?'}[{', '.join(index)}]"


def is_defined_in(value: SSAValue, scope: Operation) -> bool:
    """Whether `scope` or an op in it defines `value`, as a loop does its own index."""
    return scope.is_ancestor(value.owner)


def named_variables(accesses: Sequence[AccessOp], scope: Operation) -> dict[SSAValue, Affine]:
    """A variable, keyed by its name, for each loop between `scope` and one of `accesses`.

    Loops that share a name share a variable, which covers the longest of them.
    """
    loops = [loop for access in accesses for loop in loops_around(access, scope)]
    extents: dict[str, int] = {}
    for loop in loops:
        extents[loop.label.data] = larger(loop.trips, extents.get(loop.label.data, 0))
    return {loop.index: Affine.of(Var(loop.label.data, extents[loop.label.data])) for loop in loops}


def dependences(directions: Mapping[ForOp, DependenceDirection]) -> Iterator[Dependence]:
    """The dependences within a nest's innermost loop that have these directions, outermost first.

    A direction compares the source's iteration with the sink's: `<`, `=`, `>`, or `*` for any.
    Loops around the nest are held still, and loops that are not named may differ in any way. So
    may outer loops that wait at a barrier in a sequential nest, since their iterations go through
    it together. If all directions are `=`, these are the loop-independent dependences.
    """
    if not (outermost := next(iter(directions))).bind:
        directions = {**dict.fromkeys(waiting_around(outermost), "*"), **directions}
    apart = [loop for loop, direction in directions.items() if direction in "<>"]
    if any(upper_bound(loop.trips) <= 1 for loop in apart):
        return
    innermost = list(directions)[-1]
    scope = next((loop for loop, direction in directions.items() if direction != "="), innermost)
    is_one_iteration = all(direction == "=" for direction in directions.values())
    by_buffer: dict[SSAValue, list[AccessOp]] = {}
    for access in ops_in(innermost, AccessOp):
        if not any(is_defined_in(access.buffer, loop) for loop in apart):
            by_buffer.setdefault(access.buffer, []).append(access)
    agreeing = functools.cache(_agreeing)  # Many accesses of a long body are to the same element.
    for accesses in by_buffer.values():
        if not any(isinstance(access, StoreOp) for access in accesses):
            continue
        names = named_variables(accesses, scope.parent_op() or scope)
        reaches = {access: _Reach.of(access) for access in accesses}
        by_name = {access: reach.substitute(names) for access, reach in reaches.items()}
        differing = {var for loop in apart for var in names[loop.index].variables()}
        for source, sink in product(accesses, repeat=2):
            if not (isinstance(source, StoreOp) or isinstance(sink, StoreOp)):
                continue
            if is_one_iteration and not _may_precede(source, sink, accesses, scope):
                continue
            if differing & agreeing(by_name[source], by_name[sink], scope):
                continue
            meeting = _meeting(reaches[source], reaches[sink], directions, scope)
            if is_satisfiable(meeting.zero, meeting.negative):
                yield Dependence(source, sink, meeting)


def _may_precede(first: AccessOp, second: AccessOp, order: list[AccessOp], scope: ForOp) -> bool:
    """Within one iteration of `scope`. An inner loop around both runs them in either order."""
    is_repeated = any(loop.is_ancestor(second) for loop in loops_around(first, scope))
    return is_repeated or order.index(first) < order.index(second)


def carried(loop: ForOp) -> Iterator[Dependence]:
    """The dependences between different iterations of `loop`, within one run of it.

    They include those that cross a barrier.
    """
    return dependences({loop: "<"})


def is_parallel(loop: ForOp) -> bool:
    """Whether the loop is proved to carry no dependence."""
    return next(carried(loop), None) is None


class _Reach(NamedTuple):
    """An access's indices followed by its position, and the conditions that it runs under."""

    indices: tuple[Affine, ...]
    conditions: tuple[Affine, ...]

    @staticmethod
    def of(access: AccessOp) -> "_Reach":
        conditions = [condition for loop in loops_around(access) for condition in loop.conditions]
        return _Reach((*access.expressions, access.position), tuple(conditions))

    def substitute(self, values: Mapping[SSAValue, Affine]) -> "_Reach":
        return _Reach(*(tuple(each.substitute(values) for each in part) for part in self))


def _agreeing(first: _Reach, second: _Reach, scope: ForOp) -> set[Var]:
    """Loops, by name, whose iterations must be equal where two accesses meet.

    This settles most questions quickly, and sees through reshapes better than elimination does.
    """
    common = [a for a, b in zip(first.indices, second.indices, strict=True) if a == b]
    values = (var for e in common for var in e.variables() if isinstance(var.key, SSAValue))
    fixed = [var for var in values if not is_defined_in(value_of(var), scope)]
    return determined(common, fixed, _shared_conditions(first.conditions, second.conditions))


def _shared_conditions(first: Sequence[Affine], second: Sequence[Affine]) -> list[Affine]:
    """Those that hold for both. A peeled tail's bound holds in the whole tiles too, unstated."""
    shared = [each for each in first if each in second]
    for own, others in (first, second), (second, first):
        shared += [each for each in own if each not in others and each.maximum(others) < 0]
    return shared


class _Meeting(NamedTuple):
    """What holds when two accesses reach one element, and their distance in each loop."""

    zero: list[Affine]
    negative: list[Affine]
    steps: dict[str, Affine]


def _at_sink(var: Var) -> Affine:
    return Affine.of(Var((var.key,), var.extent))


def distance_in(loop: ForOp) -> Affine:
    """The sink's iteration of `loop` less the source's, in a dependence's unknowns."""
    return _at_sink(Var(loop.index, loop.trips)) - variable(loop.index)


def at_sink(expression: Affine, scope: ForOp) -> Affine:
    """An expression of the sink, in the unknowns of a dependence that `scope` carries."""
    own = (var for var in expression.variables() if is_defined_in(value_of(var), scope))
    return expression.substitute({var.key: _at_sink(var) for var in own})


def _meeting(
    source: _Reach, sink: _Reach, directions: Mapping[ForOp, DependenceDirection], scope: ForOp
) -> _Meeting:
    later = functools.partial(at_sink, scope=scope)
    zero = [a - later(b) for a, b in zip(source.indices[:-1], sink.indices, strict=False)]
    negative = [*source.conditions, *map(later, sink.conditions)]
    steps: dict[str, Affine] = {}
    for loop, direction in directions.items():
        step = steps[loop.label.data] = later(variable(loop.index)) - variable(loop.index)
        if direction == "=":
            zero.append(step)
        elif direction != "*":
            negative.append(-step if direction == "<" else step)
    return _Meeting(zero, negative, steps)
