"""The schedule of a streamed attention: FlashAttention (Dao and others, 2022) in each core.

    for two axes of the grid across the cores     those that share keys get them by one broadcast
      for the rest of the grid                    a block of queries comes, and stays
        for keys                                  a block of scores, which never leave the core
          for qk.key.0                            a tile of keys comes, and is multiplied
          the online softmax                      in vectors along the keys, as a mask lies
          for pv.key.0                            a tile of values comes, and is multiplied

All tiles of a block's keys come before those of its values, so that each are one task of a DMA.
Rounded factors go to the matrix instruction, and exact ones to the vector unit.
"""

from collections.abc import Iterable

from ....dialects.program.npu_overlay import Overlay
from ....dialects.tile.copies import as_copy
from ....dialects.tile.loops import ForOp, loops_around
from ....dialects.tile.memory import AccessOp
from ....passes.aie.costs.attention_blocks import GRID, HeadShape, HeadSpread
from ....passes.aie.costs.attention_search import HeadSearch
from ....passes.aie.costs.overlay_time import LANES
from ....passes.loop.attention_nests import attention_loops
from ....passes.loop.bfp16 import RoundToBfp16
from ....passes.loop.packing import PackFactor
from ....passes.loop.schedule import Kernel
from ....support.devices.npu import MatrixInstruction, Npu
from ....support.ir.locations import error_at
from ....support.ir.rewriting import ops_in
from .attention_kernel import StreamedAttention, streamed_attention
from .microkernel import as_instructions
from .steps import dram_order, on_overlay, vectorized

_SUMMED_AXES = {"queries": 3, "packed.keys": 3, "weights": 3, "packed.values": 2}  # In blocks.


class AttentionMapping:
    def __init__(self, found: StreamedAttention, npu: Npu) -> None:
        self._found, self._npu = found, npu
        self.search = HeadSearch(found.shape, npu)

    def overlays(self) -> Iterable[Overlay]:
        return self.search.overlays()

    def seconds(self, overlay: Overlay) -> float:
        return self.search.best(overlay)[0]

    def scheduled(self, overlay: Overlay) -> Kernel:
        kernel, shape = self._found.kernel, self._found.shape
        if not (spread := self.search.best(overlay)[1]):
            heads = f"heads of {shape.width} and values of {shape.value_width}"
            raise error_at(kernel.function, f"{heads} do not fit in a core of this overlay")
        kernel = vectorized(scheduled_attention(self._found, spread), self._npu)
        return on_overlay(_in_single_vectors(kernel), overlay)


def match_attention(kernel: Kernel, npu: Npu) -> AttentionMapping | None:
    loops = attention_loops(kernel.function)
    return AttentionMapping(streamed_attention(kernel, loops, npu), npu) if loops else None


def scheduled_attention(found: StreamedAttention, spread: HeadSpread) -> Kernel:
    """All but the vectors of the nests that are no instruction."""
    kernel = found.kernel.block({"block": spread.queries, "keys": spread.keys})
    kernel, grid = _across_cores(kernel, spread)
    kernel = kernel.tile({"qk.key": spread.tile}).tile({"pv.key": spread.tile})
    kernel = _with_a_row_for_each_query(kernel, found.shape, spread)
    for (name, argument), operand in found.operands.items():
        at = {"qk": "qk.key.0", "pv": "pv.key.0", "softmax": "keys"}.get(operand.kind, grid[-1])
        kernel = _staged(
            kernel, argument, name, grid[1] if spread.keeps(operand, found.shape) else at
        )
    if mac := found.shape.mac:
        kernel = _multiplied(kernel, found.shape.value_width, mac)
    return kernel


def _across_cores(kernel: Kernel, spread: HeadSpread) -> tuple[Kernel, list[str]]:
    """Returns the loops of the grid too, of which the first two are bound."""
    (across, columns), (down, rows) = spread.columns, spread.rows
    if across == down:
        kernel, bound = kernel.tile({across: (columns, rows)}), [f"{across}.1", f"{across}.2"]
    else:
        kernel = kernel.tile({across: columns}).tile({down: rows})
        bound = [f"{across}.1", f"{down}.1"]
    grid = [*bound, *(f"{name}.0" if name in (across, down) else name for name in GRID)]
    return kernel.reorder(*grid).bind(bound[0], "columns").bind(bound[1], "rows"), grid


def _with_a_row_for_each_query(kernel: Kernel, shape: HeadShape, spread: HeadSpread) -> Kernel:
    """So queries, masks and results need no transposing, and few queries still fill the vectors."""
    rows, step, _ = shape.mac.shape if shape.mac else (1, 1, 1)
    lengths = {"queries": shape.width, "sums": shape.value_width, "scores": spread.keys}
    for buffer, length in (lengths | ({"weights": spread.keys} if shape.mac else {})).items():
        if spread.queries % rows:
            kernel = kernel.lay_out(buffer, padding=-spread.queries % rows)
        kernel = kernel.lay_out(buffer, [1, 0], padding=-length % step)
    ranks = {"query": 0, "key": 1, "key.1": 1, "channel": 2, "zero.1": 0, "zero.0": 1}
    inner = [name for name in kernel.loop_names if name.partition(".")[2] in ranks]
    return kernel.reorder(*sorted(inner, key=lambda name: ranks[name.partition(".")[2]]))


def _staged(kernel: Kernel, argument: int, nest: str, at: str) -> Kernel:
    """A plain copy in L1 of what the nest of that name touches of an argument."""
    (scope,), buffer = kernel.loops(at), kernel.function.args[argument]
    # A block of one query has no loop over the queries.
    nest = nest if any(x.partition(".")[0] == nest for x in kernel.loop_names) else ""
    accesses = (op for op in ops_in(scope, AccessOp) if op.buffer is buffer)
    access = next(op for op in accesses if _nest_name(op, scope) == nest)
    layout = dram_order(access, scope)
    only = loops_around(access)[-1].label.data if nest else None
    into = f"{nest or 'scalar'}.operand{argument}"
    return kernel.stage(
        argument, at=at, layout=layout, level="l1", into=into, own_loops=True, only=only
    )


def _nest_name(access: AccessOp, scope: ForOp) -> str:
    """What its innermost loop is called after, or nothing if that is `scope` itself."""
    loops = loops_around(access, scope)
    return loops[-1].label.data.partition(".")[0] if loops else ""


def _multiplied(kernel: Kernel, value_width: int, mac: MatrixInstruction) -> Kernel:
    """Nothing reads the scores of junk keys. Junk values may be NaN, so zeros replace them."""
    r, s, t = mac.shape
    kernel = kernel.apply(PackFactor("qk.key.1", before="qk.query", into="packed.keys"))
    kernel = kernel.apply(PackFactor("pv.channel", before="pv.query", into="packed.values"))
    if value_width % t:
        kernel = kernel.lay_out("packed.values", padding=-value_width % t)
    kernel = kernel.round_up("qk.key.1").pad_with_zeros("pv.key.1")
    for i, j, k in ("qk.query", "qk.key.1", "qk.channel"), ("pv.query", "pv.channel", "pv.key.1"):
        kernel = kernel.tile({i: r}).tile({j: t}).tile({k: s}).pad_with_zeros(f"{k}.1")
        for side in (x for x in (f"{i}.1", f"{j}.1") if kernel.loops(x)[0].conditions):
            kernel = kernel.round_up(side)
        kernel = as_instructions(kernel, i, j, k, mac.name)
    blocks = {"queries": (r, s), "packed.keys": (t, s), "scores": (r, t)}
    blocks |= {"weights": (r, s), "packed.values": (s, t), "sums": (r, t)}
    for buffer, (rows, columns) in blocks.items():
        kernel = kernel.split_axis(buffer, 1, [columns]).split_axis(buffer, 0, [rows])
        kernel = kernel.lay_out(buffer, [0, 2, 1, 3])
    for factor, summed in _SUMMED_AXES.items() if mac.is_bfp16 else ():
        kernel = kernel.apply(RoundToBfp16(factor, summed))
    return kernel


def _in_single_vectors(kernel: Kernel) -> Kernel:
    """Wider ones would gain little, and a core's program memory is short."""
    function = kernel.function.clone()
    for loop in ops_in(function, ForOp):
        if not as_copy(loop):
            loop.lanes = min(loop.lanes, LANES)
    return Kernel(function)
