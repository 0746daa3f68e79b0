"""Finds the parts of the three-loop matmul in a kernel, whatever has been fused around them."""

from collections.abc import Collection
from dataclasses import dataclass

from xdsl.dialects import arith, func
from xdsl.ir import BlockArgument, SSAValue

from ...dialects.task.ops import ANCHOR
from ...dialects.tile.dependence import is_parallel
from ...dialects.tile.loops import ForOp, loops_around
from ...dialects.tile.memory import AccessOp, BufferOp, LoadOp, StoreOp
from ...support.ir.ir_types import spec_of
from ...support.ir.labels import label_of
from ...support.ir.records import get_text
from ...support.ir.rewriting import ops_in
from ...support.maths.affine import Affine, Var
from ...support.sizes import is_static, upper_bound
from ...support.sizes.size import magnitude
from ...support.tensors.elements import Element
from .relabeling import with_labels
from .schedule import Kernel


@dataclass(frozen=True)
class MatmulOperand:
    """A buffer, by its position or name, and the batch loops that index it."""

    key: int | str
    batch: list[str]
    element: Element
    run: int
    """It advances evenly in the loop over k, up to each multiple of this."""
    is_contiguous: bool
    """Within a run."""
    has_even_rows: bool
    """Whether it advances by a fixed number of elements in the loop over i."""


@dataclass(frozen=True)
class MatmulNest:
    """`loops` are the names of those over `m`, `n` and `k`. A factor may have several reads."""

    batch: dict[str, int]
    loops: tuple[str, str, str]
    m: int
    n: int
    k: int
    a: list[MatmulOperand]
    b: list[MatmulOperand]
    accumulator: MatmulOperand
    update: StoreOp
    is_direct: bool
    """Whether each factor is one element that is at most widened."""
    is_guarded: bool = False
    """Whether data decide which matrices are multiplied, so that none can be packed ahead."""

    @property
    def factors(self) -> int:
        """How many of A and B are read from memory."""
        return len([operand for operand in (self.a, self.b) if operand])


def _operand(access: AccessOp, batch: list[ForOp], i: ForOp, k: ForOp) -> MatmulOperand:
    buffer = access.buffer
    names = [loop.label.data for loop in batch if not access.is_invariant_in(loop)]
    key = buffer.index if isinstance(buffer, BlockArgument) else label_of(buffer) or ""
    run, stride = _run(access.position, k)
    step = access.position.stride(i.index)
    has_even_rows = step is not None and is_static(step) and step > 0
    return MatmulOperand(key, names, spec_of(buffer).element, run, stride == 1, has_even_rows)


def _run(position: Affine, k: ForOp) -> tuple[int, int | None]:
    """The longest run, and the stride within it. A view of windows has seams between its taps."""
    if (stride := position.stride(k.index)) is not None:
        return k.trips, stride
    longest = k.trips // 2 if is_static(k.trips) else 1
    for run in (n for n in range(longest, 1, -1) if k.trips % n == 0):
        split = Affine.of(Var("run", k.trips // run)) * run + Affine.of(Var("step", run))
        if (stride := position.substitute({k.index: split}).stride("step")) is not None:
            return run, stride
    return 1, None


def load_behind(factor: SSAValue) -> LoadOp | None:
    """The load whose value `factor` is, or is a wider form of."""
    op = factor.owner
    if not isinstance(op, arith.ExtFOp | arith.ExtSIOp | arith.ExtUIOp):
        return op if isinstance(op, LoadOp) and not op.mask else None
    if not isinstance(load := op.input.owner, LoadOp) or load.mask:
        return None
    is_unsigned = spec_of(load.buffer).element.kind == "unsigned"
    return load if isinstance(op, arith.ExtUIOp) == is_unsigned else None


def matmul_nest(kernel: func.FuncOp) -> MatmulNest | None:
    """None if the kernel is not one unscheduled matmul, or has nothing to multiply."""
    anchor = get_text(kernel, ANCHOR)
    sums = (store for store in ops_in(kernel, StoreOp) if store.combiner == "add")
    updates = [op for op in sums if isinstance(op.value.owner, arith.MulfOp | arith.MuliOp)]
    if anchor not in (None, "matmul", "indexed_matmul") or (anchor is None and len(updates) > 1):
        return None
    # Stages that are fused around an operator's matmul may sum products too, as a norm does.
    least = 2 if anchor is None else int(len(updates) > 1)
    nests = [nest for nest in map(_nest_around, updates) if nest and nest.factors >= least]
    nests = [nest for nest in nests if anchor or _has_independent_results(nest)]
    return max(nests, key=lambda x: (x.factors, magnitude(x.m * x.n * x.k)), default=None)


def _has_independent_results(nest: MatmulNest) -> bool:
    """A nest that reads its own results, or shares them among rows, only looks like a matmul."""
    own = (x for x in loops_around(nest.update)[-3:] if x.label.data in nest.loops[:2])
    return all(map(is_parallel, own))


def labelled_matmul(
    kernel: Kernel, new_buffers: Collection[str]
) -> tuple[Kernel, MatmulNest] | None:
    """The kernel and its matmul, in which a schedule can address each part by its label.

    An operator's loops are then `i`, `j` and `k`. A user's keep their labels.
    """
    if (nest := matmul_nest(kernel.function)) is None:
        return None
    wanted: dict[SSAValue, str] = {}
    if ANCHOR in kernel.function.attributes:
        loops = {loop.label.data: loop.index for loop in loops_around(nest.update)}
        wanted = {loops[old]: new for old, new in zip(nest.loops, "ijk", strict=True)}
        if isinstance(nest.update.buffer.owner, BufferOp):
            wanted[nest.update.buffer] = "total"
    labelled = with_labels(kernel, wanted, new_buffers)
    return labelled, nest if labelled is kernel else matmul_nest(labelled.function) or nest


def _nest_around(update: StoreOp) -> MatmulNest | None:
    loops = loops_around(update)
    batch, own = loops[:-3], loops[-3:]
    depths = [loop for loop in own if update.is_invariant_in(loop)]
    if len(own) < 3 or not depths or any(loop.trips == 0 for loop in loops):
        return None
    if any(loop.conditions for loop in loops if loop in own or upper_bound(loop.trips) > 1):
        return None
    k, owner = depths[-1], update.buffer.owner
    i, j = (loop for loop in own if loop is not k)
    if len(depths) > 1 and isinstance(owner, BufferOp) and owner.parent is not j.block:
        return None
    is_guarded = any(loop.conditions for loop in batch)
    if is_guarded and i.trips == 1:  # Packing would be a second pass over what is read just once.
        return None

    def operands(own: ForOp, other: ForOp) -> list[MatmulOperand]:
        reads = (op for op in ops_in(loops[-1], LoadOp) if not op.is_invariant_in(own))
        found = {read.buffer: read for read in reads if read.is_invariant_in(other)}
        return [_operand(read, batch, i, k) for read in found.values()]

    a, b, product = operands(i, j), operands(j, i), update.value.owner
    assert isinstance(product, arith.MulfOp | arith.MuliOp)
    return MatmulNest(
        {loop.label.data: loop.trips for loop in batch},
        (i.label.data, j.label.data, k.label.data),
        *(i.trips, j.trips, k.trips),
        *(a, b, _operand(update, batch, i, k)),
        update,
        is_direct=len(a) == len(b) == 1 and all(map(load_behind, product.operands)),
        is_guarded=is_guarded,
    )
