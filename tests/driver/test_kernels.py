"""Calling kernels, advice on them, and schedules that users register."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import graph_module, run

import tegula
from tegula import TegulaError, kernel

RNG = np.random.default_rng(0)
A, B = RNG.standard_normal((2, 6, 6), np.float32)
AXPY = kernel.trace(lambda a, b: a * 2 + b, A, B).vectorize("j")


def test_results_are_allocated_aligned_or_written_where_asked():
    assert np.array_equal(result := AXPY(A, B), A * 2 + B)
    assert result.ctypes.data % 64 == kernel.empty((3, 5), "f32").ctypes.data % 64 == 0
    assert AXPY(A, B, out=result) is result and AXPY(B, A, result) is result
    assert np.array_equal(result, B * 2 + A)


def test_arrays_of_any_layout_are_taken():
    frozen, out = B.astype(">f4"), np.zeros((6, 12), np.float32)
    frozen.flags.writeable = False
    AXPY(A.T, frozen, out=out[:, ::2])
    assert np.array_equal(out[:, ::2], A.T * 2 + B) and not out[:, 1::2].any()
    assert np.array_equal(AXPY(A.tolist(), A), A * 3)


def test_halves_of_one_array_are_not_aliases():
    both = np.concatenate([A, B])
    AXPY(both[:6], both[:6], out=both[6:])
    assert np.array_equal(both[6:], A * 3)


WIDE = np.zeros((7, 6), np.float32)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: AXPY(A, B, out=B), "'out' and 'b' share memory"),
        (lambda: AXPY(WIDE[1:], B, out=WIDE[:-1]), "'out' and 'a' share memory"),
        (lambda: AXPY(B.T, A, out=B), "'out' and 'a' share memory"),
        (lambda: AXPY.interpret(A, B, out=A), "share memory"),
        (lambda: AXPY(A), "takes 2 arrays, but has 1"),
        (lambda: AXPY(A, WIDE), r"'b' of lambda has the shape \(7, 6\), but must have \(6, 6\)"),
        (lambda: AXPY(A, np.full((6, 6), 0.1)), "do not all fit f32"),
        (lambda: AXPY(A, B, out=np.full((6, 6), 0.1)), "must be a writeable NumPy array of float32"),
        (lambda: AXPY(A, B, out=np.broadcast_to(A.copy(), (6, 6))), "must be a writeable"),
        (lambda: AXPY.compile(cpu="pentium"), "unknown CPU 'pentium'"),
        (lambda: AXPY.compile(threads=0), "threads must be from 1"),
        (lambda: AXPY.emit("wasm"), "unknown form of code"),
        (lambda: kernel.trace(lambda a, n: a[n], A, 0)(A, 6), r"test_kernels.py:\d+:\d+: error: index 6 is out of range"),
        (lambda: kernel.trace(lambda a: a, "3x4"), "not a type such as"),
        (lambda: kernel.loop("i", 3), "only inside a function that kernel.trace is running"),
    ],
)  # fmt: skip
def test_a_bad_call_is_refused(call, message):
    with pytest.raises(TegulaError, match=message):
        call()


def test_concurrent_calls_have_scratch_of_their_own():
    reverse = kernel.trace(lambda x: (x + 1).copy()[::-1], "300000xi32").auto_schedule()
    inputs = [np.arange(300_000, dtype=np.int32) * n for n in range(12)]
    with ThreadPoolExecutor(4) as pool:
        for x, y in zip(inputs, pool.map(reverse, inputs), strict=True):
            assert np.array_equal(y, x[::-1] + 1)


def advice(k):
    return "\n".join(remark.message for remark in k.advice(cpu="x86-64-v3"))


def test_advice_names_what_is_slow_and_goes_when_it_is_mended():
    plain = kernel.trace(lambda a, b: a @ b, "512x512xf32", "512x512xf32")
    assert "'i' touches 1.0 MB, more than L2's 256.0 KB, so %b has left it" in advice(plain)
    assert "'k' is not contiguous: the load from %b[k, j] steps by 2048 bytes; it is contiguous in 'j'" in advice(plain)  # fmt: skip
    tiled = plain.tile({"j": 8, "i": 4}).reorder("j.0", "i.0").vectorize("j.1")
    assert "'i.0' touches 24.2 KB, a tile that fits L1's 32.0 KB" in advice(tiled)
    assert "%b has left" not in advice(tiled) and "contiguous" not in advice(tiled)
    assert "instruction cache" not in advice(tiled.unroll("k"))
    assert "unrolling 'i.1' makes about" in advice(tiled.unroll("k").unroll("i.1"))
    assert plain.advice()[0].place.startswith(__file__)


def test_a_registered_schedule_is_used_for_its_operator():
    @kernel.schedule("softmax", space={"width": [4, 8]})
    def narrow(k, cpu, width):
        return k.vectorize("k", width, reassociate=True) if cpu.vector_bytes else None

    module = graph_module(lambda x: x.op("softmax", axis=1), A)
    model = tegula.compile(module.clone())
    assert [launch.tier for launch in model.report.launches] == [3]
    np.testing.assert_allclose(run(model, A)[0], np.exp(A) / np.exp(A).sum(1, keepdims=True), 1e-5)
    tegula.apply(scheduled := module.clone(), tegula.pipeline("cpu").stop(after="cpu-schedule"))
    assert str(scheduled).count("vector 4") == 3

    kernel.schedule("softmax")(lambda k, cpu: None)
    assert [launch.tier for launch in tegula.compile(module).report.launches] == [3]
    kernel.schedule("softmax")(lambda k, cpu: k.bind("k"))
    with pytest.raises(TegulaError, match="cannot bind 'k'"):
        tegula.compile(module)


def test_a_schedule_must_take_its_space():
    with pytest.raises(TegulaError, match=r"must take \(kernel, machine, rows\)"):
        kernel.schedule("matmul", space={"rows": [1, 2]})(lambda k, cpu: k)
