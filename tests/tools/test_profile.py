import json

import numpy as np
import onnx
import onnx.parser
import pytest
from harness import tegula_command

import tegula
from tegula.backends.runtime.peaks import peak_for

LAYER = """<ir_version: 9, opset_import: ["": 17]>
layer (int64[8] ids, float[5000, 32] table, float[32, 64] w, float[64] b) => (float[8, 64] y) {
  [embed] x = Gather(table, ids)
  [project] p = MatMul(x, w)
  [bias] q = Add(p, b)
  [largest] m = ReduceMax<axes = [1]>(q)
  [shift] s = Sub(q, m)
  [raise] e = Exp(s)
  axes = Constant<value = int64[1] {1}>()
  [total] t = ReduceSum(e, axes)
  [share] y = Div(e, t)
}"""
NODES = {"embed", "project", "bias", "largest", "shift", "raise", "total", "share"}


@pytest.fixture(scope="module")
def layer(tmp_path_factory):
    path = tmp_path_factory.mktemp("profile") / "layer.onnx"
    onnx.save(onnx.parser.parse_model(LAYER), path)
    return path


def test_a_profile_names_every_node_and_counts_by_the_contracts(layer, tmp_path):
    (compiled := tegula.compile(layer, threads=1)).save(tmp_path / "m.tgm")
    for model in (compiled, tegula.load(tmp_path / "m.tgm", threads=1)):
        kernels = model.profile({x.name: np.ones(x.shape, x.dtype) for x in model.inputs}).kernels
        assert {node for each in kernels for nodes in each.nodes for node in nodes} == NODES
        (product,) = (each for each in kernels if "project" in each.nodes[0])
        assert product.nodes[0][0] == "project" and product.tier == 3
        assert product.operations >= 2 * 8 * 32 * 64 + 8 * 64
        rate = product.operations / product.seconds
        assert product.share_of_peak == pytest.approx(rate / product.peak.per_core)
        assert all(0 < each.bytes < 5000 * 32 for each in kernels)  # Few rows of the table.
        assert [x.seconds for x in kernels] == sorted((x.seconds for x in kernels), reverse=True)


def test_the_command_shows_it(layer):
    shown = tegula_command("run", layer, "--profile").out
    assert all(word in shown for word in ("of peak", "GB/s", "peak: f32", "median", *NODES))
    facts = json.loads(tegula_command("run", layer, "--profile", "--json").out)
    assert sum(x["seconds"] for x in facts["profile"]) == pytest.approx(facts["host_seconds"])
    assert all(x["peak"]["per_core"] > 0 and x["bytes_per_second"] > 0 for x in facts["profile"])
    assert "peak" not in tegula_command("run", layer, "--profile", "--target", "reference").out.replace("of peak", "")  # fmt: skip


@pytest.mark.parametrize("instruction", ["dot.ui8.i8", "dot.i16", "dot.bf16", "amx.dot.bf16"])
def test_each_type_of_factor_has_a_peak(instruction):
    peak = peak_for([instruction], 1)
    assert peak.name.split()[0] == instruction.rpartition(".")[2] and peak.per_core > 0
