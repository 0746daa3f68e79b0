"""Branches and loops of tasks. A condition is a buffer, since a kernel computes it."""

from xdsl.ir import Block, Region, SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, region_def, traits_def
from xdsl.traits import NoTerminator

from ...support.ir.ir_types import memref_type
from ..ccuo.region_ops import CONDITION


@irdl_op_definition
class IfOp(IRDLOperation):
    """Runs the tasks of one region, as a buffer of one `i1` decides. Both start empty."""

    name = "task.if"
    condition = operand_def(memref_type(CONDITION))
    then = region_def("single_block")
    otherwise = region_def("single_block")
    traits = traits_def(NoTerminator())
    assembly_format = "$condition attr-dict-with-keyword $then `else` $otherwise"

    def __init__(self, condition: SSAValue) -> None:
        super().__init__(operands=[condition], regions=[Region(Block()), Region(Block())])


@irdl_op_definition
class WhileOp(IRDLOperation):
    """Runs its body while a buffer of one `i1` is true. It reads that before each iteration."""

    name = "task.while"
    condition = operand_def(memref_type(CONDITION))
    body = region_def("single_block")
    traits = traits_def(NoTerminator())
    assembly_format = "$condition attr-dict-with-keyword $body"

    def __init__(self, condition: SSAValue) -> None:
        super().__init__(operands=[condition], regions=[Region(Block())])
