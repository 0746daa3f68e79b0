"""Constant folding of integers, indices and masks. Floats are left as they are written."""

from collections.abc import Sequence

import numpy as np
from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue

from ...dialects.tile.scalars import KERNEL_OPS, constant_value, evaluator
from ...dialects.vector.values import constant_lanes, value_type
from .builder import OpBuilder

_IDENTITIES = {"arith.addi": 0, "arith.muli": 1, "arith.ori": 0, "arith.andi": -1}


def number_of(value: SSAValue) -> int | None:
    """The integer in all lanes of a constant. `true` is -1."""
    numbers = constant_lanes(value)
    if numbers is None or value_type(value).element.is_float or len(set(numbers)) > 1:
        return None
    return -abs(int(numbers[0])) if value_type(value).element.bits == 1 else int(numbers[0])


def folded(
    op: Operation, operands: Sequence[SSAValue], builder: OpBuilder
) -> Sequence[SSAValue] | None:
    """What stands for the results of `op` on `operands`, or None if the op is still needed."""
    if op.name == "cf.assert":
        return [] if number_of(operands[0]) else None
    if op.name == "arith.select" and (condition := number_of(operands[0])) is not None:
        return [operands[1] if condition else operands[2]]
    if op.name not in KERNEL_OPS and op.name != "vector.broadcast":
        return None
    if any(value_type(value).element.is_float for value in (*operands, *op.results)):
        return None
    result = _computed(op, operands, builder) or _simplified(op.name, operands, builder)
    return [result] if result else None


def _computed(op: Operation, operands: Sequence[SSAValue], builder: OpBuilder) -> SSAValue | None:
    owners = [operand.owner for operand in operands]
    arrays = [constant_value(owner) for owner in owners if isinstance(owner, arith.ConstantOp)]
    if len(arrays) < len(operands):
        return None
    with np.errstate(all="ignore"):
        array = arrays[0] if op.name == "vector.broadcast" else evaluator(op)(*arrays)
    numbers, (element, lanes) = list(map(int, array.flat)), value_type(op.results[0])
    if len(set(numbers)) == 1:
        return builder.constant(numbers[0], element, lanes).value
    return builder.vector(numbers, element).value


def _simplified(name: str, operands: Sequence[SSAValue], builder: OpBuilder) -> SSAValue | None:
    """`x + 0` is `x`, and so on, and `(x + 1) + 2` is `x + 3`."""
    if name not in _IDENTITIES:
        return None
    for x, other in (operands, reversed(operands)):
        if (number := number_of(other)) is None:
            continue
        if number == _IDENTITIES[name]:
            return x
        if number == 0:  # Of a product or a conjunction.
            return other
        if name != "arith.addi" or not isinstance(inner := x.owner, arith.AddiOp):
            continue
        if (earlier := number_of(inner.rhs)) is not None:
            total = earlier + number
            return (builder.of(inner.lhs) + total).value if total else inner.lhs
    return None
