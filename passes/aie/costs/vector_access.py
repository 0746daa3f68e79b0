"""The loads, stores and shuffles that one vector access takes, as plain maths.

A core has no gather or scatter. It moves contiguous runs, and shuffles them within registers.
"""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

from ....support.maths.shapes import ceil_div


def _runs(offsets: Sequence[int]) -> Iterator[int]:
    """The lengths of the stretches of consecutive ones."""
    for _, run in itertools.groupby(enumerate(offsets), lambda pair: pair[1] - pair[0]):
        yield len(list(run))


def access_issues(offsets: Sequence[int], lanes_per_vector: int, *, is_store: bool) -> Counter[str]:
    """The instructions, by slot, for an access whose lanes touch the elements at `offsets`."""
    slot, whole = "store" if is_store else "load", ceil_div(len(offsets), lanes_per_vector)
    steps = {after - before for before, after in itertools.pairwise(offsets)}
    if steps <= {1} or steps == {0}:  # A load broadcasts for nothing.
        return Counter({slot: whole})
    touched = sorted(set(offsets))
    pieces = sum(ceil_div(run, lanes_per_vector) for run in _runs(touched))
    spanned = ceil_div(touched[-1] - touched[0] + 1, lanes_per_vector)
    # Shuffles interleave, so they only take apart strides that are powers of two.
    if len(steps) == 1 and abs(min(steps)).bit_count() == 1 and spanned < pieces:
        return Counter({"load": spanned, "move": spanned} | {slot: spanned})
    return Counter({slot: max(pieces, whole), "move": max(pieces, whole)})
