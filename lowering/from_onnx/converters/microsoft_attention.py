"""ONNX Runtime's attention operators, with the meaning that they have on its CPU provider."""

import math
from collections.abc import Sequence

import numpy as np

from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.operators.attention import Attention, FlashAttention
from ....dialects.ccuo.operators.caches import KvCacheAppend
from ....dialects.ccuo.operators.creation import counting, zeros
from ....dialects.ccuo.operators.positions import MAX_POSITION
from ....dialects.ccuo.operators.rearranging import Split, padded_to, sliced, stacked, unstacked
from ....support.elements import I64
from ....support.errors import TegulaError
from ..growth.bounded import Bounded, appended, checked_indices, extents_of, size_of
from ..node import Node, Outputs, converts
from .attention import after_past, join_heads, rotated, split_heads, usual_scale


def _cut(x: Tensor, sizes: Sequence[int]) -> tuple[Tensor, ...]:
    return x.graph.apply_all(Split(x.spec.rank - 1, tuple(sizes)), [x])


def _unpadded(mask: Tensor, batch: int, keys: int) -> Tensor:
    """From a mask of numbers, or from where the sequences end and then where they start."""
    if mask.spec.rank in (2, 3):
        return (mask > 0).reshape((mask.shape[0], 1, math.prod(mask.shape[1:-1]), mask.shape[-1]))
    if mask.shape not in ((batch,), (2 * batch,)):
        raise TegulaError(f"a mask of {mask.spec} is not supported for a batch of {batch}")
    count = 1 if mask.shape == (batch,) else 2
    end, *start = unstacked(mask.cast(I64).reshape((count, batch, 1, 1, 1)), 0, count)
    positions = counting(mask, keys)
    return (positions < end) & (positions >= start[0]) if start else positions < end


def _attend(
    node: Node,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    past: Tensor | int,
    mask: Tensor | None,
    bias: Tensor | None,
) -> Tensor:
    """Padding only lowers a score, so a query that has nothing else still sees all keys."""
    if mask:
        lowered = node.graph.scalar(
            node.attribute("mask_filter_value", -10000.0), q.widened().element
        )
        mask = _unpadded(mask, q.shape[0], k.shape[2]).where(0, lowered)
        bias = mask + bias.widened() if bias else mask
    is_causal = node.flag("unidirectional") and q.shape[2] > 1
    contract = Attention(node.attribute("scale", 0.0) or usual_scale(q), is_causal)
    operands = contract.completed(q, k, v, bias, past, size_of(k, 2))
    return join_heads(node.graph.apply(contract, *operands))


@converts("com.microsoft.Attention")
def projecting_attention(node: Node) -> Outputs:
    node.refuse_options({6: "past_sequence_length"}, "past_present_share_buffer", "do_rotary")
    x, weights, bias = node.ranked(0, 3), node.ranked(1, 2), node.optional(2)
    projected = x @ weights + bias if bias else x @ weights
    sizes = node.attribute("qkv_hidden_sizes", [weights.shape[1] // 3] * 3)
    if len(sizes) != 3:
        raise TegulaError(f"needs three qkv_hidden_sizes, but has {sizes}")
    q, k, v = (split_heads(part, node.attribute("num_heads", 0)) for part in _cut(projected, sizes))
    if node.optional(4):
        k, v = map(after_past, unstacked(node.ranked(4, 5), 0, 2), (k, v))
    y = _attend(node, q, k, v, k.shape[2] - q.shape[2], node.optional(3), node.optional(5))
    if not node.wants(1):
        return (y,)
    return y, stacked([k, v])


def _unpacked(node: Node) -> list[Tensor]:
    """q, k and v. One input may hold the rest too, as [batch, tokens, heads, parts, width]."""
    parts: list[Tensor] = []
    for position in range(3):
        if (x := node.ranked(position, 3, 4, 5)).spec.rank == 5:
            rest = unstacked(x, 3, 3 - position)
            return parts + [each.reshape((*x.shape[:2], x.shape[2] * x.shape[4])) for each in rest]
        parts.append(x)
    return parts


@converts("com.microsoft.MultiHeadAttention")
def multi_head_attention(node: Node) -> Outputs:
    node.refuse_options({8: "past_sequence_length", 9: "cache_indirection"})
    parts = _unpacked(node)
    if node.optional(3):  # Keys and values that are already by head have had their bias.
        sizes = [x.shape[2] if x.spec.rank == 3 else x.shape[1] * x.shape[3] for x in parts]
        biases = zip(parts, _cut(node.ranked(3, 1), sizes), strict=True)
        parts = [x + bias if x.spec.rank == 3 else x for x, bias in biases]
    heads = node.attribute("num_heads", 0)
    q, k, v = (split_heads(x, heads) if x.spec.rank == 3 else x for x in parts)
    keys, values = after_past(node.optional(6), k), after_past(node.optional(7), v)
    past = size_of(node[6], 2) if node.optional(6) else 0
    return _attend(node, q, keys, values, past, node.optional(4), node.optional(5)), keys, values


@converts("com.microsoft.RotaryEmbedding")
def rotary_embedding(node: Node) -> Tensor:
    node.refuse_options({}, "is_packed_batching")
    x, positions, cos, sin = node.ranked(0, 3, 4), node[1], node.ranked(2, 2), node.ranked(3, 2)
    if width := node.attribute("rotary_embedding_dim", 0):
        cos, sin = (sliced(table, 1, 0, width // 2) for table in (cos, sin))
    if x.spec.rank == 3:
        x = split_heads(x, node.attribute("num_heads", 0) or x.shape[2] // (2 * cos.shape[1] or 1))
    if positions.spec.count == 1:  # That of the first token.
        positions = positions.cast(I64).reshape((1, 1)) + counting(x, x.shape[2])
    y = rotated(x, cos, sin, positions, node.attribute("interleaved", 0))
    return join_heads(y) if node[0].spec.rank == 3 else y


def _grouped_heads(node: Node) -> list[Tensor]:
    """q, k and v, with any norm."""
    counts = node.attribute("num_heads", 0), *[node.attribute("kv_num_heads", 0)] * 2
    if node.optional(1):
        parts = [split_heads(node[position], count) for position, count in enumerate(counts)]
    else:
        parts = list(node.graph.apply_all(Split(1, counts), [split_heads(node[0], sum(counts))]))
    for position, name in enumerate("qk") if node.optional(14) else ():
        epsilon = node.attribute(f"{name}_norm_epsilon", node.attribute("qk_norm_epsilon", 1e-6))
        parts[position] = parts[position].op(
            "rmsnorm", node[14 + position], axis=3, epsilon=epsilon
        )
    return parts


def _positions(node: Node, offsets: Tensor, tokens: int) -> Tensor:
    steps = counting(offsets, tokens)
    if not node.optional(9):
        return offsets.reshape((*offsets.shape, 1)) + steps
    given, is_first_prompt = node[9].cast(I64), node[6].reshape(()).compare("eq", tokens)
    first = sliced(given.reshape((given.spec.count,)), 0, 0, 1)
    return is_first_prompt.where(first + steps, given)


def _present(node: Node, k: Tensor, v: Tensor, offsets: Tensor) -> tuple[Tensor, ...]:
    """The past grows to the total length, unless it is a cache that already has room for that."""
    if isinstance(node.optional(3), Bounded):
        start = checked_indices(
            offsets, (extents_of(node[3])[2] + 1,)
        )  # No gap may be left before it.
        return tuple(appended(node.ranked(3 + n, 4), x, 2, start) for n, x in enumerate((k, v)))
    caches = [
        node.ranked(3 + n, 4) if node.optional(3) else sliced(x, 2, 0, 0)
        for n, x in enumerate((k, v))
    ]
    capacity = node[6].reshape(()).op("maximum", caches[0].shape[2])
    caches = [padded_to(cache, 2, int(node.measured(capacity))) for cache in caches]
    return node.graph.apply_all(KvCacheAppend(), [*caches, k, v, offsets])[:2]


@converts("com.microsoft.GroupQueryAttention")
def group_query_attention(node: Node) -> Outputs:
    unsupported = {12: "k_scale", 13: "v_scale", 16: "query_seqlens"}
    node.refuse_options(unsupported, "sliding_window_cache", "kv_cache_bit_width")
    q, k, v = _grouped_heads(node)
    batch, heads, tokens, _ = q.shape
    lengths = node[5].cast(I64).reshape((batch,)) + 1
    offsets = (lengths - tokens).op("maximum", 0)  # A first prompt may be padded on the right.
    if node.flag("do_rotary"):
        positions = _positions(node, offsets, tokens)
        interleaved = node.attribute("rotary_interleaved", 0)
        q, k = (rotated(x, node[7], node[8], positions, interleaved) for x in (q, k))
    keys, values = _present(node, k, v, offsets)

    window = node.attribute("local_window_size", -1)  # It counts the query's own position.
    contract = FlashAttention(
        node.attribute("scale", 0.0) or usual_scale(q),
        causal=node.flag("causal", True),
        left_window=min(window, MAX_POSITION) - 1 if window > 0 else -1,
        softcap=node.attribute("softcap", 0.0),
    )
    bias = node.optional(10) and padded_to(node.ranked(10, 4), 3, keys.shape[2])
    operands = contract.completed(q, keys, values, bias, offsets, lengths)
    unused_stream = node.graph.constant(np.zeros(2, np.int64))
    y, log_sum = node.graph.apply_all(contract, [*operands, unused_stream])
    if node.optional(11) or node.attribute("smooth_softmax", 0) == 1:
        # A sink is one more score, whose value is 0.
        sink = (node.optional(11) or zeros(q, (heads,))).widened().reshape((heads, 1))
        share = (log_sum - sink).op("sigmoid").reshape((*log_sum.shape, 1))
        y = (y.widened() * share).cast(y.element)
    return join_heads(y), keys, values
