"""Elementwise functions over their whole range, and sorting at sizes that samples do not reach."""

import numpy as np
import pytest
from harness import BASELINE, graph_module, run

import tegula
from tegula.dialects.ccuo.operators.channel_norms import Batchnorm
from tegula.dialects.ccuo.operators.sorting import Argmax, Argmin, Argsort, Topk
from tegula.support.corrections.printer import to_text

UNARY = """exp2 expm1 log2 log1p tan asin acos atan sinh cosh asinh acosh atanh rsqrt sigmoid silu
gelu_tanh elu selu celu softplus softsign mish softcap hard_swish""".split()  # noqa: SIM905
EDGES = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-45, 1, -1, 2, -3, 0.5, 3.4028235e38, 89.4, 710.4]
FORMS = [
    ("host", np.float32),
    pytest.param("host", np.float64, marks=pytest.mark.full),
    pytest.param(BASELINE, np.float32, marks=pytest.mark.full),
]


def check_natively(contracts, *arrays, cpu="host"):
    def write(*tensors):
        return [y for each in contracts for y in tensors[0].graph.apply_all(each, tensors)]

    results = iter(run(tegula.compile(graph_module(write, *arrays), cpu=cpu), *arrays))
    own = {
        each: [next(results) for _ in range(2 if isinstance(each, Topk) else 1)]
        for each in contracts
    }
    assert {each: why for each in own if (why := each.violation(arrays, own[each]))} == {}
    return own


def any_floats(rng, dtype, count):
    """With every exponent equally likely."""
    return np.nan_to_num(np.frombuffer(rng.bytes(count * np.dtype(dtype).itemsize), dtype))


@pytest.mark.parametrize(("cpu", "dtype"), FORMS)
def test_functions_meet_their_contracts_over_the_whole_range(cpu, dtype):
    rng, near = np.random.default_rng(0), np.geomspace(1e-16, 1, 500)
    parts = EDGES, rng.normal(0, 1, 9000), rng.uniform(-130, 130, 9000), 1 + near, near - 1
    x = np.concatenate([*parts, any_floats(rng, dtype, 9000)], dtype=dtype)
    contracts = [tegula.contracts()[name]() for name in UNARY]
    for contract, (y,) in check_natively(contracts, x, cpu=cpu).items():
        zeros = y[:2] == 0
        expected = contract.evaluate([x[:2]])[0]
        assert np.array_equal(np.signbit(y[:2][zeros]), np.signbit(expected[zeros])), contract


@pytest.mark.parametrize(("cpu", "dtype"), FORMS)
def test_functions_of_two_floats_meet_their_contracts_over_the_whole_range(cpu, dtype):
    rng = np.random.default_rng(0)
    a, b = (
        np.concatenate([edges.ravel(), *parts, any_floats(rng, dtype, 4096)], dtype=dtype)
        for edges, *parts in zip(
            np.meshgrid(EDGES, EDGES),
            [np.exp(rng.normal(0, 3, 4096)), rng.normal(0, 12, 4096)],
            [rng.normal(1, 1e-5, 4096), rng.normal(0, 1e6, 4096)],
            [rng.normal(0, 1e6, 4096), rng.normal(0, 1, 4096)],
            strict=True,
        )
    )
    names = "pow", "atan2", "rem", "mod", "floor_div"
    check_natively([tegula.contracts()[name]() for name in names], a, b, cpu=cpu)


def test_powers_and_logarithms_that_can_be_exact_are():
    n = np.arange(-149, 128, dtype=np.float32)
    module = graph_module(
        lambda n: [n.op("exp2"), n.op("exp2").op("log2"), abs(n) ** (n - n + 3)], n
    )
    powers, logarithms, cubes = run(tegula.compile(module), n)
    assert np.array_equal(powers, 2 ** n.astype(np.float64))
    assert np.array_equal(logarithms, n)
    assert np.array_equal(cubes, np.abs(n * n * n))


@pytest.mark.parametrize("dtype", [np.float32, pytest.param(np.int64, marks=pytest.mark.full)])
def test_ranking_long_lines_with_ties_and_in_awkward_orders(dtype):
    rng, rising = np.random.default_rng(0), np.arange(3001)
    scattered = rng.normal(0, 1e6, 3001)
    rows = [scattered, rising, -rising, rising * 0, rising % 32, rising % 112, rising % 997 == 5]
    x = np.array(rows).astype(dtype)
    if dtype == np.float32:
        x[0, ::500], x[0, 1::500], x[3, ::2] = np.nan, -np.inf, -0.0
    ranks = Topk(1, 50), Topk(1, 5, largest=False), Topk(1, 1500), Argsort(1, descending=True)
    check_natively([*ranks, Argmax(1, last=True), Argmin(1)], x)


def test_batchnorm_with_constant_statistics_is_one_multiplication_and_one_addition():
    def write(x):
        vectors = np.random.default_rng(0).uniform(1, 2, (4, 3)).astype(np.float32)
        return x.graph.apply(Batchnorm(), x, *map(x.graph.constant, vectors))

    tegula.apply(module := graph_module(write, "2x3x5xf32"), "decompose,fold-constants")
    names = [op.name for op in module.walk() if op.name.startswith("ccuo.")]
    assert [n for n in names if n not in ("ccuo.constant", "ccuo.broadcast")] == [
        "ccuo.mul",
        "ccuo.add",
    ]


def test_the_passes_of_a_softmax_over_channels_run_along_memory():
    module = graph_module(lambda x: x.op("softmax", axis=0), "21x64xf32")
    tegula.apply(module, "set-target,ccuo-to-tile,cpu-schedule")
    loops = [line for line in to_text(module).splitlines() if "tile.for" in line]
    assert all(("vector" in line) == ("to 64" in line) for line in loops), loops


def test_a_product_may_lose_digits_only_where_a_partial_one_can_be_subnormal():
    product = tegula.contracts()["reduce_prod"]((1,))
    factors = np.float32([[1.3e-22, 1.1e-22, 1e10], [1.3e-12, 1.1e-12, 1e10]])
    in_order = factors[:, 0] * factors[:, 1] * factors[:, 2]
    assert abs(in_order[0] / 1.43e-34 - 1) > 0.01
    assert not product.violation([factors], [in_order])
    for errors in [1.5, 1], [1, 1 + 1e-6]:
        assert product.violation([factors], [in_order * np.float32(errors)])


def test_a_loss_over_no_classes_has_a_reference():
    operands = np.zeros((2, 0), np.float32), np.int64([-100, -100]), np.zeros(0, np.float32)
    (loss,) = tegula.contracts()["cross_entropy"]("sum").evaluate(operands)
    assert loss == 0
