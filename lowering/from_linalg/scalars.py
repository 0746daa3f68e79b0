"""The scalar ops that MLIR has and `tile` lacks, in terms of those that it has."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

from xdsl.dialects import cf
from xdsl.dialects.builtin import IndexType, i64
from xdsl.ir import Operation

from ...dialects.ccuo.contract import Pointwise
from ...dialects.ccuo.ops import contract_named
from ...dialects.tile import dsl
from ...dialects.tile.dsl import Scalar
from ...dialects.tile.ops import CheckedIndexOp
from ...support.errors import TegulaError
from ...support.ir.ir_types import element_of
from ...support.tensors.elements import BOOL, F64, I64, Element
from .builder import NestBuilder, Patterns

PATTERNS = Patterns()
Expansion: TypeAlias = Callable[..., Scalar | Sequence[Scalar]]


def _unsigned(x: Scalar) -> Scalar:
    return x if x.element == BOOL else x.to(Element.named(f"ui{x.element.bits}"))


def _ignoring_nan(combiner: str, a: Scalar, b: Scalar) -> Scalar:
    return a.compare("ne", a).select(b, b.compare("ne", b).select(a, a.combine(combiner, b)))


def _ceiling_quotient(a: Scalar, b: Scalar) -> Scalar:
    """The quotient is rounded towards 0, which is down if the remainder has the divisor's sign."""
    quotient, remainder = a / b, a.rem(b)
    is_low = (remainder != 0) & ((remainder < 0) == (b < 0))
    return is_low.select(quotient + 1, quotient)


def _population(x: Scalar) -> Scalar:
    """Sums of neighbouring bits, then pairs, then nibbles; a product adds up the bytes."""
    bits = _zero_extended(x).to("ui64")
    bits -= bits >> 1 & 0x5555_5555_5555_5555
    bits = (bits & 0x3333_3333_3333_3333) + (bits >> 2 & 0x3333_3333_3333_3333)
    bits = bits + (bits >> 4) & 0x0F0F_0F0F_0F0F_0F0F
    return (bits * 0x0101_0101_0101_0101 >> 56).to(x.element)


def _leading_zeros(x: Scalar) -> Scalar:
    smeared = _unsigned(x)
    for step in range((x.element.bits - 1).bit_length()):
        smeared |= smeared >> (1 << step)
    return _population(~smeared.to(x.element))


def _rounded(x: Scalar) -> Scalar:
    """Halves go away from 0. Adding a half first would round what is just below one."""
    whole = x.math("trunc")
    return (abs(x - whole) >= 0.5).select(whole + dsl.constant(1, x.element).copysign(x), whole)


def _in_f64(function: Callable[..., Scalar], x: Scalar, *others: Scalar) -> Scalar:
    """For a formula whose steps would together lose more than the last bit."""
    return function(x.to(F64), *(other.to(F64) for other in others)).to(x.element)


def _without_sign(function: Expansion, *operands: Scalar) -> Scalar | Sequence[Scalar]:
    return function(*map(_unsigned, operands))


def _trailing_zeros(x: Scalar) -> Scalar:
    return _population(~x & x - 1)


def _common_logarithm(x: Scalar) -> Scalar:
    return x.math("log") / math.log(10)


def _zero_extended(x: Scalar) -> Scalar:
    return _unsigned(x).to(I64)


def _cube_root(x: Scalar) -> Scalar:
    """A third is not exact, so a step of Newton's method follows."""
    size = abs(x)
    root = size ** (1 / 3)
    refined = root - (root - size / (root * root)) / 3
    return ((size > 0) & (size < math.inf)).select(refined, root).copysign(x)


def _full_product(a: Scalar, b: Scalar) -> Sequence[Scalar]:
    """The low half and the high half, signed or not as the operands are."""
    if (bits := a.element.bits) <= 32:
        return a * b, (a.to(I64) * b.to(I64) >> bits).to(a.element)
    (a0, a1), (b0, b1) = ((x & 0xFFFF_FFFF, x >> 32) for x in (a, b))
    middle = a1 * b0 + (_unsigned(a0 * b0) >> 32).to(a.element)
    other = a0 * b1 + (middle & 0xFFFF_FFFF)
    return a * b, a1 * b1 + (middle >> 32) + (other >> 32)


def _sum_and_carry(a: Scalar, b: Scalar) -> Sequence[Scalar]:
    return (total := a + b), _unsigned(total) < _unsigned(a)


def _as_operator(name: str, *operands: Scalar) -> Scalar:
    contract = contract_named(name)()
    assert isinstance(contract, Pointwise)
    return contract.scalar(operands)


_OPERATORS = ("acos", "acosh", "asin", "asinh", "atan", "atanh", "cosh", "rsqrt", "sinh", "tan")
_EXPANSIONS: dict[str, Expansion] = {
    "arith.maxnumf": functools.partial(_ignoring_nan, "max"),
    "arith.minnumf": functools.partial(_ignoring_nan, "min"),
    "arith.ceildivsi": _ceiling_quotient,
    "arith.ceildivui": functools.partial(_without_sign, _ceiling_quotient),
    "arith.addui_extended": _sum_and_carry,
    "arith.mulsi_extended": _full_product,
    "arith.mului_extended": functools.partial(_without_sign, _full_product),
    "math.absi": Scalar.__abs__,
    "math.ctpop": _population,
    "math.ctlz": _leading_zeros,
    "math.cttz": _trailing_zeros,
    "math.round": _rounded,
    "math.log10": functools.partial(_in_f64, _common_logarithm),
    "math.cbrt": functools.partial(_in_f64, _cube_root),
    "math.fpowi": functools.partial(_in_f64, Scalar.__pow__),
    "math.ipowi": functools.partial(_as_operator, "int_pow"),
    **{f"math.{name}": functools.partial(_as_operator, name) for name in _OPERATORS},
}


def _expand(op: Operation, builder: NestBuilder, expansion: Expansion) -> None:
    """The kernel language writes into a kernel of its own, from which the ops are taken."""
    values = (builder.cast(operand, i64) for operand in op.operands)
    operands, results = [Scalar(x, element_of(x.type)) for x in values], list[Scalar]()

    def body() -> None:
        given = expansion(*operands)
        results.extend([given] if isinstance(given, Scalar) else given)

    *ops, _ = dsl.trace("expansion", body, []).body.ops
    for each in ops:
        each.detach()
        builder.add(each)
    pairs = zip(results, op.result_types, strict=True)
    builder.replace(*(builder.cast(result.value, type) for result, type in pairs))


@PATTERNS.of(*_EXPANSIONS)
def expand_scalar(op: Operation, builder: NestBuilder) -> None:
    _expand(op, builder, _EXPANSIONS[op.name])


@PATTERNS.of("arith.index_castui")
def unsigned_index_cast(op: Operation, builder: NestBuilder) -> None:
    if isinstance(op.operands[0].type, IndexType):
        builder.replace(builder.cast(op.operands[0], op.results[0].type))
    else:
        _expand(op, builder, _zero_extended)


@PATTERNS.of("cf.assert")
def assertion(op: cf.AssertOp, builder: NestBuilder) -> None:
    """As an index into one thing, which is out of range where the condition fails."""
    index = builder.op("arith.select", op.arg, builder.number(0, i64), builder.number(1, i64))
    builder.add(CheckedIndexOp(index, 1, op.msg.data))
    builder.replace()


@PATTERNS.of("builtin.unrealized_conversion_cast")
def change_of_sign(op: Operation, builder: NestBuilder) -> None:
    """TOSA goes between `ui8` and `i8` so. In a kernel only buffers are unsigned."""
    elements = {element_of(type).signless for type in (*op.operand_types, *op.result_types)}
    if len(elements) != 1 or not len(op.operands) == len(op.results) == 1:
        raise TegulaError("may only change whether an integer is signed")
    builder.replace(*op.operands)
