"""NVIDIA's tensor cores without a device: their fragments, and the GEMM's IR at every stage."""

import numpy as np
import pytest

from tegula.backends.gpu.instructions import PRODUCTS
from tegula.dialects.tile.interpreter import interpret
from tegula.support.tensors.elements import convert


def coordinates(formula, elements):
    """Of each element of each lane. PTX's manual calls the arguments groupID, threadID_in_group."""
    lanes = [[formula(lane >> 2, lane % 4, i) for i in range(elements)] for lane in range(32)]
    return tuple(np.moveaxis(np.array(lanes), -1, 0))


# As the PTX ISA gives them, under "Matrix Fragments for mma.m16n8k16" and "mma.m16n8k32".
A_OF_DEPTH = {
    16: coordinates(
        lambda g, t, i: (g if i < 2 or 4 <= i < 6 else g + 8, t * 2 + (i & 1) + 8 * (i >= 4)), 8
    ),
    32: coordinates(
        lambda g, t, i: (g if i < 4 or 8 <= i < 12 else g + 8, t * 4 + (i & 3) + 16 * (i >= 8)), 16
    ),
}
B_OF_DEPTH = {
    16: coordinates(lambda g, t, i: (t * 2 + (i & 1) + 8 * (i >= 2), g), 4),
    32: coordinates(lambda g, t, i: (t * 4 + (i & 3) + 16 * (i >= 4), g), 8),
}
C = coordinates(lambda g, t, i: (g if i < 2 else g + 8, t * 2 + (i & 1)), 4)


@pytest.mark.parametrize("mma", PRODUCTS, ids=lambda mma: PRODUCTS[mma].name)
def test_the_meaning_is_a_matmul_on_the_fragments_of_the_manual(mma):
    rng, depth = np.random.default_rng(0), mma.depth
    a, b, c = (
        convert(rng.integers(0 if element.kind == "unsigned" else -100, 128, shape), element)
        for shape, element in [
            ((16, depth), mma.a),
            ((depth, 8), mma.b),
            ((16, 8), mma.accumulator),
        ]
    )
    fragments = [
        a[A_OF_DEPTH[depth]].reshape(32, 2, 2, -1),
        b[B_OF_DEPTH[depth]].reshape(32, 2, -1),
        c[C].reshape(32, 2, 2),
    ]
    fragments = list(map(np.ascontiguousarray, fragments))
    interpret(PRODUCTS[mma].nest.kernel, fragments)
    expected = c + a.astype(np.float64) @ b.astype(np.float64)
    assert np.array_equal(fragments[2].reshape(32, 4), expected[C])
