"""Finds the nests of attention's kernels by the axes that they run along."""

from collections.abc import Iterator
from typing import NamedTuple

from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue

from ...dialects.task.ops import ANCHOR
from ...dialects.tile.blocks import BLOCKS_OF, OVER
from ...dialects.tile.dependence import is_defined_in
from ...dialects.tile.loops import ForOp, loops_around
from ...dialects.tile.memory import LoadOp, StoreOp
from ...support.ir.records import get_text
from ...support.ir.rewriting import ops_in
from .editing import is_plain

OPERATORS = "attention", "flash_attention"

_AXES = {"queries": "query", "keys": "key", None: "channel"}
# "in" reads the queries, and a later nest like it is "out".
_KINDS: dict[tuple[str, ...], str] = {
    ("key", "query", "channel"): "qk",
    ("key", "channel", "query"): "pv",
    ("key", "query"): "softmax",
    ("channel", "query"): "sums",
    ("query", "channel"): "in",
    ("query",): "each",
}
KINDS = frozenset({*_KINDS.values(), "out"})
"""Those that any such kernel has. One that is not streamed has `across` too."""


class AttentionNest(NamedTuple):
    """`loops` are by their axes, outermost first. The kind `across` reduces all queries."""

    kind: str
    loops: dict[str, ForOp]

    @property
    def outermost(self) -> ForOp:
        return next(iter(self.loops.values()))


class AttentionLoops(NamedTuple):
    """`grid` ends with the loop over blocks of queries, and `keys` is that over blocks of keys."""

    grid: list[ForOp]
    keys: ForOp
    nests: list[AttentionNest]

    def product(self, kind: str) -> AttentionNest:
        """The nest `qk` or `pv`."""
        return next(nest for nest in self.nests if nest.kind == kind)

    def own_factor(self, kind: str) -> SSAValue | None:
        """The buffer of the queries or of the weights, which a product reads for each query."""
        query = (nest := self.product(kind)).loops["query"]
        loads = (x for x in ops_in(nest.outermost, LoadOp) if not x.is_invariant_in(query))
        return next((x.buffer for x in loads if is_defined_in(x.buffer, self.grid[-1])), None)


def _statements(outer: ForOp, keys: ForOp) -> Iterator[ForOp]:
    """The outermost loops in it that do not hold the loop over blocks of keys."""
    for loop in (op for op in outer.block.ops if isinstance(op, ForOp)):
        yield from _statements(loop, keys) if loop.is_ancestor(keys) else [loop]


def _nest(statement: Operation, is_after_keys: bool) -> AttentionNest | None:
    loops = ops_in(statement, ForOp)
    axes = tuple(_AXES.get(get_text(loop, OVER), "") for loop in loops)
    kind = _KINDS.get(axes)
    if kind == "each" and any(x.is_invariant_in(loops[0]) for x in ops_in(statement, StoreOp)):
        kind = "across"
    kind = "out" if kind == "in" and is_after_keys else kind
    return AttentionNest(kind, dict(zip(axes, loops, strict=True))) if kind else None


def attention_loops(function: func.FuncOp) -> AttentionLoops | None:
    """None unless it has attention's loops, as yet without a schedule."""
    blocks = [loop for loop in ops_in(function, ForOp) if BLOCKS_OF in loop.attributes]
    if get_text(function, ANCHOR) not in OPERATORS or len(blocks) != 2:
        return None
    block, keys = blocks
    grid, nests = [*loops_around(block), block], list[AttentionNest]()
    if not (block.is_ancestor(keys) and is_plain(grid[0])):
        return None
    for statement in _statements(block, keys):
        if not (nest := _nest(statement, any(each.kind == "pv" for each in nests))):
            return None
        nests.append(nest)
    return AttentionLoops(grid, keys, nests) if {x.kind for x in nests} >= KINDS else None
