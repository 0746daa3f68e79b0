"""References that no ONNX case reaches, against PyTorch."""

import numpy as np
import pytest

import tegula

pytestmark = pytest.mark.full


def drawn(*shapes):
    """In f64, as arrays and as PyTorch's tensors."""
    import torch

    rng = np.random.default_rng(0)
    arrays = [rng.standard_normal(shape) for shape in shapes]
    return arrays, [torch.from_numpy(array) for array in arrays]


def assert_gives(expected, name, *operands, **attributes):
    results = tegula.contracts()[name](**attributes).evaluate(operands)
    for ours, theirs in zip(results, expected, strict=True):
        np.testing.assert_allclose(ours, theirs.numpy(), 1e-10, 1e-12)


def test_flash_attention():
    import torch

    arrays, (q, k, v, mask) = drawn((2, 4, 5, 8), (2, 2, 7, 8), (2, 2, 7, 8), (1, 1, 5, 7))
    attend = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
    k, v = (x.repeat_interleave(2, 1) for x in (k, v))
    expected = attend(q, k, v, is_causal=True, attn_mask=mask, scale=0.3)
    rest = np.int64([0]), np.int64([7]), np.int64([0, 0])
    assert_gives(expected, "flash_attention", *arrays, *rest, scale=0.3, causal=True)


def test_paged_attention():
    from torch.nn.functional import scaled_dot_product_attention as attend

    arrays, (q, *pools) = drawn((1, 4, 1, 8), (3, 2, 4, 8), (3, 2, 4, 5))
    k, v = (x[[2, 0]].transpose(0, 1).flatten(1, 2)[None, :, :6] for x in pools)
    expected = attend(q, k, v, scale=0.3, enable_gqa=True)
    assert_gives(
        [expected], "paged_attention", *arrays, np.int64([[2, 0, 7]]), np.int64([6]), scale=0.3
    )


def test_topk_softmax():
    arrays, (logits,) = drawn((5, 8))
    assert_gives(logits.softmax(1).topk(3), "topk_softmax", *arrays, k=3)


def test_fused_linear_operators():
    from torch.nn import functional as f

    arrays, (x, scale, shift, w, b) = drawn((2, 3, 8), (8,), (8,), (5, 8), (5,))
    assert_gives([f.linear(f.layer_norm(x, [8], scale, shift), w, b)], "fused_linear_norm", *arrays)
    assert_gives(
        [f.gelu(f.linear(x, w, b))], "fused_linear_act", arrays[0], *arrays[3:], activation="gelu"
    )
    arrays, (x, gate, up, down) = drawn((3, 8), (5, 8), (5, 8), (4, 5))
    assert_gives(
        [f.linear(f.silu(f.linear(x, gate)) * f.linear(x, up), down)], "fused_gated_mlp", *arrays
    )


def test_fused_conv_norm_act():
    from torch.nn import functional as f

    arrays, (x, w, scale, bias, mean, variance, residual) = drawn((1, 4, 5, 5), (6, 2, 3, 3), *[(6,)] * 4, (1, 6, 3, 3))  # fmt: skip
    variance.abs_()
    y = f.batch_norm(f.conv2d(x, w, stride=2, padding=1, groups=2), mean, variance, scale, bias)
    assert_gives(
        [f.relu(y + residual)],
        "fused_conv_norm_act",
        *arrays,
        strides=(2, 2),
        pads=(1,) * 4,
        groups=2,
    )
