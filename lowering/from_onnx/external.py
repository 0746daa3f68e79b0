"""Loads the weights that a model keeps in other files. Those must be in the model's folder."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from io import BufferedReader
from pathlib import Path, PureWindowsPath
from typing import TypeAlias

import onnx

from ...support.errors import TegulaError
from ...support.files import reading

Locator: TypeAlias = Callable[[str], Path]
"""Finds a file by its path from the model's folder."""

Loader: TypeAlias = Callable[[onnx.TensorProto, BufferedReader, range, bool], None]
"""Takes a tensor's bytes from a file, and whether it is an initializer of the main graph."""

_Found: TypeAlias = tuple[onnx.TensorProto, bool]


def beside(model: Path) -> Locator:
    """A link may lead to where the model itself is linked to, as in Hugging Face's cache."""

    def locate(location: str) -> Path:
        path = (model.parent / location).resolve()
        if path.is_relative_to(model.parent.resolve()) or path.parent == model.resolve().parent:
            return path
        raise TegulaError("it is a link that leads out of the model's folder")

    return locate


def load_external_data(model: onnx.ModelProto, locate: Locator, load: Loader) -> None:
    by_file = defaultdict[str, list[_Found]](list)
    for number, tensor in enumerate(_all_tensors(model)):
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            is_own = number < len(model.graph.initializer)  # Those come first.
            by_file[_entries(tensor).get("location", "")].append((tensor, is_own))
    for location, tensors in by_file.items():
        try:
            _load_file(locate(_within_folder(location)), tensors, load)
        except (TegulaError, OSError, ValueError, RuntimeError) as error:  # The last: link loops.
            cause = getattr(error, "message", None) or getattr(error, "strerror", None) or error
            raise TegulaError(f"cannot read its external data {location!r}: {cause}") from None


def _within_folder(location: str) -> str:
    path = posixpath.normpath(location.replace("\\", "/"))
    if PureWindowsPath(path).anchor or path.partition("/")[0] in (".", ".."):
        raise TegulaError("this is not a relative path within the model's folder")
    return path


def _load_file(path: Path, tensors: Iterable[_Found], load: Loader) -> None:
    if not path.is_file():
        raise TegulaError("there is no such file")
    with reading(path) as file:
        for tensor, is_own in tensors:
            load(tensor, file, _place_of(tensor, path.stat().st_size), is_own)
            tensor.ClearField("data_location")
            tensor.ClearField("external_data")


def _place_of(tensor: onnx.TensorProto, size: int) -> range:
    entries = _entries(tensor)
    for key in ("offset", "length"):
        if not entries.get(key, "0").isdecimal():
            raise TegulaError(f"the {key} of {tensor.name!r} is {entries[key]!r}")
    start = int(entries.get("offset", 0))
    end = start + int(entries["length"]) if "length" in entries else max(start, size)
    if end > size:
        raise TegulaError(f"it has {size} bytes, but {tensor.name!r} ends at byte {end}")
    return range(start, end)


def _entries(tensor: onnx.TensorProto) -> dict[str, str]:
    return {entry.key: str(entry.value) for entry in tensor.external_data}


def _all_tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    yield from _in_graph(model.graph)
    for function in model.functions:
        yield from _in_attributes(function.attribute_proto)
        yield from _in_attributes(each for node in function.node for each in node.attribute)


def _in_graph(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    yield from graph.initializer
    yield from _in_attributes(each for node in graph.node for each in node.attribute)


def _in_attributes(attributes: Iterable[onnx.AttributeProto]) -> Iterator[onnx.TensorProto]:
    for attribute in attributes:
        if attribute.HasField("t"):
            yield attribute.t
        elif attribute.HasField("g"):
            yield from _in_graph(attribute.g)
