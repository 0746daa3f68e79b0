"""Constants at every level: small ones in the IR, large ones by name in the weight store."""

from typing import ClassVar, Self

import numpy as np
from xdsl.dialects.builtin import BytesAttr, DenseIntOrFPElementsAttr, TensorType
from xdsl.ir import Attribute, Data
from xdsl.irdl import (
    IRDLOperation,
    irdl_attr_definition,
    irdl_op_definition,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.hints import isa

from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of, tensor_type
from ...support.ir.locations import blaming
from ...support.ir.weights import Weight
from ...support.tensors.arrays import from_bytes, raw_bytes
from ...support.tensors.elements import BOOL, Array, Element, TensorSpec

MAX_INLINE_ELEMENTS = 16


@irdl_attr_definition
class WeightAttr(Data[Weight]):
    """`#ccuo.weight<"DIGEST">`"""

    name = "ccuo.weight"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Weight:
        with parser.in_angle_brackets():
            return Weight.named(parser.parse_str_literal())

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f'<"{self.data.digest}">')


def _is_sign_extended(element: Element) -> bool:
    """Whether xDSL fills the rest of its byte with its sign, so that `true` is -1."""
    return element.bits < 8 and element.kind in ("bool", "signed")


def constant_attribute(array: Array) -> Attribute:
    """Takes over `array`, which nobody may change afterwards."""
    spec = TensorSpec.of(array)
    if spec.count > MAX_INLINE_ELEMENTS:
        return WeightAttr(Weight.of(array))
    if _is_sign_extended(spec.element):
        array = -array.astype(np.int8) if spec.element == BOOL else array.astype(np.int8)
    return DenseIntOrFPElementsAttr.new([tensor_type(spec), BytesAttr(raw_bytes(array).tobytes())])


class ConstantBase(IRDLOperation):
    """A dense literal, or a weight with the type to read it as."""

    IS_TENSOR: ClassVar[bool]
    value = prop_def(Attribute)
    result = result_def()
    traits = traits_def(Pure())

    def __init__(self, value: Attribute, type: Attribute) -> None:
        super().__init__(properties={"value": value}, result_types=[type])

    @property
    def array(self) -> Array:
        """Its elements, read-only."""
        spec = spec_of(self.result)
        if isinstance(self.value, WeightAttr):
            with blaming(self):
                return self.value.data.read(spec)
        assert isa(self.value, DenseIntOrFPElementsAttr)
        data = np.frombuffer(self.value.data.data, np.uint8)
        if _is_sign_extended(spec.element):
            return data.astype(spec.element.dtype).reshape(spec.shape)
        return from_bytes(data, spec)

    def verify_(self) -> None:
        spec = spec_of(self.result)
        if isinstance(self.result.type, TensorType) != self.IS_TENSOR:
            raise TegulaError(f"cannot have the type {self.result.type}")
        if isinstance(self.value, WeightAttr):
            return
        if not isa(self.value, DenseIntOrFPElementsAttr):
            raise TegulaError(f"needs a dense literal or a weight, but has {self.value}")
        if spec_of(self.value.type) != spec or len(self.value.data.data) != spec.nbytes:
            raise TegulaError(f"is of type {spec}, but its literal is {self.value.type}")

    def print(self, printer: Printer) -> None:
        printer.print_op_attributes(self.attributes)
        printer.print_string(" ")
        printer.print_attribute(self.value)
        if not isa(self.value, DenseIntOrFPElementsAttr) or self.value.type != self.result.type:
            printer.print_string(" : ")
            printer.print_attribute(self.result.type)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        attributes = parser.parse_optional_attr_dict()
        value = parser.parse_attribute()
        if parser.parse_optional_punctuation(":"):
            op = cls(value, parser.parse_type())
        elif isa(value, DenseIntOrFPElementsAttr):
            op = cls(value, value.type)
        else:
            parser.raise_error("expected ':' and the constant's type")
        op.attributes.update(attributes)
        return op


@irdl_op_definition
class ConstantOp(ConstantBase):
    """A tensor that is a dense literal, or a weight: `#ccuo.weight<"DIGEST"> : TYPE`."""

    name = "ccuo.constant"
    IS_TENSOR: ClassVar[bool] = True

    @classmethod
    def of(cls, array: Array) -> Self:
        """A literal, or a weight if it is large. Nobody may change `array` afterwards."""
        return cls(constant_attribute(array), tensor_type(TensorSpec.of(array)))
