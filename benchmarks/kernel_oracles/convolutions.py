"""Convolutions of int8 on one row, whose channels are in groups of 8. All results are exact."""

import numpy as np

from .checks import Check, Expected, integers, oracle, wide

WIDTH, INPUTS, OUTPUTS, SCALE = 32, 64, 16, 9
SIZES = WIDTH, INPUTS, OUTPUTS
TOP, MIDDLE, BOTTOM = range(3)


def half_up(x):
    return np.floor(x + 0.5)


def half_away(x):
    return np.sign(x) * half_up(np.abs(x))


def rescaled(sums, shift: int, rounding, dtype) -> np.ndarray:
    return rounding(sums / 2**shift).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)


def output(sums, shift: int, rounding, dtype) -> Expected:
    return Expected(rescaled(sums, shift, rounding, dtype), dtype)


def pointwise(random, dtype) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A row, weights, and the sums of a 1x1 convolution."""
    row = integers(random, dtype, INPUTS // 8, WIDTH, 8)
    weights = integers(random, np.int8, OUTPUTS // 8, INPUTS // 8, 8, 8)
    return row, weights, np.einsum("gxi,hgio->hxo", *wide(row, weights))


def windows(rows: np.ndarray, region: int, stride: int = 1) -> np.ndarray:
    """By row, group, position, channel and tap. Beyond the image there are zeros."""
    padded = np.pad(rows.astype(int), [(0, 0), (0, 0), (1, 1), (0, 0)])
    padded[0] *= region != TOP
    padded[2] *= region != BOTTOM
    return np.lib.stride_tricks.sliding_window_view(padded, 3, 2)[:, :, ::stride]


def three_by_three(random, dtype, region: int, stride: int = 1):
    rows = integers(random, dtype, 3, INPUTS // 8, WIDTH, 8)
    weights = integers(random, np.int8, OUTPUTS // 8, INPUTS // 8, 3, 3, 8, 8)
    sums = np.einsum("ygxit,hgytio->hxo", windows(rows, region, stride), *wide(weights))
    return (*rows, weights), sums


@oracle("aie2/conv2dk1")
def _(random, device):
    for name, dtype, flags in (("i8", np.int8, "-DINT8_ACT"), ("ui8", np.uint8, "")):
        row, weights, sums = pointwise(random, dtype)
        expected = output(sums, SCALE, half_up, np.uint8)
        yield Check(f"conv2dk1_{name}", row, weights, expected, *SIZES, SCALE, flags=flags)


@oracle("aie2p?/conv2dk1_i8")
def _(random, device):
    row, weights, sums = pointwise(random, np.int8)
    expected = output(sums, SCALE, half_away, np.int8)
    yield Check("conv2dk1_i8", row, weights, expected, *SIZES, SCALE, flags="-DINT8_ACT")


@oracle("aie2/conv2dk1_skip")
def _(random, device):
    """Each half of the channels comes in a buffer of its own."""
    row, weights, sums = pointwise(random, np.uint8)
    skip = integers(random, np.int8, *sums.shape)
    expected = output(rescaled(sums, SCALE, half_up, np.int8) + skip, 1, half_up, np.uint8)
    arrays = *np.split(row, 2), weights, expected, skip
    yield Check("conv2dk1_skip_i8", *arrays, *SIZES, SCALE, 1, flags="-DINT8_ACT")


@oracle("conv2dk1_skip_init")
def _(random, device):
    """The skip connection has a convolution too, whose weights follow the others."""
    row, weights, sums = pointwise(random, np.uint8)
    skip, skip_weights, skip_sums = pointwise(random, np.int8)
    total = rescaled(sums, SCALE, half_up, np.int8) + rescaled(skip_sums, 8, half_up, np.int8)
    expected = output(total, 1, half_up, np.uint8)
    arrays = *np.split(row, 2), np.stack([weights, skip_weights]), expected, skip
    yield Check("conv2dk1_skip_init_i8", *arrays, *SIZES, INPUTS, SCALE, 1, 8, flags="-DINT8_ACT")


@oracle("aie2/conv2dk3")
def _(random, device):
    """Only for uint8: with INT8_ACT the file uses a variable that it does not declare."""
    for region in (TOP, MIDDLE, BOTTOM):
        arrays, sums = three_by_three(random, np.uint8, region)
        expected = output(sums, 11, half_up, np.uint8)
        yield Check("conv2dk3_ui8", *arrays, expected, *SIZES, 3, 3, region, 11, 0)


@oracle("conv2dk14")
def _(random, device):
    """16 patches of 14x14 pixels with 4 channels, in two groups, and by pairs of pixels."""
    patches = integers(random, np.uint8, 2, 98, 8, 8)
    weights = integers(random, np.int8, OUTPUTS // 8, 98, 8, 8)
    sums = np.einsum("gpti,hpio->hgto", *wide(patches, weights))
    expected = output(sums, 12, half_away, np.int8)
    yield Check("conv2dk14_i8", patches, weights, expected, 16 * 14, 4, OUTPUTS, 14, 12)


BOTTLENECK = "-DREGULAR -DSCALAR"


@oracle("bn_conv2dk1_relu", has_vectors=False)
def _(random, device):
    row, weights, sums = pointwise(random, np.int8)
    expected, flags = output(sums, SCALE, np.rint, np.uint8), f"{BOTTLENECK} -DINT8_ACT"
    yield Check("conv2dk1_relu_i8_ui8", row, weights, expected, *SIZES, SCALE, flags=flags)


@oracle("bn_conv2dk1_i8", has_vectors=False)
def _(random, device):
    row, weights, sums = pointwise(random, np.uint8)
    expected = output(sums, SCALE, np.rint, np.int8)
    yield Check("conv2dk1_ui8_i8", row, weights, expected, *SIZES, SCALE, flags=BOTTLENECK)


@oracle("bn_conv2dk1_skip", has_vectors=False)
def _(random, device):
    row, weights, sums = pointwise(random, np.uint8)
    skip = integers(random, np.int8, *sums.shape)
    expected = output(rescaled(sums, SCALE, np.rint, np.int8) + skip, 1, np.rint, np.int8)
    arrays = row, weights, expected, skip
    yield Check("conv2dk1_skip_ui8_i8_i8", *arrays, *SIZES, SCALE, 1, flags=BOTTLENECK)


@oracle("bn_conv2dk3", has_vectors=False)
def _(random, device):
    arrays, sums = three_by_three(random, np.int8, MIDDLE, stride=2)
    expected = output(sums, 10, np.rint, np.uint8)
    yield Check("conv2dk3_stride2_i8", *arrays, expected, *SIZES, 3, 3, MIDDLE, 10, 0)


@oracle("bn_conv2dk3_dw", has_vectors=False)
def _(random, device):
    rows = integers(random, np.uint8, 3, INPUTS // 8, WIDTH, 8)
    weights = integers(random, np.int8, INPUTS // 8, 3, 3, 8)
    sums = np.einsum("ygxct,gytc->gxc", windows(rows, MIDDLE), *wide(weights))
    arrays = *rows, weights, output(sums, 7, np.rint, np.uint8)
    sizes = WIDTH, INPUTS, INPUTS, 3, 3, MIDDLE, 7, 0
    yield Check("conv2dk3_dw_stride1_relu_ui8_ui8", *arrays, *sizes, flags=BOTTLENECK)
