"""Reductions."""

from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.operators.reductions import Reduce, ReduceMean, keeping_axes
from ....support.elements import BOOL, F64, U8
from ..node import Node, converts, normalized_axis

_COMBINERS = {"ReduceSum": "add", "ReduceProd": "mul", "ReduceMax": "max", "ReduceMin": "min"}


@converts("ReduceMean", *_COMBINERS)
def reduce(node: Node) -> Tensor:
    x, rank = node[0], node[0].spec.rank
    named = node.integers("axes", 1, [])
    if not named and node.attribute("noop_with_empty_axes", 0):
        return x
    axes = tuple(sorted({normalized_axis(axis, rank) for axis in named or range(rank)}))
    combiner = _COMBINERS.get(node.proto.op_type)
    reduction = Reduce(combiner, axes) if combiner else ReduceMean(axes)
    wide = x.cast(U8) if x.element == BOOL else x
    wide = wide if combiner or x.element.is_float else x.cast(F64)
    keeps = node.attribute("keepdims", 1)
    return (keeping_axes(reduction, wide) if keeps else wide.apply(reduction)).cast(x.element)
