"""ONNX Runtime's attention operators, with the meaning that they have on its CPU provider."""

import math
from collections.abc import Sequence

import numpy as np

from ....dialects.ccuo.graph import Tensor, matmul
from ....dialects.ccuo.operators.attention import Attention, FlashAttention
from ....dialects.ccuo.operators.caches import KvCacheAppend
from ....dialects.ccuo.operators.creation import counting, zeros
from ....dialects.ccuo.operators.positions import MAX_POSITION
from ....dialects.ccuo.operators.rearranging import Split, padded_to, sliced, stacked, unstacked
from ....dialects.ccuo.size_arithmetic import greatest
from ....dialects.ccuo.tolerance import working_type
from ....support.errors import TegulaError
from ....support.sizes import at_most
from ....support.tensors.elements import BOOL, I64
from ..node import Node, Outputs, converts
from .attention import after_past, join_heads, rotated, split_heads, usual_scale

_LOWEST = float(np.finfo(np.float32).min)


def _cut(x: Tensor, sizes: Sequence[int]) -> tuple[Tensor, ...]:
    return x.graph.apply_all(Split(x.spec.rank - 1, tuple(sizes)), [x])


def _unpadded(node: Node, mask: Tensor, batch: int, keys: int) -> Tensor:
    """From a mask of numbers, or from where the sequences end and then where they start."""
    if mask.spec.rank in (2, 3):
        return (mask > 0).reshape((mask.shape[0], 1, math.prod(mask.shape[1:-1]), mask.shape[-1]))
    lengths = (batch, 2 * batch, 3 * batch + 2) if mask.spec.rank == 1 else ()
    if not any(node.scope.are_equal(mask.shape[0], length) for length in lengths):
        raise TegulaError(f"a mask of {mask.spec} is not supported for a batch of {batch}")
    count = 2 if mask.shape == (2 * batch,) else 1  # The rest of the longest form is for GPUs.
    bounds = sliced(mask, 0, 0, count * batch).cast(I64).reshape((count, batch, 1, 1, 1))
    (end, *start), positions = unstacked(bounds, 0, count), counting(mask, keys)
    return (positions < end) & (positions >= start[0]) if start else positions < end


def _attend(
    node: Node,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    past: int,
    mask: Tensor | None,
    bias: Tensor | None,
    *,
    is_square: bool = True,
) -> tuple[Tensor, Tensor | None]:
    """The result, and the scores if the node wants them as its fourth output.

    Padding only lowers a score, so a query that has nothing else still sees all keys. It
    `is_square` if the queries are as many as the keys after the past.
    """
    queries, element = q.shape[2], working_type(q.element)
    lowering = node.attribute("mask_filter_value", -10000.0)
    if mask:
        mask = _unpadded(node, mask, q.shape[0], k.shape[2]).where(
            0, node.graph.scalar(lowering, element)
        )
    is_causal = node.flag("unidirectional") and not at_most(queries, 1)
    if is_causal and (bias or (mask and lowering <= _LOWEST) or node.wants(3) or not is_square):
        # ONNX Runtime only gives later keys the lowest f32, and leaves the last query all keys.
        rows = counting(q, queries).reshape((queries, 1))
        is_later = (counting(q, k.shape[2]) > rows + past) & (rows < queries - 1)
        mask, is_causal = is_later.where(_LOWEST, mask or node.graph.scalar(0, element)), False
    bias = mask + bias.widened() if mask and bias else mask or bias
    scale = node.attribute("scale", 0.0) or usual_scale(q)
    contract = Attention(scale, is_causal, softmax="plain", sum_type=element.name if bias else "")
    operands = contract.completed(q, k, v, bias, past)
    y = join_heads(node.graph.apply(contract, *operands))
    return y, contract.scores(operands)[2] if node.wants(3) else None


def self_attention(
    node: Node, projected: Tensor, mask: Tensor | None, past: Tensor | None, bias: Tensor | None
) -> list[Tensor]:
    """The result and any present, from q, k and v side by side."""
    node.refuse_options({}, "past_present_share_buffer", "do_rotary")
    sizes = node.attribute("qkv_hidden_sizes", [projected.shape[2] // 3] * 3)
    if len(sizes) != 3:
        raise TegulaError(f"needs three qkv_hidden_sizes, but has {sizes}")
    q, k, v = (split_heads(part, node.attribute("num_heads", 0)) for part in _cut(projected, sizes))
    if past:
        if past.spec.rank != 5:
            raise TegulaError(f"the past must have 5 axes, but it is {past.spec}")
        k, v = map(after_past, unstacked(past.widened(), 0, 2), (k, v))
    if mask and mask.shape[1:] == (1,) and mask.shape != (q.shape[0], k.shape[2]):
        mask = None  # ONNX Runtime takes it for a placeholder.
    y, _ = _attend(node, q, k, v, k.shape[2] - q.shape[2], mask, bias)
    return [y, stacked([k, v])] if node.wants(1) else [y]


@converts("com.microsoft.Attention")
def projecting_attention(node: Node) -> Outputs:
    node.ignore("rotary_embedding_dim")  # It is for do_rotary.
    x, weights, bias = node.ranked(0, 3), node.ranked(1, 2), node.optional(2)
    projected = matmul(x, weights, working_type(x.element))
    projected = projected + bias.widened() if bias else projected
    return [
        y.cast(x.element) for y in self_attention(node, projected, *map(node.optional, (3, 4, 5)))
    ]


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
    if (node.optional(6) or node.optional(7)) and not (node.wants(1) and node.wants(2)):
        raise TegulaError("with a past it needs both present outputs, or ONNX Runtime skips that")
    element, pasts = node[0].element, (node.optional(6), node.optional(7))
    if node.optional(3):
        node = node.widened()  # The sums with the bias are not rounded.
    parts = _unpacked(node)
    if node.optional(3):  # Keys and values that are already by head have had their bias.
        sizes = [x.shape[2] if x.spec.rank == 3 else x.shape[1] * x.shape[3] for x in parts]
        biases = zip(parts, _cut(node.ranked(3, 1), sizes), strict=True)
        parts = [x + bias if x.spec.rank == 3 else x for x, bias in biases]
    heads = node.attribute("num_heads", 0)
    q, k, v = (split_heads(x, heads) if x.spec.rank == 3 else x for x in parts)
    keys, values = after_past(node.optional(6), k), after_past(node.optional(7), v)
    past = node[6].shape[2] if node.optional(6) else 0
    is_square = k.shape[2] == q.shape[2]
    masks = node.optional(4), node.optional(5)
    y, scores = _attend(node, q, keys, values, past, *masks, is_square=is_square)
    if keys.element != element:  # A state stays in place only if it is appended to in its own type.
        keys, values = map(after_past, pasts, (k.cast(element), v.cast(element)))
    return [x and x.cast(element) for x in (y, keys, values, scores)]


@converts("com.microsoft.RotaryEmbedding")
def rotary_embedding(node: Node) -> Tensor:
    node.refuse_options({}, "is_packed_batching")
    node.ignore("scale")  # It would be for tables that ONNX Runtime computed itself.
    x, positions, cos, sin = node.ranked(0, 3, 4), node[1], node.ranked(2, 2), node.ranked(3, 2)
    heads, half = node.attribute("num_heads", 0), node.attribute("rotary_embedding_dim", 0) // 2
    if half:  # ONNX Runtime reads rows of this length, even if the tables declare longer ones.
        rows = cos.shape[0]
        cos, sin = (
            sliced(table.reshape((table.spec.count,)), 0, 0, rows * half).reshape((rows, half))
            for table in (cos, sin)
        )
    if x.spec.rank == 3:
        x = split_heads(x, heads or x.shape[2] // (2 * cos.shape[1] or 1))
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
    for position, name in enumerate("qk"):
        epsilon = node.attribute(f"{name}_norm_epsilon", node.attribute("qk_norm_epsilon", 1e-6))
        if node.optional(14):
            scale = node[14 + position]
            parts[position] = parts[position].op("rmsnorm", scale, axis=3, epsilon=epsilon)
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
    caches = [
        node.ranked(3 + n, 4) if node.optional(3) else sliced(x, 2, 0, 0)
        for n, x in enumerate((k, v))
    ]
    capacity = greatest(node.size(6), caches[0].shape[2])
    caches = [padded_to(cache, 2, capacity) for cache in caches]
    return node.graph.apply_all(KvCacheAppend(), [*caches, k, v, offsets])[:2]


@converts("com.microsoft.GroupQueryAttention")
def group_query_attention(node: Node) -> Outputs:
    unsupported = {12: "k_scale", 13: "v_scale", 16: "query_seqlens"}
    node.refuse_options(unsupported, "sliding_window_cache", "kv_cache_bit_width", "qk_output")
    for name in ("k_quant_type", "v_quant_type"):
        node.choice(name, ("NONE",), "NONE")
    q, k, v = _grouped_heads(node)
    batch, heads, tokens, _ = q.shape
    lengths = node[5].cast(I64).reshape((batch,)) + 1
    offsets = (lengths - tokens).op("maximum", 0)  # A first prompt may be padded on the right.
    if node.flag("do_rotary"):
        positions = _positions(node, offsets, tokens)
        interleaved = node.attribute("rotary_interleaved", 0)
        q, k = (rotated(x, node[7], node[8], positions, interleaved) for x in (q, k))
    else:
        node.ignore(7, 8, 9, "rotary_interleaved")
    keys, values = _present(node, k, v, offsets)

    window = node.attribute("local_window_size", -1)  # It counts the query's own position.
    contract = FlashAttention(
        node.attribute("scale", 0.0) or usual_scale(q),
        causal=node.flag("causal", True),
        left_window=min(window, MAX_POSITION) - 1 if window > 0 else -1,
        softcap=max(node.attribute("softcap", 0.0), 0.0),
    )
    bias = node.optional(10) and padded_to(node.ranked(10, 4), 3, keys.shape[2])
    bias = node.graph.scalar(False, BOOL) if window == 0 else bias
    operands = contract.completed(q, keys, values, bias, offsets, lengths)
    unused_stream = node.graph.constant(np.zeros(2, np.int64))
    y, log_sum = node.graph.apply_all(contract, [*operands, unused_stream])
    if node.attribute("smooth_softmax", 0) == 1 or node.optional(11):
        # A sink is one more score, whose value is 0.
        sink = (node.optional(11) or zeros(q, (heads,))).widened().reshape((heads, 1))
        share = (log_sum - sink).op("sigmoid").reshape((*log_sum.shape, 1))
        y = (y.widened() * share).cast(y.element)
    return join_heads(y), keys, values
