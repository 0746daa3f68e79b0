"""Exports with `for_iree`, compiled and run by IREE and compared with `reference`."""

import itertools

import numpy as np
import pytest
from harness import model_of, parse, run, to_text

import tegula

FOR_IREE = "ccuo-to-stablehlo{for_iree=true}"
_RNG = np.random.default_rng(0)
_SPECIAL = [np.nan, np.inf, -np.inf, 0, -0.0, 1, -1, 0.5, -0.5, 2, -2, 3, -3]
SPECIAL_PAIRS = np.array(list(itertools.product(_SPECIAL, repeat=2)), np.float32).T.copy()


def floats(*shape):
    return _RNG.standard_normal(shape, np.float32)


def octets(*shape):
    return _RNG.integers(0, 256, shape, np.uint8)


CASES = {
    "unsigned product": (
        "(uint8[3, 4] a, uint8[4, 2] b) => (int32[3, 2] y) { y = MatMulInteger(a, b) }",
        [octets(3, 4), octets(4, 2)],
    ),
    "unsigned reshape": (
        "(uint8[n, 2, 3] x) => (uint8[m, 3] y) { y = Flatten<axis = 2>(x) }",
        [octets(5, 2, 3)],
    ),
    "empty product": (
        "(float[3, 0] a, float[0, 2] b) => (float[3, 2] y) { y = MatMul(a, b) }",
        [floats(3, 0), floats(0, 2)],
    ),
    "inner product": ("(float[n] a) => (float y) { y = MatMul(a, a) }", [floats(5)]),
    "power": ("(float[n] a, float[n] b) => (float[n] y) { y = Pow(a, b) }", SPECIAL_PAIRS),
    "convolution": (
        "(float[1, 2, n] x, float[3, 2, 3] w) => (float[1, 3, m] y) { y = Conv(x, w) }",
        [floats(1, 2, 7), floats(3, 2, 3)],
    ),
    "pooling": (
        "(float[n, 2, 7] x) => (float[n, 2, 6] y) { y = MaxPool<kernel_shape = [2]>(x) }",
        [floats(3, 2, 7)],
    ),
    "scatter to inner axes": (
        """(float[2, 2, 3, 4] x) => (float[2, 2, 5, 6] y)
        <int64[8] pads = {0, 0, 1, 1, 0, 0, 1, 1}> { y = Pad<mode = "reflect">(x, pads) }""",
        [floats(2, 2, 3, 4)],
    ),
    "scatter into its updates": (
        """(float[n, 4] x, int64[n, 4] at) => (float[n, 4] y)
        { y = ScatterElements<axis = 1, reduction = "add">(x, at, x) }""",
        [floats(3, 4), _RNG.integers(0, 4, (3, 4))],
    ),
    "masked scatter": ("(float[7] x) => (int64[1, n] y) { y = NonZero(x) }", [floats(7).clip(0)]),
    "sort": (
        """(float[2, n] x) => (float[2, 2] y, int64[2, 2] at) <int64[1] k = {2}>
        { y, at = TopK(x, k) }""",
        [floats(2, 9)],
    ),
}


def exported(module):
    return to_text(tegula.apply(module.clone(), FOR_IREE))


def run_in_iree(text, *arrays):
    from iree import compiler, runtime

    flags = ["--iree-llvmcpu-target-cpu=host", "--mlir-disable-threading"]
    binary = compiler.compile_str(text, target_backends=["llvm-cpu"], extra_args=flags)
    results = runtime.load_vm_flatbuffer(binary, driver="local-sync").main(*arrays)
    return [x.to_host().copy() for x in (results if isinstance(results, tuple) else [results])]


def run_on_reference(text, *arrays):
    return run(tegula.compile(parse(text), target="reference"), *arrays)


each_runner = pytest.mark.parametrize(
    "runner", [run_on_reference, pytest.param(run_in_iree, marks=pytest.mark.full)]
)


def assert_keeps_its_meaning(module, runner, arrays):
    actual = runner(exported(module), *arrays)
    expected = run(tegula.compile(module, target="reference"), *arrays)
    for got, wanted in zip(actual, expected, strict=True):
        np.testing.assert_allclose(got.view(wanted.dtype), wanted, 1e-5, 1e-6, strict=True)


@each_runner
@pytest.mark.parametrize("name", CASES)
def test_what_iree_lacks_is_written_in_another_way(name, runner):
    text, arrays = CASES[name]
    assert_keeps_its_meaning(tegula.read(model_of(text)), runner, arrays)


@pytest.mark.full
@pytest.mark.parametrize("name", ["unsigned product", "power", "scatter into its updates"])
def test_a_plain_export_of_fixed_sizes_is_right_in_iree_too(name):
    text, arrays = CASES[name]
    module = tegula.read(model_of(text), dims={"n": len(arrays[0])} if "[n" in text else {})
    (actual,) = run_in_iree(to_text(tegula.apply(module.clone(), "ccuo-to-stablehlo")), *arrays)
    (expected,) = run(tegula.compile(module, target="reference"), *arrays)
    np.testing.assert_allclose(actual, expected, 1e-5, 1e-6)


@each_runner
def test_the_special_cases_of_atan2(runner):
    module = parse("""
        func.func @main(%y: tensor<169xf32>, %x: tensor<169xf32>) -> tensor<169xf32> {
          %angle = ccuo.atan2 %y, %x : tensor<169xf32>
          return %angle : tensor<169xf32>
        }""")
    assert_keeps_its_meaning(module, runner, SPECIAL_PAIRS)


@each_runner
def test_a_loop_needs_fixed_sizes(runner):
    model = model_of("""(float[3] s, float[n, 3] x) => (float[3] y, float[n, 3] z) {
      y, z = Scan<num_scan_inputs = 1, body = step (float[3] a, float[3] b)
          => (float[3] sum, float[3] row) { sum = Add(a, b) row = Neg(sum) }>(s, x)
    }""")
    assert_keeps_its_meaning(tegula.read(model, dims={"n": 4}), runner, [floats(3), floats(4, 3)])
    with pytest.raises(tegula.TegulaError, match="a loop over tensors of symbolic sizes"):
        exported(tegula.read(model))
