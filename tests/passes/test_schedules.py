"""Schedules keep a kernel's meaning, or are refused."""

import numpy as np
import pytest
from harness import assert_round_trips, run_natively
from hypothesis import given, settings
from strategies import KERNELS, SHAPES, kernel, matmul, schedules
from xdsl.dialects.builtin import ModuleOp

from tegula import TegulaError
from tegula.backends.npu.gemm import meaning_of
from tegula.dialects.tile.dsl import grid
from tegula.dialects.tile.interpreter import interpret
from tegula.support.devices.npu import npu_named
from tegula.support.ir_types import spec_of


def results(scheduled, execute):
    rng = np.random.default_rng(0)
    specs = [spec_of(argument) for argument in scheduled.function.args]
    arrays = [rng.integers(-9, 9, each.shape).astype(each.element.dtype) for each in specs]
    execute(scheduled.function, arrays)
    return arrays[-1]


def one_by_one(function, arrays):
    interpret(function, arrays, sequential=True)


def assert_same_meaning(plain, scheduled):
    assert_round_trips(ModuleOp([scheduled.function.clone()]))
    expected = results(plain, one_by_one)
    for execute in (interpret, run_natively):
        assert np.array_equal(results(scheduled, execute), expected), f"{execute}\n{scheduled}"


@settings(max_examples=200)
@given(schedules())
def test_any_accepted_schedule_keeps_the_meaning(pair):
    assert_same_meaning(*pair)


@pytest.mark.parametrize("peeled", [False, True])
def test_a_packed_register_blocked_gemm_with_tails(peeled):
    plain = kernel(matmul, a="13x9xf32", b="9x21xf32", c="13x21xf32")
    fast = (
        plain.tile({"i": 4, "j": 8, "k": 4})
        .reorder("j.0", "k.0", "i.0", "k.1", "i.1", "j.1")
        .stage("b", at=None, layout=["j.0", "k.0", "k.1", "j.1"])
    )
    if peeled:
        fast = fast.peel("i.1", at="i.0").peel("j.1", at="j.0")
        assert not any(op.conditions for op in fast.loops("i.1") + fast.loops("j.1"))
    fast = fast.vectorize("j.1").unroll("i.1")
    assert "memref<3x3x4x8xf32>" in str(fast)
    assert_same_meaning(plain, fast)


def test_a_block_that_is_overwritten_is_not_copied_in():
    plain = kernel(matmul, **SHAPES).accumulate_in_place("total")
    assert str(plain.stage("c", at="i")).count("tile.load %c[") == 0
    assert str(plain.stage("c", at="k")).count("tile.load %c[") == 1


def diagonals(a, c):
    for i, j in grid("ij", a.shape):
        c.update(i + j, "add", a[i, j])


DIAGONALS = kernel(diagonals, a="4x4xi32", c="7xi32")
FLOATS = kernel(matmul, a="4x8xf32", b="8x8xf32", c="4x8xf32")
MAC = meaning_of(npu_named("npu1").instructions[0])


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (
            lambda: KERNELS[2].vectorize("j"),
            r"the load from %c\[i, j\] and the store to %c\[i, j \+ 1\]",
        ),
        (lambda: KERNELS[3].reorder("j", "i"), "whose order would change"),
        (lambda: KERNELS[3].bind("i", "threads"), "cannot bind 'i'"),
        (lambda: FLOATS.bind("k", "threads"), "may reach one element in several iterations"),
        (lambda: KERNELS[5].vectorize("j").stage("a", at="j"), "cannot stage inside 'j'"),
        (lambda: DIAGONALS.bind("j", "threads").reorder("j", "i"), "it is bound, and then"),
        (lambda: FLOATS.vectorize("k"), "pass reassociate=True"),
        (lambda: FLOATS.tile({"k": 2}).reorder("k.1", "k.0"), "pass reassociate=True"),
        (lambda: FLOATS.vectorize("j"), "reorder it to be innermost"),
        (lambda: FLOATS.reorder("k", "i"), "'j' is between it and 'k'"),
        (lambda: FLOATS.tile({"kk": 2}), "unknown loop 'kk'; did you mean 'k'"),
        (lambda: FLOATS.tile({"k": 0}), "sizes must be positive"),
        (lambda: FLOATS.unroll("k").tile({"k": 2}), "already marked 'unroll'"),
        (lambda: FLOATS.stage("b", at="i", layout=["k"]), r"not indexed by just the loops \['k'\]"),
        (lambda: FLOATS.stage("c", at="k"), "nothing in 'k' touches it"),
        (lambda: FLOATS.tensorize("i", MAC), "the nest is 4x8, but 'mac.i8' is 4x8x8"),
        (
            lambda: FLOATS.accumulate_in_place("total").reorder("i", "k", "j").tensorize("k", MAC),
            "the nest is 8x8",
        ),
    ],
)
def test_a_refusal_says_why(step, message):
    before = list(map(str, (FLOATS, *KERNELS)))
    with pytest.raises(TegulaError, match=message):
        step()
    assert list(map(str, (FLOATS, *KERNELS))) == before


def test_tensorize_needs_the_instructions_meaning():
    def prepared(a, c):
        plain = kernel(matmul, a=f"4x8x{a}", b=f"8x8x{a}", c=f"4x8x{c}").accumulate_in_place(
            "total"
        )
        return plain.tile({"k": 8}).reorder("k.0", "i", "k.1", "j")

    assert 'instruction "mac.i8"' in str(prepared("i8", "i32").tensorize("i", MAC))
    with pytest.raises(TegulaError, match="does not compute what"):
        prepared("f32", "f32").tensorize("i", MAC)


def test_a_float_sum_may_be_vectorized_on_request():
    assert_same_meaning(FLOATS, FLOATS.vectorize("k", 3, reassociate=True))
