"""Xenova/all-MiniLM-L6-v2 against ONNX Runtime."""

import re
import shutil

import numpy as np
import onnxruntime
import pytest
from harness import ROOT, passes_of, tegula_command, tegula_opt

import tegula

pytestmark = pytest.mark.full


def sentences(lengths, padded_to):
    ids = np.random.default_rng(1).integers(0, 30522, (len(lengths), padded_to))
    mask = (np.arange(padded_to) < np.array(lengths)[:, None]).astype(np.int64)
    return {"input_ids": ids * mask, "attention_mask": mask, "token_type_ids": ids % 2 * mask}


def both(path, target, inputs, **options):
    batch, length = inputs["input_ids"].shape
    model = tegula.compile(
        path, target=target, dims={"batch_size": batch, "sequence_length": length}, **options
    )
    (expected,) = onnxruntime.InferenceSession(path).run(None, inputs)
    return model, model.run(inputs)["last_hidden_state"], expected


@pytest.mark.parametrize("target", ["reference", "cpu"])
@pytest.mark.parametrize(("lengths", "padded_to"), [([101], 128), ([37, 5, 20], 37), ([1], 1)])
def test_f32_targets_match(minilm, target, lengths, padded_to):
    model, actual, expected = both(minilm, target, sentences(lengths, padded_to))
    assert np.abs(actual - expected).max() < 1e-4
    assert {launch.device for launch in model.report.launches} == {target}
    assert target == "reference" or len(model.report.launches) <= 45
    assert target == "reference" or min(launch.tier for launch in model.report.launches) == 2


@pytest.mark.parametrize(
    ("target", "precision", "is_forced", "instruction", "least_cosine"),
    [
        ("npu1", "auto", False, "mac.bf16", 0.999),
        ("npu2", "auto", True, "mac.bf16", 0.999),
        ("npu2", "bfp16", False, "mac.bf16.bfp16", 0.997),
    ],
)
def test_an_npu_runs_all_layers_in_one_dispatch(
    minilm, target, precision, is_forced, instruction, least_cosine
):
    inputs, dims = sentences([101], 128), {"batch_size": 1, "sequence_length": 128}
    model = tegula.compile(
        minilm, target=target, dims=dims, precision=precision, force_npu=is_forced
    )
    profile = model.profile(inputs, strict=True)
    (expected,) = onnxruntime.InferenceSession(minilm).run(None, inputs)
    actual, expected = profile.outputs["last_hidden_state"][0, :101], expected[0, :101]
    lengths = np.linalg.norm(actual, axis=1) * np.linalg.norm(expected, axis=1)
    assert ((actual * expected).sum(axis=1) / lengths).min() >= least_cosine
    computing = [launch for launch in model.report.launches if launch.operators]
    first = next(n for n, launch in enumerate(computing) if launch.instructions)
    layers = computing[first : None if target == "npu2" else -1]  # npu1 is slower at the last norm.
    assert profile.dispatches == 1 and {launch.device for launch in layers} == {target}
    used = {name for launch in computing for name in launch.instructions}
    assert {name for name in used if name.startswith("mac.")} == {instruction}


@pytest.mark.parametrize("target", ["cpu", "npu2"])
def test_resuming_after_any_pass_gives_the_same_ir(minilm, target, tmp_path):
    dims = "--dim", "batch_size=1", "--dim", "sequence_length=32"
    direct, stage = tmp_path / "direct.mlir", tmp_path / "stage.mlir"
    assert tegula_opt(minilm, *dims, "-p", target, "-o", direct).status == 0
    assert tegula_opt(minilm, *dims, "-o", stage).status == 0
    steps = passes_of(target)
    if target != "cpu":  # The steps for the host's kernels leave a design alone.
        host = steps.index("check-programs")
        steps[host:] = [",".join(steps[host:])]
    for step in steps:  # Each resumes from the text that the one before has written.
        assert tegula_opt(stage, "-p", step, "-o", stage).status == 0, step
    assert stage.read_text() == direct.read_text()
    assert ("aie.device" in direct.read_text()) == (target == "npu2")


def test_the_example_pass_takes_part_in_a_checked_run(minilm, tmp_path):
    example = shutil.copy(ROOT / "examples" / "own_pass" / "reciprocal.py", tmp_path)
    dims = "--dim", "batch_size=1", "--dim", "sequence_length=16"
    result = tegula_command(
        "run", minilm, *dims, "--load", example, "--check-each", "--check", "--statistics"
    )
    assert result.status == 0, result.err
    assert re.search(r"multiply_by_reciprocal +12 ", result.err)


def test_checking_each_pass_raises_no_false_alarm_on_the_npu(minilm):
    dims = {"batch_size": 1, "sequence_length": 32}
    assert tegula.compile(minilm, target="npu2", dims=dims, check_each=True).report.target == "npu2"
