"""Random nodes of ONNX Runtime's own operators, compared with its CPU provider. As a script:

python tests/microsoft_cases.py reference|cpu COUNT [REGEX]
"""

import functools
import re
import sys
import zlib
from dataclasses import dataclass, field

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
from onnx import helper

import tegula
from tegula.support.maths.shapes import ceil_div

BF16, LOWEST = np.dtype(ml_dtypes.bfloat16), float(np.finfo("f4").min)
TOLERANCES = {"float64": 1e-6, "float32": 1e-4, "float16": 4e-3, "bfloat16": 3e-2}


class Draw:
    def __init__(self, *seed):
        self.rng, self.dtype = np.random.default_rng(seed), np.dtype("f4")

    def one(self, *options):
        return options[self.rng.integers(len(options))]

    def maybe(self, *options):
        return self.one(None, self.one(*options))

    def sizes(self, count, least=1, most=4):
        return self.rng.integers(least, most + 1, count).tolist()

    def typed(self, *others):
        """Chooses the type of `floats`."""
        self.dtype = np.dtype(self.one("f4", "f4", "f2", *others))

    def floats(self, *shape, times=1):
        return np.asarray(self.rng.standard_normal(shape) * times).astype(self.dtype)

    def huge(self, *shape):
        """In f16, the sum of two of these often overflows."""
        return self.rng.uniform(-6e4, 6e4, shape).astype(self.dtype)

    def scales(self, *shape):
        return np.asarray(self.rng.uniform(0.02, 0.1, shape)).astype(self.dtype)

    def ints(self, low, high, *shape, dtype="i4"):
        return np.asarray(self.rng.integers(low, high + 1, shape)).astype(dtype)

    def codes(self, dtype, *shape):
        limits = ml_dtypes.iinfo(dtype)
        return self.ints(max(limits.min, -9999), min(limits.max, 9999), *shape, dtype=dtype)

    def weights(self, dtype, *shape):
        """Of 7 bits: without VNNI, ONNX Runtime's sums of two products saturate at 16."""
        return self.codes(dtype, *shape) // 2

    def quantized(self, dtype, *shape):
        return [self.codes(dtype, *shape), self.scales(), self.maybe(self.codes(dtype))]

    def outputs(self, count):
        return [True, *(self.one(True, False) for _ in range(count - 1))]


@dataclass
class Case:
    """None stands for an input or an attribute that is left out."""

    inputs: list
    attributes: dict = field(default_factory=dict)
    outputs: list = (True,)
    constants: tuple = ()
    """The positions of inputs that ONNX Runtime wants as initializers."""
    tolerance: float = 0
    """Of the largest result, if more than its type's."""


CASES = {}


def draws(*operators):
    def register(function):
        for name in operators:
            CASES[name] = functools.partial(function, name) if operators[1:] else function
        return function

    return register


# fmt: off
@draws("Gelu", "BiasGelu", "FastGelu", "QuickGelu")
def _gelu(name, d):
    d.typed()
    x = d.floats(*d.sizes(d.one(1, 2, 3)), times=d.one(1, 30))
    bias = d.floats(x.shape[-1])
    inputs = [x, {"BiasGelu": bias, "FastGelu": d.maybe(bias)}.get(name)]
    return Case(inputs, {"alpha": d.maybe(0.0, -1.0, 1.0, 3.0)} if name == "QuickGelu" else {})


@draws("FusedMatMul", "TransposeMatMul")
def _matmul(name, d):
    d.typed(*(["f8"] if name == "FusedMatMul" else []))
    (m, k, n), times = d.sizes(3), d.one(1, 200)
    options = {f"trans{x}": d.maybe(0, 1, 1) for x in "AB"}
    ranks = d.sizes(2)
    if name == "FusedMatMul" and d.one(0, 1):
        options, ranks = options | {f"transBatch{x}": d.one(0, 1, 1) for x in "AB"}, [d.one(3, 4)] * 2

    def operand(side, rank, matrix):
        batch = [d.one(1, size, size) for size in (2, 3)][4 - rank :]
        rows, columns = matrix[::-1] if options[f"trans{side}"] else matrix
        shape = (rows, *batch, columns) if options.get(f"transBatch{side}") else (*batch, rows, columns)
        return d.floats(*(shape if rank > 1 else [k]), times=times)

    alpha = d.maybe(0.0, -2.0) if times == 1 else 0.01
    return Case(list(map(operand, "AB", ranks, [(m, k), (k, n)])), options | {"alpha": alpha})


@draws("FusedGemm")
def _gemm(d):
    d.typed()
    m, k, n = d.sizes(3)
    options = {"transA": d.maybe(1), "transB": d.maybe(1), "alpha": d.maybe(0.5), "beta": d.maybe(0.0, 2.0)}
    activation, *parameters = d.one(
        ["Relu"], ["Sigmoid"], ["Tanh"], ["Softplus"], ["Softsign"], ["Elu", "alpha"], ["LeakyRelu", "alpha"],
        ["ThresholdedRelu", "alpha"], ["Selu", "alpha", "gamma"], ["HardSigmoid", "alpha", "beta"],
        ["ScaledTanh", "alpha", "beta"], ["ParametricSoftplus", "alpha", "beta"],
    )
    options |= {f"activation_{name}": d.one(0.25, 1.5) for name in ("alpha", "beta", "gamma") if name in parameters or not d.one(0, 1, 2)}
    times = d.one(1, 1, 300)
    a, b = d.floats(*((k, m) if options["transA"] else (m, k)), times=times), d.floats(*((n, k) if options["transB"] else (k, n)), times=times)
    return Case([a, b, d.maybe(d.floats(*d.one((), (n,), (m, 1), (m, n))))], options | {"activation": activation})


def _window(d, rank, *, dilates=True):
    """The attributes, and extents for the input."""
    padding = d.one(None, None, "VALID", "SAME_UPPER", "SAME_LOWER")
    kernel = d.sizes(rank, 2, 3)
    options = {"kernel_shape": kernel, "auto_pad": padding, "strides": d.maybe(d.sizes(rank, 1, 2))}
    if not padding:
        options |= {"pads": d.maybe(d.sizes(2 * rank, 0, 1)), "dilations": d.maybe(d.sizes(rank, 1, 2)) if dilates else None}
    return options, d.sizes(rank, 5, 7)


@draws("FusedConv")
def _conv(d):
    d.typed()
    (options, image), groups = _window(d, d.one(1, 2, 2, 3)), d.one(1, 2)
    activation, values = d.one(
        (None, None), ("Relu", None), ("Tanh", None), ("Sigmoid", None), ("LeakyRelu", [0.3]),
        ("HardSigmoid", [0.3, 0.4]), ("Clip", [-0.5, 1.0]), ("Clip", [1.0, -0.5]), ("HardSwish", None), ("Relu", [0.5]),
    )
    batch, addend = d.one(1, 2), None
    if d.one(0, 1):
        options, addend = {"kernel_shape": options["kernel_shape"], "auto_pad": "SAME_UPPER"}, d.floats(batch, 4, *image)
    inputs = [d.floats(batch, 2 * groups, *image), d.floats(4, 2, *options["kernel_shape"]), d.maybe(d.floats(4)), addend]
    return Case(inputs, options | {"group": groups, "activation": activation, "activation_params": values})


@draws("SkipLayerNormalization", "SkipSimplifiedLayerNormalization")
def _skip_norm(name, d):
    d.typed("f2", "f8", BF16)
    shape, large = [*d.sizes(d.one(1, 2, 2)), 12], d.one(d.floats, d.huge)
    skip = large(*d.one(shape, shape[-2:], [1, *shape[-2:]][-len(shape) :]))
    shift = [] if "Simplified" in name else [d.maybe(d.floats(12))]
    return Case([large(*shape), skip, d.floats(12), *shift, d.maybe(large(12))], {"epsilon": d.maybe(0.5)}, d.outputs(4))


@draws(".SimplifiedLayerNormalization", ".LayerNormalization")
def _norm(name, d):
    d.typed("f8", BF16)
    shape = [*d.sizes(d.one(0, 1, 2, 3)), 12]
    axis = d.maybe(*range(-len(shape), len(shape)))
    inner = shape[-1 if axis is None else axis :]
    x, form = d.one(d.floats, d.huge)(*shape), d.one(inner, inner, [1, *inner][-len(shape) :], [12], [1], shape)
    is_rms = "Simplified" in name
    inputs = [x, d.floats(*form), None if is_rms else d.maybe(d.floats(*form))]
    return Case(inputs, {"axis": axis, "epsilon": d.maybe(0.5), "stash_type": d.maybe(1)}, d.outputs(2 if is_rms else 3))


@draws("EmbedLayerNormalization")
def _embedding(d):
    d.typed()
    shape, table, has_segments = d.sizes(2), d.one(d.floats, d.huge), d.one(0, 1)
    inputs = [
        d.ints(0, 4, *shape), d.ints(0, 1, *shape) if has_segments else None,
        table(5, 8), table(6, 8), table(2, 8) if has_segments else None, d.floats(8), d.floats(8),
        d.maybe(d.ints(0, d.one(1, 2), *shape)), d.maybe(d.ints(0, 5, d.one(1, shape[0]), shape[1])),
    ]
    return Case(inputs, {"epsilon": d.maybe(0.5), "mask_index_type": d.maybe(0, 1)}, [True, True, d.one(0, 1)])


@draws("QEmbedLayerNormalization")
def _quantized_embedding(d):
    shape, dtype, has_segments = d.sizes(2), d.one("u1", "i1"), d.one(0, 1)

    def five(make):
        return [make(n) if n != 2 or has_segments else None for n in range(5)]

    shapes = (5, 8), (6, 8), (2, 8), (8,), (8,)
    inputs = [
        d.ints(0, 4, *shape), d.ints(0, 1, *shape) if has_segments else None, *five(lambda n: d.codes(dtype, *shapes[n])),
        d.maybe(d.ints(0, 1, *shape)), *five(lambda _: d.scales()), *five(lambda _: d.codes(dtype)),
    ]
    return Case(inputs, {"epsilon": d.maybe(0.5)}, [True, True])


def _masking(d, batch, queries, keys, *more_masks):
    """A padding mask, a bias for two heads, the attributes, and a tolerance."""
    mask = d.maybe(
        d.ints(0, keys, batch), d.ints(0, keys, 2 * batch), d.ints(0, 1, batch, keys), d.ints(-1, 2, batch, keys),
        d.ints(0, 1, batch, queries, keys), d.ints(0, keys, 3 * batch + 2), *more_masks,
    )
    bias = d.floats(d.one(1, batch), d.one(1, 2), queries, keys)
    bias[d.ints(0, 1, *bias.shape) > d.one(0, 1, 1)] = d.one(np.finfo(d.dtype).min, -np.inf) if d.dtype == "f4" else -9
    options = {"num_heads": 2, "scale": d.maybe(0.0, 0.7), "unidirectional": d.one(None, 0, 1, 1)}
    options["mask_filter_value"] = d.one(None, -2.0, -1e9, LOWEST, -np.inf)
    # A row of -10000 leaves its scores few digits in f32.
    return mask, d.maybe(bias), options, 2e-3 if mask is not None and not options["mask_filter_value"] else 0.0


@draws("Attention")
def _attention(d):
    d.typed()
    (batch, tokens), past = d.sizes(2), d.one(None, None, 0, 3)
    mask, bias, options, tolerance = _masking(d, batch, tokens, tokens + (past or 0), d.ints(0, 1, d.one(1, batch), 1))
    sizes = d.maybe([8, 8, 8], [6, 6, 12] if past is None else [4, 4, 4])
    width = sum(sizes or [24])
    cache = None if past is None else d.floats(2, batch, 2, past, width // 6)
    inputs = [d.floats(batch, tokens, 5), d.floats(5, width, times=0.5), d.floats(width), mask, cache, bias if past is None else None]
    options |= {"qkv_hidden_sizes": sizes, "do_rotary": d.maybe(0), "rotary_embedding_dim": d.maybe(32), "past_present_share_buffer": d.maybe(0)}
    return Case(inputs, options, [True, past is not None or (not sizes and d.one(0, 1))], tolerance=tolerance)


@draws("QAttention")
def _quantized_attention(d):
    (batch, tokens), past, dtype, columns = d.sizes(2), d.one(None, None, 3), d.one("u1", "i1"), d.one((), (24,))
    mask, _, options, tolerance = _masking(d, batch, tokens, tokens + (past or 0))
    inputs = [
        d.codes("u1", batch, tokens, 5), d.weights(dtype, 5, 24), d.floats(24), d.scales() / 10, d.scales(*columns) / 3, mask,
        d.maybe(d.codes("u1")), d.maybe(d.weights(dtype, *columns)), past and d.floats(2, batch, 2, past, 4),
    ]
    return Case(inputs, options, [True, bool(past)], tolerance=tolerance)


@draws("MultiHeadAttention")
def _multi_head_attention(d):
    d.typed()
    (batch, queries, keys), (width, by_head) = d.sizes(3), d.one((4, 0), (4, 0), (6, 0), (4, 1))
    keys, past = d.one(keys, queries), None if by_head or width != 4 else d.maybe(0, 3)
    mask, bias, options, tolerance = _masking(d, batch, queries, keys + (past or 0))
    k, v = (d.floats(*((batch, 2, keys, n) if by_head else (batch, keys, 2 * n))) for n in (4, width))
    caches = [None if past is None else d.floats(batch, 2, past, 4) for _ in "kv"]
    inputs = [d.floats(batch, queries, 8), k, v, d.maybe(d.floats(16 + 2 * width)), mask, bias, *caches]
    gives_present = past is not None or d.one(0, 1)
    return Case(inputs, options, [True, gives_present, gives_present, d.one(0, 0, 1)], tolerance=tolerance)


@draws("RotaryEmbedding")
def _rotary(d):
    d.typed()
    batch, heads, tokens = d.sizes(3)
    turned = d.maybe(0, 4, 8)
    x = d.floats(*d.one((batch, heads, tokens, 8), (batch, tokens, heads * 8)))
    positions = d.ints(0, 5, *d.one((), (1,), (batch, tokens), (batch, tokens)), dtype="i8")
    options = {"num_heads": heads if turned else d.maybe(0, heads), "rotary_embedding_dim": turned, "interleaved": d.maybe(0, 1)}
    columns = d.one(2, 4) if turned != 8 else 4
    return Case([x, positions, d.floats(9, columns), d.floats(9, columns)], options | {"scale": d.maybe(1.0, 2.0), "is_packed_batching": d.maybe(0)})


@draws("GroupQueryAttention")
def _grouped_attention(d):
    d.typed()
    (batch, tokens), key_heads, width, phase = d.sizes(2), d.one(1, 2, 4), d.one(16, 32), d.one("prompt", "chunk", "step")
    batch, tokens = 1 if phase == "chunk" else batch, 1 if phase == "step" else tokens
    total = tokens + (0 if phase == "prompt" else d.one(1, 4))
    lengths = np.minimum(d.ints(1, d.one(total, 99), batch), total) if phase != "chunk" else np.int32([total])
    room = d.one(total - tokens, total + 2, *([None] if phase == "prompt" else []))
    caches = [None, None]
    if room is not None:  # What a cache holds after its sequence is not defined.
        caches = [d.floats(batch, key_heads, room, width) * (np.arange(room)[:, None] < lengths[:, None, None, None] - tokens) for _ in "kv"]
    parts = [d.floats(batch, tokens, n * width) for n in (4, key_heads, key_heads)]
    rotates, columns = d.maybe(0, 1, 1, 1), d.one(8, width // 2)
    tables = [d.floats(12, columns, times=0.7) if rotates else None for _ in "cs"]
    inputs = [
        *d.one(parts, [np.concatenate(parts, 2), None, None]), *caches, lengths - 1, np.array(total, "i4").reshape(d.one((), (1,))), *tables,
        d.maybe(d.ints(0, 6, batch, tokens, dtype="i8")), d.maybe(d.floats(d.one(1, batch), d.one(1, 4), tokens, total)), d.maybe(d.floats(4)),
    ]
    options = {
        "num_heads": 4, "kv_num_heads": key_heads, "do_rotary": rotates, "rotary_interleaved": d.maybe(0, 1), "scale": d.maybe(0.0, 0.3),
        "softcap": d.maybe(0.0, 1.5, -1.0), "local_window_size": d.maybe(-1, 0, 1, 2, 3), "smooth_softmax": d.maybe(-1, 0, 1), "causal": d.maybe(0, 1),
        "qk_output": d.maybe(0), "k_quant_type": d.maybe("NONE"), "v_quant_type": d.maybe("NONE"), "qk_norm_epsilon": d.maybe(0.5),
    }
    return Case(inputs, options, [True] * 3)


@draws("MoE")
def _experts(d):
    d.typed()
    shape, activation = [*d.sizes(d.one(1, 2)), 8], d.one(None, "relu", "gelu", "silu", "identity", "swiglu", "swiglu")
    inner, tokens = d.one(6, 8), int(np.prod(shape[:-1]))
    first = inner * (2 if activation == "swiglu" else 1)
    logits = d.one(d.floats(tokens, 4), d.ints(0, 1, tokens, 4, dtype=d.dtype))
    is_turned = d.one(0, 0, 1)
    w1, w2 = (d.floats(4, *(matrix[::-1] if is_turned else matrix)) for matrix in ((first, 8), (8, inner)))
    options = {
        "k": d.maybe(1, 2, 4), "activation_type": activation, "normalize_routing_weights": d.maybe(0, 1), "use_sparse_mixer": d.maybe(0),
        "swiglu_fusion": 1 if activation == "swiglu" else d.maybe(0, 1), "swiglu_limit": d.maybe(0.0, 1.5), "swiglu_limit_after_activation": d.maybe(0),
        "activation_alpha": d.maybe(1.7), "activation_beta": d.maybe(1.0),
    }
    return Case([d.floats(*shape), logits, w1, d.maybe(d.floats(4, first)), w2, d.maybe(d.floats(4, 8))], options)


@draws("MatMulNBits")
def _weight_only_product(d):
    d.typed()
    bits, size, k, n = d.one(2, 4, 4, 8), d.one(16, 32, 128), d.one(5, 16, 40, 96), d.one(1, 3, 8)
    groups = ceil_div(k, size)
    zeros = d.maybe(d.codes("u1", n, ceil_div(groups * bits, 8)), d.floats(n, groups) + 2)
    scales, flat = d.scales(n, groups), d.one(np.asarray, np.ravel)
    inputs = [
        d.floats(*d.sizes(d.one(0, 1, 2)), k), d.codes("u1", n, groups, size * bits // 8), flat(scales),
        None if zeros is None else flat(zeros), None, d.maybe(d.floats(n)),
    ]
    options = {"K": k, "N": n, "bits": d.maybe(4) if bits == 4 else bits, "block_size": size, "accuracy_level": d.maybe(0, 1), "weight_prepacked": d.maybe(0)}
    return Case(inputs, options)


@draws("MatMulBnb4")
def _codebook_product(d):
    d.typed()
    size, k, n = d.one(16, 64), d.one(5, 16, 40), d.one(1, 3, 8)
    inputs = [d.floats(*d.sizes(d.one(0, 1, 2)), k), d.codes("u1", ceil_div(n * k, 2)), d.scales(ceil_div(n * k, size))]
    return Case(inputs, {"K": k, "N": n, "block_size": size, "quant_type": d.one(0, 1), "transB": d.maybe(1), "training_mode": d.maybe(0, 1)})


@draws("GatherBlockQuantized")
def _quantized_gather(d):
    d.typed()
    dtype = np.dtype(d.one("u1", "u1", "u1", ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.float8_e4m3fn, ml_dtypes.float4_e2m1fn))
    rank, size, is_byte, is_float = d.one(2, 3), d.one(16, 32, 128), dtype == "u1", "float" in dtype.name
    bits = d.one(2, 4, 8) if is_byte else 4
    gathered, blocked = (0, rank - 1) if is_byte else d.sizes(2, 0, rank - 1)
    shape = d.sizes(rank, 2)
    shape[blocked] = d.one(16, 40, 48, 64)
    counts = [ceil_div(extent, size) if axis == blocked else extent for axis, extent in enumerate(shape)]
    packed = [[*x[:-1], ceil_div(x[-1] * bits, 8)] if is_byte else x for x in (shape, counts)]
    data, zeros = (d.floats(*x).astype(dtype) if is_float else d.codes(dtype, *x) for x in packed)
    indices = d.ints(-shape[gathered], shape[gathered] - 1, *d.sizes(d.one(0, 1, 2)), dtype=d.one("i4", "i8"))
    options = {"gather_axis": gathered - d.one(0, rank), "quantize_axis": blocked - d.one(0, rank), "block_size": d.maybe(128) if size == 128 else size}
    inputs = [data, indices, d.scales(*counts), None if is_float else d.maybe(zeros)]
    return Case(inputs, options | {"bits": bits if is_byte else None}, constants=(0, 3))


def _columns(d, dtype, k, n):
    """A matrix, its scales and its zero points."""
    batch = d.one((), (), (2,))
    form = d.one((), (1,), (*batch, 1, n), *([] if batch else [(n,)]))
    return d.weights(dtype, *batch, k, n), d.scales(*form), d.maybe(d.weights(dtype, *form))


@draws("MatMulIntegerToFloat", "DynamicQuantizeMatMul")
def _integer_product(name, d):
    (m, k, n), dtype = d.sizes(3), d.one("u1", "u1", "i1")
    b, scale, zero = _columns(d, d.one(dtype, "i1"), k, n)
    shape, bias = d.one((k,), (m, k), (2, m, k)), d.maybe(d.floats(n))
    if name == "DynamicQuantizeMatMul":
        return Case([d.one(np.asarray, np.abs, np.zeros_like)(d.floats(*shape)), b, scale, zero, bias])
    a, a_scale, a_zero = d.quantized(dtype, *shape)
    scales = [d.one(a_scale, a_scale, d.scales(*shape[:-1], 1)), scale]
    return Case([a, b, *d.one(scales, scales[::-1] if n > 1 else scales), a_zero, zero, bias])


@draws("QGemm")
def _quantized_gemm(d):
    (m, k, n), dtype = d.sizes(3), d.one("u1", "i1")
    options = {"transA": d.maybe(1), "transB": d.maybe(1), "alpha": d.maybe(0.5, -2.0)}
    form, own = d.one((), (1,), (n,)), d.one(dtype, "i1")
    inputs = [
        d.codes(dtype, *((k, m) if options["transA"] else (m, k))), d.scales(), d.codes(dtype),
        d.weights(own, *((n, k) if options["transB"] else (k, n))), d.scales(*form), d.weights(own, *form),
        d.maybe(d.codes("i4", *d.one((), (n,), (m, 1), (m, n)))), *d.one([], [d.scales() * 20, d.codes(dtype)]),
    ]
    return Case(inputs, options)


@draws("QuantizeLinear", "DequantizeLinear")
def _linear_quantization(name, d):
    dtype, shape = np.dtype(d.one("u1", "i1", "u2", "i2", *(["i4"] if name[0] == "D" else []))), d.sizes(d.one(2, 3), 2)
    axis = d.maybe(*range(-len(shape), len(shape)))
    form = d.one((), (1,), (shape[1 if axis is None else axis],))
    x = d.floats(*shape, times=d.one(3, 1e4)) if name[0] == "Q" else d.codes(dtype, *shape)
    return Case([x, d.scales(*form), d.maybe(d.codes(dtype, *form) * (dtype != "i4"))], {"axis": axis})


@draws("QLinearAdd", "QLinearMul")
def _quantized_binary(name, d):
    dtype, shapes = d.one("u1", "i1"), [d.one((), (5,), (3, 1), (2, 3, 5)) for _ in "ab"]
    operands = (x for shape in shapes for x in (d.codes(dtype, *shape), d.scales(), d.codes(dtype)))
    return Case([*operands, d.scales() * (8 if "Mul" in name else 1), d.codes(dtype)])


@draws("QLinearSigmoid", "QLinearLeakyRelu")
def _quantized_activation(name, d):
    dtype = d.one("u1", "i1")
    _, scale, zero = d.quantized(dtype)
    options = {"alpha": d.maybe(0.3, -2.0)} if "Relu" in name else {}
    return Case([*d.quantized(dtype, 3, 20), scale / (1 if options else 10), zero], options)


@draws("QLinearSoftmax")
def _quantized_softmax(d):
    dtype = d.one("u1", "i1")
    scale, zero = np.array(1 / d.one(256, 256, 255, 100.5), "f4"), np.array(np.iinfo(dtype).min + d.one(0, 0, 9), dtype)
    options = {"axis": d.maybe(0, 1, -2, 2), "opset": d.one(11, 13)}
    return Case([*d.quantized(dtype, *d.sizes(3, 2)), scale, zero], options, constants=(1,))


@draws("QLinearConcat")
def _quantized_concat(d):
    dtype = d.one("u1", "i1")
    result = [d.scales(), d.codes(dtype)]
    parts = [[d.codes(dtype, 3, 4), *d.one(result, [d.scales(), d.codes(dtype)])] for _ in range(d.one(1, 2, 3))]
    return Case([*result, *(x for part in parts for x in part)], {"axis": d.one(0, 1, -1)})


@draws("QLinearWhere")
def _quantized_where(d):
    dtype, (first, *shapes) = d.one("u1", "i1"), [d.one((5,), (3, 1), (2, 3, 5)) for _ in "cxy"]
    sides = (x for shape in shapes for x in (d.codes(dtype, *shape), d.scales(), d.codes(dtype)))
    return Case([d.ints(0, 1, *first, dtype="?"), *sides, d.scales(), d.codes(dtype)], constants=(2, 3, 5, 6, 7, 8))


@draws("QLinearGlobalAveragePool", "QLinearAveragePool", "NhwcMaxPool")
def _quantized_pool(name, d):
    dtype, is_last = d.one("u1", "i1"), 1 if name == "NhwcMaxPool" else d.maybe(0, 1, 1)
    options, image = _window(d, d.one(1, 2, 2, 3), dilates=name == "NhwcMaxPool")
    x = d.codes(dtype, *((2, *image, 3) if is_last else (2, 3, *image)))
    options["ceil_mode"] = None if options["auto_pad"] else d.maybe(1)
    if name == "NhwcMaxPool":
        return Case([x], options)
    options = {} if "Global" in name else options | {"count_include_pad": d.maybe(1)}
    return Case([x, d.scales(), d.codes(dtype), d.scales(), d.codes(dtype)], options | {"channels_last": is_last})


@draws("QLinearConv")
def _quantized_conv(d):
    dtype, is_last, groups, form = d.one("u1", "i1"), d.maybe(0, 1, 1), d.one(1, 2), d.one((), (4,))
    options, image = _window(d, d.one(1, 2))
    x, own = d.codes(dtype, *((2, *image, 2 * groups) if is_last else (2, 2 * groups, *image))), d.one(dtype, "i1")
    filters = [d.weights(own, 4, 2, *options["kernel_shape"]), d.scales(*form), np.full(form, d.weights(own))]
    inputs = [x, d.scales(), d.codes(dtype), *filters, d.scales() * 50, d.codes(dtype), d.maybe(d.codes("i4", 4))]
    return Case(inputs, options | {"group": groups, "channels_last": is_last})


@draws("DynamicQuantizeLSTM")
def _quantized_lstm(d):
    (steps, batch), direction, dtype = d.sizes(2), d.maybe("reverse", "bidirectional"), d.one("u1", "i1")
    ways = 2 if direction == "bidirectional" else 1
    form = d.one((ways,), (ways, 12))
    parameters = [x for _ in "wr" for x in (d.scales(*form) / 5, np.full(form, 64 if dtype == "u1" else 0, dtype))]
    inputs = [
        d.floats(steps, batch, 5), d.weights(dtype, ways, 5, 12), d.weights(dtype, ways, 3, 12), d.maybe(d.floats(ways, 24)),
        None, *(d.maybe(d.floats(ways, batch, 3)) for _ in "hc"), d.maybe(d.floats(ways, 9)), *parameters,
    ]
    return Case(inputs, {"hidden_size": 3, "direction": direction, "clip": d.maybe(0.8), "input_forget": d.maybe(1)}, d.outputs(3))
# fmt: on


def model_for(operator, case, draw):
    """The model and its inputs. An operator with a dot in front is in the standard's domain."""
    nodes, weights, feed, names = [], [], {}, []
    for position, x in enumerate(case.inputs):
        names.append("" if x is None else f"x{position}")
        if x is None:
            continue
        x, name = np.asarray(x), names[-1]
        if x.dtype == BF16:  # Which ONNX Runtime neither takes from NumPy nor gives to it.
            nodes.append(helper.make_node("Cast", [f"{name}_f32"], [name], to=onnx.TensorProto.BFLOAT16))  # fmt: skip
            x, name = x.astype("f4"), f"{name}_f32"
        if position in case.constants or (position and draw.one(0, 1)):
            weights.append(onnx.numpy_helper.from_array(x, name))
        else:
            feed[name] = x
    outputs = [f"y{n}" if is_wanted else "" for n, is_wanted in enumerate(case.outputs)]
    # ONNX Runtime wants the last zero point of a QLinear operator named, if only by nothing.
    for each in [outputs] if operator.startswith("QLinear") else [names, outputs]:
        while not each[-1]:
            each.pop()
    domain = "" if operator.startswith(".") else "com.microsoft"
    nodes.append(helper.make_node(operator.lstrip("."), names, outputs, domain=domain, **case.attributes))  # fmt: skip
    outputs = list(filter(None, outputs))
    if draw.dtype == BF16:
        nodes += [helper.make_node("Cast", [y], [f"{y}_f32"], to=1) for y in outputs]
        outputs = [f"{y}_f32" for y in outputs]
    ports = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in feed.items()
    ]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    if operator in ("MultiHeadAttention", "QLinearWhere"):  # It cannot infer all types of these.
        code = helper.np_dtype_to_tensor_dtype(case.inputs[1].dtype)
        results = [helper.make_tensor_value_info(name, code, None) for name in outputs]
    graph = helper.make_graph(nodes, "m", ports, results, weights)
    opsets = [helper.make_opsetid("", 14), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, ir_version=11, opset_imports=opsets), feed


def session_of(model, level="DISABLE_ALL", optimised_path=""):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, f"ORT_{level}")
    options.optimized_model_filepath = str(optimised_path)
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def assert_close(ours, theirs, tolerance):
    """The tolerance is relative to the largest finite result."""
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    if theirs.dtype.kind in "iu" and theirs.itemsize <= 2:
        # How ONNX Runtime rounds a code that is nearly a tie depends on the CPU.
        errors = np.abs(ours.astype(int) - theirs)
        assert errors.max(initial=0) <= 1, f"a code is off by {errors.max()}"
        assert errors.sum() <= 1 + errors.size // 100, f"{errors.sum()} of {errors.size} differ"
    else:
        largest = float(np.abs(theirs[np.isfinite(theirs) & (theirs > np.float32(LOWEST / 2))]).max(initial=1e-2))  # fmt: skip
        wide = ours.astype("f8"), theirs.astype("f8")
        np.testing.assert_allclose(*wide, tolerance, tolerance * largest)


def compare(operator, seed, target, symbolic=False):
    """Whether ONNX Runtime runs the case. If it does not, Tegula may give an error too."""
    draw = Draw(zlib.crc32(operator.encode()), seed)
    case = CASES[operator](draw)
    model, feed = model_for(operator, case, draw)
    try:
        expected = session_of(model).run(None, feed)
    except Exception:  # Its errors share no other base.
        expected = None
    for port in model.graph.input if symbolic else ():
        dims = port.type.tensor_type.shape.dim
        for dim in dims[:-1] or dims:
            dim.Clear()
    try:
        outputs = tegula.compile(model, target=target, threads=1).run(feed)
        for ours, theirs in zip(outputs.values(), expected, strict=True) if expected else ():
            assert_close(ours, theirs, max(TOLERANCES[draw.dtype.name], case.tolerance))
    except Exception as error:
        if expected or not isinstance(error, tegula.TegulaError):
            given = {key: x for key, x in case.attributes.items() if x is not None}
            inputs = [f"{n}:{x.dtype}{list(x.shape)}" for n, x in enumerate(case.inputs) if x is not None]  # fmt: skip
            error.add_note(f"{operator}, seed {seed}: {given} {' '.join(inputs)} -> {[y.name for y in model.graph.output]}")  # fmt: skip
            raise
    return expected is not None


if __name__ == "__main__":
    target, count, pattern = sys.argv[1], int(sys.argv[2]), "".join(sys.argv[3:])
    for operator in (name for name in CASES if re.search(pattern, name)):
        compared = failed = 0
        for seed in range(count):
            try:
                compared += compare(operator, seed, target)
            except Exception as error:
                failed += 1
                print(" ", *getattr(error, "__notes__", ()), " ".join(repr(error).split())[:200])
        print(f"{operator}: {compared} match, {failed} fail, of {count}", flush=True)
