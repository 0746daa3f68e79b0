"""The GPU's schedule for few rows times a matrix, and for any rows times packed weights.

    for j.0.0, i.0 as work-groups               some columns, and up to 8 rows
      for slice.0, across, slice.1 as threads   K is split among them; neighbours read neighbours
        for step                                16 bytes of the matrix, into registers
          for row, column, lane unrolled        unpack, multiply and add
      for i.1, j.0.1, j.1 as threads            add the slices' sums, in two levels if they are many
        whatever is fused after the product, and the store

The matrix is read where it lies, in its own type, so a model holds it once for all numbers of rows.
If that number varies by call, the kernel has one version for few rows and one for many.
"""

import math
from collections.abc import Callable, Sequence

from xdsl.ir import BlockArgument, SSAValue

from ...dialects.tile.footprints import footprint
from ...dialects.tile.loops import ForOp, loops_around
from ...dialects.tile.memory import LoadOp
from ...passes.loop.boxes import StageBox
from ...passes.loop.editing import accesses_to, capped, is_in_range
from ...passes.loop.joining import joined
from ...passes.loop.relabeling import with_labels
from ...passes.loop.schedule import Kernel
from ...passes.loop.schedule_catalog import PARAMETERS
from ...passes.loop.split_reduction import SplitReduction
from ...passes.targets.search_space import SearchSpace
from ...support.devices.gpu import THREAD, WORKGROUP, Gpu
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.ir.labels import label_of
from ...support.ir.records import get_record
from ...support.ir.rewriting import ops_in
from ...support.ir.watching import remark
from ...support.maths.shapes import ceil_div
from ...support.sizes import Size, is_static, lower_bound, names_in, typical, upper_bound
from ...support.tensors.elements import TensorSpec
from .gemv_nest import PACKED_PRODUCTS, GemvNest, gemv_nest
from .gemv_tiling import (
    COMBINERS,
    FEW_ROWS,
    LOAD_BYTES,
    GemvProblem,
    GemvTiling,
    derived,
    is_tree,
)

_CHUNK = (
    4  # Bytes of codes whose factors are loaded together, which bounds the registers for those.
)
_SMALL_GROUP_BYTES = 4 * LOAD_BYTES  # A thread takes such a group whole.
_MOST_STAGED = 256  # Elements of a box in registers.
_MANY_ROWS = 128  # What the version for many rows is tiled for, if the typical call has few.
_LOADED = "loaded"
_RESULTS = "i.1", "j.0.1", "j.1"  # The loops over those of a work-group.

Schedule = Callable[[Kernel, Gpu], Kernel | None]


def _takes(operands: Sequence[TensorSpec]) -> bool:
    rows, matrix, *scales = operands
    return bool(scales) or min(rows.shape[-2], matrix.shape[-1]) <= FEW_ROWS


SPACE = SearchSpace(
    "gemv",
    ("matmul", *PACKED_PRODUCTS),
    {
        "columns": (0, 1, 2, 4, 8),
        "column_threads": (0, 2, 4, 8, 16, 32),
        "slices": (0, 4, 8, 16, 32, 64, 128),
        "adjacent": (0, 1, 2, 8, 32),
        "unroll": (0, 1, 2, 4, 8),
    },
    _takes,
)


def schedule_gemv(kernel: Kernel, gpu: Gpu, many_rows: Schedule) -> Kernel | None:
    """`many_rows` schedules a plain matmul for the calls that have those, if others have few."""
    if (nest := gemv_nest(kernel.function)) is None:
        return None
    try:
        return _in_versions(kernel, nest, gpu, many_rows)
    except TegulaError as refusal:  # What is fused around it may be beyond the analysis.
        if PARAMETERS in kernel.function.attributes:
            raise
        remark(kernel.function, f"this product's matrix is not streamed: {refusal.message}")
        return None


def _in_versions(kernel: Kernel, nest: GemvNest, gpu: Gpu, many_rows: Schedule) -> Kernel | None:
    m, usual = nest.rows.trips, max(typical(nest.rows.trips), 1)
    is_packed, has_few = nest.group is not None, usual <= FEW_ROWS
    may_have_few = lower_bound(m) <= FEW_ROWS and (has_few or _may_be_a_step(nest))
    if upper_bound(m) <= FEW_ROWS or (is_packed and not may_have_few):
        return _streamed(kernel, gpu, usual)
    if not may_have_few:
        return None
    untuned = _without_parameters(kernel)
    few = _streamed(kernel, gpu, usual) if has_few else _streamed(untuned, gpu, 1)
    rest = untuned if has_few else kernel
    if is_packed:
        many = _streamed(rest, gpu, _MANY_ROWS if has_few else usual)
    else:
        many = many_rows(rest, gpu) or rest
    return joined(m - FEW_ROWS, few, many, into="few")


def _may_be_a_step(nest: GemvNest) -> bool:
    """Whether its rows count tokens or samples, and not windows, and all meet one matrix."""
    m, read = nest.rows.trips, nest.matrix_read
    is_count = is_static(m - math.prod(map(Size.named, names_in([m]))))
    return is_count and read is not None and all(map(read.is_invariant_in, nest.batch))


def _without_parameters(kernel: Kernel) -> Kernel:
    """They are for the version that runs at the typical sizes."""
    function = kernel.function.clone()
    function.attributes.pop(PARAMETERS, None)
    return Kernel(function)


def _streamed(kernel: Kernel, gpu: Gpu, rows: int) -> Kernel:
    nest = gemv_nest(kernel.function)
    assert nest is not None
    gemv = _Gemv(kernel, nest)
    asked = get_record(kernel.function, PARAMETERS, GemvTiling) or GemvTiling()
    tiling = derived(asked, gemv.problem(rows), gpu)
    gemv.split_sums(tiling)
    gemv.tile_results(tiling)
    gemv.load_vectors()
    gemv.mark(tiling)
    return gemv.kernel


class _Gemv:
    """The steps of the schedule, each of which leaves its result in `kernel`."""

    def __init__(self, kernel: Kernel, nest: GemvNest) -> None:
        self._nest = nest
        self._batch = [f"batch{axis}" for axis in range(len(nest.batch))]
        loops = [*nest.batch, nest.rows, nest.columns, nest.group, nest.depth, nest.word]
        names = zip(loops, [*self._batch, "i", "j", "g", "k", "byte"], strict=True)
        self.kernel = with_labels(kernel, {loop.index: name for loop, name in names if loop})

        unit = nest.matrix_bytes * (nest.word.trips if nest.word else 1)
        self._lanes = 1 if nest.is_along_columns else capped(nest.depth.trips, LOAD_BYTES // unit)
        is_unpacked_to_floats = nest.group is not None and nest.word is None
        self._chunk = math.gcd(self._lanes, _CHUNK) if is_unpacked_to_floats else self._lanes
        has_small_groups = upper_bound(nest.depth.trips) * unit <= _SMALL_GROUP_BYTES
        self._splits_groups = nest.group is not None and has_small_groups
        # The loops of one step, and that whose iterations each have one load of the matrix.
        self._step = ["k.0"] * self._splits_groups + ["k.1", "row", "column", "k.2"]
        self._step += ["byte"] * (nest.word is not None)
        self._load = "k.0" if self._splits_groups else "step"

    def problem(self, rows: int) -> GemvProblem:
        nest = self._nest
        loads = ceil_div(nest.depth.trips, self._lanes)
        steps = nest.group.trips if nest.group and self._splits_groups else loads
        depth = typical(nest.depth.trips) if self._splits_groups else self._lanes
        terms = depth * (nest.word.trips if nest.word else 1)
        return GemvProblem(
            max(typical(math.prod(loop.trips for loop in nest.batch)), 1),
            rows,
            max(typical(nest.columns.trips), 1),
            max(typical(steps), 1),
            LOAD_BYTES // nest.matrix_bytes if nest.is_along_columns else 1,
            terms * sum(spec_of(read.buffer).element.size for read in nest.row_reads),
            spec_of(nest.update.buffer).element.size,
        )

    def _relabel(self, labels: dict[str, str], inside: str | None = None) -> None:
        scopes = self.kernel.loops(inside) if inside else [self.kernel.function]
        loops = (loop for scope in scopes for loop in ops_in(scope, ForOp))
        wanted: dict[SSAValue, str] = {
            loop.index: labels[loop.label.data] for loop in loops if loop.label.data in labels
        }
        self.kernel = with_labels(self.kernel, wanted)

    def split_sums(self, tiling: GemvTiling) -> None:
        shared = "g" if self._splits_groups else "k.0"
        kernel = self.kernel.tile({"k": (self._lanes // self._chunk, self._chunk)})
        self.kernel = _split(kernel, shared, tiling.slices)
        self._relabel({f"{shared}.part": "slice", f"{shared}.step": "step", f"{shared}.sum": "sum"})
        kernel = self.kernel.tile({"slice": tiling.adjacent})
        self.kernel = _split(kernel, "sum", COMBINERS) if is_tree(tiling.slices) else kernel

    def tile_results(self, tiling: GemvTiling) -> None:
        combiner = ["sum.part"] * is_tree(tiling.slices)
        kernel = self.kernel.tile({"i": tiling.rows}).tile({"j": tiling.columns})
        kernel = kernel.tile({"j.0": tiling.column_threads})
        # Work-groups that read the same columns are neighbours, and find those in the cache.
        groups = ["j.0.0", "i.0"] + ["g"] * ("g" in kernel.loop_names)
        self.kernel = kernel.reorder(*groups, "slice.0", "slice.1", *combiner, *_RESULTS)
        self._relabel(dict(zip(_RESULTS, ("row", "across", "column"), strict=True)), "slice.1")
        kernel = self.kernel.reorder("across", "slice.1", "step", *self._step)
        self.kernel = kernel.reorder(*_RESULTS, *combiner) if combiner else kernel

    def load_vectors(self) -> None:
        """A load for each column of the matrix, and then for each chunk one for each row."""
        (body,) = self.kernel.loops("k.2")
        rows, columns = (x for x in loops_around(body) if x.label.data in ("row", "column"))
        sites: dict[int | str, str] = {}
        for read in ops_in(body, LoadOp):
            is_of_rows = read.is_invariant_in(columns) and not read.is_invariant_in(rows)
            at = "k.1" if is_of_rows else self._load
            if _is_worth_staging(read.buffer, self.kernel.loops(at)[0], body):
                sites[_key(read.buffer)] = at
        for number, (buffer, at) in enumerate(sites.items()):
            self.kernel = self.kernel.apply(StageBox(buffer, at, f"{_LOADED}{number}"))
        if rows.conditions:  # Without a test between them, rows share the unpacking.
            copies = [x.label.data for x in ops_in(self.kernel.loops("k.1")[0], ForOp)]
            of_rows = (x for x in copies if x.startswith(_LOADED) and x.endswith(".0"))
            self.kernel = self.kernel.round_up("row", *of_rows)

    def mark(self, tiling: GemvTiling) -> None:
        kernel, has_tree = self.kernel, is_tree(tiling.slices)
        (thread,) = kernel.loops("slice.1")
        loops = ops_in(thread, ForOp)[1:]
        inner = [x.label.data for x in loops if not x.vector or x.trips > x.lanes]
        for name in (*dict.fromkeys(inner), *(["sum.step", "sum.sum"] if has_tree else ["sum"])):
            kernel = kernel.unroll(name, tiling.unroll if name == "step" else None)
        for name in ("slice.0", "across", "slice.1", *_RESULTS, *["sum.part"] * has_tree):
            kernel = kernel.bind(name, THREAD)
        outermost, *others = *self._batch, "j.0.0", "i.0"
        kernel = kernel.bind(outermost, WORKGROUP, threads=tiling.slices * tiling.column_threads)
        for name in others:
            kernel = kernel.bind(name, WORKGROUP)
        self.kernel = kernel


def _split(kernel: Kernel, loop: str, parts: int) -> Kernel:
    return kernel.apply(SplitReduction(loop, parts, interleave=True, reassociate=True))


def _key(buffer: SSAValue) -> int | str:
    return buffer.index if isinstance(buffer, BlockArgument) else label_of(buffer) or ""


def _is_worth_staging(buffer: SSAValue, scope: ForOp, body: ForOp) -> bool:
    """Whether an iteration of `scope` reads all of a small box, with neighbours in memory."""
    reads = accesses_to(buffer, scope)
    extents = [span.extent for span in footprint(reads, scope)]
    if not (extents and is_static(*extents) and all(map(is_in_range, reads))):
        return False
    loops = [*loops_around(body, scope), *ops_in(body, ForOp)]
    elements = sum(math.prod(x.trips for x in loops if not op.is_invariant_in(x)) for op in reads)
    return extents[-1] > 1 and math.prod(extents) <= capped(elements, _MOST_STAGED)
