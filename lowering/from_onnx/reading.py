"""Takes a private copy of a model, so that nothing done to its source changes it later.

The graph's weights go straight into the weight store.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from io import BufferedReader
from pathlib import Path
from typing import NamedTuple

import onnx
from google.protobuf.field_mask_pb2 import FieldMask

from ...dialects.ccuo.constants import MAX_INLINE_ELEMENTS
from ...support.errors import TegulaError
from ...support.ir.weights import Weight
from ...support.storage.files import reading
from ...support.tensors.arrays import aligned_bytes
from ...support.tensors.elements import TensorSpec
from .external import Locator, load_external_data
from .protos import array_of, element_of_code
from .wire import without_weights

_CHANGED = "the file has changed while it was read"


class Stored(NamedTuple):
    """An initializer that has no data in the proto."""

    weight: Weight
    spec: TensorSpec


class ModelCopy(NamedTuple):
    proto: onnx.ModelProto
    stored: Mapping[str, Stored]
    files: Sequence[Path] = ()
    """Those that it was read from."""


def copy_model(model: onnx.ModelProto) -> ModelCopy:
    proto, stored = onnx.ModelProto(), dict[str, Stored]()
    graph = [f"graph.{x.name}" for x in model.graph.DESCRIPTOR.fields if x.name != "initializer"]
    FieldMask(paths=["opset_import", "functions", *graph]).MergeMessage(model, proto)
    for tensor in model.graph.initializer:
        with suppress(TegulaError):  # Damage is reported at the node that uses it.
            if spec := _plain_spec(tensor):
                stored[tensor.name] = Stored(Weight.of(array_of(tensor)), spec)
                tensor = onnx.TensorProto(name=tensor.name, data_type=tensor.data_type)
        proto.graph.initializer.add().CopyFrom(tensor)
    return ModelCopy(proto, stored)


def read_model(path: Path, locate: Locator) -> ModelCopy:
    stored, versions = dict[str, Stored](), {path: _version(path)}

    def watched(location: str) -> Path:
        versions.setdefault(file := locate(location), _version(file))
        return file

    def load(
        tensor: onnx.TensorProto, file: BufferedReader, byte_range: range, is_own: bool = True
    ) -> None:
        file.seek(byte_range.start)
        if not (is_own and (spec := _plain_spec(tensor)) and spec.nbytes == len(byte_range)):
            tensor.raw_data = file.read(len(byte_range))
        elif file.readinto((data := aligned_bytes(len(byte_range))).data) == len(byte_range):
            stored[tensor.name] = Stored(Weight.of(data), spec)
        else:
            raise TegulaError(_CHANGED)

    with reading(path) as file:
        try:
            proto, byte_ranges = without_weights(file)
        except (OSError, ValueError):  # Such as a pipe, or what gets a better message this way.
            if file.seekable():
                file.seek(0)
            proto, byte_ranges = onnx.load_model_from_string(file.read()), {}
        for position, byte_range in byte_ranges.items():
            load(proto.graph.initializer[position], file, byte_range)
    load_external_data(proto, watched, load)
    for each, version in versions.items():
        if _version(each) != version:
            raise TegulaError(_CHANGED, str(each))
    return ModelCopy(proto, stored, list(versions))


def _version(path: Path) -> tuple[int, ...] | None:
    """What differs once a file has been written to or replaced."""
    with suppress(OSError, ValueError):
        if path.is_file():
            status = path.stat()
            return status.st_ino, status.st_size, status.st_mtime_ns
    return None


def _plain_spec(tensor: onnx.TensorProto) -> TensorSpec | None:
    """If it is large, and its bytes are its elements as Tegula keeps them."""
    with suppress(TegulaError):
        spec = TensorSpec(tuple(tensor.dims), element_of_code(tensor.data_type))
        is_large = spec.count > MAX_INLINE_ELEMENTS and min(spec.shape) > 0
        return spec if is_large and spec.element.bits >= 8 else None
    return None
