"""Motifs for graphs of integers or of bools. Their results are exact."""

import numpy as np

from .basics import partner
from .drafts import Unfit

TYPES = [np.int64] * 4 + [np.int32] * 3 + [np.uint8, np.int8] * 2 + [np.int16, np.uint16, np.uint32]


def unary(g, x):
    if g.chance(0.25):
        return g.Clip(x, g.choice([None, 0.0, 1.0]), g.choice([None, 1.0, 50.0]))
    return g.node(g.choice(["Neg", "Abs", "Sign", "BitwiseNot", "Relu"]), x)


def binary(g, x):
    names = "Add Add Sub Mul Min Max BitwiseAnd BitwiseOr BitwiseXor"
    return g.node(g.choice(names.split()), *g.sample([x, partner(g, x.shape)], 2))


def divide(g, x):
    """By anything but 0, or the -1 that may overflow."""
    divisor = g.normal(x.shape[g.randint(0, x.rank) :])
    divisor = g.given(np.where(np.isin(divisor, [0, -1]), g.choice([1, 2, 3, 8]), divisor))
    return g.Div(x, divisor) if g.chance(0.5) else g.Mod(x, divisor, fmod=g.randint(0, 1))


def shift(g, x):
    places = g.integers(0, 8, x.shape[g.randint(0, x.rank) :]).astype(x.dtype)
    return g.BitShift(x, g.given(places), direction=g.choice(["LEFT", "RIGHT"]))


def _connected(g, a, b):
    if g.chance(0.2):
        return g.Not(a)
    return g.node(g.choice(["And", "Or", "Xor", "Equal"]), *g.sample([a, b], 2))


def logic(g, x):
    return _connected(g, x, partner(g, x.shape))


def _compared(g, x):
    name = g.choice(["Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual"])
    return g.node(name, *g.sample([x, partner(g, x.shape)], 2))


def select(g, x):
    condition = _compared(g, x)
    if g.chance(0.4):
        condition = _connected(g, condition, _compared(g, x))
    if g.chance(0.3):
        return g.cast(condition, x.dtype)
    return g.Where(condition, *g.sample([x, partner(g, x.shape)], 2))


def convert(g, x):
    """Through a float only if that holds the values: ONNX leaves its overflow undefined."""
    floats = [np.float32, np.float64] + ([np.float16] if x.dtype.itemsize == 1 else [])
    y = g.cast(x, g.choice([*TYPES, bool, *floats]))
    if y.dtype.kind == "f" and g.chance(0.7):
        y = g.Div(y, np.array(g.choice([2, 4]), y.dtype))
        y = g.node(g.choice(["Floor", "Ceil", "Round", "Identity"]), y)
    return g.cast(y, x.dtype)


def _widened(g, x):
    """For a sum, which could overflow a narrow type."""
    return x if x.dtype == np.int64 else g.cast(x, np.int64 if x.array.size > 2**14 else np.int32)


def reduce(g, x):
    axis, kind = g.randrange(x.rank), g.choice(["Sum", "Max", "Min", "CumSum"])
    if kind == "CumSum":
        y = g.CumSum(_widened(g, x), axis, reverse=g.randint(0, 1), exclusive=g.randint(0, 1))
    else:
        y = _widened(g, x) if kind == "Sum" else x
        y = g.node(f"Reduce{kind}", y, [axis], keepdims=g.randint(0, 1))
    return g.cast(y, x.dtype)


def rank(g, x):
    """Ties are many, and ONNX says which index wins."""
    axis = g.randrange(x.rank)
    if g.chance(0.5):
        name = g.choice(["ArgMax", "ArgMin"])
        indices = g.node(name, x, axis=axis, select_last_index=g.randint(0, 1))
    else:
        count = [g.randint(1, min(x.shape[axis], 20))]
        _, indices = g.TopK(x, count, axis=axis, largest=g.randint(0, 1), results=2)
    return [g.cast(indices, x.dtype), g.GatherElements(x, indices, axis=axis)]


def product(g, x):
    weights = g.integers(0, 4, (x.shape[-1], g.extent())).astype(x.dtype)
    return g.MatMul(x, g.given(weights))


def triangle(g, x):
    return g.Trilu(x, g.given(np.array(g.randint(-2, 2))), upper=g.randint(0, 1))


def look_up(g, x):
    """With indices that the graph computes."""
    dtype, rows = g.choice([np.int32, np.int64]), g.extent()
    indices = g.Mod(g.cast(x, dtype), np.array(rows, dtype))
    if g.chance(0.2):
        return g.cast(g.OneHot(indices, rows, [0, 1], axis=g.randint(-1, x.rank)), x.dtype)
    return g.Gather(g.given(g.normal((rows, *[g.randint(1, 9)] * g.randint(0, 1))), 0.8), indices)


def positions(g, x):
    """Such as those of a causal mask."""
    if x.rank < 2:
        raise Unfit
    rows, columns = (g.Range(0, g.Gather(g.Shape(x), axis), 1) for axis in (-2, -1))
    seen = g.LessOrEqual(columns, g.Add(g.Unsqueeze(rows, [1]), g.given(np.array(g.randint(0, 3)))))
    return g.And(x, seen) if x.dtype == bool else g.Mul(x, g.cast(seen, x.dtype))
