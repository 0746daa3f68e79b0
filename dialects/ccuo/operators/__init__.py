"""The contracts, by family. A family's module is loaded when one of its operators is named."""

# An operator that is missing here is still found, but only by loading every family.
_OPERATORS = {
    "activations": "geglu gelu gelu_tanh mish relu sigmoid silu softcap softplus softsign swiglu",
    "arithmetic": "add compare cos div erf exp log maximum mul pow select sin sqrt sub tanh",
    "assertions": "check",
    "attention": "attention flash_attention",
    "attention_merging": "merge_attention",
    "blockwise_int8": "int8_blockwise_matmul",
    "borders": "pad",
    "boxes": "box_iou nms",
    "caches": "kv_cache_append kv_cache_gather mla_attention paged_attention paged_kv_append",
    "casts": "bitcast cast",
    "channel_norms": "batchnorm groupnorm instancenorm lrn",
    "channel_views": "merge_channels split_channels",
    "collectives": "all_gather all_reduce all_to_all reduce_scatter",
    "conv_transpose": "conv_transpose",
    "convolution": "conv depthwise_conv patch_embed",
    "creation": "arange eye full iota one_hot",
    "decoding": "sample_categorical speculative_verify top_k_filter top_p_filter",
    "determinant": "det",
    "dynamic_quantization": "dynamic_quantize fp8_block_quantize",
    "einsum": "einsum",
    "experts": "moe_combine moe_dispatch moe_ffn topk_softmax",
    "fourier": "dft stft",
    "fused": (
        "fused_add_norm fused_conv_norm_act fused_gated_mlp fused_linear_act fused_linear_norm "
        "fused_qkv_rope"
    ),
    "global_pooling": "global_avg_pool global_lp_pool global_max_pool",
    "grouped": "grouped_matmul indexed_matmul",
    "indexing": "gather gather_elements gather_nd",
    "int8": "int8_conv int8_matmul",
    "interpolation": "weighted_gather",
    "layouts": "depth_to_space space_to_depth trans_data",
    "lengths": "mask_tail",
    "linear": "matmul",
    "logic": (
        "bit_and bit_not bit_or bit_xor isfinite isinf isnan masked_fill shift_left shift_right"
    ),
    "losses": "cross_entropy nll_loss",
    "norms": "layernorm lp_normalize mean_variance_norm rmsnorm",
    "numbers": (
        "abs ceil clamp floor floor_div int_pow minimum mod neg reciprocal rem round rsqrt sign "
        "square trunc"
    ),
    "packing": "pack_bits unpack_bits",
    "patches": "fold sliding_windows unfold",
    "piecewise": "celu elu hard_sigmoid hard_swish leaky_relu prelu selu shrink thresholded_relu",
    "pooling": "avg_pool lp_pool max_pool max_unpool reduce_window",
    "positions": "alibi_bias causal_mask rope",
    "products": "gemm linear lora_linear",
    "quantization": "dequantize quantize requantize",
    "random": "dropout random_bits random_uniform",
    "rearranging": "flip repeat_interleave roll split tile trilu",
    "recurrent": "gru_cell lstm_cell rnn_cell",
    "reductions": "reduce reduce_mean",
    "resizing": "adaptive_avg_pool adaptive_max_pool resize",
    "roi_pooling": "max_roi_pool roi_align",
    "scaled_products": "fp8_blockwise_matmul weight_only_matmul",
    "scans": "cumprod cumsum logcumsumexp scan",
    "scattering": "dynamic_update_slice scatter scatter_elements scatter_nd",
    "selection": "compact unique",
    "sequences": "dynamic_slice embedding reverse_sequence",
    "shape": "broadcast concat reshape slice transpose",
    "sizes": "sizes",
    "softmax": "hardmax log_softmax masked_softmax softmax",
    "sorting": "argmax argmin argsort sort topk",
    "statistics": (
        "logsumexp reduce_all reduce_any reduce_max reduce_min reduce_norm reduce_prod reduce_sum "
        "reduce_var"
    ),
    "streaming": "causal_conv1d linear_attention",
    "transcendental": (
        "acos acosh asin asinh atan atan2 atanh cosh erfc exp2 expm1 log1p log2 sinh tan"
    ),
    "transposed_copy": "transposed_copy",
    "warping": "affine_grid deform_conv grid_sample",
    "winograd": "winograd_conv",
}

FAMILY_OF = {name: family for family, names in _OPERATORS.items() for name in names.split()}
