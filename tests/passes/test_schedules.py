"""Schedules keep a kernel's meaning, or are refused."""

import numpy as np
import pytest
from harness import assert_round_trips, run_natively, spec
from hypothesis import given, settings
from hypothesis import strategies as st
from xdsl.dialects.builtin import ModuleOp

from tegula import TegulaError
from tegula.backends.npu.gemm import meaning_of
from tegula.dialects.tile.dsl import Accumulator, Scalar, grid, loop, trace
from tegula.dialects.tile.interpreter import interpret
from tegula.dialects.tile.ops import ForOp
from tegula.passes.loop.schedule import Kernel
from tegula.support.devices.npu import npu_named
from tegula.support.ir_types import spec_of
from tegula.support.rewriting import ops_in


def kernel(body, **types):
    return Kernel(trace(body.__name__, body, [(name, spec(type)) for name, type in types.items()]))


def matmul(a, b, c):
    for i, j in grid("ij", c.shape):
        total = Accumulator("total", "add", c.spec.element)
        for k in loop("k", a.shape[1]):
            total.update(a[i, k].to(c.spec.element) * b[k, j].to(c.spec.element))
        c[i, j] = total.value


def centre(a, b, c):
    for i in loop("i", 7):
        peak = Accumulator("peak", "max", a.spec.element)
        for j in loop("j", 11):
            peak.update(a[i, j])
        shift = peak.value
        for j in loop("j", 11):
            c[i, j] = a[i, j] - shift + Scalar.of_index(i * 3 + j).to(a.spec.element) * b[j, 0]


def running_sum(a, b, c):
    for i, j in grid("ij", (7, 10)):
        c[i, j + 1] = c[i, j] + a[i, j]


def skewed(a, b, c):
    for i, j in grid("ij", (6, 10)):
        c[i + 1, j] = c[i, j + 1] + b[j, i]


def overlapping(a, b, c):
    for i, j in grid("ij", (5, 6)):
        c.update((0, i + j), "add", a[i, j])
        c[1, i + j] = a[j, i]


def folded(a, b, c):
    for i, j in grid("ij", (7, 11)):
        position = j * 7 + i
        c[position // 11, position % 11] = a[6 - i, j] * 2


SHAPES = {"a": "7x11xi32", "b": "11x11xi32", "c": "7x11xi32"}
KERNELS = [
    kernel(body, **SHAPES) for body in (matmul, centre, running_sum, skewed, overlapping, folded)
]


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


def random_step(data, current):
    names = list(dict.fromkeys(op.label.data for op in ops_in(current.function, ForOp)))
    name, other = (data.draw(st.sampled_from(names)) for _ in range(2))
    size = data.draw(st.integers(1, 5))
    steps = [
        lambda: current.tile({name: size}),
        lambda: current.reorder(*data.draw(st.permutations(names))),
        lambda: current.reorder(name, other),
        lambda: current.peel(name, at=other),
        lambda: current.stage(size % 3, at=name if size > 1 else None),
        lambda: current.vectorize(name, size + 1),
        lambda: current.unroll(name, size),
        lambda: current.bind(name, "threads"),
        lambda: current.accumulate_in_place("total"),
    ]
    return data.draw(st.sampled_from(steps[:5] + steps))()


@settings(max_examples=250)
@given(st.sampled_from(KERNELS), st.data())
def test_any_accepted_schedule_keeps_the_meaning(plain, data):
    scheduled = plain
    for _ in range(8):
        before = str(scheduled)
        try:
            scheduled = random_step(data, scheduled)
        except TegulaError:
            assert str(scheduled) == before
    assert_same_meaning(plain, scheduled)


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
    with pytest.raises(TegulaError, match=message):
        step()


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
