"""Attention, and the operators of ONNX Runtime's own that transformer exports use."""

import numpy as np
import onnxruntime
import pytest
from harness import model_of, run

import tegula


def case(node, outputs="y", opset=23, **inputs):
    """A model of one node. An input is a list of integers, an array, or a shape to draw."""
    rng = np.random.default_rng(0)
    arrays = {
        name: rng.standard_normal(x, np.float32) if isinstance(x, tuple) else x if hasattr(x, "dtype") else np.array(x, np.int32)
        for name, x in inputs.items()
    }  # fmt: skip
    types = {"float32": "float"}
    ports = (f"{types.get(x.dtype.name, x.dtype.name)}{list(x.shape) or ''} {name}" for name, x in arrays.items())  # fmt: skip
    named = outputs.replace('"", ', "")
    return model_of(f"({', '.join(ports)}) => ({named}) {{ {outputs} = {node} }}", opset), arrays


def ms(node, *arguments, **inputs):
    return case(f"com.microsoft.{node}", *arguments, **inputs)


def flex_with_number():
    model, arrays = case("ai.onnx.preview.FlexAttention<score_mod=1>(q, q, q)", q=(1, 1, 2, 2))
    model.opset_import.add(domain="ai.onnx.preview", version=1)
    return model, arrays


def grouped(options, more="", tokens=5, past=0, lengths=None, total=None, **inputs):
    lengths = lengths or [past + tokens] * 2
    batch, caches = len(lengths), '"", ""'
    if past:
        used = np.arange(past)[:, None] < np.reshape(lengths, (-1, 1, 1, 1)) - tokens
        drawn = np.random.default_rng(1).standard_normal((2, batch, 2, past, 16), np.float32)
        inputs["pk"], inputs["pv"], caches = *(drawn * used), "pk, pv"
    node = f"GroupQueryAttention<num_heads=4, kv_num_heads=2{options}>(q, k, v, {caches}, last, total{more})"
    q, k = (batch, tokens, 64), (batch, tokens, 32)
    last = [length - 1 for length in lengths]
    return ms(node, "y, nk, nv", q=q, k=k, v=k, last=last, total=total or max(lengths), **inputs)


X, QKV = (2, 5, 12), {"x": (2, 5, 6), "w": (6, 24), "b": (24,)}
HEADS = {"q": (2, 5, 8), "k": (2, 3, 8), "v": (2, 3, 4)}
TABLES = {"cos": (20, 8), "sin": (20, 8)}
IDS = [[1, 2, 0], [2, 2, 1]]
EXPERTS = {"x": (2, 3, 8), "logits": (6, 4), "w2": (4, 8, 6), "b2": (4, 8)}

# fmt: off
MODELS = {
    "attention_in_blocks": case("Attention<is_causal=1, softcap=4.0>(q, k, v, mask)", q=(1, 4, 75, 16), k=(1, 2, 150, 16), v=(1, 2, 150, 10), mask=(75, 150)),
    "bert": ms("Attention<num_heads=2>(x, w, b, mask)", mask=[[1, 1, 1, 0, 0], [0, 0, 0, 0, 0]], **QKV),
    "bert_with_ends": ms("Attention<num_heads=2, scale=0.2, qkv_hidden_sizes=[6, 6, 12]>(x, w, b, mask)", mask=[3, 5], **QKV),
    "bert_with_starts": ms('Attention<num_heads=2, mask_filter_value=-2.0>(x, w, b, mask, "", bias)', mask=[4, 5, 1, 2], bias=(1, 2, 5, 5), **QKV),
    "gpt": ms('Attention<num_heads=2, unidirectional=1>(x, w, b, mask, past)', "y, present", mask=np.int32(np.arange(80).reshape(2, 5, 8) % 7 < 6), past=(2, 2, 2, 3, 4), **QKV),
    "multi_head": ms("MultiHeadAttention<num_heads=2>(q, k, v, b, mask, bias)", b=(20,), mask=[[1, 1, 0], [1, 1, 1]], bias=(2, 1, 5, 3), **HEADS),
    "multi_head_with_past": ms('MultiHeadAttention<num_heads=2, unidirectional=1>(q, k, v, "", "", "", pk, pv)', "y, nk, nv", q=X, k=X, v=X, pk=(2, 2, 3, 6), pv=(2, 2, 3, 6)),
    "cross_attention_by_head": ms("MultiHeadAttention<num_heads=2>(q, k, v, b)", q=X, k=(2, 2, 3, 6), v=(2, 2, 3, 6), b=(36,)),
    "prompt": grouped(", do_rotary=1", ", cos, sin", **TABLES),
    "padded_prompt": grouped("", lengths=[3, 5]),
    "decoding_in_a_fixed_cache": grouped(", do_rotary=1, rotary_interleaved=1, local_window_size=3", ", cos, sin", tokens=1, past=12, lengths=[4, 9], **TABLES),
    "growing_cache": grouped(", softcap=1.5, scale=0.7, local_window_size=4", past=3, lengths=[8]),
    "sinks": grouped("", ', "", "", "", bias, sink', bias=(1, 4, 5, 5), sink=(4,)),
    "smooth": grouped(", smooth_softmax=1, causal=0"),
    "own_positions": grouped(", do_rotary=1", ", cos, sin, at", tokens=1, past=3, at=np.int64([[7], [2]]), **TABLES),
    "own_prompt_positions": grouped(", do_rotary=1", ", cos, sin, at", tokens=3, at=np.int64([[4, 7, 1], [2, 2, 9]]), **TABLES),
    "packed_heads": ms('GroupQueryAttention<num_heads=4, kv_num_heads=2>(q, "", "", "", "", last, total)', "y, nk, nv", q=(1, 3, 64), last=[2], total=3),
    "rotary_from_an_offset": ms("RotaryEmbedding(x, at, cos, sin)", x=(2, 3, 32), at=np.int64([5]), **TABLES),
    "partial_rotary": ms("RotaryEmbedding<interleaved=1, rotary_embedding_dim=16, num_heads=2>(x, at, cos, sin)", x=(2, 2, 3, 20), at=np.int64(IDS), **TABLES),
    "skip_norm": ms("SkipLayerNormalization<epsilon=0.01>(x, skip, g, b, bias)", 'y, "", "", sum', x=X, skip=(5, 12), g=(12,), b=(12,), bias=(12,)),
    "skip_norm_statistics": ms("SkipLayerNormalization(x, skip, g)", "y, mean, inverse", x=X, skip=X, g=(12,)),
    "skip_rms_norm": ms("SkipSimplifiedLayerNormalization(x, skip, g, bias)", 'y, "", "", sum', x=X, skip=X, g=(12,), bias=(12,)),
    "rms_norm": case("SimplifiedLayerNormalization<axis=1, epsilon=0.1>(x, g)", "y, inverse", x=X, g=(5, 12)),
    "embedding": ms("EmbedLayerNormalization(ids, kinds, words, places, segments, g, b, mask)", "y, count, sum", ids=IDS, kinds=IDS[::-1], words=(3, 8), places=(5, 8), segments=(3, 8), g=(8,), b=(8,), mask=[[1, 1, 0], [1, 0, 0]]),
    "embedding_at_positions": ms('EmbedLayerNormalization(ids, "", words, places, "", g, b, "", at)', "y, count", ids=IDS, words=(3, 8), places=(5, 8), g=(8,), b=(8,), at=[[4, 0, 2]]),
    "gelu": ms("Gelu(x)", x=X),
    "bias_gelu": ms("BiasGelu(x, b)", x=X, b=(12,)),
    "fast_gelu": ms("FastGelu(x, b)", x=X, b=(12,)),
    "quick_gelu": ms("QuickGelu(x)", x=X),
    "matmul": ms("FusedMatMul<alpha=0.5, transB=1>(a, b)", a=X, b=(3, 12)),
    "matmul_by_batch": ms("FusedMatMul<transA=1, transBatchA=1, transBatchB=1>(a, b)", a=(5, 2, 3, 4), b=(5, 2, 3, 6)),
    "gemm": ms('FusedGemm<activation="HardSigmoid", activation_alpha=0.1, activation_beta=0.3, transA=1, beta=2.0>(a, b, c)', a=(5, 3), b=(5, 4), c=(4,)),
    "experts": ms('MoE<k=2, activation_type="gelu">(x, logits, w1, b1, w2, b2)', w1=(4, 6, 8), b1=(4, 6), **EXPERTS),
    "gated_experts": ms('MoE<k=3, activation_type="swiglu", swiglu_fusion=1, swiglu_limit=2.0, activation_alpha=1.7, activation_beta=1.0, normalize_routing_weights=1>(x, logits, w1, "", w2, b2)', w1=(4, 12, 8), **EXPERTS),
}
NATIVE = ("gpt", "multi_head", "prompt", "decoding_in_a_fixed_cache", "sinks", "skip_norm", "embedding", "gated_experts")
REFUSED = {
    "3 heads": case("Attention<q_num_heads=3, kv_num_heads=2>(q, k, v)", **HEADS),
    "heads = 3 to be a multiple of key_heads = 2": case("Attention(q, k, k)", q=(1, 3, 2, 4), k=(1, 2, 2, 4)),
    "queries = 2 or 1": case("Attention(q, q, q, mask)", q=(1, 3, 2, 4), mask=(5, 2)),
    "past_key with past_value": case('Attention(q, q, q, "", q)', q=(1, 3, 2, 4)),
    "'left_window' from -1": case("Attention<left_window_size=-2>(q, q, q)", opset=25, q=(1, 3, 2, 4)),
    "half as many cosines": case("RotaryEmbedding(x, cos, cos)", x=(1, 1, 2, 6), cos=(1, 2, 2)),
    "'gated' needs decay": case('LinearAttention<q_num_heads=1, kv_num_heads=1, update_rule="gated">(x, x, x)', "y, s", 27, x=X),
    "a state of 2 tokens": case('CausalConvWithState(x, w, "", x)', "y, s", 27, x=X, w=(5, 1, 3)),
    "not supported with sliding_window_cache": grouped(", sliding_window_cache=1"),
    "index 5 is out of range": grouped("", lengths=[9], total=5),
    "index 20 is out of range": ms("RotaryEmbedding(x, at, cos, sin)", x=(2, 3, 32), at=np.int64([18]), **TABLES),
    "'num_heads' must be an integer": ms("MultiHeadAttention<num_heads=2.0>(x, x, x)", x=X),
    "'scale' must be a number": ms('MultiHeadAttention<num_heads=2, scale="a">(x, x, x)', x=X),
    "'block_size' must be an integer": ms("MatMulNBits<K=2, N=2, block_size=[2]>(a, a, a)", a=(2, 2)),
    "'score_mod' must be a graph": flex_with_number(),
    "'activation' must be a string": ms("FusedGemm<activation=[1]>(a, a)", a=(2, 2)),
    "'strides' must be a list, of which each is an integer": ms("FusedConv<strides=[1.0]>(a, a)", a=(1, 1, 2)),
    "activation 'Cube'": ms('FusedGemm<activation="Cube">(a, a)', a=(2, 2)),
}
# fmt: on


@pytest.mark.parametrize(
    ("name", "target"),
    [
        *((name, "reference") for name in MODELS),
        ("attention_in_blocks", "cpu"),
        *(pytest.param(name, "cpu", marks=pytest.mark.full) for name in NATIVE),
    ],
)
def test_matches_onnx_runtime(name, target):
    model, arrays = MODELS[name]
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, arrays)
    outputs = run(tegula.compile(model, target=target), *arrays.values())
    atol = 5e-3 if name == "bert" else 2e-5  # A row of -10000 leaves its scores few digits in f32.
    for ours, theirs in zip(outputs, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-4, atol, strict=True)


def test_forms_that_onnx_runtime_lacks_on_a_cpu_match_their_spelled_out_ones():
    def result(model, arrays):
        return run(tegula.compile(model, target="reference"), *arrays.values())[0]

    model, arrays = ms("MultiHeadAttention<num_heads=2>(qkv)", qkv=(2, 5, 2, 3, 4))
    parts = {name: arrays["qkv"][:, :, :, n].reshape(2, 5, 8) for n, name in enumerate("qkv")}
    apart = ms("MultiHeadAttention<num_heads=2>(q, k, v)", **parts)
    np.testing.assert_allclose(result(model, arrays), result(*apart), atol=1e-5)

    model, arrays = grouped("", ', ""' * 7 + ", q_scale, k_scale", q_scale=(16,), k_scale=(16,))
    plain, normed = grouped("")
    for name in "qk":
        heads = arrays[name].reshape(2, 5, -1, 16)
        heads = heads / np.sqrt((heads**2).mean(3, keepdims=True) + 1e-6) * arrays[f"{name}_scale"]
        normed[name] = heads.reshape(2, 5, -1)
    np.testing.assert_allclose(result(model, arrays), result(plain, normed), atol=1e-4)


@pytest.mark.parametrize("message", REFUSED)
def test_refusals(message):
    model, arrays = REFUSED[message]
    with pytest.raises(tegula.TegulaError, match=message):
        run(tegula.compile(model, target="reference"), *arrays.values())
