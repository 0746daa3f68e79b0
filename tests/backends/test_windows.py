"""The CPU's schedule for depthwise convolutions and pooling, alone and in bands after a matmul."""

import numpy as np
import pytest
from harness import BASELINE, graph_module, run

import tegula
from tegula.backends.cpu.bands import BandProblem, band_height
from tegula.dialects.tile.loops import ForOp
from tegula.support.devices.cpu import cpu_named
from tegula.support.ir.rewriting import ops_in
from tegula.support.sizes import Size
from tegula.support.tensors.elements import BF16, F32, I8, U8, TensorSpec, convert

B, H, W = map(Size.named, "bhw")
full = pytest.mark.full


def drawn(shape, element=F32):
    """Small whole numbers, whose sums are exact in any order."""
    numbers = np.random.default_rng(sum(shape)).integers(0 if element == U8 else -2, 3, shape)
    return convert(numbers, element)


def conv(x, filters, kernel, groups=1, **steps):
    element = I8 if x.element == U8 else x.element
    weight = drawn((filters, x.shape[1] // groups, *kernel), element)
    return x.op("conv", x.graph.constant(weight), groups=groups, **steps)


def expanded(x, channels):
    return conv(x, channels, (1,) * (x.spec.rank - 2)).op("relu").cast(x.element)


def depthwise(channels, kernel, multiplier=1, **steps):
    def write(x):
        y = conv(expanded(x, channels), channels * multiplier, kernel, channels, **steps)
        return (y + 1).op("relu").transpose((0, *range(2, x.spec.rank), 1))

    return write


def grouped(channels, filters, kernel, groups, **steps):
    return lambda x: conv(expanded(x, channels), filters, kernel, groups, **steps)


def pooled(name, channels, **options):
    return lambda x: expanded(x, channels).op(name, **options).transpose((0, 2, 3, 1))


def assert_is_right(write, spec, shapes, loop, cpu="host"):
    """And that its schedule has a loop of that name."""
    module = graph_module(write, spec)
    reference = tegula.compile(module, target="reference")
    tegula.apply(module, tegula.pipeline(f"cpu{{cpu={cpu}}}").stop(after="cpu-schedule"))
    assert loop in {each.label.data for each in ops_in(module, ForOp)}
    model = tegula.compile(module, threads=2)
    for shape in shapes:
        x = drawn(shape, spec.element)
        np.testing.assert_array_equal(run(model, x), run(reference, x), str(shape))


SAME = (1, 1, 1, 1)
UNEVEN = {"strides": (2, 1), "dilations": (1, 2), "pads": (2, 0, 1, 3)}
CEILING = {"kernel_shape": (3, 3), "strides": (2, 2), "pads": SAME, "ceil_mode": True}


@pytest.mark.parametrize("cpu", ["host", pytest.param(BASELINE, marks=full)])
@pytest.mark.parametrize(
    ("write", "shape", "element"),
    [
        (depthwise(19, (3, 3), pads=SAME), (2, 8, 5, 11), F32),
        (pooled("max_pool", 16, **CEILING), (1, 8, 8, 10), F32),
        (depthwise(12, (3,), 3, strides=(2,), pads=(1, 1)), (1, 8, 29), U8),
        (grouped(15, 20, (3, 2), 5, **UNEVEN), (1, 8, 6, 9), F32),
        pytest.param(grouped(24, 24, (3,), 3, pads=(1, 1)), (2, 8, 19), BF16, marks=full),
        pytest.param(depthwise(32, (5, 4), 2, **UNEVEN), (1, 8, 9, 16), BF16, marks=full),
        pytest.param(depthwise(24, (31,), pads=(15, 15)), (2, 8, 47), F32, marks=full),
        pytest.param(depthwise(17, (2, 3, 2)), (1, 8, 3, 7, 9), I8, marks=full),
        pytest.param(pooled("avg_pool", 20, kernel_shape=(2, 2)), (1, 8, 2, 7), F32, marks=full),
    ],
)
def test_windows_with_tails_on_every_axis(write, shape, element, cpu):
    assert_is_right(write, TensorSpec(shape, element), [shape], "window.c.2", cpu=cpu)


@pytest.mark.parametrize("pads", [(3, 2, 3, 2), pytest.param((), marks=full)])
def test_a_large_window_on_plain_images_is_between_two_transpositions(pads):
    def write(x):
        return conv(x, 19, (7, 5), 19, pads=pads)

    shape = 1, 19, 30, 33
    assert_is_right(write, TensorSpec(shape, F32), [shape], "window.c.2")


@pytest.mark.parametrize("steps", [{"pads": SAME}, pytest.param(UNEVEN, marks=full)])
def test_one_program_takes_every_size(steps):
    spec = TensorSpec((B, 8, H + 1, W + 2), F32)
    shapes = [(0, 8, 3, 3), *((1 + n % 2, 8, 1 + n % 5, 2 + n) for n in range(16))]
    assert_is_right(depthwise(16, (3, 3), **steps), spec, shapes, "window.x.1_tail")


@pytest.mark.parametrize(
    ("write", "shape"),
    [
        (depthwise(64, (3, 3), strides=(2, 2), pads=SAME), (1, 8, 101, 28)),
        pytest.param(depthwise(40, (3, 3), **UNEVEN), (3, 8, 75, 31), marks=full),
        pytest.param(pooled("max_pool", 48, **CEILING), (2, 8, 90, 30), marks=full),
        pytest.param(depthwise(48, (3, 3), strides=(2, 3)), (1, 8, 150, 31), marks=full),
    ],
)
def test_a_large_image_is_computed_in_bands(write, shape):
    assert_is_right(write, TensorSpec(shape, F32), [shape], "window.band", cpu=BASELINE)


@full
def test_bands_take_any_number_of_images_of_any_height():
    write, spec = depthwise(64, (3, 3), pads=SAME), TensorSpec((B, 8, H + 100, 28), F32)
    shapes = (0, 8, 100, 28), (1, 8, 101, 28), (3, 8, 106, 28)
    assert_is_right(write, spec, shapes, "window.band", cpu=BASELINE)


def test_bands_are_only_for_what_outgrows_the_cache_and_is_cheap_to_compute_twice():
    cpu = cpu_named("x86-64-v3")
    room = cpu.l2_bytes // 2

    def height(rows, row_bytes, cycles_for_a_byte=0.1):
        return band_height(
            BandProblem(1, rows, 1, 3, row_bytes, row_bytes * cycles_for_a_byte), cpu
        )

    assert height(960, room // 12) in (8, 10)
    assert height(10, room // 12) is None
    assert height(960, room // 3) is None
    assert height(960, room // 12, cycles_for_a_byte=9) is None
