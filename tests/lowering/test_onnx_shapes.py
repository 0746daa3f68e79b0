"""Shapes, indices, linear algebra, signals and recurrent layers, beyond ONNX's node tests."""

import numpy as np
import onnx
import pytest
from harness import assert_matches_onnx_runtime, model_of, run

import tegula
from tegula import TegulaError
from tegula.dialects.program.module import functions
from tegula.driver.checking.sampling import sample_inputs

RNG = np.random.default_rng(0)
full = pytest.mark.full


def floats(*shape):
    return RNG.standard_normal(shape, np.float32)


def ints(values):
    return np.array(values, np.int64)


def model_with(nodes, arrays, opset=21):
    """The inputs are a, b, c and so on, and the outputs are those of the last node."""
    model = model_of(f"() => () {{ {nodes} }}", opset)
    for name, array in zip("abcdefgh", arrays, strict=False):
        code = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, code, array.shape))
    model.graph.output.extend(
        onnx.ValueInfoProto(name=name) for name in model.graph.node[-1].output
    )
    return model


def case(nodes, *arrays, opset=21, marks=()):
    return pytest.param(model_with(nodes, arrays, opset), arrays, id=nodes[:60], marks=marks)


def layer(gates, directions, steps=4, batch=3):
    """X, W, R, B, the lengths and the first hidden state."""
    rows, lengths = gates * 5, np.int32([steps, 0, 2][:batch])
    weights = floats(directions, rows, 2), floats(directions, rows, 5), floats(directions, 2 * rows)
    return floats(steps, batch, 2), *weights, lengths, floats(directions, batch, 5)


NGRAMS = "min_gram_length=1, max_gram_length=3, max_skip_count=2, ngram_counts=[0, 2, 6], ngram_indexes=[4, 0, 1, 3, 2], pool_int64s=[1, 7, 0, 1, 2, 2, 1, 0, 2], weights=[0.5, 2.0, 3.0, 4.0, 5.0]"  # fmt: skip

# fmt: off
MATCHES = [
    case("y = Pad<pads=[1, -1, 0, 2], value=1.5>(a)", floats(2, 3), opset=7),
    case('y = Pad<mode="reflect">(a, b)', floats(3, 5), ints([2, -1, 1, 3])),
    case("y = Pad(a, b, c, d)", ints([[1, 2]]), ints([1, 2]), ints(2**60 + 1), ints([-1])),
    case("y = Pad(a, b)", floats(4), ints([1, -1])),
    case("y = Slice<starts=[-2], ends=[99], axes=[1]>(a)", floats(2, 5), opset=9),
    case("y = Gather<axis=-1>(a, b)", floats(2, 5), ints([[-5, 4], [-1, 0]])),
    case("y = GatherElements<axis=-2>(a, b)", floats(3, 4), ints([[-3, 2, -1]])),
    case("y = GatherND<batch_dims=1>(a, b)", floats(2, 3, 4), ints([[-3, -1], [2, -4]])),
    case("y = Scatter<axis=-1>(a, b, c)", floats(2, 3), ints([[2], [0]]), floats(2, 1), opset=10),
    case('y = ScatterND<reduction="max">(a, b, c)', floats(3, 2), ints([[-1], [2]]), floats(2, 2)),
    case("y = OneHot<axis=-2>(a, b, c)", np.float32([-1, 2, 9]), np.float32([3]), floats(2)),
    case("y = Range(a, b, c)", ints(2**60), ints(2**60 + 7), ints(3)),
    case("y = Compress<axis=-1>(a, b)", floats(2, 4), np.array([False, True, True])),
    case("y = NonZero(a)", np.float32([[[0, np.nan], [-0.0, 2]]])),
    case("y = NonZero(a)", np.zeros((2, 3), np.int32)),
    case("y = Trilu<upper=0>(a, b)", floats(3, 4), ints(2**62)),
    case("y = Gemm<transA=1, alpha=2.0>(a, b, c)", floats(3, 2), floats(3, 4), floats(2, 1), opset=7),
    case('y = Einsum<equation="ab,bc,cd->da">(a, b, c)', floats(2, 3), floats(3, 4), floats(4, 5)),
    case("y = Det(a)", np.float32([[[0, 1], [1, 0]], [[1, 2], [2, 4]], [[0, 0], [0, 1]]])),
    case("y = DFT<axis=-3>(a, b)", floats(1, 5, 2, 1), ints(8), opset=17),
    case(f'y = TfIdfVectorizer<mode="TFIDF", {NGRAMS}>(a)', RNG.integers(3, size=(2, 12)), marks=full),
    case("y = Gather(a, b)", floats(3, 2), ints([])),
    case("y = Tile(a, b)", floats(0, 2), ints([2, 2])),
    case("y = Concat<axis=-1>(a, b)", floats(2, 0), floats(2, 3)),
    case("y = MatMul(a, b)", floats(2, 0), floats(0, 3)),
    case("y = ScatterElements(a, b, c)", floats(3), ints([]), floats(0)),
    case("y = NonZero(a)", floats(0, 2)),
    case("y, i, j, n = Unique(a)", floats(0)),
    case("y = Transpose<perm=[2, 0, 1]>(a)", floats(3, 77, 75)),
    case("y = Transpose(a)", RNG.integers(99, size=(131, 130), dtype=np.uint8), marks=full),
    case("y = Tile(a, b)", floats(3, 9), ints([2, 5])),
    case('y, h = RNN<hidden_size=5, direction="bidirectional", activations=["LeakyRelu", "Affine"], activation_alpha=[0.3, 0.2], activation_beta=[0.1]>(a, b, c, d, e, f)', *layer(1, 2), opset=7, marks=full),
    case('y, h = GRU<hidden_size=5, direction="reverse", linear_before_reset=1, clip=2.0>(a, b, c, d, e, f)', *layer(3, 1)),
    case('y, h = GRU<hidden_size=5, activations=["HardSigmoid", "Softsign"], activation_alpha=[0.3], activation_beta=[0.4]>(a, b, c, d, e, f)', *layer(3, 1), marks=full),
    case('y, s, t = LSTM<hidden_size=5, direction="bidirectional", clip=0.9>(a, b, c, d, e, f, g, h)', *layer(4, 2), floats(2, 3, 5), floats(2, 15), marks=full),
    case('y, s = LSTM<hidden_size=5, input_forget=1, activations=["Sigmoid", "Elu", "Softplus"], activation_alpha=[0.7]>(a, b, c, d, e, f)', *layer(4, 1), marks=full),
]

# In each, the second input has an index that is out of range on its own axis only.
OUT_OF_RANGE = [
    case("y = Gather<axis=1>(a, b)", floats(9, 3), ints([0, 3])),
    case("y = GatherElements<axis=1>(a, b)", floats(9, 3), ints([[0, -4]])),
    case("y = GatherND(a, b)", floats(9, 3), ints([[0, 3]])),
    case("y = ScatterElements<axis=1>(a, b, c)", floats(9, 3), ints([[3]]), floats(1, 1)),
    case("y = ScatterND(a, b, c)", floats(9, 3), ints([[1, -4]]), floats(1)),
    case("y = TensorScatter<axis=1>(a, c, b)", floats(2, 3), ints([2, 0]), floats(2, 2), opset=24),
    case("y = ReverseSequence(a, b)", floats(3, 2), ints([1, -1])),
    case("y = Gather(a, b)", floats(0, 2), ints([0])),
    case("y = GroupedMatMul(a, c, b)", floats(1, 2), ints([[-1]]), floats(3, 2, 2), opset=29, marks=full),
]

REFUSALS = [
    ("y = Gather<axis=2>(a, b)", [floats(2, 3), ints(0)], "axis 2 is out of range"),
    ("y = GatherND(a, b)", [floats(2), ints([[0, 0]])], "tuples of 2 indices"),
    ("y = GatherElements(a, b)", [floats(2, 1), ints([[0, 0]])], "no larger than x"),
    ('y = ScatterND<reduction="sum">(a, b, c)', [floats(2), ints([[0]]), floats(1)], "reduction 'sum'"),
    ("y = ScatterND(a, b, c)", [floats(2), ints([[0]]), floats(2)], "updates of 1xf32"),
    ('y = Pad<mode="mirror">(a, b)', [floats(2), ints([1, 1])], "not 'mirror'"),
    ('y = Pad<mode="edge">(a, b)', [floats(0), ints([1, 1])], "no element on axis 0"),
    ("y = Pad(a, b)", [floats(2), ints([-2, -1])], "would leave .* elements on axis 0 of 2xf32"),
    ("y = Pad(a, b)", [floats(2), ints([1])], "needs 2 pads"),
    ("y = Slice(a, b, b, c)", [floats(2), ints([0, 1]), ints([0, -1])], "name one twice"),
    ("y = Tile(a, b)", [floats(2), ints([-1])], "cannot be negative, but tile_size is -1"),
    ("y = Range(a, b, a)", [np.float32(1), np.float32(np.inf)], "no end to the range"),
    ("y = DepthToSpace<blocksize=2>(a)", [floats(1, 6, 1, 1)], "multiple of 4 channels"),
    ('y = Einsum<equation="ij,jk">(a, a)', [floats(2, 3)], "different extents for 'j'"),
    ('y = Einsum<equation="ij->k">(a)', [floats(2, 3)], "labels once each"),
    ('y = Einsum<equation="i..j">(a)', [floats(2, 3)], "terms of letters"),
    ("y = Det(a)", [floats(2, 3)], "square matrices"),
    ("y = DFT<onesided=1>(a)", [floats(1, 4, 2)], "last axis of 1"),
    ("y = STFT(a, b, c)", [floats(1, 4, 1), ints(1), floats(5)], "window that is no longer"),
    ('y = RNN<activations=["Swish"]>(a, b, c)', layer(1, 1)[:3], "activation 'swish'"),
    ("y = LSTM(a, b, c)", layer(3, 1)[:3], r"must be of \[1, 20, 2\]"),
]
# fmt: on


@pytest.mark.parametrize(("model", "arrays"), MATCHES)
def test_matches_onnx_runtime(model, arrays):
    assert_matches_onnx_runtime(model, *arrays)


@pytest.mark.parametrize("target", ["reference", "cpu"])
@pytest.mark.parametrize(("model", "arrays"), OUT_OF_RANGE)
def test_an_index_out_of_range_is_an_error_and_sampled_ones_are_valid(model, arrays, target):
    compiled = tegula.compile(model, target=target)
    with pytest.raises(TegulaError, match=r"make_y.*index -?\d+ is out of range"):
        run(compiled, *arrays)
    if arrays[0].size and model.graph.node[0].op_type != "GroupedMatMul":
        (entry,) = functions(tegula.read(model))
        drawn = [sample_inputs(entry, seed) for seed in range(8)]
        assert len({inputs["b"].tobytes() for inputs in drawn}) > 1
        for inputs in drawn:
            compiled.run(inputs)


@pytest.mark.parametrize(("nodes", "arrays", "message"), REFUSALS, ids=[x[2] for x in REFUSALS])
def test_refusals(nodes, arrays, message):
    arrays = list(map(np.asarray, arrays))
    with pytest.raises(TegulaError, match=message):
        run(tegula.compile(model_with(nodes, arrays), target="reference"), *arrays)


def test_one_hot_ignores_negative_indices_before_opset_11():
    arrays = ints([-1, 1]), ints(2), ints([0, 5])
    model = tegula.compile(model_with("y = OneHot(a, b, c)", arrays, opset=9), target="reference")
    assert run(model, *arrays)[0].tolist() == [[0, 0], [0, 5]]


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_a_sparse_constant(indices):
    parts = map(onnx.numpy_helper.from_array, (np.float32([7, 8]), ints(indices)))
    model = model_with("y = Constant()", [])
    sparse = onnx.helper.make_sparse_tensor(*parts, [2, 3])
    model.graph.node[0].attribute.append(onnx.helper.make_attribute("sparse_value", sparse))
    assert run(tegula.compile(model, target="reference"))[0].tolist() == [[0, 7, 0], [0, 0, 8]]


def test_the_batch_may_come_first_with_states_and_lengths():
    x, *weights, lengths, state = layer(1, 2)
    node = 'y, h = RNN<direction="bidirectional", layout={}>(a, b, c, d, e, f)'
    outputs = []
    for layout in (0, 1):
        arrays = x.swapaxes(0, layout), *weights, lengths, state.swapaxes(0, layout)
        model = model_with(node.format(layout), arrays)
        outputs.append(run(tegula.compile(model, target="reference"), *arrays))
    np.testing.assert_array_equal(outputs[1][0], outputs[0][0].transpose(2, 0, 1, 3))
    np.testing.assert_array_equal(outputs[1][1], outputs[0][1].swapaxes(0, 1))
