"""Graphs that are nearly what a pass looks for, or are very deep, and their right values."""

import functools
import sys

import numpy as np
import pytest
from harness import assert_matches_onnx_runtime, graph_module, model_of, run

import tegula
from tegula.passes.graph.min_cut import least_cut
from tegula.support.ir.watching import Watch, watched

NAN, INF, LEAST = np.nan, np.inf, float(np.finfo(np.float32).min)


def attended(masked, keys, *masks, dtype=np.float32, queries=1):
    """The second key's weight, on both targets. Each query scores a key by its one number."""

    def write(q, k, v, *masks):
        return masked(q @ k, *masks).op("softmax", axis=1) @ v

    arrays = [np.array(x, dtype) for x in (np.ones((queries, 1)), [keys], [[0], [1]])]
    arrays += [np.array(x, bool if isinstance(x[0], bool) else dtype) for x in masks]
    tegula.apply(module := graph_module(write, *arrays), "recognize")
    assert "ccuo.attention" in str(module)
    return [run(tegula.compile(module, target=x), *arrays)[0] for x in ("reference", "cpu")]


@pytest.mark.parametrize("fill", [-1e4, -INF])
def test_a_select_hides_whatever_a_key_holds(fill):
    for held in NAN, 1e38:
        weights = attended(lambda s, seen: seen.where(s, fill), [held, 1], [False, True])
        np.testing.assert_array_equal(weights, 1)


def test_an_added_mask_hides_no_nan():
    assert np.isnan(attended(lambda s, mask: s + mask, [NAN, 1], [-INF, 0])).all()


@pytest.mark.parametrize(("seen", "weight"), [([False, True], 0.5), ([True, False], NAN)])
def test_a_select_and_an_addition_each_keep_their_meaning(seen, weight):
    def masked(scores, seen, mask):
        return seen.where(scores, LEAST) + mask

    np.testing.assert_array_equal(attended(masked, [NAN, 1], seen, [0, LEAST], queries=5), weight)


@pytest.mark.parametrize(("dtype", "fill"), [(np.float32, -1e9), (np.float16, -65504)])
def test_a_mask_absorbs_the_scores_of_a_query_that_sees_nothing(dtype, fill):
    weights = attended(lambda s, mask: s + mask, [-3, 3], [fill, fill], dtype=dtype)
    np.testing.assert_array_equal(weights, 0.5)


def test_masks_are_added_in_their_order():
    """f16 has multiples of 8 here, so 3 + 3 becomes 8, where each 3 alone would be lost."""
    weights = attended(lambda s, a, b: s + a + b, [0, 3], [0, 3], [-1e4, -1e4], dtype=np.float16)
    np.testing.assert_allclose(weights, 1 / (1 + np.exp(-8)), atol=1e-3)


@pytest.mark.parametrize("queries", [1, 5])
def test_the_mean_of_extreme_values_neither_overflows_nor_underflows(queries):
    def write(q, k, v):
        return (q @ k).op("softmax", axis=1) @ v

    q, k, v = (np.ones(shape, np.float32) for shape in [(queries, 1), (1, 300), (300, 1)])
    model = tegula.compile(graph_module(write, q, k, v))
    assert any("attention" in launch.operators for launch in model.report.launches)
    for value in np.array([3e38, -1e37, 1e-41, INF], np.float32):
        np.testing.assert_allclose(run(model, q, k, v * value)[0], value, rtol=1e-5)


def test_rounded_weights_stay_rounded():
    def write(q, k, v):
        return (q @ k).op("softmax", axis=1).cast("bf16").cast("f32") @ v

    arrays = [np.array(x, np.float32) for x in ([[1]], [[0, 0, 0]], [[1], [0], [0]])]
    assert run(tegula.compile(graph_module(write, *arrays)), *arrays)[0] == 171 / 512


@pytest.mark.parametrize(("dtype", "is_recognised"), [(np.float16, True), (np.float32, False)])
def test_attention_may_go_on_in_f32_after_scores_of_its_own_type(dtype, is_recognised):
    def write(q, k, v, mask):
        scores = (q @ k).cast("f16").cast("f32") + mask
        return scores.op("softmax", axis=1) @ v.cast("f32")

    q, k = np.ones((1, 1), dtype), np.array([[2048, 2049, 0]], dtype)
    arrays = q, k, np.array([[0], [1], [1]], np.float16), np.array([0, 1, -INF], np.float32)
    tegula.apply(module := graph_module(write, *arrays), "recognize")
    assert ("ccuo.attention" in str(module)) == is_recognised
    (y,) = run(tegula.compile(module), *arrays)
    assert y.dtype == np.float32 and y == pytest.approx(1 / (1 + np.exp(-1)), abs=1e-6)


def test_a_rotation_of_integers_is_exact():
    def write(x):
        a, b = x.graph.apply_all(tegula.contracts()["split"](3, (1, 1)), [x])
        return x * 3 + x.graph.apply(tegula.contracts()["concat"](3), -b, a) * 2

    x = np.array([[[[2**40 + 1, 5]]]])
    (y,) = run(tegula.compile(graph_module(write, x)), x)
    assert y.ravel().tolist() == [3 * 2**40 - 7, 2**41 + 17]


def test_siblings_stay_outside_a_loop_that_uses_them():
    model = model_of("""(float[2, 2] x, float[2, 1] start) => (float[2, 2] p, float[2, 2] q)
    <float[2, 2] u = {1, 2, 3, 4}, float[2, 2] v = {5, 6, 7, 8}, int64 n = {2}, bool yes = {1}> {
        a = MatMul(x, u)  b = MatMul(x, v)
        last, p, q = Loop<body = body (int64 i, bool go, float[2, 1] t, float[2, 2] p0, float[2, 2] q0)
            => (bool on, float[2, 1] next, float[2, 2] p1, float[2, 2] q1) {
            on = Identity(go)  next = Add(t, t)  p1 = Add(a, t)  q1 = Add(b, t)
        }>(n, yes, start, x, x)
    }""")
    assert_matches_onnx_runtime(model, np.eye(2, dtype=np.float32), np.ones((2, 1), np.float32))


def test_an_image_may_be_rounded_to_8_bits_between_convolutions():
    def write(x):
        filters = np.eye(8, dtype=np.float32).reshape(8, 8, 1, 1)
        rounded = x.op("conv", filters).cast("f8E5M2")
        return rounded, rounded.cast("f32").op("conv", filters)

    x = np.full((1, 8, 2, 2), 1.1, np.float32)
    np.testing.assert_array_equal(run(tegula.compile(graph_module(write, x)), x)[1], 1)


def test_a_constant_of_few_digits_must_be_the_nearest():
    def gelu(half):
        module = graph_module(lambda x: x * ((x * 0.5**0.5).op("erf") + 1) * half, "4xbf16")
        tegula.apply(module, "recognize")
        return "ccuo.gelu" in str(module)

    assert gelu(0.5) and not gelu(0.5 + 2**-8)


def test_a_mean_over_no_axes_makes_no_norm():
    def write(x):
        kept = (x * x).op("reduce_mean", axes=()).apply(tegula.contracts()["reshape"](x.shape))
        return x / (kept + 16).op("sqrt").apply(tegula.contracts()["broadcast"](x.shape))

    x = np.array([3], np.float32)
    assert run(tegula.compile(graph_module(write, x)), x)[0] == pytest.approx(0.6)


def repeatedly(step, x, times):
    return functools.reduce(lambda y, _: step(y), range(times), x)


def doubled(x):
    return x + x


def turned(x):
    return x.transpose((1, 0))


def deep_rope(x, n):
    concat, x = tegula.contracts()["concat"](3), x.reshape((1, 1, 2, 2))
    a, b = x.graph.apply_all(tegula.contracts()["split"](3, (1, 1)), [x])
    table = repeatedly(doubled, x.graph.apply(concat, a, a), n)
    return x * table + x.graph.apply(concat, -b, a) * table


def deep_codes(x, n):
    codes = x.cast("i8").op("dequantize", x.graph.scalar(0.5, x.element), 0)
    return codes @ repeatedly(turned, codes, n)


def deep_bias(x, n):
    bias = repeatedly(doubled, x.reduce("add", [1], keepdims=True).broadcast(x.shape), n)
    return [x @ np.eye(2) + bias for _ in range(2)]


def wide_concat(x, n):
    whole = x.graph.apply(tegula.contracts()["concat"](0), *[x] * n)
    return [whole.apply(tegula.contracts()["slice"]((1, 2), (2 * i, 0), (1, 1))) for i in range(n)]


DEEP = {
    "scores": ("recognize", lambda x, n: repeatedly(lambda s: s + x, x @ x, n).op("softmax", axis=1) @ x),
    "doubled scores": ("recognize", lambda x, n: repeatedly(doubled, x @ x, n).op("softmax", axis=1) @ x),
    "tables": ("recognize", deep_rope),
    "codes": ("recognize", deep_codes),
    "tails": ("merge-siblings", lambda x, n: [repeatedly(doubled, x @ np.eye(2), n) for _ in range(2)]),
    "biases": ("merge-siblings", deep_bias),
    "views": ("merge-siblings", lambda x, n: repeatedly(turned, x @ np.eye(2), n)),
    "sum": ("merge-siblings", lambda x, n: sum((x @ np.eye(2) for _ in range(n)), x)),
    "parts": ("simplify", wide_concat),
}  # fmt: skip


def calls_in(function, most=np.inf):
    """Of Python functions: a measure of time that does not depend on the machine."""
    count = 0

    def note(frame, event, argument):
        nonlocal count
        count += event == "call"
        assert count <= most, "the work grows faster than the graph"

    sys.setprofile(note)
    try:
        function()
    finally:
        sys.setprofile(None)
    return count


def applying(name, size):
    passes, write = DEEP[name]
    module, (only,) = graph_module(lambda x: write(x, size), "2x2xf32"), tegula.pipeline(passes)

    def apply():
        with watched(Watch()):
            only.apply(None, module)

    return apply


@pytest.mark.full
@pytest.mark.parametrize("name", DEEP)
def test_work_is_linear_in_the_size_of_a_graph(name):
    calls_in(applying(name, 400), most=5 * calls_in(applying(name, 100), most=2e6))
    applying(name, sys.getrecursionlimit())()


def test_work_for_layouts_is_linear_in_the_layers():
    def cut(layers):
        groups = [(each, 1) for n in range(layers) for each in ({n, -1 - n}, {-1 - n, None})]
        return lambda: least_cut(groups, set(range(layers)), {None})

    calls_in(cut(400), most=5 * calls_in(cut(100)))
