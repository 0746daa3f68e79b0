import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from harness import graph_module, run, tegula_command, tegula_opt

import tegula
from tegula.dialects.ccuo.ops import OperatorOp
from tegula.passes.loop.tuning.store import Results, TunedCandidate, machine_name
from tegula.passes.loop.tuning.tunables import subject_of
from tegula.passes.targets.lookup import target_named
from tegula.support.corrections.printer import to_text
from tegula.support.devices.gpu import Gpu
from tegula.support.ir.rewriting import ops_in
from tegula.tools.tuning.search import next_point

BIN = Path(sys.executable).parent
SCHEDULES = """
import os, time
import numpy as np
from tegula import kernel

waves = kernel.trace(lambda x: np.tanh(np.sin(x)), "20000xf32")

@kernel.schedule(waves, space={"way": ["plain", "crash", "wide", "hang", "wrong", "refused", "raises"]})
def choose(k, cpu, way):
    print("this is not an answer")
    if way == "crash":
        os.abort()
    if way == "hang":
        time.sleep(600)
    if way == "wrong":
        return kernel.trace(lambda x: np.sin(x), "20000xf32")
    return {"plain": k, "wide": k.vectorize("i", 16)}[way] if way != "refused" else k.unroll("j")
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TEGULA_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def tuned(*arguments):
    outcome = tegula_command("tune", *arguments, "--json")
    assert outcome.status == 0, outcome.err
    (subject,) = json.loads(outcome.out)["subjects"]
    return subject


def test_the_search_starts_at_the_defaults_climbs_and_covers_its_space():
    sizes, scores = (5, 6, 4), {}
    while (point := next_point(sizes, scores, scores, len(scores))) is not None:
        scores[point] = -sum(abs(x - best) for x, best in zip(point, (3, 1, 2), strict=True))
    assert len(scores) == 120 and list(scores).index((3, 1, 2)) < 40
    assert next(iter(scores)) == (0, 0, 0)


@pytest.mark.full
def test_a_bad_candidate_loses_only_itself_and_the_best_is_used_later(folder):
    (folder / "waves.py").write_text(SCHEDULES)
    subject = tuned("waves.py", "--timeout", 15, "--seconds", 120, "--plot", "map.svg")
    problems = {trial["parameters"]["way"]: trial["problem"] for trial in subject["trials"]}
    assert problems.pop("wrong").startswith("its result is wrong")
    assert problems == {
        "plain": None, "wide": None, "crash": "it crashed, with signal 6", "hang": "it took over 15 s",
        "refused": "unknown loop 'j'; there are: i", "raises": "the schedule 'choose' raised KeyError: 'raises'",
    }  # fmt: skip
    assert subject["best"]["parameters"] == {"way": "wide"}
    assert "measured speed" in (folder / "map.svg").read_text()
    script = "import waves; print(waves.waves.auto_schedule())"
    assert "vector 16" in subprocess.check_output([sys.executable, "-c", script], text=True)
    (folder / "waves.py").write_text(SCHEDULES.replace('"i", 16', '"i", 8'))  # So it is another.
    assert "vector" not in subprocess.check_output([sys.executable, "-c", script], text=True)


def matmul_file(folder):
    x = np.ones((24, 7), np.float32)
    module = graph_module(lambda x: (x @ np.eye(7)).op("relu"), x)
    (folder / "m.mlir").write_text(to_text(module))
    return x


@pytest.mark.full
def test_a_search_resumes_and_a_compile_takes_its_best(folder):
    x = matmul_file(folder)
    first = tuned("m.mlir", "--trials", 3)
    second = tuned("m.mlir", "--trials", 4)
    assert (second["resumed"], len(second["trials"])) == (3, 4)
    assert [t["parameters"] for t in second["trials"][:3]] == [
        t["parameters"] for t in first["trials"]
    ]

    stored = json.loads((file := Path(second["file"])).read_text())
    parameters = stored["trials"][0]["parameters"] | {"rows": 2, "vectors": 1}
    stored["trials"].append({"parameters": parameters, "seconds": 1e-9, "speedup": 99.0})
    file.write_text(json.dumps(stored))
    scheduling = "m.mlir", "-p", "cpu", "--stop-before", "tile-to-vector"
    assert "to 2 unroll 2" in tegula_opt(*scheduling).out
    assert "tile.parameters" not in tegula_opt(*scheduling, "--skip", "use-tuning").out
    assert "tile.parameters" not in tegula_opt(*scheduling, "--cpu", "arm64").out
    assert np.array_equal(run(tegula.compile("m.mlir"), x)[0], x)

    for text, remark in (("{", "damaged"), ('{"format": 2}', "from a later Tegula")):
        file.write_text(text)
        outcome = tegula_opt(*scheduling)
        assert outcome.status == 0 and remark in outcome.err
    assert tegula_command("tune", "m.mlir").status == 1 and file.read_text() == '{"format": 2}'


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["plain.mlir"], "there is nothing to tune for cpu"),
        (["--matmul", "8,8,8", "--plot", "map.gif"], "a plot is a .png"),
        (["--matmul", "8,8,8", "--cpu", "x86-64-windows"], "cannot be timed here"),
        (["--matmul", "8,8,8", "--target", "gpu", "--device", "sm_80"], "only describes a device"),
        (["--matmul", "8,8,8", "--target", "reference"], "has no schedules to tune"),
        (["--matmul", "8,8,8", "--target", "gpus"], "unknown target 'gpus'"),
    ],
)
def test_a_search_that_cannot_work_does_not_start(arguments, message, folder):
    (folder / "plain.mlir").write_text(to_text(graph_module(lambda x: x + x, "4xf32")))
    outcome = tegula_command("tune", *arguments)
    assert outcome.status == 1 and message in outcome.err


def test_a_gpu_uses_the_results_for_its_own_description(folder):
    module = graph_module(lambda x: x.op("softmax", axis=1), "3x512xf32")
    (folder / "m.mlir").write_text(to_text(module))
    subject = subject_of(ops_in(module, OperatorOp)[0], [], target_named("gpu"))
    results, parameters = Results(subject, machine_name(Gpu())), {"threads": 32, "lanes": 2}
    results.record(subject.point(parameters), TunedCandidate(parameters, 1e-6, 2.0))
    for pipeline, is_used in (
        ("gpu{device=generic}", True),
        ("gpu{device=sm_80}", False),
        ("cpu", False),
    ):
        text = tegula_opt("m.mlir", "-p", pipeline, "--stop-before", "plan-memory").out
        assert ("gpu.threads = 32 " in text, "tile.parameters" in text) == (is_used, is_used)


@pytest.mark.full
def test_an_npu_is_tuned_in_simulated_time(folder):
    subject = tuned("--matmul", "64,64,64", "--target", "npu1", "--trials", 5)
    working = [trial for trial in subject["trials"] if not trial["problem"]]
    assert subject["machine"] == "npu1" and len(working) > 1
    assert subject["best"]["simulated_seconds"] == min(x["simulated_seconds"] for x in working)


def trials_kept(folder):
    files = list(folder.glob("cache/tuning/*/*.json"))
    return len(json.loads(files[0].read_text())["trials"]) if files else 0


def wait_until(condition):
    end = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.05)


def searching(*arguments):
    command = [BIN / "tegula", "tune", "--matmul", "40,40,40", "--seconds", "300", "--json"]
    return subprocess.Popen([*command, *arguments], stdout=subprocess.PIPE, text=True)


@pytest.mark.full
def test_an_interrupted_search_keeps_its_trials(folder):
    with searching() as search:
        wait_until(lambda: trials_kept(folder) >= 3)
        search.send_signal(signal.SIGINT)
        assert search.wait(10) == 130
    kept = trials_kept(folder)
    subject = tuned("--matmul", "40,40,40", "--trials", kept + 1)
    assert subject["resumed"] == kept
    assert not any("crashed" in (trial["problem"] or "") for trial in subject["trials"])


@pytest.mark.full
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_cluster_survives_the_death_of_a_worker(folder):
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:  # fmt: skip
        processes = client.run(os.getpid)

        def busy():
            return [address for address, tasks in client.processing().items() if tasks]

        with searching("--scheduler", cluster.scheduler_address, "--trials", "14") as search:
            wait_until(lambda: trials_kept(folder) >= 3)
            wait_until(lambda: len(busy()) == 2)
            os.kill(next(iter(processes.values())), signal.SIGKILL)
            (subject,) = json.loads(search.communicate(timeout=200)[0])["subjects"]
    assert len(subject["trials"]) == 14
    assert all("does not fit" in (x["problem"] or "does not fit") for x in subject["trials"])
