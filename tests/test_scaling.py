"""The work of a compile grows linearly with a graph or a kernel. It is counted in calls."""

import sys

import numpy as np
import onnx
import pytest
from long_graphs import GRAPHS, SHAPES

import tegula
from tegula import kernel

X = np.random.default_rng(0).integers(-9, 9, (6, 10)).astype(np.float32)
# Each is past the size from which a graph needs several kernels.
SIZES = dict.fromkeys(GRAPHS, 36) | {"shuffled residuals": 9, "broadcasts": 15}
SIZES |= dict.fromkeys(("wide concat", "wide sum", "wide max"), 70)


class TooMuchWork(BaseException):
    """It must not be taken for a failure of a pass."""


def counted(action, limit=3e7):
    """The result, and the number of calls. Work that would never end stops at the limit."""
    calls = 0

    def count(*_):
        nonlocal calls
        calls += 1
        if calls > limit:
            raise TooMuchWork

    outer = sys.gettrace()
    sys.settrace(count)
    try:
        return action(), calls
    except TooMuchWork:
        pytest.fail(f"more than {limit:.0f} calls")
    finally:
        sys.settrace(outer)


@pytest.fixture(autouse=True)
def no_kernel_cache(monkeypatch):
    monkeypatch.setenv("TEGULA_KERNEL_CACHE_MB", "0")


def compile_and_check(name, size, limit=3e7):
    proto, compute = GRAPHS[name](size)
    model, calls = counted(lambda: tegula.compile(proto), limit)
    for actual, expected in zip(model.run({"x0": X}).values(), compute(X), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-4)
    return calls


@pytest.mark.full
@pytest.mark.parametrize("name", [name for name in GRAPHS if name != "wide max"])  # As a sum.
def test_a_graph_of_thrice_the_size_takes_about_thrice_the_work(name):
    compile_and_check(name, 3)  # Imports are not counted.
    compile_and_check(name, 3 * SIZES[name], limit=4.5 * compile_and_check(name, SIZES[name]))


@pytest.mark.parametrize(("name", "size"), [("shuffled sines", 24), ("wide concat", 70)])
def test_a_long_graph_compiles(name, size):
    compile_and_check(name, size)


@pytest.mark.full
def test_a_chain_deeper_than_pythons_stack_compiles():
    proto, compute = GRAPHS["slices"](sys.getrecursionlimit())
    assert np.array_equal(*tegula.compile(proto).run({"x0": X}).values(), *compute(X))


def test_a_chain_of_reshapes_may_follow_a_product():
    proto, compute = GRAPHS["shuffles"](18)
    proto.graph.node[0].input[0] = "product"
    proto.graph.node.insert(0, onnx.helper.make_node("MatMul", ["x0", "w"], ["product"]))
    proto.graph.initializer.append(onnx.numpy_helper.from_array(X.T @ X, "w"))
    model, _ = counted(lambda: tegula.compile(proto))
    assert np.array_equal(*model.run({"x0": X}).values(), *compute(X @ (X.T @ X)))


def repeated(step, times):
    def function(x):
        y = x
        for n in range(times):
            y = step(y, x, n)
        return y

    return function


def mixed_index(times):
    def function(x):
        y = x.copy()
        for i in kernel.loop("i", 6) if isinstance(x, kernel.Array) else range(6):
            k = i
            for _ in range(times):
                k = (k * 3 + k // 2 + 1) % 6
            y[i] = x[k]
        return y

    return function


def statements(times):
    def function(x):
        y = x.copy()
        for n in range(times):
            y = (y * 0.5 + x).copy() if n % 2 else np.subtract(x, y, out=y)
        return y

    return function


KERNELS = {
    "additions": repeated(lambda y, x, n: y + x, 2000),
    "doublings": repeated(lambda y, x, n: y + y, 60),
    "views": repeated(lambda y, x, n: y[::-1].T, 1500),
    "views of an expression": repeated(lambda y, x, n: (y if n else -y).T, 1500),
    "shuffles": repeated(lambda y, x, n: y.reshape(SHAPES[n % 3]).T, 30),
    "indices": mixed_index(40),
    "statements": statements(200),
}


@pytest.mark.full
@pytest.mark.parametrize("function", KERNELS.values(), ids=KERNELS)
def test_a_long_kernel_is_traced_and_scheduled(function):
    scheduled, _ = counted(lambda: kernel.trace(function, X).auto_schedule(), limit=1e7)
    assert np.array_equal(scheduled.interpret(X), function(X))
