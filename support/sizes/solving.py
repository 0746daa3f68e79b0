"""Finds the values of names from those of sizes."""

import functools
from collections.abc import Iterable, Mapping

from .polynomial import Polynomial
from .size import Size

_SIZES_KEPT = 1024


@functools.lru_cache(_SIZES_KEPT)
def _as_line(size: Polynomial, name: str) -> tuple[Polynomial, Polynomial] | None:
    """The slope and the start, if neither has the name."""
    slope, start = divmod(size, Polynomial.named(name))
    return None if name in slope.names | start.names else (slope, start)


def solved(
    equations: Iterable[tuple[int, int]], known: Mapping[str, int] | None = None
) -> dict[str, int]:
    """The names that follow from pairs of a size and its value. Contradictions are not reported."""
    values = dict(known or {})
    waiting = [(size.polynomial, value) for size, value in equations if isinstance(size, Size)]
    waiting.sort(key=lambda equation: len(equation[0].text))
    while True:
        count = len(values)
        for size, value in waiting:
            unknown = size.names.difference(values)
            if len(unknown) == 1 and (line := _as_line(size, name := min(unknown))):
                slope, start = (part.evaluate(values.__getitem__) for part in line)
                if slope:
                    values[name] = (value - start) // slope
        if len(values) == count:
            return values
