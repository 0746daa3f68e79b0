import math
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import graph_module, run

import tegula
from tegula import kernel
from tegula.backends.cpu.native import machine_code, object_code
from tegula.backends.runtime.thread_pool import ThreadPool, pool_of
from tegula.dialects.ccuo.graph import matmul
from tegula.lowering.to_llvm.runtime import runtime_ir
from tegula.support.devices.cpu import cpu_named
from tegula.support.devices.quotas import cpu_quota

RNG = np.random.default_rng(0)
RUNTIME = object_code([], cpu_named("host")).runtime


def counting(size):
    def count(x):
        for i in kernel.loop("i", size):
            x[i] += 1

    return kernel.trace(count, f"{size}xi64").bind("i")


@pytest.mark.parametrize("size", [1, 3, 130, 100_003])
def test_eight_callers_with_any_threads_run_each_iteration_once(size):
    functions = [counting(size).compile(threads=threads) for threads in (2, 3, 7)]

    def caller(number):
        counts = np.zeros(size, np.int64)
        for call in range(150):
            functions[(number + call) % len(functions)](counts)
        return counts

    with ThreadPoolExecutor(8) as callers:
        assert (np.stack(list(callers.map(caller, range(8)))) == 150).all()


@pytest.fixture(scope="module")
def chain():
    def products(x):
        y = x
        for _ in range(4):
            y = matmul(y, x)
        return y

    return tegula.compile(graph_module(products, "96x96xf32"), threads=2)


def test_a_run_is_one_native_call_and_a_profile_times_each_launch(chain, monkeypatch):
    x = RNG.standard_normal((96, 96), np.float32) / 10
    pool, calls = pool_of(RUNTIME), []
    monkeypatch.setattr(pool, "run", lambda *given, run=pool.run: calls.append(given) or run(*given))  # fmt: skip
    (y,) = run(chain, x)
    assert len({script for script, *_ in calls}) == 1
    profile = chain.profile({chain.inputs[0].name: x})
    assert [timing.launch for timing in profile.timings] == list(chain.report.launches)
    assert len(profile.timings) == 4 and all(timing.seconds > 0 for timing in profile.timings)
    assert np.array_equal(*profile.outputs.values(), y)
    np.testing.assert_allclose(y, np.linalg.matrix_power(x, 5), atol=1e-5)


def test_a_system_that_refuses_threads_is_reported(chain, caplog, monkeypatch):
    pool = ThreadPool(RUNTIME)
    monkeypatch.setattr(pool, "_grow", lambda: 0)
    monkeypatch.setattr(tegula.backends.runtime.threads, "pool_of", lambda _: pool)
    counting(99).compile(threads=4)(counts := np.zeros(99, np.int64))
    assert (counts == 1).all() and "the system allows only 1 threads" in caplog.text


LIFE = """import os, signal, sys, threading, numpy as np, tegula
model = tegula.load("m.tgm", threads=3)
inputs = {model.inputs[0].name: np.eye(96, dtype=np.float32)}
def is_right():
    return np.array_equal(*model.run(inputs).values(), np.eye(96))
def for_ever():
    while is_right():
        pass
    os._exit(1)
assert is_right()
threading.Thread(target=for_ever, daemon=True).start()
for _ in range(5):
    if (child := os.fork()) == 0:
        before = len(os.listdir("/proc/self/task"))
        os._exit(0 if is_right() and len(os.listdir("/proc/self/task")) >= before + 2 else 1)
    assert os.waitpid(child, 0)[1] == 0

plan = model._latest().runnable
routine = type(plan.routine)([*plan.routine.steps] * 20_000)
endless = type(plan)(plan.slots, [], routine, plan.outputs)
pool, = tegula.backends.runtime.thread_pool._POOLS.values()
def interrupted(script, table, start, status, run=pool.run):
    position = run(script, table, start, status)
    if threading.current_thread() is threading.main_thread():
        assert position
        signal.raise_signal(signal.SIGINT)
    return position
pool.run = interrupted
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    endless.run(list(inputs.values()))
except KeyboardInterrupt:
    print("stopped")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork and /proc")
def test_a_busy_pool_survives_forks_and_an_interrupt_and_ends_with_the_process(chain, tmp_path):
    chain.save(tmp_path / "m.tgm")
    command = sys.executable, "-W", "ignore", "-c", LIFE
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=120, check=False)
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, b"stopped\n", b"")


@pytest.mark.parametrize("name", ["x86-64-linux", "x86-64-windows", "arm64-macos"])
def test_the_runtime_needs_no_pthreads(name):
    assembly = machine_code(runtime_ir(cpu_named(name)), assembly=True).decode()
    assert "PyThread_acquire_lock" in assembly and "pthread" not in assembly
    assert ("sched_yield" in assembly) != ("windows" in name)
    assert "rdtsc" in assembly or "CNTVCT_EL0" in assembly  # A clock that any process may read.


V1 = "4:cpu,cpuacct:/pod/box", "/ /cg/cpu rw - cgroup cgroup rw,cpu,cpuacct"
V2 = "0::/pod/box", "/ /cg rw shared:4 - cgroup2 cgroup2 rw"


@pytest.mark.parametrize(
    ("group", "mount", "files", "cores"),
    [
        (*V2, {"pod/box/cpu.max": "250000 100000"}, 2.5),
        (*V2, {"pod/box/cpu.max": "max 100000", "pod/cpu.max": "50000 100000"}, 0.5),
        (*V2, {"pod/box/cpu.max": "max 100000"}, math.inf),
        (*V1, {"cpu/pod/cpu.cfs_quota_us": "300", "cpu/pod/cpu.cfs_period_us": "100"}, 3),
        (*V1, {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, math.inf),
        (V1[0], "/pod/box /cg rw - cgroup cgroup rw,cpu", {"cpu.cfs_quota_us": "2", "cpu.cfs_period_us": "1"}, 2),
        ("garbled", V2[1], {}, math.inf),
    ],
)  # fmt: skip
def test_the_quota_is_the_least_of_the_groups_around_a_process(group, mount, files, cores, tmp_path):  # fmt: skip
    texts = {"proc/self/cgroup": group, "proc/self/mountinfo": f"30 20 0:25 {mount}"}
    for name, text in (texts | {f"cg/{name}": text for name, text in files.items()}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cpu_quota(tmp_path) == cores


@pytest.mark.parametrize(("allowed", "quota", "threads"), [(3, 9, 3), (8, 2.5, 2), (8, 0.5, 1)])
def test_the_default_threads_fit_the_affinity_and_the_quota(allowed, quota, threads, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(allowed), raising=False)
    monkeypatch.setattr(tegula.support.devices.cpu, "_quota", lambda: quota)
    assert tegula.support.devices.cpu.checked_threads(None) == threads
