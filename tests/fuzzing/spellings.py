"""What each rule of the graph passes looks for, spelled out in ONNX in the ways that it knows.

A spelling takes a draft and returns its outputs. Whatever it chooses, its rule must apply.
"""

import math

import ml_dtypes
import numpy as np

from .transformers import either_way, turned

SPELLINGS = {}
"""By the name that `--skip` has for the rule or the pass."""


def spelling(name, *, only_singles=False):
    def register(write):
        SPELLINGS[name] = write
        write.only_singles = only_singles
        return write

    return register


def _rows(g):
    """Its axes are often equally long, so that a wrong one still fits."""
    rank, extent = g.randint(2, 4), g.randint(3, 5)
    return g.start([extent if g.chance(0.7) else g.randint(2, 7) for _ in range(rank)])


def _halved_gate(g, x, step):
    gate = either_way(g, "Add", step, 1.0)
    first, second, last = g.choice([(x, gate, 0.5), (x, 0.5, gate), (gate, 0.5, x)])
    return [either_way(g, "Mul", either_way(g, "Mul", first, second), last)]


@spelling("recognize.gelu")
def gelu(g):
    x = _rows(g)
    scaled = g.Div(x, math.sqrt(2)) if g.chance(0.5) else g.Mul(x, math.sqrt(0.5))
    return _halved_gate(g, x, g.Erf(scaled))


@spelling("recognize.gelu_tanh")
def gelu_tanh(g):
    x = _rows(g)
    cube = g.Pow(x, 3.0) if g.chance(0.5) else g.Mul(g.Mul(x, x), x)
    inner = either_way(g, "Add", x, g.Mul(cube, 0.044715))
    return _halved_gate(g, x, g.Tanh(either_way(g, "Mul", inner, math.sqrt(2 / math.pi))))


@spelling("recognize.silu")
def silu(g):
    x = _rows(g)
    return [either_way(g, "Mul", x, g.Sigmoid(x if g.chance(0.5) else g.Mul(x, 1.702)))]


@spelling("recognize.swiglu")
def swiglu(g):
    (opened,) = silu(g)
    return [either_way(g, "Mul", opened, g.start(opened.shape))]


def _last_axes(g, x):
    return list(range(g.choice([x.rank - 1, g.randrange(1, x.rank)]), x.rank))


def _normalized(g, x, axes):
    square = g.Pow(x, 2.0) if g.chance(0.5) else g.Mul(x, x)
    root = g.Sqrt(either_way(g, "Add", g.ReduceMean(square, axes), 0.01))
    if g.chance(0.5):
        return g.Div(x, root)
    return either_way(g, "Mul", x, g.Reciprocal(root) if g.chance(0.5) else g.Div(1.0, root))


def _with_row(g, operator, x, axes):
    return either_way(g, operator, x, g.given(g.normal(x.shape[axes[0] :])))


def _scaled_at_once(g, x, variance, axes):
    inverse = g.Reciprocal(g.Sqrt(either_way(g, "Add", variance, 0.01)))
    factor = either_way(g, "Mul", inverse, g.given(g.normal(x.shape[axes[0] :])))
    return either_way(g, "Mul", x, factor)


@spelling("recognize.mean", only_singles=True)
def mean(g):
    axes = _last_axes(g, x := _rows(g))
    total = g.ReduceSum(x, axes, keepdims=g.randint(0, 1))
    return [g.Div(total, float(math.prod(x.shape[axes[0] :])))]


@spelling("recognize.layernorm")
def layernorm(g):
    axes = _last_axes(g, x := _rows(g))
    centred = g.Sub(x, g.ReduceMean(x, axes))
    if g.chance(0.7):
        scaled = _with_row(g, "Mul", _normalized(g, centred, axes), axes)
    else:
        scaled = _scaled_at_once(g, centred, g.ReduceMean(g.Mul(centred, centred), axes), axes)
    return [_with_row(g, "Add", scaled, axes)]


@spelling("recognize.rmsnorm")
def rmsnorm(g):
    axes = _last_axes(g, x := _rows(g))
    if g.chance(0.7):
        return [_normalized(g, x, axes)]
    return [_scaled_at_once(g, x, g.ReduceMean(g.Mul(x, x), axes), axes)]


@spelling("recognize.rmsnorm_scale")
def rmsnorm_scale(g):
    axes = _last_axes(g, x := _rows(g))
    return [_with_row(g, "Mul", _normalized(g, x, axes), axes)]


def _softmax(g, x, axis, *, logarithm=False):
    shifted = g.Sub(x, g.ReduceMax(x, [axis]))
    total = g.ReduceSum(terms := g.Exp(shifted), [axis])
    return g.Sub(shifted, g.Log(total)) if logarithm else g.Div(terms, total)


@spelling("recognize.softmax")
def softmax(g):
    return [_softmax(g, x := _rows(g), g.randrange(x.rank))]


@spelling("recognize.log_softmax")
def log_softmax(g):
    return [_softmax(g, x := _rows(g), g.randrange(x.rank), logarithm=True)]


def _to_turn(g):
    """x, its halves, and the shape of a table for one half."""
    batch, heads, half = g.randint(1, 2), g.randint(2, 4), g.randint(2, 4)
    tokens = g.choice([heads, 5])
    x = g.start((batch, heads, tokens, 2 * half))
    if g.chance(0.5):
        halves = g.Split(x, axis=-1, num_outputs=2, results=2)
    else:
        halves = [g.Slice(x, [at], [at + half], [-1]) for at in (0, half)]
    return x, *halves, g.choice([(tokens, half), (batch, 1, tokens, half), (heads, 1, half)])


@spelling("recognize.rope")
def rope(g):
    x, first, second, shape = _to_turn(g)
    cos, sin = (g.Concat(*[g.given(g.normal(shape))] * 2, axis=-1) for _ in range(2))
    if g.chance(0.3):
        cos, sin = g.Mul(cos, 2.0), g.Abs(sin)
    rotated = g.Concat(g.Neg(second), first, axis=-1)
    return [either_way(g, "Add", either_way(g, "Mul", x, cos), either_way(g, "Mul", rotated, sin))]


@spelling("recognize.rope_by_halves")
def rope_by_halves(g):
    _, first, second, shape = _to_turn(g)
    cos, sin = (g.Expand(g.given(g.normal(shape)), list(first.shape)) for _ in range(2))
    real = g.Sub(either_way(g, "Mul", first, cos), either_way(g, "Mul", second, sin))
    return [g.Concat(real, either_way(g, "Add", g.Mul(second, cos), g.Mul(first, sin)), axis=-1)]


def _masked(g, scores):
    """Some keys are hidden from all queries, and some queries see no key."""
    shape = [n if g.chance(0.6) else 1 for n in scores.shape[:-1]] + [scores.shape[-1]]
    seen = g.coins(shape, 0.8) & g.coins(shape[-1:], 0.8) & g.coins([*shape[:-1], 1], 0.75)
    lowest = float(ml_dtypes.finfo(g.dtype).min) if g.dtype.kind != "i" else -1e4
    fill = g.choice([-math.inf, lowest, lowest, max(lowest, -1e9), -1e4, -3.0])
    match g.randrange(6):
        case 0:
            return g.Where(g.given(seen), scores, fill)
        case 1:
            return g.Where(g.given(~seen), g.choice([fill, g.given(g.normal(shape))]), scores)
        case 2 | 3:
            return either_way(g, "Add", scores, g.given(np.where(seen, 0, fill).astype(g.dtype)))
        case 4:
            return either_way(g, "Add", scores, g.given(g.normal(shape)))
    return g.node(g.choice(["Mul", "Div"]), scores, g.choice([0.5, 2.0]))


def _repeated_heads(g, shape, group, *, is_unwritten=False):
    """A cache may have a row that was never written."""
    array = g.normal((shape[0], shape[1] // group, *shape[2:]))
    if is_unwritten and g.dtype.kind != "i":
        array[0, :, g.randrange(shape[2])] = np.nan
    if group == 1:
        return g.input(array)
    return g.Reshape(g.Expand(g.Unsqueeze(g.input(array), [2]), [1, 1, group, 1, 1]), list(shape))


@spelling("recognize.attention")
def attention(g):
    batch, heads, group = g.randint(1, 2), g.choice([2, 4]), g.choice([1, 1, 2])
    queries = g.choice([1, 4, 4, 5, 9, 17])
    keys, width = (g.choice([max(queries, 3), 4, 7]) for _ in range(2))
    q = g.start((batch, heads, queries, width))
    k = _repeated_heads(g, (batch, heads, keys, width), group, is_unwritten=g.chance(0.25))
    v = _repeated_heads(g, k.shape, group)
    if g.chance(0.3):
        scores = g.MatMul(g.Mul(q, width**-0.25), g.Mul(turned(g, k), width**-0.25))
    else:
        scores = g.Div(g.MatMul(q, turned(g, k)), width**0.5)
    if g.chance(0.15):
        scores = g.Mul(g.Tanh(g.Div(scores, 3.0)), 3.0)
    for _ in range(g.choice([0, 1, 1, 2, 2, 3])):
        scores = _masked(g, scores)
    if g.chance(0.15):
        scores, v = (g.Reshape(x, [-1, *x.shape[2:]]) for x in (scores, v))
    scores = g.cast(scores, np.float32) if g.dtype.itemsize == 2 and g.chance(0.5) else scores
    weights = g.Softmax(scores, axis=-1) if g.chance(0.8) else _softmax(g, scores, scores.rank - 1)
    if g.chance(0.25):
        weights = g.Where(g.IsNaN(weights), np.zeros((), weights.dtype), weights)
    return [g.MatMul(weights if weights.dtype == g.dtype else g.cast(weights, g.dtype), v)]


def _codes(g, shape, dtype, constant):
    limits = ml_dtypes.iinfo(dtype)
    return g.given(g.integers(limits.min, limits.max + 1, shape).astype(dtype), constant)


def _scales(g, shape, constant=0.7):
    return g.given(np.asarray((np.abs(g.normal(shape)) + 0.5) / 100, g.dtype), constant)


def _dequantized(g, shape, axis, constant=0):
    """With a scale for the tensor, or for each index of an `axis`. A small constant would fold."""
    dtype, is_whole = g.choice([np.uint8, np.int8]), axis is None or g.chance(0.4)
    extents = () if is_whole else shape[axis : axis + 1]
    codes, zero = (_codes(g, each, dtype, constant) for each in (shape, extents))
    return g.DequantizeLinear(codes, _scales(g, extents), zero, axis=axis or 0)


def _matrix_sizes(g):
    return [g.choice([4, 4, 8, 6]) for _ in range(3)]


@spelling("recognize.byte_matmul", only_singles=True)
def byte_matmul(g):
    m, k, n = _matrix_sizes(g)
    b = _dequantized(g, (k, n), 1) if g.chance(0.5) else turned(g, _dequantized(g, (n, k), 0))
    return [g.MatMul(_dequantized(g, (m, k), 0), b)]


def _window(g):
    return {"pads": [g.randint(0, 1) for _ in range(4)], "strides": [g.randint(1, 2), 1]}


@spelling("recognize.byte_conv", only_singles=True)
def byte_conv(g):
    channels, filters = g.choice([(3, 3), (8, 8), (2, 9)])
    x = _dequantized(g, (1, channels, 3, 3), None)
    return [g.Conv(x, _dequantized(g, (filters, channels, 2, 2), 0), **_window(g))]


@spelling("recognize.weight_only_matmul", only_singles=True)
def weight_only_matmul(g):
    """A weight of this size is not folded."""
    k, n, size = 64, g.choice([40, 64]), g.choice([16, 32])
    if g.chance(0.4):
        return [g.MatMul(g.start((3, k)), _dequantized(g, (k, n), 1, constant=1))]
    dtype, groups = g.choice([np.uint8, np.int8, ml_dtypes.int4, ml_dtypes.uint4]), (k // size, n)
    codes, zeros = (_codes(g, shape, dtype, 1) for shape in ((k, n), groups))
    w = g.DequantizeLinear(codes, _scales(g, groups, 1), zeros, axis=0, block_size=size)
    return [g.MatMul(g.start((3, k)), w)]


@spelling("recognize.scale_in_final_store", only_singles=True)
def scale_in_final_store(g):
    m, k, n = _matrix_sizes(g)
    sums = g.MatMulInteger(_codes(g, (m, k), np.uint8, 0), _codes(g, (k, n), np.int8, 0.5))
    return [either_way(g, "Mul", g.cast(sums, g.dtype), g.Mul(_scales(g, (), 0), _scales(g, [n])))]


@spelling("recognize.requantize_sums", only_singles=True)
def requantize_sums(g):
    m, k, n = _matrix_sizes(g)
    sums = g.MatMulInteger(_codes(g, (m, k), np.uint8, 0), _codes(g, (k, n), np.int8, 0.5))
    y = g.Mul(g.cast(sums, g.dtype), _scales(g, [n], 1))
    y = g.Add(y, _scales(g, [n], 1)) if g.chance(0.7) else y
    y = g.Relu(y) if g.chance(0.5) else y
    return [g.QuantizeLinear(y, g.given(np.asarray(3.7, g.dtype), 1), _codes(g, (), np.int8, 1))]


@spelling("recognize.pool_codes", only_singles=True)
def pool_codes(g):
    dtype = g.choice([np.uint8, np.int8])
    parameters = _scales(g, (), 1), _codes(g, (), dtype, 1)
    x = g.DequantizeLinear(_codes(g, (1, 3, 4, 5), dtype, 0), *parameters)
    window = _window(g) | {"pads": [g.randint(0, 1)] * 4}  # `onnx.reference` mixes up the sides.
    return [g.QuantizeLinear(g.MaxPool(x, kernel_shape=[2, 2], **window), *parameters)]


@spelling("merge-siblings")
def siblings(g):
    m, k, width = _matrix_sizes(g)
    x, shared, products = g.start((m, k)), g.start((m, 1)), []
    tail = g.choices(["bias", "shared", "twice", "Relu"], k=g.randint(0, 3))
    for n in g.choices([width, 5], k=g.randint(2, 3)):
        y = g.MatMul(x, g.normal((k, n), k**-0.5))
        for step in tail:
            other = {"bias": g.normal([n]), "shared": shared, "twice": y}.get(step)
            y = g.node(step, y) if other is None else g.Add(y, other)
        products.append(y)
    return products


@spelling("assign-layouts", only_singles=True)
def image(g):
    y = g.Conv(g.start((1, 4, 4, 4)), g.normal((8, 4, 2, 2), 0.25), **_window(g))
    steps = [
        lambda x: g.Mul(x, g.given(g.normal((x.shape[1], 1, 1)))),
        lambda x: g.Concat(x, g.Tanh(x), axis=g.randrange(4)),
        lambda x: g.Pad(x, [0, 0, 1, 0, 0, g.randint(0, 1), 0, 1], 1.5),
        lambda x: g.Slice(x, [1], [9], [g.randint(1, 3)]),
    ]
    for step in g.sample(steps, 2):
        y = step(y)
    return [g.Conv(y, g.normal((8, y.shape[1], 1, 1), 0.25))]


@spelling("simplify")
def identities(g):
    steps = [
        lambda x: either_way(g, "Mul", x, 1.0),
        lambda x: g.Sub(x, 0.0),
        lambda x: g.Div(x, 4.0),
        lambda x: g.Pow(x, 2.0),
        lambda x: g.Neg(g.Neg(x)),
        lambda x: turned(g, turned(g, x)),
        lambda x: g.Reshape(g.Reshape(x, [-1]), list(x.shape)),
        lambda x: g.Slice(g.Concat(g.Abs(x), x, axis=0), [x.shape[0]], [99], [0]),
        lambda x: g.cast(g.cast(x, np.float64), x.dtype),
        lambda x: g.Where(g.given(g.coins(x.shape)), x, x),
    ]
    y = steps[0](_rows(g))
    for step in g.sample(steps, 3):
        y = step(y)
    return [y]
