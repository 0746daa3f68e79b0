"""Operators that are defined by a function: a model's own, or one of the standard's."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import onnx
from onnx.checker import ValidationError
from onnx.shape_inference import InferenceError

from ...support.errors import TegulaError
from ...support.sizes import is_static
from ...support.tensors.elements import TensorSpec
from .protos import qualified, subgraphs


def schema_of(node: onnx.NodeProto, opset: int) -> Any:
    """None if the standard has no such operator at this version."""
    try:
        return onnx.defs.get_schema(node.op_type, opset, qualified(node).rpartition(".")[0])
    except onnx.defs.SchemaError:
        return None


class FunctionTable:
    def __init__(self, own: Iterable[onnx.FunctionProto]) -> None:
        self._own = {(each.domain, each.name, each.overload): each for each in own}

    def local(self, node: onnx.NodeProto) -> onnx.FunctionProto | None:
        return self._own.get((node.domain, node.op_type, node.overload))

    @staticmethod
    def standard(
        node: onnx.NodeProto, opset: int, inputs: Sequence[TensorSpec | None]
    ) -> onnx.FunctionProto:
        """Some bodies depend on the node's attributes and on the types of its inputs."""
        schema = schema_of(node, opset)
        if schema is None or not (schema.has_function or schema.has_context_dependent_function):
            raise TegulaError("this operator is not supported")
        defaults = [x.default_value for x in schema.attributes.values() if x.default_value.name]
        if schema.has_function:
            version = _nearest(schema.function_opset_versions, opset)
            body = schema.get_function_with_opset_version(version)
        else:
            version = _nearest(schema.context_dependent_function_opset_versions, opset)
            whole, given = copy.deepcopy(node), {attribute.name for attribute in node.attribute}
            whole.attribute.extend(each for each in defaults if each.name not in given)
            types = [_type_proto(spec).SerializeToString() for spec in inputs]
            build = schema.get_context_dependent_function_with_opset_version
            try:
                body = build(version, whole.SerializeToString(), types)
            except (InferenceError, ValidationError, RuntimeError, IndexError) as error:
                raise TegulaError(str(error).partition("\n")[0].rpartition("Error] ")[2]) from None
        function = onnx.FunctionProto.FromString(body)
        if not function.node:
            raise TegulaError("the standard does not define it for these inputs and attributes")
        function.attribute_proto.extend(defaults)
        return function


def _nearest(versions: Sequence[int], opset: int) -> int:
    return max((version for version in versions if version <= opset), default=min(versions))


def _type_proto(spec: TensorSpec | None) -> onnx.TypeProto:
    if spec is None:
        return onnx.TypeProto()
    code = onnx.helper.np_dtype_to_tensor_dtype(spec.element.dtype)
    shape = [extent if is_static(extent) else str(extent) for extent in spec.shape]
    return onnx.helper.make_tensor_type_proto(code, shape)


def instantiated(function: onnx.FunctionProto, call: onnx.NodeProto) -> list[onnx.NodeProto]:
    """The function's nodes, with the call's attributes where they refer to those."""
    nodes = [copy.deepcopy(node) for node in function.node]
    _bind(nodes, {each.name: each for each in (*function.attribute_proto, *call.attribute)})
    return nodes


def _bind(nodes: Iterable[onnx.NodeProto], values: Mapping[str, onnx.AttributeProto]) -> None:
    for node in nodes:
        for graph in subgraphs(node):
            _bind(graph.node, values)
        for position, attribute in reversed(list(enumerate(node.attribute))):
            if attribute.ref_attr_name in values:
                name = attribute.name
                attribute.CopyFrom(values[attribute.ref_attr_name])
                attribute.name = name
            elif attribute.ref_attr_name:
                del node.attribute[position]
