"""A lower precision only rounds: it makes no infinity, hides no NaN, and keeps samples apart."""

import numpy as np
import pytest
from harness import graph_module, run

import tegula
from tegula import Precision
from tegula.dialects.ccuo.operators.attention import Attention
from tegula.dialects.ccuo.operators.borders import Pad
from tegula.passes.graph import layers

LOWEST = np.finfo(np.float32).min
SLOW = pytest.mark.full
TARGETS = ["reference", *(pytest.param(x, marks=SLOW) for x in ("cpu", "npu1", "npu2"))]
WAYS = ["bf16", "dynamic", "calibrated", "float", "grouped", "int4", "int4 and float"]


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def compiled(write, inputs, way, target="reference"):
    """`way` is a precision, or a kind of activations for int8. The inputs are the sample."""
    module = graph_module(write, *inputs)
    if way == "int4 and float":
        way = Precision("int4", activations="float")
    if way in ("dynamic", "calibrated", "float", "grouped"):
        samples = [{f"arg{n}": x for n, x in enumerate(inputs)}] if way == "calibrated" else []
        way = Precision("int8", activations=way, samples=samples)
    return tegula.compile(module, target=target, precision=way, force_npu="npu" in target)


def exact(write, *inputs):
    return run(compiled(write, inputs, "keep"), *inputs)


def assert_close(actual, expected, tolerance, name=""):
    """Each row is held to its own greatest finite element."""
    actual, expected = np.float64(actual), np.float64(expected)
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(actual[~finite], expected[~finite], name)
    actual, expected = np.where(finite, actual, 0), np.where(finite, expected, 0)
    assert (abs(actual - expected) <= tolerance * abs(expected).max(-1, keepdims=True)).all(), name


def conv(*filters, **attributes):
    return lambda x: x.op("conv", normal(*filters), **attributes)


# A layer, its input's shape, and the axes of the input and of the result that the samples are on.
LAYERS = {
    "rows": (lambda x: x @ normal(24, 9), (5, 24), 0, 0),
    "on the left": (lambda x: x.graph.constant(normal(9, 24)) @ x, (24, 5), 1, 1),
    "batched": (lambda x: x @ normal(2, 24, 9), (2, 5, 24), 1, 1),
    "linear": (lambda x: x.op("linear", normal(9, 24), normal(9)), (3, 2, 24), 1, 1),
    "images": (conv(8, 4, 3, 3, pads=[1] * 4), (3, 4, 5, 6), 0, 0),
    "volumes": (conv(4, 2, 2, 1, 2, strides=[1, 2, 1], groups=2), (2, 4, 3, 3, 4), 0, 0),
    "groups": (conv(16, 3, 3, pads=[1, 1], groups=2), (1, 6, 7), 1, 1),
    "positions": (conv(8, 12, 1, strides=[2], pads=[0, 2]), (1, 12, 5), 2, 2),
    "lines": (conv(8, 4, 1, 3, pads=[0, 1, 0, 1]), (1, 4, 3, 6), 2, 2),
    "transposed": (lambda x: x.op("conv_transpose", normal(6, 3, 2), strides=[2]), (2, 6, 4), 0, 0),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("target", TARGETS[:2])
def test_a_sample_neither_loses_its_nan_nor_changes_another(way, target):
    assert_samples_are_apart(LAYERS, way, target)


@SLOW
@pytest.mark.parametrize("way", [None, "dynamic", "calibrated"])
def test_nor_on_the_array(way):
    assert_samples_are_apart({x: LAYERS[x] for x in ("on the left", "images")}, way, "npu2")


def assert_samples_are_apart(cases, way, target):
    def write(*xs):
        return [layer(x) for (layer, *_), x in zip(cases.values(), xs, strict=True)]

    inputs = [normal(*shape, seed=1) for _, shape, *_ in cases.values()]
    model = compiled(write, inputs, way, target)
    usual = run(model, *inputs)
    for name, y, wanted in zip(cases, usual, exact(write, *inputs), strict=True):
        assert 0 < np.linalg.norm(y - wanted) < np.linalg.norm(wanted) * (0.2 if "int4" in str(way) else 0.03), name  # fmt: skip
    for odd in (1e4, np.nan, np.inf, -np.inf):
        changed = [x.copy() for x in inputs]
        for x in changed:
            x.flat[0] = odd
        rows = zip(cases, run(model, *changed), usual, exact(write, *changed), strict=True)
        for name, y, before, wanted in rows:
            axis = cases[name][3]
            others = range(y.shape[axis] // 2 if name == "groups" else 1, y.shape[axis])
            np.testing.assert_array_equal(y.take(others, axis), before.take(others, axis), name)
            assert not np.isfinite(y[~np.isfinite(wanted)]).any(), name
            assert np.isnan(y[np.isnan(wanted)]).all(), name


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("element", [np.float32, np.float16])
def test_a_mask_stays_finite_in_any_operator(element, target):
    lowest = np.finfo(element).min
    seen = np.tri(4, dtype=bool) & (np.arange(4) > 0)
    mask = np.where(seen, 0, lowest).astype(element)
    mask[3, 0] = -np.inf

    def write(scores, mask):
        masked = [
            scores + mask,
            scores + mask / 2 + mask / 2,
            scores.graph.constant(seen).where(scores, float(lowest)),
            scores.apply(Pad((0, 0), (1, 0), value=float(lowest))),
        ]
        return [*masked, *(x.op("softmax", axis=1) for x in masked)]

    inputs = normal(4, 4).astype(element), mask
    kinds = dict.fromkeys(["add", "select", "pad", "softmax"], "bf16")
    model = compiled(write, inputs, Precision("keep", overrides=kinds), target)
    for actual, expected in zip(run(model, *inputs), exact(write, *inputs), strict=True):
        assert_close(actual, expected, 0.02)


@pytest.mark.parametrize("target", TARGETS)
def test_attention_in_bf16_gives_masked_rows_as_f32_does(target):
    def attend(q, k, v, mask):
        return q.graph.apply(Attention(0.4), *Attention(0.4).completed(q, k, v, mask))

    mask = np.float32([[LOWEST] * 4, [-1e4, -1e4 - 1, -1e4, -1e4], [0, LOWEST, 0, -np.inf], [-np.inf] * 4])  # fmt: skip
    inputs = *normal(3, 1, 2, 4, 8), mask
    model = compiled(attend, inputs, Precision("keep", overrides={"attention": "bf16"}), target)
    assert_close(*run(model, *inputs), *exact(attend, *inputs), 0.02)


@pytest.mark.parametrize("way", [way for way in WAYS if way != "calibrated"])
@pytest.mark.parametrize("target", TARGETS[:2])
def test_huge_and_tiny_numbers_are_only_rounded(way, target, monkeypatch):
    monkeypatch.setattr(layers, "LEAST_TABLE", 10)
    w, x = normal(32, 8), normal(5, 32)
    masking = np.where(np.eye(32, 8), LOWEST, w)

    def write(huge, tiny, plain, ids):
        table = ids.graph.constant(masking).op("gather", ids, axis=0)
        subnormal = [tiny @ (w * 1e12), (plain * 1e20) @ (w * 1e-40)] if way != "bf16" else []
        return [huge @ (w / 64), plain.op("sigmoid") @ masking, table, *subnormal]

    huge = x.copy()
    huge[0, 0], huge[1, :2], huge[2] = LOWEST, (LOWEST, -LOWEST), LOWEST / 2
    tiny = x * np.float32([[1e-37], [1e-39], [1e-41], [1e-43], [1e-44]])
    inputs = huge, tiny, x, np.int64([0, 20])
    outputs = run(compiled(write, inputs, way, target), *inputs)
    for n, pair in enumerate(zip(outputs, exact(write, *inputs), strict=True)):
        assert_close(*pair, 0.3 if "int4" in way else 0.04, f"output {n}")


@pytest.mark.parametrize("filling", [0, np.nan, np.inf])
def test_samples_that_show_a_layer_nothing_leave_it_dynamic(filling):
    def write(x):
        return x @ normal(24, 9)

    x = normal(5, 24) / 10
    model = compiled(write, [np.full_like(x, filling)], "calibrated")
    assert_close(*run(model, x), *exact(write, x), 0.03)


def test_a_nan_in_a_sample_does_not_spoil_the_range():
    def write(x):
        return x @ normal(24, 9)

    x = normal(5, 24)
    sample = np.concatenate([x[:4], np.float32([[np.nan, np.inf] * 12])])
    (y,) = run(compiled(write, [sample], "calibrated"), sample)
    assert_close(y, *exact(write, sample), 0.03)


def test_a_sum_too_long_for_i32_is_right():
    def write(x):
        return x @ np.ones((70_000, 2), np.float32)

    x = np.ones((5, 70_000), np.float32)
    assert_close(*run(compiled(write, [x], "dynamic"), x), np.full((5, 2), 70_000), 1e-3)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("element", [np.float32, np.float16])
def test_a_mask_stays_finite_through_weights_that_select_or_average(element, way):
    picks = np.eye(8, dtype=element)[::-1]
    blend = (0.7 * np.eye(8) + 0.299 * np.eye(8, k=1)).astype(element)

    def write(mask):
        images = mask.reshape((1, 8, 8))
        return [mask @ picks, mask @ blend, images.op("conv", picks[..., None])]

    mask = np.where(np.tri(8), 0, np.finfo(element).min).astype(element)
    outputs = run(compiled(write, [mask], way), mask)
    for actual, expected in zip(outputs, exact(write, mask), strict=True):
        assert np.isfinite(expected).all()
        assert_close(actual, expected, 0.01)


@pytest.mark.parametrize("way", ["dynamic", "int4"])
@pytest.mark.parametrize("mask", [np.float32(-1e4), np.float32(-1e9), np.float16(-65504)])
def test_a_small_mask_does_not_erase_the_weights_beside_it(mask, way, monkeypatch):
    monkeypatch.setattr(layers, "LEAST_TABLE", 10)
    biases = np.where(np.tri(8), normal(8, 8), mask).astype(mask.dtype)

    def write(ids, one_hot):
        return [ids.graph.constant(biases).op("gather", ids, axis=0), one_hot @ biases]

    inputs = np.arange(8), np.eye(8, dtype=mask.dtype)
    for actual in run(compiled(write, inputs, way), *inputs):
        np.testing.assert_allclose(actual, biases, atol=0.05)
