"""Products of many rows on an overlay, against the reference."""

import itertools
import math

import numpy as np
import pytest
from harness import graph_module, spec

import tegula
from tegula.backends.npu.schedules.products import match_product
from tegula.dialects.ccuo.operators.int8 import Int8Matmul
from tegula.dialects.ccuo.operators.linear import Matmul
from tegula.dialects.program.npu_overlay import OVERLAY, Overlay
from tegula.dialects.program.npu_placement import CONSTANTS
from tegula.dialects.task import ops as task
from tegula.driver.checking.sampling import random_array
from tegula.driver.pipelines import pipeline
from tegula.driver.runner import Runner
from tegula.lowering.tile_to_aie.overlay import OverlayPrograms, PhasePlan
from tegula.passes.aie.costs.product_tiles import CoreTile
from tegula.passes.aie.costs.product_time import TiledProduct, least_bytes
from tegula.passes.loop.schedule import Kernel
from tegula.support.devices.npu import npu_named
from tegula.support.ir.records import set_record, to_attribute
from tegula.support.tensors.elements import BF16, F32, convert

SMALL = Overlay(512, 512, 256)


def numbers(text, seed=0):
    """Sums of products of these are exact in any order. Floats have 8 bits, which bfp16 rounds."""
    wanted, rng = spec(text), np.random.default_rng(seed)
    if not wanted.element.is_float:
        return random_array(wanted, rng)
    values = rng.integers(-15, 16, wanted.shape) * 2.0 ** rng.integers(-4, 1, wanted.shape)
    return convert(np.asarray(values), wanted.element)


def weight(x, text):
    return x.graph.constant(numbers(text, seed=len(text)))


def product(a, b, **options):
    return a.graph.apply(Matmul(**options), a, b)


def linear(x, n, **options):
    return product(x, weight(x, f"{x.shape[1]}x{n}xbf16"), **options) + weight(x, f"{n}xf32")


def scaled_codes(codes, zeros, scales):
    b, no_zero = weight(codes, "72x40xi8"), codes.graph.constant(np.int8(0))
    sums = codes.graph.apply(Int8Matmul(), codes, b, zeros, no_zero)
    return sums.cast(F32) * weight(codes, "40xf32") * scales


def both_types(x):
    y = linear(x, 48)
    return y, y.op("relu").cast(BF16)


full = pytest.mark.full
CASES = {
    "tails": (product, "50x70xbf16", "70x38xbf16"),
    "residual": (lambda x, r: (linear(x, 40) + r).cast(BF16), "37x48xbf16", "37x40xf32"),
    "codes": (scaled_codes, "36x72xui8", "36x1xui8", "36x1xf32"),
    "odd": (lambda a, b: product(a, b).cast(BF16), "51x37xbf16", "37x19xbf16"),
    "signs": (product, "20x24xi8", "24x20xui8"),
    "no signs": (product, "20x24xui8", "24x20xui8"),
    "batch": (lambda a, b: product(a, b.transpose((0, 2, 1))), "3x40x32xbf16", "3x24x32xbf16"),
    "turned": (
        lambda a, b: product(a.transpose((1, 0)), b).transpose((1, 0)),
        *("64x40xbf16", "64x48xbf16"),
    ),
    "constant A": (lambda b: product(weight(b, "40x60xbf16"), b), "60x100xbf16"),
    "gram": (lambda a: product(a, a.transpose((1, 0))), "40x30xbf16"),
    "two results": (both_types, "40x64xbf16"),
    "heads": (lambda x: linear(x, 64).reshape((40, 4, 16)).transpose((1, 0, 2)), "40x32xbf16"),
    "own residual": (lambda x, s: linear(x, 32) * s + x.cast(F32), "40x32xbf16", "f32"),
    "f32 A": (lambda x: linear(x.cast(BF16), 24), "30x48xf32"),
    "bfp16": (lambda x: linear(x, 40, bfp16=True), "30x44xbf16"),
}
QUICK = "residual", "codes", "bfp16"


def assert_right_on_the_array(write, inputs, target, overlay=None):
    arrays = {f"arg{n}": numbers(text, n) for n, text in enumerate(inputs)}
    module = graph_module(write, *inputs)
    reference = tegula.compile(module.clone(), target="reference")
    arrays = dict(zip((port.name for port in reference.inputs), arrays.values(), strict=True))
    if overlay:
        set_record(module, OVERLAY, overlay)
    profile = tegula.compile(module, target=target, force_npu=True).profile(arrays, strict=True)
    for name, expected in reference.run(arrays).items():
        np.testing.assert_array_equal(profile.outputs[name], expected, strict=True)
    (launch,) = (x.launch for x in profile.timings if "matmul" in x.launch.operators)
    assert launch.device == target and launch.instructions
    return launch


@pytest.mark.parametrize("case", [x if x in QUICK else pytest.param(x, marks=full) for x in CASES])
def test_a_product_equals_the_reference(case):
    write, *inputs = CASES[case]
    launch = assert_right_on_the_array(write, inputs, "npu2" if case == "bfp16" else "npu1")
    assert ("mac.bf16.bfp16" in launch.instructions) == (case == "bfp16")


def normed(kind, *shape):
    def write(x):
        gains = [weight(x, f"{shape[-1]}xf32")] * (2 if kind == "layernorm" else 1)
        rows = x.op(kind, *gains, axis=len(shape) - 1, epsilon=1e-5).cast(BF16)
        return linear(rows.reshape((-1, shape[-1])), 64).op("gelu")

    return write, "x".join(map(str, shape)) + "xf32"


@pytest.mark.parametrize(
    ("kind", "shape", "is_fused"),
    [
        ("layernorm", (30, 64), True),
        pytest.param("rmsnorm", (2, 13, 64), True, marks=full),
        pytest.param("layernorm", (32, 4096), False, marks=full),
    ],
)
def test_a_norm_joins_its_product_where_that_is_faster(kind, shape, is_fused):
    module, x = graph_module(*normed(kind, *shape)), numbers(normed(kind, *shape)[1])
    reference = tegula.compile(module.clone(), target="reference")
    inputs = {reference.inputs[0].name: x}
    profile = tegula.compile(module, target="npu1", force_npu=True).profile(inputs, strict=True)
    (launch,) = (x.launch for x in profile.timings if "matmul" in x.launch.operators)
    assert launch.instructions == ("mac.bf16",) and (kind in launch.operators) == is_fused
    ((name, expected),) = reference.run(inputs).items()
    # A normalised number may round to the other bf16, which moves one term by 2^-8 of itself.
    np.testing.assert_allclose(profile.outputs[name], expected, atol=2**-8 * abs(expected).max())


def mapping_of(write, *inputs, constants=(), npu="npu2"):
    module = graph_module(write, *inputs)
    Runner().run(module, pipeline("decompose,fuse,ccuo-to-tile"))
    (function,) = task.kernels(module)
    function.attributes[CONSTANTS] = to_attribute(constants)
    return match_product(Kernel(function), npu_named(npu))


def layer(a, b, bias, scales, residual):
    return (product(a, b) + bias) * scales + residual


def layer_of(m, k, n):
    return f"{m}x{k}xbf16", f"{k}x{n}xbf16", f"{n}xf32", f"{m}x1xf32", f"{m}x{n}xf32"


@pytest.mark.parametrize("kept", ["", pytest.param("a", marks=full), pytest.param("b", marks=full)])
@pytest.mark.parametrize("swapped", [pytest.param(False, marks=full), True])
def test_each_way_to_spread_and_to_keep_is_right_and_fits(swapped, kept):
    inputs, npu = layer_of(70, 20, 74), npu_named("npu1")
    mapping = mapping_of(layer, *inputs, constants=(1, 2), npu="npu1")
    problem = mapping.search.best(SMALL).problem
    tiled = TiledProduct(problem, CoreTile(8, 8, 16, 4, swapped, kept), SMALL, npu)
    kernel = mapping.scheduled_as(tiled)
    assert PhasePlan(kernel.function, npu, (1, 2)).memory.own_bytes <= tiled.own_bytes
    a, b, bias, scales, residual = arrays = [numbers(x, n) for n, x in enumerate(inputs)]
    tegula.kernel.Kernel(kernel.function).interpret(*arrays, y := np.empty((70, 74), "f4"))
    np.testing.assert_array_equal(y, (np.float32(a) @ np.float32(b) + bias) * scales + residual)


def test_the_estimate_counts_the_traffic_that_the_plan_has():
    mapping = mapping_of(lambda x: linear(x, 768), "128x384xbf16", constants=(1, 2))
    overlay, *_ = mapping.overlays()
    estimated = mapping.search.best(overlay).work
    counted = PhasePlan(mapping.scheduled(overlay).function, npu_named("npu2"), (1, 2)).work
    for channel in "row", "column", "results":
        ours, theirs = getattr(estimated, channel), getattr(counted, channel)
        assert (ours.bytes, ours.tasks) == (theirs.bytes, theirs.tasks)
    assert estimated.cycles >= 0.95 * counted.cycles


@pytest.mark.parametrize("kept", ["", "a", "b"])
def test_the_bounds_that_prune_the_search_hold_at_any_depth(kept):
    mapping = mapping_of(lambda x: linear(x, 312), "197x312xbf16", constants=(1, 2))
    npu, problem = npu_named("npu2"), mapping.search.best(Overlay()).problem
    for m, k, n, swapped in itertools.product((8, 48), (8, 104, 128), (16, 96), (False, True)):
        tile = CoreTile(m, k, n, 8, swapped, kept)
        tiled, outline = (TiledProduct(problem, x, SMALL, npu) for x in (tile, tile._replace(k=0)))
        assert 0 < outline.least_seconds <= tiled.seconds
        assert 0 < least_bytes(problem, tile) <= tiled.own_bytes


def test_197_rows_can_use_all_cores():
    mapping = mapping_of(lambda x: linear(x, 768), "197x768xbf16", constants=(1, 2))
    spreads = (mapping.search.best(overlay).spreads.values() for overlay in mapping.overlays())
    assert 32 in (down.cores * across.cores for down, across in spreads)


def test_products_of_other_sizes_share_the_overlays_tile_and_so_their_code():
    npu, overlay = npu_named("npu2"), Overlay(6144, 2048, 1536, product_tile=(16, 64, 96))

    def plan(k, n):
        mapping = mapping_of(lambda x: linear(x, n, bfp16=True), f"128x{k}xbf16", constants=(1, 2))
        return PhasePlan(mapping.scheduled(overlay).function, npu, (1, 2))

    first, second = plan(384, 1152), plan(1536, 384)
    alone, together = OverlayPrograms([first], npu), OverlayPrograms([first, second], npu)
    assert len(together.library.functions) == len(alone.library.functions)


def test_what_cannot_be_a_dma_is_refused():
    def every_other(a, b):
        return product(a.op("slice", shape=(16, 16), starts=(0, 0), steps=(1, 2)), b)

    with pytest.raises(tegula.TegulaError, match="are not whole words"):
        mapping_of(every_other, "16x32xbf16", "16x16xbf16")


def test_nothing_fits_an_overlay_that_leaves_no_memory():
    mapping = mapping_of(product, "16x16xbf16", "16x16xbf16")
    assert mapping.seconds(Overlay(16384, 13312, 1024)) == math.inf
