import random
import subprocess
import sys
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tegula import TegulaError, pack_buffers
from tegula.passes.task.arena_packing import height_of, largest_live_total, packed

lifetimes = st.tuples(st.integers(-3, 9), st.integers(0, 5), st.integers(0, 50))


def assert_apart(buffers, offsets):
    assert all(type(offset) is int and offset >= 0 for offset in offsets)
    for (a, at), (b, bt) in combinations(zip(buffers, offsets, strict=True), 2):
        if max(a[0], b[0]) < min(a[1], b[1]):
            assert max(at, bt) >= min(at + a[2], bt + b[2])


@given(st.lists(lifetimes.map(lambda b: (b[0], b[0] + b[1], 8 * b[2])), max_size=20))
def test_buffers_that_are_live_together_do_not_overlap(buffers):
    greedy, searched = pack_buffers(buffers), packed(buffers, work=200)
    assert_apart(buffers, greedy)
    assert_apart(buffers, searched)
    assert not any(offset % 8 for offset in greedy + searched)
    assert height_of(buffers, searched) <= height_of(buffers, greedy)


def test_a_chain_needs_two_buffers():
    assert pack_buffers((step, step + 2, 10) for step in range(5)) == [0, 10, 0, 10, 0]
    assert max(pack_buffers(np.array([(step, step + 2, 10) for step in range(3000)]))) == 10


def shredded(rng, pieces):
    """The pieces of a full arena, cut up at random."""
    buffers = [(0, 1000, 1000)]
    while len(buffers) < pieces:
        buffers.sort(key=lambda b: (b[1] - b[0]) * b[2])
        start, end, size = buffers.pop()
        at, part = rng.randrange(start, end), rng.randrange(size)
        in_time, in_space = [(start, at, size), (at, end, size)], [(start, end, part), (start, end, size - part)]  # fmt: skip
        buffers += rng.choice([in_time, in_space])
    return rng.sample(buffers, len(buffers))


@pytest.mark.parametrize("seed", range(3))
def test_high_effort_finds_a_perfect_fit_that_low_effort_misses(seed):
    buffers = shredded(random.Random(seed), 50)
    offsets = pack_buffers(buffers, effort="high")
    assert_apart(buffers, offsets)
    assert height_of(buffers, pack_buffers(buffers)) > 1000
    assert height_of(buffers, offsets) == largest_live_total(buffers) == 1000
    assert pack_buffers(buffers, effort="high") == offsets


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([None], "buffers must be a list of"),
        ([[(0, 1, 1), (0, 1)]], r"buffer 1 must be three whole numbers, .* but is \(0, 1\)"),
        ([[7]], "must be three whole numbers"),
        ([[(0, 1, 2.5)]], "must be three whole numbers"),
        ([[(3, 1, 2)]], "must not end before it starts"),
        ([[(0, 1, -2)]], "must have a size of 0 or more"),
        ([[(0, 1, 2**70)]], "the sum of their sizes, must be within"),
        ([[], "hihg"], "unknown effort 'hihg'; did you mean 'high'"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(TegulaError, match=message):
        pack_buffers(*arguments)


def test_it_needs_no_xdsl():
    code = "import sys, tegula; tegula.pack_buffers([(0, 1, 1)]); sys.exit('xdsl' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
