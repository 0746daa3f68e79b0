"""The GPU's executor on a real driver: waits, failures, sizes, threads and states."""

import pickle
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pyopencl as cl
import pytest
from decoders import PAIRS, VOCABULARY, decoder, step_inputs
from harness import model_of, parse, run
from random_programs import program_with_a_gpu

import tegula
from tegula.backends.gpu import code, queues
from tegula.backends.gpu.executor import OpenClAccelerator
from tegula.backends.gpu.opencl import chosen_device
from tegula.backends.gpu.queues import OpenClQueues
from tegula.dialects.program.module import entry_point
from tegula.driver.linking import link

pytestmark = pytest.mark.full

TWO_LOOKUPS = """(float[rows, 3] table, int64[n] i, int64[n] j) => (float[n, 3] y) {
    a = Gather(table, i)  s = Softmax<axis=0>(a)  y = Gather(s, j) }"""
TABLE = np.arange(15, dtype=np.float32).reshape(5, 3) / 7


@pytest.fixture
def counts(monkeypatch):
    """The bytes that move in and out, and every call in which the host waits for the driver."""
    found = Counter()

    def count(owner, name, key, amount):
        plain = getattr(owner, name)

        def call(*arguments):
            found[key] += amount(*arguments)
            return plain(*arguments)

        monkeypatch.setattr(owner, name, call)

    count(OpenClQueues, "copy_in", "in", lambda *arguments: arguments[2].size)
    count(OpenClQueues, "copy_out", "out", lambda *arguments: arguments[4].size)
    for owner, name in (cl, "wait_for_events"), (cl.Event, "wait"), (cl.CommandQueue, "finish"):
        count(owner, name, "waits", lambda *_: 1)
    return found


@pytest.fixture(scope="module")
def lookups():
    return [tegula.compile(model_of(TWO_LOOKUPS), target=target) for target in ("gpu", "cpu")]


def test_a_call_with_checks_waits_once_at_any_sizes(lookups, counts):
    gpu, cpu = lookups
    run(gpu, TABLE, *[np.zeros(300, np.int64)] * 2)
    for n in 4, 1, 300, 0, 4:
        i, j = np.arange(n) % 5, np.arange(n)[::-1].copy()
        counts.clear()
        np.testing.assert_allclose(*(run(x, TABLE, i, j)[0] for x in (gpu, cpu)), 1e-5, strict=True)
        assert counts["waits"] == 1 and counts["out"] == 12 * n
    assert {launch.device for launch in gpu.report.launches} == {"gpu"}


@pytest.mark.parametrize(("i", "j"), [([1, 5], [0, 1]), ([1, 2], [0, -3]), ([-6, 0], [9, 0])])
def test_the_first_failed_check_is_the_cpus_error_and_the_model_stays_usable(lookups, i, j):
    errors = []
    for model in lookups:
        with pytest.raises(tegula.TegulaError, match="out of range") as failure:
            run(model, TABLE, i, j)
        errors.append(str(failure.value))
    assert errors[0] == errors[1]
    np.testing.assert_allclose(*(run(model, TABLE, [4, 0], [1, 1]) for model in lookups), 1e-5)


def test_cached_code_serves_only_kernels_from_the_same_locations(lookups, monkeypatch):
    (renamed := model_of(TWO_LOOKUPS)).graph.node[0].name = "lookup"
    with pytest.raises(tegula.TegulaError, match=r"lookup.*out of range"):
        run(tegula.compile(renamed, target="gpu"), TABLE, [5], [0])
    monkeypatch.delattr(code, "translate")
    again = tegula.compile(model_of(TWO_LOOKUPS), target="gpu")
    np.testing.assert_allclose(*(run(x, TABLE, [4, 0], [1, 1]) for x in (again, lookups[1])), 1e-5)


def test_a_failure_in_one_thread_leaves_the_others_alone(lookups):
    def outcome(model, n):
        try:
            return run(model, TABLE + n, np.arange(n % 8), np.arange(n % 8))[0].round(4).tolist()
        except tegula.TegulaError as error:
            return error.place

    with ThreadPoolExecutor(4) as pool:
        gpu, cpu = (list(pool.map(outcome, [model] * 64, range(64))) for model in lookups)
    for actual, wanted in zip(gpu, cpu, strict=True):
        assert actual == (wanted if isinstance(wanted, str) else [pytest.approx(x, abs=2e-4) for x in wanted])  # fmt: skip


def test_copies_beyond_the_pinned_memory_go_directly(lookups, monkeypatch):
    monkeypatch.setattr(queues, "_MOST_STAGED_BYTES", 128)
    indices = np.arange(50) % 5
    np.testing.assert_allclose(*(run(x, TABLE, indices, indices) for x in lookups), 1e-5)


def test_a_profile_has_the_times_of_the_drivers_events(lookups):
    profile = lookups[0].profile({"table": TABLE, "i": [1], "j": [0]})
    assert all(x.on_device and not x.simulated and 0 < x.seconds < 10 for x in profile.timings)
    assert profile.host_seconds == 0 < profile.device_seconds


def test_a_copy_in_sees_an_earlier_copy_out_to_the_same_bytes():
    device = OpenClAccelerator(chosen_device())
    own, memory = device.queues(False), device.allocate(64)
    given, between, result = np.arange(8, dtype=np.uint8), *np.zeros((2, 8), np.uint8)
    own.copy_in("in", given, memory, 0)
    own.wait("out", own.record("in"))
    own.copy_out("out", memory, 0, between)
    own.wait("in", own.record("out"))
    own.copy_in("in", between[4:], memory, 0)
    own.copy_out("in", memory, 0, result)
    own.synchronize([own.record("in")])
    assert result.tolist() == [4, 5, 6, 7] * 2


@pytest.mark.parametrize("seed", range(2))
def test_a_random_program_of_the_host_and_the_gpu(seed):
    module = parse(program_with_a_gpu(random.Random(seed), 9))

    def results(native):
        (plan := link(module, entry_point(module), native=native)).poisons = True
        return [plan.run(list(np.int32([[1, 4, -2, n], [3, 0, 8, 6]])))[0] for n in (9, -5)]

    expected = results(native=False)
    tegula.apply(module, tegula.pipeline("gpu").start(after="gpu-place").insert("set-target{target=gpu}", before="gpu-schedule"))  # fmt: skip
    np.testing.assert_array_equal(results(native=True), expected)


CONTROL = """(float[n] x, float limit) => (float[?] y, float[n] z)
    <float two = {2}, bool yes = {1}> {
    z = Loop("", yes, x) <body = b (int64 i, bool c, float[n] h) => (bool go, float[n] g) {
        d = Mul(h, two)  g = Add(d, x)  most = ReduceMax<keepdims=0>(g)  go = Less(most, limit) }>
    least = ReduceMin<keepdims=0>(z)  is_low = Less(least, two)
    w = If(is_low) <then_branch = t () => (u) { u = Neg(z) }, else_branch = e () => (v) { v = Sub(z, x) }>
    keep = Greater(z, limit)  y = Compress(w, keep)
}"""


def test_loops_branches_and_sizes_from_data_move_only_their_scalars(counts):
    proto = model_of(CONTROL)
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    model = tegula.compile(proto, target="gpu")
    for low, limit in (-1, 3), (1, 5000), (-1, 5000):
        inputs = {"x": np.linspace(low, 2, 999, dtype="f"), "limit": np.array(limit, "f")}
        counts.clear()
        outputs = list(model.run(inputs).values())
        for actual, wanted in zip(outputs, session.run(None, inputs), strict=True):
            np.testing.assert_allclose(actual, wanted, 1e-5, 1e-6, strict=True)
        assert counts["in"] - inputs["x"].nbytes < 100
        assert counts["out"] - sum(x.nbytes for x in outputs) < 100


@pytest.fixture(scope="module")
def decoders():
    options = {"state": PAIRS, "dims": {"batch": 2}}
    return [tegula.compile(decoder("optimum"), target=x, **options) for x in ("gpu", "reference")]


def step(model, state, ids):
    return model.run(step_inputs(model.inputs, ids, state.length), state=state)["logits"]


def test_a_decoding_step_moves_only_the_token_and_the_logits(decoders, counts):
    (gpu, host), ids = decoders, np.random.default_rng(0).integers(0, VOCABULARY, (2, 12))
    state, exact = gpu.state(), host.state()
    np.testing.assert_allclose(step(gpu, state, ids[:, :5]), step(host, exact, ids[:, :5]), 1e-4, 1e-5)  # fmt: skip
    for n in range(5, 8):
        counts.clear()
        inputs = step_inputs(gpu.inputs, token := ids[:, n : n + 1], n)
        logits = gpu.run(inputs, state=state)["logits"]
        assert counts == {"in": sum(x.nbytes for x in inputs.values()), "out": logits.nbytes, "waits": 1}  # fmt: skip
        np.testing.assert_allclose(logits, step(host, exact, token), 1e-4, 1e-5)
    assert sum(x.kernel.endswith("in_place") for x in gpu.report.launches) == 2
    with pytest.raises(tegula.TegulaError, match="out of range"):
        step(gpu, state, ids[:, :2] + VOCABULARY)
    others = [state.copy(), pickle.loads(pickle.dumps(state)), gpu.state(state.arrays())]
    step(gpu, state, ids[:, :3])
    state.rewind(8)
    wanted = step(host, exact.copy(), ids[:, 8:])
    for model, other in (*((gpu, x) for x in (*others, exact)), (host, state)):
        np.testing.assert_allclose(step(model, other, ids[:, 8:]), wanted, 1e-4, 1e-5)
    others[0].reset()
    np.testing.assert_allclose(*(step(x, y, ids) for x, y in ((gpu, others[0]), (host, host.state()))), 1e-4, 1e-5)  # fmt: skip


def test_a_cache_doubles_on_the_device(counts):
    text = """(float[2, tokens] x, float[2, past] past) => (present, y) <int64[1] one = {1}> {
        present = Concat<axis=1>(past, x)  y = ReduceSum(present, one) }"""
    model = tegula.compile(model_of(text), target="gpu", state={"present": "past"})
    state, whole = model.state(), np.random.default_rng(0).random((14, 2, 50), np.float32)
    for n, x in enumerate(whole):
        y = model.run({"x": x}, state=state)["y"]
        np.testing.assert_allclose(y[:, 0], whole[: n + 1].sum((0, 2)), 1e-5)
    assert state._store.held[0].buffer.shape == (2, 1300)
    assert (counts["in"], counts["out"]) == (whole.nbytes, 14 * y.nbytes)
    np.testing.assert_array_equal(state.arrays()["past"], np.hstack(whole))


def test_a_failed_call_leaves_a_cache_that_is_scattered_into_as_it_was():
    text = """(float[2, 3] rows, int64[2, 1] at, float[4, 3] past) => (float[4, 3] present, y) {
        present = ScatterND(past, at, rows)  y = ReduceSum(present) }"""
    model = tegula.compile(model_of(text), target="gpu", state={"present": "past"})
    state = model.state()
    model.run({"rows": TABLE[:2], "at": [[3], [0]]}, state=state)
    with pytest.raises(tegula.TegulaError, match=r"make_present.*out of range"):
        model.run({"rows": TABLE[2:4], "at": [[1], [4]]}, state=state)
    model.run({"rows": TABLE[2:4], "at": [[2], [0]]}, state=state)
    np.testing.assert_array_equal(state.arrays()["past"], [TABLE[3], [0] * 3, TABLE[2], TABLE[0]])
