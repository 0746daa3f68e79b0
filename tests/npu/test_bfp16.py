"""The precision `bfp16`: what it rounds, where it runs, and what it reports."""

import numpy as np
import pytest
from harness import graph_module, run, tegula_command, transformer_block

import tegula
from tegula.dialects.ccuo.operators.attention import NO_MASK, Attention
from tegula.dialects.ccuo.operators.convolution import Conv
from tegula.dialects.ccuo.operators.linear import Matmul
from tegula.support.tensors.elements import BF16, convert

RNG = np.random.default_rng(0)
WEIGHT, X = RNG.standard_normal((2, 32, 32), np.float32)
TOKENS = {"x": RNG.standard_normal((16, 256), np.float32)}


def layer():
    return graph_module(lambda x: x.graph.apply(Matmul(), x, x.graph.constant(WEIGHT)), X)


def test_eight_terms_share_an_exponent():
    """Beside 64 a step is 1, so 1.25 becomes 1 and 0.25 nothing. The ninth has its own block."""
    terms = convert(np.array([[64, 1.25, 0.25, 0, 0, 0, 0, 0, 0.25]]), BF16)
    ones = np.ones_like(terms)
    assert Matmul(bfp16=True).evaluate([terms, ones.T])[0] == 65.25
    assert Conv(bfp16=True).evaluate([terms[..., None], ones[..., None]])[0] == 65.25
    assert Matmul().evaluate([terms, ones.T])[0] == 65.75


@pytest.mark.parametrize(
    ("kind", "shapes"),
    [
        (Matmul, [(5, 20), (20, 9)]),
        (Conv, [(1, 12, 6), (4, 12, 3)]),
        (Attention, [(1, 2, 9, 16)] * 3),
    ],
)
def test_the_rounding_is_allowed_and_not_required(kind, shapes):
    operands = [convert(RNG.standard_normal(shape), BF16) for shape in shapes]
    fields = {"scale": 0.25} if kind is Attention else {}
    operands += [NO_MASK, np.array([0]), np.array([9])] if kind is Attention else []
    exact, rounding = kind(**fields), kind(**fields, bfp16=True)
    assert rounding.violation(operands, exact.evaluate(operands)) is None
    assert exact.violation(operands, rounding.evaluate(operands))


def test_only_bf16_is_rounded():
    with pytest.raises(tegula.TegulaError, match="rounds only factors of bf16"):
        graph_module(lambda x: x.graph.apply(Matmul(bfp16=True), x, x), X)


@pytest.mark.parametrize("target", ["cpu", "npu1"])
def test_other_targets_refuse_it(target):
    with pytest.raises(tegula.TegulaError, match=f"'{target}' cannot multiply in bfp16"):
        tegula.compile(layer(), target=target, precision="bfp16")


def test_the_reference_reports_each_layers_error():
    precision = tegula.Precision("bfp16", overrides={"widened": "bf16"}, samples=[TOKENS])
    report = tegula.compile(transformer_block(), target="reference", precision=precision).report
    errors = {x.name: (x.precision, x.error) for x in report.accuracy.layers}
    assert report.precision == "bfp16" and len(errors) == 5  # With attention.
    assert errors.pop("widened") == ("bf16", pytest.approx(0.0024, rel=0.2))
    assert all(x == ("bfp16", pytest.approx(0.01, rel=0.3)) for x in errors.values())


@pytest.mark.full
def test_a_saved_model_still_rounds_on_the_array(tmp_path):
    model = tegula.compile(layer(), target="npu2", precision="bfp16", force_npu=True)
    model.save(path := tmp_path / "layer.tgm")
    loaded, reference = (
        tegula.load(path),
        tegula.compile(layer(), target="reference", precision="bfp16"),
    )
    (actual,), (expected,) = run(loaded, X), run(reference, X)
    np.testing.assert_allclose(actual, expected, atol=1e-5)
    assert abs(actual - X @ WEIGHT).max() > 0.1
    assert loaded.report.precision == "bfp16"
    assert any("mac.bf16.bfp16" in x.instructions for x in loaded.report.launches)
    assert tegula_command("run", path, "--check").status == 0


@pytest.mark.full
def test_a_transformer_block_is_one_dispatch():
    options = {"target": "npu2", "precision": "bfp16", "dims": {"tokens": 128}}
    model = tegula.compile(transformer_block(), **options)
    profile = model.profile({"x": np.zeros((128, 256), np.float32)}, timing_only=True)
    assert profile.dispatches == 1
    assert {x.device for x in model.report.launches if x.operators} == {"npu2"}
