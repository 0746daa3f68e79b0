"""The CPU's schedule for Winograd's convolution.

    for block on threads                some tiles, whose planes stay in L2
      for in                            the input transform, in vectors of channels
      for panel                         as many filters as a microkernel is wide
        for plane: for i.0              a microkernel: some tiles times a plane of the filters
        for out                         the output transform and the guard, in vectors of filters
          if doubted                    a microkernel: the direct sums of the tile's four positions
          whatever is fused after the convolution, and the store

With few blocks, the threads share each one's tiles and then its panels instead.
"""

from xdsl.ir import BlockArgument

from ...dialects.ccuo.operators.winograd import ROWS
from ...dialects.task.ops import ANCHOR
from ...dialects.tile.memory import MAX_STACK_BYTES, LoadOp
from ...passes.loop.schedule import Kernel
from ...support.devices.cpu import Cpu
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.ir.records import get_text
from ...support.ir.rewriting import ops_in
from ...support.ir.watching import remark
from ...support.maths.shapes import ceil_div
from ...support.sizes import is_static, typical

_UNROLL = 4
_COPIES_PER_CORE = 4  # Of a block's buffers, if they are too large for the stack.


def is_winograd(kernel: Kernel) -> bool:
    if get_text(kernel.function, ANCHOR) != "winograd_conv" or "k" not in kernel.loop_names:
        return False
    blocks, *filters = (kernel.loops(name)[0].trips for name in ("block", "panel", "j", "run"))
    return is_static(*filters) and all((blocks, *filters))


def _threaded(kernel: Kernel, cpu: Cpu) -> Kernel:
    blocks, panels = (kernel.loops(name)[0].trips for name in ("block", "panel"))
    if panels > 1 and typical(blocks) <= panels:
        return kernel.bind("in").bind("panel")
    own_bytes = sum(spec_of(kernel.buffers(name)[0]).nbytes for name in ("pixels", "sums"))
    if is_static(blocks) and own_bytes > MAX_STACK_BYTES:
        return kernel.tile({"block": ceil_div(blocks, _COPIES_PER_CORE * cpu.cores)}).bind(
            "block.0"
        )
    return kernel.bind("block")


def _prefetched(kernel: Kernel) -> Kernel:
    for load in ops_in(kernel.loops("k")[0], LoadOp):
        if isinstance(load.buffer, BlockArgument):
            return kernel.prefetch(load.buffer.index, "plane", spread=True)
    return kernel


def schedule_winograd(kernel: Kernel, cpu: Cpu) -> Kernel:
    try:
        kernel = _threaded(kernel, cpu)
    except TegulaError as refusal:  # A store through views may be beyond the analysis.
        remark(kernel.function, f"this convolution has no threads: {refusal.message}")
    lanes, has_tail = cpu.vector_bytes // 4, bool(kernel.loops("i")[0].conditions)
    kernel = kernel.vectorize("channel", lanes).vectorize("back", lanes).vectorize("filter")

    row, column, filter_ = "direct.row", "direct.column", "direct.j"
    kernel = kernel.reorder("down", "across", "direct.k", row, column, filter_)
    kernel = kernel.vectorize(filter_).unroll(column).unroll(row)

    kernel = _prefetched(kernel.tile({"i": ROWS}).reorder("i.0", "run", "k", "i.1", "j"))
    kernel = kernel.round_up("i.1") if has_tail else kernel.peel("i.1", at="i.0")
    kernel = kernel.peel("k", at="run").vectorize("j").unroll("i.1")
    # On arm64, LLVM runs out of registers in an unrolled microkernel.
    return kernel if cpu.architecture == "arm64" else kernel.unroll("k", _UNROLL)
