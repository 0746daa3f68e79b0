"""`skew`, `distribute`, `licm` and `pipeline`, against plain Python, interpreted and natively."""

import random
from collections import Counter

import numpy as np
import pytest
from harness import assert_round_trips
from random_kernels import PLAIN, any_step, case, function_of, inputs, long_bodies, program
from xdsl.dialects.builtin import ModuleOp

from tegula import TegulaError, kernel
from tegula.dialects.tile import BufferOp, LoadOp, loops_around, ops_in, spec_of
from tegula.passes.loop import statements

NAMES = "loop-skew", "loop-distribute", "loop-licm", "loop-pipeline"


def step(rng, k):
    """Mostly one of the four, and otherwise any other, before or after them."""
    name, other = rng.choice(k.loop_names), rng.choice(k.loop_names)
    loop = k.loops(name)[0]
    outer = rng.choice([each.label.data for each in loops_around(loop)] or [other])
    stages, order = ([rng.choice([0, 0, 1, 2]) for _ in statements(loop)] for _ in range(2))
    steps = [
        lambda: k.skew(name, by=outer, factor=rng.choice([1, 1, 2, -1])),
        lambda: k.skew(name, by=outer).reorder(name, outer),
        lambda: k.distribute(name),
        lambda: k.distribute(name),
        lambda: k.licm(name),
        lambda: k.pipeline(name, distance=rng.randint(1, 3)),
        lambda: k.pipeline(name, stages),
        lambda: k.pipeline(name, stages, order=order),
        lambda: k.stage(rng.choice("ac"), at=name).pipeline(name),
        lambda: any_step(rng, k),
        lambda: any_step(rng, k),
    ]
    return rng.choice(steps)()


def check_seeds(seeds, all_sizes):
    """Gives the number of steps of each kind that were accepted, and the refusals."""
    accepted, refusals = Counter(), []
    for seed in seeds:
        source = long_bodies if seed % 3 else program
        sized = all_sizes != [()]
        each = case(random.Random(seed), sized=sized, program=source, step=step, steps=5)
        assert not any("needs to know" in message for message in each.refusals), each
        assert_round_trips(ModuleOp([each.scheduled.function.clone()]))
        assert str(each.plain.apply(each.scheduled.schedule)) == str(each.scheduled)
        ways = each.plain.interpret, each.scheduled.interpret, each.scheduled.compile(threads=2)
        for sizes in all_sizes:
            with np.errstate(over="ignore"):
                function_of(each.text)(PLAIN, *(expected := inputs(*sizes)))
            for way in ways:
                way(*(arrays := inputs(*sizes)))
                assert all(map(np.array_equal, arrays, expected)), f"{seed} {sizes}\n{each!r}"
        accepted.update(each.name for each in each.scheduled.steps)
        refusals += each.refusals
    return accepted, refusals


@pytest.mark.parametrize("seeds", [range(16), pytest.param(range(16, 100), marks=pytest.mark.full)])
def test_random_steps_keep_the_meaning(seeds):
    accepted, refusals = check_seeds(seeds, [()])
    assert all(accepted[name] > len(seeds) // 10 for name in NAMES), accepted
    assert any("(distance" in message for message in refusals)


@pytest.mark.parametrize("seeds", [range(3), pytest.param(range(3, 20), marks=pytest.mark.full)])
def test_random_steps_are_right_at_every_size(seeds):
    accepted, _ = check_seeds(seeds, [(0, 0), (0, 3), (1, 2), (2, 1), (3, 0), (5, 9)])
    assert sum(accepted[name] for name in NAMES) >= len(seeds)


def assert_same(plain, scheduled, *shapes, dtype=np.float32):
    def results(way):
        rng = np.random.default_rng(0)
        way(*(arrays := [rng.uniform(0, 2, shape).astype(dtype) for shape in shapes]))
        return arrays

    expected = results(plain.interpret)
    for way in scheduled.interpret, scheduled:
        assert all(map(np.array_equal, results(way), expected))


def wavefront(a):
    for i in kernel.loop("i", 1, a.shape[0]):
        for j in kernel.loop("j", 1, a.shape[1] - 1):
            a[i, j] = (a[i - 1, j + 1] + a[i, j - 1]) / 2


def test_a_skewed_stencil_runs_on_threads_and_vectors():
    plain = kernel.trace(wavefront, "[m]x[n]xf32")
    for attempt in (
        lambda: plain.reorder("j", "i"),
        lambda: plain.skew("j", by="i").reorder("j", "i").vectorize("i", 4),
    ):
        with pytest.raises(TegulaError, match="reach the same element"):
            attempt()
    tiled = plain.skew("j", by="i", factor=2).tile({"i": 4, "j": 8})
    fast = tiled.skew("j.0", by="i.0").reorder("j.0", "i.0").bind("i.0").vectorize("i.1")
    assert "bind threads" in str(fast) and "vector 4" in str(fast)
    for shape in (0, 0), (1, 9), (2, 3), (13, 21), (200, 300):
        assert_same(plain, fast, shape)


def test_distribution_frees_a_statement_from_a_recurrence():
    def running(x, total, y):
        for i in kernel.loop("i", x.shape[0]):
            so_far = total[0] + x[i]
            total[0] = so_far
            y[i] = so_far / 3

    plain = kernel.trace(running, "[n]xf32", "1xf32", "[n]xf32")
    with pytest.raises(TegulaError, match="cannot vectorize"):
        plain.vectorize("i", 8)
    split = plain.distribute("i").vectorize("i.part1", 8)
    for n in 0, 1, 19:
        assert_same(plain, split, n, 1, n)


def test_a_sum_of_floats_is_split_only_if_it_may_be_reassociated():
    def twice(x, y, total):
        for i in kernel.loop("i", 9):
            total[0] += x[i]
            total[0] += y[i]

    floats, integers = (kernel.trace(twice, f"9x{t}", f"9x{t}", f"1x{t}") for t in ("f32", "i32"))
    for name, options in ("distribute", {}), ("pipeline", {"stages": [0, 1]}):
        with pytest.raises(TegulaError, match="pass reassociate=True"):
            getattr(floats, name)("i", **options)
        assert getattr(floats, name)("i", **options, reassociate=True).steps
        assert_same(integers, getattr(integers, name)("i", **options), 9, 9, 1, dtype=np.int32)


def test_a_pipeline_has_a_part_of_a_buffer_for_each_iteration_in_flight():
    plain = kernel.trace(lambda x: x * 3, "[m]x6xf32")
    ahead = plain.stage("x", at="i", copies=2).pipeline("i", distance=3).vectorize("j")
    (buffer,) = ops_in(ahead.function, BufferOp)
    assert (spec_of(buffer.result).shape, buffer.depth) == ((4, 6), 1)
    for m in range(7):
        assert_same(plain, ahead, (m, 6))
        x = np.arange(m * 6, dtype=np.float32).reshape(m, 6)
        assert np.array_equal(ahead(x), x * 3)


@pytest.mark.parametrize("distance", [1, 2, 3])
def test_a_stage_may_run_ahead_by_less_than_a_dependences_distance(distance):
    def feedback(a, b):
        for i in kernel.loop("i", 9):
            b[i] = a[i] + 1
            a[i + distance] = b[i] * 2

    plain = kernel.trace(feedback, "12xf32", "9xf32")
    with pytest.raises(TegulaError, match=f"stage 0 would overtake stage {distance}"):
        plain.pipeline("i", [0, distance])
    for stage in range(1, distance):
        assert_same(plain, plain.pipeline("i", [0, stage]), 12, 9)


def test_a_load_that_may_fail_stays_in_a_loop_that_may_not_run():
    def scale(x, s, y):
        for i in kernel.loop("i", x.shape[0]):
            y[i] = x[i] * s[0]

    fixed = kernel.trace(scale, "[n]xf32", "1xf32", "[n]xf32").licm("i")
    assert len(ops_in(fixed.loops("i")[0], LoadOp)) == 1
    assert_same(fixed.undo(), fixed, 5, 1, 5)
    empty = kernel.trace(scale, "[n]xf32", "[n]xf32", "[n]xf32")
    with pytest.raises(TegulaError, match=r"the load from %s\[0\] may be out of bounds"):
        empty.licm("i")
    assert_same(empty, empty.licm(), 0, 0, 0)


def test_no_step_divides_by_a_size_of_zero():
    plain = kernel.read("""
    func.func @f(%x: memref<?xf32, "n">, %y: memref<?xf32, "n">) {
      tile.for %o to 2 {
        tile.for %i to "n" where (%i + 7) floordiv "n" < 3 {
          %wrapped = tile.apply [(%o + 5) mod "n"]
          %v = tile.load %x[%wrapped] : memref<?xf32, "n">
          tile.store %v, %y[%i] : memref<?xf32, "n">
          tile.store add %v, %y[%i] : memref<?xf32, "n">
        }
      }
      return
    }""")
    for scheduled in plain.licm(), plain.pipeline("i", [0, 1]), plain.skew("i", by="o"):
        for n in 0, 1, 4:
            assert_same(plain, scheduled, n, n)


def test_a_kernel_shows_its_ir_and_its_schedule_in_a_notebook():
    plain = kernel.trace(wavefront, "9x9xf32")
    assert "tile.for" in plain._repr_html_() and "tile.schedule" not in plain._repr_html_()
    page = plain.skew("j", by="i")._repr_html_()
    assert "tile.step" in page and "skew" in page and "memref<" not in page
