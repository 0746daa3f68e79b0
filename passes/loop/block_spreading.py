"""Dealing a nest's independent iterations out to a grid of cores, in blocks that are staged."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.tile.indexed import variable
from ...dialects.tile.loops import ForOp, loops_around
from ...dialects.tile.memory import BufferOp, LoadOp, StoreOp
from ...support.devices.npu import WORD_BYTES
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.ir.labels import label_of
from ...support.ir.locations import inherit_location
from ...support.ir.rewriting import move
from ...support.maths.affine import Affine
from ...support.maths.row_major import delinearize, linearize
from ...support.maths.shapes import ceil_div
from ...support.maths.strided_boxes import StridedAxis, covering_box
from ...support.sizes import is_static, typical
from .body import Body
from .editing import attach, insert_before, nest, require_unmarked, substitute, within
from .flattening import free_label
from .primitive import Primitive
from .reorder import make_innermost, sink
from .sweep_nest import LoopRun, SweepNest, SweptAccess, SweptPart, extent_of, sweep_nest

BINDINGS = ("columns", "rows")


class StagedBox(NamedTuple):
    """The copy of a part for one block. Its `axes` are innermost first, and start at `start`."""

    start: int
    axes: list[StridedAxis]
    homes: list[int]
    """Which of them takes each of the part's strides, and then each of its inner axes."""


def staged_box(part: SweptPart, sizes: Sequence[int]) -> StagedBox:
    """For blocks of these sizes, and last that of a chunk. An input's is widened to whole words."""
    given = [*map(StridedAxis, part.strides, sizes), *part.inner]
    start = _lowest(part, sizes)
    axes = [StridedAxis(_forwards(stride), extent) for stride, extent in given]
    if part.is_result or not is_static(*part.strides):
        moving = (n for n, axis in enumerate(axes) if axis.stride)
        order = sorted(moving, key=lambda n: typical(axes[n].stride))
        homes = [order.index(n) if n in order else 0 for n in range(len(axes))]
        return StagedBox(start, [axes[n] for n in order], homes)
    word = max(WORD_BYTES // part.element_bytes, 1)
    lead = start % word if is_static(start % word) else 0
    return StagedBox(start - lead, *covering_box(axes, word, lead))


def _forwards(stride: int) -> int:
    return -stride if typical(stride) < 0 else stride


def _lowest(part: SweptPart, sizes: Sequence[int]) -> int:
    backwards = ((x, size) for x, size in zip(part.strides, sizes, strict=True) if typical(x) < 0)
    return part.start + sum(stride * (size - 1) for stride, size in backwards)


class _BlockedAxis(NamedTuple):
    """An axis or a pass. A block of `size` starts at `first`, and `within` counts from there."""

    extent: int
    size: int
    first: Affine
    within: Affine


@dataclass(frozen=True)
class SpreadBlocks(Primitive):
    """Run a nest's independent iterations in blocks on a grid of cores, on copies in `level`.

    Outer loops that run through memory as one count as one axis, and `blocks` has a size for each.
    `columns` and `rows` are an axis and a number of cores. With `chunk`, the loops of the body get
    that many iterations' data at a time. The axis `innermost` goes inside all loops of the body.

        for column: for row: for step
          copy in; for item: the body; copy out

    A tail runs whole, on elements that are not copied out.
    """

    name = "loop-spread-blocks"
    blocks: tuple[int, ...]
    columns: tuple[int, ...] = (0, 1)
    rows: tuple[int, ...] = (0, 1)
    chunk: int = 0
    innermost: int | None = None
    level: str = "l1"

    def rewrite(self, kernel: Body) -> None:
        function = kernel.function
        sweep = sweep_nest(function, in_chunks=self.chunk > 0)
        self._check(sweep)
        scopes, items, axes = self._outer_loops(sweep, function)
        chunks = [self._in_chunks(run, function) for run in sweep.passes]
        copies: list[tuple[ForOp, BufferOp, Operation, bool]] = []
        whole = _BlockedAxis(1, 1, Affine(), Affine())
        for part, accesses in sweep.parts.items():
            scope, along = (None, whole) if part.in_pass is None else chunks[part.in_pass][1:]
            buffer, copy = self._staged(part, accesses, [*axes, along], function)
            insert_before(scopes[0], buffer)
            users = (x for x in scopes[1:] if x is scopes[1] or _uses(copy, x))
            scope = scope or (scopes[-1] if part.is_result else [*users][-1])
            copies.append((scope, buffer, copy, part.is_result))
        for (within_chunk, _, along), run in zip(chunks, sweep.passes, strict=True):
            _replace([run], [along], within_chunk)
        _replace(sweep.axes, axes, (items or scopes)[-1])
        for _, chunk, _ in chunks:
            for item in reversed(loops_around(chunk, scopes[-1])):
                sink(item, chunk)
        if self.innermost is not None and self.blocks[self.innermost] > 1:
            make_innermost(function, items[-1].label.data)
        for scope, buffer, copy, is_result in reversed(copies):
            inherit_location(copy, scope.location)
            point = InsertPoint.at_end if is_result else InsertPoint.at_start
            Rewriter.insert_op(copy, point(scope.block))
            move([buffer], InsertPoint.at_start(scope.block))

    def _check(self, sweep: SweepNest) -> None:
        for run in sweep.axes:
            for loop in run:
                require_unmarked(loop, "spread")
        axes = range(len(sweep.axes))
        if len(self.blocks) != len(axes) or min(self.blocks) < 1 or self.chunk < 0:
            extents = [extent_of(run) for run in sweep.axes]
            raise TegulaError(f"cannot spread: give a positive size for each axis of {extents}")
        for share in self.columns, self.rows:
            if len(share) != 2 or share[0] not in axes or share[1] < 1:
                raise TegulaError(f"cannot spread: {share} is not an axis and a number of cores")
        if self.innermost is not None and self.innermost not in axes:
            raise TegulaError(f"cannot spread: there is no axis {self.innermost}")

    def _outer_loops(
        self, sweep: SweepNest, function: func.FuncOp
    ) -> tuple[list[ForOp], list[ForOp], list[_BlockedAxis]]:
        """The loops over the cores and the blocks, those within a block, and the axes."""

        def loop(name: str, extent: int) -> ForOp:
            return ForOp(free_label(name, [function]), extent)

        column, row = scopes = [loop("column", self.columns[1]), loop("row", self.rows[1])]
        column.binding, row.binding = BINDINGS
        items: dict[int, ForOp] = {}
        axes: list[_BlockedAxis] = []
        for axis, (run, size) in enumerate(zip(sweep.axes, self.blocks, strict=True)):
            outer = [column] if axis == self.columns[0] else []
            inner = [row] if axis == self.rows[0] else []
            steps = ceil_div(extent_of(run), size * math.prod(x.trips for x in outer + inner))
            if axis == 0 or steps > 1:
                outer.append(step := loop(f"step{axis}", steps))
                scopes.append(step)
            if size > 1 or (axis == 0 and sweep.passes):  # Distributing it spills the scalars.
                items[axis] = loop(f"item{axis}", size)
            block = linearize(
                [variable(x.index) for x in outer + inner], [x.trips for x in outer + inner]
            )
            index = variable(items[axis].index) if size > 1 else Affine()
            axes.append(_BlockedAxis(extent_of(run), size, block * size, index))
        ordered = [items[axis] for axis in sorted(items, key=lambda axis: axis == self.innermost)]
        for outer, inner in zip(loops := [*scopes, *ordered], loops[1:], strict=False):
            outer.block.add_op(inner)
        insert_before(sweep.axes[0][0], column)
        return scopes, ordered, axes

    def _in_chunks(self, run: LoopRun, function: func.FuncOp) -> tuple[ForOp, ForOp, _BlockedAxis]:
        extent = extent_of(run)
        size = min(self.chunk, extent)
        names = (free_label(name, [function]) for name in ("chunk", "within"))
        chunk, inner = nest(zip(names, (ceil_div(extent, size), size), strict=True))
        along = _BlockedAxis(extent, size, variable(chunk.index) * size, variable(inner.index))
        inner.set_expressions([along.first + along.within - extent] if extent % size else [])
        insert_before(run[0], chunk)
        return inner, chunk, along

    def _staged(
        self,
        part: SweptPart,
        accesses: Sequence[SweptAccess],
        axes: Sequence[_BlockedAxis],
        function: func.FuncOp,
    ) -> tuple[BufferOp, Operation]:
        """The buffer that the accesses now touch, and its copy."""
        argument = function.args[part.argument]
        box, spec = staged_box(part, [axis.size for axis in axes]), spec_of(argument)
        name = f"{label_of(argument) or 'staged'}.{self.level}"
        shape = [axis.extent for axis in reversed(box.axes)] or [1]
        buffer = BufferOp(name, spec.reshaped(shape), self.level)
        for op, offset in accesses:
            op.redirect(buffer.result, _local_index(part, box, axes, offset))

        loops = nest((f"{name}.{axis}", extent) for axis, extent in enumerate(shape))
        index = [variable(loop.index) for loop in loops]
        position = Affine.of(box.start)
        position += sum(x.first * stride for x, stride in zip(axes, part.strides, strict=True))
        position += sum(i * x.stride for i, x in zip(reversed(index), box.axes, strict=False))
        outside, inside = (argument, delinearize(position, spec.shape)), (buffer.result, index)
        tails = (
            x.first + _counted(index[-1 - home], stride, x.size) - x.extent
            for x, stride, home in zip(axes, part.strides, box.homes, strict=False)
            if stride and part.is_result
        )
        conditions = [tail for tail in tails if tail.maximum() >= 0]
        for coordinate, extent in zip(outside[1], spec.shape, strict=True):
            conditions += within(coordinate, extent, conditions)
        attach(conditions, loops)
        source, destination = (inside, outside) if part.is_result else (outside, inside)
        loops[-1].block.add_ops([load := LoadOp(*source), StoreOp(load.result, *destination)])
        return buffer, loops[0]


def _uses(op: Operation, loop: ForOp) -> bool:
    return any(op.is_ancestor(use.operation) for use in loop.index.uses)


def _counted(index: Affine, stride: int, size: int) -> Affine:
    """A box runs forwards through memory, also where its axis does not."""
    return index if typical(stride) > 0 else size - 1 - index


def _local_index(
    part: SweptPart, box: StagedBox, axes: Sequence[_BlockedAxis], offset: Affine
) -> list[Affine]:
    digits: list[Affine] = []
    for axis in reversed(part.inner):
        digits.insert(0, offset // axis.stride)
        offset %= axis.stride
    counts = (_counted(x.within, n, x.size) for x, n in zip(axes, part.strides, strict=True))
    strides = [*map(_forwards, part.strides), *(axis.stride for axis in part.inner)]
    lead = _lowest(part, [axis.size for axis in axes]) - box.start
    index = [Affine.of(lead), *[Affine()] * (len(box.axes) - 1)]
    for count, stride, home in zip([*counts, *digits], strides, box.homes, strict=True):
        if stride:
            index[home] += count * (stride // box.axes[home].stride if is_static(stride) else 1)
    return index[::-1]


def _replace(runs: Sequence[LoopRun], axes: Sequence[_BlockedAxis], host: ForOp) -> None:
    """Move the body of a perfect nest into `host`, and erase its loops."""
    indices: dict[SSAValue, Affine] = {}
    for run, axis in zip(runs, axes, strict=True):
        index = delinearize(axis.first + axis.within, [loop.trips for loop in run])
        indices.update(zip((loop.index for loop in run), index, strict=True))
    move(list(runs[-1][-1].block.ops), InsertPoint.at_end(host.block))
    substitute(host, indices)
    Rewriter.erase_op(runs[0][0])
