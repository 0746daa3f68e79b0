"""The family for products that stream their weight: those of few rows, or with packed codes."""

import math
from collections.abc import Container, Iterable, Iterator
from typing import NamedTuple

from xdsl.ir import BlockArgument

from ....dialects.program.npu_overlay import Overlay
from ....dialects.tile.copies import as_copy
from ....dialects.tile.loops import ForOp, loops_around
from ....dialects.tile.memory import BufferOp, LoadOp
from ....passes.aie.costs.core_cycles import loop_cycles
from ....passes.aie.costs.gemv_time import (
    GemvCycles,
    GemvMemory,
    GemvShape,
    RowMessage,
    StreamTiling,
    fastest_tiling,
    suitable_overlays,
)
from ....passes.graph.projections import FEW_ROWS
from ....passes.loop.schedule import Kernel
from ....support.devices.npu import Npu
from ....support.errors import TegulaError
from ....support.ir.ir_types import spec_of
from ....support.ir.rewriting import ops_in
from ....support.maths.shapes import ceil_div
from .gemv_nest import StreamedProduct, gemv_nest, granule_of, nests_of, unstaged_accesses
from .gemv_steps import CHUNK, CORE, EPILOGUE, ROUND, STEP, GemvSteps, RowTiling
from .product_parts import constant_arguments
from .steps import on_overlay

_TILE_ROWS = 8  # Those of the matrix instruction.
_PROBED_STEPS = 2


def _row_tiling(nest: StreamedProduct, npu: Npu) -> RowTiling:
    rows, nests = nest.kernel.loops("i")[0], nests_of(nest.kernel.function)
    is_prepared = nests.index(rows) > int(nest.has_group_sums)
    if rows.trips <= FEW_ROWS or is_prepared:
        return RowTiling(1, rows.trips, resident=True)
    if rows.trips <= 2 * _TILE_ROWS:
        return RowTiling(1, rows.trips, resident=False)
    tiles = ceil_div(rows.trips, npu.compute_rows * _TILE_ROWS)
    return RowTiling(npu.compute_rows, _TILE_ROWS * (1 if tiles % 2 else 2), resident=False)


def _loops_in(loop: ForOp) -> list[ForOp]:
    return [op for op in loop.block.ops if isinstance(op, ForOp)]


def _own_bytes(ops: Iterable[object]) -> int:
    return sum(spec_of(op.result).nbytes for op in ops if isinstance(op, BufferOp))


class _ProbedCopy(NamedTuple):
    """One from or to the argument at `position`."""

    position: int
    bytes: int
    is_input: bool
    is_by_column: bool


class _LeastTiles:
    """The kernel with its least tiles, whose costs grow in proportion to those."""

    def __init__(self, steps: GemvSteps, granule: int, npu: Npu) -> None:
        self.chunk, self._granule, self._npu = min(steps.steps, _PROBED_STEPS), granule, npu
        kernel = steps.scheduled(StreamTiling(1, granule, self.chunk))
        self.core, self.round, self.sum, self._step, self.epilogue = (
            kernel.loops(name)[0] for name in (CORE, ROUND, CHUNK, STEP, EPILOGUE)
        )
        self.panels = loops_around(self._step)[-1]
        self._copies = {x: copy for x in ops_in(self.core, ForOp) if (copy := self._as_copy(x))}

    def _as_copy(self, nest: ForOp) -> _ProbedCopy | None:
        if not (copy := as_copy(nest)) or loops_around(nest)[-1].only_loop:
            return None
        for outer, local in (copy.load, copy.store), (copy.store, copy.load):
            if isinstance(outer.buffer, BlockArgument):
                size = spec_of(local.buffer).nbytes
                is_by_column = not outer.is_invariant_in(self.round)
                return _ProbedCopy(outer.buffer.index, size, outer is copy.load, is_by_column)
        return None

    def _copies_in(self, loop: ForOp) -> list[_ProbedCopy]:
        return [self._copies[nest] for nest in _loops_in(loop) if nest in self._copies]

    def inputs(self, loop: ForOp) -> list[_ProbedCopy]:
        """Those that are statements of this loop."""
        return [copy for copy in self._copies_in(loop) if copy.is_input]

    @property
    def result(self) -> int:
        return sum(copy.bytes for copy in self._copies_in(self.epilogue) if not copy.is_input)

    def prologue(self, constants: Container[int]) -> Iterator[RowMessage]:
        for nest, copy in self._copies.items():
            if not self.round.is_ancestor(nest):
                runs = math.prod(loop.trips for loop in loops_around(nest, self.core))
                yield RowMessage(copy.bytes, runs, copy.position in constants)

    def _prologue_nests(self) -> list[ForOp]:
        return [x for x in _loops_in(self.core) if not x.is_ancestor(self.round)]

    def cycles(self) -> GemvCycles:
        prologue = [x for x in self._prologue_nests() if x not in self._copies]
        preparing, ending = (
            [x for x in _loops_in(loop) if x not in self._copies and not x.is_ancestor(self._step)]
            for loop in (self.sum, self.round)
        )
        parts = prologue, preparing, [self._step], ending
        first, rows, step, last = (sum(loop_cycles(x, self._npu) for x in part) for part in parts)
        return GemvCycles(first, rows / self.chunk, step / self.chunk, last / self._granule)

    def memory(self) -> GemvMemory:
        """Of the prologue's buffers, only those that the product reads outlast it."""
        used = {op.buffer.owner for op in ops_in(self.round, LoadOp)}
        own = [op for op in self.core.block.ops if isinstance(op, BufferOp)]
        lasting, nests = _own_bytes(x for x in own if x in used), self._prologue_nests()
        passing = max((_own_bytes(nest.walk()) for nest in nests), default=0)
        inner = {*self.sum.walk()}
        by_column = _own_bytes(op for op in self.round.walk() if op not in inner)
        return GemvMemory(
            _own_bytes(own) + passing,
            lasting + _own_bytes(self._step.walk()),
            ceil_div(_own_bytes(self.sum.block.ops), self.chunk),
            ceil_div(by_column, self._granule),
        )


class GemvMapping:
    """An `OverlayMapping`."""

    def __init__(self, nest: StreamedProduct, npu: Npu) -> None:
        rows, granule = _row_tiling(nest, npu), granule_of(nest)
        self._npu, self._steps = npu, GemvSteps(nest, rows, granule, npu)
        probe, kernel = _LeastTiles(self._steps, granule, npu), nest.kernel
        constants, weights = constant_arguments(kernel.function), probe.inputs(probe.panels)
        operands = [*probe.inputs(probe.round), *probe.inputs(probe.epilogue)]
        if not weights:
            raise TegulaError("no operand has a part for each column of the product")
        self._shape = GemvShape(
            row_tiles=ceil_div(kernel.loops("i")[0].trips, rows.cores * rows.height),
            sharing=rows.cores,
            columns=kernel.loops("column" if nest.has_sequel else "j")[0].trips,
            granule=granule,
            panels=probe.panels.trips,
            sums=self._steps.sums,
            steps=self._steps.steps,
            weight=sum(x.bytes for x in weights) // probe.chunk,
            weight_tasks=sum(x.position not in constants for x in weights),
            prologue=tuple(probe.prologue(constants)),
            streamed=tuple(ceil_div(x.bytes, probe.chunk) for x in probe.inputs(probe.sum)),
            tables=tuple(x.bytes for x in operands if not x.is_by_column),
            operands=tuple(x.bytes // granule for x in operands if x.is_by_column),
            result=probe.result // granule,
            rows=rows.height,
            cycles=probe.cycles(),
            memory=probe.memory(),
        )

    def overlays(self) -> Iterable[Overlay]:
        return suitable_overlays(self._shape, self._npu)

    def seconds(self, overlay: Overlay) -> float:
        return fastest_tiling(self._shape, overlay, self._npu)[0]

    def scheduled(self, overlay: Overlay) -> Kernel:
        if not (tiling := fastest_tiling(self._shape, overlay, self._npu)[1]):
            raise TegulaError("its rows and a panel of its weight do not fit a core")
        return on_overlay(self._steps.scheduled(tiling), overlay)


def match_gemv(kernel: Kernel, npu: Npu) -> GemvMapping | None:
    """A plain matrix that is not a constant would come in short runs, so it is left to others."""
    if (nest := gemv_nest(kernel)) is None:
        return None
    (columns,), constants = nest.kernel.loops("j"), constant_arguments(kernel.function)
    factors = unstaged_accesses(nest.kernel.loops("k")[0])
    is_known = all(n in constants for n, load in factors if not load.is_invariant_in(columns))
    return GemvMapping(nest, npu) if is_known or nest.is_packed else None
