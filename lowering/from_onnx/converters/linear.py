"""Linear algebra."""

from ....dialects.ccuo.graph import Tensor, matmul
from ....dialects.ccuo.operators.creation import indices_along
from ....dialects.ccuo.operators.determinant import Det
from ....dialects.ccuo.operators.einsum import Einsum
from ....dialects.ccuo.operators.indexing import resolved_lengths
from ....dialects.ccuo.operators.products import Gemm
from ....dialects.ccuo.operators.rearranging import as_rows
from ....support.errors import TegulaError
from ....support.maths.shapes import require_shape
from ....support.tensors.elements import F64, I64
from ..node import Node, converts


@converts("MatMul")
def matrix_product(node: Node) -> Tensor:
    return matmul(node[0], node[1])


@converts("Gemm")
def gemm(node: Node) -> Tensor:
    a, b, c = node[0], node[1], node.optional(2)
    alpha, beta = node.attribute("alpha", 1.0), node.attribute("beta", 1.0)
    beta = beta if c else 0.0
    transposes_a, transposes_b = node.flag("transA"), node.flag("transB")
    if a.element.is_float and a.spec.rank == b.spec.rank == 2:
        shape = a.shape[1 if transposes_a else 0], b.shape[0 if transposes_b else 1]
        c = (c or node.graph.scalar(0, a.element)).broadcast(shape)
        return node.graph.apply(Gemm(alpha, beta, transposes_a, transposes_b), a, b, c)

    # Integers, whose factors are floats all the same, and the other ranks that exporters write.
    def scaled(x: Tensor, factor: float) -> Tensor:
        return x if factor == 1 else (x if x.element.is_float else x.cast(F64)) * factor

    def transposed(x: Tensor) -> Tensor:
        axes = list(range(x.spec.rank))
        return x.transpose(axes[:-2] + axes[-2:][::-1])

    a, b = transposed(a) if transposes_a else a, transposed(b) if transposes_b else b
    product = scaled(matmul(a, b), alpha)
    if c is None or beta == 0:
        return product.cast(a.element)
    addend = scaled(c, beta).broadcast(product.shape)
    element = product.element if product.element == addend.element else F64
    return (product.cast(element) + addend.cast(element)).cast(a.element)


@converts("GroupedMatMul")
def grouped_matmul(node: Node) -> Tensor:
    """The rows are sorted by their group, multiplied, and put back."""
    x, weights, groups, bias = node[0], node[1], node[2], node.optional(3)
    ranks = x.spec.rank, weights.spec.rank, groups.spec.rank
    has = f"{x.spec}, {weights.spec} and {groups.spec}"
    refusal = f"it needs [M, K], weights of three axes and [M, S], but has {has}"
    if ranks != (2, 3, 2):
        raise TegulaError(refusal)
    require_shape(groups.shape[:1], x.shape[:1], refusal)
    weights = weights.transpose((0, 2, 1)) if node.flag("transB") else weights
    (count, _, columns), zero = weights.shape, node.graph.scalar(0, I64)
    ids = resolved_lengths(as_rows(groups, 2), count - 1)
    ones, order = (zero + 1).broadcast(ids.shape), ids.op("argsort", axis=0)
    sizes = zero.broadcast((count,)).op("scatter", ids, ones, axis=0, combiner="add")
    products = x.op("gather", order / groups.shape[1], axis=0).op("grouped_matmul", weights, sizes)
    places = ones.op("scatter", order, indices_along(node.graph, ids.shape), axis=0)
    y = products.op("gather", places, axis=0)
    return (y + bias.op("gather", ids, axis=0) if bias else y).reshape((*groups.shape, columns))


@converts("Einsum")
def einsum(node: Node) -> Tensor:
    return node.graph.apply(Einsum(node.text("equation")), *node.all_inputs)


@converts("Det")
def det(node: Node) -> Tensor:
    return node[0].apply(Det())
