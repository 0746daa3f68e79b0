"""The pass `apply-pdl`."""

from dataclasses import dataclass
from pathlib import Path

from xdsl.context import Context
from xdsl.dialects import pdl
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from ...support.corrections.parser import parse
from ...support.corrections.patterns import apply_patterns
from ...support.corrections.verifier import verify
from ...support.errors import TegulaError
from ...support.storage.files import decode, read_bytes
from .patterns import PdlPattern, patterns_of


def patterns_in_text(context: Context, text: str, name: str) -> list[PdlPattern]:
    """Those of the file `name`, which must have some."""
    verify(module := parse(context, text, name))
    if not (patterns := patterns_of(context, module, Path(name).stem.strip("<>"))):
        raise TegulaError("there is no 'pdl.pattern' here", name)
    return patterns


def _erase(op: Operation) -> None:
    """With the nested modules that held nothing else."""
    parent = op.parent_op()
    op.detach()
    op.erase()
    if isinstance(parent, ModuleOp) and parent.parent and parent.body.block.is_empty:
        _erase(parent)


@dataclass(frozen=True)
class ApplyPdl(ModulePass):
    """Apply the PDL patterns of `pdl-file`, or else the module's, which go unless `keep` is set."""

    name = "apply-pdl"

    pdl_file: str | None = None
    keep: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if (file := self.pdl_file) is not None:
            apply_patterns(op, patterns_in_text(ctx, decode(read_bytes(Path(file)), file), file))
        elif patterns := patterns_of(ctx, op):
            apply_patterns(op, patterns)
            for source in [x for x in op.walk() if isinstance(x, pdl.PatternOp) and not self.keep]:
                _erase(source)
