"""x86 multiplies only signed by unsigned bytes. This makes such a pair of a matmul's factors."""

from dataclasses import dataclass

from xdsl.dialects import arith
from xdsl.ir import Operation
from xdsl.rewriter import Rewriter

from ...dialects.tile.dependence import is_defined_in
from ...dialects.tile.indexed import variable
from ...dialects.tile.loops import loops_around
from ...dialects.tile.memory import BufferOp, LoadOp, StoreOp
from ...dialects.tile.scalars import constant_op
from ...support.errors import TegulaError
from ...support.ir.rewriting import ops_in
from ...support.tensors.elements import I8, TensorSpec
from .body import Body
from .editing import insert_before, nest
from .matmul_nest import MatmulNest, load_behind, matmul_nest
from .primitive import Primitive

OFFSETS = "offsets"
_HALF = 128  # Flipping a byte's top bit adds this to a signed one, and takes it from an unsigned.


def _is_of_bytes(matmul: MatmulNest) -> bool:
    factors = {operand.element.bits for operand in (*matmul.a, *matmul.b)}
    return matmul.is_direct and factors == {I8.bits} and matmul.accumulator.element.bits > I8.bits


@dataclass(frozen=True)
class FlipSign(Primitive):
    """Read the bytes of a matmul's B with the other sign, and correct by the sums of A's rows.

    sum(a b) = sum(a (b + 128)) - 128 sum(a), where b + 128 is b with its top bit flipped.
    """

    name = "loop-flip-sign"

    def rewrite(self, kernel: Body) -> None:
        found = matmul_nest(kernel.function)
        if not (found and _is_of_bytes(found)):
            raise TegulaError("cannot flip signs: this is not a plain matmul of bytes")
        update, element = found.update, found.accumulator.element
        *rows, j, k = loops_around(update)
        if k.label.data != found.loops[2] or update.mask or not element.is_integer:
            raise TegulaError("cannot flip signs: the innermost loop must be a sum of integers")
        product = update.value.owner
        assert isinstance(product, Operation)
        loads = {factor: load for factor in product.operands if (load := load_behind(factor))}
        a, *others = sorted(loads, key=lambda factor: not loads[factor].is_invariant_in(j))
        counters = {loop.index for loop in (*rows, k)}
        if not others or any(is_defined_in(x, rows[0]) for x in set(loads[a].indices) - counters):
            raise TegulaError("cannot flip signs: only loops may index the first factor")
        (b,) = others
        written = {store.buffer for store in ops_in([*rows, j][0], StoreOp)}
        if written & {load.buffer for load in loads.values()} or not b.has_one_use():
            raise TegulaError("cannot flip signs: the factors are also used otherwise")
        assert isinstance(a.owner, Operation) and isinstance(b.owner, Operation)
        was_signed = isinstance(b.owner, arith.ExtSIOp)

        offsets = BufferOp(OFFSETS, TensorSpec(tuple(loop.trips for loop in rows), element))
        *outer, inner = nest((f"{OFFSETS}.{x.label.data}", x.trips) for x in (*rows, k))
        own = {
            old.index: variable(new.index)
            for old, new in zip((*rows, k), (*outer, inner), strict=True)
        }
        index = [variable(loop.index) for loop in outer]
        zero, half = (constant_op(n, element) for n in (0, -_HALF if was_signed else _HALF))
        byte = LoadOp(loads[a].buffer, [e.substitute(own) for e in loads[a].expressions])
        wide = a.owner.clone({loads[a].result: byte.result})
        term = arith.MuliOp(wide.results[0], half)
        inner.block.add_ops([byte, wide, term, StoreOp(term.result, offsets.result, index, "add")])
        insert_before(inner, StoreOp(zero.result, offsets.result, index))
        insert_before(rows[0], zero, half, top := constant_op(-_HALF, I8), offsets, outer[0])

        offset = LoadOp(offsets.result, [variable(loop.index) for loop in rows])
        insert_before(k, offset, StoreOp(offset.result, update.buffer, update.expressions, "add"))
        flipped = arith.XOrIOp(loads[b], top)
        extension = arith.ExtUIOp if was_signed else arith.ExtSIOp
        insert_before(
            b.owner,
            flipped,
            new := extension.create(operands=[flipped.result], result_types=[b.type]),
        )
        Rewriter.replace_op(b.owner, [], new.results)
