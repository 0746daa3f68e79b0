"""Keeps a command from writing over a file that it reads. Every command passes through here."""

import argparse
import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import combinations
from pathlib import Path

from ..support.errors import TegulaError

# The arguments of all commands that name files, by their `dest`.
WRITTEN = ("output", "trace", "report", "plot", "sweep", "reproducer")
SOURCES = ("model", "design", "source", "file")
ARRAYS = ("input", "expect")
OTHERS_READ = (
    *("certificates", "sample", "load", "kernels", "pass_files"),
    *("device", "cluster", "sign", "key", "trusted_key"),
)


def refuse_overwriting(options: argparse.Namespace, *, writes_ir: bool) -> None:
    """Only like may replace like: `--output` may put IR over IR, or arrays over arrays."""
    written = [(name, path) for name in WRITTEN for path in _paths(options, name)]
    written = [(name, path) for name, path in written if not _is_stream(path, writes_ir)]
    for (first, path), (second, other) in combinations(written, 2):
        if os.path.realpath(path) == os.path.realpath(other):
            raise TegulaError(f"--{first} and --{second} name the same file", str(path))
    for name, path in written:
        if not os.path.isfile(path):
            continue
        for file, what in _protected(options, name, writes_ir):
            if _is_same_file(path, file):
                raise TegulaError(f"--{name} would write over {what}; name another file", str(path))


def _is_stream(path: Path, writes_ir: bool) -> bool:
    is_device = os.path.exists(path) and not os.path.isfile(path)
    return is_device or (writes_ir and path == Path("-"))


def _paths(options: argparse.Namespace, name: str) -> list[Path]:
    value: str | Path | list[str | Path | tuple[str, str]] = getattr(options, name, None) or []
    values = value if isinstance(value, list) else [value]
    return [Path(each[1] if isinstance(each, tuple) else each) for each in values]


def _is_same_file(first: Path, second: Path) -> bool:
    with suppress(OSError, ValueError):
        return first.samefile(second)
    return False


def _protected(
    options: argparse.Namespace, writer: str, writes_ir: bool
) -> Iterator[tuple[Path, str]]:
    """The files that this option must not replace, with descriptions. The dearest come last."""
    is_output = writer == "output"
    writes_arrays = is_output and hasattr(options, "expect")
    for name in (*OTHERS_READ, *(() if writes_arrays else ARRAYS)):
        for path in _paths(options, name):
            yield path, f"{path}, which this command reads"
    for source in (path for name in SOURCES for path in _paths(options, name)):
        if not (is_output and writes_ir and _is_ir(source)):
            yield Path("/dev/stdin") if source == Path("-") else source, f"the model {source}"
        for path in _companions(source):
            yield path, f"a file of the model {source}"


def _is_ir(source: Path) -> bool:
    from ..backends.runtime.container import SUFFIX
    from ..driver.sources import is_model

    return not is_model(source) and source.suffix.lower() != SUFFIX


def _companions(source: Path) -> list[Path]:
    """An ONNX model's external data and its copy from the Hub, or the weights that IR names."""
    from ..driver.sources import open_source
    from ..driver.text import weight_files

    if _is_stream(source, writes_ir=True):  # A pipe can be read only once.
        return []
    if source.suffix.lower() == ".onnx":
        return list(getattr(open_source(source), "files", ()))
    return weight_files(source) if _is_ir(source) else []
