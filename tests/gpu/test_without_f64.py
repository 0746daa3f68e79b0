"""Many GPUs have no f64, and a model in f32 must not need it."""

import numpy as np
import pytest
from harness import model_of, run

import tegula

FUNCTIONS = """(float[n] x, float[n] y) => (float[n] s, float[n] c, float[n] p, float[n] m) {
    s = Sin(x)  c = Cos(x)  p = Pow(x, y)  m = Mod<fmod = 1>(x, y) }"""
EDGES = [0, -0.0, 0.3, 1, -1, 2, -3, 7.5, 1e4, 3e7, 1e30, np.inf, -np.inf, np.nan]


@pytest.mark.full
def test_functions_that_otherwise_go_through_f64_stay_on_the_device():
    model = tegula.compile(model_of(FUNCTIONS), target="gpu", device="generic")
    assert {launch.device for launch in model.report.launches} == {"gpu"}
    x, y = (each.ravel() for each in np.meshgrid(*[np.array(EDGES, np.float32)] * 2))
    with np.errstate(all="ignore"):
        expected = np.sin(x), np.cos(x), np.power(x, y), np.fmod(x, y)
    # OpenCL allows `pow` 16 units in the last place.
    np.testing.assert_allclose(run(model, x, y), expected, rtol=16 * np.finfo(np.float32).eps)
