"""Attention's two products in vector registers, with a query in each lane.

`dot.bf16` takes two steps of a sum at once. For it, the queries, the weights and the values are
packed in pairs of rows. The keys are summed along their rows, and have their pairs already.
"""

from collections.abc import Sequence
from contextlib import suppress

from ...passes.loop.schedule import Kernel
from ...support.devices.cpu import Cpu
from ...support.errors import TegulaError
from ...support.sizes import is_static
from ...support.tensors.elements import BF16, F32
from .amx import UNITS
from .instructions import DOT_BF16
from .multiplying import ProductMethod

ROWS = 6  # With two vectors each, 12 accumulators and their factors fit the least 16 registers.
_DOTS = ProductMethod(BF16, DOT_BF16)
_LANES = 16  # Of `dot.bf16`.


def pays_in_dots(cpu: Cpu, width: int) -> bool:
    """Whether `dot.bf16` is this CPU's fastest way to multiply bf16."""
    if not is_static(width) or UNITS[BF16, BF16, F32].product.form_on(cpu):
        return False
    return _DOTS.form_on(cpu) is not None and _DOTS.rate_on(cpu) > ProductMethod(F32).rate_on(cpu)


def product_in_vectors(kernel: Kernel, name: str, columns: int) -> Kernel:
    """`name` is the prefix of its loops, and the microkernel takes `columns` queries."""
    kernel = _microkernel(kernel, name, columns, [f"{name}.step"])
    return kernel.vectorize(f"{name}.lane.1").unroll(f"{name}.row.1")


def product_in_dots(kernel: Kernel, name: str, columns: int) -> Kernel:
    row, lane, step = (f"{name}.{loop}" for loop in ("row", "lane", "step"))
    kernel = kernel.tile({step: _DOTS.group})
    if name == "qk":
        kernel = _in_pairs(kernel, "queries", step, along=lane, at="block")
    else:
        kernel = _in_pairs(kernel, "weights", step, along=lane, at="keys")
        kernel = _in_pairs(kernel, "values", step, along=row, at="keys")
    kernel = _microkernel(kernel, name, columns, [f"{step}.0", f"{step}.1"])
    kernel = kernel.tensorize(f"{lane}.1", DOT_BF16).vectorize(f"{lane}.1", _LANES)
    return kernel.unroll(f"{lane}.1").unroll(f"{row}.1")


def _in_pairs(kernel: Kernel, buffer: str, step: str, *, along: str, at: str) -> Kernel:
    """Pack a buffer that is contiguous in `along`, in each iteration of `at`."""
    packed = f"{buffer}.packed"
    layout = [f"{step}.0", along, f"{step}.1"]
    kernel = kernel.stage(buffer, at=at, only=layout[0], layout=layout, into=packed, own_loops=True)
    pairs, lanes, pair = (f"{packed}.{loop}" for loop in layout)
    # In single vectors, so that the two rows are stored interleaved and not scattered.
    kernel = kernel.tile({lanes: _LANES}).peel(pair, at=pairs).peel(f"{lanes}.1", at=f"{lanes}.0")
    return kernel.vectorize(f"{lanes}.1").unroll(pair)


def _microkernel(kernel: Kernel, name: str, columns: int, steps: Sequence[str]) -> Kernel:
    """The first of `steps` goes around it, and a second one, over a pair, innermost."""
    row, lane, (step, *pair) = f"{name}.row", f"{name}.lane", steps
    has_tail = any(loop.conditions for loop in kernel.loops(row))
    kernel = kernel.tile({row: ROWS, lane: columns})
    kernel = kernel.reorder(f"{lane}.0", f"{row}.0", step, f"{row}.1", f"{lane}.1", *pair)
    if pair:
        kernel = kernel.pad_with_zeros(*pair)
    if name == "pv":
        layout = [f"{row}.1", f"{lane}.1"]
        kernel = kernel.stage("sums", at=f"{row}.0", layout=layout, into="registers")
    elif has_tail:
        with suppress(TegulaError):  # Unless the keys are packed, their tail stays.
            kernel = kernel.round_up(f"keys.{row}").round_up(f"{row}.1")
    return kernel.peel(f"{row}.1", at=f"{row}.0").peel(f"{lane}.1", at=f"{lane}.0")
