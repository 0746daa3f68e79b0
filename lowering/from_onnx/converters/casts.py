"""Conversions between element types."""

from ....dialects.ccuo.graph import Tensor
from ..node import Node, converts
from ..protos import element_of_code


@converts("Cast")
def cast(node: Node) -> Tensor:
    return node[0].cast(element_of_code(node.attribute("to")))
