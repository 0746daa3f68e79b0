"""Inputs on which padding is likely to show, within what the preconditions allow."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from ...backends.runtime.preconditions import Precondition, row_axis
from ...dialects.program.signature import Port
from ...support.tensors.elements import Array, convert

_MAGNITUDES = 1e4, 1e30, math.inf
_MOST_VARIED_ALONE = 8  # Inputs. Those of a model with more are mostly alike, as its caches are.


@dataclass(frozen=True)
class Input:
    """What is known of the meaning of a model's input."""

    port: Port
    filler: Array | None
    """Its padding value, if it is padded."""
    table: int | None
    """The extent of what it indexes, if that does not depend on the padding."""
    is_position: bool
    """Whether it may be a length along a padded axis, or an index into one."""
    landmarks: Sequence[float]
    """Values that the model may treat unlike others."""

    @property
    def unmasked(self) -> float:
        """The value of a position that is in use, if this is a mask."""
        return 0.0 if self.filler is not None and self.filler == 1 else 1.0

    def signs(self, dims: Mapping[str, int], rules: Sequence[Precondition]) -> list[Array]:
        """Ordinary values, then negative and positive ones, which padding may outdo."""
        drawn = self._drawn(dims)
        if self.table:
            return [self._within(drawn, dims, rules)]
        ordinary = drawn if self.port.element.is_float else np.full_like(drawn, self.unmasked)
        return [self._within(x, dims, rules) for x in (ordinary, -1 - abs(drawn), 1 + abs(drawn))]

    def extremes(self, dims: Mapping[str, int], rules: Sequence[Precondition]) -> list[Array]:
        """Zeros, each end of the allowed range, and integers around the true size."""
        if self.table:
            return []
        spread = 1 / (1 + abs(self._drawn(dims)))
        numbers = [0 * spread, *(sign * x * spread for x in _MAGNITUDES for sign in (-1, 1))]
        if self.port.element.is_integer:
            sizes = [dims[rule.dimension] for rule in rules]
            numbers += [np.full_like(spread, n + step) for n in sizes for step in (-1, 0, 1)]
        return [self._within(x, dims, rules) for x in numbers]

    def with_fillers(
        self, dims: Mapping[str, int], rules: Sequence[Precondition]
    ) -> Iterator[Array]:
        """As in masks: the padding value at the end of each row, at its start, or all over."""
        for rule in rules if self.filler is not None else ():
            if rule.dimension not in self.port.shape:
                continue
            for hidden in (slice(1, None), slice(-1), slice(None)):
                array = self.signs(dims, rules)[0]
                np.moveaxis(array, row_axis(self.port, rule.dimension), -1)[..., hidden] = (
                    self.filler
                )
                yield array

    def with_landmarks(
        self, dims: Mapping[str, int], rules: Sequence[Precondition]
    ) -> Iterator[Array]:
        """Each everywhere, and in every other element."""
        ordinary = self.signs(dims, rules)[0]
        for value in self.landmarks:
            yield (filled := self._within(np.full(ordinary.shape, value), dims, rules))
            yield np.where(np.indices(filled.shape).sum(0) % 2, ordinary, filled)

    def _drawn(self, dims: Mapping[str, int]) -> Array:
        rng = np.random.default_rng(list(self.port.name.encode(errors="replace")))
        shape = tuple(map(int, self.port.given(dims).shape))
        if self.port.element.is_float:
            return np.asarray(rng.standard_normal(shape))
        return np.asarray(rng.integers(0, self.table or 3, shape), np.float64)

    def _within(
        self, numbers: Array, dims: Mapping[str, int], rules: Sequence[Precondition]
    ) -> Array:
        """The nearest values that the rules allow."""
        element = self.port.element
        ranges = [(0, self.table - 1) if self.table else element.limits]
        ranges += [rule.bounds(dims) for rule in rules]
        low, high = max(low for low, _ in ranges), min(high for _, high in ranges)
        numbers = np.asarray(np.clip(numbers if element.is_float else numbers.round(), low, high))
        array = np.array(convert(numbers, element))
        if element.is_float:  # Rounding may have passed a bound.
            beyond = (array.astype(np.float64) < low) | (array.astype(np.float64) > high)
            array[beyond] = np.nextafter(array, np.zeros_like(array))[beyond]
        if self.filler is not None and any(rule.occupancy != "none" for rule in rules):
            other = np.array(np.clip(self.unmasked, low, high))
            array[array == self.filler] = convert(other, element)
        return array


def hard_inputs(
    inputs: Sequence[Input],
    dims: Mapping[str, int],
    preconditions: Sequence[Precondition],
    *,
    thorough: bool,
) -> Iterator[list[Array]]:
    """The most ordinary come first. Some may be alike, and some may break a precondition."""
    rules = [[x for x in preconditions if x.input == each.port.name] for each in inputs]
    variants = [each.signs(dims, own) for each, own in zip(inputs, rules, strict=True)]
    if thorough:
        for each, own, arrays in zip(inputs, rules, variants, strict=True):
            arrays += each.extremes(dims, own)
    ordinary = [arrays[0] for arrays in variants]
    for number in range(max(map(len, variants))):
        yield [arrays[number if number < len(arrays) else 0] for arrays in variants]
    for number, each in enumerate(inputs[:_MOST_VARIED_ALONE] if thorough else ()):
        own = rules[number]
        for array in chain(
            each.with_fillers(dims, own), variants[number], each.with_landmarks(dims, own)
        ):
            yield [*ordinary[:number], array, *ordinary[number + 1 :]]
