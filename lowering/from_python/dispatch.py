"""Which of NumPy's functions and methods a kernel's arrays have."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ...support.errors import TegulaError, suggestion
from . import indexing, reductions, storing
from .arrays import Array, View
from .elementwise import apply_ufunc, as_array, astype, element_for, where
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


def _like(fill: Any) -> Callable[..., Array]:
    def make(x: Array, dtype: Any = None) -> Array:
        element = element_for(dtype or x.element)
        return storing.copy(indexing.broadcast_to(astype(fill, element), x.shape))

    return make


_SHARED: dict[str, Callable[..., Array]] = {
    **{
        kind: partial(reductions.reduce, kind)
        for kind in ("sum", "prod", "max", "min", "any", "all")
    },
    "mean": reductions.mean,
    "var": reductions.var,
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
    "ones_like": _like(1),
    "pad": indexing.pad,
    "where": where,
    "zeros_like": _like(0),
}


def _called(
    what: str, function: Callable[..., Array], inputs: Sequence[Any], options: Mapping[str, Any]
) -> Array:
    try:
        inspect.signature(function).bind(*inputs, **options)
    except TypeError as error:
        raise TegulaError(f"{what} in a kernel: {error}") from None
    return function(*inputs, **options)


def call_method(name: str, x: Array, inputs: Sequence[Any], options: Mapping[str, Any]) -> Array:
    if name in ("reshape", "transpose") and len(inputs) > 1:
        inputs = [inputs]
    return _called(f".{name}", METHODS[name], [x, *inputs], options)


def _unsupported(name: str) -> TegulaError:
    return TegulaError(f"a kernel has no np.{name}{suggestion(name, [*UFUNCS, *FUNCTIONS])}")


def call_function(name: str, inputs: Sequence[Any], options: Mapping[str, Any]) -> Array:
    if name not in FUNCTIONS:
        raise _unsupported(name)
    return _called(f"np.{name}", FUNCTIONS[name], inputs, options)


def call_ufunc(
    ufunc: np.ufunc, method: str, inputs: Sequence[Any], options: Mapping[str, Any]
) -> Array:
    if method != "__call__" or ufunc.__name__ not in (*UFUNCS, "matmul"):
        raise _unsupported(ufunc.__name__ + f".{method}" * (method != "__call__"))
    if others := [name for name in options if name != "out"]:
        raise TegulaError(f"np.{ufunc.__name__} has no option '{others[0]}' in a kernel")
    result = reductions.matmul(*inputs) if ufunc is np.matmul else apply_ufunc(ufunc, inputs)
    (target,) = options.get("out", [None])
    if target is None or (target is inputs[0] and not isinstance(target, View)):
        return result  # `x += y` on an expression gives x a new one.
    storing.assign(target, result)
    return target
