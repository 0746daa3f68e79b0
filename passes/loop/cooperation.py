"""Cooperative fetching: the threads of a group share the loops that fill a buffer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.tile.copies import perfect_nest
from ...dialects.tile.dependence import is_defined_in, is_parallel
from ...dialects.tile.indexed import variable
from ...dialects.tile.loops import ForOp
from ...dialects.tile.memory import BufferOp, LoadOp, StoreOp
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.ir.labels import label_of
from ...support.ir.locations import inherit_location
from ...support.ir.rewriting import move, ops_in
from ...support.maths.affine import Affine
from ...support.maths.row_major import delinearize, linearize
from ...support.maths.shapes import ceil_div
from ...support.sizes import is_static
from .body import Body
from .editing import (
    attach,
    insert_before,
    is_plain,
    nest,
    refusal,
    require_free_labels,
    require_label,
    require_plain_scope,
    substitute,
)
from .marking import MAX_LANES, unroll
from .primitive import Primitive

_ACTION = "cooperate on"
_LEVELS = "thread", "round", "lane"


@dataclass(frozen=True)
class Cooperate(Primitive):
    """Share among `threads` the perfect nests of these `loops`, each of which fills one buffer.

    The iterations are counted in the order of `loops`, and dealt out in vectors of `width`.
    The new loops are `BUFFER.thread`, which is bound `to`, `BUFFER.round` and `BUFFER.lane`. With
    `through`, each thread first collects its values in its part of a buffer of that name, so that
    `pipeline` can put other work between the loads and the stores.

        for i to 64: for k to 8             for r.thread to 32: for r.round to 4: for r.lane to 4
          t[k, i] = a[i, k]          ->       r[thread, round, lane] = a[..., ...]
                                            for t.thread, t.round, t.lane
                                              t[..., ...] = r[thread, round, lane]
    """

    name = "loop-cooperate"
    loops: tuple[str, ...]
    threads: int
    width: int = 1
    through: str | None = None
    to: str = "thread"

    def rewrite(self, kernel: Body) -> None:
        if not self.loops or not is_static(self.threads) or self.threads < 1:
            raise TegulaError("cannot cooperate: give loops, and a positive number of threads")
        if not (is_static(self.width) and 1 <= self.width <= MAX_LANES):
            reason = f"the width must be 1 to {MAX_LANES}, but is {self.width}"
            raise TegulaError(f"cannot cooperate: {reason}")
        if self.through is not None:
            require_label(self.through)
        named = [loop for name in self.loops for loop in kernel.loops(name)]
        outermost = [loop for loop in named if loop.parent_op() not in named]
        groups: dict[object, list[_Fill]] = {}
        for fill in map(self._fill_at, dict.fromkeys(outermost)):
            groups.setdefault((fill.outermost.parent, fill.store.buffer), []).append(fill)
        for fills in groups.values():
            self._share(fills)

    def _fill_at(self, outermost: ForOp) -> "_Fill":
        loops, stores = perfect_nest(outermost), ops_in(outermost, StoreOp)
        require_plain_scope(outermost, _ACTION)
        if sorted(loop.label.data for loop in loops) != sorted(self.loops):
            raise refusal(outermost, _ACTION, f"it is not a perfect nest of {list(self.loops)}")
        if not is_plain(outermost) or not is_static(*(loop.trips for loop in loops)):
            raise refusal(outermost, _ACTION, "its nest needs fixed extents, and no marks")
        holds_more = any(isinstance(op, ForOp | BufferOp) for op in loops[-1].block.ops)
        if holds_more or len(stores) != 1 or stores[0].combiner or stores[0].mask:
            raise refusal(outermost, _ACTION, "its nest must set one element in each iteration")
        reads_itself = any(x.buffer is stores[0].buffer for x in ops_in(outermost, LoadOp))
        if reads_itself or not all(map(is_parallel, loops)):
            raise refusal(outermost, _ACTION, "its iterations may reach the same element")
        by_label = {loop.label.data: loop for loop in loops}
        return _Fill(outermost, [by_label[name] for name in self.loops], stores[0])

    def _share(self, fills: Sequence["_Fill"]) -> None:
        first, target = fills[0], fills[0].store.buffer
        label = label_of(target) or "copy"
        names = [f"{x}.{level}" for x in (label, self.through) for level in _LEVELS]
        for fill in fills:
            require_free_labels(fill.outermost, _ACTION, names)
        if self.through is None:
            for fill in fills:
                self._deal_out(fill, label)
            return
        _require_alike(fills)
        spec = spec_of(target).reshaped(self._extents(first))
        insert_before(first.outermost, registers := BufferOp(self.through, spec))

        loops = self._loops(first, label)
        places = self._places(first, loops)
        attach(self._conditions(first, loops), loops)
        load = LoadOp(registers.result, [variable(loop.index) for loop in loops])
        store = StoreOp(
            load.result, target, [x.substitute(places) for x in first.store.expressions]
        )
        loops[-1].block.add_ops([load, store])
        if self.width > 1 and store.position.stride(loops[-1].index) != 1:
            loops[-1].lanes = 1
            unroll(loops[-1])
        inherit_location(loops[0], first.store.location)
        Rewriter.insert_op(loops[0], InsertPoint.after(fills[-1].outermost))
        for fill in fills:
            own = self._deal_out(fill, self.through)
            fill.store.redirect(registers.result, [variable(loop.index) for loop in own])

    def _extents(self, fill: "_Fill") -> tuple[int, int, int]:
        vectors = ceil_div(math.prod(fill.shape), self.width)
        return max(min(self.threads, vectors), 1), ceil_div(vectors, self.threads), self.width

    def _loops(self, fill: "_Fill", label: str) -> list[ForOp]:
        names = (f"{label}.{level}" for level in _LEVELS)
        thread, rounds, lane = nest(zip(names, self._extents(fill), strict=True))
        thread.binding, lane.lanes = self.to, self.width
        unroll(rounds)
        return [thread, rounds, lane]

    def _places(self, fill: "_Fill", loops: Sequence[ForOp]) -> dict[SSAValue, Affine]:
        """The old loops' indices, in terms of the new ones'."""
        index = delinearize(_position(loops), fill.shape)
        return dict(zip((loop.index for loop in fill.loops), index, strict=True))

    def _conditions(self, fill: "_Fill", loops: Sequence[ForOp]) -> list[Affine]:
        places = self._places(fill, loops)
        old = (condition.substitute(places) for loop in fill.loops for condition in loop.conditions)
        conditions = [_position(loops) - math.prod(fill.shape), *old]
        return [condition for condition in conditions if condition.maximum() >= 0]

    def _deal_out(self, fill: "_Fill", label: str) -> list[ForOp]:
        loops = self._loops(fill, label)
        attach(self._conditions(fill, loops), loops)
        insert_before(fill.outermost, loops[0])
        body = list(perfect_nest(fill.outermost)[-1].block.ops)
        move(body, InsertPoint.at_end(loops[-1].block))
        substitute(loops[-1], self._places(fill, loops))
        Rewriter.erase_op(fill.outermost)
        return loops


@dataclass(frozen=True)
class _Fill:
    outermost: ForOp
    loops: list[ForOp]
    """In the order in which their iterations are counted."""
    store: StoreOp

    @property
    def shape(self) -> list[int]:
        return [loop.trips for loop in self.loops]

    def in_terms_of(self, other: "_Fill", expressions: Sequence[Affine]) -> list[Affine]:
        indices = {a.index: variable(b.index) for a, b in zip(self.loops, other.loops, strict=True)}
        return [expression.substitute(indices) for expression in expressions]


def _position(loops: Sequence[ForOp]) -> Affine:
    thread, rounds, lane = loops
    order = [loop for loop in (rounds, thread, lane) if loop.trips > 1]
    return linearize((variable(loop.index) for loop in order), [loop.trips for loop in order])


def _require_alike(fills: Sequence[_Fill]) -> None:
    """The first must set every element that the others do, and nothing may lie between them."""
    first = fills[0]
    if any(
        isinstance(x.owner, Operation) and is_defined_in(x, first.outermost)
        for x in first.store.indices
    ):
        raise refusal(first.outermost, _ACTION, "data decide which elements it sets")
    conditions = {condition for loop in first.loops for condition in loop.conditions}
    for previous, fill in pairwise(fills):
        own = [condition for loop in fill.loops for condition in loop.conditions]
        is_alike = (
            previous.outermost.next_op is fill.outermost
            and fill.shape == first.shape
            and fill.in_terms_of(first, fill.store.expressions) == list(first.store.expressions)
            and conditions <= set(fill.in_terms_of(first, own))
        )
        if not is_alike:
            reason = (
                "it must follow the other such nest directly, and set some of the same elements"
            )
            raise refusal(fill.outermost, _ACTION, reason)
