"""ONNX Runtime's own operators mean what it computes, and what is not modelled is refused."""

import numpy as np
import pytest
from harness import model_of, run
from microsoft_cases import CASES, compare

import tegula
from tegula.lowering.from_onnx.node import CONVERTERS


def test_every_operator_has_cases():
    own = {name.removeprefix("com.microsoft.") for name in CONVERTERS if "microsoft" in name}
    assert own == {name for name in CASES if not name.startswith(".")}


@pytest.mark.parametrize("operator", CASES)
@pytest.mark.parametrize(
    ("target", "seeds"),
    [
        ("reference", range(8)),
        pytest.param("reference", range(8, 80), marks=pytest.mark.full),
        pytest.param("cpu", range(100, 103), marks=pytest.mark.full),
    ],
    ids=["few", "many", "cpu"],
)
def test_random_nodes_match_onnx_runtime(operator, target, seeds):
    assert sum(compare(operator, seed, target) for seed in seeds) >= len(seeds) // 2


@pytest.mark.full
@pytest.mark.parametrize("operator", CASES)
def test_random_nodes_match_with_symbolic_sizes(operator):
    assert sum(compare(operator, seed, "reference", symbolic=True) for seed in (5, 6, 7))


def result(text, *arrays, opset=18):
    return run(tegula.compile(model_of(text, opset), target="reference"), *arrays)[0]


def test_the_last_query_of_a_unidirectional_attention_sees_all_keys():
    text = """(float[1,3,1] q, float[1,5,1] v) => (y) {
        y = com.microsoft.MultiHeadAttention<num_heads=1, unidirectional=1>(q, v, v) }"""
    y = result(text, np.zeros((1, 3, 1), "f4"), np.float32([2, 4, 6, 8, 10]).reshape(1, 5, 1))
    np.testing.assert_allclose(y.ravel(), [2, 3, 6], 1e-6)


def test_padding_hides_no_nan():
    text = """(float[1,2,1] k, int32[1] end) => (y) <float[1,2,1] v={1, 2}> {
        y = com.microsoft.MultiHeadAttention<num_heads=1, mask_filter_value=-inf>(v, k, v, "", end) }"""
    assert np.isnan(result(text, np.float32([[[1], [np.nan]]]), np.int32([1]))).all()


def test_a_residual_past_the_range_of_f16_is_normalised():
    text = "(float16[1,2] x, float16[2] g) => (y) { y = com.microsoft.SkipLayerNormalization(x, x, g) }"
    assert result(text, np.float16([[6e4, 0]]), np.float16([1, 2])).tolist() == [[1, -2]]


def test_a_quantisation_divides_in_the_precision_that_it_asks_for():
    text = "(float[1] x) => (y) <float s={{1}}> {{ y = QuantizeLinear<precision={}>(x, s) }}"
    codes = [result(text.format(code), np.float32([100.51]), opset=23).item() for code in (1, 10)]
    assert codes == [101, 100]


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = com.microsoft.Gelu<approximate=1>(x)", "with the attribute 'approximate'"),
        ("y = com.microsoft.Gelu(x, x)", r"with input 1 \('x'\)"),
        ("y, z = com.microsoft.QuickGelu(x)", r"with output 1 \('z'\)"),
        ("y = com.microsoft.FusedMatMul<beta=1.0>(x, x, x)", "the attribute 'beta' or input 2"),
        ('y = com.microsoft.MultiHeadAttention<num_heads=1, do_rotary=1>(x, x, x)', "'do_rotary'"),
        ('y = com.microsoft.MultiHeadAttention(x, x, x, "", "", "", x, x)', "both present outputs"),
        ("y = SimplifiedLayerNormalization(x, x, x)", "with input 2"),
        ("y = Constant<value_int=1, value_ints=[2]>()", "with the attribute 'value_ints'"),
        ("y = my.twice(x, x)", "it takes 1 inputs, but has 2"),
        ("y = com.microsoft.RotaryEmbedding(x, before, table, table)", "out of range"),
    ],
)  # fmt: skip
def test_what_is_not_modelled_is_refused(nodes, message):
    text = f"""(float[1,2,2] x) => (y) <int64[1] before={{-1}}, float[2,1] table={{1, 0}}> {{ {nodes} }}
    <domain: "my", opset_import: ["": 18]> twice (x) => (y) {{ y = Add(x, x) }}"""
    with pytest.raises(tegula.TegulaError, match=message):
        result(text, np.ones((1, 2, 2), "f4"))


def test_an_attribute_that_has_no_effect_is_accepted():
    text = """(float[1,1] x) => (y) { a = Gemm<beta=3.0>(x, x)
        b = Cast<to=1, round_mode="down">(a)
        c = Dropout<seed=1>(b)
        y = ReduceSum<keepdims=0, noop_with_empty_axes=1>(c) }"""
    assert result(text, np.float32([[3]]), opset=24).tolist() == [[9]]
