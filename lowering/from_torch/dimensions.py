"""The symbolic sizes of an exported program as named dimensions, and the sizes that it is for."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any, cast

import torch

from ...dialects.program.signature import Port
from ...support.errors import TegulaError
from ...support.sizes import Size, is_static
from .arithmetic import computed, required
from .symbols import Expression, SizeSymbols, expression_of
from .tensors import spec_of

_UNCHECKED_MINIMUM = 2  # PyTorch traces as if no size were 0 or 1, but lets those through.
_NO_LIMIT = 2**62


class Dimensions:
    """A symbol has the name of its `torch.export.Dim`, or else that of its first input and axis."""

    def __init__(self, inputs: Mapping[str, torch.Tensor], ranges: Mapping[Any, Any]) -> None:
        sizes = {
            f"{name}.{axis}": size
            for name, tensor in inputs.items()
            for axis, size in enumerate(cast(Sequence[Any], tensor.shape))
            if expression_of(size) is not None
        }
        self.symbols, self.examples = SizeSymbols(), dict[str, int]()
        known = self.symbols.sizes
        for position, size in sorted(sizes.items(), key=lambda x: not x[1].node.expr.is_symbol):
            expression, environment = size.node.expr, size.node.shape_env
            for symbol in sorted(expression.free_symbols - known.keys(), key=str):
                name = _given_name(environment, symbol)
                name = name or (position if expression.is_symbol else str(symbol))
                known[symbol] = Size.named(name)
                self.examples[name] = int(environment.backed_var_to_val[symbol])
            if self.symbols.exact_size(size) is None:
                known[expression], self.examples[position] = Size.named(position), size.node.hint
        used = dict.fromkeys([*known, *(x.node.expr for x in sizes.values())])
        self._ranges = {x: _limits(ranges[x]) for x in used if x in ranges}
        environments = {id(x.node.shape_env): x.node.shape_env for x in sizes.values()}
        guards = (each.replace(x.expr) for each in environments.values() for x in each.guards)
        self._assumptions = list(filter(self.symbols.knows, guards))

    def port(self, name: str, example: torch.Tensor) -> Port:
        """An extent that no formula gives is named after its axis."""
        sizes = enumerate(map(self.symbols.exact_size, example.shape))
        shape = tuple(f"{name}.{axis}" if size is None else size for axis, size in sizes)
        return Port(name, shape, spec_of(example).element)

    def within_ranges(self, sizes: Mapping[str, int]) -> dict[str, int]:
        """The nearest for which the program was exported."""
        limits = {getattr(self.symbols.value(x), "name", ""): y for x, y in self._ranges.items()}
        ranges = {name: limits.get(name, (0, _NO_LIMIT)) for name in sizes}
        return {name: min(max(sizes[name], low), high) for name, (low, high) in ranges.items()}

    def require_ranges(self, symbols: SizeSymbols) -> None:
        for expression, (low, high) in self._ranges.items():
            size, declared = symbols.value(expression), self.symbols.value(expression)
            subject = f"dimension '{getattr(declared, 'name', None) or declared}' was exported for"
            found = f", but is {size}" if is_static(size) else ""
            required(computed(operator.ge, size, low), f"{subject} at least {low}{found}")
            if high < _NO_LIMIT:
                required(computed(operator.le, size, high), f"{subject} at most {high}{found}")

    def unmet_assumption(self, symbols: SizeSymbols) -> Expression | None:
        """Of those that PyTorch made, also while it decomposed the program. The others guard."""
        for assumption in self._assumptions:
            try:
                if not symbols.value(assumption):
                    return assumption
            except (ArithmeticError, AssertionError, TypeError, TegulaError):
                return assumption
        return None


def _limits(bounds: Any) -> tuple[int, int]:
    low = int(bounds.lower) if bounds.lower > _UNCHECKED_MINIMUM else 0
    return low, int(bounds.upper) if bounds.upper < _NO_LIMIT else _NO_LIMIT


def _given_name(environment: Any, symbol: Expression) -> str | None:
    """A `.pt2` file does not keep these. A `Dim` that only others derive from is its own source."""
    names: dict[str, str] = environment.source_name_to_debug_name
    sources: Sequence[Any] = environment.var_to_sources.get(symbol, ())
    found = (names.get(x.name, getattr(x, "source_name", "")) for x in sources)
    return next(filter(str.isidentifier, found), None)
