from itertools import combinations

from hypothesis import given
from hypothesis import strategies as st

from tegula.passes.task.packing import pack_buffers

lifetimes = st.tuples(st.integers(0, 9), st.integers(1, 5), st.integers(1, 50))


@given(st.lists(lifetimes.map(lambda b: (b[0], b[0] + b[1], b[2])), max_size=20))
def test_buffers_that_are_live_together_do_not_overlap(buffers):
    placed = zip(buffers, pack_buffers(buffers), strict=True)
    for ((start, end, size), at), ((start2, end2, size2), at2) in combinations(placed, 2):
        assert end <= start2 or end2 <= start or at + size <= at2 or at2 + size2 <= at


def test_a_chain_needs_two_buffers():
    assert pack_buffers([(step, step + 2, 10) for step in range(5)]) == [0, 10, 0, 10, 0]
