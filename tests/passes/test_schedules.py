"""Schedules keep a kernel's meaning, or are refused."""

import random
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pytest
from harness import assert_round_trips
from hypothesis import given, settings
from random_kernels import PLAIN, TRACED, case, function_of, inputs, schedules
from xdsl.dialects.builtin import ModuleOp

from tegula import TegulaError, kernel
from tegula.passes import register
from tegula.support.ir.ir_types import spec_of


def assert_agrees(case):
    with np.errstate(over="ignore"):
        function_of(case.text)(PLAIN, *(expected := inputs()))
    assert_round_trips(ModuleOp([case.scheduled.function.clone()]))
    for way in (case.plain.interpret, case.scheduled.interpret, case.scheduled.compile(threads=2)):
        way(*(arrays := inputs()))
        assert all(map(np.array_equal, arrays, expected)), f"{way}\n{case!r}\n{case.scheduled}"
    assert str(case.plain.apply(case.scheduled.schedule)) == str(case.scheduled)


@pytest.mark.parametrize("examples", [60, pytest.param(600, marks=pytest.mark.full)])
def test_any_accepted_schedule_of_any_kernel_keeps_its_meaning(examples):
    accepted, refused = Counter(), []

    @settings(max_examples=examples)
    @given(schedules())
    def check(case):
        assert_agrees(case)
        accepted.update(step.name for step in case.scheduled.steps)
        refused.extend(message for message in case.refusals if "(distance" in message)

    check()
    assert len(accepted) >= 10 and accepted.total() > 2 * examples
    assert len(refused) > examples // 5


@pytest.mark.parametrize("seeds", [range(2), pytest.param(range(2, 16), marks=pytest.mark.full)])
def test_a_schedule_of_a_symbolic_kernel_is_right_at_every_size(seeds):
    accepted = 0
    for each in (case(random.Random(seed), sized=True) for seed in seeds):
        assert not any("needs to know" in message for message in each.refusals), each
        assert_round_trips(ModuleOp([each.scheduled.function.clone()]))
        accepted, native = accepted + len(each.scheduled.steps), each.scheduled.compile(threads=2)
        for sizes in (0, 0), (0, 3), (1, 1), (4, 0), (8, 6), (5, 9):
            with np.errstate(over="ignore"):
                function_of(each.text)(PLAIN, *(expected := inputs(*sizes)))
            for way in each.scheduled.interpret, native:
                way(*(arrays := inputs(*sizes)))
                assert all(map(np.array_equal, arrays, expected)), f"{sizes}\n{each!r}"
    assert accepted > 2 * len(seeds)


def test_neighbouring_loops_merge_only_where_that_keeps_the_meaning():
    rng, outcomes = random.Random(0), Counter()
    for _ in range(40):
        stored, read = (rng.choice(["i", "i", "i + 1", "8 - i", "i // 2"]) for _ in "sr")
        text = f"""def f(lib, a, g, c, d):
  t = lib.buffer("t", (10,), "int32")
  t[...] = 0 if {rng.random() < 0.5} else a[0, :10]
  for i in lib.loop("p", 9): t[{stored}] = c[i, 0] + a[i, 1]
  for i in lib.loop("i", 9): c[{rng.choice(["i", "i + 1"])}, 0] = t[{read}]"""
        f = function_of(text)
        plain = kernel.trace(lambda a, g, c, d, f=f: f(TRACED, a, g, c, d), *inputs())
        try:
            merged = plain.merge("p", into="i")
        except TegulaError as refusal:
            outcomes["distance" in refusal.message] += 1
            continue
        f(PLAIN, *(expected := inputs()))
        merged.interpret(*(arrays := inputs()))
        assert all(map(np.array_equal, arrays, expected)), text
        outcomes["merged"] += 1
    assert outcomes.keys() == {"merged", True} and min(outcomes.values()) > 5


def results(k, run):
    rng = np.random.default_rng(0)
    specs = [spec_of(argument) for argument in k.function.args]
    run(*(arrays := [rng.integers(0, 9, x.shape).astype(x.element.dtype) for x in specs]))
    return arrays[-1]


def assert_same_meaning(plain, scheduled):
    expected = results(plain, plain.interpret)
    for run in (scheduled.interpret, scheduled):
        assert np.array_equal(results(scheduled, run), expected), str(scheduled)


@pytest.mark.parametrize(("width", "is_bound"), [(32, False), (8, False), (32, True)])
def test_an_unrolled_loop_along_rows_transposes_with_any_vector_loop(width, is_bound):
    plain = kernel.trace(lambda x: x.T + 1, "32x8xi32")
    rows, columns = plain.loop_names
    scheduled = plain.tile({rows: 4}).unroll(f"{rows}.1")
    scheduled = scheduled.bind(columns) if is_bound else scheduled
    assert_same_meaning(plain, scheduled.vectorize(columns, width))


def product(a="4x8xf32", b="8x8xf32", element="f32"):
    return kernel.trace(lambda a, b: a.astype(element) @ b.astype(element), a, b)


def shifted(di, dj):
    def recurrence(c):
        for i, j in kernel.grid(i=7, j=21):
            c[i + 1 + di, j + 9 + dj] = c[i + 1, j + 9] + 1

    return kernel.trace(recurrence, "10x40xi32")


def blur(x):
    across = (x[:, :-2] + x[:, 1:-1] + x[:, 2:]).copy("across")
    return across[:-2] + across[1:-1] + across[2:]


def histogram(x, counts):
    for i in kernel.loop("i", 20):
        counts[x[i]] += 1


def overwritten(x, y):
    t = (x * 2).copy("t")
    x[...] = 0
    y[...] = t


def running(x, y):
    t = kernel.buffer("t", 20, "i32")
    total = kernel.buffer("total", (), "i32", 0)
    for n in kernel.loop("n", 20):
        total += x[n]
        t[n] = total
    y[...] = t


FLOATS, BLUR = product(), kernel.trace(blur, "23x37xf32")
PAIR = "20xi32", "20xi32"


@pytest.mark.parametrize("tail", ["mask", "peel", "pad"])
def test_a_packed_register_blocked_gemm_with_each_tail(tail):
    plain = product("13x9xf32", "9x21xf32")
    fast = plain.tile({"i": 4, "j": 8}, tail=tail).reorder("k", "i.1", "j.1")
    assert any(op.conditions for op in fast.loops("i.1") + fast.loops("j.1")) == (tail == "mask")
    fast = fast.stage("b.padded" if tail == "pad" else "b", at="j.0", layout=["k", "j.1"])
    assert_same_meaning(plain, fast.vectorize("j.1").unroll("i.1"))


def test_one_copy_serves_the_loops_that_peeling_made():
    plain = product("13x9xf32", "9x21xf32")
    packed = plain.tile({"j": 8}, tail="peel").stage("b", layout=["j.0", "k", "j.1"])
    assert str(packed).count("tile.load %b[") == 1
    assert_same_meaning(plain, packed)


def test_a_padded_sum_adds_nothing_for_the_padding():
    plain = kernel.trace(lambda x: (x + 1).sum(1), "3x21xi32")
    assert_same_meaning(plain, plain.tile({"j": 8}, tail="pad").vectorize("j.1"))


def test_fusing_shrinks_the_buffer_to_a_tile_and_its_halo():
    fused = BLUR.tile({"i": 4, "j": 16}).fuse("across", at="j.0")
    assert "%across = tile.buffer : memref<6x16xf32>" in str(fused)
    assert_same_meaning(BLUR, fused.vectorize("j.1").vectorize("across.j").bind("i.0"))


def test_a_stencils_reads_are_staged_as_one_box():
    staged = BLUR.tile({"across.j": 8}).stage("x", at="across.j.0")
    assert "%x.local = tile.buffer : memref<1x10xf32>" in str(staged)
    assert_same_meaning(BLUR, staged)


def test_work_on_a_staged_operand_is_done_once():
    plain = kernel.trace(lambda x, y: x[:, None] * (y * 3 + 1), "5xi32", "7xi32")
    once = plain.stage("y").precompute("y.local")
    assert "arith.addi" not in str(once).partition("tile.for %i")[2]
    assert_same_meaning(plain, once)


def test_a_block_that_is_overwritten_is_not_copied_in():
    plain = FLOATS.accumulate_in_place("total")
    assert str(plain.stage("out", at="i")).count("tile.load %out[") == 0
    assert str(plain.stage("out", at="k")).count("tile.load %out[") == 1


@pytest.mark.parametrize(
    ("plain", "step"),
    [
        (shifted(0, 8), lambda k: k.vectorize("j", 8)),
        (shifted(0, -1), lambda k: k.vectorize("j", 8)),
        (shifted(1, 1), lambda k: k.tile({"i": 2, "j": 4})),
        (shifted(1, -1), lambda k: k.bind("j")),
        (FLOATS, lambda k: k.vectorize("k", 3, reassociate=True)),
        (FLOATS, lambda k: k.tile({"i": 3, "j": 3, "k": 3})),
        (FLOATS, lambda k: k.vectorize("j", 4).unroll_and_jam("i", 3)),
    ],
)
def test_a_dependence_that_a_step_keeps_is_no_obstacle(plain, step):
    assert_same_meaning(plain, step(plain))


@pytest.mark.parametrize(
    ("plain", "step", "message"),
    [
        (shifted(0, 3), lambda k: k.vectorize("j", 4), r"test_schedules.py:\d+:\d+: error: cannot vectorize 'j': the store to %c\[i \+ 1, j \+ 12\] and then the load from %c\[i \+ 1, j \+ 9\] reach the same element \(distance 3 in 'j'\), within a vector of 4"),
        (shifted(1, -2), lambda k: k.reorder("j", "i"), r"\(distance 1 in 'i', -2 in 'j'\), and their order would change"),
        (shifted(1, -1), lambda k: k.unroll_and_jam("i", 2), r"cannot jam 'i': .*\(distance 1 in 'i.1', -1 in 'j'\)"),
        (shifted(1, 0), lambda k: k.bind("i"), "cannot bind 'i'"),
        (shifted(1, 1), lambda k: k.bind("j").reorder("j", "i"), "it is bound, and then"),
        (kernel.trace(histogram, *PAIR), lambda k: k.vectorize("i"), "and a later one may reach the same element"),
        (kernel.trace(overwritten, *PAIR), lambda k: k.fuse("t", at="i"), r"the load from %x\[t.i\] would move past the store to %x\[i\]"),
        (kernel.trace(running, *PAIR), lambda k: k.fuse("t", at="i"), r"its loops also have the store to %total"),
        (BLUR, lambda k: k.tile({"across.i": 2}).fuse("across", at="i"), "fuse before you tile the producer"),
        (BLUR, lambda k: k.fuse("x", at="i"), "%x is an argument"),
        (BLUR, lambda k: k.vectorize("j").stage("across", at="j"), "cannot stage inside 'j'"),
        (BLUR, lambda k: k.tile({"i": 2, "across.j": 2}), "not in one nest"),
        (BLUR, lambda k: k.widen("across", "i64"), "i64 is not a wider kind of f32"),
        (BLUR, lambda k: k.precompute("across"), "do not all go through one op"),
        (FLOATS, lambda k: k.vectorize("k"), "pass reassociate=True"),
        (FLOATS, lambda k: k.tile({"k": 2}).reorder("k.1", "k.0"), "pass reassociate=True"),
        (FLOATS, lambda k: k.tile({"i": True}), "needs 'sizes' to be"),
        (FLOATS, lambda k: k.reorder("i", "j", "i"), "named twice"),
        (FLOATS, lambda k: k.tile({"kk": 2}), "unknown loop 'kk'; did you mean 'k'"),
        (FLOATS, lambda k: k.tile({"k": 2}).unroll("k"), "'k' has been split into k.0, k.1"),
        (FLOATS, lambda k: k.tile({"k": 0}), "sizes must be positive"),
        (FLOATS, lambda k: k.tile({"k": 10**30}), "a tile may have 1099511627776 iterations"),
        (FLOATS, lambda k: k.stage("b", at="i", copies=2**64), f"cannot stage in {2**64} copies"),
        (FLOATS, lambda k: k.tile({"k": 2.5}), r"needs 'sizes' to be a list in which each item is an integer"),
        (FLOATS, lambda k: k.tile({"k": 3}, tail="peal"), "did you mean 'peel'"),
        (FLOATS, lambda k: k.unroll("k").tile({"k": 2}), "already marked 'unroll'"),
        (FLOATS, lambda k: k.stage("b", at="i", layout=["k"]), r"not indexed by just the loops \['k'\]"),
        (FLOATS, lambda k: k.stage("out", at="k"), "nothing in 'k' touches it"),
        (FLOATS, lambda k: k.stage(7), "there is no argument 7"),
        (FLOATS, lambda k: k.prefetch("a", "j"), "advances evenly"),
        (FLOATS, lambda k: k.tensorize("i", "mac.i8"), "the nest is 4x8, but 'mac.i8' is NxNxN"),
        (FLOATS, lambda k: k.tile({"k": 2}).reorder("k.0", "j", "k.1").tensorize("j", "dot.i16"), "does not compute what"),
        (product("4x8xi16", "8x8xi16", "i32"), lambda k: k.tile({"k": 2}).reorder("k.0", "j", "k.1").tensorize("j", "dot.i16"), r"%b\[k.0 \* 2 \+ k.1, j\] needs a stride of 2 in 'j'"),
        (FLOATS, lambda k: k.undo(), "cannot undo 1 of 0 steps"),
    ],
)  # fmt: skip
def test_a_refusal_says_why_and_changes_nothing(plain, step, message):
    before = str(plain)
    with pytest.raises(TegulaError, match=message):
        step(plain)
    assert str(plain) == before


def test_steps_can_be_undone_stored_and_replayed(tmp_path):
    tiled = BLUR.tile({"i": 4, "j": 16}, tail="peel")
    fast = tiled.fuse("across", at="j.0").vectorize("j.1")
    assert str(fast.undo(2)) == str(tiled) and str(fast.undo(3)) == str(BLUR)
    (tmp_path / "all.mlir").write_text(str(BLUR) + fast.schedule + FLOATS.unroll("k").schedule)
    assert str(kernel.read(tmp_path / "all.mlir").apply(tmp_path / "all.mlir")) == str(fast)
    with pytest.raises(TegulaError, match=r"<schedule>:2:3: error: unknown loop 'k'"):
        BLUR.apply(FLOATS.unroll("k").schedule)


def test_a_user_writes_a_primitive_on_the_dependence_queries():
    @dataclass(frozen=True)
    class Reverse(kernel.Primitive):
        name = "reverse"
        loop: str

        def rewrite(self, k):
            for dependence in k.dependences(self.loop):
                raise TegulaError(f"cannot reverse '{self.loop}': {dependence}")
            for loop in k.loops(self.loop):
                kernel.reindex(loop, lambda i, last=loop.trips - 1: last - i)

    plain = shifted(1, -2)
    backwards = plain.apply(Reverse("j"))
    assert "-%j" in str(backwards)
    assert_same_meaning(plain, backwards)
    with pytest.raises(TegulaError, match=r"cannot reverse 'i'.*distance 1"):
        plain.apply(Reverse("i"))
    (dependence,) = plain.dependences({"i": "<", "j": "*"})
    assert dependence.distance == {"i": 1, "j": -2} and not dependence.is_reduction
    register(Reverse)
    assert str(plain.apply(backwards.schedule)) == str(backwards)


def test_reorder_leaves_a_loop_that_it_is_not_given_at_its_depth():
    a, b = np.random.default_rng(0).integers(-9, 9, (2, 5, 5), np.int32)
    plain = kernel.trace(lambda a, b: a @ b, a, b)
    swapped = plain.reorder("k", "i")
    (update,) = swapped.loops("k")
    assert [op.label.data for op in update.walk() if op.name == "tile.for"] == ["k", "j", "i"]
    assert np.array_equal(swapped(a, b), a @ b)


def test_precompute_tells_ops_apart_by_their_attributes():
    def both(first, second):
        def function(a):
            t = (a > 0).copy("t")
            return np.where(first(t, np.True_), 10, 0) + np.where(second(t, np.True_), 1, 0)

        return kernel.trace(function, a)

    a = np.int32([1, -1])
    assert both(np.not_equal, np.not_equal).precompute("t")(a).tolist() == [0, 11]
    with pytest.raises(TegulaError, match="do not all go through one op"):
        both(np.equal, np.not_equal).precompute("t")


def test_precompute_ends_on_a_recurrence():
    def powers(y):
        t = kernel.buffer("t", 5, "i32", fill=1)
        for i in kernel.loop("i", 4):
            t[i + 1] = t[i] * 2
        y[...] = t * 2

    kernel.trace(powers, "5xi32").precompute("t")(y := np.zeros(5, np.int32))
    assert y.tolist() == [2, 4, 8, 16, 32]


def test_fuse_with_a_buffer_of_its_name_in_the_producer():
    staged = kernel.trace(lambda b: b + 1, "9x9xf32").stage("b").stage("b", at="i")
    with pytest.raises(TegulaError, match=r"cannot fuse %b\.local: it must be written before"):
        staged.fuse("b.local", at="i")


def test_tensorize_refuses_a_long_body_at_once():
    def doubling(a, b, c):
        for j, k in kernel.grid(j=8, k=4):
            x = a[k].astype("i32") * b[j, k]
            for _ in range(60):
                x = x + x
            c[j] += x

    with pytest.raises(TegulaError, match=r"does not compute what 'dot\.i8' does"):
        kernel.trace(doubling, "4xi8", "8x4xi8", "8xi32").tensorize("j", "dot.i8")
