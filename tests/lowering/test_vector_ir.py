"""Vector IR means what the `tile` IR that it came from means, to our interpreter and to MLIR."""

import random
from collections import Counter

import numpy as np
import pytest
from harness import graph_module, parse
from mlir import mlir_opt, needs_mlir, run_with_mlir
from random_kernels import case, inputs
from xdsl.dialects.builtin import ModuleOp, UnrealizedConversionCastOp
from xdsl.rewriter import Rewriter

import tegula
from tegula import kernel
from tegula.dialects.ccuo.contract import Draw
from tegula.dialects.tile.interpreter import interpret
from tegula.driver.checking.comparison import compare
from tegula.driver.checking.subjects import subjects
from tegula.driver.linking import link
from tegula.lowering.tile_to_vector import PIPELINE, STEPS
from tegula.passes.vector.rewriting import host_kernels
from tegula.support.corrections.printer import to_text
from tegula.support.ir.ir_types import spec_of
from tegula.support.tensors.elements import BF16, BOOL, F8E4M3FN, I4, I8, U8

FULL = pytest.mark.full
QUICK_OPERATORS = {"softmax", "gather", "quantize"}


def versions(module, passes):
    """The module after each pass that changes it, and at last as it is read back from its text."""
    module, text = module.clone(), to_text(module)
    for name in passes:
        tegula.apply(module, name)
        if text != (text := to_text(module)):
            yield name, module
    yield "parsing", parse(text)


def assert_is_upstreams(module):
    """Aside from instructions, and from notes of those types of arguments that MLIR 19 lacks."""
    kernels = ModuleOp([each.clone() for each in host_kernels(module)])
    for op in [op for op in kernels.walk() if op.name == "tile.instruction"]:
        stand_in = UnrealizedConversionCastOp.get(op.operands, op.result_types)
        Rewriter.replace_op(op, stand_in if op.results else [])
    mlir_opt(to_text(kernels))


def sampled(contract, element):
    """A program of all the contract's samples, with its kernels scheduled, and its inputs."""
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
    tegula.apply(module, tegula.pipeline("cpu").stop(before=PIPELINE))
    return module, arrays


def interpreted(module, arrays):
    plan = link(module, subjects(module)["@main"], native=False)
    plan.poisons = True
    return plan.run([np.array(array, order="C") for array in arrays])[0]


def flushed(array):
    if array.dtype != np.float32:
        return array
    return np.where(np.abs(array) < np.finfo(np.float32).smallest_normal, np.float32(0), array)


def assert_close(actual, expected, context):
    """Floats may differ as polynomials, fused products and reordered sums make them."""
    for ours, theirs in zip(actual, expected, strict=True):
        assert compare(ours, theirs).problem is None, context


@needs_mlir
@pytest.mark.parametrize(
    "contract",
    [
        pytest.param(contract, id=name, marks=[] if name in QUICK_OPERATORS else [FULL])
        for name, contract in tegula.contracts().items()
    ],
)
def test_an_operators_samples(contract):
    module, arrays = sampled(contract, contract.elements[0])
    expected = interpreted(module, arrays)
    is_approximate = "fastmath<afn>" in to_text(module)
    tegula.apply(module, PIPELINE)
    assert_is_upstreams(module)
    actual = interpreted(module, arrays)
    if is_approximate:  # That `exp` has no subnormal results, as docs/cpu.md says.
        actual, expected = map(flushed, actual), map(flushed, expected)
    assert_close(actual, expected, PIPELINE)


@FULL
@needs_mlir
@pytest.mark.parametrize(
    ("name", "element"),
    [("softmax", BF16), ("div", I8), ("maximum", U8), ("select", BOOL), ("transpose", I4), ("pad", F8E4M3FN)],
    ids=str,
)  # fmt: skip
def test_each_step_on_other_types(name, element):
    module, arrays = sampled(tegula.contracts()[name], element)
    expected = interpreted(module, arrays)
    for step, version in versions(module, [*STEPS, "unroll-loops"]):
        assert_close(interpreted(version, arrays), expected, step)
    assert_is_upstreams(version)


def results(function, arrays):
    interpret(function, copies := [array.copy() for array in arrays])
    return copies


def alone(scheduled):
    return ModuleOp([scheduled.function.clone()])


@needs_mlir
@pytest.mark.parametrize("seeds", [range(4), pytest.param(range(4, 40), marks=FULL)], ids=str)
def test_each_step_on_random_scheduled_kernels(seeds):
    steps = Counter()
    for seed in seeds:
        made = case(random.Random(seed))
        made.plain.interpret(*(expected := inputs()))
        for step, version in versions(alone(made.scheduled), [*STEPS, "unroll-loops"]):
            (function,) = host_kernels(version)
            actual = results(function, inputs())
            assert all(map(np.array_equal, actual, expected)), f"{step}\n{made!r}"
            steps[step] += 1
        assert_is_upstreams(version)
        if seed % 4 == 0:
            assert all(map(np.array_equal, run_with_mlir(function, inputs()), expected)), made
    assert {"vectorize-loops", "tile-to-scf", "unroll-loops"} <= steps.keys()


def gemm():
    """With tails in every direction, packing, a microkernel and threads."""
    plain = kernel.trace(lambda a, b: a @ b, "37x29xf32", "29x45xf32")
    tiled = plain.tile({"i": 4, "j": 16}).reorder("j.0", "i.0", "k", "i.1", "j.1")
    packed = tiled.stage("b", at="j.0", layout=["k", "j.1"])
    return packed.vectorize("j.1", 8).unroll("i.1").bind("j.0")


def automatic(function, *types):
    return lambda: kernel.trace(function, *types).auto_schedule()


def softmax(x):
    powers = np.exp(x - x.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)


KERNELS = {
    "gemm": gemm,
    "automatic gemm": automatic(lambda a, b: a @ b, "50x70xf32", "70x33xf32"),
    "softmax": automatic(softmax, "5x37xf32"),
    "transpose": automatic(lambda x: np.tanh(x.T), "24x19xf32"),
    "strides": automatic(lambda x: x[::-1, ::3] + x[:, 1::3], "7x60xi16"),
    "gather": automatic(lambda x, i: x[i], "9xf64", "21xi32"),
    "division": automatic(lambda a, b: a // b + (a >> b), "45xi8", "45xi8"),
    "masks": automatic(lambda a, b: (a > b) | (a == 3), "45xui8", "45xui8"),
    "saturation": automatic(lambda x: (x * 100).astype(np.int8), "45xf32"),
    "halves": automatic(lambda a, b: a * b + a, "45xbf16", "45xbf16"),
}


def arguments(function):
    rng = np.random.default_rng(0)
    specs = [spec_of(argument) for argument in function.args]
    return [
        (rng.standard_normal(x.shape) if x.element.is_float else rng.integers(-9, 9, x.shape))
        .astype(x.element.dtype)
        for x in specs
    ]  # fmt: skip


@needs_mlir
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[] if name == "gemm" else [FULL]) for name in KERNELS]
)
def test_mlirs_runner_computes_the_same(name):
    scheduled = KERNELS[name]()
    arrays = arguments(scheduled.function)
    expected = results(scheduled.function, arrays)
    for passes in (PIPELINE, f"{PIPELINE},unroll-loops"):
        lowered = scheduled.lower(passes).function
        assert any(op.dialect_name() == "vector" for op in lowered.walk())
        assert_close(results(lowered, arrays), expected, passes)
        assert_close(run_with_mlir(lowered, arrays), expected, passes)


ON_BITS = {  # Of 0 and 0, 0 and 1, 1 and 0, and 1 and 1. As a signed number, 1 is -1.
    "arith.addi %a, %b : i1": [0, 1, 1, 0],
    "arith.subi %a, %b : i1": [0, 1, 1, 0],
    "arith.maxsi %a, %b : i1": [0, 0, 0, 1],
    "arith.shli %a, %b : i1": [0, 0, 1, 0],
    "arith.shrsi %a, %b : i1": [0, 0, 1, 1],
    "arith.cmpi slt, %a, %b : i1": [0, 0, 1, 0],
    "arith.fptosi %x : f32 to i1": [1, 0, 0, 0],  # Of -2, -0.5, 0.5 and 2.
    "arith.fptoui %x : f32 to i1": [0, 0, 0, 1],
}


def test_arithmetic_on_single_bits():
    bits, results = "memref<4xi1>", f"memref<{len(ON_BITS)}x4xi1>"
    lines = (
        f"%r{n} = {op} tile.store %r{n}, %y[{n}, %i] : {results}" for n, op in enumerate(ON_BITS)
    )
    function = kernel.read(f"""
      func.func @f(%as: {bits}, %bs: {bits}, %xs: memref<4xf32>, %y: {results}, %sum: {bits}) {{
        tile.for %i to 4 vector 4 {{
          %a = tile.load %as[%i] : {bits}
          %b = tile.load %bs[%i] : {bits}
          %x = tile.load %xs[%i] : memref<4xf32>
          {" ".join(lines)}
          tile.store add %a, %sum[%i] : {bits}
        }}
        return
      }}""")
    a, b = np.array([[0, 0, 1, 1], [0, 1, 0, 1]], bool)
    for way in (function, function.interpret):
        y, total = np.zeros((len(ON_BITS), 4), bool), b.copy()
        way(a, b, np.array([-2, -0.5, 0.5, 2], np.float32), y, total)
        assert dict(zip(ON_BITS, y.tolist(), strict=True)) == ON_BITS
        np.testing.assert_array_equal(total, a + b)


@pytest.mark.parametrize("dtype", [np.int8, np.uint32, np.int64, np.uint64])
def test_both_halves_of_a_product(dtype):
    limits = np.iinfo(dtype)
    lanes, buffer = f"vector<4xi{limits.bits}>", f"memref<4xi{limits.bits}>"
    function = kernel.read(f"""func.func @f(%low: {buffer}, %high: {buffer}) {{
      %c0 = arith.constant 0 : index
      %a = vector.load %low[%c0] : {buffer}, {lanes}
      %b = vector.load %high[%c0] : {buffer}, {lanes}
      %l, %h = arith.mul{"s" if limits.min else "u"}i_extended %a, %b : {lanes}
      vector.store %l, %low[%c0] : {buffer}, {lanes}
      vector.store %h, %high[%c0] : {buffer}, {lanes}
      return
    }}""")
    factors = [[limits.min, limits.max, limits.max, 3], [77, limits.max, 100, 5]]
    for way in (function, function.interpret):
        low, high = halves = np.array(factors, dtype)
        way(*halves.view(f"i{limits.bits // 8}"))
        products = [
            (int(h) << limits.bits) + int(x) % 2**limits.bits
            for x, h in zip(low, high, strict=True)
        ]
        assert products == [a * b for a, b in zip(*factors, strict=True)]
