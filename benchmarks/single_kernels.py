"""Single kernels against OpenBLAS, ONNX Runtime, NumPy and the core's measured peak.

    python benchmarks/single_kernels.py [f32] [threads] [int8] [bf16] [norms] [elementwise]

Every speed is a ratio, the median over rounds in which each engine runs in turn. All use the
default schedules, untuned, and one thread unless they say otherwise.
"""

import os
import statistics

os.environ.update(OPENBLAS_NUM_THREADS="1")
os.environ.pop("OPENBLAS_CORETYPE", None)  # So that it chooses its best kernels itself.
os.environ.pop("OPENBLAS_L2_SIZE", None)

import numpy as np
import onnx
from measuring import Rows, at_tier_3, interleaved, parser_for, print_table, ratios, with_quartiles
from onnx import helper, numpy_helper
from peer import peer_session

import tegula
from tegula import kernel
from tegula.backends.runtime.peaks import PeakLoop
from tegula.support.devices.cpu import host_cpu

SIZES = [(256, 256, 256), (1024, 1024, 1024), (2048, 2048, 2048), (128, 384, 1536)]
ODD_SIZE = (1000, 999, 1001)
BUDGET = 10  # Seconds for each row.
RNG = np.random.default_rng(0)


def label(size: tuple[int, ...]) -> str:
    return "x".join(map(str, size))


def normal(*shape: int) -> np.ndarray:
    array = kernel.empty(shape, "f32")
    array[...] = RNG.standard_normal(shape, np.float32)
    return array


def giga(operations: float, times: list[float]) -> str:
    return f"{operations / statistics.median(times) / 1e9:.0f}"


def gemm(m: int, k: int, n: int, threads: list[int]) -> list:
    """Ours for each number of threads, then NumPy's. All pack B as they run, and write to one C."""
    a, b, c = normal(m, k), normal(k, n), normal(m, n)
    scheduled = kernel.trace(lambda a, b: a @ b, a, b).auto_schedule()
    compiled = [scheduled.compile(threads=count) for count in threads]
    np.testing.assert_allclose(compiled[-1](a, b), a @ b, atol=1e-3)
    return [*(lambda f=f: f(a, b, out=c) for f in compiled), lambda: np.matmul(a, b, out=c)]


def f32() -> Rows:
    yield ["f32 GEMM", "GFLOP/s", "peak", "times OpenBLAS", "share of peak"]
    peak = PeakLoop("f32")
    for size in (*SIZES, ODD_SIZE):
        work = 2 * np.prod(size)
        budget = 2 * BUDGET if work > 1e10 else BUDGET
        ours, theirs, most = interleaved([*gemm(*size, [1]), peak], budget)
        share = with_quartiles(ratios(most, ours, work / peak.operations))
        speeds = giga(work, ours), giga(peak.operations, most)
        yield [label(size), *speeds, with_quartiles(ratios(theirs, ours)), share]


def threads() -> Rows:
    yield ["f32 GEMM", "two threads, times one"]
    for size in SIZES:
        one, two = interleaved(gemm(*size, [1, 2])[:2], BUDGET)
        yield [label(size), with_quartiles(ratios(one, two))]


def one_node(op: str, x: np.ndarray, result: type, *weights: np.ndarray) -> onnx.ModelProto:
    types = [helper.np_dtype_to_tensor_dtype(np.dtype(each)) for each in (x.dtype, result)]
    constants = [numpy_helper.from_array(array, f"w{n}") for n, array in enumerate(weights)]
    graph = helper.make_graph(
        [helper.make_node(op, ["x", *(each.name for each in constants)], ["y"])],
        op,
        [helper.make_tensor_value_info("x", types[0], x.shape)],
        [helper.make_tensor_value_info("y", types[1], None)],
        constants,
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)


def both(model: onnx.ModelProto, x: np.ndarray) -> list:
    session = peer_session(model.SerializeToString())
    compiled = tegula.compile(model, threads=1)
    return [lambda: compiled.run({"x": x})["y"], lambda: session.run(None, {"x": x})[0]]


def int8() -> Rows:
    """A is unsigned and B constant. ONNX Runtime is fastest with a signed B, as ours is here.

    Without VNNI its sums then saturate, so it is also timed with an unsigned B, where they do not.
    """
    peak, means = PeakLoop("i8"), []
    peers = "times ONNX Runtime", "which is exact", "times its exact form"
    yield ["int8 GEMM", "GOP/s", f"{peak.name} peak", "share of peak", *peers]
    for m, k, n in SIZES:
        a, b = RNG.integers(0, 256, (m, k), np.uint8), RNG.integers(-128, 128, (k, n), np.int8)
        engines, work = both(one_node("MatMulInteger", a, np.int32, b), a), 2 * m * k * n
        _, unsigned = both(one_node("MatMulInteger", a, np.int32, b.view(np.uint8)), a)
        exact = a.astype(np.float64) @ b.astype(np.float64)
        np.testing.assert_array_equal(engines[0](), exact)
        ours, theirs, careful, most = interleaved([*engines, unsigned, peak], BUDGET)
        means.append(statistics.median(speed := ratios(theirs, ours)))
        yield [
            *(label((m, k, n)), giga(work, ours), giga(peak.operations, most)),
            with_quartiles(ratios(most, ours, work / peak.operations)),
            with_quartiles(speed),
            "yes" if np.array_equal(engines[1](), exact) else "no",
            with_quartiles(ratios(careful, ours)),
        ]
    yield ["geometric mean", "", "", "", f"{statistics.geometric_mean(means):.2f}"]


def bf16() -> Rows:
    """With a constant B on both sides. The time includes rounding A to bf16."""
    yield ["bf16 GEMM", "times our f32"]
    for m, k, n in SIZES if host_cpu().has("avx512bf16") else ():
        a = normal(m, k)
        model = one_node("MatMul", a, np.float32, normal(k, n))
        models = [
            at_tier_3(tegula.compile(model, threads=1, precision=each)) for each in ("bf16", "keep")
        ]
        narrow, wide = interleaved([lambda x=x, a=a: x.run({"x": a}) for x in models], BUDGET)
        yield [label((m, k, n)), with_quartiles(ratios(wide, narrow))]
    if not host_cpu().has("avx512bf16"):
        yield ["this CPU has no bf16 instruction"]


def norms() -> Rows:
    yield ["operator", "shape", "times ONNX Runtime"]
    for op, shapes in {
        "Softmax": [(12, 128, 128), (12, 197, 197), (16, 50257)],
        "LayerNormalization": [(128, 384), (197, 768), (2048, 1024)],
    }.items():
        for shape in shapes:
            x = normal(*shape)
            weights = [] if op == "Softmax" else [normal(shape[-1]), normal(shape[-1])]
            engines = both(one_node(op, x, np.float32, *weights), x)
            np.testing.assert_allclose(*(engine() for engine in engines), rtol=1e-5, atol=1e-5)
            ours, theirs = interleaved(engines, BUDGET / 3)
            yield [op, label(shape), with_quartiles(ratios(theirs, ours))]


def multiply_add(a, b, c):
    return a * b + c


def filter3x3(image, weights):
    rows, columns = (extent - 2 for extent in image.shape)
    taps = ((i, j) for i in range(3) for j in range(3))
    return sum(weights[i, j] * image[i : i + rows, j : j + columns] for i, j in taps)


def elementwise() -> Rows:
    """Each is one Python function, which NumPy runs and Tegula traces. Both allocate the result."""
    yield ["kernel", "shape", "times NumPy"]
    cases = [(multiply_add, [normal(n) for _ in range(3)]) for n in (1 << 16, 1 << 20, 1 << 24)]
    cases += [(filter3x3, [normal(n, n), normal(3, 3)]) for n in (256, 2048)]
    for function, arrays in cases:
        compiled = kernel.trace(function, *arrays).auto_schedule().compile(threads=1)
        engines = [lambda f=f, arrays=arrays: f(*arrays) for f in (compiled, function)]
        np.testing.assert_array_equal(*(engine() for engine in engines))
        ours, theirs = interleaved(engines, BUDGET / 3)
        yield [function.__name__, label(arrays[0].shape), with_quartiles(ratios(theirs, ours))]


def main() -> None:
    tables = {each.__name__: each for each in (f32, threads, int8, bf16, norms, elementwise)}
    for name in parser_for(__doc__, "table", tables).parse_args().names:
        headings, *rows = tables[name]()
        print_table(headings, rows)


if __name__ == "__main__":
    main()
