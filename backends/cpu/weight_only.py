"""The CPU's schedule for rows times packed weights, which are unpacked in registers.

    for j.0 on threads                  a panel of columns, whose codes are one run of memory
      for i.0                           a microkernel: a tile of the result
        for g                           a group of weights with one scale
          for k: for i.1: for j.1       unpack a vector of bytes, multiply and add
        whatever is fused after the product, and the store

With few rows, bytes go at the speed of memory, and narrower codes at that of their unpacking. With
many, each unpacked vector serves a tile's rows, and the panel stays in L2. Panels are as wide for
any number of rows, so that a model's buckets share the packed weights. If that number varies by
call, the microkernel has a version for each height.
"""

from collections.abc import Container

from xdsl.dialects import arith
from xdsl.ir import BlockArgument

from ...dialects.task.ops import ANCHOR
from ...dialects.tile.loops import ForOp, loops_around
from ...dialects.tile.memory import LoadOp, StoreOp
from ...dialects.tile.work import MIN_THREADED_WORK, work_in
from ...passes.loop.editing import capped
from ...passes.loop.relabeling import with_labels
from ...passes.loop.schedule import Kernel
from ...passes.loop.versioning import TAIL, WHOLE
from ...support.devices.cpu import Cpu
from ...support.ir.ir_types import spec_of
from ...support.ir.records import get_text
from ...support.ir.rewriting import ops_in
from ...support.maths.shapes import ceil_div
from ...support.sizes import is_static, typical, upper_bound
from ...support.tensors.elements import U8

_VECTORS = 4  # In a panel's width: a cache line of codes with AVX-512, and enough chains of adds.
_BYTES_AHEAD = 8192  # The hardware prefetches only within a page, and memory is some pages away.
_ZEROS = "zeros"


def _product_loops(kernel: Kernel) -> list[ForOp]:
    """Those over rows, columns, groups and a group's bytes; none if it is no such product."""
    if get_text(kernel.function, ANCHOR) != "weight_only_matmul":
        return []
    # Of the stages that may be fused with it, none adds one accumulator's product to another.
    for update in ops_in(kernel.function, StoreOp):
        loops, product = loops_around(update), update.value.owner
        if update.combiner == "add" and len(loops) == 4 and isinstance(product, arith.MulfOp):
            accumulator, group = update.buffer.owner, loops[2].block
            if accumulator.parent is group and _updates_another(loops[2], update):
                return loops
    return []


def _updates_another(group: ForOp, partial: StoreOp) -> bool:
    stores = (op for op in group.block.ops if isinstance(op, StoreOp) and op.combiner == "add")
    return any(store.buffer is not partial.buffer for store in stores)


def is_weight_only_product(kernel: Kernel) -> bool:
    loops = _product_loops(kernel)
    return bool(loops) and all(loop.trips for loop in loops)


def _by_column(kernel: Kernel) -> dict[int, list[str]]:
    """The arguments that the sums read for each column, and which other loops index them."""
    i, j, g, k = (kernel.loops(name)[0] for name in "ijgk")
    return {
        load.buffer.index: [loop.label.data for loop in (g, k) if not load.is_invariant_in(loop)]
        for load in ops_in(g, LoadOp)
        if isinstance(load.buffer, BlockArgument)
        and load.is_invariant_in(i)
        and not load.is_invariant_in(j)
    }


def schedule_weight_only(kernel: Kernel, cpu: Cpu, weights: Container[int | str]) -> Kernel:
    labels = {loop.index: name for loop, name in zip(_product_loops(kernel), "ijgk", strict=True)}
    kernel = with_labels(kernel, labels, [_ZEROS])
    m, n = (kernel.loops(name)[0].trips for name in "ij")
    is_threaded = upper_bound(work_in(kernel.loops("i")[0])) >= MIN_THREADED_WORK * _VECTORS
    columns = capped(n, _VECTORS * cpu.vector_bytes // 4)
    # Beside the accumulators, two rows' worth of registers hold the bytes and the weights.
    most_rows = cpu.vector_registers // _VECTORS - 2
    rows = ceil_div(m, ceil_div(m, most_rows)) if is_static(m) else capped(m, most_rows)
    operands, steps = _by_column(kernel), _BYTES_AHEAD // columns
    ahead = {"k": steps, "g": ceil_div(steps, max(typical(kernel.loops("k")[0].trips), 1))}

    kernel = kernel.tile({"i": rows}).tile({"j": columns})
    kernel = kernel.reorder("j.0", "i.0", "g", "k", "i.1", "j.1")
    for position, loops in operands.items():
        name, is_weight = f"packed{position}", position in weights and is_static(n)
        at, layout = (None, ["j.0", *loops, "j.1"]) if is_weight else ("j.0", [*loops, "j.1"])
        kernel = kernel.stage(position, at=at, layout=layout, into=name, own_loops=True)
        kernel = kernel.vectorize(f"{name}.j.1")
        if is_weight and loops:  # Codes and scales are asked for equally early.
            kernel = kernel.prefetch(name, loops[-1], ahead[loops[-1]])
        if "k" not in loops and spec_of(kernel.buffers(name)[0]).element == U8:
            # Zero points are widened once for each group, into registers.
            kernel = kernel.stage(name, at="g", layout=["j.1"], into=_ZEROS).widen(_ZEROS, "i32")
    if is_threaded:
        kernel = kernel.bind("j.0")
    if is_static(m % rows):
        kernel = kernel.peel("i.1", at="i.0").peel("j.1", at="j.0")
        return kernel.vectorize("j.1").unroll("i.1")
    kernel = kernel.peel("j.1", at="j.0").multiversion("i.1", around="g").vectorize("j.1")
    for version in (name for name in (WHOLE, TAIL) if name in kernel.loop_names):
        kernel = kernel.vectorize(f"{version}.j.1").unroll(f"{version}.i.1")
    return kernel
