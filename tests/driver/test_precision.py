"""Lower precisions: their numbers, the choices, and the report of what they cost."""

import dataclasses
import json

import numpy as np
import onnx
import pytest
from harness import BASELINE, graph_module, model_of, run, tegula_command, tegula_opt

import tegula
from tegula import Precision, TegulaError
from tegula.dialects.ccuo.operators.scaled_products import WeightOnlyMatmul
from tegula.dialects.ccuo.ops import OperatorOp
from tegula.passes.graph import layers
from tegula.support.ir.rewriting import ops_in

# Rounding both operands of a long sum gives these relative errors, within a factor of about two.
ERRORS = {"bf16": 0.0024, "int8": 0.008, "int4": 0.08}


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def with_weights(text, **weights):
    model = model_of(text)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, n) for n, x in weights.items())
    return model


def two_layers(up=None):
    text = """(float[n, 48] x) => (float[n, 20] y) {
        up = Gemm<transB=1>(x, w, b) h = Tanh(up) y = MatMul(h, v)
    }"""
    up = normal(70, 48) / 7 if up is None else up
    return with_weights(text, w=up, b=normal(70) / 9, v=normal(70, 20))


def operators(source, passes, **dims):
    tegula.apply(module := tegula.read(source, dims=dims), passes)
    return [op.CONTRACT.name for op in ops_in(module, OperatorOp)]


LAYERS = {
    "rows": (lambda x: x @ normal(70, 37), (9, 70)),
    "one row": (lambda x: x @ normal(70, 37), (1, 70)),
    "on the left": (lambda x: x.graph.constant(normal(9, 70)) @ x, (2, 70, 5)),
    "batch": (lambda x: x @ normal(2, 70, 9), (2, 5, 70)),
    "conv": (lambda x: x.op("conv", normal(6, 4, 3, 3), pads=[1] * 4, groups=2), (2, 8, 5, 6)),
    "linear": (lambda x: x.op("linear", normal(9, 70), normal(9)), (2, 3, 70)),
    "f16": (lambda x: (x.cast("f16") @ normal(70, 37)).cast("f32"), (9, 70)),
}
WAYS = {
    "bf16": Precision("bf16"),
    "int8": Precision("int8"),
    "int8 weights": Precision("int8", activations="float"),
    "int4": Precision("int4"),
}


@pytest.mark.parametrize("way", [*WAYS, "calibrated"])
@pytest.mark.parametrize("target", ["reference", pytest.param("cpu", marks=pytest.mark.full)])
def test_each_kind_of_layer_errs_as_much_as_its_precision_should(way, target):
    inputs = [normal(*shape, seed=1) for _, shape in LAYERS.values()]
    module = graph_module(lambda *xs: [f(x) for (f, _), x in zip(LAYERS.values(), xs, strict=True)], *inputs)  # fmt: skip
    exact = tegula.compile(module, target="reference")
    sample = {port.name: x for port, x in zip(exact.inputs, inputs, strict=True)}
    precision = WAYS.get(way) or Precision("int8", activations=way, samples=[sample])
    precision = dataclasses.replace(precision, overrides={"*": precision.default})
    model = tegula.compile(module, target=target, precision=precision)
    assert model.report.precision == precision.default
    for name, *pair in zip(LAYERS, run(model, *inputs), run(exact, *inputs), strict=True):
        has_no_int4 = precision.default == "int4" and name in ("on the left", "batch", "conv")
        typical = ERRORS["int8" if has_no_int4 else precision.default]
        assert typical / 2 < error(*pair) < typical * 2, name


@pytest.mark.parametrize("cpu", [pytest.param("host", marks=pytest.mark.full), BASELINE])
def test_siblings_share_one_quantiser_and_one_fast_gemm(cpu):
    x, weights = normal(9, 64), [normal(64, 32, seed=n) for n in range(3)]
    module = graph_module(lambda x: [x @ w for w in weights], x)
    model = tegula.compile(module, precision="int8", cpu=cpu)
    (gemm,) = (launch for launch in model.report.launches if "matmul" in launch.operators)
    assert (gemm.tier, gemm.operators.count("dynamic_quantize")) == (3, 1)
    assert all(error(y, x @ w) < 0.016 for y, w in zip(run(model, x), weights, strict=True))


def test_rows_have_scales_of_their_own():
    x, w = normal(8, 64) * np.float32(10.0 ** np.arange(-4, 4))[:, None], normal(64, 32)
    x[3] = 0
    (y,) = run(tegula.compile(graph_module(lambda x: x @ w, x), precision="int8"), x)
    assert not y[3].any()
    assert max(error(y[i], x[i] @ w) for i in (0, 1, 7)) < 0.02


@pytest.mark.parametrize("precision", ["bf16", "int8"])
def test_a_large_table_shrinks(precision, monkeypatch):
    monkeypatch.setattr(layers, "LEAST_TABLE", 1000)
    table, ids = normal(50, 64) * np.float32(2.0 ** np.arange(50))[:, None], np.int64([0, -1, 7])

    def lookups(ids):
        return [ids.graph.constant(x).op("gather", ids, axis=0) for x in (table, table[:9])]

    model = tegula.compile(graph_module(lookups, ids), target="reference", precision=precision)
    large, small = run(model, ids)
    assert 0 < max(map(error, large, table[ids])) < 0.01
    assert np.array_equal(small, table[:9][ids])
    assert model.report.weight_bytes <= table.nbytes / 2 + table[:9].nbytes


def test_sensitive_operators_keep_their_precision():
    def sensitive(x):
        angles = x.reshape((-1, 1)) @ normal(1, 30)
        depthwise = x.reshape((1, 4, 8)).op("conv", normal(4, 1, 5), groups=4)
        return angles, depthwise, x.op("softmax", axis=1), x @ x.transpose((1, 0))

    x = normal(4, 8)
    narrow, exact = (
        run(tegula.compile(graph_module(sensitive, x), target="reference", precision=each), x)
        for each in ("int8", "keep")
    )
    assert all(map(np.array_equal, narrow, exact))


@pytest.mark.parametrize(
    ("options", "rows", "products"),
    [
        ("", 9, "int8_matmul int8_matmul"),
        ("", 1, "weight_only_matmul weight_only_matmul"),
        ("activations=dynamic", 1, "int8_matmul int8_matmul"),
        ('overrides="gemm=keep"', 9, "matmul int8_matmul"),
        ('overrides="make_y=int4","tanh=keep"', 9, "int8_matmul int8_blockwise_matmul"),
        ('overrides="make_y=int4" activations=float', 9, "weight_only_matmul weight_only_matmul"),
        ('overrides="make_y=int4" group-size=12', 9, "int8_matmul weight_only_matmul"),
        ("activations=grouped", 1, "int8_blockwise_matmul int8_blockwise_matmul"),
        ('overrides="make_*=keep","make_u?=int8"', 9, "int8_matmul matmul"),
        ('activations=calibrated ranges="make_up=-3:3","make_y=-1:1"', 1, "int8_matmul int8_matmul"),
    ],
)  # fmt: skip
def test_choices_are_options_of_the_pass(options, rows, products):
    names = operators(two_layers(), f"lower-precision{{to=int8 {options}}}".replace(" }", "}"), n=rows)  # fmt: skip
    assert [name for name in names if "matmul" in name] == products.split()


def test_another_operator_is_narrowed_if_its_kind_is_asked_for():
    x, precision = normal(3, 48), Precision("keep", overrides={"tanh": "bf16"})
    narrow, exact = (
        run(tegula.compile(two_layers(), target="reference", precision=each), x)[0]
        for each in (precision, "keep")
    )
    assert 1e-4 < error(narrow, exact) < 1e-2


X = {"x": normal(3, 48)}
REFUSALS = {
    "unknown precision 'int9'": lambda: Precision("int8", overrides={"gemm": "int9"}),
    "'make_upp' matches no operator or node; did you mean 'make_up'": lambda: Precision("int8", overrides={"make_upp": "keep"}),
    "the layers have the kinds .*matmul.*, and names such as": lambda: Precision("int8", overrides={"dense": "keep"}),
    "'tanh' matches no layer, so nothing can be int8": lambda: Precision("bf16", overrides={"tanh": "int8"}),
    "overrides must map": lambda: Precision("int8", overrides=["gemm"]),
    "must be a string, but is int": lambda: Precision(8),
    "unknown kind of activations": lambda: Precision("int8", activations="static"),
    "nothing is int8": lambda: Precision("bf16", activations="dynamic"),
    "need samples": lambda: Precision("int8", activations="calibrated"),
    "must be even": lambda: Precision("int4", group_size=7),
    "samples must be a list": lambda: Precision("int8", samples=X),
    "sample 1: input 'x' has shape": lambda: Precision("int8", samples=[X, {"x": normal(3)}]),
}  # fmt: skip


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals(message):
    with pytest.raises(TegulaError, match=message):
        tegula.compile(two_layers(), dims={"n": 3}, precision=REFUSALS[message]())


def test_a_weight_without_codes_and_a_layer_without_a_range_are_refused():
    with pytest.raises(TegulaError, match=r"node 'make_up'.*has infinity or NaN"):
        operators(two_layers(normal(70, 48) * np.inf), "lower-precision{to=int8}", n=3)
    with pytest.raises(TegulaError, match=r"node 'make_y'.*has no range"):
        operators(two_layers(), 'lower-precision{to=int8 activations=calibrated ranges="make_up=0:1"}', n=3)  # fmt: skip


def test_overrides_reach_each_part_of_a_staged_model():
    text = """(float[3, 48] x, int64[2] shape) => (y) {
        h = MatMul(x, w) r = Reshape(h, shape) y = Gemm(r, v)
    }"""
    source, inputs = with_weights(text, w=normal(48, 8), v=normal(4, 9)), (X["x"], np.int64([6, 4]))
    narrow, exact = (
        run(tegula.compile(source, target="reference", precision=each), *inputs)[0]
        for each in (Precision("keep", overrides={"gemm": "int8"}), "keep")
    )
    assert 1e-3 < error(narrow, exact) < 2e-2


def test_the_report_gives_the_real_error_and_blames_the_worst_layer(tmp_path):
    samples = [{"x": normal(rows, 48, seed=2)} for rows in (6, 9)]
    precision = Precision("int8", overrides={"make_y": "int4"}, activations="calibrated", samples=samples)  # fmt: skip
    model = tegula.compile(two_layers(), dims={"n": [6, 9]}, precision=precision)
    exact = tegula.compile(two_layers(), target="reference")
    ours, theirs = (np.concatenate([each.run(x)["y"] for x in samples]) for each in (model, exact))
    accuracy = model.report.accuracy
    (output,) = accuracy.outputs
    cosines = (ours * theirs).sum(1) / np.linalg.norm(ours, axis=1) / np.linalg.norm(theirs, axis=1)
    assert (accuracy.samples, output.name) == (2, "y")
    assert output.error == pytest.approx(error(ours, theirs), 0.01)
    assert output.max_error == pytest.approx(np.abs(ours - theirs).max(), 0.02)
    assert output.least_cosine == pytest.approx(cosines.min(), abs=1e-4)
    assert output.mean_cosine == pytest.approx(cosines.mean(), abs=1e-4)
    assert [(x.name, x.precision) for x in accuracy.layers] == [("make_y", "int4"), ("make_up", "int8")]  # fmt: skip
    assert accuracy.layers[0].error > 4 * accuracy.layers[1].error > 0

    model.save(tmp_path / "m.tgm")
    loaded = tegula.load(tmp_path / "m.tgm")
    assert loaded.report.accuracy == accuracy
    assert np.array_equal(loaded.run(samples[0])["y"], ours[:6])


@pytest.mark.parametrize(
    ("way", "rows", "bits"),
    [("int4", [1, 20], 4 + 1.25), pytest.param("int8", [16, 32, 64], 8, marks=pytest.mark.full)],
)
def test_a_file_holds_the_codes_once_for_all_buckets(way, rows, bits, tmp_path):
    source = with_weights("(float[n, 1024] x) => (y) { y = MatMul(x, w) }", w=normal(1024, 1024))
    # An x86 without VNNI packs the codes as i16.
    model = tegula.compile(source, dims={"n": rows}, precision=way, cpu="cascadelake")
    model.save(tmp_path / "m.tgm")
    assert (tmp_path / "m.tgm").stat().st_size < 1024 * 1024 * bits / 8 * 1.15


@pytest.mark.full
@pytest.mark.parametrize("way", ["int8", "int4", "calibrated"])
def test_checking_each_pass_raises_no_false_alarm(way):
    precision = WAYS.get(way) or Precision("int8", activations=way, samples=[X])
    model = tegula.compile(two_layers(), dims={"n": 9}, precision=precision, check_each=True)
    assert model.report.precision == precision.default


@pytest.mark.parametrize("target", [pytest.param("npu1", marks=pytest.mark.full), "npu2"])
def test_an_npu_multiplies_the_codes(target):
    x, precision = normal(16, 48), Precision("int8", activations="dynamic")
    model = tegula.compile(
        two_layers(), target=target, dims={"n": 16}, precision="int8", force_npu=True
    )
    assert [
        x.instructions for x in model.report.launches if x.device == target and x.instructions
    ] == [("mac.i8",)] * 2
    (expected,) = run(tegula.compile(two_layers(), target="reference", precision=precision), x)
    assert error(run(model, x)[0], expected) < 1e-3


@pytest.mark.parametrize("cpu", ["host", pytest.param(BASELINE, marks=pytest.mark.full)])
@pytest.mark.parametrize(("bits", "m", "n"), [(8, 1, 150), (4, 7, 70)])
def test_packed_weights_have_a_schedule_that_meets_the_contract(bits, m, n, cpu):
    rng, x, contract = np.random.default_rng(0), normal(m, 96), WeightOnlyMatmul(bits)
    codes, zeros = rng.integers(0, 256, (n, 12 * bits), np.uint8), rng.integers(0, 16, (n, 3), np.uint8)  # fmt: skip
    weights = codes, normal(n, 3), zeros
    module = graph_module(lambda x: -x.graph.apply(contract, x, *map(x.graph.constant, weights)), x)
    model = tegula.compile(module, cpu=cpu)
    assert [launch.tier for launch in model.report.launches] == [3]
    assert contract.violation([x, *weights], [-run(model, x)[0]]) is None


def test_the_commands_take_the_choices_and_print_the_cost(tmp_path):
    onnx.save(two_layers(), source := tmp_path / "m.onnx")
    np.savez(sample := tmp_path / "sample.npz", x=normal(40, 48))
    choices = "--precision", "int8", "--activations", "calibrated", "--precision-of", "gemm=bf16"
    common = source, "--dim", "n=5", *choices, "--sample", sample
    facts = json.loads(tegula_command("run", *common, "--check", "--json").out)
    assert facts["precision"] == "int8"
    assert facts["checks"][0]["passed"]
    assert [layer["precision"] for layer in facts["accuracy"]["layers"]] == ["int8", "bf16"]
    saved = tmp_path / "m.tgm"
    for command in (("compile", *common, "-o", saved), ("inspect", saved), ("run", saved)):
        printed = tegula_command(*command).out
        assert "on average" in printed
        assert "make_y: " in printed
    assert "--sample has no use" in tegula_command("run", saved, "--sample", sample).err
    assert "ccuo.int8_blockwise_matmul" in tegula_opt(source, "--dim", "n=5", "-p", "reference{precision=int4}").out  # fmt: skip


@pytest.mark.parametrize("way", ["int8", "int4"])
def test_layers_whose_weights_differ_in_scale_share_a_kernel(way):
    text = "(float[1, 256] x, float[1, 256] u) => (y, z) { y = MatMul(x, v) z = MatMul(u, w) }"
    source = with_weights(text, v=normal(256, 256) / 16, w=normal(256, 256) / 64)
    launches = tegula.compile(source, precision=Precision(way, activations="float")).report.launches
    products = [x for x in launches if "weight_only_matmul" in x.operators]
    assert (len(products), len({x.kernel for x in products})) == (2, 1)


@pytest.mark.parametrize("precision", ["bf16", "int8"])
def test_a_general_program_narrows_a_repeated_weight_and_keeps_a_sliced_one(precision):
    text = """(float[b, 32, n] x) => (float[b, 24, n] y, float[b, 32, 8] z) {
      y = MatMul(w, x)
      zero = Constant<value_ints=[0]>()  n = Shape<start=2>(x)
      rows = Slice(table, zero, n)  z = MatMul(x, rows) }"""
    w, table, x = normal(24, 32), normal(100, 8), normal(3, 32, 19)
    model = tegula.compile(with_weights(text, w=w, table=table), precision=precision)
    y, z = run(model, x)
    assert [report.dims for report in model.reports] == [{}]
    assert ERRORS[precision] / 3 < error(y, w @ x) < 3 * ERRORS[precision]
    assert error(z, x @ table[:19]) < 1e-6
