"""The programs that a back end is tried on: one operator or a small graph, with its operands."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Region

from ...dialects.ccuo.contract import Arrays, Contract, Elementwise
from ...dialects.ccuo.evaluate import evaluate
from ...dialects.ccuo.graph import Graph, Tensor
from ...dialects.ccuo.sensitivity import output_bounds
from ...dialects.ccuo.tolerance import is_biased, working_type, worst_mismatch
from ...dialects.program.module import ENTRY, entry_point
from ...support.ir.ir_types import tensor_type
from ...support.ir.locations import inherit_location, node_location
from ...support.sizes import Size
from ...support.tensors.elements import Array, Element, TensorSpec

_LEAST_FOR_BIAS = 10_000  # Elements; with fewer, chance leans too.


@dataclass(frozen=True)
class Specimen:
    """`weights` are the positions of the operands that are compiled in as constants.

    An input's extent that is one of the `symbolic` ones is compiled as a size.
    """

    computes: Contract | Callable[..., Sequence[Tensor]]
    operands: Arrays
    weights: Collection[int] = ()
    symbolic: Collection[int] = ()

    @property
    def specs(self) -> list[TensorSpec]:
        return list(map(TensorSpec.of, self.operands))

    @property
    def inputs(self) -> list[Array]:
        return [x for n, x in enumerate(self.operands) if n not in self.weights]

    @property
    def shapes(self) -> str:
        return ", ".join(map(str, self.specs))

    def _declared(self, operand: Array) -> TensorSpec:
        shape = (Size.named(f"n{n}") if n in self.symbolic else n for n in operand.shape)
        return TensorSpec.of(operand).reshaped(shape)

    def write(self, graph: Graph, block: Block) -> Sequence[Tensor]:
        tensors = [
            graph.constant(x)
            if n in self.weights
            else graph.tensor(block.insert_arg(tensor_type(self._declared(x)), len(block.args)))
            for n, x in enumerate(self.operands)
        ]
        own = self.computes
        return graph.apply_all(own, tensors) if isinstance(own, Contract) else own(*tensors)

    def violation(self, results: Arrays) -> str | None:
        own = self.computes
        if isinstance(own, Contract):
            return own.violation(self.operands, results) or _bias(own, self.operands, results[0])
        block = entry_point(module_of([self])[0]).body.block
        expected = evaluate(block, self.inputs)
        bounds = output_bounds(block, self.inputs, expected)
        return next(map(str, filter(None, map(worst_mismatch, results, expected, bounds))), None)


def _bias(contract: Contract, operands: Arrays, result: Array) -> str | None:
    """A bound allows a narrow float one step either way, so it lets a truncation pass."""
    element = Element.of(result.dtype)
    is_narrowed = isinstance(contract, Elementwise) and working_type(element) != element
    if not is_narrowed or result.size < _LEAST_FOR_BIAS:
        return None
    (expected,) = contract.evaluate(operands)
    if is_biased(result, expected, contract.error_bound(operands, expected)):
        return "the errors lean one way, as biased rounding makes them"
    return None


def node_name(number: int) -> str:
    """By which a launch tells which programs of a module it belongs to."""
    return f"program {number}"


def module_of(specimens: Sequence[Specimen]) -> tuple[ModuleOp, list[slice]]:
    """One function for them all, and which of its outputs are whose."""
    graph = Graph((block := Block()).add_op)
    made: list[Sequence[Tensor]] = []
    for number, specimen in enumerate(specimens):
        made.append(specimen.write(graph, block))
        location = node_location("specimens", node_name(number))
        for op in block.ops:
            inherit_location(op, location)
    results = [tensor.value for own in made for tensor in own]
    block.add_op(func.ReturnOp(*results))
    signature = block.arg_types, [result.type for result in results]
    ends = np.cumsum([0, *map(len, made)])
    return ModuleOp([func.FuncOp(ENTRY, signature, Region(block))]), list(
        map(slice, ends, ends[1:])
    )
