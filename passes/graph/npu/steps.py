"""A graph's operators as the steps that the maths of placement takes."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import IsTerminator

from ....dialects.ccuo.constants import ConstantOp
from ....dialects.ccuo.contract import View
from ....dialects.ccuo.operators.creation import Iota
from ....dialects.ccuo.operators.scattering import Scatter
from ....dialects.ccuo.operators.shape import Slice
from ....dialects.ccuo.ops import OperatorOp, contract_of
from ....dialects.ccuo.region_ops import FusionOp
from ....support.devices.npu import Npu
from ....support.ir.ir_types import spec_of
from ....support.ir.rewriting import used_by
from ....support.ir.size_attributes import size_names
from ...aie.costs.profitability import Option, PassedValue, PlacedSteps
from ...targets.lookup import target_named
from .products import is_product


def may_run_on(npu: Npu, op: Operation) -> bool:
    """A guess for what is not a product, since only its kernel will tell."""
    if not isinstance(op, OperatorOp) or is_product(op):
        return isinstance(op, FusionOp) and not any(map(is_product, op.block.ops))
    if op.CONTRACT is Scatter:  # A DMA can append to a cache, but follows no indices.
        positions = op.operands[1].owner
        if not (isinstance(positions, OperatorOp) and positions.CONTRACT is Slice):
            return False
        return isinstance(contract_of(positions.operands[0]), Iota)
    is_declared = bool(target_named(npu.name).types_of(op.CONTRACT))
    return is_declared or issubclass(op.CONTRACT, View) or bool(size_names(op))


def _passed_values(steps: Sequence[Operation], block: Block, npu: Npu) -> Iterator[PassedValue]:
    """A state, which has a symbolic size, stays where it is used."""
    number = {op: position for position, op in enumerate(steps)}
    readers: dict[SSAValue, set[int]] = {x: set() for op in steps for x in op.results}
    for op in steps:
        for value in used_by(op):
            if value.owner in number or not isinstance(value.owner, Operation):
                readers.setdefault(value, set()).add(number[op])
    outputs = set(block.last_op.operands if block.last_op else ())
    for value, own in readers.items():
        if (spec := spec_of(value)).is_static:
            writer = number[value.owner] if isinstance(value.owner, Operation) else None
            yield PassedValue(
                spec.nbytes / npu.host.bytes_per_second, writer, own, value in outputs
            )


class GraphSteps:
    """The placement of a block's operators. `option_of` is asked for those that are not `known`."""

    def __init__(
        self,
        block: Block,
        known: Mapping[OperatorOp, Option],
        option_of: Callable[[Operation], Option],
        npu: Npu,
    ) -> None:
        steps, constant = dict[Operation, int](), set[object]()
        for op in (x for x in block.ops if not x.has_trait(IsTerminator)):
            is_folded = all(x.owner in constant for x in op.operands) and op not in known
            if isinstance(op, ConstantOp) or (isinstance(op, OperatorOp) and is_folded):
                constant.add(op)
            else:
                steps[op] = len(steps)
        given = dict[Operation, Option](known.items())
        options = [given.get(op) or option_of(op) for op in steps]
        makers: dict[SSAValue, int] = {x: n for op, n in steps.items() for x in op.results}
        after = [{makers[x] for x in used_by(op) if x in makers} for op in steps]
        self._placed = PlacedSteps(
            options, after, list(_passed_values(list(steps), block, npu)), npu
        )
        self._steps, self.seconds = steps, self._placed.seconds

    def why_not(self, op: Operation) -> str | None:
        """None if it goes to the array."""
        step = self._steps[op]
        return None if step in self._placed.moved else self._placed.why_not(step)
