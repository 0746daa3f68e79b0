"""Every operator is held to its own contract, for every type and sample that it names."""

import numpy as np
import pytest
from harness import BASELINE, assert_round_trips, graph_module, run, spec

import tegula
from tegula.dialects.ccuo.contract import Draw
from tegula.dialects.ccuo.operators.arithmetic import Exp, Maximum
from tegula.dialects.ccuo.operators.linear import Matmul
from tegula.support.tensors.elements import BF16, F8E4M3FN, I4

# Two narrow types stand for the rest, which test_narrow_types.py checks code by code.
# The quick tests take every fourth operator, in its first type.
CASES = [
    pytest.param(contract, element, id=f"{name}-{element}", marks=[pytest.mark.full] if number % 4 or element != contract.elements[0] else [])
    for number, (name, contract) in enumerate(tegula.contracts().items())
    for element in contract.elements
    if not element.is_narrow or element in (contract.elements[0], F8E4M3FN, I4)
]  # fmt: skip


@pytest.mark.parametrize(("contract", "element"), CASES)
def test_decomposition_kernel_and_native_code_meet_the_contract(contract, element):
    samples = list(contract.samples(Draw(element, np.random.default_rng(0))))
    arrays = [array for _, operands in samples for array in operands] or [np.zeros(1)]

    def all_samples(*tensors):
        remaining = iter(tensors)
        return [
            result
            for sample, operands in samples
            for result in tensors[0].graph.apply_all(sample, [next(remaining) for _ in operands])
        ]

    module = graph_module(all_samples, *arrays)
    assert_round_trips(module)
    models = {"native": tegula.compile(module)}
    for pipeline in ("decompose{all=true}", "decompose,fuse,ccuo-to-tile"):
        tegula.apply(lowered := module.clone(), pipeline)
        models[pipeline] = tegula.compile(lowered, target="reference")
    for way, model in models.items():
        results = iter(run(model, *arrays))
        for sample, operands in samples:
            own = [next(results) for _ in sample.evaluate(operands)]
            assert sample.violation(operands, own) is None, (way, sample)


@pytest.mark.parametrize("cpu", ["host", BASELINE])
@pytest.mark.parametrize("name", ["exp", "log", "tanh", "erf", "sin", "cos", "gelu"])
def test_polynomials_meet_the_contract_over_the_whole_range(name, cpu):
    contract = tegula.contracts()[name]()
    spread = np.arange(0, 2**32, 2**14 + 1, dtype=np.uint64).astype(np.uint32).view(np.float32)
    roots = np.arange(700_000, step=7) * np.pi / 2  # Of the sine and the cosine.
    special = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-45, 1, 3.4028235e38]
    x = np.concatenate([special, np.linspace(-6, 6, 200_001), roots], dtype=np.float32)
    x = np.concatenate([x, spread])
    (y,) = run(tegula.compile(graph_module(lambda x: x.apply(contract), x), cpu=cpu), x)
    assert contract.violation([x], [y]) is None
    assert np.array_equal(np.signbit(y[:2]), np.signbit(contract.evaluate([x[:2]])[0]))


def test_a_lost_nan_and_a_small_error_are_violations():
    x, y = np.float32([1, np.nan]), np.float32([2, 3])
    assert "nan is expected" in Maximum().violation([x, y], [np.fmax(x, y)])
    assert Exp().violation([y], [np.exp(y) * np.float32(1 + 1e-6)])


def test_cancellation_is_no_violation_but_bias_and_narrow_sums_are():
    a, b = np.random.default_rng(0).standard_normal((2, 64, 64), np.float32)
    assert Matmul().violation([a, b], [a @ b]) is None
    leaning = a @ b - 0.3 * Matmul().error_bound([a, b], a @ b).astype(np.float32)
    assert "lean" in Matmul().violation([a, b], [leaning])
    assert Matmul().violation([a, b], [(a @ b).astype(BF16.dtype).astype(np.float32)])


def test_operation_counts():
    assert Matmul().operations([spec("2x3x4xf32"), spec("2x4x5xf32")]) == 2 * 2 * 3 * 4 * 5
    assert Exp().operations([spec("3x4xf32")]) == 12
