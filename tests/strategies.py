"""Hypothesis strategies for valid modules at each level."""

import contextlib

import numpy as np
from harness import graph_module, spec
from hypothesis import strategies as st
from xdsl.dialects.builtin import ModuleOp

import tegula
from tegula.backends.npu.tiling import Tiling
from tegula.dialects.ccuo.operators.activations import Gelu, Relu
from tegula.dialects.ccuo.operators.arithmetic import Pow
from tegula.dialects.ccuo.operators.indexing import Gather
from tegula.dialects.ccuo.operators.linear import matmul as product
from tegula.dialects.ccuo.operators.norms import Softmax
from tegula.dialects.ccuo.operators.reductions import Reduce, ReduceMean, keeping_axes
from tegula.dialects.ccuo.operators.shape import Concat, Pad, Slice
from tegula.dialects.tile.dsl import Accumulator, Scalar, grid, loop, trace
from tegula.dialects.tile.loops import ForOp
from tegula.passes.loop.schedule import Kernel
from tegula.support.rewriting import ops_in
from tegula.tools.gemm import gemm_module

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


def kernel(body, **types):
    return Kernel(trace(body.__name__, body, [(name, spec(type)) for name, type in types.items()]))


def matmul(a, b, c):
    for i, j in grid("ij", c.shape):
        total = Accumulator("total", "add", c.spec.element)
        for k in loop("k", a.shape[1]):
            total.update(a[i, k].to(c.spec.element) * b[k, j].to(c.spec.element))
        c[i, j] = total.value


def centre(a, b, c):
    for i in loop("i", 7):
        peak = Accumulator("peak", "max", a.spec.element)
        for j in loop("j", 11):
            peak.update(a[i, j])
        shift = peak.value
        for j in loop("j", 11):
            c[i, j] = a[i, j] - shift + Scalar.of_index(i * 3 + j).to(a.spec.element) * b[j, 0]


def running_sum(a, b, c):
    for i, j in grid("ij", (7, 10)):
        c[i, j + 1] = c[i, j] + a[i, j]


def skewed(a, b, c):
    for i, j in grid("ij", (6, 10)):
        c[i + 1, j] = c[i, j + 1] + b[j, i]


def overlapping(a, b, c):
    for i, j in grid("ij", (5, 6)):
        c.update((0, i + j), "add", a[i, j])
        c[1, i + j] = a[j, i]


def folded(a, b, c):
    for i, j in grid("ij", (7, 11)):
        position = j * 7 + i
        c[position // 11, position % 11] = a[6 - i, j] * 2


SHAPES = {"a": "7x11xi32", "b": "11x11xi32", "c": "7x11xi32"}
KERNELS = [
    kernel(body, **SHAPES) for body in (matmul, centre, running_sum, skewed, overlapping, folded)
]


def random_step(data, current):
    names = list(dict.fromkeys(op.label.data for op in ops_in(current.function, ForOp)))
    name, other = (data.draw(st.sampled_from(names)) for _ in range(2))
    size = data.draw(st.integers(1, 5))
    steps = [
        lambda: current.tile({name: size}),
        lambda: current.reorder(*data.draw(st.permutations(names))),
        lambda: current.reorder(name, other),
        lambda: current.peel(name, at=other),
        lambda: current.stage(size % 3, at=name if size > 1 else None),
        lambda: current.vectorize(name, size + 1),
        lambda: current.unroll(name, size),
        lambda: current.bind(name, "threads"),
        lambda: current.accumulate_in_place("total"),
    ]
    return data.draw(st.sampled_from(steps[:5] + steps))()


@st.composite
def schedules(draw):
    """A kernel, and the same after some random steps, of which many are refused."""
    plain = scheduled = draw(st.sampled_from(KERNELS))
    data = draw(st.data())
    for _ in range(8):
        with contextlib.suppress(tegula.TegulaError):
            scheduled = random_step(data, scheduled)
    return plain, scheduled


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
    return lowered(module, "npu1", draw(st.sampled_from(["tile-to-aie", "lower-objectfifos"])))


graphs = recipes.map(from_recipe)
HOST_PASSES = ["ccuo-to-tile", "cpu-schedule", "prepack-weights", "plan-memory"]
MODULES = {
    "ccuo": graphs | st.builds(lowered, graphs, st.just("cpu"), st.just("fuse")),
    "tile": schedules().map(lambda pair: ModuleOp([pair[1].function.clone()])),
    "task": st.builds(lowered, graphs, st.just("cpu"), st.sampled_from(HOST_PASSES)),
    "aie": designs(),
}
