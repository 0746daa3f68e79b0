"""A model's inputs and outputs, whose dimensions may be names, and arrays checked against them."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...support.errors import TegulaError, require, suggestion, unknown
from ...support.tensors.elements import Array, Element, TensorSpec, convert, is_whole_number


@dataclass(frozen=True)
class Port:
    """An input or an output. Each dimension is a size, or the name of one that may vary."""

    name: str
    shape: tuple[int | str, ...]
    element: Element

    def __str__(self) -> str:
        return f"{self.name}: {self.element}[{', '.join(map(str, self.shape))}]"

    def __repr__(self) -> str:
        return f"<{self}>"

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.element.dtype

    def given(self, dims: Mapping[str, int]) -> "Port":
        """This port with the sizes that `dims` has for its named dimensions."""
        shape = tuple(dims.get(dim, dim) if isinstance(dim, str) else dim for dim in self.shape)
        return Port(self.name, shape, self.element)


def ports(specs: Mapping[str, TensorSpec]) -> list[Port]:
    return [Port(name, spec.shape, spec.element) for name, spec in specs.items()]


def dimension_names(inputs: Sequence[Port]) -> list[str]:
    return list(dict.fromkeys(dim for port in inputs for dim in port.shape if isinstance(dim, str)))


def listed(values: Mapping[str, object]) -> str:
    return ", ".join(f"{name}={value}" for name, value in values.items())


def check_dims(inputs: Sequence[Port], dims: Mapping[str, Any]) -> None:
    require(dims, Mapping, "dims must map names to sizes")
    for name, size in dims.items():
        if name not in dimension_names(inputs):
            raise unknown("dimension", name, dimension_names(inputs))
        if not is_whole_number(size) or size < 0:
            raise TegulaError(f"dimension '{name}' needs a size of 0 or more, but has {size!r}")


def specialized(inputs: Sequence[Port], dims: Mapping[str, int]) -> list[TensorSpec]:
    """The inputs' static types, given a size for every named dimension."""
    check_dims(inputs, dims)
    if missing := [name for name in dimension_names(inputs) if name not in dims]:
        flags = " ".join("--dim " + shlex.quote(f"{name}=N") for name in missing)
        raise TegulaError(f"give sizes for {', '.join(missing)}: with {flags}, or dims= in Python")
    return [TensorSpec(tuple(map(int, p.given(dims).shape)), p.element) for p in inputs]


def _signature(inputs: Sequence[Port]) -> list[str]:
    return [f"expected {port}" for port in inputs]


def check_names(inputs: Sequence[Port], given: Mapping[str, Any]) -> None:
    require(given, Mapping, "inputs must map names to arrays")
    names = [port.name for port in inputs]
    for name in given:
        if name not in names:
            message = f"there is no input {name!r}{suggestion(str(name), names)}"
            raise TegulaError(message, notes=_signature(inputs))


def bind_shape(port: Port, shape: Sequence[int], dims: dict[str, int]) -> None:
    """Check `shape` against `port`, and record in `dims` the sizes that it gives to names."""
    if shape == port.shape:
        return
    expected = port.given(dims)
    fits = len(shape) == len(port.shape) and all(
        size == (dims.setdefault(dim, size) if isinstance(dim, str) else dim)
        for size, dim in zip(shape, port.shape, strict=True)
    )
    if not fits:
        wanted = ", ".join(map(str, expected.shape))
        raise TegulaError(f"input {port.name!r} has shape {list(shape)}, but must be [{wanted}]")


def _is_lossless(given: Array, converted: Array) -> bool:
    elements = Element.of(given.dtype), Element.of(converted.dtype)
    back = convert(converted, elements[0])
    kept = (back == given) & ((converted < 0) == (given < 0)) | (back != back) & (given != given)
    for numbers, own, other in zip((given, converted), elements, elements[::-1], strict=True):
        if own.is_float and other.is_integer:  # Saturation may undo what rounding did.
            wide, (low, high) = numbers.astype(np.float64), other.limits
            kept &= (wide >= float(low)) & (wide < float(high + 1))
    return bool(kept.all())


def _converted(array: Array, element: Element, *, is_untyped: bool) -> Array:
    native = array.astype(array.dtype.newbyteorder("="), copy=False)
    is_float = Element.of(native.dtype).is_float  # Refuses text, objects and the like.
    result, rounds = convert(native, element), is_float and element.is_float
    if rounds and is_untyped:
        if (np.isfinite(result) != np.isfinite(native)).any():
            raise TegulaError(f"its values do not all fit {element}")
    elif not _is_lossless(native, result):
        hint = f"; round them with .astype('{element.numpy_name}')" if rounds else ""
        raise TegulaError(f"its {native.dtype} values do not all fit {element}{hint}")
    return result


def conform(port: Port, value: Any) -> Array:
    """`value` as a contiguous, aligned array of the port's type.

    Nothing may be lost on the way, except that Python's floats, which have no type to keep, are
    rounded.
    """
    try:
        array = np.asarray(value)
        if array.dtype != port.dtype:
            if array.dtype.kind in "OUS" and not array.ndim:
                raise TegulaError(f"it must be an array, but is {type(value).__name__}")
            array = _converted(array, port.element, is_untyped=type(value) in (float, list, tuple))
    except (TegulaError, ValueError, TypeError, RuntimeError) as error:  # The last two: PyTorch's.
        cause = error.message if isinstance(error, TegulaError) else str(error)
        raise TegulaError(f"input {port.name!r}: {cause}", notes=_signature([port])) from None
    flags = array.flags
    return array if flags.c_contiguous and flags.aligned else np.array(array, order="C")


def bind(inputs: Sequence[Port], given: Mapping[str, Any]) -> tuple[list[Array], dict[str, int]]:
    """The arrays in the order of `inputs`, and the sizes of the named dimensions."""
    if given.__class__ is not dict or len(given) != len(inputs):
        check_names(inputs, given)
    arrays: list[Array] = []
    dims: dict[str, int] = {}
    for port in inputs:
        if port.name not in given:
            check_names(inputs, given)
            raise TegulaError(f"input {port.name!r} is missing", notes=_signature(inputs))
        arrays.append(conform(port, given[port.name]))
        bind_shape(port, arrays[-1].shape, dims)
    return arrays, dims
