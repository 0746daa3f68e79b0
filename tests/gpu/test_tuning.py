"""`tegula tune --target gpu` on a device."""

import json
import subprocess
import sys

import pytest
from gpu_attention import Case
from harness import tegula_command

from tegula.dialects.ccuo.operators.attention import Attention
from tegula.support.corrections.printer import to_text

pytestmark = pytest.mark.full

SCHEDULES = """
import numpy as np
from tegula import kernel

waves = kernel.trace(lambda x: x * x, "65536xf32")

@kernel.schedule(waves, device="gpu", space={"way": ["one thread", "groups", "wrong"]})
def choose(k, gpu, way):
    if way == "wrong":
        k = kernel.trace(lambda x: x + x, "65536xf32")
    k = k.tile({"i": 1 if way == "one thread" else min(gpu.max_threads, 256)})
    return k.bind("i.0", "workgroup").bind("i.1", "thread")
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TEGULA_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def tuned(*arguments):
    outcome = tegula_command("tune", *arguments, "--target", "gpu", "--json")
    assert outcome.status == 0, outcome.err
    (subject,) = json.loads(outcome.out)["subjects"]
    return subject


def test_an_operator_is_timed_on_the_device(folder):
    (folder / "m.mlir").write_text(to_text(Case(Attention(0.3), 1, 64).module()))
    trials = tuned("m.mlir", "--trials", 2)["trials"]
    assert [sorted(trial["parameters"]) for trial in trials] == [["across", "keys", "threads"]] * 2
    assert all(trial["seconds"] > 0 and not trial["problem"] for trial in trials)


def test_a_users_schedule_is_checked_and_its_best_is_used_later(folder):
    (folder / "waves.py").write_text(SCHEDULES)
    subject = tuned("waves.py")
    problems = {trial["parameters"]["way"]: trial["problem"] for trial in subject["trials"]}
    assert problems.pop("wrong").startswith("its result is wrong")
    assert problems == {"one thread": None, "groups": None}
    stored = json.loads((file := folder / subject["file"]).read_text())
    stored["trials"].append({"parameters": {"way": "groups"}, "seconds": 1e-9, "speedup": 99.0})
    file.write_text(json.dumps(stored))
    script = "import waves; print(waves.waves.auto_schedule(target='gpu'))"
    assert "to 256 bind thread" in subprocess.check_output(
        [sys.executable, "-c", script], text=True
    )
