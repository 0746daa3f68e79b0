"""The safetensors format, for all of Tegula's element types."""

import importlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from .elements import Array, Element, TensorSpec, from_bytes
from .errors import TegulaError


def to_safetensors(arrays: Mapping[str, Array]) -> bytes:
    return importlib.import_module("safetensors.numpy").save(dict(arrays))


def from_safetensors(data: bytes) -> dict[str, Array]:
    library: Any = importlib.import_module("safetensors")
    try:
        tensors = library.deserialize(data)
    except library.SafetensorError as error:
        raise TegulaError(f"this is not a whole safetensors file: {error}") from None
    return {name: _array(tensor) for name, tensor in tensors}


def _array(tensor: Mapping[str, Any]) -> Array:
    name = tensor["dtype"].lower().replace("u", "ui").replace("bool", "i1")
    spec = TensorSpec(tuple(tensor["shape"]), Element.named(name))
    return from_bytes(np.frombuffer(tensor["data"], np.uint8), spec)
