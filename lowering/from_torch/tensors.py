"""PyTorch's tensors and types as ours, and back."""

import numpy as np
import torch

from ...support.errors import TegulaError
from ...support.tensors.elements import F8E8M0FNU, FP8, ORDINARY, Array, Element, TensorSpec

DTYPES: dict[Element, torch.dtype] = {
    element: getattr(torch, element.numpy_name) for element in (*ORDINARY, *FP8, F8E8M0FNU)
}
_ELEMENTS = {dtype: element for element, dtype in DTYPES.items()}
# NumPy lacks some of the floats, so elements cross over as integers of their size.
_BITS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def element_of(dtype: torch.dtype) -> Element:
    if dtype not in _ELEMENTS:
        raise TegulaError(f"elements of type {dtype} are not supported")
    return _ELEMENTS[dtype]


def dtype_of(element: Element) -> torch.dtype:
    if element not in DTYPES:
        raise TegulaError(f"PyTorch has no elements of type {element}")
    return DTYPES[element]


def spec_of(tensor: torch.Tensor) -> TensorSpec:
    """Symbolic sizes stay so."""
    if tensor.device.type != "cpu":
        raise TegulaError(f"tensors on the device '{tensor.device}' are not supported")
    if tensor.layout != torch.strided or tensor.is_nested:
        raise TegulaError("tensors that are not dense are not supported")
    return TensorSpec(tuple(tensor.shape), element_of(tensor.dtype))


def array_of(tensor: torch.Tensor) -> Array:
    """In the same memory. `Tensor.numpy` would forbid resizing the tensor ever after."""
    element = spec_of(tensor).element
    bits = tensor.detach().resolve_neg().view(_BITS[element.size])
    return np.from_dlpack(bits).view(element.dtype)


def snapshot_of(tensor: torch.Tensor) -> Array:
    """A read-only copy."""
    array = np.array(array_of(tensor), order="C")
    array.flags.writeable = False
    return array


def tensor_of(array: Array) -> torch.Tensor:
    """In the same memory, unless there is none."""
    dtype = dtype_of(Element.of(array.dtype))
    if not array.size:
        return torch.empty(array.shape, dtype=dtype, device="cpu")
    bits = torch.as_tensor(array.view(f"i{array.itemsize}"), device="cpu")
    return bits.view(dtype)
