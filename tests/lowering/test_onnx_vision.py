"""Convolution, pooling, resizing, sampling and boxes, in forms that ONNX's node tests miss."""

import numpy as np
import onnx
import pytest
from harness import assert_matches_onnx_runtime, model_of, run

import tegula
from tegula.support.corrections.printer import to_text

TYPES = {"float32": "float", "int64": "int64", "uint8": "uint8"}
BOXES = np.float32([[0, 1, 9, 7], [-3, 2, 4, 20], [5, 5, 5, 5], [2.5, 0.5, 6.2, 3.3]])


def operands(*given):
    """A tuple stands for seeded floats of that shape."""
    rng = np.random.default_rng(0)
    return [rng.standard_normal(x, np.float32) if isinstance(x, tuple) else x for x in given]


def one_node(node, arrays, opset=19):
    """The node's inputs are a, b, c and so on. Outputs called i are of int64."""
    ports = [f"{TYPES[x.dtype.name]}{list(x.shape)} {name}" for name, x in zip("abcde", arrays, strict=False)]  # fmt: skip
    model = model_of(f"({', '.join(ports)}) => (float y) {{ {node} }}", opset)
    del model.graph.output[:]
    model.graph.output.extend(
        onnx.ValueInfoProto(name=name) for name in model.graph.node[-1].output
    )
    return model


def results(node, *given):
    arrays = operands(*given)
    for target in ("reference", "cpu"):
        yield run(tegula.compile(one_node(node, arrays), target=target), *arrays)


def scales(*numbers):
    return np.float32([1, 1, *numbers])


IMAGE = (2, 4, 7, 10)

# fmt: off
QUICK = [
    (7, 'y = Conv<group=2, strides=[2,1], auto_pad="SAME_LOWER">(a, b, c)', IMAGE, (6, 2, 4, 2), (6,)),
    (19, "y = Conv<group=4, dilations=[2,1], pads=[2,0,1,1]>(a, b)", IMAGE, (8, 1, 3, 3)),
    (19, "y = Conv(a, b)", (0, 4, 7, 10), (2, 4, 3, 3)),
    (19, "y, i = MaxPool<kernel_shape=[3,2], strides=[2,3], storage_order=1>(a)", IMAGE),
    (19, "y = AveragePool<kernel_shape=[3,3], strides=[3,2], pads=[1,0,2,0], ceil_mode=1, count_include_pad=1>(a)", IMAGE),
    (19, 'y = com.microsoft.FusedConv<activation="Clip", activation_params=[-1.0,2.0]>(a, b, c, d)', IMAGE, (3, 4, 1, 1), (3,), (2, 3, 7, 10)),
    (10, "y = Resize(a, b)", IMAGE, scales(0.6, 0.7)),
    (7, 'y = Upsample<mode="linear", scales=[1.0,1.0,1.5,2.0]>(a)', IMAGE),
    (10, "y = RoiAlign<output_height=2, output_width=3, spatial_scale=0.7>(a, b, c)", IMAGE, BOXES, np.int64([0, 1, 1, 0])),
    (19, "y = MaxRoiPool<pooled_shape=[2,3]>(a, b)", IMAGE, np.insert(BOXES, 0, [0, 1, 1, 0], 1)),
    (19, "y = GlobalLpPool<p=3>(a)", IMAGE),
]
THOROUGH = [
    (19, "y = Conv<strides=[3], dilations=[2], pads=[4,1]>(a, b)", (1, 3, 29), (2, 3, 5)),
    (19, "y = Conv<strides=[2,1,2], pads=[1,0,1,0,2,1]>(a, b)", (1, 2, 6, 4, 5), (3, 2, 3, 2, 3)),
    (19, 'y = ConvTranspose<group=2, strides=[2,3], auto_pad="SAME_LOWER">(a, b, c)', IMAGE, (4, 3, 3, 4), (6,)),
    (10, "y = ConvTranspose<strides=[2,2], output_shape=[14,19]>(a, b)", IMAGE, (4, 1, 3, 3)),
    (19, "y = ConvTranspose<strides=[3,2], dilations=[2,1], pads=[0,1,1,1], output_padding=[2,1]>(a, b)", IMAGE, (4, 1, 2, 3)),
    (19, 'y = com.microsoft.FusedConv<activation="HardSigmoid", activation_params=[0.3,0.4]>(a, b)', IMAGE, (3, 4, 2, 2)),
    (19, 'y = com.microsoft.FusedConv<activation="LeakyRelu", activation_params=[0.3]>(a, b)', IMAGE, (3, 4, 2, 2)),
    (19, "y = DeformConv<group=2, offset_group=2, strides=[2,3], pads=[1,0,0,1]>(a, b, c, d, e)", IMAGE, (6, 2, 2, 2), (2, 16, 4, 4), (6,), (2, 8, 4, 4)),
    (7, 'y = AveragePool<kernel_shape=[2,3], strides=[2,2], auto_pad="SAME_UPPER">(a)', IMAGE),
    (19, "y = LpPool<kernel_shape=[2,3], strides=[2,2], ceil_mode=1, p=1>(a)", IMAGE),
    (9, "y = Upsample(a, b)", IMAGE, scales(1.5, 3)),
    (10, 'y = Resize<mode="linear">(a, b)', IMAGE, scales(0.6, 1.7)),
    (11, 'y = Resize<coordinate_transformation_mode="tf_half_pixel_for_nn", nearest_mode="floor">(a, b, b, c)', IMAGE, (0,), np.int64([2, 4, 5, 13])),
    (19, 'y = Resize<mode="linear", antialias=1, axes=[-1,2]>(a, "", "", b)', IMAGE, np.int64([3, 9])),
    (16, 'y = GridSample<mode="bicubic", padding_mode="reflection">(a, b)', IMAGE, (2, 3, 5, 2)),
    (20, 'y = GridSample<padding_mode="border", align_corners=1>(a, b)', (1, 2, 3, 4, 5), (1, 2, 3, 4, 3)),
    (19, 'y = RoiAlign<output_height=2, output_width=2, mode="max", sampling_ratio=3>(a, b, c)', IMAGE, BOXES, np.int64([0, 1, 1, 0])),
    (19, "i = NonMaxSuppression(a, b, c, d, e)", (2, 150, 4), (2, 3, 150), np.int64([2**62]), np.float32([0.3]), np.float32([-1])),
    (19, "i = NonMaxSuppression(a, b)", (1, 5, 4), (1, 2, 5)),
]
REFUSED = [
    ("spans 8 elements, but axis 2 has 7", "y = Conv(a, b)", IMAGE, (1, 4, 8, 1)),
    ("cannot divide 4 input channels into 3 groups", "y = Conv<group=3>(a, b)", IMAGE, (3, 1, 1, 1)),
    ("needs filters of 4 channels", "y = Conv(a, b)", IMAGE, (3, 2, 1, 1)),
    ("there are 3 filters", "y = Conv(a, b, c)", IMAGE, (3, 4, 1, 1), (4,)),
    ("strides of at least 1", "y = MaxPool<kernel_shape=[2,2], strides=[0,1]>(a)", IMAGE),
    ("needs 4 pads", "y = AveragePool<kernel_shape=[2,2], pads=[1,1]>(a)", IMAGE),
    ("auto_pad", 'y = MaxPool<kernel_shape=[2,2], auto_pad="SAME">(a)', IMAGE),
    ("cannot cut", "y = ConvTranspose<pads=[4,0,4,0]>(a, b)", IMAGE, (4, 1, 1, 1)),
    ("positive and finite", 'y = Resize(a, "", b)', IMAGE, scales(np.nan, 1)),
    ("exactly one of", "y = Resize(a)", IMAGE),
    ("but not 'area'", 'y = Resize<mode="area">(a, "", b)', IMAGE, scales(2, 2)),
    ("needs a grid", "y = GridSample(a, b)", IMAGE, (2, 3, 3, 3)),
    ("index 2 is out of range", "y = RoiAlign(a, b, c)", IMAGE, (1, 4), np.int64([2])),
    ("index 4 is out of range", "y = MaxUnpool<kernel_shape=[2], strides=[2]>(a, b)", (1, 1, 2), np.int64([[[0, 4]]])),
]
# fmt: on


@pytest.mark.parametrize(
    "case",
    [*QUICK, *(pytest.param(case, marks=pytest.mark.full) for case in THOROUGH)],
    ids=lambda case: case[1],
)
def test_matches_onnx_runtime(case):
    opset, node, *given = case
    arrays = operands(*given)
    assert_matches_onnx_runtime(one_node(node, arrays, opset), *arrays)


@pytest.mark.parametrize("case", REFUSED, ids=lambda case: case[0])
def test_refusals(case):
    message, node, *given = case
    arrays = operands(*given)
    with pytest.raises(tegula.TegulaError, match=message):
        run(tegula.compile(one_node(node, arrays)), *arrays)


@pytest.mark.parametrize(
    ("pool", "expected"), [("MaxPool", [-1, -2, -4]), ("AveragePool", [-1, -2.5, -4.5])]
)
def test_ceil_mode_adds_no_window_that_starts_in_the_padding(pool, expected):
    node = f"y = {pool}<kernel_shape=[2], strides=[2], pads=[1,1], ceil_mode=1>(a)"
    for (y,) in results(node, np.float32([[[-1, -2, -3, -4, -5]]])):
        assert y.ravel().tolist() == expected


def test_max_pooling_keeps_nan_and_never_names_the_padding():
    x = np.float32([[[-np.inf, np.nan, 1, 2, np.nan, 3, 3]]])
    for y, i in results("y, i = MaxPool<kernel_shape=[2], strides=[2], pads=[1,0]>(a)", x):
        np.testing.assert_array_equal(y.ravel(), [-np.inf, np.nan, np.nan, 3])
        assert i.ravel().tolist() == [0, 1, 4, 5]


def test_resized_bytes_are_rounded_once_and_saturate():
    x = np.uint8([[[[0, 255, 255, 0], [3, 0, 250, 9]]]])
    node = 'y = Resize<mode="cubic">(a, "", b)'
    (exact,) = next(results(node, x.astype(np.float32), scales(2, 2)))
    assert exact.min() < -1 < 256 < exact.max()
    for (y,) in results(node, x, scales(2, 2)):
        np.testing.assert_array_equal(
            y, np.clip(np.rint(exact), 0, 255).astype(np.uint8), strict=True
        )


@pytest.mark.parametrize(("size", "copies"), [(1, []), (3, [("unfold",)])])
def test_a_convolution_is_one_gemm_with_its_bias_and_activation(size, copies):
    arrays = operands((1, 4, 7, 10), (6, 4, size, size), (6,))
    model = tegula.compile(one_node("t = Conv(a, b, c) y = Relu(t)", arrays))
    *before, gemm = model.report.launches
    assert [launch.operators for launch in before] == copies
    assert (gemm.operators[:2], len(gemm.operators), gemm.tier) == (("matmul", "add"), 3, 3)


@pytest.mark.parametrize(("side", "is_prefetched"), [(64, False), (512, True)])
def test_only_a_large_image_is_prefetched(side, is_prefetched):
    arrays = [np.empty((1, 16, side, side), np.float32), *operands((6, 16, 3, 3))]
    tegula.apply(module := tegula.read(one_node("y = Conv(a, b)", arrays)), "cpu")
    assert ("prefetch" in to_text(module)) == is_prefetched


def test_suppression_runs_once_although_its_count_decides_a_shape():
    arrays = operands((1, 9, 4), (1, 2, 9), np.int64([3]))
    model = tegula.compile(one_node("i = NonMaxSuppression(a, b, c)", arrays))
    run(model, *arrays)
    assert sum("nms" in launch.operators for launch in model.report.launches) == 1
