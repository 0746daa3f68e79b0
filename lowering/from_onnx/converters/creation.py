"""Converters for the operators that make a tensor from little or nothing."""

import math

import numpy as np

from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.operators.creation import Arange, Eye, OneHot
from ....dialects.ccuo.operators.rearranging import Split
from ....support.errors import TegulaError
from ....support.maths.shapes import normalized_axis
from ....support.tensors.elements import BF16, BOOL, F16, I64
from ..node import Node, converts
from ..protos import dense_array_of, element_of_code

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
    return node.graph.constant(value).reshape(()).broadcast(tuple(node.integers("shape", 0)))


@converts("Range")
def range_of(node: Node) -> Tensor:
    start, limit, step = (node.number(position) for position in range(3))
    if node[0].element not in (F16, BF16):
        node.ignore("stash_type")  # It is for those types, which are counted in f32.
    if step == 0:
        raise TegulaError("the step is 0")
    count = (limit - start) / step if node[0].element.is_float else -((start - limit) // step)
    if not count < 2**62:
        raise TegulaError(
            f"there is no end to the range from {start} to {limit} in steps of {step}"
        )
    ends = (node.graph.constant(node.known(position).reshape(())) for position in (0, 2))
    return node.graph.apply(Arange(math.ceil(max(count, 0))), *ends)


@converts("EyeLike")
def eye_like(node: Node) -> Tensor:
    code = node.attribute("dtype", None)
    element = node[0].element if code is None else element_of_code(code)
    return node.graph.apply(Eye(node[0].shape, element, node.attribute("k", 0)))


@converts("OneHot")
def one_hot(node: Node) -> Tensor:
    indices, depth = node[0].cast(I64), int(node.number(1))
    if node.opset < 11:  # Negative indices do not count from the end yet.
        indices = (indices < 0).where(depth, indices)
    axis = normalized_axis(node.attribute("axis", -1), indices.spec.rank + 1)
    off, on = (x.reshape(()) for x in node.graph.apply_all(Split(0, (1, 1)), [node[2]]))
    return indices.apply(OneHot(axis, depth, BOOL)).where(on, off)
