"""Which point of a space to try next, as plain maths."""

import math
import random
from collections.abc import Container, Iterator, Mapping, Sequence

from ...passes.loop.tuning.tunables import Point

_EXPLORING = 3  # One step in this many goes anywhere, to get out of a local optimum.
_GOOD_POINTS = 4


def next_point(
    sizes: Sequence[int], scores: Mapping[Point, float], taken: Container[Point], step: int
) -> Point | None:
    """The defaults, then mostly one change to a good point. None once all are `taken`."""
    rng = random.Random(step)
    best = sorted(scores, key=lambda point: -scores[point])[:_GOOD_POINTS]
    nearby = [] if step % _EXPLORING == 0 else [_neighbours(point, sizes, rng) for point in best]
    sources = [iter([(0,) * len(sizes)]), *nearby, _everywhere(sizes, rng)]
    return next((point for source in sources for point in source if point not in taken), None)


def _neighbours(point: Point, sizes: Sequence[int], rng: random.Random) -> Iterator[Point]:
    changes = [(axis, value) for axis, size in enumerate(sizes) for value in range(size)]
    rng.shuffle(changes)
    return ((*point[:axis], value, *point[axis + 1 :]) for axis, value in changes)


def _everywhere(sizes: Sequence[int], rng: random.Random) -> Iterator[Point]:
    """Every point, from a random one on, without listing them."""
    total = math.prod(sizes)
    start = rng.randrange(total)
    for number in range(start, start + total):
        yield tuple(number // math.prod(sizes[:axis]) % size for axis, size in enumerate(sizes))


def influence(scores: Mapping[Point, float], axis: int) -> float:
    """How far the best scores for the values of one parameter are apart."""
    best: dict[int, float] = {}
    for point, score in scores.items():
        best[point[axis]] = max(score, best.get(point[axis], score))
    return max(best.values(), default=0) - min(best.values(), default=0)
