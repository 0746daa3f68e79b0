"""Makes two sizes one where a node needs them equal, as `total` and `past + tokens`.

A guard states what that assumes. Arguments keep their declared names, so that a call can check
it, and a slice that takes everything gives a tensor its new type.
"""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeAlias, TypeVar

from ...dialects.ccuo.graph import Tensor
from ...dialects.ccuo.operators.shape import Slice
from ...dialects.ccuo.size_arithmetic import greatest, least
from ...support.maths.shapes import SizeMismatch, size_mismatch
from ...support.sizes import Size, at_most, evaluated, is_static, names_in, typical, upper_bound
from ...support.sizes.guards import (
    DEFAULT_TYPICAL,
    Assumptions,
    Guard,
    SizeCondition,
    ask,
    assuming,
    current_assumptions,
)
from ...support.sizes.polynomial import Factor, Functions
from ...support.sizes.size import polynomial_of, size_of

ResultT = TypeVar("ResultT")
_Inputs: TypeAlias = Sequence[Tensor | None]

_PLAIN: Functions = {"//": lambda a, b: a // (b or 1), "min": least, "max": greatest}
# What is tried, in this order, for names whose default typical value fails a guard.
_OTHER_TYPICALS = (
    *range(DEFAULT_TYPICAL - 1, 1, -1),
    *range(DEFAULT_TYPICAL + 1, 1024),
    *(1 << bits for bits in range(10, 17)),
)


class _Restart(Exception):
    """The nodes so far come out plainer with what is now known."""


class ImportUnifier:
    """`names` are the inputs' own, in order, with default typical values. `given` has others.

    The import may start again until it has thrown away `spare_nodes` converted nodes.
    """

    def __init__(
        self, names: Mapping[str, int], given: Mapping[str, int], spare_nodes: int
    ) -> None:
        self._names, self._given = list(names), given.keys() & names
        self._typical = {**names, **given}
        self._guards: list[Guard] = []
        self._replaced: dict[str, int] = {}
        self._spare_nodes, self._nodes = spare_nodes, 0

    def run(self, convert: Callable[[], ResultT]) -> tuple[ResultT, Assumptions]:
        """What `convert` makes of the whole graph, and what that assumes."""
        while True:
            self._nodes = 0
            with assuming(assumptions := Assumptions(self._typical, self._guards)):
                try:
                    result = convert()
                except _Restart:
                    self._spare_nodes -= self._nodes
                    continue
            self._spare_nodes = -1
            self._fit_typical(assumptions)
            return result, assumptions

    def converted(
        self, convert: Callable[[_Inputs], ResultT], inputs: _Inputs, origin: Callable[[], str]
    ) -> ResultT:
        """Converts a node, again each time that two sizes of its inputs have been made one."""
        self._nodes += 1
        seen: set[frozenset[int]] = set()
        while True:
            if self._guards:
                inputs = [x and _retyped(x, self._plain, origin) for x in inputs]
            try:
                return convert(inputs)
            except SizeMismatch as mismatch:
                if (pair := frozenset(mismatch.sizes)) in seen:
                    raise
                seen.add(pair)
                is_sure = not any(x and x.graph.open_blocks for x in inputs)  # To be run.
                inputs = _replacing(inputs, *self._settle(mismatch, origin(), is_sure), origin)

    def are_equal(self, a: int, b: int) -> bool:
        """For a node that is valid either way. They are, unless a call says otherwise."""
        assumptions = current_assumptions() or Assumptions()
        if (answer := assumptions.decide(equal := _equal(a, b))) is not None:
            return answer
        if names_in([a, b]) <= self._given and typical(a) != typical(b):
            return ask(equal)
        raise size_mismatch(f"the sizes {a} and {b} differ", [a], [b], may_broadcast=True)

    def _plain(self, size: int) -> int:
        if not isinstance(size, Size):
            return size
        return size.polynomial.evaluate(
            lambda name: self._replaced[name] if name in self._replaced else Size.named(name),
            _PLAIN,
        )

    def _settle(self, mismatch: SizeMismatch, origin: str, is_sure: bool) -> tuple[int, int]:
        """Adds a guard under which the node is valid. Gives a size and what stands for it."""
        if (assumptions := current_assumptions()) is None:
            raise mismatch
        a, b = sorted(mismatch.sizes, key=lambda size: (is_static(size), -len(str(size))))
        equal = _equal(self._plain(a), self._plain(b))
        if (are_equal := assumptions.decide(equal)) is True:
            return a, b
        # Typical values that are given are those of a call, which this program is for.
        is_given = names_in([a, b]) <= self._given
        if mismatch.may_broadcast and typical(a) != typical(b):
            for size in (a, b):
                is_one = isinstance(size, Size) and typical(size) == 1
                if is_one and (is_given or upper_bound(size) <= 1):
                    self._learn(assumptions, Guard(_equal(size, 1), origin=origin))
                    return size, 1
        if are_equal is False or (is_given and typical(a) != typical(b)):
            raise mismatch
        for condition, reason in itertools.chain(_unclamped(equal), _renamings(a, b)):
            with assuming(Assumptions(guards=[*assumptions.guards, Guard(condition)])):
                renamed = evaluated(a - b, _solved(condition, self._names))
                fits = not self._plain(renamed)
            if fits and (not is_given or condition.holds(assumptions.typical_of)):
                self._learn(assumptions, Guard(condition, reason if is_sure else "", origin))
                return a, b
        message = mismatch.message if is_sure and not mismatch.may_broadcast else ""
        self._learn(assumptions, Guard(equal, message, origin))
        return a, b

    def _learn(self, assumptions: Assumptions, guard: Guard) -> None:
        assumptions.add(guard)
        if not self._is_about_inputs(guard):
            return
        # It may rest on earlier answers, which a call must therefore still check first.
        kept = (x for x in assumptions.guards if not x.message or x in (*self._guards, guard))
        self._guards = list(filter(self._is_about_inputs, kept))
        self._replaced.update(_solved(guard.condition, self._names))
        self._replaced = {name: self._plain(size) for name, size in self._replaced.items()}
        self._fit_typical(assumptions)
        if self._nodes <= self._spare_nodes:
            raise _Restart

    def _is_about_inputs(self, guard: Guard) -> bool:
        """A size from data has no name yet when the import starts."""
        return guard.condition.difference.names <= set(self._names)

    def _fit_typical(self, assumptions: Assumptions) -> None:
        """Moves those that are only defaults to where the guards hold, if that can be found."""

        def completed(values: Mapping[str, int]) -> dict[str, int]:
            whole = self._typical | dict(values)
            for name in self._replaced.keys() - self._given:
                whole[name] = polynomial_of(self._replaced[name]).evaluate(whole.__getitem__)
            return whole

        def failing(values: Mapping[str, int]) -> Iterator[SizeCondition]:
            conditions = (guard.condition for guard in assumptions.guards)
            own = (each for each in conditions if each.difference.names <= values.keys())
            return (each for each in own if not each.holds(values.__getitem__))

        self._typical = completed({})
        while unmet := list(failing(self._typical)):
            # A batch, whose typical size is small, moves only if nothing else helps.
            free = sorted(unmet[0].difference.names - self._given)
            free.sort(key=self._typical.__getitem__, reverse=True)
            together = {name for each in unmet for name in each.difference.names} - self._given
            tried = (
                completed(dict.fromkeys(names, size))
                for names in (*([name] for name in free), together)
                for size in _OTHER_TYPICALS
            )
            better = next((x for x in tried if all(c in unmet[1:] for c in failing(x))), None)
            if better is None:
                break
            self._typical = better
        assumptions.typical.update(self._typical)


def _equal(a: int, b: int) -> SizeCondition:
    return SizeCondition(polynomial_of(a - b), "==")


def _solved(condition: SizeCondition, names: Sequence[str]) -> dict[str, int]:
    """The last name that it says is equal to a size without that name, with that size."""
    difference = size_of(condition.difference)
    for name in reversed(names if condition.relation == "==" else ()):
        for size in (Size.named(name) - difference, Size.named(name) + difference):
            if name not in names_in([size]) and at_most(0, size):
                return {name: size}
    return {}


def _extremes(factors: Iterator[Factor]) -> Iterator[Factor]:
    for factor in factors:
        if factor.kind in ("min", "max"):
            yield factor
        yield from _extremes(itertools.chain(*(x.factors() for x in factor.operands)))


def _unclamped(equal: SizeCondition) -> Iterator[tuple[SizeCondition, str]]:
    """Conditions that decide a minimum or maximum in it. A table's length comes with a reason."""
    for factor in _extremes(equal.difference.factors()):
        a, b = factor.operands
        is_limit = factor.kind == "min" and b.is_constant and b.constant > 1
        reason = f"an operand is cut from an axis of only {b} elements" if is_limit else ""
        yield SizeCondition(a - b, "<="), reason
        yield SizeCondition(b - a, "<="), ""


def _renamings(a: int, b: int) -> Iterator[tuple[SizeCondition, str]]:
    """That a name in one is a name in the other, as for two images after the same layers."""
    if not any(isinstance(size, Size) and size.name for size in (a, b)):
        for pair in itertools.product(sorted(names_in([a])), sorted(names_in([b]))):
            if pair[0] != pair[1]:
                yield _equal(*map(Size.named, pair)), ""


def _replacing(inputs: _Inputs, old: int, new: int, origin: Callable[[], str]) -> _Inputs:
    """With `new` for each extent that is `old`, or if there is none the other way round."""
    if not any(x and old in x.shape for x in inputs) and not is_static(new):
        old, new = new, old
    return [x and _retyped(x, lambda size: new if size == old else size, origin) for x in inputs]


def _retyped(x: Tensor, change: Callable[[int], int], origin: Callable[[], str]) -> Tensor:
    """`change` must give sizes that are equal to the old ones wherever the guards hold."""
    if (shape := tuple(map(change, x.shape))) == x.shape:
        return x
    assumptions = current_assumptions() or Assumptions()
    for old, new in zip(x.shape, shape, strict=True):
        if not assumptions.decide(equal := _equal(old, new)):  # The slice would require it.
            assumptions.add(Guard(equal, origin=origin()))
    return x.apply(Slice.leading(shape))
