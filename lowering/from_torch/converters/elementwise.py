"""Arithmetic, activations, comparisons and logic, with PyTorch's promotion of types."""

import math

import torch

from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.operators.casts import finite_limits
from ....support.errors import TegulaError
from ....support.sizes import Size
from ....support.tensors.elements import BOOL, F16, U8, Element
from ..call import Call, TensorOrNumber, checked, converts, overloads
from ..tensors import dtype_of, element_of

_SAME_NAME = (
    *("abs", "neg", "reciprocal", "sqrt", "rsqrt", "erf"),
    *("exp", "exp2", "expm1", "log", "log2", "log1p"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh"),
    *("asinh", "acosh", "atanh", "relu", "sigmoid", "silu", "mish"),
)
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
    return call.promoted(x).op(call.name, *map(call.promoted, others))


@converts("sign")
def sign(call: Call, x: Tensor) -> Tensor:
    y = call.working(x).op("sign")
    return y.op("isnan").where(0, y) if x.element.is_float else y


@converts("floor", "ceil", "trunc", "round")
def rounding(call: Call, x: Tensor) -> Tensor:
    return x.op(call.name) if x.element.is_float else x


@converts("log10")
def log10(call: Call, x: Tensor) -> Tensor:
    return call.working(x).op("log") / math.log(10)


def _factor(call: Call, b: TensorOrNumber) -> Tensor:
    """Products and quotients alone take a second operand of one element without rounding it."""
    is_single = not isinstance(b, Tensor) or b.spec.count == 1
    return call.working(b) if is_single and call.element.is_float else call.promoted(b)


def _divisor(call: Call, b: Tensor) -> Tensor:
    if b.element.is_float or not call.results[0].count:
        return b
    return checked(b, b.compare("ne", 0), "integer division by zero")


@converts(*overloads(["mul", "div"], "Tensor", "Scalar"))
def product(call: Call, a: TensorOrNumber, b: TensorOrNumber) -> Tensor:
    return call.promoted(a).op(call.name, _factor(call, b))


@converts(*overloads(["fmod", "remainder"], "Tensor", "Scalar"), "remainder.Scalar_Tensor")
def remainder(call: Call, a: TensorOrNumber, b: TensorOrNumber) -> Tensor:
    name = "rem" if call.name == "fmod" else "mod"
    return call.promoted(a).op(name, _divisor(call, call.promoted(b)))


@converts(*overloads(["add", "sub"], "Tensor", "Scalar"))
def scaled_sum(call: Call, a: TensorOrNumber, b: TensorOrNumber, alpha: float) -> Tensor:
    term = call.promoted(b) if alpha == 1 else call.promoted(b) * call.promoted(alpha)
    return call.promoted(a).op(call.name, term)


@converts("prims::fma")
def multiply_add(call: Call, a: TensorOrNumber, b: TensorOrNumber, c: TensorOrNumber) -> Tensor:
    """What Dynamo makes of `addcmul_` with a value."""
    return call.working(a) * call.working(b) + call.working(c)


@converts("div.Tensor_mode", "div.Scalar_mode", "floor_divide", "floor_divide.Scalar")
def rounded_division(
    call: Call, a: TensorOrNumber, b: TensorOrNumber, mode: str | None = "floor"
) -> Tensor:
    divisor = _divisor(call, _factor(call, b))
    quotient = call.promoted(a).op("floor_div" if mode == "floor" else "div", divisor)
    if mode != "trunc" or not call.element.is_float:
        return quotient
    is_rounded = isinstance(b, Tensor) and b.spec.count != 1
    return (call.typed(quotient) if is_rounded else quotient).op("trunc")


@converts("pow.Tensor_Scalar", "pow.Tensor_Tensor", "pow.Scalar")
def power(call: Call, base: TensorOrNumber, exponent: TensorOrNumber) -> Tensor:
    x = call.promoted(base)
    if not x.element.is_float:
        if not isinstance(exponent, Tensor) and exponent < 0:
            raise TegulaError("integers cannot be raised to a negative power")
        return x.op("int_pow", call.promoted(exponent))
    # Except in f16, PyTorch takes these as roots, which differ at -0 and -infinity.
    if exponent in (0.5, -0.5) and call.element != F16:
        return x.op("sqrt" if exponent == 0.5 else "rsqrt")
    return x ** call.promoted(exponent)


@converts("clamp", "clamp.Tensor", "hardtanh")
def clamp(call: Call, x: Tensor, low: TensorOrNumber | None, high: TensorOrNumber | None) -> Tensor:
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


@converts("softshrink")
def soft_shrink(call: Call, x: Tensor, limit: float) -> Tensor:
    if not 0 <= limit <= finite_limits(x.element)[1]:
        raise TegulaError(f"lambda must be a number of {x.element} from 0 on, but is {limit}")
    x = x.widened()
    return (x > limit).where(x - limit, (x < -limit).where(x + limit, x * 0))


def _promoted(a: Tensor, b: TensorOrNumber) -> Element:
    def example(x: Tensor) -> torch.Tensor:
        return torch.empty((1,) * x.spec.rank, dtype=dtype_of(x.element), device="meta")

    other = example(b) if isinstance(b, Tensor) else 0 if isinstance(b, Size) else b
    return element_of(torch.result_type(example(a), other))


@converts(*overloads(["eq", "ne", "lt", "le", "gt", "ge"], "Tensor", "Scalar"))
def compare(call: Call, a: Tensor, b: TensorOrNumber) -> Tensor:
    common = _promoted(a, b)
    common = U8 if common == BOOL else common
    return call.typed(a, common).compare(call.name, call.typed(b, common))


@converts("isnan", "isinf")
def classify(call: Call, x: Tensor) -> Tensor:
    return x.op(call.name) if x.element.is_float else call.filled(False, x.shape)


@converts(*overloads(list(_BITWISE), "Tensor", "Scalar"), *_LOGICAL)
@converts(*overloads(list(_SHIFTS), "Tensor", "Tensor_Scalar"))
def bitwise(call: Call, a: TensorOrNumber, b: TensorOrNumber) -> Tensor:
    return call.typed(a).op((_BITWISE | _LOGICAL | _SHIFTS)[call.name], call.typed(b))


@converts("bitwise_not", "logical_not")
def inverted(call: Call, x: Tensor) -> Tensor:
    return ~call.typed(x)


@converts("where.self")
def where(call: Call, condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return condition.cast(BOOL).where(call.typed(a), call.typed(b))


@converts("masked_fill.Scalar", "masked_fill.Tensor")
def masked_fill(call: Call, x: Tensor, mask: Tensor, value: TensorOrNumber) -> Tensor:
    return mask.cast(BOOL).where(call.typed(value), x)


@converts("_assert_async.msg")
def assertion(call: Call, condition: Tensor, message: str) -> Tensor:
    """PyTorch gives nothing. This gives true, for whoever keeps the check alive."""
    return checked(call.typed(True), condition.cast(BOOL), message)
