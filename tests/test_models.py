"""Whole models against ONNX Runtime, by the script that checks all of them."""

import subprocess
import sys

import pytest
from harness import ROOT


@pytest.mark.full
def test_a_quantised_transformer_and_two_cnns_match(tmp_path):
    names = "minilm-quantised", "light-squeezenet", "light-shufflenet"
    command = sys.executable, ROOT / "benchmarks" / "models.py", *names, "--seconds", "0"
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout.count("| yes")) == (0, 3), done.stdout + done.stderr
