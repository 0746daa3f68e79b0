"""Dealing a nest's iterations out to a grid of threads, each with a tile in its registers."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.tile.dependence import describe_access, is_defined_in
from ...dialects.tile.indexed import variable
from ...dialects.tile.indexing import value_of
from ...dialects.tile.loops import ForOp, loops_around
from ...dialects.tile.memory import BufferOp, LoadOp, StoreOp
from ...dialects.tile.races import races
from ...dialects.tile.scalars import constant_op, identity
from ...support.errors import TegulaError
from ...support.ir.ir_types import MAX_ELEMENTS, spec_of
from ...support.ir.labels import label_of
from ...support.ir.locations import inherit_location
from ...support.ir.rewriting import move, ops_in
from ...support.maths.affine import Affine
from ...support.maths.row_major import linearize
from ...support.maths.shapes import ceil_div
from ...support.sizes import is_static
from . import marking
from .body import Body
from .editing import (
    accesses_to,
    attach,
    facts_at,
    insert_before,
    is_in_range,
    nest,
    refusal,
    require_free_labels,
    require_plain_scope,
    require_unmarked,
    substitute,
)
from .primitive import Primitive

_ACTION = "spread"
_MOST_UNROLLED = 64
_MOST_PARTS = 32  # That one thread combines. Each further level of the tree costs a barrier.


class _Deal(NamedTuple):
    """Each of so many threads takes a run of neighbouring iterations, and then the next round."""

    threads: int
    run: int = 1


@dataclass(frozen=True)
class SpreadNest(Primitive):
    """Deal out the iterations of nested `loops` to a grid with so many `threads` along each.

    Each loop `i` becomes `i.0` over the rounds, `i.1` over the threads, and with `runs` `i.2` over
    the neighbours that one thread takes. The threads' loops are bound `to` a binding and go around
    the perfect nest, in the order of `loops`. The others are unrolled, or with `vector` the last
    run is a vector where it can be. This is a blocked layout in Triton.

        for i to 8: for j to 64           for i.1 to 4 bind thread: for j.1 to 16 bind thread
          y[i, j] = ...             ->      for i.0 to 2: for j.0 to 4
                                              y[i.0 * 4 + i.1, j.0 * 16 + j.1] = ...

    Threads that accumulate into one element get partial results, which then meet in the buffer
    `partials`. For sums of floats that needs `reassociate`.
    """

    name = "loop-spread-nest"
    loops: tuple[str, ...]
    threads: tuple[int, ...]
    runs: tuple[int, ...] = ()
    to: str = "thread"
    vector: bool = False
    partials: str = "partials"
    reassociate: bool = False

    def rewrite(self, kernel: Body) -> None:
        runs = self.runs or (1,) * len(self.loops)
        if not 0 < len(set(self.loops)) == len(self.loops) == len(self.threads) == len(runs):
            raise TegulaError("cannot spread: give distinct loops, with threads and a run for each")
        numbers = *self.threads, *runs
        if not is_static(*numbers) or min(numbers) < 1 or math.prod(numbers) > MAX_ELEMENTS:
            given = f"{list(self.threads)} and {list(runs)}"
            raise TegulaError(f"cannot spread: threads and runs must be positive, not {given}")
        candidates = [loop for name in self.loops for loop in kernel.loops(name)]
        nests = [{x.label.data: x for x in (*loops_around(loop), loop)} for loop in candidates]
        nests = [[each[x] for x in self.loops] for each in nests if set(self.loops) <= set(each)]
        if not nests:
            raise refusal(candidates[0], _ACTION, f"{', '.join(self.loops)} are not in one nest")
        for loops in nests:
            self._spread(dict(zip(loops, map(_Deal, self.threads, runs), strict=True)), self.vector)

    def _spread(self, deals: Mapping[ForOp, _Deal], vector: bool) -> None:
        root = _checked_root(list(deals))
        sums = [x for x in ops_in(root, StoreOp) if self._is_shared_sum(x, root, deals)]
        reductions = [_Reduction(store, root, deals) for store in sums]
        grid = nest((f"{loop.label.data}.1", deal.threads) for loop, deal in deals.items())
        insert_before(root, grid[0])
        move([root], InsertPoint.at_end(grid[-1].block))
        threads, indices = dict(zip(deals, grid, strict=True)), dict[SSAValue, Affine]()
        for loop, deal in deals.items():
            indices[loop.index], innermost = _split(loop, deal, variable(threads[loop].index))
            is_last = vector and deal.run > 1 and loop is list(deals)[-1]
            if is_last and not marking.vector_obstacle(innermost, deal.run, reassociate=False):
                innermost.unroll = None
                marking.vectorize(innermost)
        for reduction in reversed(reductions):
            self._combine(reduction.divert(threads, indices, self.partials), deals.values())
        for loop in grid:
            marking.bind(loop, self.to)
        for outer in (x for x in loops_around(grid[0]) if x.bind and reductions):
            if race := next(races(outer), None):
                raise refusal(outer, "combine partial results inside", str(race))

    def _is_shared_sum(self, store: StoreOp, root: ForOp, deals: Mapping[ForOp, _Deal]) -> bool:
        shared = [x for x, deal in deals.items() if deal.threads > 1 and store.is_invariant_in(x)]
        if not (shared and store.combiner) or is_defined_in(store.buffer, root):
            return False
        rounds = store.combiner in ("add", "mul") and spec_of(store.buffer).element.is_float
        if rounds and not self.reassociate:
            reason = f"{describe_access(store)} rounds, so pass reassociate=True to allow any order"
            raise refusal(shared[0], _ACTION, reason)
        return accesses_to(store.buffer, root) == [store]

    def _combine(self, loops: Sequence[ForOp], deals: Iterable[_Deal]) -> None:
        """A thread for each element, or several if they are idle and there are many parts."""
        *elements, parts = loops
        idle, own = math.prod(deal.threads for deal in deals), dict[ForOp, _Deal]()
        for loop in elements:
            own[loop] = _Deal(max(min(loop.trips, idle), 1))
            idle //= own[loop].threads
        sharing = min(math.isqrt(parts.trips), idle) if parts.trips > _MOST_PARTS else 1
        self._spread(own | {parts: _Deal(1 << sharing.bit_length() - 1)}, vector=False)


def _checked_root(loops: Sequence[ForOp]) -> ForOp:
    """The outermost loop of the perfect nest around them, below any that is bound."""
    root = min(loops, key=lambda loop: len(loops_around(loop)))
    while isinstance(outer := root.parent_op(), ForOp) and outer.only_loop and not outer.bind:
        root = outer
    require_plain_scope(root, _ACTION)
    for loop in loops:
        require_unmarked(loop, _ACTION)
        require_free_labels(root, _ACTION, [f"{loop.label.data}.{level}" for level in range(3)])
        if not is_static(loop.trips):
            raise refusal(loop, _ACTION, f"its extent, {loop.trips}, varies by call; tile it first")
        for store in (x for x in ops_in(root, StoreOp) if not loop.is_ancestor(x)):
            raise refusal(loop, _ACTION, f"each thread would repeat {describe_access(store)}")
        for buffer in (x for x in ops_in(root, BufferOp) if not loop.is_ancestor(x)):
            raise refusal(loop, _ACTION, f"each thread would have a %{label_of(buffer.result)}")
    for bound in (loop for loop in ops_in(root, ForOp) if loop.bind):
        raise refusal(loops[0], _ACTION, f"its nest holds the bound loop '{bound.label.data}'")
    return root


def _padded(loop: ForOp, deal: _Deal) -> int:
    """Its extent in whole rounds."""
    return ceil_div(loop.trips, deal.threads * deal.run) * deal.threads * deal.run


def _unrolled(loops: Iterable[tuple[str, int]]) -> list[ForOp]:
    ops = nest(loops)
    for loop in (op for op in ops if 1 < op.trips <= _MOST_UNROLLED):
        marking.unroll(loop)
    return ops


def _split(loop: ForOp, deal: _Deal, thread: Affine) -> tuple[Affine, ForOp]:
    """Put one thread's iterations in its place. Returns the old index, and the innermost loop."""
    name, rounds = loop.label.data, ceil_div(loop.trips, deal.threads * deal.run)
    own = _unrolled([(f"{name}.0", rounds), *[(f"{name}.2", deal.run)] * (deal.run > 1)])
    first = (variable(own[0].index) * deal.threads + thread) * deal.run
    index = first + variable(own[1].index) if deal.run > 1 else first
    conditions = [condition.substitute({loop.index: index}) for condition in loop.conditions]
    if _padded(loop, deal) != loop.trips:
        is_cut = loop.trips % deal.run > 0  # Otherwise a run is whole or absent.
        conditions.append(index - loop.trips if is_cut else first + deal.run - 1 - loop.trips)
    attach(conditions, own)
    insert_before(loop, own[0])
    move(loop.block.ops, InsertPoint.at_end(own[-1].block))
    substitute(own[-1], {loop.index: index})
    Rewriter.erase_op(loop)
    return index, own[-1]


class _Reduction:
    """An update of elements that several threads share, as it is before its loops are split."""

    def __init__(self, store: StoreOp, root: ForOp, deals: Mapping[ForOp, _Deal]) -> None:
        around = loops_around(store, root.parent_op())
        axes = [loop for loop in around if not store.is_invariant_in(loop)]
        indices = [loop.index for loop in axes]

        def is_of_axes(expression: Affine) -> bool:
            values = map(value_of, expression.variables())
            return all(x in indices or not is_defined_in(x, root) for x in values)

        conditions = [x for loop in around for x in loop.conditions if is_of_axes(x)]
        is_known = all(map(is_of_axes, store.expressions)) and is_static(*(x.trips for x in axes))
        if not (is_known and is_in_range(store, [*facts_at(root), *conditions])):
            reason = f"{describe_access(store)} does not reach a fixed set of elements"
            raise refusal(root, _ACTION, reason)
        self._store, self._buffer, self._indices = store, store.buffer, indices
        self._shape = [_padded(x, deals[x]) if x in deals else x.trips for x in axes]
        self._sharing = [loop for loop in deals if loop not in axes]
        parts = math.prod(deals[loop].threads for loop in self._sharing)
        name = root.label.data.partition(".")[0]
        extents = (*(loop.trips for loop in axes), parts)
        self._combining = nest((f"{name}.sum{n}", extent) for n, extent in enumerate(extents))
        own = {x: variable(new.index) for x, new in zip(indices, self._combining, strict=False)}
        attach([condition.substitute(own) for condition in conditions], self._combining)
        self._element = [index.substitute(own) for index in store.expressions]

    def divert(
        self, threads: Mapping[ForOp, ForOp], indices: Mapping[SSAValue, Affine], label: str
    ) -> list[ForOp]:
        """Have each thread accumulate by itself. Returns the nest that then combines the parts."""
        store, (outermost, *_), (*_, thread) = self._store, threads.values(), threads.values()
        spec, combiner, parts = spec_of(self._buffer), store.combiner or "", self._combining[-1]
        element = [indices.get(x) or variable(x) for x in self._indices]
        serial = [x for x in loops_around(store, thread) if any(i.uses(x.index) for i in element)]
        own = BufferOp(f"{label}.own", spec.reshaped(loop.trips for loop in serial))
        # An odd length keeps neighbouring rows in different banks of a GPU's local memory.
        partials = BufferOp(label, spec.reshaped([*self._shape, parts.trips | 1]))
        store.redirect(own.result, [variable(loop.index) for loop in serial])

        first, index = _like(serial)
        start = constant_op(identity(combiner, spec.element), spec.element)
        clearing = _holding(first, [start, StoreOp(start.result, own.result, index)])

        last, index = _like(serial)
        renaming = dict(zip((loop.index for loop in serial), index, strict=True))
        sharing = [threads[loop] for loop in self._sharing]
        part = linearize([variable(x.index) for x in sharing], [x.trips for x in sharing])
        place = [*(each.substitute(renaming) for each in element), part]
        result = LoadOp(own.result, index)
        saving = _holding(last, [result, StoreOp(result.result, partials.result, place)])

        term = LoadOp(partials.result, [variable(loop.index) for loop in self._combining])
        _holding(
            self._combining, [term, StoreOp(term.result, self._buffer, self._element, combiner)]
        )
        for op in partials, own, *clearing, *saving, self._combining[0]:
            inherit_location(op, store.location)
        Rewriter.insert_op(partials, InsertPoint.before(outermost))
        Rewriter.insert_op([own, *clearing], InsertPoint.at_start(thread.block))
        Rewriter.insert_op(saving, InsertPoint.at_end(thread.block))
        Rewriter.insert_op(self._combining[0], InsertPoint.after(outermost))
        return self._combining


def _like(loops: Sequence[ForOp]) -> tuple[list[ForOp], list[Affine]]:
    """A nest with their names and extents, and its index."""
    copies = _unrolled((loop.label.data, loop.trips) for loop in loops)
    return copies, [variable(loop.index) for loop in copies]


def _holding(loops: Sequence[ForOp], body: list[Operation]) -> list[Operation]:
    """The statements that run `body` in this nest, which may have no loop."""
    if not loops:
        return body
    loops[-1].block.add_ops(body)
    return [loops[0]]
