"""Runs the examples of the pages that are not tutorials, on small stand-ins for the user's files."""

import os
import re
import shlex
import shutil
from pathlib import Path

import decoders
import numpy as np
import onnx
import pytest
from harness import ROOT, graph_module, key_pair, model_of, tegula_command, tegula_opt, to_text

import tegula
from tegula.passes import op, rule
from tegula.tools import cli, opt

# Tutorials bring their own files, and the pages on kernels are one example; test_docs.py runs those.
ELSEWHERE = "debugging-a-design", "adding-an-operator", "scheduling-a-kernel", "kernels", "schedules", "cpp-kernels"  # fmt: skip
# These are slow, or need a pass that fails. They have tests of their own.
ONLY_PARSED = (
    "tune",
    "certify",
    "leaderboard",
    "reduce",
    "--target blas",
    "--target card",
    "--run-reproducer",
)

ENCODER = """(int64[batch_size, sequence_length] input_ids, int64[batch_size, sequence_length] attention_mask,
              int64[batch_size, sequence_length] token_type_ids) => (float[batch_size, sequence_length, 8] y)
    <float two = {2}, int64[1] last = {2}> {
    words = Gather(table, input_ids)  kinds = Gather(table, token_type_ids)  x = Add(words, kinds)
    up = MatMul(x, w1)  half = Div(up, two)  down = MatMul(half, w2)
    flat = Cast<to = 1>(attention_mask)  mask = Unsqueeze(flat, last)  y = Mul(down, mask) }"""
NEST = """func.func @fill(%x: f32, %y: memref<8xf32>) {
  affine.for %i = 0 to 8 { affine.store %x, %y[%i] : memref<8xf32> }
  return
}"""
DESIGN = """aie.device(npu1) {
  aie.runtime_sequence(%a: memref<4xi32>, %b: memref<4xi32>, %c: memref<4xi32>) {
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 1, 4][0, 0, 0, 1]) {id = 0, metadata = @in} : memref<4xi32>
    aiex.npu.dma_memcpy_nd(%c[0, 0, 0, 0][1, 1, 1, 4][0, 0, 0, 1]) {id = 1, metadata = @out} : memref<4xi32>
    aiex.npu.dma_wait {symbol = @out}
  }
  %shim = aie.tile(0, 0)
  %mem = aie.tile(0, 1)
  aie.objectfifo @in(%shim, {%mem}, 2 : i32) : !aie.objectfifo<memref<4xi32>>
  aie.objectfifo @out(%mem, {%shim}, 2 : i32) : !aie.objectfifo<memref<4xi32>>
  aie.objectfifo.link [@in] -> [@out]([] [])
}"""


def examples(page):
    """Listings of Python, and lines that call our commands or change the folder."""
    for language, text in re.findall(r"(?ms)^```(python|sh)\n(.*?)^```", page.read_text()):
        if language == "python" and page.stem != "tuning":
            yield text
        elif language == "sh":
            lines = (shlex.split(x, comments=True) for x in text.replace("\\\n", "").splitlines())
            yield from (words for words in lines if words[0] in ("tegula", "tegula-opt", "cd"))


def write_files():
    rng, encoder = np.random.default_rng(0), model_of(ENCODER)
    for name, shape in {"table": (16, 8), "w1": (8, 64), "w2": (64, 8)}.items():
        weight = rng.standard_normal(shape, np.float32)
        encoder.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    for node in encoder.graph.node:
        node.name = node.output[0]
    onnx.save(encoder, "model.onnx")
    onnx.save(encoder, "minilm.onnx")
    tegula_opt("model.onnx", "--dim", "batch_size=1", "--dim", "sequence_length=4", "--print-debuginfo", "-o", "model.mlir")  # fmt: skip
    onnx.save(model_of("(float[n, 4] x) => (float[n, 4] y) { y = Relu(x) }"), "layer.onnx")
    for name in ("design.mlir", "gemm.mlir"):
        Path(name).write_text(DESIGN)
    for name in "abc":
        np.save(f"{name}.npy", np.arange(4, dtype=np.int32))
    shutil.copytree(ROOT / "examples/experts", "examples/experts")


def for_readme():
    (listing,) = re.findall(
        r"(?s)```python title=mine.py\n(.*?)```", (ROOT / "README.md").read_text()
    )
    Path("mine.py").write_text(listing)
    ids, a = np.ones((1, 128), np.int64), np.ones((30, 30), np.float32)
    return {"ids": ids, "mask": ids, "types": ids, "a": a, "b": a}


def for_python():
    source = model_of("(float[batch_size, sequence_length] x) => (float[a, b] y) { y = Relu(x) }")
    my_rule, a = rule(op("div", "x", "y"))(lambda: None), np.arange(4, dtype=np.int32)
    my_rule.name = "my-rule"
    x = np.ones((1, 32), np.float32)
    return {"source": source, "x": x, "my_rule": my_rule, "a": a, "b": a, "scale": print}


def for_certification():
    key_pair(Path(), "private.pem")[1].rename("public.pem")
    (model := tegula.compile("model.mlir")).save("model.tgm")
    return {"model": model}


def for_state():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(decoders, "POSITIONS", 64)
        model = decoders.decoder("dynamo")
    model.graph.input[0].name = "input_ids"
    for node in model.graph.node:
        node.input[:] = ["input_ids" if name == "ids" else name for name in node.input]
    for port in (*model.graph.input, *model.graph.output):
        port.type.tensor_type.shape.dim[0].dim_value = 1
    onnx.save(model, "smollm2.onnx")
    return {"prompt": np.ones((1, 40), np.int64)}


def for_pytorch():
    import torch

    x = torch.ones(2, 8)
    return {"torch": torch, "model": torch.nn.Linear(8, 8), "x": x, "scale": x[0], "logits": x}


def for_commands():
    Path("kernel.mlir").write_text(str(tegula.kernel.trace(lambda x: x + 1, "64xf32")))
    Path("nest.mlir").write_text(NEST)
    return for_readme()  # It writes mine.py.


def for_pdl():
    patterns = re.findall(r"(?s)```mlir\n(.*?)```", (ROOT / "docs" / "pdl.md").read_text())[0]
    Path("patterns.mlir").write_text(patterns)
    graph = graph_module(lambda a, b: a.op("exp") * b.op("exp"), "8xf32", "8xf32")
    Path("graph.mlir").write_text(to_text(graph))
    return {}


def for_export():
    return {"inputs": [np.ones((1, 128), np.int64)] * 3}


SCOPES = {
    "commands": for_commands,
    "pdl": for_pdl,
    "stablehlo-export": for_export,
    "README": for_readme,
    "gpu": for_readme,
    "python": for_python,
    "certification": for_certification,
    "state": for_state,
    "pytorch": for_pytorch,
    "onnx": lambda: {"model": onnx.load("layer.onnx"), "x": np.ones((1, 4), np.float32)},
    "precision": lambda: {"dims": {}, "first_inputs": {}, "second_inputs": {}},
}
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def run_command(words):
    words, destination = (words[:-2], words[-1]) if ">" in words else (words, None)
    with pytest.MonkeyPatch.context() as patch:
        if any(f" {part} " in f" {' '.join(words)} " for part in ONLY_PARSED):
            for command in (cli, opt):
                patch.setattr(command, "guarded", lambda *_: 0)
        done = {"tegula": tegula_command, "tegula-opt": tegula_opt}[words[0]](*words[1:])
    assert done.status == 0, f"{shlex.join(words)}\n{done.err}"
    if destination:
        Path(destination).write_text(done.out)


@pytest.mark.full
@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.stem)
        for page in PAGES
        if page.stem not in ELSEWHERE and not page.stem.startswith("writing-")
        if any(examples(page))
    ],
)
def test_a_pages_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files()
    scope = {"tegula": tegula} | SCOPES.get(page.stem, dict)()
    for example in examples(page):
        if isinstance(example, str):
            exec(example, scope)
        elif example[0] == "cd":
            os.chdir(example[1])
        else:
            run_command(example)
