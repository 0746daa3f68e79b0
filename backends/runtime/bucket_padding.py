"""Pads a call's inputs up to a bucket, and trims its outputs."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ...dialects.program.signature import Port
from ...support.errors import TegulaError
from ...support.tensors.elements import F64, Array, convert
from .preconditions import Precondition


@dataclass(frozen=True)
class Trim:
    """This axis of an output has `factor` more elements for each one that `dimension` gains."""

    output: int
    axis: int
    dimension: str
    factor: int


@dataclass(frozen=True)
class Padding:
    """Only `dimensions` are padded. `values` are by input, as text, since JSON has no infinity."""

    values: Mapping[str, str]
    dimensions: Sequence[str]
    trims: Sequence[Trim]
    least: Mapping[str, int] | None = None
    """For each dimension, the least size that is padded."""
    preconditions: Sequence[Precondition] = ()

    def filler_of(self, port: Port) -> Array | None:
        return filler(port, self.values[port.name]) if port.name in self.values else None

    def just_below(self, sizes: Mapping[str, int]) -> dict[str, int]:
        """The largest call that is padded to `sizes` in all the dimensions that can be."""
        least = self.least or {}
        shorter = (name for name in self.dimensions if sizes[name] > max(least.get(name, 0), 1))
        return {**sizes, **{name: sizes[name] - 1 for name in shorter}}

    def check(
        self,
        inputs: Sequence[Port],
        arrays: Sequence[Array],
        dims: Mapping[str, int],
        sizes: Mapping[str, int],
    ) -> None:
        """Refuses a call whose results would change if it were padded from `dims` to `sizes`."""

        def refusal(name: str, cause: object) -> TegulaError:
            message = f"this call cannot be padded from {name}={dims[name]} to {sizes[name]}"
            notes = [
                "padding would change its results; a call of a bucket's own sizes is not padded"
            ]
            return TegulaError(f"{message}: {cause}", notes=notes)

        for name, least in (self.least or {}).items():
            if dims[name] < min(least, sizes[name]):
                raise refusal(name, f"{name} must be at least {least}")
        for rule in self.preconditions:
            if dims[rule.dimension] != sizes[rule.dimension]:
                port, array = next(
                    x for x in zip(inputs, arrays, strict=True) if x[0].name == rule.input
                )
                if not rule.holds(port, array, dims, self.filler_of(port)):
                    raise refusal(rule.dimension, rule)

    def nearest(
        self, buckets: Sequence[Mapping[str, int]], dims: Mapping[str, int]
    ) -> dict[str, int] | None:
        """The sizes in the smallest bucket that `dims` can be padded to."""

        def holds(bucket: Mapping[str, int]) -> bool:
            return all(
                dims[name] == size or (dims[name] < size and name in self.dimensions)
                for name, size in bucket.items()
            )

        candidates = ({**dims, **bucket} for bucket in buckets if holds(bucket))
        return min(candidates, key=lambda sizes: math.prod(sizes.values()), default=None)

    def padded(
        self, inputs: Sequence[Port], arrays: Sequence[Array], sizes: Mapping[str, int]
    ) -> list[Array]:
        results = list(arrays)
        for number, (port, array) in enumerate(zip(inputs, arrays, strict=True)):
            if (shape := tuple(map(int, port.given(sizes).shape))) != array.shape:
                results[number] = np.full(shape, self.filler_of(port))
                results[number][tuple(map(slice, array.shape))] = array
        return results

    def trimmed(
        self, outputs: Sequence[Array], dims: Mapping[str, int], sizes: Mapping[str, int]
    ) -> list[Array]:
        return [np.asarray(x, order="C") for x in self.trimmed_views(outputs, dims, sizes)]

    def trimmed_views(
        self, outputs: Sequence[Array], dims: Mapping[str, int], sizes: Mapping[str, int]
    ) -> list[Array]:
        results = list(outputs)
        for trim in self.trims:
            array, gained = results[trim.output], sizes[trim.dimension] - dims[trim.dimension]
            kept = slice(max(array.shape[trim.axis] - trim.factor * gained, 0))
            results[trim.output] = array[(*[slice(None)] * trim.axis, kept)]
        return results


def fixed_sizes(buckets: Sequence[Mapping[str, int]], padding: Padding | None) -> dict[str, int]:
    """Those that every call must have."""
    padded = padding.dimensions if padding else ()
    shared = (
        name for name, size in buckets[0].items() if all(x.get(name) == size for x in buckets)
    )
    return {name: buckets[0][name] for name in shared if name not in padded}


@functools.lru_cache(64)
def filler(port: Port, text: str) -> Array:
    """The number that `text` spells, in the port's type. Only a float may be rounded."""
    element, word = port.element, {"true": "1", "false": "0"}.get(text.strip().lower(), text)
    try:
        number = float(word)
        if element.is_float:
            return convert(np.array(number, F64.dtype), element)
        whole = int(word) if word.strip().lstrip("+-").isdecimal() else number
        if number.is_integer() and element.limits[0] <= whole <= element.limits[1]:
            return np.array(int(whole)).astype(element.dtype)
    except ValueError:
        pass
    raise TegulaError(f"input {port.name!r} cannot be padded with {text!r}: it is of {element}")
