"""Running a tail as a whole tile where nothing reads what the further iterations write."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.ir import Operation
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.tile.dependence import is_defined_in
from ...dialects.tile.footprints import is_fixed_in
from ...dialects.tile.indexed import variable
from ...dialects.tile.indexing import value_of
from ...dialects.tile.loops import ForOp, loops_around
from ...dialects.tile.memory import AccessOp, BufferOp, LoadOp, StoreOp
from ...dialects.tile.ops import CheckedIndexOp, CheckOp
from ...dialects.tile.scalars import constant_op
from ...support.ir.ir_types import spec_of
from ...support.ir.rewriting import ops_in
from ...support.maths.affine import Affine
from ...support.sizes import is_static
from .body import Body
from .editing import facts_at, insert_before, is_in_range, refusal, require_unmarked
from .primitive import Primitive
from .tiling import in_lowest_terms


@dataclass(frozen=True)
class RoundUp(Primitive):
    """Run whole those of these `loops` whose further iterations write only unread local elements.

    A loop that would then read out of range, as a packing does, writes zeros there instead. Unlike
    `pad`, this copies nothing. It is Halide's `RoundUp`, and for such a copy `PredicateLoads`.

        for j.1 to 8 where j < "n": p[j.1] = b[j]           as it is, and p[j.1] = 0 where j >= "n"
        for j.1 to 8 where j < "n": t[j.1] += p[j.1]   ->   for j.1 to 8: t[j.1] += p[j.1]
        for j.1 to 8 where j < "n": c[j] = t[j.1]           as it is
    """

    name = "loop-round-up"
    loops: tuple[str, ...]

    def rewrite(self, kernel: Body) -> None:
        loops = [loop for name in self.loops for loop in kernel.loops(name)]
        for loop in loops:
            _skip_absent_tiles(loop)
        tails = [loop for loop in loops if loop.conditions]
        whole = [loop for loop in tails if _has_room(loop) and _reads_in_range(loop)]
        copies = [loop for loop in tails if loop not in whole and _has_room(loop) and _sets(loop)]
        if tails and not (whole or copies):
            raise refusal(tails[0], "round up", "its further iterations could change a result")
        for loop in *whole, *copies:
            require_unmarked(loop, "round up")
        for loop in whole:
            _skip_empty_tiles(loop)
        for loop in whole:
            loop.set_expressions([])
        for loop in copies:
            _fill_with_zeros(loop)


def lasting_stores(loop: ForOp) -> list[StoreOp]:
    return [op for op in ops_in(loop, StoreOp) if not is_defined_in(op.buffer, loop)]


def _checks(loop: ForOp) -> list[Operation]:
    return [op for op in loop.walk() if isinstance(op, CheckOp | CheckedIndexOp)]


def _is_in_range_without(loop: ForOp) -> Callable[[AccessOp], bool]:
    def holds(access: AccessOp) -> bool:
        others = (each for each in loops_around(access) if each is not loop)
        return is_in_range(access, [fact for each in others for fact in each.conditions])

    return holds


def _reads_in_range(loop: ForOp) -> bool:
    return all(map(_is_in_range_without(loop), ops_in(loop, AccessOp)))


def _sets(loop: ForOp) -> bool:
    """Whether it only overwrites elements, at indices that no data decide."""
    operands = (x for op in loop.walk() if isinstance(op, ForOp) for x in op.operands)
    stores = ops_in(loop, StoreOp)
    values = [*operands, *(x for store in stores for x in store.operands[1:])]
    computed = (isinstance(x.owner, Operation) and is_defined_in(x, loop) for x in values)
    return not any(computed) and not any(store.combiner for store in stores)


def _has_room(loop: ForOp) -> bool:
    return not _checks(loop) and all(
        _is_in_range_without(loop)(store) and all(is_unread(store, x) for x in loop.conditions)
        for store in lasting_stores(loop)
    )


class Overhang(NamedTuple):
    """The elements of a local buffer that an access reaches where a loop's condition fails."""

    weights: list[int]
    """Of each axis."""
    offset: Affine
    """It is fixed while the buffer lives."""

    def distance(self, index: Sequence[Affine]) -> Affine:
        """It is negative for the elements outside the overhang."""
        terms = zip(index, self.weights, strict=True)
        return sum((each * weight for each, weight in terms), self.offset)

    def is_missed_by(self, access: AccessOp) -> bool:
        return self.distance(access.expressions).maximum(facts_at(access)) < 0


def overhang_of(access: AccessOp, condition: Affine) -> Overhang | None:
    """None unless the condition can be put in terms of the element."""
    if not isinstance(buffer := access.buffer.owner, BufferOp) or not (scope := buffer.parent_op()):
        return None

    def weight(index: Affine) -> int:
        atom, coefficient = next(reversed(index.terms.items()), (None, 1))
        return condition.terms.get(atom, 0) // coefficient if atom else 0

    weights = list(map(weight, access.expressions))
    offset = condition - Overhang(weights, Affine()).distance(access.expressions)
    is_fixed = all(is_fixed_in(value_of(var), scope) for var in offset.variables())
    return Overhang(weights, offset) if is_fixed else None


def is_unread(store: StoreOp, condition: Affine) -> bool:
    """Whether no load reaches an element that `store` would write where `condition` fails."""
    overhang = overhang_of(store, condition)
    return overhang is not None and all(
        isinstance(user, StoreOp) or (isinstance(user, LoadOp) and overhang.is_missed_by(user))
        for user in (use.operation for use in store.buffer.uses)
    )


def _skip_empty_tiles(loop: ForOp) -> None:
    """The loop over the tiles takes over the test for those that lie wholly beyond the end."""
    for condition in loop.conditions:
        start = condition - variable(loop.index)
        tiles = next((x for x in reversed(loops_around(loop)) if start.uses(x.index)), None)
        if tiles is None or start.uses(loop.index) or start.maximum(facts_at(loop)) < 0:
            continue
        is_known = all(
            value_of(var) is tiles.index or not is_defined_in(value_of(var), tiles)
            for var in start.variables()
        )
        effects = *lasting_stores(tiles), *_checks(tiles)
        if is_known and all(start.maximum(facts_at(op)) < 0 for op in effects):
            tiles.set_expressions([*tiles.conditions, in_lowest_terms(start)])


def _skip_absent_tiles(loop: ForOp) -> None:
    """Where each tile is either whole or empty, the loop needs no condition of its own."""
    if not (is_static(loop.trips) and loop.trips):
        return
    starts = {each: each - variable(loop.index) for each in loop.conditions}
    if even := [each for each, start in starts.items() if start % loop.trips == Affine()]:
        _skip_empty_tiles(loop)
        taken = [each for each in even if in_lowest_terms(starts[each]) in facts_at(loop)]
        loop.set_expressions([each for each in starts if each not in taken])


def _fill_with_zeros(loop: ForOp) -> None:
    for position in range(len(loop.conditions)):
        rest = loop.clone()
        Rewriter.insert_op(rest, InsertPoint.after(loop))
        rest.set_expressions([-rest.conditions[position] - 1])
        for op in reversed(list(rest.walk())):
            if isinstance(op, StoreOp):
                insert_before(op, zero := constant_op(0, spec_of(op.buffer).element))
                op.operands[0] = zero.result
            elif op.results and not any(result.uses for result in op.results):
                Rewriter.erase_op(op)
