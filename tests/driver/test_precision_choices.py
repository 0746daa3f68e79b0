"""On a CPU, a layer is narrowed only if that loses no time, and the report says so."""

import json

import numpy as np
import onnx
import pytest
from harness import BASELINE, graph_module, layer_precisions, model_of, run, tegula_command

import tegula
from tegula import Precision
from tegula.dialects.ccuo.operators.attention import Attention


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def rows_times(rows, depth, columns):
    return graph_module(lambda x: x @ normal(depth, columns), normal(rows, depth))


def convolution(channels, filters, size, taps, groups=1):
    """On an image with its channels last, as within a network."""
    w, image = normal(filters, channels // groups, taps, taps), normal(1, size, size, channels)
    return graph_module(lambda x: x.transpose((0, 3, 1, 2)).op("conv", w, groups=groups), image)


def pointwise_on_planes():
    return graph_module(lambda x: x.op("conv", normal(64, 256, 1, 1)), normal(1, 256, 28, 28))


def chosen(module, options, cpu, target="cpu"):
    passes = f"set-target{{target={target} cpu={cpu}}},lower-precision{{{options}}}"
    layers = layer_precisions(module, passes)
    return [x.summary for x in layers]


DYNAMIC, WEIGHTS = "int8 with dynamic activations", "int8 with float activations"
CHOICES = {
    "no instruction": (lambda: rows_times(128, 384, 384), "to=bf16", "cascadelake", "keep"),
    "an instruction": (lambda: rows_times(128, 384, 384), "to=bf16", "znver4", "bf16"),
    "bound by memory": (lambda: rows_times(1, 1024, 1024), "to=bf16", "cascadelake", "bf16"),
    "named": (lambda: rows_times(128, 384, 384), 'overrides="matmul=bf16"', "cascadelake", "bf16"),
    "long sums": (lambda: convolution(256, 64, 14, 1), "to=int8", "cascadelake", DYNAMIC),
    "long sums in AVX2": (lambda: rows_times(128, 384, 384), "to=int8", "x86-64-v3", DYNAMIC),
    "short sums": (lambda: convolution(16, 96, 56, 1), "to=int8", "cascadelake", "keep"),
    "short sums in tiles": (lambda: convolution(32, 64, 56, 1), "to=int8", "sapphirerapids", "bf16"),
    "Winograd is faster": (lambda: convolution(128, 128, 30, 3), "to=int8", "x86-64-v3", "keep"),
    "a first layer": (lambda: convolution(3, 16, 112, 3), "to=int8", "cascadelake", "keep"),
    "groups of 4": (lambda: convolution(128, 128, 28, 3, 32), "to=int8", "cascadelake", "keep"),
    "groups of 8": (lambda: convolution(256, 256, 28, 3, 32), "to=int8", "znver4", "keep"),
    "groups of 16": (lambda: convolution(512, 512, 14, 3, 32), "to=int8", "cascadelake", DYNAMIC),
    "three filters": (lambda: convolution(64, 3, 64, 3), "to=int8", "cascadelake", "keep"),
    "three filters in bf16": (lambda: convolution(64, 3, 64, 3), "to=bf16", "znver4", "keep"),
    "an input in planes": (pointwise_on_planes, "to=int8", "cascadelake", "keep"),
    "no dot product": (lambda: rows_times(128, 384, 384), "to=int8", "arm64", "keep"),
    "only weights gain": (lambda: rows_times(5, 14, 32768), "to=int8", "arm64", WEIGHTS),
    "only weights asked": (lambda: rows_times(128, 384, 384), "to=int8 activations=float", "arm64", WEIGHTS),
    "tiny": (lambda: rows_times(2, 8, 8), "to=bf16", "cascadelake", "bf16"),
}  # fmt: skip


@pytest.mark.parametrize("case", CHOICES)
def test_the_cpu_and_the_sizes_decide(case):
    module, options, cpu, expected = CHOICES[case]
    assert chosen(module(), options, cpu) == [expected]


@pytest.mark.parametrize(
    ("precision", "cpu", "expected"),
    [("int8", "cascadelake", DYNAMIC), ("bf16", "cascadelake", "keep"), ("bf16", "znver4", "bf16")],
)
def test_a_batch_that_is_typically_small_may_be_large(precision, cpu, expected):
    model = model_of("(float[n, 16, 7, 7] x) => (float[n, 512] y) { f = Flatten(x) y = MatMul(f, w) }")  # fmt: skip
    model.graph.initializer.append(onnx.numpy_helper.from_array(normal(784, 512), "w"))
    compiled = tegula.compile(model, precision=precision, cpu=cpu)
    assert [layer.summary for layer in compiled.report.precisions] == [expected]


def test_siblings_share_the_cost_of_their_codes():
    def siblings(count):
        weights = [normal(48, 48, seed=n) for n in range(count)]
        return graph_module(lambda x: [x @ w for w in weights], normal(2000, 48))

    assert chosen(siblings(1), "to=int8", "cascadelake") == ["keep"]
    assert chosen(siblings(3), "to=int8", "cascadelake") == [DYNAMIC] * 3


@pytest.mark.parametrize("target", ["reference", "npu2"])
def test_other_targets_narrow_every_layer(target):
    assert chosen(rows_times(128, 384, 384), "to=bf16", "cascadelake", target) == ["bf16"]


def attention(queries, keys):
    def write(q, k):
        return q.graph.apply(Attention(0.2), *Attention(0.2).completed(q, k, k))

    inputs = normal(1, 2, queries, 32), normal(1, 2, keys, 32, seed=1)
    return graph_module(write, *inputs), inputs


@pytest.mark.parametrize(
    ("queries", "options", "cpu", "expected"),
    [
        (20, "to=bf16", "sapphirerapids", ["bf16"]),
        (20, "to=int8", "sapphirerapids", ["bf16"]),
        (1, "to=bf16", "sapphirerapids", ["keep"]),
        (20, 'overrides="attention=keep"', "sapphirerapids", []),
        (20, "to=bf16", "znver4", ["bf16"]),
        (1, "to=bf16", "znver4", ["keep"]),
        (20, "to=bf16", "cascadelake", []),
        (20, "to=bf16", "znver3", []),
    ],
)
def test_attention_is_narrowed_only_where_bf16_is_faster(queries, options, cpu, expected):
    module, inputs = attention(queries, 24)
    (exact,) = run(tegula.compile(module, target="reference"), *inputs)
    assert chosen(module, options, cpu) == expected
    assert ("rounds_weights" in str(module)) == (expected == ["bf16"])
    found = error(*run(tegula.compile(module, target="reference"), *inputs), exact)
    assert 1e-3 < found < 1e-2 if expected == ["bf16"] else found == 0


def projection():
    model = model_of("(float[n, 64] x) => (float[n, 16] y) { y = MatMul(x, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(normal(64, 16), "w"))
    return model


def test_the_accuracy_is_that_of_each_bucket_whatever_the_sample_has():
    x = normal(1000, 64)
    precision = Precision("bf16", samples=[{"x": x[:2]}])
    model = tegula.compile(projection(), dims={"n": [2, 1000]}, precision=precision, cpu=BASELINE)
    few, many = model.reports
    assert [x.precision for x in (*few.precisions, *many.precisions)] == ["bf16", "keep"]
    assert "would take an estimated" in many.precisions[0].reason
    for report, rows in (few, x[:2]), (many, x):
        real = error(*run(model, rows), rows @ normal(64, 16))
        assert report.accuracy.outputs[0].error == pytest.approx(real, rel=0.01, abs=1e-6)
    assert few.accuracy.outputs[0].error > 1e-3


def test_the_commands_and_a_file_say_what_a_layer_got_and_why(tmp_path):
    onnx.save(projection(), source := tmp_path / "m.onnx")
    common = source, "--dim", "n=1000", "--precision", "bf16", "--cpu", BASELINE
    saved = tmp_path / "m.tgm"
    for command in ("compile", *common, "-o", saved), ("inspect", saved), ("run", saved):
        assert "make_y: in bf16 it would take" in tegula_command(*command).out
    explained = tegula_command("run", *common, "--explain", "--json")
    assert "this matmul keeps its precision: in bf16 it would take" in explained.err
    (layer,) = json.loads(explained.out)["precisions"]
    assert vars(*tegula.load(saved).report.precisions) == layer


def test_a_file_names_no_folder_in_a_layer(tmp_path):
    (source := tmp_path / "secret" / "m.mlir").parent.mkdir()
    source.write_text("""func.func @main(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
      %w = ccuo.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
      %y = ccuo.matmul %x, %w : tensor<2x2xf32>
      return %y : tensor<2x2xf32> }""")
    tegula.compile(source, target="reference", precision="bf16").save(saved := tmp_path / "m.tgm")
    assert tegula.load(saved).report.precisions[0].name.startswith("m.mlir:3:")
    assert "secret" not in tegula_command("inspect", saved, "--emit", "graph").out
