"""A seeded sample of `tegula certify --target gpu`. `make certify-gpu` is the full run."""

import json

import pytest
from harness import tegula_command

import tegula
from tegula.backends.gpu.opencl import chosen_device
from tegula.driver.registry import target_named
from tegula.tools.certification import certifier, speeds
from tegula.tools.certification.suites import PARITY, plain
from tegula.tools.certification.trials import Trial


def test_the_gpu_is_held_to_all_that_the_cpu_is():
    ours, theirs = (certifier.planned(target_named(name), None, 0) for name in ("gpu", "cpu"))
    assert [x.key for x in ours] == [x.key for x in theirs]


def test_a_description_cannot_be_certified():
    outcome = tegula_command("certify", "--target", "gpu", "--device", "sm_80")
    assert outcome.status == 1 and "only a description" in outcome.err


@pytest.mark.full
def test_a_sample_passes_on_the_device(offer, monkeypatch):
    monkeypatch.setattr(certifier, "measurements", lambda *_: [])
    outcome = tegula_command("certify", "--target", "gpu", "--cases", 150, "--jobs", 1, "--json")
    certificate = json.loads(outcome.out)
    assert (outcome.status, certificate["failures"]) == (0, [])
    assert certificate["device"] == chosen_device().listed.identity
    assert certificate["host_cases"] == 0 and certificate["device_cases"] >= 120
    assert tegula.pipeline("auto").passes[0].target == "cpu"


@pytest.mark.full
def test_what_the_host_takes_over_does_not_count_for_the_device():
    narrow, wide = (Trial("gpu", PARITY, "add", x, 1, 0, "generic")().tally for x in ("f32", "f64"))
    assert (narrow.host_cases, wide.device_cases) == (0, 0)
    assert 0 < narrow.device_cases == wide.host_cases < wide.cases  # An empty sum has no kernel.


@pytest.mark.full
def test_a_speed_is_set_against_the_devices_own_peak(monkeypatch):
    monkeypatch.setitem(speeds._PROGRAMS, "matmul", plain("matmul", (64, 64), (64, 64)))
    assert "on the whole device" in speeds.Measurement("gpu", "matmul", "f32")().peak
