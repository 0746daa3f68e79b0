"""A dialect, of which one op is lowered by a pattern and another by a pass."""

from xdsl.ir import Dialect
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, result_def

from tegula.passes import op, register, rule


@irdl_op_definition
class SquareOp(IRDLOperation):
    name = "toy.square"
    x = operand_def()
    y = result_def()


@irdl_op_definition
class DoubleOp(IRDLOperation):
    name = "toy.double"
    x = operand_def()
    y = result_def()


TOY = Dialect("toy", [SquareOp, DoubleOp])


@rule(SquareOp)
def lower_square(op, x):
    return x * x


@rule(DoubleOp)
def lower_double(op, x):
    return x + x


@rule(op("neg", "x"))
def neg_by_subtracting(x):
    return 0 - x


register([lower_square, neg_by_subtracting], into="ccuo-to-tile")
register([lower_double, neg_by_subtracting], before="recognize")
