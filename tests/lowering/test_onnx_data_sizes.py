"""Sizes that depend on data: one program serves every value, and gives what ONNX Runtime does."""

import logging

import numpy as np
import onnxruntime
import pytest
from harness import assert_round_trips, model_of, run

import tegula

X = np.arange(12, dtype=np.float32).reshape(3, 4) - 4
V = np.float32([1, -2, 3, 0, 1])
BOXES = np.float32([[[0, 0, 1, 1], [0, 0.1, 1, 1.1], [0, 5, 1, 6], [0, 9, 1, 10]]])
SCORES = np.float32([[[0.5, 0.9, 0.3, 0.7]]])
MOST = np.iinfo(np.int64).max


def _with(x, *rows):
    return [(x, *map(np.array, row)) for row in rows]


CASES = {
    "nonzero": (
        "(float[n,4] x) => (int64[2,k] y) { y = NonZero(x) }",
        [(X,), (X * 0,), (X[:0],)],
    ),
    "compress": (
        "(float[3,4] x, bool[n] c) => (float[3,k] y) { y = Compress<axis=1>(x, c) }",
        _with(X, [[True, False, True]], [[False] * 4]),
    ),
    "unique": (
        "(float[n] x) => (float[k] y, int64[k] a, int64[n] b, int64[k] c) { y, a, b, c = Unique(x) }",
        [(V,), (V[:1],)],
    ),
    "nms": (
        """(float[1,4,4] b, float[1,1,4] s, int64[1] most) => (int64[k,3] y) <float[1] t={0.5}> {
            y = NonMaxSuppression(b, s, most, t) }""",
        [(BOXES, SCORES, np.array([most])) for most in (0, 2, MOST)],
    ),
    "topk": (
        "(float[5] x, int64[1] k) => (float[n] y, int64[n] at) { y, at = TopK(x, k) }",
        _with(V, [[1]], [[5]]),
    ),
    "reshape": (
        "(float[3,4] x, int64[3] s) => (float[a,b,c] y) { y = Reshape(x, s) }",
        _with(X, [[2, 3, 2]], [[0, -1, 2]], [[-1, 0, 1]]),
    ),
    "expand": (
        "(float[n,1] x, int64[3] s) => (float[a,b,c] y) { y = Expand(x, s) }",
        [*_with(X[:, :1], [[2, 1, 5]], [[1, 3, 0]]), (X[:1, :1], np.array([1, 4, 1]))],
    ),
    "slice": (
        """(float[n,4] x, int64[1] a, int64[1] b, int64[1] c) => (float[k,4] y) <int64[1] axes={0}> {
            y = Slice(x, a, b, axes, c) }""",
        _with(X, ([-2], [MOST], [1]), ([9], [-MOST], [-2]), ([2], [1], [1]), ([-9], [2], [3])),
    ),
    "range": (
        "(int64 a, int64 b, int64 c) => (int64[n] y) { y = Range(a, b, c) }",
        [tuple(map(np.array, row)) for row in ((1, 8, 3), (5, -2, -2), (4, 0, 1))],
    ),
    "float range": (
        "(float a, float b) => (float[n] y) <float c={0.5}> { y = Range(a, b, c) }",
        [tuple(np.array(x, np.float32) for x in row) for row in ((1, 3.2), (2, -1))],
    ),
    "pad": (
        """(float[3,4] x, int64[2] p) => (float[3,k] y) <int64[1] axes={1}, float v={7}> {
            y = Pad(x, p, v, axes) }""",
        _with(X, [[1, 2]], [[-1, 3]], [[0, -2]]),
    ),
    "reflect": (
        """(float[5] x, int64[2] p) => (float[k] y) { y = Pad<mode="reflect">(x, p) }""",
        _with(V, [[3, 2]], [[-1, 2]], [[1, -2]]),
    ),
    "tile": (
        "(float[3,4] x, int64[2] r) => (float[a,b] y) { y = Tile(x, r) }",
        _with(X, [[2, 1]], [[0, 3]]),
    ),
    "split": (
        "(float[5] x, int64[2] s) => (float[a] y, float[b] z) { y, z = Split(x, s) }",
        _with(V, [[2, 3]], [[0, 5]]),
    ),
    "onehot": (
        """(int64[2] i, int64 n) => (float[2,k] y) <float[2] v={0,1}> { y = OneHot(i, n, v) }""",
        _with(np.array([0, -1]), [3], [1]),
    ),
    "branch": (
        """(float[5] x, bool c) => (int64[1,k] y) <int64[1,2] w={7,8}> {
            y = If(c) <then_branch = a () => (int64[1,n] p) { p = NonZero(x) },
                       else_branch = b () => (int64[1,2] q) { q = Identity(w) }> }""",
        _with(V, [True], [False]),
    ),
    "loop": (
        """(int64 n, int64 zero) => (int64[k] all) <int64 one={1}> {
            all = Loop(n, "") <body = g (int64 i, bool go) => (bool on, int64 row) {
                on = Identity(go)  r = Range(zero, i, one)  row = ReduceSum<keepdims=0>(r) }> }""",
        [(np.array(n), np.array(0)) for n in (5, 1)],
    ),
}
ALWAYS_NATIVE = "nonzero", "slice", "branch"


@pytest.mark.parametrize(
    ("name", "target"),
    [
        pytest.param(name, target, marks=[] if is_quick else [pytest.mark.full])
        for name in CASES
        for target in ("reference", "cpu")
        for is_quick in [target == "reference" or name in ALWAYS_NATIVE]
    ],
)
def test_one_program_serves_every_value(name, target, tmp_path):
    text, calls = CASES[name]
    session = onnxruntime.InferenceSession((proto := model_of(text)).SerializeToString())
    model = tegula.compile(proto, target=target)
    if target == "cpu":
        model.save(tmp_path / "m.tgm")
        model = tegula.load(tmp_path / "m.tgm")
    for arrays in calls:
        names = [port.name for port in model.inputs]
        expected = session.run(None, dict(zip(names, arrays, strict=True)))
        for ours, theirs in zip(run(model, *arrays), expected, strict=True):
            np.testing.assert_array_equal(ours, theirs, strict=True)
    (report,) = model.reports
    assert report.dims == {} and report.typical


@pytest.mark.parametrize(
    ("name", "arrays", "message"),
    [
        ("reshape", (X, [5, 1, 2]), "cannot put the 12 elements"),
        ("reshape", (X, [-2, 3, 2]), "negative"),
        ("expand", (X[:, :1], [1, 2, 1]), "cannot repeat axis 0"),
        ("slice", (X, [0], [2], [0]), "the step is 0"),
        ("topk", (V, [6]), "cannot take"),
    ],
)
def test_a_wrong_value_names_its_node(name, arrays, message):
    model = tegula.compile(model_of(CASES[name][0]), target="reference")
    with pytest.raises(tegula.TegulaError, match=f"node 'make_y'.*{message}"):
        run(model, *map(np.array, arrays))


def test_one_value_is_one_size():
    text = """(bool[5] m, int64 n) => (int64[1,k] y, float[l,2] z) <int64 zero={0}, int64 one={1}, int64[1] first={0}, int64[1] two={2}, int64[1] second={1}> {
        a = NonZero(m)  b = NonZero(m)  y = Add(a, b)
        r = Range(zero, n, one)  length = Unsqueeze(n, first)  shape = Concat<axis=0>(length, two)  ones = ConstantOfShape(shape)
        column = Unsqueeze(r, second)  real = Cast<to=1>(column)  z = Add(ones, real) }"""
    module = tegula.read(model_of(text))
    types = list(map(str, module.body.block.first_op.function_type.outputs))
    assert types == ['tensor<1x?xi64, "nonzero_size">', 'tensor<?x2xf32, "range_size">']
    assert "nonzero_size_1" not in str(module)
    assert_round_trips(module)


def test_axes_that_are_an_input_get_a_program_for_each_value(caplog, tmp_path):
    text = "(float[3,4] x, int64[1] axes) => (float[n] y) { y = ReduceSum<keepdims=0>(x, axes) }"
    model = tegula.compile(model_of(text), target="reference")
    with caplog.at_level(logging.INFO, "tegula"):
        for axis in (0, 1, 0):
            np.testing.assert_array_equal(run(model, X, np.array([axis]))[0], X.sum(axis))
    assert caplog.text.count("node 'make_y': compiling for axes=") == 2
    with pytest.raises(tegula.TegulaError, match=r"make_y.*cannot be saved.*'axes' decides"):
        model.save(tmp_path / "m.tgm")


def test_what_a_branch_requires_does_not_hold_where_it_is_not_taken():
    text = """(float[n] x, bool c) => (float y) <int64[1] three={3}> {
        y = If(c) <then_branch = a () => (float p) { r = Reshape(x, three)  p = ReduceMax<keepdims=0>(r) },
                   else_branch = b () => (float q) { q = ReduceSum<keepdims=0>(x) }> }"""
    model = tegula.compile(model_of(text), target="reference")
    assert run(model, V[:3], np.array(True))[0] == 3 and run(model, V, np.array(False))[0] == 3


def test_a_target_that_needs_static_sizes_gets_them():
    model = tegula.compile(model_of(CASES["topk"][0]), target="npu2")
    assert run(model, V, np.array([2]))[0].tolist() == [3, 1] and not model.report.typical
