"""Running the tail of a sum as a whole tile, on zeros where its packed operands end."""

from dataclasses import dataclass

from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerAttr, i64
from xdsl.ir import SSAValue

from ...dialects.tile.indexed import variable
from ...dialects.tile.loops import ForOp
from ...dialects.tile.memory import AccessOp, BufferOp, LoadOp, StoreOp
from ...dialects.tile.ops import CheckedIndexOp, CheckOp
from ...dialects.tile.scalars import constant_op
from ...support.ir.ir_types import spec_of
from ...support.ir.labels import label_of
from ...support.ir.rewriting import ops_in
from ...support.maths.affine import Affine
from ...support.sizes import is_static
from .body import Body
from .editing import (
    capped,
    facts_at,
    insert_before,
    is_in_range,
    nest,
    refusal,
    require_unmarked,
    retype,
    stores_zero,
)
from .primitive import Primitive
from .rounding_up import Overhang, lasting_stores, overhang_of
from .tiling import coalesce

_EXTENSIONS = arith.ExtFOp | arith.ExtSIOp | arith.ExtUIOp
_LANES = 32


@dataclass(frozen=True)
class PadWithZeros(Primitive):
    """Run a sum of products whole, on zeros where the local buffers of its factors hold nothing.

    Unlike `pad` this leaves no mask, so the loop can be part of an instruction. A sum of -0.0 may
    become 0.0.

        for k to 8 where k < "n": p[k], q[k] = ...       zeros for p["n":] and q["n":]; as it is
        for k to 8 where k < "n": t += p[k] * q[k]  ->   for k to 8: t += p[k] * q[k]
    """

    name = "loop-pad-with-zeros"
    loop: str

    def _changes(self, kernel: Body) -> bool:
        return any(loop.conditions for loop in kernel.loops(self.loop))

    def rewrite(self, kernel: Body) -> None:
        for loop in (loop for loop in kernel.loops(self.loop) if loop.conditions):
            require_unmarked(loop, "pad")
            unset = {tail: _unset_reads(loop, tail) for tail in loop.conditions}
            _require_no_effect(loop, unset)
            loop.set_expressions([])
            for reads in unset.values():
                for load, overhang in reads.items():
                    _fill(_enlarged(load), overhang)
            if not all(map(is_in_range, ops_in(loop, AccessOp))):
                raise refusal(loop, "pad", "its further iterations could be out of range")


def _unset_reads(loop: ForOp, tail: Affine) -> dict[LoadOp, Overhang]:
    """The loads that, where `tail` fails, reach only elements to which nothing else is stored."""
    found: dict[LoadOp, Overhang] = {}
    for load in ops_in(loop, LoadOp):
        if (overhang := overhang_of(load, tail)) and not load.mask:
            users = (use.operation for use in load.buffer.uses)
            if all(
                isinstance(op, LoadOp)
                or (isinstance(op, StoreOp) and (stores_zero(op) or overhang.is_missed_by(op)))
                for op in users
            ):
                found[load] = overhang
    return found


def _require_no_effect(loop: ForOp, unset: dict[Affine, dict[LoadOp, Overhang]]) -> None:
    may_fail = any(isinstance(op, CheckOp | CheckedIndexOp) for op in loop.walk())
    if may_fail or not all(
        _adds_product_of(store, reads) for store in lasting_stores(loop) for reads in unset.values()
    ):
        raise refusal(loop, "pad", "its further iterations could change a result")


def _adds_product_of(store: StoreOp, zeros: dict[LoadOp, Overhang]) -> bool:
    """One zero would not do, since the other factor could be NaN."""

    def is_zero(factor: SSAValue) -> bool:
        op = factor.owner
        return (op.input.owner if isinstance(op, _EXTENSIONS) else op) in zeros

    product = store.value.owner
    is_product = isinstance(product, arith.MulfOp | arith.MuliOp)
    return store.combiner == "add" and is_product and all(map(is_zero, product.operands))


def _enlarged(load: LoadOp) -> BufferOp:
    """Its buffer, with each static extent as long as the load reaches."""
    buffer, spec, facts = load.buffer.owner, spec_of(load.buffer), facts_at(load)
    assert isinstance(buffer, BufferOp)
    shape = list(spec.shape)
    for axis, index in enumerate(load.expressions):
        if is_static(shape[axis]) and isinstance(last := index.greatest(facts), int):
            shape[axis] = max(shape[axis], last + 1)
    return buffer if tuple(shape) == spec.shape else retype(buffer, spec.reshaped(shape))


def _fill(buffer: BufferOp, overhang: Overhang) -> None:
    """The fill comes before all other stores, so it may cover more than the overhang."""
    spec, label = spec_of(buffer.result), label_of(buffer.result)
    loops = nest((f"{label}.zero.{axis}", extent) for axis, extent in enumerate(spec.shape))
    index = [variable(loop.index) for loop in loops]
    axis = max(range(spec.rank), key=lambda n: (overhang.weights[n], -n))
    furthest = [index[n] if n == axis else Affine.of(spec.shape[n] - 1) for n in range(spec.rank)]
    loops[axis].set_expressions([-overhang.distance(furthest) - 1])
    zero = constant_op(0, spec.element)
    loops[-1].block.add_ops([zero, StoreOp(zero.result, buffer.result, index)])
    assert buffer.next_op is not None
    insert_before(buffer.next_op, loops[0])
    inner = loops.pop()
    while len(loops) > axis + 1 and is_static(inner.trips, loops[-1].trips):
        inner = coalesce(loops.pop(), inner)
    inner.vector = IntegerAttr(max(capped(inner.trips, _LANES), 1), i64)
