"""Modules as text, with their weights beside them."""

import os
import re
from contextlib import suppress
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation

from ..dialects.program.module import WEIGHTS
from ..dialects.program.size_scopes import verify_size_names
from ..support.corrections.parser import parse
from ..support.corrections.patches import patch_xdsl
from ..support.corrections.printer import to_text
from ..support.corrections.verifier import MODULE_CHECKS, verify
from ..support.errors import TegulaError
from ..support.ir.ir_types import spec_of
from ..support.ir.locations import blaming
from ..support.ir.records import get_text
from ..support.ir.weights import Weight
from ..support.storage.files import cache_directory, decode, read_bytes
from .context import new_context
from .unnamed_sizes import name_sizes

patch_xdsl()
MODULE_CHECKS.append(verify_size_names)

STORE_BESIDE_FILES = "tegula-weights"


def _weights(module: ModuleOp) -> list[tuple[Weight, Operation]]:
    values = ((getattr(op.properties.get("value"), "data", None), op) for op in module.walk())
    return [(value, op) for value, op in values if isinstance(value, Weight)]


def read_text(text: str, name: str, directory: Path, unknown_ops: bool = False) -> ModuleOp:
    verify(module := parse_text(text, name, directory, unknown_ops))
    return module


def parse_text(text: str, name: str, directory: Path, unknown_ops: bool = False) -> ModuleOp:
    """Without verifying. A relative path to the weights starts at `directory`."""
    module = parse(new_context(allow_unregistered=unknown_ops), text, name)
    if "?" in text:
        name_sizes(module)
    if (store := get_text(module, WEIGHTS)) is not None:
        del module.attributes[WEIGHTS]  # It describes the text, and is written anew with it.
        for weight, _ in _weights(module):
            weight.store = (directory / store).absolute()
    return module


def read_module(source: str | Path, what: str) -> ModuleOp:
    """From a file, or from text, which is known by its braces."""
    if isinstance(source, str) and "{" in source:
        return read_text(source.removeprefix("\ufeff"), f"<{what}>", Path())
    path = Path(source)
    return read_text(decode(read_bytes(path), str(path)), str(path), path.parent)


def weight_files(path: Path) -> list[Path]:
    """The stored weights that a file of IR names. It need not be valid, and is not parsed."""
    with suppress(TegulaError):
        text = decode(read_bytes(path), str(path))
        stores = re.findall(rf'{re.escape(WEIGHTS)}"?\s*=\s*"([^"]*)"', text)
        digests = set(re.findall(r'#ccuo\.weight<"(\w+)">', text))
        return [path.parent / store / f"{x}.safetensors" for store in stores for x in digests]
    return []


def write_text(
    module: ModuleOp,
    destination: Path | None = None,
    store: Path | None = None,
    *,
    generic: bool = False,
    locations: bool = False,
) -> str:
    """The text of `module`, for a file or for a pipe, having saved the weights that it names.

    They go to `store`. By default that is beside the file, or for a pipe in the user's cache.
    """
    weights = _weights(module)
    if not weights:
        return to_text(module, generic=generic, locations=locations)
    is_cache = False
    if destination is None or (destination.exists() and not destination.is_file()):
        is_cache = store is None
        store = (store or cache_directory() / "weights").absolute()
        reference = str(store)
    else:
        store = store or destination.parent / STORE_BESIDE_FILES
        reference = Path(os.path.relpath(store, destination.parent)).as_posix()
    for weight, op in weights:
        with blaming(op):
            weight.save(store, spec_of(op.results[0]), is_cache=is_cache)
    module.attributes[WEIGHTS] = StringAttr(reference)
    try:
        return to_text(module, generic=generic, locations=locations)
    finally:
        del module.attributes[WEIGHTS]
