"""Motifs of one operator or a few. Those that only move elements suit every type."""

import contextlib

import numpy as np

from . import transformers
from .drafts import Unfit

_LAST = 2**62


def partner(g, shape):
    """Something that broadcasts to `shape`, if possible an earlier value."""
    fitting = [x for x in g.pool if x.rank <= len(shape) and all(a in (1, b) for a, b in zip(x.shape[::-1], shape[::-1], strict=False))]  # fmt: skip
    if fitting and g.chance(0.6):
        return g.choice(fitting)
    if g.chance(0.15):
        return g.constant(g.choice([0.0, -0.0, 1.0, 2.0, 0.5, -1.0]))
    return g.given(g.normal([n if g.chance(0.7) else 1 for n in shape[g.randint(0, len(shape)) :]]))


def changed(g, x):
    """Other elements, which are no larger."""
    return g.node({"f": "Tanh", "b": "Not"}.get(x.dtype.kind, "BitwiseNot"), x)


def unary(g, x):
    plain = "Relu Tanh Sigmoid Neg Abs Erf Softplus LeakyRelu HardSwish Gelu Sin Elu Identity"
    return g.Clip(x, -0.5, 1.0) if g.chance(0.1) else g.node(g.choice(plain.split()), x)


def binary(g, x):
    other = partner(g, x.shape)
    if g.chance(0.1):
        return g.Div(x, g.Add(g.Abs(other), 1.0))
    if g.chance(0.1):
        return g.Where(g.given(g.coins(other.shape)), *g.sample([x, other], 2))
    return g.node(g.choice(["Add", "Add", "Mul", "Mul", "Sub", "Max"]), *g.sample([x, other], 2))


def transpose(g, x):
    return g.Transpose(x, perm=g.sample(range(x.rank), x.rank))


def reshape(g, x):
    left, shape = x.array.size, []
    for _ in range(g.randint(0, 3)):
        shape.append(g.choice([n for n in range(1, min(left, 200) + 1) if left % n == 0]))
        left //= shape[-1]
    return g.Reshape(x, g.sample([*shape, left], len(shape) + 1))


def expand(g, x):
    y = g.Unsqueeze(x, [g.randint(0, x.rank)]) if x.rank < 5 else x
    return g.Expand(y, [g.randint(1, 4) if n == 1 else n for n in y.shape])


def cut(g, x):
    axis, step = g.randrange(x.rank), g.choice([1, 1, 1, 2, 3, -1, -2])
    start, end = (
        g.randrange(x.shape[axis]),
        g.choice([_LAST * np.sign(step), -1, x.shape[axis] // 2]),
    )
    return g.Slice(x, [start], [end], [axis], [step])


def views(g, x):
    """A long chain, in which a few pointwise operators keep the views from merging."""
    for _ in range(g.randint(8, 40)):
        with contextlib.suppress(Unfit):
            (step,) = g.choices([transpose, reshape, _reversed, changed], [4, 4, 1, 1])
            x = step(g, x)
    return x


def _reversed(g, x):
    return g.Slice(x, [-1], [-_LAST], [g.randrange(x.rank)], [-1])


def split(g, x):
    return g.Split(x, axis=g.randrange(x.rank), num_outputs=(n := g.randint(2, 3)), results=n)


def concat(g, x):
    axis = g.randrange(x.rank)
    others = [y for y in g.pool if y.rank == x.rank and np.array_equal(np.delete(y.shape, axis), np.delete(x.shape, axis))]  # fmt: skip
    others.append(g.given(g.normal((*x.shape[:axis], g.extent(), *x.shape[axis + 1 :]))))
    parts = [x, *g.choices(others, k=g.randint(1, 3))]
    return g.Concat(*g.sample(parts, len(parts)), axis=axis)


def pad(g, x):
    mode = g.choice(["constant", "constant", "edge", "reflect", "wrap"])
    widths = [0, 0, 0, 1, 2] + ([-1] if mode == "constant" else [])
    pads = [min(g.choice(widths), n - 1) for n in x.shape * 2]
    return g.Pad(x, pads, g.choice([0.0, 1.5]), mode=mode)


def gather(g, x):
    axis = g.randrange(x.rank)
    n, shape = x.shape[axis], [g.randint(1, 5) for _ in range(g.randint(x.rank == 1, 2))]
    if g.chance(0.25):
        return g.GatherElements(x, g.given(g.integers(-n, n, x.shape)), axis=axis)
    return g.Gather(x, g.given(g.integers(-n, n, shape)), axis=axis)


def scatter(g, x):
    rows = np.array(g.sample(range(x.shape[0]), g.randint(1, min(4, x.shape[0]))))
    updates = changed(g, g.Gather(x, rows[::-1].copy())) if g.chance(0.5) else g.input(g.normal((len(rows), *x.shape[1:])))  # fmt: skip
    return g.ScatterND(x, g.given(rows[:, None]), updates, reduction=g.choice(["none", "add"]))


def reduce(g, x):
    axes = g.sample(range(x.rank), g.randint(1, min(2, x.rank)))
    kind, keeps = (
        g.choice(["Sum", "Mean", "Max", "Min", "L2"]),
        len(axes) == x.rank or g.chance(0.6),
    )
    y = g.node(f"Reduce{kind}", x, axes, keepdims=int(keeps))
    return g.Sub(x, y) if keeps and g.chance(0.5) else y


def along_lines(g, x):
    axis = g.choice([-1, g.randrange(x.rank)])
    if g.chance(0.25):
        return g.CumSum(x, axis, reverse=g.randint(0, 1), exclusive=g.randint(0, 1))
    return g.node(g.choice(["Softmax", "LogSoftmax"]), x, axis=axis)


def through_doubles(g, x):
    return g.cast(g.Neg(g.cast(x, np.float64)), x.dtype)


def in_singles(g, x):
    """A few steps in f32, as the export of an f16 model has them for a norm or a softmax."""
    outer = g.dtype, g.pool
    try:
        g.dtype, g.pool = np.dtype(np.float32), [g.cast(x, np.float32)]
        for _ in range(g.randint(1, 2)):
            g.attempt(g.pool[-1])
        return g.cast(g.pool[-1], x.dtype)
    finally:
        g.dtype, g.pool = outer


def product(g, x):
    k, n = x.shape[-1], g.extent()
    if x.rank == 2 and g.chance(0.3):
        transposes_a, transposes_b = g.randint(0, 1), g.randint(0, 1)
        k = x.shape[1 - transposes_a]
        b = g.given(g.normal((n, k) if transposes_b else (k, n), k**-0.5), 0.7)
        c = partner(g, (x.shape[transposes_a], n))
        return g.Gemm(x, b, c, transA=transposes_a, transB=transposes_b, alpha=g.choice([1.0, 0.5]))
    if x.rank > 1 and g.chance(0.25):
        other = g.choice([y for y in [x, *g.pool] if y.shape[-1] == k and y.rank > 1])
        return g.MatMul(x, transformers.turned(g, other))
    if x.rank > 1 and g.chance(0.15):
        return g.MatMul(g.given(g.normal((n, x.shape[-2]), x.shape[-2] ** -0.5)), x)
    batch = [g.choice([1, n]) for n in x.shape[:-2]] if g.chance(0.2) else []
    return g.MatMul(x, g.given(g.normal((*batch, k, n), k**-0.5), 0.75))


def siblings(g, x):
    k, width = x.shape[-1], g.extent()
    tail = g.choices(["Add", "Add", "Mul", "Sub", "Relu", "Tanh"], k=g.randint(0, 3))
    shared, products = partner(g, (*x.shape[:-1], 1)), []
    for _ in range(g.randint(2, 3)):
        n = width if g.chance(0.5) else g.extent()
        y = g.MatMul(x, g.normal((k, n), k**-0.5))
        for name in tail:
            other = g.choice([g.normal([n]), g.normal([n]), g.normal([]), shared, y, partner(g, y.shape)])  # fmt: skip
            y = g.node(name, y) if name in ("Relu", "Tanh") else g.node(name, *g.sample([y, other], 2))  # fmt: skip
        products.append(y)
    return products
