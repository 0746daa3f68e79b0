"""The safetensors format, for all of Tegula's element types.

A type that the format lacks, or packs, is stored as bytes and named in the file's metadata.
"""

import importlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..errors import TegulaError
from ..tensors.arrays import from_bytes
from ..tensors.elements import (
    BOOL,
    F8E4M3FN,
    F8E4M3FNUZ,
    F8E5M2,
    F8E5M2FNUZ,
    F8E8M0FNU,
    ORDINARY,
    Array,
    Element,
    TensorSpec,
)

_ELEMENTS = {x.name.upper().replace("UI", "U"): x for x in ORDINARY if x != BOOL} | {
    "BOOL": BOOL,
    "F8_E4M3": F8E4M3FN,
    "F8_E4M3FNUZ": F8E4M3FNUZ,
    "F8_E5M2": F8E5M2,
    "F8_E5M2FNUZ": F8E5M2FNUZ,
    "F8_E8M0": F8E8M0FNU,
}
_KEY = "tegula.element."  # Followed by the tensor's name.
_LENGTH_BYTES = 8  # They give the length of the header, which follows them.


def to_safetensors(arrays: Mapping[str, Array]) -> bytes:
    stored, metadata = dict(arrays), dict[str, str]()
    for name, array in arrays.items():
        if (element := Element.of(array.dtype)) not in _ELEMENTS.values():
            stored[name], metadata[_KEY + name] = array.view(np.uint8), element.name
    return importlib.import_module("safetensors.numpy").save(stored, metadata or None)


def from_safetensors(data: bytes) -> dict[str, Array]:
    library: Any = importlib.import_module("safetensors")
    try:
        tensors = library.deserialize(data)
    except library.SafetensorError as error:
        raise TegulaError(f"this is not a whole safetensors file: {error}") from None
    length = int.from_bytes(data[:_LENGTH_BYTES], "little")
    header = json.loads(data[_LENGTH_BYTES : _LENGTH_BYTES + length])
    metadata: dict[str, str] = header.get("__metadata__") or {}
    return {name: _array(tensor, metadata.get(_KEY + name)) for name, tensor in tensors}


def _array(tensor: Mapping[str, Any], named: str | None) -> Array:
    if tensor["dtype"] not in _ELEMENTS:
        raise TegulaError(f"elements of safetensors' type {tensor['dtype']} are not supported")
    element = Element.named(named) if named else _ELEMENTS[tensor["dtype"]]
    if element.size != _ELEMENTS[tensor["dtype"]].size:
        raise TegulaError(f"the metadata says {element} of a tensor of {tensor['dtype']}")
    spec = TensorSpec(tuple(tensor["shape"]), element)
    return from_bytes(np.frombuffer(tensor["data"], np.uint8), spec)
