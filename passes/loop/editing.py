"""The steps that schedule primitives are built from."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from itertools import pairwise

from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerAttr, i64
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.tile.blocks import BLOCKS_OF
from ...dialects.tile.indexed import IndexedOp, variable
from ...dialects.tile.loops import ForOp, loops_around
from ...dialects.tile.memory import AccessOp, BufferOp, StoreOp
from ...dialects.tile.ops import ApplyOp
from ...dialects.tile.scalars import constant_op, constant_value
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.ir.labels import label_of, name_hint
from ...support.ir.locations import error_at, inherit_location
from ...support.ir.rewriting import ops_in
from ...support.maths.affine import Affine, FloorDivision
from ...support.sizes import is_static, larger, upper_bound
from ...support.tensors.elements import TensorSpec

MARKS = ("unroll", "vector", "bind", "instruction")
_SWEEP_LANES = 16


def refusal(loop: ForOp, action: str, reason: str) -> TegulaError:
    """The error "cannot ACTION 'LOOP': REASON", at the loop's location."""
    return error_at(loop, f"cannot {action} '{loop.label.data}': {reason}")


def require_unmarked(loop: ForOp, action: str) -> None:
    """Refuse a loop that is marked `unroll`, `vector`, `bind` or `instruction`."""
    if marks := [mark for mark in MARKS if mark in loop.properties]:
        raise refusal(loop, action, f"it is already marked '{marks[0]}'")


def require_free_labels(loop: ForOp, action: str, labels: Container[str]) -> None:
    """Refuse to make loops of these names in the place of `loop`, if its nest has one already."""
    for other in (*loops_around(loop), *ops_in(loop, ForOp)):
        if other.label.data in labels:
            raise refusal(loop, action, f"its nest already has a loop '{other.label.data}'")


def require_label(label: str) -> None:
    if name_hint(label) != label:
        raise TegulaError(f"cannot name a buffer {label!r}: use letters, digits, _ and .")


def is_plain(op: Operation) -> bool:
    """Whether no loop in it has a mark."""
    return not any(mark in loop.properties for loop in ops_in(op, ForOp) for mark in MARKS)


def capped(extent: int, limit: int) -> int:
    """The largest value that `extent` can have, or `limit` if that is less. It is an integer."""
    return int(min(upper_bound(extent), limit))


def insert_before(anchor: Operation, *ops: Operation) -> None:
    """Insert new ops before `anchor`. Those without a location get its location."""
    for op in ops:
        inherit_location(op, anchor.location)
    Rewriter.insert_op(ops, InsertPoint.before(anchor))


def substitute(scope: Operation, values: Mapping[SSAValue, Affine]) -> None:
    """Within `scope`, replace each index value by an expression."""
    for op in list(scope.walk()):
        if values.keys().isdisjoint(op.operands):
            continue
        if isinstance(op, IndexedOp):
            op.set_expressions([expression.substitute(values) for expression in op.expressions])
            continue
        for position, operand in enumerate(op.operands):
            if operand in values:
                insert_before(op, computed := ApplyOp(values[operand]))
                op.operands[position] = computed.result


def clone(ops: Iterable[Operation], point: InsertPoint, indices: Mapping[SSAValue, Affine]) -> None:
    """Insert copies of `ops` that use each other's results, and these expressions for indices."""
    values: dict[SSAValue, SSAValue] = {}
    copies = [op.clone(values) for op in ops]
    Rewriter.insert_op(copies, point)
    for copy in copies:
        substitute(copy, indices)


def nest(loops: Iterable[tuple[str, int]]) -> list[ForOp]:
    """Empty loops with these names and extents, each inside the one before."""
    ops = [ForOp(name, extent) for name, extent in loops]
    for outer, inner in pairwise(ops):
        outer.block.add_op(inner)
    return ops


def attach(conditions: Iterable[Affine], loops: Sequence[ForOp]) -> None:
    """Give a perfect nest these conditions, each on the outermost loop that can have it."""
    placed: dict[ForOp, list[Affine]] = {loop: [] for loop in loops}
    for condition in dict.fromkeys(conditions):
        users = [loop for loop in loops if condition.uses(loop.index)]
        placed[users[-1] if users else loops[0]].append(condition)
    for loop, own in placed.items():
        loop.set_expressions(own)


def facts_at(op: Operation) -> list[Affine]:
    """Expressions that are negative wherever `op` runs."""
    return [condition for loop in loops_around(op) for condition in loop.conditions]


def accesses_to(buffer: SSAValue, scope: Operation) -> list[AccessOp]:
    """The loads and stores of `buffer` within `scope`, in program order."""
    return [access for access in ops_in(scope, AccessOp) if access.buffer is buffer]


def hoist_buffer(buffer: BufferOp, loop: ForOp, parts: int | None = None) -> BufferOp:
    """Move `buffer` to just before `loop`, with a leading axis that gives each iteration a part.

    This is array expansion. With a number of `parts` it is multi-buffering: the iterations take
    those in turn, and they replace the buffer's `copies`.
    """
    spec, part, copies = spec_of(buffer.result), variable(loop.index), buffer.depth
    if parts is not None:
        part, copies = part % parts, 1
    widened = spec.reshaped((parts or larger(loop.trips, 0), *spec.shape))
    hoisted = BufferOp(label_of(buffer.result), widened, buffer.memory, copies)
    insert_before(loop, hoisted)
    for access in accesses_to(buffer.result, loop):
        access.redirect(hoisted.result, [part, *access.expressions])
    Rewriter.erase_op(buffer)
    return hoisted


def reindex(loop: ForOp, index: Callable[[Affine], Affine]) -> None:
    """Have iteration `i` of `loop` do what iteration `index(i)` did. Nothing is checked."""
    values = {loop.index: index(variable(loop.index))}
    loop.set_expressions([condition.substitute(values) for condition in loop.conditions])
    for op in list(loop.block.ops):
        substitute(op, values)


def is_in_range(access: AccessOp, facts: Sequence[Affine] | None = None) -> bool:
    """Whether its indices are proved to be in bounds, given `facts` or else `facts_at` it."""
    facts = facts_at(access) if facts is None else facts
    axes = zip(access.expressions, spec_of(access.buffer).shape, strict=True)
    return all(_is_within(index, extent, facts) for index, extent in axes)


def _is_within(index: Affine, extent: int, facts: Sequence[Affine]) -> bool:
    """`y + x // d` is `(d y + x) // d`, and it may be that dividend which a tail bounds."""
    if index.is_within(extent, facts):
        return True
    quotients = (x for x, c in index.terms.items() if c == 1 and isinstance(x, FloorDivision))
    return any(
        ((index - Affine.of(x)) * x.divisor + x.operand).is_within(extent * x.divisor, facts)
        for x in quotients
        if facts and is_static(x.divisor, extent)
    )


def within(index: Affine, extent: int, facts: Sequence[Affine]) -> list[Affine]:
    """The conditions that keep `index` in `range(extent)`, less those that hold anyway."""
    return [bound for bound in (-index - 1, index - extent) if bound.maximum(facts) >= 0]


def require_plain_scope(scope: Operation, action: str) -> None:
    """Refuse to put statements into a loop that runs as vectors or as one instruction."""
    for loop in (*loops_around(scope), scope):
        if isinstance(loop, ForOp) and (loop.vector or loop.instruction):
            raise refusal(loop, action, "it runs as vectors or as one instruction")


def sweep(
    name: str,
    shape: Sequence[int],
    body: Callable[[list[Affine]], list[Operation]],
    conditions: Callable[[list[Affine]], Iterable[Affine]] = lambda _: (),
) -> list[Operation]:
    """Loops `name.0`, `name.1`, ... that fill or copy a box, with the last in vectors."""
    loops = nest((f"{name}.{axis}", extent) for axis, extent in enumerate(shape))
    index = [variable(loop.index) for loop in loops]
    if not loops:
        return body(index)
    attach(conditions(index), loops)
    loops[-1].block.add_ops(body(index))
    loops[-1].vector = IntegerAttr(max(capped(shape[-1], _SWEEP_LANES), 1), i64)
    return [loops[0]]


def zero_fill(buffer: BufferOp) -> None:
    """Have `buffer` start as zeros."""
    spec, label, following = spec_of(buffer.result), label_of(buffer.result), buffer.next_op
    assert following is not None
    loops = nest((f"{label or 'buffer'}.zero.{axis}", n) for axis, n in enumerate(spec.shape))
    zero = constant_op(0, spec.element)
    loops[-1].block.add_op(StoreOp(zero.result, buffer.result, [variable(x.index) for x in loops]))
    insert_before(following, zero, loops[0])


def stores_zero(store: StoreOp) -> bool:
    """Whether it sets all the bits of an element to 0."""
    constant = store.value.owner
    if store.combiner or store.mask or not isinstance(constant, arith.ConstantOp):
        return False
    return not any(constant_value(constant).tobytes())


def fix_blocks(*loops: ForOp) -> None:
    """Rule out a later `block` of these loops, whose promise held for the bodies that they had."""
    for loop in loops:
        loop.attributes.pop(BLOCKS_OF, None)


def retype(buffer: BufferOp, spec: TensorSpec) -> BufferOp:
    """Put a buffer of another type in this one's place. The caller mends the accesses."""
    new = BufferOp(label_of(buffer.result), spec, buffer.memory, buffer.depth)
    new.location = buffer.location
    Rewriter.replace_op(buffer, new)
    return new
