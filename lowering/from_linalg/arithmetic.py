"""Arithmetic on indices becomes `tile.apply` wherever it is affine."""

from collections.abc import Sequence

from xdsl.dialects import affine, arith, func
from xdsl.dialects.builtin import IndexType, IntegerAttr, IntegerType
from xdsl.ir import Operation
from xdsl.utils.hints import isa

from ...support.errors import TegulaError
from ...support.ir.assumptions import recording_guards
from ...support.ir.ir_types import MAX_ELEMENTS
from ...support.maths.affine import Affine
from ...support.sizes import is_static, lower_bound, require_at_most
from .builder import NestBuilder, Patterns
from .indices import applied, index_of, product
from .views import view_of

PATTERNS = Patterns()
_DIVISIONS = ("floordivsi", "ceildivsi", "ceildivui", "divsi", "divui", "remsi", "remui")
_ALLOCATIONS = ("tensor.empty", "bufferization.alloc_tensor", "memref.alloc", "memref.alloca")


def _divided(kind: str, a: Affine, divisor: int) -> Affine | None:
    """Only `floordivsi` and `ceildivsi` round a negative number as an index expression does."""
    if lower_bound(divisor) < 1 or (a.minimum() < 0 and kind not in ("floordivsi", "ceildivsi")):
        return None
    if kind.startswith("rem"):
        return a % divisor
    return (a + divisor - 1 if kind.startswith("ceil") else a) // divisor


def _combined(kind: str, a: Affine, b: Affine) -> Affine | None:
    if kind in _DIVISIONS:
        return None if b.terms else _divided(kind, a, b.constant)
    return {"addi": a + b, "subi": a - b, "muli": product(a, b)}[kind]


def _is_extent(division: Operation, a: Affine, b: Affine) -> bool:
    """Whether every call divides these sizes to allocate, as for a window that must fit."""

    def allocates(op: Operation) -> bool:
        if op.name in ("arith.addi", "arith.subi", "arith.muli"):
            return any(allocates(use.operation) for use in op.results[0].uses)
        return op.name in _ALLOCATIONS and isinstance(op.parent_op(), func.FuncOp)

    is_of_sizes = not (a.terms or b.terms) and lower_bound(b.constant) >= 1
    return is_of_sizes and any(allocates(use.operation) for use in division.results[0].uses)


def _is_moderate(index: Affine) -> bool:
    """Beyond this an expression is slow to analyse, or may wrap round."""
    numbers = (number for number in index.numbers() if is_static(number))
    return not index.is_too_long and all(abs(number) <= MAX_ELEMENTS for number in numbers)


@PATTERNS.of(*(f"arith.{kind}" for kind in ("addi", "subi", "muli", *_DIVISIONS)))
def index_arithmetic(op: Operation, builder: NestBuilder) -> None:
    if isinstance(op.results[0].type, IndexType):
        kind, (a, b) = op.name.removeprefix("arith."), map(index_of, op.operands)
        result = _combined(kind, a, b)
        if result is None and kind in ("divsi", "divui") and _is_extent(op, a, b):
            message = f"'{op.name}' computes an extent from {a.constant}, which may not be negative"
            with recording_guards(builder.module):
                require_at_most(0, a.constant, message)
            result = a // b.constant
        if result is not None and _is_moderate(result):
            builder.replace(builder.value(result))


@PATTERNS.of("arith.minsi", "arith.maxsi", "arith.minui", "arith.maxui")
def extreme_of_sizes(op: Operation, builder: NestBuilder) -> None:
    if isinstance(op.results[0].type, IndexType):
        indices = [index_of(operand) for operand in op.operands]
        is_signed = op.name.endswith("si") or all(index.minimum() >= 0 for index in indices)
        if is_signed and not any(index.terms for index in indices):
            builder.replace(builder.value(builder.extreme(op.name.replace("ui", "si"), indices)))


@PATTERNS.of("arith.index_cast")
def cast_to_index(op: arith.IndexCastOp, builder: NestBuilder) -> None:
    """C's loops count in i32, and their indices come back through such casts."""
    if not (isinstance(op.result.type, IndexType) and isa(op.input.type, IntegerType)):
        return
    match op.input.owner:
        case arith.ConstantOp(value=IntegerAttr(value=number)):
            builder.replace(builder.number(number.data, IndexType()))
        case arith.IndexCastOp(input=index):
            half = 1 << op.input.type.bitwidth - 1
            if op.input.type.bitwidth == 64 or (index_of(index) + half).is_within(2 * half):
                builder.replace(index)
        case _:
            pass


@PATTERNS.of("affine.apply", "affine.min", "affine.max")
def affine_map(op: affine.ApplyOp, builder: NestBuilder) -> None:
    results: Sequence[Affine] = applied(op.map.data, op.operands)
    if not results:
        raise TegulaError("needs a map with a result")
    name = "arith.maxsi" if op.name == "affine.max" else "arith.minsi"
    builder.replace(builder.value(builder.extreme(name, results)))


@PATTERNS.of("memref.dim", "tensor.dim")
def extent(op: Operation, builder: NestBuilder) -> None:
    shape, axis = view_of(op.operands[0]).shape, index_of(op.operands[1])
    if axis.terms or not is_static(axis.constant) or not 0 <= axis.constant < len(shape):
        raise TegulaError(f"needs a constant axis below {len(shape)}")
    builder.replace(builder.value(shape[axis.constant]))
