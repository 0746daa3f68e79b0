"""The primitives of a GPU's GEMM, as a user applies them to kernels."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tegula import TegulaError, kernel
from tegula.dialects.tile import StoreOp, loops_around, ops_in, spec_of


def reciprocals(a, b, c):
    """Beyond the tails, a factor of zeros that were loaded would be infinite."""
    for i, j in kernel.grid(i=a.shape[0], j=b.shape[1]):
        total = kernel.buffer("total", (), "f32", fill=0)
        for k in kernel.loop("k", a.shape[1]):
            total[()] += b[k, j].astype("f32") * (1 / a[i, k])
        c[i, j] = total[()]


def blocked(function=reciprocals):
    plain = kernel.trace(function, "[m]x[k]xf32", "[k]x[n]xf16", "[m]x[n]xf32")
    tiled = plain.tile({"i": 4}).tile({"j": 6}).tile({"k": 5})
    return tiled.reorder("i.0", "j.0", "k.0", "i.1", "j.1")


def assert_multiplies(scheduled, m, k, n):
    rng = np.random.default_rng(0)
    a, b = 2.0 ** rng.integers(-2, 3, (m, k)), rng.integers(-3, 4, (k, n))
    scheduled.interpret(a.astype("f4"), b.astype("f2"), c := np.empty((m, n), "f4"))
    assert np.array_equal(c, (1 / a) @ b)


@pytest.fixture(scope="module")
def packed():
    return blocked().pack_factors({"i.1": "p", "j.1": "q"}, before="i.1", narrow=True)


def test_packed_factors_leave_the_sum_without_conditions(packed):
    (update,) = (store for store in ops_in(packed.function, StoreOp) if store.combiner)
    assert not any(loop.conditions for loop in loops_around(update))
    assert [str(spec_of(packed.buffers(name)[0])) for name in "pq"] == ["4x5xf32", "6x5xf16"]
    for sizes in (4, 5, 6), (5, 7, 3), (1, 0, 1):
        assert_multiplies(packed, *sizes)


@settings(max_examples=8)
@given(
    st.permutations(["p.i.1", "p.k.1"]),
    st.integers(1, 24),
    st.integers(1, 5),
    st.sampled_from(["next", None]),
)
def test_any_threads_and_widths_share_a_copy(packed, loops, threads, width, through):
    shared = packed.cooperate(*loops, threads=threads, width=width, through=through)
    assert {loop.binding for loop in shared.loops("p.thread")} == {"thread"}
    assert_multiplies(shared, 7, 8, 6)


def test_factors_are_not_packed_if_a_tail_is_a_result():
    def in_place(a, b, c):
        for i, j, k in kernel.grid(i=a.shape[0], j=b.shape[1], k=a.shape[1]):
            c[i, j] += a[i, k] * b[k, j].astype("f32")

    with pytest.raises(TegulaError, match="further iterations could change a result"):
        blocked(in_place).pack_factors({"i.1": "p", "j.1": "q"}, before="i.1")


def test_sinking_keeps_a_check_that_an_empty_loop_would_skip():
    gather = """func.func @gather(
          %ids: memref<2xi64>, %x: memref<3x?xf32, "n">, %y: memref<2x?xf32, "n">) {
      tile.for %t to 2 {
        %id = tile.load %ids[%t] : memref<2xi64>
        %row = tile.checked_index %id in 3 : i64
        tile.for %i to "n" {
          %v = tile.load %x[%row, %i] : memref<3x?xf32, "n">
          tile.store %v, %y[%t, %i] : memref<2x?xf32, "n">
        }
      }
      return
    }"""
    sunk = kernel.read(gather).sink_ops("t", into="i")
    assert sunk.loops("t")[0].only_loop
    x, y = np.arange(12, dtype="f4").reshape(3, 4), np.empty((2, 4), "f4")
    sunk.interpret(np.int64([2, 0]), x, y)
    assert np.array_equal(y, x[[2, 0]])
    with pytest.raises(TegulaError, match="out of range"):
        sunk.interpret(np.int64([2, 3]), np.empty((3, 0), "f4"), np.empty((2, 0), "f4"))


def test_only_a_work_group_has_a_number_of_threads():
    rows = kernel.trace(lambda x: x * 2, "4x8xf32")
    assert "gpu.threads = 64" in str(rows.bind("i", "workgroup", threads=64))
    with pytest.raises(TegulaError, match="only a 'workgroup' has a number of threads"):
        rows.bind("i", "thread", threads=64)
    with pytest.raises(TegulaError, match="a work-group cannot have 0 threads"):
        rows.bind("i", "workgroup", threads=0)
