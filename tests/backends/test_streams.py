import _thread
import json
import threading
import tracemalloc

import numpy as np
import pytest
from harness import graph_module, run, tegula_command

import tegula
from tegula.backends.runtime.frames import RunMode
from tegula.backends.runtime.host import PythonExecutor
from tegula.backends.runtime.plan import Plan, Routine, Step
from tegula.backends.runtime.report import Launch, Timing, starts_of
from tegula.backends.runtime.streams import RECORD, WAIT, routine_of


def step(stream, executor, number=0):
    return Step(executor, number, (), Launch("k", (), "cpu", 1, None, stream=stream))


def calling(stream, function):
    return step(stream, PythonExecutor([lambda arrays: function()]))


def run_steps(*steps, timed=False):
    return Plan([], [], routine_of(steps), []).run([], RunMode(timed))[1]


def stream_threads():
    return [x for x in threading.enumerate() if x.name in ("tegula a", "tegula b")]


def test_streams_run_at_the_same_time():
    meeting, met = threading.Barrier(3), []
    run_steps(*(calling(x, lambda: met.append(meeting.wait(10))) for x in ("host", "a", "b")))
    assert sorted(met) == [0, 1, 2] and not stream_threads()


def test_the_hosts_steps_alone_need_no_threads():
    assert type(routine_of([calling("host", print)] * 2)) is Routine


@pytest.mark.parametrize("failing", ["host", "a"])
def test_an_error_ends_all_streams(failing):
    def fail():
        raise tegula.TegulaError("out of range")

    ran, others = [], {"host", "a", "b"} - {failing}
    waiting = [x for s in others for x in (step(s, WAIT), calling(s, lambda: ran.append(1)))]
    with pytest.raises(tegula.TegulaError, match="out of range"):
        run_steps(calling(failing, fail), step(failing, RECORD), *waiting)
    assert not ran and not stream_threads()


def test_ctrl_c_ends_all_streams():
    ran, interrupted = [], threading.Event()

    def interrupt():
        _thread.interrupt_main()

    with pytest.raises(KeyboardInterrupt):
        run_steps(
            *(calling("a", interrupted.set), calling("host", lambda: interrupted.wait(10))),
            *(calling("host", interrupt), step("host", RECORD)),
            *(step("b", WAIT), calling("b", lambda: ran.append(1))),
        )
    assert not ran and not stream_threads()


class Lasting:
    def run(self, steps, frame):
        return [Timing(each.launch, each.kernel) for each in steps]


def test_a_profile_lays_the_streams_out_side_by_side():
    lasting = Lasting()
    timings = run_steps(
        *(step("host", lasting, 1), step("host", RECORD, 0), step("a", WAIT, 0)),
        *(step("a", lasting, 10), step("a", RECORD, 1)),
        *(step("host", lasting, 2), step("host", lasting, 3)),
        *(step("host", WAIT, 1), step("host", lasting, 4)),
        timed=True,
    )
    assert starts_of(timings) == [0, 1, 1, 3, 11]
    assert starts_of(timings * 2)[5:] == [15, 16, 16, 18, 26]


def test_a_run_allocates_only_its_outputs():
    def write(x):
        for _ in range(3):
            x = x.op("softmax", axis=0) + x.op("softmax", axis=1)
        return x.op("reduce_sum", axes=(0,))

    model, x = tegula.compile(graph_module(write, "256x256xf32")), np.ones((256, 256), np.float32)
    run(model, x)
    tracemalloc.start()
    (output,) = run(model, x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.report.arena_bytes >= 2 * x.nbytes and peak < output.nbytes + 4096


@pytest.mark.full
def test_a_saved_npu_model_overlaps_the_host_in_its_timeline(tmp_path):
    def write(x):
        weight = np.random.default_rng(0).standard_normal((64, 64))
        return x @ weight, x.op("sort", axis=1)

    model = tegula.compile(graph_module(write, "64x64xf32"), target="npu1", force_npu=True)
    model.save(file := tmp_path / "m.tgm")
    x = np.random.default_rng(1).standard_normal((64, 64), np.float32)
    np.testing.assert_equal(run(model, x), list(model.profile({"arg0": x}).outputs.values()))
    shown = " ".join(tegula_command("inspect", file, "--details").out.split())
    assert all(x in shown for x in ("npu.in", "npu.out", "events", "of arena on npu", "wait 0"))
    assert tegula_command("run", file, "--check", "--trace", tmp_path / "t.json").status == 0
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    threads = {x["args"]["name"]: x["tid"] for x in events if x["name"] == "thread_name"}
    host, npu = (
        [(x["ts"], x["ts"] + x["dur"]) for x in events if x["ph"] == "X" and x["tid"] == threads[n]]
        for n in ("host, measured", "npu, simulated")
    )
    assert any(max(a, c) < min(b, d) for a, b in host for c, d in npu)
