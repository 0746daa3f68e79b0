"""Packing one factor of a sum of products, however it is computed."""

from dataclasses import dataclass

from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from ...dialects.tile.dependence import describe_access, is_defined_in
from ...dialects.tile.indexed import variable
from ...dialects.tile.loops import ForOp, loops_around
from ...dialects.tile.memory import BufferOp, LoadOp, StoreOp
from ...dialects.tile.ops import is_pure
from ...support.ir.ir_types import element_of
from ...support.ir.rewriting import ops_in
from ...support.maths.walks import post_order
from ...support.sizes import is_static
from ...support.tensors.elements import Element, TensorSpec
from .body import Body
from .editing import (
    attach,
    insert_before,
    is_in_range,
    nest,
    refusal,
    require_label,
    require_plain_scope,
)
from .primitive import Primitive

_ACTION = "pack a factor before"


@dataclass(frozen=True)
class PackFactor(Primitive):
    """Compute the factor that varies in `loop` into a buffer, `before` a loop around its product.

    The buffer has an axis for each loop from `before` on that the factor varies in, and holds it as
    it is before a final extension. Unlike `pack_factors`, this leaves the tails as they are.

        for j: for i: for k                       for a.i: for a.k: a[i, k] = g(x[i, k])
          t[i, j] += f32(g(x[i, k])) * ...   ->   for j: for i: for k: t[i, j] += f32(a[i, k]) * ...
    """

    name = "loop-pack-factor"
    loop: str
    before: str
    into: str

    def rewrite(self, kernel: Body) -> None:
        require_label(self.into)
        outers = kernel.loops(self.before)
        sites = [
            (product, loop, outer)
            for loop in kernel.loops(self.loop)
            for outer in outers
            if outer.is_ancestor(loop)
            for product in summed_products(loop)
        ]
        if not sites:
            raise refusal(outers[0], _ACTION, f"it has no loop '{self.loop}' that adds up products")
        for product, loop, outer in sites:
            factors = [x for x in product.operands if _varies(ops_behind(x, outer), loop)]
            if len(factors) != 1:
                count = f"{len(factors)} of a product's factors vary in '{self.loop}'"
                raise refusal(outer, _ACTION, f"{count}, but one must")
            _pack(product, factors[0], outer, self.into)


def summed_products(scope: Operation) -> list[Operation]:
    """The multiplications whose results are added to an accumulator."""
    terms = (op.value.owner for op in ops_in(scope, StoreOp) if op.combiner == "add")
    return [op for op in terms if isinstance(op, arith.MulfOp | arith.MuliOp)]


def ops_behind(value: SSAValue, scope: Operation) -> list[Operation]:
    """Those within `scope` that compute the value, each after those that it uses."""

    def makers(*values: SSAValue) -> list[Operation]:
        owners = (x.owner for x in values if is_defined_in(x, scope))
        return [op for op in owners if isinstance(op, Operation)]

    return list(post_order(makers(value), lambda op: makers(*op.operands)))


def before_extension(factor: SSAValue) -> tuple[SSAValue, Element]:
    """The value that it is a wider form of, or else itself, and the type that stores that."""
    extension = factor.owner
    if isinstance(extension, arith.ExtFOp | arith.ExtSIOp | arith.ExtUIOp):
        element = element_of(extension.input.type)
        if element.size * 8 == element.bits and element.kind != "bool":
            is_unsigned = isinstance(extension, arith.ExtUIOp)
            return extension.input, Element.named(f"ui{element.bits}") if is_unsigned else element
    return factor, element_of(factor.type)


def _varies(ops: list[Operation], loop: ForOp) -> bool:
    return any(loop.index in op.operands for op in ops)


def _pack(product: Operation, factor: SSAValue, outer: ForOp, label: str) -> None:
    require_plain_scope(outer.parent_op() or outer, _ACTION)
    value, element = before_extension(factor)
    ops = ops_behind(value, outer)
    written = {store.buffer for store in ops_in(outer, StoreOp)}
    for op in ops:
        if not (op.buffer not in written if isinstance(op, LoadOp) else is_pure(op)):
            raise refusal(outer, _ACTION, f"the factor needs a '{op.name}' that cannot move")
    around = loops_around(product, outer.parent_op())
    axes = [loop for loop in around if _varies(ops, loop)]
    if not all(is_static(loop.trips) and loop.trips > 0 for loop in around):
        raise refusal(outer, _ACTION, "its nest needs fixed, positive extents")

    buffer = BufferOp(label, TensorSpec(tuple(loop.trips for loop in axes), element))
    copies = nest((f"{label}.{loop.label.data}", loop.trips) for loop in axes)
    own = {old.index: new.index for old, new in zip(axes, copies, strict=True)}
    indices = {old: variable(new) for old, new in own.items()}
    conditions = (
        condition.substitute(indices)
        for loop in axes
        if not any(is_defined_in(x, outer) for x in loop.operands if x not in own)
        for condition in loop.conditions
    )
    attach(conditions, copies)
    copies[-1].block.add_ops([op.clone(own) for op in ops])
    copies[-1].block.add_op(StoreOp(own[value], buffer.result, list(indices.values())))
    insert_before(outer, buffer, copies[0])
    for load in ops_in(copies[0], LoadOp):
        if not (load.mask or is_in_range(load)):
            raise refusal(outer, _ACTION, f"{describe_access(load)} may be out of range")

    insert_before(product, load := LoadOp(buffer.result, [variable(x.index) for x in axes]))
    packed = load.result
    if isinstance(extension := factor.owner, Operation) and value is not factor:
        insert_before(product, widened := extension.clone({value: packed}))
        packed = widened.results[0]
    product.operands = [packed if x is factor else x for x in product.operands]
    for op in reversed(ops_behind(factor, outer)):
        if not any(result.uses for result in op.results):
            Rewriter.erase_op(op)
