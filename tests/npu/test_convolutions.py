"""Convolutions and pooling on the overlay. The numbers are small integers, so results are exact."""

import numpy as np
import pytest
from fuzzing.npu_graphs import host_kernels
from harness import graph_module, run

import tegula
from tegula.backends.npu.schedules.windows import match_convolution, match_uniform
from tegula.dialects.ccuo.operators.conv_transpose import ConvTranspose
from tegula.dialects.ccuo.operators.convolution import Conv
from tegula.dialects.ccuo.operators.global_pooling import GlobalMaxPool
from tegula.dialects.ccuo.operators.indexing import Gather
from tegula.dialects.ccuo.operators.int8 import Int8Conv
from tegula.dialects.ccuo.operators.pooling import AvgPool, MaxPool
from tegula.dialects.program.npu_overlay import OVERLAY, Overlay
from tegula.dialects.task.ops import kernels
from tegula.lowering.npu_offload.offers import offers_of
from tegula.lowering.npu_offload.placement import overlay_of
from tegula.lowering.tile_to_aie.overlay import OverlayPrograms, PhasePlan
from tegula.passes.loop.schedule import Kernel
from tegula.support.devices.npu import npu_named
from tegula.support.ir.ir_types import spec_of
from tegula.support.ir.records import set_record
from tegula.support.maths.patches import PatchAxis, in_whole_words, patch_axes
from tegula.support.tensors.elements import F32

NPU2 = npu_named("npu2")
SAME = (1, 1, 1, 1)
UNIFORM = Overlay(896, 896, 896, window_tile=(4, 7, 16, 16))


def integers(shape, dtype="f4", most=2):
    return np.random.default_rng(sum(shape)).integers(-most, most + 1, shape).astype(dtype)


def conv(x, filters, kernel, most=2, **options):
    w = integers((filters, x.shape[1] // options.get("groups", 1), *kernel), "f4", most)
    return x.graph.apply(Conv(**options), x, x.graph.constant(w).cast(x.element))


def with_bias(x):
    return (x + x.graph.constant(integers((x.shape[1], *[1] * (len(x.shape) - 2))))).op("relu")


def channels_last(write):
    def stored(x):
        y = write(x.transpose((0, len(x.shape) - 1, *range(1, len(x.shape) - 1))))
        return y.transpose((0, *range(2, len(y.shape)), 1))

    return stored


def with_zero_point(x):
    w, zeros = x.graph.constant(integers((16, 8, 3, 3), "i1", 100)), (np.int8(5), np.int8(0))
    return x.graph.apply(Int8Conv(pads=SAME), x, w, *(x.graph.constant(np.array(n)) for n in zeros))


def upsampled(x):
    w = x.graph.constant(integers((8, 16, 4, 4))).cast(x.element)
    return x.graph.apply(ConvTranspose((2, 2), pads=SAME), x, w)


def after_a_layer(write):
    return lambda x: write(conv(x, 16, (1, 3), most=1))


# Each has a function of an image, and the shape and the type in which that is stored.
QUICK = {
    "padding, a bias and tails": (lambda x: with_bias(conv(x, 24, (3, 3), pads=SAME)), (1, 7, 9, 8), "bf16"),
    "a zero point as padding": (with_zero_point, (1, 6, 6, 8), "i8"),
}  # fmt: skip
FURTHER = {
    "strides and uneven padding": (lambda x: conv(x, 16, (3, 2), strides=(2, 3), pads=(2, 0, 1, 1)), (2, 9, 11, 8), "bf16"),
    "a strided 1x1": (lambda x: conv(x, 16, (1, 1), strides=(2, 2)), (1, 9, 9, 16), "bf16"),
    "taps far apart": (lambda x: conv(x, 8, (3, 3), dilations=(6, 6), pads=(6,) * 4), (1, 13, 13, 8), "bf16"),
    "a tail of channels": (lambda x: conv(x, 8, (2, 2)), (1, 5, 5, 262), "bf16"),
    "groups": (lambda x: conv(x, 32, (3, 3), pads=SAME, groups=4), (1, 6, 6, 16), "bf16"),
    "one axis": (lambda x: conv(x, 10, (5,), pads=(2, 2)), (1, 211, 8), "bf16"),
    "three axes": (lambda x: conv(x, 8, (2, 3, 3), pads=(0, 1, 1) * 2), (1, 3, 5, 6, 4), "bf16"),
    "pixels within words": (lambda x: conv(x, 8, (3, 3), pads=SAME), (1, 6, 8, 3), "i8"),
    "a transposed convolution": (upsampled, (1, 5, 6, 8), "bf16"),
    "max pooling": (after_a_layer(lambda x: x.apply(MaxPool((3, 3), (2, 2), pads=SAME))), (1, 9, 9, 8), "bf16"),
    "average pooling": (after_a_layer(lambda x: x.apply(AvgPool((2, 2), (2, 2)))), (1, 8, 8, 8), "bf16"),
    "a depthwise convolution": (after_a_layer(lambda x: conv(x, 32, (3, 3), pads=SAME, groups=16)), (1, 7, 7, 8), "bf16"),
}  # fmt: skip
CASES = QUICK | FURTHER


def assert_exact_on_the_array(write, x, target="npu1", overlay=None, **options):
    expected = run(tegula.compile(graph_module(write, x), target="reference"), x)
    module = graph_module(write, x)
    if overlay:
        set_record(module, OVERLAY, overlay)
    model = tegula.compile(module, target=target, force_npu=True, **options)
    profile = model.profile({model.inputs[0].name: x}, strict=True)
    assert (host_kernels(profile), profile.dispatches) == ([], 1)
    np.testing.assert_array_equal(*profile.outputs.values(), *expected)


@pytest.mark.parametrize(
    "case", [*QUICK, *(pytest.param(x, marks=pytest.mark.full) for x in FURTHER)]
)
def test_windows_are_made_on_the_array(case):
    write, shape, element = CASES[case]
    x = integers(shape, {"bf16": "bfloat16", "i8": "i1"}[element])
    assert_exact_on_the_array(channels_last(write), x)


@pytest.mark.full
@pytest.mark.parametrize("precision", ["auto", "bfp16"])
def test_a_first_layer_reads_planes_of_f32_whose_rows_are_odd(precision):
    def write(x):
        return conv(x, 16, (7, 7), strides=(2, 2), pads=(3,) * 4).transpose((0, 2, 3, 1))

    assert_exact_on_the_array(write, integers((1, 3, 15, 17)), "npu2", precision=precision)


def residual_block(x):
    x = with_bias(conv(x, 16, (3, 3), most=1, strides=(2, 2), pads=SAME))
    inner = with_bias(conv(x, 16, (1, 1), most=1)).op("sign")
    y = (conv(inner, 16, (3, 3), most=1, pads=SAME) + x).op("relu")
    return conv(y, 24, (1, 1), most=1).transpose((0, 2, 3, 1))


@pytest.mark.full
def test_a_network_runs_on_one_tile():
    assert_exact_on_the_array(residual_block, integers((1, 3, 18, 16), most=1), overlay=UNIFORM)


def with_shortcut(x):
    """bf16 cannot hold the shortcut. Only that meets the sum, since the other branch is 0."""
    x = conv(x, 8, (3, 3), most=50, pads=SAME).op("relu")
    return conv(x, 8, (3, 3), most=0, pads=SAME) + x


def pooled(x):
    return conv(x, 8, (3, 3), most=50).apply(GlobalMaxPool())


@pytest.mark.full
@pytest.mark.parametrize(("write", "kind"), [(with_shortcut, "add"), (pooled, "global_max_pool")])
def test_an_override_keeps_an_image_in_f32(write, kind):
    x, precision = (
        integers((1, 8, 4, 4), most=50),
        tegula.Precision("auto", overrides={kind: "keep"}),
    )
    (expected,) = run(tegula.compile(graph_module(write, x), target="reference"), x)
    model = tegula.compile(
        graph_module(write, x), target="npu1", force_npu=True, precision=precision
    )
    np.testing.assert_array_equal(*run(model, x), expected)


def test_an_image_from_exact_products_of_bytes_is_not_rounded_for_its_pooling():
    def write(x):
        return with_zero_point(x).cast(F32).apply(GlobalMaxPool())

    specs = [spec_of(x) for kernel in kernels_of(write, "1x8x6x6xi8") for x in kernel.args]
    assert "bf16" not in {spec.element.name for spec in specs}


@pytest.mark.full
@pytest.mark.parametrize("element", ["i1", "u1"])
def test_codes_are_pooled_on_the_array(element):
    write = channels_last(lambda x: x.apply(MaxPool((3, 3), (2, 2), pads=SAME)))
    assert_exact_on_the_array(write, integers((1, 7, 9, 16), element, most=127))


@pytest.mark.full
def test_a_kernel_from_codes_to_codes_runs_on_the_array():
    def write(x):
        return (x.cast(F32) * 0.5).op("floor").cast(x.element)

    assert_exact_on_the_array(write, integers((1, 4, 4, 16), "u1", most=127))


@pytest.mark.full
def test_nearest_neighbours_are_repeated_on_the_array():
    def write(x):
        for axis, times in (2, 2), (3, 3):
            indices = x.graph.constant(np.arange(x.shape[axis]).repeat(times))
            x = x.graph.apply(Gather(axis), x, indices)
        return conv(x, 8, (3, 3), most=1, pads=SAME)

    assert_exact_on_the_array(
        channels_last(after_a_layer(write)), integers((1, 4, 7, 8), "bfloat16")
    )


def kernels_of(write, *inputs):
    passes = tegula.pipeline("force-npu,npu2").skip("npu-divide").stop(after="ccuo-to-tile")
    tegula.apply(module := graph_module(write, *inputs), passes)
    return kernels(module)


def test_a_shortcut_is_stored_once_and_in_bf16():
    *inner, _ = kernels_of(residual_block, "1x3x18x16xf32")
    images = [spec_of(x) for kernel in inner for x in kernel.args if spec_of(x).count == 9 * 8 * 16]
    assert [image.element.name for image in images] == ["bf16"] * 6


@pytest.mark.full
def test_layers_of_other_sizes_add_no_function_to_a_uniform_overlay():
    def plan(shape, filters):
        write = channels_last(lambda x: conv(x, filters, (3, 3), pads=SAME))
        (kernel,) = kernels_of(write, f"{shape}xbf16")
        return PhasePlan(match_uniform(Kernel(kernel), NPU2).scheduled(UNIFORM).function, NPU2, [1])

    def computing(plans):
        names = (x.sym_name.data for x in OverlayPrograms(plans, NPU2).library.functions.values())
        return [name for name in names if name.startswith("compute")]

    first, second = plan("1x28x28x32", 32), plan("1x8x7x64", 128)
    assert computing([first, second]) == computing([first])


def test_a_patch_is_brought_once_for_all_its_taps_unless_they_are_far_apart():
    def fetched(dilation):
        options = {"dilations": (dilation,) * 2, "pads": (dilation,) * 4}
        (kernel,) = kernels_of(
            channels_last(lambda x: conv(x, 64, (3, 3), **options)), "1x56x56x64xi8"
        )
        function = match_convolution(Kernel(kernel), NPU2).scheduled(Overlay(1024, 1024)).function
        work = PhasePlan(function, NPU2, [1]).work
        return work.column.bytes * work.columns / (56 * 56 * 64)

    assert fetched(1) < 3 < fetched(24) < 12


def test_rows_that_are_not_whole_words_are_refused():
    (kernel,) = kernels_of(channels_last(lambda x: conv(x, 8, (3, 3))), "1x5x301x3xi8")
    with pytest.raises(tegula.TegulaError, match="no tile of these windows is whole 32-bit words"):
        match_convolution(Kernel(kernel), NPU2)


@pytest.mark.full
def test_many_different_layers_get_one_tile():
    def write(x):
        for filters in range(16, 16 * 16, 16):
            x = with_bias(conv(x, filters, (3, 3), pads=SAME))
        return x

    module = kernels_of(channels_last(write), "1x7x7x16xf32")[0].parent_op()
    assert overlay_of(module, offers_of(module)).window_tile[:2] == (4, 7)


@pytest.mark.parametrize(
    ("stride", "dilation", "lengths"), [(1, 1, [10]), (2, 1, [17]), (2, 2, [10]), (1, 12, [3, 8])]
)
def test_a_patch_has_each_element_once(stride, dilation, lengths):
    axes = patch_axes([[PatchAxis.of("x", stride, 8), PatchAxis.of("tap", dilation, 3)]])
    assert [axis.length for axis in axes] == lengths


def test_a_patch_is_widened_to_whole_words():
    pixels, channels = PatchAxis.of("x", 3, 5), PatchAxis.of("c", 1, 3)
    wider, same = in_whole_words([pixels, channels], start=-3, word=4)
    assert (wider.first, wider.length, same) == (-9, 8, channels)
