"""The schedule of a product that streams its weight through all the cores.

    for columns, rows across cores
      the prologue                      with few rows: a norm and the quantisation, in each core
      for the rounds                    a tile of rows, and a block of the result's columns
        for the chunks of the sum       with many rows, theirs come now
          for n.0                       a chunk of one panel of the weight comes, as one message
            for the chunk's steps       unpack a group, multiply it, and scale the sums
        the epilogue, with its operands

A few rows go to all cores, and each core has columns of its own. Many are divided among the cores
of a column, which then share the weight.
"""

import functools
import math
from typing import NamedTuple

from xdsl.dialects.builtin import UnitAttr

from ....dialects.program.npu_overlay import CALLS_BODY
from ....dialects.tile.indexed import variable
from ....dialects.tile.loops import ForOp, loops_around
from ....dialects.tile.memory import BufferOp, LoadOp, StoreOp
from ....passes.aie.costs.gemv_time import PANEL, StreamTiling
from ....passes.loop.boxes import StageBox
from ....passes.loop.editing import accesses_to
from ....passes.loop.packing import PackFactor
from ....passes.loop.recomputing import Recompute
from ....passes.loop.relabeling import with_labels
from ....passes.loop.schedule import Kernel
from ....passes.loop.unpacking import Unpack
from ....support.devices.npu import MatrixInstruction, Npu
from ....support.ir.labels import label_of
from ....support.ir.rewriting import ops_in
from ....support.tensors.elements import I8
from .gemv_nest import PRODUCT, StreamedProduct, product_loops, unstaged_accesses
from .gemv_prologue import as_matrix, handed_on, in_chunks, in_whole_chunks, with_tail
from .microkernel import BlockProduct, multiply_in_blocks
from .steps import InPlaceKernel, staged_in_dram_order, vectorized

CORE, ROUND, CHUNK, STEP = "core", "round", "chunk", "step"
EPILOGUE = "epilogue"  # It runs once. Kernels that differ only in a loop can share the rest.
_LAST, _WEIGHTS = "last", "weights"
_MOST_GROUP = 256  # Bytes of one column. A longer group is cut into steps.
_STEP_TERMS = 32


class RowTiling(NamedTuple):
    """`cores` of a column take tiles of `height` rows. `resident` rows stay in L1."""

    cores: int
    height: int
    resident: bool


class GemvSteps:
    """`granule` is a multiple of a panel, whose columns a sequel makes of consecutive ones."""

    def __init__(self, nest: StreamedProduct, rows: RowTiling, granule: int, npu: Npu) -> None:
        self._nest, self._rows, self._granule, self._npu = nest, rows, granule, npu
        sums = [nest.kernel.loops(name)[0].trips for name in nest.sums]
        self._is_by_group = nest.is_packed and math.prod(sums[1:]) <= _MOST_GROUP
        self._terms = 1 if self._is_by_group else math.gcd(sums[-1], _STEP_TERMS)
        self.steps = sums[0] if self._is_by_group else sums[-1] // self._terms
        self.sums = 1 if self._is_by_group else math.prod(sums[:-1])
        kernel, self._resident = InPlaceKernel(nest.kernel.function.clone()), handed_on(nest.kernel)
        self._group_sums = self._resident.pop() if nest.has_group_sums else None
        for name in self._resident:
            kernel = as_matrix(kernel, name, rows.height)
        self._kernel = in_chunks(kernel) if rows.resident else kernel

    def scheduled(self, tiling: StreamTiling) -> Kernel:
        kernel = self._in_steps(self._on_cores(tiling), tiling.chunk)
        kernel = self._with_own_rows(self._with_operands(self._with_prologue(kernel)))
        kernel = vectorized(self._multiplied(_with_epilogue_staged(kernel)), self._npu)
        (tile,), (last,) = kernel.loops(ROUND), kernel.loops(f"{_LAST}.1")
        for loop in (last, *(x for x in kernel.loops("n.0") if x.parent_op() is tile)):
            loop.attributes[CALLS_BODY] = UnitAttr()
        return kernel

    def _on_cores(self, tiling: StreamTiling) -> Kernel:
        """Afterwards a core's part of the product has the loops `m` and `n`."""
        kernel, rows = InPlaceKernel(self._kernel.function.clone()), self._rows
        i, j, block = "i", "j", tiling.block
        if self._nest.has_sequel:
            kernel = as_matrix(kernel, PRODUCT, kernel.loops("i")[0].trips)
            kernel = kernel.tile({"column": (self._granule // PANEL, PANEL)})
            i, j, block = "row", "column.0", block // self._granule
        if rows.cores > 1:
            kernel = kernel.tile({i: (rows.cores, rows.height)}).tile({j: (tiling.columns, block)})
            core, inner = f"{i}.1", [f"{i}.0", f"{j}.0", f"{i}.2", f"{j}.2"]
        else:
            kernel = kernel.tile({j: (tiling.columns, self._npu.compute_rows, block)})
            core, inner = f"{j}.2", [f"{j}.0", i, f"{j}.3"]
        kernel = kernel.reorder(f"{j}.1", core, *inner)
        kernel = _renamed(kernel, {f"{j}.1": "across", core: CORE, f"{j}.0": ROUND})
        kernel = kernel.bind("across", "columns").bind(CORE, "rows")
        kernel = kernel.fuse(PRODUCT, at=ROUND) if self._nest.has_sequel else kernel
        m, n, *sums = product_loops(kernel.loops(ROUND)[0])
        names = zip((m, n, *sums), ("m", "n", *self._nest.sums), strict=True)
        return with_labels(kernel, {loop.index: name for loop, name in names})

    def _in_steps(self, kernel: Kernel, chunk: int) -> Kernel:
        if self._is_by_group:
            outer, (cut, *inner) = [], self._nest.sums
        else:
            outer, cut, inner = self._nest.sums[:-1], "k.0", ["k.1"]
            kernel = kernel.tile({"k": self._terms})
        kernel = with_tail(kernel, cut, chunk)
        kernel = _renamed(kernel.tile({"n": PANEL}), {f"{cut}.0": CHUNK, f"{cut}.1": STEP})
        kernel = kernel.reorder(*outer, CHUNK, "n.0", STEP, *inner, "m", "n.1")
        *_, last = (op for op in kernel.loops(ROUND)[0].block.ops if isinstance(op, ForOp))
        kernel = with_labels(kernel, {last.index: _LAST}).tile({_LAST: last.trips})
        return _renamed(kernel, {f"{_LAST}.0": EPILOGUE})

    def _with_prologue(self, kernel: Kernel) -> Kernel:
        """All that is computed from the rows moves into the cores."""
        if self._group_sums:
            kernel = kernel.fuse(self._group_sums, at=CHUNK)
            self._give_sums_a_tail(kernel, self._group_sums)
        return kernel.apply(Recompute(CORE)) if self._resident else kernel

    def _give_sums_a_tail(self, kernel: Kernel, sums: str) -> None:
        """Even in whole chunks, as the steps have: the code is then that of all K."""
        (chunk,), (step,) = kernel.loops(CHUNK), kernel.loops(STEP)
        store, *_ = accesses_to(kernel.buffers(sums)[0], chunk)
        groups = loops_around(store)[-1]
        if self._is_by_group and groups.trips == step.trips > 1:
            group = variable(chunk.index) * step.trips + variable(groups.index)
            groups.conditions = [group - self.steps]

    def _with_operands(self, kernel: Kernel) -> Kernel:
        """Those before the epilogue. A message has its copies in the order of the arguments."""
        (core,), (tile,), (step,) = map(kernel.loops, (CORE, ROUND, STEP))
        sums = loops_around(step, tile)[0]
        for position, access in unstaged_accesses(core)[::-1]:
            around, name = loops_around(access), f"local{position}"
            labels = [x.label.data for x in around if not access.is_invariant_in(x)]
            if tile not in around:
                kernel = kernel.apply(StageBox(position, CORE, name))
                if any(CALLS_BODY in loop.attributes for loop in around):
                    kernel = in_whole_chunks(as_matrix(kernel, name, 1), name)
            elif around[around.index(tile) + 1].label.data == EPILOGUE:
                continue
            elif sums not in around:  # Such as a bias before rope.
                kernel = kernel.apply(StageBox(position, ROUND, name))
            elif "n.1" not in labels:
                kernel = kernel.apply(
                    StageBox(position, CORE if self._rows.resident else CHUNK, name)
                )
            elif STEP in labels:
                layout = labels[labels.index(STEP) :]
                kernel = kernel.stage(position, at="n.0", layout=layout, into=name, own_loops=True)
            else:
                kernel = staged_in_dram_order(kernel, position, sums.label.data, name)
        return kernel

    def _with_own_rows(self, kernel: Kernel) -> Kernel:
        """A chunk has its own copy of its part of the rows, so its code is the same for all K."""
        (chunk,), (tile,) = kernel.loops(CHUNK), kernel.loops(ROUND)
        loads = (op for op in ops_in(chunk, LoadOp) if isinstance(op.buffer.owner, BufferOp))
        read = dict.fromkeys(op.buffer for op in loads)
        names = [label_of(x) or "" for x in read if not tile.is_ancestor(x.owner)]
        kernel = functools.reduce(in_whole_chunks, self._resident, kernel)
        for name in (x for x in names if self._rows.height > 1 or x not in self._resident):
            kernel = kernel.apply(StageBox(name, CHUNK, f"{name}.part"))
        return kernel

    def _multiplied(self, kernel: Kernel) -> Kernel:
        """Groups of bytes go through the matrix instruction. Floats are unpacked for all rows."""
        (step,), mac = kernel.loops(STEP), self._npu.instruction_for(I8)
        nest = next(x for x in ops_in(step, ForOp)[1:] if x.label.data not in ("m", "n.1"))
        unpack = Unpack(nest.label.data, _WEIGHTS, reassociate=True)
        if self._group_sums and mac:
            kernel = kernel.round_up("n.1") if _has_tail(kernel, "n.1") else kernel
            kernel = kernel.apply(unpack)
            is_whole = kernel.loops(f"{_WEIGHTS}.term")[0].trips % mac.shape[1] == 0
            return _by_instruction(kernel, mac) if is_whole else kernel
        return kernel.apply(unpack) if self._nest.is_packed and self._rows.height > 1 else kernel


def _with_epilogue_staged(kernel: Kernel) -> Kernel:
    (tile,), (epilogue,) = kernel.loops(ROUND), kernel.loops(EPILOGUE)
    for position, access in unstaged_accesses(epilogue)[::-1]:
        name = f"{EPILOGUE}{position}"
        if isinstance(access, LoadOp) and access.is_invariant_in(tile):
            kernel = kernel.apply(StageBox(position, EPILOGUE, name))
        else:
            kernel = staged_in_dram_order(kernel, position, EPILOGUE, name)
    return kernel


def _by_instruction(kernel: Kernel, mac: MatrixInstruction) -> Kernel:
    """Fewer rows than it has are padded with junk, whose sums nothing reads."""
    rows, term, column = (f"{_WEIGHTS}.{loop}" for loop in ("row", "term", "column"))
    (nest,), tiles, row = kernel.loops(rows), f"{rows}.0", f"{rows}.1"
    is_short = nest.trips < mac.shape[0]
    sums = label_of(ops_in(nest, StoreOp)[0].buffer) or ""
    kernel = kernel.tile({rows: mac.shape[0]}).apply(PackFactor(row, "n.0", "rows"))
    if _has_tail(kernel, row):
        kernel = kernel.stage(sums, at=tiles, layout=[row, column], into="sums", own_loops=True)
        kernel, sums = kernel.round_up(row), "sums"
    if is_short:
        kernel = kernel.peel(f"rows.{row}", at=f"rows.{tiles}").peel(f"sums.{row}", at=tiles)
    product = BlockProduct(row, column, term, "rows", _WEIGHTS, sums)
    return multiply_in_blocks(kernel, product, mac).unroll(f"{_WEIGHTS}.k")


def _has_tail(kernel: Kernel, name: str) -> bool:
    return any(loop.conditions for loop in kernel.loops(name))


def _renamed(kernel: Kernel, names: dict[str, str]) -> Kernel:
    labels = {loop.index: new for old, new in names.items() for loop in kernel.loops(old)}
    return with_labels(kernel, labels)
