"""Arithmetic, comparison, logic and activations."""

import dataclasses
import functools
import math

from ....dialects.ccuo.folding import known_scalar
from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.operators.activations import Geglu
from ....dialects.ccuo.ops import contract_named
from ....support.maths.shapes import common_shape
from ....support.tensors.elements import F32, F64, I64
from ..node import Node, converts

_SAME_NAME = (
    *("Add", "Sub", "Mul", "Div", "Neg", "Abs", "Sign", "Reciprocal", "Floor", "Ceil", "Round"),
    *("Sqrt", "Exp", "Expm1", "Log", "Log1p", "Erf", "Sin", "Cos", "Tan", "Asin", "Acos", "Atan"),
    *("Sinh", "Cosh", "Tanh", "Asinh", "Acosh", "Atanh"),
    *("Relu", "PRelu", "Elu", "Selu", "Celu", "Sigmoid", "Softplus", "Softsign", "Mish", "SwiGLU"),
)
_LOGIC = ("And", "Or", "Xor", "Not")
# Their attributes, and the defaults of those, are the same as in ONNX.
_OPERATORS = {
    **{op_type: op_type.lower() for op_type in _SAME_NAME},
    **{kind + op: f"bit_{op.lower()}" for kind in ("", "Bitwise") for op in _LOGIC},
    "Where": "select",
    "LeakyRelu": "leaky_relu",
    "ThresholdedRelu": "thresholded_relu",
    "HardSigmoid": "hard_sigmoid",
    "HardSwish": "hard_swish",
    "Swish": "silu",
}
_RELATIONS = {
    "Equal": "eq",
    "Less": "lt",
    "LessOrEqual": "le",
    "Greater": "gt",
    "GreaterOrEqual": "ge",
}
_VARIADIC = {"Max": "maximum", "Min": "minimum", "Sum": "add"}
_MULTIPLIED_OUT = (3, 4)  # Within pow's tolerance. Squares are left to the pass `simplify`.


@converts(*_OPERATORS)
def elementwise(node: Node) -> Tensor:
    contract = contract_named(_OPERATORS[node.proto.op_type])
    defaults = ((field.name, field.default) for field in dataclasses.fields(contract))
    attributes = {name: node.attribute(name, default) for name, default in defaults}
    return node.graph.broadcasting(contract(**attributes), *node.all_inputs)


@converts(*_RELATIONS)
def compare(node: Node) -> Tensor:
    return node[0].compare(_RELATIONS[node.proto.op_type], node[1])


@converts(*_VARIADIC)
def variadic(node: Node) -> Tensor:
    name = _VARIADIC[node.proto.op_type]
    return functools.reduce(lambda a, b: a.op(name, b), node.all_inputs)


@converts("Mean")
def mean(node: Node) -> Tensor:
    total = functools.reduce(Tensor.__add__, map(Tensor.widened, node.all_inputs))
    return (total / len(node.inputs)).cast(node[0].element)


@converts("Mod")
def modulo(node: Node) -> Tensor:
    return node[0].op("rem" if node.flag("fmod") else "mod", node[1])


@converts("Pow")
def power(node: Node) -> Tensor:
    base, exponent = node[0], node[1]
    number = known_scalar(exponent.value)
    if base.element.is_float and number in _MULTIPLIED_OUT:
        product = functools.reduce(Tensor.__mul__, [base.widened()] * int(number or 0))
        return product.cast(base.element).broadcast(common_shape([base.shape, exponent.shape]))
    if base.element.is_integer and exponent.element.is_integer:
        element = base.element if base.element == exponent.element else I64
        return base.cast(element).op("int_pow", exponent.cast(element)).cast(base.element)
    is_exact = exponent.element == base.element or number in range(-256, 257)
    element = base.element if base.element.is_float and is_exact else F64
    return (base.cast(element) ** exponent.cast(element)).cast(base.element)


@converts("BitShift")
def bit_shift(node: Node) -> Tensor:
    direction = node.choice("direction", ("LEFT", "RIGHT"))
    return node[0].op(f"shift_{direction.lower()}", node[1])


@converts("Clip")
def clip(node: Node) -> Tensor:
    """A bound that is not given leaves even infinity as it is."""
    x = node[0]
    if node.opset < 11:
        low, high = node.attribute("min", None), node.attribute("max", None)
    else:
        low, high = node.optional(1), node.optional(2)
    if low is not None and high is not None:
        return x.op("clamp", low, high)
    x = x if low is None else x.op("maximum", low)
    return x if high is None else x.op("minimum", high)


def _computable(x: Tensor) -> Tensor:
    """The 8-bit floats are only stored."""
    return x.cast(F32) if x.element.bits < 16 else x


@converts("IsNaN")
def is_nan(node: Node) -> Tensor:
    return _computable(node[0]).op("isnan")


@converts("IsInf")
def is_inf(node: Node) -> Tensor:
    x = _computable(node[0])
    negative, positive = (node.attribute(f"detect_{side}", 1) for side in ("negative", "positive"))
    if negative and positive:
        return x.op("isinf")
    return x.compare("eq", math.inf if positive else -math.inf if negative else math.nan)


def _uses_tanh(node: Node) -> bool:
    return node.choice("approximate", ("none", "tanh"), "none") == "tanh"


@converts("Gelu")
def gelu(node: Node) -> Tensor:
    return node[0].op("gelu_tanh" if _uses_tanh(node) else "gelu")


@converts("GeGLU")
def geglu(node: Node) -> Tensor:
    return node.graph.apply(Geglu(_uses_tanh(node)), node[0], node[1])


@converts("Shrink")
def shrink(node: Node) -> Tensor:
    x = node[0] if node[0].element.is_float else node[0].cast(F64)
    threshold, bias = node.attribute("lambd", 0.5), node.attribute("bias", 0.0)
    return x.op("shrink", threshold=threshold, bias=bias).cast(node[0].element)
