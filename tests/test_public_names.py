"""The tutorials and the loop primitives that are written as a user would write them."""

import ast
import importlib
import importlib.util
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from harness import ROOT

PUBLIC = re.compile(r"tegula(\.(kernel|backend|pytorch|passes(\.\w+)?|(passes\.)?dialects(\.\w+)?))?")  # fmt: skip
PRIMITIVES = "skewing", "distribution", "code_motion", "pipelining"
UNTYPED = "writing-a-pass"  # Its rules take untyped captures.
TUTORIALS = [page for page in sorted(ROOT.glob("docs/writing-*.md")) if page.stem != UNTYPED]


def with_absolute_imports(text, package):
    def absolute(match):
        return f"{match[1]}from {importlib.util.resolve_name(match[2], package)} import"

    return re.sub(r"(?m)^( *)from (\.[\w.]*) import", absolute, text)


def sources():
    """Each file by its path. A tutorial's later version of a file gets a folder of its own."""
    for name in PRIMITIVES:
        text = (ROOT / "passes" / "loop" / f"{name}.py").read_text()
        yield Path("primitives", f"{name}.py"), with_absolute_imports(text, "tegula.passes.loop")
    for page in TUTORIALS:
        blocks = re.findall(r"(?ms)^```python(?: title=(\S+))?\n(.*?)^```", page.read_text())
        folder, taken = Path(page.stem), set()
        for number, (title, text) in reversed(list(enumerate(blocks))):
            file = title or f"listing{number}.py"
            if file.endswith(".py"):
                yield folder / (f"draft{number}" if file in taken else "") / file, text
                taken.add(file)


def is_offered(module, name=None):
    """A package other than `tegula` itself may be the name that is imported."""
    if not PUBLIC.fullmatch(module):
        return False
    found = importlib.import_module(module)
    if module.count(".") > 1 and not hasattr(found, "__path__"):
        return False
    names = getattr(found, "__all__", ())
    if name is None or name in names:
        return bool(names)
    is_module = hasattr(found, "__path__") and importlib.util.find_spec(f"{module}.{name}")
    return bool(is_module) and is_offered(f"{module}.{name}")


def private_imports(text, own_modules=()):
    imports = []
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            imports += [(alias.name, None) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            imports += [(node.module, alias.name) for alias in node.names]
    others = {"xdsl", "numpy", *sys.stdlib_module_names, *own_modules}
    return [x for x in imports if x[0].partition(".")[0] not in others and not is_offered(*x)]


def test_only_public_names_are_imported():
    files = dict(sources())
    assert Path("writing-a-loop-pass/interchange.py") in files
    for path, text in files.items():
        assert private_imports(text, [each.stem for each in files]) == [], path
    for line in (
        "from tegula.passes.loop.editing import refusal",
        "from tegula.passes.loop import editing",
        "from tegula.dialects.tile import Tile",
        "from tegula.passes.plugins import register",
        "import tegula.support.errors",
    ):
        assert private_imports(line), line


@pytest.mark.full
def test_they_pass_basedpyright_outside_the_checkout(tmp_path):
    files = dict(sources()) | {Path("wrong.py"): "from tegula.dialects.tile import ForOp\nForOp(1, 2)\n"}  # fmt: skip
    for path, text in files.items():
        (file := tmp_path / "user" / path).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    (tmp_path / "installed").mkdir()
    (tmp_path / "installed" / "tegula").symlink_to(ROOT)
    settings = {"typeCheckingMode": "strict", "extraPaths": ["../installed"]}
    (tmp_path / "user" / "pyrightconfig.json").write_text(json.dumps(settings))
    command = [sys.executable, "-m", "basedpyright", "--outputjson", "--pythonpath", sys.executable]
    done = subprocess.run(command, cwd=tmp_path / "user", capture_output=True, text=True)
    report = json.loads(done.stdout)
    assert report["summary"]["filesAnalyzed"] == len(files)
    found = [(Path(x["file"]).name, x["message"]) for x in report["generalDiagnostics"]]
    assert [name for name, _ in found] == ["wrong.py"], found
