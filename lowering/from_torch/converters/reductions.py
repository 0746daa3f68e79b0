"""Reductions, scans and sorting."""

import math
from collections.abc import Sequence
from typing import TypeAlias

from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.operators.sorting import Topk
from ....support.errors import TegulaError
from ....support.sizes import require_at_most
from ....support.tensors.elements import BOOL
from ..call import Call, Tensors, along, converts, overloads

Dims: TypeAlias = int | Sequence[int] | None

_COMBINERS = {"sum": "add", "prod": "mul", "amax": "max", "amin": "min", "max": "max", "min": "min"}


def _axes(x: Tensor, dims: Dims) -> list[int]:
    """To name none is to name all."""
    listed = [dims] if isinstance(dims, int) else dims or range(x.spec.rank)
    return sorted(dim % x.spec.rank for dim in listed) if x.shape else []


@converts("sum.dim_IntList", "prod.dim_int", "amax", "amin")
def reduce(call: Call, x: Tensor, dims: Dims, *_: object) -> Tensor:
    combiner, axes = _COMBINERS[call.name], _axes(x, dims)
    for extent in (x.shape[axis] for axis in axes if combiner in ("max", "min")):
        require_at_most(1, extent, f"there is no {combiner} of an empty axis")
    return call.working(call.typed(x)).reduce(combiner, axes)


@converts("sum", "prod", "max", "min")
def reduce_whole(call: Call, x: Tensor, *_: object) -> Tensor:
    return reduce(call, x, None)


@converts("mean.dim")
def mean(call: Call, x: Tensor, dims: Dims, *_: object) -> Tensor:
    return call.working(x).op("reduce_mean", axes=_axes(x, dims))


@converts("mean")
def mean_of_whole(call: Call, x: Tensor, *_: object) -> Tensor:
    return mean(call, x, None)


@converts("any", "all", *overloads(["any", "all"], "dim", "dims"))
def quantifier(call: Call, x: Tensor, dims: Dims = None, *_: object) -> Tensor:
    return x.cast(BOOL).op(f"reduce_{call.name}", axes=[] if dims == [] else _axes(x, dims))


@converts("var.correction", "var_mean.correction")
def variance(call: Call, x: Tensor, dims: Dims, correction: float | None, *_: object) -> Tensors:
    axes, correction = _axes(x, dims), 1 if correction is None else correction
    if correction != int(correction):
        raise TegulaError(f"the correction must be a whole number, but is {correction}")
    spread = x.op("reduce_var", axes=axes, correction=int(correction))
    return [spread, x.op("reduce_mean", axes=axes)][: len(call.results)]


@converts("linalg_vector_norm")
def norm(call: Call, x: Tensor, order: float, dims: Dims, *_: object) -> Tensor:
    x, axes = call.working(x), _axes(x, dims)
    if order in (1, 2):
        return x.op("reduce_norm", axes=axes, p=int(order))
    if math.isinf(order):
        return abs(x).reduce("max" if order > 0 else "min", axes)
    if order == 0:
        return call.working(x.compare("ne", 0)).reduce("add", axes)
    return (abs(x) ** order).reduce("add", axes) ** (1 / order)


@converts("logsumexp")
def logsumexp(call: Call, x: Tensor, dims: Dims, *_: object) -> Tensor:
    return call.typed(x).op("logsumexp", axes=_axes(x, dims))


@converts("argmax", "argmin")
def position(call: Call, x: Tensor, dim: int | None, *_: object) -> Tensor:
    x, axis = along(x.reshape((x.spec.count,)), 0) if dim is None else along(x, dim)
    return x.op(call.name, axis=axis)


@converts("max.dim", "min.dim")
def extreme(call: Call, x: Tensor, dim: int, *_: object) -> Tensors:
    x, axis = along(x, dim)
    return reduce(call, x, axis), x.op(f"arg{call.name}", axis=axis)


@converts("cumsum", "cumprod", "logcumsumexp")
def scan(call: Call, x: Tensor, dim: int, *_: object) -> Tensor:
    x, axis = along(call.typed(x), dim)
    return x.op(call.name, axis=axis)


@converts("sort")
def sort(call: Call, x: Tensor, dim: int, descending: bool) -> Tensors:
    x, axis = along(x, dim)
    order = x.op("argsort", axis=axis, descending=descending)
    return x.op("gather_elements", order, axis=axis), order


@converts("sort.stable")
def stable_sort(call: Call, x: Tensor, stable: object, dim: int, descending: bool) -> Tensors:
    return sort(call, x, dim, descending)


@converts("topk")
def topk(call: Call, x: Tensor, k: int, dim: int, largest: bool, *_: object) -> Tensors:
    x, axis = along(x, dim)
    return call.graph.apply_all(Topk(axis, k, largest), [x])
