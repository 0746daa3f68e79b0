import numpy as np
import pytest

from fuzzing.oracle import compare, tolerance_of


@pytest.mark.parametrize("mask", [-1e4, -1e9, -np.inf])
def test_a_mask_excuses_no_other_element(mask):
    exact = np.array([0.5, -2, mask, mask], np.float32)
    near = exact * np.float32(1 + 2**-20)
    tolerances = {"y": tolerance_of(exact, [near], 2**-20)}
    compare({"y": near}, {"y": exact}, tolerances, "a rounding")
    with pytest.raises(AssertionError, match="y on a fault"):
        compare({"y": exact + np.float32([0.01, 0, 0, 0])}, {"y": exact}, tolerances, "a fault")
