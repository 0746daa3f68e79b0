"""What many tests need."""

import contextlib
import io
import re
import runpy
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx.parser
import onnxruntime
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Region

import tegula
from tegula.backends.cpu.native import NativeKernels
from tegula.dialects.ccuo.graph import Graph
from tegula.driver.precision import KeepPrecisions
from tegula.driver.runner import Runner
from tegula.driver.text import read_text
from tegula.support.corrections.printer import to_text
from tegula.support.devices.cpu import host_cpu
from tegula.support.ir.ir_types import tensor_type
from tegula.support.tensors.elements import Element, TensorSpec
from tegula.tools import cli, opt

ROOT = Path(__file__).parent.parent
BASELINE = host_cpu().architecture  # The CPU with the fewest instructions that runs here.


def spec(text):
    """From `3x4xf32`."""
    *shape, element = text.split("x")
    return TensorSpec(tuple(map(int, shape)), Element.named(element))


def parse(text):
    return read_text(text, "test.mlir", Path())


def graph_module(write, *inputs):
    """The module whose outputs are `write(*tensors)`. Inputs are arrays, specs or their text."""
    inputs = [spec(x) if isinstance(x, str) else x for x in inputs]
    specs = [x if isinstance(x, TensorSpec) else TensorSpec.of(x) for x in inputs]
    block = Block(arg_types=[tensor_type(each) for each in specs])
    graph = Graph(block.add_op)
    made = write(*map(graph.tensor, block.args))
    results = [tensor.value for tensor in (made if isinstance(made, list | tuple) else [made])]
    block.add_op(func.ReturnOp(*results))
    signature = block.arg_types, [result.type for result in results]
    return ModuleOp([func.FuncOp("main", signature, Region(block))])


def model_of(text, opset=18):
    """From ONNX's text syntax for a graph, which functions of the domain `my` may follow."""
    imports = f'"": {opset}, "com.microsoft": 1, "my": 1'
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> m {text}")
    for node in model.graph.node:
        node.name = f"make_{node.output[0]}"
    return model


def assert_matches_onnx_runtime(model, *arrays, rtol=1e-4, atol=1e-5):
    """On `reference` and on `cpu`."""
    session = onnxruntime.InferenceSession(model.SerializeToString())
    names = [port.name for port in session.get_inputs()]
    expected = session.run(None, dict(zip(names, arrays, strict=True)))
    for target in ("reference", "cpu"):
        outputs = run(tegula.compile(model, target=target), *arrays)
        for ours, theirs in zip(outputs, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol, atol, err_msg=target, strict=True)


def run(model, *arrays):
    names = [port.name for port in model.inputs]
    return list(model.run(dict(zip(names, arrays, strict=True))).values())


def run_natively(kernel, arrays):
    NativeKernels([kernel]).call(0, [array.ctypes.data for array in arrays])


def assert_round_trips(module):
    text = to_text(module)
    assert to_text(parse(text)) == text
    assert to_text(parse(to_text(module, generic=True))) == text


def transformer_block():
    example = runpy.run_path(str(ROOT / "examples" / "transformer_block.py"))
    return example["transformer_block"](np.random.default_rng(0))


@dataclass
class Outcome:
    status: int
    out: str
    err: str


def _call(main, arguments):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
    return Outcome(status, out.getvalue(), err.getvalue())


def tegula_command(*arguments):
    return _call(cli.main, arguments)


def tegula_opt(*arguments):
    return _call(opt.main, arguments)


def listing_of(page, title):
    """The names that a page's last listing of Python with this title defines."""
    text = (ROOT / "docs" / page).read_text()
    exec(
        re.findall(rf"(?s)```python title={title}\n(.*?)```", text)[-1],
        scope := {"__name__": title},
    )
    return scope


def passes_of(target):
    return [str(each.pipeline_pass_spec()) for each in tegula.pipeline(target)]


def layer_precisions(module, passes):
    """What the passes give each layer."""
    Runner([chosen := KeepPrecisions()]).run(module, tegula.pipeline(passes))
    return chosen.layers


def key_pair(folder, name):
    """The paths of a new private key and of its public one."""
    key, private, public = Ed25519PrivateKey.generate(), folder / name, folder / f"{name}.pub"
    private.write_bytes(
        key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
    )
    public.write_bytes(
        key.public_key().public_bytes(pem.Encoding.PEM, pem.PublicFormat.SubjectPublicKeyInfo)
    )
    return private, public
