"""Changing the order of nested loops."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain

from xdsl.dialects.builtin import IndexType
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.tile.dependence import carried, dependences
from ...dialects.tile.indexed import variable
from ...dialects.tile.loops import ForOp, loops_around
from ...dialects.tile.memory import BufferOp, LoadOp, StoreOp
from ...support.ir.ir_types import element_of
from ...support.ir.rewriting import OpT, free_values, move, ops_in
from ...support.tensors.elements import TensorSpec
from .editing import attach, fix_blocks, hoist_buffer, insert_before, refusal, substitute


def reorder(kernel: Operation, order: Sequence[str], *, reassociate: bool = False) -> None:
    """Nest the loops with these names in this order, outermost first. Others keep their depth.

    A loop that holds other statements besides the one that it must go inside is first split around
    that one, and the buffers that the parts share get an axis for it:

        for j                                 accumulator[J]
          accumulator = 0                     for j: accumulator[j] = 0
          for k: accumulator += ...     ->    for k: for j: accumulator[j] += ...
          c[j] = accumulator                  for j: c[j] = accumulator[j]

    The order of a floating-point sum changes only with `reassociate`.
    """
    rank = {name: position for position, name in enumerate(order)}
    while nest := _first_misplaced(kernel, rank):
        outer, *between, inner = nest
        for loop in (*between, inner):
            sink(outer, loop, reassociate=reassociate)
        for loop in reversed(between):
            sink(loop, inner, reassociate=reassociate)


def _first_misplaced(kernel: Operation, rank: dict[str, int]) -> list[ForOp]:
    """The nest from a loop down to one that should be outside it."""
    for inner in ops_in(kernel, ForOp):
        around = loops_around(inner) if inner.label.data in rank else []
        late = [loop for loop in around if rank.get(loop.label.data, -1) > rank[inner.label.data]]
        if late:
            return [*around[around.index(late[-1]) :], inner]
    return []


def sink(outer: ForOp, inner: ForOp, *, reassociate: bool = False) -> None:
    """Move `outer` inside `inner`, which is one of its statements."""
    parts = _parts_around(inner, outer)
    _check_sink(outer, inner, parts, reassociate)
    fix_blocks(outer, inner)
    if parts[0] or parts[2]:
        _distribute(outer, parts)
    conditions = [*outer.conditions, *inner.conditions]
    move([inner], InsertPoint.before(outer))
    move(inner.block.ops, InsertPoint.at_end(outer.block))
    move([outer], InsertPoint.at_end(inner.block))
    attach(conditions, [inner, outer])


def isolate(inner: ForOp) -> ForOp:
    """Loop fission: give `inner` its own copy of the parallel loop around it, and return that."""
    outer = loops_around(inner)[-1]
    fix_blocks(outer)
    _distribute(outer, _parts_around(inner, outer))
    return outer


def _parts_around(inner: ForOp, outer: ForOp) -> list[list[Operation]]:
    ops = list(outer.block.ops)
    return [ops[: ops.index(inner)], [inner], ops[ops.index(inner) + 1 :]]


def make_innermost(kernel: Operation, name: str, *, reassociate: bool = False) -> None:
    """Move the loops of this name inside all that they hold, and take their buffers out."""

    def held(kind: type[OpT]) -> Iterator[tuple[ForOp, OpT]]:
        loops = (
            loop
            for loop in ops_in(kernel, ForOp)
            if loop.label.data == name and not loop.instruction
        )
        return ((loop, op) for loop in loops for op in loop.block.ops if isinstance(op, kind))

    while pair := next(held(ForOp), None):
        sink(*pair, reassociate=reassociate)
    for loop, buffer in list(held(BufferOp)):
        hoist_buffer(buffer, loop)


def _check_sink(
    outer: ForOp, inner: ForOp, parts: list[list[Operation]], reassociate: bool
) -> None:
    def part_of(op: Operation) -> int:
        return next(n for n, part in enumerate(parts) if any(p.is_ancestor(op) for p in part))

    action = f"move '{inner.label.data}' outside"
    if inner.vector or inner.instruction or outer.instruction:
        raise refusal(outer, action, "reorder loops before you vectorize or tensorize them")
    if inner.bind and (race := next(dependences({outer: "*", inner: "<"}), None)):
        raise refusal(outer, action, f"it is bound, and then {race}")
    if any(value in _crossing(parts) for value in inner.operands):
        raise refusal(outer, action, "it computes a bound of the inner loop")
    split = carried(outer) if parts[0] or parts[2] else ()
    backwards = (each for each in split if part_of(each.source) > part_of(each.sink))
    for dependence in chain(backwards, dependences({outer: "<", inner: ">"})):
        if not (dependence.is_reduction if reassociate else dependence.is_exact_reduction):
            hint = "; pass reassociate=True to allow that" if dependence.is_reduction else ""
            raise refusal(outer, action, f"{dependence}, and their order would change{hint}")


def _crossing(parts: list[list[Operation]]) -> list[SSAValue]:
    """Values that one part defines and a later one uses."""
    defined = {result for op in chain(*parts) for result in op.results}
    used = (value for part in parts for value in free_values(part))
    return [value for value in dict.fromkeys(used) if value in defined]


def _distribute(loop: ForOp, parts: list[list[Operation]]) -> None:
    """Leave the middle part in `loop`, and give the others copies of the loop."""
    while index := next((x for x in _crossing(parts) if isinstance(x.type, IndexType)), None):
        assert isinstance(index.owner, Operation)
        _remake(index, index.owner.clone, parts)  # Memory holds no indices, so compute them again.
    for value in _crossing(parts):
        buffer = value.owner if isinstance(value.owner, BufferOp) else _spill(value, parts)
        parts[0][:] = [op for op in parts[0] if op is not buffer]
        hoist_buffer(buffer, loop)
    for part, point in ((parts[0], InsertPoint.before), (parts[2], InsertPoint.after)):
        if not part:
            continue
        copy = ForOp(loop.label.data, loop.trips)
        copy.location = loop.location
        copy.properties.update(loop.properties)
        own = {loop.index: variable(copy.index)}
        copy.set_expressions([condition.substitute(own) for condition in loop.conditions])
        Rewriter.insert_op(copy, point(loop))
        move(part, InsertPoint.at_end(copy.block))
        substitute(copy, own)


def _spill(value: SSAValue, parts: list[list[Operation]]) -> BufferOp:
    """Pass a scalar from the first part to the others through memory."""
    buffer = BufferOp("kept", TensorSpec((), element_of(value.type)))
    store = StoreOp(value, buffer.result, [])
    insert_before(parts[1][0], buffer, store)
    parts[0].append(store)
    _remake(value, lambda: LoadOp(buffer.result, []), parts)
    return buffer


def _remake(value: SSAValue, make: Callable[[], Operation], parts: list[list[Operation]]) -> None:
    """Give each user of `value` after the first part an op of its own for it."""
    for use in list(value.uses):
        user = use.operation
        if not any(op.is_ancestor(user) for op in parts[0]):
            insert_before(user, op := make())
            user.operands[use.index] = op.results[0]
            if user in parts[2]:
                parts[2].insert(parts[2].index(user), op)
