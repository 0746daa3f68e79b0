"""Tells an NPU's placement, through the IR, which products it may round to bf16.

Which layers go to the array is known only once convolutions are matmuls and siblings are merged.
Those passes leave an annotated op alone, so it is the exceptions that are annotated. The other
operators in `keep` must still change their layout, so the module lists their nodes.
"""

from collections.abc import Callable, Collection
from typing import cast

from xdsl.dialects.builtin import ArrayAttr, ModuleOp, UnitAttr
from xdsl.ir import Attribute, Operation

from ...dialects.ccuo.contract import Elementwise
from ...dialects.ccuo.graph import Graph
from ...dialects.ccuo.operators.attending import Attending
from ...dialects.ccuo.operators.linear import Matmul
from ...dialects.ccuo.ops import OperatorOp
from ...dialects.ccuo.region_ops import DIVISIBLE, FusionOp
from ...support.errors import TegulaError
from ...support.ir.locations import blaming, describe
from ...support.ir.records import plain_value, to_attribute
from ...support.tensors.elements import BF16, F16, F32
from .decompose import Decompose, decomposition_of
from .layers import Weights, expanded, node_name, outside_fusions

DEFERRED = "tegula.round_placed_layers"  # Of the module: a matmul with a weight may be rounded.
KEPT = "tegula.keep_precision"  # Of a matmul or attention: it may not.
KEPT_NODES = "tegula.kept_nodes"  # Of the module: these do not read a rounded image.


def leave_to_placement(
    module: ModuleOp, deferred: Collection[Operation], is_kept: Callable[[Operation], bool]
) -> None:
    """Only the `deferred` layers may be rounded, and the other products that are not kept."""
    if deferred:
        module.attributes[DEFERRED] = UnitAttr()
    else:
        module.attributes.pop(DEFERRED, None)
    module.attributes.pop(KEPT_NODES, None)
    if kept := {_node(op) for op in outside_fusions(module) if is_kept(op)}:
        module.attributes[KEPT_NODES] = to_attribute(sorted(kept))
    marker = _Marker(marks_weights=bool(deferred))
    for op in outside_fusions(module):
        if op not in deferred:
            marker.mark(op, is_kept=is_kept(op))


def take_kept_nodes(module: ModuleOp) -> Callable[[Operation], bool]:
    """Remove their list, and give the test of whether an op is part of one."""
    listed = module.attributes.pop(KEPT_NODES, ArrayAttr(()))
    with blaming(module):
        if not isinstance(listed, ArrayAttr):
            raise TegulaError(f"'{KEPT_NODES}' must be a list of names, but it is {listed}")
        names = set(plain_value(cast(Attribute, listed)))
    return lambda op: _node(op) in names


def _node(op: Operation) -> str:
    """Its parts have the same, and so have all ops without a location."""
    return node_name(op) if describe(op.location) else ""


class _Marker:
    """Is shown each op after those that it uses."""

    def __init__(self, *, marks_weights: bool) -> None:
        self._weights, self._marks_weights = Weights(), marks_weights

    def mark(self, op: Operation, *, is_kept: bool) -> None:
        if not self._holds_exception(op, is_kept):
            return
        if isinstance(op, OperatorOp) and issubclass(op.CONTRACT, Matmul | Attending):
            op.attributes[KEPT] = UnitAttr()
        else:
            for part in expanded(op):
                self.mark(part, is_kept=is_kept)

    def _holds_exception(self, op: Operation, is_kept: bool) -> bool:
        """Whether it is or hides a product that placement would round, and must not."""
        self._weights.include(op)
        if isinstance(op, FusionOp) and DIVISIBLE in op.attributes:  # Placement dissolves it.
            return is_kept and any(self._holds_exception(x, is_kept) for x in op.block.ops)
        if not (isinstance(op, OperatorOp) and (is_kept or self._marks_weights)):
            return False
        elements = {spec.element for spec in op.operand_specs}
        if issubclass(op.CONTRACT, Elementwise) or elements.isdisjoint([F32, F16, BF16]):
            return False
        if op.CONTRACT is Matmul and any(x in self._weights for x in op.operands):
            return self._marks_weights and BF16 not in elements
        if issubclass(op.CONTRACT, Matmul | Attending):
            return is_kept
        if not Decompose().lowers(op):
            return False
        parts = list[Operation]()
        with blaming(op):
            decomposition_of(op, Graph(parts.append))
        found = any(self._holds_exception(part, is_kept) for part in parts)
        for part in reversed(parts):
            part.erase()
        return found
