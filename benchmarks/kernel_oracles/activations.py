"""Activations and norms in bf16, against float64.

A tolerance counts the kernel's narrowings to bf16, each of one step of the value that is narrowed,
and adds the error of the kernel's own approximation.
"""

import numpy as np
from ml_dtypes import bfloat16

from .checks import BF16_STEP, Check, Expected, floats, oracle, wide

# npu1 draws lines over quarters, which miss tanh by up to h^2 / 8 * max|tanh''| = 0.006. Their
# offsets and slopes are bf16, as is the result.
TANH_ERROR = {"npu1": 0.006 + 2 * BF16_STEP, "npu2": BF16_STEP}


def silu(x, device):
    """x/2 (1 + tanh(x/2)), and its error: the sum is up to 2, and the product is narrowed too."""
    value = x / (1 + np.exp(-x))
    return value, np.abs(x) / 2 * (TANH_ERROR[device] + BF16_STEP) + np.abs(value) * BF16_STEP


def gelu(x, device):
    """As in silu. The argument u of tanh takes up to seven roundings, and u tanh'(u) < 0.45."""
    value = x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))
    of_tanh = TANH_ERROR[device] + 7 * 0.45 * BF16_STEP
    return value, np.abs(x) / 2 * (of_tanh + BF16_STEP) + np.abs(value) * BF16_STEP


def within(value, steps: float, dtype=bfloat16) -> Expected:
    return Expected(value, dtype, np.abs(value) * steps * BF16_STEP)


@oracle("aie2p?/silu")
def _(random, device):
    x = floats(random, bfloat16, 1024)
    value, error = silu(*wide(x), device)
    yield Check("silu_bf16", x, Expected(value, bfloat16, error))


@oracle("aie2p?/gelu")
def _(random, device):
    x = floats(random, bfloat16, 1024)
    value, error = gelu(*wide(x), device)
    yield Check("gelu_bf16", x, Expected(value, bfloat16, error))


@oracle("aie2p?/swiglu")
def _(random, device):
    """The gate's input is narrowed, and silu' < 1.1; so are the other factor and the result."""
    arrays = floats(random, bfloat16, 3, 1024, bound=2)
    x, up, gate = wide(*arrays)
    value, error = silu(x * gate, device)
    error += (1.1 * np.abs(x * gate) + 2 * np.abs(value)) * BF16_STEP
    yield Check("swiglu_bf16", *arrays, Expected(x * up * value, bfloat16, np.abs(x * up) * error))


@oracle("mm_activation_epilogue")
def _(random, device):
    x = floats(random, bfloat16, 1024).astype(np.float32)
    for mode, (value, error) in enumerate([(x, 0), silu(x, device), gelu(x, device)]):
        yield Check("mm_activation_epilogue_row", x, Expected(value, np.float32, error), 1024, mode)


def exp_steps(x, device) -> float:
    """npu1 cuts x to 8 bits of fraction, and multiplies two entries of tables of bf16. npu2 has
    log2(e) in bf16, which is 0.0036 too small, and rounds its exp2."""
    return 0.5 + 2 + 1 if device == "npu1" else 0.5 + np.abs(x).max() * 0.0037 / BF16_STEP


@oracle("aie2p?/bf16_exp")
def _(random, device):
    x = floats(random, bfloat16, 1024)
    yield Check("exp_bf16_1024", x, within(np.exp(*wide(x)), exp_steps(*wide(x), device)))


def softmax(x):
    return np.exp(x) / np.exp(x).sum()


@oracle("aie2p?/softmax")
def _(random, device):
    """An exponential's error is also in the sum. The inverse and the product are narrowed."""
    x = floats(random, bfloat16, 1024, bound=2)
    steps = 2 * exp_steps(*wide(x), device) + 2
    yield Check("softmax_bf16", x, within(softmax(*wide(x)), steps), 1024)


@oracle("bf16_softmax", has_vectors=False)
def _(random, device):
    """Its 2^f is a parabola, which is 9.4% too large at f = -1. Two roundings follow."""
    x = floats(random, bfloat16, 1024, bound=2)
    yield Check("softmax_bf16", x, within(softmax(*wide(x)), 0.094 / BF16_STEP + 1), 1024)


@oracle("rms_norm")
def _(random, device):
    x = floats(random, bfloat16, 1024)
    (exact,) = wide(x)
    yield Check("rms_norm", x, within(exact / np.sqrt(np.mean(exact**2) + 1e-5), 1.5), 1024)


@oracle("layer_norm")
def _(random, device):
    """April's sums each lane's 4 values in bf16, and then the lanes, so its mean is off by up to 4
    steps of the mean magnitude. The difference, the scale and their product are narrowed."""
    x = floats(random, bfloat16, 64)
    (exact,) = wide(x)
    deviation = np.sqrt(exact.var() + 1e-5)
    value = (exact - exact.mean()) / deviation
    steps = 4 * np.abs(exact).mean() / deviation + 3 * np.abs(value)
    yield Check("layer_norm", x, Expected(value, bfloat16, steps * BF16_STEP), 64)


@oracle("rope")
def _(random, device):
    """Turns pairs. Both products are narrowed, and so is their sum."""
    x, angles = floats(random, bfloat16, 256), random.uniform(0, 2 * np.pi, 128)
    table = np.exp(1j * angles).view(np.float64).astype(bfloat16)
    points, turns = (y.view(np.complex128) for y in wide(x, table))
    error = 2 * BF16_STEP * np.abs(points * turns).repeat(2)
    yield Check("rope", x, table, Expected((points * turns).view(np.float64), bfloat16, error), 256)
