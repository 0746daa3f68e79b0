"""The NPU's schedule for the three-loop matmul, after Taka et al., arXiv 2512.13282.

    for i.0, j.0                    the array's block of C
      for i.1, j.1 across cores     a core's tile of C, which stays in L1 until K is done
        for k.0                     k_mt of A, and of a column-major B, come to L2
          for k.1                   a tile of each comes to L1, laid out for the instruction
            for i.2, j.2            a block of C comes to the accumulators
              for k.2               instructions, which are the loops i.3, k.3, j.3
        for i.2, j.2                the epilogue, if there is one

With asymmetric tile buffering (Wang et al., arXiv 2511.16041) `i.2` is split, and A comes to L1 in
a part for each `i.2.0`, while B stays.

Nothing here says how data is broadcast or joined, or what the DMAs do: `tile-to-aie` derives that.
"""

from ...dialects.program.npu_tiling import Tiling, instruction_for, tiling_of
from ...passes.loop.bfp16 import RoundToBfp16
from ...passes.loop.editing import accesses_to
from ...passes.loop.matmul_nest import MatmulNest, labelled_matmul
from ...passes.loop.schedule import Kernel
from ...support.devices.npu import Npu
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from .gemv import schedule_gemv

_ORDER = "k.0", "k.1", "i.2", "j.2", "k.2", "i.3", "k.3", "j.3"


def schedule_gemm(kernel: Kernel, nest: MatmulNest, tiling: Tiling, npu: Npu) -> Kernel:
    (a,), (b,), c = nest.a, nest.b, len(kernel.function.args) - 1
    mac = instruction_for(npu, a.element, tiling.instruction)
    r, s, t = mac.shape
    column, row = ("i.1", "j.1") if tiling.swapped else ("j.1", "i.1")
    vectors = [n for n in range(c) if n not in (a.key, b.key) and kernel.function.args[n].uses]
    # A column's part of a vector then comes once for all its tiles of C.
    blocks = [f"{column[0]}.0", column, f"{row[0]}.0"] if vectors else ["i.0", "j.0", column]
    try:
        kernel = kernel.accumulate_in_place(str(nest.accumulator.key), reassociate=tiling.narrows)
        sums = c
    except TegulaError:  # There is an epilogue, so the accumulators get their own tile.
        sums = nest.accumulator.key
    kernel = (
        kernel.tile({"i": (tiling.along_m, tiling.m // r, r)})
        .tile({"j": (tiling.along_n, tiling.n // t, t)})
        .tile({"k": (tiling.k_mt // tiling.k, tiling.k // s, s)})
        .reorder(*blocks, row, *_ORDER)
        .bind(column, "columns")
        .bind(row, "rows")
        .stage(sums, at="j.2", around="k.2", layout=["i.3", "j.3"], into="totals")
    )
    a_step, rows = "k.1", ["i.2"]
    if tiling.a_parts > 1:
        kernel = kernel.tile({"i.2": tiling.m // r // tiling.a_parts})
        a_step, rows = "i.2.0", ["i.2.0", "i.2.1"]
    a_tile, c_tile = [rows[-1], "k.2", "i.3", "k.3"], [*rows, "j.2", "i.3", "j.3"]
    if spec_of(kernel.buffers("totals")[0]).element != mac.accumulator:
        kernel = kernel.widen("totals", mac.accumulator.name, reassociate=True)
    if b.is_contiguous:  # A DMA moves whole words, so only the core can transpose narrower types.
        kernel = kernel.stage(b.key, at="k.2", layout=["k.3", "j.3"], into="shuffled")
    b_tile = ["j.2", "k.2", "j.3", "k.3"] if b.is_contiguous else ["k.2", "j.2", "k.3", "j.3"]
    kernel = (
        kernel.vectorize("j.3")
        .unroll("i.3")
        .unroll("k.3")
        .tensorize("i.3", mac.name)
        .stage(a.key, at=a_step, level="l1", copies=2, layout=a_tile, into="a")
        .stage(b.key, at="k.1", level="l1", copies=2, layout=b_tile, into="b")
        .stage(c, at=row, level="l1", copies=tiling.c_buffers, layout=c_tile, into="c")
    )
    for vector in vectors:
        load, *_ = accesses_to(kernel.function.args[vector], across := kernel.loops(row)[0])
        kernel = kernel.stage(
            vector, at=column if load.is_invariant_in(across) else row, level="l1"
        )
    if mac.is_bfp16:
        kernel = kernel.apply(RoundToBfp16("a", 3)).apply(RoundToBfp16("b", b_tile.index("k.3")))
    at, layout = "k.1", ["k.2", "k.3", "j.2", "j.3"]
    if b.is_contiguous:
        at, layout = "k.0", ["k.1", "j.2", "j.3", "k.2", "k.3"]
    return (
        kernel.stage(
            a.key, at="k.0", level="l2", copies=2, layout=["k.1", *rows, "i.3", "k.2", "k.3"]
        )
        .stage(b.key, at=at, level="l2", copies=2, layout=layout)
        .stage(c, at=blocks[-1], level="l2", copies=tiling.c_buffers, layout=[row, *c_tile])
    )


def schedule_matmul(kernel: Kernel, npu: Npu) -> Kernel | None:
    matmul = labelled_matmul(kernel, ["a", "b", "c", "totals", "shuffled"])
    if matmul is None or not matmul[1].is_direct:
        return None
    kernel, nest = matmul
    tiling = tiling_of(kernel.function, npu, nest.a[0].element)
    return (schedule_gemv if tiling.is_gemv else schedule_gemm)(kernel, nest, tiling, npu)
