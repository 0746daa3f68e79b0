"""Finds the matrix products in a launch, by which a device of a cluster times it."""

import math
from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from ...dialects.ccuo.contract import View
from ...dialects.ccuo.operators.linear import Matmul
from ...dialects.ccuo.ops import OperatorOp
from ...dialects.task.workload import Products
from ...passes.graph.grouping import anchors_of
from ...support.ir.ir_types import spec_of


def products_in(ops: Sequence[Operation], inputs: Sequence[SSAValue]) -> Products | None:
    """The matrix products that a kernel of these ops is built around, if it is."""
    anchors = anchors_of(ops)
    if len(anchors) != 1 or anchors[0].CONTRACT.name not in (Matmul.name, "indexed_matmul"):
        return None
    x, weights, *ids = anchors[0].operands
    a, b = spec_of(x), spec_of(weights)
    if not a.count:
        return None
    position = _input_behind(ids[0], inputs) if ids else -1
    *batch, m, k = a.shape
    return Products(math.prod(batch), m, k, b.shape[-1], a.element.name, position)


def _input_behind(value: SSAValue, inputs: Sequence[SSAValue]) -> int:
    """The position of the one that has the same elements, or else -1."""
    count = spec_of(value).count
    while value not in inputs:
        if not (isinstance(op := value.owner, OperatorOp) and issubclass(op.CONTRACT, View)):
            return -1
        value = op.operands[0]
    return inputs.index(value) if spec_of(value).count == count else -1
