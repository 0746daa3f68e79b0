"""Quantisation, and operators on quantised tensors."""

from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.operators.linear import matmul
from ....support.elements import I16, I32
from ..node import Node, converts


@converts("MatMulInteger")
def integer_product(node: Node) -> Tensor:
    a, b = node[0], node[1]
    if node.optional(2) is not None or node.optional(3) is not None:
        a, b = a.cast(I16), b.cast(I16)
    if (zero := node.optional(2)) is not None:  # A vector has one for each of A's rows.
        a -= (zero.reshape((*zero.shape, 1)) if zero.spec.rank == 1 < a.spec.rank else zero).cast(
            I16
        )
    if (zero := node.optional(3)) is not None:
        b -= zero.cast(I16)
    return matmul(a, b, I32)
