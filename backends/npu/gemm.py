"""The NPU's schedule for the three-loop matmul, after Taka et al., arXiv 2512.13282.

    for i.0, j.0                    the array's block of C
      for i.1, j.1 across cores     a core's tile of C, which stays in L1 until K is done
        for k.0                     k_mt of A and of B come to L2
          for k.1                   a tile of each comes to L1, laid out for the instruction
            for i.2, j.2, k.2       instructions, which are the loops i.3, k.3, j.3

Nothing here says how data is broadcast or joined, or what the DMAs do: `tile-to-aie` derives that.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...passes.loop.catalog import users_recipes
from ...passes.loop.matmul_nest import MatmulNest, matmul_nest
from ...passes.loop.schedule import Kernel, install, unscheduled_kernels
from ...support.devices.npu import Npu
from ...support.errors import TegulaError
from ...support.locations import blaming
from ...support.programs import DEVICE, target_npu
from ...support.watching import each_rewrite
from .tiling import instruction_for, tiling_of


def schedule_gemm(function: func.FuncOp, nest: MatmulNest, npu: Npu) -> Kernel:
    a, b, c = nest.a[0].key, nest.b[0].key, len(function.args) - 1
    mac = instruction_for(npu, nest.a[0].element)
    tiling, (r, s, t) = tiling_of(function, mac), mac.shape
    along_m, along_n = tiling.cores(npu)
    column, row = ("i.1", "j.1") if tiling.swapped else ("j.1", "i.1")
    c_tile = ["i.2", "j.2", "i.3", "j.3"]
    return (
        Kernel(function)
        .accumulate_in_place(str(nest.total.key))
        .tile({"i": (along_m, tiling.m // r, r)})
        .tile({"j": (along_n, tiling.n // t, t)})
        .tile({"k": (tiling.k_mt // tiling.k, tiling.k // s, s)})
        .reorder("i.0", "j.0", column, row, "k.0", "k.1", "i.2", "j.2", "k.2", "i.3", "k.3", "j.3")
        .bind(column, "columns")
        .bind(row, "rows")
        .vectorize("j.3")
        .unroll("i.3")
        .unroll("k.3")
        .unroll("k.2")
        .tensorize("i.3", mac.name)
        .stage(a, at="k.1", level="l1", copies=2, layout=["i.2", "k.2", "i.3", "k.3"])
        .stage(b, at="k.1", level="l1", copies=2, layout=["k.2", "j.2", "k.3", "j.3"])
        .stage(c, at=row, level="l1", copies=tiling.c_buffers, layout=c_tile)
        .stage(a, at="k.0", level="l2", copies=2, layout=["k.1", "i.2", "i.3", "k.2", "k.3"])
        .stage(b, at="k.0", level="l2", copies=2, layout=["k.1", "k.2", "k.3", "j.2", "j.3"])
        .stage(c, at=column, level="l2", copies=tiling.c_buffers, layout=[row, *c_tile])
    )


def _scheduled(function: func.FuncOp, npu: Npu) -> Kernel:
    for recipe in users_recipes(function, "npu"):
        if result := recipe.applied(Kernel(function), npu):
            return result
    nest = matmul_nest(function)
    if nest is None or not len(nest.a) == len(nest.b) == 1:
        raise TegulaError("the NPU has a schedule only for a matmul that is not empty")
    return schedule_gemm(function, nest, npu)


@dataclass(frozen=True)
class NpuSchedule(ModulePass):
    """Schedule each matmul kernel that is placed on the NPU, by its `npu.tiling`."""

    name = "npu-schedule"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        placed = [kernel for kernel in unscheduled_kernels(op) if DEVICE in kernel.attributes]
        for function in each_rewrite("schedule", placed):
            with blaming(function):
                install(_scheduled(function, target_npu(op)), function, tier=3)
