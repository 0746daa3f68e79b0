"""Gives nodes one of two sides so that the groups which end up on both weigh the least."""

from collections import defaultdict, deque
from collections.abc import Collection, Hashable, Iterable
from typing import TypeVar

Node = TypeVar("Node", bound=Hashable)


def least_cut(
    groups: Iterable[tuple[Collection[Node], int]],
    inside: Collection[Node],
    outside: Collection[Node],
) -> set[Node]:
    """The smallest set that holds all of `inside` and none of `outside`, of those with a least cut.

    A group becomes one edge of its weight, which all its nodes enter and leave freely (Lawler,
    1973). The flow through that network is raised along shortest paths until none is left. One
    search serves all the paths that it finds, since a deep network has many that are short.
    """
    source, sink, weighted = object(), object(), list(groups)
    unlimited = 1 + sum(weight for _, weight in weighted)
    room: defaultdict[Hashable, dict[Hashable, int]] = defaultdict(dict)

    def connect(start: Hashable, end: Hashable, capacity: int) -> None:
        room[start][end] = capacity
        room[end].setdefault(start, 0)

    for nodes, weight in weighted:
        connect(entry := object(), exit := object(), weight)
        for node in nodes:
            own = source if node in inside else sink if node in outside else node
            connect(own, entry, unlimited)
            connect(exit, own, unlimited)
    while sink in (came_from := _search(room, source, sink)):
        for last in (node for node in came_from if sink in room[node]):
            path: list[tuple[Hashable, Hashable]] = [(last, sink)]
            while (start := path[-1][0]) is not source and room[start][path[-1][1]]:
                path.append((came_from[start], start))
            flow = min(room[start][end] for start, end in path)
            for start, end in path:
                room[start][end] -= flow
                room[end][start] += flow
    return {*inside, *(node for nodes, _ in weighted for node in nodes if node in came_from)}


def _search(
    room: defaultdict[Hashable, dict[Hashable, int]], source: Hashable, sink: Hashable
) -> dict[Hashable, Hashable]:
    """Breadth first, and not through the sink: what is reached, and from where."""
    came_from, waiting = {source: source}, deque([source])
    while waiting:
        for end, capacity in room[start := waiting.popleft()].items():
            if capacity and end not in came_from:
                came_from[end] = start
                if end is not sink:
                    waiting.append(end)
    return came_from
