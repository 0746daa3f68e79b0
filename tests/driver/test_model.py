import logging

import numpy as np
import onnx.parser
import pytest
from harness import graph_module, run

import tegula

MODEL = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 18]>
m (float[n, k] x, float[k] shift) => (float[n, k] sum, float[n, k] same) {
    sum = Add(x, shift)
    same = Identity(x)
}""")


def inputs(n=2, k=3):
    return {"x": np.arange(n * k, dtype=np.float32).reshape(n, k), "shift": np.ones(k, np.float32)}


@pytest.fixture(scope="module")
def model():
    return tegula.compile(MODEL, dims={"n": 2, "k": 3})


def test_the_signature(model):
    assert [(p.name, p.shape, p.dtype) for p in model.inputs] == [
        ("x", (2, 3), np.float32),
        ("shift", (3,), np.float32),
    ]
    assert list(model.run(inputs())) == [port.name for port in model.outputs] == ["sum", "same"]
    assert list(model.run(inputs(), outputs=["same"])) == ["same"]


@pytest.mark.parametrize("target", ["reference", "cpu"])
def test_outputs_belong_to_the_caller(target):
    model, given = tegula.compile(MODEL, target=target), inputs()
    first = model.run(given)
    model.run({**given, "x": given["x"] * 5})
    given["x"] += 100
    assert np.array_equal(first["same"], inputs()["x"])
    assert np.array_equal(first["sum"], inputs()["x"] + 1)


@pytest.mark.parametrize(
    "form",
    [np.asfortranarray, np.ndarray.tolist, lambda x: x.astype(">f4"), lambda x: x.astype(np.int8)],
)
def test_an_input_is_converted_if_nothing_is_lost(model, form):
    result = model.run({**inputs(), "x": form(inputs()["x"])})
    assert np.array_equal(result["sum"], inputs()["x"] + 1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": np.zeros((2, 3, 1))}, r"input 'x' has shape \[2, 3, 1\], but must be \[n, k\]"),
        ({"shift": np.zeros(4)}, r"input 'shift' has shape \[4\], but must be \[3\]"),
        ({"x": np.zeros((5, 3))}, r"input 'x' has shape \[5, 3\], but .* compiled for n=2, k=3"),
        ({"x": np.full((2, 3), 0.1)}, r"do not all fit f32; round them with .astype\('float32'"),
        ({"x": [[1e300] * 3] * 2}, "its values do not all fit f32"),
        ({"x": None}, "input 'x': it must be an array, but is NoneType"),
        ({"x": ["text"]}, "input 'x': elements of type str128 are not supported"),
        ({"shfit": 0}, "there is no input 'shfit'; did you mean 'shift'"),
    ],
)
def test_a_wrong_input_is_refused(model, change, message):
    with pytest.raises(tegula.TegulaError, match=message):
        model.run(inputs() | change)


def test_a_missing_input_is_named(model):
    with pytest.raises(tegula.TegulaError, match="input 'shift' is missing"):
        model.run({"x": inputs()["x"]})


def test_buckets_are_compiled_ahead_and_open_dimensions_take_any_size(caplog):
    caplog.set_level(logging.INFO, "tegula")
    bucketed = tegula.compile(MODEL, dims={"n": [1, 4], "k": 3})
    assert bucketed.inputs[0].shape == ("n", 3)
    assert bucketed.run(inputs(4))["sum"].shape == (4, 3)
    assert not caplog.messages
    partial = tegula.compile(MODEL, dims={"k": 3})
    assert [partial.run(inputs(n))["sum"].shape[0] for n in (5, 0, 5)] == [5, 0, 5]
    assert not caplog.messages and [report.dims for report in partial.reports] == [{"k": 3}]
    on_npu = tegula.compile(MODEL, target="npu2", dims={"k": 3})
    assert [on_npu.run(inputs(n))["sum"].shape[0] for n in (5, 0, 5)] == [5, 0, 5]
    assert caplog.messages == ["compiling for n=5, k=3", "compiling for n=0, k=3"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "npu3"}, "unknown target 'npu3'; did you mean"),
        ({"precision": "fp8"}, "unknown precision 'fp8'; there are: keep, bf16"),
        ({"threads": 0}, "threads must be from 1"),
        ({"dims": {"m": 1}}, "unknown dimension 'm'; there are: n, k"),
        ({"dims": {"n": -1}}, "dimension 'n' needs a size of 0 or more"),
        ({"dims": {"n": []}}, "empty list"),
    ],
)
def test_a_wrong_option_is_refused(options, message):
    with pytest.raises(tegula.TegulaError, match=message):
        tegula.compile(MODEL, **options)


def test_compiling_leaves_the_module_as_it_was():
    module = graph_module(lambda x: x * 2, "3xf32")
    before = str(module)
    assert run(tegula.compile(module), [1, 2, 3])[0].tolist() == [2, 4, 6]
    assert str(module) == before


@pytest.mark.parametrize(
    "call",
    [
        lambda model: model.run([np.zeros(3)]),
        lambda model: model.run(None),
        lambda model: model.run(inputs(), outputs=3),
        lambda model: tegula.apply(MODEL, "fuse"),
        lambda model: tegula.apply(graph_module(lambda x: x, "f32"), None),
        lambda model: tegula.read(MODEL, dims=[1]),
        lambda model: tegula.compile(MODEL, target=3),
        lambda model: tegula.compile(MODEL, dims={1: 2}),
        lambda model: tegula.compile(MODEL, dims=np.array([1, 2])),
        lambda model: tegula.compile(3),
    ],
)
def test_an_argument_of_the_wrong_type_is_a_tegula_error(model, call):
    with pytest.raises(tegula.TegulaError):
        call(model)


@pytest.mark.parametrize(
    "passes", ["fuse , cse", "builtin.module(func.func(fuse),cse)", ["fuse", "cse"]]
)
def test_the_ways_to_write_a_pipeline(passes):
    assert str(tegula.pipeline(passes)) == "fuse,cse"
