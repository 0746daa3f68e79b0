"""Compile one transformer block, run it, and check it against the reference target.

python examples/transformer_block.py [TARGET] [--precision bfp16] [--save block.onnx]
"""

import argparse
import sys
from collections import defaultdict

import numpy as np
import onnx
import onnx.parser
from rich import box
from rich.console import Console
from rich.table import Table

import tegula

TOKENS, WIDTH, HEADS, HIDDEN = 128, 256, 4, 1024

BLOCK = f"""
<ir_version: 10, opset_import: ["": 20]>
block (float[tokens, {WIDTH}] x) => (float[tokens, {WIDTH}] y)
<int64[3] by_head = {{-1, {HEADS}, {WIDTH // HEADS}}}, int64[2] by_token = {{-1, {WIDTH}}},
 float scale = {{{(WIDTH // HEADS) ** -0.5}}}>
{{
    normed = LayerNormalization(x, gain1, shift1)
    qkv = Gemm(normed, w_qkv, b_qkv)
    q, k, v = Split<axis = 1, num_outputs = 3>(qkv)
    q_heads = Reshape(q, by_head)
    k_heads = Reshape(k, by_head)
    v_heads = Reshape(v, by_head)
    queries = Transpose<perm = [1, 0, 2]>(q_heads)
    keys = Transpose<perm = [1, 2, 0]>(k_heads)
    values = Transpose<perm = [1, 0, 2]>(v_heads)
    products = MatMul(queries, keys)
    scores = Mul(products, scale)
    attention = Softmax(scores)
    mixed = MatMul(attention, values)
    gathered = Transpose<perm = [1, 0, 2]>(mixed)
    merged = Reshape(gathered, by_token)
    projected = Gemm(merged, w_out, b_out)
    attended = Add(x, projected)

    renormed = LayerNormalization(attended, gain2, shift2)
    widened = Gemm(renormed, w_up, b_up)
    activated = Gelu(widened)
    narrowed = Gemm(activated, w_down, b_down)
    y = Add(attended, narrowed)
}}
"""


def transformer_block(rng: np.random.Generator) -> onnx.ModelProto:
    weights = {}
    layers = {
        "qkv": (WIDTH, 3 * WIDTH),
        "out": (WIDTH, WIDTH),
        "up": (WIDTH, HIDDEN),
        "down": (HIDDEN, WIDTH),
    }
    for name, (inputs, outputs) in layers.items():
        weights[f"w_{name}"] = rng.normal(0, inputs**-0.5, (inputs, outputs))
        weights[f"b_{name}"] = rng.normal(0, 0.1, outputs)
    for norm in "12":
        weights[f"gain{norm}"] = rng.normal(1, 0.1, WIDTH)
        weights[f"shift{norm}"] = rng.normal(0, 0.1, WIDTH)
    model = onnx.parser.parse_model(BLOCK)
    for node in model.graph.node:
        node.name = node.output[0]
    for name, values in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(values), name))
    return model


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", nargs="?", default="npu2", choices=["cpu", "npu1", "npu2"])
    parser.add_argument("--precision", help="by default the target's")
    parser.add_argument("--save", metavar="FILE", help="also write the block as an ONNX file")
    options = parser.parse_args()
    rng = np.random.default_rng(0)
    block = transformer_block(rng)
    if options.save:
        onnx.save(block, options.save)
    inputs = {"x": rng.standard_normal((TOKENS, WIDTH), np.float32)}

    dims = {"tokens": TOKENS}
    model = tegula.compile(block, target=options.target, dims=dims, precision=options.precision)
    profile = model.profile(inputs)
    actual, expected = (
        profile.outputs["y"],
        tegula.compile(block, target="reference").run(inputs)["y"],
    )
    lengths = np.linalg.norm(actual, axis=1) * np.linalg.norm(expected, axis=1)
    cosine = ((actual * expected).sum(axis=1) / lengths).min()

    by_device = defaultdict(list)
    for timing in profile.timings:
        by_device[" ".join([timing.launch.device, *timing.launch.instructions])].append(timing)
    table = Table("device", "launches", "operators", "time", box=box.SIMPLE_HEAD)
    for device, timings in by_device.items():
        names = (name for timing in timings for name in timing.launch.operators or ["(copy)"])
        operators = dict.fromkeys(names)
        milliseconds = sum(timing.seconds for timing in timings) * 1e3
        clock = "simulated" if timings[0].simulated else "measured"
        table.add_row(
            device, str(len(timings)), " ".join(operators), f"{milliseconds:.2f} ms {clock}"
        )

    console, report, passed = Console(highlight=False), model.report, cosine >= 0.999
    console.print(
        f"[bold]A transformer block[/] of {TOKENS} tokens, {WIDTH} wide, for {report.target}"
    )
    console.print(f"Compiled in {report.compile_seconds:.1f} s to {report.kernels} kernels.", table)
    if profile.dispatches:
        console.print(
            f"Dispatches: {profile.dispatches}, of {profile.simulated_seconds * 1e3:.2f} ms in all."
            f" No measurement backs {profile.unbacked_share:.0%} of that simulated time."
        )
    verdict = "[green]passed[/]" if passed else "[red]failed[/]"
    console.print(f"Check {verdict}: the least cosine with the reference is {cosine:.6f}.")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
