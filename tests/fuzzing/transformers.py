"""Norms, activations, rope and attention as exporters spell them, and near misses of each."""

import math

import numpy as np

from .drafts import Unfit


def turned(g, x):
    return g.Transpose(x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])


def either_way(g, operator, a, b):
    return g.node(operator, *g.sample([a, b], 2))


def activation(g, x):
    if g.chance(0.5):
        gate = g.Sigmoid(g.choice([x, g.Mul(x, 1.702), g.Neg(x)]))
        y = either_way(g, "Mul", x, gate)
        return g.Mul(y, g.choice([z for z in [x, y, *g.pool] if z.shape == x.shape]))
    step = g.Erf(g.Div(x, g.choice([math.sqrt(2), math.sqrt(2), 1.4])))
    return g.Mul(either_way(g, "Mul", x, g.Add(step, 1.0)), g.choice([0.5, 0.5, 0.51]))


def norm(g, x):
    first = g.choice([x.rank - 1, x.rank - 1, g.randrange(x.rank)])

    def axes():
        return [g.randrange(x.rank)] if g.chance(0.1) else list(range(first, x.rank))

    def row():
        return g.given(g.normal(x.shape[g.randint(0, x.rank) if g.chance(0.2) else first :]), 0.8)

    if g.chance(0.2):
        scale, bias = (g.normal(x.shape[first:]) for _ in range(2))
        return g.LayerNormalization(x, scale, bias, axis=first, epsilon=0.01)
    if g.chance(0.2):
        shifted = g.Sub(x, g.ReduceMax(x, axes()))
        total = g.ReduceSum(terms := g.Exp(shifted), axes())
        return g.Div(terms, total) if g.chance(0.5) else g.Sub(shifted, g.Log(total))
    y = g.Sub(x, g.ReduceMean(x, axes())) if g.chance(0.5) else x
    square = g.Pow(y, 2.0) if g.chance(0.5) else g.Mul(y, y)
    root = g.Sqrt(g.Add(g.ReduceMean(square, axes(), keepdims=int(g.chance(0.9))), 0.01))
    y = g.Div(x if g.chance(0.1) else y, root) if g.chance(0.5) else g.Mul(y, g.Reciprocal(root))
    y = either_way(g, "Mul", y, row()) if g.chance(0.8) else y
    return g.Add(y, row()) if g.chance(0.6) else y


def rope(g, x):
    half = x.shape[-1] // 2
    if x.shape[-1] % 2:
        raise Unfit
    shape = [n if g.chance(keep) else 1 for n, keep in zip(x.shape[::-1], (0.95, 0.8, 0.2, 0.5), strict=False)][::-1]  # fmt: skip
    angles = g.given(g.normal((*shape[:-1], min(half, shape[-1]))))
    if g.chance(0.5):
        first, second = g.Split(x, axis=-1, num_outputs=2, results=2)
    else:
        first, second = (g.Slice(x, [at], [at + half], [-1]) for at in (0, half))
    if g.chance(0.1):
        first, second = second, first
    if g.chance(0.3):
        cos, sin = g.Cos(angles), g.Sin(angles)
        real = g.Sub(g.Mul(first, cos), g.Mul(second, sin))
        return g.Concat(real, g.Add(g.Mul(second, cos), g.Mul(first, sin)), axis=-1)
    if shape[-1] > 1:
        angles = g.Concat(angles, angles if g.chance(0.85) else g.Neg(angles), axis=-1)
    rotated = g.Concat(g.Neg(second), first, axis=-1)
    return g.Add(g.Mul(x, g.Cos(angles)), g.Mul(rotated, g.Sin(angles)))


def _keys(g, q, length, width, group):
    """With one head for each `group` of q's, repeated in turn or as a whole."""
    if length == q.shape[-2] and width == q.shape[-1] and g.chance(0.5):
        return g.choice([x for x in [q, *g.pool] if x.shape == q.shape])
    if group == 1 or q.rank != 4:
        leading = [n if g.chance(0.9) else 1 for n in q.shape[:-2]]
        return g.given(g.normal((*leading, length, width)), 0.1)
    batch, heads = q.shape[:2]
    stored = g.input(g.normal((batch, length, heads // group, width)))
    spread = g.Unsqueeze(g.Transpose(stored, perm=[0, 2, 1, 3]), [axis := g.choice([2, 2, 2, 1])])
    repeated = g.Expand(spread, [group if each == axis else 1 for each in range(5)])
    return g.Reshape(repeated, [batch, heads, length, width])


def _masked(g, scores):
    shape = [n if g.chance(0.6) else 1 for n in scores.shape[g.randrange(scores.rank) :]]
    seen = g.coins(shape, 0.7)
    seen[..., 0] |= g.chance(0.8)
    # ONNX Runtime adds f16 in f32, where some of a score outlives a sum with f16's lowest value.
    lowest = [-3e38, -1e30] if g.dtype == np.float32 else []
    fill = g.choice([-math.inf, *lowest, -20.0])
    match g.randrange(8):
        case 0:
            return either_way(g, "Add", scores, g.given(g.normal(shape)))
        case 1:
            return g.Add(scores, g.given(np.where(seen, 0, fill).astype(g.dtype)))
        case 2:
            return g.Where(g.given(seen), scores, fill)
        case 3:
            return g.Where(g.given(~seen), fill, scores)
        case 4:
            return g.Mul(g.Tanh(g.Div(scores, 3.0)), g.choice([3.0, 2.0, -3.0]))
        case 5:
            return g.Sub(scores, g.given(g.normal(shape)))
        case 6:
            hidden = g.Sub(1.0, g.cast(g.input(seen.astype(np.int64)), g.dtype))
            return g.Add(scores, g.Mul(hidden, max(fill, -1e30 if lowest else -20.0)))
    return g.node(g.choice(["Mul", "Div"]), scores, g.choice([0.5, 2.0, 0.7, -1.0]))


def attention(g, q):
    if q.rank < 2:
        raise Unfit
    length, width = g.choice([q.shape[-2], g.extent()]), q.shape[-1]
    group = g.choice([n for n in range(1, 7) if q.shape[1] % n == 0])
    k = _keys(g, q, length, width, group)
    v = _keys(g, q, length, g.choice([width, g.extent()]), group if g.chance(0.8) else 1)
    if g.chance(0.3):
        scores = g.MatMul(g.Mul(q, width**-0.25), g.Mul(turned(g, k), width**-0.25))
    else:
        scores = g.Div(g.MatMul(q, turned(g, k)), width**0.5)
    for _ in range(g.randint(0, 3)):
        scores = _masked(g, scores)
    is_flat = scores.rank == 4 and v.shape[:2] == scores.shape[:2] and g.chance(0.15)
    if is_flat:
        scores, v = (g.Reshape(x, [-1, *x.shape[2:]]) for x in (scores, v))
    weights = g.Softmax(scores, axis=-1 if g.chance(0.9) else -2)
    if g.chance(0.25):
        weights = g.Where(g.IsNaN(weights), 0.0, weights)
    y = g.MatMul(weights, v)
    if y.rank == 4 and g.chance(0.5):
        return g.Reshape(g.Transpose(y, perm=[0, 2, 1, 3]), [0, 0, -1])
    return y
