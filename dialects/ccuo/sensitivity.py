"""How far outputs may move when the arithmetic that makes them errs as it is allowed to.

Worst-case bounds grow useless within a few layers. So a graph is run a few times with each result
disturbed, up or down at random, by its contract's bound, and the outputs' spread is measured. This
follows cancellation and amplification wherever they really are. Where there are no contracts, the
inputs are disturbed instead.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from xdsl.ir import Block

from ...support.errors import TegulaError
from ...support.tensors.elements import F64, Array, Element, Shape, TensorSpec, convert
from .contract import Arrays, Contract, Elementwise
from .evaluate import evaluate
from .kernel_call import KernelCallOp
from .magnitudes import magnitudes
from .tolerance import ROUNDED, roundoff

_MARGIN = 8  # Times the spread that the trials show.
_TRIALS, _THOROUGH_PAIRS = 3, 6
_THOROUGH_STRENGTH = 4  # Errors are this much larger, and the margin this much smaller.
_QUANTIZERS = ("quantize", "dynamic_quantize")
_LARGEST_COUNT = 2**16  # A whole number below this may be a count, an index or a flag.


@dataclass(frozen=True)
class Trials:
    """How to look for the spread.

    With `rounded_to`, the operands of layers also err as a rounding to that type makes them.
    `thorough` trials are more, and come in opposite pairs, so that they cross any step that is
    near. `correlated` is for inputs whose elements are alike, so that errors do not average out.
    With `tipping`, every result of a cast or a quantiser moves by a step, since the least error
    before it can tip any of them. Without, only those move that the trial's errors do tip.
    """

    rounded_to: Element | None = None
    thorough: bool = False
    correlated: bool = False
    tipping: bool = True


class Sensitivity(NamedTuple):
    """For each output, how far each element may move. Infinite if anything goes.

    `samples` has the outputs of each trial, unless those were thorough.
    """

    bounds: list[Array]
    samples: list[Arrays]


class _Noise:
    """One trial's errors, times `gain`. Without a seed, all of them point the same way."""

    def __init__(self, trials: Trials, seed: int | None, gain: int) -> None:
        self._rng = None if seed is None else np.random.default_rng(seed)
        self._rounded_to, self._tipping, self._gain = trials.rounded_to, trials.tipping, gain

    def _signs(self, shape: Shape) -> Array:
        signs = self._rng.integers(0, 2, shape, np.int8) * 2 - 1 if self._rng else np.ones(shape)
        return np.asarray(signs * self._gain)

    def _moved(self, array: Array, step: Array | float) -> Array:
        wide = array.astype(np.float64)
        moved = np.asarray(wide + step * np.sign(wide) * self._signs(array.shape))
        moved = convert(moved, Element.of(array.dtype))
        return np.where(np.isfinite(moved), moved, array)

    def _rounded(self, array: Array) -> Array:
        element = Element.of(array.dtype)
        if not element.is_float:
            return array
        size = np.abs(array.astype(np.float64))
        return self._moved(array, size * max(map(_step_of, (element, self._rounded_to or F64))))

    def on_input(self, array: Array) -> Array:
        wide = array.astype(np.float64)
        is_count = (wide == np.rint(wide)) & (np.abs(wide) < _LARGEST_COUNT)
        return np.where(is_count, array, self._rounded(array))

    def on_operator(self, contract: Contract, operands: Arrays) -> list[Array]:
        specs = [TensorSpec.of(operand) for operand in operands]
        if self._rounded_to and _is_layer(contract, specs):
            operands = [*map(self._rounded, operands[:2]), *operands[2:]]
        quantizes = contract.name in _QUANTIZERS
        if quantizes and not self._tipping:  # For the error of its own division.
            operands = [self._rounded(operands[0]), *operands[1:]]
        results = contract.evaluate(operands)
        if quantizes and self._tipping and Element.of(results[0].dtype).is_integer:
            codes = results[0]
            moved = codes.astype(np.float64) + np.sign(self._signs(codes.shape))
            results[0] = convert(np.asarray(moved), Element.of(codes.dtype))
        for position, result in enumerate(results):
            element = Element.of(result.dtype)
            if not element.is_float or not result.size:
                continue
            bound = contract.error_bound(operands, result)
            if not (bound.any() or (self._tipping and _narrows(specs, element))):
                continue
            if self._rng:  # A bound has n errors lean one way; independent ones grow as sqrt(n).
                bound = bound / math.sqrt(max(contract.operations(specs) / result.size, 1))
            results[position] = self._moved(result, np.maximum(bound, ROUNDED.bound(result)))
        return results


def _narrows(operands: Sequence[TensorSpec], result: Element) -> bool:
    widest = max((x.element.bits for x in operands if x.element.is_float), default=0)
    return result.is_float and result.bits < widest


def rounds_in_steps(contract: Contract, operands: Sequence[TensorSpec], result: Element) -> bool:
    """Whether `tipping` changes what trials do to this operator."""
    return contract.name in _QUANTIZERS or _narrows(operands, result)


def _step_of(element: Element) -> float:
    """The distance between a type's values, relative to a typical one."""
    return 2 * roundoff(element) if element.is_float else 3 / 2**element.bits


def _is_layer(contract: Contract, specs: Sequence[TensorSpec]) -> bool:
    """Whether it looks rows up in a table, or sums products of two arrays.

    A product of codes has been rounded already, and its next operand may be their scales.
    """
    if contract.name == "gather":
        return True
    has_matrices = sum(spec.rank > 1 for spec in specs[:2]) == 2
    if not has_matrices or isinstance(contract, Elementwise) or specs[0].element.is_integer:
        return False
    return contract.operations(specs) > contract.results(specs)[0].count


def of_graph(block: Block, inputs: Arrays, expected: Arrays, trials: Trials) -> Sensitivity:
    """A kernel has no error bound, so if there is one the inputs move too, as for a program."""
    has_kernel = any(isinstance(op, KernelCallOp) for op in block.walk())

    def trial(noise: _Noise) -> Arrays:
        moved = [noise.on_input(x) for x in inputs] if has_kernel else inputs
        return evaluate(block, moved, noise.on_operator)

    return _measured(trial, expected, trials, _THOROUGH_STRENGTH if trials.thorough else 1)


def of_program(
    run: Callable[[Arrays], Arrays], inputs: Arrays, expected: Arrays, trials: Trials
) -> Sensitivity:
    """For what can only be run, and gave `expected`.

    Inputs that differ in their last digits make every rounding inside it fall anew.
    """
    return _measured(lambda noise: run([noise.on_input(x) for x in inputs]), expected, trials, 1)


def output_bounds(block: Block, inputs: Arrays, expected: Arrays) -> list[Array]:
    return of_graph(block, inputs, expected, Trials()).bounds


def _measured(
    trial: Callable[[_Noise], Arrays], expected: Arrays, trials: Trials, strength: int
) -> Sensitivity:
    seeds: list[int | None] = list(range(_THOROUGH_PAIRS if trials.thorough else _TRIALS))
    if trials.correlated:
        seeds.append(None)
    gains = (strength, -strength) if trials.thorough else (strength,)
    spreads, samples = [np.zeros(array.shape) for array in expected], list[Arrays]()
    with np.errstate(all="ignore"):
        for seed, gain in itertools.product(seeds, gains):
            with suppress(TegulaError):  # An error may put a computed index out of range.
                outputs = trial(_Noise(trials, seed, gain))
                spreads = list(map(np.maximum, spreads, map(_distance, outputs, expected)))
                samples += [] if trials.thorough else [outputs]
        # Evening out would spread one tipped rounding over all elements.
        evened = map(_evened, expected, spreads) if trials.tipping else spreads
        return Sensitivity([np.asarray(x * (_MARGIN / strength)) for x in evened], samples)


def _distance(actual: Array, expected: Array) -> Array:
    if actual.shape != expected.shape:
        return np.zeros(expected.shape)
    got, want = actual.astype(np.float64), expected.astype(np.float64)
    same = (got == want) | (np.isnan(got) & np.isnan(want))
    return np.where(same, 0, np.nan_to_num(np.abs(got - want), nan=np.inf, posinf=np.inf))


def _evened(expected: Array, spread: Array) -> Array:
    moved = np.isfinite(spread) & (spread > 0)
    if Element.of(expected.dtype).is_float and moved.any():
        # A few trials leave some elements nearly still by chance, so none counts as below typical.
        sizes = magnitudes(np.asarray(np.abs(expected.astype(np.float64)) + spread))
        scales = np.maximum(sizes.own, sizes.typical)
        spread = np.maximum(spread, np.median((spread / scales)[moved]) * scales)
    return spread
