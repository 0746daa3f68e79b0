"""Small modules, each with the passes to run on it."""

import numpy as np
from harness import graph_module, spec
from xdsl.dialects.builtin import ModuleOp

import tegula
from tegula import kernel
from tegula.dialects.program.npu_tiling import Tiling
from tegula.tools.gemm.design import gemm_module

CASES = {}
"""By name, a function that makes the module, and one that makes the pipeline."""


def weight(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32) / shape[0] ** 0.5


def graph(*inputs, passes="cpu", until="ccuo-to-tile"):
    def add(write):
        CASES[write.__name__] = (
            lambda: graph_module(write, *inputs),
            lambda: tegula.pipeline(passes).stop(after=until),
        )

    return add


def loops(passes, *inputs):
    def add(body):
        CASES[body.__name__] = (
            lambda: ModuleOp([kernel.trace(body, *inputs).function]),
            lambda: tegula.pipeline(passes),
        )

    return add


def mean(x):
    return x.op("reduce_mean", axes=[1]).reshape((-1, 1))


@graph("4x16xf32", until="fuse")
def spelled_layernorm(x):
    centred = x - mean(x)
    return centred / (mean(centred * centred) + 1e-12).op("sqrt") * weight(16) + weight(16)[::-1]


@graph("4x16xf32", until="fuse")
def spelled_rmsnorm(x):
    return x * (mean(x * x) + 1e-6).op("rsqrt")


@graph("4x16xf32", until="fuse")
def spelled_activations(x):
    return x * ((x / 2**0.5).op("erf") + 1) * 0.5, x * (x * 1.702).op("sigmoid")


@graph("2x6x8xf32", "2x8x6xf32", "2x6x8xf32", until="fuse")
def spelled_attention(q, k, v):
    scores = ((q * 0.5) @ (k * 0.99) + weight(6, 6)) * 0.98
    return scores.op("softmax", axis=2) @ v


@graph("4x16xf32", passes="decompose{all=true},cse", until="cse")
def norms(x):
    scale = np.ones(16)
    return x.op("layernorm", scale, scale, axis=1), x.op("lp_normalize", axis=1)


@graph("4x16xf32", "4x16xi32", until="fuse")
def algebra(x, n):
    shifted = x.op("pad", before=[0, 1], after=[0, -1])
    part = x.op("concat", -x, axis=0).op("slice", shape=[2, 16], starts=[5, 0], steps=[1, 1])
    narrowed = x.cast("f16").cast("f32"), n.cast("ui32").cast("i64")
    return shifted, part, *narrowed, 1 / (x + 0.0), x + 1e-9


@graph("8x8xf32", until="fuse")
def thirds(x):
    return x / 3, x.transpose((1, 0)).reshape((64,)).reshape((8, 8))


@graph("4x16xf32", until="fuse")
def siblings(x):
    return x @ weight(16, 8) + weight(8), x @ -weight(16, 8) + -weight(8)


@graph("1x4x6x6xf32", until="fuse")
def image(x):
    y = x.op("conv", weight(8, 4, 3, 3), pads=[1, 0, 0, 1])
    y = y.op("max_pool", kernel_shape=[2, 2], pads=[1, 1, 0, 0])
    return y.op("conv", weight(8, 8, 2, 2), dilations=[2, 2])


def layer(precision):
    def write(x):
        return x @ weight(64, 48)

    write.__name__ = f"{precision}_layer"
    graph("16x64xf32", passes=f"cpu{{precision={precision}}}", until="fuse")(write)


for each in ("bf16", "int8", "int4"):
    layer(each)


@graph("8x8xf32", passes="ccuo-to-tile")
def views(x):
    rows = x.op("slice", shape=[2, 8], starts=[3, 0], steps=[1, 1])
    column = x.op("slice", shape=[8, 2], starts=[0, 1], steps=[1, 1])
    return rows @ x, x @ column, x.op("exp").op("concat", x.op("abs"), axis=1)


@graph("8x8xf32", passes="ccuo-to-tile")
def stacked(x):
    return x.op("exp").op("concat", x.op("abs"), axis=0)


@graph("8x8xf32")
def turned(x):
    return (x @ x).transpose((1, 0)) - x


@graph("4x20xf32")
def peaks(x):
    return x.op("reduce", combiner="max", axes=[1])


@graph("8x8xf32", passes="ccuo-to-tile,update-in-place", until="update-in-place")
def reused(x):
    y = x.op("exp")
    return y.op("tanh").op("abs") + y


@graph("16x16xf32", passes="fuse,ccuo-to-tile,update-in-place,plan-memory", until="plan-memory")
def residual(x):
    y = x @ x
    z = y.op("exp")
    return (z @ x) @ (y @ x).op("tanh") @ z


@graph("9x40xf32", until="plan-memory")
def packed(x):
    return x @ weight(40, 37)


@loops("loop-tile{loops=j sizes=4},loop-peel{loop=j.1 at=j.0}", "5x11xf32", "5xf32")
def row_sums(a, c):
    for i, j in kernel.grid(i=5, j=11):
        c[i] += a[i, j]


@loops("loop-tile{loops=j sizes=4},loop-pad{loop=j.1}", "5x11xf32", "5xf32")
def row_maxima(a, c):
    for i, j in kernel.grid(i=5, j=11):
        c[i] = np.maximum(c[i], a[i, j])


@loops("loop-tile{loops=j sizes=4},loop-pad{loop=j.1}", "11xf32", "11xf32")
def accumulated(a, c):
    for j in kernel.loop("j", 11):
        c[j] = c[j] * 2 + a[j]


@loops("loop-stage{buffer=c at=i}", "5x8xf32", "5x8xf32")
def updated(a, c):
    for i, j in kernel.grid(i=5, j=8):
        c[i, j] += a[i, j]


@loops("loop-stage{buffer=a at=i}", "6x10xf32", "5x8xf32")
def stencil(a, c):
    for i, j in kernel.grid(i=5, j=8):
        c[i, j] = a[i, j] + a[i + 1, j + 2]


@loops("loop-generic", "6x17xf32")
def skewed(a):
    for i, j in kernel.grid(i=5, j=16):
        a[i, j + 1] = a[i, j] * 0.5


@loops("loop-generic", "2x2x8192xi32", "2x8192xi32")
def column_sums(a, c):
    for n, i, j in kernel.grid(n=2, i=2, j=8192):
        c[n, j] += a[n, i, j]


@loops("loop-generic", "9x9xf32")
def wavefront(a):
    for i, j in kernel.grid(i=8, j=8):
        a[j, i + 1] = a[j + 1, i] * 0.5


@loops("loop-precompute{buffer=t}", "8xf32", "8xf32")
def rescaled(a, c):
    t = kernel.buffer("t", (8,), "f32")
    for k in kernel.loop("k", 8):
        t[k] = a[k]
    for i in kernel.loop("i", 8):
        c[i] = (t[i] * 2.0 + 1.0) * (t[7 - i] * 2.0 + 1.001)


@loops("loop-widen{buffer=t element=i32}", "8xui8", "8xi32")
def widened(a, c):
    t = kernel.buffer("t", (8,), "ui8")
    for k in kernel.loop("k", 8):
        t[k] = a[k]
    for i in kernel.loop("i", 8):
        c[i] = t[7 - i].astype("i32")


@graph("4x20xf32", until="tile-to-vector")
def exponentials(x):
    return x.op("exp")


@graph("4x20xf32", until="tile-to-vector")
def peaks_in_vectors(x):
    return x.op("reduce", combiner="max", axes=[1])


@graph("20xbf16", "20xbf16", until="tile-to-vector")
def narrow_products(x, y):
    return x * y


@loops("loop-generic,tile-to-vector", "20xi32", "20xi32", "20xi32", "20xi32")
def quotients(a, b, c, d):
    for i in kernel.loop("i", 20):
        c[i] = a[i] // b[i]
        d[i] = a[i] >> b[i]


@loops("loop-generic,tile-to-vector", "20xi1", "20xf32")
def masked(m, c):
    for i in kernel.loop("i", 20):
        c[i] = np.where(m[i], c[i], 0.0)


@loops("loop-tile{loops=j sizes=4},tile-to-vector", "5x11xf32", "5xf32")
def ragged_sums(a, c):
    for i, j in kernel.grid(i=5, j=11):
        c[i] += a[i, j]


@loops("loop-vectorize{loop=j width=8},loop-unroll{loop=i},tile-to-vector", "8x16xf32", "4x8xf32")
def columns(a, c):
    for i, j in kernel.grid(i=4, j=8):
        c[i, j] = a[j, i]


def product(name, m, k, n):
    CASES[name] = (
        lambda: gemm_module(spec(f"{m}x{k}xi8"), spec(f"{k}x{n}xi8"), Tiling(16, 16, 16, 16)),
        lambda: tegula.pipeline("npu1").stop(after="tile-to-aie"),
    )


product("npu_product", 70, 30, 64)
