"""The `arith` and `math` ops of a kernel, on whole tensors.

Where StableHLO leaves a result to the implementation, these spell out what `tile.scalars` defines.
An integer keeps the signedness that it came with until an op needs the other one.
"""

import math
from collections.abc import Callable, Sequence

from xdsl.dialects import arith
from xdsl.ir import Operation

from ...dialects.ccuo.tolerance import working_type
from ...dialects.tile.scalars import RELATIONS, predicate_of
from ...support.errors import TegulaError
from ...support.ir.ir_types import element_of
from ...support.tensors.elements import BOOL, F32, I8, Element
from .builder import HloValue

_SAME_MEANING = {
    "arith.addf": "add",
    "arith.subf": "subtract",
    "arith.mulf": "multiply",
    "arith.addi": "add",
    "arith.subi": "subtract",
    "arith.muli": "multiply",
    "arith.divf": "divide",
    "arith.remf": "remainder",
    "arith.negf": "negate",
    **{f"arith.max{suffix}": "maximum" for suffix in ("imumf", "si", "ui")},
    **{f"arith.min{suffix}": "minimum" for suffix in ("imumf", "si", "ui")},
    "arith.andi": "and",
    "arith.ori": "or",
    "arith.xori": "xor",
    "math.absf": "abs",
    "math.roundeven": "round_nearest_even",
    "math.exp": "exponential",
    "math.expm1": "exponential_minus_one",
    "math.erf": "chlo.erf",
    "math.log1p": "log_plus_one",
    "math.sin": "sine",
    "math.cos": "cosine",
    **{f"math.{name}": name for name in ("sqrt", "log", "tanh", "floor", "ceil")},
}
_ON_BOOLEANS = {
    **dict.fromkeys(("arith.andi", "arith.muli", "arith.minui"), "and"),
    **dict.fromkeys(("arith.ori", "arith.maxui"), "or"),
    **dict.fromkeys(("arith.xori", "arith.addi", "arith.subi"), "xor"),
}


def _unsigned(element: Element) -> Element:
    return element if element == BOOL else Element.named(f"ui{element.bits}")


def _as_signed(x: HloValue) -> HloValue:
    """To `arith`, true is then -1."""
    return x.convert(I8).map("negate") if x.element == BOOL else x.bitcast(x.element.signless)


def _as_unsigned(x: HloValue) -> HloValue:
    return x.bitcast(_unsigned(x.element))


def _alike(operands: Sequence[HloValue]) -> list[HloValue]:
    """In one signedness, for an op to which that makes no difference. Constants give way."""
    element = min(operands, key=lambda x: x.fill is not None).element
    return [x.bitcast(element) for x in operands]


def _dividing(name: str) -> Callable[[HloValue, HloValue], HloValue]:
    """By 0 it gives 0, and the least integer divided by -1 wraps."""

    def divided(a: HloValue, b: HloValue) -> HloValue:
        if b.fill is not None and b.fill > 0:
            return a.map(name, b)
        is_unsafe = is_zero = b.compare("eq", 0)
        if a.element.kind == "signed":
            is_minus_one = b.compare("eq", -1)
            a, is_unsafe = is_minus_one.select(a.map("negate"), a), is_zero | is_minus_one
        return is_zero.select(0, a.map(name, is_unsafe.select(1, b)))

    return divided


_quotient, _remainder = _dividing("divide"), _dividing("remainder")


def _floored_quotient(a: HloValue, b: HloValue) -> HloValue:
    rest = _remainder(a, b)
    is_rounded_up = rest.compare("ne", 0) & (rest.map("xor", b) < 0)
    return _quotient(a, b) - is_rounded_up.convert(a.element)


def _shifting(name: str) -> Callable[[HloValue, HloValue], HloValue]:
    """A count of the full width or more, or a negative one, shifts every bit out."""

    def shifted(x: HloValue, count: HloValue) -> HloValue:
        bits = x.element.bits
        if count.fill is not None and 0 <= count.fill < bits:
            return x.map(name, count)
        is_within = _as_unsigned(count) < bits
        moved = x.map(name, is_within.select(count, bits - 1))
        return moved if name == "shift_right_arithmetic" else is_within.select(moved, 0)

    return shifted


def _copysign(magnitude: HloValue, sign: HloValue) -> HloValue:
    is_negative = sign.bitcast(Element.named(f"i{sign.element.bits}")) < 0
    positive = magnitude.map("abs")
    return is_negative.select(positive.map("negate"), positive)


def _truncated(x: HloValue) -> HloValue:
    return (x < 0).select(x.map("ceil"), x.map("floor"))


def _exp2(x: HloValue) -> HloValue:
    return _power(x.like(2), x)


def _log2(x: HloValue) -> HloValue:
    return (x.convert(working_type(x.element)).map("log") * math.log2(math.e)).convert(x.element)


def _power(x: HloValue, y: HloValue) -> HloValue:
    """C's `pow`, from one that is right only for a finite, positive base and a finite exponent."""
    magnitude, is_whole = x.map("abs"), y.compare("eq", y.map("floor"))
    is_zero, is_infinite = magnitude.compare("eq", 0), magnitude.compare("eq", math.inf)
    is_limit = is_zero | is_infinite | y.map("abs").compare("eq", math.inf)
    growth = (magnitude - 1) * y
    limit = (growth < 0).select(0, growth * math.inf)
    result = is_limit.select(limit, magnitude.map("power", y))
    is_odd = is_whole & (y * 0.5).compare("ne", (y * 0.5).map("floor"))
    result = is_odd.select(_copysign(result, x), result)
    is_undefined = ((x < 0) & (is_whole | is_infinite).map("not")) | x.compare("ne", x)
    is_one = y.compare("eq", 0) | x.compare("eq", 1) | (magnitude.compare("eq", 1) & is_limit)
    return is_one.select(1, (is_undefined | y.compare("ne", y)).select(math.nan, result))


def _atan2(y: HloValue, x: HloValue) -> HloValue:
    """From one that is right only inside the first quadrant."""
    rise, run = y.map("abs"), x.map("abs")
    angle = rise.compare("eq", run).select(math.pi / 4, rise.map("atan2", run))
    angle = rise.compare("eq", 0).select(0, angle)
    angle = (_copysign(x.like(1), x) < 0).select(x.like(math.pi) - angle, angle)
    return (x.compare("eq", x) & y.compare("eq", y)).select(_copysign(angle, y), math.nan)


_SPELLED_OUT: dict[str, Callable[..., HloValue]] = {
    "math.powf": _power,
    "math.atan2": _atan2,
    **dict.fromkeys(("arith.divsi", "arith.divui"), _quotient),
    **dict.fromkeys(("arith.remsi", "arith.remui"), _remainder),
    "arith.floordivsi": _floored_quotient,
    "arith.shli": _shifting("shift_left"),
    "arith.shrui": _shifting("shift_right_logical"),
    "arith.shrsi": _shifting("shift_right_arithmetic"),
    "math.copysign": _copysign,
    "math.trunc": _truncated,
    "math.exp2": _exp2,
    "math.log2": _log2,
}


def _to_float(x: HloValue, element: Element) -> HloValue:
    """To 16 bits or fewer by way of f32."""
    if element.bits >= F32.bits:
        return x.convert(element)
    x = x.convert(F32)
    if element.encoding and element.encoding.family == "finite":
        x = x.compare("eq", x).select(x, 0).combine("max", -element.limits[1])
        x = x.combine("min", element.limits[1])
    return x.convert(element)


def _saturated(x: HloValue, element: Element) -> HloValue:
    """NaN becomes 0."""
    x = x.convert(working_type(x.element))
    low, high = element.limits
    is_inside = x.compare("gt", float(low)) & (x < float(high))
    inside = is_inside.select(x, 0).convert(element)
    return (x >= float(high)).select(high, x.compare("le", float(low)).select(low, inside))


def _wrapped(x: HloValue, element: Element) -> HloValue:
    """StableHLO defines a conversion only where the value fits."""
    x = _as_unsigned(x) & (1 << element.bits) - 1
    return x.convert(_unsigned(element))


_CASTS: dict[str, Callable[[HloValue, Element], HloValue]] = {
    "arith.extf": HloValue.convert,
    "arith.truncf": _to_float,
    "arith.extsi": lambda x, element: _as_signed(x).convert(element),
    "arith.extui": lambda x, element: _as_unsigned(x).convert(element),
    "arith.trunci": _wrapped,
    "arith.sitofp": lambda x, element: _to_float(_as_signed(x), element),
    "arith.uitofp": lambda x, element: _to_float(_as_unsigned(x), element),
    "arith.fptosi": _saturated,
    "arith.fptoui": lambda x, element: _saturated(x, _unsigned(element)),
    "arith.bitcast": HloValue.bitcast,
    "arith.index_cast": lambda x, element: (
        _wrapped(x, element) if element.bits < x.element.bits else _as_signed(x).convert(element)
    ),
}


def _compare_integers(predicate: str, a: HloValue, b: HloValue) -> HloValue:
    if predicate not in RELATIONS:
        a, b = map(_as_signed if predicate[0] == "s" else _as_unsigned, (a, b))
    return a.compare(predicate[-2:], b)


def _compare_floats(predicate: str, a: HloValue, b: HloValue) -> HloValue:
    if predicate in ("oeq", "olt", "ole", "ogt", "oge", "une"):
        return a.compare(predicate[1:], b)
    is_ordered = a.compare("eq", a) & b.compare("eq", b)
    if predicate[1:] in RELATIONS:
        return is_ordered.select(a.compare(predicate[1:], b), predicate[0] == "u")
    return is_ordered.select(
        is_ordered.like(predicate in ("ord", "true")), predicate in ("uno", "true")
    )


def on_tensors(op: Operation, operands: Sequence[HloValue]) -> HloValue:
    """The result of a scalar op for each element of operands of one shape."""
    result = element_of(op.results[0].type)
    if op.name in _CASTS:
        return _CASTS[op.name](operands[0], result)
    match op:
        case arith.SelectOp():
            return operands[0].select(*_alike(operands[1:]))
        case arith.CmpiOp():
            return _compare_integers(predicate_of(op), *_alike(operands))
        case arith.CmpfOp():
            return _compare_floats(predicate_of(op), *operands)
        case _:
            pass
    signedness = {"si": _as_signed, "ui": _as_unsigned}.get(op.name[-2:])
    x, *others = map(signedness, operands) if signedness else _alike(operands)
    if name := (_ON_BOOLEANS if result == BOOL else _SAME_MEANING).get(op.name):
        return x.map(name, *others)
    if op.name in _SPELLED_OUT and result != BOOL:
        return _SPELLED_OUT[op.name](x, *others)
    raise TegulaError(f"has '{op.name}' on {result} in its kernel, which StableHLO lacks")
