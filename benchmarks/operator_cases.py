"""Small ONNX models for each family of `tegula ops` that ONNX Runtime has a counterpart of.

Sizes are those of BERT-base at 512 tokens, of a decoder with a width of 1024, or of ResNet-50.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

Draw = Callable[[np.random.Generator], np.ndarray]

OPSET = 24


class Case:
    """Nodes in ONNX's text syntax, of which the last gives the outputs.

    An operand with a capital in its name is a weight, and the others are inputs. Each is a value
    or a way to draw one. `tolerance` is relative to an output's largest magnitude. ONNX Runtime
    has some operators of the newest `opset` only in a `domain` of its own.
    """

    def __init__(
        self,
        nodes: str,
        tolerance: float = 1e-4,
        opset: int = OPSET,
        domain: str = "",
        **operands: Any,
    ) -> None:
        self.nodes, self.operands = nodes, operands
        self.tolerance, self.opset, self.domain = tolerance, opset, domain


def normal(*shape: int, scale: float = 1, dtype: Any = np.float32) -> Draw:
    return lambda rng: (rng.standard_normal(shape, np.float32) * scale).astype(dtype)


def weight(*shape: int) -> Draw:
    return normal(*shape, scale=math.prod(shape[1:]) ** -0.5)


def uniform(low: float, high: float, *shape: int) -> Draw:
    return lambda rng: rng.uniform(low, high, shape).astype(np.float32)


def below(limit: int, *shape: int, dtype: Any = np.int64) -> Draw:
    return lambda rng: rng.integers(0, limit, shape).astype(dtype)


def boxes(*shape: int) -> Draw:
    """Corners of boxes in a picture of 200 by 200 pixels."""

    def draw(rng: np.random.Generator) -> np.ndarray:
        corner, size = rng.uniform(0, 150, (*shape, 2)), rng.uniform(10, 50, (*shape, 2))
        return np.concatenate([corner, corner + size], -1, dtype=np.float32)

    return draw


TOKENS, WIDE, ROW = normal(512, 768), normal(512, 3072), normal(768)
HEADS, PIXELS = normal(1, 12, 512, 64), normal(1, 64, 56, 56)
MASK = below(2, 512, 768, dtype=bool)
SAME = "pads = [1, 1, 1, 1]"
INT4 = "com.microsoft.MatMulNBits<K = 1024, N = 4096, bits = 4, block_size = 32>"
NIBBLES = below(256, 4096, 32, 16, dtype=np.uint8)
MOE = 'com.microsoft.MoE<k = 2, activation_type = "silu", normalize_routing_weights = 1>'
EXPERTS = {"Up": normal(8, 1024, 512, scale=0.05), "Down": normal(8, 512, 1024, scale=0.05)}
STEP, ZERO = np.float32(0.05), np.uint8(128)

# fmt: off
FAMILIES: dict[str, dict[str, Case]] = {
    "arithmetic": {
        "add": Case("y = Add(a, b)", a=TOKENS, b=TOKENS),
        "exp": Case("y = Exp(x)", x=TOKENS),
        "where": Case("y = Where(c, a, b)", c=MASK, a=TOKENS, b=TOKENS),
    },
    "numbers": {
        "clip": Case("y = Clip(x, Low, High)", x=TOKENS, Low=np.float32(0), High=np.float32(1)),
        "round": Case("y = Round(x)", x=TOKENS),
        "mod": Case("y = Mod(a, B)", a=below(10**6, 512, 768), B=97),
    },
    "transcendental": {
        "atan": Case("y = Atan(x)", x=TOKENS),
        "sinh": Case("y = Sinh(x)", x=TOKENS),
    },
    "logic": {
        "and": Case("y = And(a, b)", a=MASK, b=MASK),
        "isnan": Case("y = IsNaN(x)", x=TOKENS),
    },
    "activations": {
        "gelu": Case("y = Gelu(x)", x=WIDE),
        "sigmoid": Case("y = Sigmoid(x)", x=WIDE),
        "softplus": Case("y = Softplus(x)", x=TOKENS),
    },
    "piecewise": {
        "elu": Case("y = Elu(x)", x=TOKENS),
        "hard-swish": Case("y = HardSwish(x)", x=PIXELS),
    },
    "casts": {
        "to-f16": Case("y = Cast<to = 10>(x)", x=TOKENS),
        "to-i32": Case("y = Cast<to = 6>(x)", x=TOKENS),
    },
    "creation": {
        "one-hot": Case("y = OneHot(i, N, V)", i=below(1000, 512), N=1000, V=np.float32([0, 1])),
    },
    "shape": {
        "transpose": Case("y = Transpose<perm = [0, 1, 3, 2]>(x)", x=HEADS),
        "concat": Case("y = Concat<axis = 1>(a, b)", a=PIXELS, b=PIXELS),
        "pad": Case("y = Pad(x, Pads)", x=PIXELS, Pads=[0, 0, 1, 1] * 2),
    },
    "rearranging": {
        "tile": Case("y = Tile(x, N)", x=TOKENS, N=[2, 2]),
        "trilu": Case("y = Trilu(x)", x=normal(512, 512)),
    },
    "layouts": {
        "depth-to-space": Case('y = DepthToSpace<blocksize = 2, mode = "CRD">(x)', x=PIXELS),
        "space-to-depth": Case("y = SpaceToDepth<blocksize = 2>(x)", x=PIXELS),
    },
    "indexing": {
        "embedding": Case("y = Gather(W, i)", W=normal(30522, 768), i=below(30522, 512)),
        "gather-elements": Case("y = GatherElements<axis = 1>(x, i)", x=TOKENS, i=below(768, 512, 256)),
    },
    "sequences": {
        "reverse-sequence": Case("y = ReverseSequence(x, n)", x=normal(64, 8, 768), n=[64, 50, 9, 33, 64, 1, 20, 47]),
    },
    "scattering": {
        "scatter-rows": Case('y = ScatterND<reduction = "add">(x, i, u)', x=TOKENS, i=below(512, 128, 1), u=normal(128, 768)),
        "scatter-elements": Case('y = ScatterElements<axis = 1, reduction = "add">(x, i, u)', x=TOKENS, i=below(768, 512, 64), u=normal(512, 64)),
    },
    "selection": {
        "nonzero": Case("y = NonZero(x)", x=MASK),
        "compress": Case("y = Compress<axis = 0>(x, c)", x=TOKENS, c=below(2, 512, dtype=bool)),
    },
    "reductions": {
        "sum-rows": Case("y = ReduceSum(x, Axes)", x=TOKENS, Axes=[1]),
        "max-columns": Case("y = ReduceMax(x, Axes)", x=TOKENS, Axes=[0]),
    },
    "statistics": {
        "logsumexp": Case("y = ReduceLogSumExp(x, Axes)", x=TOKENS, Axes=[1]),
        "l2-norm": Case("y = ReduceL2(x, Axes)", x=TOKENS, Axes=[1]),
    },
    "scans": {
        "cumsum": Case("y = CumSum(x, Axis)", x=TOKENS, Axis=1),
    },
    "sorting": {
        "argmax": Case("y = ArgMax<axis = 1>(x)", x=normal(8, 50257)),
        "top-50": Case("y, i = TopK(x, K)", x=normal(8, 50257), K=[50]),
        "sort": Case("y, i = TopK(x, K)", x=normal(64, 768), K=[768]),
    },
    "softmax": {
        "attention-softmax": Case("y = Softmax(x)", x=normal(12, 256, 256)),
        "log-softmax": Case("y = LogSoftmax(x)", x=normal(8, 50257)),
    },
    "norms": {
        "layernorm": Case("y = LayerNormalization(x, S, B)", x=TOKENS, S=ROW, B=ROW),
        "rmsnorm": Case("y = RMSNormalization(x, S)", x=TOKENS, S=ROW),
    },
    "channel_norms": {
        "batchnorm": Case("y = BatchNormalization(x, S, B, B, S)", x=PIXELS, S=uniform(0.5, 2, 64), B=normal(64)),
        "lrn": Case("y = LRN<size = 5>(x)", x=PIXELS),
        "instancenorm": Case("y = InstanceNormalization(x, S, B)", x=PIXELS, S=normal(64), B=normal(64)),
    },
    "losses": {
        "cross-entropy": Case("y = SoftmaxCrossEntropyLoss(x, t)", x=normal(32, 50257), t=below(50257, 32)),
    },
    "linear": {
        "matmul": Case("y = MatMul(x, W)", x=TOKENS, W=weight(768, 768)),
    },
    "products": {
        "gemm": Case("y = Gemm<transB = 1>(x, W, B)", x=TOKENS, W=weight(768, 768), B=ROW),
        "matvec": Case("y = Gemm<transB = 1>(x, W)", x=normal(1, 1024), W=weight(4096, 1024)),
    },
    "determinant": {
        "det": Case("y = Det(x)", 1e-3, x=normal(256, 16, 16)),
    },
    "einsum": {
        "scores": Case('y = Einsum<equation = "bhqd,bhkd->bhqk">(q, k)', q=HEADS, k=HEADS),
    },
    "fourier": {
        "dft": Case("y = DFT<onesided = 1>(x)", 1e-3, x=normal(64, 1024, 1)),
        "stft": Case("y = STFT(x, Hop, W)", 1e-3, x=normal(1, 16000, 1), Hop=160, W=np.hanning(400).astype(np.float32)),
    },
    "recurrent": {
        "lstm": Case("y = LSTM<hidden_size = 256>(x, W, R)", x=normal(64, 8, 256), W=weight(1, 1024, 256), R=weight(1, 1024, 256)),
        "gru": Case("y = GRU<hidden_size = 256>(x, W, R)", x=normal(64, 1, 256), W=weight(1, 768, 256), R=weight(1, 768, 256)),
    },
    "convolution": {
        "conv-3x3": Case(f"y = Conv<{SAME}>(x, W)", x=PIXELS, W=weight(64, 64, 3, 3)),
        "depthwise": Case(f"y = Conv<group = 64, {SAME}>(x, W)", x=PIXELS, W=weight(64, 1, 3, 3)),
    },
    "conv_transpose": {
        "upsampling": Case(f"y = ConvTranspose<strides = [2, 2], {SAME}>(x, W)", x=PIXELS, W=weight(64, 32, 4, 4)),
    },
    "patches": {
        "col2im": Case("y = Col2Im(x, Image, Block)", x=normal(1, 64 * 9, 54 * 54), Image=[56, 56], Block=[3, 3]),
    },
    "pooling": {
        "max-pool": Case(f"y = MaxPool<kernel_shape = [3, 3], strides = [2, 2], {SAME}>(x)", x=normal(1, 64, 112, 112)),
        "avg-pool": Case(f"y = AveragePool<kernel_shape = [3, 3], {SAME}>(x)", x=PIXELS),
    },
    "global_pooling": {
        "global-avg-pool": Case("y = GlobalAveragePool(x)", x=normal(1, 2048, 7, 7)),
    },
    "resizing": {
        "nearest": Case("y = Resize(x, , Scales)", x=PIXELS, Scales=np.float32([1, 1, 2, 2])),
        "bilinear": Case('y = Resize<mode = "linear">(x, , Scales)', x=PIXELS, Scales=np.float32([1, 1, 2, 2])),
    },
    "warping": {
        "grid-sample": Case("y = GridSample(x, grid)", x=PIXELS, grid=uniform(-1, 1, 1, 56, 56, 2)),
    },
    "roi_pooling": {
        "roi-align": Case("y = RoiAlign<output_height = 7, output_width = 7, sampling_ratio = 2, spatial_scale = 0.25>(x, b, i)", opset=21, x=PIXELS, b=boxes(100), i=below(1, 100)),
    },
    "boxes": {
        "nms": Case("y = NonMaxSuppression(b, s, Most, Overlap)", b=boxes(1, 2000), s=uniform(0, 1, 1, 1, 2000), Most=[100], Overlap=np.float32([0.5])),
    },
    "quantization": {
        "quantize": Case("y = QuantizeLinear(x, S, Z)", x=TOKENS, S=STEP, Z=ZERO),
        "dequantize": Case("y = DequantizeLinear(x, S, Z)", x=below(256, 512, 768, dtype=np.uint8), S=STEP, Z=ZERO),
    },
    "dynamic_quantization": {
        "dynamic-quantize": Case("y, s, z = DynamicQuantizeLinear(x)", x=TOKENS),
    },
    "int8": {
        "int8-matmul": Case("y = MatMulInteger(x, W, Z)", x=below(256, 512, 768, dtype=np.uint8), W=normal(768, 768, scale=10, dtype=np.int8), Z=ZERO),
        "int8-conv": Case(f"y = ConvInteger<{SAME}>(x, W, Z)", x=below(256, 1, 64, 56, 56, dtype=np.uint8), W=below(64, 64, 64, 3, 3, dtype=np.uint8), Z=ZERO),
    },
    "scaled_products": {
        "int4-matmul": Case(f"y = {INT4}(x, W, S)", x=normal(128, 1024), W=NIBBLES, S=normal(4096, 32)),
        "int4-matvec": Case(f"y = {INT4}(x, W, S)", x=normal(1, 1024), W=NIBBLES, S=normal(4096, 32)),
    },
    "attention": {
        "full": Case("y = Attention(q, k, v)", q=HEADS, k=HEADS, v=HEADS),
        "causal": Case("y = Attention<is_causal = 1>(q, k, v)", q=HEADS, k=HEADS, v=HEADS),
        "grouped-decode": Case("y = Attention(q, k, v)", q=normal(1, 16, 1, 64), k=normal(1, 4, 2048, 64), v=normal(1, 4, 2048, 64)),
    },
    "positions": {
        "rope": Case("y = RotaryEmbedding(x, Cos, Sin, i)", x=HEADS, Cos=normal(2048, 32), Sin=normal(2048, 32), i=below(2048, 1, 512)),
    },
    "caches": {
        "append": Case("y = TensorScatter(c, x, i)", c=normal(1, 4, 2048, 64), x=normal(1, 4, 1, 64), i=below(2048, 1)),
    },
    "streaming": {
        "causal-conv": Case("y, s = CausalConvWithState(x, W)", opset=29, domain="com.microsoft", x=normal(1, 1024, 512), W=weight(1024, 1, 4)),
        "delta-rule": Case('y, s = LinearAttention<q_num_heads = 12, kv_num_heads = 12, update_rule = "delta">(q, k, v, , , b)', opset=29, domain="com.microsoft", q=normal(1, 128, 768), k=normal(1, 128, 768, scale=0.1), v=normal(1, 128, 768), b=uniform(0, 1, 1, 128, 12)),
    },
    "experts": {
        "moe-prefill": Case(f"y = {MOE}(x, r, Up, , Down)", x=normal(128, 512), r=normal(128, 8), **EXPERTS),
        "moe-decode": Case(f"y = {MOE}(x, r, Up, , Down)", x=normal(1, 512), r=normal(1, 8), **EXPERTS),
    },
    "fused": {
        "add-norm": Case("y = com.microsoft.SkipLayerNormalization(a, b, S, B)", a=normal(1, 512, 768), b=normal(1, 512, 768), S=ROW, B=ROW),
    },
}
# fmt: on
