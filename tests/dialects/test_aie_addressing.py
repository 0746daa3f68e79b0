import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from tegula import TegulaError
from tegula.dialects.aie import addressing
from tegula.dialects.aie.addressing import Dim, fitted, in_words, merged, offsets
from tegula.support.devices.npu import npu_named

TILES = npu_named("npu2").tiles
dims = st.builds(Dim, st.integers(1, 4), st.sampled_from([0, 1, 2, 4, 8, 12]))


@given(st.lists(dims, max_size=5))
def test_merging_keeps_the_offsets(pattern):
    assert np.array_equal(offsets(merged(pattern)), offsets(pattern))


@given(st.lists(dims, min_size=1, max_size=3), st.sampled_from([1, 2, 4, 8]))
def test_words_cover_the_same_bytes_as_elements(pattern, size):
    try:
        words = in_words(pattern, size)
    except TegulaError:
        assert size < 4
        return
    by_element = np.add.outer(offsets(pattern) * size, np.arange(size))
    assert np.array_equal(
        np.add.outer(offsets(words) * 4, np.arange(4)).ravel(), by_element.ravel()
    )


def test_a_long_run_is_split_under_the_wrap():
    pattern = [Dim(2, 4096), Dim(2048, 1)]
    split = fitted(pattern, 1, TILES["compute"])
    assert split == (Dim(2, 4096), Dim(4, 512), Dim(512, 1))


def test_narrow_elements_cannot_be_transposed():
    with pytest.raises(TegulaError, match="a stride of 1 bytes"):
        fitted([Dim(8, 1), Dim(8, 8)], 1, TILES["memory"])


@given(st.lists(st.tuples(st.sampled_from([1, 2, 3, 70, 300]), st.sampled_from([0, 1, 4, 300, 3 << 20])), min_size=1, max_size=4))  # fmt: skip
def test_splitting_into_tasks_keeps_every_offset(dims):
    pattern, npu = [addressing.Dim(*dim) for dim in dims], npu_named("npu1")
    assume(addressing.length(pattern) < 50_000)
    tasks = addressing.as_tasks(pattern, 4, npu)
    offsets = np.concatenate([start + addressing.offsets(task) for start, task in tasks])
    assert np.array_equal(offsets, addressing.offsets(pattern))
    for _, (outer, *inner) in tasks:
        addressing.check(inner, 4, npu.tiles["shim"])
        assert outer.size <= (npu.max_iteration if outer.stride else npu.max_repeat)


@pytest.mark.parametrize(
    "pattern",
    [[(2**40, 0), (4, 1)], [(2**20, 3 << 20), (4, 1)], [(600, 5 << 20), (600, 3 << 20), (4, 1)]],
)
def test_a_pattern_is_not_split_without_end(pattern):
    with pytest.raises(TegulaError, match="more than 262144 tasks"):
        addressing.as_tasks([Dim(*dim) for dim in pattern], 4, npu_named("npu1"))


@given(
    st.lists(
        st.builds(addressing.Dim, st.integers(1, 4), st.integers(0, 9)), min_size=1, max_size=3
    ),
    st.integers(0, 70),
    st.integers(0, 70),
)
def test_sections_of_a_repeated_pattern_have_its_offsets(pattern, begin, count):
    pieces = list(addressing.sections(pattern, begin, begin + count))
    expected = np.resize(addressing.offsets(pattern), begin + count)[begin:].tolist()
    for each in (pieces, addressing.folded(pieces)):
        assert [start + n for start, own in each for n in addressing.offsets(own)] == expected
