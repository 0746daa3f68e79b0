"""Walks directed acyclic graphs of any depth, in time that is linear in their size."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

Node = TypeVar("Node", bound=Hashable)


def post_order(
    starts: Iterable[Node], successors: Callable[[Node], Iterable[Node]]
) -> Iterator[Node]:
    """Each node that can be reached, once, and after its successors."""
    seen: set[Node] = set()
    path: list[Node] = []
    waiting = [iter(starts)]
    while waiting:
        for node in waiting[-1]:
            if node not in seen:
                seen.add(node)
                path.append(node)
                waiting.append(iter(successors(node)))
                break
        else:
            waiting.pop()
            if path:
                yield path.pop()
