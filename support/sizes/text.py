"""Reads sizes and conditions. They are written as in Python, with any odd name in quotes."""

import ast
import functools
import operator
from collections.abc import Callable
from typing import Any

from ..errors import TegulaError
from .guards import SizeCondition
from .size import Size, larger, polynomial_of, smaller

_TEXTS_KEPT = 4096
_MOST_TERMS = 256  # A short product of sums has exponentially many.
_GRAMMAR = "use names, integers, +, -, *, //, %, min(a, b) and max(a, b)"
_OPERATORS: dict[type[ast.operator], Callable[[Any, Any], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: lambda a, b: a // b,
    ast.Mod: operator.mod,
}


class SizeText(str):
    """The text of a size, where a plain string would be taken for a name."""

    __slots__ = ()


def _size(node: ast.expr) -> int:
    match node:
        case ast.Constant(value=int(number)) if not isinstance(number, bool):
            return number
        case ast.Name(id=name) | ast.Constant(value=str(name)):
            return Size.named(name)
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_size(operand)
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            size = _OPERATORS[type(op)](_size(left), _size(right))
            if len(polynomial_of(size).terms) > _MOST_TERMS:
                raise ValueError(f"it has more than {_MOST_TERMS} terms")
            return size
        case ast.Call(func=ast.Name(id="min" | "max" as function), args=[a, b], keywords=[]):
            return (smaller if function == "min" else larger)(_size(a), _size(b))
        case _:
            raise ValueError(_GRAMMAR)


def _sizes(node: ast.expr) -> tuple[int, ...]:
    return tuple(map(_size, node.elts if isinstance(node, ast.Tuple) else [node]))


def _condition(node: ast.expr) -> SizeCondition:
    if not isinstance(node, ast.Compare) or len(node.ops) != 1:
        raise ValueError("it must be one comparison")
    difference = polynomial_of(_size(node.left) - _size(node.comparators[0]))
    at_most, at_least = SizeCondition(difference, "<="), SizeCondition(-difference, "<=")
    conditions: dict[type[ast.cmpop], SizeCondition] = {
        ast.LtE: at_most,
        ast.GtE: at_least,
        ast.Gt: at_most.negated(),
        ast.Lt: at_least.negated(),
        ast.Eq: SizeCondition(difference, "=="),
        ast.NotEq: SizeCondition(difference, "!="),
    }
    if type(node.ops[0]) not in conditions:
        raise ValueError("compare with <, <=, ==, !=, >= or >")
    return conditions[type(node.ops[0])]


@functools.lru_cache(_TEXTS_KEPT)
def _read(text: str, what: str, convert: Callable[[ast.expr], Any]) -> Any:
    try:
        return convert(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, RecursionError, MemoryError):
        cause = _GRAMMAR
    except (ValueError, ZeroDivisionError) as error:
        cause = str(error)
    raise TegulaError(f"{text!r:.80} is not {what}: {cause}")


def parse_size(text: str) -> int:
    return _read(text, "a size", _size)


def parse_sizes(text: str) -> tuple[int, ...]:
    return _read(text, "a list of sizes", _sizes)


def parse_condition(text: str) -> SizeCondition:
    return _read(text, "a condition on sizes", _condition)
