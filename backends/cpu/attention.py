"""The CPU's schedule for attention: each of its two products gets a tile in registers."""

from contextlib import suppress

from ...dialects.task.ops import ANCHOR
from ...passes.loop.generic import MIN_THREADED_WORK, schedule_generically, work_in
from ...passes.loop.schedule import Kernel
from ...support.devices.cpu import Cpu
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.ir.records import get_text
from .transposes import transposed, transposition_in

_ROWS = 6  # With two vectors each, 12 totals and their factors fit the least 16 registers.


def is_blocked_attention(kernel: Kernel) -> bool:
    """Whether it takes queries in blocks, and has enough work to repay a schedule of its own."""
    is_attention = get_text(kernel.function, ANCHOR) in ("attention", "flash_attention")
    if not is_attention or "qk.lane" not in kernel.loop_names:
        return False
    is_empty = any(kernel.loops(name)[0].trips == 0 for name in ("qk.step", "pv.row"))
    return not is_empty and work_in(kernel.loops("b")[0]) >= 8 * MIN_THREADED_WORK


def schedule_attention(kernel: Kernel, cpu: Cpu) -> Kernel:
    lanes = cpu.vector_bytes // spec_of(kernel.buffers("scores")[0]).element.size
    columns = min(cpu.vector_registers // 8 * lanes, kernel.loops("qk.lane")[0].trips)
    for product in ("qk", "pv"):
        row, lane, step = (f"{product}.{name}" for name in ("row", "lane", "step"))
        kernel = kernel.tile({row: _ROWS, lane: columns})
        kernel = kernel.reorder(f"{lane}.0", f"{row}.0", step, f"{row}.1", f"{lane}.1")
        if product == "pv":
            layout = [f"{row}.1", f"{lane}.1"]
            kernel = kernel.stage("sums", at=f"{row}.0", layout=layout, into="registers")
        kernel = kernel.peel(f"{row}.1", at=f"{row}.0").peel(f"{lane}.1", at=f"{lane}.0")
        kernel = kernel.vectorize(f"{lane}.1").unroll(f"{row}.1")
    for name in "mask0", "kept0", "in.lane", "out.lane":
        if name in kernel.loop_names and (found := transposition_in(kernel.loops(name)[0])):
            with suppress(TegulaError):
                kernel = transposed(kernel, found)
    return schedule_generically(kernel, cpu, reassociate=True)
