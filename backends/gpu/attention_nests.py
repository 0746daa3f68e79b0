"""Labels the loops and buffers of attention's kernel for the GPU's schedule."""

import math
from typing import NamedTuple

from ...dialects.tile.memory import StoreOp
from ...passes.loop.attention_nests import attention_loops
from ...passes.loop.relabeling import with_labels
from ...passes.loop.schedule import Kernel
from ...support.ir.ir_types import spec_of
from ...support.ir.rewriting import ops_in
from .attention_blocking import Heads

GRID = "batch", "head", "block"

_NEW_BUFFERS = "keys", "values", "shared", "partials"


class LabelledAttention(NamedTuple):
    """A loop is called as its nest and its axis, as in `qk.key`. `across` reduces all queries."""

    kernel: Kernel
    heads: Heads
    weights: str
    """The buffer that multiplies the values: `scores`, unless the weights are rounded."""


def labelled_attention(kernel: Kernel) -> LabelledAttention | None:
    """None unless it has attention's loops, as yet without a schedule, and is not streamed."""
    found = attention_loops(kernel.function)
    if not found or len(found.grid) != len(GRID) or all(x.kind != "across" for x in found.nests):
        return None
    wanted = dict(zip((x.index for x in (*found.grid, found.keys)), (*GRID, "keys"), strict=True))
    for kind, loops in found.nests:
        wanted |= {loop.index: f"{kind}.{axis}" for axis, loop in loops.items()}
    key, query, channel = found.product("qk").loops.values()
    queries, weights = found.own_factor("qk"), found.own_factor("pv")
    if not (queries and weights):
        return None
    score, scores = (ops_in(key, StoreOp)[at].buffer for at in (0, -1))
    wanted |= {queries: "queries", score: "score", weights: "weights"} | {scores: "scores"}
    count, size = math.prod(loop.trips for loop in found.grid), spec_of(scores).element.size
    value_width = found.product("pv").loops["channel"].trips
    heads = Heads(count, query.trips, key.trips, channel.trips, value_width, size)
    return LabelledAttention(with_labels(kernel, wanted, _NEW_BUFFERS), heads, wanted[weights])
