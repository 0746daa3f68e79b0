"""The family for any kernel that no other takes: elementwise chains, norms, reductions, copies.

    for columns, rows across cores
      for steps                       a block of each input comes to L1 when it changes
        for the block's items         the kernel's own statements, with innermost loops in vectors

A row that is too long for L1 passes through in chunks, once for each loop that reads it.
"""

import dataclasses
import functools
import math
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from xdsl.dialects import func
from xdsl.dialects.builtin import UnitAttr
from xdsl.rewriter import InsertPoint

from ....dialects.program.npu_overlay import CALLS_BODY, Overlay
from ....dialects.task.ops import ANCHOR
from ....dialects.tile.loops import ForOp, loops_around
from ....dialects.tile.memory import BufferOp, StoreOp
from ....lowering.tile_to_aie.overlay import PhasePlan
from ....passes.aie.costs.core_cycles import cycles_of
from ....passes.aie.costs.overlay_time import LANES
from ....passes.aie.costs.sweep_blocks import SweepShape
from ....passes.aie.costs.sweep_time import ranked_spreads
from ....passes.graph.npu.products import PRODUCT_NAMES
from ....passes.loop.block_spreading import SpreadBlocks
from ....passes.loop.editing import accesses_to
from ....passes.loop.one_nest import OneNest
from ....passes.loop.relabeling import with_labels
from ....passes.loop.schedule import Kernel
from ....passes.loop.sweep_nest import SweepNest, extent_of, sweep_nest
from ....support.devices.npu import WORD_BYTES, Npu
from ....support.errors import TegulaError
from ....support.ir.ir_types import spec_of
from ....support.ir.records import get_text
from ....support.ir.rewriting import move, ops_in
from ....support.maths.shapes import round_up
from ....support.maths.strided_boxes import volume
from ....support.sizes import is_static, typical
from ....support.tensors.elements import I8
from .product_parts import constant_arguments
from .steps import is_over_groups, on_overlay, vectorized

_LONG_ITEM = 4096  # Bytes of one item's data, from which on chunks may be faster.
_MOST_GROUP = 256  # Elements. What is longer is a row, whose code is for its length alone.
_COUNTED = 4
_CLEARLY = 1.15  # A smaller gain is within the estimate's error.
_PROBED_ITEMS, _PROBED_CHUNK = 4 * LANES, 256


class _SweepForm(NamedTuple):
    """One way to write the kernel as a sweep."""

    kernel: Kernel
    shape: SweepShape


def _innermost_axis(sweep: SweepNest) -> int | None:
    """None if the loops of the body run along memory, and so can fill the lanes themselves."""
    extents = [extent_of(run) for run in sweep.axes]
    if all(loop.trips == 1 for loop in ops_in(sweep.body, ForOp)[1:]):
        return max(range(len(extents)), key=lambda n: (min(extents[n], LANES // 2), n))
    moving = [part for part in sweep.parts if part.inner or part.in_pass is not None]
    strides = {x for part in moving for x in (part.strides[-1], *(y.stride for y in part.inner))}
    is_along = any(part.strides[-2] == 1 for part in moving) and extents[-1] > 1
    return len(extents) - 1 if is_along and 1 not in strides else None


def _form(kernel: Kernel, npu: Npu, *, in_chunks: bool) -> _SweepForm:
    sweep = sweep_nest(kernel.function, in_chunks=in_chunks)
    extents, innermost = tuple(map(extent_of, sweep.axes)), _innermost_axis(sweep)
    blocks = tuple(min(x, _PROBED_ITEMS) if n == innermost else 1 for n, x in enumerate(extents))
    chunk = _PROBED_CHUNK if sweep.passes else 0
    probe = vectorized(kernel.apply(SpreadBlocks(blocks, chunk=chunk, innermost=innermost)), npu)
    items = math.prod(map(round_up, extents, blocks))
    own = [spec_of(op.result).nbytes for op in ops_in(kernel.function, BufferOp)]
    # Where the items' loop is distributed, scalars pass between its parts through memory.
    is_distributed = len(ops_in(sweep.body, ForOp)) > 1 and (chunk or innermost is not None)
    kept = sum(len(op.results) for op in sweep.body.block.ops) if is_distributed else 0
    parts = (
        dataclasses.replace(x, strides=tuple(map(typical, x.strides)), start=typical(x.start))
        for x in sweep.parts
    )
    cycles, passes = cycles_of(probe.function, npu) / items, tuple(map(extent_of, sweep.passes))
    scratch = sum(own) + kept * WORD_BYTES
    constants = constant_arguments(kernel.function)
    strides = (enumerate(part.strides[:-1]) for part in sweep.parts if part.is_result)
    sized = frozenset(axis for each in strides for axis, stride in each if not is_static(stride))
    shape = SweepShape(extents, passes, tuple(parts), innermost, cycles, scratch, constants, sized)
    return _SweepForm(kernel, shape)


def _without_rows(kernel: Kernel) -> Kernel:
    """What one pass keeps for the next is computed again there, where that is possible."""
    loops, buffers = ops_in(kernel.function, ForOp), ops_in(kernel.function, BufferOp)
    labels = {loop.index: f"loop{n}" for n, loop in enumerate(loops)}
    labels |= {op.result: f"own{n}" for n, op in enumerate(buffers)}
    kernel = with_labels(kernel, labels)
    for name in (labels[op.result] for op in buffers if spec_of(op.result).rank):
        store = accesses_to(kernel.buffers(name)[0], kernel.function)[0]
        with suppress(TegulaError):
            loop = loops_around(store)[-1]
            is_alone = len(ops_in(loop, StoreOp)) == 1
            kernel = (kernel if is_alone else kernel.distribute(loop.label.data)).inline(name)
    return kernel


def _require_sweep(function: func.FuncOp) -> None:
    for argument in (each for each in function.args if each.uses):
        if (element := spec_of(argument).element).bits > 8 * WORD_BYTES:
            raise TegulaError(f"the cores have no vectors of {element}")
    if not any(store.buffer in function.args for store in ops_in(function, StoreOp)):
        raise TegulaError("it writes nothing")
    nests = sum(isinstance(op, ForOp) for op in function.body.ops)
    if nests > 1 and get_text(function, ANCHOR) in PRODUCT_NAMES:
        raise TegulaError("it has a product and other nests")


def _forms(kernel: Kernel, npu: Npu) -> list[_SweepForm]:
    """With whole items, in chunks, or both."""
    try:
        whole = _form(kernel, npu, in_chunks=False)
    except TegulaError:
        return [_form(_without_rows(kernel), npu, in_chunks=True)]
    shape = whole.shape
    item = shape.scratch + sum(volume(x.inner) * x.element_bytes for x in shape.parts)
    if item * (1 if shape.innermost is None else LANES) > _LONG_ITEM:
        with suppress(TegulaError):  # Whole items may still fit.
            return [whole, _form(_without_rows(kernel), npu, in_chunks=True)]
    return [whole]


def _call_for_each_group(kernel: Kernel) -> None:
    """In place. All kernels that quantise in groups then share that code, whatever their blocks."""
    for loop in (x for x in ops_in(kernel.function, ForOp) if not x.bind):
        is_short = all(
            is_static(x.trips) and x.trips <= _MOST_GROUP for x in ops_in(loop, ForOp)[1:]
        )
        makes_bytes = any(spec_of(x.buffer).element == I8 for x in ops_in(loop, StoreOp))
        if is_static(loop.trips) and is_short and makes_bytes and is_over_groups(loop):
            loop.attributes[CALLS_BODY] = UnitAttr()
            # A loop that runs once keeps the body's scalars inside the function.
            move(list(loop.block.ops), InsertPoint.at_end((once := ForOp("once", 1)).block))
            loop.block.add_op(once)


class SweepMapping:
    """An `OverlayMapping`. An error says why the kernel is not a sweep."""

    def __init__(self, kernel: Kernel, npu: Npu) -> None:
        _require_sweep(kernel.function)
        self._npu, self._forms = npu, _forms(kernel.apply(OneNest()), npu)
        self._options = functools.cache(self._fastest)

    def _fastest(self, overlay: Overlay) -> list[tuple[float, Kernel, SpreadBlocks]]:
        options = (
            (seconds, form.kernel, spread)
            for form in self._forms
            for seconds, spread in ranked_spreads(form.shape, overlay, self._npu)[:_COUNTED]
        )
        return sorted(options, key=lambda option: option[0])[:_COUNTED]

    def overlays(self) -> Iterable[Overlay]:
        """The default, and one with small objects, which leaves a long row the most memory."""
        return Overlay(), Overlay(1024, 2048, 1024)

    def seconds(self, overlay: Overlay) -> float:
        return min((seconds for seconds, _, _ in self._options(overlay)), default=math.inf)

    def scheduled(self, overlay: Overlay) -> Kernel:
        """The estimate does not know all that a DMA needs, so the best few have theirs counted."""
        best, least = None, math.inf
        error = TegulaError("no block of its iterations fits a core in whole words")
        for estimate, kernel, spread in self._options(overlay):
            if estimate * _CLEARLY > least:
                break
            try:
                made = on_overlay(vectorized(kernel.apply(spread), self._npu), overlay)
                _call_for_each_group(made)
                plan = PhasePlan(made.function, self._npu, constant_arguments(made.function))
                seconds = max(estimate, plan.seconds)
            except TegulaError as refusal:
                error = refusal
                continue
            if seconds < least:
                best, least = made, seconds
        if best is None:
            raise error
        return best
