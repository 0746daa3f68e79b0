"""How each operator follows axes that grow. One that has no rule is refused such an input."""

import dataclasses
from collections.abc import Callable, Container
from dataclasses import dataclass
from typing import cast

import numpy as np

from ....dialects.ccuo.folding import constant_source
from ....dialects.ccuo.graph import Tensor
from ....support.errors import TegulaError
from ....support.tensors.elements import Array
from ..node import CONVERTERS, REQUIRED, Converter, Node, Outputs
from ..protos import qualified
from .bounded import Bounded, bounded, extents_of
from .extents import Extents, described, simplified
from .lengths import Lengths

ANY = range(2**31)


@dataclass(frozen=True)
class DynamicRule:
    convert: Converter
    growing: Container[int]
    """The positions of the inputs that may grow."""


RULES: dict[str, DynamicRule] = {}


def follows(*op_types: str, growing: Container[int] = (0,)) -> Callable[[Converter], Converter]:
    def register(converter: Converter) -> Converter:
        RULES.update(dict.fromkeys(op_types, DynamicRule(converter, growing)))
        return converter

    return register


def converted_by(*converters: Converter) -> list[str]:
    return [op_type for op_type, converter in CONVERTERS.items() if converter in converters]


def converter_for(node: Node) -> Converter:
    """An operator that a function defines needs no rule: that function's nodes have theirs."""
    if (op_type := qualified(node.proto)) not in CONVERTERS:
        return Node.expanded
    rule, graph = RULES.get(op_type), cast(Lengths, node.graph)
    for position, x in enumerate(node.inputs):
        if isinstance(x, Bounded) and not (rule and position in rule.growing):
            subject = f"its input {node.proto.input[position]!r} of {described(x.extents)}"
            raise TegulaError(f"it needs static shapes, but {subject} grows with the state")
    is_needed = any(isinstance(x, Bounded) or graph.varies(x) for x in node.inputs if x)
    return rule.convert if rule and is_needed else Node.converted


def on_buffers(node: Node, *inputs: Tensor) -> Outputs:
    """What the operator's own converter gives, with these in place of the first inputs."""
    return dataclasses.replace(node, inputs=[*inputs, *node.inputs[len(inputs) :]]).converted()


def with_extents(outputs: Outputs, extents: Extents) -> Outputs:
    return [x and bounded(x, extents) for x in outputs]


def shaped_like(x: Tensor, outputs: Outputs) -> Outputs:
    return with_extents(outputs, extents_of(x))


def is_known(x: Tensor) -> bool:
    """Once the length is."""
    return cast(Lengths, x.graph).varies(x) or constant_source(x.value) is not None


def table_of(node: Node, position: int) -> Array:
    """`Node.known` at each length."""
    graph, x = cast(Lengths, node.graph), node[position]
    if graph.varies(x):
        return graph.table(x.value)
    return np.broadcast_to(node.known(position), (len(graph.lengths), *x.shape))


def integers_of(node: Node, name: str, position: int, default: object = REQUIRED) -> Extents:
    """`Node.integers`, each of which may depend on the length."""
    if node.optional(position) is None:
        return tuple(node.attribute(name, default))
    table = table_of(node, position)
    return tuple(map(simplified, table.reshape(len(table), table[0].size).T))
