"""Packing both factors of a sum of products, so that the sum itself needs no conditions."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from ...dialects.tile.copies import perfect_nest
from ...dialects.tile.indexed import variable
from ...dialects.tile.loops import ForOp
from ...dialects.tile.memory import BufferOp, LoadOp, StoreOp
from ...dialects.tile.ops import is_pure
from ...dialects.tile.scalars import constant_op
from ...support.errors import TegulaError
from ...support.ir.ir_types import element_of
from ...support.ir.rewriting import ops_in
from ...support.maths.affine import Affine
from ...support.sizes import is_static
from ...support.tensors.elements import Element, TensorSpec
from .body import Body
from .editing import (
    attach,
    insert_before,
    is_in_range,
    is_plain,
    nest,
    refusal,
    require_label,
    require_plain_scope,
)
from .primitive import Primitive
from .rounding_up import is_unread

_ACTION = "pack the factors in"
_EXTENSIONS = arith.ExtFOp | arith.ExtSIOp | arith.ExtUIOp


@dataclass(frozen=True)
class PackFactors(Primitive):
    """Compute the two factors of a sum of products into buffers, with zeros in the tails.

    The first factor may vary in the first of the two `loops`, and the other in the second. They
    are computed `before` a perfect nest of those, which then runs whole, so a sum of -0.0 may
    become 0.0. With `narrow`, a buffer holds its factor as it is before a final extension.

        for i, j, k where ...                     for a.i, a.k: a[i, k] = 0
          t[i, j] += f(x[i, k]) * y[k, j]   ->    for a.i, a.k where ...: a[i, k] = f(x[i, k])
                                                  likewise b[j, k]
                                                  for i, j, k: t[i, j] += a[i, k] * b[j, k]
    """

    name = "loop-pack-factors"
    loops: tuple[str, ...]
    into: tuple[str, ...]
    before: str
    narrow: bool = False

    def rewrite(self, kernel: Body) -> None:
        if len(set(self.loops)) != 2 or len(self.loops) != 2 or len(self.into) != 2:
            raise TegulaError("cannot pack factors: give two loops, and a buffer's name for each")
        for label in self.into:
            require_label(label)
        candidates = kernel.loops(self.before)
        nests = [loops for loops in map(perfect_nest, candidates) if self._is_product(loops)]
        if not nests:
            reason = f"it is not a perfect nest of {list(self.loops)} that adds up one product"
            raise refusal(candidates[0], _ACTION, reason)
        for loops in nests:
            self._pack(loops)

    def _is_product(self, loops: Sequence[ForOp]) -> bool:
        update = loops[-1].block.last_op
        if not set(self.loops) <= {loop.label.data for loop in loops}:
            return False
        if not isinstance(update, StoreOp) or ops_in(loops[0], StoreOp) != [update]:
            return False
        return update.combiner == "add" and not update.mask and _product_of(update) is not None

    def _pack(self, loops: list[ForOp]) -> None:
        (update,), outermost = ops_in(loops[0], StoreOp), loops[0]
        require_plain_scope(outermost, _ACTION)
        if not is_plain(outermost) or not all(is_static(x.trips) and x.trips for x in loops):
            raise refusal(outermost, _ACTION, "its nest needs fixed, positive extents and no marks")
        if any(load.buffer is update.buffer for load in ops_in(outermost, LoadOp)):
            raise refusal(outermost, _ACTION, "a factor reads the sums")
        if any(not (is_pure(op) or _is_used(op)) for op in list(loops[-1].block.ops)[:-1]):
            raise refusal(outermost, _ACTION, "it does more than add up the product")
        rows, columns = (next(x for x in loops if x.label.data == name) for name in self.loops)
        first, second = _factors(update, rows, columns)
        conditions = [condition for loop in loops for condition in loop.conditions]
        for condition in conditions:
            uses = condition.uses(rows.index), condition.uses(columns.index)
            if all(uses) or (any(uses) and not is_unread(update, condition)):
                raise refusal(outermost, _ACTION, "its further iterations could change a result")
        for factor, other, label in (first, columns, self.into[0]), (second, rows, self.into[1]):
            axes = [loop for loop in loops if loop is not other]
            own = [condition for condition in conditions if not condition.uses(other.index)]
            _pack(*self._packed_part(update, factor), axes, own, label, outermost)
        _erase_unused(loops[-1], update)
        for loop in loops:
            loop.conditions = []
        if not is_in_range(update):
            raise refusal(outermost, _ACTION, "its further iterations could be out of range")

    def _packed_part(self, update: StoreOp, position: int) -> tuple[Operation, int, Element]:
        """The op that takes the packed value, as which operand, and the value's type."""
        product = update.value.owner
        assert isinstance(product, Operation)
        factor = product.operands[position]
        extension = factor.owner
        if self.narrow and isinstance(extension, _EXTENSIONS) and extension.parent is update.parent:
            element = element_of(extension.input.type)
            if factor.has_one_use() and element.size * 8 == element.bits and element.kind != "bool":
                is_unsigned = isinstance(extension, arith.ExtUIOp)
                return extension, 0, Element.named(f"ui{element.bits}") if is_unsigned else element
        return product, position, element_of(factor.type)


def _is_used(op: Operation) -> bool:
    return any(result.uses for result in op.results)


def _product_of(update: StoreOp) -> Operation | None:
    product = update.value.owner
    is_product = isinstance(product, arith.MulfOp | arith.MuliOp)
    return product if is_product and product.parent is update.parent else None


def _ops_for(value: SSAValue, user: Operation) -> list[Operation]:
    """Those of the user's block that compute it, in order."""
    needed, ops = {value}, list[Operation]()
    op = user
    while op := op.prev_op:
        if not needed.isdisjoint(op.results):
            needed.update(op.operands)
            ops.insert(0, op)
    return ops


def _factors(update: StoreOp, rows: ForOp, columns: ForOp) -> tuple[int, int]:
    """The product's operand that is the same for all columns, and the one for all rows."""
    product = _product_of(update)
    assert product is not None

    def varies(position: int, loop: ForOp) -> bool:
        ops = _ops_for(product.operands[position], product)
        return any(loop.index in op.operands for op in ops)

    for first, second in (0, 1), (1, 0):
        if not (varies(first, columns) or varies(second, rows)):
            return first, second
    reason = f"a factor depends on both it and '{columns.label.data}'"
    raise refusal(rows, _ACTION, reason)


def _pack(
    user: Operation,
    position: int,
    element: Element,
    axes: Sequence[ForOp],
    conditions: Sequence[Affine],
    label: str,
    before: ForOp,
) -> None:
    value = user.operands[position]
    buffer = BufferOp(label, TensorSpec(tuple(loop.trips for loop in axes), element))
    insert_before(before, buffer)

    def fill(ops: Sequence[Operation], result: SSAValue, under: Sequence[Affine]) -> None:
        loops = nest((f"{label}.{axis.label.data}", axis.trips) for axis in axes)
        own = {axis.index: loop.index for axis, loop in zip(axes, loops, strict=True)}
        indices = {old: variable(new) for old, new in own.items()}
        attach([condition.substitute(indices) for condition in under], loops)
        loops[-1].block.add_ops([op.clone(own) for op in ops])
        index = list(indices.values())
        loops[-1].block.add_op(StoreOp(own.get(result, result), buffer.result, index))
        insert_before(before, loops[0])

    if conditions:
        zero = constant_op(0, element)
        fill([zero], zero.result, [])
        zero.erase()
    fill(_ops_for(value, user), value, conditions)
    insert_before(user, load := LoadOp(buffer.result, [variable(loop.index) for loop in axes]))
    user.operands[position] = load.result


def _erase_unused(innermost: ForOp, update: StoreOp) -> None:
    kept = {update, *(op for value in update.operands for op in _ops_for(value, update))}
    for op in reversed([op for op in innermost.block.ops if op not in kept]):
        Rewriter.erase_op(op)
