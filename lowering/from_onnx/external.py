"""Loads the weights that a model keeps in other files. Those must be in the model's folder."""

import math
import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from io import BufferedReader
from pathlib import Path, PureWindowsPath
from typing import TypeAlias

import onnx

from ...support.errors import TegulaError
from ...support.maths.shapes import ceil_div
from ...support.storage.files import reading
from .protos import element_of_code

Locator: TypeAlias = Callable[[str], Path]
"""Finds a file by its path from the model's folder."""

Loader: TypeAlias = Callable[[onnx.TensorProto, BufferedReader, range, bool], None]
"""Takes a tensor's bytes from a file, and whether it is an initializer of the main graph."""

_Found: TypeAlias = tuple[onnx.TensorProto, bool]
_SHARED_STORE_MARKER = ".huggingface-shared-blobs"


def beside(model: Path) -> Locator:
    """A link may lead to where the model itself is linked to, as in Hugging Face's cache."""

    def locate(location: str) -> Path:
        *links, file = _followed(model.parent / location)
        folders = {each.parent for each in _followed(model)}
        if file.is_relative_to(model.parent.resolve()) or file.parent in folders:
            return file
        if links and links[-1].parent in folders and _is_shared_blob(links[-1], file):
            return file
        raise TegulaError("it is a link that leads out of the model's folder")

    return locate


def _followed(path: Path) -> list[Path]:
    """Each link on the way, and then the file."""
    chain = [path.parent.resolve() / path.name]
    while chain[-1].is_symlink():
        target = chain[-1].parent / chain[-1].readlink()
        if (target := target.parent.resolve() / target.name) in chain:
            raise TegulaError("it is a loop of links")
        chain.append(target)
    return [*chain[:-1], chain[-1].resolve()]


def _is_shared_blob(link: Path, file: Path) -> bool:
    """Hugging Face links CACHE/REPOSITORY/blobs/NAME to CACHE/blobs/PREFIX/NAME."""
    store = link.parent.parent.parent / "blobs"
    is_in_store = link.parent.name == "blobs" and file.parent.parent == store
    return is_in_store and (store / _SHARED_STORE_MARKER).is_file()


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
            load(tensor, file, _byte_range(tensor, path.stat().st_size), is_own)
            tensor.ClearField("data_location")
            tensor.ClearField("external_data")


def _byte_range(tensor: onnx.TensorProto, size: int) -> range:
    entries = _entries(tensor)
    for key in ("offset", "length"):
        if not entries.get(key, "0").isdecimal():
            raise TegulaError(f"the {key} of {tensor.name!r} is {entries[key]!r}")
    start = int(entries.get("offset", 0))
    end = start + (int(entries.get("length", 0)) or _packed_bytes(tensor))
    if end > size:
        raise TegulaError(f"it has {size} bytes, but {tensor.name!r} ends at byte {end}")
    return range(start, end)


def _packed_bytes(tensor: onnx.TensorProto) -> int:
    bits = 8 if tensor.data_type == tensor.BOOL else element_of_code(tensor.data_type).bits
    return max(ceil_div(math.prod(tensor.dims) * bits, 8), 0)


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
        elif attribute.HasField("sparse_tensor"):
            yield from (attribute.sparse_tensor.values, attribute.sparse_tensor.indices)
        elif attribute.HasField("g"):
            yield from _in_graph(attribute.g)
