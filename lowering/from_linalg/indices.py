"""Index values as affine expressions. A value that is no such expression is a variable."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from xdsl.dialects import arith
from xdsl.dialects.builtin import DYNAMIC_INDEX, AffineMapAttr, IndexType, IntegerAttr
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineExpr, AffineMap, AffineSet

from ...dialects.tile.indexed import variable
from ...dialects.tile.indexing import decode, value_of
from ...dialects.tile.ops import ApplyOp
from ...dialects.tile.scalars import predicate_of
from ...support.errors import TegulaError
from ...support.ir.ir_types import MAX_ELEMENTS
from ...support.maths.affine import Affine, Var

Index: TypeAlias = Sequence[Affine]


def index_of(value: SSAValue) -> Affine:
    """The patterns turn affine arithmetic into `tile.apply`, so one op is all there is to see."""
    match value.owner:
        case ApplyOp() as op:
            return op.expressions[0]
        case arith.ConstantOp(value=IntegerAttr(value=n)) if abs(n.data) <= MAX_ELEMENTS:
            return Affine.of(n.data)
        case _:
            return variable(value)


def evaluate(
    space: AffineMap | AffineSet, results: Iterable[AffineExpr], operands: Index
) -> list[Affine]:
    """`operands` has the dimensions of a map or a set, and then its symbols."""
    every = [AffineDimExpr(position) for position in range(len(operands))]
    dimensions, symbols = every[: space.num_dims], every[space.num_dims :]
    plain = tuple(result.replace_dims_and_symbols(dimensions, symbols) for result in results)
    variables = [Var(position, None) for position in range(len(operands))]
    decoded = decode(AffineMapAttr(AffineMap(len(operands), 0, plain)), variables)
    return [expression.substitute(dict(enumerate(operands))) for expression in decoded]


def applied(map: AffineMap, operands: Iterable[SSAValue]) -> list[Affine]:
    return evaluate(map, map.results, [index_of(operand) for operand in operands])


def mixed(numbers: Iterable[Any], values: Iterable[SSAValue]) -> list[Affine]:
    """A list such as `[1, %n]`, which an op keeps as numbers with gaps, and values for those."""
    numbers, values = list(numbers), list(values)
    if (gaps := numbers.count(DYNAMIC_INDEX)) != len(values):
        raise TegulaError(f"needs {gaps} operands for its '?', but has {len(values)}")
    return [index_of(values.pop(0)) if n == DYNAMIC_INDEX else Affine.of(n) for n in numbers]


def size_of(extent: Affine) -> int:
    if extent.terms:
        raise TegulaError("needs an extent that follows from shapes, not from data or from a loop")
    return extent.constant


def product(a: Affine, b: Affine) -> Affine | None:
    """If it is affine."""
    if a.terms and b.terms:
        return None
    return a * b.constant if a.terms else b * a.constant


def least_of(expression: Affine) -> list[Affine]:
    """Expressions whose minimum it is: it has those of `arith.minsi` and `maxsi` written out."""
    for atom, coefficient in expression.terms.items():
        op = value_of(atom).owner if isinstance(atom, Var) and type(coefficient) is int else None
        kind = "arith.minsi" if op and coefficient > 0 else "arith.maxsi"
        if isinstance(op, Operation) and op.name == kind:
            rest = expression - Affine.of(atom) * coefficient
            parts = (least_of(rest + index_of(x) * coefficient) for x in op.operands)
            return list(dict.fromkeys(each for part in parts for each in part))
    return [expression]


def conditions_of(truth: SSAValue) -> list[Affine] | None:
    """Expressions that are all negative exactly where an `i1` is true, if there are such."""
    match truth.owner:
        case arith.AndIOp() as op:
            first, second = map(conditions_of, op.operands)
            return first and second and first + second
        case arith.CmpiOp() as op if isinstance(op.lhs.type, IndexType):
            excess = index_of(op.lhs) - index_of(op.rhs)
            at_most, at_least = excess - 1, -excess - 1
            return {
                "slt": [excess],
                "sle": [at_most],
                "sgt": [-excess],
                "sge": [at_least],
                "eq": [at_most, at_least],
            }.get(predicate_of(op))
        case _:
            return None
