"""Fusion keeps a kernel's parameters within what every OpenCL device takes."""

import re

import numpy as np
import pytest
from harness import model_of, run, tegula_opt
from onnx import save

import tegula

PARAMETER_BYTES, WORD_BYTES = 1024, 8  # The least CL_DEVICE_MAX_PARAMETER_SIZE.
NAMES = [f"x{n}" for n in range(66)]


def concatenation():
    inputs = ", ".join(f"float[3] {name}" for name in NAMES)
    return f"({inputs}) => (float[n] y) {{ y = Concat<axis = 0>({', '.join(NAMES)}) }}", np.hstack


def total():
    inputs = ", ".join(f"float[n] {name}" for name in NAMES)
    return f"({inputs}) => (float[n] y) {{ y = Sum({', '.join(NAMES)}) }}", sum


@pytest.mark.full
@pytest.mark.parametrize("case", [concatenation, total])
def test_an_operator_of_many_operands_is_divided(case, tmp_path):
    text, expected = case()
    save(model_of(text), path := tmp_path / "m.onnx")
    source = tegula_opt(path, "-p", "gpu{device=generic}", "--emit", "opencl").out
    counts = [x.count(",") + 1 for x in re.findall(r"__kernel .*\s+void \w+\(([^)]*)\)", source)]
    assert WORD_BYTES * max(counts) <= PARAMETER_BYTES
    arrays = np.arange(3 * len(NAMES), dtype=np.float32).reshape(-1, 3)
    (actual,) = run(tegula.compile(path, target="gpu", device="generic"), *arrays)
    np.testing.assert_array_equal(actual, expected(arrays))
