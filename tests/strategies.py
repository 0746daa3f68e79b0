"""Hypothesis strategies for valid modules at each level."""

import numpy as np
from harness import graph_module, spec
from hypothesis import strategies as st
from random_kernels import schedules
from xdsl.dialects.builtin import ModuleOp

import tegula
from tegula.dialects.ccuo.graph import matmul as product
from tegula.dialects.ccuo.operators.activations import Gelu, Relu
from tegula.dialects.ccuo.operators.arithmetic import Pow
from tegula.dialects.ccuo.operators.borders import Pad
from tegula.dialects.ccuo.operators.indexing import Gather
from tegula.dialects.ccuo.operators.reductions import Reduce, ReduceMean, keeping_axes
from tegula.dialects.ccuo.operators.shape import Concat, Slice
from tegula.dialects.ccuo.operators.softmax import Softmax
from tegula.dialects.program.npu_tiling import Tiling
from tegula.tools.gemm.design import gemm_module

RNG = np.random.default_rng(0)
X, Y = RNG.standard_normal((2, 6, 6), np.float32)


def weight(x, shape=(6, 6)):
    return x.graph.constant(np.random.default_rng(1).standard_normal(shape, np.float32))


# Each takes and gives 6x6 tensors.
STEPS = [
    lambda a, b: a + b,
    lambda a, b: a * b * 0.5,
    lambda a, b: a - weight(a, (6,)),
    lambda a, b: product(a, b) * 0.25,
    lambda a, b: product(a, weight(a)) * 0.25,
    lambda a, b: product(a.reshape((2, 3, 6)), b.reshape((2, 6, 3))).reshape((6, 3, 1)).broadcast((6, 3, 2)).reshape((6, 6)),
    lambda a, b: a.transpose((1, 0)),
    lambda a, b: a.reshape((4, 9)).transpose((1, 0)).reshape((6, 6)),
    lambda a, b: a.apply(Gelu()),
    lambda a, b: a.apply(Relu()).combine(Pow(), 2) * 0.1,
    lambda a, b: a.apply(Softmax(0)),
    lambda a, b: a.op("rmsnorm", weight(a, (6,)), axis=1),
    lambda a, b: a.reshape((1, 1, 6, 6)).op("rope", *[b.apply(Slice.leading((6, 3))).reshape((1, 6, 3))] * 2).reshape((6, 6)),
    lambda a, b: b - keeping_axes(ReduceMean((1,)), a),
    lambda a, b: b + a.apply(Reduce("max", (0,))),
    lambda a, b: a.apply(Slice((6, 6), (5, 0), (-1, 1))),
    lambda a, b: a.apply(Slice((2, 3), (1, 0), (2, 2))).apply(Pad((1, 3), (3, 0))),
    lambda a, b: a.graph.apply(Concat(1), a, b).apply(Slice((6, 6), (0, 3), (1, 1))),
    lambda a, b: a.graph.apply(Gather(1), a, a.graph.constant(np.array([5, 0, -2, 1, 1, 3]))),
]  # fmt: skip

recent = st.integers(0, 3)
recipes = st.lists(st.tuples(st.sampled_from(STEPS), recent, recent), min_size=1, max_size=7)


def from_recipe(recipe):
    def write(*values):
        values = list(values)
        for step, first, second in recipe:
            values.append(step(values[-1 - first % len(values)], values[-1 - second % len(values)]))
        return values[-1], values[len(values) // 2]

    return graph_module(write, X, Y)


def lowered(module, target, last_pass):
    tegula.apply(module, tegula.pipeline(target).stop(after=last_pass))
    return module


sides = st.sampled_from([8, 16, 24])
tilings = st.builds(
    Tiling, sides, sides, sides, st.sampled_from([48, 96]), st.integers(1, 2), st.booleans()
)


@st.composite
def designs(draw):
    m, k, n = (draw(st.integers(1, 200)) for _ in range(3))
    element = draw(st.sampled_from(["i8", "bf16"]))
    module = gemm_module(spec(f"{m}x{k}x{element}"), spec(f"{k}x{n}x{element}"), draw(tilings))
    return lowered(
        module, "npu1", draw(st.sampled_from(["tile-to-aie", "allocate-bds", "lower-objectfifos"]))
    )


graphs = recipes.map(from_recipe)
HOST_PASSES = ["ccuo-to-tile", "cpu-schedule", "prepack-weights", "plan-memory"]
MODULES = {
    "ccuo": graphs | st.builds(lowered, graphs, st.just("cpu"), st.just("fuse")),
    "tile": schedules().map(lambda case: ModuleOp([case.scheduled.function.clone()])),
    "task": st.builds(lowered, graphs, st.just("cpu"), st.sampled_from(HOST_PASSES)),
    "aie": designs(),
}
