"""A kernel as a function of NumPy arrays. Each line here is part of the time of every call."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, cast

import numpy as np
from xdsl.dialects import func

from ..dialects.program.signature import Port, conform
from ..support.errors import TegulaError
from ..support.tensors.arrays import address_of, allocated
from ..support.tensors.elements import Array, Shape, TensorSpec
from .kernel_signatures import KernelSignature

Invoke: TypeAlias = Callable[[Sequence[Array], list[int]], None]
"""Takes contiguous arrays, and their addresses."""
Prepare: TypeAlias = Callable[[Mapping[str, int], Sequence[TensorSpec]], Invoke]
"""Takes the values of a kernel's sizes, and the scratch that it then needs."""

_SHAPES_KEPT = 256


def _destinations(out: Any) -> Sequence[Any]:
    return cast(Sequence[Any], out) if isinstance(out, tuple) else [out]


class KernelCall:
    """Checks the arrays, copies those that are not contiguous, and allocates the results."""

    def __init__(self, signature: KernelSignature, run: Invoke) -> None:
        self._signature, self._run, self._name = signature, run, signature.name
        self._specs, self._ports = signature.specs, signature.ports
        self._sizes = [spec.nbytes for spec in self._specs]
        self._written, self._inputs = signature.written, signature.inputs
        self._has_one_result = len(self._specs) == self._inputs + 1
        forms = [(port.dtype, port.shape) for port in self._ports]
        # By the number of arrays given: their forms, those that are written, and what to allocate.
        self._ways = {
            given: (forms[:given], [n for n in self._written if n < given], self._specs[given:])
            for given in (self._inputs, len(self._specs))
        }

    def __call__(self, *arrays: Any, out: Any = None, **named: Any) -> Any:
        given: list[Any] = [*arrays] if out is None else [*arrays, *_destinations(out)]
        if named or len(given) not in self._ways:
            self._signature.check_call(len(given), named)
        forms, written, allocations = self._ways[len(given)]
        addresses: list[int] = []
        for x, (dtype, shape) in zip(given, forms):  # noqa: B905, since `strict` costs 0.2 us.
            if x.__class__ is not np.ndarray or x.dtype != dtype or x.shape != shape:
                return self._through_copies(given)
            if not x.flags.c_contiguous:
                return self._through_copies(given)
            addresses.append(address_of(x))
        for position in written:
            if not (given[position].flags.writeable and self._is_apart(position, addresses)):
                self._check_destination(position, given)
        for spec in allocations:
            array, address = allocated(spec)
            given.append(array)
            addresses.append(address)
        self._run(given, addresses)
        return given[-1] if self._has_one_result else self._results(given)

    def _results(self, arrays: Sequence[Array]) -> Any:
        results = arrays[self._inputs :]
        return results[0] if len(results) == 1 else tuple(results) or None

    def _is_apart(self, position: int, addresses: list[int]) -> bool:
        start, size = addresses[position], self._sizes[position]
        overlapping = [
            -own < x - start < size for x, own in zip(addresses, self._sizes, strict=False)
        ]
        return overlapping.count(True) <= 1

    def _through_copies(self, given: list[Any]) -> Any:
        written = [position for position in self._written if position < len(given)]
        for position in written:
            self._check_type(self._ports[position], given[position])
        copies = [self._copy(port, x) for port, x in zip(self._ports, given, strict=False)]
        for position in written:
            self._check_destination(position, given)
        results = self(*copies)
        for position in written:
            given[position][...] = copies[position]
        return results if len(given) < len(self._specs) else self._results(given)

    def _copy(self, port: Port, given: Any) -> Array:
        array = conform(port, given)
        if array.shape != port.shape:
            shapes = f"has the shape {array.shape}, but must have {port.shape}"
            raise TegulaError(f"'{port.name}' of {self._name} {shapes}")
        return array

    def _check_type(self, port: Port, array: Any) -> None:
        is_array = np.ndarray in type(array).__mro__
        if not (is_array and array.flags.writeable and array.dtype == port.dtype):
            needs = f"so it must be a writeable NumPy array of {port.dtype}"
            raise TegulaError(f"{self._name} writes '{port.name}', {needs}")

    def _check_destination(self, position: int, arrays: Sequence[Any]) -> None:
        self._check_type(port := self._ports[position], arrays[position])
        for alias, other in zip(self._ports, arrays, strict=False):
            if alias is not port and np.shares_memory(arrays[position], other):
                reason = f"{self._name} writes '{port.name}' and takes them to be apart"
                raise TegulaError(f"'{port.name}' and '{alias.name}' share memory, but {reason}")


def callable_kernel(function: func.FuncOp, prepare: Prepare) -> Callable[..., Any]:
    """With names among its sizes, it has a `KernelCall` for each of the last shapes given."""
    signature = KernelSignature.of(function)
    if not signature.names:
        return KernelCall(signature, prepare({}, signature.scratch))

    @functools.lru_cache(_SHAPES_KEPT)
    def call_for(*shapes: Shape) -> KernelCall:
        static = signature.at(sizes := signature.sizes_for(shapes))
        return KernelCall(static, prepare(sizes, static.scratch))

    ports = signature.ports

    def call(*arrays: Any, out: Any = None, **named: Any) -> Any:
        given: Sequence[Any] = arrays if out is None else [*arrays, *_destinations(out)]
        signature.check_call(len(given), named)
        return call_for(*map(_shape_of, ports, given))(*given)

    return call


def _shape_of(port: Port, given: Any) -> Shape:
    array: Array = given if given.__class__ is np.ndarray else conform(port, given)
    return array.shape
