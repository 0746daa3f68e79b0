"""The steps of the GPU's GEMM. Another inner product, as of tensor cores, can go between them."""

import math
from collections.abc import Sequence

from xdsl.ir import BlockArgument, Operation, SSAValue

from ...dialects.tile.loops import ForOp, loops_around
from ...dialects.tile.memory import AccessOp, BufferOp, LoadOp, StoreOp
from ...passes.loop.matmul_nest import MatmulNest
from ...passes.loop.relabeling import with_labels
from ...passes.loop.schedule import Kernel
from ...passes.loop.slicing import statements
from ...support.devices.gpu import THREAD, WORKGROUP
from ...support.ir.ir_types import spec_of
from ...support.ir.labels import label_of
from ...support.ir.rewriting import ops_in
from ...support.maths.affine import Affine, Var
from ...support.maths.row_major import delinearize
from ...support.sizes import typical, upper_bound
from .gemm_tiling import VECTOR_BYTES, GemmTiling

A, B = "a.local", "b.local"
_NEXT = {A: "a.next", B: "b.next"}  # The next slab, in registers.
_FRAGMENTS = {A: "a.fragment", B: "b.fragment"}  # What a thread multiplies in one step.
_BUFFERS = A, B, *_NEXT.values(), *_FRAGMENTS.values(), "total", "total.part", "total.parts"
_OWN_LOOPS = {A: "i.1", B: "j.1"}
_MOST_UNROLLED = 16  # Steps of a slab.
_TRANSPOSED_BYTES = 32  # Of a row that neighbouring threads read for a transposition: a sector.


def _distance(access: AccessOp, loop: ForOp) -> float:
    """In memory, from the loop's first iteration to its second, at the typical sizes."""
    position = access.position.with_numbers(typical)
    first, second = (position.evaluate(lambda x, n=n: n * (x.key is loop.index)) for n in (0, 1))
    return abs(second - first) or math.inf


def _widest(access: AccessOp, loops: Sequence[ForOp], most: int) -> int:
    """The longest aligned vector that the access can move, along these loops taken as one."""
    extents = [loop.trips for loop in loops]
    lanes = min(most, VECTOR_BYTES // spec_of(access.buffer).element.size, math.prod(extents))
    while lanes > 1:
        lane = Affine.of(Var("lane", lanes))
        flat = Affine.of(Var("vector", math.prod(extents) // lanes)) * lanes + lane
        indices = zip(loops, delinearize(flat, extents), strict=True)
        start = access.position.substitute({loop.index: x for loop, x in indices}) - lane
        if not start.uses("lane") and start % lanes == Affine():
            break
        lanes //= 2
    return max(lanes, 1)


def is_transposed(nest: MatmulNest) -> bool:
    """Whether the results of a column are closer in memory than those of a row."""
    own = {loop.label.data: loop for loop in loops_around(nest.update)}
    i, j = (own[name] for name in nest.loops[:2])
    stores = [x for x in ops_in(i, StoreOp) if not (x.is_invariant_in(i) or x.is_invariant_in(j))]
    return bool(stores) and _distance(stores[-1], i) < _distance(stores[-1], j)


def _loops_at(op: Operation) -> dict[str, ForOp]:
    return {loop.label.data: loop for loop in loops_around(op)}


class GemmSteps:
    """Each step leaves its result in `kernel`. Its loop `j` runs along the result's memory."""

    def __init__(self, kernel: Kernel, nest: MatmulNest, tiling: GemmTiling, threads: int) -> None:
        self.kernel: Kernel = kernel
        self._nest, self._tiling, self._threads = nest, tiling, threads
        self._batch = [f"batch{axis}" for axis in range(len(nest.batch))]
        self._slices = ["slice"] * (tiling.slices > 1)
        self._vector = VECTOR_BYTES // spec_of(nest.update.buffer).element.size
        self._parts = ["part"] * (tiling.parts > 1)

    def _stores_to(self, buffer: str) -> list[StoreOp]:
        (own,) = self.kernel.buffers(buffer)
        return [store for store in ops_in(self.kernel.function, StoreOp) if store.buffer is own]

    def _relabel(self, buffer: str, labels: dict[str, str]) -> None:
        """Of the loops around the last store to a buffer. No others then have these labels."""
        loops = _loops_at(self._stores_to(buffer)[-1])
        self.kernel = with_labels(self.kernel, {loops[x].index: new for x, new in labels.items()})

    def _lay_out(self, buffer: str, order: Sequence[str], padding: int = 0) -> None:
        """In the order of the loops that index its last store."""
        store = self._stores_to(buffer)[-1]
        loops, index = _loops_at(store), list(enumerate(store.expressions))
        axes = [next(n for n, x in index if x.uses(loops[name].index)) for name in order]
        if padding or axes != sorted(axes):
            self.kernel = self.kernel.lay_out(buffer, axes, padding=padding)

    def block(self) -> None:
        """Gives `for batch, i.0, j.0: for k.0: for slice, i.1, j.1, k.1`, and binds the grid."""
        self._isolate()
        self._split_depth()
        kernel = self.kernel.tile({"i": self._tiling.rows}).tile({"j": self._tiling.columns})
        self.kernel = kernel.reorder("i.0", "j.0", "k.0", *self._slices, "i.1", "j.1")
        grid = [*self._parts, *self._batch, "i.0", "j.0"]
        if any(loop.only_loop is None for name in grid[:-1] for loop in self.kernel.loops(name)):
            self.kernel = self.kernel.sink_ops(grid[0], into="j.0")
        self.kernel = self.kernel.bind(grid[0], WORKGROUP, threads=self._threads)
        for name in grid[1:]:
            self.kernel = self.kernel.bind(name, WORKGROUP)
        if self._slices:
            self._lay_out("total.parts", ["slice", "i.1", "j.1"])
            self._share_the_last_sum()

    def _isolate(self) -> None:
        """Give the product a nest of its own, with known labels and a scalar accumulator."""
        nest, (i, j, k), sums = self._nest, self._nest.loops, self._nest.update.buffer
        i, j = (j, i) if is_transposed(nest) else (i, j)
        labels = zip([*nest.batch, i, j, k], [*self._batch, *"ijk"], strict=True)
        wanted: dict[SSAValue, str] = {_loops_at(nest.update)[x].index: new for x, new in labels}
        is_scalar = isinstance(sums.owner, BufferOp) and not spec_of(sums).rank
        if is_scalar:
            wanted[sums] = "total"
        self.kernel = with_labels(self.kernel, wanted, _BUFFERS)
        if not is_scalar:
            kernel = self.kernel.reorder("i", "j", "k")
            sums = ops_in(kernel.loops("k")[0], StoreOp)[-1].buffer
            key = sums.index if isinstance(sums, BlockArgument) else label_of(sums) or ""
            self.kernel = kernel.stage(key, at="j", into="total", around="k")
        for depth, name in reversed(list(enumerate(self._batch))):
            if len(statements(self.kernel.loops(name)[0])) > 1:
                self.kernel = self.kernel.distribute(name)
                part = loops_around(self.kernel.loops("k")[0])[depth]
                self.kernel = with_labels(self.kernel, {part.index: name})

    def _split_depth(self) -> None:
        tiling, kernel = self._tiling, self.kernel
        if self._slices:
            kernel = kernel.split_reduction("k", tiling.slices, interleave=True, reassociate=True)
            self.kernel = kernel.tile({"k.step": tiling.depth // tiling.slices})
            self._relabel("total.part", {"k.part": "slice", "k.step.0": "k.0", "k.step.1": "k.1"})
            return
        self.kernel = kernel.tile({"k": tiling.depth})
        if self._parts:
            results = [*self._batch, "i", "j"]
            kernel = self.kernel.split_reduction("k.0", tiling.parts, reassociate=True)
            self.kernel = kernel.reorder("k.0.part", *results)
            labels = {"k.0.part": "part", "k.0.step": "k.0"} | {x: x for x in [*results, "k.1"]}
            self._relabel("total.part", labels)
            self._lay_out("total.parts", ["part", *results])

    def _share_the_last_sum(self) -> None:
        """All threads add up the slices' sums, and do what is fused after the product."""
        self._relabel("total", {"i.1": "sum.i", "j.1": "sum.j"})
        self.kernel = self.kernel.bind("sum.i", THREAD).bind("sum.j", THREAD).unroll("k.sum")

    def stage_operands(self, *, as_stored: bool = False) -> None:
        """Copy each slab through registers into `A` and `B`. The product loses its conditions.

        Their axes are `[k.1, i.1]` and `[k.1, j.1]`, and their type is that of the sums. Factors
        that are kept `as_stored` are neither widened nor transposed.
        """
        into, nest = {loop: name for name, loop in _OWN_LOOPS.items()}, [*self._slices, "i.1"][0]
        self.kernel = self.kernel.pack_factors(into, before=nest, narrow=True)
        if any(self.kernel.loops(name)[0].conditions for name in into):
            self.kernel = self.kernel.round_up(*into)
        wide = spec_of(self._nest.update.buffer).element
        for buffer in A, B:
            self._stage(buffer, as_stored)
            if not as_stored and spec_of(self.kernel.buffers(buffer)[0]).element.bits < wide.bits:
                self.kernel = self.kernel.widen(buffer, wide.name)

    def _stage(self, buffer: str, as_stored: bool) -> None:
        own, *depth = (f"{buffer}.{name}" for name in (_OWN_LOOPS[buffer], "k.1", *self._slices))
        store = self._stores_to(buffer)[-1]
        loops = _loops_at(store)
        read = _main_read(ops_in(loops_around(store)[-1], LoadOp), loops[own], loops[depth[-1]])
        order, width = [*depth, own], 1
        if read is None:
            self._lay_out(buffer, order)
        else:
            along_depth = _distance(read, loops[depth[-1]]) < _distance(read, loops[own])
            each = math.prod(loops[name].trips for name in order) // self._threads
            width = _widest(read, [loops[x] for x in (depth if along_depth else [own])], each)
            if along_depth and not as_stored:  # Padding and short runs reach all banks.
                self._lay_out(buffer, order, self._vector)
                run = _TRANSPOSED_BYTES // spec_of(read.buffer).element.size
                outer, inner = self._in_runs(depth, run)
                order = [*outer, own, *inner]
            else:
                order = [own, *depth] if along_depth else order
                self._lay_out(buffer, order)
        self.kernel = self.kernel.cooperate(
            *order, threads=self._threads, width=width, through=_NEXT[buffer]
        )

    def _in_runs(self, names: Sequence[str], run: int) -> tuple[list[str], list[str]]:
        """Of loops that are taken as one: those over the runs, and those within one."""
        outer, inner = list(names), list[str]()
        while outer and run > 1:
            name = outer.pop()
            if (extent := self.kernel.loops(name)[0].trips) > run:
                self.kernel = self.kernel.tile({name: run})
                return [*outer, f"{name}.0"], [f"{name}.1", *inner]
            inner, run = [name, *inner], run // extent
        return outer, inner

    def multiply_in_registers(self) -> None:
        """Each thread adds outer products to its tile, whose vectors lie among the others'."""
        tiling, kernel = self._tiling, self.kernel
        for loop, block, own in (
            ("i.1", tiling.rows, tiling.thread_rows),
            ("j.1", tiling.columns, tiling.thread_columns),
        ):
            kernel = kernel.tile({loop: (block // own, min(own, self._vector))})
        threads, tile = [*self._slices, "i.1.1", "j.1.1"], ["i.1.0", "i.1.2", "j.1.0", "j.1.2"]
        kernel = kernel.reorder(*threads, "k.1", *tile)
        for name in threads:
            kernel = kernel.bind(name, THREAD)
        for buffer, loop in _OWN_LOOPS.items():
            fragment, layout = _FRAGMENTS[buffer], [f"{loop}.0", f"{loop}.2"]
            kernel = kernel.stage(buffer, at="k.1", layout=layout, into=fragment, own_loops=True)
            kernel = kernel.unroll(f"{fragment}.{loop}.0").vectorize(f"{fragment}.{loop}.2")
        for name in tile[:-1]:
            kernel = kernel.unroll(name)
        steps = min(tiling.depth // tiling.slices, _MOST_UNROLLED)
        self.kernel = kernel.vectorize(tile[-1]).unroll("k.1", steps)

    def pipeline(self) -> None:
        """Load the next slab before this one is multiplied, and store it afterwards."""
        (loop,) = self.kernel.loops("k.0")
        if upper_bound(loop.trips) <= 1:
            return
        turns = {f"{name}.thread": 0 for name in _NEXT.values()} | {f"{x}.thread": 2 for x in _NEXT}
        lasts = (statement.ops[-1] for statement in statements(loop))
        order = [turns.get(op.label.data, 1) if isinstance(op, ForOp) else 1 for op in lasts]
        self.kernel = self.kernel.pipeline("k.0", [turn % 2 for turn in order], order=order)


def _main_read(reads: Sequence[LoadOp], own: ForOp, depth: ForOp) -> LoadOp | None:
    """Of a factor's loads, the one that moves the most bytes."""

    def weight(read: LoadOp) -> tuple[int, int]:
        axes = sum(not read.is_invariant_in(loop) for loop in (own, depth))
        return axes, spec_of(read.buffer).element.size

    return max(reads, key=weight, default=None)
