"""Holds a simulated matrix product to what its instruction and its types should give."""

import dataclasses

import numpy as np

from ...dialects.ccuo.operators.linear import Matmul
from ...dialects.ccuo.tolerance import roundoff, worst_mismatch
from ...driver.checking.comparison import Comparison, least_cosine
from ...support.maths.shapes import ceil_div
from ...support.tensors import bfp16
from ...support.tensors.elements import Array, convert
from .design import GemmDesign

_ELEMENTS_AT_ONCE = 1 << 22  # Of C, which bounds the memory of the check.
_MOST_ROUNDINGS = 1 << 28  # Beyond this many, only some rows of a narrow float are checked.
_FLIPS = 4  # Roundings of one element that may fall the other way, for the order of a sum.


def checked(gemm: GemmDesign, a: Array, b: Array, c: Array) -> Comparison:
    """The arrays have a batch axis. Integers must be exact, and floats within their contract."""
    if gemm.problem.instruction.is_bfp16 and not gemm.tiling.is_gemv:
        a, b = (np.stack([bfp16.rounded(x, axis) for x in xs]) for xs, axis in ((a, 1), (b, 0)))
    rounds = gemm.problem.output.is_float and gemm.tiling.narrows
    depth = a.shape[2] if gemm.tiling.is_gemv else gemm.tiling.k
    stride = ceil_div(c.size * a.shape[2], depth * _MOST_ROUNDINGS) | 1 if rounds else 1
    rows, parts = max(_ELEMENTS_AT_ONCE // c.shape[2], 1), list[Comparison]()
    for x, y, z in zip(a[:, ::stride], b, c[:, ::stride], strict=True):
        for start in range(0, len(x), rows):
            own, actual = x[start : start + rows], z[start : start + rows]
            expected, bound = (
                _rounded_product(gemm, own, y, depth) if rounds else _product(gemm, own, y)
            )
            parts.append(_compared(actual, expected, bound))
    worst = max(parts, key=lambda part: (part.problem is not None, part.max_error))
    return dataclasses.replace(worst, cosine=min(part.cosine for part in parts))


def _product(gemm: GemmDesign, a: Array, b: Array) -> tuple[Array, Array]:
    (expected,) = Matmul().evaluate([a, b])
    return convert(expected, gemm.problem.output), Matmul().error_bound([a, b], expected)


def _rounded_product(gemm: GemmDesign, a: Array, b: Array, depth: int) -> tuple[Array, Array]:
    """C is rounded to its type after each tile of K."""
    element = gemm.problem.output
    accumulator, largest = (np.zeros((len(a), b.shape[1]), np.float32) for _ in range(2))
    for start in range(0, len(b), depth):
        x, y = (
            part.astype(np.float32)
            for part in (a[:, start : start + depth], b[start : start + depth])
        )
        accumulator = convert(accumulator + x @ y, element).astype(np.float32)
        largest = np.maximum(largest, np.abs(accumulator))
    noise = np.abs(accumulator).mean() * 2.0**-16  # Of the sums in f32, where they cancel.
    return convert(accumulator, element), 2 * _FLIPS * roundoff(element) * largest + noise


def _compared(actual: Array, expected: Array, bound: Array) -> Comparison:
    if np.array_equal(actual, expected):
        return Comparison(0, float(bound.max()), 1, None)
    mismatch = worst_mismatch(actual, expected, bound)
    error = np.abs(actual.astype(np.float64) - expected.astype(np.float64)).max()
    problem = f"it has {mismatch}" if mismatch else None
    return Comparison(float(error), float(bound.max()), least_cosine(actual, expected), problem)
