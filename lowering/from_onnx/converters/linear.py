"""Linear algebra."""

from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.operators.linear import matmul
from ....support.elements import F64
from ..node import Node, converts


@converts("MatMul")
def matrix_product(node: Node) -> Tensor:
    return matmul(node[0], node[1])


@converts("Gemm")
def gemm(node: Node) -> Tensor:
    def scaled(x: Tensor, name: str) -> Tensor:
        factor = node.attribute(name, 1.0)
        return x if factor == 1 else (x if x.element.is_float else x.cast(F64)) * factor

    def oriented(x: Tensor, name: str) -> Tensor:
        axes = list(range(x.spec.rank))
        return x.transpose(axes[:-2] + axes[-2:][::-1]) if node.attribute(name, 0) else x

    a, b = oriented(node[0], "transA"), oriented(node[1], "transB")
    product, c = scaled(matmul(a, b), "alpha"), node.optional(2)
    if c is None or node.attribute("beta", 1.0) == 0:
        return product.cast(a.element)
    addend = scaled(c, "beta").broadcast(product.shape)
    element = product.element if product.element == addend.element else F64
    return (product.cast(element) + addend.cast(element)).cast(a.element)
