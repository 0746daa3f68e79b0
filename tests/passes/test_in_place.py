import numpy as np
import pytest
from harness import graph_module, parse, run

import tegula
from tegula.dialects.task import LaunchOp
from tegula.support.ir.rewriting import ops_in

STEP = """
!cache = tensor<2x2x50x19xf32>
!new = tensor<2x2x2x19xf32>
!n = tensor<2xi64>
func.func @main(%k: !cache, %v: !cache, %a: !new, %b: !new, %n: !n)
    -> (!cache {tegula.updates = 0}, !cache {tegula.updates = 1}, !n {tegula.updates = 4}) {
  %k2, %v2, %n2 = ccuo.kv_cache_append %k, %v, %a, %b, %n
      : (!cache, !cache, !new, !new, !n) -> (!cache, !cache, !n)
  return %k2, %v2, %n2 : !cache, !cache, !n
}"""


@pytest.fixture(scope="module")
def step(tmp_path_factory):
    tegula.compile(parse(STEP)).save(path := tmp_path_factory.mktemp("step") / "step.tgm")
    return tegula.load(path)


def arrays():
    rng = np.random.default_rng(0)
    return [*(rng.random((2, 2, n, 19), np.float32) for n in (50, 50, 2, 2)), np.array([3, 7])]


def assert_appends(model, inputs):
    expected = run(tegula.compile(parse(STEP), target="reference"), *inputs)
    np.testing.assert_equal(outputs := run(model, *inputs), expected)
    return [x is y for x, y in zip(outputs, [*inputs[:2], inputs[4]], strict=True)]


def test_an_updated_input_is_the_output(step):
    assert assert_appends(step, arrays()) == [True, True, True]
    assert "copy" not in {launch.kernel for launch in step.report.launches}
    assert step.report.arena_bytes < 1024


def test_one_that_is_read_only_or_shared_is_left_alone(step):
    k, _, a, b, n = arrays()
    n.setflags(write=False)
    assert assert_appends(step, [k, k, a, b, n]) == [False, False, False]
    np.testing.assert_equal([k, n], arrays()[::4])


@pytest.mark.parametrize(
    ("attribute", "message"),
    [
        ("2", "position of an argument of its type"),
        ('"k"', "position"),
        ("0", "two results update"),
    ],
)
def test_a_wrong_update_is_refused(attribute, message):
    with pytest.raises(tegula.TegulaError, match=message):
        parse(STEP.replace("updates = 1", f"updates = {attribute}"))


def test_a_gemm_writes_over_its_residual():
    rng = np.random.default_rng(0)
    weight, x = rng.standard_normal((150, 150)), rng.standard_normal((37, 150), np.float32)
    module = graph_module(lambda x: x.op("softmax", axis=1) + x @ weight, x)
    (expected,) = run(tegula.compile(module, target="reference"), x)
    tegula.apply(module, "cpu")
    assert ops_in(module, LaunchOp)[-1].overlapping()
    np.testing.assert_allclose(run(tegula.compile(module), x)[0], expected, atol=1e-4)
