"""Bufferises a `ccuo.call`, by which a graph runs a part of itself on a device of a cluster."""

import math
from collections.abc import Sequence

from xdsl.dialects import func
from xdsl.ir import Block, Operation, SSAValue

from ...dialects.ccuo.contract import View
from ...dialects.ccuo.devices import CallOp
from ...dialects.ccuo.operators.linear import Matmul
from ...dialects.ccuo.ops import OperatorOp
from ...dialects.program.module import DEVICE
from ...dialects.task.ops import LaunchOp
from ...dialects.task.workload import Products
from ...passes.graph.grouping import anchors_of
from ...support.ir.ir_types import spec_of
from ...support.ir.rewriting import ops_in


def inline(call: CallOp, inputs: Sequence[SSAValue], block: Block) -> list[SSAValue]:
    """Add the tasks of the callee, which is a program by now, and give its outputs."""
    *tasks, end = (body := call.resolve().body.block).ops
    assert isinstance(end, func.ReturnOp)
    buffers = dict[SSAValue, SSAValue](zip(body.args, inputs, strict=True))
    for task in tasks:
        block.add_op(own := task.clone(buffers))
        for launch in ops_in(own, LaunchOp):
            launch.attributes[DEVICE] = call.device
    return [buffers[output] for output in end.operands]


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
