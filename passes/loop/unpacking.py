"""Unpacking a weight's codes once, so that what remains of their product is a plain matmul."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations, product
from typing import NamedTuple

from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from ...dialects.tile.copies import perfect_nest
from ...dialects.tile.indexed import variable
from ...dialects.tile.loops import ForOp
from ...dialects.tile.memory import BufferOp, LoadOp, StoreOp
from ...dialects.tile.ops import is_pure
from ...support.ir.rewriting import ops_in
from ...support.maths.affine import Affine
from ...support.sizes import is_static
from ...support.tensors.elements import TensorSpec
from .body import Body
from .editing import insert_before, is_plain, nest, refusal, require_label, require_plain_scope
from .packing import before_extension, ops_behind
from .primitive import Primitive

_ACTION = "unpack in"


class _RowTerm(NamedTuple):
    """A product of an element of a row, maybe widened, and of any value of a column."""

    product: Operation
    element: LoadOp
    left: SSAValue
    right: SSAValue


@dataclass(frozen=True)
class Unpack(Primitive):
    """Compute into a buffer the weights of a nest that adds up several products in each iteration.

    The nest starts at `loop`, and ends with a loop over rows and one over columns. Its other loops
    must take each of some consecutive elements of a row once. A plain product follows, with the
    loops `INTO.row`, `INTO.term` and `INTO.column`. Floats need `reassociate`.

        for k to 4: for i: for j                      for w.k: for w.j
          c[i, j] += a[i, k] * (b[k, j] & 15)           w[k, j] = b[k, j] & 15
                   + a[i, k + 4] * (b[k, j] >> 4)  ->   w[k + 4, j] = b[k, j] >> 4
                                                      for i, k to 8, j: c[i, j] += a[i, k] * w[k, j]
    """

    name = "loop-unpack"
    loop: str
    into: str
    reassociate: bool = False

    def rewrite(self, kernel: Body) -> None:
        require_label(self.into)
        for outermost in kernel.loops(self.loop):
            loops = perfect_nest(outermost)
            self._check(loops)
            updates = ops_in(outermost, StoreOp)
            terms = [term for op in updates for term in _terms(op.value, loops)]
            self._unpack(loops, terms, updates[0])

    def _check(self, loops: Sequence[ForOp]) -> None:
        outermost, steps = loops[0], loops[:-2]
        require_plain_scope(outermost, _ACTION)
        if not steps or len(ops_in(outermost, ForOp)) != len(loops) or not is_plain(outermost):
            raise refusal(
                outermost, _ACTION, "it needs a perfect nest of 3 loops or more, unmarked"
            )
        if not all(is_static(x.trips) and x.trips for x in loops) or any(
            x.conditions for x in steps
        ):
            raise refusal(outermost, _ACTION, "its sum needs fixed, positive extents and no tail")
        updates = ops_in(outermost, StoreOp)
        targets = {(op.buffer, tuple(op.expressions), op.combiner, op.mask) for op in updates}
        is_sum = len(targets) == 1 and updates[0].combiner == "add" and not updates[0].mask
        others = (op for op in loops[-1].block.ops if op not in updates)
        if not (
            is_sum
            and all(map(updates[0].is_invariant_in, steps))
            and all(
                op.buffer is not updates[0].buffer if isinstance(op, LoadOp) else is_pure(op)
                for op in others
            )
        ):
            raise refusal(outermost, _ACTION, "it does more than add up products")
        if isinstance(updates[0].value.owner, arith.MulfOp) and not self.reassociate:
            raise refusal(outermost, _ACTION, "its sum rounds; pass reassociate=True to allow that")

    def _unpack(self, loops: Sequence[ForOp], terms: Sequence[_RowTerm], update: StoreOp) -> None:
        (*steps, rows, columns), outermost = loops, loops[0]
        start, offsets = _consecutive(terms, steps)
        depth = len(terms) * math.prod(loop.trips for loop in steps)
        values, elements = zip(*(before_extension(term.right) for term in terms), strict=True)
        if len(set(elements)) > 1:
            raise refusal(outermost, _ACTION, "its weights have several types")
        buffer = BufferOp(self.into, TensorSpec((depth, columns.trips), elements[0]))

        sources = [*steps, columns]
        filling, own = _copy_of(sources, [f"{self.into}.{x.label.data}" for x in sources])
        indices = {old: variable(new) for old, new in own.items()}
        ops = dict.fromkeys(op for value in values for op in ops_behind(value, outermost))
        filling[-1].block.add_ops([op.clone(own) for op in ops])
        for value, offset in zip(values, offsets, strict=True):
            index = [offset.substitute(indices), indices[columns.index]]
            filling[-1].block.add_op(StoreOp(own.get(value) or value, buffer.result, index))

        (i, j), own = _copy_of(
            [rows, columns], [f"{self.into}.{axis}" for axis in ("row", "column")]
        )
        i.block.detach_op(j)
        i.block.add_op(k := ForOp(f"{self.into}.term", depth))
        k.block.add_op(j)
        indices, first = {old: variable(new) for old, new in own.items()}, terms[0]
        row = [x.substitute(indices) for x in (*first.element.expressions[:-1], start)]
        left = LoadOp(first.element.buffer, [*row[:-1], row[-1] + variable(k.index)])
        right = LoadOp(buffer.result, [variable(k.index), variable(j.index)])
        own |= {first.element.result: left.result, values[0]: right.result}
        widened = (x.owner for x in (first.left, first.right) if x not in own)
        ops = [op.clone(own) for op in (*widened, first.product) if isinstance(op, Operation)]
        target = [x.substitute(indices) for x in update.expressions]
        j.block.add_ops(
            [left, right, *ops, StoreOp(ops[-1].results[0], update.buffer, target, "add")]
        )
        insert_before(outermost, buffer, filling[0], i)
        Rewriter.erase_op(outermost)


def _copy_of(
    loops: Sequence[ForOp], labels: Sequence[str]
) -> tuple[list[ForOp], dict[SSAValue, SSAValue]]:
    """An empty nest with their extents and conditions, and its index for each of theirs."""
    copies = nest(zip(labels, (loop.trips for loop in loops), strict=True))
    own: dict[SSAValue, SSAValue] = {a.index: b.index for a, b in zip(loops, copies, strict=True)}
    for old, new in zip(loops, copies, strict=True):
        if any(x is not old.index and loops[0].is_ancestor(x.owner) for x in old.operands):
            raise refusal(old, _ACTION, "its condition depends on another loop of the nest")
        new.conditions = [x.substitute({old.index: variable(new.index)}) for x in old.conditions]
    return copies, own


def _terms(value: SSAValue, loops: Sequence[ForOp]) -> Iterator[_RowTerm]:
    op, (rows, columns) = value.owner, loops[-2:]
    if isinstance(op, arith.AddiOp):
        yield from (term for operand in op.operands for term in _terms(operand, loops))
        return
    factors = list(op.operands) if isinstance(op, arith.MuliOp | arith.MulfOp) else []
    for left, right in permutations(factors, 2):
        element, weight = before_extension(left)[0].owner, ops_behind(right, loops[0])
        is_row = isinstance(element, LoadOp) and element.is_invariant_in(columns)
        if is_row and not any(rows.index in each.operands for each in weight):
            assert isinstance(op, Operation) and isinstance(element, LoadOp)
            yield _RowTerm(op, element, left, right)
            return
    raise refusal(loops[0], _ACTION, "a term is not an element of a row times a value of a column")


def _consecutive(terms: Sequence[_RowTerm], steps: Sequence[ForOp]) -> tuple[Affine, list[Affine]]:
    """Where the elements start along their last axis, and each term's distance from there."""
    first, indices = terms[0].element, [loop.index for loop in steps]
    rows = {(x.element.buffer, *x.element.expressions[:-1], type(x.left.owner)) for x in terms}
    if len(rows) == 1 and first.expressions and not any(x.element.mask for x in terms):
        start = first.expressions[-1].substitute(dict.fromkeys(indices, 0))
        offsets = [term.element.expressions[-1] - start for term in terms]
        points = product(*(range(loop.trips) for loop in steps))
        taken = [
            x.substitute(dict(zip(indices, at, strict=True))) for at in points for x in offsets
        ]
        is_one_row = not any(x.uses(index) for x in first.expressions[:-1] for index in indices)
        if is_one_row and set(taken) == set(map(Affine.of, range(len(taken)))):
            return start, offsets
    raise refusal(steps[0], _ACTION, "its terms do not take consecutive elements of one row")
