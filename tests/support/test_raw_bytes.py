"""The bytes of arrays that are not in row-major order."""

import numpy as np
import pytest

from tegula.support.tensors.arrays import raw_bytes


@pytest.mark.parametrize("shape", [(0, 3), (1, 1), (3, 128), (129, 5), (300, 257)])
def test_a_transposed_matrix_gives_its_rows(shape):
    matrix = np.arange(np.prod(shape), dtype=np.int32).reshape(shape).T
    assert raw_bytes(matrix).tobytes() == matrix.tobytes()
