"""A third party's device with memory of its own. The example's card counts what it is asked for."""

import gc
import multiprocessing
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from harness import graph_module, model_of, run

import tegula
from tegula.backends.runtime.plan import Plan

RNG = np.random.default_rng(0)
X, W = RNG.normal(0, 0.3, (4, 64)).astype("f"), RNG.normal(0, 0.3, (64, 64)).astype("f")
RECURRENT = """(float[4, 64] x, float[4, 64] h) => (float[4, 64] y, float[4, 64] next) {
    sum = Add(h, x)  next = Tanh(sum)  y = Mul(next, x)
}"""
LOOP = """(float[4, 64] x, float[4, 64] start, int64 n) => (float[4, 64] y) {
    y = Loop(n, "", start) <body = b (int64 i, bool c, float[4, 64] h) => (bool go, float[4, 64] g) {
        go = Identity(c)  sum = Add(h, x)  g = Tanh(sum) }>
}"""


@pytest.fixture
def card(offer, monkeypatch):
    source = offer("card", example="card")
    monkeypatch.setenv("TEGULA_UNCERTIFIED", "1")
    tegula.pipeline("card")
    return sys.modules[source.stem].CARD


def counted(card, call):
    """Its result, with the bytes that went in and out, and the waits."""
    before = card.counts.copy()
    result = call()
    return result, [card.counts[x] - before[x] for x in ("bytes in", "bytes out", "waits")]


def layers(rows=4):
    model = model_of(f"""(float[{rows}, 64] x) => (float[{rows}, 64] y) {{
        a = MatMul(x, w)  b = Tanh(a)  c = MatMul(b, w)  y = Mul(c, c) }}""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(W, "w"))
    return model


def expected(x):
    return (np.tanh(x @ W) @ W) ** 2


def test_a_call_moves_only_its_inputs_and_outputs_and_waits_once(card, tmp_path):
    (compiled := tegula.compile(layers(), target="card")).save(tmp_path / "m.tgm")
    assert card.counts["bytes held"] == 0
    assert counted(card, lambda: run(compiled, X))[1][0] == X.nbytes + W.nbytes
    run(loaded := tegula.load(tmp_path / "m.tgm"), X)
    for model in compiled, loaded:
        (y,), counts = counted(card, lambda model=model: run(model, -X / 2))
        assert counts == [X.nbytes, X.nbytes, 1]
        np.testing.assert_allclose(y, expected(-X / 2), 1e-5)
        assert {launch.device for launch in model.report.launches} == {"card"}


def test_buckets_and_threads_share_the_weights_which_go_with_the_model(card):
    model = tegula.compile(layers("n"), target="card", dims={"n": [1, 4]})
    inputs = [X[: 1 + 3 * (n % 2)] * n for n in range(40)]
    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(run, [model] * len(inputs), inputs))
    for x, (y,) in zip(inputs, outputs, strict=True):
        np.testing.assert_allclose(y, expected(x), 1e-5)
    assert W.nbytes < card.counts["bytes held"] < 2 * W.nbytes
    del model
    gc.collect()
    assert card.counts["bytes held"] == 0


def test_the_host_waits_where_it_has_a_kernel_between_the_devices(card):
    model = tegula.compile(graph_module(lambda x: (-(x * x)).op("sin") * x, X), target="card")
    (y,), counts = counted(card, lambda: run(model, X))
    assert counts == [2 * X.nbytes, 2 * X.nbytes, 2]
    np.testing.assert_allclose(y, np.sin(-X * X) * X, 1e-5)


def test_what_a_loop_carries_or_only_reads_stays_on_the_device(card):
    model, h = tegula.compile(model_of(LOOP), target="card"), X[::-1].copy()
    for count in 0, 1, 5:
        (y,), counts = counted(card, lambda count=count: run(model, X, h, count))
        assert counts[:2] == [2 * X.nbytes, X.nbytes]
        wanted = h
        for _ in range(count):
            wanted = np.tanh(wanted + X)
        np.testing.assert_allclose(y, wanted, 1e-5)


def test_a_state_stays_on_the_device_and_moves_to_another_compile(card):
    model, host = (
        tegula.compile(model_of(RECURRENT), target=target, state={"next": "h"})
        for target in ("card", "reference")
    )
    state, h = model.state(), np.zeros_like(X)
    for step, own in enumerate([model, model, model, host, model]):
        outputs, counts = counted(card, lambda own=own: own.run({"x": X}, state=state))
        np.testing.assert_allclose(outputs["y"], (h := np.tanh(h + X)) * X, 1e-5)
        assert (counts == [X.nbytes, X.nbytes, 1]) == (step in (1, 2))
    copy, counts = counted(card, state.copy)
    assert counts[:2] == [0, 0]
    restored = pickle.loads(pickle.dumps(state))
    model.run({"x": X}, state=state)
    for other in copy, restored:
        np.testing.assert_allclose(other.arrays()["h"], h, 1e-5)


def test_ctrl_c_leaves_no_work_behind_and_the_state_as_it_was(card, monkeypatch):
    model = tegula.compile(model_of(RECURRENT), target="card", state={"next": "h"})
    state, interrupted = model.state({"h": X}), []

    def interrupt(queues, *_):
        interrupted.append(queues)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(type(card.queues(False)), "copy_out", interrupt)
        model.run({"x": X}, state=state)
    assert not interrupted[0].jobs
    np.testing.assert_allclose(model.run({"x": X}, state=state)["y"], np.tanh(2 * X) * X, 1e-5)


@pytest.mark.parametrize(
    ("limit", "size", "message"),
    [
        ("memory_bytes", 8192, "too little memory for weights of 16.0 KB: .* 0.0 KB of its 8.0 KB"),
        ("memory_bytes", 17408, "too little memory for the arena of .* KB of its 17.0 KB"),
        ("max_allocation_bytes", 8192, "a weight needs 16.0 KB in one piece, but .* allows 8.0 KB"),
    ],
)
def test_too_little_memory_is_one_message_with_the_numbers(card, monkeypatch, limit, size, message):
    model = tegula.compile(layers(), target="card")
    with monkeypatch.context() as patch, pytest.raises(tegula.TegulaError, match=message):
        patch.setattr(card, limit, size)
        run(model, X)
    np.testing.assert_allclose(run(model, X)[0], expected(X), 1e-5)


def test_weights_may_exceed_the_largest_allocation_together(card):
    card.max_allocation_bytes = W.nbytes
    proto = layers()
    proto.graph.node[2].input[1] = "v"
    proto.graph.initializer.append(onnx.numpy_helper.from_array(-W.T, "v"))
    (y,) = run(tegula.compile(proto, target="card"), X)
    np.testing.assert_allclose(y, (np.tanh(X @ W) @ W.T) ** 2, 1e-4)


def test_poison_shows_what_a_kernel_leaves_unwritten(card, monkeypatch):
    model = tegula.compile(graph_module(lambda x: x * x, X), target="card")
    monkeypatch.setattr(type(card.queues(False)), "launcher", lambda *_: lambda *_: None)
    plan = model._dispatcher.ahead[0].runnable
    assert isinstance(plan, Plan)
    plan.poisons = True
    assert (run(model, X)[0].view(np.int32) == -1).all()


def test_a_profile_has_the_devices_times_apart_from_the_hosts(card):
    model = tegula.compile(graph_module(lambda x: (x * x).op("sin"), X), target="card")
    profile = model.profile({model.inputs[0].name: X})
    rows = [(x.launch.kernel, x.launch.stream, x.on_device) for x in profile.timings]
    assert rows == [("copy", "card.in", True), ("mul", "card", True), ("copy", "card.out", True), ("sin", "host", False)]  # fmt: skip
    assert profile.simulated_seconds > 0 and profile.host_seconds == profile.timings[-1].seconds


def test_each_stage_of_the_pipeline_can_be_checked(card):
    model = tegula.compile(layers(), target="card", check_each=True)
    np.testing.assert_allclose(run(model, X)[0], expected(X), 1e-5)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_gets_an_error(card):
    run(model := tegula.compile(layers(), target="card"), X)

    def call():
        with pytest.raises(tegula.TegulaError, match="before this process was forked"):
            run(model, X)

    (child := multiprocessing.get_context("fork").Process(target=call)).start()
    child.join()
    assert child.exitcode == 0
