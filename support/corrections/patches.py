"""All that Tegula changes in xDSL's own classes. Anything else is corrected in a subclass.

Only Tegula's driver applies these. Stock `xdsl-opt` runs our dialects and passes without them.
"""

# pyright: reportPrivateUsage=false

from collections.abc import Iterator
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, Region, SSAValue
from xdsl.irdl import IRDLOperation
from xdsl.pattern_rewriter import PatternRewriteWalker

from .patterns import watched_rewrite_region
from .printer import to_text

_plain_walk = Operation.walk


def _within(region: Region) -> Iterator[Operation]:
    """One generator for each region, where xDSL has three for each op. The op may be erased."""
    next_block = region._first_block
    while (block := next_block) is not None:
        next_block, next_op = block._next_block, block._first_op
        while (op := next_op) is not None:
            next_op = op._next_op
            yield op
            for inner in op.regions:
                yield from _within(inner)


def _from(op: Operation) -> Iterator[Operation]:
    yield op
    for region in op.regions:
        yield from _within(region)


def _walk(
    self: Operation, *, reverse: bool = False, region_first: bool = False
) -> Iterator[Operation]:
    if reverse or region_first:
        return _plain_walk(self, reverse=reverse, region_first=region_first)
    return _from(self)


def _repr_pretty(self: Operation, printer: Any, is_cycle: bool) -> None:
    from ..ir.highlighting import abridged

    printer.text(abridged(to_text(self)))


def _repr_html(self: Operation) -> str:
    from ..ir.highlighting import html_of

    return html_of(to_text(self))


def patch_xdsl() -> None:
    """Call this on import, before there is any IR: it changes the hashes of ops and values."""
    # For correctness: a user's pass may make its own walker, which must keep origins and must end.
    walker: Any = PatternRewriteWalker
    walker.rewrite_region = watched_rewrite_region
    # For IPython, which would otherwise show a module's fields.
    module: Any = ModuleOp
    module._repr_pretty_, module._repr_html_ = _repr_pretty, _repr_html
    # For speed, with the same meaning.
    Operation.walk = _walk
    by_identity: tuple[Any, ...] = SSAValue, IRDLOperation
    for kind in by_identity:  # As they are already, but without a call to Python.
        kind.__eq__, kind.__hash__ = object.__eq__, object.__hash__
