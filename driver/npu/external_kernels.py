"""The kernels that a user gives for a design's external functions: C++ files, and Python."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, TypeAlias, TypeGuard

from ...backends.npu.cpp.sources import CppSource
from ...support.errors import TegulaError, require
from ..extensions import module_of

FilePath: TypeAlias = "str | os.PathLike[str]"
KernelSource: TypeAlias = "Mapping[str, Callable[..., Any]] | FilePath | ModuleType"


class ExternalKernels(NamedTuple):
    stand_ins: dict[str, Callable[..., Any]]
    sources: list[CppSource]


def _is_path(value: object) -> TypeGuard[FilePath]:
    return isinstance(value, str | os.PathLike)


def _stand_ins(source: Any) -> Mapping[str, Callable[..., Any]]:
    if _is_path(source):
        path = Path(source)
        if path.suffix in (".c", ".h", ".hpp", ".o", ".a"):
            kinds = "C++ sources, such as kernel.cc, or Python files"
            raise TegulaError(f"kernels must be {kinds}", str(path))
        source = module_of(path)
    if isinstance(source, ModuleType):
        return {name: value for name, value in vars(source).items() if callable(value)}
    require(source, Mapping, "kernels must be a file, a module, or map names to functions")
    for name, function in source.items():
        if not callable(function):
            raise TegulaError(f"the stand-in for @{name} must be a function")
    return source


def external_kernels(
    given: "KernelSource | Sequence[KernelSource] | None", include_dirs: Sequence[FilePath] = ()
) -> ExternalKernels:
    require(include_dirs, (list, tuple), "include_dirs must be a list of directories")
    for directory in include_dirs:
        require(directory, (str, os.PathLike), "each of include_dirs must be a path")
    parts: Any = () if given is None else given if isinstance(given, list | tuple) else [given]
    found, directories = ExternalKernels({}, []), list(map(Path, include_dirs))
    for part in parts:
        if _is_path(part) and (source := CppSource.parse(part, directories)):
            found.sources.append(source)
        else:
            found.stand_ins.update(_stand_ins(part))
    return found
