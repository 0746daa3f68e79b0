"""Finds the large weights in a model's file, so that protobuf need not copy them twice over."""

from collections.abc import Iterator
from mmap import mmap
from typing import NamedTuple

import onnx

_LEAST_BYTES = 1024  # Of the weights that are worth it.
_VARINT, _DELIMITED = 0, 2  # Protobuf's wire types, which are the low 3 bits of a field's tag.
_FIXED_BYTES = {1: 8, 5: 4}
_GRAPH = onnx.ModelProto.GRAPH_FIELD_NUMBER << 3 | _DELIMITED
_INITIALIZER = onnx.GraphProto.INITIALIZER_FIELD_NUMBER << 3 | _DELIMITED
_RAW_DATA = onnx.TensorProto.RAW_DATA_FIELD_NUMBER << 3 | _DELIMITED


class _Field(NamedTuple):
    tag: int
    whole: slice
    contents: range


def _varint(data: mmap, at: int) -> tuple[int, int]:
    """Its value, and its end."""
    value = 0
    for count, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, at + count + 1
    raise ValueError("a number does not end")


def _fields(data: mmap, message: range) -> Iterator[_Field]:
    start = message.start
    while start < message.stop:
        tag, at = _varint(data, start)
        if tag & 7 == _DELIMITED:
            length, at = _varint(data, at)
        elif tag & 7 == _VARINT:
            length = _varint(data, at)[1] - at
        else:
            length = _FIXED_BYTES.get(tag & 7, len(data))
        if (end := at + length) > message.stop:
            raise ValueError("a field does not end")
        yield _Field(tag, slice(start, end), range(at, end))
        start = end


def _others(data: mmap, fields: list[_Field], tag: int) -> bytes:
    return b"".join(data[field.whole] for field in fields if field.tag != tag)


def without_weights(data: mmap) -> tuple[onnx.ModelProto, dict[int, range]]:
    """The model without its large initializers' `raw_data`, and where that is, by their position.

    Raises `ValueError` for bytes that only protobuf itself can judge.
    """
    outer, places = list(_fields(data, range(len(data)))), dict[int, range]()
    model = onnx.ModelProto.FromString(_others(data, outer, _GRAPH))
    inner = [x for graph in outer if graph.tag == _GRAPH for x in _fields(data, graph.contents)]
    model.graph.MergeFromString(_others(data, inner, _INITIALIZER))
    for position, tensor in enumerate(field for field in inner if field.tag == _INITIALIZER):
        is_large = len(tensor.contents) >= _LEAST_BYTES
        fields = list(_fields(data, tensor.contents)) if is_large else []
        if raw := [field.contents for field in fields if field.tag == _RAW_DATA]:
            places[position], rest = raw[-1], _others(data, fields, _RAW_DATA)
        else:
            rest = data[tensor.contents.start : tensor.contents.stop]
        model.graph.initializer.add().MergeFromString(rest)
    return model, places
