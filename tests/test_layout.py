import ast
import re
import subprocess
import sys
import tomllib
from fnmatch import fnmatch

import pytest
from harness import ROOT

import tegula
import tegula.kernel
import tegula.passes
from tegula.dialects.ccuo import ops

FOLDERS = ["support", "dialects", "passes", "lowering", "backends", "driver", "tools"]
SETUP = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]


def files(folder):
    paths = (ROOT / folder).rglob("*")
    return [path for path in paths if path.is_file() and "__pycache__" not in path.parts]


def package_of(path):
    return ".".join(["tegula", *path.parent.relative_to(ROOT).parts])


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_folder_imports_only_from_those_above_it(folder):
    allowed = FOLDERS[: FOLDERS.index(folder) + 1]
    for path in (path for path in files(folder) if path.suffix == ".py"):
        package = path.parent.relative_to(ROOT).parts
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level:
                target = [
                    *package[: len(package) - node.level + 1],
                    *(node.module or node.names[0].name).split("."),
                ]
                assert target[0] in allowed, f"{path}:{node.lineno}"
            elif isinstance(node, ast.ImportFrom):
                assert not node.module.startswith("tegula"), f"{path}:{node.lineno} is not relative"


def test_every_package_and_data_file_is_installed():
    paths = [path for folder in FOLDERS for path in files(folder)]
    assert sorted({"tegula", *map(package_of, paths)}) == sorted(SETUP["packages"])
    for path in (path for path in paths if path.suffix != ".py"):
        patterns = SETUP["package-data"].get(package_of(path), [])
        assert any(fnmatch(path.name, pattern) for pattern in patterns), path


def test_every_public_name_resolves_and_is_documented():
    manual = (ROOT / "docs" / "passes.md").read_text()
    for name in tegula.passes.__all__:
        assert getattr(tegula.passes, name) is not None
        assert re.search(rf"`@?{name}\b", manual), name
    pages = ("kernels.md", "schedules.md", "tuning.md", "cpu.md")
    manual = "".join((ROOT / "docs" / page).read_text() for page in pages)
    methods = [name for name in dir(tegula.kernel.Kernel) if not name.startswith("_")]
    for name in (*(f"kernel.{name}" for name in tegula.kernel.__all__), *methods):
        assert re.search(rf"[`.@]{name}\b", manual), name
    manual = (ROOT / "docs" / "python.md").read_text()
    for name in tegula.__all__:
        assert getattr(tegula, name).__doc__
        assert f"tegula.{name}" in manual


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("tegula", ["numpy", "xdsl"]),
        ("tegula.backends.runtime.model, tegula.backends.runtime.plan", ["xdsl", "onnx"]),
        ("tegula.tools.opt", ["onnx", "ml_dtypes", "llvmlite", "rich"]),
    ],
)
def test_heavy_packages_are_imported_only_when_used(module, unwanted, tmp_path):
    script = f"import sys, {module}; print([n for n in {unwanted} if n in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path).strip() == b"[]"


def test_naming_an_operator_loads_few_families(tmp_path):
    assert set(ops.all_operators()) == set(ops._families())
    script = """import sys
from tegula.dialects.ccuo.ops import op_named
assert op_named("matmul") and op_named("softmax")
print(sum(".ccuo.operators." in name for name in sys.modules))"""
    assert int(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)) <= 12
