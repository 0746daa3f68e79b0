"""Where each layout of `trans_data` stores an element."""

from collections.abc import Sequence

import numpy as np

from ....support.tensors.elements import Array, Shape


def stored_index(layout: str, plain: Shape, c0: int) -> Sequence[Array]:
    """A NumPy index that takes the stored tensor to the plain one."""
    index = np.indices(plain, sparse=True)
    if layout == "ND":
        return index
    if layout == "FRACTAL_NZ":
        *batch, m, n = index
        return *batch, n // c0, m // 16, m % 16, n % c0
    n, c, *image = index
    if layout == "NHWC":
        return n, *image, c
    if layout == "NC1HWC0":
        return n, c // c0, *image, c % c0
    (h, w), (height, width) = image, plain[2:]
    return (c // c0 * height + h) * width + w, n // 16, n % 16, c % c0
