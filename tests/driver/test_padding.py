"""Buckets with `pad=`."""

import math

import numpy as np
import pytest
from harness import model_of, run, tegula_command

import tegula

pytestmark = pytest.mark.filterwarnings("error")

ADD = "(float[n, k] x, float[k] s) => (float[a, b] y) { y = Add(x, s) }"
MEAN = "(float[n] x) => (float[1] y) { y = ReduceMean(x) }"
MAX = MEAN.replace("Mean", "Max")


def compiled(text, dims, pad, target="reference"):
    return tegula.compile(model_of(text), target=target, dims=dims, pad=pad)


def test_a_call_takes_the_smallest_bucket_that_holds_it():
    model = compiled(ADD, {"n": [8, 4], "k": [3, 6]}, {"x": 0.1, "s": 0})
    launches = {id(report.launches[0]): report.dims for report in model.reports}
    for (n, k), bucket in {(4, 3): (4, 3), (2, 4): (4, 6), (5, 1): (8, 3), (0, 0): (4, 3)}.items():
        x, s = np.arange(n * k, dtype=np.float32).reshape(n, k), np.arange(k, dtype=np.float32)
        profile = model.profile({"x": x, "s": s})
        np.testing.assert_array_equal(profile.outputs["y"], x + s, strict=True)
        assert profile.outputs["y"].flags.c_contiguous
        assert tuple(launches[id(profile.timings[0].launch)].values()) == bucket
    with pytest.raises(tegula.TegulaError, match="compiled for n=8, k=3 or n=8, k=6 or n=4"):
        run(model, np.zeros((9, 3)), np.zeros(3))


def test_a_dimension_is_padded_only_if_all_its_inputs_have_a_value():
    model = compiled(ADD, {"n": 4, "k": 3}, {"x": 0})
    assert [port.shape for port in model.inputs] == [("n", 3), (3,)]
    assert run(model, np.zeros((2, 3)), np.zeros(3))[0].shape == (2, 3)
    with pytest.raises(tegula.TegulaError, match="compiled for n=4, k=3"):
        run(model, np.zeros((2, 2)), np.zeros(2))


def test_a_dimension_without_buckets_is_still_compiled_on_demand():
    model = compiled(ADD, {"n": [4]}, {"x": 0}, "cpu")
    assert run(model, np.ones((3, 5)), np.ones(5))[0].tolist() == [[2] * 5] * 3
    assert model.report.dims == {"n": 4, "k": 5}


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y = Reshape(x, flat)", np.ravel),
        ("d = Concat<axis=0>(row, x)  y = Reshape(d, flat)", lambda x: [7, 8, *x.flat]),
    ],
)
def test_an_output_is_trimmed_as_its_shape_follows_the_input(body, expected):
    head = "(float[n, 2] x) => (float[m] y) <int64[1] flat={-1}, float[1, 2] row={7, 8}>"
    x = np.float32([[1, 2], [3, 4], [5, 6]])
    assert run(compiled(f"{head} {{ {body} }}", {"n": 8}, {"x": 0}), x)[0].tolist() == [
        *expected(x)
    ]


@pytest.mark.parametrize(
    ("text", "value"),
    [(MEAN, 0), (MAX, 0), ("(float[n] x) => (float[n] y) { y = Softmax(x) }", 0)],
)
def test_padding_that_changes_results_is_warned_of(text, value):
    with pytest.warns(UserWarning, match="padding n from 1 to 8 changes output 'y'"):
        compiled(text, {"n": 8}, {"x": value})


def test_padding_that_is_no_valid_index_is_warned_of():
    text = "(int64[n] x) => (float[n] y) <float[2] t={1, 2}> { y = Gather(t, x) }"
    with pytest.warns(UserWarning, match="fails at .*'make_y': index 2 is out of range"):
        compiled(text, {"n": 8}, {"x": 2})


def test_a_neutral_value_is_not_warned_of_and_is_saved(tmp_path):
    compiled(MAX, {"n": 8}, {"x": -math.inf}).save(tmp_path / "m.tgm")
    assert run(tegula.load(tmp_path / "m.tgm"), [-3, -2]) == [-2]


def test_the_command_prints_the_warning(tmp_path):
    (source := tmp_path / "m.onnx").write_bytes(model_of(MEAN).SerializeToString())
    options = "--target", "reference", "--dim", "n=8", "--pad", "x=0"
    result = tegula_command("compile", source, "-o", tmp_path / "m.tgm", *options)
    assert result.status == 0 and f"{source}: warning: padding n" in result.err


POOL = "(float[1, 1, n] x) => (float[1, 1, m] y) { y = MaxPool<kernel_shape=[1], strides=[2]>(x) }"
FLAT = "(float[n, k] x) => (float[m] y) <int64[1] flat={-1}> { y = Reshape(x, flat) }"
BYTES = "(uint8[n] x) => (uint8[n] y) { y = Identity(x) }"


@pytest.mark.parametrize(
    ("text", "dims", "pad", "message"),
    [
        (ADD, {"k": 4}, {"x": 0}, "to pad k, give a value for s too"),
        (ADD, {"n": 4}, {"x": 0, "s": 0}, r"nothing to pad in s: f32\[k\]"),
        (ADD, {"n": 4}, {"xx": 0}, "unknown input 'xx'; did you mean 'x'"),
        (ADD, {"n": 4}, 0, "pad must map inputs to values"),
        (ADD, {"n": 4}, {"x": None}, "cannot be padded with 'None'"),
        (BYTES, {"n": 4}, {"x": -1}, "cannot be padded with '-1': it is of ui8"),
        (BYTES, {"n": 4}, {"x": 0.5}, "cannot be padded with '0.5'"),
        (POOL, {"n": 8}, {"x": 0}, "axis 2 of output 'y' .* does not grow in step with n"),
        (FLAT, {"n": 8}, {"x": 0}, "it grows with both n and k"),
    ],
)
def test_refusals(text, dims, pad, message):
    with pytest.raises(tegula.TegulaError, match=message):
        compiled(text, dims, pad)
