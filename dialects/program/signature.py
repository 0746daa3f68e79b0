"""A model's inputs and outputs, whose dimensions may be names, and arrays checked against them."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...support.errors import TegulaError, require, suggestion, unknown
from ...support.python.lazy import cached_property
from ...support.sizes import Size, evaluated, names_in
from ...support.sizes.guards import DEFAULT_TYPICAL
from ...support.sizes.solving import solved
from ...support.sizes.text import SizeText, parse_size
from ...support.tensors.elements import Array, Element, TensorSpec, convert, is_whole_number

TYPICAL_BATCH = 2  # Too small for the threads to rely on, and not the special case of 1.
RANDOM_STREAM = "tegula.random"  # The name of an input that the model supplies, not its caller.


@dataclass(frozen=True)
class Port:
    """An input or an output. Each dimension is a size, a name, or an expression in names."""

    name: str
    shape: tuple[int | str, ...]
    element: Element

    def __post_init__(self) -> None:
        if any(isinstance(dim, Size) for dim in self.shape):
            object.__setattr__(self, "shape", tuple(map(_spelled, self.shape)))

    def __str__(self) -> str:
        return f"{self.name}: {self.element}[{', '.join(map(str, self.shape))}]"

    def __repr__(self) -> str:
        return f"<{self}>"

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.element.dtype

    @cached_property
    def spec(self) -> TensorSpec:
        """With a `Size` for each name or expression."""
        return TensorSpec(tuple(map(_size, self.shape)), self.element)

    @cached_property
    def expressions(self) -> list[tuple[int, int]]:
        """The axes that are neither an integer nor just a name, with their sizes."""
        return [(axis, _size(x)) for axis, x in enumerate(self.shape) if isinstance(x, SizeText)]

    def given(self, dims: Mapping[str, int]) -> "Port":
        """This port with the sizes that `dims` has for its named dimensions."""
        return Port(self.name, tuple(evaluated(x, dims) for x in self.spec.shape), self.element)


def _spelled(dim: int | str) -> int | str:
    if not isinstance(dim, Size):
        return dim
    return SizeText(dim) if dim.name is None else dim.name


def _size(dim: int | str) -> int:
    if isinstance(dim, SizeText):
        return parse_size(dim)
    return Size.named(dim) if isinstance(dim, str) else dim


def ports(specs: Mapping[str, TensorSpec]) -> list[Port]:
    return [Port(name, spec.shape, spec.element) for name, spec in specs.items()]


def dimension_names(inputs: Sequence[Port]) -> list[str]:
    sizes = (size for port in inputs for size in port.spec.shape)
    return list(dict.fromkeys(name for size in sizes for name in sorted(names_in([size]))))


def typical_sizes(inputs: Sequence[Port]) -> dict[str, int]:
    """A name is taken for a batch's if it only ever comes first, and there is more than a row."""

    def leads(name: str, port: Port) -> bool:
        has_more = len(port.shape) > 2 or any(isinstance(dim, str) for dim in port.shape[1:])
        return has_more and port.shape[:1] == (name,)

    later = names_in(size for port in inputs for size in port.spec.shape[1:])
    return {
        name: TYPICAL_BATCH
        if name not in later and any(leads(name, x) for x in inputs)
        else DEFAULT_TYPICAL
        for name in dimension_names(inputs)
    }


def listed(values: Mapping[str, object]) -> str:
    return ", ".join(f"{name}={value}" for name, value in values.items())


def check_dims(inputs: Sequence[Port], dims: Mapping[str, Any], what: str = "dims") -> None:
    require(dims, Mapping, f"{what} must map names to sizes")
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
    return [f"expected {port}" for port in inputs if port.name != RANDOM_STREAM]


def check_names(inputs: Sequence[Port], given: Mapping[str, Any]) -> None:
    require(given, Mapping, "inputs must map names to arrays")
    names = [port.name for port in inputs]
    for name in given:
        if name not in names:
            message = f"there is no input {name!r}{suggestion(str(name), names)}"
            raise TegulaError(message, notes=_signature(inputs))


def bind_shape(port: Port, shape: Sequence[int], dims: dict[str, int]) -> None:
    """Check `shape` against `port`, and record in `dims` the sizes that it gives to names.

    An expression is left to `bind_expressions`.
    """
    if shape == port.shape:
        return
    known = len(dims)
    if len(shape) == len(port.shape):
        for size, dim in zip(shape, port.shape, strict=False):
            wanted = dims.setdefault(dim, size) if type(dim) is str else dim
            if size != wanted and not isinstance(dim, SizeText):
                break
        else:
            return
    raise _wrong_shape(port, shape, dict(list(dims.items())[:known]))


def _wrong_shape(port: Port, shape: Sequence[int], dims: Mapping[str, int]) -> TegulaError:
    wanted = ", ".join(map(str, port.given(dims).shape))
    notes = _signature([port]) if port.expressions else []
    message = f"input {port.name!r} has shape {list(shape)}, but must be [{wanted}]"
    return TegulaError(message, notes=notes)


def bind_expressions(
    inputs: Sequence[Port], shapes: Sequence[Sequence[int]], dims: dict[str, int]
) -> None:
    """Check the dimensions that are expressions, and solve them for the names that `dims` lacks."""
    equations = {
        (size, shape[axis]): (port, shape)
        for port, shape in zip(inputs[::-1], shapes[::-1], strict=True)
        for axis, size in port.expressions
    }
    values = dims
    if missing := names_in(size for size, _ in equations).difference(dims):
        found = solved(equations, dims)  # It lacks a name that is only ever multiplied by 0.
        values = dims | {name: max(found.get(name, 0), 0) for name in sorted(missing)}
    for (size, extent), (port, shape) in equations.items():
        if evaluated(size, values) != extent:
            raise _wrong_shape(port, shape, dims)
    dims.update(values)


def require_solvable(inputs: Sequence[Port]) -> None:
    """Refuses names whose values the shapes of a call's inputs would not tell."""
    values = dict.fromkeys(dimension_names(inputs), DEFAULT_TYPICAL)
    found = solved((size, evaluated(size, values)) for port in inputs for size in port.spec.shape)
    if left := [name for name in values if name not in found]:
        notes = [*_signature(inputs), "give it a size with dims=, or an axis of its own"]
        raise TegulaError(f"the inputs' shapes do not tell the size '{left[0]}'", notes=notes)


def sizes_of(inputs: Sequence[Port], arrays: Sequence[Array]) -> dict[str, int]:
    """The values that the arrays' shapes give to the names."""
    dims: dict[str, int] = {}
    for port, array in zip(inputs, arrays, strict=True):
        bind_shape(port, array.shape, dims)
    bind_expressions(inputs, [array.shape for array in arrays], dims)
    return dims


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
    has_expressions = False
    for port in inputs:
        if port.name not in given:
            check_names(inputs, given)
            raise TegulaError(f"input {port.name!r} is missing", notes=_signature(inputs))
        arrays.append(conform(port, given[port.name]))
        bind_shape(port, arrays[-1].shape, dims)
        if port.expressions:
            has_expressions = True
    if has_expressions:
        bind_expressions(inputs, [array.shape for array in arrays], dims)
    return arrays, dims
