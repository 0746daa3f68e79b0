"""The graph passes and composition keep the numbers of random graphs."""

import numpy as np
import pytest
from harness import assert_round_trips, graph_module, run
from hypothesis import given, settings
from hypothesis import strategies as st

import tegula
from tegula.dialects.ccuo.operators.activations import Gelu, Relu
from tegula.dialects.ccuo.operators.arithmetic import Pow
from tegula.dialects.ccuo.operators.indexing import Gather
from tegula.dialects.ccuo.operators.linear import matmul
from tegula.dialects.ccuo.operators.norms import Softmax
from tegula.dialects.ccuo.operators.reductions import Reduce, ReduceMean, keeping_axes
from tegula.dialects.ccuo.operators.shape import Concat, Pad, Slice
from tegula.driver.checking import compare

RNG = np.random.default_rng(0)
X, Y = RNG.standard_normal((2, 6, 6), np.float32)


def weight(x, shape=(6, 6)):
    return x.graph.constant(np.random.default_rng(1).standard_normal(shape, np.float32))


# Each takes and gives 6x6 tensors.
STEPS = [
    lambda a, b: a + b,
    lambda a, b: a * b * 0.5,
    lambda a, b: a - weight(a, (6,)),
    lambda a, b: matmul(a, b) * 0.25,
    lambda a, b: matmul(a, weight(a)) * 0.25,
    lambda a, b: matmul(a.reshape((2, 3, 6)), b.reshape((2, 6, 3))).reshape((6, 3, 1)).broadcast((6, 3, 2)).reshape((6, 6)),
    lambda a, b: a.transpose((1, 0)),
    lambda a, b: a.reshape((4, 9)).transpose((1, 0)).reshape((6, 6)),
    lambda a, b: a.apply(Gelu()),
    lambda a, b: a.apply(Relu()).combine(Pow(), 2) * 0.1,
    lambda a, b: a.apply(Softmax(0)),
    lambda a, b: b - keeping_axes(ReduceMean((1,)), a),
    lambda a, b: b + a.apply(Reduce("max", (0,))),
    lambda a, b: a.apply(Slice((6, 6), (5, 0), (-1, 1))),
    lambda a, b: a.apply(Slice((2, 3), (1, 0), (2, 2))).apply(Pad((1, 3), (3, 0))),
    lambda a, b: a.graph.apply(Concat(1), a, b).apply(Slice((6, 6), (0, 3), (1, 1))),
    lambda a, b: a.graph.apply(Gather(1), a, a.graph.constant(np.array([5, 0, -2, 1, 1, 3]))),
]  # fmt: skip

recent = st.integers(0, 3)
recipes = st.lists(st.tuples(st.sampled_from(STEPS), recent, recent), min_size=1, max_size=7)


def from_recipe(recipe):
    def write(*values):
        values = list(values)
        for step, first, second in recipe:
            values.append(step(values[-1 - first % len(values)], values[-1 - second % len(values)]))
        return values[-1], values[len(values) // 2]

    return graph_module(write, X, Y)


@settings(max_examples=120)
@given(recipes)
def test_compiled_graphs_match_the_reference(recipe):
    module = from_recipe(recipe)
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
