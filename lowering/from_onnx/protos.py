"""ONNX's messages as Tegula's plain data."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import onnx

from ...dialects.ccuo.requirements import require_table
from ...support.errors import TegulaError
from ...support.tensors.elements import Array, Element

_STANDARD_DOMAINS = ("", "ai.onnx")


def element_of_code(code: int) -> Element:
    """The element type for one of `onnx.TensorProto`'s codes."""
    try:
        return Element.of(onnx.helper.tensor_dtype_to_np_dtype(code))
    except (KeyError, TegulaError):
        raise TegulaError(f"elements of type {type_name(code)} are not supported") from None


def type_name(code: int) -> str:
    return {number: name for name, number in onnx.TensorProto.DataType.items()}.get(code, str(code))


def array_of(tensor: onnx.TensorProto) -> Array:
    element_of_code(tensor.data_type)
    if tensor.data_location == onnx.TensorProto.EXTERNAL:
        raise TegulaError(f"the data of {tensor.name!r} is in a file that has not been loaded")
    try:
        return onnx.numpy_helper.to_array(tensor)
    except ValueError as error:
        raise TegulaError(f"the data of {tensor.name!r} is damaged: {error}") from None


def dense_array_of(sparse: onnx.SparseTensorProto) -> Array:
    """Its indices are row-major positions, or a row of coordinates for each value."""
    values, indices = array_of(sparse.values), array_of(sparse.indices)
    require_table(*sparse.dims)
    try:
        dense = np.zeros(tuple(sparse.dims), values.dtype)
        axes = indices.T if indices.ndim == 2 else np.unravel_index(indices, dense.shape)
        dense.reshape(-1)[np.ravel_multi_index(tuple(axes), dense.shape)] = values
    except (ValueError, TypeError) as error:
        raise TegulaError(f"the sparse tensor {sparse.values.name!r} is damaged: {error}") from None
    return dense


def domain_of(node: onnx.NodeProto) -> str:
    """The standard one is the empty string."""
    return "" if node.domain in _STANDARD_DOMAINS else node.domain


def qualified(node: onnx.NodeProto) -> str:
    """The operator, such as `Add` or `com.microsoft.FastGelu`."""
    return node.op_type if node.domain in _STANDARD_DOMAINS else f"{node.domain}.{node.op_type}"


def opsets_of(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    """By domain; the standard one is the empty string."""
    opsets = {"" if x.domain in _STANDARD_DOMAINS else x.domain: x.version for x in imports}
    for domain, version in opsets.items():
        if not 0 <= version < 1 << 31:  # What ONNX's own library can hold.
            raise TegulaError(f"the opset {version} of {domain or 'ai.onnx'!r} is no valid version")
    return opsets


def name_of(node: onnx.NodeProto, position: int) -> str:
    return node.name or f"#{position}"


def subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    return (attribute.g for attribute in node.attribute if attribute.HasField("g"))


def all_nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[tuple[str, onnx.NodeProto]]:
    """Each with its name, at any depth."""
    for position, node in enumerate(nodes):
        yield name_of(node, position), node
        for graph in subgraphs(node):
            yield from all_nodes(graph.node)


def names_used(nodes: Iterable[onnx.NodeProto]) -> set[str]:
    names: set[str] = set()
    for _, node in all_nodes(nodes):
        names.update(node.input, (x.name for graph in subgraphs(node) for x in graph.output))
    return names


def used_weights(graph: onnx.GraphProto) -> list[onnx.TensorProto]:
    used = names_used(graph.node) | {output.name for output in graph.output}
    return [tensor for tensor in graph.initializer if tensor.name in used]


def names_in(model: onnx.ModelProto) -> Iterator[object]:
    """All strings at any depth, but for those that only describe it."""
    waiting: list[Any] = [model]
    while waiting:
        if isinstance(message := waiting.pop(), onnx.TensorProto):
            yield message.name  # Listing its fields would copy its data.
            continue
        for field, value in message.ListFields():
            values: Iterable[Any] = value if field.is_repeated else [value]
            if field.message_type and field.name != "metadata_props":
                waiting += values
            elif field.type == field.TYPE_STRING and not field.name.startswith(("doc", "producer")):
                yield from values
