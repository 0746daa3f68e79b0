"""Converters for the operators that make a tensor from little or nothing."""

import math

import numpy as np

from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.operators.creation import Arange, Eye, OneHot
from ....dialects.ccuo.operators.rearranging import Split
from ....dialects.ccuo.size_arithmetic import greatest
from ....support.errors import TegulaError
from ....support.maths.shapes import ceil_div, normalized_axis
from ....support.sizes import Size
from ....support.tensors.elements import BF16, BOOL, F16, I64
from ..node import Node, converts
from ..protos import dense_array_of, element_of_code
from .computed_shapes import range_length

_LITERALS = {
    "value": None,
    "value_float": np.float32,
    "value_floats": np.float32,
    "value_int": np.int64,
    "value_ints": np.int64,
}


@converts("Constant")
def constant(node: Node) -> Tensor:
    for name, dtype in _LITERALS.items():
        if (value := node.attribute(name, None)) is not None:
            return node.graph.constant(np.asarray(value, dtype))
    if (sparse := node.attribute("sparse_value", None)) is not None:
        return node.graph.constant(dense_array_of(sparse))
    raise TegulaError(f"it needs one of the attributes {', '.join(_LITERALS)} and sparse_value")


@converts("ConstantOfShape")
def constant_of_shape(node: Node) -> Tensor:
    value = node.attribute("value", np.zeros(1, np.float32))
    return node.graph.constant(value).reshape(()).broadcast(tuple(node.sizes("shape", 0)))


@converts("Range")
def range_of(node: Node) -> Tensor:
    if (element := node[0].element) not in (F16, BF16):
        node.ignore("stash_type")  # It is for those types, which are counted in f32.
    if any(map(node.is_computed, range(3))):
        first, end, stride = (node.scalar(position) for position in range(3))
        return node.graph.apply(Arange(range_length(node, first, end, stride)), first, stride)
    start, limit, step = node.size_or_number(0), node.size_or_number(1), node.number(2)
    if step == 0:
        raise TegulaError("the step is 0")
    count = _range_length(start, limit, step)
    return node.graph.apply(Arange(count), *(node.graph.scalar(x, element) for x in (start, step)))


def _range_length(start: float, limit: float, step: float) -> int:
    span = limit - (0 if start == 0 else start)  # A float beside a size would pin it.
    if isinstance(span, int | Size) and step % 1 == 0:
        count = greatest(ceil_div(span, int(step)), 0)
    else:
        count = max(span / step, 0)
    if not (isinstance(count, Size) or count < 2**62):
        raise TegulaError(
            f"there is no end to the range from {start} to {limit} in steps of {step}"
        )
    return math.ceil(count)


@converts("EyeLike")
def eye_like(node: Node) -> Tensor:
    code = node.attribute("dtype", None)
    element = node[0].element if code is None else element_of_code(code)
    return node.graph.apply(Eye(node[0].shape, element, node.attribute("k", 0)))


@converts("OneHot")
def one_hot(node: Node) -> Tensor:
    indices, depth = node[0].cast(I64), node.size(1)
    if node.opset < 11:  # Negative indices do not count from the end yet.
        indices = (indices < 0).where(depth, indices)
    axis = normalized_axis(node.attribute("axis", -1), indices.spec.rank + 1)
    off, on = (x.reshape(()) for x in node.graph.apply_all(Split(0, (1, 1)), [node[2]]))
    return indices.apply(OneHot(axis, depth, BOOL)).where(on, off)
