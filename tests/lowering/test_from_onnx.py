import numpy as np
import onnx
import onnxruntime
import pytest
from harness import model_of, run

import tegula
from tegula.support.corrections.printer import to_text

OLDER_OPSETS = [
    (11, "(float[2,3,4] x) => (float[2,3,4] y) { y = Softmax<axis=1>(x) }"),
    (13, "(float[2,3,4] x) => (float[2,3,4] y) { y = Softmax<axis=1>(x) }"),
    (11, "(float[2,3,4] x) => (float[3] y) { y = ReduceSum<axes=[-1,0], keepdims=0>(x) }"),
    (11, "(float[2,3,4] x) => (float[1,2,3,4,1] y) { y = Unsqueeze<axes=[-1,0]>(x) }"),
    (9, "(float[2,3,4] x) => (float[2,2,4] y) { y = Slice<starts=[1], ends=[99], axes=[1]>(x) }"),
    (11, "(float[2,3,4] x) => (float[2,3,1] y, float[2,3,3] z) { y, z = Split<axis=2, split=[1,3]>(x) }"),
    (13, """(float[2,3,4] x) => (float[2,3,1] y) <int64[1] s={-9}, int64[1] e={-99}, int64[1] a={-1}>
            { y = Slice(x, s, e, a, a) }"""),
    (13, "(float[2,3,4] x) => (float[2,3] y) <float[4] v={1,2,3,4}> { y = MatMul(x, v) }"),
    (13, "(float[2,3,4] x) => (float[2,4] y) <float[3] v={1,2,3}> { y = MatMul(v, x) }"),
]  # fmt: skip


@pytest.mark.parametrize(("opset", "text"), OLDER_OPSETS)
def test_each_opset_has_its_own_meaning(opset, text):
    model, x = model_of(text, opset), np.random.default_rng(0).random((2, 3, 4), np.float32)
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})
    for ours, theirs in zip(run(tegula.compile(model), x), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, strict=True)


def test_shape_arithmetic_leaves_no_op():
    model = model_of("""(float[batch,6] x) => (float[batch,2,3] y) <int64 first={0}, int64[1] axis={0}, int64[2] rest={2,-1}> {
        shape = Shape(x)
        size = Gather(shape, first)
        sizes = Unsqueeze(size, axis)
        wanted = Concat<axis=0>(sizes, rest)
        y = Reshape(x, wanted)
    }""")
    module = tegula.read(model, dims={"batch": 5})
    assert [op.name for op in module.walk()][2:] == ["ccuo.reshape", "func.return"]
    assert 'tensor<5x2x3xf32> loc("make_y"("m":0:0))' in to_text(module, locations=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "(float[2] x) => (float[2] y) { a = Optional(x)\n b = Optional(a)\n y = my.Own(b) }",
            "m: error: not supported: Optional (node 'make_a', node 'make_b'); my.Own (node 'make_y')",
        ),
        (
            "(float[2] x, float[3] w) => (float[2] y) { y = Add(x, w) }",
            "m: node 'make_y': error: Add: the shapes [2] and [3] do not broadcast together",
        ),
        (
            "(float[2] x, int64[1] s) => (float[2] y) { y = Unsqueeze(x, s) }",
            "m: node 'make_y': error: Unsqueeze: 's' decides a shape, but its value is known only at run time",
        ),
        (
            "(float[2] x) => (float[2] y) { y = Add(x, y) }",
            "m: error: the graph has a cycle: 'y' -> 'y'",
        ),
        (
            "(bool c) => (bool y) { a = If(c) <then_branch = t () => (bool r) { r = Not(y) }, else_branch = e () => (bool r) { r = Not(c) }> y = Not(a) }",
            "m: error: the graph has a cycle: 'a' -> 'y' -> 'a'",
        ),
        (
            "(float[2] x) => (float[2] y) { y = Exp(x) y = Neg(x) }",
            "m: error: the nodes 'make_y' and 'make_y' both compute 'y'",
        ),
        (
            "(float[2] x) => (float[2] y) { y = Add(x, z) }",
            "m: node 'make_y': error: Add: 'z' is not an input, a weight or an earlier node's output",
        ),
        (
            "(float[2] x) => (float[2] y) { y = Softmax<axis=3>(x) }",
            "m: node 'make_y': error: Softmax: axis 3 is out of range for a tensor with 1 axes",
        ),
        (
            "(string[2] x) => (string[2] y) { y = Identity(x) }",
            "m: error: not supported: elements of type STRING (input 'x', output 'y')",
        ),
    ],
)  # fmt: skip
def test_a_bad_model_gets_one_message(text, message):
    with pytest.raises(tegula.TegulaError) as caught:
        tegula.read(model_of(text))
    assert str(caught.value) == message


def test_nodes_may_come_in_any_order():
    model = model_of("""(float[2] x, bool c) => (float[2] y) {
        y = If(c) <then_branch = t () => (float[2] r) { r = Neg(s) s = Add(b, x) },
                   else_branch = e () => (float[2] r) { r = Identity(x) }>
        b = my.Own(a)
        a = Abs(x)
    }
    <domain: "my", opset_import: ["": 18]> Own (p) => (q) { q = Mul(h, p) h = Add(p, p) }""")
    before = model.SerializeToString()
    assert run(tegula.compile(model), np.float32([-1, 3]), True)[0].tolist() == [-1, -21]
    assert model.SerializeToString() == before


def test_an_unnamed_node_is_known_by_its_position_before_sorting():
    model = model_of("(float[2] x) => (float[2] y) { y = Softmax<axis=3>(a) a = Exp(x) }")
    model.graph.node[0].name = ""
    with pytest.raises(tegula.TegulaError, match="node '#0': error: Softmax"):
        tegula.read(model)


def test_notes_of_tools_and_unused_weights_are_no_obstacle():
    model = model_of('(float[2] x) => (float[2] y) <string[1] labels={"cat"}> { y = Neg(x) }')
    model.graph.node[0].attribute.append(onnx.helper.make_attribute("__origin", "layer 1"))
    assert run(tegula.compile(model, target="reference"), [1.0, 2.0])[0].tolist() == [-1, -2]


@pytest.mark.parametrize("version", [-1, 2**40])
def test_an_impossible_opset_is_refused(version):
    model = model_of("(float[2] x) => (float[2] y) { y = other.Exp(x) }")
    model.opset_import.add(domain="other", version=version)
    with pytest.raises(tegula.TegulaError, match=f"m: error: the opset {version} of 'other'"):
        tegula.read(model)


@pytest.mark.parametrize("unknown", ["?", "", "*", "-1", "None", "unk", "<unknown>", -1, -7])
def test_placeholders_are_not_one_dimension(unknown):
    model = model_of("(float[a,b] x, float[c,n] w) => (float[d,n] y) { y = MatMul(x, w) }")
    for port in (*model.graph.input, *model.graph.output):
        for dim in port.type.tensor_type.shape.dim:
            if dim.dim_param != "n":
                setattr(dim, "dim_param" if isinstance(unknown, str) else "dim_value", unknown)
    compiled = tegula.compile(model, target="reference")
    assert [port.shape for port in compiled.inputs] == [("x.0", "x.1"), ("w.0", "n")]
    assert run(compiled, np.ones((1, 3), "f4"), np.ones((3, 2), "f4"))[0].tolist() == [[3, 3]]


def test_a_truncated_file_is_named(tmp_path):
    path = tmp_path / "cut.onnx"
    path.write_bytes(model_of(OLDER_OPSETS[0][1]).SerializeToString()[:-9])
    with pytest.raises(tegula.TegulaError, match=r"cut\.onnx: error: .* cut short"):
        tegula.read(path)


@pytest.mark.parametrize(
    ("text", "x", "expected"),
    [
        ("(int32[1,1] x) => (int32[1,1] y) { y = Gemm<alpha=0.5, beta=1.5>(x, x, x) }", [[4]], [[14]]),
        ("(float16[1] x) => (float16[1] y) <int64 e={2049}> { y = Pow(x, e) }", [-1], [-1]),
        ("(int32[3] x) => (int32[1] y) { y = ReduceMean(x) }", [-1, -2, -5], [-2]),
        ("(float[1] x) => (float[1] y) { y = ai.onnx.Add(x, x) }", [1], [2]),
    ],
)  # fmt: skip
def test_mixed_types_lose_nothing(text, x, expected):
    assert run(tegula.compile(model_of(text)), x)[0].tolist() == expected


@pytest.mark.parametrize("limit", ["float l={1e30}", "float[2] l={1, 2}"])
def test_constants_that_cannot_be_folded_are_located(limit):
    model = model_of(f"() => (float[n] y) <float s={{1}}, {limit}> {{ y = Range(s, l, s) }}")
    with pytest.raises(tegula.TegulaError, match="node 'make_y': error: Range: "):
        tegula.read(model)
