"""From any kernel to GPU IR, whose interpreter finds races. The device is tiny, so that small
kernels get several work-groups, rounds, trees of sums, and buffers that do not fit."""

import random
from collections import Counter

import numpy as np
import pytest
from harness import assert_round_trips
from random_kernels import PLAIN, case, function_of, inputs
from xdsl.dialects.builtin import ModuleOp

import tegula
from tegula import kernel
from tegula.dialects.program.module import GPU_DESCRIPTION
from tegula.dialects.tile import loops_around
from tegula.support.devices.gpu import Gpu
from tegula.support.ir.records import set_record

TINY = Gpu("tiny", compute_units=1, max_threads=4, subgroup_threads=2, local_bytes=256)
PASSES = (
    "set-target{target=gpu},gpu-place,gpu-schedule,map-threads,assign-memory-spaces,hoist-scratch,"
    "place-barriers"
)


def on_gpu(k, gpu=TINY):
    """Its mapped form as text, and its GPU IR as a kernel."""
    set_record(module := ModuleOp([k.function.clone()]), GPU_DESCRIPTION, gpu)
    assert_round_trips(mapped := tegula.apply(module, PASSES))
    text, lowered = str(mapped), str(tegula.apply(mapped, "tile-to-vector"))
    assert "gpu.launch" in lowered
    return text, kernel.read(lowered)


def gpu_step(rng, k):
    name, buffer = rng.choice(k.loop_names), rng.choice("aacd")
    is_outermost = not any(map(loops_around, k.loops(name)))
    steps = [
        lambda: k.tile({name: rng.randint(2, 4)}, tail=rng.choice(["mask", "peel"])),
        lambda: k.stage(buffer, at=name, own_loops=True, copies=rng.choice([1, 2])),
        lambda: k.split_reduction(name, rng.randint(1, 4), interleave=rng.random() < 0.5),
        lambda: k.pipeline(name),
        lambda: k.bind(name, "workgroup" if is_outermost else "thread"),
        lambda: k.bind(name, "thread"),
        lambda: k.bind(name, "thread").vectorize(name, 2),
    ]
    return rng.choice(steps)()


@pytest.mark.parametrize("steps", [0, 7], ids=["generic", "by-hand"])
@pytest.mark.parametrize("seeds", [range(4), pytest.param(range(4, 24), marks=pytest.mark.full)])
def test_any_kernel_keeps_its_meaning_and_has_no_race(seeds, steps):
    seen = Counter()
    for seed in seeds:
        is_sized = seed % 4 == 3
        each = case(random.Random(seed), sized=is_sized, step=gpu_step, steps=steps)
        if steps and "bind" not in str(each.scheduled):
            continue
        mapped, lowered = on_gpu(each.scheduled)
        seen.update(
            word for word in ("gpu.barrier", 'in "private"', 'in "local"') if word in mapped
        )
        for sizes in [(0, 0), (1, 3), (8, 6)] if is_sized else [()]:
            with np.errstate(over="ignore"):
                function_of(each.text)(PLAIN, *(expected := inputs(*sizes)))
            lowered.interpret(*(arrays := inputs(*sizes)))
            assert all(map(np.array_equal, arrays, expected)), f"{seed}, {sizes}\n{each!r}"
    assert len(seen) == 3 or len(seeds) < 10


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


SMALL = Gpu(
    "small", compute_units=2, max_threads=32, subgroup_threads=4, local_bytes=1024, features="fp64"
)
REDUCTIONS = {
    "all, in two launches": (lambda x: x.sum(), "[m]x2100xf32", (1, 2100)),
    "rows": (lambda x: x.max(1), "5x77xf32", (5, 77)),
    "columns, in two launches": (lambda x: x.sum(0), "300x6xf32", (300, 6)),
    "two axes": (lambda x: x.min((1, 2)), "3x[m]x7xf32", (3, 9, 7)),
    "no terms": (lambda x: x.sum(1), "3x[m]xf32", (3, 0)),
    "softmax": (softmax, "3x72xf32", (3, 72)),
    "softmax of any length": (softmax, "3x[m]xf32", (3, 41)),
    "transposition": (lambda x: x.T + 1, "11x13xf32", (11, 13)),
}


@pytest.mark.parametrize("name", REDUCTIONS)
def test_the_generic_schedule_matches_numpy(name):
    function, declared, shape = REDUCTIONS[name]
    mapped, lowered = on_gpu(kernel.trace(function, declared), SMALL)
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    np.testing.assert_allclose(lowered.interpret(x), function(x), rtol=1e-4, atol=1e-5)
    assert ("two launches" in name) <= (mapped.count("bind workgroup") > 1)


def test_a_sum_of_negative_zeros_keeps_its_sign():
    def accumulate(x, total):
        for k in kernel.loop("k", 40):
            total[0] += x[k]

    x, total = np.full(40, -0.0, np.float32), np.float32([-0.0])
    on_gpu(kernel.trace(accumulate, x, total), SMALL)[1].interpret(x, total)
    assert np.signbit(total[0])


def test_barriers_that_a_user_wrote_are_kept_where_they_are_needed():
    def rotate(x):
        for row in kernel.loop("row", 3):
            for t in kernel.loop("t", 4):
                following = x[row, (t + 1) % 4]
                kernel.barrier("t")
                x[row, t] = following

    x = np.arange(12).reshape(3, 4)
    expected = np.roll(x, -1, 1)
    mapped, lowered = on_gpu(kernel.trace(rotate, x).bind("t", "thread").bind("row", "workgroup"))
    lowered.interpret(x)
    assert np.array_equal(x, expected)
    assert mapped.count("gpu.barrier") == 1 and 'in "local"' not in mapped


def test_a_scalar_keeps_its_value_when_a_launch_overwrites_its_source():
    def shift(x, y):
        first = x[0]
        for i in kernel.loop("i", 9):
            x[i] = x[i] - first
        for i in kernel.loop("j", 9):
            y[i] = x[8 - i] * first

    x, y = np.arange(3, 12), np.zeros(9, np.int64)
    on_gpu(kernel.trace(shift, x, y))[1].interpret(x, y)
    assert list(y) == [3 * n for n in range(8, -1, -1)]


def test_an_index_is_checked_even_if_the_grid_is_empty():
    def fill(table, at, y):
        value = table[at[0]]
        for i in kernel.loop("i", y.shape[0]):
            y[i] = value

    lowered = on_gpu(kernel.trace(fill, "4xf32", "1xi64", "[n]xf32"))[1]
    with pytest.raises(tegula.TegulaError, match="7"):
        lowered.interpret(np.ones(4, np.float32), np.int64([7]), np.empty(0, np.float32))
