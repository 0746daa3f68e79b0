"""Reductions and matrix products. Each is computed where it is written, into a buffer."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...dialects.ccuo.tolerance import working_type
from ...dialects.tile import dsl
from ...dialects.tile.dsl import Index, Scalar
from ...support.errors import TegulaError
from ...support.ir.labels import label_of
from ...support.maths.affine import Affine
from ...support.sizes import larger, require_at_most, upper_bound
from ...support.tensors.elements import BOOL, F64, I64, Element, Shape, TensorSpec
from .arrays import Array, Computed, Evaluation
from .elementwise import (
    apply_ufunc,
    as_array,
    astype,
    broadcast_index,
    common_element,
    element_for,
    where,
)
from .indexing import normalized_axes, reshape
from .sizes import broadcast_shape, require_same
from .storing import copy, filled, intermediate
from .trace_state import axis_names

_COMBINERS = {"sum": "add", "prod": "mul", "max": "max", "min": "min", "any": "max", "all": "min"}
_MOST_TERMS_IN_F32 = (
    1 << 16
)  # A sum in order loses its small terms where NumPy's, by pairs, does not.


def _reduced(
    stem: str,
    combiner: str,
    spec: TensorSpec,
    extents: Shape,
    term: Callable[[Index, Index], Scalar],
    kept: tuple[bool, ...] | None = None,
) -> Array:
    """Combine `term` over `extents` for each element. Axes that are not `kept` get no loop."""
    result, kept = intermediate(stem, spec), kept or (True,) * spec.rank
    name, element = label_of(result.buffer.value), working_type(spec.element)
    is_sum = combiner == "add" and (stem != "matmul" or not spec.rank)
    if is_sum and element.is_float and upper_bound(math.prod(extents)) > _MOST_TERMS_IN_F32:
        element = F64
    names = axis_names(sum(kept) + len(extents), f"{name}.")
    outer_extents = [extent for extent, has_loop in zip(spec.shape, kept, strict=True) if has_loop]
    for outer in dsl.grid(names[: sum(kept)], outer_extents):
        accumulator = dsl.Accumulator(f"{name}.total", combiner, element)
        for inner in dsl.grid(names[sum(kept) :], extents):
            accumulator.update(term(outer, inner).to(element))
        index = iter(outer)
        result.put(
            tuple(next(index) if has_loop else Affine() for has_loop in kept), accumulator.value
        )
    result.is_number = not spec.rank
    return filled(result)


def _default_type(kind: str, x: Array) -> Any:
    if kind in ("any", "all"):
        return BOOL
    if kind in ("sum", "prod") and not x.element.is_float:
        return np.zeros(0, x.dtype).sum().dtype
    return x.element


def reduce(
    kind: str, x: Array, axis: Any = None, dtype: Any = None, keepdims: bool = False
) -> Array:
    axes = sorted(normalized_axes(axis, x.ndim))
    for n in axes if kind in ("max", "min") else ():
        require_at_most(1, x.shape[n], f"no elements have a {kind}")
    x = astype(x, _default_type(kind, x) if dtype is None else dtype)

    def term(outer: Index, inner: Index) -> Scalar:
        parts = iter(outer), iter(inner)
        return x.at(tuple(next(parts[n in axes]) for n in range(x.ndim)))

    shape = [
        1 if n in axes else extent for n, extent in enumerate(x.shape) if keepdims or n not in axes
    ]
    kept = tuple(n not in axes for n in range(x.ndim)) if keepdims else None
    extents = tuple(x.shape[n] for n in axes)
    return _reduced(
        kind, _COMBINERS[kind], TensorSpec(tuple(shape), x.element), extents, term, kept
    )


def mean(x: Array, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> Array:
    element = element_for(dtype or (x.element if x.element.is_float else F64))
    terms = math.prod(x.shape[n] for n in normalized_axes(axis, x.ndim))
    return astype(reduce("sum", x, axis, working_type(element), keepdims) / terms, element)


def var(x: Array, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Array:
    terms = math.prod(x.shape[n] for n in normalized_axes(axis, x.ndim))
    squares = (x - mean(x, axis, keepdims=True)) ** 2
    return reduce("sum", squares, axis, keepdims=keepdims) / larger(terms - ddof, 0)


def std(x: Array, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Array:
    return apply_ufunc(np.sqrt, [var(x, axis, ddof=ddof, keepdims=keepdims)])


def position_of(kind: str, x: Array, axis: int | None = None) -> Array:
    """Of the first `max` or `min`, or NaN."""
    x = reshape(x, -1) if axis is None else x
    (axis,) = normalized_axes(axis or 0, x.ndim)

    def position(index: Index) -> Evaluation:
        yield from ()
        return Scalar.of_index(index[axis])

    positions = Computed(x.shape, I64, position, [])
    is_best = (x == reduce(kind, x, axis, keepdims=True)) | (x != x)
    return reduce("min", where(is_best, positions, x.shape[axis]), axis)


def matmul(a: Any, b: Any) -> Array:
    element: Element = common_element(a, b)
    operands = [astype(x, element) for x in (as_array(a), as_array(b))]
    a, b = (x if x.is_cheap else copy(x) for x in operands)  # Each element is read many times.
    message = f"cannot multiply matrices of {a.shape} and {b.shape} {element}"
    if not (a.shape and b.shape) or element == BOOL:
        raise TegulaError(message)
    require_same(a.shape[-1:], b.shape[-2:][:1], message)
    batch, rows = broadcast_shape([a.shape[:-2], b.shape[:-2]]), a.shape[-2:-1]
    columns = b.shape[-1:] if b.ndim > 1 else ()

    def term(outer: Index, inner: Index) -> Scalar:
        leading, own = outer[: len(batch)], outer[len(batch) :]
        x = a.at((*broadcast_index(a.shape[:-2], leading), *own[: len(rows)], *inner))
        y = b.at((*broadcast_index(b.shape[:-2], leading), *inner, *own[len(rows) :]))
        return x.to(working_type(element)) * y.to(working_type(element))

    spec = TensorSpec((*batch, *rows, *columns), element)
    return _reduced("matmul", "add", spec, a.shape[-1:], term)
