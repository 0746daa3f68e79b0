"""A graph with sizes is compiled once, and then does what a static one does at each size."""

import math

import numpy as np
import pytest
from fuzzing.guard_pages import guarded
from harness import graph_module, parse, run
from hypothesis import given, settings
from hypothesis import strategies as st

import tegula
from tegula.dialects.ccuo.graph import matmul
from tegula.dialects.ccuo.operators.borders import Pad
from tegula.dialects.ccuo.operators.creation import indices_along
from tegula.dialects.ccuo.operators.shape import Concat, Slice
from tegula.dialects.ccuo.ops import OperatorOp
from tegula.driver.checking.comparison import compare
from tegula.passes import Size, larger, op, rule
from tegula.support.ir.assumptions import assumptions_of, specialized
from tegula.support.ir.rewriting import ops_in
from tegula.support.maths.shapes import with_axis
from tegula.support.tensors.elements import F32, TensorSpec

B, N, WIDTH = Size.named("b"), Size.named("n"), 16
SHAPE = B, N, WIDTH
SIZES = [(0, 3), (2, 0), (1, 1), (3, 7), (2, 131)]


def weight(x, *shape, seed=0):
    array = np.random.default_rng(seed).standard_normal(shape, np.float32)
    return x.graph.constant(array / np.float32(math.sqrt(shape[0])))


def cut(x, axis, start, count, step=1):
    starts, steps = (with_axis((n,) * x.spec.rank, axis, m) for n, m in ((0, start), (1, step)))
    return x.apply(Slice(with_axis(x.shape, axis, count), starts, steps))


def joined(axis, *parts):
    return parts[0].graph.apply(Concat(axis), *parts)


def mean(x):
    return x.op("reduce_mean", axes=(2,)).reshape((B, N, 1))


def layernorm(a, b):
    centred = a - mean(a)
    return centred / (mean(centred**2) + 0.1).op("sqrt") * weight(a, WIDTH) + weight(a, WIDTH)


def heads(x, count=4):
    return x.reshape((*x.shape[:2], count, 4)).transpose((0, 2, 1, 3))


def attended(q, k, v, masked):
    weights = masked(matmul(q, k.transpose((0, 1, 3, 2))) * 0.25).op("softmax", axis=3)
    return matmul(weights, v).transpose((0, 2, 1, 3)).reshape(SHAPE)


def encoder(a, b):
    """With a mask for the keys, and projections that are merged."""
    q, k, v = (heads(a @ weight(a, WIDTH, WIDTH, seed=seed)) for seed in range(3))
    return attended(q, k, v, lambda scores: scores + cut(b, 2, 0, 1).reshape((B, 1, 1, N)))


def decoder(a, b):
    """Two heads share each key, of which `b` is the past. The mask is made from the sizes."""
    keys = joined(2, *(heads(cut(x, 2, 0, 8), 2) for x in (b, a)))
    keys = keys.reshape((B, 2, 1, 2 * N, 4)).broadcast((B, 2, 2, 2 * N, 4))
    keys = keys.reshape((B, 4, 2 * N, 4))
    seen = indices_along(a.graph, (2 * N,)) <= indices_along(a.graph, (N,)).reshape((N, 1)) + N
    return attended(heads(a), keys, keys, lambda scores: seen.where(scores, -math.inf))


def flat(a, b):
    """Batch and heads are one axis, as PyTorch's `bmm` has them."""
    q, k = (heads(x).reshape((B * 4, N, 4)) for x in (a, b))
    return matmul(matmul(q, k.transpose((0, 2, 1))).op("softmax", axis=2), k).reshape(SHAPE)


def rope(a, b):
    x, angles = heads(a), cut(b, 2, 0, 2).reshape((B, 1, N, 2))
    angles, turned = joined(3, angles, angles), joined(3, -cut(x, 3, 2, 2), cut(x, 3, 0, 2))
    return (x * angles.op("cos") + turned * angles.op("sin")).transpose((0, 2, 1, 3)).reshape(SHAPE)


def convolved(a, b, stride=1, pads=(1, 1)):
    filters = weight(a, WIDTH * 3, WIDTH).reshape((WIDTH, WIDTH, 3))
    y = a.transpose((0, 2, 1)).op("conv", filters, pads=pads, strides=(stride,)).op("relu")
    return y.transpose((0, 2, 1))


def strided(a, b):
    y = convolved(a.apply(Pad((0, 2, 0), (0, 0, 0))), b, 2, (1, 0))
    return b + y.reduce("add", [1], keepdims=True) / (N + 1)


# Each takes and gives tensors of SHAPE.
STEPS = [
    *(layernorm, encoder, decoder, flat, rope, convolved, strided),
    lambda a, b: a * b * 0.5,
    lambda a, b: a * 0.5 * ((a / math.sqrt(2)).op("erf") + 1),
    lambda a, b: a @ weight(a, WIDTH, WIDTH) + weight(a, WIDTH),
    lambda a, b: matmul(matmul(a, b.transpose((0, 2, 1))).op("tanh"), b) / (N + 1),
    lambda a, b: a.op("softmax", axis=1),
    lambda a, b: b + a.reduce("add", [0], keepdims=True),
    lambda a, b: b * a.reduce("max", [1], keepdims=True).op("tanh"),
    lambda a, b: a.transpose((1, 0, 2)).reshape(SHAPE),
    lambda a, b: a.reshape((WIDTH, B * N)).transpose((1, 0)).reshape(SHAPE),
    lambda a, b: cut(a, 1, N - 1, N, -1),
    lambda a, b: cut(joined(1, a, b), 1, N, N),
    lambda a, b: cut(joined(1, a, b), 1, 1, N, 2),
    lambda a, b: cut(joined(0, a * 2, b.op("sin")), 0, B // 2, B),
    lambda a, b: cut(a.apply(Pad((0, 1, 0), (0, 0, 0))), 1, 0, N),
    lambda a, b: b + cut(a, 0, 1, larger(B - 1, 0)).reduce("add", [0], keepdims=True),
]
recent = st.integers(0, 2)
recipes = st.lists(st.tuples(st.sampled_from(STEPS), recent, recent), min_size=2, max_size=5)


def general(write):
    return graph_module(write, *[TensorSpec(SHAPE, F32)] * 2)


def from_recipe(recipe):
    def write(*inputs):
        values = list(inputs)
        for step, first, second in recipe:
            values.append(step(values[-1 - first % len(values)], values[-1 - second % len(values)]))
        return values[-1], values[len(values) // 2]

    return general(write)


def assert_one_program_serves(module):
    model = tegula.compile(module, threads=1)
    for number, (b, n) in enumerate(SIZES):
        inputs = np.random.default_rng(n).standard_normal((2, b, n, WIDTH), np.float32)
        static = tegula.compile(specialized(module, {"b": b, "n": n}), target="reference")
        with guarded(("start", "end")[number % 2]):
            outputs = run(model, *inputs)
        for ours, theirs in zip(outputs, run(static, *inputs), strict=True):
            assert compare(ours, theirs).problem is None, (b, n)
    assert len(model.reports) == 1


@pytest.mark.full
@settings(max_examples=8)
@given(recipes.map(from_recipe))
def test_random_graphs_match_the_static_ones(module):
    assert_one_program_serves(module)


def fused(module):
    """The operators of each fusion, but for those that only make a number of a size."""
    tegula.apply(module, tegula.pipeline("cpu").stop(before="ccuo-to-tile"))
    groups = (ops_in(each, OperatorOp) for each in module.ops.first.body.ops)
    names = ({x.CONTRACT.name for x in group} - {"sizes", "cast"} for group in groups)
    return [group for group in names if group - {"broadcast", "reshape"}]


@pytest.mark.parametrize(
    ("step", "operator"),
    [(layernorm, "layernorm"), (encoder, "attention"), (flat, "attention"), (rope, "rope"), (convolved, "sliding_windows")],
)  # fmt: skip
def test_sizes_change_no_recognition_and_no_fusion(step, operator):
    module = general(step)
    static = fused(specialized(module, {"b": 40, "n": 128}))
    assert fused(module) == static
    assert any(operator in group for group in static)
    for b, n in SIZES:  # No guard refuses these.
        specialized(module, {"b": b, "n": n})


def test_shared_keys_are_not_repeated():
    tegula.apply(module := general(decoder), "recognize")
    (attention,) = (x for x in ops_in(module, OperatorOp) if x.CONTRACT.name == "attention")
    _, keys, _, mask, *_ = attention.operand_specs
    assert (keys.shape, mask.shape) == ((B, 2, 2 * N, 4), (1, 1, N, 2 * N))


@rule(op("reduce", "x", combiner="add", axes=[1]))
def sum_of_one(x, match):
    """It was written for integers."""
    return x.reshape(match.root.shape) if x.shape[1] == 1 else None


@pytest.mark.parametrize(("usual", "condition"), [(1, "n == 1"), (5, "n != 1")])
def test_a_rule_for_integers_leaves_a_guard(usual, condition, capsys):
    module = parse(f"""module attributes {{tegula.typical = {{n = {usual}}}}} {{
      func.func @main(%x: tensor<2x?xf32, "n">) -> tensor<2xf32> {{
        %y = ccuo.reduce %x {{combiner = "add", axes = [1]}} : (tensor<2x?xf32, "n">) -> tensor<2xf32>
        return %y : tensor<2xf32>
    }} }}""")
    tegula.apply(module, sum_of_one, explain=True)
    asked = f"this program is only for sizes with {condition}, since {__name__}.sum_of_one asked"
    assert f"test.mlir:3:9: remark: {asked}" in capsys.readouterr().err
    with pytest.raises(tegula.TegulaError, match=f"only for sizes with {condition}"):
        specialized(module, {"n": 6 - usual})


def test_a_rule_for_integers_stays_right():
    @rule(op("reduce", "x", combiner="add", axes=[1]))
    def sum_as_product(x):
        return x @ np.ones(x.shape[1], np.float32) if x.shape[1] > 1 else None

    module = graph_module(lambda x: x.reduce("add", [1]), TensorSpec((2, N), F32))
    passes = tegula.pipeline("cpu").insert(sum_as_product, before="recognize")
    model = tegula.compile(module, passes=passes, threads=1)
    for n, anchor in ((3, "matmul"), (1, "reduce"), (4, "matmul")):
        x = np.arange(2 * n, dtype=np.float32).reshape(2, n)
        np.testing.assert_array_equal(run(model, x)[0], x.sum(1))
        assert anchor in model.report.launches[0].operators


def test_an_npu_refuses_sizes():
    with pytest.raises(
        tegula.TegulaError, match="an NPU needs static shapes, but the size 'b' varies"
    ):
        tegula.apply(general(encoder), "npu2")


@pytest.mark.full
@pytest.mark.parametrize("precision", ["bf16", "int8", "int4"])
def test_layers_are_narrowed_at_any_size(precision):
    def layers(a, b):
        image = b.apply(Pad((0, 1, 0), (0, 0, 0)))  # An empty axis is too short for `int8_conv`.
        return a @ weight(a, WIDTH, WIDTH), convolved(image, b, 2)

    module = general(layers)
    tegula.apply(module, f"lower-precision{{to={precision}}}")
    assert assumptions_of(module).guards == []
    assert_one_program_serves(module)
