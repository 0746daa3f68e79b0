"""Attention on the instructions for bf16. Where the host lacks one, its meaning runs."""

import numpy as np
import pytest
from fuzzing.guard_pages import guarded
from harness import graph_module, run

import tegula
from tegula.dialects.ccuo.operators.attention import NO_MASK, Attention
from tegula.dialects.program.module import CPU, allow_flushing, target_cpu
from tegula.dialects.task.ops import kernels
from tegula.dialects.tile.instructions.selection import Selection
from tegula.support.corrections.printer import to_text
from tegula.support.ir.assumptions import assumptions_of
from tegula.support.sizes import Size, evaluated
from tegula.support.tensors.elements import BF16, TensorSpec

M, N = map(Size.named, "mn")
INSTRUCTIONS = {"sapphirerapids": "amx.dot.bf16", "znver4": "dot.bf16"}
ROUNDED = {"rounds_weights": True}
# Queries, keys, the widths of keys and of values, options, and how many products each CPU's
# instruction takes.
HEADS = {
    "tails": (40, 135, 40, 48, {**ROUNDED, "causal": True}, (2, 2)),
    "two blocks": (150, 70, 32, 16, ROUNDED, (2, 2)),
    "exact weights": (64, 100, 64, 64, {}, (0, 0)),
    "odd values": (64, 100, 64, 24, {**ROUNDED, "left_window": 50}, (1, 2)),
    "half a pair": (70, 99, 33, 17, ROUNDED, (1, 2)),
    "any sizes": (M, M + N + 3, 32, 32, {**ROUNDED, "causal": True}, (2, 2)),
}


def scheduled(contract, inputs, cpu):
    def write(q, k, v):
        counts = q.graph.sizes([k.shape[2] - q.shape[2]]), q.graph.sizes([k.shape[2] - 3])
        return q.graph.apply(contract, q, k, v, q.graph.constant(NO_MASK), *counts)

    module = graph_module(write, *inputs)
    allow_flushing(module)
    tegula.apply(module, tegula.pipeline(f"cpu{{cpu={cpu}}}").stop(before="tile-to-vector"))
    assert not any(Selection(each, target_cpu(module)).declined for each in kernels(module))
    assert all("require_positions" in guard.asker for guard in assumptions_of(module).guards)
    return module


def products_on(instruction, module):
    """A schedule repeats a product for its tails, under the same labels."""
    lines = (line for line in to_text(module).splitlines() if f'"{instruction}"' in line)
    return len({name for line in lines for name in ("qk", "pv") if name in line})


@pytest.mark.parametrize("cpu", INSTRUCTIONS)
@pytest.mark.parametrize("name", [pytest.param(x, marks=[] if x == "tails" else pytest.mark.full) for x in HEADS])  # fmt: skip
def test_attention_in_bf16_keeps_its_contract(name, cpu):
    queries, keys, width, value_width, options, products = HEADS[name]
    shapes = (1, 2, queries, width), (1, 1, keys, width), (1, 1, keys, value_width)
    contract, rng = Attention(0.17, **options), np.random.default_rng(0)
    module = scheduled(contract, [TensorSpec(shape, BF16) for shape in shapes], cpu)
    assert products_on(INSTRUCTIONS[cpu], module) == products[list(INSTRUCTIONS).index(cpu)]
    del module.attributes[CPU]
    model = tegula.compile(module, threads=2)
    for m, n in [(70, 60), (1, 40), (17, 0), (0, 5)] if name == "any sizes" else [(0, 0)]:
        sized = ([evaluated(each, {"m": m, "n": n}) for each in shape] for shape in shapes)
        q, k, v = (rng.standard_normal(shape).astype(BF16.dtype) for shape in sized)
        k[:, :, -3:], v[:, :, -3:] = np.nan, np.inf  # Beyond the length.
        counts = np.array([k.shape[2] - q.shape[2]]), np.array([k.shape[2] - 3])
        with guarded("end"):
            assert contract.violation([q, k, v, NO_MASK, *counts], run(model, q, k, v)) is None
