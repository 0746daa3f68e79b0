"""Attention's plain kernel gives the same numbers in blocks of any size."""

import numpy as np
import pytest
from harness import graph_module

import tegula
from tegula import TegulaError, kernel
from tegula.dialects.ccuo.operators.attention import Attention
from tegula.support.corrections.printer import to_text

CONTRACT = Attention(0.4, causal=True, left_window=6)
rng = np.random.default_rng(0)
Q, K, V = (rng.normal(size=(1, 2, n, 3)).astype(np.float32) for n in (7, 11, 11))
OPERANDS = [Q, K, V, rng.random((1, 1, 7, 11)) < 0.8, np.int64([3]), np.int64([10])]


@pytest.fixture(scope="module")
def plain():
    module = graph_module(lambda q, *rest: q.graph.apply(CONTRACT, q, *rest), *OPERANDS)
    tegula.apply(module, "ccuo-to-tile")
    return kernel.read(to_text(module))


@pytest.mark.parametrize(("queries", "keys"), [(1, 1), (1, 4), (3, 5), (7, 11), (16, 32)])
def test_any_sizes_meet_the_contract(plain, queries, keys):
    blocked = plain.block({"keys": keys, "block": queries})
    assert f"memref<{keys}x{queries}xf32>" in str(blocked)
    if queries > 1:
        blocked = blocked.hoist("qk.lane", before="qk.row", into="keys", pad=True)
    for each in blocked, blocked.inline("mask"):
        each.interpret(*OPERANDS, y := np.empty_like(Q))
        assert CONTRACT.violation(OPERANDS, [y]) is None


def test_a_step_that_breaks_the_promise_forbids_blocks(plain):
    with pytest.raises(TegulaError, match=r"cannot block 'keys': .* may reach into another block"):
        plain.tile({"pv.step": 4}).block({"keys": 4})
    with pytest.raises(TegulaError, match="cannot block 'block': it needs the attribute"):
        plain.reorder("block", "h").block({"block": 4})
