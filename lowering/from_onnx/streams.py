"""Gives each random node a stream of its own, in each call and each iteration of a loop.

The streams depend on the model's structure alone. So they are the same at any sizes, and whether or
not a loop is unrolled.
"""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import onnx

from ...dialects.ccuo.graph import Tensor
from ...dialects.ccuo.operators.random import RandomBits
from ...dialects.ccuo.operators.rearranging import sliced
from ...dialects.ccuo.operators.shape import Concat
from ...support.errors import TegulaError
from ...support.tensors.elements import I64, Array
from .protos import all_nodes, array_of, qualified

_ALWAYS_RANDOM = {
    "Bernoulli",
    "Multinomial",
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
}


def may_draw(model: onnx.ModelProto, weights: Collection[str]) -> bool:
    """`weights` names the initializers that no caller overrides."""
    bodies = model.graph.node, *(function.node for function in model.functions)
    nodes = [node for body in bodies for _, node in all_nodes(body)]
    if any(qualified(node) in _ALWAYS_RANDOM for node in nodes):
        return True
    modes = {name for x in nodes if qualified(x) == "Dropout" for name in x.input[2:] if name}
    constants = {x.name: x for x in model.graph.initializer if x.name in weights}
    for node in model.graph.node:
        if qualified(node) == "Constant" and [x.name for x in node.attribute] == ["value"]:
            constants.update(dict.fromkeys(node.output, node.attribute[0].t))
    return not all(name in constants and _is_false(constants[name]) for name in modes)


def _is_false(tensor: onnx.TensorProto) -> bool:
    try:
        return not array_of(tensor).any()
    except TegulaError:  # Whichever node reads it reports that.
        return False


@dataclass(frozen=True)
class DrawSite:
    """Where a node is: within which nodes, by their outputs' names, and in which iterations."""

    root: Tensor | None = None
    path: Sequence[str] = ()
    iterations: Sequence[Tensor] = ()

    def at(self, node: onnx.NodeProto) -> "DrawSite":
        return replace(self, path=(*self.path, *node.output))

    def during(self, iteration: Tensor | None) -> "DrawSite":
        return replace(self, iterations=(*self.iterations, iteration)) if iteration else self

    def stream(self, seed: float | None) -> Tensor:
        """With a seed of its own, a node takes only the offset from the graph's stream."""
        if (root := self.root) is None:
            raise TegulaError("it draws random numbers, but the graph has no stream")
        graph = root.graph
        if seed is None:
            stream = _child(root, graph.constant(_hashed(self.path)))
        else:
            stream = graph.apply(Concat(0), graph.constant(_hashed(seed)), sliced(root, 0, 1, 1))
        for number in (*self.iterations, graph.scalar(0, I64)):
            stream = _child(stream, number)
        return stream


def _child(stream: Tensor, offset: Tensor) -> Tensor:
    """Its seed is the first draw of `stream`."""
    seed = stream.apply(RandomBits((1,))).cast(I64)
    return stream.graph.apply(Concat(0), seed, offset.reshape((1,)))


def _hashed(value: object) -> Array:
    return np.frombuffer(hashlib.sha256(ascii(value).encode()).digest(), "<i8", count=1)
