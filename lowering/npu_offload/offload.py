"""Moves kernels other than the products to an NPU's overlay."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from .offers import offers_of
from .placement import LaunchPlacement


@dataclass(frozen=True)
class NpuOffload(ModulePass):
    """Schedule for the NPU's overlay the other kernels that make a run no slower there.

    Consecutive launches share a dispatch, so a cheap kernel between two products goes too.
    """

    name = "npu-offload"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if offers := offers_of(op):
            LaunchPlacement(ctx, op, offers).carry_out(offers)
