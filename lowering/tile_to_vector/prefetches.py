"""A load's `prefetch` and `prefetch_next` become `memref.prefetch`, once for each cache line.

The innermost loops that become straight code, as vectors or by unrolling, share their prefetches,
which stand before them.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import dropwhile, takewhile

from xdsl.dialects import func
from xdsl.ir import Block, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ...dialects.tile.indexed import variable
from ...dialects.tile.levels import is_mapped
from ...dialects.tile.loops import ForOp, loops_around
from ...dialects.tile.memory import LoadOp
from ...dialects.tile.ops import ApplyOp
from ...dialects.vector.memory import PrefetchOp
from ...passes.vector.builder import OpBuilder
from ...passes.vector.rewriting import KernelConversion
from ...support.devices.cpu import NEAR_BYTES
from ...support.ir.ir_types import spec_of
from ...support.maths.affine import Affine
from ...support.maths.row_major import linearize
from ...support.maths.shapes import ceil_div
from ...support.sizes import is_static, larger, smaller, upper_bound
from ...support.sizes.size import magnitude
from ...support.tensors.arrays import ALIGNMENT
from .indices import LANE, Indices, lanes_of

_L1, _L2 = 3, 2  # Degrees of locality.


def _line(buffer: SSAValue) -> int:
    """The elements in a cache line."""
    return ALIGNMENT // spec_of(buffer).element.size


def _is_straight(loop: ForOp) -> bool:
    """Whether no loop remains of it."""
    copies = loop.unroll.value.data if loop.unroll else 1
    is_short = is_static(loop.trips) and loop.trips <= copies * loop.lanes
    is_instruction = any(each.instruction for each in (*loops_around(loop), loop))
    return is_instruction or (not loop.bind and is_short)


def _one_for_each_line(positions: Iterable[Affine], line: int) -> list[Affine]:
    firsts: dict[Affine, Affine] = {}
    for position in positions:
        firsts.setdefault(Affine(position.terms, position.constant // line), position)
    return list(firsts.values())


def _in_all_iterations(position: Affine, loop: ForOp, size: int) -> list[Affine]:
    """Nothing for a gather, whose lanes would each need a prefetch."""
    if not position.uses(loop.index):
        return [position]
    stride = position.stride(loop.index)
    if loop.lanes > 1 and (stride is None or upper_bound(abs(stride)) * size > NEAR_BYTES):
        return []
    if stride is None:
        return [position.substitute({loop.index: n}) for n in range(loop.trips)]
    first = position.substitute({loop.index: 0})
    return [first + stride * n for n in range(loop.trips)]


def _sweep(load: LoadOp, label: str) -> Iterator[Affine]:
    """Positions that, over one iteration of the loop `label`, sweep what its next one reads.

    They advance with the loops inside it, so memory is read at an even rate, however often each
    element is used.
    """
    around = list(dropwhile(lambda loop: loop.label.data != label, loops_around(load)))
    size = load.position.stride(around[0].index) if around else None
    if not size or magnitude(size) < 0 or size == spec_of(load.buffer).count:
        return
    # A loop of one iteration further in only picks a version of the microkernel.
    loops = [*around[1:2], *(loop for loop in around[2:] if loop.trips != 1)]
    inner = list(takewhile(lambda loop: not (_is_straight(loop) or loop.vector), loops))
    start = load.position.substitute({loop.index: 0 for loop in around[1:]}) + size
    extents = [loop.trips for loop in inner]
    even, line = ceil_div(size, larger(math.prod(extents), 1)), _line(load.buffer)
    progress = linearize([variable(loop.index) for loop in inner], extents)
    if inner and is_static(even):
        pace = 1 << (even - 1).bit_length()
        yield from (start + progress * pace + offset for offset in range(0, pace, line))
    elif inner:
        # A pace that varies by call is at most a line in a step. Unrolled copies ask for the lines
        # that follow the first copy's, so that they share the register of its address.
        copies = inner[-1].unroll.value.data if inner[-1].unroll else 1
        copy = variable(inner[-1].index) % copies
        yield start + (progress - copy) * smaller(even, line) + copy * line


@dataclass
class PlacePrefetches(RewritePattern):
    builder: OpBuilder
    indices: Indices
    _placed: set[tuple[Block, SSAValue, Affine]] = field(default_factory=set)

    name, op_names = "place-prefetches", ("tile.load",)

    @op_type_rewrite_pattern
    def match_and_rewrite(self, load: LoadOp, rewriter: PatternRewriter, /) -> None:
        if load.prefetch is not None:
            self._place(load, [load.position + load.prefetch.value.data], _L1)
        if load.prefetch_next is not None:
            self._place(load, list(_sweep(load, load.prefetch_next.data)), _L2)
        if load.prefetch is not None or load.prefetch_next is not None:
            load.prefetch = load.prefetch_next = None
            rewriter.notify_op_modified(load)

    def _place(self, load: LoadOp, positions: list[Affine], locality: int) -> None:
        size, line, anchor = spec_of(load.buffer).element.size, _line(load.buffer), load
        while isinstance(loop := anchor.parent_op(), ForOp) and _is_straight(loop):
            if any(_is_made_in(loop, x) for x in (load.buffer, *load.indices)):
                break
            every = (x for each in positions for x in _in_all_iterations(each, loop, size))
            positions, anchor = _one_for_each_line(every, line), loop
        self.builder.move_to(anchor)
        for position in positions:
            key = self.builder.block, load.buffer, Affine(position.terms, position.constant // line)
            if key not in self._placed:
                self._placed.add(key)
                self._prefetch(load.buffer, position, locality, loop)

    def _prefetch(
        self, buffer: SSAValue, position: Affine, locality: int, loop: Operation | None
    ) -> None:
        def prefetch() -> None:
            at = self.builder.insert(ApplyOp(position)).results
            self.builder.insert(PrefetchOp(self.indices.flat(buffer), at, locality=locality))

        if isinstance(loop, ForOp) and (period := _period(loop, position, _line(buffer))) > 1:
            is_first = self.indices.compute(variable(loop.index) % period).compare("eq", 0)
            self.builder.branch(is_first, prefetch)
        else:
            prefetch()


def _is_made_in(loop: ForOp, value: SSAValue) -> bool:
    return isinstance(value.owner, Operation) and loop.is_ancestor(value.owner)


def _period(loop: ForOp, position: Affine, line: int) -> int:
    """How many successive copies of an unrolled loop's body stay within one cache line."""
    stride = position.stride(loop.index)
    if not loop.unroll or loop.lanes > 1 or stride is None or not is_static(stride):
        return 1
    copies = loop.unroll.value.data
    return math.gcd(copies, max(line // abs(stride), 1)) if stride else copies


def prefetch_lanes(builder: OpBuilder, indices: Indices, op: PrefetchOp) -> None:
    """For a prefetch in a vector loop."""
    index = [indices.resolve(variable(each)) for each in op.indices]
    position = linearize(index, spec_of(op.memref).shape)
    if lanes_of(position.substitute({LANE: 0})):
        return  # Of a gather.
    every = (position.substitute({LANE: n}) for n in range(lanes_of(position) or 1))
    for each in _one_for_each_line(every, _line(op.memref)):
        operands = [indices.flat(op.memref), indices.compute(each)]
        builder.create(op.name, operands, properties=op.properties)


@dataclass(frozen=True)
class LowerPrefetches(KernelConversion):
    """Turn the prefetches that loads are marked with into ops, one for each cache line."""

    name = "lower-prefetches"

    def takes(self, kernel: func.FuncOp) -> bool:
        return not is_mapped(kernel)

    def kernel_patterns(self, kernel: func.FuncOp, builder: OpBuilder) -> Sequence[RewritePattern]:
        return [PlacePrefetches(builder, Indices(builder))]
