"""The graph passes and composition keep the numbers of random graphs."""

import numpy as np
import pytest
from harness import BASELINE, assert_round_trips, graph_module, run
from hypothesis import given, settings
from strategies import X, Y, graphs, weight

import tegula
from tegula.dialects.ccuo.graph import matmul
from tegula.dialects.ccuo.operators.activations import Gelu
from tegula.driver.checking.comparison import compare


@pytest.mark.full
@settings(max_examples=80)
@given(graphs)
def test_compiled_graphs_match_the_reference(module):
    expected = run(tegula.compile(module, target="reference"), X, Y)
    for pipeline, target in (("decompose,simplify,cse,fuse", "reference"), ("cpu", "cpu")):
        tegula.apply(module, pipeline)
        assert_round_trips(module)
        for ours, theirs in zip(
            run(tegula.compile(module, target=target), X, Y), expected, strict=True
        ):
            assert compare(ours, theirs).problem is None


def test_matmul_bias_and_gelu_are_one_launch():
    module = graph_module(lambda x: (matmul(x, weight(x)) + weight(x, (6,))).apply(Gelu()), X)
    model = tegula.compile(module)
    (launch,) = model.report.launches
    assert (launch.operators[0], launch.tier) == ("matmul", 3)
    assert "erf" in launch.operators
    (expected,) = run(tegula.compile(module, target="reference"), X)
    np.testing.assert_allclose(run(model, X)[0], expected, atol=1e-5)


def test_a_view_may_be_shared_by_a_full_stage_and_the_one_before_it():
    def chain(x):
        for _ in range(40):
            x = (x * 1.1).op("sin")
        return x.op("reduce", combiner="add", axes=(1,))

    module = graph_module(chain, X)
    (expected,) = run(tegula.compile(module, target="reference"), X)
    np.testing.assert_allclose(run(tegula.compile(module), X)[0], expected, atol=1e-5)


def test_a_long_chain_is_cut_into_bounded_kernels():
    def chain(x):
        for _ in range(600):
            x = x + x.transpose((0, 1)) * 0.001
        return x

    model = tegula.compile(graph_module(chain, X))
    assert 1 < len(model.report.launches) < 60
    np.testing.assert_allclose(run(model, X)[0], X * 1.001**600, rtol=1e-4)


@pytest.mark.parametrize("target", ["reference", "cpu"])
def test_bf16_precision_rounds_only_matmuls_with_a_weight(target):
    module = graph_module(lambda x, y: (matmul(x, weight(x)), matmul(x, y)), X, Y)
    exact = run(tegula.compile(module, target=target), X, Y)
    narrow = run(tegula.compile(module, target=target, precision="bf16"), X, Y)
    assert 1e-4 < np.abs(exact[0] - narrow[0]).max() < 0.1
    assert np.array_equal(exact[1], narrow[1])


def test_a_chain_of_reductions_is_one_pass_over_the_rows():
    def write(x):
        centred = x - x.reduce("max", [1], keepdims=True)
        return centred / (centred * centred).reduce("add", [1], keepdims=True).op("sqrt")

    x = np.random.default_rng(0).standard_normal((999, 400), np.float32)
    model = tegula.compile(module := graph_module(write, x))
    assert (len(model.report.launches), model.report.arena_bytes) == (1, 0)
    (expected,) = run(tegula.compile(module, target="reference"), x)
    np.testing.assert_allclose(run(model, x)[0], expected, atol=1e-6)


def test_a_large_norm_is_computed_block_by_block_inside_its_matmul():
    def write(x):
        return matmul(x.op("rmsnorm", weight(x, (256,)), axis=2), weight(x, (256, 20)))

    x = np.random.default_rng(0).standard_normal((1, 4001, 256), np.float32)
    module = graph_module(write, x)
    (expected,) = run(tegula.compile(module, target="reference"), x)
    model = tegula.compile(module, cpu=BASELINE)
    assert (len(model.report.launches), model.report.arena_bytes) == (1, 0)
    np.testing.assert_allclose(run(model, x)[0], expected, atol=1e-4)


def test_two_stages_of_one_operator_keep_their_buffers_apart():
    module = graph_module(lambda x, y: matmul(x * 3, y * 5), X, Y)
    (launch,) = (model := tegula.compile(module)).report.launches
    assert launch.tier == 3
    np.testing.assert_allclose(run(model, X, Y)[0], X @ Y * 15, atol=1e-4)
