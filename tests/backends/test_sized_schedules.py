"""The CPU's own schedules with symbolic sizes: one kernel, at each length that a tail may have."""

import numpy as np
import pytest
from fuzzing.guard_pages import guarded
from harness import BASELINE, graph_module, run

import tegula
from tegula.dialects.ccuo.operators.attention import NO_MASK
from tegula.dialects.task.ops import kernels
from tegula.dialects.tile.loops import ForOp
from tegula.dialects.tile.memory import AccessOp
from tegula.driver.checking.comparison import compare
from tegula.lowering.tile_to_vector.bounds import unchecked_indices
from tegula.support.ir.assumptions import assumptions_of, specialized
from tegula.support.ir.rewriting import ops_in
from tegula.support.sizes import Size, evaluated
from tegula.support.tensors.elements import BF16, BOOL, F32, I8, I64, U8, TensorSpec, convert

M, N, K = map(Size.named, "mnk")
SIZES = [
    *[(0, 3, 3), (3, 0, 3), (3, 3, 0), (1, 1, 1), (2, 16, 4), (3, 33, 7), (4, 49, 2)],
    *[(5, 17, 5), (12, 64, 9), (13, 130, 1100), (67, 97, 34)],
]


def drawn(shape, element=F32):
    """Small whole numbers, whose sums are exact in any order."""
    numbers = np.random.default_rng(sum(shape)).integers(0 if element == U8 else -2, 3, shape)
    return numbers != 0 if element == BOOL else convert(numbers, element)


def weight(x, *shape, element=F32):
    return x.graph.constant(drawn(shape, element))


def heads(x):
    product = x.reshape((M * N, 16)) @ weight(x, 16, 64)
    return product.reshape((M, N, 2, 32)).transpose((0, 2, 1, 3))


def attention(q, k, v, mask):
    counts = q.graph.sizes([N]), q.graph.sizes([M + N])
    return q.op("attention", k, v, mask, *counts, scale=0.125, causal=True)


def packed(x):
    codes, zeros = weight(x, 64, 32, element=U8), weight(x, 64, 2, element=U8)
    return x.op("weight_only_matmul", codes, weight(x, 64, 2), zeros, bits=4)


def blockwise(a, scales):
    codes, zeros = weight(a, 70, 32, element=U8), weight(a, 70, 2, element=U8)
    return a.op("int8_blockwise_matmul", scales, codes, weight(a, 70, 2), zeros, bits=4)


def convolved(x):
    return x.op("conv", weight(x, 32, 16, 3, 3), pads=(1, 1, 1, 1)).op("relu")


KEYS = 1, 1, M + N, 16
CASES = {
    "rows": (lambda x: (x @ weight(x, 130, 64)).op("relu"), (M, 130)),
    "columns": (lambda x: weight(x, 7, 20) @ x, (20, N)),
    "all": (lambda a, b: a @ b, (M, K), (K, N)),
    "deep": (lambda x: x @ weight(x, 3000, 70), (M, 3000)),
    "fixed tail": (lambda x: x @ weight(x, 20, 64), (60 * M + 1, 20)),
    "heads": (heads, (M, N, 16)),
    "batch": (lambda a, b: a @ b.transpose((0, 2, 1)), (K, M, 8), (K, N, 8)),
    "bytes": (lambda x: x @ weight(x, 22, 64, element=I8), TensorSpec((M, 22), I8)),
    "all bytes": (lambda a, b: a @ b, TensorSpec((M, K), U8), TensorSpec((K, N), I8)),
    "narrow": (lambda x: x @ weight(x, 20, 64, element=BF16), TensorSpec((M, 20), BF16)),
    "conv": (convolved, (2, 16, M + 1, N + 1)),
    "attention": (attention, (1, 2, M, 16), KEYS, KEYS, TensorSpec((1, 1, M, M + N), BOOL)),
    "packed": (packed, (M, 64)),
    "blockwise": (blockwise, TensorSpec((M, 64), I8), (M, 2)),
    "transpose": (lambda x: x.transpose((1, 0)), (M, N)),
}
QUICK = "rows", "columns", "attention"


def case(name, cpu="host"):
    return pytest.param(
        name, cpu, marks=[] if name in QUICK and cpu == "host" else pytest.mark.full
    )


@pytest.mark.parametrize(("name", "cpu"), [*map(case, CASES), case("all", BASELINE)])
def test_one_kernel_is_right_for_every_tail(name, cpu):
    write, *inputs = CASES[name]
    specs = [x if isinstance(x, TensorSpec) else TensorSpec(x, F32) for x in inputs]
    module = graph_module(write, *specs)
    model = tegula.compile(module, cpu=cpu, threads=2)
    for number, sizes in enumerate(SIZES):
        values = dict(zip("mnk", sizes, strict=True))
        arrays = [drawn([evaluated(n, values) for n in x.shape], x.element) for x in specs]
        with guarded(("start", "end")[number % 2]):
            (ours,) = run(model, *arrays)
        (theirs,) = run(tegula.compile(specialized(module, values), target="reference"), *arrays)
        if name == "attention":
            assert compare(ours, theirs).problem is None, sizes
        else:
            np.testing.assert_array_equal(ours, theirs, str(sizes), strict=True)
    (report,) = model.reports
    assert report.dims == {} and 3 in {launch.tier for launch in report.launches}


def test_the_versions_of_a_convolution_need_no_check_and_no_guard():
    module = graph_module(convolved, TensorSpec((K, 16, M + 1, N + 1), F32))
    graph = "set-target,decompose{keep=conv},assign-layouts,decompose,fold-constants,fuse"
    tegula.apply(module, f"{graph},ccuo-to-tile,cpu-schedule")
    accesses = [access for kernel in kernels(module) for access in ops_in(kernel, AccessOp)]
    assert not any(map(unchecked_indices, accesses))
    assert not assumptions_of(module).guards


def test_attention_is_threaded_although_it_stores_into_rows_of_all_batches():
    def merged(q, k, v):
        counts = q.graph.sizes([0]), q.graph.sizes([N])
        y = q.op("attention", k, v, q.graph.constant(NO_MASK), *counts, scale=1.0)
        return y.transpose((0, 2, 1, 3)).reshape((M * N, 64))

    module = graph_module(merged, *[TensorSpec((M, 2, N, 32), F32)] * 3)
    tegula.apply(module, tegula.pipeline("cpu").stop(after="cpu-schedule"))
    loops = (loop for kernel in kernels(module) for loop in ops_in(kernel, ForOp))
    assert {"b", "h", "block"} <= {loop.label.data for loop in loops if loop.bind}


BEFORE_ATTENTION = {
    "a norm": lambda parts, x, index: x.op("rmsnorm", weight(x, 32), axis=3),
    "a known part": lambda parts, x, index: parts.op("gather", x.graph.scalar(-2, I64), axis=0),
    "a chosen part": lambda parts, x, index: parts.op("gather", index, axis=0),
}


@pytest.mark.full
@pytest.mark.parametrize("name", BEFORE_ATTENTION)
def test_attention_keeps_its_schedule_behind_a_fused_stage(name):
    def attended(parts, x, index):
        k, mask = BEFORE_ATTENTION[name](parts, x, index), x.graph.constant(NO_MASK)
        return x.op("attention", k, x, mask, x.graph.sizes([0]), x.graph.sizes([N]), scale=0.1)

    specs = TensorSpec((3, M, 2, N, 32), F32), TensorSpec((M, 2, N, 32), F32), TensorSpec((), I64)
    module = graph_module(attended, *specs)
    model, reference = (tegula.compile(module, target=x) for x in ("cpu", "reference"))
    for m, n in (2, 0), (1, 1), (2, 3), (2, 101):
        arrays = drawn((3, m, 2, n, 32)), drawn((m, 2, n, 32)), np.array(1)
        assert compare(*run(model, *arrays), *run(reference, *arrays)).problem is None, (m, n)
    ((launch,),) = (report.launches for report in model.reports)
    assert launch.tier == 3


@pytest.mark.parametrize(("taps", "stride", "dilation"), [(4, 2, 1), (5, 3, 2), (3, 1, 1)])
def test_fold_adds_to_neighbours_at_any_width(taps, stride, dilation):
    def folded(x):
        size = N * stride + (taps - 1) * dilation - 1
        return x.op("fold", size=(size,), strides=(stride,), dilations=(dilation,), pads=(1, 1))

    module = graph_module(folded, TensorSpec((1, 2, taps, N + 1), F32))
    model = tegula.compile(module)
    for n in (0, 1, 15, 16, 40):
        x, static = drawn((1, 2, taps, n + 1)), specialized(module, {"n": n})
        with guarded("end"):
            ours = run(model, x)
        np.testing.assert_array_equal(ours, run(tegula.compile(static, target="reference"), x))
    tegula.apply(module, tegula.pipeline("cpu").stop(after="vectorize-loops"))
    scatters = [op for op in module.walk() if op.name == "vector.scatter"]
    assert not any(op.operands[-1].owner.name == "arith.addf" for op in scatters)
    assert not assumptions_of(module).guards
