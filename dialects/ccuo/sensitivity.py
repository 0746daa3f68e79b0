"""How far a graph's outputs may move when each of its operators errs as its contract allows.

Worst-case bounds grow useless within a few layers. So the graph is run a few times with each result
disturbed, up or down at random, by its contract's bound, and the outputs' spread is measured. This
follows cancellation and amplification wherever they really are.
"""

import math
from collections.abc import Sequence

import numpy as np
from xdsl.ir import Block

from ...support.elements import Array, Element, TensorSpec, convert
from .contract import Arrays, Contract
from .evaluate import evaluate
from .tolerance import ROUNDED

_QUANTIZERS = ("quantize", "dynamic_quantize")
_TRIALS = 3
_MARGIN = 8  # Times the spread that the trials show.


def _disturbed(contract: Contract, operands: Arrays, rng: np.random.Generator) -> list[Array]:
    specs = [TensorSpec.of(operand) for operand in operands]
    results = contract.evaluate(operands)
    if contract.name in _QUANTIZERS and Element.of(results[0].dtype).is_integer:
        codes = results[0]  # The least error before it can tip any of them.
        moved = codes.astype(np.float64) + rng.choice([-1, 1], codes.shape)
        results[0] = convert(np.asarray(moved), Element.of(codes.dtype))
    for position, result in enumerate(results):
        element = Element.of(result.dtype)
        if not element.is_float or not result.size:
            continue
        # A bound for n terms has all their errors lean one way; in practice they grow as sqrt(n).
        terms = max(contract.operations(specs) / result.size, 1)
        bound = contract.error_bound(operands, result) / math.sqrt(terms)
        narrows = any(spec.element.is_float and spec.element.bits > element.bits for spec in specs)
        if narrows or bound.any():  # Then the least error before it can tip the rounding.
            step = np.maximum(bound, ROUNDED.bound(result)) * rng.choice([-1, 1], result.shape)
            moved = convert(np.asarray(result.astype(np.float64) + step * (result != 0)), element)
            results[position] = np.where(np.isfinite(moved), moved, result)
    return results


def output_bounds(block: Block, inputs: Sequence[Array], expected: Sequence[Array]) -> list[Array]:
    """For each output, how far each element may be from `expected`. Infinite if anything goes."""
    rng = np.random.default_rng(0)
    with np.errstate(all="ignore"):
        trials = [
            evaluate(block, inputs, lambda c, x: _disturbed(c, x, rng)) for _ in range(_TRIALS)
        ]
        return [_bound(want, [trial[n] for trial in trials]) for n, want in enumerate(expected)]


def _bound(expected: Array, trials: Sequence[Array]) -> Array:
    want, got = expected.astype(np.float64), np.array(trials, np.float64)
    same = (got == want) | (np.isnan(got) & np.isnan(want))
    spread: Array = np.where(
        same, 0, np.nan_to_num(np.abs(got - want), nan=np.inf, posinf=np.inf)
    ).max(0)
    moved = np.isfinite(spread) & (spread > 0)
    if Element.of(expected.dtype).is_float and moved.any():
        # A few trials leave some elements nearly still by chance, so none counts as below typical.
        size = np.nan_to_num(np.abs(want), posinf=0)
        typical = np.median(spread[moved]), np.median((spread / (size + spread))[moved])
        spread = np.maximum(spread, np.maximum(typical[0], typical[1] * size))
    return _MARGIN * spread
