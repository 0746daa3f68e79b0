"""Converters for the operators that read, write and select by index."""

import math

from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.operators.creation import indices_along
from ....dialects.ccuo.operators.indexing import Gather, GatherElements, GatherNd
from ....dialects.ccuo.operators.rearranging import as_rows, sliced
from ....dialects.ccuo.operators.scattering import DynamicUpdateSlice, ScatterElements, ScatterNd
from ....dialects.ccuo.operators.selection import Compact, Unique
from ....dialects.ccuo.operators.sequences import ReverseSequence
from ....dialects.ccuo.operators.shape import Concat
from ....dialects.ccuo.size_arithmetic import least
from ....support.errors import TegulaError
from ....support.tensors.elements import BOOL, I64, U64
from ..node import Node, Outputs, converts

_COMBINERS = {"none": "set", "add": "add", "mul": "mul", "max": "max", "min": "min", "mean": "add"}


def table_rows(table: Tensor, indices: Tensor) -> Tensor:
    """Unlike in `Gather`, a negative index is out of range."""
    wide = indices.cast(I64)
    return table.op("gather", (wide < 0).where(wide - math.prod(table.shape[:1]), wide), axis=0)


@converts("Gather")
def gather(node: Node) -> Tensor:
    return node.graph.apply(Gather(node.axis(0)), node[0], node[1])


@converts("GatherElements")
def gather_elements(node: Node) -> Tensor:
    return node.graph.apply(GatherElements(node.axis(0)), node[0], node[1])


@converts("GatherND")
def gather_nd(node: Node) -> Tensor:
    return node.graph.apply(GatherNd(node.attribute("batch_dims", 0)), node[0], node[1])


@converts("Scatter", "ScatterElements", "ScatterND")
def scatter(node: Node) -> Tensor:
    x, indices, updates, graph = node[0], node[1], node[2], node.graph
    reduction = node.choice("reduction", _COMBINERS, "none")
    combiner, is_nd = _COMBINERS[reduction], node.proto.op_type == "ScatterND"
    contract = ScatterNd(combiner) if is_nd else ScatterElements(node.axis(0), combiner)
    if reduction != "mean":
        return graph.apply(contract, x, indices, updates)
    if x.element == BOOL:
        raise TegulaError("booleans have no mean")
    wide = x.widened().element if x.element.is_float else U64 if x.element == U64 else I64
    totals = graph.apply(contract, x.cast(wide), indices, updates.cast(wide))
    one = graph.scalar(1, I64)
    terms = graph.apply(contract, one.broadcast(x.shape), indices, one.broadcast(updates.shape))
    return totals.op("div" if wide.is_float else "floor_div", terms.cast(wide)).cast(x.element)


@converts("TensorScatter")
def tensor_scatter(node: Node) -> Tensor:
    mode = node.choice("mode", ("linear", "circular"), "linear")
    start = node.optional(2) or node.graph.scalar(0, I64)
    update = DynamicUpdateSlice(node.axis(-2), circular=mode == "circular")
    return node.graph.apply(update, node[0], node[1], start)


@converts("ReverseSequence")
def reverse_sequence(node: Node) -> Tensor:
    time, batch = node.attribute("time_axis", 0), node.attribute("batch_axis", 1)
    if {time, batch} != {0, 1}:
        raise TegulaError(f"time and batch must be the axes 0 and 1, but are {time} and {batch}")
    return node.graph.apply(ReverseSequence(time), node[0], node[1])


def _along_axis(node: Node) -> tuple[Tensor, int]:
    """Without an axis, the input is flattened."""
    x = node[0]
    return (
        (as_rows(x, x.spec.rank), 0) if node.attribute("axis", None) is None else (x, node.axis())
    )


def _positions_where(node: Node, mask: Tensor) -> Tensor:
    packed, count = node.graph.apply_all(Compact(), [indices_along(node.graph, mask.shape), mask])
    return node.trimmed(packed, count)


@converts("Compress")
def compress(node: Node) -> Tensor:
    (x, axis), condition = _along_axis(node), node[1]
    if condition.spec.rank != 1:
        raise TegulaError(f"the condition must be a vector, but is {condition.spec}")
    mask = sliced(condition, 0, 0, least(condition.shape[0], x.shape[axis]))
    return node.graph.apply(Gather(axis), x, _positions_where(node, mask))


@converts("NonZero")
def non_zero(node: Node) -> Tensor:
    x = node[0]
    positions = _positions_where(node, as_rows(x, x.spec.rank).cast(BOOL))
    row = positions.reshape((1, *positions.shape))
    rows = [row / math.prod(x.shape[n + 1 :]) % extent for n, extent in enumerate(x.shape)]
    return node.graph.apply(Concat(0), *rows) if rows else sliced(row, 0, 0, 0)


@converts("Unique")
def unique(node: Node) -> Outputs:
    x, axis = _along_axis(node)
    contract = Unique(axis, node.flag("sorted", True))
    values, firsts, inverse, counts, found = node.graph.apply_all(contract, [x])
    count = node.data.extent(found)
    firsts, counts = (sliced(each, 0, 0, count) for each in (firsts, counts))
    return [sliced(values, axis, 0, count), firsts, inverse, counts][: len(node.proto.output)]
