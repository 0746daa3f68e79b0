"""The CPU's schedule for bytes times packed weights, both with scales by group.

    for i.0, j.0 on threads             a block of rows that stays in L2, and a panel of columns
      for i.1 on threads: for i.2       a microkernel: one tile of the result, whole or at an edge
        for g                           a group with one scale on each side
          for word: for i.3: for j.1    a dot product, which unpacks the codes, into integers
          for i.3: for j.1              scale those, and add them to floats
        whatever is fused after the product, and the store

One row goes at the speed of memory. Panels are as wide for any number of rows, so that a prompt and
a single token share the packed weights. If that number varies by call, the microkernel has a
version for each height.
"""

from collections.abc import Container

from xdsl.dialects import arith
from xdsl.ir import BlockArgument

from ...dialects.ccuo.operators.blockwise_int8 import WORD_BYTES, Int8BlockwiseMatmul
from ...dialects.task.ops import ANCHOR
from ...dialects.tile.instructions.record import Instruction
from ...dialects.tile.loops import ForOp, loops_around
from ...dialects.tile.memory import LoadOp, StoreOp
from ...dialects.tile.work import MIN_THREADED_WORK, work_in
from ...passes.loop.editing import capped
from ...passes.loop.relabeling import with_labels
from ...passes.loop.schedule import Kernel
from ...passes.loop.versioning import TAIL, WHOLE
from ...support.devices.cpu import Cpu
from ...support.errors import TegulaError
from ...support.ir.labels import label_of
from ...support.ir.records import get_text
from ...support.ir.rewriting import ops_in
from ...support.ir.watching import explain
from ...support.maths.shapes import ceil_div
from ...support.sizes import is_static, larger, smaller, typical, upper_bound
from .instructions import DOT_I8_UI8
from .tile_blockwise import BYTES, PARTIAL, ROWS, groups_in_tiles, groups_pay_in_tiles
from .weight_dots import DOT_I8_UI4, DOT_I8_UI8_FLIPPED, DOT_I16_UI8

_TOTAL, _TILE, _WIDE = "total", "registers", "wide"
_LOOPS = "i", "j", "g", "word", "k"
# Each element of a tile has an integer and a float. In 16 registers the floats wait in memory.
_VECTORS, _MOST_ROWS, _MOST_ROWS_IF_TIGHT = 2, 6, 4
_BYTES_AHEAD = 4096  # The hardware prefetches only within a page, and memory is some pages away.


def _product(kernel: Kernel) -> StoreOp | None:
    """The update of a group's sum. No stage that is fused with it has such a nest."""
    if get_text(kernel.function, ANCHOR) != Int8BlockwiseMatmul.name:
        return None
    for update in ops_in(kernel.function, StoreOp):
        loops = loops_around(update)
        is_sum = update.combiner == "add" and len(loops) == len(_LOOPS)
        if is_sum and update.buffer.owner.parent is loops[2].block and loops[4].trips == WORD_BYTES:
            return update if all(loop.trips for loop in loops) else None
    return None


def is_blockwise_product(kernel: Kernel) -> bool:
    return _product(kernel) is not None


def _instruction(update: StoreOp, cpu: Cpu) -> Instruction | None:
    has_nibbles = isinstance(update.value.owner, arith.AddiOp)
    candidates = [DOT_I8_UI4] if has_nibbles else [DOT_I8_UI8, DOT_I8_UI8_FLIPPED, DOT_I16_UI8]
    return next((each for each in candidates if each.form_on(cpu)), None)


def _by_column(loops: list[ForOp]) -> dict[int, list[str]]:
    """The arguments that the sums read for each column, and which loops index one panel."""
    i, j, *inner = loops
    return {
        load.buffer.index: ["j.1", *(x.label.data for x in inner if not load.is_invariant_in(x))]
        for load in ops_in(inner[0], LoadOp)
        if isinstance(load.buffer, BlockArgument)
        and load.is_invariant_in(i)
        and not load.is_invariant_in(j)
    }


def _even_part(extent: int, most: int) -> int:
    """The size of as few parts as are needed."""
    if is_static(extent):
        return ceil_div(extent, ceil_div(extent, most))
    return larger(smaller(extent, most), 1)


def _in_tiles(kernel: Kernel, cpu: Cpu, weights: Container[int | str]) -> Kernel:
    loops = [kernel.loops(name)[0] for name in _LOOPS]
    operands, (update,) = _by_column(loops), ops_in(loops[-1], StoreOp)
    is_fixed = is_static(*(loop.trips for loop in loops[1:]))
    rows = [load.buffer for load in ops_in(loops[-1], LoadOp) if load.is_invariant_in(loops[1])]
    if not (is_fixed and all(position in weights for position in operands) and len(rows) == 1):
        raise TegulaError("its codes, scales and zeros are not all weights")
    kernel = with_labels(kernel, {rows[0]: BYTES, update.buffer: PARTIAL}, [ROWS])
    return groups_in_tiles(kernel, cpu, operands)


def schedule_blockwise(kernel: Kernel, cpu: Cpu, weights: Container[int | str]) -> Kernel:
    update = _product(kernel)
    assert update is not None
    instruction = _instruction(update, cpu)
    labels = {loop.index: name for loop, name in zip(loops_around(update), _LOOPS, strict=True)}
    group = loops_around(update)[2]
    (total,) = (op.buffer for op in ops_in(group, StoreOp) if op.combiner and op is not update)
    kernel = with_labels(kernel, {**labels, total: _TOTAL}, [_TILE, _WIDE])
    kernel = _with_wide_rows(kernel) if instruction is DOT_I16_UI8 else kernel
    loops = [kernel.loops(name)[0] for name in _LOOPS]
    m, n, groups, words, _ = (loop.trips for loop in loops)
    if instruction is DOT_I8_UI8 and groups_pay_in_tiles(cpu, m, words):
        try:
            return _in_tiles(kernel, cpu, weights)
        except TegulaError as refusal:
            explain(kernel.function, f"this product runs without tile registers: {refusal.message}")
    columns = capped(n, _VECTORS * cpu.vector_bytes // WORD_BYTES)
    form = instruction.form_on(cpu) if instruction else None
    has_room = cpu.vector_registers > 16 and form is not None and form.temporaries <= 1
    most_rows = _MOST_ROWS if has_room else _MOST_ROWS_IF_TIGHT
    rows = _even_part(m, most_rows) if is_static(m) else capped(m, most_rows)
    tile_bytes = rows * max(typical(groups * words), 1) * 2 * WORD_BYTES  # At most.
    tiles = _even_part(ceil_div(m, rows), max(cpu.l2_bytes // 2 // tile_bytes, 1))

    tile = ["i.3", "j.1", "k"] if instruction else ["k", "i.3", "j.1"]
    kernel = kernel.tile({"i": (tiles, 1, rows)}).tile({"j": columns})
    kernel = kernel.reorder("i.0", "j.0", "i.1", "i.2", "g", "word", *tile)
    # Codes and scales are asked for equally early.
    groups_ahead = ceil_div(_BYTES_AHEAD, columns * WORD_BYTES * max(typical(words), 1))
    operands = _by_column(loops)
    packed_ahead = [x for x in operands if x in weights and is_static(n, groups, words)]
    for position, indices in operands.items():
        name, panel = f"packed{position}", [x for x in ("g", "word", *tile) if x in indices]
        kernel = _packed(kernel, position, name, panel, is_weight=position in packed_ahead)
        if position in packed_ahead and "g" in panel and upper_bound(groups) > 1:
            kernel = kernel.prefetch(name, "g", groups_ahead)
    if upper_bound(work_in(loops[0])) >= MIN_THREADED_WORK * rows:
        kernel = kernel.bind("i.0").bind("j.0")
        kernel = kernel.bind("i.1") if len(packed_ahead) == len(operands) else kernel
    kernel = kernel.peel("j.1", at="i.2")
    if is_static(m % rows):
        return _microkernel(kernel.peel("i.3", at="i.2"), "", instruction)
    kernel = kernel.multiversion("i.3", around="g")
    for version in [name for name in (WHOLE, TAIL) if name in kernel.loop_names]:
        layout = [f"{version}.i.3", f"{version}.j.1"]
        kernel = kernel.stage(_TOTAL, at=version, layout=layout, into=_TILE)
        kernel = _microkernel(kernel, f"{version}.", instruction)
    return kernel.vectorize("j.1")


def _with_wide_rows(kernel: Kernel) -> Kernel:
    """The bytes are widened once, for all panels."""
    (j,), (k,) = kernel.loops("j"), kernel.loops("k")
    (rows,) = (load.buffer for load in ops_in(k, LoadOp) if load.is_invariant_in(j))
    key = rows.index if isinstance(rows, BlockArgument) else label_of(rows) or ""
    layout = ["i", "g", "word", "k"]
    kernel = kernel.stage(key, layout=layout, into=_WIDE, own_loops=True, around="k")
    return kernel.widen(_WIDE, "i16")


def _packed(
    kernel: Kernel, position: int, name: str, panel: list[str], *, is_weight: bool
) -> Kernel:
    """A weight is packed at compile time, and another operand for each block of rows."""
    at, layout = (None, ["j.0", *panel]) if is_weight else ("j.0", panel)
    kernel = kernel.stage(position, at=at, layout=layout, into=name, own_loops=True)
    kernel = kernel.vectorize(f"{name}.j.1")
    return kernel.unroll(f"{name}.k") if "k" in panel else kernel


def _microkernel(kernel: Kernel, prefix: str, instruction: Instruction | None) -> Kernel:
    kernel = kernel.tensorize(f"{prefix}j.1", instruction) if instruction else kernel
    return kernel.vectorize(f"{prefix}j.1").unroll(f"{prefix}i.3")
