"""The sizes at which padding is tried."""

import bisect
import random
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from xdsl.dialects import func

from .graphs import BUDGET, Graphs, comparing_work, reading_work

DRAWS = 3  # Of inputs, at each size but the smallest, where all the hard ones are tried.


def least_size(graphs: Graphs, dims: Mapping[str, int], name: str) -> int:
    """The least above 0 that the model takes, as a window or an exported range decides."""
    if graphs.takes({**dims, name: 1}):
        return 1
    return bisect.bisect(range(dims[name]), False, 1, key=lambda n: graphs.takes({**dims, name: n}))


def sizes_to_try(
    largest: func.FuncOp, buckets: Sequence[int], least: int
) -> Iterator[tuple[int, int, int]]:
    """True sizes, each with its bucket and a number of draws, which is 0 for the shapes alone.

    A small model is tried at every size, and a large one at a seeded sample. That always has both
    ends of each bucket's range.
    """
    reading, running = reading_work(largest), DRAWS * comparing_work(largest)
    everything = range(least, buckets[-1])
    sample = random.Random(0).sample(everything, min(BUDGET // reading, len(everything)))
    ranges = [range(max(below + 1, least), size) for below, size in pairwise([0, *buckets])]
    draws = dict.fromkeys([*sample, *(sizes[-1] for sizes in ranges if sizes)], 0)
    draws |= {sizes[0]: 1 for sizes in ranges if sizes}
    affordable = BUDGET // running
    draws |= dict.fromkeys([*everything[: affordable // 4], *sample[:affordable]], DRAWS)
    for size in sorted(draws.keys() - set(buckets)):
        yield size, buckets[bisect.bisect(buckets, size)], draws[size]
