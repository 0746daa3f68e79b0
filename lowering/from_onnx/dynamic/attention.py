"""Rules for the attention operators. Their converters append and pass on lengths themselves."""

from collections.abc import Sequence

from ....support.errors import TegulaError
from ..node import Node, Outputs
from .bounded import Bounded, extents_of, require_static
from .extents import Extent, described, mismatch, same
from .rules import follows, integers_of, is_known, on_buffers


def _count_keys(node: Node, *pairs: Sequence[int]) -> Extent:
    """How many keys there are in these pairs of inputs, which are of keys and of values."""
    total: Extent = 0
    for pair in pairs:
        parts = [x for position in pair if (x := node.optional(position))]
        for x in parts:
            if x.spec.rank < 3:
                raise TegulaError(f"it cannot take {x.spec} for keys or values")
            require_static(x, (0, 1, 3) if x.spec.rank == 4 else range(5), "attend along")
        counts = [extents_of(x)[2 if x.spec.rank == 4 else 1] for x in parts]
        if counts and not same(counts[0], counts[-1]):
            raise mismatch("have equally many positions", *map(extents_of, parts))
        total = total + sum(counts[:1])
    return total


def _check_mask(node: Node, position: int, keys: Extent, least_rank: int = 1) -> None:
    if (mask := node.optional(position)) and (
        mask.spec.rank >= least_rank or isinstance(mask, Bounded)
    ):
        require_static(mask, range(max(mask.spec.rank, least_rank) - 1), "mask along")
        if not any(same(extents_of(mask)[-1], extent) for extent in (keys, 1)):
            raise mismatch("have equally many keys", extents_of(mask), (keys,))


@follows("Attention", growing=range(1, 6))
def attention(node: Node) -> Outputs:
    _check_mask(node, 3, _count_keys(node, (1, 2), (4, 5)))
    if any(isinstance(x, Bounded) for x in node.inputs) and (node.optional(6) or node.wants(3)):
        what = "take nonpad_kv_seqlen" if node.optional(6) else "give its scores"
        raise TegulaError(f"it cannot {what} while its keys grow with the state")
    return on_buffers(node)


@follows("com.microsoft.MultiHeadAttention", growing=(1, 2, 4, 5, 6, 7))
def multi_head_attention(node: Node) -> Outputs:
    keys = _count_keys(node, (1, 2) if node.optional(1) else (0,), (6, 7))
    _check_mask(node, 4, keys, least_rank=2)
    _check_mask(node, 5, keys)
    return on_buffers(node)


@follows("com.microsoft.GroupQueryAttention", growing=(3, 4, 10))
def group_query_attention(node: Node) -> Outputs:
    if any(isinstance(x, Bounded) for x in node.inputs):
        keys = _count_keys(node, (0,), (3, 4))
        _check_mask(node, 10, keys)
        if is_known(node[6]) and not same(integers_of(node, "", 6)[0], keys):
            total = described(integers_of(node, "", 6))
            raise TegulaError(f"its total_sequence_length is {total}, not {described([keys])}")
    return on_buffers(node)
