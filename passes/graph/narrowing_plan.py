"""What `lower-precision` is going to do to a module."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.ir import SSAValue

from ...dialects.ccuo.graph import Graph, Tensor
from ...dialects.ccuo.ops import OperatorOp
from ...dialects.program.precisions import LayerPrecision
from ...support.ir.locations import blaming
from .editing import graph_before


@dataclass(frozen=True)
class NarrowedOperator:
    """An operator that is to be narrowed. `write` makes what replaces its results.

    One that `is_deferred` is narrowed later, if it is placed on an NPU's array.
    """

    op: OperatorOp
    precision: str
    write: Callable[[Graph], Tensor | Sequence[Tensor]]
    is_deferred: bool = False

    def written(self) -> list[SSAValue]:
        """Before the operator, which stays."""
        with blaming(self.op):
            made = self.write(graph_before(self.op))
        return [tensor.value for tensor in ([made] if isinstance(made, Tensor) else made)]


@dataclass(frozen=True)
class NarrowingPlan:
    """`layers` lacks those that are deferred."""

    operators: Sequence[NarrowedOperator] = ()
    layers: Sequence[LayerPrecision] = ()
