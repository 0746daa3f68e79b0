"""Faster forms of the methods of xDSL that a compile calls most. They mean just the same."""

from collections.abc import Iterator
from typing import Any

from xdsl.ir import Block, Operation, SSAValue
from xdsl.irdl import IRDLOperation

_plain_walk = Operation.walk


def _within(block: Block) -> Iterator[Operation]:
    """One generator for each block, where xDSL has three for each op. The op may be erased."""
    following = block.first_op
    while (op := following) is not None:
        following = op.next_op
        yield op
        for region in op.regions:
            for inner in region.blocks:
                yield from _within(inner)


def _from(op: Operation) -> Iterator[Operation]:
    yield op
    for region in op.regions:
        for block in region.blocks:
            yield from _within(block)


def _walk(
    self: Operation, *, reverse: bool = False, region_first: bool = False
) -> Iterator[Operation]:
    if reverse or region_first:
        return _plain_walk(self, reverse=reverse, region_first=region_first)
    return _from(self)


Operation.walk = _walk

_BY_IDENTITY: tuple[Any, ...] = SSAValue, IRDLOperation
for _kind in _BY_IDENTITY:  # As they are already, but without a call to Python.
    _kind.__eq__, _kind.__hash__ = object.__eq__, object.__hash__
