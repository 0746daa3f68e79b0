"""Softmax and normalisation."""

import math

from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.operators import arithmetic
from ....dialects.ccuo.operators.norms import Layernorm, Softmax
from ....dialects.ccuo.operators.reductions import ReduceMean, keeping_axes
from ..node import Node, converts
from ..protos import element_of_code


@converts("Softmax")
def softmax(node: Node) -> Tensor:
    x, axis = node[0], node.axis(-1 if node.opset >= 13 else 1)
    if node.opset >= 13:
        return x.apply(Softmax(axis))
    # Before opset 13 it runs over all axes from `axis` on.
    rows = x.reshape((*x.shape[:axis], math.prod(x.shape[axis:])))
    return rows.apply(Softmax(axis)).reshape(x.shape)


@converts("LayerNormalization")
def layer_normalization(node: Node) -> tuple[Tensor, ...]:
    x, axis, epsilon = node[0], node.axis(-1), node.attribute("epsilon", 1e-5)
    bias = node.optional(2) or node.graph.scalar(0, x.element)
    affine = (part.broadcast(x.shape[axis:]) for part in (node[1], bias))
    y = node.graph.apply(Layernorm(axis, epsilon), x, *affine)
    if len(node.proto.output) == 1:
        return (y,)
    average = ReduceMean(tuple(range(axis, x.spec.rank)))
    wide = x.cast(element_of_code(node.attribute("stash_type", 1)))
    mean = keeping_axes(average, wide)
    variance = keeping_axes(average, (wide - mean) ** 2)
    return y, mean, 1 / (variance + epsilon).apply(arithmetic.Sqrt())
