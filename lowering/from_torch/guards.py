"""The conditions on sizes under which a program was traced, which PyTorch keeps as Python text.

The text may come from a file, so it is interpreted here and never run.
"""

import ast
import functools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any

from ...support.errors import TegulaError
from ...support.tensors.elements import Shape
from .arithmetic import SizeClaim, computed, required
from .trees import Tree

_KINDS = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.Pow: "pow",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.BitAnd: "and_",
    ast.BitOr: "or_",
    ast.BitXor: "xor",
    ast.USub: "neg",
    ast.UAdd: "pos",
    ast.Not: "not_",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
}
_OPERATORS: dict[type, Any] = {kind: getattr(operator, name) for kind, name in _KINDS.items()}
_NAMES: dict[str, Any] = {
    **{f"math.{name}": value for name, value in vars(math).items() if name[0] != "_"},
    **{each.__name__: each for each in (abs, min, max, round, int, float)},
    "torch.sym_float": float,
    "torch.sym_int": int,
    "torch.sym_max": max,
    "torch.sym_min": min,
    "torch._sym_sqrt": math.sqrt,
    "cast_symbool_to_symint_guardless": int,
    "inf": math.inf,
}
_OF_LAYOUT = ".stride()", ".storage_offset()"  # A model's inputs are arrays, which have neither.


class Guards:
    """`arguments` is the tree of (args, kwargs), and `names` are those of `forward`'s arguments."""

    def __init__(self, code: Sequence[str], arguments: Tree, names: Sequence[str]) -> None:
        self._code = [text for text in code if not any(part in text for part in _OF_LAYOUT)]
        args, kwargs = arguments.children or (Tree(()), Tree(()))
        keys = [*names[: len(args.children or ())], *(kwargs.keys or ())]
        children = [*(args.children or ()), *(kwargs.children or ())]
        self._arguments = Tree(children, keys if len(keys) == len(children) else None)

    def require(self, shapes: Sequence[Shape]) -> None:
        """With a shape for each leaf of the arguments. Symbolic ones are checked at each call."""
        for text in self._code:
            try:
                holds = self._value(ast.parse(text, mode="eval").body, shapes)
            except ArithmeticError:
                holds = False
            except (SyntaxError, LookupError, TypeError, ValueError, RecursionError):
                raise TegulaError(f"this guard of the program cannot be checked: {text}") from None
            try:
                required(holds, f"the program was exported only for {text}")
            except TegulaError as error:
                given = ", ".join(str(list(shape)) for shape in shapes)
                notes = [f"the inputs have the shapes {given}", "export it for these sizes too"]
                raise TegulaError(error.message, notes=notes) from None

    def _value(self, node: ast.expr, shapes: Sequence[Shape]) -> Any:
        def value(inner: ast.expr) -> Any:
            return self._value(inner, shapes)

        match node:
            case ast.Constant(value=int() | float() as number):
                return number
            case ast.Subscript(ast.Call(ast.Attribute(tensor, "size"), []), axis):
                return shapes[self._leaf(_path(tensor))][int(value(axis))]
            case ast.UnaryOp(op, x):
                return computed(_OPERATORS[type(op)], value(x))
            case ast.BinOp(a, op, b):
                return computed(_OPERATORS[type(op)], value(a), value(b))
            case ast.Compare(a, ops, others):
                steps = zip(ops, (a, *others), others, strict=False)
                return _all(
                    computed(_OPERATORS[type(op)], value(x), value(y)) for op, x, y in steps
                )
            case ast.BoolOp(op, terms):
                outcomes = map(value, terms)
                return _all(outcomes) if isinstance(op, ast.And) else any(outcomes)
            case ast.IfExp(condition, a, b):
                return value(a if value(condition) else b)
            case ast.Call(ast.Name("min" | "max" as name), [_, _, *_] as arguments, []):
                choice = functools.partial(computed, _NAMES[name])
                return functools.reduce(choice, map(value, arguments))
            case ast.Call(function, arguments, []):
                return computed(_NAMES[ast.unparse(function)], *map(value, arguments))
            case _:
                return _NAMES[ast.unparse(node)]

    def _leaf(self, path: Sequence[object]) -> int:
        """The tracer may have seen the arguments flattened, or as `*args` and `**kwargs`."""
        first, *rest = path
        ways = [path, [f"{first}_{rest[0]}", *rest[1:]], rest] if rest else [path]
        if first == "flat_args" and isinstance(rest[0], int):
            return rest[0]
        for way in ways:
            if (leaf := self._arguments.leaf_at(way)) is not None:
                return leaf
        raise LookupError


def _all(outcomes: Iterable[Any]) -> SizeClaim | bool:
    """Like `all`, but it leaves what depends on sizes untested."""
    whole: SizeClaim | bool = True
    for outcome in outcomes:
        if isinstance(outcome, SizeClaim):
            whole = computed(_OPERATORS[ast.BitAnd], whole, outcome)
        elif not outcome:
            return False
    return whole


def _path(node: ast.expr) -> list[object]:
    """The keys in `L['x'][0].field`."""
    match node:
        case ast.Name("L"):
            return []
        case ast.Attribute(inner, name):
            return [*_path(inner), name]
        case ast.Subscript(inner, key):
            return [*_path(inner), ast.literal_eval(key)]
        case _:
            raise LookupError
