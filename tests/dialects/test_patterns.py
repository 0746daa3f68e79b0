import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tegula import TegulaError
from tegula.dialects.aie.patterns import Dim, fitted, in_words, merged, offsets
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
