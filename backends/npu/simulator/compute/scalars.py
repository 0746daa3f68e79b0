"""Python expressions for the scalar ops of control code. Integers are signed, and `i1` is a bool.

Each has the meaning that it has in a kernel, whose table has shortcuts for what a core does most.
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

from .....dialects.tile.scalars import (
    IF_POSITIVE,
    MEANINGS,
    constant_value,
    evaluator,
    predicate_of,
)
from .....dialects.vector.types import lane_shape
from .....support.ir.ir_types import element_of
from .....support.ir.locations import blaming
from .....support.tensors.elements import BOOL, F32, F64, Element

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


def constant_of(op: arith.ConstantOp) -> Any:
    """A number, or an array with all the lanes of a vector."""
    with blaming(op):
        value, shape = constant_value(op), lane_shape(op.result.type)
    return np.resize(value, shape) if shape else value.item()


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
        general = ""
        if "{general}" in template:
            general = f"{refer(_on_numbers(op))}({', '.join(operands)})"
        return template.format(*operands, general=general, mask=(1 << source.bits) - 1)

    if isinstance(op, arith.CmpiOp) and source != BOOL:
        relation = f"{{0}} {_RELATIONS[predicate_of(op)[-2:]]} {{1}}"
        return filled(relation + IF_POSITIVE if predicate_of(op).startswith("u") else relation)
    meaning = MEANINGS.get(op.name)
    if meaning is None or meaning.on_numbers is None or BOOL in (source, result):
        return filled("{general}")
    exact = filled(meaning.on_numbers)
    if meaning.wraps:
        half = 1 << result.bits - 1
        return f"(({exact}) + {half} & {2 * half - 1}) - {half}"
    return f"{refer(_rounding(result))}({exact})" if result.is_float and result != F64 else exact


def affine_expressions(map: AffineMap, operands: Sequence[str]) -> list[str]:
    def text(part: AffineExpr) -> str:
        if isinstance(part, AffineBinaryOpExpr):
            return _AFFINE[part.kind].format(text(part.lhs), text(part.rhs))
        if isinstance(part, AffineDimExpr | AffineSymExpr):
            first = map.num_dims if isinstance(part, AffineSymExpr) else 0
            return operands[first + part.position]
        assert isinstance(part, AffineConstantExpr)
        return f"({part.value})"

    return [text(result) for result in map.results]
