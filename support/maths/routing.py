"""Finds trees through a graph whose edges have capacities, as plain maths.

This is negotiated congestion, after McMurchie and Ebeling's PathFinder: every net takes its
cheapest tree, and an edge that is wanted too much gets dearer until some nets go another way.
"""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from heapq import heappop, heappush
from itertools import count
from typing import Generic, NamedTuple, TypeVar

Node = TypeVar("Node", bound=Hashable)

_ROUNDS = 40


class Routing(NamedTuple, Generic[Node]):
    """Each net's edges, and the edges that are still beyond their capacity."""

    trees: list[list[tuple[Node, Node]]]
    overfull: list[tuple[Node, Node]]


def route(
    capacities: Mapping[tuple[Node, Node], int], nets: Sequence[tuple[Node, Sequence[Node]]]
) -> Routing[Node]:
    """A net is a source and its sinks, and uses an edge once however many sinks lie beyond it."""
    leaving: dict[Node, list[tuple[Node, Node]]] = {}
    for edge in capacities:
        leaving.setdefault(edge[0], []).append(edge)
    trees: list[list[tuple[Node, Node]]] = [[] for _ in nets]
    load, history = Counter[tuple[Node, Node]](), Counter[tuple[Node, Node]]()

    def branch(reached: set[Node], sinks: set[Node], pressure: float) -> list[tuple[Node, Node]]:
        """The cheapest way from the tree so far to one more sink."""
        order, seen = count(), set[Node]()
        queue = [(0.0, next(order), node, list[tuple[Node, Node]]()) for node in reached]
        while True:
            cost, _, node, path = heappop(queue)
            if node in sinks:
                return path
            for edge in leaving[node] if node not in seen else ():
                excess = max(load[edge] + 1 - capacities[edge], 0)
                price = (1 + history[edge]) * (1 + pressure * excess)
                heappush(queue, (cost + price, next(order), edge[1], [*path, edge]))
            seen.add(node)

    overfull: list[tuple[Node, Node]] = []
    for iteration in range(_ROUNDS):
        for (source, sinks), tree in zip(nets, trees, strict=True):
            load.subtract(tree)
            tree.clear()
            reached = {source}
            while missing := set(sinks) - reached:
                tree += branch(reached, missing, pressure=1 + iteration)
                reached.update(end for _, end in tree)
            load.update(tree)
        if not (overfull := [edge for edge, most in capacities.items() if load[edge] > most]):
            break
        history.update(overfull)
    return Routing(trees, overfull)
