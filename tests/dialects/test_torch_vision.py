"""The references of the vision operators that no ONNX case reaches, against PyTorch."""

import numpy as np
import pytest

import tegula

pytestmark = pytest.mark.full

IMAGE = (2, 3, 7, 10)
STEPS = {"strides": (2, 1), "dilations": (1, 2), "pads": (1, 2, 1, 2)}
THEIR_STEPS = {"stride": (2, 1), "dilation": (1, 2), "padding": (1, 2)}
# fmt: off
CASES = [
    ("sliding_windows", {"axis": 3, "size": 4, "step": 3}, [IMAGE], lambda f, x: x.unfold(3, 4, 3).transpose(3, 4)),
    ("unfold", {"kernel_shape": (3, 2), **STEPS}, [IMAGE], lambda f, x: f.unfold(x, (3, 2), **THEIR_STEPS).reshape(2, 3, 3, 2, 4, 12)),
    ("depthwise_conv", STEPS, [IMAGE, (3, 2, 3, 2)], lambda f, x, w: f.conv2d(x, w.reshape(6, 1, 3, 2), groups=3, **THEIR_STEPS)),
    ("patch_embed", {}, [IMAGE, (5, 3, 2, 3), (5,)], lambda f, x, w, b: f.conv2d(x, w, b, (2, 3)).flatten(2).transpose(1, 2)),
    ("reduce_window", {"combiner": "add", "kernel_shape": (2, 3), "strides": (2, 2), "ceil_mode": True}, [IMAGE], lambda f, x: f.avg_pool2d(x, (2, 3), 2, ceil_mode=True, divisor_override=1)),
    ("avg_pool", {"kernel_shape": (3, 3), "strides": (2, 2), "pads": (1,) * 4, "ceil_mode": True, "count_include_pad": True}, [IMAGE], lambda f, x: f.avg_pool2d(x, 3, 2, 1, ceil_mode=True)),
    ("adaptive_avg_pool", {"size": (3, 13)}, [IMAGE], lambda f, x: f.adaptive_avg_pool2d(x, (3, 13))),
    ("adaptive_max_pool", {"size": (9, 4)}, [IMAGE], lambda f, x: f.adaptive_max_pool2d(x, (9, 4))),
    ("grid_sample", {"mode": "cubic", "padding": "border"}, [IMAGE, (2, 9, 9, 2)], lambda f, x, g: f.grid_sample(x, g, "bicubic", "border", False)),
    ("grid_sample", {"padding": "reflection", "align_corners": True}, [IMAGE, (2, 9, 9, 2)], lambda f, x, g: f.grid_sample(x, g, "bilinear", "reflection", True)),
]
# fmt: on


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_reference_matches_pytorch(case):
    import torch

    name, attributes, shapes, theirs = case
    arrays = list(map(np.random.default_rng(0).standard_normal, shapes))
    (ours,) = tegula.contracts()[name](**attributes).evaluate(arrays)
    expected = theirs(torch.nn.functional, *map(torch.from_numpy, arrays)).numpy()
    np.testing.assert_allclose(ours, expected, 1e-10, 1e-12, strict=True)


@pytest.mark.parametrize("corners", [False, True])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize(("mode", "theirs"), [("nearest", "nearest"), ("linear", "bilinear"), ("cubic", "bicubic")])  # fmt: skip
def test_every_kind_of_grid_sample_matches_pytorch(mode, theirs, padding, corners):
    import torch

    rng = np.random.default_rng(0)
    for image in (IMAGE, (2, 1, 1, 2)):
        arrays = [rng.standard_normal(image), rng.uniform(-4, 4, (2, 9, 9, 2))]
        (ours,) = tegula.contracts()["grid_sample"](mode, padding, corners).evaluate(arrays)
        tensors = map(torch.from_numpy, arrays)
        expected = torch.nn.functional.grid_sample(*tensors, theirs, padding, corners).numpy()
        np.testing.assert_allclose(ours, expected, 1e-10, 1e-12, strict=True)


def test_box_iou_of_known_boxes():
    others = np.float64([[3, 3, 1, 1], [0, 0, 2, 2], [2, 0, 4, 2], [1, 1, 1, 1]])
    (overlaps,) = tegula.contracts()["box_iou"]().evaluate([others[[1, 3]], others])
    assert overlaps.tolist() == [[1 / 7, 1, 0, 0], [0, 0, 0, 0]]
