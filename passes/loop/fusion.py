"""Computing a buffer piece by piece, inside a loop that reads it."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.tile.dependence import describe_access, is_defined_in
from ...dialects.tile.footprints import IndexSpan, footprint
from ...dialects.tile.indexed import variable
from ...dialects.tile.loops import ForOp, loops_around
from ...dialects.tile.memory import AccessOp, BufferOp, LoadOp, StoreOp
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.ir.labels import label_of, set_label
from ...support.ir.locations import error_at
from ...support.ir.rewriting import ancestors, move, ops_in
from ...support.maths.affine import Affine
from .editing import (
    MARKS,
    accesses_to,
    facts_at,
    insert_before,
    is_in_range,
    require_plain_scope,
    substitute,
    within,
)


def fuse(buffer: BufferOp, loops: Sequence[ForOp]) -> None:
    """Have each iteration of `loops` compute just the part of `buffer` that it reads.

        for i: t[i] = f(i)                          for i.0
        for i.0                           ->          for t.i to 9: t[t.i] = f(i.0 * 8 + t.i)
          for i.1 to 8: ... t[i] + t[i + 1]           for i.1 to 8: ... t[i.1] + t[i.1 + 1]

    The buffer shrinks to that part. Where the parts overlap, elements are computed again. The
    producer's loops get the buffer's name as a prefix. Within a loop on threads they run in order.
    """
    block, home = buffer.parent, buffer.parent_op()
    assert block is not None and home is not None
    accesses = accesses_to(buffer.result, home)
    written = (_statement_of(op, buffer) for op in accesses if isinstance(op, StoreOp))
    producers = list(dict.fromkeys(written))
    reads = [op for op in accesses if _statement_of(op, buffer) not in producers]
    scopes = [loop for loop in loops if any(map(loop.is_ancestor, reads))]
    _check(buffer, producers, reads, scopes, loops[0].label.data)
    plans = [(scope, _part(buffer, producers, scope)) for scope in scopes]
    for scope, spans in plans:
        _check_parts(buffer, producers, scope, spans)

    for scope, spans in plans:
        _compute_in(scope, buffer, producers, spans)
    for op in (*producers, buffer):
        Rewriter.erase_op(op)


def _part(buffer: BufferOp, producers: list[Operation], scope: ForOp) -> list[IndexSpan]:
    """A tiled axis stays whole if all iterations read the same stretch, such as all but its end."""
    spans = footprint(accesses_to(buffer.result, scope), scope)
    writes = [(access, op) for op in producers for access in accesses_to(buffer.result, op)]
    for axis in _narrowed(buffer, spans):
        is_swept = all(_sweeping_loop(access, axis, op) for access, op in writes)
        if not (is_swept or spans[axis].start.terms):
            spans[axis] = IndexSpan(Affine(), spec_of(buffer.result).shape[axis])
    return spans


def _statement_of(op: Operation, buffer: BufferOp) -> Operation:
    """The op of the buffer's own block that `op` is, or is in."""
    return next(each for each in (op, *ancestors(op)) if each.parent is buffer.parent)


def _refusal(op: Operation, buffer: BufferOp, reason: str) -> TegulaError:
    return error_at(op, f"cannot fuse %{label_of(buffer.result)}: {reason}")


def _foreign_stores(op: Operation, buffer: BufferOp) -> list[StoreOp]:
    """The stores in `op` that outlast it, other than those to `buffer`."""
    stores = (store for store in ops_in(op, StoreOp) if store.buffer is not buffer.result)
    return [store for store in stores if not is_defined_in(store.buffer, op)]


def _check(
    buffer: BufferOp,
    producers: list[Operation],
    reads: list[AccessOp],
    scopes: list[ForOp],
    name: str,
) -> None:
    if not producers or not scopes or any(scope.is_ancestor(buffer) for scope in scopes):
        reason = f"it must be written before a loop '{name}', and only read in that loop"
        raise _refusal(buffer, buffer, reason)
    for read in reads:
        if not any(scope.is_ancestor(read) for scope in scopes):
            raise _refusal(read, buffer, f"{describe_access(read)} is outside '{name}'")
    for scope in scopes:
        require_plain_scope(scope, "fuse into")
    for store in (store for op in producers for store in _foreign_stores(op, buffer)):
        raise _refusal(store, buffer, f"its loops also have {describe_access(store)}")

    assert buffer.parent is not None
    statements = list(buffer.parent.ops)
    first, last = (statements.index(_statement_of(op, buffer)) for op in (reads[0], reads[-1]))
    if first < statements.index(producers[-1]):
        raise _refusal(producers[-1], buffer, f"it is written after {describe_access(reads[0])}")
    inputs = {load.buffer: load for op in producers for load in ops_in(op, LoadOp)}
    for op in statements[statements.index(producers[0]) : last + 1]:
        for store in (store for store in _foreign_stores(op, buffer) if store.buffer in inputs):
            accesses = f"{describe_access(inputs[store.buffer])} would move past"
            raise _refusal(store, buffer, f"{accesses} {describe_access(store)}")


def _narrowed(buffer: BufferOp, spans: list[IndexSpan]) -> list[int]:
    shape = spec_of(buffer.result).shape
    return [axis for axis, span in enumerate(spans) if span != IndexSpan(Affine(), shape[axis])]


def _sweeping_loop(access: AccessOp, axis: int, producer: Operation) -> ForOp | None:
    """The loop of `producer` whose index is the access's on this axis, but for a constant."""
    for loop in loops_around(access, producer.parent_op()):
        offset = access.expressions[axis] - variable(loop.index)
        inside = {each.expressions[axis] for each in accesses_to(access.buffer, loop)}
        is_constant = not offset.terms or offset.minimum() == offset.maximum()
        if is_constant and len(inside) == 1:
            return loop
    return None


def _check_parts(
    buffer: BufferOp, producers: list[Operation], scope: ForOp, spans: list[IndexSpan]
) -> None:
    axes = _narrowed(buffer, spans)
    for read in accesses_to(buffer.result, scope) if axes else ():
        if not is_in_range(read):
            raise _refusal(read, buffer, f"{describe_access(read)} may be out of range")
    around = {loop.label.data for loop in (*loops_around(scope), scope)}
    for producer in producers:
        if clashes := around & {_prefixed(loop, buffer) for loop in ops_in(producer, ForOp)}:
            raise _refusal(scope, buffer, f"there is already a loop '{clashes.pop()}' here")
        for access in accesses_to(buffer.result, producer):
            loops = {_sweeping_loop(access, axis, producer) for axis in axes}
            if None in loops or len(loops) < len(axes):
                reason = "does not have one loop for each axis; fuse before you tile the producer"
                raise _refusal(access, buffer, f"{describe_access(access)} {reason}")
            for loop in filter(None, loops):
                if _foreign_stores(loop, buffer) or loop.instruction:
                    reason = f"the iterations of '{loop.label.data}' cannot be computed apart"
                    raise _refusal(loop, buffer, reason)


def _prefixed(loop: ForOp, buffer: BufferOp) -> str:
    prefix = f"{label_of(buffer.result)}."
    return prefix + loop.label.data.removeprefix(prefix)


def _compute_in(
    scope: ForOp, buffer: BufferOp, producers: list[Operation], spans: list[IndexSpan]
) -> None:
    first, spec = scope.block.first_op, spec_of(buffer.result)
    assert first is not None
    shape = (span.extent for span in spans)
    part = BufferOp(label_of(buffer.result), spec.reshaped(shape), buffer.memory, buffer.depth)
    insert_before(first, part, *(producer.clone() for producer in producers))

    def copies() -> Iterator[Operation]:
        return takewhile(lambda op: op is not first, scope.block.ops)

    is_threaded = any(loop.binding == "threads" for loop in (*loops_around(scope), scope))
    for loop in (loop for op in copies() for loop in ops_in(op, ForOp)):
        set_label(loop.index, _prefixed(loop, buffer))
        if is_threaded and loop.binding == "threads":
            loop.bind = None
    for axis in _narrowed(buffer, spans):
        sweeps = {
            _sweeping_loop(access, axis, op): access.expressions[axis].constant
            for op in copies()
            for access in accesses_to(buffer.result, op)
        }
        for loop, offset in sweeps.items():
            assert loop is not None
            _restrict(loop, IndexSpan(spans[axis].start - offset, spans[axis].extent))
    for access in accesses_to(buffer.result, scope):
        index = zip(access.expressions, spans, strict=True)
        access.redirect(part.result, [i - span.start for i, span in index])


def _restrict(loop: ForOp, span: IndexSpan) -> None:
    """Leave `loop` only those of its iterations that are in `span`."""
    shorter = ForOp(loop.label.data, span.extent)
    shorter.properties.update((m, loop.properties[m]) for m in MARKS if m in loop.properties)
    values: dict[SSAValue, Affine] = {loop.index: span.start + variable(shorter.index)}
    conditions = [condition.substitute(values) for condition in loop.conditions]
    shorter.set_expressions([*conditions, *within(values[loop.index], loop.trips, facts_at(loop))])
    insert_before(loop, shorter)
    move(loop.block.ops, InsertPoint.at_end(shorter.block))
    substitute(shorter, values)
    Rewriter.erase_op(loop)
