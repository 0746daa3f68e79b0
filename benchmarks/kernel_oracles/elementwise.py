"""Copies, sums, products, reductions and transposes. All results are exact."""

import numpy as np
from ml_dtypes import bfloat16

from .checks import Check, Expected, floats, floored, integers, oracle, wide, wrapped


def pair_of_bf16(random, size=1024):
    return floats(random, bfloat16, size), floats(random, bfloat16, size)


@oracle("aie2/add")
def _(random, device):
    a, b = pair_of_bf16(random)
    yield Check("eltwise_add_bf16_vector", a, b, floored(np.add(*wide(a, b))))
    yield Check("eltwise_add_bf16_scalar", a, b, Expected(a + b, bfloat16))


@oracle("aie2/mul")
def _(random, device):
    a, b = pair_of_bf16(random)
    yield Check("eltwise_mul_bf16_vector", a, b, floored(np.multiply(*wide(a, b))))


@oracle("aie2/scale_shift")
def _(random, device):
    a, b = pair_of_bf16(random)
    for is_product, function in enumerate((np.add, np.multiply)):
        expected = floored(function(*wide(a, b)))
        yield Check("eltwise_mul_add_bf16_vector", a, b, expected, is_product)


@oracle("saxpy")
def _(random, device):
    x, y = pair_of_bf16(random, 4096)
    yield Check("saxpy", x, y, floored(np.dot([3, 1], wide(x, y))))


@oracle("aie2/relu")
def _(random, device):
    x = floats(random, bfloat16, 1024)
    yield Check("bf16_relu", x, Expected(np.maximum(x, 0), bfloat16))


@oracle("aie2/scale")
def _(random, device):
    for dtype in (np.int16, np.int32):
        x, flags = integers(random, dtype, 1024), f"-DBIT_WIDTH={np.iinfo(dtype).bits}"
        expected = wrapped(x.astype(np.int64) * -37, dtype)
        yield Check("vector_scalar_mul_vector", x, expected, np.int32([-37]), 1024, flags=flags)


@oracle("row_wise_bias_add/kernel")
def _(random, device):
    x, bias = floats(random, np.float32, 8, 64), floats(random, np.float32, 64)
    expected = Expected(x + bias, np.float32)
    yield Check("row_wise_bias_add_f32_f32", x, bias, expected, flags="-DDIM_m=8 -DDIM_n=64")


@oracle("add_mul")
def _(random, device):
    x = integers(random, np.int8, 256)
    yield Check("add", x, wrapped(x.astype(int) + 2, np.int8))
    yield Check("mul", x, wrapped(x.astype(int) * 2, np.int8))


@oracle("runtime_cumsum/sum")
def _(random, device):
    x, total = integers(random, np.int32, 2, 16)
    yield Check("sum", x, Expected(x + total, np.int32, initial=total))


@oracle("aie2/reduce_add")
def _(random, device):
    x = integers(random, np.int32, 1024)
    yield Check("reduce_add_vector", x, wrapped([x.sum()], np.int32), 1024)


@oracle("aie2/reduce_min")
def _(random, device):
    x = integers(random, np.int32, 1024)
    yield Check("reduce_min_vector", x, Expected([x.min()], np.int32), 1024)


def greatest_bf16(random):
    x = (-np.exp(floats(random, np.float32, 1024))).astype(bfloat16)
    # A transfer is whole words, so the output has a second element, which stays.
    expected = Expected([x.max(), 0], bfloat16, initial=np.zeros(2, bfloat16))
    return Check("reduce_max_vector_bfloat16", x, expected, 1024)


@oracle("aie2/reduce_max")
def _(random, device):
    x = integers(random, np.int32, 1024)
    yield Check("reduce_max_vector", x, Expected([x.max()], np.int32), 1024)
    yield greatest_bf16(random)


@oracle("reduce_max_vector")
def _(random, device):
    yield greatest_bf16(random)


@oracle("generic/passThrough|bd_chain_repeat_on_memtile/kernel")
def _(random, device):
    x = integers(random, np.uint8, 1024)
    yield Check("passThroughLine", x, Expected(x, np.uint8), 1024, flags="-DBIT_WIDTH=8")


@oracle("00_memcpy/passThrough")
def _(random, device):
    x = integers(random, np.int32, 1024)
    yield Check("passThrough", x, Expected(x, np.int32), 1024)


@oracle("shuffle_16x16|shuffle_transpose/aie_kernels/aie2/kernel")
def _(random, device):
    x = integers(random, np.uint8, 16, 16)
    yield Check("transpose_16x16", x, Expected(x.T, np.uint8))


@oracle("transpose")
def _(random, device):
    """Each square of 4 or 8 is transposed where it is."""
    x = integers(random, np.uint16, 32, 32)
    for side in (4, 8):
        squares = x.reshape(32 // side, side, 32 // side, side)
        expected = Expected(squares.swapaxes(1, 3).reshape(32, 32), np.uint16)
        flags = "-DDIM_m=32 -DDIM_n=32 -DDTYPE_i16"
        yield Check(f"transpose_{side}x{side}", x, expected, flags=flags)


@oracle("vector_scalar_mul", has_vectors=False)
def _(random, device):
    x = integers(random, np.int32, 1024)
    yield Check("vector_scalar_mul_aie_scalar", x, Expected(x * 5, np.int32), np.int32([5]), 1024)


@oracle("vector_scalar_using_dma/scale", has_vectors=False)
def _(random, device):
    x = integers(random, np.int32, 1024)
    yield Check("scale_int32", x, Expected(x * 3, np.int32))


@oracle("add_one_kernel", has_vectors=False)
def _(random, device):
    x = integers(random, np.int32, 64)
    yield Check("add_one", x, Expected(x + 1, np.int32), 64)


@oracle("scale_kernel", has_vectors=False)
def _(random, device):
    x = integers(random, np.int32, 8)  # One of these kernels knows no other size.
    yield Check("scale_by_two", x, Expected(x * 2, np.int32), 8)


@oracle("matrix_transpose/kernel", has_vectors=False)
def _(random, device):
    x = integers(random, np.int32, 64)
    yield Check("passthrough", x, Expected(x, np.int32), 64)


@oracle("nd_memcpy_transforms/kernel", has_vectors=False)
def _(random, device):
    a, b = integers(random, np.int16, 8), integers(random, np.int16, 12)
    yield Check("concat", a, b, Expected(np.concatenate([a, b]), np.int16), 8, 12, 20)


@oracle(r"(reduction|\w*sliding_window\w*)/kernel", has_vectors=False)
def _(random, device):
    a, b = integers(random, np.int32, 2, 10)
    yield Check("add_10_i32", a, b, Expected(a + b, np.int32))


@oracle("nested_loops/kernel", has_vectors=False)
def _(random, device):
    x = integers(random, np.int32, 10)
    yield Check("passthrough_10_i32", x, Expected(x, np.int32))


@oracle("ping_pong/kernel", has_vectors=False)
def _(random, device):
    x = integers(random, np.int32, 64)
    yield Check("passthrough_64_i32", x, Expected(x, np.int32))
