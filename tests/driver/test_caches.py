"""Arrays of a state whose sizes vary. The oracle is ONNX Runtime, given the past at each step."""

import numpy as np
import onnxruntime
import pytest
from decoders import PAIRS, POSITIONS, SPELLINGS, VOCABULARY, decoder, step_inputs
from harness import graph_module, model_of

import tegula

onnxruntime.set_default_logger_severity(3)


def spoil(state):
    """What lies past the length must have no effect."""
    for held in state._store.held:
        filled = held.array.copy()
        held.buffer[...], held.array[...] = np.nan, filled


def assert_steps_match(proto, model, feeds, start=None):
    session, state = onnxruntime.InferenceSession(proto.SerializeToString()), model.state(start)
    past, names = state.arrays(), [port.name for port in session.get_outputs()]
    for inputs in feeds:
        spoil(state)
        expected = dict(zip(names, session.run(None, inputs | past), strict=True))
        past = {name: expected.pop(name.replace("past", "present")) for name in past}
        actual = model.run(inputs, state=state) | state.arrays()
        assert list(actual) == [*expected, *past]
        for name, wanted in (expected | past).items():
            np.testing.assert_allclose(actual[name], wanted, 1e-4, 1e-5, err_msg=name, strict=True)
    return state


def check_decoder(spelling, target, batch, *ways):
    """Each way is the numbers of tokens in its steps. One program serves them all."""
    proto, dims = decoder(spelling), {"batch": batch}
    model = tegula.compile(proto, target=target, dims=dims, state=PAIRS, capacity={"past": POSITIONS})  # fmt: skip
    ids = np.random.default_rng(0).integers(0, VOCABULARY, (batch, POSITIONS))
    for chunks in ways:
        spans = zip(np.cumsum([0, *chunks]), chunks, strict=False)
        feeds = [step_inputs(model.inputs, ids[:, n : n + size], n) for n, size in spans]
        for inputs in feeds if "mask" in feeds[0] and spelling != "grouped" else ():
            inputs["mask"][-1, 1:2] = 0
        assert assert_steps_match(proto, model, feeds).length == POSITIONS
    assert len(model.reports) == 1
    return model


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_decoder_on_the_reference(spelling):
    # ONNX Runtime's grouped attention takes several tokens after a past only for one sequence.
    batch = 1 if spelling == "grouped" else 2
    check_decoder(spelling, "reference", batch, [5, 1, 5, 1], [POSITIONS])


@pytest.mark.parametrize(
    "spelling", [pytest.param(x, marks=[pytest.mark.full] * (x != "dynamo")) for x in SPELLINGS]
)
def test_a_decoder_appends_in_place_and_attends_up_to_the_length(spelling):
    model = check_decoder(spelling, "cpu", 1, [1] * POSITIONS, [4, 4, 4])
    kernels = [launch.kernel for launch in model.report.launches]
    scatters = [name for name in kernels if "scatter" in name]
    assert len(scatters) >= 2 and all(name.endswith("in_place") for name in scatters), kernels
    assert "copy" not in kernels
    operators = [name for launch in model.report.launches for name in launch.operators]
    assert sum("attention" in name for name in operators) == 1


@pytest.mark.full
def test_an_npu_takes_the_products_of_a_bucket_and_its_attention():
    proto, options = decoder("capped"), {"state": PAIRS, "dims": {"batch": 1, "tokens": 4}}
    model = tegula.compile(proto, target="npu1", force_npu=True, **options)
    exact = tegula.compile(proto, target="reference", **options)
    states = model.state(), exact.state()
    for ids in np.random.default_rng(0).integers(0, VOCABULARY, (2, 1, 4)):
        pairs = zip((model, exact), states, strict=True)
        actual, expected = (x.run({"ids": ids}, state=state)["logits"] for x, state in pairs)
        assert 0 < abs(actual - expected).max() < 0.05 * abs(expected).max()
    (report,) = model.reports
    assert {x.device for x in report.launches if "attention" in x.operators} == {"npu1"}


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


def compiled(proto, **options):
    options = {"target": "reference", "capacity": {"past": 6}, "dims": {"tokens": 2}} | options
    return tegula.compile(proto, state={"present": "past"}, **options)


def steps_of(*shape):
    return [{"x": x} for x in np.random.default_rng(0).standard_normal((3, *shape), np.float32)]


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
    "largest": "z, i = TopK<axis=1>(present, one)",
    "in_four_rows": "s = Concat<axis=0>(two, two, minus)  z = Reshape(present, s)",
    "growing_branch": """c = Greater(l, two)
        z = If(c) <then_branch=a () => (u) { u = Neg(present) }, else_branch=b () => (v) { v = Abs(present) }>""",
    "norm_along": "g = Constant<value=float[3] {1, 2, 3}>()  z = LayerNormalization<axis=1>(present, g)",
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
    assert_steps_match(proto, compiled(proto, target=target), steps_of(2, 2, 3))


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


def test_an_output_may_grow_without_being_paired():
    proto = growing("y = Neg(present)")
    assert_steps_match(proto, compiled(proto), steps_of(2, 2, 3))


@pytest.mark.parametrize(
    ("body", "steps"), [("y = Add(past, present)", 0), ("y, i = TopK<axis=1>(x, l)", 2)]
)
def test_a_length_for_which_the_model_is_wrong_is_refused_with_its_node(body, steps):
    taken = 0
    with pytest.raises(tegula.TegulaError, match="make_y"):
        state = (model := compiled(growing(body))).state()
        for inputs in steps_of(2, 2, 3):
            model.run(inputs, state=state)
            taken += 1
    assert taken == steps


REPLACED = {
    "prepended": "present = Concat<axis=1>(x, past)",
    "changed": "all = Concat<axis=1>(past, x)  present = Neg(all)",
    "window": "all = Concat<axis=1>(past, x)  present = Slice(all, back, far, one)",
    "stacked": """k, v = Split<num_outputs=2>(past)  a, b = Split<num_outputs=2>(x)
        keys = Concat<axis=1>(k, a)  values = Concat<axis=1>(v, b)  present = Concat<axis=0>(keys, values)""",
}  # fmt: skip


def vector_model(body):
    return model_of(f"""(float[2, tokens] x, float[2, past] past) => (present, y)
        <int64[1] one = {{1}}, int64[1] back = {{-3}}, int64[1] far = {{9223372036854775807}}>
        {{ {body}  y = ReduceSum(present, one) }}""")


@pytest.mark.parametrize(
    ("name", "target"), [*((name, "reference") for name in REPLACED), ("window", "cpu")]
)
def test_any_other_present_replaces_its_past(name, target):
    model = compiled(proto := vector_model(REPLACED[name]), dims={}, target=target)
    state = assert_steps_match(proto, model, [*steps_of(2, 1), steps_of(2, 3)[0]])
    assert (state.length, len(model.reports)) == (3 if name == "window" else 6, 1)
    with pytest.raises(tegula.TegulaError, match="each step overwrites 'past'"):
        state.rewind(1)


@pytest.mark.parametrize("parts", ["past, x, x, x, x", "x, x, x, x, past"])
def test_the_capacity_bounds_a_present_however_it_is_made(parts):
    model = compiled(vector_model(f"present = Concat<axis=1>({parts})"))
    with pytest.raises(tegula.TegulaError, match="holds 0 of 6 positions, and this step adds 8"):
        model.run(steps_of(2, 2)[0], state=model.state())


def test_a_past_may_be_appended_to_itself():
    proto = vector_model("present = Concat<axis=1>(past, past)")
    model = compiled(proto, capacity={"past": 8}, target="cpu")
    assert assert_steps_match(proto, model, steps_of(2, 2), {"past": [[1], [2]]}).length == 8


def test_without_a_capacity_the_room_doubles():
    proto = vector_model("present = Concat<axis=1>(past, x)")
    model = compiled(proto, capacity=None, dims={}, target="cpu")
    state, rooms = model.state(), set()
    for x in (whole := np.random.default_rng(0).random((40, 2, 50), np.float32)):
        model.run({"x": x}, state=state)
        rooms.add(state._store.held[0].buffer.shape[1])
    assert sorted(rooms) == [256, 600, 1300, 2700]
    np.testing.assert_array_equal(state.arrays()["past"], np.hstack(whole))
    state.rewind(7)
    assert repr(state) == "<tegula.State of 1 arrays, 7 positions filled>"


_CROSS = """(float[batch, tokens] x, float[batch, frames] past_cross, float[batch, seen] past_self)
    => (float[batch, frames] present_cross, float[batch, total] present_self, y) <int64[1] one = {1}> {
    present_cross = Identity(past_cross)  present_self = Concat<axis=1>(past_self, x)
    a = ReduceSum(past_cross, one)  b = ReduceSum(present_self, one)  y = Mul(a, b) }"""


def test_a_cache_that_is_passed_through_is_set_once_and_never_copied():
    model = tegula.compile(proto := model_of(_CROSS), state={"present_*": "past_*"})
    state = model.state({"past_cross": np.float32([[1, 2, 3], [4, 5, 6]])})
    cross = state._store.held[0].buffer
    assert model.run({"x": [[1, 2], [0, 1]]}, state=state)["y"].tolist() == [[18], [15]]
    state.rewind(1)
    assert_steps_match(proto, model, steps_of(2, 1), state.arrays())
    assert (state.length, state._store.held[0].array.shape) == (1, (2, 3))
    assert state._store.held[0].buffer is cross
    assert "copy" not in [launch.kernel for launch in model.report.launches]
    with pytest.raises(tegula.TegulaError, match=r"'past_cross' is \[2, 3\], but this call needs"):
        model.run({"x": [[1]]}, state=state)
    state.reset()
    assert model.run({"x": [[1]]}, state=state)["y"].tolist() == [[0]]


# As Optimum merges them: with the cache, a placeholder stands for the encoder's keys.
_MERGED = """(float[batch, tokens] x, float[batch, frames] encoded, bool[1] use_cache_branch,
    float[batch, kept] past_cross, float[batch, seen] past_self)
    => (float[batch, kept] present_cross, float[batch, total] present_self, y) <int64[1] one = {1}> {
    present_cross, present_self, y = If(use_cache_branch) <
        then_branch = cached () => (c, s, z) { c = Constant<value = float[0, 1] {}>()
            s = Concat<axis=1>(past_self, x)  a = ReduceSum(past_cross, one)  b = ReduceSum(s, one)  z = Mul(a, b) },
        else_branch = first () => (c, s, z) { c = Neg(encoded)
            s = Abs(x)  a = ReduceSum(c, one)  b = ReduceSum(s, one)  z = Mul(a, b) }> }"""


@pytest.mark.parametrize("target", ["reference", pytest.param("cpu", marks=pytest.mark.full)])
def test_a_merged_decoder_computes_the_cross_attention_cache_in_its_first_step(target):
    model = tegula.compile(model_of(_MERGED), state={"present_*": "past_*"}, target=target)
    state, sums = model.state(), []
    for x in ([1, 2], [3], [4]):
        inputs = {"x": [x], "encoded": [[1, 1, 0]], "use_cache_branch": [state.length > 0]}
        sums.append(model.run(inputs, state=state)["y"].item())
    assert (sums, state.length) == ([-6, -12, -20], 4)
    assert state.arrays()["past_cross"].tolist() == [[-1, -1, 0]]


def test_attention_to_an_empty_past_gives_zeros():
    proto = growing("""t = Transpose<perm=[0, 2, 1]>(past)  scores = MatMul(x, t)
        weights = Softmax(scores)  y = MatMul(weights, past)""")
    model = compiled(proto, target="cpu")
    assert any("attention" in launch.operators for launch in model.report.launches)
    assert_steps_match(proto, model, steps_of(2, 2, 3))


@pytest.mark.parametrize("target", ["reference", pytest.param("cpu", marks=pytest.mark.full)])
def test_grouped_attention_appends_in_place_when_its_total_length_is_an_input(target):
    proto = model_of("""(float[1,t,16] q, float[1,t,8] k, int32[1] last, int32 total,
        float[1,1,n,8] past_k, float[1,1,n,8] past_v) => (y, present_k, present_v) {
        y, present_k, present_v = com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=1>(q, k, k, past_k, past_v, last, total) }""")
    model = tegula.compile(proto, state={"present_*": "past_*"}, target=target)
    rng = np.random.default_rng(0)

    def inputs(tokens, total):
        q, k = (rng.random((1, tokens, width), np.float32) for width in (16, 8))
        return {"q": q, "k": k, "last": np.int32([total - 1]), "total": np.array(total, np.int32)}

    state = assert_steps_match(proto, model, [inputs(3, 3), inputs(1, 4), inputs(1, 5)])
    state.rewind(2)
    with pytest.raises(tegula.TegulaError, match="must grow by the tokens of its step"):
        model.run(inputs(1, 6), state=state)
    with pytest.raises(tegula.TegulaError, match="out of range"):
        model.run(inputs(1, 6) | {"total": 3}, state=state)
    assert state.length == 2


def test_each_cache_may_have_dimensions_of_its_own_without_names():
    proto = decoder("capped")
    for port in proto.graph.input[1:]:
        for axis in (0, 2):
            port.type.tensor_type.shape.dim[axis].dim_param = "?"
    model = tegula.compile(proto, target="reference", state=PAIRS)
    start = dict.fromkeys(["past.key", "past.value"], np.zeros((1, 2, 0, 8)))
    state = assert_steps_match(proto, model, [{"ids": np.int64([x])} for x in ([1, 2], [3])], start)
    state.rewind(1)
    assert [x.shape[2] for x in state.arrays().values()] == [1, 1]


@pytest.mark.full
def test_ir_with_a_cache_passes_a_check_of_each_pass(tmp_path):
    (path := tmp_path / "step.mlir").write_text("""
    !past = tensor<?x4xf32, "n">
    !present = tensor<?x4xf32, "n + 1">
    func.func @main(%x: tensor<1x4xf32>, %past: !past) -> (tensor<4xf32>, !present) {
      %present = ccuo.concat %past, %x {axis = 0} : (!past, tensor<1x4xf32>) -> !present
      %y = ccuo.reduce %present {combiner = "add", axes = [0]} : (!present) -> tensor<4xf32>
      return %y, %present : tensor<4xf32>, !present
    }""")
    model = tegula.compile(path, state={"out1": "past"}, check_each={"x": np.ones((1, 4))})
    state = model.state()
    assert [model.run({"x": [[x] * 4]}, state=state)["out0"][0] for x in (1, 2, 4)] == [1, 3, 7]
    state.rewind(1)
    assert model.run({"x": [[5] * 4]}, state=state)["out0"][0] == 6


def test_a_length_beyond_a_table_of_the_model_is_refused():
    options = {"dims": {"batch": 1}, "state": PAIRS, "capacity": {"past": 20}}
    model = tegula.compile(decoder("sliced_table"), target="reference", **options)
    model.run({"ids": [[0] * POSITIONS]}, state=(state := model.state()))
    with pytest.raises(tegula.TegulaError, match=r"make_(biased|spots)"):
        model.run({"ids": [[0]]}, state=state)
    assert state.length == POSITIONS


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
