"""The IR is the whole truth: every stage prints, parses back and runs."""

import gc
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from harness import assert_round_trips, graph_module, passes_of, run, tegula_opt, transformer_block

import tegula
from tegula.driver.checking.comparison import compare
from tegula.driver.text import write_text
from tegula.support.ir.rewriting import are_equivalent
from tegula.support.tensors.elements import BF16

X = np.random.default_rng(0).standard_normal((5, 256), np.float32)


@pytest.fixture(scope="module")
def block(tmp_path_factory):
    path = tmp_path_factory.mktemp("block") / "block.onnx"
    onnx.save(transformer_block(), path)
    return path


@pytest.mark.full
@pytest.mark.parametrize("target", ["cpu", "force-npu,npu1"])
def test_going_through_text_after_every_pass_gives_the_same_ir(block, target, tmp_path):
    direct, stage = tmp_path / "direct.mlir", tmp_path / "stage.mlir"
    assert tegula_opt(block, "--dim", "tokens=5", "-p", target, "-o", direct).status == 0
    assert tegula_opt(block, "--dim", "tokens=5", "-o", stage).status == 0
    steps = passes_of(target)
    if target != "cpu":  # The steps for the host's kernels leave a design alone.
        host = steps.index("check-programs")
        steps[host:] = [",".join(steps[host:])]
    for step in steps:
        assert tegula_opt(stage, "-p", step, "-o", stage).status == 0
    assert stage.read_text() == direct.read_text()
    assert tegula_opt(stage, "-p", target, "-o", stage).status == 0
    assert stage.read_text() == direct.read_text()
    assert_round_trips(tegula.read(stage))


@pytest.mark.full
def test_every_host_stage_runs_on_the_reference(block):
    module = tegula.read(block, dims={"tokens": 5})
    (expected,) = run(tegula.compile(module, target="reference"), X)
    for step in passes_of("cpu"):
        before = module.clone()
        tegula.apply(module, step)
        if not are_equivalent(module, before):
            (actual,) = run(tegula.compile(module, target="reference"), X)
            assert compare(actual, expected).problem is None


@pytest.mark.full
def test_a_compile_goes_on_from_an_npu_design_with_fifos(block):
    module = tegula.read(block, dims={"tokens": 5})
    (expected,) = run(tegula.compile(module, target="reference"), X)
    tegula.apply(module, tegula.pipeline("force-npu,npu1").stop(after="tile-to-aie"))
    model = tegula.compile(module)
    assert "npu1" in {launch.device for launch in model.report.launches}
    first, second = run(model, X), run(model, X)
    assert compare(*first, expected, BF16).problem is None
    assert np.array_equal(first, second)


@pytest.mark.full
def test_weights_follow_the_ir_through_a_pipe(block, tmp_path):
    command = Path(sys.executable).with_name("tegula-opt")
    first = subprocess.check_output([command, block, "--dim", "tokens=5", "-p", "decompose"])
    assert len(first) < 20_000
    second = subprocess.check_output([command, "-p", "cpu"], input=first, cwd=tmp_path)
    assert second.decode() == tegula_opt(block, "--dim", "tokens=5", "-p", "cpu").out


def saved_with_a_weight(path, seed):
    weight = np.random.default_rng(seed).standard_normal(100, np.float32)
    path.write_text(write_text(graph_module(lambda x: x + x.graph.constant(weight), weight), path))
    gc.collect()  # So that the weight can come only from its file.
    return weight


def test_a_file_moves_together_with_its_weights(tmp_path):
    (tmp_path / "old").mkdir()
    weight = saved_with_a_weight(tmp_path / "old" / "m.mlir", 1)
    (tmp_path / "old").rename(tmp_path / "new")
    assert np.array_equal(run(tegula.compile(tmp_path / "new" / "m.mlir"), weight)[0], 2 * weight)


def test_a_damaged_weight_is_refused(tmp_path):
    saved_with_a_weight(tmp_path / "m.mlir", 2)
    (file,) = (tmp_path / "tegula-weights").iterdir()
    file.write_bytes(file.read_bytes()[:-1] + b"!")
    with pytest.raises(tegula.TegulaError, match="its bytes do not match its name"):
        tegula.compile(tmp_path / "m.mlir")
