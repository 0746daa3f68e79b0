"""Motifs with subgraphs."""

import numpy as np

from .basics import changed
from .drafts import Unfit

_MOST_VALUES = 150  # Ends the nesting.


def _alike(g, x):
    """A few steps on from x, with its shape."""
    y = x
    for _ in range(g.randint(0, 3)):
        made = g.attempt(y) or [y]
        y = made[0] if made[0].shapes == x.shapes else y
    return g.choice([each for each in g.pool if each.shapes == x.shapes] or [y]) if g.chance(0.2) else y  # fmt: skip


def branch(g, x):
    if len(g.values) > _MOST_VALUES:
        raise Unfit
    starts = [x, *g.choices(g.pool, k=g.randint(0, 2))]
    then, otherwise = (g.subgraph(lambda: [_alike(g, y) for y in starts]) for _ in range(2))
    condition = g.given(np.array(g.chance(0.5)), 0.3)
    return g.If(condition, then_branch=then, else_branch=otherwise, results=len(starts))


def scan(g, x):
    if len(g.values) > _MOST_VALUES:
        raise Unfit

    def iteration(state, row):
        g.pool += [state, row]
        return [changed(g, _alike(g, row)), _alike(g, state)]

    rows = g.Concat(*(g.Unsqueeze(y, [0]) for y in (x, changed(g, x))), axis=0)
    body = g.subgraph(iteration, g.named(x.arrays), g.named(x.arrays))
    return g.Scan(x, rows, body=body, num_scan_inputs=1, results=2)


def loop(g, x):
    if len(g.values) > _MOST_VALUES:
        raise Unfit
    starts, stacks = [x, *g.choices([x, *g.pool], k=g.randint(0, 2))], g.chance(0.3)

    def iteration(_, going, *state):
        g.pool += state
        new = [changed(g, _alike(g, y)) if g.chance(0.6) else y for y in state]
        if len(state) > 1 and state[0].shapes == state[1].shapes and g.chance(0.5):
            new[:2] = new[1::-1]
        return [going, *new, *[_alike(g, state[0])] * stacks]

    counters = map(g.alike_in_all_calls, (0, True))
    body = g.subgraph(iteration, *counters, *(g.named(y.arrays) for y in starts))
    trips = g.constant(g.randint(1, 3)) if stacks else g.given(np.array(g.randint(0, 3)))
    return g.Loop(trips, np.array(True), *starts, body=body, results=len(starts) + stacks)
