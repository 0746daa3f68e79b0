"""Quantised models, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from harness import assert_matches_onnx_runtime, model_of, run, spec
from onnx.reference import ReferenceEvaluator

import tegula
from tegula.dialects.ccuo.contract import Draw
from tegula.dialects.ccuo.ops import OperatorOp
from tegula.dialects.ccuo.region_ops import FusionOp
from tegula.dialects.task.ops import ConstantOp
from tegula.lowering.from_onnx.converters.gguf import FORMATS
from tegula.support.ir.ir_types import spec_of
from tegula.support.ir.rewriting import ops_in


def drawn(text, rng):
    """`3x4xui8` is from the type's whole range. A prefix `+` makes scales, and `#` small codes."""
    wanted = spec(text.lstrip("+#"))
    if text[0] == "+":
        return np.asarray(rng.uniform(0.01, 0.03, wanted.shape), wanted.element.dtype)
    if text[0] == "#":
        return rng.integers(-3, 4, wanted.shape).astype(wanted.element.dtype)
    return Draw(wanted.element, rng)(wanted.shape)


def model_with(body, inputs, weights, opset=21):
    """Input types follow from `drawn`, and the output's from ONNX Runtime or Tegula."""
    rng, model = np.random.default_rng(0), model_of(f"() => (y) {{ {body} }}", opset)
    arrays = {name: drawn(text, rng) for name, text in (x.split("=") for x in f"{inputs} {weights}".split())}  # fmt: skip
    fed = [arrays.pop(each.partition("=")[0]) for each in inputs.split()]
    for each, array in zip(inputs.split(), fed, strict=True):
        code = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info(each.partition("=")[0], code, array.shape))  # fmt: skip
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, name) for name, x in arrays.items())  # fmt: skip
    return model, fed


NBITS = "y = com.microsoft.MatMulNBits<K=40, N=5, block_size=16, bits="
GATHER = "y = com.microsoft.GatherBlockQuantized<block_size=16, "
# The graph, its inputs and its weights.
CASES = {
    "old QDQ": ("q = QuantizeLinear(x, s) y = DequantizeLinear(q, s)", "x=3x5xf32", "s=+f32", 10),
    "negative axis": ("y = QuantizeLinear<axis=-1>(x, s, z)", "x=3x5xf32 s=+5xf32 z=5xi8", "", 13),
    "ragged blocks": ("y = DequantizeLinear<axis=0, block_size=2>(w, s, z)", "s=+3x3xf32", "w=5x3xi4 z=3x3xi4"),
    "microsoft QDQ": ("q = com.microsoft.QuantizeLinear(x, s, z) y = com.microsoft.DequantizeLinear(q, s, z)", "x=7xf32", "s=+f32 z=i16"),
    "dynamic": ("q, s, z = DynamicQuantizeLinear(x) y = MatMulInteger(q, w, z, wz)", "x=2x3x9xf32", "w=9x5xui8 wz=5xui8"),
    "vector": ("y = MatMulInteger(a, b, az)", "a=9xui8 b=2x9x5xui8 az=ui8", ""),
    "columns": ("y = QLinearMatMul(a, s, z, w, ws, wz, ys, z)", "a=2x3x4xui8", "s=+f32 z=ui8 w=4x5xui8 ws=+5xf32 wz=5xui8 ys=+f32"),
    "padded conv": ("y = ConvInteger<pads=[1, 2, 0, 1], group=2, strides=[2, 1]>(x, w, z, wz)", "x=1x4x5x5xui8 z=ui8", "w=6x2x3x2xui8 wz=ui8"),
    "depthwise": ('y = QLinearConv<auto_pad="SAME_UPPER", group=3>(x, s, z, w, ws, wz, ys, z, b)', "x=1x3x6x5xui8", "s=+f32 z=ui8 w=#3x1x3x3xi8 ws=+3xf32 wz=#i8 ys=+f32 b=#3xi32"),
    "to float": ("y = com.microsoft.MatMulIntegerToFloat(a, w, s, ws, z, wz, b)", "a=3x9xui8", "w=9x5xui8 s=+f32 ws=+5xf32 z=ui8 wz=5xui8 b=5xf32"),
    "fused dynamic": ('y = com.microsoft.DynamicQuantizeMatMul(x, w, s, "", b)', "x=2x3x9xf32", "w=9x5xui8 s=+f32 b=5xf32"),
    "gemm": ("y = com.microsoft.QGemm<transB=1, alpha=0.5>(a, s, z, w, ws, wz, c, ys, z)", "a=3x4xui8", "s=+f32 z=ui8 w=5x4xui8 ws=+5xf32 wz=5xui8 c=#5xi32 ys=+f32"),
    "float gemm": ("y = com.microsoft.QGemm<transA=1>(a, s, z, w, s, z)", "a=4x3xui8", "s=+f32 z=ui8 w=4x5xui8"),
    "add": ('y = com.microsoft.QLinearAdd(a, s, z, b, t, z, u, z)', "a=3x9xi8 b=9xi8", "s=+f32 t=+f32 u=+f32 z=i8"),
    "mul": ("y = com.microsoft.QLinearMul(a, s, z, b, t, z, u, z)", "a=3x9xui8 b=3x1xui8", "s=+f32 t=+f32 u=+f32 z=ui8"),
    "sigmoid": ("y = com.microsoft.QLinearSigmoid(x, s, z, t, z)", "x=19xui8", "s=+f32 t=+f32 z=ui8"),
    "concat": ("y = com.microsoft.QLinearConcat<axis=-1>(u, z, a, s, z, b, t, z)", "a=2x3xui8 b=2x9xui8", "s=+f32 t=+f32 u=+f32 z=ui8"),
    "pool": ("y = com.microsoft.QLinearGlobalAveragePool<channels_last=1>(x, s, z, t, z)", "x=2x3x5x4xui8", "s=+f32 t=+f32 z=ui8"),
    "4 bits": (NBITS + '4>(x, w, s, z, "", b)', "x=1x2x40xf32", "w=5x3x8xui8 s=+15xf32 z=5x2xui8 b=5xf32"),
    "float zeros": (NBITS + "4>(x, w, s, z)", "x=9x40xf32", "w=5x3x8xui8 s=+5x3xf32 z=5x3xf32"),
    "4 bits and bytes": (NBITS + '4, accuracy_level=4>(x, w, s, z, "", b)', "x=7x40xf32", "w=5x3x8xui8 s=+15xf32 z=5x2xui8 b=5xf32"),
    "8 bits and bytes": (NBITS + "8, accuracy_level=4>(x, w, s)", "x=2x40xf32", "w=5x3x16xui8 s=+5x3xf32"),
    "8 bits": (NBITS + "8>(x, w, s)", "x=40xf32", "w=5x3x16xui8 s=+5x3xf32"),
    "packed rows": (GATHER + "bits=4>(w, i, s, z)", "i=#2x3xi64", "w=7x24xui8 s=+7x3xf32 z=7x2xui8"),
    "int4 columns": (GATHER + "gather_axis=1, quantize_axis=1>(w, i, s)", "i=#5xi32", "w=3x20xi4 s=+3x2xf32"),
}  # fmt: skip
QUICK = ("dynamic", "4 bits")


@pytest.mark.parametrize("name", [pytest.param(x, marks=[pytest.mark.full] if x not in QUICK else []) for x in CASES])  # fmt: skip
def test_matches_onnx_runtime(name):
    model, inputs = model_with(*CASES[name])
    assert_matches_onnx_runtime(model, *inputs)


@pytest.mark.parametrize("rows", [1, 32])
def test_weights_stay_packed(rows):
    body = "y = com.microsoft.MatMulNBits<K=256, N=64, block_size=64, bits=4>(x, w, s)"
    model, _ = model_with(body, f"x={rows}x256xf32", "w=64x4x32xui8 s=+64x4xf32")
    tegula.apply(module := tegula.read(model), "cpu")
    assert sum(spec_of(op.result).nbytes for op in ops_in(module, ConstantOp)) < 256 * 64 * 3 / 4


def test_zero_points_and_scales_are_applied_in_the_final_store():
    body = """q, s, z = DynamicQuantizeLinear(x) p = MatMulInteger(q, w, z) f = Cast<to=1>(p)
        both = Mul(s, ws) y = Mul(f, both)"""
    model, inputs = model_with(body, "x=2x3x9xf32", "w=9x5xi8 ws=+5xf32")
    launches = tegula.compile(model).report.launches
    assert ["matmul" in x.operators for x in launches if "mul" in x.operators] == [True]
    assert_matches_onnx_runtime(model, *inputs)


@pytest.mark.parametrize("name", FORMATS)
def test_gguf_formats_match_the_reference_of_onnx(name):
    elements, size = FORMATS[name].elements, FORMATS[name].size
    body = f'y = DequantizePacked<format="gguf:{name}", shape=[8, {2 * elements}]>(x)'
    model, (x,) = model_with(body, f"x={16 * size}xui8", "", 29)
    with np.errstate(all="ignore"):
        (expected,) = ReferenceEvaluator(model).run(None, {"x": x})
    (y,) = run(tegula.compile(model, target="cpu" if name == "q4_k" else "reference"), x)
    np.testing.assert_array_equal(y, expected, strict=True)


REFUSALS = {
    r"'scale' for 3x5xf32 to be a scalar, or \[3, 5\]": ("y = QuantizeLinear(x, s)", "x=3x5xf32 s=4xf32"),
    "output_dtype is i8": ("y = QuantizeLinear<output_dtype=3>(x, s, z)", "x=3xf32 s=f32 z=ui8"),
    "blocks of at least one": ("y = DequantizeLinear<block_size=-2>(x, s)", "x=3x4xi8 s=3x2xf32"),
    "zero point that broadcasts to 3x1xui8": ("y = MatMulInteger(a, a, z)", "a=3x3xui8 z=2xui8"),
    "either 'bits'": ("y = Pack<bits=2, radix=3>(x)", "x=4xui8"),
    "radix must be in": ("y = Pack<radix=300, group_size=2>(x)", "x=4xui8"),
    "from 1 to 8 bits": ("y = Pack<bits=9>(x)", "x=4xui8"),
    "takes 18xui8": ('y = DequantizePacked<format="gguf:q4_0", shape=[32]>(x)', "x=17xui8"),
    "is not supported, only": ('y = DequantizePacked<format="gguf:iq1_s", shape=[256]>(x)', "x=50xui8"),
    "2, 4 or 8 bits": (NBITS + "3>(x, w, s)", "x=40xf32 w=5x3x6xui8 s=15xf32"),
}  # fmt: skip


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals(message):
    with pytest.raises(tegula.TegulaError, match=message):
        tegula.read(model_with(*REFUSALS[message], "", 29)[0])


QDQ = "a = DequantizeLinear(x, s, z) b = DequantizeLinear<axis={}>(w, ws, wz) y = {}"
BYTES = "s=+f32 z=ui8 ws=+6xf32 wz=6xui8 w="
BLOCKED = "b = DequantizeLinear<axis=0, block_size=16>(w, s, z) y = MatMul(x, b)"
# The operator that the product becomes, if any, and the model. Smaller matrices are folded.
QDQ_CASES = {
    "matmul": ("int8_matmul", QDQ.format(1, "MatMul(a, b)"), "x=2x3x400xui8", BYTES + "400x6xui8"),
    "gemm": ("int8_matmul", QDQ.format(0, "Gemm<transB=1>(a, b, ws)"), "x=3x400xui8", BYTES + "6x400xui8"),
    "conv": ("int8_conv", QDQ.format(0, "Conv<pads=[1, 1]>(a, b, ws)"), "x=1x120x5xui8", BYTES + "6x120x3xui8"),
    "few filters": ("int8_conv", QDQ.format(0, "Conv<pads=[1, 1]>(a, b, ws)"), "x=1x3x5xui8", BYTES + "6x3x3xui8"),
    "scales along the sum": (None, QDQ.format(1, "Conv(a, b)"), "x=1x6x5xui8", BYTES + "120x6x3xui8"),
    "int4 weights": ("weight_only_matmul", BLOCKED, "x=2x32xf32", "w=32x70xi4 s=+2x70xf32 z=2x70xi4"),
    "int8 weights": ("weight_only_matmul", "b = DequantizeLinear(w, s) y = MatMul(x, b)", "x=2x9xf32", "w=9x250xi8 s=+f32"),
    "ragged groups": (None, BLOCKED, "x=2x20xf32", "w=20x110xui4 s=+2x110xf32 z=2x110xui4"),
}  # fmt: skip


@pytest.mark.parametrize("name", QDQ_CASES)
def test_products_of_dequantised_operands_use_the_codes(name):
    operator, *description = QDQ_CASES[name]
    model, inputs = model_with(*description)
    tegula.apply(module := tegula.read(model), "recognize")
    names = {op.CONTRACT.name for op in ops_in(module, OperatorOp)}
    assert names & {"dequantize", "int8_matmul", "int8_conv", "weight_only_matmul"} == {operator or "dequantize"}  # fmt: skip
    (expected,) = ReferenceEvaluator(model).run(None, {"x": inputs[0]})
    (y,) = run(tegula.compile(module, target="reference"), *inputs)
    np.testing.assert_allclose(y, expected, 1e-5, 1e-4, strict=True)


@pytest.mark.parametrize("precision", ["bf16", "int8", "int4"])
@pytest.mark.parametrize("product", ["MatMul(x, v)", "Gemm<transB=1>(x, v)"])
@pytest.mark.parametrize("codes", ["i8", "i16"])
def test_a_small_quantised_weight_is_not_rounded_again(codes, product, precision):
    body = f"v = DequantizeLinear<axis=0>(w, s) y = {product}"
    model, inputs = model_with(body, "x=6x22xf32", f"w=22x22x{codes} s=+22xf32")
    (expected,) = ReferenceEvaluator(model).run(None, {"x": inputs[0]})
    (y,) = run(tegula.compile(model, target="reference", precision=precision), *inputs)
    np.testing.assert_allclose(y, expected, atol=1e-5 * np.abs(expected).max())


def test_only_codes_pass_between_the_layers_of_a_qdq_network():
    body = """a = DequantizeLinear(x, s, z) first = DequantizeLinear<axis=0>(v, vs)
        c = Conv<pads=[1, 1, 1, 1]>(a, first, vs) cq = QuantizeLinear(c, wide, z)
        d = DequantizeLinear(cq, wide, z) p = MaxPool<kernel_shape=[2, 2]>(d)
        pq = QuantizeLinear(p, wide, z) e = DequantizeLinear(pq, wide, z)
        second = DequantizeLinear<axis=0>(w, vs) f = Conv(e, second)
        fq = QuantizeLinear(f, wider, z) g = DequantizeLinear(fq, wider, z)
        third = DequantizeLinear<axis=0>(u, vs) h = Conv(e, third)
        hq = QuantizeLinear(h, wider, z) i = DequantizeLinear(hq, wider, z)
        both = Add(g, i) y = QuantizeLinear(both, wider, z)"""
    scales = "wide = Constant<value_float=0.17>() wider = Constant<value_float=1.3>() "
    weights = "s=+f32 z=i8 vs=+8xf32 v=8x3x3x3xi8 w=8x8x1x1xi8 u=8x8x1x1xi8"
    model, inputs = model_with(scales + body, "x=1x3x6x7xi8", weights)
    tegula.apply(module := tegula.read(model), tegula.pipeline("cpu").stop(after="fuse"))
    stored = {spec_of(x).element.bits for op in ops_in(module, FusionOp) for x in op.results}
    divisions = [op for op in ops_in(module, OperatorOp) if op.CONTRACT.name == "div"]
    assert (stored, len(divisions)) == ({8}, 1)
    (expected,) = ReferenceEvaluator(model).run(None, {"x": inputs[0]})
    (y,) = run(tegula.compile(model), *inputs)
    assert len(np.unique(expected)) > 20
    assert np.abs(np.int32(y) - expected).max() <= 1 and (y == expected).mean() > 0.98


@pytest.mark.parametrize(("level", "operator"), [(4, "int8_blockwise_matmul"), (3, "weight_only_matmul")])  # fmt: skip
def test_the_accuracy_level_decides_whether_an_input_becomes_bytes(level, operator):
    node = f"y = com.microsoft.MatMulNBits<K=256, N=300, block_size=32, accuracy_level={level}>(x, w, s)"  # fmt: skip
    model, _ = model_with(node, "x=2x256xf32", "w=300x8x16xui8 s=+300x8xf32")
    (launch,) = tegula.compile(model).report.launches
    assert operator in launch.operators


@pytest.mark.parametrize(("opset", "infinity"), [(19, np.nan), (24, 240)])
def test_infinity_saturates_in_fnuz_types_from_opset_24(opset, infinity):
    model, _ = model_with("q = Cast<to=18>(x) y = Cast<to=1>(q)", "x=2xf32", "", opset)
    (y,) = run(tegula.compile(model, target="reference"), np.float32([1e9, np.inf]))
    np.testing.assert_array_equal(y, [240, infinity])
