"""The standard's attention, rotary embedding and operators with a state."""

import math

import onnx

from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.operators.attending import grouped_product, weights_of
from ....dialects.ccuo.operators.attention import Attention
from ....dialects.ccuo.operators.creation import zeros
from ....dialects.ccuo.operators.positions import MAX_POSITION, Rope
from ....dialects.ccuo.operators.rearranging import padded_to
from ....dialects.ccuo.operators.shape import Concat
from ....dialects.ccuo.operators.streaming import CausalConv1d, LinearAttention
from ....dialects.ccuo.requirements import require_divisible
from ....dialects.ccuo.tolerance import working_type
from ....support.errors import TegulaError
from ....support.maths.shapes import require_shape
from ....support.sizes import larger
from ....support.tensors.elements import BOOL, F64
from ..node import Node, Outputs, converts
from ..protos import element_of_code
from .indexing import table_rows


def split_heads(x: Tensor, heads: int) -> Tensor:
    """[batch, tokens, heads * width] as [batch, heads, tokens, width]."""
    refusal = f"cannot take {x.spec} as [batch, tokens, {heads} heads * width]"
    if x.spec.rank != 3:
        raise TegulaError(refusal)
    require_divisible(x.shape[2], heads, refusal)
    return x.reshape((*x.shape[:2], heads, x.shape[2] // heads)).transpose((0, 2, 1, 3))


def join_heads(x: Tensor) -> Tensor:
    batch, heads, tokens, width = x.shape
    return x.transpose((0, 2, 1, 3)).reshape((batch, tokens, heads * width))


def after_past(past: Tensor | None, new: Tensor) -> Tensor:
    return new.graph.apply(Concat(2), past, new) if past else new


def usual_scale(q: Tensor) -> float:
    return 1 / math.sqrt(int(q.shape[-1]) or 1)


def _whole_mask(node: Node, mask: Tensor, like: Tensor, keys: int) -> Tensor:
    """One that is too short hides the last keys."""
    mask = mask if mask.element == BOOL or mask.element.is_float else mask.cast(like.element)
    hidden = 0.0 if mask.element == BOOL else -math.inf
    if not mask.shape or node.scope.are_equal(mask.shape[-1], keys):
        return mask
    return padded_to(mask, mask.spec.rank - 1, keys, hidden)


@converts("Attention")
def attention(node: Node) -> Outputs:
    is_packed = node.ranked(0, 3, 4).spec.rank == 3
    q, k, v = (node.ranked(n, node[0].spec.rank) for n in range(3))
    node.ignore("q_num_heads", "kv_num_heads")  # With four axes, the shapes say them.
    if is_packed:
        q = split_heads(q, node.attribute("q_num_heads"))
        k, v = (split_heads(x, node.attribute("kv_num_heads")) for x in (k, v))
    mask, past_keys, past_values, lengths = map(node.optional, range(3, 7))
    if bool(past_keys) != bool(past_values) or (past_keys and lengths):
        raise TegulaError("takes past_key with past_value, or nonpad_kv_seqlen, or none of them")
    keys, values = after_past(past_keys, k), after_past(past_values, v)
    offsets = lengths - q.shape[2] if lengths else past_keys.shape[2] if past_keys else 0
    window = (
        min(node.attribute(f"{side}_window_size", -1), MAX_POSITION) for side in ("left", "right")
    )
    scale = node.attribute("scale", usual_scale(q))
    softcap = max(node.attribute("softcap", 0.0), 0.0)
    contract = Attention(scale, node.flag("is_causal"), *window, softcap=softcap)

    precision = element_of_code(code) if (code := node.attribute("softmax_precision", 0)) else None
    element = q.element if v.element == q.element else working_type(q.element)
    element = F64 if F64 in (precision, v.element) else element
    mask = mask and _whole_mask(node, mask, q, keys.shape[2])
    same_type = (x.cast(element) for x in (q, keys, values))
    operands = contract.completed(*same_type, mask=mask, offsets=offsets, lengths=lengths)
    y = node.graph.apply(contract, *operands).cast(q.element)
    outputs = join_heads(y) if is_packed else y, keys, values
    mode = int(node.attribute("qk_matmul_output_mode", 0))
    if not node.wants(3):
        return outputs
    if mode not in range(4):
        raise TegulaError(f"qk_matmul_output_mode must be 0 to 3, but it is {mode}")
    scores = contract.scores(operands)
    return *outputs, (*scores, weights_of(scores[2]))[mode].cast(q.element)


@converts("ai.onnx.preview.FlexAttention")
def flex_attention(node: Node) -> Tensor:
    q, k, v = (node.ranked(n, 4) for n in range(3))
    code = node.attribute("softmax_precision", 0)
    contract = Attention(node.attribute("scale", usual_scale(q)))
    element = element_of_code(code) if code else working_type(q.element)
    names = "score_mod", "prob_mod"
    graphs = {name: node.attribute(name, None, like=onnx.GraphProto()) for name in names}
    operands = contract.completed(q, k, v)
    if not any(graphs.values()) and element != F64:
        return node.graph.apply(contract, *operands)
    contract.results([operand.spec for operand in operands])

    def modified(name: str, x: Tensor) -> Tensor:
        outputs = node.inline(graphs[name], [x]) if graphs[name] else [x]
        if [output.spec for output in outputs] != [x.spec]:
            raise TegulaError(f"its {name} must have one output, of {x.spec}")
        return outputs[0]

    scores = modified("score_mod", contract.scores(operands)[0].cast(element))
    weights = modified("prob_mod", scores.op("softmax", axis=3))
    return grouped_product(weights, v.cast(element)).cast(v.element)


def rotated(
    x: Tensor, cos: Tensor, sin: Tensor, positions: Tensor | None, interleaved: int
) -> Tensor:
    """With positions, cos and sin are tables with a row for each."""
    tables = (table_rows(table, positions) if positions else table for table in (cos, sin))
    return x.graph.apply(Rope(bool(interleaved)), x, *tables)


@converts("RotaryEmbedding")
def rotary_embedding(node: Node) -> Tensor:
    is_packed = node.ranked(0, 3, 4).spec.rank == 3
    node.ignore("num_heads")  # With four axes, the shape says it.
    x = split_heads(node[0], node.attribute("num_heads")) if is_packed else node[0]
    width = node.attribute("rotary_embedding_dim", 0) or x.shape[3]
    refusal = f"turning a width of {width} needs half as many cosines, not {node[1].spec}"
    require_divisible(width, 2, refusal)
    require_shape(node[1].shape[-1:], [width // 2], refusal)
    y = rotated(x, node[1], node[2], node.optional(3), node.attribute("interleaved", 0))
    return join_heads(y) if is_packed else y


_UPDATE_RULES = ("linear", "gated", "delta", "gated_delta")


@converts("LinearAttention")
def linear_attention(node: Node) -> Outputs:
    node.ignore("chunk_size")  # A hint for speed.
    rule, state = node.choice("update_rule", _UPDATE_RULES, "gated_delta"), node.optional(3)
    for position, name, word in ((4, "decay", "gated"), (5, "beta", "delta")):
        if bool(node.optional(position)) != (word in rule):
            raise TegulaError(f"the rule '{rule}' {'needs' if word in rule else 'takes no'} {name}")
    key_heads, value_heads = node.attribute("kv_num_heads"), node.attribute("v_num_heads", 0)
    q, k = split_heads(node[0], node.attribute("q_num_heads")), split_heads(node[1], key_heads)
    v = split_heads(node[2], value_heads or key_heads)
    if value_heads:
        if q.shape[1] != key_heads or value_heads % key_heads:
            counts = f"{q.shape[1]}, {key_heads} and {value_heads}"
            raise TegulaError(
                f"needs equal query and key heads that divide v_num_heads, not {counts}"
            )
        q, k = (x.op("repeat_interleave", axis=1, repeats=value_heads // key_heads) for x in (q, k))
    rows = v.shape[:3]
    decay = split_heads(node[4], rows[1]) if "gated" in rule else zeros(k, (*rows, 1))
    rate = (
        node.ranked(5, 3).transpose((0, 2, 1))
        if "delta" in rule
        else node.graph.scalar(1, k.element)
    )
    state = state or zeros(q, (*rows[:2], k.shape[3], v.shape[3]))
    scale = node.attribute("scale", 0.0) or usual_scale(q)
    contract = LinearAttention(scale, "delta" in rule, keeps_states=node.wants(2))
    y, last, *states = node.graph.apply_all(contract, [q, k, v, decay, rate.broadcast(rows), state])
    return join_heads(y), last, *(each.transpose((0, 2, 1, 3, 4)) for each in states)


@converts("CausalConvWithState")
def causal_convolution(node: Node) -> Outputs:
    x, weights, dilation = node.ranked(0, 3), node.ranked(1, 3), node.attribute("dilation", 1)
    activation = node.choice("activation", ("none", "silu", "swish"), "none")
    channels, taps = x.shape[1], weights.shape[2]
    bias = node.optional(2) or zeros(x, (channels,))
    state = node.optional(3) or zeros(x, (*x.shape[:2], larger((taps - 1) * dilation, 0)))
    operands = [x, weights.reshape((channels, taps)), bias, state]
    y, state = node.graph.apply_all(CausalConv1d(dilation), operands)
    return y if activation == "none" else y.op("silu"), state
