"""Finds the parts of a kernel whose product streams its weight, and gives them known labels."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects import func
from xdsl.ir import BlockArgument, SSAValue

from ....dialects.ccuo.operators.blockwise_int8 import Int8BlockwiseMatmul
from ....dialects.ccuo.operators.linear import Matmul
from ....dialects.ccuo.operators.scaled_products import WeightOnlyMatmul
from ....dialects.task.ops import ANCHOR
from ....dialects.tile.copies import perfect_nest
from ....dialects.tile.loops import ForOp, loops_around
from ....dialects.tile.memory import AccessOp, BufferOp, LoadOp, StoreOp
from ....passes.aie.costs.gemv_time import PANEL
from ....passes.graph.projections import FEW_ROWS
from ....passes.loop.editing import accesses_to
from ....passes.loop.relabeling import with_labels
from ....passes.loop.schedule import Kernel
from ....support.errors import TegulaError
from ....support.ir.labels import label_of
from ....support.ir.records import get_text
from ....support.ir.rewriting import ops_in
from ....support.sizes import is_static

_SUMS = {
    Matmul.name: ["k"],
    WeightOnlyMatmul.name: ["g", "k"],
    Int8BlockwiseMatmul.name: ["g", "word", "k"],
}
_MOST_GRANULE = 512
BEFORE = "before"
PRODUCT = "product"  # The buffer that a sequel reads.


class StreamedProduct(NamedTuple):
    """The product has the loops `i` and `j`, and then the `sums`.

    A pointwise nest may follow, with the loops `row` and `column`. The loops before the product are
    `before0`, `before1`, and so on.
    """

    kernel: Kernel
    sums: list[str]
    has_sequel: bool

    @property
    def is_packed(self) -> bool:
        return self.sums != _SUMS[Matmul.name]

    @property
    def has_group_sums(self) -> bool:
        """Whether the last nest before the product adds up the bytes of each group of a row."""
        return self.sums == _SUMS[Int8BlockwiseMatmul.name]


def nests_of(function: func.FuncOp) -> list[ForOp]:
    return [op for op in function.body.ops if isinstance(op, ForOp)]


def product_loops(scope: func.FuncOp | ForOp) -> list[ForOp]:
    """Those around the deepest update of the last nest that has any, from `scope` on."""
    updates = [op for op in ops_in(scope, StoreOp) if op.combiner]
    nests = [loops_around(op, scope) for op in updates]
    return max((x for x in nests if x[:1] == nests[-1][:1]), key=len, default=list[ForOp]())


def unstaged_accesses(scope: ForOp) -> list[tuple[int, AccessOp]]:
    """For each argument, in their order, the first access that is not in a vectorized copy."""
    found: dict[int, AccessOp] = {}
    for access in ops_in(scope, AccessOp):
        if isinstance(access.buffer, BlockArgument) and not loops_around(access)[-1].vector:
            found.setdefault(access.buffer.index, access)
    return sorted(found.items(), key=lambda each: each[0])


def gemv_nest(kernel: Kernel) -> StreamedProduct | None:
    """None unless its weight is packed, or meets only a few rows."""
    anchor, function = get_text(kernel.function, ANCHOR) or "", kernel.function
    sums, loops = _SUMS.get(anchor, []), product_loops(function)
    if not sums or len(loops) != 2 + len(sums):
        return None
    if not all(is_static(loop.trips) and loop.trips for loop in ops_in(function, ForOp)):
        return None
    if anchor == Matmul.name and (loops[0].trips > FEW_ROWS or _is_masked(loops[0])):
        return None
    nests = nests_of(function)
    before, after = nests[: nests.index(loops[0])], nests[nests.index(loops[0]) + 1 :]
    labels: dict[SSAValue, str] = {
        x.index: name for x, name in zip(loops, ["i", "j", *sums], strict=True)
    }
    earlier = (loop for nest in before for loop in ops_in(nest, ForOp))
    labels |= {loop.index: f"{BEFORE}{n}" for n, loop in enumerate(earlier)}
    labels |= {op.result: f"own{n}" for n, op in enumerate(ops_in(function, BufferOp))}
    labels |= _sequel_labels(loops[0], after) if after else {}
    return StreamedProduct(_with_weights_inlined(with_labels(kernel, labels)), sums, bool(after))


def granule_of(nest: StreamedProduct) -> int:
    """The fewest whole panels of the result that need only their own part of the product."""
    if not nest.has_sequel:
        return PANEL
    kernel = nest.kernel
    (rows,), (columns,), (product,) = kernel.loops("row"), kernel.loops("column"), kernel.loops("j")
    at: dict[Hashable, Any] = {rows.index: 0, columns.index: np.arange(columns.trips)}
    reads = accesses_to(kernel.buffers(PRODUCT)[0], rows)
    taken = np.stack(
        np.broadcast_arrays(*(x.position.evaluate(lambda v: at[v.key]) for x in reads))
    )
    for granule in range(PANEL, min(columns.trips, _MOST_GRANULE) + 1, PANEL):
        width = granule * product.trips // columns.trips
        divides = width > 0 and columns.trips % granule == 0
        if divides and (taken // width == at[columns.index] // granule).all():
            return granule
    raise TegulaError("what follows the product needs columns of it that are far apart")


def _is_masked(nest: ForOp) -> bool:
    return any(op.mask for op in ops_in(nest, AccessOp))


def _sequel_labels(product: ForOp, nests: list[ForOp]) -> dict[SSAValue, str]:
    loops = perfect_nest(nests[0])
    stores = [op for op in ops_in(product, StoreOp) if not product.is_ancestor(op.buffer.owner)]
    is_pointwise = len(nests) == 1 and len(loops) == len(ops_in(nests[0], ForOp)) == 2
    if not (is_pointwise and len(stores) == 1 and loops[0].trips == product.trips):
        raise TegulaError("what follows the product is not one nest over its rows and columns")
    if not isinstance(stores[0].buffer.owner, BufferOp):
        raise TegulaError("the product is both a result and read again")
    return {loops[0].index: "row", loops[1].index: "column", stores[0].buffer: PRODUCT}


def _with_weights_inlined(kernel: Kernel) -> Kernel:
    """What differs by column is computed where it is used, as when scales are widened."""
    (columns,) = kernel.loops("j")
    loads = (op for op in ops_in(columns, LoadOp) if not op.is_invariant_in(columns))
    for buffer in dict.fromkeys(op.buffer for op in loads if isinstance(op.buffer.owner, BufferOp)):
        if not any(isinstance(op, StoreOp) for op in accesses_to(buffer, columns)):
            kernel = kernel.inline(label_of(buffer) or "")
    return kernel
