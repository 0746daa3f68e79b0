"""The end of `tile-to-vector`, after which every kernel of the host or a GPU can be compiled."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...dialects.tile.levels import is_mapped
from ...passes.vector.rewriting import compiled_kernels
from ...support.ir.locations import blaming
from ..to_llvm.legality import require_translatable
from ..to_llvm.module import ENTRIES


@dataclass(frozen=True)
class CheckLowered(ModulePass):
    """Refuse any op or type in a kernel that cannot be translated to LLVM, or to OpenCL C."""

    name = "check-lowered"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in compiled_kernels(op):
            with blaming(kernel):
                if is_mapped(kernel):
                    from ..to_opencl import legality  # Only a compile for a GPU pays for it.

                    legality.require_translatable(kernel)
                else:
                    require_translatable(kernel, ENTRIES)
