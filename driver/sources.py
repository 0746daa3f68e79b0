"""The things that can be compiled: ONNX models, PyTorch's programs, IR files and modules."""

import importlib.util
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, cast

from xdsl.dialects.builtin import ModuleOp

from ..backends.runtime.container import SUFFIX
from ..dialects.program.signature import check_dims
from ..support.errors import TegulaError
from ..support.storage.files import decode, read_bytes
from .hub import HubFile, is_on_hub
from .opened import Opened, OpenedModule, verify_for_any_sizes
from .text import parse_text
from .unnamed_sizes import name_sizes

if TYPE_CHECKING:
    import onnx
    from jax.export import Exported as JaxExported
    from jax.stages import Lowered
    from torch.export import ExportedProgram

Source: TypeAlias = (
    "str | os.PathLike[str] | onnx.ModelProto | ExportedProgram | ModuleOp | Lowered | JaxExported"
)

_EXPORTED = ".pt2"
_IS_TEXT = re.compile(r"(?s)(\n|func\.func ).*\{|\{.*\n")  # IR itself, and no path.


def is_model(path: Path) -> bool:
    """Whether it is for an importer, rather than IR."""
    return path.suffix.lower() in (".onnx", _EXPORTED) or is_on_hub(path)


def ir_text(data: bytes, name: str) -> str:
    """Of a source that is taken for IR only because its name says nothing else."""
    try:
        return decode(data, name)
    except TegulaError as error:
        hint = f"it is read as IR; a model is a file that ends in .onnx, {_EXPORTED} or {SUFFIX}"
        raise TegulaError(error.message, name, [hint]) from None


def _open_exported(path: Path) -> Opened:
    if importlib.util.find_spec("torch") is None:
        raise TegulaError("reading this needs PyTorch: pip install 'tegula[torch]'", str(path))
    from ..lowering.from_torch.archive import load
    from ..lowering.from_torch.exported import ExportedModel
    from .pytorch.operators import define_operators

    define_operators()  # The program may call them.
    return ExportedModel(load(path), str(path))


def _text_of_jax(source: Any) -> str | None:
    """Of what `jax.jit(f).lower(...)` or `jax.export.export` gives."""
    jax = sys.modules.get("jax")
    if jax and isinstance(source, jax.stages.Lowered):
        return source.as_text(debug_info=True)
    return source.mlir_module() if jax and isinstance(source, jax.export.Exported) else None


def open_source(source: Source) -> Opened:
    if isinstance(source, ModuleOp):
        name_sizes(source)
        return OpenedModule(source, verify_for_any_sizes(source))
    source = _text_of_jax(source) or source
    if isinstance(source, str) and _IS_TEXT.search(source):
        module = parse_text(source.removeprefix("\ufeff"), "<text>", Path())
        return OpenedModule(module, verify_for_any_sizes(module))
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        if path.suffix.lower() == SUFFIX:
            message = "this model is compiled already: it is for tegula.load or tegula run"
            raise TegulaError(message, str(path))
        if path.suffix.lower() == _EXPORTED and not is_on_hub(path):
            return _open_exported(path)
        if not is_model(path):
            text = ir_text(read_bytes(path), str(path))
            module = parse_text(text, str(path), path.parent)
            return OpenedModule(module, verify_for_any_sizes(module))
        from ..lowering.from_onnx import OnnxModel

        if is_on_hub(path):
            local = (remote := HubFile.named(path)).fetch()
            return OnnxModel.load(local, str(remote), remote.at_commit_of(local).fetch_neighbour)
        return OnnxModel.load(path)
    if "onnx" in sys.modules and isinstance(source, sys.modules["onnx"].ModelProto):
        from ..lowering.from_onnx import OnnxModel

        return OnnxModel.of(cast("onnx.ModelProto", source))
    torch, notes = sys.modules.get("torch"), list[str]()
    if torch and isinstance(source, torch.export.ExportedProgram):
        from ..lowering.from_torch.archive import Exported
        from ..lowering.from_torch.exported import ExportedModel

        return ExportedModel(Exported.of(cast("ExportedProgram", source)), "<exported program>")
    if isinstance(source, Opened):  # A graph of torch.compile.
        return source
    if torch and isinstance(source, torch.nn.Module):
        notes.append("give torch.export.export(model, inputs), or use torch.compile")
    kinds = "a path, a model of ONNX, PyTorch's or JAX's export, or IR as text or a module"
    raise TegulaError(f"a source must be {kinds}, but this is {type(source).__name__}", notes=notes)


def read(
    source: Source,
    *,
    dims: Mapping[str, int] | None = None,
    typical: Mapping[str, int] | None = None,
) -> ModuleOp:
    """Read a model or IR as a verified module. A name that `dims` has no size for is symbolic."""
    opened = open_source(source)
    if typical is not None:
        check_dims(opened.inputs, typical, "typical")
    return opened.module({} if dims is None else dims, typical)
