"""The forms that messages advise, and those that `legalize-dma` makes, pass mlir-aie's rules."""

import ast
import re

import numpy as np
import pytest
from harness import parse
from hypothesis import given, settings
from hypothesis import strategies as st

import tegula
from tegula import TegulaError
from tegula.dialects.aie import MemcpyOp, addressing
from tegula.dialects.aie.addressing import Dim
from tegula.dialects.aie.bd_limits import suggesting, suggesting_tasks
from tegula.support.devices.npu import Position, npu_named
from tegula.support.ir.rewriting import ops_in

NPU = npu_named("npu2")
BITS = {0: (10, 20), 1: (10, 17), 2: (8, 13)}  # Of a wrap and of a step, by row.


def is_legal_task(sizes, strides, element_bytes, row):
    """What mlir-aie's `verifyStridesWraps` asks of a runtime sequence's four dimensions."""
    (wrap, step), (_, third, second, first) = BITS[row], sizes
    steps = [stride * element_bytes for stride in (strides[:3] if strides[3] == 1 else strides)]
    is_linear = strides[3] == 1 and second == third == 1
    return (
        first * element_bytes % 4 == 0
        and all(x % 4 == 0 and x <= 4 << step for x in steps)
        and all(stride > 0 for size, stride in zip(sizes[1:], strides[1:], strict=True) if size > 1)
        and (is_linear or max(first * element_bytes // 4, second) < 1 << wrap)
        and sizes[0] <= 64
    )


def is_legal_in_a_program(sizes, strides, element_bytes, row):
    """What its verifier of `aie.dma_bd`, and then aie-rt, ask of a tile's own BDs."""
    wrap, step = BITS[row]
    return not sizes or (
        len(sizes) <= (4 if row == 1 else 3)
        and max(sizes) <= 512
        and min(strides) > 0
        and max(strides) * element_bytes <= 4 << step
        and (element_bytes == 4 or strides[-1] == 1)
        and max([*sizes[:-1], sizes[-1] * element_bytes // 4]) < 1 << wrap
    )


def advice(advising, pattern, element_bytes, row):
    """Each piece that is shown, as its start, sizes and strides."""
    tile = Position(0, row)
    with pytest.raises(TegulaError) as refusal, advising(pattern, element_bytes, tile, NPU):
        raise TegulaError("is refused")
    text = "\n".join(refusal.value.notes)
    found = re.findall(r"(?:\+(\d+): )?sizes (\[.*?\]) with strides (\[.*?\])", text)
    pieces = [(int(at or 0), *map(ast.literal_eval, lists)) for at, *lists in found]
    return [(0, [], [])] if "without dimensions" in text else pieces


def assert_begins_alike(pieces, pattern):
    offsets = [at + addressing.offsets(map(Dim, sizes, strides)) for at, sizes, strides in pieces]
    offsets, whole = np.concatenate(offsets), addressing.offsets(pattern)
    assert np.array_equal(offsets, whole[: offsets.size] if len(pieces) == 4 else whole)


SIZES = st.sampled_from([1, 2, 4, 32, 65, 256, 260, 1024, 1031, 2048])
STRIDES = st.sampled_from([0, 1, 1, 2, 4, 32, 64, 2048, 2**13 + 4, 2**20 + 4])
PATTERNS = st.lists(st.builds(Dim, SIZES, STRIDES), min_size=1, max_size=4).filter(
    lambda pattern: addressing.length(pattern) < 300_000
)


@settings(max_examples=150)
@given(PATTERNS, st.sampled_from([1, 2, 4]), st.sampled_from([0, 1, 2]))
def test_advice_is_legal_and_does_the_same(pattern, element_bytes, row):
    if tasks := advice(suggesting_tasks, pattern, element_bytes, row):
        assert_begins_alike(tasks, pattern)
    for _, sizes, strides in tasks:
        missing = 4 - len(sizes)
        assert is_legal_task([1] * missing + sizes, [0] * missing + strides, element_bytes, row)
    for _, sizes, strides in advice(suggesting, pattern, element_bytes, row) if row else ():
        assert is_legal_in_a_program(sizes, strides, element_bytes, row)
        assert_begins_alike([(0, sizes or [addressing.length(pattern)], strides or [1])], pattern)


@pytest.mark.parametrize(
    "shape",
    [
        "sizes [2, 2048, 32] strides [32, 64, 1]",
        "sizes [2048, 32] strides [64, 1]",
        "sizes [200, 64] strides [0, 1]",
        "sizes [3, 1031] strides [1, 4]",
    ],
)
def test_a_lowered_transfer_is_legal(shape):
    module = parse(f"""aie.device(npu2) {{
      %shim = aie.tile(0, 0)
      aie.shim_dma_allocation @in(%shim, MM2S, 0)
      aie.runtime_sequence(%x: memref<262144xi32>) {{
        aiex.transfer %x at 0 {shape} on @in group 0 : memref<262144xi32>
      }}
    }}""")
    tegula.apply(module, "legalize-dma,allocate-bds")
    patterns = [op.access[1] for op in ops_in(module, MemcpyOp)]
    assert patterns
    assert all(is_legal_task(*zip(*pattern, strict=True), 4, 0) for pattern in patterns)
