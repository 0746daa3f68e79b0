"""Buckets with `pad=`."""

import math

import numpy as np
import pytest
from harness import model_of, run, tegula_command
from onnx import numpy_helper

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


SOFTMAX = "(float[n] x) => (float[n] y) { y = Softmax(x) }"


def window(start, end, then="Relu"):
    constants = f"<int64[1] start={{{start}}}, int64[1] end={{{end}}}>"
    return f"(float[n] x) => (float[m] y) {constants} {{ s = Slice(x, start, end)  y = {then}(s) }}"


AT_ELEVEN = """(float[n] x) => (float[n] y) <int64[1] odd={11}> { n = Shape(x)  c = Equal(n, odd)
    k = Cast<to=1>(c)  y = Add(x, k) }"""
FRACTION = """({type}[n] x) => (float[1] y) <{type} low={{{low}}}, {type} high={{{high}}}> {{
    a = Greater(x, low)  b = Less(x, high)  c = And(a, b)  f = Cast<to=1>(c)  y = ReduceMean(f) }}"""
RARE_ROW = f"""(int64[n] x) => (float[1] y) <float[4000] t={{0, {"1, " * 3996} -1, 1, 1}}> {{
    e = Gather(t, x)  y = ReduceMax(e) }}"""
INDEXED = "(int64[n] x) => (float[n] y) <float[2] t={1, 2}> { y = Gather(t, x) }"


@pytest.mark.parametrize(
    ("text", "value", "message"),
    [
        (MEAN, 0, "padding n from 2 to 3 changes output 'y'"),
        (MAX, 0, "changes output 'y'"),
        (MAX, -100, "changes output 'y'"),
        (MAX.replace("float", "int32"), 0, "changes output 'y'"),
        (MAX.replace("Max", "Min").replace("float", "int64"), 1000, "changes output 'y'"),
        (SOFTMAX, 0, "changes output 'y'"),
        (SOFTMAX, -30, "changes output 'y'"),
        (window(-6, 99, "ReduceSum"), 0, "from 1 to 16 changes output 'y'|from . to 16 changes"),
        (window(0, 8), 0, r"gives output 'y' the shape \[3\], not \[2\]"),
        (window(5, 9), 0, r"gives output 'y' the shape \[4\], not \[0\]"),
        (AT_ELEVEN, 0, "padding n from 11 to 16 changes output 'y'"),
        (FRACTION.format(type="int64", low=99, high=101), 0, "changes output 'y'"),
        (FRACTION.format(type="float", low=36, high=38), 0, "changes output 'y'"),
        pytest.param(RARE_ROW, 0, "changes output 'y'", id="one rare row"),
        (INDEXED, 2, "fails at .*'make_y': index 2 is out of range"),
        ("(float[n] x) => (int64[1, m] y) { y = NonZero(x) }", 1, "cannot be padded"),
    ],
)
def test_padding_that_changes_a_result_or_its_shape_is_refused(text, value, message):
    with pytest.raises(tegula.TegulaError, match=message):
        compiled(text, {"n": [4, 16]}, {"x": value})


def test_a_neutral_value_pads_and_is_saved(tmp_path):
    compiled(MAX, {"n": 8}, {"x": -math.inf}).save(tmp_path / "m.tgm")
    assert run(tegula.load(tmp_path / "m.tgm"), [-3, -2]) == [-2]


def attention(mask, scores):
    return f"""(float[n, 2] x, {mask}) => (float[n, 2] y)
        <float one={{1}}, float low={{-3e38}}, float none={{0}}, int64 i0={{0}}, int64 i1={{1}}> {{
        t = Transpose(x)  s = MatMul(x, t)  {scores}  p = Softmax(m)  y = MatMul(p, x) }}"""


POSITIONS = "d = Shape(x)  n = Gather(d, i0)  r = Range(i0, n, i1)"
ADDED = "f = Cast<to=1>(k)  h = Sub(one, f)  b = Mul(h, low)  m = Add(s, b)"
LAST = "(float[n, 2] x, int64[1] k) => (float[1, 2] y) { y = Gather(x, k) }"
VALID = """(float[n, 2] x) => (float[a, b, m] y) <float[1, 1, 3] w={1, 2, 3}, int64[3] s={2, 1, -1}> {
    t = Transpose(x)  r = Reshape(t, s)  y = Conv(r, w) }"""


@pytest.mark.parametrize(
    ("text", "pad", "right", "wrong"),
    [
        (attention("int64[n] k", ADDED), {"k": 0}, [[1, 1, 1], [0, 1, 0]], [[0, 0, 0]]),
        (attention("float[n] k", ADDED), {"k": 0}, [[1, 1, 0], [0, 0, 1]], [[0, 0, 0], [-1] * 3]),
        (attention("bool[n] k", "m = Where(k, low, s)"), {"k": True}, [[1, 0, 0]], [[1, 1, 1]]),
        (attention("float[n] k", "m = Add(s, k)"), {"k": -1e9}, [[0, -1e9, 0], [0] * 3], [[-1e9] * 3]),
        (attention("int64 k", f"{POSITIONS}  v = Less(r, k)  m = Where(v, s, low)"), {}, [1, 3], [0, 4]),
        (LAST, {}, [[0], [2]], [[-1], [3]]),
    ],
    ids=["integer mask", "float mask", "inverted mask", "additive mask", "length", "index"],
)  # fmt: skip
def test_a_saved_model_pads_a_call_rightly_or_refuses_it(text, pad, right, wrong, tmp_path):
    compiled(text, {"n": 6}, {"x": 0} | pad).save(tmp_path / "m.tgm")
    model, exact = tegula.load(tmp_path / "m.tgm"), compiled(text, {}, None)
    x = np.float32([[1, 2], [-1, 0.5], [3, 0]])
    for k in right:
        np.testing.assert_allclose(run(model, x, k), run(exact, x, k), 1e-6)
    for k in wrong:
        with pytest.raises(tegula.TegulaError, match="padded from n=3 to 6: input 'k' must"):
            run(model, x, k)


def test_the_last_token_is_found_by_counting_the_mask():
    text = """(float[n, 2] x, int64[n] k) => (float[1, 2] y) <int64 one={1}> { count = ReduceSum(k)
        last = Sub(count, one)  y = Gather(x, last) }"""
    model, x = compiled(text, {"n": 16}, {"x": 0, "k": 0}), np.float32([[1, 2], [3, 4], [5, 6]])
    assert run(model, x, [1, 1, 0])[0].tolist() == [[3, 4]]
    for mask in ([0, 0, 0], [2, 2, 2]):
        with pytest.raises(tegula.TegulaError, match="input 'k' must"):
            run(model, x, mask)


@pytest.mark.parametrize("value", [0, 1])
def test_lengths_may_be_padded_along_the_batch(value):
    text = f"""(float[b, n] x, int64[b, 1] k) => (float[b, 1] y) <int64 i0={{0}}, int64 i1={{1}},
        int64[1] last={{1}}, float none={{0}}> {{ {POSITIONS.replace("(d, i0)", "(d, i1)")}
        v = Less(r, k)  w = Where(v, x, none)  s = ReduceSum(w, last)  f = Cast<to=1>(v)
        c = ReduceSum(f, last)  y = Div(s, c) }}"""
    model = compiled(text, {"b": 4, "n": 8}, {"x": 0, "k": value})
    assert run(model, [[1, 2, 6], [4, 6, 9]], [[3], [2]])[0].tolist() == [[3], [5]]
    with pytest.raises(tegula.TegulaError, match=r"input 'k' must .*be at most n"):
        run(model, [[1, 2, 6]], [[4]])


def test_padding_may_not_enter_the_range_of_an_int8_convolution():
    source = model_of("""(float[1, 8, n] x) => (float[1, 8, m] y) <float mean={1013}> {
        centred = Sub(x, mean)  y = Conv(centred, w) }""")
    weight = np.random.default_rng(0).standard_normal((8, 8, 2), np.float32)
    source.graph.initializer.append(numpy_helper.from_array(weight, "w"))
    options = {"target": "reference", "dims": {"n": 8}, "precision": "int8"}
    with pytest.raises(tegula.TegulaError, match="padding enters the range of an int8 conv"):
        tegula.compile(source, pad={"x": 0}, **options)
    x = 1013 + weight.reshape(1, 8, 16)[..., :5]
    exact = tegula.compile(source, **options | {"dims": {}})
    padded = tegula.compile(source, pad={"x": 1013}, **options)
    np.testing.assert_array_equal(run(padded, x), run(exact, x))


def test_data_that_comes_near_the_padding_value_is_refused():
    model = compiled(MAX, {"n": 4}, {"x": -1e9})
    assert (run(model, [-2e7, -3e7]), run(model, [-2e9] * 4)) == ([-2e7], [-2e9])
    with pytest.raises(tegula.TegulaError, match=r"input 'x' must be at least -1e\+08"):
        run(model, [-2e9])


def test_a_size_that_the_model_does_not_take_is_not_padded():
    model = compiled(VALID, {"n": 8}, {"x": 0})
    assert run(model, np.ones((3, 2)))[0].tolist() == [[[6]], [[6]]]
    with pytest.raises(tegula.TegulaError, match="n must be at least"):
        run(model, np.ones((1, 2)))


def test_padding_is_tried_again_at_a_size_that_a_call_chooses():
    text = """(float[n] x, float[k] z) => (float[1] y) <int64[1] five={5}> { k = Shape(z)
        c = Equal(k, five)  a = ReduceSum(x)  b = ReduceMean(x)  y = Where(c, b, a) }"""
    model = compiled(text, {"n": 4}, {"x": 0})
    assert run(model, [1, 2], [0] * 4) == [3]
    with pytest.raises(tegula.TegulaError, match="with k=5, changes output 'y'"):
        run(model, [1, 2], [0] * 5)


def test_an_optional_input_that_makes_padding_matter_stops_it():
    text = """(float[n] x, float b) => (float[1] y) <float b={0}> { s = Add(x, b)
        y = ReduceSum(s) }"""
    model = compiled(text, {"n": 4}, {"x": 0})
    assert model.run({"x": [1, 2]})["y"] == [3]
    assert model.run({"x": [1, 2, 3, 4], "b": 1})["y"] == [14]
    with pytest.raises(tegula.TegulaError, match=r"cannot be padded|compiled for n=4"):
        model.run({"x": [1, 2], "b": 1})


def test_the_commands_show_preconditions_and_refusals(tmp_path):
    source, file = tmp_path / "m.onnx", tmp_path / "m.tgm"
    options = "-o", file, "--target", "reference", "--dim", "n=8", "--pad", "x=0"
    source.write_bytes(model_of(MEAN).SerializeToString())
    result = tegula_command("compile", source, *options)
    assert result.status == 1 and "error: padding n" in result.err and not file.exists()
    source.write_bytes(model_of(LAST).SerializeToString())
    for arguments in (["compile", source, *options], ["inspect", file]):
        assert "input 'k' must be at least 0, and be below n" in tegula_command(*arguments).out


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
        (POOL, {"n": 8}, {"x": 0}, "gives output 'y' the shape"),
        (FLAT, {"n": 8}, {"x": 0}, "gives output 'y' the shape"),
    ],
)
def test_refusals(text, dims, pad, message):
    with pytest.raises(tegula.TegulaError, match=message):
        compiled(text, dims, pad)
