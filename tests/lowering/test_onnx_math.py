"""Forms of ONNX's elementwise operators, reductions and norms that its node tests miss."""

import numpy as np
import pytest
from harness import assert_matches_onnx_runtime, model_of, run

import tegula
from tegula.support.corrections.printer import to_text

TYPES = {"float32": "float", "float64": "double"}


def model_for(nodes, arrays, opset):
    """Inputs are `x`, `a`, `b` and so on. Every result whose name starts with `y` is an output."""
    ports = zip("xabcd", arrays, strict=False)
    inputs = (f"{TYPES.get(x.dtype.name, x.dtype.name)}{list(x.shape) or ''} {n}" for n, x in ports)
    model = model_of(f"({', '.join(inputs)}) => () {{ {nodes} }}", opset)
    for name in (name for node in model.graph.node for name in node.output if name[0] == "y"):
        model.graph.output.add(name=name)
    return model


def floats(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def ints(*values):
    return np.array(values, np.int32)


X, POSITIVE = floats(2, 4, 3), np.abs(floats(4))
LIKE_ONNX_RUNTIME = {
    "clip by attributes": (7, "y = Clip<min=-0.5, max=0.2>(x) y2 = Clip<max=0.0>(x)", X),
    "softmax over the last axes": (11, "y = Softmax(x) y2 = LogSoftmax<axis=-3>(x) y3 = Hardmax(x)", X),
    "axes as attributes": (11, """y = ReduceSum<axes=[-1, 0]>(x) y2 = ReduceL1<axes=[-2], keepdims=0>(x)
        y3 = ReduceLogSumExp(x) y4 = ArgMin<axis=-2>(x)""", X),
    "integer reductions": (13, """y = ReduceMean<axes=[0]>(x) y2 = ReduceL2(x) y3 = ReduceL1(x)
        y4 = ReduceSumSquare(x)""", ints([-7, 2], [2, 9])),
    "k as an attribute": (9, "y, y2 = TopK<k=2, axis=-2>(x)", X),
    "an axis at run time": (14, "y = CumSum<exclusive=1, reverse=1>(x, a)", X, np.array(-2)),
    "signs of quotients": (13, "y = Div(x, a) y2 = Mod(x, a) y3 = Mod<fmod=1>(x, a)",
        ints(7, -7, 7, -7, 6, -6), ints(2, 2, -2, -2, -3, 3)),
    "powers": (15, "y = Pow(x, a) y2 = Pow(a, b) y3 = Pow(b, x)",
        np.float32([0.5, 2, 3]), ints(3, -2, 5), np.int64([2, 3, 4])),
    "a constant power that broadcasts": (15,
        "k = Constant<value=float[2,1] {3, 3}>() y = Pow(x, k)", floats(3)),
    "batchnorm of each feature": (7, "y = BatchNormalization<spatial=0>(x, a, a, a, b)",
        X, floats(4, 3), np.abs(floats(4, 3))),
    "batchnorm of its own statistics": (15,
        "y, y2, y3 = BatchNormalization<training_mode=1>(x, a, b, c, d)", X, *[POSITIVE] * 4),
    "a scale for each row": (23, "y = LayerNormalization(x, a, a) y2 = RMSNormalization(x, a)",
        X, floats(2, 1, 3)),
    "a scale with leading ones": (17, "y = LayerNormalization<axis=-2>(x, a)", X, floats(1, 1, 3)),
    "dropout": (12, "y, y2 = Dropout(x)", X),
    "no elements": (18, """y = Sigmoid(x) y2 = ReduceSum(x) y3 = ReduceProd(x) y4 = Softmax(x)
        y5 = ArgMax<axis=1>(x) y6 = Min(x, x) y7 = Hardmax(x)""", floats(0, 3)),
}  # fmt: skip


@pytest.mark.parametrize("name", LIKE_ONNX_RUNTIME)
def test_matches_onnx_runtime(name):
    opset, nodes, *arrays = LIKE_ONNX_RUNTIME[name]
    assert_matches_onnx_runtime(model_for(nodes, arrays, opset), *arrays)


LEAST, NAN = -(2**31), np.nan
STATED = {
    "NaN is kept": (18, """y = Relu(x) y2 = Sign(x) y3 = Min(x, a) y4 = Min(a, x) y5 = Clip(x, a, a)
        y6 = ReduceMin<keepdims=0>(x)""", [np.float32([NAN, -2]), np.array(1, np.float32)],
        [[NAN, 0], [NAN, -1], [NAN, -2], [NAN, -2], [NAN, 1], NAN]),
    "division does not trap": (18, "y = Div(x, a) y2 = Mod(x, a) y3 = Mod<fmod=1>(x, a)",
        [ints(5, -5, LEAST), ints(0, 0, -1)], [[0, 0, LEAST], [0, 0, 0], [0, 0, 0]]),
    "integer powers are exact": (15, "y = Pow(x, a)",
        [np.int64([3, -1, 2, 0]), np.int64([39, -3, -1, 0])], [[3**39, -1, 0, 1]]),
    "a scale for each group": (18, "y = GroupNormalization<num_groups=2, epsilon=0.0>(x, a, a)",
        [np.float32([[1, 3, 8, 4]]), np.float32([1, 10])], [[[0, 2, 20, 0]]]),
    "an even window": (13, "y = LRN<size=2, alpha=2.0, beta=1.0, bias=0.0>(x)",
        [np.float32([[1, 1, 2]])], [np.float32([[1 / 2, 1 / 5, 2 / 4]])]),
}  # fmt: skip


@pytest.mark.parametrize("target", ["reference", "cpu"])
@pytest.mark.parametrize("name", STATED)
def test_stated_results(name, target):
    opset, nodes, arrays, expected = STATED[name]
    outputs = run(tegula.compile(model_for(nodes, arrays, opset), target=target), *arrays)
    for ours, stated in zip(outputs, expected, strict=True):
        np.testing.assert_array_equal(ours, stated)


REFUSED = {
    "unknown direction 'UP'; there are: LEFT, RIGHT": (
        'y = BitShift<direction="UP">(x, x)',
        ints(1),
    ),
    "unknown approximate 'fast'; there are: none, tanh": ('y = Gelu<approximate="fast">(x)', X),
    "axis -4 is out of range": ("y = ArgMax<axis=-4>(x)", X),
    "nothing to choose from": ("y = ArgMax(x)", floats(0, 3)),
    "cannot take topk_size elements .* but topk_size is 4": (
        "y, y2 = TopK(x, a)",
        X,
        np.array([4]),
    ),
    "input 1 must be one number": ("y = CumSum(x, a)", X, np.array([0, 1])),
    "4 channels into 3 groups": ("y = GroupNormalization<num_groups=3>(x, a, a)", X, POSITIVE),
    "needs a scale of 4xf32": ("y = InstanceNormalization(x, a, a)", X, floats(3)),
    "p of 1 and 2, but not 3": ("y = LpNormalization<p=3>(x)", X),
    "but not 'max'": ('y = SoftmaxCrossEntropyLoss<reduction="max">(x, a)', floats(1, 3), ints(0)),
    "3 is out of range": ("y = NegativeLogLikelihoodLoss(x, a)", floats(1, 3), ints(3)),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals(message):
    nodes, *arrays = REFUSED[message]
    with pytest.raises(tegula.TegulaError, match=message):
        run(tegula.compile(model_for(nodes, arrays, 21)), *arrays)


@pytest.mark.parametrize(("axis", "is_recognized"), [(1, True), (0, False)])
def test_a_spelled_out_softmax_is_recognized_if_its_axes_agree(axis, is_recognized):
    nodes = f"""m = ReduceMax<axes=[1]>(x) s = Sub(x, m) e = Exp(s) t = ReduceSum<axes=[{axis}]>(e)
        y = Div(e, t) l = Log(t) y2 = Sub(s, l)"""
    model = model_for(nodes, [x := floats(3, 3)], 11)
    tegula.apply(module := tegula.read(model), "recognize")
    found = [name in to_text(module) for name in ("ccuo.softmax", "ccuo.log_softmax")]
    assert found == [is_recognized] * 2
    assert_matches_onnx_runtime(model, x)
