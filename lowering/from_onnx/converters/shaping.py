"""Converters for the operators that make, measure and rearrange tensors.

Shapes are static, so `Shape` is a constant, and the graph folds the arithmetic that follows it.
"""

import math
from collections.abc import Sequence

import numpy as np

from ....dialects.ccuo.folding import known_scalar
from ....dialects.ccuo.graph import Tensor, common_shape
from ....dialects.ccuo.operators.indexing import Gather
from ....dialects.ccuo.operators.rearranging import Split
from ....dialects.ccuo.operators.shape import Concat, Pad, Slice
from ....support.elements import BOOL, I64
from ....support.errors import TegulaError
from ..node import Node, converts, normalized_axis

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
    raise TegulaError(f"it needs one of the attributes {', '.join(_LITERALS)}")


@converts("ConstantOfShape")
def constant_of_shape(node: Node) -> Tensor:
    value = node.attribute("value", np.zeros(1, np.float32))
    return node.graph.constant(value).reshape(()).broadcast(tuple(node.integers("shape", 0)))


@converts("Range")
def range_of(node: Node) -> Tensor:
    start, limit, step = (node.known(position).item() for position in range(3))
    if step == 0:
        raise TegulaError("the step is 0")
    count: int = max(math.ceil((limit - start) / step), 0)
    return node.graph.constant((start + np.arange(count) * step).astype(node[0].element.dtype))


@converts("Identity")
def identity(node: Node) -> Tensor:
    return node[0]


@converts("Shape")
def shape_of(node: Node) -> Tensor:
    extents = node[0].shape[node.attribute("start", 0) : node.attribute("end", None)]
    return node.graph.constant(np.array(extents, np.int64))


@converts("Size")
def size_of(node: Node) -> Tensor:
    return node.graph.scalar(node[0].spec.count, I64)


@converts("Reshape")
def reshape(node: Node) -> Tensor:
    x, shape = node[0], node.integers("shape", 1)
    if not node.attribute("allowzero", 0):
        shape = [x.shape[n] if e == 0 and n < x.spec.rank else e for n, e in enumerate(shape)]
    return x.reshape(shape)


@converts("Flatten")
def flatten(node: Node) -> Tensor:
    x = node[0]
    axis = x.spec.rank if node.attribute("axis", 1) == x.spec.rank else node.axis(1)
    return x.reshape((math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


@converts("Unsqueeze")
def unsqueeze(node: Node) -> Tensor:
    shape, axes = list(node[0].shape), node.integers("axes", 1)
    positions = {normalized_axis(axis, len(shape) + len(axes)) for axis in axes}
    if len(positions) < len(axes):
        raise TegulaError(f"the axes {list(axes)} name one twice")
    for axis in sorted(positions):
        shape.insert(axis, 1)
    return node[0].reshape(shape)


@converts("Squeeze")
def squeeze(node: Node) -> Tensor:
    x = node[0]
    ones = [axis for axis, extent in enumerate(x.shape) if extent == 1]
    axes = {normalized_axis(axis, x.spec.rank) for axis in node.integers("axes", 1, ones)}
    return x.reshape(extent for axis, extent in enumerate(x.shape) if axis not in axes)


@converts("Transpose")
def transpose(node: Node) -> Tensor:
    return node[0].transpose(node.attribute("perm", reversed(range(node[0].spec.rank))))


@converts("Expand")
def expand(node: Node) -> Tensor:
    return node[0].broadcast(common_shape([node[0].shape, tuple(node.integers("shape", 1))]))


@converts("Concat")
def concat(node: Node) -> Tensor:
    return node.graph.apply(Concat(node.axis()), *node.all_inputs)


@converts("Gather")
def gather(node: Node) -> Tensor:
    return node.graph.apply(Gather(node.axis(0)), node[0], node[1])


@converts("Slice")
def slice_of(node: Node) -> Tensor:
    x, starts, ends = node[0], node.integers("starts", 1), node.integers("ends", 2)
    axes = node.integers("axes", 3, range(len(starts)))
    steps = node.integers("steps", 4, [1] * len(starts))
    if not len(starts) == len(ends) == len(axes) == len(steps) or 0 in steps:
        raise TegulaError("it needs one start, one end and one step other than 0 for each axis")
    taken = [range(extent) for extent in x.shape]
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        whole = taken[normalized_axis(axis, x.spec.rank)]
        # Python and ONNX clamp alike, except that ONNX never starts before the first element.
        taken[axis] = whole[max(start, -len(whole)) : end : step]
    firsts = tuple(part.start if part else 0 for part in taken)
    strides = tuple(part.step if len(part) > 1 else 1 for part in taken)
    return x.apply(Slice(tuple(map(len, taken)), firsts, strides))


@converts("Split")
def split(node: Node) -> tuple[Tensor, ...]:
    axis, parts = node.axis(0), len(node.proto.output)
    extent = node[0].shape[axis]
    size = math.ceil(extent / max(parts, 1))
    even = [max(min(size, extent - part * size), 0) for part in range(parts)]
    return node.graph.apply_all(Split(axis, tuple(node.integers("split", 1, even))), [node[0]])


def _per_axis(x: Tensor, axes: Sequence[int], values: Sequence[int]) -> tuple[int, ...]:
    """The values at their axes, and 0 at the others."""
    placed = dict(zip((normalized_axis(axis, x.spec.rank) for axis in axes), values, strict=True))
    if len(placed) < len(axes):
        raise TegulaError(f"the axes {list(axes)} name one twice")
    return tuple(placed.get(axis, 0) for axis in range(x.spec.rank))


@converts("Pad")
def pad(node: Node) -> Tensor:
    x, pads, mode = node[0], node.integers("pads", 1), node.text("mode", "constant")
    axes = node.integers("axes", 3, range(x.spec.rank))
    if len(pads) != 2 * len(axes):
        raise TegulaError(
            f"it needs {2 * len(axes)} pads for {len(axes)} axes, but has {len(pads)}"
        )
    before, after = _per_axis(x, axes, pads[: len(axes)]), _per_axis(x, axes, pads[len(axes) :])
    if (value := node.optional(2)) is None or mode != "constant" or not value.spec.count:
        return x.apply(Pad(before, after, mode, node.attribute("value", 0.0)))
    number = known_scalar((value := value.reshape(())).value)
    if number is not None and (x.element.is_float or float(number) == number):
        return x.apply(Pad(before, after, mode, float(number)))
    is_inside = node.graph.scalar(True, BOOL).broadcast(x.shape).apply(Pad(before, after))
    return is_inside.op("select", x.apply(Pad(before, after)), value)
