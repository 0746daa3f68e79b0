"""Calls and forks while another thread compiles."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import model_of, run

import tegula
from tegula.dialects.program.module import entry_point, outputs_of
from tegula.support.python.locks import OnDemand

BY_SIZE = "(float[n] x) => (float[n] y) { y = Neg(x) }"
BY_VALUE = "(float[n] x) => (float[1, m] y) { i = NonZero(x)  f = Cast<to=1>(i)  y = Neg(f) }"

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def assert_runs(model, size):
    x = np.float32(np.arange(4) < size) if model.outputs[0].shape[0] == 1 else np.arange(size)
    assert run(model, x)[0].ravel().tolist() == [-n for n in range(size)]


@pytest.fixture(params=[BY_SIZE, BY_VALUE], ids=["by size", "by value"])
def busy(request):
    """A model that has a program for 1, and another thread stuck in compiling it for 2."""
    stuck, released = threading.Event(), threading.Event()

    def wait(module):
        for output in outputs_of(entry_point(module)).values():
            list(map(int, output.shape))  # So each size needs a program of its own.
        if threading.current_thread().name.startswith("slow") and not stuck.is_set():
            stuck.set()
            assert released.wait(60)

    model = tegula.compile(model_of(request.param), passes=tegula.pipeline([wait, "cpu"]))
    assert_runs(model, 1)
    with ThreadPoolExecutor(1, "slow") as pool:
        slow = pool.submit(assert_runs, model, 2)
        assert stuck.wait(60)
        yield model
        assert not slow.done()
        released.set()
        slow.result()


def test_a_compile_blocks_no_call_of_another_size(busy):
    assert_runs(busy, 1)
    assert_runs(busy, 3)
    assert busy.reports


@needs_fork
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_runs_every_size(busy):
    if not (child := os.fork()):
        try:
            signal.alarm(60)
            for size in (1, 2, 3):
                assert_runs(busy, size)
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


@needs_fork
def test_a_fork_lets_the_imports_of_a_compile_finish(tmp_path):
    (tmp_path / "slow.py").write_text("""import __main__, time
__main__.started.set()
time.sleep(0.3)
done = True""")
    script = """import os, signal, threading
from tegula.support.python.heap import compiling
started = threading.Event()
threading.Thread(target=compiling()(__import__), args=["slow"]).start()
started.wait()
if not (child := os.fork()):
    signal.alarm(10)
    threading.Thread(target=__import__, args=["colorsys"]).start()
    from slow import done
else:
    assert os.waitpid(child, 0)[1] == 0"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, timeout=60)


def test_a_value_is_made_once_and_a_failure_is_not_kept():
    made, values, together = [], OnDemand(2), threading.Barrier(4)

    def ask(_):
        together.wait()
        return values.get("a", lambda: made.append(threading.Event().wait(0.05)) or "A")

    with pytest.raises(ZeroDivisionError):
        values.get("a", lambda: 1 / 0)
    with ThreadPoolExecutor(4) as pool:
        assert (list(pool.map(ask, range(4))), len(made)) == (["A"] * 4, 1)
    for key in "bac":
        values.get(key, key.upper)
    assert values.values() == ["A", "C"]


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs POSIX")
def test_ctrl_c_at_any_moment_leaves_a_state_whole_and_unlocked():
    text = (
        "(float[n] x, float[2] h) => (float[n] y, float[2] next) { y = Neg(x)  next = Add(h, x) }"
    )
    state = (model := tegula.compile(model_of(text), state={"next": "h"})).state()
    model.run(inputs := {"x": np.float32([1, 2])}, state=state)
    usual = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for delay in np.random.default_rng(0).uniform(1e-5, 3e-4, 1000):
            with contextlib.suppress(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, delay)
                while True:
                    model.run(inputs, state=state)
    finally:
        signal.signal(signal.SIGALRM, usual)
    other = threading.Thread(target=lambda: model.run(inputs, state=state), daemon=True)
    other.start()
    other.join(60)
    first, second = state.arrays()["h"]
    assert not other.is_alive() and second == 2 * first > 0
