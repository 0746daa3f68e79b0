"""Reductions, scans and sorting."""

from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.operators.sorting import Topk
from ....support.maths.shapes import normalized_axis
from ....support.tensors.elements import BOOL, F64
from ..node import Node, Outputs, converts

_COMBINERS = {"ReduceSum": "add", "ReduceProd": "mul", "ReduceMax": "max", "ReduceMin": "min"}


def _real(x: Tensor) -> Tensor:
    return x if x.element.is_float else x.cast(F64)


def _reduced(op_type: str, x: Tensor, axes: tuple[int, ...]) -> Tensor:
    match op_type:
        case "ReduceMax" | "ReduceMin" if x.element == BOOL:
            return x.op("reduce_any" if op_type == "ReduceMax" else "reduce_all", axes=axes)
        case "ReduceMean":
            return _real(x).op("reduce_mean", axes=axes)
        case "ReduceL1" if x.element.is_integer:
            return abs(x).reduce("add", axes)
        case "ReduceL1" | "ReduceL2":
            return _real(x).op("reduce_norm", axes=axes, p=int(op_type[-1]))
        case "ReduceSumSquare":
            return x.widened().op("square").reduce("add", axes)
        case "ReduceLogSum":
            return _real(x).widened().reduce("add", axes).op("log")
        case "ReduceLogSumExp":
            return _real(x).op("logsumexp", axes=axes)
        case _:
            return x.reduce(_COMBINERS[op_type], axes)


def _shaped(node: Node, result: Tensor, axes: tuple[int, ...]) -> Tensor:
    return result.reshape(node[0].shape_keeping(axes)) if node.flag("keepdims", True) else result


def reduced_axes(node: Node) -> tuple[int, ...]:
    rank = node[0].spec.rank
    everything = range(0 if node.flag("noop_with_empty_axes") else rank)
    named = node.integers("axes", 1, []) or everything
    return tuple(sorted({normalized_axis(axis, rank) for axis in named}))


@converts(*_COMBINERS, "ReduceMean", "ReduceL1", "ReduceL2")
@converts("ReduceSumSquare", "ReduceLogSum", "ReduceLogSumExp")
def reduce(node: Node) -> Tensor:
    """Over no axes, what comes before and after the sum still applies."""
    x, axes = node[0], reduced_axes(node)
    is_idle = not axes and node.proto.op_type in (*_COMBINERS, "ReduceMean")
    y = x if is_idle else _reduced(node.proto.op_type, x, axes)
    return _shaped(node, y, axes).cast(x.element)


@converts("ArgMax", "ArgMin")
def position_of_extreme(node: Node) -> Tensor:
    axis, last = node.axis(0), node.flag("select_last_index")
    return _shaped(node, node[0].op(node.proto.op_type.lower(), axis=axis, last=last), (axis,))


@converts("CumSum", "CumProd")
def cumulative(node: Node) -> Tensor:
    axis = normalized_axis(int(node.number(1)), node[0].spec.rank)
    form = {name: node.flag(name) for name in ("exclusive", "reverse")}
    return node[0].op(node.proto.op_type.lower(), axis=axis, **form)


@converts("LogCumSumExp")
def log_cumulative_sum(node: Node) -> Tensor:
    return node[0].op("logcumsumexp", axis=node.axis(0))


@converts("TopK")
def top_k(node: Node) -> Outputs:
    k = node.attribute("k") if node.opset < 10 else node.size(1)
    node.ignore("sorted")  # Otherwise any order will do.
    contract = Topk(node.axis(-1), k, node.flag("largest", True))
    return node.graph.apply_all(contract, [node[0]])
