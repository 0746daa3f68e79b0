"""The instructions for bf16 take subnormal numbers as 0, so only a lower precision gets them."""

import numpy as np
import pytest
from harness import graph_module, run

import tegula
from tegula.dialects.ccuo.operators.attention import NO_MASK, Attention
from tegula.dialects.ccuo.operators.linear import Matmul
from tegula.support.corrections.printer import to_text
from tegula.support.tensors.elements import BF16

TINY, HUGE = 1e-38, 3e38
ATTENTION = Attention(0.125)


def drawn(shape, *bounds):
    rng = np.random.default_rng(0)
    return [(rng.uniform(-1, 1, shape) * bound).astype(BF16.dtype) for bound in bounds]


def product(a, b):
    return a.op("matmul", b)


def convolution(x, w):
    return x.op("conv", w, pads=(0,) * 4)


def attention(q, k, v):
    return q.graph.apply(ATTENTION, *ATTENTION.completed(q, k, v))


@pytest.mark.parametrize("bounds", [(TINY, HUGE), (HUGE, TINY)])
def test_a_matmul_keeps_subnormal_factors(bounds):
    inputs = drawn((128, 128), *bounds)
    results = run(tegula.compile(graph_module(product, *inputs)), *inputs)
    assert Matmul().violation(inputs, results) is None


@pytest.mark.parametrize("bounds", [(TINY, HUGE, 1), (HUGE, TINY, 1), (1, 1, TINY)])
def test_attention_keeps_subnormal_operands(bounds):
    inputs = drawn((1, 4, 64, 64), *bounds)
    results = run(tegula.compile(graph_module(attention, *inputs)), *inputs)
    assert ATTENTION.violation([*inputs, NO_MASK, np.array([0]), np.array([64])], results) is None


@pytest.mark.parametrize("precision", ["keep", "bf16"])
@pytest.mark.parametrize("cpu", ["znver4", "sapphirerapids"])
@pytest.mark.parametrize(
    ("write", "inputs"),
    [
        (product, drawn((128, 128), 1, 1)),
        (convolution, [*drawn((1, 64, 14, 14), 1), *drawn((64, 64, 3, 3), 1)]),
        (attention, drawn((1, 4, 64, 64), 1, 1, 1)),
    ],
)
def test_only_a_lower_precision_gets_the_instructions(write, inputs, cpu, precision):
    module, passes = graph_module(write, *inputs), f"cpu{{cpu={cpu} precision={precision}}}"
    tegula.apply(module, tegula.pipeline(passes).stop(before="tile-to-vector"))
    assert ('dot.bf16"' in to_text(module)) == (precision == "bf16")
