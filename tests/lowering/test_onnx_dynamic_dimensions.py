"""Axes that grow with a state. The oracle is ONNX Runtime, which is given the past at each step."""

import itertools

import numpy as np
import onnxruntime
import pytest
from decoders import PAIRS, POSITIONS, SPELLINGS, VOCABULARY, decoder, step_inputs
from harness import graph_module, model_of

import tegula

onnxruntime.set_default_logger_severity(3)


def spoil(state):
    """What lies past the length must have no effect."""
    for part, buffer in zip(state._parts, state._buffers, strict=True):
        np.moveaxis(buffer, part.axis, 0)[state.length :] = np.nan


def assert_steps_match(proto, model, feeds):
    session, state = onnxruntime.InferenceSession(proto.SerializeToString()), model.state()
    past, names = state.arrays(), [port.name for port in session.get_outputs()]
    for inputs in feeds:
        spoil(state)
        expected = dict(zip(names, session.run(None, inputs | past), strict=True))
        past = {name: expected.pop(name.replace("past", "present")) for name in past}
        actual = model.run(inputs, state=state) | state.arrays()
        assert list(actual) == [*expected, *past]
        for name, wanted in (expected | past).items():
            np.testing.assert_allclose(actual[name], wanted, 1e-4, 1e-5, err_msg=name, strict=True)
    assert state.length == state.capacity


def check_decoder(spelling, target, chunks, batch):
    proto, dims = decoder(spelling), {"batch": batch, "tokens": sorted(set(chunks))}
    model = tegula.compile(proto, target=target, dims=dims, state=PAIRS, capacity={"past": POSITIONS})  # fmt: skip
    ids, starts = np.random.default_rng(0).integers(0, VOCABULARY, (batch, POSITIONS)), np.cumsum([0, *chunks])  # fmt: skip
    feeds = [step_inputs(model.inputs, ids[:, n : n + size], n) for n, size in zip(starts, chunks, strict=False)]  # fmt: skip
    for inputs in feeds if "mask" in feeds[0] and spelling != "grouped" else ():
        inputs["mask"][-1, 1:2] = 0
    assert_steps_match(proto, model, feeds)
    return model


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_decoder_on_the_reference(spelling):
    # ONNX Runtime's grouped attention takes several tokens after a past only for one sequence.
    check_decoder(spelling, "reference", [5, 1, 5, 1], 1 if spelling == "grouped" else 2)


QUICK = {("dynamo", 1), ("capped", 1), ("grouped", 1)}


@pytest.mark.parametrize(
    ("spelling", "tokens"),
    [
        pytest.param(*case, marks=[pytest.mark.full] if case not in QUICK else [])
        for case in itertools.product(SPELLINGS, (1, 4))
    ],
)
def test_a_decoder_appends_in_place_and_attends_up_to_the_length(spelling, tokens):
    model = check_decoder(spelling, "cpu", [tokens] * (POSITIONS // tokens), 1)
    kernels = [launch.kernel for launch in model.report.launches]
    assert sum(name.endswith("in_place") and "scatter" in name for name in kernels) == 2, kernels
    assert "copy" not in kernels
    operators = [name for launch in model.report.launches for name in launch.operators]
    assert sum("attention" in name for name in operators) == (spelling != "summed_mask")


def test_a_step_may_fill_the_whole_capacity():
    for spelling in SPELLINGS:
        check_decoder(spelling, "reference", [POSITIONS], 1)


def growing(body, outputs="y", opset=18, inputs=""):
    """`present` is [2, length + tokens, 3]; `n` is that extent as a vector, and `l` the past's."""
    text = f"""
    (float[2, tokens, 3] x, float[2, past, 3] past {inputs}) => (float[2, total, 3] present, {outputs})
    <int64 i0 = {{0}}, int64 i1 = {{1}}, int64[1] zero = {{0}}, int64[1] one = {{1}},
     int64[1] two = {{2}}, int64[1] three = {{3}}, int64[1] minus = {{-1}}, int64[1] back = {{-3}},
     int64[1] far = {{9223372036854775807}}, int64[1] before = {{-9223372036854775807}}>
    {{
        present = Concat<axis=1>(past, x)
        n = Shape<start=1, end=2>(present)  l = Shape<start=1, end=2>(past)
        {body}
    }}"""
    return model_of(text, opset)


def compiled(proto, tokens=2, **options):
    options = {"target": "reference", "capacity": {"past": 6}} | options
    return tegula.compile(proto, dims={"tokens": tokens}, state={"present": "past"}, **options)


# Each makes z, whose extents, and whose elements weighted by their places, are then compared.
_DIGEST = """
    shape = Shape(z)  real = Cast<to=1>(z)  flat = Reshape(real, minus)  size = Size(z)
    places = Range(i0, size, i1)  angles = Cast<to=1>(places)  factors = Cos(angles)
    y = MatMul(flat, factors)
"""
# fmt: off
BODIES = {
    **{kind: f"z = Reduce{kind}(present, one)" for kind in ("Sum", "Mean", "Prod", "Max", "Min", "L2", "LogSumExp")},
    "sum_of_nothing": "z = ReduceSum<keepdims=0>(past, one)",
    "mean_across": "z = ReduceMean<keepdims=0>(present, two)",
    "argmin": "z = ArgMin<axis=1>(present)",
    "log_softmax": "z = LogSoftmax<axis=1>(present)",
    "reverse_sum": "z = CumSum<reverse=1>(present, i1)",
    "norm": "g = Constant<value=float[3] {1, 2, 3}>()  z = LayerNormalization(present, g)",
    "function": "z = Softsign(present)",
    "outer": "t = Transpose<perm=[0, 2, 1]>(past)  z = MatMul(present, t)",
    "window": "z = Slice(present, back, far, one)",
    "newest": "z = Slice(present, l, n, one)",
    "reversed": "z = Slice(present, minus, before, one, minus)",
    "every_other": "z = Slice(present, one, far, one, two)",
    "halved": "h = Div(n, two)  z = Slice(present, h, minus, one)",
    "joined": "z = Concat<axis=1>(x, past, present, x)",
    "twice": "z = Concat<axis=1>(past, x, x)",
    "beside": "z = Concat<axis=2>(present, present)",
    "split": "sizes = Concat<axis=0>(l, two)  a, b = Split<axis=1>(present, sizes)  z = Concat<axis=1>(b, a)",
    "split_across": "a, z = Split<axis=2, num_outputs=2>(present)",
    "flattened": "z = Flatten<axis=2>(present)",
    "regrouped": "s = Concat<axis=0>(n, minus)  z = Reshape(present, s)",
    "squeezed": "u = Unsqueeze(present, two)  z = Squeeze(u, two)",
    "tiled": "s = Concat<axis=0>(n, two, one)  z = Tile(present, s)",
    "padded": "s = Concat<axis=0>(zero, one, one, l, n, zero)  c = Constant<value_float=2.0>()  z = Pad(present, s, c)",
    "last": "z = Gather<axis=1>(present, minus)",
    "gathered": "m = Squeeze(n)  r = Range(i0, m, i1)  i = Sub(minus, r)  z = Gather<axis=1>(present, i)",
    "elements": "i = ArgMax<axis=1>(present)  z = GatherElements<axis=1>(present, i)",
    "tuples": "s = Concat<axis=0>(n, two)  i = Expand(minus, s)  z = GatherND(present, i)",
    "scattered": """t = Transpose<perm=[1, 0, 2]>(present)  p = Transpose<perm=[1, 0, 2]>(past)  m = Squeeze(l)
        r = Range(i0, m, i1)  c = Sub(minus, r)  i = Unsqueeze(c, one)  z = ScatterND(t, i, p)""",
    "branch": "c = Greater(n, zero)  z = If(c) <then_branch=a () => (u) { u = Neg(present) }, else_branch=b () => (v) { v = Abs(x) }>",
    "branch_on_length": """c = Greater(l, two)
        z = If(c) <then_branch=a () => (u) { u = ReduceSum(past, one) }, else_branch=b () => (v) { v = ReduceMax(present, one) }>""",
}
# fmt: on


NATIVE = "Mean", "outer", "window", "joined", "twice", "regrouped", "scattered", "branch_on_length"


@pytest.mark.parametrize(
    ("name", "target"),
    [(name, "reference") for name in BODIES]
    + [pytest.param(name, "cpu", marks=pytest.mark.full) for name in NATIVE],
)
def test_an_operator_follows_the_length(name, target):
    proto = growing(BODIES[name] + _DIGEST, "y, shape")
    feeds = [{"x": x} for x in np.random.default_rng(0).standard_normal((3, 2, 2, 3), np.float32)]
    assert_steps_match(proto, compiled(proto, target=target), feeds)


def test_an_index_past_the_length_fails_and_leaves_the_state_as_it_was():
    model = compiled(growing("y = Gather<axis=1>(present, i)", inputs=", int64 i"), target="cpu")
    state, x = model.state(), np.ones((2, 2, 3), np.float32)
    for index in (2, -3):
        with pytest.raises(tegula.TegulaError, match=r"make_y.*out of range"):
            model.run({"x": x, "i": index}, state=state)
    assert model.run({"x": x * 2, "i": -2}, state=state)["y"].tolist() == [[2] * 3] * 2
    assert state.length == 2


def test_how_much_a_step_appends_is_found_from_the_graph():
    text = """(float[tokens] x, float[past] past, float[total] mask) => (float[total] present, y) {
        present = Concat<axis=0>(past, x, x, x)  y = MatMul(present, mask)
    }"""
    model = compiled(proto := model_of(text), capacity={"past": 12})
    feeds = [{"x": np.float32([n, 1]), "mask": np.arange(n, dtype=np.float32)} for n in (6, 12)]
    assert_steps_match(proto, model, feeds)


# fmt: off
REFUSED = {
    "k = Constant<value=int64[1] {1}>()  y, i = TopK<axis=1>(present, k)":
        r"make_y.*TopK: it needs static shapes, but its input 'present' of \[2, length \+ 2, 3\] grows",
    "y = Neg(present)": r"make_y.*the output 'y' of \[2, length \+ 2, 3\] grows, but is not of the state",
    "y = Add(past, present)": r"make_y.*\[2, length, 3\] and \[2, length \+ 2, 3\] do not broadcast",
    "s = Concat<axis=0>(four, minus)  y = Reshape(present, s)".replace("four", "two, two"): "make_y.*equally many elements",
    "y = Squeeze(past)": "make_y.*cannot drop axis 1",
    "y, i = TopK<axis=1>(x, l)": "make_y.*'l' decides a shape, but its value is known only at run time",
    "g = Constant<value=float[3] {1, 2, 3}>()  y = LayerNormalization<axis=1>(present, g)": "cannot normalise along axis 1",
    "c = Greater(l, two)  y = If(c) <then_branch=a () => (u) { u = Neg(present) }, else_branch=b () => (v) { v = Abs(present) }>":
        "make_y.*If: 'c' decides a shape",
}
# fmt: on


@pytest.mark.parametrize(("body", "message"), REFUSED.items())
def test_what_cannot_follow_the_length_is_refused_with_its_node(body, message):
    with pytest.raises(tegula.TegulaError, match=message):
        compiled(growing(body))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("present = Concat<axis=0>(x, past)", "it is not 'past' with more appended along axis 0"),
        ("all = Concat<axis=0>(past, x)  present = Neg(all)", "it is not 'past' with more"),
        ("present = Concat<axis=0>(past, past)", r"is \[2 length\], but must be \[length \+ 2\]"),
        ("present = Concat<axis=0>(past, x, x, x, x)", "appends 8 positions, but the capacity is 6"),
    ],
)  # fmt: skip
def test_a_present_must_be_its_past_with_more_appended(body, message):
    with pytest.raises(tegula.TegulaError, match=f"make_present.*{message}"):
        compiled(model_of(f"(float[tokens] x, float[past] past) => (present) {{ {body} }}"))


def test_attention_to_an_empty_past_gives_zeros():
    proto = growing("""t = Transpose<perm=[0, 2, 1]>(past)  scores = MatMul(x, t)
        weights = Softmax(scores)  y = MatMul(weights, past)""")
    model = compiled(proto, target="cpu")
    assert any("attention" in launch.operators for launch in model.report.launches)
    feeds = [{"x": x} for x in np.random.default_rng(0).standard_normal((3, 2, 2, 3), np.float32)]
    assert_steps_match(proto, model, feeds)


def test_a_capacity_beyond_a_table_of_the_model_is_refused():
    options = {"dims": {"batch": 1, "tokens": 1}, "state": PAIRS, "capacity": {"past": 20}}
    with pytest.raises(
        tegula.TegulaError, match=r"(?s)make_biased.*more than the model has positions"
    ):
        tegula.compile(decoder("sliced_table"), **options)


@pytest.mark.parametrize(("which", "fill"), [(0, 0.0), (1, 0.0), (0, 1.0)])
def test_attention_is_recognised_only_if_all_its_tails_are_hidden_alike(which, fill):
    def write(q, k, v, *lengths):
        scores = (q @ k).op("mask_tail", lengths[0], axis=2, value=-np.inf)
        weights = scores.op("softmax", axis=2).op("mask_tail", lengths[0], axis=2)
        return weights @ v.op("mask_tail", lengths[which], axis=1, value=fill)

    module = graph_module(write, "2x1x3xf32", "2x3x5xf32", "2x5x3xf32", "i64", "i64")
    tegula.apply(module, "recognize", check_each=True)
    assert ("ccuo.attention" in str(module)) == (not which and not fill)


def test_a_shape_may_follow_from_the_length_by_a_long_chain():
    chain = " ".join(f"t{n + 1} = Neg(t{n})" for n in range(600))
    proto = model_of(f"""(float[1,1] x, float[1,n] past) => (float[1,1] y, float[1,m] present)
        <int64[1] wide={{20}}, int64[1] first={{0}}> {{
        present = Concat<axis=1>(past, x)  size = Shape<start=1>(present)  t0 = Expand(size, wide)
        {chain}  again = Gather(t600, first)  row = Reshape(present, again)  y = ReduceSum(row) }}""")
    model = tegula.compile(proto, target="reference", state={"present": "past"}, capacity={"n": 3})
    state = model.state()
    assert [model.run({"x": [[x]]}, state=state)["y"].item() for x in (1, 2, 4)] == [1, 3, 7]


def test_unidirectional_attention_with_a_bias_and_fewer_keys_than_queries():
    proto = model_of("""(float[1,3,4] q, float[1,2,4] k, float[1,1,1,1] b, float[1,2,n,2] past_k, float[1,2,n,2] past_v)
        => (float[1,3,4] y, float[1,2,m,2] present_k, float[1,2,m,2] present_v) <int64[3] rows={1,1,3}, int64[1] two={2}> {
        before = Shape<start=2, end=3>(past_k)  keys = Add(before, two)  shape = Concat<axis=0>(rows, keys)  bias = Expand(b, shape)
        y, present_k, present_v = com.microsoft.MultiHeadAttention<num_heads=2, unidirectional=1>(q, k, k, "", "", bias, past_k, past_v) }""")
    pairs, rng = {"present_*": "past_*"}, np.random.default_rng(0)
    model = tegula.compile(proto, target="reference", state=pairs, capacity={"n": 6})
    shapes = {"q": (1, 3, 4), "k": (1, 2, 4), "b": (1, 1, 1, 1)}
    feeds = [{x: rng.standard_normal(shapes[x], np.float32) for x in shapes} for _ in range(3)]
    assert_steps_match(proto, model, feeds)
