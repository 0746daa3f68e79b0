"""Each run says which parts of its time measurements back, and the error to expect."""

import json
from dataclasses import replace

import pytest
from bottlenecks import Broadcast
from harness import tegula_command

from tegula.driver.npu.backing import Backing
from tegula.support.devices.npu import npu_named
from tegula.tools.reports.backing import backing_rows

NPU = npu_named("npu2")
GEMM = "gemm", 64, 512, 64, "--target", "npu1", "--tile", "16,64,16", "--timing-only", "--json"


def test_the_expected_error_is_of_the_backed_time_alone():
    npu = replace(NPU, errors={"compute": 0.04, "dram": 0.1})
    backing = Backing.of(
        npu, {"compute": 0.5, "dram": 0.3, "startup": 0.2}, {"compute": 0.2}, ["a guess"]
    )
    assert backing.backed == pytest.approx({"compute": 0.3, "dram": 0.3})
    assert backing.unbacked == {"compute": 0.2, "startup": 0.2}
    assert [line for _, line in backing_rows(backing, "")] == [
        "about 7% for 60% of the time (by part: compute 4%, DRAM 10%)",
        "unknown for 40% of the time (compute, channel start-up)",
        "no measurement backs the cycles of a guess",
    ]


def test_a_stand_ins_cycles_have_no_known_error(tmp_path):
    result = Broadcast((20_000,)).run(tmp_path)
    assert result.backing.unbacked["compute"] == pytest.approx(result.blame.parts["compute"])
    assert result.backing.share < 0.3 and "the stand-in for @work0" in result.backing.assumed


def test_nothing_backs_a_time_with_jitter(tmp_path):
    backing = Broadcast().run(tmp_path, jitter=1).backing
    assert backing.expected_error is None and sum(backing.unbacked.values()) == pytest.approx(1)


@pytest.mark.full
def test_a_measured_kernel_is_backed_and_a_known_dispatch_narrows_the_error():
    usual, own = (json.loads(tegula_command(*GEMM, *x).out)["backing"] for x in ([], ["--dispatch-us", 119]))  # fmt: skip
    assert usual["assumed"] == [] and "compute" in usual["backed"] and own["changed"] == []
    assert usual["errors"]["dispatch"] == npu_named("npu1").errors["dispatch"]
    assert own["expected_error"] < usual["expected_error"]


def test_changes_to_the_device_are_named(tmp_path):
    design = Broadcast(timing={"dram_bytes_per_second": 1e9})
    told = tegula_command("sim", *design.options(tmp_path)).out
    assert "the errors are those without your changes to timing.dram_bytes_per_second\n" in told


@pytest.mark.full
def test_a_model_on_the_array_has_its_error_too(tmp_path):
    (file := tmp_path / "product.mlir").write_text("""
    func.func @main(%a: tensor<64x64xi8>, %b: tensor<64x64xi8>) -> tensor<64x64xi32> {
      %c = ccuo.matmul %a, %b : (tensor<64x64xi8>, tensor<64x64xi8>) -> tensor<64x64xi32>
      return %c : tensor<64x64xi32>
    }""")
    (device := tmp_path / "device.toml").write_text("timing.dram_bytes_per_second = 1e9")
    run = "run", file, "--target", "npu2", "--force-npu", "--device", device
    outcome = tegula_command(*run, "--json")
    assert outcome.status == 0, outcome.err
    backing = json.loads(outcome.out)["backing"]
    assert backing["backed_share"] + sum(backing["unbacked"].values()) == pytest.approx(1)
    assert backing["errors"]["dispatch"] == NPU.errors["dispatch"]
    assert backing["changed"] == ["timing.dram_bytes_per_second"]
    assert f"about {backing['expected_error']:.0%}" in tegula_command(*run).out
