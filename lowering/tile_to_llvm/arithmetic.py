"""The `arith` and `math` ops, with the meanings that `dialects.tile.scalars` gives them."""

from collections.abc import Iterable, Sequence

from xdsl.dialects import arith, math
from xdsl.dialects.utils import FastMathFlag
from xdsl.ir import Operation

from ...dialects.tile.scalars import combining_op, constant_value, evaluator, identity, predicate_of
from ...support.ir.ir_types import element_of
from ...support.maths.shapes import ceil_div
from ...support.tensors.elements import F64, Element
from . import functions
from .builder import Builder, Value
from .formats import from_memory, memory_type, register_type, rounded, to_memory

_INSTRUCTIONS = {
    "arith.addf": "fadd",
    "arith.subf": "fsub",
    "arith.mulf": "fmul",
    "arith.divf": "fdiv",
    "arith.addi": "add",
    "arith.subi": "sub",
    "arith.muli": "mul",
    "arith.andi": "and",
    "arith.ori": "or",
    "arith.xori": "xor",
}
_INTRINSICS = {
    "arith.maximumf": "maximum",
    "arith.minimumf": "minimum",
    "arith.maxsi": "smax",
    "arith.minsi": "smin",
    "arith.maxui": "umax",
    "arith.minui": "umin",
    "math.absf": "fabs",
    "math.sqrt": "sqrt",
    "math.copysign": "copysign",
    "math.floor": "floor",
    "math.ceil": "ceil",
    "math.trunc": "trunc",
    "math.roundeven": "rint",
}
_C_NAMES = {"math.powf": "pow", "arith.remf": "fmod"}
_EXTREMES = {"arith.maximumf": "ogt", "arith.minimumf": "olt"}
_BITS = {"float": "i32", "double": "i64"}
_CASTS = {
    "arith.extf": "fpext",
    "arith.truncf": "fptrunc",
    "arith.extsi": "sext",
    "arith.extui": "zext",
    "arith.trunci": "trunc",
    "arith.sitofp": "sitofp",
    "arith.uitofp": "uitofp",
}
_DIVISIONS = {
    "arith.divsi": "sdiv",
    "arith.divui": "udiv",
    "arith.remsi": "srem",
    "arith.remui": "urem",
}
_SHIFTS = {"arith.shli": "shl", "arith.shrui": "lshr", "arith.shrsi": "ashr"}


def emit_scalar_op(builder: Builder, op: Operation, inputs: Iterable[Value]) -> Value:
    evaluator(op)  # Refuses what is not supported, in the same words as the interpreter.
    operands, result = list(inputs), element_of(op.results[0].type)
    match op:
        case arith.ConstantOp():
            return builder.literal(constant_value(op).item(), register_type(result))
        case arith.CmpiOp() | arith.CmpfOp():
            return operands[0].compare(predicate_of(op), operands[1])
        case arith.SelectOp():
            return operands[0].select(operands[1], operands[2])
        case arith.BitcastOp():
            stored = to_memory(operands[0], element_of(op.input.type))
            return from_memory(stored.cast("bitcast", memory_type(result)), result)
        case math.ExpOp() if FastMathFlag.APPROX_FUNC in op.fastmath.data and result != F64:
            return rounded(functions.approximate_exp(operands[0]), result)
        case arith.ExtFOp() if result.bits >= 32:
            return operands[0].cast("fpext", register_type(result))
        case _:
            return rounded(_compute(op.name, operands, result), result)


def _compute(name: str, operands: Sequence[Value], result: Element) -> Value:
    x, to = operands[0], register_type(result)
    if name in _INSTRUCTIONS:
        return x.op(_INSTRUCTIONS[name], operands[1])
    if name in _EXTREMES and x.builder.cpu.architecture == "x86-64":
        return _extreme(_EXTREMES[name], *operands)
    if name in _INTRINSICS:
        return x.intrinsic(_INTRINSICS[name], *operands[1:])
    if name in _CASTS:
        return x.cast(_CASTS[name], to)
    if name in _DIVISIONS:
        return _divide(_DIVISIONS[name], x, operands[1])
    if name in _SHIFTS:
        return _shift(_SHIFTS[name], x, operands[1], result.bits)
    match name:
        case "arith.negf":
            return x.builder.emit(f"fneg {x}", x.scalar, x.lanes)
        case "arith.index_cast":
            return x.cast("sext" if result.bits == 64 else "trunc", to)
        case "arith.fptosi" | "arith.fptoui" if (
            1 < result.bits <= (32 if name == "arith.fptosi" else 16)
        ):
            return _by_way_of_i32(x, result.bits, is_signed=name == "arith.fptosi")
        case "arith.fptosi" | "arith.fptoui":
            overload = f"{Value(x.builder, '', to, x.lanes).suffix}.{x.suffix}"
            return x.builder.call(f"llvm.{name[6:]}.sat.{overload}", [x], to, x.lanes)
        case _:
            return functions.transcendental(
                _C_NAMES.get(name, name.removeprefix("math.")), *operands
            )


def _by_way_of_i32(x: Value, bits: int, *, is_signed: bool) -> Value:
    """Saturates. For x86, LLVM's own intrinsic takes a vector apart lane by lane."""
    low, high = Element.named(f"{'i' if is_signed else 'ui'}{bits}").limits
    x = x.compare("ord", x).select(x, 0) if is_signed else x
    x = x.compare("ogt", low).select(x, low)
    if bits == 32:  # The limit is no f32.
        return x.compare("olt", high + 1).select(x.cast("fptosi", "i32"), high)
    return x.compare("olt", high).select(x, high).cast("fptosi", "i32").cast("trunc", f"i{bits}")


def _extreme(predicate: str, a: Value, b: Value) -> Value:
    """x86 gives its second operand if either is NaN, so only the first needs a test.

    LLVM's own sequence also orders zeros by their sign, and is twice as long.
    """
    tested, other = (a, b) if a.is_literal else (b, a)
    chosen, bits = tested.compare(predicate, other).select(tested, other), _BITS[a.scalar]
    if tested.is_literal and not tested.text.startswith(("0x7FF8", "0xFFF8")):
        return chosen
    nan = tested.compare("uno", tested).cast("sext", bits)
    return chosen.cast("bitcast", bits).op("or", nan).cast("bitcast", a.scalar)


def _divide(instruction: str, a: Value, b: Value) -> Value:
    """The processor traps on x / 0 and on MIN / -1, so neither reaches it."""
    by_zero = b.compare("eq", 0)
    by_minus_one = b.compare("eq", -1) if instruction[0] == "s" else by_zero
    result = a.op(instruction, by_zero.op("or", by_minus_one).select(b.like(1), b))
    if instruction == "sdiv":
        result = by_minus_one.select(a.like(0) - a, result)
    return by_zero.select(a.like(0), result)


def _shift(instruction: str, a: Value, by: Value, bits: int) -> Value:
    within = by.compare("ult", bits)
    beyond = a.op("ashr", bits - 1) if instruction == "ashr" else a.like(0)
    return within.select(a.op(instruction, by), beyond)


def combine(combiner: str, element: Element, total: Value, value: Value) -> Value:
    return rounded(_compute(combining_op(combiner, element), [total, value], element), element)


def neutral(builder: Builder, combiner: str, element: Element) -> Value:
    """The combiner's identity; for a sum of floats that is -0, which leaves even -0 unchanged."""
    number = -0.0 if combiner == "add" else identity(combiner, element)
    return builder.literal(number, register_type(element))


def combine_lanes(combiner: str, element: Element, vector: Value) -> Value:
    name = combining_op(combiner, element)
    if name in _EXTREMES and vector.lanes > 1:
        return _extreme_lane(_EXTREMES[name], vector)
    if name in _INTRINSICS:
        return vector.reduced(_INTRINSICS[name])
    start = [neutral(vector.builder, combiner, element)] * element.is_float
    return vector.reduced(_INSTRUCTIONS[name], *start)


def _extreme_lane(predicate: str, vector: Value) -> Value:
    """In halves, which overlap if the count is odd. NaN is looked for once, and meanwhile."""
    has_nan = vector.compare("uno", vector).reduced("or")
    while vector.lanes > 1:
        half = ceil_div(vector.lanes, 2)
        a, b = map(vector.shuffled, (range(half), range(vector.lanes - half, vector.lanes)))
        vector = a.compare(predicate, b).select(a, b)
    return has_nan.select(vector.like(float("nan")), vector)
