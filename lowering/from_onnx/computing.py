"""Converters for the operators that compute."""

import functools
import math

from ...dialects.ccuo.contract import Contract
from ...dialects.ccuo.folding import known_scalar
from ...dialects.ccuo.graph import Tensor
from ...dialects.ccuo.operators import arithmetic
from ...dialects.ccuo.operators.activations import Gelu, Relu
from ...dialects.ccuo.operators.linear import matmul
from ...dialects.ccuo.operators.norms import Layernorm, Softmax
from ...dialects.ccuo.operators.reductions import Reduce, ReduceMean, keeping_axes
from ...support.elements import BOOL, F64, I16, I32, U8
from ...support.errors import TegulaError
from .node import Node, converts, element_of_code, normalized_axis

_ELEMENTWISE: dict[str, Contract] = {
    "Add": arithmetic.Add(),
    "Sub": arithmetic.Sub(),
    "Mul": arithmetic.Mul(),
    "Div": arithmetic.Div(),
    "Sqrt": arithmetic.Sqrt(),
    "Exp": arithmetic.Exp(),
    "Log": arithmetic.Log(),
    "Tanh": arithmetic.Tanh(),
    "Sin": arithmetic.Sin(),
    "Cos": arithmetic.Cos(),
    "Erf": arithmetic.Erf(),
    "Where": arithmetic.Select(),
    "Equal": arithmetic.Compare("eq"),
    "Less": arithmetic.Compare("lt"),
    "LessOrEqual": arithmetic.Compare("le"),
    "Greater": arithmetic.Compare("gt"),
    "GreaterOrEqual": arithmetic.Compare("ge"),
    "Relu": Relu(),
}
_VARIADIC: dict[str, Contract] = {"Max": arithmetic.Maximum(), "Sum": arithmetic.Add()}
_COMBINERS = {"ReduceSum": "add", "ReduceProd": "mul", "ReduceMax": "max", "ReduceMin": "min"}


@converts(*_ELEMENTWISE)
def elementwise(node: Node) -> Tensor:
    return node.graph.broadcasting(_ELEMENTWISE[node.proto.op_type], *node.all_inputs)


@converts(*_VARIADIC)
def variadic(node: Node) -> Tensor:
    contract = _VARIADIC[node.proto.op_type]
    return functools.reduce(lambda a, b: a.combine(contract, b), node.all_inputs)


@converts("Pow")
def power(node: Node) -> Tensor:
    base, exponent = node[0], node[1]
    number = known_scalar(exponent.value)
    is_exact = exponent.element == base.element or number in range(-256, 257)
    element = base.element if base.element.is_float and is_exact else F64
    return base.cast(element).combine(arithmetic.Pow(), exponent.cast(element)).cast(base.element)


@converts("Cast")
def cast(node: Node) -> Tensor:
    return node[0].cast(element_of_code(node.attribute("to")))


@converts("Gelu")
def gelu(node: Node) -> Tensor:
    if node.attribute("approximate", b"none") != b"none":
        raise TegulaError("only the exact form is supported, not the approximation with tanh")
    return node[0].apply(Gelu())


@converts("MatMul")
def matrix_product(node: Node) -> Tensor:
    return matmul(node[0], node[1])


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


@converts("ReduceMean", *_COMBINERS)
def reduce(node: Node) -> Tensor:
    x, rank = node[0], node[0].spec.rank
    named = node.integers("axes", 1, [])
    if not named and node.attribute("noop_with_empty_axes", 0):
        return x
    axes = tuple(sorted({normalized_axis(axis, rank) for axis in named or range(rank)}))
    combiner = _COMBINERS.get(node.proto.op_type)
    reduction = Reduce(combiner, axes) if combiner else ReduceMean(axes)
    wide = x.cast(U8) if x.element == BOOL else x
    wide = wide if combiner or x.element.is_float else x.cast(F64)
    keeps = node.attribute("keepdims", 1)
    return (keeping_axes(reduction, wide) if keeps else wide.apply(reduction)).cast(x.element)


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
