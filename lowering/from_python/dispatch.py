"""Which of NumPy's functions and methods a kernel's arrays have."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ...support.errors import TegulaError
from . import indexing, reductions, storing
from .arrays import Array, BufferView, Computed
from .elementwise import apply_ufunc, as_array, astype, where
from .indexing import read, write
from .ufuncs import UFUNCS

__all__ = ["METHODS", "call_function", "call_method", "call_ufunc", "read", "write"]


def _clip(x: Any, low: Any, high: Any) -> Array:
    for ufunc, limit in ((np.maximum, low), (np.minimum, high)):
        x = x if limit is None else apply_ufunc(ufunc, [x, limit])
    return x


def _dot(a: Any, b: Any) -> Array:
    if {(a := as_array(a)).ndim, (b := as_array(b)).ndim} - {1, 2}:
        raise TegulaError("np.dot takes vectors and matrices in a kernel; use @ or *")
    return reductions.matmul(a, b)


def _full_like(x: Array, fill_value: Any, dtype: Any = None) -> Array:
    return storing.copy(indexing.broadcast_to(astype(fill_value, dtype or x.element), x.shape))


def _zeros_like(x: Array, dtype: Any = None) -> Array:
    return _full_like(x, 0, dtype)


def _ones_like(x: Array, dtype: Any = None) -> Array:
    return _full_like(x, 1, dtype)


def _outer(a: Any, b: Any) -> Array:
    return indexing.ravel(as_array(a))[:, None] * indexing.ravel(as_array(b))


def _round(x: Array) -> Array:
    return apply_ufunc(np.rint, [x]) if x.element.is_float else astype(x, x.element)


_SHARED: dict[str, Callable[..., Array]] = {
    **{
        kind: partial(reductions.reduce, kind)
        for kind in ("sum", "prod", "max", "min", "any", "all")
    },
    "mean": reductions.mean,
    "var": reductions.var,
    "std": reductions.std,
    "argmax": partial(reductions.position_of, "max"),
    "argmin": partial(reductions.position_of, "min"),
    "ravel": indexing.ravel,
    "round": _round,
    "squeeze": indexing.squeeze,
    "astype": astype,
    "clip": _clip,
    "copy": storing.copy,
    "dot": _dot,
    "reshape": indexing.reshape,
    "swapaxes": indexing.swapaxes,
    "take": indexing.take,
    "transpose": indexing.transpose,
}
METHODS = _SHARED | {"T": indexing.transpose}
FUNCTIONS = _SHARED | {
    "broadcast_to": indexing.broadcast_to,
    "ones_like": _ones_like,
    "concatenate": indexing.concatenate,
    "expand_dims": indexing.expand_dims,
    "flip": indexing.flip,
    "full_like": _full_like,
    "outer": _outer,
    "stack": indexing.stack,
    "pad": indexing.pad,
    "where": where,
    "zeros_like": _zeros_like,
}


def _called(
    what: str, function: Callable[..., Array], inputs: Sequence[Any], options: Mapping[str, Any]
) -> Array:
    try:
        inspect.signature(function).bind(*inputs, **options)
    except TypeError as error:
        raise TegulaError(f"{what} in a kernel: {error}") from None
    for x in (x for x in inputs if isinstance(x, Array)):
        x.require_usable()
    return function(*inputs, **options)


def call_method(name: str, x: Array, inputs: Sequence[Any], options: Mapping[str, Any]) -> Array:
    if name in ("reshape", "transpose") and len(inputs) > 1:
        inputs = [inputs]
    return _called(f".{name}", METHODS[name], [x, *inputs], options)


def _unsupported(name: str) -> TegulaError:
    return TegulaError(f"a kernel has no np.{name}")


def call_function(name: str, inputs: Sequence[Any], options: Mapping[str, Any]) -> Array:
    if name not in FUNCTIONS:
        raise _unsupported(name)
    return _called(f"np.{name}", FUNCTIONS[name], inputs, options)


def call_ufunc(
    ufunc: np.ufunc, method: str, inputs: Sequence[Any], options: Mapping[str, Any]
) -> Array:
    if method != "__call__":
        raise _unsupported(f"{ufunc.__name__}.{method}")
    if ufunc not in UFUNCS and ufunc is not np.matmul:
        raise _unsupported(ufunc.__name__)
    if others := [name for name in options if name != "out"]:
        raise TegulaError(f"np.{ufunc.__name__} has no option '{others[0]}' in a kernel")
    result = reductions.matmul(*inputs) if ufunc is np.matmul else apply_ufunc(ufunc, inputs)
    (target,) = options.get("out", [None])
    if target is None:
        return result
    if target is inputs[0] and isinstance(target, Computed):  # The name gets a new expression.
        target.owner.is_outdated = True
        return astype(result, target.element)
    if target is inputs[0] and (not isinstance(target, BufferView) or target.is_weak):
        return result
    storing.assign(target, result)
    return (
        storing.replaced(target) if isinstance(target, BufferView) and target.is_number else target
    )
