"""The default schedules' partitions are balanced on more cores than a test machine has."""

import numpy as np
import pytest
from harness import graph_module

import tegula
from tegula import kernel
from tegula.dialects.ccuo.operators.attention import NO_MASK
from tegula.dialects.ccuo.operators.blockwise_int8 import bytes_times
from tegula.dialects.program.module import target_cpu
from tegula.dialects.task.ops import launches_by_callee
from tegula.passes.loop.balance import Balance, balance_of
from tegula.support.devices.cpu import cpu_named
from tegula.support.tensors.elements import BF16, F32, TensorSpec

CPU = cpu_named("x86-64-v3")


def weight(x, *shape):
    return x.graph.constant(np.random.default_rng(0).standard_normal(shape, np.float32))


def conv(x, filters, taps, stride=1, groups=1):
    w = weight(x, filters, x.shape[1] // groups, taps, taps)
    return x.op("conv", w, strides=(stride,) * 2, pads=(taps // 2,) * 4, groups=groups).op("relu")


def attention(q, k, v):
    mask, counts = q.graph.constant(NO_MASK), [q.graph.sizes([q.shape[2]])] * 2
    return q.op("attention", k, v, mask, *counts, scale=0.125)


def bottleneck(x):
    return conv(conv(conv(x, 128, 1), 128, 3), 512, 1) + x


def packed(x, columns):
    shapes = (columns, x.shape[1] // 2), (columns, x.shape[1] // 32)
    rng = np.random.default_rng(0)
    codes, zeros = (x.graph.constant(rng.integers(0, 16, shape, np.uint8)) for shape in shapes)
    return bytes_times(x, 4, codes, weight(x, *zeros.shape), zeros)


def inverted_residual(x):
    return conv(conv(conv(x, 192, 1), 192, 3, groups=192), 32, 1) + x


def speedup(body, shapes, cpu, threads):
    module = graph_module(body, *(TensorSpec(shape, F32) for shape in shapes))
    tegula.apply(module, tegula.pipeline(f"cpu{{cpu={cpu}}}").stop(after="hoist-scratch"))
    launched = [each for each, launches in launches_by_callee(module).items() for _ in launches]
    return sum((balance_of(x, target_cpu(module), threads) for x in launched), Balance()).speedup


def rows(count, serial=0):
    def body(a, b, c):
        for i, j in kernel.grid(i=count, j=1 << 17):
            c[i, j] = a[i, j] + 1
        for n, j in kernel.grid(n=serial, k=1 << 17):
            b[n, j] = a[n, j] + 1

    return kernel.trace(body, *[f"{count}x131072xf32"] * 3)


@pytest.mark.parametrize(
    ("scheduled", "threads", "expected"),
    [
        (lambda: rows(8), 8, 1),
        (lambda: rows(8).bind("i"), 8, 8),
        (lambda: rows(8).bind("i"), 64, 8),
        (lambda: rows(9).bind("i"), 8, 4.5),
        (lambda: rows(9).tile({"i": 4}).bind("i.0"), 8, 9 / 4),
        (lambda: rows(9).tile({"i": 4}, tail="peel").bind("i.1"), 2, 9 / 5),
        (lambda: rows(3).tile({"j": 1024}).bind("i").bind("j.0"), 64, 64),
        (lambda: rows(8, serial=2).bind("i"), 8, 10 / 3),
    ],
)
def test_the_estimate_counts_items_tails_and_serial_work(scheduled, threads, expected):
    assert balance_of(scheduled().function, CPU, threads).speedup == pytest.approx(expected)


def test_advice_tells_of_too_few_items():
    def says(cpu):
        return [x.message for x in rows(9).bind("i").advice(cpu=cpu) if "cores" in x.message]

    assert says("x86-64-v3-8cores")[0].startswith("8 cores can be at most 4.5 times as fast as one")
    assert not says("host-3cores")


# Each with the least speedups on 8 cores and on 64.
LAYERS = {
    "projection": (lambda x: x @ weight(x, 384, 384), [(128, 384)], 7.2, 48),
    "deep projection": (lambda x: x @ weight(x, 4096, 512), [(197, 4096)], 7, 32),
    "one row": (lambda x: x @ weight(x, 256, 8192), [(1, 256)], 7.2, 48),
    "packed": (lambda x: packed(x, 192), [(128, 576)], 7, 40),
    "one row, packed": (lambda x: packed(x, 8192), [(1, 256)], 7.2, 40),
    "no weight": (lambda a, b: a @ b, [(512, 512), (512, 512)], 7, 48),
    "twelve matrices": (lambda a, b: a @ b, [(12, 256, 64), (12, 64, 256)], 5.9, 48),
    "attention": (attention, [(1, 12, 512, 64)] * 3, 7.2, 40),
    "softmax": (lambda x: x.op("softmax", axis=1), [(197, 768)], 7.2, 48),
    "first layer": (lambda x: conv(x, 32, 3, 2), [(1, 3, 224, 224)], 7.2, 48),
    "bottleneck": (bottleneck, [(1, 512, 28, 28)], 7, 32),
    "depthwise": (lambda x: conv(conv(x, 384, 1), 384, 7, groups=384), [(1, 64, 28, 28)], 7, 32),
    "inverted residual": (inverted_residual, [(1, 32, 28, 28)], 7, 32),
}


@pytest.mark.parametrize("cores", [8, 64])
@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_keeps_many_cores_busy(name, cores):
    body, shapes, *least = LAYERS[name]
    assert speedup(body, shapes, f"cascadelake-{cores}cores", cores) >= least[cores == 64]


@pytest.mark.parametrize(("name", "least"), [("projection", 40), ("deep projection", 40)])
def test_tile_registers_keep_many_cores_busy(name, least):
    _, ((m, k),), *_ = LAYERS[name]

    def body(x):
        return x.cast(BF16).op("matmul", weight(x, k, 512).cast(BF16))

    assert speedup(body, [(m, k)], "sapphirerapids-64cores", 64) >= least


def test_a_store_through_a_pixel_shuffle_keeps_its_threads(caplog):
    def body(x):
        y = conv(x, 64, 3).reshape((2, 16, 2, 2, 19, 8)).transpose((0, 1, 4, 2, 5, 3))
        return conv(y.reshape((2, 16, 38, 16)), 96, 1)

    assert speedup(body, [(2, 24, 19, 8)], "x86-64-v3-8cores", 8) > 6
    assert "fewer threads" not in caplog.text


def test_a_product_that_was_compiled_for_two_cores_suits_many():
    body, shapes, _, least = LAYERS["projection"]
    assert speedup(body, shapes, "cascadelake-2cores", 64) >= least
