"""The graph passes and composition keep the numbers of random graphs."""

import numpy as np
import pytest
from harness import assert_round_trips, graph_module, run
from hypothesis import given, settings
from strategies import X, Y, graphs, weight

import tegula
from tegula.dialects.ccuo.operators.activations import Gelu
from tegula.dialects.ccuo.operators.linear import matmul
from tegula.driver.checking import compare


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
