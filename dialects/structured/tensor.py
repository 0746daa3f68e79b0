"""`tensor`. xDSL lacks `generate`, and refuses some valid types with a `?`."""

from xdsl.dialects import tensor
from xdsl.dialects.builtin import IndexType, TensorType
from xdsl.ir import Region
from xdsl.irdl import IRDLOperation, irdl_op_definition, region_def, result_def, var_operand_def
from xdsl.utils.hints import isa

from ...support.errors import TegulaError
from ..vector.extending import extended
from .syntax import verify_yield


def _verify_generator(region: Region, type: TensorType) -> None:
    verify_yield(region, "tensor.yield", [type.element_type])
    if region.block.arg_types != (IndexType(),) * type.get_num_dims():
        raise TegulaError(f"needs a block argument of type index for each axis of {type}")


@irdl_op_definition
class GenerateOp(IRDLOperation):
    """Each element is what the body yields for its index."""

    name = "tensor.generate"
    extents = var_operand_def(IndexType)
    result = result_def(TensorType)
    body = region_def("single_block")
    assembly_format = "$extents $body attr-dict `:` type($result)"

    def verify_(self) -> None:
        _verify_generator(self.body, self.result.type)


class PadOp(tensor.PadOp):
    """Its result's type may know more than its operands do."""

    def verify_(self) -> None:
        _verify_generator(self.region, self.result.type)
        if not len(self.static_low) == len(self.static_high) == self.result.type.get_num_dims():
            raise TegulaError("needs a 'low' and a 'high' for each axis")


class ReshapeOp(tensor.ReshapeOp):
    """xDSL's multiplies by `?` as if it were a number. The conversion counts the elements."""

    def verify_(self) -> None:
        assert isa(self.shape.type, TensorType)
        if self.shape.type.get_shape() != (rank := self.result.type.get_num_dims(),):
            raise TegulaError(f"needs a shape of {rank} numbers, but has {self.shape.type}")


TENSOR = extended(tensor.Tensor, [GenerateOp, PadOp, ReshapeOp])
