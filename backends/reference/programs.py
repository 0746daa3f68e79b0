"""Graphs run by their contracts' references, and kernels by the `tile` interpreter."""

import functools
import time
from collections.abc import Mapping, Sequence

import numpy as np
from xdsl.dialects import func

from ...dialects.ccuo.constants import ConstantOp
from ...dialects.ccuo.evaluate import evaluate, require_references
from ...dialects.ccuo.ops import OperatorOp
from ...dialects.program.module import inputs_of
from ...dialects.program.signature import ports, sizes_of
from ...dialects.tile.interpreter import interpret
from ...support.ir.assumptions import assumptions_of
from ...support.ir.locations import source_location
from ...support.ir.rewriting import ops_in
from ...support.tensors.elements import Array
from ..runtime.frames import PLAIN, RunMode
from ..runtime.guards import check_guards
from ..runtime.host import PythonExecutor
from ..runtime.report import Launch, Timing


class GraphProgram:
    """A whole graph as one launch of tier 1."""

    arena_bytes = 0

    def __init__(self, graph: func.FuncOp) -> None:
        require_references(graph)
        self._graph, self._inputs = graph, ports(inputs_of(graph))
        self._guards = assumptions_of(graph.parent_op() or graph).guards
        operators = tuple(op.CONTRACT.name for op in ops_in(graph, OperatorOp))
        self.launches = [
            Launch(graph.sym_name.data, operators, "reference", 1, source_location(graph))
        ]
        self.weight_bytes = sum(op.array.nbytes for op in ops_in(graph, ConstantOp))

    def run(
        self, inputs: Sequence[Array], mode: RunMode = PLAIN, sizes: Mapping[str, int] | None = None
    ) -> tuple[list[Array], list[Timing]]:
        sizes = sizes_of(self._inputs, inputs) if sizes is None else sizes
        check_guards(self._guards, sizes)
        start = time.perf_counter()
        # A reference may return a view of an input or a weight, and the caller owns its outputs.
        outputs = [
            np.array(output, order="C") for output in evaluate(self._graph.body.block, inputs)
        ]
        return outputs, [Timing(self.launches[0], time.perf_counter() - start)]


def interpreting(kernels: Sequence[func.FuncOp]) -> PythonExecutor:
    return PythonExecutor(
        [functools.partial(interpret, kernel) for kernel in kernels], takes_sizes=True
    )
