"""The symbolic sizes of an exported program as named dimensions."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, cast

import torch

from ...dialects.program.signature import Port, check_dims, dimension_names
from ...support.errors import TegulaError

_UNCHECKED_MINIMUM = 2  # PyTorch traces as if no size were 0 or 1, but lets those through.


class Dimensions:
    """A symbol has the name of its `torch.export.Dim`, or else that of its first input and axis.

    Any other size is an expression of those, such as `2*batch`.
    """

    def __init__(self, inputs: Mapping[str, torch.Tensor], ranges: Mapping[Any, Any]) -> None:
        self._ranges, self._symbols, self._expressions = ranges, dict[str, str](), dict[str, Any]()
        sizes = {
            f"{name}.{axis}": size
            for name, tensor in inputs.items()
            for axis, size in enumerate(cast(Sequence[Any], tensor.shape))
            if _varies(size)
        }
        for position, size in sizes.items():
            if (expression := size.node.expr).is_symbol:
                self._symbols.setdefault(str(expression), _given_name(size) or position)
        self._expressions.update((str(self.name_of(x)), x.node.expr) for x in sizes.values())
        environments = {id(x.node.shape_env): x.node.shape_env for x in sizes.values()}
        self._assumptions = [x.expr for each in environments.values() for x in each.guards]

    def name_of(self, size: Any) -> int | str:
        if not _varies(size):
            return int(size)
        return re.sub(r"\w+", lambda word: self._symbols.get(word[0], word[0]), str(size.node.expr))

    def completed(self, inputs: Sequence[Port], dims: Mapping[str, int]) -> dict[str, int]:
        """With the sizes that follow from these. All must be what the program was exported for."""
        check_dims(inputs, dims)
        sizes = dict(dims)
        known = self._symbol_values(sizes)
        for name in dimension_names(inputs):
            expression = self._expressions[name]
            value = expression.subs(known)
            if value.is_number and sizes.setdefault(name, int(value)) != value:
                raise TegulaError(f"dimension '{name}' must be {value}, but is {sizes[name]}")
            if name in sizes and (limits := self._ranges.get(expression)):
                least = limits.lower if limits.lower > _UNCHECKED_MINIMUM else 0
                if not least <= sizes[name] <= limits.upper:
                    bound = (
                        f"at least {least}" if sizes[name] < least else f"at most {limits.upper}"
                    )
                    message = f"dimension '{name}' was exported for {bound}, but is {sizes[name]}"
                    raise TegulaError(message)
        return sizes

    def were_assumed(self, sizes: Mapping[str, int]) -> bool:
        """Whether all holds that PyTorch assumed of sizes, also while it decomposed the program."""
        if 0 in sizes.values():
            return False
        known = self._symbol_values(sizes)
        try:
            outcomes = [each.subs(known) for each in self._assumptions]
        except (ArithmeticError, AssertionError, TypeError):
            return False
        return all(each.free_symbols or each for each in outcomes)

    def _symbol_values(self, sizes: Mapping[str, int]) -> dict[Any, int]:
        """A symbol that is no size itself follows from one such as `2*half + 1`."""
        given = {name: x for name, x in self._expressions.items() if name in sizes}
        known = {x: sizes[name] for name, x in given.items() if x.is_symbol}
        for name, expression in given.items():
            if len(unknown := expression.free_symbols - known.keys()) != 1:
                continue
            (symbol,) = unknown
            offset, term = expression.subs(known).as_coeff_Add()
            factor, rest = term.as_coeff_Mul()
            if rest == symbol:
                known[symbol], excess = divmod(sizes[name] - int(offset), int(factor))
                if excess or known[symbol] < 0:
                    raise TegulaError(f"dimension '{name}' cannot be {sizes[name]}")
        return known


def _varies(size: Any) -> bool:
    return type(size) is not int and not size.node.expr.is_number


def _given_name(size: Any) -> str | None:
    """A `.pt2` file does not keep these."""
    environment = size.node.shape_env
    sources: Sequence[Any] = environment.var_to_sources.get(size.node.expr, ())
    names: dict[str, str] = environment.source_name_to_debug_name
    return next((names[source.name] for source in sources if source.name in names), None)
