"""A feed-forward block as one kernel on the simulator, against its products apart."""

import numpy as np
import pytest
from harness import graph_module, run

import tegula

WIDTH, HIDDEN = 24, 128


def block(x, *, gated=False, normed=False):
    rng = np.random.default_rng(0)

    def weight(*shape):
        return x.graph.constant(rng.normal(0, shape[0] ** -0.5, shape).astype("f4"))

    def linear(a, outputs):
        return a @ weight(a.shape[-1], outputs) + weight(outputs)

    rows = x.op("rmsnorm", weight(WIDTH) + 1, axis=len(x.shape) - 1) if normed else x
    hidden = linear(rows, HIDDEN).op("silu" if gated else "relu")
    return linear(hidden * linear(rows, HIDDEN) if gated else hidden, WIDTH) + x


@pytest.mark.full
@pytest.mark.parametrize(
    ("shape", "options", "target", "precision"),
    [
        ((197, WIDTH), {}, "npu1", "bf16"),
        ((2, 130, WIDTH), {"normed": True}, "npu1", "bf16"),
        ((500, WIDTH), {"gated": True}, "npu2", "bfp16"),
    ],
)
def test_the_hidden_values_stay_in_the_cores(shape, options, target, precision):
    x = np.random.default_rng(1).standard_normal(shape, np.float32)

    def compiled(**how):
        return tegula.compile(
            graph_module(lambda x: block(x, **options), x), precision=precision, **how
        )

    model = compiled(target=target, force_npu=True)
    profile = model.profile({model.inputs[0].name: x}, strict=True)
    (timing,) = (each for each in profile.timings if "matmul" in each.launch.operators)
    assert timing.simulated
    (y,), (expected,) = profile.outputs.values(), run(compiled(target="reference"), x)
    # Both round alike, but a hidden value may fall to the other side of a tie.
    np.testing.assert_allclose(y, expected, atol=0.02)
    assert np.abs(y - expected).mean() < 1e-4
