"""Finds the pointwise operators after a matmul that its cores can apply to their tiles of C.

A core gets only what its whole row or column gets. So besides C they may take numbers, and vectors
with an element for each row or each column of C, such as a bias.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue

from ....dialects.ccuo.constants import ConstantOp
from ....dialects.ccuo.contract import Pointwise
from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.operators.shape import Broadcast, Reshape
from ....dialects.ccuo.ops import OperatorOp
from ....support.ir.ir_types import spec_of
from ....support.tensors.elements import Shape

_MOST_OPERATORS, MOST_VECTORS = 32, 4


@dataclass(frozen=True)
class BroadcastVector:
    """`axis` is -1 if `source` has an element for each column, and -2 if one for each row."""

    source: SSAValue
    axis: int

    @property
    def is_literal(self) -> bool:
        return isinstance(self.source.owner, ConstantOp) and spec_of(self.source).count == 1


@dataclass(frozen=True)
class Epilogue:
    """`ops` begins with the matmul. `others` says what their operands from outside are."""

    ops: list[OperatorOp]
    others: dict[SSAValue, BroadcastVector]

    @property
    def vectors(self) -> list[BroadcastVector]:
        return [x for x in dict.fromkeys(self.others.values()) if not x.is_literal]

    def applied(self, c: Tensor, vectors: Mapping[BroadcastVector, Tensor]) -> Tensor:
        """To a part of C, in that one's own shape, given the same parts of the vectors."""
        values: dict[SSAValue, Tensor] = {self.ops[0].results[0]: c}
        for value, other in self.others.items():
            if isinstance(literal := other.source.owner, ConstantOp) and other.is_literal:
                values[value] = c.graph.constant(literal.array.reshape(())).broadcast(c.shape)
            else:
                values[value] = vectors[other].broadcast(c.shape)
        for op in self.ops[1:]:
            operands = [values[operand] for operand in op.operands]
            c = operands[0] if op.CONTRACT is Reshape else c.graph.apply(op.contract, *operands)
            values[op.results[0]] = c
        return c


def _as_vector(value: SSAValue, product: Shape) -> BroadcastVector | None:
    """`value` has the shape of the product, or of a reshape of it."""
    op, shape = value.owner, spec_of(value).shape
    source = op.operands[0] if isinstance(op, OperatorOp) and op.CONTRACT is Broadcast else value
    spec = spec_of(source)
    varying = [axis - spec.rank for axis, extent in enumerate(spec.shape) if extent != 1]
    if spec.element.bits not in (8, 16, 32):
        return None
    if not varying:
        return BroadcastVector(source, -1)
    first, end = len(shape) + varying[0], len(shape) + varying[-1] + 1
    layout = math.prod(shape[first:end]), math.prod(shape[end:])
    axis = {product[-2:]: -2, (product[-1], 1): -1}.get(layout)
    return BroadcastVector(source, axis) if axis and layout[0] == spec.count else None


def epilogue_of(matmul: OperatorOp) -> Epilogue:
    """The longest from which only the last value escapes, if that has the matmul's own type.

    All products then fill the same FIFOs, and so share a configuration.
    """
    product, best = spec_of(matmul.results[0]), Epilogue([matmul], {})
    ops, others, op = [matmul], dict[SSAValue, BroadcastVector](), matmul.next_op
    waiting: set[Operation] = {use.operation for use in matmul.results[0].uses}
    while op is not None and waiting and len(ops) < _MOST_OPERATORS:
        if op in waiting:
            if not (isinstance(op, OperatorOp) and issubclass(op.CONTRACT, Pointwise | Reshape)):
                break
            for operand in (x for x in op.operands if x.owner not in ops):
                if (vector := _as_vector(operand, product.shape)) is None:
                    return best
                others[operand] = vector
            ops.append(op)
            waiting.remove(op)
            is_end = (
                op.CONTRACT is not Reshape and spec_of(op.results[0]).element == product.element
            )
            found = Epilogue(list(ops), dict(others))
            if is_end and not waiting and len(found.vectors) <= MOST_VECTORS:
                best = found
            waiting.update(use.operation for use in op.results[0].uses)
        op = op.next_op
    return best
