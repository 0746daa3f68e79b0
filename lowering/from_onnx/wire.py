"""Finds the large weights in a model's file, so that protobuf need not copy them twice over."""

import os
from collections.abc import Iterator
from io import BufferedReader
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
    whole: range
    contents: range


def _read(file: BufferedReader, byte_range: range) -> bytes:
    """Not from a mapping, which would kill the process if the file were cut short meanwhile."""
    file.seek(byte_range.start)
    return file.read(len(byte_range))


def _varint(file: BufferedReader, at: int) -> tuple[int, int]:
    """Its value, and its end."""
    value = 0
    for count, byte in enumerate(_read(file, range(at, at + 10))):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, at + count + 1
    raise ValueError("a number does not end")


def _fields(file: BufferedReader, message: range) -> Iterator[_Field]:
    start = message.start
    while start < message.stop:
        tag, at = _varint(file, start)
        if tag & 7 == _DELIMITED:
            length, at = _varint(file, at)
        elif tag & 7 == _VARINT:
            length = _varint(file, at)[1] - at
        else:
            length = _FIXED_BYTES.get(tag & 7, message.stop)
        if (end := at + length) > message.stop:
            raise ValueError("a field does not end")
        yield _Field(tag, range(start, end), range(at, end))
        start = end


def _others(file: BufferedReader, fields: list[_Field], tag: int) -> bytes:
    return b"".join(_read(file, field.whole) for field in fields if field.tag != tag)


def without_weights(file: BufferedReader) -> tuple[onnx.ModelProto, dict[int, range]]:
    """The model without its large initializers' `raw_data`, and where that is, by their position.

    Raises `ValueError` for bytes that only protobuf itself can judge.
    """
    outer, byte_ranges = list(_fields(file, range(file.seek(0, os.SEEK_END)))), dict[int, range]()
    model = onnx.ModelProto.FromString(_others(file, outer, _GRAPH))
    inner = [x for graph in outer if graph.tag == _GRAPH for x in _fields(file, graph.contents)]
    model.graph.MergeFromString(_others(file, inner, _INITIALIZER))
    for position, tensor in enumerate(field for field in inner if field.tag == _INITIALIZER):
        is_large = len(tensor.contents) >= _LEAST_BYTES
        fields = list(_fields(file, tensor.contents)) if is_large else []
        if raw := [field.contents for field in fields if field.tag == _RAW_DATA]:
            byte_ranges[position], rest = raw[-1], _others(file, fields, _RAW_DATA)
        else:
            rest = _read(file, tensor.contents)
        model.graph.initializer.add().MergeFromString(rest)
    return model, byte_ranges
