"""With no precision given, only what runs on the array is rounded."""

import json

import numpy as np
import onnx
import pytest
from harness import graph_module, model_of, parse, run, tegula_command

import tegula
from tegula import Precision
from tegula.dialects.ccuo.operators.attention import Attention
from tegula.dialects.ccuo.ops import OperatorOp
from tegula.driver import loading
from tegula.passes.graph import layers
from tegula.support.corrections.printer import to_text
from tegula.support.ir.rewriting import ops_in
from tegula.support.tensors.elements import BF16


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def rounded(x):
    return x.astype(BF16.dtype).astype(np.float32)


def products(module, precision=None, *, forced=False):
    """Where each product is once it is placed, and the type of its first factor."""
    target = f"npu2{{precision={precision}}}" if precision else "npu2"
    passes = tegula.pipeline(("force-npu," if forced else "") + target)
    tegula.apply(module, passes.stop(after="npu-place"))
    return placement(module)


def placement(module):
    found = (x for x in ops_in(module, OperatorOp) if x.CONTRACT.name in ("matmul", "attention"))
    return [f"{'npu' if 'tegula.device' in x.attributes else 'host'} {x.operand_specs[0].element}" for x in found]  # fmt: skip


LARGE, SMALL = normal(512, 512), normal(512, 2)


def large_and_small(x, y):
    return x @ LARGE, y @ SMALL


@pytest.mark.parametrize(("precision", "host"), [(None, "f32"), ("auto", "f32"), ("bf16", "bf16")])
def test_a_layer_on_the_host_is_rounded_only_if_that_is_asked_for(precision, host):
    module = graph_module(large_and_small, "256x512xf32", "1x512xf32")
    assert products(module, precision) == ["npu bf16", f"host {host}"]


def test_what_stays_on_the_host_is_exact_and_is_reported_so(monkeypatch):
    monkeypatch.setattr(layers, "LEAST_TABLE", 10)

    def write(ids):
        rows = ids.graph.constant(normal(9, 8)).op("gather", ids, axis=0)
        return rows, rows.reshape((1, 2, 8)).op("conv", normal(3, 2, 3)), rows @ normal(8, 3)

    ids = np.int64([1, 7])
    model = tegula.compile(module := graph_module(write, ids), target="npu1")
    assert model.report.precision == "keep"
    exact = run(tegula.compile(module, target="reference"), ids)
    for actual, expected in zip(run(model, ids), exact, strict=True):
        np.testing.assert_allclose(actual, expected, 0, 1e-5)


def test_products_that_are_no_layers_are_not_rounded_for_their_constants():
    def write(x):
        spectrum = x.reshape((4, 16, 1)).op("dft", axis=1, length=16)
        return spectrum, x.reshape((-1, 1)) @ normal(1, 8), x @ normal(16, 8)

    *others, layer = products(graph_module(write, "4x16xf32"), forced=True)
    assert len(others) > 1 and all(each.startswith("host f") for each in others)
    assert layer == "npu bf16"


@pytest.mark.parametrize(
    ("default", "overrides", "expected"),
    [
        ("auto", '"conv=keep"', "host f32, npu bf16, npu bf16"),
        ("auto", '"attention=keep"', "npu bf16, npu bf16, host f32"),
        ("keep", '"matmul=auto"', "host f32, npu bf16, host f32"),
    ],
)
def test_what_an_override_keeps_is_not_rounded_by_placement(default, overrides, expected):
    def write(x):
        h = x.op("conv", normal(8, 2, 1, 1)).reshape((-1, 8)) @ normal(8, 8)
        h = h.reshape((1, 8, 4, 8))
        return h.graph.apply(Attention(1.0), *Attention(1.0).completed(h, h, h))

    module = graph_module(write, "1x2x4x8xf32")
    tegula.apply(module, f"set-target{{target=npu2}},lower-precision{{to={default} overrides={overrides}}}")  # fmt: skip
    module = parse(to_text(module))
    rest = tegula.pipeline("npu2").start(after="lower-precision").stop(after="npu-place")
    tegula.apply(module, ["force-npu", rest], check_each=True)
    assert placement(module) == expected.split(", ")


@pytest.mark.parametrize(
    ("overrides", "expected"), [("", "npu bf16"), ('overrides="fused_linear_act=keep"', "host f32")]
)
def test_a_product_inside_a_fused_operator_is_placed_unless_that_is_kept(overrides, expected):
    module = graph_module(lambda x, w, b: x.op("fused_linear_act", w, b, activation="relu"), "4x8xf32", "8x8xf32", "8xf32")  # fmt: skip
    tegula.apply(module, f'set-target{{target=npu2}},force-npu,lower-precision{{to=auto {overrides}}}')  # fmt: skip
    tegula.apply(module, tegula.pipeline("npu2").start(after="lower-precision").stop(after="npu-place"))  # fmt: skip
    assert placement(module) == [expected]


def test_the_commands_finer_choices_leave_the_default_alone(tmp_path):
    source = model_of("(float[1, 2] x) => (y) <float[2, 1] w = {1, -1}> { y = MatMul(x, w) }")
    onnx.save(source, path := tmp_path / "m.onnx")
    np.savez(x := tmp_path / "x.npz", x=np.float32([[515, 513]]))
    arguments = "--target", "npu2", "--sample", x, "--input", f"x={x}", "-o", tmp_path / "y.npy"
    assert json.loads(tegula_command("run", path, *arguments, "--json").out)["precision"] == "keep"
    assert np.load(tmp_path / "y.npy") == 2


@pytest.mark.full
def test_a_saved_model_rounds_the_same_when_it_is_compiled_again(tmp_path, monkeypatch):
    x, y = normal(256, 512), normal(1, 512)
    model = tegula.compile(graph_module(large_and_small, x, y), target="npu2")
    model.save(path := tmp_path / "m.tgm")
    stored = path.read_bytes()
    assert LARGE[0].astype(BF16.dtype).tobytes() in stored and LARGE[0].tobytes() not in stored
    monkeypatch.setattr(loading, "CODE_VERSION", loading.CODE_VERSION + 1)
    for each in (model, tegula.load(path)):
        large, small = run(each, x, y)
        assert each.report.precision == "bf16"
        np.testing.assert_allclose(large, rounded(x) @ rounded(LARGE), 0, 1e-3)
        np.testing.assert_allclose(small, y @ SMALL, 0, 1e-4)


def test_auto_changes_nothing_on_a_cpu():
    x = normal(1, 512)
    module = graph_module(lambda x: x @ SMALL, x)
    model = tegula.compile(module, target="reference", precision=Precision("auto"))
    assert model.report.precision == "keep"
    np.testing.assert_allclose(*run(model, x), x @ SMALL, 0, 1e-4)
