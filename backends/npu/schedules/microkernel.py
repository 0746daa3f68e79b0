"""The microkernel of a product in a core, for any family of schedules.

    for i.0, j.0            a block of C comes to the accumulators
      for k.0               instructions, which are the loops i.1, k.1, j.1

The matrix instruction takes each operand as one dense block, so the buffers are laid out in blocks.
"""

from collections.abc import Mapping
from typing import NamedTuple

from ....dialects.tile.loops import ForOp
from ....dialects.tile.memory import AccessOp
from ....passes.aie.costs.overlay_time import LANES
from ....passes.loop.bfp16 import RoundToBfp16
from ....passes.loop.coalescing import Coalesce
from ....passes.loop.schedule import Kernel
from ....support.devices.npu import MatrixInstruction
from ....support.ir.ir_types import spec_of
from ....support.ir.rewriting import ops_in
from ....support.tensors.elements import U8

_BY_SIGNS = {(True, False): "mac.ui8.i8", (False, True): "mac.i8.ui8", (True, True): "mac.ui8"}


class BlockProduct(NamedTuple):
    """The labels of a perfect nest `c[i, j] += a[i, k] * b[k, j]`, with the loops in any order.

    No other loops have these labels, and they have no tails. The buffers are local, with their axes
    in any order, and may have further ones.
    """

    i: str
    j: str
    k: str
    a: str
    b: str
    c: str


def multiply_in_blocks(
    kernel: Kernel,
    product: BlockProduct,
    mac: MatrixInstruction,
    steps: Mapping[str, str] | None = None,
) -> Kernel:
    """For bfp16, a factor is rounded in its buffer, after the last statement that stores to it.

    `steps` has, by a factor's buffer, a loop that fills it part by part. It is then rounded so too.
    """
    i, j, k, a, b, c = product
    r, s, t = mac.shape
    kernel = _in_blocks(kernel, a, {i: r, k: s}, outer=(i, k))
    kernel = _in_blocks(kernel, b, {k: s, j: t}, outer=(j, k))
    kernel = _in_blocks(kernel, c, {i: r, j: t}, outer=(i, j))
    kernel = kernel.tile({i: r}).tile({j: t}).tile({k: s})
    left, right = (spec_of(kernel.buffers(factor)[0]) for factor in (a, b))
    name = _BY_SIGNS.get((left.element == U8, right.element == U8), mac.name)
    kernel = as_instructions(kernel, i, j, k, name)
    for factor, axis in ((a, left.rank - 1), (b, right.rank - 2)) if mac.is_bfp16 else ():
        kernel = kernel.apply(RoundToBfp16(factor, axis, (steps or {}).get(factor)))
    return kernel


def as_instructions(kernel: Kernel, i: str, j: str, k: str, instruction: str) -> Kernel:
    """For a product whose three loops have been tiled by the instruction's shape."""
    kernel = kernel.reorder(f"{i}.0", f"{j}.0", f"{k}.0", f"{i}.1", f"{k}.1", f"{j}.1")
    kernel = kernel.vectorize(f"{j}.1").unroll(f"{i}.1").unroll(f"{k}.1")
    return kernel.tensorize(f"{i}.1", instruction)


def cleared_in_order(kernel: Kernel, mac: MatrixInstruction) -> Kernel:
    """One loop goes through the blocks of sums as they lie in memory."""
    (r, _, t), loops = mac.shape, ("clear.i.0", "clear.j.0", "clear.i.1", "clear.j.1")
    kernel = kernel.tile({"clear.i": r, "clear.j": t})
    return kernel.apply(Coalesce(loops, "clear")).vectorize("clear", LANES)


def _in_blocks(
    kernel: Kernel, buffer: str, block: dict[str, int], outer: tuple[str, str]
) -> Kernel:
    """Its last axes become the blocks, in the order `outer`, and then the elements of one."""
    loops = {label: kernel.loops(label)[0] for label in block}
    buffers = kernel.buffers(buffer)
    rows, columns = loops.values()
    nest = rows if columns.is_ancestor(rows) else columns
    access = next(op for op in ops_in(nest, AccessOp) if op.buffer in buffers)
    axes = {label: _axis_along(access, loop) for label, loop in loops.items()}
    first, second = sorted(axes, key=axes.__getitem__)
    kernel = kernel.split_axis(buffer, axes[second], [block[second]])
    kernel = kernel.split_axis(buffer, axes[first], [block[first]])
    axes[second] += 1
    blocked = [*(axes[label] for label in outer), *(axes[label] + 1 for label in block)]
    others = [
        axis for axis in range(spec_of(kernel.buffers(buffer)[0]).rank) if axis not in blocked
    ]
    return kernel.lay_out(buffer, [*others, *blocked])


def _axis_along(access: AccessOp, loop: ForOp) -> int:
    return next(axis for axis, index in enumerate(access.expressions) if index.uses(loop.index))
