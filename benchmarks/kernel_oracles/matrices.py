"""Matrix products. Floats are small integers or multiples of 1/8, so that sums in f32 are exact."""

import numpy as np
from ml_dtypes import bfloat16

from .checks import Check, Expected, floats, floored, integers, oracle, wide

M, K, N = 32, 64, 32
SIZES = f"-DDIM_M={M} -DDIM_K={K} -DDIM_N={N}"
TYPES = {"i8": np.int8, "i16": np.int16, "i32": np.int32, "bf16": bfloat16, "f32": np.float32}
SHAPES = {
    "npu1": {"i8": (4, 8, 8), "i16": (4, 4, 4), "bf16": (4, 8, 4)},
    "npu2": {"i8": (8, 8, 8), "i16": (4, 4, 8), "bf16": (4, 8, 8)},
}


def tiled(x: np.ndarray, rows: int, columns: int) -> np.ndarray:
    return x.reshape(len(x) // rows, rows, -1, columns).swapaxes(1, 2).copy()


def matrix(random, dtype, *shape: int) -> np.ndarray:
    if np.issubdtype(dtype, np.integer):
        return integers(random, dtype, *shape)
    return (random.integers(-100, 100, shape) / 8).astype(dtype)


def added(product: np.ndarray, c: np.ndarray) -> Expected:
    """C + the product, wrapped or floored to C's type."""
    total = product + wide(c)[0]
    values = floored(total).values if c.dtype == bfloat16 else total.astype(c.dtype)
    return Expected(values, c.dtype, initial=c)


def tiled_product(random, source, result, sizes, shape):
    (m, k, n), (r, s, t) = sizes, shape
    a, b = matrix(random, source, m, k), matrix(random, source, k, n)
    c = tiled(matrix(random, result, m, n), r, t)
    return tiled(a, r, s), tiled(b, s, t), added(tiled(np.matmul(*wide(a, b)), r, t), c)


def to_bfp16(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The bytes and the values of blocks of 8 along the last axis, floored."""
    blocks = x.astype(np.float64).reshape(-1, 8)
    exponents = np.frexp(np.abs(blocks).max(1, keepdims=True))[1] - 1
    mantissas = np.floor(np.ldexp(blocks, 6 - exponents))
    stored = np.hstack([exponents + 127, mantissas]).astype(int).astype(np.uint8)
    return stored, np.ldexp(mantissas, exponents - 6).reshape(x.shape)


@oracle("aie2p?/mm")
def _(random, device):
    for types in ("i8_i8", "i8_i32", "i16_i16", "i16_i32", "bf16_bf16", "bf16_f32"):
        source, result = types.split("_")
        shape = SHAPES[device][source]
        operands = tiled_product(random, TYPES[source], TYPES[result], (M, K, N), shape)
        yield Check(f"matmul_{types}", *operands, flags=f"{SIZES} -D{types}_ONLY")
    if device == "npu2":
        # In any rounding mode a factor is off by under one step, which up to 1 is 2^-6.
        a, b = floats(random, bfloat16, M, K, bound=1), floats(random, bfloat16, K, N, bound=1)
        x, y = wide(a, b)
        error = 2.0**-6 * (np.abs(x).sum(1, keepdims=True) + np.abs(y).sum(0) + K * 2.0**-6)
        zeros = tiled(np.zeros((M, N), np.float32), 8, 8)
        expected = Expected(tiled(x @ y, 8, 8), np.float32, tiled(error, 8, 8), zeros)
        flags = f"{SIZES} -Dbf16_f32_ONLY -DAIE_API_EMULATE_BFLOAT16_MMUL_WITH_BFP16"
        yield Check("matmul_bf16_f32", tiled(a, 8, 8), tiled(b, 8, 8), expected, flags=flags)


@oracle("03_matrix_multiplication_single_core/matrix_multiplication")
def _(random, device):
    operands = tiled_product(random, np.int16, np.int16, (64, 64, 64), (8, 2, 8))
    yield Check("matrix_multiplication", *operands)


@oracle("aie2/mv")
def _(random, device):
    """A is transposed in words of two elements."""
    a, b, c = (
        *(integers(random, np.int16, *x) for x in [(M, K), (K,)]),
        integers(random, np.int32, M),
    )
    words = a.reshape(M, K // 2, 2).swapaxes(0, 1).copy()
    yield Check(
        "matvec_vectorized_i16_i32", words, b, added(np.matmul(*wide(a, b)), c), flags=SIZES
    )


@oracle("cascade_mm", has_vectors=False)
def _(random, device):
    """Each of three cores has a third of k."""
    a, b = integers(random, np.int16, 2, 3, 8, 8)
    c, name = integers(random, np.int32, 8, 8), "matmul_scalar_cascade_{}_i16_i32".format
    earlier = (name("put_only"), a[0], b[0], c), (name("put_get"), a[1], b[1], c)
    expected = added(np.matmul(*wide(a, b)).sum(0), c)
    flags = "-DDIM_M=8 -DDIM_K=8 -DDIM_N=8"
    yield Check(name("get_only"), a[2], b[2], expected, flags=flags, after=earlier)


def block_operands(random):
    """A, and the bytes of B, which is stored transposed; and their product."""
    a, b = matrix(random, bfloat16, M, K), matrix(random, bfloat16, N, K)
    return tiled(a, 8, 8), to_bfp16(tiled(b, 8, 8))[0], tiled(np.inner(*wide(a, b)), 8, 8)


@oracle("aie2p/mm_bfp_mixed")
def _(random, device):
    a, b, product = block_operands(random)
    expected = added(product, tiled(matrix(random, bfloat16, M, N), 8, 8))
    yield Check("matmul_vectorized_different_datatypes", a, b, expected, flags=SIZES)


@oracle("aie2p/mm_bfp")
def _(random, device):
    a, b, product = block_operands(random)
    c = tiled(matrix(random, bfloat16, M, N), 8, 8)
    expected = Expected(to_bfp16(product + wide(c)[0])[0], np.uint8, initial=to_bfp16(c)[0])
    yield Check("matmul_vectorized_bfp16", to_bfp16(a)[0], b, expected, flags=SIZES)


@oracle("bfp_conversion/kernel")
def _(random, device):
    a, b = floats(random, bfloat16, 2, 8, 8)
    (a_bytes, a_values), (b_bytes, b_values) = to_bfp16(a), to_bfp16(b.T)
    yield Check(
        "bf16_to_bfp_conversion", a, b, *(Expected(x, np.uint8) for x in (a_bytes, b_bytes))
    )
    product = Expected(to_bfp16(a_values @ b_values.T)[0], np.uint8)
    yield Check("bfp16_matrix_multiplication", a_bytes, b_bytes, product)
