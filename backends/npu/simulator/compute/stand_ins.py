"""Python functions in place of a design's C++ kernels."""

import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Attribute
from xdsl.utils.hints import isa

from .....support.devices.npu import Npu
from .....support.errors import TegulaError, crash
from .....support.ir.ir_types import element_of
from .....support.tensors.elements import convert
from ..engine.memory import MemRefView


@dataclass(frozen=True)
class StandIn:
    """`function` gets an array for each memref and a number for the rest. A stub has none."""

    name: str
    function: Callable[..., Any] | None
    cost: float | Callable[..., float]
    """Cycles, or a function of the same arguments that gives those."""
    updates: Sequence[int] = ()
    """The arguments that it is known to read and then write."""
    products: Mapping[str, int] = field(default_factory=dict[str, int])
    """Its multiply-adds, by matrix instruction."""

    def _call(self, function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        try:
            return function(*(x.array if isinstance(x, MemRefView) else x for x in arguments))
        except TegulaError:
            raise
        except Exception as error:
            raise crash(f"the stand-in for @{self.name}", error) from error

    def run(self, arguments: Sequence[Any], types: Sequence[Attribute]) -> list[Any]:
        assert self.function
        result = self._call(self.function, arguments)
        results = np.ravel(result) if types else np.empty(0)
        if len(results) != len(types) or results.dtype == object:
            raise TegulaError(f"the stand-in for @{self.name} must return {len(types)} numbers")
        elements = (element_of(type).signless for type in types)
        return [convert(np.asarray(x), to).item() for x, to in zip(results, elements, strict=True)]

    def cycles(self, arguments: Sequence[Any]) -> float:
        cycles: Any = self._call(self.cost, arguments) if callable(self.cost) else self.cost
        if not (isinstance(cycles, numbers.Real) and 0 <= float(cycles) < math.inf):
            raise TegulaError(f"the cycles of @{self.name} must be 0 or more, but are {cycles!r}")
        return float(cycles)


def streaming_cycles(function: func.FuncOp, npu: Npu) -> float:
    """The least that it could take: one vector of its largest buffer in each cycle."""
    buffers = (x for x in function.function_type.inputs if isa(x, MemRefType))
    sizes = (
        math.prod(max(n, 1) for n in x.get_shape()) * element_of(x.element_type).bits
        for x in buffers
    )
    return math.ceil(max(sizes, default=1) / npu.timing.vector_bits)
