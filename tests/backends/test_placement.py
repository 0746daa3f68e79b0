"""Buffers that each call places by its sizes."""

import itertools
import random
import tracemalloc

import numpy as np
import pytest
from harness import parse, run

import tegula
from tegula.backends.runtime.frames import PlacedFrame
from tegula.dialects.program.module import entry_point
from tegula.driver.linking import link
from tegula.passes.task.arena_packing import height_of, packed
from tegula.passes.task.plan_memory import temporaries
from tegula.support.errors import TegulaError

EXTENTS = "n", "m", "n * m", "3 * n + 1", "(n + 15) // 16", "n * n", "max(n, m)"
COUNTING = """
!n = memref<?xi64, "n">
!k = memref<?xi64, "k">
func.func @main(%x: !n, %count: memref<i64>) -> !k {
  %kept = task.alloc : !n
  task.copy %x to %kept : !n -> !n
  task.bind_size "k" = %count : memref<i64>
  %tail = task.view %kept at "8 * n - 8 * k" : !n -> !k
  %between = task.alloc : !k
  task.copy %tail to %between : !k -> !k
  %y = task.alloc : !k
  task.copy %between to %y : !k -> !k
  return %y : !k
}"""


def random_program(rng):
    """Each buffer is live from one copy onto itself until another."""
    types = [f'memref<?x{rng.randint(1, 40)}xf32, "{rng.choice(EXTENTS)}">' for _ in range(24)]
    uses = rng.sample([*range(len(types))] * 2, 2 * len(types))
    lines = [f"%b{n} = task.alloc : {type}" for n, type in enumerate(types)]
    lines += [f"task.copy %b{n} to %b{n} : {types[n]} -> {types[n]}" for n in uses]
    body = "\n".join(lines)
    return parse(f'func.func @main(%x: memref<?x?xi8, "n, m">) {{\n{body}\nreturn\n}}')


@pytest.mark.parametrize("seed", range(4))
def test_live_buffers_are_apart_at_any_sizes_and_tight_at_the_typical_ones(seed):
    tegula.apply(module := random_program(random.Random(seed)), "plan-memory{effort=low}")
    (buffers,) = (list(own.values()) for own in temporaries(entry_point(module)).values())
    plan = link(module, entry_point(module), native=False)
    assert plan.arena_bytes <= height_of(buffers, packed(buffers, 0))
    frame = PlacedFrame(plan.slots, [], plan._placements)
    for n, m in itertools.product((0, 1, 7, 128, 300), repeat=2):
        frame.begin([np.zeros((n, m), np.int8)], {"n": n, "m": m})
        placed = [(*life[:2], frame.arrays[slot]) for slot, life in enumerate(buffers, 1)]
        for (start, end, a), (other_start, other_end, b) in itertools.combinations(placed, 2):
            assert not (start < other_end and other_start < end and np.may_share_memory(a, b))
        assert all(frame.addresses[slot] % 64 == 0 for slot in range(1, len(plan.slots)))
        frame.end()


@pytest.fixture(scope="module")
def counting():
    return tegula.compile(parse(COUNTING), passes="plan-memory")


def test_a_size_from_data_places_the_later_buffers(counting, tmp_path):
    counting.save(tmp_path / "m.tgm")
    for model in (counting, tegula.load(tmp_path / "m.tgm")):
        assert model.outputs[0].shape == ("k",)
        for n, k in ((5, 2), (5, 5), (0, 0), (9000, 8000), (3, 0)):
            assert run(model, np.arange(n), k)[0].tolist() == list(range(n - k, n))


@pytest.mark.parametrize(
    ("count", "message"),
    [
        (-1, "the size 'k' must be from 0 to .*, but the data give -1"),
        (6, r"\[k\]xi64 at byte 8 \* n - 8 \* k would lie outside \[n\]xi64 at n=5, k=6"),
        (1 << 62, "the size 'k' must be from 0 to"),
    ],
)
def test_a_wrong_size_from_data_is_an_error_at_its_binding(counting, count, message):
    with pytest.raises(TegulaError, match=f"test.mlir:7:3: error: {message}"):
        run(counting, np.arange(5), count)
    assert run(counting, np.arange(5), 1)[0].tolist() == [4]


@pytest.mark.parametrize(
    ("extents", "n", "message"),
    [
        ("n - 2, 1 + n", 1, r"cannot be negative, but \[n - 2\]x\[n \+ 1\]xf32 would be -1x2xf32"),
        ("n, n", 1 << 20, "a buffer may take 1099511627776 bytes, but .* at n=1048576"),
        ("n * n * n, n - 1048576", 1 << 20, "a buffer may take"),
    ],
)
def test_impossible_sizes_are_refused(extents, n, message):
    type = f'memref<?x?xf32, "{extents}">'
    body = f"%y = task.alloc : {type}\nreturn %y : {type}"
    module = parse(f'func.func @main(%x: memref<?x0xi8, "n">) -> {type} {{ {body} }}')
    with pytest.raises(TegulaError, match=message):
        run(tegula.compile(module, passes="plan-memory"), np.zeros((n, 0), np.int8))


def test_memory_is_reused_and_given_back():
    type = 'memref<?x1048576xi8, "n">'
    body = f"%t = task.alloc : {type}\nreturn"
    module = parse(f'func.func @main(%x: memref<?x0xi8, "n">) {{ {body} }}')
    model = tegula.compile(module, passes="plan-memory")

    def megabytes_after(*sizes):
        for n in sizes:
            run(model, np.zeros((n, 0), np.int8))
        return tracemalloc.get_traced_memory()[0] >> 20

    tracemalloc.start()
    try:
        assert megabytes_after(20, 3, 19) == 20
        assert megabytes_after(21, 22, 23) == 26, "it grows with room to spare"
        assert megabytes_after(400) == 0, "an unusual call keeps nothing"
        assert megabytes_after(400, 1) == 400, "the second is not unusual"
        assert megabytes_after(*[2] * 20) == 2
    finally:
        tracemalloc.stop()
