"""SSA names mean nothing, and labels only address: neither decides how a kernel is scheduled."""

import itertools
import json
import re

import numpy as np
import pytest
from harness import graph_module, parse, run
from xdsl.dialects.func import FuncOp

import tegula
from tegula import kernel
from tegula.dialects.ccuo.operators.attention import Attention
from tegula.dialects.task.ops import TIER, kernels
from tegula.passes.loop.schedule_catalog import Declaration
from tegula.passes.loop.tuning.store import Results
from tegula.passes.loop.tuning.tunables import subject_of
from tegula.support.corrections.printer import to_text
from tegula.support.ir.labels import label_of
from tegula.support.ir.rewriting import ops_in

rng = np.random.default_rng(0)


def weight(x, shape, dtype=np.float32):
    return x.graph.constant(rng.integers(0, 4, shape).astype(dtype))


def matmul(x):
    return x.op("rmsnorm", weight(x, 64), axis=1) @ weight(x, (64, 64))


def convolution(x):
    ones, pads = (1, 1), (1, 1, 1, 1)
    return x.op("conv", weight(x, (16, 16, 3, 3)), strides=ones, dilations=ones, pads=pads)


def attention(x):
    return x.graph.apply(Attention(0.5), *Attention(0.5).completed(x, x, x))


def weight_only(x):
    codes, zeros = weight(x, (32, 32), np.uint8), weight(x, (32, 2), np.uint8)
    return x.op("weight_only_matmul", codes, weight(x, (32, 2)), zeros, bits=4)


GRAPHS = {
    "matmul": (matmul, "64x64xf32"),
    "convolution": (convolution, "1x16x8x8xf32"),
    "attention": (attention, "1x2x64x16xf32"),
    "weight-only": (weight_only, "2x64xf32"),
}


def renamed(text, pattern, names):
    """Each different match of the pattern's group gets the next name."""
    given = {}
    return re.sub(pattern, lambda x: given.get(x[0]) or given.setdefault(x[0], next(names)), text)


def without_names(function):
    """Its generic text, but for every SSA name and label."""
    copy = function.clone()
    for op in copy.walk():
        for value in (*op.results, *(x for region in op.regions for x in region.block.args)):
            value.name_hint = None
    return re.sub(r'(label|prefetch_next) = "[^"]*"', "", to_text(copy, generic=True))


@pytest.mark.parametrize(
    "graph", [pytest.param(x, marks=pytest.mark.full) if x == "attention" else x for x in GRAPHS]
)
@pytest.mark.parametrize("target", ["cpu", pytest.param("npu2", marks=pytest.mark.full)])
def test_names_decide_nothing(graph, target):
    passes = tegula.pipeline(target)
    if target == "npu2":
        passes = passes.insert("force-npu", before="npu-place").skip("tile-to-aie")
    tegula.apply(module := graph_module(*GRAPHS[graph]), passes.stop(after="ccuo-to-tile"))
    rest = passes.start(after="ccuo-to-tile").stop(after="cpu-schedule")

    def scheduled(text):
        tegula.apply(again := parse(text), rest)
        return kernels(again)

    custom, generic = to_text(module), to_text(module, generic=True)
    expected = scheduled(custom)
    assert 3 in [each.attributes[TIER].value.data for each in expected]

    # As mlir-opt does. The generic form keeps the labels, so even they come out the same.
    numbered = scheduled(renamed(generic, r"%[\w.]+", (f"%{n}" for n in itertools.count())))
    assert list(map(to_text, numbered)) == list(map(to_text, expected))

    # In the custom form a name is a label. These are the ones that our schedules use themselves.
    traps = ["total", "k", "j", "i", "a", "registers", "sums", "qk.lane", "g", "i.0", "totals"]
    names = itertools.chain(traps, (f"v.{n}" for n in itertools.count()))
    relabelled = scheduled(renamed(custom, r"(?<=%)[\w.]+", names))
    assert list(map(without_names, relabelled)) == list(map(without_names, expected))


@pytest.mark.parametrize("name", ["%sum.of.products", "%99", "%i.0"])
def test_a_matmul_is_known_whatever_its_accumulator_is_called(name):
    module = graph_module(lambda a: a @ a, "32x32xf32")
    tegula.apply(module, "ccuo-to-tile")
    model = tegula.compile(parse(to_text(module).replace("%total", name)))
    assert [launch.tier for launch in model.report.launches] == [3]
    a = rng.integers(0, 9, (32, 32)).astype(np.float32)
    assert np.array_equal(run(model, a)[0], a @ a)


def test_labels_outlast_their_names():
    def shifted(x):
        return (x + 1).copy("more") * 2

    plain = kernel.trace(shifted, "8xf32")
    for op in plain.function.walk():
        for value in (*op.results, *(op.args if isinstance(op, FuncOp) else ())):
            value.name_hint = None
    assert '{tile.label = "x"}' in str(plain) and 'tile.buffer label "more"' in str(plain)
    (function,) = ops_in(parse(str(plain)), FuncOp)
    assert list(map(label_of, function.args)) == ["x", "out"]
    for each in plain, kernel.read(str(plain)):
        assert "%x.local" in str(each.stage("x").fuse("more", at="i"))


def test_tuning_results_are_kept_by_labels_and_not_by_names():
    tegula.apply(module := graph_module(lambda a: a @ a, "8x8xf32"), "ccuo-to-tile")
    text = to_text(module)
    (plain,), (named,) = (kernels(parse(x)) for x in (text, re.sub(r"%(\d)", r"%v\1", text)))
    assert to_text(plain) != to_text(named)
    assert subject_of(plain, []).key == subject_of(named, []).key


def test_a_tuning_result_that_the_first_release_kept_by_names_is_found(tmp_path, monkeypatch):
    monkeypatch.setenv("TEGULA_CACHE", str(tmp_path))
    written = kernel.read("""
func.func @product(%a: memref<8x8xf32>, %b: memref<8x8xf32>, %c: memref<8x8xf32>) {
  %zero = arith.constant 0.0 : f32
  tile.for %i to 8 {
    %x = tile.load %a[%i, 0] : memref<8x8xf32>
    %sum = arith.addf %x, %zero : f32
    tile.store %sum, %c[%i, 0] : memref<8x8xf32>
  }
  return
}
""")
    subject = subject_of(
        written.function, [Declaration("product", "cpu", "tiled", {"rows": (2, 4)})]
    )
    trial = {"parameters": {"rows": 4}, "seconds": 1.0, "speedup": 2.0}
    (folder := tmp_path / "tuning" / "machine").mkdir(parents=True)
    (folder / "8e772d055d9e60c8.json").write_text(json.dumps({"format": 1, "trials": [trial]}))
    assert Results(subject, "machine").load().best == (1,)
