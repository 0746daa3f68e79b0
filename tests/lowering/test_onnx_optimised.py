"""What ONNX Runtime's optimiser and quantiser write is read, and computes what it does there."""

import numpy as np
import onnx
import pytest
from harness import model_of
from microsoft_cases import assert_close, session_of

import tegula

WEIGHTS = {
    "g": (8,), "b": (8,), "w": (8, 8), "u": (8, 8), "f": (4, 4, 3, 3), "c": (4,), "per_channel": (4, 1, 1),
    "table": (6, 8), "lw": (1, 12, 8), "lr": (1, 12, 3),
}  # fmt: skip
NUMBERS = {"half": 0.5, "one": 1, "two": 2, "three": 3, "six": 6, "eps": 1e-5, "root": 2**0.5, "k": 0.044715, "q": 0.7978845608, "quick": 1.702}  # fmt: skip
INPUTS = {"x": (2, 3, 8), "s": (2, 3, 8), "m": (3, 8), "im": (1, 4, 5, 5), "z": (1, 4, 5, 5)}


def mean(x, opset):
    return f"ReduceMean<axes=[-1]>({x})" if opset < 18 else f"ReduceMean({x}, last)"


def rms(x, opset):
    return f"p = Pow({x}, two) v = {mean('p', opset)} e = Add(v, eps) r = Sqrt(e) n = Div({x}, r)"


def norm(x, opset):
    return f"a = {mean(x, opset)} d = Sub({x}, a) {rms('d', opset)} t = Mul(n, g) y = Add(t, b)"


def gelu(x):
    return f"d = Div({x}, root) e = Erf(d) p = Add(e, one) t = Mul({x}, p) y = Mul(t, half)"


def graphs(opset):
    """Each with an operator that the optimiser is known to write for it."""
    conv = "h = Conv<pads=[1,1,1,1]>(im, f, c)"
    shared = ["Relu", "Sigmoid", "Tanh", "LeakyRelu", "HardSigmoid", "LeakyRelu<alpha=0.3>"]
    yield from ((f"{conv} y = {x}(h)", "FusedConv") for x in shared)
    yield f"{conv} y = Clip(h, half, six)", "FusedConv"
    yield f"{conv} y = Clip(h, half)", "FusedConv"
    yield f"{conv} t = Add(h, z) y = Relu(t)", None
    yield f"{conv} t = HardSigmoid<alpha=0.16666667>(h) y = Mul(h, t)", None
    yield f"{conv} t = Mul(h, per_channel) y = Add(t, per_channel)", None
    for x in (*shared, "Elu", "Selu", "Softplus", "Softsign", "ThresholdedRelu"):
        yield f"h = MatMul(m, w) t = Add(h, b) y = {x}(t)", "FusedGemm"
    yield norm("x", opset), "LayerNormalization"
    yield f"h = Add(x, s) {norm('h', opset)}", None
    yield f"o = MatMul(x, w) i = Add(o, b) h = Add(i, s) {norm('h', opset)}", None
    yield f"{rms('x', opset)} y = Mul(n, g)", "SimplifiedLayerNormalization"
    yield f"h = Add(x, s) {rms('h', opset)} y = Mul(g, n)", None
    if opset < 17:  # Only its own LayerNormalization takes an input and a scale of two types.
        yield f"h = Cast<to=10>(x) i = Cast<to=1>(h) {norm('i', opset)}", None
    yield gelu("x"), "Gelu"
    yield f"h = Add(x, b) {gelu('h')}", None
    tanh = "p = Pow(o, three) a = Mul(p, k) d = Add(o, a) e = Mul(d, q) t = Tanh(e) h = Add(t, one)"
    yield f"o = Add(x, b) {tanh} i = Mul(o, half) y = Mul(i, h)", None
    yield "h = Mul(x, quick) t = Sigmoid(h) y = Mul(x, t)", "QuickGelu"
    yield "t = Sigmoid(x) y = Mul(x, t)", "QuickGelu"
    yield "t = Transpose<perm=[0,2,1]>(s) h = MatMul(x, t) y = Div(h, root)", "FusedMatMul"
    yield "t = Transpose<perm=[1,0,2]>(s) h = Transpose<perm=[1,2,0]>(x) y = MatMul(t, h)", "FusedMatMul"  # fmt: skip
    dynamic = "i, a, o = DynamicQuantizeLinear(x) p = MatMulInteger(i, codes, o) h = Cast<to=1>(p)"
    for scale in ("a, half", "g, a"):
        yield f"{dynamic} t = Mul({scale}) e = Mul(h, t) y = Add(e, b)", None
    for operator in (
        "Sigmoid(h)", "LeakyRelu(h)", "Softmax<axis=1>(h)", "Add(h, h)", "Mul(h, h)", "Concat<axis=1>(h, h)",
        "GlobalAveragePool(h)", "AveragePool<kernel_shape=[3,3]>(h)", "MaxPool<kernel_shape=[2,2]>(h)", "MatMul(h, h)",
    ):  # fmt: skip
        coded = "i = QuantizeLinear(im, k, middle) h = DequantizeLinear(i, k, middle)"
        yield f"{coded} t = {operator} o = QuantizeLinear(t, k, middle) y = DequantizeLinear(o, k, middle)", None  # fmt: skip


def built(nodes, opset):
    """With those of the inputs and weights above that the nodes name."""
    rng, model = np.random.default_rng(0), model_of(f"() => (y) {{ {nodes} }}", opset)
    weights = {name: rng.standard_normal(shape, np.float32) for name, shape in WEIGHTS.items()}
    weights |= {name: np.float32(number) for name, number in NUMBERS.items()}
    weights |= {"last": np.int64([-1]), "middle": np.uint8(128), "codes": np.int8(weights["w"] * 9)}
    used = {name for node in model.graph.node for name in node.input}
    feed = {x: rng.standard_normal(shape, np.float32) for x, shape in INPUTS.items() if x in used}
    for name in sorted(used & weights.keys()):
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(weights[name]), name))
    for name, x in feed.items():
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, 1, x.shape))
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    del model.opset_import[1:]
    return model, feed


def checked_operators(model, feed, level, path):
    """Those of the optimised model, whose result is compared."""
    (expected,) = session_of(model, level, path).run(None, feed)
    assert_close(tegula.compile(path, target="reference").run(feed)["y"], expected, 1e-4)
    return {node.op_type for node in onnx.load(path).graph.node}


@pytest.mark.parametrize(
    ("opset", "level"),
    [
        (14, "EXTENDED"),
        *(
            pytest.param(opset, level, marks=pytest.mark.full)
            for opset in (11, 13, 17, 21, 24)
            for level in ("BASIC", "EXTENDED")
        ),
    ],
)
def test_optimised_graphs(opset, level, tmp_path):
    for nodes, fused in graphs(opset):
        try:
            found = checked_operators(*built(nodes, opset), f"ENABLE_{level}", tmp_path / "m.onnx")
            assert fused in (None, *found) or (opset, level) != (14, "EXTENDED")
        except Exception as error:
            error.add_note(nodes)
            raise


def test_a_layout_for_one_cpu_is_refused_with_advice():
    model = model_of("(float[1,8,2,2] x) => (y) { y = com.microsoft.nchwc.ReorderInput(x) }")
    with pytest.raises(tegula.TegulaError, match=r"(?s)ReorderInput.*ORT_ENABLE_EXTENDED"):
        tegula.read(model)


QUANTISED = {
    "convolutional": """h = Conv<pads=[1,1,1,1]>(im, f, c) a = LeakyRelu(h) t = Add(a, z) e = Sigmoid(t) p = Mul(e, t)
        d = Concat<axis=1>(p, z) v = AveragePool<kernel_shape=[3,3]>(d) n = MaxPool<kernel_shape=[2,2]>(v)
        o = GlobalAveragePool(n) i = Flatten(o) r = Gemm<transB=1>(i, w, b) y = Softmax(r)""",
    "dense": "h = MatMul(x, w) a = Add(h, b) t = Relu(a) e = MatMul(t, u) i = Less(x, s) y = Where(i, e, s)",
    "recurrent": "y = LSTM<hidden_size=3>(x, lw, lr)",
}


@pytest.mark.full
@pytest.mark.parametrize("name", QUANTISED)
@pytest.mark.parametrize("form", ["dynamic", "QOperator", "QDQ"])
@pytest.mark.parametrize("per_channel", [False, True])
def test_quantised_graphs(name, form, per_channel, tmp_path):
    from onnxruntime import quantization

    (model, feed), path = built(QUANTISED[name], 17), tmp_path / "quantised.onnx"
    model = onnx.shape_inference.infer_shapes(model)
    options = {"per_channel": per_channel, "reduce_range": True}
    if form == "dynamic":
        quantization.quantize_dynamic(model, path, weight_type=quantization.QuantType.QUInt8, **options)  # fmt: skip
    else:

        class Samples(quantization.CalibrationDataReader):
            left = iter([feed])

            def get_next(self):
                return next(self.left, None)

        form, codes = quantization.QuantFormat[form], quantization.QuantType.QUInt8
        options["extra_options"] = {"ForceQuantizeNoInputCheck": True}  # For QLinearWhere.
        quantization.quantize_static(model, path, Samples(), form, activation_type=codes, **options)
    for level in ("DISABLE_ALL", "ENABLE_EXTENDED"):
        checked_operators(onnx.load(path), feed, level, tmp_path / "m.onnx")
