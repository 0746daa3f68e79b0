"""Loop versioning: copies of some loops, of which a test at run time picks one."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.tile.indexed import variable
from ...dialects.tile.indexing import value_of
from ...dialects.tile.loops import ForOp, loops_around
from ...dialects.tile.memory import BufferOp, LoadOp, StoreOp
from ...dialects.tile.ops import CheckedIndexOp, CheckOp
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.ir.labels import label_of, name_hint, set_label
from ...support.ir.rewriting import move, ops_in
from ...support.maths.affine import Affine
from ...support.sizes import is_static, names_in
from ...support.sizes.size import common_factor, size_of
from ...support.sizes.text import parse_condition
from .body import Body
from .editing import insert_before, refusal, require_plain_scope, require_unmarked
from .primitive import Primitive

WHOLE, TAIL, OTHERWISE = "whole", "tail", "otherwise"
_MOST_VERSIONS = 64


@dataclass(frozen=True)
class Specialize(Primitive):
    """Give the sizes that meet `condition` a copy of the kernel, to be scheduled apart.

    The copy's loops and buffers have `into` before their labels. This is Halide's `specialize`.

        for i to "n": ...     ->      for few to 1 where "n" < 4: for few.i to "n": ...
                                      for otherwise to 1 where "n" >= 4: for i to "n": ...
    """

    name = "loop-specialize"
    condition: str
    into: str

    def rewrite(self, kernel: Body) -> None:
        holds = self._condition(kernel)
        if name_hint(self.into) != self.into:
            raise TegulaError(f"cannot specialize into {self.into!r}: use letters, digits, _ and .")
        _require_unused(kernel, "specialize", self.into, OTHERWISE)
        *statements, end = kernel.function.body.ops
        copies = relabelled_copies(statements, self.into)
        Rewriter.insert_op(copies, InsertPoint.before(end))
        versions = (statements, OTHERWISE, -holds - 1), (copies, self.into, holds)
        for ops, label, condition in versions:
            # Each nest has a test of its own, and so stays one that threads can share.
            for op in ops:
                if not op.results:
                    insert_before(op, version := _version(label, [condition]))
                    move([op], InsertPoint.at_end(version.block))

    def _condition(self, kernel: Body) -> Affine:
        """What is negative where it holds."""
        condition, function = parse_condition(self.condition), kernel.function
        if condition.relation != "<=":
            raise TegulaError(f"cannot specialize for {condition}: compare with <, <=, >= or >")
        known = names_in(extent for buffer in function.args for extent in spec_of(buffer).shape)
        if not condition.difference.names or not condition.difference.names <= known:
            sizes = ", ".join(sorted(known)) or "none"
            raise TegulaError(f"cannot specialize for {condition}: the kernel's sizes are {sizes}")
        # Outside any loop the ops of both versions run, and one of them on buffers that are unset.
        if any(isinstance(op, CheckedIndexOp) for op in function.body.ops):
            raise TegulaError("cannot specialize a kernel that checks an index outside its loops")
        return Affine.of(size_of(condition.difference) - 1)


@dataclass(frozen=True)
class Multiversion(Primitive):
    """Give the nest `around` a version for each length that the tail of `loop` may have.

    In each version the loop has a fixed extent, so that it can be a microkernel's. With a `step`,
    lengths are rounded up to multiples of it, and the loop keeps its condition. The nests just
    before, such as one that clears accumulators, go along if they have the loop too.

        for k                                       for whole to 1 where i.0 * 2 + 1 < "m"
          for i.1 to 2                    ->          for whole.k: for whole.i.1 to 2
            where i.0 * 2 + i.1 < "m"               for tail to 1 where i.0 * 2 + 1 == "m"
                                                      for tail.k: for tail.i.1 to 1
    """

    name = "loop-multiversion"
    loop: str
    around: str
    step: int = 1

    def rewrite(self, kernel: Body) -> None:
        tiles, nests = kernel.loops(self.loop), kernel.loops(self.around)
        if self.step < 1:
            raise refusal(tiles[0], "multiversion", f"the step must be positive, not {self.step}")
        nests = [nest for nest in nests if self._tiles_in([nest])]
        if not nests:
            raise refusal(tiles[0], "multiversion", f"it is not inside '{self.around}'")
        _require_unused(kernel, "multiversion", WHOLE, TAIL)
        for last in {nest.parent: nest for nest in nests}.values():
            statements: list[Operation] = [last]
            while (previous := statements[0].prev_op) and self._tiles_in([previous]):
                statements.insert(0, previous)
            self._replace(statements)

    def _tiles_in(self, statements: Sequence[Operation]) -> list[ForOp]:
        loops = (loop for op in statements for loop in ops_in(op, ForOp))
        return [loop for loop in loops if loop.label.data == self.loop]

    def _replace(self, statements: Sequence[Operation]) -> None:
        tiles = self._tiles_in(statements)
        start, extent = _common_start(tiles, statements), tiles[0].trips
        if not is_static(extent) or not 0 < extent <= _MOST_VERSIONS * self.step:
            reason = f"its extent must be 1 to {_MOST_VERSIONS} steps, but is {extent}"
            raise refusal(tiles[0], "multiversion", reason)
        bounds = [*range(0, extent, self.step), extent]
        # If all that decides a tail's length is even, say, then so is that length.
        unit = functools.reduce(common_factor, start.numbers(), extent)
        for shorter, length in reversed(list(pairwise(bounds))):
            if length // unit == shorter // unit:
                continue
            label = WHOLE if length == extent else TAIL
            no_longer = [] if length == extent else [-start - length - 1]
            version = _version(label, [start + shorter, *no_longer])
            version.block.add_ops(relabelled_copies(statements, label))
            for loop in ops_in(version, ForOp):
                if loop.label.data == f"{label}.{self.loop}":
                    loop.trips = length
                    if length == shorter + 1:
                        tail = start + variable(loop.index)
                        loop.set_expressions([each for each in loop.conditions if each != tail])
            insert_before(statements[0], version)
        for op in statements:
            Rewriter.erase_op(op)


def _common_start(tiles: Sequence[ForOp], statements: Sequence[Operation]) -> Affine:
    """The tiles all run while their index is below minus this, and nothing else has an effect."""

    def is_inside(value: SSAValue) -> bool:
        return any(op.is_ancestor(value.owner) for op in statements)

    for tile in tiles:
        require_unmarked(tile, "multiversion")
    require_plain_scope(statements[0].parent_op() or tiles[0], "multiversion inside")
    first, *others = ([each - variable(op.index) for each in op.conditions] for op in tiles)
    starts = [
        start
        for start in first
        if all(start in other for other in others)
        and not any(is_inside(value_of(var)) for var in start.variables())
    ]
    if not starts or len({tile.trips for tile in tiles}) > 1:
        raise refusal(tiles[0], "multiversion", "it has no one tail that is known before the nest")
    for op in (op for statement in statements for op in statement.walk()):
        lasts = isinstance(op, StoreOp) and not is_inside(op.buffer)
        may_fail = isinstance(op, CheckOp | CheckedIndexOp)
        if (lasts or may_fail) and set(tiles).isdisjoint(loops_around(op)):
            raise refusal(tiles[0], "multiversion", "the nest has an effect outside it")
    return starts[0]


def _require_unused(kernel: Body, action: str, *labels: str) -> None:
    if taken := [name for name in kernel.loop_names if name in labels]:
        raise TegulaError(f"cannot {action}: the kernel already has a loop '{taken[0]}'")


def _version(label: str, conditions: Iterable[Affine]) -> ForOp:
    version = ForOp(label, 1)
    version.set_expressions(list(conditions))
    return version


def relabelled_copies(statements: Sequence[Operation], prefix: str) -> list[Operation]:
    values: dict[SSAValue, SSAValue] = {}
    blocks: dict[Block, Block] = {}
    copies = [op.clone(values, blocks) for op in statements]
    ops = [op for copy in copies for op in copy.walk()]
    labels = {op.label for op in ops if isinstance(op, ForOp)}
    for op in ops:
        if isinstance(op, ForOp):
            set_label(op.index, f"{prefix}.{op.label.data}")
        elif isinstance(op, BufferOp) and (label := label_of(op.result)):
            set_label(op.result, f"{prefix}.{label}")
        elif isinstance(op, LoadOp) and op.prefetch_next and op.prefetch_next in labels:
            op.prefetch_next = StringAttr(f"{prefix}.{op.prefetch_next.data}")
    return copies
