"""Compile time against a graph's size: decoder layers with tiny weights, or other shapes."""

import argparse
import os
import resource
import runpy
import time
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

import tegula
from tegula.support.maths.shapes import ceil_div

SMOLLM2_NODES = 2521
WIDTH = 32
GRAPHS = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "long_graphs.py"))["GRAPHS"]

# As an exporter writes it: norms in pieces, and shapes computed from shapes.
LAYER = """
    sq@ = Mul(x@, x@)  mean@ = ReduceMean(sq@, last)  var@ = Add(mean@, epsilon)  rms@ = Sqrt(var@)
    unit@ = Div(x@, rms@)  n@ = Mul(unit@, gain@)
    shape@ = Shape(n@)  lead@ = Gather(shape@, leading)  split@ = Concat<axis=0>(lead@, heads)
    q@ = MatMul(n@, wq@)  qs@ = Reshape(q@, split@)  qh@ = Transpose<perm=[0,2,1,3]>(qs@)
    k@ = MatMul(n@, wk@)  ks@ = Reshape(k@, split@)  kh@ = Transpose<perm=[0,2,3,1]>(ks@)
    v@ = MatMul(n@, wv@)  vs@ = Reshape(v@, split@)  vh@ = Transpose<perm=[0,2,1,3]>(vs@)
    s@ = MatMul(qh@, kh@)  masked@ = Add(s@, mask)  p@ = Softmax(masked@)  a@ = MatMul(p@, vh@)
    at@ = Transpose<perm=[0,2,1,3]>(a@)  joined@ = Reshape(at@, shape@)
    o@ = MatMul(joined@, wo@)  r@ = Add(x@, o@)
    g@ = MatMul(r@, wg@)  sig@ = Sigmoid(g@)  silu@ = Mul(g@, sig@)  u@ = MatMul(r@, wu@)
    h@ = Mul(silu@, u@)  d@ = MatMul(h@, wd@)  x# = Add(r@, d@)
"""


def decoder(nodes: int) -> onnx.ModelProto:
    layers, rng = ceil_div(nodes, LAYER.count(" = ")), np.random.default_rng(0)
    body = "".join(LAYER.replace("@", str(n)).replace("#", str(n + 1)) for n in range(layers))
    model = onnx.parser.parse_model(f"""<ir_version: 9, opset_import: ["": 18]>
        decoder (float[1,8,{WIDTH}] x0, float[8,8] mask) => (float[1,8,{WIDTH}] x{layers})
        <int64[1] last = {{-1}}, int64[2] leading = {{0, 1}}, int64[2] heads = {{2, -1}},
         float epsilon = {{1e-5}}> {{ {body} }}""")
    shapes = {"gain": (WIDTH,)} | {f"w{role}": (WIDTH, WIDTH) for role in "qkvogud"}
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(rng.standard_normal(shape, np.float32), f"{name}{layer}")
        for layer in range(layers)
        for name, shape in shapes.items()
    )
    return model


def graph(shape: str, nodes: int) -> onnx.ModelProto:
    """A wide graph has so many parts."""
    if shape == "decoder":
        return decoder(nodes)
    one, two = (len(GRAPHS[shape](size)[0].graph.node) for size in (1, 2))
    return GRAPHS[shape](max(nodes // max(two - one, 1), 1))[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--shape", default="decoder", choices=["decoder", *GRAPHS])
    parser.add_argument(
        "factors", type=float, nargs="*", default=[1, 10], help="of SmolLM2's nodes"
    )
    options = parser.parse_args()
    os.environ["TEGULA_KERNEL_CACHE_MB"] = "0"
    tegula.compile(decoder(1), target=options.target)  # Imports are not timed.
    for factor in options.factors:
        nodes = int(factor * SMOLLM2_NODES)
        model, start = graph(options.shape, nodes), time.process_time()
        tegula.compile(model, target=options.target)
        seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF)
        size = max(nodes, len(model.graph.node))
        print(f"{size} nodes: {seconds:.1f} s of CPU, {peak.ru_maxrss >> 10} MB")


if __name__ == "__main__":
    main()
