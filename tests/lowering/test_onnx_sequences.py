"""ONNX's sequences, against ONNX Runtime."""

import io

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest

import tegula

NUMBERS = "<int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64 last = {-1}, bool yes = {1}>"
APPEND = """<body = body (int64 i, bool go, seq(float) old) => (bool on, seq(float) new) {
    on = Identity(go)
    f = Cast<to=1>(i)
    row = Add(x, f)
    new = SequenceInsert(old, row)
}>"""
CHOOSE = """<
    then_branch = a () => (seq(float) p) { p = SequenceConstruct(x, x) },
    else_branch = b () => (seq(float) q) { q = SequenceConstruct(x) }
>"""
JOIN = "y = ConcatFromSequence<axis=0>(s)"

GENERAL = {
    "edits": f"""e = SequenceEmpty(); n = Neg(x); w = Concat<axis=0>(x, n)
        a = SequenceInsert(e, x); b = SequenceInsert(a, n, zero); c = SequenceInsert(b, w, last)
        d = SequenceInsert(c, n); f = SequenceErase(d); g = SequenceErase(f, zero)
        s = Identity(g); {JOIN}""",
    "stack": "s = SequenceConstruct(x, x); y = ConcatFromSequence<axis=-1, new_axis=1>(s)",
    "unbind": """s = SplitToSequence<axis=1, keepdims=0>(x); l = SequenceLength(s)
        p = Sub(l, two); y = SequenceAt(s, p)""",
    "chunks": "s = SplitToSequence<axis=-1>(x, two); y = SequenceAt(s, last)",
    "computed position": "s = SplitToSequence<axis=1>(x); y = SequenceAt(s, k)",
    "map": """t = SplitToSequence<axis=1>(x, two)
        s = SequenceMap(t, t, k) <body = body (float[] a, float[] b, int64 c) => (float[] d) {
            f = Cast<to=1>(c); m = Mul(a, b); d = Add(m, f)
        }>; y = ConcatFromSequence<axis=1>(s)""",
    "loop": f"e = SequenceEmpty(); s = Loop(two, yes, e) {APPEND}; {JOIN}",
    "if": f"s = If(yes) {CHOOSE}; {JOIN}",
    "read in a loop": """s = SplitToSequence<axis=1>(x, two); l = SequenceLength(s)
        y = Loop(l, yes) <body = body (int64 i, bool go) => (bool on, float t) {
            on = Identity(go); a = SequenceAt(s, i); t = ReduceSum<keepdims=0>(a)
        }>""",
}
ROWS = "h = Shape(x); r = Gather(h, zero)"
FOR_EACH_LENGTH = {
    "split": "s = SplitToSequence(x, two); y = SequenceAt(s, last)",
    "loop": f"{ROWS}; e = SequenceEmpty(); s = Loop(r, yes, e) {APPEND}; {JOIN}",
    "if": f"{ROWS}; c = Greater(r, two); s = If(c) {CHOOSE}; {JOIN}",
}


def parsed(nodes, rows="n", output="float[] y"):
    header = '<ir_version: 10, opset_import: ["": 21]>'
    graph = f"g (float[{rows}, 5] x, int64 k) => ({output}) {NUMBERS} {{ {nodes} }}"
    return onnx.parser.parse_model(header + graph.replace(";", "\n"))


def compared(proto, rows):
    model = tegula.compile(proto, target="reference")
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    for count in rows:
        arrays = {"x": np.arange(count * 5, dtype="f").reshape(count, 5), "k": np.array(-2)}
        inputs = {port.name: arrays[port.name] for port in model.inputs}
        pairs = zip(model.run(inputs).values(), session.run(None, inputs), strict=True)
        for ours, theirs in pairs:
            np.testing.assert_allclose(ours, theirs, rtol=1e-6, strict=True)
    return model


@pytest.mark.parametrize("name", GENERAL)
def test_one_program_for_all_sizes(name):
    (report,) = compared(parsed(GENERAL[name]), (1, 4)).reports
    assert not report.dims and not report.guards


@pytest.mark.parametrize("name", FOR_EACH_LENGTH)
def test_a_length_that_follows_from_sizes(name):
    compared(parsed(FOR_EACH_LENGTH[name]), (1, 4, 3))


@pytest.mark.parametrize(
    "nodes",
    [
        f"m = Neg(k); e = SequenceEmpty(); [bad] s = Loop(m, yes, e) {APPEND}; {JOIN}",
        f"c = Less(k, two); [bad] s = If(c) {CHOOSE}; {JOIN}",
        f"m = Neg(k); [bad] s = SplitToSequence(x, m); {JOIN}",
        "s = SplitToSequence(x, two); [bad] y = SequenceAt(s, k)",
    ],
    ids=["loop", "if", "split", "position"],
)
def test_what_depends_on_data_is_compiled_for_each_value(nodes, caplog):
    compared(parsed(nodes, rows=3), [3])
    (message,) = caplog.messages
    assert "node 'bad'" in message and "depends on data" in message


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        (f"[bad] s = SplitToSequence(x, zero); {JOIN}", "must be at least 1"),
        ("s = SequenceConstruct(x); [bad] y = SequenceAt(s, one)", "of 1 has no position 1"),
        (f"s = SequenceEmpty(); [bad] {JOIN}", "the sequence is empty"),
        (f"[bad] s = SequenceConstruct(x, k); {JOIN}", "a sequence of f32 cannot hold"),
        ("s = SequenceConstruct(x); [bad] y = Relu(s)", "input 0 must be a tensor"),
        ("[bad] y = SequenceLength(x)", "input 0 must be a sequence"),
    ],
)  # fmt: skip
def test_refusals(nodes, message):
    with pytest.raises(tegula.TegulaError, match=message) as caught:
        tegula.compile(parsed(nodes, rows=3), target="reference")
    assert "bad" in caught.value.place


@pytest.mark.parametrize("output", ["seq(float) y", "y"])
def test_a_sequence_is_no_output(output):
    with pytest.raises(tegula.TegulaError, match=r"sequence.*output 'y'|output 'y'.*sequence"):
        tegula.compile(parsed("y = SequenceConstruct(x)", 3, output), target="reference")


@pytest.mark.full
@pytest.mark.filterwarnings("ignore")
def test_what_torchscript_exports():
    torch = pytest.importorskip("torch")

    class Traced(torch.nn.Module):
        def forward(self, x):
            stacks = torch.hstack([x, -x]), torch.vstack([x, -x])
            parts = *torch.tensor_split(x, 2, 1), *x.split(2, 1), *x.unbind(1), *x.chunk(2)
            return *stacks, *parts

    class Scripted(torch.nn.Module):
        def forward(self, x):
            rows = []
            for i in range(x.size(0)):
                rows.append(x[i] * i)
            for part in x.split(2):
                rows.append(part.sum(0))
            return torch.stack(rows), x.unbind(0)[-1]

    for module in (Traced(), torch.jit.script(Scripted())):
        options = {"input_names": ["x"], "dynamic_axes": {"x": {0: "n"}}, "dynamo": False}
        torch.onnx.export(module, (torch.ones(4, 5),), file := io.BytesIO(), **options)
        proto = onnx.load_from_string(file.getvalue())
        assert any("Sequence" in node.op_type for node in proto.graph.node)
        compared(proto, [5])
