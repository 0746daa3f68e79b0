"""Loads users' Python files, and the packages that have a `tegula.plugins` entry point."""

import functools
import importlib
import inspect
import sys
import traceback
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import Any

from xdsl.ir import Dialect
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import RewritePattern

from ..dialects.tile.instructions.record import Instruction
from ..passes import plugins
from ..support.errors import TegulaError, crash
from ..support.ir.rewriting import fresh_name
from ..support.storage.files import read_bytes

ENTRY_POINTS = "tegula.plugins"
PATTERNS_SUFFIX = ".mlir"


def load_extension(reference: str) -> None:
    """Run a file or import a module, and register whatever in it extends Tegula."""
    path = Path(reference).resolve()
    _load(reference, lambda: _run_file(path) if is_file(reference) else _import(reference))


def is_file(reference: str) -> bool:
    return Path(reference).suffix in (".py", PATTERNS_SUFFIX) or len(Path(reference).parts) > 1


@functools.cache
def load_installed() -> None:
    for entry in metadata.entry_points(group=ENTRY_POINTS):
        _load(entry.value, entry.load)


def _import(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise TegulaError(f"there is no module '{name}'; a file's name must end in .py") from None


@functools.cache
def _run_file(path: Path) -> ModuleType:
    """Not if another file has imported it, since its op classes would then be there twice."""
    spec = getattr(known := sys.modules.get(path.stem), "__spec__", None)
    if known and spec and spec.origin and Path(spec.origin).resolve() == path.resolve():
        return known
    module = ModuleType(fresh_name(path.stem, {*sys.modules, *sys.stdlib_module_names}))
    module.__file__ = str(path)
    code = compile(read_bytes(path), path, "exec")
    sys.modules[module.__name__] = module
    sys.path.append(str(path.parent))  # So that it can import its neighbours.
    exec(code, vars(module))
    return module


def module_of(path: Path) -> ModuleType:
    """Run a user's file, once."""
    _load(str(path), lambda: _run_file(path.absolute()))
    return _run_file(path.absolute())


def _load(reference: str, importer: Callable[[], object]) -> None:
    try:
        loaded = importer()
        if isinstance(loaded, ModuleType):
            _register_members(loaded)
        elif callable(loaded):
            loaded()
    except SyntaxError as error:
        location = f"{error.filename}:{error.lineno}:{error.offset}" if error.lineno else reference
        raise TegulaError(error.msg, location) from None
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        stem = Path(reference).stem
        locations = [f"{f.filename}:{f.lineno}" for f in frames if Path(f.filename).stem == stem]
        failure = error if isinstance(error, TegulaError) else crash(f"loading {reference}", error)
        raise failure.at(locations[-1] if locations else None) from failure.__cause__


def _register_members(module: ModuleType) -> None:
    """So a file that was written for plain xDSL needs no change."""
    done = [x for entry in plugins.PASSES.values() for x in plugins.members_of(entry.source)]
    done += [pattern for patterns in plugins.PATTERNS.values() for pattern in patterns]
    members = [member for name, member in vars(module).items() if not name.startswith("_")]
    for member in members:
        if isinstance(member, Instruction):
            plugins.register(member)
        elif isinstance(member, Dialect):
            if any(op.__module__ == module.__name__ for op in member.operations):
                plugins.register(member)
        elif getattr(member, "__module__", None) == module.__name__ and _is_pass(member):
            is_done = any(member is x or member is type(x) for x in done)
            if not is_done and plugins.as_pass(member).name not in plugins.PASSES:
                plugins.register(member)


def _is_pass(member: Any) -> bool:
    if not isinstance(member, type) or inspect.isabstract(member):
        return isinstance(member, RewritePattern)
    if issubclass(member, RewritePattern):
        parameters = inspect.signature(member).parameters.values()
        return all(parameter.default is not parameter.empty for parameter in parameters)
    return issubclass(member, ModulePass) and hasattr(member, "name")
