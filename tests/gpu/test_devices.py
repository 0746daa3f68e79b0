"""Finding, listing and choosing devices, on platforms that are made up."""

import dataclasses
import json
import subprocess
import sys
from types import SimpleNamespace

import fake_opencl
import pytest
from back_ends import keep, layer, made_up, places
from fake_opencl import A10, IRIS, LLVMPIPE, OCLGRIND, POCL
from harness import parse, tegula_command, tegula_opt

import tegula
from tegula.backends.gpu import devices
from tegula.dialects.program.module import target_gpu
from tegula.driver import registry
from tegula.passes import register
from tegula.passes.targets.certificate import Failure
from tegula.passes.targets.standing import uncertified
from tegula.support.devices.gpu import NAMED_GPUS

machine = fake_opencl.machine
FAILED = [Failure("stress", "conv", "f32", "it is wrong", ["matmul"])]


def described(options=""):
    return target_gpu(tegula.apply(parse(""), f"set-target{{target=gpu {options}}}"))


def certify(part, **changes):
    (device,) = (x for x in tegula.devices("gpu") if part in x.name)
    keep(made_up("gpu", device=device.identity, device_kind=device.kind, **changes))


def auto():
    return tegula.pipeline("auto").passes[0].target


def test_the_best_real_gpu_is_first_and_a_driver_without_hardware_hides_nothing(machine):
    broken = fake_opencl.device("no compiler", "Other", compiler_available=False)
    machine(OCLGRIND, POCL, None, LLVMPIPE, IRIS, broken, A10)
    found = [(x.number, x.name, x.kind, x.is_default) for x in tegula.devices("gpu")]
    order = zip((A10, IRIS, POCL, LLVMPIPE, OCLGRIND), ("gpu", "gpu", "cpu", "cpu", "simulator"), strict=True)  # fmt: skip
    assert found == [(n, x.name, kind, n == 0) for n, (x, kind) in enumerate(order)]


def test_a_description_has_the_limits_and_features_of_its_device(machine):
    machine(A10, IRIS)
    assert described() == dataclasses.replace(NAMED_GPUS["sm_86"], name=A10.name)
    assert described().offers("sm_80") and not described().offers("sm_89")
    assert dataclasses.astuple(described("device=1")) == (IRIS.name, 96, 256, 32, 32768, "")


@pytest.mark.parametrize(("choice", "expected"), [(2, IRIS), ("iris", IRIS), ("PoCL", POCL), ("cuda", A10), ("A10", A10)])  # fmt: skip
def test_a_device_is_chosen_by_option_or_by_variable(machine, monkeypatch, choice, expected):
    machine(A10, IRIS, POCL, A10)
    monkeypatch.setenv("TEGULA_GPU_DEVICE", "sm_80")
    assert described(f'device="{choice}"').name == expected.name and described().name == "sm_80"
    monkeypatch.setenv("TEGULA_GPU_DEVICE", str(choice))
    assert described().name == expected.name
    assert [x.name for x in tegula.devices("gpu") if x.is_default] == [expected.name]


@pytest.mark.parametrize(
    ("target", "choice", "message"),
    [
        ("gpu", 2, r"(?s)no device '2'.*0: NVIDIA A10 \(NVIDIA CUDA 1.0\).*generic, sm_30"),
        ("gpu", -1, "no device '-1'"),
        ("gpu", "radeon", "no device 'radeon'"),
        ("gpu", "i", "names several devices"),
        ("cpu", 0, "'cpu' has no choice of devices"),
        ("auto", 0, "name the target"),
    ],
)
def test_a_wrong_choice_is_refused(machine, target, choice, message):
    machine(A10, IRIS)
    with pytest.raises(tegula.TegulaError, match=message):
        tegula.compile(layer()[0], target=target, device=choice)


def test_a_wrong_choice_by_the_variable_names_it(machine, monkeypatch):
    machine(A10)
    monkeypatch.setenv("TEGULA_GPU_DEVICE", "radeon")
    with pytest.raises(tegula.TegulaError, match="TEGULA_GPU_DEVICE is set to 'radeon'"):
        described()


def test_a_module_keeps_its_description_until_another_is_asked_for(machine, tmp_path):
    machine()
    (path := tmp_path / "a.mlir").write_text("")
    path.write_text(tegula_opt(path, "--target", "gpu", "--device", "sm_90").out)
    assert 'name = "sm_90"' in tegula_opt(path, "--target", "gpu").out
    assert 'name = "generic"' in tegula_opt(path, "--device", "generic").out


@pytest.mark.parametrize(
    ("found", "hidden", "library", "message"),
    [
        ([A10], "pyopencl", False, "pip install 'tegula[gpu]'"),
        ([], None, False, "pocl-opencl-icd"),
        ([None], None, False, "no device in its drivers (Empty)"),
        ([], None, True, "installed but not registered"),
    ],
)
def test_what_is_missing_is_named(machine, monkeypatch, tmp_path, found, hidden, library, message):
    def load(name):
        if not library:
            raise OSError(name)

    machine(*found)
    monkeypatch.setattr(devices, "ctypes", SimpleNamespace(CDLL=load))
    monkeypatch.setattr(devices, "_VENDORS", tmp_path)
    if hidden:
        monkeypatch.setitem(sys.modules, hidden, None)
    (path := tmp_path / "a.mlir").write_text(str(layer()[0]))
    for command in ("run", path), ("certify",), ("devices",):
        outcome = tegula_command(*command, "--target", "gpu")
        assert outcome.status == 1 and outcome.err.count("error:") == 1
        assert message in outcome.err and "--device generic" in outcome.err
    assert (outcome := tegula_command("devices")).status == 0 and message in outcome.out


def test_an_unregistered_driver_is_pointed_out_where_a_cpu_would_be_taken(machine, monkeypatch, tmp_path, caplog):  # fmt: skip
    monkeypatch.setattr(devices, "ctypes", SimpleNamespace(CDLL=lambda name: None))
    monkeypatch.setattr(devices, "_VENDORS", tmp_path)
    monkeypatch.delenv("OCL_ICD_VENDORS", raising=False)
    for found in [POCL, A10], [POCL]:
        machine(*found)
        described()
    assert ["nvidia.icd" in record.getMessage() for record in caplog.records] == [True]


def test_the_command_lists_every_back_end_with_its_standing(machine, offer):
    machine(A10, IRIS, POCL)
    offer("blas")
    offer("broken", ("import numpy as np", "import a_missing_driver"))
    certify("A10")
    certify("Iris", failures=FAILED)
    facts = json.loads(tegula_command("devices", "--json").out)
    assert [x["target"] for x in facts["devices"]] == ["cpu", *["gpu"] * 3, "npu1", "npu2", "blas"]
    standings = [x["certified"] for x in facts["devices"] if x["target"] in ("gpu", "blas")]
    assert standings == ["here", "failed", "elsewhere", "no"]
    assert (list(facts["absent"]), facts["auto"]) == (["broken"], "gpu")
    text = tegula_command("devices").out
    assert "NVIDIA A10 (NVIDIA CUDA 1.0): gpu, the default, certified on this machine" in text
    assert "memory 1024.0 MB, compute units 72, threads 1024, local 48.0 KB" in text


@pytest.mark.parametrize(
    ("found", "part", "changes", "expected"),
    [
        ([A10, POCL], "A10", {}, "gpu"),
        ([A10], "A10", {"complete": False}, "cpu"),
        ([A10], "A10", {"failures": FAILED}, "cpu"),
        ([A10], "A10", {"source_hash": "sha256:0"}, "cpu"),
        ([A10, IRIS], "Iris", {}, "cpu"),
        ([POCL], "znver4", {}, "cpu"),
        ([LLVMPIPE], "llvmpipe", {}, "cpu"),
        ([OCLGRIND], "Oclgrind", {}, "cpu"),
    ],
)
def test_auto_takes_only_a_real_gpu_that_has_passed_here(machine, offer, monkeypatch, found, part, changes, expected):  # fmt: skip
    machine(*found)
    monkeypatch.setenv("TEGULA_UNCERTIFIED", "1")
    assert auto() == "cpu"
    certify(part, **changes)
    assert auto() == expected


def test_auto_leaves_a_gpu_whose_driver_has_changed_or_gone(machine, offer):
    machine(A10)
    certify("A10")
    for found in [SimpleNamespace(**vars(A10) | {"driver_version": "2.0"})], []:
        machine(*found)
        assert auto() == "cpu"


@pytest.mark.full
def test_auto_loads_no_driver_without_the_certificate_of_a_gpu(offer, tmp_path):
    keep(made_up("gpu", device="a CPU (PoCL)", device_kind="cpu"))
    script = "import sys, tegula; tegula.pipeline('auto'); print([x for x in sys.modules if 'opencl' in x])"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path).strip() == b"[]"


def test_a_failure_counts_only_for_its_own_device(machine, offer):
    machine(A10, IRIS)
    certify("A10")
    certify("Iris", failures=FAILED)
    target = registry.target_named("gpu")
    assert uncertified(target) is None and uncertified(target, "iris").operators == "matmul"


def test_a_users_pass_called_gpu_keeps_its_name(tmp_path):
    ran = []
    register(lambda module: ran.append(module), name="gpu")
    (path := tmp_path / "a.mlir").write_text("")
    assert [tegula_opt(path, *how).status for how in (["-p", "gpu"], ["--gpu"])] == [0, 0]
    assert len(ran) == 2
    assert tegula.pipeline("tegula-gpu{device=generic}").passes[0].target == "gpu"
    assert "\ntegula-gpu " in tegula_opt("--list-passes").out


def test_an_installed_back_end_called_gpu_keeps_its_name(offer, monkeypatch, tmp_path):
    offer("gpu")
    monkeypatch.setenv("TEGULA_UNCERTIFIED", "1")
    tegula.compile(layer()[0], target="gpu").save(tmp_path / "m.tgm")
    theirs = tegula.load(tmp_path / "m.tgm")
    assert [(x.device, x.operators) for x in theirs.report.launches] == [("gpu", ("matmul",)), ("cpu", ("neg",))]  # fmt: skip
    ours = tegula.compile(layer()[0], target="tegula-gpu", device="generic")
    assert [device for device, _ in places(ours)] == ["gpu"] and ours.report.target == "tegula-gpu"
