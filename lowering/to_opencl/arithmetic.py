"""`arith` and `math`, lane by lane."""

from collections.abc import Callable
from functools import partial

from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue

from ...dialects.tile.scalars import predicate_of
from ...dialects.vector.values import constant_lanes, value_type
from ...support.tensors.elements import F16, Element
from . import floats, integers
from .expressions import Code, call, cast, integer, prefix, stored_type
from .frame import Entry, FunctionWriter, Lanes
from .integers import signed, unsigned

Extension = Callable[[int, Code], Code]


def element_of(value: SSAValue) -> Element:
    return value_type(value).element


def lane_count(value: SSAValue) -> int:
    return value_type(value).lanes or 1


def binary(name: str, element: Element) -> Callable[[Code, Code], Code]:
    """The op of `arith` with this name, on scalars of that type."""
    return floats.BINARY[name] if element.is_float else partial(integers.BINARY[name], element.bits)


def _each_lane(function: Callable[..., Code], writer: FunctionWriter, op: Operation) -> Lanes:
    return list(map(function, *map(writer.lanes, op.operands)))


def _binary(name: str, writer: FunctionWriter, op: Operation) -> Lanes:
    return _each_lane(binary(name, element_of(op.results[0])), writer, op)


def _shift_right(name: str, writer: FunctionWriter, op: Operation) -> Lanes:
    """If part of a narrow integer may become a factor, the helper `opaque` hides its origin."""
    bits, lanes = element_of(op.results[0]).bits, _binary(name, writer, op)
    if bits > 32 or not writer.kernel.multiplies_integers:
        return lanes
    extend = signed if name == "shrsi" else unsigned

    def hidden(x: Code, source: Code) -> Code:
        known = extend(bits, source).known
        if x.known.constant is not None or max(-known.low, known.high) >= 1 << 16:
            return x
        return call("opaque", x, type="int", known=x.known)

    return list(map(hidden, lanes, writer.lanes(op.operands[0])))


def _conversion(
    convert: Callable[[Element, Element, Code], Code], writer: FunctionWriter, op: Operation
) -> Lanes:
    source, to = element_of(op.operands[0]), element_of(op.results[0])
    return _each_lane(partial(convert, source, to), writer, op)


def _constant(writer: FunctionWriter, op: arith.ConstantOp) -> Lanes:
    numbers, element = constant_lanes(op.result), element_of(op.result)
    assert numbers is not None
    if element.is_float:
        return [floats.literal(number, element) for number in numbers]
    return [integer(int(number) & 1 if element.bits == 1 else int(number)) for number in numbers]


def _extend(extend: Extension, source: Element, to: Element, x: Code) -> Code:
    return extend(source.bits, x) if to.bits > source.bits else x


def _to_float(extend: Extension, source: Element, to: Element, x: Code) -> Code:
    return cast(extend(source.bits, x), stored_type(to))


def _to_integer(sign: str, source: Element, to: Element, x: Code) -> Code:
    """Unlike a cast, this is defined also for the numbers whose results a guard throws away."""
    type = sign + ("int" if to.bits <= 32 else "long")
    return call(f"convert_{type}", x, type=type)


def _resize_float(source: Element, to: Element, x: Code) -> Code:
    if to == F16:
        return floats.to_half(x)
    return cast(floats.from_half(x) if source == F16 else x, stored_type(to))


def _bitcast(source: Element, to: Element, x: Code) -> Code:
    return x if source == to else floats.from_bits(floats.to_bits(x), to)


def _negate(x: Code) -> Code:
    return prefix("-", x, x.type)


def _select(writer: FunctionWriter, op: Operation) -> Lanes:
    """Both sides are read first, or else their loads would wait behind a branch."""
    conditions, *sides = map(writer.lanes, op.operands)
    a, b = ([writer.named(x) if x.reads else x for x in side] for side in sides)
    if len(conditions) < len(a):
        conditions = [writer.named(conditions[0], is_truth=True)] * len(a)
    return list(map(partial(integers.select, element_of(op.results[0]).bits), conditions, a, b))


def _compare_integers(writer: FunctionWriter, op: arith.CmpiOp) -> Lanes:
    bits = element_of(op.lhs).bits
    return _each_lane(partial(integers.compare, predicate_of(op), bits), writer, op)


def _compare_floats(writer: FunctionWriter, op: arith.CmpfOp) -> Lanes:
    predicate = predicate_of(op)
    lanes = writer.named_lanes if predicate in ("one", "ueq", "ord", "uno") else writer.lanes
    return list(map(partial(floats.compare, predicate), *map(lanes, op.operands)))


def _extended_product(extend: Extension, writer: FunctionWriter, op: Operation) -> None:
    """Both halves of it. MLIR's canonicalizer makes this op of a wide product and a shift."""
    operands, bits = list(map(writer.named_lanes, op.operands)), element_of(op.results[0]).bits
    halves = partial(integers.multiply, bits), partial(integers.high_product, extend, bits)
    for result, half in zip(op.results, halves, strict=True):
        writer.define(result, list(map(half, *operands)))


_CONVERSIONS: dict[str, Callable[[Element, Element, Code], Code]] = {
    "extsi": partial(_extend, signed),
    "extui": partial(_extend, unsigned),
    "trunci": partial(_extend, unsigned),
    "index_cast": partial(_extend, signed),
    "sitofp": partial(_to_float, signed),
    "uitofp": partial(_to_float, unsigned),
    "fptosi": partial(_to_integer, ""),
    "fptoui": partial(_to_integer, "u"),
    "extf": _resize_float,
    "truncf": _resize_float,
    "bitcast": _bitcast,
}

ENTRIES: dict[str, Entry] = {
    **{f"arith.{name}": partial(_binary, name) for name in (*integers.BINARY, *floats.BINARY)},
    **{f"arith.{name}": partial(_shift_right, name) for name in ("shrui", "shrsi")},
    **{f"arith.{name}": partial(_conversion, each) for name, each in _CONVERSIONS.items()},
    **{
        f"math.{name}": partial(_each_lane, partial(floats.function, function))
        for name, function in floats.FUNCTIONS.items()
    },
    "arith.constant": _constant,
    "arith.negf": partial(_each_lane, _negate),
    "arith.select": _select,
    "arith.cmpi": _compare_integers,
    "arith.cmpf": _compare_floats,
    "arith.mulsi_extended": partial(_extended_product, signed),
    "arith.mului_extended": partial(_extended_product, unsigned),
    "vector.fma": partial(_each_lane, partial(floats.function, "fma")),
}
