"""Products that stream their weight through an overlay's cores, against the reference."""

from functools import partial

import numpy as np
import pytest
from harness import graph_module, spec

import tegula
from tegula.dialects.ccuo.operators.blockwise_int8 import Int8BlockwiseMatmul, bytes_times
from tegula.dialects.ccuo.operators.int8 import Int8Matmul
from tegula.dialects.ccuo.operators.linear import Matmul
from tegula.dialects.ccuo.operators.scaled_products import WeightOnlyMatmul
from tegula.dialects.program.npu_overlay import OVERLAY, Overlay
from tegula.driver.checking.sampling import random_array
from tegula.support.ir.records import set_record
from tegula.support.tensors.elements import BF16, F16, F32, convert


def numbers(text, seed=0):
    """Floats are halves, so that short sums of their products are exact in any order."""
    wanted, rng = spec(text), np.random.default_rng(seed)
    if not wanted.element.is_float:
        return random_array(wanted, rng)
    return convert(rng.integers(-7, 8, wanted.shape) / 2, wanted.element)


def packed(x, n, bits, group, seed=0, scales=BF16):
    """Codes, scales and zero points."""
    k, rng = x.shape[1], np.random.default_rng(seed)
    codes = rng.integers(0, 256, (n, k * bits // 8), np.uint8)
    zeros = rng.integers(0, 2**bits, (n, k // group), np.uint8)
    steps = convert(2.0 ** -rng.integers(bits, bits + 3, zeros.shape), scales)
    return map(x.graph.constant, (codes, steps, zeros))


def of_floats(x, n, bits, group):
    return x.graph.apply(WeightOnlyMatmul(bits), x, *packed(x, n, bits, group, scales=x.element))


def of_bytes(a, scales, n, bits):
    group = a.shape[1] // scales.shape[1]
    return a.graph.apply(Int8BlockwiseMatmul(bits), a, scales, *packed(a, n, bits, group))


def quantized(x, n, seed=0):
    codes, scales, zeros = packed(x, n, 4, 32, seed, scales=F16)
    return bytes_times(x, 4, codes, scales.cast(F32), zeros)


def plain(x, n):
    weight = x.graph.constant(numbers(f"{x.shape[1]}x{n}x{x.element}", 1))
    return x.graph.apply(Matmul(), x, weight)


def with_zero_points(x, zero):
    weight, no_zero = map(x.graph.constant, (numbers("70x37xi8"), np.int8(0)))
    return x.graph.apply(Int8Matmul(), x, weight, zero, no_zero)


def normed(x):
    """Powers of two, which round nothing, lest a code of the result change."""
    gains, factors = (2 ** numbers(f"{x.shape[1]}xf32", seed).round() for seed in range(2))
    return x.op("rmsnorm", x.graph.constant(gains), axis=1) * factors


def gated(x):
    x = normed(x)
    return quantized(x, 80).op("silu") * quantized(x, 80, seed=1)


def attention_inputs(x, cos, sin):
    def heads(count, seed):
        y = quantized(x, count * 32, seed)
        y = y + numbers(f"{count * 32}xf32") if seed != 1 else y
        return y.reshape((1, -1, count, 32)).transpose((0, 2, 1, 3))

    return heads(3, 0).op("rope", cos, sin), heads(1, 1).op("rope", cos, sin), heads(1, 2)


CASES = {
    "int4": (partial(of_bytes, n=100, bits=4), "1x224xi8", "1x7xf32"),
    "int8": (partial(of_bytes, n=37, bits=8), "3x96xi8", "3x4xf32"),
    "groups of 4": (partial(of_bytes, n=5, bits=8), "2x20xi8", "2x5xf32"),
    "13 rows": (partial(of_bytes, n=48, bits=4), "13x64xi8", "13x2xf32"),
    "45 rows": (partial(of_bytes, n=50, bits=8), "45x96xi8", "45x3xf32"),
    "floats, 2 bits": (partial(of_floats, n=21, bits=2, group=12), "1x60xf32"),
    "floats, a scale a column": (partial(of_floats, n=40, bits=8, group=307), "1x307xf32"),
    "floats, 20 rows": (partial(of_floats, n=40, bits=4, group=16), "20x80xf32"),
    "bf16, 4 bits": (partial(of_floats, n=32, bits=4, group=8), "2x16xbf16"),
    "bf16": (partial(plain, n=90), "1x101xbf16"),
    "one column": (partial(plain, n=1), "1x40xbf16"),
    "given codes": (
        lambda *operands: operands[0].graph.apply(WeightOnlyMatmul(4), *operands),
        *("1x96xf32", "40x48xui8", "40x12xf32", "40x12xui8"),
    ),
    "own residual, 9 rows": (lambda x: of_floats(x, 48, 4, 16) + x, "9x48xf32"),
    "zero points": (with_zero_points, "1x70xui8", "1x1xui8"),
    "gated": (gated, "1x96xf32"),
    "rope, 18 rows": (attention_inputs, "18x64xf32", "1x18x16xf32", "1x18x16xf32"),
}
FUSED = {
    "own residual, 9 rows": {"add"},
    "gated": {"rmsnorm", "dynamic_quantize", "silu", "mul"},
    "rope, 18 rows": {"add", "select"},
}
QUICK = ("int4",)
PRODUCTS = {"matmul", "weight_only_matmul", "int8_blockwise_matmul"}


def launches_on_the_array(write, inputs, target, overlay=None):
    """Of a run without hazards, whose results are right."""
    module = graph_module(write, *inputs)
    reference = tegula.compile(module.clone(), target="reference")
    arrays = {
        x.name: numbers(text, n)
        for n, (x, text) in enumerate(zip(reference.inputs, inputs, strict=True))
    }
    if overlay:
        set_record(module, OVERLAY, overlay)
    model = tegula.compile(module, target=target, force_npu=True, precision="keep")
    profile = model.profile(arrays, strict=True)
    for name, expected in reference.run(arrays).items():
        actual, expected = (convert(x, F32) for x in (profile.outputs[name], expected))
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-5 * np.abs(expected).max())
    launches = [timing.launch for timing in profile.timings]
    assert {x.device for x in launches if PRODUCTS.intersection(x.operators)} == {target}
    return [set(x.operators) for x in launches if x.device == target]


@pytest.mark.parametrize(
    "name", [x if x in QUICK else pytest.param(x, marks=pytest.mark.full) for x in CASES]
)
def test_a_product_is_right(name):
    write, *inputs = CASES[name]
    launches = launches_on_the_array(write, inputs, "npu1")
    (operators,) = (each for each in launches if PRODUCTS & each)
    assert operators >= FUSED.get(name, set())


@pytest.mark.full
@pytest.mark.parametrize("overlay", [Overlay(96, 160, 96), Overlay(8192, 12288, 2048)])
def test_any_overlay_will_do(overlay):
    write, *inputs = CASES["int8"]
    launches_on_the_array(write, inputs, "npu1", overlay)


@pytest.mark.full
def test_products_of_different_sizes_share_their_code():
    def two_layers(x):
        return quantized(quantized(x, 1056), 80)

    module = graph_module(two_layers, "1x96xf32")
    passes = tegula.pipeline("force-npu,npu1").stop(after="tile-to-aie")
    design = str(tegula.apply(module, passes))
    assert design.count('instruction "mac.i8.ui8"') == 1


@pytest.mark.full
def test_a_prompt_s_layers_share_their_quantisation_and_their_sums_of_groups():
    def two_layers(x):
        return quantized(quantized(normed(x), 1024), 64)

    module = graph_module(two_layers, "32x576xf32")
    passes = tegula.pipeline("force-npu,npu1").stop(after="tile-to-aie")
    design = str(tegula.apply(module, passes))
    assert design.count("arith.fptosi") == design.count("arith.subi") == 1
