import ast
import collections
import functools
import graphlib
import re
import subprocess
import sys
import tomllib
from fnmatch import fnmatch
from importlib.util import resolve_name

import pytest
from harness import ROOT

import tegula
import tegula.kernel
import tegula.passes
from tegula.dialects.ccuo import operators, ops
from tegula.driver import registry

FOLDERS = ["support", "dialects", "passes", "lowering", "backends", "driver", "tools"]
SETUP = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]


def files(folder):
    paths = (ROOT / folder).rglob("*")
    return [path for path in paths if path.is_file() and "__pycache__" not in path.parts]


def package_of(path):
    return ".".join(["tegula", *path.parent.relative_to(ROOT).parts])


@functools.cache
def trees():
    paths = [*ROOT.glob("*.py"), *(x for folder in FOLDERS for x in files(folder))]
    return {path: ast.parse(path.read_text()) for path in paths if path.suffix == ".py"}


@functools.cache
def nodes_of(path):
    return list(ast.walk(trees()[path]))


def module_at(path):
    """The file of the module or package with this path, less its suffix."""
    return next((x for x in (path.with_suffix(".py"), path / "__init__.py") if x in trees()), None)


def imported_by(path):
    """The files of Tegula's that it imports anywhere: in functions and for types too."""
    found = set()
    for node in nodes_of(path):
        if isinstance(node, ast.Import):
            assert not any(x.name.startswith("tegula") for x in node.names), f"{path}:{node.lineno}"
        elif isinstance(node, ast.ImportFrom) and not node.level:
            assert not node.module.startswith("tegula"), f"{path}:{node.lineno} is not relative"
        elif isinstance(node, ast.ImportFrom):
            base = path.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            found |= {module_at(base / name.name) or module_at(base) for name in node.names}
    return found - {path}


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_folder_imports_only_from_those_above_it(folder):
    allowed = FOLDERS[: FOLDERS.index(folder) + 1]
    for path in (path for path in trees() if path.is_relative_to(ROOT / folder)):
        assert not [x for x in imported_by(path) if x.relative_to(ROOT).parts[0] not in allowed], (
            path
        )


def test_no_files_import_each_other_in_a_circle():
    graphlib.TopologicalSorter({path: imported_by(path) for path in trees()}).prepare()


def test_every_pass_is_in_passes_or_lowering():
    classes = [(x, node) for x in trees() for node in nodes_of(x) if isinstance(node, ast.ClassDef)]
    homes = ROOT / "passes", ROOT / "lowering"
    inside = {node for path, node in classes if any(map(path.is_relative_to, homes))}
    names, known = {"ModulePass"}, set()
    while names != known:
        known = set(names)
        passes = [node for _, node in classes if known.intersection(map(ast.unparse, node.bases))]
        names.update(node.name for node in passes)
    assert len(passes) > len(registry.OWN_PASSES) // 2
    assert [node.name for node in passes if node not in inside] == []
    modules = (resolve_name(x, registry.__package__) for x, _ in registry.OWN_PASSES.values())
    assert all(x.startswith(("tegula.passes.", "tegula.lowering.")) for x in modules)


def test_no_two_classes_share_a_name():
    """Ops are told apart by their dialects, and a subclass may keep the name of its base."""
    contracts = {op.CONTRACT for op in ops.all_operators().values()}
    exempt = {(contract.__module__, contract.__name__) for contract in contracts}
    homes = collections.defaultdict(list)
    for path in trees():
        module = f"{package_of(path)}.{path.stem}"
        for node in (node for node in nodes_of(path) if isinstance(node, ast.ClassDef)):
            is_op = node.name.endswith("Op") or (module, node.name) in exempt
            if not is_op and node.name not in (getattr(x, "attr", None) for x in node.bases):
                homes[node.name].append(module)
    assert {name: modules for name, modules in homes.items() if len(modules) > 1} == {}


def texts_in(node):
    constants = (each.value for each in ast.walk(node) if isinstance(each, ast.Constant))
    return [text for text in constants if isinstance(text, str)]


def test_only_digests_read_our_own_source():
    calls = ((path, node) for path in trees() for node in nodes_of(path) if type(node) is ast.Call)
    readers = {path for path, call in calls if any("*.py" in texts_in(x) for x in call.args)}
    assert readers == {ROOT / "support/storage/cache.py", ROOT / "passes/targets/hashing.py"}


def test_the_text_of_xdsls_errors_is_only_passed_on():
    """A handler of one of its exceptions neither compares the message nor takes it apart."""
    searches = {"startswith", "endswith", "find", "partition", "rpartition", "search", "match"}
    handlers = [
        (path, node)
        for path in trees()
        for node in nodes_of(path)
        if isinstance(node, ast.ExceptHandler) and node.name and node.type
        if re.search("ParseError|DiagnosticException|VerifyException", ast.unparse(node.type))
    ]
    assert handlers
    for path, handler in handlers:
        for node in ast.walk(handler):
            method = isinstance(node, ast.Call) and getattr(node.func, "attr", None)
            if method in searches or (method == "split" and node.args) or type(node) is ast.Compare:
                message = rf"\b{handler.name}\.msg|str\({handler.name}\)"
                assert not re.search(message, ast.unparse(node)), f"{path}:{node.lineno}"


PATCHED = """import sys
import xdsl.dialects.affine, xdsl.dialects.cf, xdsl.dialects.func, xdsl.dialects.math
import xdsl.dialects.scf, xdsl.dialects.vector, xdsl.dialects.memref, xdsl.pattern_rewriter
import xdsl.parser, xdsl.printer
modules = [module for name, module in sys.modules.items() if name.startswith("xdsl")]
classes = [x for module in modules for x in vars(module).values() if isinstance(x, type)]
before = {x: dict(vars(x)) for x in classes if x.__module__.startswith("xdsl")}
def changed():
    pairs = ((x, name) for x, old in before.items() for name in vars(x) if name != "__annotations__"
             if old.get(name) is not vars(x)[name])
    print(*sorted(f"{x.__name__}.{name}" for x, name in pairs))
from tegula.driver.universe import UNIVERSE
for load in (*UNIVERSE.all_dialects.values(), *UNIVERSE.all_passes.values()):
    load()
from tegula.dialects.vector.ops import DIALECT_NAMES, dialect_named
list(map(dialect_named, DIALECT_NAMES))
changed()
from tegula import compile
changed()"""


def test_xdsl_is_patched_by_our_driver_and_not_by_loading_our_passes(tmp_path):
    output = subprocess.check_output([sys.executable, "-c", PATCHED], cwd=tmp_path, text=True)
    for_xdsl_opt, for_tegula = map(str.split, output.splitlines())
    assert for_xdsl_opt == []
    assert for_tegula == [
        *["IRDLOperation.__eq__", "IRDLOperation.__hash__"],
        *["ModuleOp._repr_html_", "ModuleOp._repr_pretty_", "Operation.walk"],
        *["PatternRewriteWalker.rewrite_region", "SSAValue.__eq__", "SSAValue.__hash__"],
    ]


def test_nothing_is_imported_only_to_be_offered_under_an_old_name():
    """Only the public modules and packages' `__init__` pass names on."""
    offering = {
        path.relative_to(ROOT).as_posix()
        for path, tree in trees().items()
        for node in tree.body
        if isinstance(node, ast.ImportFrom) and any(x.name == x.asname for x in node.names)
        if path.name != "__init__.py"
    }
    # Importing the registry fills the catalog of targets, and `conversion` that of converters.
    assert offering <= {"driver/registry.py", "lowering/from_torch/importer.py"}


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
    pages = ("kernels.md", "schedules.md", "tuning.md", "cpu.md", "instructions.md")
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
        ("tegula.tools.opt", ["numpy", "xdsl"]),
        ("tegula.passes.task, tegula.passes.vector, tegula.passes.aie", ["numpy", "xdsl"]),
        ("tegula.tools.commands.opt", ["onnx", "ml_dtypes", "llvmlite", "rich"]),
    ],
)
def test_heavy_packages_are_imported_only_when_used(module, unwanted, tmp_path):
    script = f"import sys, {module}; print([n for n in {unwanted} if n in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path).strip() == b"[]"


def test_a_kernel_finds_its_target_without_the_rest_of_the_compiler(tmp_path):
    script = "from tegula import kernel; kernel.trace(lambda a: a + 1, '4xf32').auto_schedule()"
    subprocess.check_call([sys.executable, "-c", script], cwd=tmp_path)


def test_naming_an_operator_loads_few_families(tmp_path):
    homes = {name: op.CONTRACT.__module__ for name, op in ops.all_operators().items()}
    assert {name: home.rpartition(".")[2] for name, home in homes.items()} == operators.FAMILY_OF
    script = """import sys
from tegula.dialects.ccuo.ops import op_named
assert op_named("matmul") and op_named("softmax")
print(sum(".ccuo.operators." in name for name in sys.modules))"""
    assert int(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)) <= 12
