"""Seeded operands for an instruction, extremes among them, and the results that it may give."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from xdsl.dialects import func

from ....support.ir.rewriting import ops_in
from ....support.tensors.arrays import random_integers
from ....support.tensors.elements import Array, Element, TensorSpec, convert
from ..interpreter import interpret
from ..loops import ForOp
from .selection import Use

_MANTISSA_BITS = {"bf16": 7, "f16": 10, "f32": 23, "f64": 52}
_SPECIAL = math.inf, -math.inf, math.nan, -0.0
# Seven samples, as for integers: small whole numbers among special values, and then fractions.
_SPECIAL_SHARES = 0, 0.05, 0.3, 1
_SCALES = 1, 2**-6, 2**2


@dataclass(frozen=True)
class Samples:
    """Tables of bits, with a row for each sample and a column for each element of a window's span.

    An element of the output is right if `(bits & mask) - lowest` is from 0 to `range`.
    """

    operands: list[Array]
    masks: Array
    lowest: Array
    ranges: Array


def samples_for(use: Use) -> Samples:
    nest, rng = use.instruction.nest, np.random.default_rng(0)
    kernel, element = nest.sized([x.shape for x in use.layouts]), nest.elements[nest.output]
    specs = [TensorSpec((x.span,), own) for x, own in zip(use.layouts, nest.elements, strict=True)]
    operands = [np.stack(list(_draws(rng, spec))) for spec in specs]
    results, positions = operands[nest.output].copy(), [x.positions() for x in use.layouts]
    for row, result in enumerate(results):
        windows = [table[row, own] for table, own in zip(operands, positions, strict=True)]
        interpret(kernel, [w.reshape(x.shape) for w, x in zip(windows, use.layouts, strict=True)])
        result[positions[nest.output]] = windows[nest.output]
    ulps = _ulps(kernel, len(positions[nest.output]), element, use.instruction.tolerance)
    return Samples(list(map(_bits, operands)), *_accepted(results, element, ulps))


def _draws(rng: np.random.Generator, spec: TensorSpec) -> Iterator[Array]:
    """Sums of these floats are exact or have no cancellation, so their order hardly matters."""
    if spec.element.is_float:
        for share in _SPECIAL_SHARES:
            special = np.resize(rng.permutation(_SPECIAL), spec.shape)
            small = rng.integers(-3, 4, spec.shape)
            yield convert(np.where(rng.random(spec.shape) < share, special, small), spec.element)
        for scale in _SCALES:
            yield convert(rng.uniform(1, 2, spec.shape) * scale, spec.element)
        return
    low, high = map(int, spec.element.limits)
    ranges = (low, low), (high, high), (max(low, -1), 1)
    extremes = np.stack([random_integers(rng, spec, bounds) for bounds in ranges])
    yield from extremes
    for _ in range(2):
        yield random_integers(rng, spec)
        yield extremes[rng.integers(0, len(extremes), spec.shape), range(spec.count)]


def _bits(array: Array) -> Array:
    return array.view(f"u{array.itemsize}")


def _ulps(kernel: func.FuncOp, outputs: int, element: Element, tolerance: float) -> int:
    """Each term of a sum may be rounded, or fused, in another way than the interpreter's."""
    terms = math.prod(loop.trips for loop in ops_in(kernel, ForOp)) // outputs
    mantissa = (
        element.encoding.mantissa if element.encoding else _MANTISSA_BITS.get(element.name, 0)
    )
    return terms + math.ceil(tolerance * 2 ** (mantissa + 1))


def _accepted(results: Array, element: Element, ulps: int) -> tuple[Array, Array, Array]:
    """Masks, lowest values and ranges. Zero may have either sign, and NaN any sign and payload."""
    lowest = _bits(results).copy()
    ranges = np.zeros_like(lowest)
    masks = ~ranges
    if not element.is_float:
        return masks, lowest, ranges
    values, magnitude = results.astype(np.float64), (1 << element.bits - 1) - 1
    is_rounded = np.isfinite(values) & (values != 0)
    below = np.minimum(lowest[is_rounded] & magnitude, min(ulps, magnitude))
    lowest[is_rounded] -= below
    ranges[is_rounded] = below + min(ulps, magnitude)
    is_unsigned = np.isnan(values) | (values == 0)
    masks[is_unsigned] = magnitude
    lowest &= masks
    if element.limits[1] == math.inf:
        first_nan = int(_bits(convert(np.array([math.inf]), element))[0]) + 1
        lowest[np.isnan(values)], ranges[np.isnan(values)] = first_nan, magnitude - first_nan
    return masks, lowest, ranges
