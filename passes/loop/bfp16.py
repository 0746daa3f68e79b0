"""Rounding to bfp16, where eight values share one exponent and each keeps 8 bits with its sign."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from xdsl.dialects.builtin import IntegerAttr, StringAttr, i64
from xdsl.ir import SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.tile import dsl
from ...dialects.tile.indexed import variable
from ...dialects.tile.loops import ForOp, loops_around
from ...dialects.tile.memory import StoreOp
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.ir.locations import inherit_location
from ...support.ir.rewriting import ancestors, ops_in
from ...support.maths.affine import Affine
from ...support.tensors.bfp16 import BLOCK, EXPONENT_BITS, LEAST_EXPONENT, STEP
from ...support.tensors.elements import BF16, F32, I32
from .body import Body, local_buffers
from .editing import accesses_to
from .primitive import Primitive


def _round(tile: dsl.Buffer, axis: int, part: Sequence[Affine]) -> None:
    """`part` are the leading indices of what is rounded."""
    for others in dsl.points(tile.shape[len(part) : axis] + tile.shape[axis + 1 :], "block"):
        before, after = (*part, *others[: axis - len(part)]), others[axis - len(part) :]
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
    """Round a staged buffer of bf16 once it is filled, in blocks that are its `axis` of 8.

    With `at`, each iteration of that loop fills one part along the first axis, and rounds it.
    """

    name = "loop-round-to-bfp16"
    lowers_precision = "bf16"
    buffer: str
    axis: int
    at: str | None = None

    def rewrite(self, kernel: Body) -> None:
        for buffer in local_buffers(kernel, self.buffer):
            spec, scope = spec_of(buffer.result), buffer.parent_op()
            assert scope is not None
            fills = [op for op in accesses_to(buffer.result, scope) if isinstance(op, StoreOp)]
            axes = [axis for axis, extent in enumerate(spec.shape) if extent == BLOCK]
            if spec.element != BF16 or self.axis not in axes or spec.rank < 2 or not fills:
                raise self._refusal(
                    f"a bf16 matrix that is filled, with {BLOCK} along axis {self.axis}"
                )
            part, last = self._part_of(fills[-1]), fills[-1]
            block = part[0].block if part else buffer.parent
            filled = next(op for op in (last, *ancestors(last)) if op.parent is block)
            index = [variable(loop.index) for loop in part]
            rounding = partial(_round, axis=self.axis, part=index)
            traced = dsl.trace("round", rounding, [("tile", spec)])
            outermost, *loops = ops_in(traced, ForOp)
            outermost.instruction = StringAttr("round.bfp16")
            for loop in loops[-2:]:
                loop.vector = IntegerAttr(BLOCK, i64)
            values: dict[SSAValue, SSAValue] = {traced.args[0]: buffer.result}
            ops = [op.clone(values) for op in list(traced.body.ops)[:-1]]
            for op in ops:
                inherit_location(op, buffer.location)
            Rewriter.insert_op(ops, InsertPoint.after(filled))
            traced.erase()

    def _part_of(self, fill: StoreOp) -> list[ForOp]:
        """The loop `at`, if there is one."""
        loops = [loop for loop in loops_around(fill) if loop.label.data == self.at]
        is_first = [variable(loop.index) for loop in loops] == list(fill.expressions[:1])
        if self.at is not None and not (is_first and self.axis > 0 and fill.expressions[2:]):
            raise self._refusal(f"a matrix for each iteration of '{self.at}', along its first axis")
        return loops

    def _refusal(self, needs: str) -> TegulaError:
        return TegulaError(f"cannot round %{self.buffer} to bfp16: that needs {needs}")
