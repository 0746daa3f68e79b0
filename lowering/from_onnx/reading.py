"""Reads a model's files. The graph's weights go straight from there into the weight store."""

import mmap
from collections.abc import Mapping
from contextlib import suppress
from io import BufferedReader
from pathlib import Path
from typing import NamedTuple

import onnx

from ...dialects.ccuo.constants import MAX_INLINE_ELEMENTS
from ...support.arrays import aligned_bytes
from ...support.elements import TensorSpec
from ...support.errors import TegulaError
from ...support.files import read_bytes
from ...support.weights import Weight
from .external import Locator, load_external_data
from .protos import element_of_code
from .wire import without_weights


class Stored(NamedTuple):
    """An initializer that has no data in the proto."""

    weight: Weight
    spec: TensorSpec


def read_model(path: Path, locate: Locator) -> tuple[onnx.ModelProto, Mapping[str, Stored]]:
    stored: dict[str, Stored] = {}

    def load(
        tensor: onnx.TensorProto, file: BufferedReader, place: range, is_own: bool = True
    ) -> None:
        file.seek(place.start)
        if not (is_own and (spec := _plain_spec(tensor)) and spec.nbytes == len(place)):
            tensor.raw_data = file.read(len(place))
        elif file.readinto((data := aligned_bytes(len(place))).data) == len(place):
            stored[tensor.name] = Stored(Weight.of(data), spec)
        else:
            raise TegulaError("the file has changed while it was read")

    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            proto, places = without_weights(data)
            for position, place in places.items():
                load(proto.graph.initializer[position], file, place)
    except (OSError, ValueError):  # Such as a pipe, or what gets a better message this way.
        stored.clear()
        proto = onnx.load_model_from_string(read_bytes(path))
    load_external_data(proto, locate, load)
    return proto, stored


def _plain_spec(tensor: onnx.TensorProto) -> TensorSpec | None:
    """If it is large, and its bytes are its elements as Tegula keeps them."""
    with suppress(TegulaError):
        spec = TensorSpec(tuple(tensor.dims), element_of_code(tensor.data_type))
        is_large = spec.count > MAX_INLINE_ELEMENTS and min(spec.shape) > 0
        return spec if is_large and spec.element.bits >= 8 else None
    return None
