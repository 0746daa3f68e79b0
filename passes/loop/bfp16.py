"""Rounding to bfp16, where eight values share one exponent and each keeps 8 bits with its sign."""

from dataclasses import dataclass
from functools import partial

from xdsl.dialects.builtin import IntegerAttr, StringAttr, i64
from xdsl.ir import SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.tile import dsl
from ...dialects.tile.loops import ForOp
from ...dialects.tile.memory import StoreOp
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.ir.locations import inherit_location
from ...support.ir.rewriting import ancestors, ops_in
from ...support.tensors.bfp16 import BLOCK, EXPONENT_BITS, LEAST_EXPONENT, STEP
from ...support.tensors.elements import BF16, F32, I32
from .body import Body, local_buffers
from .primitive import Primitive


def _round(tile: dsl.Buffer, axis: int) -> None:
    for others in dsl.points(tile.shape[:axis] + tile.shape[axis + 1 :], "block"):
        before, after = others[:axis], others[axis:]
        exponent = dsl.Accumulator("exponent", "max", I32)
        for k in dsl.loop("member", BLOCK):
            exponent.update(tile[*before, k, *after].to(F32).bitcast(I32) & EXPONENT_BITS)
        step = exponent.value.combine("max", LEAST_EXPONENT).bitcast(F32) * STEP
        inverse = 1 / step
        for k in dsl.loop("member", BLOCK):
            steps = (tile[*before, k, *after].to(F32) * inverse).math("roundeven")
            tile[*before, k, *after] = (steps.combine("min", 127) * step).to(BF16)


@dataclass(frozen=True)
class RoundToBfp16(Primitive):
    """Round a staged buffer of bf16 once it is filled, in blocks that are its `axis` of 8."""

    name = "loop-round-to-bfp16"
    lowers_precision = "bf16"
    buffer: str
    axis: int

    def rewrite(self, kernel: Body) -> None:
        for buffer in local_buffers(kernel, self.buffer):
            spec = spec_of(buffer.result)
            fills = [x.operation for x in buffer.result.uses if isinstance(x.operation, StoreOp)]
            axes = [axis for axis, extent in enumerate(spec.shape) if extent == BLOCK]
            if spec.element != BF16 or self.axis not in axes or spec.rank < 2 or not fills:
                needs = f"a bf16 matrix that is filled, with {BLOCK} along axis {self.axis}"
                raise TegulaError(f"cannot round %{self.buffer} to bfp16: that needs {needs}")
            traced = dsl.trace("round", partial(_round, axis=self.axis), [("tile", spec)])
            outermost, *loops = ops_in(traced, ForOp)
            outermost.instruction = StringAttr("round.bfp16")
            for loop in loops[-2:]:
                loop.vector = IntegerAttr(BLOCK, i64)
            values: dict[SSAValue, SSAValue] = {traced.args[0]: buffer.result}
            ops = [op.clone(values) for op in list(traced.body.ops)[:-1]]
            for op in ops:
                inherit_location(op, buffer.location)
            assert buffer.parent is not None
            statements = {x for op in fills for x in (op, *ancestors(op))}
            *_, filled = (op for op in buffer.parent.ops if op in statements)
            Rewriter.insert_op(ops, InsertPoint.after(filled))
