"""Kernels on one line of an image."""

import numpy as np

from .checks import Check, Expected, integers, oracle, wide

WIDTH = 512
BYTES = "-DBIT_WIDTH=8"


def pixels(values) -> Expected:
    return Expected(np.clip(values, 0, 255), np.uint8)


@oracle("bitwiseAND")
def _(random, device):
    a, b = integers(random, np.uint8, 2, WIDTH)
    yield Check("bitwiseANDLine", a, b, pixels(a & b), WIDTH, flags=BYTES)


@oracle("bitwiseOR")
def _(random, device):
    a, b = integers(random, np.uint8, 2, WIDTH)
    yield Check("bitwiseORLine", a, b, pixels(a | b), WIDTH, flags=BYTES)


@oracle("addWeighted")
def _(random, device):
    """The weights have 14 bits of fraction. The vector kernel adds gamma before it shifts."""
    a, b = integers(random, np.uint8, 2, WIDTH)
    weights, gamma = np.int16([20000, -5000]), np.uint8(100)
    expected = pixels((weights @ np.stack(wide(a, b)) + gamma) >> 14)
    yield Check("addWeightedLine", a, b, expected, WIDTH, *weights, gamma, flags=BYTES)


@oracle("threshold")
def _(random, device):
    x, limit, high = integers(random, np.uint8, WIDTH), np.uint8(100), np.uint8(120)
    kinds = [(high, 0), (0, high), (limit, x), (x, 0), (0, x)]
    for kind, (above, below) in enumerate(kinds):
        expected = pixels(np.where(x > limit, above, below))
        yield Check("thresholdLine", x, expected, WIDTH, limit, high, np.uint8(kind), flags=BYTES)


@oracle("gray2rgba")
def _(random, device):
    x = integers(random, np.uint8, WIDTH)
    yield Check("gray2rgbaLine", x, pixels(np.stack([x, x, x, np.full(WIDTH, 255)], 1)), WIDTH)


@oracle("rgba2gray")
def _(random, device):
    x = integers(random, np.uint8, WIDTH, 4)
    weights = np.rint(np.array([0.299, 0.587, 0.114, 0]) * 2**15).astype(int)
    yield Check("rgba2grayLine", x, pixels((x @ weights + 2**14) >> 15), WIDTH)


@oracle("rgba2hue")
def _(random, device):
    """A turn has 256 steps. The kernel divides by a table of 85 * 2^9 / chroma, rounded down."""
    x = integers(random, np.uint8, WIDTH, 4)
    x[0] = 9
    red, green, blue, _ = x.T.astype(int)
    greatest, chroma = x[:, :3].max(1), np.ptp(x[:, :3], axis=1).astype(int)
    sectors = [greatest == green, greatest == red]
    start = np.select(sectors, [171, 1], 341)
    difference = np.select(sectors, [blue - red, green - blue], red - green)
    hue = ((start << 9) + difference * ((85 << 9) // np.maximum(chroma, 1))) >> 10
    yield Check("rgba2hueLine", x, pixels(np.where(chroma, hue % 256, 0)), WIDTH)


@oracle("filter2d")
def _(random, device):
    """A 3x3 filter with 12 bits of fraction, of which the kernel keeps 4. The border repeats.

    The kernel has a fault: its loop saves a vector after it has shifted it, so each 32nd pixel from
    the 64th on gets the wrong left neighbour. The first check is too short for that loop.
    """
    lines, weights = integers(random, np.uint8, 3, WIDTH), random.integers(-8, 12, (3, 3))
    table = np.append(weights << 8, 0).astype(np.int16)
    for width in (64, WIDTH):
        taps = np.clip(np.arange(width) + np.array([[-1], [0], [1]]), 0, width - 1)
        taps[0, 64::32] -= 1
        total = np.einsum("ytx,yt->x", lines[:, taps], weights)
        yield Check("filter2dLine", *lines[:, :width], pixels(total >> 4), width, table)
