"""Motifs for random graphs on images."""

import math

import numpy as np

from .drafts import Unfit


def _window(g, x):
    if not 3 <= x.rank <= 5:
        raise Unfit
    kernel = [g.choice([1, 1, 2, 3, 3, 3, 5]) for _ in x.shape[2:]]
    window = {
        "kernel_shape": kernel,
        "strides": [g.choice([1, 1, 1, 2, 3]) for _ in kernel],
        "dilations": [g.choice([1, 1, 1, 2]) for _ in kernel],
        "pads": [g.choice([n // 2, g.randrange(n)]) for n in kernel * 2],
    }
    least = np.min(x.shapes, axis=0)[2:]
    if any(n < (k - 1) * d + 1 for n, k, d in zip(least, kernel, window["dilations"], strict=True)):  # fmt: skip
        window |= {"kernel_shape": [1] * len(kernel), "pads": [0] * 2 * len(kernel)}
    return window


def filters_for(g, x):
    """The shape of a convolution's weights, and its attributes."""
    window, channels = _window(g, x), x.shape[1]
    group = g.choice([1, 1, channels, g.choice([n for n in range(1, 9) if channels % n == 0])])
    filters = g.choice([1, 1, 2] if group > 4 else [1, 3, 8, 8, 12, 16, 17, 32, 40])
    return (filters * group, channels // group, *window["kernel_shape"]), window | {"group": group}


def convolution(g, x):
    shape, attributes = filters_for(g, x)
    bias, scale = g.normal(shape[:1]) if g.chance(0.6) else None, math.prod(shape[1:]) ** -0.5
    if g.chance(0.12):
        weights = g.normal((x.shape[1], shape[0] // attributes["group"], *shape[2:]), scale)
        return g.ConvTranspose(x, weights, bias, **attributes)
    return g.Conv(x, g.given(g.normal(shape, scale), 0.9), bias, **attributes)


def max_pool(g, x):
    return g.MaxPool(x, ceil_mode=g.randint(0, 1), **_window(g, x))


def pool(g, x):
    window = _window(g, x)
    if g.chance(0.25):
        y = g.node(g.choice(["GlobalAveragePool", "GlobalMaxPool"]), x)
        return g.Mul(x, g.Sigmoid(y)) if g.chance(0.7) else y
    if g.chance(0.5):
        return max_pool(g, x)
    return g.AveragePool(x, count_include_pad=g.randint(0, 1), **window)


def resize(g, x):
    if x.rank != 4:
        raise Unfit
    scales = np.array([1, 1, *g.choices([1, 2, 2, 4], k=2)], np.float32)
    mode, coordinates = g.choice(["nearest", "linear"]), g.choice(["half_pixel", "asymmetric"])
    return g.Resize(x, None, scales, mode=mode, coordinate_transformation_mode=coordinates)


def channelwise(g, x):
    if x.rank < 3:
        raise Unfit
    scale, bias, mean, spread = (g.normal(x.shape[1:2]) for _ in range(4))
    match g.randrange(5):
        case 0:
            return g.InstanceNormalization(x, scale, bias, epsilon=0.01)
        case 1:
            return g.PRelu(x, scale.reshape(-1, *[1] * (x.rank - 2)))
        case 2:
            return g.DepthToSpace(x, blocksize=2, mode=g.choice(["DCR", "CRD"]))
    return g.BatchNormalization(x, scale, bias, mean, np.abs(spread) + 0.5)
