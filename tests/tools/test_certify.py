import dataclasses
import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from back_ends import EXAMPLE, PRODUCT, keep, layer, made_up, places
from harness import parse, run, tegula_command

import tegula
from tegula.backends.cpu import schedules
from tegula.dialects.ccuo.contract import Draw
from tegula.dialects.ccuo.operators.arithmetic import Mul
from tegula.driver import registry
from tegula.passes.targets import lookup
from tegula.passes.targets.certificate import FULL_RUN, Speed
from tegula.support.corrections.printer import to_text
from tegula.support.tensors.elements import BF16, F32
from tegula.tools.certification import certifier, trials
from tegula.tools.certification.specimens import Specimen
from tegula.tools.certification.suites import (
    BIT_FOR_BIT,
    INPUTS,
    PARITY,
    STRESS,
    declared,
    large_programs,
)

STORE, UPDATE = r"tile.store (%\w+), %out0", r"tile.store add (%\w+), %total"
SPOILED = {
    "nan is expected": (STORE, r"""%nan = arith.cmpf uno, \1, \1 : f32
        %zero = arith.constant 0.0 : f32
        %kept = arith.select %nan, %zero, \1 : f32
        tile.store %kept, %out0"""),
    "lean one way": (STORE, r"""%nearly = arith.constant 0.99999994 : f32
        %shrunk = arith.mulf \1, %nearly : f32
        tile.store %shrunk, %out0"""),
    "67x259xf32": (r"%k to (\d+)", lambda k: f"%k to {int(k[1]) // 8 * 8 or k[1]}"),
    "1031x3xf32": (UPDATE, r"""%old = tile.load %total[] : memref<f32>
        %sum = arith.addf %old, \1 : f32
        %half = arith.truncf %sum : f32 to f16
        %new = arith.extf %half : f16 to f32
        tile.store %new, %total"""),
}  # fmt: skip


@pytest.mark.full
@pytest.mark.parametrize("symptom", SPOILED, ids=["lost NaN", "biased rounding", "wrong tail", "sums in f16"])  # fmt: skip
def test_a_spoiled_kernel_fails_and_tier_2_gives_right_answers(offer, monkeypatch, caplog, symptom):
    def spoiled(kernel, *rest):
        text = re.sub(*SPOILED[symptom], to_text(kernel.function))
        return type(kernel)(parse(text).body.block.first_op.clone())

    monkeypatch.setenv("TEGULA_KERNEL_CACHE_MB", "0")
    monkeypatch.setattr(schedules, "schedule_gemm", spoiled)
    plan = certifier.planned(registry.target_named("cpu"), None, 0)
    with monkeypatch.context() as patch:
        patch.setenv("TEGULA_UNCERTIFIED", "1")
        outcomes = [x() for x in plan if (x.suite, x.subject, x.type) == (STRESS, "matmul", "f32")]
    failures = [outcome.failure for outcome in outcomes if outcome.failure]
    assert any(symptom in failure.problem for failure in failures)
    keep(made_up("cpu", failures=failures))  # As if all the rest had passed.
    module, operands, expected = layer()
    model = tegula.compile(module)
    assert places(model) == [("cpu", 2)]
    np.testing.assert_allclose(run(model, *operands)[0], expected, atol=1e-3)
    assert ["failed certification" in record.getMessage() for record in caplog.records] == [True]


def test_truncation_to_a_narrow_float_is_within_the_bound_and_still_fails():
    a, b = np.random.default_rng(0).normal(0, 2, (2, 20_000)).astype(BF16.dtype)
    exact = a.astype(np.float32) * b.astype(np.float32)
    truncated = (exact.view(np.uint32) >> 16).astype(np.uint16).view(BF16.dtype)
    assert Mul().violation([a, b], [truncated]) is None
    assert "lean" in Specimen(Mul(), [a, b]).violation([truncated])
    assert Specimen(Mul(), [a, b]).violation([exact.astype(BF16.dtype)]) is None


@pytest.mark.parametrize("name", ["cpu", "npu1"])
def test_a_full_run_has_enough_cases_and_all_that_is_declared(name):
    plan = certifier.planned(target := registry.target_named(name), None, 0)
    assert sum(x.size if x.suite == PARITY else len(INPUTS) for x in plan) >= FULL_RUN
    pairs = {(operator, x.name) for operator, types in declared(target).items() for x in types}
    assert {(x.subject, x.type) for x in plan if x.suite == PARITY} == pairs
    assert len({x.key for x in plan}) == len(plan)


@pytest.mark.full
def test_200_cases_pass_on_the_cpu_and_an_interrupted_run_resumes(offer, monkeypatch, tmp_path):
    record = certifier.Journal.record

    def interrupted(journal, *entry):
        record(journal, *entry)
        if len(journal.outcomes) == 3:
            raise KeyboardInterrupt

    arguments = "certify", "--cases", 200, "--jobs", 1, "--watts", 15, "--json"
    with monkeypatch.context() as patch:
        patch.setattr(certifier.Journal, "record", interrupted)
        assert tegula_command(*arguments).status == 130
    outcome = tegula_command(*arguments)
    certificate = json.loads(outcome.out)
    assert (outcome.status, certificate["failures"], certificate["complete"]) == (0, [], False)
    assert "resuming after 3 of" in outcome.err
    assert certificate["cases"] >= 200 and certificate["tier3_cases"] >= 40
    floors = {(x["operator"], x["type"]): x["floor"] for x in certificate["speeds"] if x["floor"]}
    assert floors == {("matmul", "i8"): 0.85, ("flash_attention", "f16"): 0.8}
    assert not list(tmp_path.rglob("*.journal"))


@pytest.mark.full
def test_the_example_installs_is_certified_and_is_then_chosen(offer, monkeypatch, tmp_path):
    copy, site = shutil.copytree(EXAMPLE, tmp_path / "source"), tmp_path / "site"
    offline = "--no-index", "--no-deps", "--no-build-isolation", "--quiet"
    subprocess.run([sys.executable, "-m", "pip", "install", *offline, "-t", site, copy], check=True)
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
    lookup._offered.cache_clear()
    outcome = tegula_command("certify", "--target", "blas", "--jobs", 1, "--json")
    assert outcome.status == 0 and json.loads(outcome.out)["cases"] >= FULL_RUN
    assert places(tegula.compile(layer()[0], target="auto")) == [("blas", 3)]


@pytest.mark.full
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_crash_on_a_cluster_is_a_failed_case(offer, monkeypatch):
    from distributed import LocalCluster

    crash = f"import os; c.shape == (13, 37) and os._exit(7); {PRODUCT}"
    monkeypatch.setenv("PYTHONPATH", str(offer("crashing", (PRODUCT, crash), ('"f32", "f64", ', "")).parent), prepend=os.pathsep)  # fmt: skip
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=1, processes=False, protocol="tcp", **options) as cluster:  # fmt: skip
        outcome = tegula_command("certify", "--target", "crashing", "--cases", 12, "--scheduler", cluster.scheduler_address)  # fmt: skip
    assert outcome.status == 1
    assert "parity of matmul in f16, it crashed, with status 7" in outcome.out
    assert [x for x, _ in places(tegula.compile(layer(np.float16)[0], target="crashing"))] == [
        "cpu"
    ]


def test_the_leaderboard_ranks_marks_and_keeps_names_as_text(tmp_path):
    fast = Speed("matmul", "i8", "<i>", 9e12, "<u>", 1e13, 0.85)
    certificates = [
        made_up("cpu", watts=20.0),
        dataclasses.replace(made_up("cpu", speeds=[fast], simulated=True, machine="<b>&", release="<s>"), target="<script>"),
        made_up("npu1", speeds=[dataclasses.replace(fast, operations_per_second=9.5e12)], complete=False),
    ]  # fmt: skip
    for number, certificate in enumerate(certificates):
        certificate.write(tmp_path / f"{number}.json")
    outcome = tegula_command("leaderboard", *sorted(tmp_path.glob("*.json")), "-o", tmp_path / "a.html", "--json")  # fmt: skip
    board, page = (
        json.loads(outcome.out)["boards"]["matmul in i8"],
        (tmp_path / "a.html").read_text(),
    )
    assert [x["target"] for x in board] == ["<script>", "cpu", "npu1"]
    assert [x["operations_per_second_per_watt"] for x in board] == [None, 2e10, None]
    assert "<b>&lt;script&gt;</b> <mark>simulated</mark>" in page
    assert not any(tag in page for tag in ("<script>", "<i>", "<u>", "<s>", "<b>&<"))
    assert "misses the floor of 85%" in page and "meets the floor of 85%" in page


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text[:40], "not JSON"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "from a later Tegula"),
        (lambda text: text.replace("800000000000.0", "0.0"), "positive figure"),
        (lambda text: text.replace('"cases"', '"other"'), "'cases' is missing"),
    ],
)
def test_a_damaged_certificate_is_refused(tmp_path, edit, message):
    (path := tmp_path / "a.json").write_text(edit(made_up("cpu").text().decode()))
    outcome = tegula_command("leaderboard", path, "-o", tmp_path / "a.html")
    assert outcome.status == 1 and message in outcome.err


@pytest.mark.full
def test_the_programs_that_are_compared_bit_for_bit_really_are_fused():
    target, draw = registry.target_named("cpu"), Draw(F32, np.random.default_rng(0))
    *_, last = (each.make(draw) for each in large_programs() if each.subject == BIT_FOR_BIT)
    fused, apart = (trials.built(target, [last], 1, *skip)[0] for skip in ([], ["fuse.chains"]))
    assert len(fused.report.launches) == 1 < len(apart.report.launches)
