"""Arithmetic, comparisons and conversions."""

from collections.abc import Callable

import numpy as np

from ....dialects.ccuo.folding import constant_source, known_scalar
from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.size_folding import known_sizes
from ....support.errors import TegulaError
from ....support.maths.shapes import common_shape
from ....support.sizes import at_most
from ....support.tensors.elements import BOOL, F32, F64, I8, Element
from ..node import HloNode, converts
from .bits import in_total_order

_SAME_MEANING = {
    **{x: x for x in ("abs", "atan2", "ceil", "floor", "log", "rsqrt", "sqrt", "tan", "tanh")},
    **{f"chlo.{x}": x for x in ("acos", "acosh", "asin", "asinh", "atan", "atanh", "cosh")},
    **{f"chlo.{x}": x for x in ("erf", "erfc", "sinh", "tan")},
    "add": "add",
    "multiply": "mul",
    "negate": "neg",
    "minimum": "minimum",
    "and": "bit_and",
    "or": "bit_or",
    "xor": "bit_xor",
    "not": "bit_not",
    "exponential": "exp",
    "exponential_minus_one": "expm1",
    "log_plus_one": "log1p",
    "sine": "sin",
    "cosine": "cos",
    "logistic": "sigmoid",
    "round_nearest_even": "round",
    "is_finite": "isfinite",
    "chlo.is_inf": "isinf",
}
_ON_BOOLEANS = {"add": "bit_or", "maximum": "bit_or", "mul": "bit_and", "minimum": "bit_and"}


def computable(x: Tensor) -> Tensor:
    """In a type that operators compute in, if its own is only for storing."""
    return x.cast(F32 if x.element.is_float else I8) if x.element.is_narrow else x


def apply(operator: str, x: Tensor, *others: Tensor) -> Tensor:
    """An elementwise operator, also on booleans and on the types that are only for storing."""
    if any(other.element != x.element for other in others):
        raise TegulaError(f"its operands differ in their type: {x.element} and {others[0].element}")
    operator = _ON_BOOLEANS.get(operator, operator) if x.element == BOOL else operator
    result = computable(x).op(operator, *map(computable, others))
    return result if result.element == BOOL else result.cast(x.element)


def _by_operator(operator: str) -> Callable[..., Tensor]:
    def converter(node: HloNode, *operands: Tensor) -> Tensor:
        return apply(operator, *operands)

    return converter


for _name, _operator in _SAME_MEANING.items():
    converts(_name, elementwise=True)(_by_operator(_operator))


def _with_shape_of(x: Tensor, *others: Tensor) -> Tensor:
    return x.broadcast(common_shape([each.shape for each in (x, *others)]))


@converts("constant", elementwise=True)
def constant(node: HloNode) -> Tensor:
    """One that is filled with a number stays small."""
    array = node.get("value")
    codes = array.reshape(-1).view(f"u{array.itemsize}")
    if codes.size > 1 and (codes == codes[0]).all():
        return node.graph.constant(np.array(array.flat[0])).broadcast(array.shape)
    return node.graph.constant(array)


@converts("convert", elementwise=True)
def convert(node: HloNode, x: Tensor) -> Tensor:
    return x.cast(node.element)


@converts("maximum", elementwise=True)
def maximum(node: HloNode, a: Tensor, b: Tensor) -> Tensor:
    """JAX gives a softmax's maximum a second bound of -infinity."""
    for kept, other in (a, b), (b, a):
        if kept.element == other.element and known_scalar(other.value) == kept.element.limits[0]:
            return _with_shape_of(kept, other)
    return apply("maximum", a, b)


@converts("subtract", elementwise=True)
def subtract(node: HloNode, a: Tensor, b: Tensor) -> Tensor:
    """Flax's RMS norm is its layer norm with a mean of 0."""
    is_zero = (number := known_scalar(b.value)) == 0 and not np.signbit(number)
    return _with_shape_of(a, b) if is_zero and a.element == b.element else apply("sub", a, b)


@converts("clamp", elementwise=True)
def clamp(node: HloNode, low: Tensor, x: Tensor, high: Tensor) -> Tensor:
    return apply("minimum", apply("maximum", x, low), high)


@converts("select", elementwise=True)
def select(node: HloNode, condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    holds = known_scalar(condition.value)
    if holds is None or (condition.element, a.element) != (BOOL, b.element):
        return condition.where(a, b)
    return _with_shape_of(a if holds else b, condition, a, b)


@converts("compare", elementwise=True)
def compare(node: HloNode, a: Tensor, b: Tensor) -> Tensor:
    a, b = (comparable(x, node.get("compare_type")) for x in (a, b))
    return a.compare(node.get("comparison_direction").lower(), b)


def comparable(x: Tensor, compare_type: str | None) -> Tensor:
    """Something that `ccuo.compare` orders as this type of comparison orders x."""
    x = computable(x)
    return in_total_order(x) if compare_type == "TOTALORDER" and x.element.is_float else x


def _is_never_zero(x: Tensor) -> bool:
    if source := constant_source(x.value):
        return bool(source.array.all())
    sizes = known_sizes(x.value)
    return sizes is not None and all(at_most(1, size) for size in sizes)


@converts("divide", elementwise=True)
def divide(node: HloNode, a: Tensor, b: Tensor) -> Tensor:
    """The specification leaves an integer's division by zero open. In XLA all its bits are set."""
    quotient = apply("div", a, b)
    if a.element.is_float or _is_never_zero(b):
        return quotient
    return computable(b).compare("eq", 0).where(node.graph.scalar(-1, a.element), quotient)


@converts("remainder", elementwise=True)
def remainder(node: HloNode, a: Tensor, b: Tensor) -> Tensor:
    """As in XLA, a division of integers by zero leaves all of the dividend."""
    rest = apply("rem", a, b)
    if a.element.is_float or _is_never_zero(b):
        return rest
    return computable(b).compare("eq", 0).where(a, rest)


@converts("power", elementwise=True)
def power(node: HloNode, a: Tensor, b: Tensor) -> Tensor:
    return apply("pow" if a.element.is_float else "int_pow", a, b)


@converts("chlo.square", elementwise=True)
def square(node: HloNode, x: Tensor) -> Tensor:
    return apply("mul", x, x)


@converts("chlo.is_pos_inf", "chlo.is_neg_inf", elementwise=True)
def is_infinite(node: HloNode, x: Tensor) -> Tensor:
    return computable(x).compare("eq", np.inf if "pos" in node.op.name else -np.inf)


@converts("sign", elementwise=True)
def sign(node: HloNode, x: Tensor) -> Tensor:
    """A zero keeps its sign."""
    signs = apply("sign", x)
    return computable(x).compare("eq", 0).where(x, signs) if x.element.is_float else signs


@converts("round_nearest_afz", elementwise=True)
def round_away_from_zero(node: HloNode, x: Tensor) -> Tensor:
    wide = computable(x).widened()
    whole = wide.op("trunc")
    return (abs(wide - whole) >= 0.5).where(whole + wide.op("sign"), whole).cast(x.element)


def in_f64(function: Callable[[Tensor], Tensor]) -> Callable[[HloNode, Tensor], Tensor]:
    """The converter for a function of many steps, which then rounds to a narrower type once."""

    def converter(node: HloNode, x: Tensor) -> Tensor:
        require_float(x.element)
        return function(x.cast(F64)).cast(x.element)

    return converter


def require_float(element: Element) -> None:
    if not element.is_float:
        raise TegulaError(f"it takes floats, and not {element}")
