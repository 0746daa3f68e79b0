"""No command writes over what it reads."""

import os
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from harness import key_pair, model_of, tegula_command, tegula_opt

from tegula.tools import overwriting


def command(line):
    tool, *words = line.split()
    return tegula_opt(*words) if tool == "opt" else tegula_command(tool, *words)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(path := tmp_path_factory.mktemp("models"))
        model = model_of("(float[2, 8] x) => (float[2, 8] y) { y = MatMul(x, w) }")
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(8, dtype="f4"), "w"))
        onnx.save(model, "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
        assert command("opt m.onnx -o m.mlir").status == 0
        assert command("compile m.onnx --target reference -o m.tgm").status == 0
        np.save("x.npy", np.ones((2, 8), "f4"))
        key_pair(path, "key")
        Path("mine.py").write_text("")
        Path("sub").mkdir()
        os.link("m.onnx", "hard.npy")
        for link in ("soft.tgm", "soft.png"):
            os.symlink("m.onnx", link)
        os.symlink(next(Path("tegula-weights").iterdir()), "weight.safetensors")
    return path


@pytest.mark.parametrize(
    "line",
    [
        "run m.onnx -o sub/../m.onnx",
        "run m.onnx -o hard.npy",
        "run m.onnx -o m.data",
        "run m.onnx --trace m.data",
        "run m.tgm -o m.tgm",
        "run m.mlir -o m.mlir",
        "run m.mlir -o weight.safetensors",
        "run m.mlir --input x=x.npy --trace x.npy",
        "run m.mlir --load mine.py -o mine.py",
        "compile m.onnx -o soft.tgm",
        "opt m.onnx -o m.onnx",
        "opt m.onnx -o m.data",
        "opt m.mlir --emit dot -o m.mlir",
        "reduce m.onnx -p cpu -o m.onnx",
        "sim m.mlir --report m.mlir",
        "tune m.onnx --plot soft.png",
        "certify --sign key -o key",
        "leaderboard x.npy -o x.npy",
    ],
)
def test_a_file_that_is_read_is_not_written(folder, monkeypatch, line):
    monkeypatch.chdir(folder)
    before, result = contents(), command(line)
    assert (result.status, result.out) == (1, "")
    assert "would write over" in result.err
    assert contents() == before


def test_two_outputs_need_two_files(folder, monkeypatch):
    monkeypatch.chdir(folder)
    assert "name the same file" in command("run m.mlir -o y.npy --trace ./y.npy").err


def test_like_may_replace_like(folder, monkeypatch):
    monkeypatch.chdir(folder)
    assert command("opt m.mlir -p cse -o m.mlir").status == 0
    assert command("run m.mlir --target reference --input x=x.npy -o x.npy").status == 0


def test_every_option_that_names_a_file_is_known():
    commands = re.search(r"\{(.*?)\}", tegula_command("--help").out)[1].split(",")
    helps = [tegula_opt("--help").out, *(tegula_command(name, "--help").out for name in commands)]
    flags = re.findall(r"\[--([\w-]+) (?:NAME=)?(?:FILE|PEM)", "".join(helps))
    known = {*overwriting.WRITTEN, *overwriting.ARRAYS, *overwriting.OTHERS_READ}
    assert len(set(flags)) > 10
    assert {flag.replace("-", "_") for flag in flags} <= known
