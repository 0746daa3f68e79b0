"""What exporters spell out is found, and keeps its numbers, NaN included."""

import math
import random

import numpy as np
import pytest
from harness import graph_module, run

import tegula
from tegula import TegulaError
from tegula.support.tensors.elements import Element

RNG = np.random.default_rng(0)
CAUSAL = np.tril(np.ones((5, 5), bool))
ANGLES = RNG.standard_normal((5, 4), np.float32)
LEAST = float(np.finfo(np.float32).min)
HEADS = "2x4x5x8xf32"


def operators(module):
    return {op.name.removeprefix("ccuo.") for op in module.walk() if op.results}


def concat(*parts):
    return parts[0].graph.apply(tegula.contracts()["concat"](3), *parts)


def halves(x):
    return x.graph.apply_all(tegula.contracts()["split"](3, (4, 4)), [x])


def turned(k):
    return k.transpose((0, 1, 3, 2))


def repeated(x):
    return x.reshape((2, 2, 1, 5, 8)).broadcast((2, 2, 2, 5, 8)).reshape((2, 4, 5, 8))


def guarded(q, k, v):
    scores = (q * 0.5) @ (turned(repeated(k)) * 0.5) + np.where(CAUSAL, 0, LEAST)
    weights = scores.op("softmax", axis=3)
    return weights.op("isnan").where(0, weights) @ repeated(v)


def by_three_axes(q, k, v, mask):
    scores = q.reshape((8, 5, 8)) @ turned(k).reshape((8, 8, 5))
    scores = (scores.reshape((2, 4, 5, 5)) + mask).reshape((8, 5, 5)) / 3
    return scores.op("softmax", axis=2) @ v.reshape((8, 5, 8))


def selected(q, k, v):
    scores = q.graph.constant(CAUSAL).where(q @ turned(k) / 3, -math.inf)
    return scores.op("softmax", axis=3) @ v


def hidden_twice(q, k, v):
    """The first query sees no key, so it weighs all alike, even those under both masks."""
    scores = q @ turned(k) + q.graph.constant(np.where(CAUSAL, 0, -np.inf).astype(np.float32))
    return q.graph.constant(np.tril(CAUSAL, -1)).where(scores, LEAST).op("softmax", axis=3) @ v


def in_half(q, k, v):
    return (q @ turned(k) * 0.01).cast("f32").op("softmax", axis=3).cast("f16") @ v


def rotate_half(x, angles=None):
    (first, second), both = halves(x), np.tile(ANGLES, 2) if angles is None else angles
    return x * np.cos(both) + concat(-second, first) * np.sin(both)


def rotate_by_input(x, angles):
    (first, second), both = halves(x), concat(angles, angles)
    return x * both.op("cos") + concat(-second, first) * both.op("sin")


def rotate_pairs(x):
    (a, b), cos, sin = halves(x), x.graph.constant(np.cos(ANGLES)), x.graph.constant(np.sin(ANGLES))
    cos, sin = cos.broadcast(a.shape), sin.broadcast(a.shape)
    return concat(a * cos - b * sin, b * cos + a * sin)


def mean_square(x):
    return (x**2).op("reduce_mean", axes=(3,)).reshape((2, 4, 5, 1)) + 1e-5


def cubic(x):
    return 0.5 * x * (1 + (math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)).op("tanh"))


FOUND = [
    ("attention", lambda q, k, v, m: (q @ turned(k) / 3 + m).op("softmax", axis=3) @ v, [HEADS] * 3 + ["2x1x1x5xf32"]),
    ("attention", guarded, [HEADS, "2x2x5x8xf32", "2x2x5x8xf32"]),
    ("attention", by_three_axes, [HEADS] * 3 + ["2x1x5x5xf32"]),
    ("attention", selected, [HEADS] * 3),
    ("attention", in_half, ["1x1x5x8xf16"] * 3),
    ("attention", hidden_twice, [HEADS] * 3),
    ("rope", rotate_half, [HEADS]),
    ("rope", rotate_by_input, [HEADS, "2x1x5x4xf32"]),
    ("rope", rotate_by_input, [HEADS, "1x4x1x4xf32"]),
    ("rope", rotate_pairs, [HEADS]),
    ("rmsnorm", lambda x, s: x * (1 / mean_square(x).op("sqrt")) * s, [HEADS, "8xf32"]),
    ("rmsnorm", lambda x: x / mean_square(x).op("sqrt"), [HEADS]),
    ("gelu_tanh", cubic, [HEADS]),
    ("swiglu", lambda g, u: g * g.op("sigmoid") * u, [HEADS] * 2),
]  # fmt: skip
_COMPUTING = {"matmul", "softmax", "mul", "neg", "tanh", "sigmoid", "reduce_mean"}


@pytest.mark.parametrize(("name", "write", "types"), FOUND)
def test_a_spelling_becomes_its_operator(name, write, types):
    module, rng = graph_module(write, *types), np.random.default_rng(1)
    before = tegula.compile(module, target="reference")
    tegula.apply(module, "recognize,simplify")
    assert operators(module) & {name, *_COMPUTING} == {name}
    arrays = [rng.standard_normal(port.shape).astype(port.dtype) for port in before.inputs]
    arrays[0][0, 0, 1, 2] = np.nan
    (ours,), (theirs,) = (
        run(tegula.compile(module, target="reference"), *arrays),
        run(before, *arrays),
    )
    np.testing.assert_allclose(ours, theirs, atol=4e-3 if write is in_half else 1e-5)


def test_grouped_heads_are_read_where_they_are():
    tegula.apply(module := graph_module(guarded, *FOUND[1][2]), "recognize,simplify")
    assert operators(module) == {"constant", "attention"}


def shown(q, k, v):
    weights = (q @ turned(k)).op("softmax", axis=3)
    return weights @ v, weights


@pytest.mark.parametrize(
    ("write", "count", "reason"),
    [
        (shown, 3, "its weights have another user"),
        (lambda q, k, v: (q @ turned(k)).op("relu").op("softmax", axis=3) @ v, 3, "'relu' that is no scale or mask"),
        (lambda q, k, v: (q @ turned(k)).cast("f8E5M2").cast("f32").op("softmax", axis=3) @ v, 3, "'cast' that is no scale or mask"),
        (lambda q, k, v: (q @ turned(k)).cast("f16").cast("f32").op("softmax", axis=3) @ v, 3, "'cast' that is no scale or mask"),
        (lambda q, k, v: ((q @ turned(k)).cast("f64") + np.where(CAUSAL, 0, -1e300)).cast("f32").op("softmax", axis=3) @ v, 3, "'cast' that is no scale or mask"),
        (lambda q, k, v: ((q * 1e20) @ (turned(k) * 1e20)).op("softmax", axis=3) @ v, 3, "too far from 1"),
        (lambda x: rotate_half(x, RNG.standard_normal((5, 8))), 1, "the same for both halves"),
    ],
)  # fmt: skip
def test_a_near_miss_is_left_alone_and_explained(write, count, reason, capsys):
    tegula.apply(module := graph_module(write, *[HEADS] * count), "recognize", explain=True)
    assert not operators(module) & {"attention", "rope"}
    assert reason in capsys.readouterr().err


def test_a_rule_can_be_switched_off():
    passes = tegula.pipeline("recognize").skip("recognize.swiglu")
    tegula.apply(module := graph_module(FOUND[-1][1], HEADS, HEADS), str(passes))
    assert operators(module) == {"silu", "mul"}
    with pytest.raises(TegulaError, match=r"unknown rule of 'recognize' 'swigloo'.*swiglu"):
        passes.skip("recognize.swigloo")
    with pytest.raises(TegulaError, match="'cse' has no rules"):
        tegula.pipeline("cse").skip("cse.all")


def test_merged_views_select_the_same_elements():
    rng, shortened = random.Random(0), 0
    shapes = [(2, 3, 4), (6, 4), (1, 2, 12), (2, 1, 3, 4), (24,), (4, 3, 2), (2, 3, 1, 2, 2)]

    def write(x):
        for _ in range(rng.randint(2, 5)):
            order = rng.sample(range(x.spec.rank), x.spec.rank)
            x = x.transpose(order) if rng.random() < 0.6 else x.reshape(rng.choice(shapes))
        return x

    x = np.arange(24, dtype=np.int32).reshape(2, 3, 4)
    for _ in range(80):
        module = graph_module(write, x)
        (expected,), ops = (
            run(tegula.compile(module, target="reference"), x),
            len(list(module.walk())),
        )
        tegula.apply(module, "simplify")
        assert np.array_equal(run(tegula.compile(module, target="reference"), x)[0], expected)
        shortened += len(list(module.walk())) < ops
    assert shortened > 30


@pytest.mark.parametrize(("wide", "narrow", "dtype"), [("f32", "f8E5M2", np.float16), ("i32", "i8", np.int16)])  # fmt: skip
def test_merged_casts_still_saturate(wide, narrow, dtype):
    saturating = tegula.contracts()["cast"](Element.named(narrow), saturate=True)
    x = np.array([1, 30_000, -30_000], dtype) * np.array(
        [1, np.inf if wide == "f32" else 1, 1], dtype
    )
    module = graph_module(lambda x: x.cast(wide).apply(saturating).cast(wide), x)
    (expected,) = run(tegula.compile(module, target="reference"), x)
    tegula.apply(module, "simplify")
    np.testing.assert_array_equal(run(tegula.compile(module, target="reference"), x)[0], expected)
