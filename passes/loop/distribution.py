"""Loop distribution, or fission, as Allen and Kennedy do it: by the dependence graph's cycles."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import TypeAlias

from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.tile import (
    BufferOp,
    Dependence,
    ForOp,
    LoadOp,
    StoreOp,
    loops_around,
    spec_of,
    variable,
)
from .. import TegulaError
from . import (
    Body,
    Primitive,
    Statement,
    clone,
    fix_blocks,
    hoist_buffer,
    insert_before,
    move,
    ops_of,
    refusal,
    require_free_labels,
    require_plain_scope,
    require_unmarked,
    statement_dependences,
    statements,
)

_ACTION = "distribute"
_Edges: TypeAlias = list[tuple[Statement, Statement, Dependence]]


@dataclass(frozen=True)
class Distribute(Primitive):
    """Loop fission: give each statement of `i` a loop of its own, `i.part0`, `i.part1`, ...

        for i                             t[I]
          t = a[i] * 2             ->     for i.part0: t[i] = a[i] * 2
          b[i + 1] = b[i] + t             for i.part1: b[i + 1] = b[i] + t[i]

    Statements on a cycle of dependences stay together, and the loops stand in an order that keeps
    the other dependences. A buffer of the body that several of them use gets an axis for the loop.
    A value that they share is computed in each. A load that ties a statement to a cycle may reach
    it through a buffer. The order of a floating-point sum changes only with `reassociate`.
    """

    name = "loop-distribute"
    loop: str
    reassociate: bool = False

    def rewrite(self, kernel: Body) -> None:
        for loop in kernel.loops(self.loop):
            require_unmarked(loop, _ACTION)
            require_plain_scope(loop, "distribute inside")
            parts = self._parts(loop)
            labels = [f"{self.loop}.part{number}" for number in range(len(parts))]
            require_free_labels(loop, _ACTION, labels)
            _distribute(loop, dict(zip(labels, parts, strict=True)))

    def _parts(self, loop: ForOp) -> list[list[Statement]]:
        """The statements of each new loop, if there can be several."""
        if len(body := statements(loop)) < 2:
            raise refusal(loop, _ACTION, f"it needs 2 statements or more, but has {len(body)}")
        parts = _components(body, edges := self._edges(body, loop))
        if loads := _loads_on_cycles(parts, edges):
            parts = self._with_split_nodes(loop, loads)
        if len(parts) == 1:
            raise _cycle_refusal(loop, body, edges)
        return parts

    def _with_split_nodes(self, loop: ForOp, loads: Sequence[LoadOp]) -> list[list[Statement]]:
        """Node splitting: a load that is a statement of its own may free its users from a cycle."""

        def parts() -> list[list[Statement]]:
            return _components(body := statements(loop), self._edges(body, loop))

        buffers = {load: _spill(load) for load in loads}
        used = [op for part in parts() for op in ops_of(part, loop)]
        for load, buffer in buffers.items():
            if used.count(buffer) == 1:
                _unspill(load, buffer)
        return parts()

    def _edges(self, body: Sequence[Statement], loop: ForOp) -> _Edges:
        return [
            (source, sink, each)
            for source, sink, each in statement_dependences(body, loop)
            if not (each.is_reduction if self.reassociate else each.is_exact_reduction)
        ]


def _components(body: Sequence[Statement], edges: _Edges) -> list[list[Statement]]:
    """The strongly connected components, sorted topologically and otherwise as they stand."""
    ancestors = {statement: {statement} for statement in body}
    for source, sink, _ in edges:
        ancestors[sink].add(source)
    for middle, sink in product(body, repeat=2):  # Warshall's transitive closure.
        if middle in ancestors[sink]:
            ancestors[sink] |= ancestors[middle]
    parts: list[list[Statement]] = []
    waiting = list(body)
    while waiting:
        # The ancestors that are left of a ready statement are all on a cycle with it.
        left = ([each for each in waiting if each in ancestors[sink]] for sink in waiting)
        parts.append(next(x for x in left if all(ancestors[y] == ancestors[x[0]] for y in x)))
        waiting = [each for each in waiting if each not in parts[-1]]
    return parts


def _loads_on_cycles(parts: Sequence[Sequence[Statement]], edges: _Edges) -> list[LoadOp]:
    """Those outside inner loops that tie their statement to another."""
    ends = (
        (statement, access)
        for source, sink, each in edges
        if any(source in part and sink in part for part in parts)
        for statement, access in ((source, each.source), (sink, each.sink))
    )
    loads = (x for statement, x in ends if isinstance(x, LoadOp) and x in statement.ops)
    return list(dict.fromkeys(loads))


def _spill(load: LoadOp) -> BufferOp:
    """Have its value reach the users through a scalar buffer."""
    uses = list(load.result.uses)
    buffer = BufferOp("kept", spec_of(load.buffer).reshaped(()))
    store, reload = StoreOp(load.result, buffer.result, []), LoadOp(buffer.result, [])
    insert_before(load, buffer, store, reload)
    move([load], InsertPoint.before(buffer))
    for use in uses:
        use.operation.operands[use.index] = reload.result
    return buffer


def _unspill(load: LoadOp, buffer: BufferOp) -> None:
    for access in [use.operation for use in buffer.result.uses]:
        Rewriter.replace_op(access, [], [load.result] if access.results else [])
    Rewriter.erase_op(buffer)


def _cycle_refusal(loop: ForOp, body: Sequence[Statement], edges: _Edges) -> TegulaError:
    cause = next(each for a, b, each in edges if body.index(a) > body.index(b))
    hint = "; pass reassociate=True to allow any order" if cause.is_reduction else ""
    reason = f"its {len(body)} statements are on one cycle of dependences, since {cause}{hint}"
    return refusal(loop, _ACTION, reason)


def _distribute(loop: ForOp, parts: dict[str, list[Statement]]) -> None:
    fix_blocks(*loops_around(loop))
    used = [op for part in parts.values() for op in ops_of(part, loop)]
    for buffer in [op for op in loop.block.ops if isinstance(op, BufferOp) and used.count(op) > 1]:
        hoist_buffer(buffer, loop)
    for label, part in parts.items():
        insert_before(loop, new := ForOp(label, loop.trips))
        index = {loop.index: variable(new.index)}
        new.conditions = [condition.substitute(index) for condition in loop.conditions]
        clone(ops_of(part, loop), InsertPoint.at_end(new.block), index)
    Rewriter.erase_op(loop)
