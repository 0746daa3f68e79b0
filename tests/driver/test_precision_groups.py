"""Weights and activations with a scale for each group of a sum's terms."""

import numpy as np
import pytest
from harness import BASELINE, graph_module, layer_precisions, run

import tegula
from tegula import Precision
from tegula.dialects.ccuo.contract import Draw
from tegula.dialects.ccuo.operators.attention import Attention
from tegula.dialects.ccuo.operators.blockwise_int8 import Int8BlockwiseMatmul
from tegula.passes.graph.group_rounding import by_group
from tegula.support.devices.cpu import cpu_named
from tegula.support.sizes import Size
from tegula.support.tensors.elements import BF16, F32, I8, U8, Element, TensorSpec, convert

SLOW = pytest.mark.full


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def decoded(rounded):
    """As [K, N]."""
    groups = rounded.codes.reshape(*rounded.zeros.shape, -1) - np.float32(rounded.zeros[..., None])
    return (groups * convert(rounded.scales, F32)[..., None]).reshape(len(groups), -1).T


def nearest(weight, size):
    """On 16 codes that span each group's range."""
    groups = weight.reshape(-1, size, weight.shape[1])
    low = groups.min(1, keepdims=True, initial=0)
    scales = (groups.max(1, keepdims=True, initial=0) - low) / 15
    zeros = np.rint(-low / scales)
    return (np.rint(groups / scales).clip(-zeros, 15 - zeros) * scales).reshape(weight.shape)


@pytest.mark.parametrize("cpu", ["host", *(pytest.param(x, marks=SLOW) for x in (BASELINE, "x86-64-v2", "x86-64-v3", "x86-64-v4"))])  # fmt: skip
@pytest.mark.parametrize(
    ("bits", "m", "groups", "size", "n"),
    [
        (4, 7, 3, 32, 70),
        (8, 1, 5, 12, 37),
        pytest.param(4, 1, 1, 8, 1, marks=SLOW),
        pytest.param(8, 9, 2, 256, 33, marks=SLOW),
    ],
)
def test_the_schedule_meets_the_contract(bits, m, groups, size, n, cpu):
    if reason := cpu_named(cpu).why_not_here():
        pytest.skip(reason)
    a, codes = (Draw(element, np.random.default_rng(0)) for element in (I8, U8))
    rows, contract = [a((m, groups * size)), normal(m, groups)], Int8BlockwiseMatmul(bits)
    weight = codes((n, groups * size * bits // 8)), convert(normal(n, groups), BF16), codes((n, groups))  # fmt: skip
    rows[0][0, :size], weight[0][0] = -128, 255  # The greatest sums.

    def write(a, scales):
        return -a.graph.apply(contract, a, scales, *map(a.graph.constant, weight))

    model = tegula.compile(graph_module(write, *rows), cpu=cpu)
    assert [launch.tier for launch in model.report.launches] == [3]
    assert contract.violation([*rows, *weight], [-run(model, *rows)[0]]) is None


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        (("2x32xi8", "2x2xf32", "3x8xui8", "3x2xf32", "3x2xui8"), "needs 32 codes of 4 bits"),
        (("2x24xi8", "2x2xf32", "3x12xui8", "3x2xf32", "3x2xui8"), "2 groups of whole words"),
        (("2x512xi8", "2x1xf32", "3x256xui8", "3x1xf32", "3x1xui8"), "may have 256 terms"),
        (("2x32xi8", "2x4xf32", "3x16xui8", "3x2xf32", "3x2xui8"), "groups = 4"),
    ],
)
def test_operands_that_do_not_fit_are_refused(shapes, message):
    with pytest.raises(tegula.TegulaError, match=message):
        graph_module(lambda a, *others: a.graph.apply(Int8BlockwiseMatmul(4), a, *others), *shapes)


def test_grouped_activations_refuse_a_group_that_fills_no_words():
    with pytest.raises(tegula.TegulaError, match="a multiple of 8 and at most 256, but it is 12"):
        Precision("int8", activations="grouped", group_size=12)


def test_the_search_beats_the_range_and_heeds_what_counts():
    weight, energies = normal(64, 500), np.ones(64, np.float32)
    even = by_group(weight, 4, 32, energies)
    assert Element.of(even.scales.dtype) == BF16
    assert error(decoded(even), weight) < 0.97 * error(nearest(weight, 32), weight)
    energies[5] = 1000
    heeded = decoded(by_group(weight, 4, 32, energies))
    assert error(heeded[5], weight[5]) < 0.6 * error(decoded(even)[5], weight[5])


@pytest.mark.parametrize("bits", [4, 8])
def test_zero_weights_stay_exact(bits):
    weight = np.where(normal(40, 9, seed=1) > 0, normal(40, 9) + 1, 0)
    weight[:, 0] = 0
    assert not decoded(by_group(weight, bits, 16, np.ones(40, np.float32)))[:40][weight == 0].any()


def test_small_weights_for_large_activations_keep_their_accuracy():
    x, weight = normal(6, 64), normal(64, 48)
    x[:, 3], weight[3] = x[:, 3] * 15, weight[3] / 15
    module = graph_module(lambda x: x @ weight, x)
    (y,) = run(tegula.compile(module, target="reference", precision="int4"), x)
    assert error(y, x @ weight) < 0.09 < 0.14 < error(x @ nearest(weight, 32), x @ weight)


@pytest.mark.parametrize(("way", "tolerance"), [("int4", 0.1), (Precision("int8", activations="grouped"), 0.015)])  # fmt: skip
def test_a_nearly_constant_row_of_weights_does_not_drown_the_differences(way, tolerance):
    x, weight = normal(6, 64), normal(64, 80)
    x[:, 3], weight[3] = 100, 2 + weight[3] / 100
    module, exact = graph_module(lambda x: x @ weight, x), x @ weight
    (y,) = run(tegula.compile(module, target="reference", precision=way), x)
    assert np.linalg.norm(y - exact) < tolerance * np.linalg.norm(exact.T - exact.mean(1))


@pytest.mark.parametrize("has_constant_row", [False, True])
@pytest.mark.parametrize("factor", [1e-4, 1e4])
def test_the_size_of_one_column_costs_no_column_its_accuracy(factor, has_constant_row):
    x, weight = normal(30, 64), normal(64, 80)
    if has_constant_row:
        x[:, 3], weight[3] = 100, 2 + weight[3] / 100
    weight[:, 5] *= factor
    module, exact = graph_module(lambda x: x @ weight, x), x @ weight
    (y,) = run(tegula.compile(module, target="reference", precision="int4"), x)
    assert error(y[:, 5], exact[:, 5]) < 0.15
    y, exact = np.delete(y, 5, 1), np.delete(exact, 5, 1)
    assert np.linalg.norm(y - exact) < 0.1 * np.linalg.norm(exact.T - exact.mean(1))


def attending(causal=False, returns_cache=False):
    def write(x):
        values = x @ normal(32, 32)
        heads, attention = values.reshape((1, 2, 8, 32)), Attention(0.5, causal=causal)
        y = x.graph.apply(attention, *attention.completed(heads, heads, heads))
        return [y, values.transpose((1, 0))] if returns_cache else y

    return graph_module(write, "16x32xf32")


@pytest.mark.parametrize(
    ("model", "options", "target", "expected"),
    [
        ({}, "to=int8", "reference cpu=cascadelake", "dynamic"),
        ({"causal": True}, "to=int8", "cpu cpu=x86-64-v3", "grouped"),
        ({"returns_cache": True}, "to=int8", "cpu cpu=apple-m1", "grouped"),
        ({"causal": True}, "to=int8 activations=dynamic", "reference cpu=cascadelake", "dynamic"),
        ({"causal": True}, "to=int8", "cpu cpu=arm64", "float"),
        ({"causal": True}, "to=int8", "npu2", "grouped"),
        ({}, "to=int4", "cpu cpu=cascadelake", "grouped"),
        ({}, "to=int4", "cpu cpu=x86-64", "float"),
        ({}, "to=int4", "npu2", "grouped"),
    ],
)
def test_a_decoder_and_int4_get_grouped_activations(model, options, target, expected):
    module = attending(**model)
    layers = layer_precisions(module, f"set-target{{target={target}}},lower-precision{{{options}}}")
    assert [layer.activations for layer in layers] == [expected]


BELOW = np.tri(8, dtype=bool)
MASKS = {
    "booleans": (lambda at: at.graph.constant(BELOW), "grouped"),
    "floats": (lambda at: at.graph.constant(np.where(BELOW, 0, np.float32(-1e9))), "grouped"),
    "and padding": (lambda at: at.compare("gt", 0) & at.graph.constant(BELOW), "grouped"),
    "positions": (lambda at: at.compare("le", at.reshape((8, 1))), "grouped"),
    "segments": (lambda at: at.compare("eq", at.reshape((8, 1))), "dynamic"),
    "a band": (lambda at: at.graph.constant(np.tri(8, k=2, dtype=bool) & ~np.tri(8, k=-3, dtype=bool)), "dynamic"),
    "padding": (lambda at: at.compare("gt", 0), "dynamic"),
}  # fmt: skip


@pytest.mark.parametrize("case", MASKS)
def test_a_triangular_mask_makes_a_decoder(case):
    mask, expected = MASKS[case]

    def write(x, positions):
        heads, attention = (x @ normal(32, 32)).reshape((1, 2, 8, 32)), Attention(0.5)
        return x.graph.apply(attention, *attention.completed(heads, heads, heads, mask(positions)))

    module = graph_module(write, "16x32xf32", "8xi64")
    layers = layer_precisions(
        module, "set-target{target=reference cpu=cascadelake},lower-precision{to=int8}"
    )
    assert [layer.activations for layer in layers] == [expected]


def test_an_outlier_costs_only_its_group():
    x, weight = normal(6, 256), normal(256, 16)
    x[:, 0], weight[0] = 100, 0

    def with_activations(kind):
        module, precision = graph_module(lambda x: x @ weight, x), Precision("int8", activations=kind)  # fmt: skip
        return run(tegula.compile(module, target="reference", precision=precision), x)[0]

    grouped, by_row = (error(with_activations(kind), x @ weight) for kind in ("grouped", "dynamic"))
    assert grouped < 0.8 * by_row


@SLOW
@pytest.mark.parametrize(("precision", "group_size", "tolerance"), [("int4", 16, 0.09), ("int4", 128, 0.12), ("int8", 64, 0.012)])  # fmt: skip
def test_one_program_takes_any_number_of_rows_with_ragged_sizes(precision, group_size, tolerance):
    weight, way = normal(203, 75), Precision(precision, activations="grouped", group_size=group_size)  # fmt: skip
    module = graph_module(lambda x: x @ weight, TensorSpec((Size.named("m"), 203), F32))
    model = tegula.compile(module, precision=way, threads=2)
    assert run(model, normal(0, 203))[0].shape == (0, 75)
    (whole,) = run(model, x := normal(40, 203))
    assert error(whole, x @ weight) < tolerance
    for rows in range(1, 14):
        np.testing.assert_allclose(run(model, x[:rows])[0], whole[:rows], atol=1e-4)
