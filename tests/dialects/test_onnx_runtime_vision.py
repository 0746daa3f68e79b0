"""The references of resizing and pooling over their attributes, against ONNX Runtime."""

import itertools

import numpy as np
import onnxruntime
import pytest
from harness import model_of

import tegula

pytestmark = pytest.mark.full

TRANSFORMS = "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "asymmetric", "align_corners", "tf_crop_and_resize"  # fmt: skip
FILTERS = [
    *({"mode": "nearest", "rounding": way} for way in ("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")),
    {"mode": "linear"},
    {"mode": "linear", "antialias": True},
    {"mode": "cubic"},
    {"mode": "cubic", "cubic_a": -0.5, "exclude_outside": True},
    {"mode": "cubic", "antialias": True, "exclude_outside": True},
]  # fmt: skip
THEIR_NAMES = {"rounding": "nearest_mode", "cubic_a": "cubic_coeff_a", "transform": "coordinate_transformation_mode"}  # fmt: skip


def spelled(attributes):
    def value_of(value):
        if isinstance(value, str):
            return f'"{value}"'
        return list(value) if isinstance(value, tuple) else value + 0

    return ", ".join(f"{THEIR_NAMES.get(k, k)} = {value_of(v)}" for k, v in attributes.items())


def assert_matches(contract, x, node, constants=""):
    text = f"(float{list(x.shape)} x) => (float[?, ?, ?, ?] y) {constants} {{ y = {node} }}"
    session = onnxruntime.InferenceSession(model_of(text, 22).SerializeToString())
    (expected,), (ours,) = session.run(None, {"x": x}), contract.evaluate([x])
    np.testing.assert_allclose(ours, expected, 1e-4, 1e-4, err_msg=str(contract), strict=True)


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("settings", FILTERS, ids=lambda x: "-".join(map(str, x.values())))
def test_resize(transform, settings):
    attributes = settings | {"transform": transform}
    x = np.random.default_rng(0).standard_normal((1, 1, 1, 8), np.float32)
    for size in (1, 2, 5, 13, 17):
        contract = tegula.contracts()["resize"](3, size, start=-0.25, end=0.75, **attributes)
        region = "float[8] roi = {0, 0, 0, -0.25, 1, 1, 1, 0.75}"
        constants = f"<{region}, int64[4] sizes = {{1, 1, 1, {size}}}>"
        assert_matches(contract, x, f'Resize<{spelled(attributes)}>(x, roi, "", sizes)', constants)


@pytest.mark.parametrize("ceil_mode", [False, True])
@pytest.mark.parametrize("counted", [False, True])
def test_avg_pool(ceil_mode, counted):
    x = np.random.default_rng(0).standard_normal((1, 2, 7, 8), np.float32)
    steps = [(1, 1), (2, 3)], [(1, 1), (2, 1)], [(0, 0, 0, 0), (1, 0, 0, 1), (2, 1, 2, 1)]
    for strides, dilations, pads in itertools.product(*steps):
        attributes = {"kernel_shape": (3, 2), "strides": strides, "dilations": dilations}
        attributes |= {"pads": pads, "ceil_mode": ceil_mode, "count_include_pad": counted}
        contract = tegula.contracts()["avg_pool"](**attributes)
        assert_matches(contract, x, f"AveragePool<{spelled(attributes)}>(x)")
