"""Rules for the operators that compute. What combines elements along an axis masks its tail."""

import math

from ....dialects.ccuo.graph import Tensor
from ....support.errors import TegulaError
from ....support.tensors.elements import F64
from ..converters import casts, elementwise, norms, reductions
from ..node import Node, Outputs
from .bounded import bounded, expanded, extents_of, growing_axes, masked, require_static, scalar
from .extents import Extents, common_extents, mismatch, product, same
from .rules import ANY, converted_by, follows, on_buffers, shaped_like, with_extents

_BROADCASTING = converted_by(
    *(elementwise.elementwise, elementwise.compare, elementwise.variadic, elementwise.mean),
    *(elementwise.modulo, elementwise.power, elementwise.bit_shift, elementwise.clip),
)
_UNARY = converted_by(
    *(elementwise.is_nan, elementwise.is_inf, elementwise.gelu, elementwise.shrink),
    *(elementwise.dropout, casts.cast),
)


@follows(*_BROADCASTING, growing=ANY)
def broadcasting(node: Node) -> Outputs:
    extents = common_extents([extents_of(x) for x in node.inputs if x])
    return with_extents(on_buffers(node), extents)


@follows(*_UNARY, "Identity", "Trilu")
@follows("CastLike", growing=ANY)
def keeping_shape(node: Node) -> Outputs:
    return shaped_like(node[0], on_buffers(node))


@follows("LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization")
def normalization(node: Node) -> Outputs:
    x, axis = node[0], node.axis(-1)
    require_static(x, range(axis, x.spec.rank), "normalise along")
    common_extents([extents_of(each) for each in node.inputs if each])
    return [y and bounded(y, extents_of(x)[:axis] + y.shape[axis:]) for y in on_buffers(node)]


@follows(*converted_by(norms.softmax))
def softmax(node: Node) -> Outputs:
    x, axis = node[0], node.axis(-1 if node.opset >= 13 else 1)
    axes = [axis] if node.opset >= 13 else range(axis, x.spec.rank)
    return shaped_like(x, on_buffers(node, masked(x, axes, -math.inf)))


@follows("CumSum", "CumProd")
def cumulative(node: Node) -> Outputs:
    x, neutral = node[0], node.proto.op_type == "CumProd"
    return shaped_like(x, on_buffers(node, masked(x, ANY, neutral)))


def _neutral(op_type: str, x: Tensor) -> float:
    low, high = x.element.limits
    extremes = {"Max": low, "ArgMax": low, "LogSumExp": low, "Min": high, "ArgMin": high}
    return (extremes | {"Prod": 1}).get(op_type.removeprefix("Reduce"), 0)


def _remaining(node: Node, axes: tuple[int, ...]) -> Extents:
    keeps, extents = node.attribute("keepdims", 1), enumerate(extents_of(node[0]))
    return tuple(1 if axis in axes else n for axis, n in extents if keeps or axis not in axes)


@follows(*converted_by(reductions.reduce))
def reduce(node: Node) -> Outputs:
    x, axes, op_type = node[0], reductions.reduced_axes(node), node.proto.op_type
    extents, terms = _remaining(node, axes), masked(x, axes, _neutral(op_type, x))
    if op_type != "ReduceMean" or not set(growing_axes(x)).intersection(axes):
        return with_extents(on_buffers(node, terms), extents)
    wide = terms.widened() if x.element.is_float else terms.cast(F64)
    total = wide.reduce("add", axes, keepdims=node.flag("keepdims", True))
    count = scalar(x, product(extents_of(x)[axis] for axis in axes))
    return [bounded((total / count.cast(total.element)).cast(x.element), extents)]


@follows("ArgMax", "ArgMin")
def position_of_extreme(node: Node) -> Outputs:
    x, axes = node[0], (node.axis(0),)
    if node.flag("select_last_index"):
        require_static(x, axes, "select the last index along")
    terms = masked(x, axes, _neutral(node.proto.op_type, x))
    return with_extents(on_buffers(node, terms), _remaining(node, axes))


@follows("MatMul", growing=ANY)
def matrix_product(node: Node) -> Outputs:
    a, b = node[0], node[1]
    left, right, inner = extents_of(a), extents_of(b), max(b.spec.rank - 2, 0)
    if not (left and right):
        raise TegulaError(f"it needs at least vectors, but has {a.spec} and {b.spec}")
    if not same(left[-1], right[inner]):
        raise mismatch("multiply", left, right)
    batch = common_extents([left[:-2], right[:-2]])
    extents = *batch, *left[-2:-1], *right[inner + 1 :]
    if not same(product(right[:-2]), 1):  # Repeated first, so that the mask stays by the product.
        b, inner = expanded(b, batch + right[-2:]), len(batch)
    # Both are masked, since 0 times what lies in the other's tail might be NaN.
    factors = masked(a, [a.spec.rank - 1], 0), masked(b, [inner], 0)
    return with_extents(on_buffers(node, *factors), extents)
