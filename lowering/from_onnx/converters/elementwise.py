"""Arithmetic, comparison and functions of one element."""

import functools

from ....dialects.ccuo.contract import Contract
from ....dialects.ccuo.folding import known_scalar
from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.operators import arithmetic
from ....dialects.ccuo.operators.activations import Gelu, Relu
from ....support.elements import F64
from ....support.errors import TegulaError
from ..node import Node, converts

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


@converts("Gelu")
def gelu(node: Node) -> Tensor:
    if node.attribute("approximate", b"none") != b"none":
        raise TegulaError("only the exact form is supported, not the approximation with tanh")
    return node[0].apply(Gelu())
