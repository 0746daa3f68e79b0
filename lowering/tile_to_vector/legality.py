"""The end of `tile-to-vector`, after which every kernel of the host can be compiled."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...passes.vector.rewriting import host_kernels
from ...support.ir.locations import blaming
from ..to_llvm.legality import require_translatable
from ..to_llvm.module import ENTRIES


@dataclass(frozen=True)
class CheckLowered(ModulePass):
    """Refuse any op or type in a host's kernel that cannot be translated to LLVM."""

    name = "check-lowered"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in host_kernels(op):
            with blaming(kernel):
                require_translatable(kernel, ENTRIES)
