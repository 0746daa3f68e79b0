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
    1973). The flow through that network is raised along shortest paths until none is left.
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
        path: list[tuple[Hashable, Hashable]] = [(came_from[sink], sink)]
        while (end := path[-1][0]) is not source:
            path.append((came_from[end], end))
        flow = min(room[start][end] for start, end in path)
        for start, end in path:
            room[start][end] -= flow
            room[end][start] += flow
    return {*inside, *(node for nodes, _ in weighted for node in nodes if node in came_from)}


def _search(
    room: defaultdict[Hashable, dict[Hashable, int]], source: Hashable, sink: Hashable
) -> dict[Hashable, Hashable]:
    """Breadth first, until the sink is found: what is reached, and from where."""
    came_from, waiting = {source: source}, deque([source])
    while waiting and sink not in came_from:
        for end, capacity in room[start := waiting.popleft()].items():
            if capacity and end not in came_from:
                came_from[end] = start
                waiting.append(end)
    return came_from
