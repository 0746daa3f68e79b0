"""How far outputs may move when the arithmetic that makes them errs as it is allowed to.

Worst-case bounds grow useless within a few layers. So a graph is run a few times with each result
disturbed, up or down at random, by its contract's bound, and the outputs' spread is measured. This
follows cancellation and amplification wherever they really are. Where there are no contracts, the
inputs are disturbed instead.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from xdsl.ir import Block

from ...support.elements import F64, Array, Element, Shape, TensorSpec, convert
from ...support.errors import TegulaError
from .contract import Arrays, Contract
from .evaluate import evaluate
from .magnitudes import magnitudes
from .tolerance import ROUNDED, roundoff

MARGIN = 8  # Times the spread that the trials show.
_QUANTIZERS = ("quantize", "dynamic_quantize")
_LAYERS = ("matmul", "conv", "gather")
_TRIALS, _THOROUGH_PAIRS = 3, 6
_LARGEST_COUNT = 2**16  # A whole number below this may be a count, an index or a flag.


@dataclass(frozen=True)
class Trials:
    """How to look for the spread.

    With `rounded_to`, values also err as a rounding to that type makes them. `thorough` trials are
    more, and come in opposite pairs, so that they cross any step that is near. `correlated` is for
    inputs whose elements are alike: their errors add up, and do not average out.
    """

    rounded_to: Element | None = None
    thorough: bool = False
    correlated: bool = False


class _Noise:
    """One trial's errors. Without a seed they all point away from zero, or all towards it."""

    def __init__(self, trials: Trials, seed: int | None, direction: int) -> None:
        self._rng = None if seed is None else np.random.default_rng(seed)
        self._rounded_to, self._direction = trials.rounded_to, direction

    def _signs(self, shape: Shape) -> Array:
        signs = self._rng.integers(0, 2, shape, np.int8) * 2 - 1 if self._rng else np.ones(shape)
        return np.asarray(signs * self._direction)

    def _moved(self, array: Array, step: Array | float) -> Array:
        wide = array.astype(np.float64)
        moved = np.asarray(wide + step * np.sign(wide) * self._signs(array.shape))
        moved = convert(moved, Element.of(array.dtype))
        return np.where(np.isfinite(moved), moved, array)

    def on_input(self, array: Array) -> Array:
        element = Element.of(array.dtype)
        if not element.is_float:
            return array
        size = np.abs(array.astype(np.float64))
        is_count = (size == np.rint(size)) & (size < _LARGEST_COUNT)
        relative = max(_step_of(element), _step_of(self._rounded_to or F64))
        return self._moved(array, np.where(is_count, 0, relative * size))

    def on_operator(self, contract: Contract, operands: Arrays) -> list[Array]:
        specs = [TensorSpec.of(operand) for operand in operands]
        results = contract.evaluate(operands)
        if contract.name in _QUANTIZERS and Element.of(results[0].dtype).is_integer:
            codes = results[0]  # The least error before it can tip any of them.
            moved = codes.astype(np.float64) + self._signs(codes.shape)
            results[0] = convert(np.asarray(moved), Element.of(codes.dtype))
        for position, result in enumerate(results):
            element = Element.of(result.dtype)
            if not element.is_float or not result.size:
                continue
            bound = contract.error_bound(operands, result)
            if self._rng:  # A bound has n errors lean one way; independent ones grow as sqrt(n).
                bound = bound / math.sqrt(max(contract.operations(specs) / result.size, 1))
            if self._rounded_to and contract.name in _LAYERS:
                bound = np.maximum(bound, _error_of_layer(result, self._rounded_to))
            narrows = any(x.element.is_float and x.element.bits > element.bits for x in specs)
            if narrows or bound.any():  # Then the least error before it can tip the rounding.
                results[position] = self._moved(result, np.maximum(bound, ROUNDED.bound(result)))
        return results


def _step_of(element: Element) -> float:
    """The distance between a type's values, relative to a typical one."""
    return 2 * roundoff(element) if element.is_float else 2.0 ** (2 - element.bits)


def _error_of_layer(result: Array, rounded_to: Element) -> Array:
    """Rounded operands leave an error of the size of the terms, whatever their sum is."""
    sizes = magnitudes(result)
    return _step_of(rounded_to) * np.maximum(sizes.own, sizes.typical)


def _noises(trials: Trials) -> Iterator[_Noise]:
    directions = (1, -1) if trials.thorough else (1,)
    for seed in range(_THOROUGH_PAIRS if trials.thorough else _TRIALS):
        yield from (_Noise(trials, seed, direction) for direction in directions)
    if trials.correlated:
        yield from (_Noise(trials, None, direction) for direction in directions)


def output_bounds(
    block: Block, inputs: Arrays, expected: Arrays, trials: Trials | None = None
) -> list[Array]:
    """For each output, how far each element may be from `expected`. Infinite if anything goes."""
    return _bounds(lambda noise: evaluate(block, inputs, noise.on_operator), expected, trials)


def rerun_bounds(
    run: Callable[[Arrays], Arrays], inputs: Arrays, expected: Arrays, trials: Trials
) -> list[Array]:
    """The same for a program that can only be run, and that gave `expected`.

    Inputs that differ in their last digits make every rounding inside it fall anew.
    """
    return _bounds(lambda noise: run([noise.on_input(x) for x in inputs]), expected, trials)


def _bounds(
    trial: Callable[[_Noise], Arrays], expected: Arrays, trials: Trials | None
) -> list[Array]:
    spreads = [np.zeros(array.shape) for array in expected]
    with np.errstate(all="ignore"):
        for noise in _noises(trials or Trials()):
            with suppress(TegulaError):  # An error may put a computed index out of range.
                spreads = list(map(np.maximum, spreads, map(_distance, trial(noise), expected)))
        return list(map(_bound, expected, spreads))


def _distance(actual: Array, expected: Array) -> Array:
    if actual.shape != expected.shape:
        return np.zeros(expected.shape)
    got, want = actual.astype(np.float64), expected.astype(np.float64)
    same = (got == want) | (np.isnan(got) & np.isnan(want))
    return np.where(same, 0, np.nan_to_num(np.abs(got - want), nan=np.inf, posinf=np.inf))


def _bound(expected: Array, spread: Array) -> Array:
    moved = np.isfinite(spread) & (spread > 0)
    if Element.of(expected.dtype).is_float and moved.any():
        # A few trials leave some elements nearly still by chance, so none counts as below typical.
        sizes = magnitudes(np.asarray(np.abs(expected.astype(np.float64)) + spread))
        scales = np.maximum(sizes.own, sizes.typical)
        spread = np.maximum(spread, np.median((spread / scales)[moved]) * scales)
    return np.asarray(MARGIN * spread)
