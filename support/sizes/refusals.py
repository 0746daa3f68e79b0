"""The error for sizes that fail a requirement: in numbers, and with sizes that would do."""

import bisect
import re
from collections.abc import Mapping, Sequence

from ..errors import TegulaError
from .evaluation import evaluator
from .guards import Guard, NeedsAnotherProgram, SizeCondition
from .polynomial import Polynomial
from .size import evaluated, size_of
from .text import parse_sizes

_READABLE = 32  # Characters of a condition.
_TRIED_IN_ORDER = 1024  # Values. Beyond those, a condition is taken to change its answer only once.
_FARTHEST = 1 << 40
_MOST_MOVES = 64  # Conditions that no value meets together would pass it on for ever.


def refusal(guard: Guard, guards: Sequence[Guard], sizes: Mapping[str, int]) -> TegulaError:
    """`guard` is the first of a program's `guards` that `sizes` fail."""
    if not guard.message:
        return NeedsAnotherProgram(guard, sizes)
    names = sorted(guard.condition.difference.names)
    known = [x.condition for x in guards if x.condition.difference.names <= sizes.keys()]
    notes: list[str] = []
    for name in names:
        own = [condition for condition in known if name in condition.difference.names]
        found = (_nearest(own, sizes, name, direction) for direction in (-1, 1))
        if values := [str(value) for value in found if value is not None]:
            notes.append(f"the nearest {name} that would do is {' or '.join(values)}")
    rule = _in_numbers(guard.message, sizes)
    if notes and len(str(guard.condition)) > _READABLE:
        given = ", ".join(f"{name} is {sizes[name]}" for name in names)
        return TegulaError(f"{rule}, when {given}", guard.origin or None, notes)
    failure = Guard(guard.condition, rule, guard.origin).failure(sizes)
    return TegulaError(failure.message, failure.place, notes)


def _nearest(
    conditions: Sequence[SizeCondition], sizes: Mapping[str, int], name: str, direction: int
) -> int | None:
    """The first value in that direction which meets them all, with the other names as they are."""
    trial = dict(sizes)
    for _ in range(_MOST_MOVES):
        unmet = next((x for x in conditions if not x.holds(trial.__getitem__)), None)
        if unmet is None:
            return trial[name]
        if (value := _next_change(unmet, trial, name, direction)) is None:
            break
        trial[name] = value
    return None


def _next_change(
    unmet: SizeCondition, sizes: Mapping[str, int], name: str, direction: int
) -> int | None:
    """The first value at which its difference has another sign, so that it may hold."""
    evaluate = evaluator([size_of(unmet.difference)])
    (start,) = evaluate(sizes)

    def has_changed(value: int) -> bool:
        (difference,) = evaluate({**sizes, name: value})
        return difference * start <= 0 and difference != start

    values = range(sizes[name], _FARTHEST if direction > 0 else -1, direction)
    near, far = values[:_TRIED_IN_ORDER], values[_TRIED_IN_ORDER:]
    if (value := next(filter(has_changed, near), None)) is not None:
        return value
    position = bisect.bisect_left(far, True, key=has_changed)
    return far[position] if position < len(far) else None


def _in_numbers(message: str, sizes: Mapping[str, int]) -> str:
    """With the values of its formulas and types. A name alone stays, since it may be a word.

    A file holds a message only as text, so the formulas must be found in that.
    """
    names = "".join(f"{re.escape(Polynomial.named(name).text)}|" for name in sizes)
    operand = rf"(?:-|\(|min\(|max\()*(?:{names}\d+)(?!\w)\)*"
    further = rf"(?:(?: [-+*] | // |, ){operand})"

    def values(match: re.Match[str]) -> str:
        try:
            found = parse_sizes(match["extent"] or match[0])
        except TegulaError:
            return match[0]
        if not match["extent"] and not re.search(r" [-+*/]|\(", match[0]):
            return match[0]
        return ", ".join(str(evaluated(size, sizes)) for size in found)

    pattern = rf"\[(?P<extent>{operand}{further}*)\](?=x)|(?<![\w'.]){operand}{further}+"
    return re.sub(pattern, values, message)
