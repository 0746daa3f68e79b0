"""Python expressions for the scalar ops of control code. Integers are signed, and `i1` is a bool.

What a core does most needs no NumPy. The rest has the meaning that it has in a kernel.
"""

import array
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from xdsl.dialects import arith
from xdsl.ir import Operation
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineMap,
    AffineSymExpr,
)

from ....dialects.tile.scalars import evaluator, predicate_of
from ....support.ir.ir_types import element_of
from ....support.tensors.elements import BOOL, F32, F64, Element

# {0} and {1} are the operands, and {slow} is the general way. These results are then wrapped.
_WRAPPING = {
    "arith.addi": "{0} + {1}",
    "arith.subi": "{0} - {1}",
    "arith.muli": "{0} * {1}",
    "arith.shli": "{0} << {1} if 0 <= {1} < 64 else 0",
    "arith.trunci": "{0}",
    "arith.index_cast": "{0}",
    "arith.extui": "{0} & {mask}",
    "arith.index_castui": "{0} & {mask}",
    "arith.floordivsi": "{0} // {1} if {1} else 0",
    "arith.ceildivsi": "-(-{0} // {1}) if {1} else 0",
}
_IF_POSITIVE = " if {0} >= 0 and {1} > 0 else {slow}"
_INTEGER = {
    "arith.andi": "{0} & {1}",
    "arith.ori": "{0} | {1}",
    "arith.xori": "{0} ^ {1}",
    "arith.maxsi": "{0} if {0} > {1} else {1}",
    "arith.minsi": "{0} if {0} < {1} else {1}",
    "arith.extsi": "{0}",
    "arith.shrsi": "{0} >> {1} if {1} >= 0 else {slow}",
    "arith.shrui": "{0} >> {1}" + _IF_POSITIVE,
    **dict.fromkeys(("arith.divsi", "arith.divui"), "{0} // {1}" + _IF_POSITIVE),
    **dict.fromkeys(("arith.remsi", "arith.remui"), "{0} % {1}" + _IF_POSITIVE),
}
# These are exact enough in a double that rounding it to f32 gives the right result.
_FLOAT = {
    "arith.addf": "{0} + {1}",
    "arith.subf": "{0} - {1}",
    "arith.mulf": "{0} * {1}",
    "arith.divf": "{0} / {1} if {1} else {slow}",
    "arith.negf": "-{0}",
    "arith.extf": "{0}",
    "arith.truncf": "{0}",
}
_RELATIONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_AFFINE = {
    AffineBinaryOpKind.Add: "({} + {})",
    AffineBinaryOpKind.Mul: "({} * {})",
    AffineBinaryOpKind.Mod: "({} % ({} or 1))",
    AffineBinaryOpKind.FloorDiv: "({} // ({} or 1))",
    AffineBinaryOpKind.CeilDiv: "-(-{} // ({} or 1))",
}

Refer: TypeAlias = Callable[[object], str]
"""Gives a name by which the code can use a Python object."""


def _on_numbers(op: Operation) -> Callable[..., Any]:
    function, types = evaluator(op), [element_of(operand.type).dtype for operand in op.operands]
    return lambda *numbers: function(*map(np.array, numbers, types)).item()


def _rounding(element: Element) -> Callable[[float], float]:
    cell: Any = array.array("f", [0]) if element == F32 else np.zeros(1, element.dtype)

    def rounded(number: float) -> float:
        cell[0] = number
        return float(cell[0])

    return rounded


def expression(op: Operation, operands: Sequence[str], refer: Refer) -> str:
    source, result = element_of(op.operands[-1].type), element_of(op.results[0].type)

    def filled(template: str) -> str:
        slow = f"{refer(_on_numbers(op))}({', '.join(operands)})" if "{slow}" in template else ""
        return template.format(*operands, slow=slow, mask=(1 << source.bits) - 1)

    if isinstance(op, arith.CmpiOp) and source != BOOL:
        relation = f"{{0}} {_RELATIONS[predicate_of(op)[-2:]]} {{1}}"
        return filled(relation + _IF_POSITIVE * predicate_of(op).startswith("u"))
    if op.name in _WRAPPING and BOOL not in (source, result):
        half = 1 << result.bits - 1
        return f"(({filled(_WRAPPING[op.name])}) + {half} & {2 * half - 1}) - {half}"
    if op.name in _INTEGER and source != BOOL:
        return filled(_INTEGER[op.name])
    if op.name in _FLOAT:
        exact = filled(_FLOAT[op.name])
        return exact if result == F64 else f"{refer(_rounding(result))}({exact})"
    return filled("{slow}")


def affine_expressions(map: AffineMap, operands: Sequence[str]) -> list[str]:
    def text(part: AffineExpr) -> str:
        if isinstance(part, AffineBinaryOpExpr):
            return _AFFINE[part.kind].format(text(part.lhs), text(part.rhs))
        if isinstance(part, AffineDimExpr | AffineSymExpr):
            return operands[part.position + map.num_dims * isinstance(part, AffineSymExpr)]
        assert isinstance(part, AffineConstantExpr)
        return f"({part.value})"

    return [text(result) for result in map.results]
