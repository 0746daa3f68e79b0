"""PyTorch's symbolic sizes, which are expressions of SymPy, as ours."""

import functools
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from ...support.errors import TegulaError
from ...support.sizes import evaluated
from ...support.sizes.guards import assuming
from .arithmetic import computed, pinned

Expression: TypeAlias = Any

# By the names of SymPy's and PyTorch's classes. One with more than two operands is associative.
_OPERATORS = {
    "Add": "add",
    "Mul": "mul",
    **dict.fromkeys(("Pow", "PowByNatural"), "pow"),
    **dict.fromkeys(("FloorDiv", "CleanDiv"), "floordiv"),
    **dict.fromkeys(("Mod", "PythonMod"), "mod"),
    **dict.fromkeys(("IntTrueDiv", "FloatTrueDiv"), "truediv"),
    "Equality": "eq",
    "Unequality": "ne",
    "LessThan": "le",
    "StrictLessThan": "lt",
    "GreaterThan": "ge",
    "StrictGreaterThan": "gt",
    "And": "and_",
    "Or": "or_",
    "Not": "not_",
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{kind: getattr(operator, name) for kind, name in _OPERATORS.items()},
    **dict.fromkeys(("FloorToInt", "floor"), math.floor),
    **dict.fromkeys(("CeilToInt", "ceiling"), math.ceil),
    "TruncToInt": math.trunc,
    "ToFloat": float,
    "Min": min,
    "Max": max,
}


def expression_of(number: Any) -> Expression | None:
    """None for a plain number, and for a symbol that tracing has since fixed."""
    is_varying = hasattr(number, "node") and number.node.expr.free_symbols
    return number.node.expr if is_varying else None


class SizeSymbols:
    """`sizes` has what PyTorch's symbols stand for, and any expression that has its own name."""

    def __init__(self, sizes: Mapping[Expression, int] | None = None) -> None:
        self.sizes = dict(sizes or {})

    def given(self, dims: Mapping[str, int]) -> "SizeSymbols":
        return SizeSymbols({key: evaluated(size, dims) for key, size in self.sizes.items()})

    def knows(self, expression: Expression) -> bool:
        return expression in self.sizes or expression.free_symbols <= self.sizes.keys()

    def size(self, number: Any) -> int:
        """Of an `int` or a `SymInt`."""
        if (expression := expression_of(number)) is None:
            return int(number)
        return computed(int, self.value(expression))

    def exact_size(self, number: Any) -> int | None:
        """None if it has an unknown symbol, or would need a guard."""
        try:
            with assuming(None):
                return self.size(number)
        except TegulaError:
            return None

    def value(self, expression: Expression) -> Any:
        """As `computed` gives it."""
        if expression in self.sizes:
            return self.sizes[expression]
        if expression.is_Symbol:
            raise TegulaError(f"the inputs do not tell the size that PyTorch calls {expression}")
        if not expression.free_symbols:
            return _plain(expression)
        if (function := _FUNCTIONS.get(type(expression).__name__)) is None:
            values = {x: pinned(self.value(x)) for x in expression.free_symbols}
            return _plain(expression.subs(values))
        first, *others = map(self.value, expression.args)
        apply = functools.partial(computed, function)
        return functools.reduce(apply, others, first) if others else apply(first)


def _plain(constant: Expression) -> float:
    if constant.is_Boolean:
        return bool(constant)
    return int(constant) if constant.is_Integer else float(constant)
