"""`arith` and `math`, each as the instruction, the intrinsic or the C function of that meaning."""

import operator
from collections.abc import Callable
from functools import partial
from typing import cast

from xdsl.dialects import arith
from xdsl.dialects.utils import FastMathFlag
from xdsl.ir import Operation

from ...dialects.tile.scalars import predicate_of
from ...dialects.vector.values import constant_lanes, is_positive, value_type
from ...support.maths.affine import Affine, Var
from ...support.tensors.elements import BF16, F16
from .builder import Value, same_lanes
from .frame import Entry, Frame, is_index, type_of, values_of, with_range_of

INSTRUCTIONS = {
    "addf": "fadd",
    "subf": "fsub",
    "mulf": "fmul",
    "divf": "fdiv",
    "addi": "add",
    "subi": "sub",
    "muli": "mul",
    "andi": "and",
    "ori": "or",
    "xori": "xor",
    "divsi": "sdiv",
    "divui": "udiv",
    "remsi": "srem",
    "remui": "urem",
    "shli": "shl",
    "shrui": "lshr",
    "shrsi": "ashr",
}
INTRINSICS = {
    "maximumf": "maximum",
    "minimumf": "minimum",
    "maxsi": "smax",
    "minsi": "smin",
    "maxui": "umax",
    "minui": "umin",
}
_MATH_INTRINSICS = {
    "absf": "fabs",
    "sqrt": "sqrt",
    "copysign": "copysign",
    "floor": "floor",
    "ceil": "ceil",
    "trunc": "trunc",
    "roundeven": "rint",
}
_CASTS = {
    "extsi": "sext",
    "extui": "zext",
    "trunci": "trunc",
    "bitcast": "bitcast",
    "sitofp": "sitofp",
    "uitofp": "uitofp",
    "fptosi": "fptosi",
    "fptoui": "fptoui",
}
_C_FUNCTIONS = {
    **{f"math.{name}": name for name in ("exp", "exp2", "expm1", "log", "log2", "log1p")},
    **{f"math.{name}": name for name in ("tanh", "erf", "sin", "cos", "atan2")},
    "math.powf": "pow",
    "arith.remf": "fmod",
}


def _instruction(name: str, frame: Frame, op: Operation) -> Value:
    a, b = frame.operands(op)
    return a.op(name, b)


def _intrinsic(name: str, frame: Frame, op: Operation) -> Value:
    first, *others = frame.operands(op)
    return first.intrinsic(name, *others)


def _cast(name: str, frame: Frame, op: Operation) -> Value:
    return frame.value(op.operands[0]).cast(name, type_of(op.results[0])[0])


def _c_function(name: str, frame: Frame, op: Operation) -> Value:
    """Once for each lane."""
    first, *_ = vectors = same_lanes(*frame.operands(op))
    name += "f" if first.scalar == "float" else ""
    result = Value(frame.builder, "poison", first.scalar, first.lanes)
    for lane in range(first.lanes):
        operands = [vector.shuffled([lane]) for vector in vectors]
        result = result.inserted(frame.builder.call(name, operands, first.scalar), lane)
    return result


def _constant(frame: Frame, op: arith.ConstantOp) -> Value | Affine:
    numbers, (scalar, lanes) = constant_lanes(op.result), type_of(op.result)
    assert numbers is not None
    if is_index(op.result):
        return Affine.of(int(numbers[0]))
    if len(set(map(repr, numbers))) == 1:
        return frame.builder.literal(numbers[0], scalar).widened(lanes)
    return frame.builder.vector(numbers, scalar)


def _negate(frame: Frame, op: Operation) -> Value:
    x = frame.value(op.operands[0])
    return frame.builder.emit(f"fneg {x}", x.scalar, x.lanes)


def _extend_float(frame: Frame, op: arith.ExtFOp) -> Value:
    x = frame.value(op.input)
    x = x.cast("bitcast", "half") if value_type(op.input).element == F16 else x
    return x.cast("fpext", type_of(op.result)[0])


def _truncate_float(frame: Frame, op: arith.TruncFOp) -> Value:
    if half := {F16: "half", BF16: "bfloat"}.get(value_type(op.result).element):
        return frame.value(op.input).cast("fptrunc", half).cast("bitcast", "i16")
    return _cast("fptrunc", frame, op)


def _index_cast(frame: Frame, op: Operation) -> Value:
    return _cast("sext" if type_of(op.results[0])[0] == "i64" else "trunc", frame, op)


def _select(frame: Frame, op: Operation) -> Value:
    condition, if_true, if_false = frame.operands(op)
    return condition.select(if_true, if_false)


def _compare(frame: Frame, op: arith.CmpiOp | arith.CmpfOp) -> Value:
    predicate = predicate_of(op)
    if is_index(op.lhs):
        known = _decided(predicate, frame.index(op.lhs), frame.index(op.rhs))
        if known is not None:
            return frame.builder.literal(known, "i1")
    return frame.value(op.lhs).compare(predicate, frame.value(op.rhs))


def _decided(predicate: str, a: Affine, b: Affine) -> bool | None:
    """The comparison's outcome, if the ranges of its variables leave only one."""
    if predicate.startswith("u") and min(a.minimum(), b.minimum()) < 0:
        return None
    low, high = (a - b).minimum(), (a - b).maximum()
    if max(abs(low), abs(high)) >= 1 << 62:  # It may wrap.
        return None
    relation: Callable[[float, float], bool] = getattr(operator, predicate[-2:])
    outcomes = {relation(difference, 0) for difference in (low, high, min(max(0, low), high))}
    return outcomes.pop() if len(outcomes) == 1 else None


def _and(frame: Frame, op: Operation) -> Value:
    a, b = frame.operands(op)
    for known, other in ((a, b), (b, a)):
        if known.type == "i1" and known.is_literal:
            return known if known.text == "0" else other
    return a.op("and", b)


def _floor_divide(frame: Frame, op: Operation) -> Value:
    a, b = frame.operands(op)
    rest = a.op("srem", b)
    is_rounded_up = rest.compare("ne", 0).op("and", rest.op("xor", b).compare("slt", 0))
    return a.op("sdiv", b) + is_rounded_up.cast("sext", a.scalar)


def _fused_multiply_add(frame: Frame, op: Operation) -> Value:
    may_round = FastMathFlag.ALLOW_CONTRACT in getattr(op.properties["fastmath"], "data", ())
    return _intrinsic("fmuladd" if may_round else "fma", frame, op)


def _product(a: Affine, b: Affine) -> Affine | None:
    if a.terms and b.terms:
        return None
    return a * b.constant if a.terms else b * a.constant


def _quotient(a: Affine, b: Affine) -> Affine | None:
    return a // b.constant if not b.terms and b.constant > 0 else None


def _unsigned_quotient(a: Affine, b: Affine) -> Affine | None:
    return _quotient(a, b) if a.minimum() >= 0 else None


def _unsigned_remainder(a: Affine, b: Affine) -> Affine | None:
    return a % b.constant if not b.terms and b.constant > 0 and a.minimum() >= 0 else None


def _least(a: Affine, b: Affine) -> Affine | None:
    return {True: a, False: b, None: None}[_decided("sle", a, b)]


def _greatest(a: Affine, b: Affine) -> Affine | None:
    return {True: a, False: b, None: None}[_decided("sge", a, b)]


_FOLDS: dict[str, Callable[[Affine, Affine], Affine | None]] = {
    "arith.addi": operator.add,
    "arith.subi": operator.sub,
    "arith.muli": _product,
    "arith.floordivsi": _quotient,
    "arith.divui": _unsigned_quotient,
    "arith.remui": _unsigned_remainder,
    "arith.minsi": _least,
    "arith.maxsi": _greatest,
}


_DIVISIONS = ("arith.floordivsi", "arith.divui", "arith.remui")


def _early(frame: Frame, op: Operation, plain: Entry) -> Value:
    a, b = map(frame.index, op.operands)
    operands = [*values_of(a), *values_of(b)]
    return frame.builder.invariant((op.name, a, b), operands, lambda: cast(Value, plain(frame, op)))


def _remainder(frame: Frame, a: Affine, b: Affine) -> Value:
    """From the quotient, which is mostly needed too. LLVM would divide twice."""
    builder, operands = frame.builder, [*values_of(a), *values_of(b)]

    def quotient() -> Value:
        return frame.computed(a).op("udiv", frame.computed(b))

    def remainder() -> Value:
        return frame.computed(a) - whole * frame.computed(b)

    whole = builder.invariant(("arith.divui", a, b), operands, quotient)
    return builder.invariant(("arith.remui", a, b), operands, remainder)


def _folded(plain: Entry, frame: Frame, op: Operation) -> Value | Affine | None:
    """A division or a product that remains is computed as early as can be, which LLVM would not do.

    In a copy of an unrolled body it may no longer depend on the loops around that.
    """
    if not is_index(op.results[0]):
        return plain(frame, op)
    a, b = map(frame.index, op.operands)
    result = _FOLDS[op.name](a, b)
    cannot_trap = op.name == "arith.muli" or (op.name in _DIVISIONS and is_positive(op.operands[1]))
    if result is None and cannot_trap and b.terms:
        return _remainder(frame, a, b) if op.name == "arith.remui" else _early(frame, op, plain)
    if result is None or any(abs(x) >= 1 << 62 for x in (result.constant, *result.terms.values())):
        return plain(frame, op)
    divided = Affine({x: c for x, c in result.terms.items() if not isinstance(x, Var)})
    if not divided.terms:
        return result
    value = frame.builder.invariant(divided, values_of(divided), lambda: frame.computed(divided))
    return result - divided + with_range_of(divided, value)


def _extended_product(extension: str, frame: Frame, op: Operation) -> None:
    """Both halves of it. MLIR's canonicalizer makes this op of a wide product and a shift."""
    scalar, bits = type_of(op.results[0])[0], value_type(op.results[0]).element.bits
    a, b = (x.cast(extension, f"i{2 * bits}") for x in frame.operands(op))
    product = a.op("mul", b)
    for result, half in zip(op.results, (product, product.op("lshr", bits)), strict=True):
        frame.values[result] = half.cast("trunc", scalar)


ENTRIES: dict[str, Entry] = {
    **{f"arith.{op}": partial(_instruction, name) for op, name in INSTRUCTIONS.items()},
    **{f"arith.{op}": partial(_intrinsic, name) for op, name in INTRINSICS.items()},
    **{f"math.{op}": partial(_intrinsic, name) for op, name in _MATH_INTRINSICS.items()},
    **{f"arith.{op}": partial(_cast, name) for op, name in _CASTS.items()},
    **{op: partial(_c_function, name) for op, name in _C_FUNCTIONS.items()},
    "arith.constant": _constant,
    "arith.negf": _negate,
    "arith.extf": _extend_float,
    "arith.truncf": _truncate_float,
    "arith.index_cast": _index_cast,
    "arith.select": _select,
    "arith.cmpi": _compare,
    "arith.cmpf": _compare,
    "arith.andi": _and,
    "arith.floordivsi": _floor_divide,
    "arith.mulsi_extended": partial(_extended_product, "sext"),
    "arith.mului_extended": partial(_extended_product, "zext"),
    "math.fma": _fused_multiply_add,
    "vector.fma": partial(_intrinsic, "fmuladd"),
}
ENTRIES.update({name: partial(_folded, ENTRIES[name]) for name in _FOLDS})
