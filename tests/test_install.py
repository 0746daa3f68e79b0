"""Each way of installing runs the example from outside the checkout, and the lower bounds hold."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
import venv

import pytest
from harness import ROOT

pytestmark = pytest.mark.full


def call(*command, cwd):
    unwanted = "PYTHONPATH", "PYTHONDONTWRITEBYTECODE"
    environment = {name: value for name, value in os.environ.items() if name not in unwanted}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(*requirements, folder):
    """Into a new environment, whose scripts it gives. Only what is imported gets bytecode."""
    venv.create(folder / "venv")
    scripts = folder / "venv" / "bin"
    pip = sys.executable, "-m", "pip", "--python", scripts / "python"
    call(*pip, "install", "--no-compile", *requirements, cwd=folder)
    return scripts


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A repository with the working tree's files, committed or not."""
    copy = tmp_path_factory.mktemp("repository")
    for name in call("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "All"]):
        call("git", *command, cwd=copy)
    return copy


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_installed_copy_runs_the_example(way, repository, tmp_path):
    requirement = f"git+{repository.as_uri()}"
    if way == "wheel":
        call(sys.executable, "-m", "pip", "wheel", "--no-deps", repository, cwd=tmp_path)
        (requirement,) = tmp_path.glob("tegula-*.whl")
    scripts = install(requirement, folder=tmp_path)
    shutil.copy(ROOT / "examples" / "transformer_block.py", tmp_path)

    output = call(scripts / "python", "transformer_block.py", "--save", "block.onnx", cwd=tmp_path)
    assert "Check passed" in output
    assert "npu2 mac.bf16" in output
    arguments = "block.onnx", "--dim", "tokens=8"
    assert "matches" in call(scripts / "tegula", "run", *arguments, "--check", cwd=tmp_path)
    assert "ccuo.softmax" in call(scripts / "tegula-opt", *arguments, cwd=tmp_path)


AT_LOWEST_VERSIONS = [
    *["dialects/test_narrow_types.py", "driver/test_model.py", "driver/test_sources.py"],
    *["driver/test_weights.py", "lowering/test_from_onnx.py", "lowering/test_onnx_quantized.py"],
    "driver/test_files.py::test_the_commands",
]


def test_a_sample_passes_at_the_lowest_versions(repository, tmp_path):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    requirements = [*project["dependencies"], *project["optional-dependencies"]["hub"]]
    pins = [re.sub("[>~]=", "==", each) for each in requirements]
    assert all("==" in pin for pin in pins)
    tools = "pytest", "hypothesis", "onnxruntime", "cryptography"
    scripts = install(repository, *pins, *tools, folder=tmp_path)
    files = [f"tests/{name}" for name in AT_LOWEST_VERSIONS]
    call(scripts / "pytest", "--quiet", "-m", "not full", *files, cwd=repository)
