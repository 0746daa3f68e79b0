"""Arithmetic, activations, comparisons and logic, with PyTorch's promotion of types."""

import math

import torch

from ....dialects.ccuo.graph import Tensor
from ....support.elements import BOOL, U8, Element
from ..call import Call, Value, converts, overloads
from ..tensors import dtype_of, element_of

_SAME_NAME = (
    *("abs", "neg", "sign", "reciprocal", "sqrt", "rsqrt", "erf"),
    *("exp", "exp2", "expm1", "log", "log2", "log1p"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh"),
    *("asinh", "acosh", "atanh", "relu", "sigmoid", "silu", "mish"),
)
_BINARY = {"mul": "mul", "div": "div", "fmod": "rem", "remainder": "mod"}
_BITWISE = {
    "bitwise_and": "bit_and",
    "bitwise_or": "bit_or",
    "bitwise_xor": "bit_xor",
    "__lshift__": "shift_left",
    "__rshift__": "shift_right",
}
_LOGICAL = {"logical_and": "bit_and", "logical_or": "bit_or", "logical_xor": "bit_xor"}
_SHIFTS = {"bitwise_left_shift": "shift_left", "bitwise_right_shift": "shift_right"}


@converts(*_SAME_NAME, "maximum", "minimum", "atan2")
def same_name(call: Call, x: Tensor, *others: Tensor) -> Tensor:
    return call.working(x).op(call.name, *map(call.working, others))


@converts("floor", "ceil", "trunc", "round")
def rounding(call: Call, x: Tensor) -> Tensor:
    return x.op(call.name) if x.element.is_float else x


@converts("log10")
def log10(call: Call, x: Tensor) -> Tensor:
    return call.working(x).op("log") / math.log(10)


@converts(*overloads(list(_BINARY), "Tensor", "Scalar"), "remainder.Scalar_Tensor")
def binary(call: Call, a: Value, b: Value) -> Tensor:
    return call.working(a).op(_BINARY[call.name], call.working(b))


@converts(*overloads(["add", "sub"], "Tensor", "Scalar"))
def scaled_sum(call: Call, a: Value, b: Value, alpha: float) -> Tensor:
    term = call.working(b) if alpha == 1 else call.working(b) * call.working(alpha)
    return call.working(a).op(call.name, term)


@converts("div.Tensor_mode", "div.Scalar_mode", "floor_divide")
def rounded_division(call: Call, a: Value, b: Value, mode: str | None = "floor") -> Tensor:
    quotient = call.working(a).op("floor_div" if mode == "floor" else "div", call.working(b))
    return quotient.op("trunc") if mode == "trunc" and call.element.is_float else quotient


@converts("pow.Tensor_Scalar", "pow.Tensor_Tensor", "pow.Scalar")
def power(call: Call, base: Value, exponent: Value) -> Tensor:
    x = call.working(base)
    if not x.element.is_float:
        return x.op("int_pow", call.working(exponent))
    if exponent in (0.5, -0.5):  # PyTorch takes these as roots, which differ at -0 and -infinity.
        return x.op("sqrt" if exponent == 0.5 else "rsqrt")
    return x ** call.working(exponent)


@converts("clamp", "clamp.Tensor", "hardtanh")
def clamp(call: Call, x: Tensor, low: Value | None, high: Value | None) -> Tensor:
    x = call.typed(x)
    if low is not None and high is not None:
        return x.op("clamp", call.typed(low), call.typed(high))
    x = x if low is None else x.op("maximum", call.typed(low))
    return x if high is None else x.op("minimum", call.typed(high))


@converts("gelu")
def gelu(call: Call, x: Tensor, approximate: str) -> Tensor:
    return x.op("gelu_tanh" if approximate == "tanh" else "gelu")


@converts("leaky_relu")
def leaky_relu(call: Call, x: Tensor, slope: float) -> Tensor:
    return x.op("leaky_relu", alpha=float(slope))


@converts("_prelu_kernel")
def prelu(call: Call, x: Tensor, slope: Tensor) -> Tensor:
    return x.op("prelu", slope)


@converts("elu")
def elu(call: Call, x: Tensor, alpha: float, scale: float, input_scale: float) -> Tensor:
    x = x.widened()
    y = (x if input_scale == 1 else (x > 0).where(x, x * input_scale)).op("elu", alpha=float(alpha))
    return y if scale == 1 else y * scale


@converts("hardsigmoid")
def hard_sigmoid(call: Call, x: Tensor) -> Tensor:
    return x.op("hard_sigmoid", alpha=1 / 6, beta=0.5)


@converts("hardswish")
def hard_swish(call: Call, x: Tensor) -> Tensor:
    return x.op("hard_swish")


@converts("softplus")
def softplus(call: Call, x: Tensor, beta: float, threshold: float) -> Tensor:
    scaled = x.widened() * beta
    return (scaled > threshold).where(x.widened(), scaled.op("softplus") / beta)


def _promoted(a: Tensor, b: Value) -> Element:
    def example(x: Tensor) -> torch.Tensor:
        return torch.empty(x.shape, dtype=dtype_of(x.element), device="meta")

    return element_of(torch.result_type(example(a), example(b) if isinstance(b, Tensor) else b))


@converts(*overloads(["eq", "ne", "lt", "le", "gt", "ge"], "Tensor", "Scalar"))
def compare(call: Call, a: Tensor, b: Value) -> Tensor:
    common = _promoted(a, b)
    common = U8 if common == BOOL else common
    return a.cast(common).compare(call.name, call.typed(b, common))


@converts("isnan", "isinf")
def classify(call: Call, x: Tensor) -> Tensor:
    return x.op(call.name) if x.element.is_float else call.filled(False, x.shape)


@converts(*overloads(list(_BITWISE), "Tensor", "Scalar"), *_LOGICAL)
@converts(*overloads(list(_SHIFTS), "Tensor", "Tensor_Scalar"))
def bitwise(call: Call, a: Value, b: Value) -> Tensor:
    return call.typed(a).op((_BITWISE | _LOGICAL | _SHIFTS)[call.name], call.typed(b))


@converts("bitwise_not", "logical_not")
def inverted(call: Call, x: Tensor) -> Tensor:
    return ~call.typed(x)


@converts("where.self")
def where(call: Call, condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return condition.cast(BOOL).where(call.typed(a), call.typed(b))
