"""Decompositions of the fused kernels that `torch.nn` picks for inference. PyTorch has none."""

from typing import Any, cast

import torch
from torch import Tensor, _decomp
from torch.nn import functional

from .corrections import Decomposition

_KEY_PADDING = 1  # The type of a mask of the shape [batch, keys]. The others broadcast as they are.


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    width: int,
    heads: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    mask: Tensor | None = None,
    need_weights: bool = True,
    average_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Tensor, Tensor | None]:
    def split(x: Tensor) -> Tensor:
        return x.reshape(*x.shape[:2], heads, width // heads).transpose(1, 2)

    projections = zip((query, key, value), qkv_weight.chunk(3), qkv_bias.chunk(3), strict=True)
    q, k, v = (split(functional.linear(*x)) for x in projections)
    scores = (q * (width // heads) ** -0.5) @ k.transpose(2, 3)
    if mask is not None:  # The kernel hides wherever a mask is not 0, even a mask of floats.
        mask = mask[:, None, None] if mask_type == _KEY_PADDING else mask
        scores = scores.masked_fill(mask != 0, -torch.inf)
    weights = scores.softmax(-1)
    y = functional.linear((weights @ v).transpose(1, 2).flatten(2), out_weight, out_bias)
    if not need_weights:
        return y, None
    return y, weights.mean(1) if average_weights else weights


def _encoder_layer(
    x: Tensor,
    width: int,
    heads: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    use_gelu: bool,
    norm_first: bool,
    epsilon: float,
    first_scale: Tensor,
    first_shift: Tensor,
    second_scale: Tensor,
    second_shift: Tensor,
    up_weight: Tensor,
    up_bias: Tensor,
    down_weight: Tensor,
    down_bias: Tensor,
    mask: Tensor | None = None,
    mask_type: int | None = None,
) -> Tensor:
    def attend(x: Tensor) -> Tensor:
        weights = qkv_weight, qkv_bias, out_weight, out_bias
        return _attention(x, x, x, width, heads, *weights, mask, False, False, mask_type)[0]

    def feed_forward(x: Tensor) -> Tensor:
        activation = functional.gelu if use_gelu else functional.relu
        hidden = activation(functional.linear(x, up_weight, up_bias))
        return functional.linear(hidden, down_weight, down_bias)

    blocks = (attend, first_scale, first_shift), (feed_forward, second_scale, second_shift)
    for block, scale, shift in blocks:
        norm = (width,), scale, shift, epsilon
        if norm_first:
            x = x + block(functional.layer_norm(x, *norm))
        else:
            x = functional.layer_norm(x + block(x), *norm)
    return x.contiguous()


def _lstm_layer(
    x: Tensor,
    input_weight: Tensor,
    hidden_weight: Tensor,
    input_bias: Tensor,
    hidden_bias: Tensor,
    hidden: Tensor,
    cell: Tensor,
    reverse: bool,
    _batch_sizes: list[int],
    _mode: int,
    _hidden_size: int,
    _layers: int,
    has_biases: bool,
    *_: bool,
) -> tuple[Tensor, ...]:
    """The last result is a workspace for training."""
    weights = input_weight, hidden_weight, input_bias, hidden_bias
    unrolled = cast(Any, _decomp).decompositions.one_layer_lstm
    state = hidden.reshape(hidden.shape[-2:]), cell.reshape(cell.shape[-2:])
    y, (last_hidden, last_cell) = unrolled(x, state, weights, has_biases, reverse)
    workspace = x.new_zeros(0, dtype=torch.uint8)
    return y, last_hidden.reshape(hidden.shape), last_cell.reshape(cell.shape), workspace


FUSED_LAYERS: dict[str, Decomposition] = {
    "_native_multi_head_attention": _attention,
    "_transformer_encoder_layer_fwd": _encoder_layer,
    "mkldnn_rnn_layer": _lstm_layer,
}
