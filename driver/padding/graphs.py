"""A source's graph at any sizes, and the work that trying one takes."""

import dataclasses
import functools
from collections.abc import Mapping
from contextlib import suppress

from xdsl.dialects import func

from ...dialects.ccuo.bindings import BindSizeOp
from ...dialects.ccuo.ops import OperatorOp
from ...dialects.program.module import entry_point
from ...passes.graph.precision import LowerPrecision
from ...passes.graph.recognize import Recognize
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.ir.locations import error_at
from ...support.ir.rewriting import ops_in
from ..converting import converted
from ..opened import Opened
from ..pipelines import Pipeline
from ..runner import apply

# Work is counted and not timed, so that a compile is repeatable. Its unit is the reading of one op,
# about 0.2 ms. Each part of the trial gets this much, beyond what is always tried.
BUDGET = 5_000
_OPS_OF_ANY_GRAPH = 5
_ELEMENTS_PER_OP = 20_000
_GRAPHS_KEPT = 4


def reading_work(graph: func.FuncOp) -> int:
    return sum(1 for _ in graph.walk()) + _OPS_OF_ANY_GRAPH


def comparing_work(graph: func.FuncOp) -> int:
    """For one draw of inputs, which is run both padded and not."""
    elements = sum(spec_of(result).count for op in graph.walk() for result in op.results)
    return reading_work(graph) + 2 * elements // _ELEMENTS_PER_OP


class Graphs:
    """Only an int8 convolution's scale spans positions, so only then does the precision count."""

    def __init__(self, source: Opened, narrowing: LowerPrecision | None = None) -> None:
        self.source, self._narrowing = source, narrowing and _with_dynamic_scales(narrowing)
        self.has_quantized = False
        self._read = functools.lru_cache(_GRAPHS_KEPT)(self._read_anew)

    def at(self, dims: Mapping[str, int]) -> func.FuncOp:
        return self._read(frozenset(dims.items()))

    def takes(self, dims: Mapping[str, int]) -> bool:
        try:
            self.at(dims)
        except TegulaError:
            return False
        return True

    def _read_anew(self, dims: frozenset[tuple[str, int]]) -> func.FuncOp:
        module = converted(self.source.module(dict(dims)))
        for binding in ops_in(module, BindSizeOp):
            raise error_at(binding, "this model cannot be padded: values decide one of its shapes")
        if self._narrowing and any("conv" in x.name for x in ops_in(module, OperatorOp)):
            apply(module, Pipeline((Recognize(), self._narrowing)))
            self.has_quantized = True
        return entry_point(module)


def _with_dynamic_scales(narrowing: LowerPrecision) -> LowerPrecision | None:
    """None if it has none. `auto` would round the true size and the bucket in different ways."""
    if narrowing.activations not in ("auto", "dynamic"):
        return None
    with suppress(TegulaError):  # Nothing is int8 by name.
        return dataclasses.replace(narrowing, activations="dynamic")
    return narrowing if narrowing.lowers_precision == "i4" else None
