"""One ONNX node, as the converters see it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import onnx

from ...dialects.ccuo.folding import known_array
from ...dialects.ccuo.graph import Graph, Tensor
from ...support.elements import Array, Element
from ...support.errors import TegulaError

REQUIRED: Any = object()


def element_of_code(code: int) -> Element:
    """The element type for one of `onnx.TensorProto`'s codes."""
    try:
        return Element.of(onnx.helper.tensor_dtype_to_np_dtype(code))
    except (KeyError, TegulaError):
        names = {number: name for name, number in onnx.TensorProto.DataType.items()}
        raise TegulaError(f"elements of type {names.get(code, code)} are not supported") from None


def array_of(tensor: onnx.TensorProto) -> Array:
    element_of_code(tensor.data_type)
    if tensor.data_location == onnx.TensorProto.EXTERNAL:
        raise TegulaError(f"the data of {tensor.name!r} is in a file that has not been loaded")
    try:
        return onnx.numpy_helper.to_array(tensor)
    except ValueError as error:
        raise TegulaError(f"the data of {tensor.name!r} is damaged: {error}") from None


@dataclass(frozen=True)
class Node:
    proto: onnx.NodeProto
    opset: int
    graph: Graph
    inputs: Sequence[Tensor | None]

    def __getitem__(self, position: int) -> Tensor:
        if (tensor := self.optional(position)) is None:
            raise TegulaError(f"input {position} is missing")
        return tensor

    def optional(self, position: int) -> Tensor | None:
        return self.inputs[position] if position < len(self.inputs) else None

    @property
    def all_inputs(self) -> list[Tensor]:
        return [self[position] for position in range(max(len(self.inputs), 1))]

    def attribute(self, name: str, default: Any = REQUIRED) -> Any:
        for attribute in self.proto.attribute:
            if attribute.name == name:
                value: Any = onnx.helper.get_attribute_value(attribute)
                return array_of(value) if isinstance(value, onnx.TensorProto) else value
        if default is REQUIRED:
            raise TegulaError(f"the attribute '{name}' is missing")
        return default

    def known(self, position: int) -> Array:
        """The value of an input that must be known at compile time."""
        array = known_array(self[position].value)
        if array is None:
            name = self.proto.input[position]
            raise TegulaError(f"{name!r} decides a shape, but its value is known only at run time")
        return array

    def integers(self, name: str, position: int, default: Any = REQUIRED) -> list[int]:
        """A list that early opsets give as an attribute and later ones as an input."""
        if self.optional(position) is None:
            return self.attribute(name, default)
        return [int(value) for value in self.known(position).flat]

    def axis(self, default: Any = REQUIRED) -> int:
        """The attribute `axis`, as an axis of the first input."""
        return normalized_axis(self.attribute("axis", default), self[0].spec.rank)


def normalized_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise TegulaError(f"axis {axis} is out of range for a tensor with {rank} axes")
    return axis % rank


Converter: TypeAlias = Callable[[Node], Tensor | tuple[Tensor, ...]]
CONVERTERS: dict[str, Converter] = {}


def converts(*op_types: str) -> Callable[[Converter], Converter]:
    def register(converter: Converter) -> Converter:
        CONVERTERS.update(dict.fromkeys(op_types, converter))
        return converter

    return register
