"""Writes what this release stores into its folder: `python -m compatibility.freeze`, from tests/.

Run it once for a release, after writing the release's scripts there. The folder then never changes.
"""

import math
import os
import re
import shutil
import tempfile
from itertools import islice
from operator import matmul
from pathlib import Path

import numpy as np
import onnx
from decoders import PAIRS, decoder
from harness import ROOT, graph_module, key_pair, model_of, run, tegula_command, tegula_opt
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Region

import tegula
from tegula.dialects.ccuo.contract import Draw
from tegula.dialects.ccuo.ops import build
from tegula.support.corrections.printer import to_text
from tegula.support.ir.ir_types import tensor_type
from tegula.support.storage.versions import version
from tegula.support.tensors.elements import TensorSpec

from .stored import SEPARATOR, save_runs
from .surface import surface

CPU = "x86-64"  # So that every x86 machine runs the stored code itself.
CLUSTER = ROOT / "examples/experts/cluster.toml"
EXPERTS = """func.func @main(%x: tensor<1x8x8xf32>, %logits: tensor<1x8x4xf32>, %w: tensor<1x4x8x8xf32>) -> tensor<1x8x8xf32> {
  %y = ccuo.moe_ffn %x, %logits, %w, %w, %w {k = 2, capacity = 8}
      : (tensor<1x8x8xf32>, tensor<1x8x4xf32>, tensor<1x4x8x8xf32>, tensor<1x4x8x8xf32>, tensor<1x4x8x8xf32>) -> tensor<1x8x8xf32>
  return %y : tensor<1x8x8xf32>
}"""
CONTROL = """(float[4] x, int64 turns) => (float[4] y) <float zero = {0}> {
    y = Loop(turns, , x) <body = turn (int64 i, bool go, float[4] a) => (bool on, float[4] b) {
        on = Identity(go)  sum = ReduceSum<keepdims = 0>(a)  up = Greater(sum, zero)
        b = If(up) <then_branch = t () => (float[4] c) { c = Sin(a) },
                    else_branch = e () => (float[4] d) { d = Exp(a) }> }> }"""
RNG = np.random.default_rng(0)


def layer():
    model = model_of("""(float[rows, 64] x) => (float[rows, 32] y) {
        h = Gemm(x, w, b)  a = Relu(h)  y = LayerNormalization(a, b, b) }""")
    for name, shape in {"w": (64, 32), "b": (32,)}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(normal(*shape), name))
    return model


def succeeded(outcome):
    assert outcome.status == 0, outcome.err
    return outcome.out


def normal(*shape):
    return RNG.standard_normal(shape, np.float32)


def saved_models(key):
    x, dims = {"x": normal(5, 64)}, {"rows": 5}
    growing = {"state": PAIRS, "capacity": {"past": 8}, "dims": {"batch": 1, "tokens": 2}}
    for name, source, inputs, options in [
        ("reference", layer(), x, {"target": "reference", "dims": dims}),
        ("cpu", layer(), x, {"cpu": CPU, "dims": {"rows": [4, 8]}, "pad": {"x": 0}}),
        ("cpu-int8", layer(), x, {"cpu": CPU, "dims": dims, "precision": "int8"}),
        ("cpu-state", decoder("sliced_table"), {"ids": np.int64([[3, 7]])}, growing | {"cpu": CPU}),
        ("npu1", layer(), x, {"target": "npu1", "cpu": CPU, "dims": dims, "force_npu": True}),
        ("npu2", layer(), x, {"target": "npu2", "cpu": CPU, "dims": dims, "force_npu": True}),
    ]:
        model = tegula.compile(source, **options)
        model.save(f"{name}.tgm", sign=key if name == "cpu" else None)
        state = {"state": model.state()} if "state" in options else {}
        yield f"{name}.tgm", (list(inputs.values()), list(model.run(inputs, **state).values()))


def printed_stages():
    """Each source at some level, as `tegula-opt` prints it."""
    onnx.save(layer(), "layer.onnx")
    onnx.save(model_of(CONTROL), "control.onnx")
    Path("experts.mlir").write_text(EXPERTS)
    on_cpu, on_cluster = f"cpu{{cpu={CPU}}}", ["experts.mlir", "--cluster", CLUSTER]
    of_layer, of_control = [normal(5, 64)], [normal(4), np.int64(3)]
    of_experts = [normal(1, 8, 8), normal(1, 8, 4), normal(1, 4, 8, 8)]
    Path("ir").mkdir()
    for name, inputs, passes, source in [
        ("graph", of_layer, "decompose,fuse", ["layer.onnx", "--dim", "rows=5"]),
        ("cpu", of_layer, on_cpu, ["layer.onnx", "--dim", "rows=5"]),
        ("npu1", of_layer, f"force-npu,npu1{{cpu={CPU}}}", ["layer.onnx", "--dim", "rows=5"]),
        ("control-graph", of_control, "cse", ["control.onnx"]),
        ("control-cpu", of_control, on_cpu, ["control.onnx"]),
        ("experts-graph", of_experts, on_cpu, [*on_cluster, "--stop-after", "partition-experts"]),
        ("experts-tasks", of_experts, on_cpu, [*on_cluster, "--stop-after", "ccuo-to-tile"]),
        ("experts-cpu", of_experts, on_cpu, on_cluster),
    ]:
        succeeded(tegula_opt(*source, "-p", passes, "-o", path := f"ir/{name}.mlir"))
        yield f"{name}.mlir", (inputs, run(tegula.compile(path), *inputs))
    for source in ("layer.onnx", "control.onnx", "experts.mlir"):
        os.remove(source)


def _size(op, operands):
    count = sum(x.size for x in [*operands, *op.evaluate(operands)])
    return count if count >= 8 else math.inf


def operators():
    """A sample of each: the smallest of its first few that is not trivial."""
    texts = []
    for name, contract in tegula.contracts().items():
        samples = islice(contract.samples(Draw(contract.elements[0], RNG)), 3)
        op, arrays = min(samples, key=lambda sample: _size(*sample))
        block = Block(arg_types=[tensor_type(TensorSpec.of(x)) for x in arrays])
        block.add_op(applied := build(op, block.args))
        block.add_op(func.ReturnOp(*applied.results))
        types = block.arg_types, applied.result_types
        module = ModuleOp([func.FuncOp("main", types, Region(block))])
        texts.append(f"// {name}\n{to_text(module)}\n")
        yield name, (arrays, run(tegula.compile(module, target="reference"), *arrays))
    Path("operators.mlir").write_text(SEPARATOR.join(texts))


def write_syntax():
    Path("syntax").mkdir()
    for source in (ROOT / "tests/filecheck/dialects").glob("*/ops.mlir"):
        text = re.sub(r"^ *// (CHECK|RUN).*\n", "", source.read_text(), flags=re.MULTILINE)
        Path(f"syntax/{source.parent.name}.mlir").write_text(text.lstrip())
    for source in (ROOT / "tests/designs").glob("*.mlir"):
        shutil.copy(source, f"syntax/aie-{source.name}")


def write_tuning(cache):
    """For an NPU, whose results hold on every host."""
    Path("product.mlir").write_text(to_text(graph_module(matmul, "256x256xi8", "256x256xi8")))
    succeeded(tegula_command("tune", "product.mlir", "--target", "npu1", "--trials", 8))
    shutil.copytree(cache / "tuning", "tuning")
    tuned = ["product.mlir", "-p", "force-npu,npu1", "--stop-after", "use-tuning"]
    Path("tuned.mlir").write_text(succeeded(tegula_opt(*tuned)))


def main():
    os.chdir(Path(__file__).parent / version())
    if Path("surface.txt").exists():
        raise SystemExit(f"{version()} is frozen already")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TEGULA_CACHE"] = folder
        key, public = key_pair(Path(folder), "key")
        shutil.copy(public, "public.pem")
        save_runs("runs.npz", dict([*saved_models(key), *printed_stages(), *operators()]))
        write_syntax()
        write_tuning(Path(folder))
        shutil.copy(ROOT / "backends/npu/npu1.json", "certificate.json")
        succeeded(tegula_command("sign", "certificate.json", "--key", key))
    Path("surface.txt").write_text("\n".join(surface()) + "\n")


if __name__ == "__main__":
    main()
