"""Control flow, functions, and shapes that depend on values."""

import json

import numpy as np
import onnx
import pytest
from harness import (
    assert_matches_onnx_runtime,
    assert_round_trips,
    model_of,
    run,
    tegula_command,
    tegula_opt,
)

import tegula
from tegula import backend

X = np.float32([1, -2, 3])

BRANCH = """(bool c, float[3] x) => (float[3] y, float[3] z) <float[3] w={1,2,3}> {
    y, z = If(c) <then_branch = a () => (float[3] p, float[3] q) { p = Mul(x, w)  q = Exp(p) },
                  else_branch = b () => (float[3] r, float[3] s) { r = Identity(w)  s = Identity(x) }>
}"""
UNEVEN_BRANCH = """(float[3] x) => (float[n] y) <float zero={0}> {
    total = ReduceSum<keepdims=0>(x)
    c = Greater(total, zero)
    y = If(c) <then_branch = a () => (float[6] p) { p = Concat<axis=0>(x, x) },
               else_branch = b () => (float[3] q) { q = Neg(x) }>
}"""
# The state's parts change places, so neither may be overwritten before the other is read.
SWAP = """(int64 n, float[3] x) => (float[3] a, float[3] b) {
    start = Neg(x)
    a, b = Loop(n, "", x, start) <body = g (int64 i, bool go, float[3] p, float[3] q) => (bool on, float[3] r, float[3] s) {
        on = Identity(go)  r = Identity(q)  s = Identity(p) }>
}"""
UNTIL = """(float[3] x) => (float[3] y, float[n,3] all) <float most={50}, bool yes={1}> {
    y, all = Loop("", yes, x) <body = g (int64 i, bool go, float[3] p) => (bool on, float[3] q, float[3] row) {
        q = Add(p, p)  top = ReduceMax<keepdims=0>(q)  on = Less(top, most)  row = Identity(p) }>
}"""
GROWING = """(int64 n, float[3] x) => (float[m] y) {
    y = Loop(n, "", x) <body = g (int64 i, bool go, float[k] p) => (bool on, float[l] q) {
        on = Identity(go)  e = Sin(p)  q = Concat<axis=0>(p, e) }>
}"""
NESTED = """(int64 n, float[3] x) => (float[3] y) <int64 two={2}, int64 zero={0}> {
    y = Loop(n, "", x) <body = g (int64 i, bool go, float[3] p) => (bool on, float[3] q) {
        on = Identity(go)  rest = Mod(i, two)  even = Equal(rest, zero)
        q = If(even) <then_branch = a () => (float[3] r) { r = Add(p, x) }, else_branch = b () => (float[3] s) { s = Mul(p, x) }> }>
}"""
SCAN = """(float[2] start, float[2,3] x) => (float[2] last, float[2,3] all) {
    last, all = Scan(start, x) <num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[1], scan_output_axes=[-1], scan_output_directions=[1],
        body = g (float[2] p, float[2] item) => (float[2] q, float[2] row) { q = Add(p, item)  row = Mul(q, q) }>
}"""
FUNCTION = """(float[3] x) => (float[3] y, float[3] z) { y = my.Twice<slope=0.5>(x)  z = my.Twice(x) }
<domain: "my", opset_import: ["": 18, "my": 1]> Twice<slope: float = 0.25>(a) => (c) {
    b = my.Once<alpha: float = @slope>(a)  c = my.Once<alpha: float = @slope>(b) }
<domain: "my", opset_import: ["": 18]> Once<alpha>(a) => (b) { b = LeakyRelu<alpha: float = @alpha>(a) }"""
FOUND = """(float[3] x) => (float[n] y, float[3] z) <float zero={0}, float[1] w={2}> {
    z = Exp(x)  positive = Greater(x, zero)  at = NonZero(positive)
    rows = Transpose(at)  kept = GatherND(z, rows)  y = Mul(kept, w)
}"""


@pytest.mark.parametrize(
    ("text", "calls", "regions"),
    [
        (BRANCH, [(np.array(True), X), (np.array(False), X)], ["ccuo.if"]),
        (SWAP, [(np.array(3), X), (np.array(0), X)], ["ccuo.while"]),
        (NESTED, [(np.array(5), X)], ["ccuo.while", "ccuo.if"]),
        (SCAN, [(X[:2], np.float32([X, -2 * X]))], ["ccuo.while"]),
        (FUNCTION, [(X,)], []),
        (UNEVEN_BRANCH, [(X,), (-X,)], ["ccuo.if"] * 2),
        (UNTIL, [(X,), (X * 100,)], ["ccuo.while"] * 2),
        (GROWING, [(np.array(2), X), (np.array(0), X)], None),
        (FOUND, [(X,), (-abs(X),)], []),
    ],
    ids=["if", "swap", "nested", "scan", "function", "uneven", "until", "growing", "found"],
)
def test_control_flow_matches_onnx_runtime(text, calls, regions):
    model = model_of(text)
    for arrays in calls:
        assert_matches_onnx_runtime(model, *arrays)
    if regions is None:
        with pytest.raises(tegula.TegulaError, match="decides a shape"):
            tegula.read(model)
        return
    module = tegula.read(model)
    assert [op.name for op in module.walk() if op.name in ("ccuo.if", "ccuo.while")] == regions
    assert_round_trips(module)
    tegula.apply(module, "cpu", check_each=text is SCAN)
    assert_round_trips(module)


def test_a_shape_may_be_an_input(tmp_path):
    proto = model_of("(float[6] x, int64[2] s) => (float[a,b] y) { e = Exp(x)  y = Reshape(e, s) }")
    model, x = tegula.compile(proto), np.zeros(6, np.float32)
    assert [run(model, x, s)[0].shape for s in ([2, 3], [-1, 1])] == [(2, 3), (6, 1)]
    assert len(model.reports) == 1
    with pytest.raises(tegula.TegulaError, match=r"node 'make_y': error: .* 6 elements"):
        run(model, x, [4, 4])
    onnx.save(proto, path := tmp_path / "m.onnx")
    np.save(tmp_path / "s.npy", np.array([3, 2]))
    outcome = tegula_command(
        "run", path, "--input", f"s={tmp_path / 's.npy'}", "--random-inputs", "--check", "--json"
    )
    assert json.loads(outcome.out)["outputs"] == {"y": "3x2xf32"}


def test_an_initializer_that_is_an_input_can_be_overridden(tmp_path):
    proto = model_of("(float[3] x, float[3] w) => (float[3] y) <float[3] w={1,2,3}> { v = Neg(w)  y = Mul(x, v) }")  # fmt: skip
    model = tegula.compile(proto)
    assert [port.name for port in model.inputs] == ["x"]
    for given, expected in (({}, [-1, 4, -9]), ({"w": X}, [-1, -4, -9]), ({}, [-1, 4, -9])):
        assert model.run({"x": X} | given)["y"].tolist() == expected
    onnx.save(proto, path := tmp_path / "m.onnx")
    np.save(zeros := tmp_path / "zeros.npy", np.zeros(3, np.float32))
    assert (
        tegula_command(
            "run", path, "--input", f"w={zeros}", "--random-inputs", "--expect", f"y={zeros}"
        ).status
        == 0
    )


def test_one_message_lists_what_is_missing_at_any_depth():
    text = """(bool c, seq(float) s) => (float[3] y) {
        y = If(c) <then_branch = a () => (float[3] p) { [inner] p = Optional() }, else_branch = b () => (float[3] q) { q = my.Own() }>
    }
    <domain: "my", opset_import: ["": 18, "my": 1]> Own() => (b) { [deep] b = my.Other() }"""
    with pytest.raises(tegula.TegulaError) as caught:
        tegula.compile(model_of(text))
    assert caught.value.message == (
        "not supported: Optional (node 'inner'); my.Other (node 'deep' of the function 'Own');"
        " values of sequence type (input 's')"
    )
    assert not backend.is_compatible(model_of(text)) and backend.is_compatible(model_of(SWAP))


@pytest.mark.parametrize(("declared", "spec"), [("float", "f32"), ("bool[2]", "2xi1")])
def test_a_condition_is_one_bool(declared, spec):
    with pytest.raises(
        tegula.TegulaError, match=f"If: a condition must be one bool, but is .*{spec}"
    ):
        tegula.read(model_of(BRANCH.replace("bool c", f"{declared} c")))


def test_the_standard_says_why_it_has_no_body_for_a_node():
    text = "(uint8[2,5] x) => (uint8[2,1] y) { y = Pack<group_size = 0, radix = 3>(x) }"
    with pytest.raises(tegula.TegulaError, match=r"'make_y': error: Pack: radix .* be positive"):
        tegula.read(model_of(text, opset=29))


def test_a_function_that_calls_itself_is_refused():
    text = """(float[3] x) => (float[3] y) { y = my.F(x) } <domain: "my", opset_import: ["my": 1]> F(a) => (b) { b = my.F(a) }"""
    with pytest.raises(tegula.TegulaError, match="nest more than"):
        tegula.compile(model_of(text))


def test_the_backend_runs_a_node():
    node = onnx.helper.make_node("Split", ["x"], ["a", "b"], num_outputs=2)
    outputs = backend.run_node(node, [X], target="reference")
    assert outputs["a"].tolist() == [1, -2] and outputs[1].tolist() == [3]
    assert backend.supports_device("CPU") and not backend.supports_device("CUDA")


@pytest.mark.parametrize("passes", ["fuse", "cpu"])
def test_regions_are_drawn(passes, tmp_path):
    onnx.save(model_of(NESTED), path := tmp_path / "m.onnx")
    drawing = tegula_opt(path, "-p", passes, "--emit", "dot").out
    assert all(f'label="{name}"' in drawing for name in ("each iteration", "then", "else"))


def test_a_node_with_a_subgraph_is_checked_against_its_schema():
    text = """(bool c, float[3] x) => (float[3] y) {
        y = If(c) <then_branch = 1, else_branch = b () => (float[3] s) { s = Neg(x) }> }"""
    with pytest.raises(tegula.TegulaError, match=r"make_y.*If: .*then_branch"):
        tegula.compile(model_of(text))


def test_a_garbled_name_is_refused_at_any_depth():
    text = """(bool c, float[3] x) => (float[3] y) { y = If(c) <
        then_branch = a () => (float[3] r) { r = Abs(x) }, else_branch = b () => (float[3] s) { s = Neg(x) }> }"""
    garbled = model_of(text).SerializeToString().replace(b"Neg", b"N\xffg")
    with pytest.raises(tegula.TegulaError, match="is not text"):
        tegula.compile(onnx.ModelProto.FromString(garbled))
