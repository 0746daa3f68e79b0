"""Finds the nests of attention's kernel by the axes that they run along, and labels them."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from ...dialects.task.ops import ANCHOR
from ...dialects.tile.blocks import BLOCKS_OF, OVER
from ...dialects.tile.dependence import is_defined_in
from ...dialects.tile.loops import ForOp, loops_around
from ...dialects.tile.memory import LoadOp, StoreOp
from ...passes.loop.editing import is_plain
from ...passes.loop.relabeling import with_labels
from ...passes.loop.schedule import Kernel
from ...support.ir.ir_types import spec_of
from ...support.ir.records import get_text
from ...support.ir.rewriting import ops_in
from .attention_blocking import OPERATORS, Heads

GRID = "batch", "head", "block"

_AXES = {"queries": "query", "keys": "key", None: "channel"}
# "in" reads the queries, and a later nest like it is "out".
_NESTS: dict[tuple[str, ...], str] = {
    ("key", "query", "channel"): "qk",
    ("key", "channel", "query"): "pv",
    ("key", "query"): "softmax",
    ("channel", "query"): "sums",
    ("query", "channel"): "in",
    ("query",): "each",
}
_NEW_BUFFERS = "keys", "values", "shared", "partials"


class LabelledAttention(NamedTuple):
    """A loop is called as its nest and its axis, as in `qk.key`. `across` reduces all queries."""

    kernel: Kernel
    heads: Heads
    weights: str
    """The buffer that multiplies the values: `scores`, unless the weights are rounded."""


def _statements(outer: ForOp, keys: ForOp) -> Iterator[ForOp]:
    """The outermost loops in it that do not hold the loop over blocks of keys."""
    for loop in (op for op in outer.block.ops if isinstance(op, ForOp)):
        yield from _statements(loop, keys) if loop.is_ancestor(keys) else [loop]


def _name_of(loops: list[ForOp], is_after_keys: bool) -> str | None:
    name = _NESTS.get(tuple(_AXES.get(get_text(loop, OVER), "") for loop in loops))
    if name == "each" and any(x.is_invariant_in(loops[0]) for x in ops_in(loops[0], StoreOp)):
        return "across"
    return "out" if name == "in" and is_after_keys else name


def _own_factor(product: ForOp, block: Operation) -> SSAValue | None:
    """The buffer of the block that the product's innermost loop reads."""
    buffers = (load.buffer for load in ops_in(product, LoadOp))
    return next((buffer for buffer in buffers if is_defined_in(buffer, block)), None)


def labelled_attention(kernel: Kernel) -> LabelledAttention | None:
    """None unless it has attention's loops, as yet without a schedule."""
    blocks = [loop for loop in ops_in(kernel.function, ForOp) if BLOCKS_OF in loop.attributes]
    if get_text(kernel.function, ANCHOR) not in OPERATORS or len(blocks) != 2:
        return None
    block, keys = blocks
    grid = [*loops_around(block), block]
    if len(grid) != len(GRID) or not (block.is_ancestor(keys) and is_plain(grid[0])):
        return None
    wanted = dict(zip((loop.index for loop in (*grid, keys)), (*GRID, "keys"), strict=True))
    nests: dict[str, list[ForOp]] = {}
    for statement in _statements(block, keys):
        loops = ops_in(statement, ForOp)
        if not (name := _name_of(loops, is_after_keys="pv" in nests)):
            return None
        nests[name] = loops
        wanted |= {loop.index: f"{name}.{_AXES[get_text(loop, OVER)]}" for loop in loops}
    if nests.keys() != {*_NESTS.values(), "across", "out"}:
        return None
    (key, query, channel), (_, value_channel, lane) = nests["qk"], nests["pv"]
    queries, weights = _own_factor(channel, block), _own_factor(lane, block)
    if not (queries and weights):
        return None
    score, scores = (ops_in(key, StoreOp)[at].buffer for at in (0, -1))
    wanted |= {queries: "queries", score: "score", weights: "weights"} | {scores: "scores"}
    count, size = math.prod(loop.trips for loop in grid), spec_of(scores).element.size
    heads = Heads(count, query.trips, key.trips, channel.trips, value_channel.trips, size)
    return LabelledAttention(with_labels(kernel, wanted, _NEW_BUFFERS), heads, wanted[weights])
