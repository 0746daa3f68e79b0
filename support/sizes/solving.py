"""Finds the values of names from those of sizes."""

from collections.abc import Iterable

from .size import Size, evaluated, names_in


def solved(equations: Iterable[tuple[int, int]]) -> dict[str, int]:
    """The names that follow from pairs of a size and its value. Contradictions are not reported."""
    values: dict[str, int] = {}
    waiting = [(size, value) for size, value in equations if isinstance(size, Size)]
    waiting.sort(key=lambda equation: len(str(equation[0])))
    while True:
        known = len(values)
        for size, value in waiting:
            if len(names := names_in([rest := evaluated(size, values)])) == 1:
                (name,) = names
                start = evaluated(rest, {name: 0})
                slope = evaluated(rest, {name: 1}) - start
                if slope and rest == start + slope * Size.named(name):
                    values[name] = (value - start) // slope
        if len(values) == known:
            return values
