"""bfp16, where eight values share one exponent and each keeps 8 bits with its sign."""

from collections.abc import Callable

import numpy as np

from .elements import BF16, Array, convert

BLOCK = 8
EXPONENT_BITS = 0x7F80_0000  # Of an f32.
FRACTION_BITS = 6  # Of the largest value of a block.
LEAST_EXPONENT = (FRACTION_BITS + 1) << 23  # So that a step is a normal number.
STEP = 2.0**-FRACTION_BITS
"""No value moves by more than this, relative to the largest of its block."""


def rounded(x: Array, axis: int) -> Array:
    """As bf16, which holds each result. The blocks lie along `axis`."""
    wide = np.moveaxis(convert(x, BF16), axis, -1).astype(np.float32)
    *lines, length = wide.shape
    padded = np.pad(wide, [*[(0, 0)] * len(lines), (0, -length % BLOCK)])
    blocks = padded.reshape(*lines, padded.shape[-1] // BLOCK, BLOCK)
    bits = (blocks.view(np.int32) & EXPONENT_BITS).max(-1, keepdims=True, initial=LEAST_EXPONENT)
    step = bits.view(np.float32) * np.float32(STEP)
    with np.errstate(invalid="ignore", over="ignore"):
        result = (np.rint(blocks / step).clip(-128, 127) * step).reshape(padded.shape)
    return convert(np.moveaxis(result[..., :length], -1, axis), BF16)


def matrix_product(a: Array, b: Array) -> Array:
    """In the operands' type, after both are rounded along the axis that is summed."""
    return rounded(a, -1).astype(a.dtype) @ rounded(b, -2).astype(b.dtype)


def rounding_bound(
    product: Callable[[Array, Array], Array], *factors: tuple[Array, int | tuple[int, ...]]
) -> Array:
    """How far apart two results of an exact `product` may be, if each rounds in any blocks or not.

    Each factor comes with the axes along which a block may lie.
    """
    sizes = [np.abs(x.astype(np.float64)) for x, _ in factors]
    pairs = zip(sizes, factors, strict=True)
    with np.errstate(all="ignore"):
        larger = [x + STEP * x.max(axes, keepdims=True, initial=0) for x, (_, axes) in pairs]
        return np.nan_to_num(2 * (product(*larger) - product(*sizes)), nan=np.inf, posinf=np.inf)
