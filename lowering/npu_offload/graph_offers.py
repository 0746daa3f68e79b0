"""Offers the kernels that a graph's operators and fusions would become."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import TypeAlias

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from ...dialects.ccuo.constants import ConstantOp
from ...dialects.ccuo.ops import OperatorOp
from ...dialects.ccuo.region_ops import FusionOp
from ...support.ir.ir_types import spec_of
from ...support.ir.locations import blaming
from ...support.ir.watching import Watch, watched
from ..ccuo_to_tile.kernels import Kernels, group_of
from ..ccuo_to_tile.views import view_offset
from .offers import Offer

Launched: TypeAlias = OperatorOp | FusionOp


def needs_kernel(op: Launched) -> bool:
    return view_offset(op) is None and any(spec_of(result).count for result in op.results)


def _is_constant(value: SSAValue) -> bool:
    while isinstance(op := value.owner, OperatorOp | FusionOp) and view_offset(op) is not None:
        value = op.operands[0]
    return isinstance(value.owner, ConstantOp)


class GraphOffers:
    """Each distinct kernel is traced and offered once."""

    def __init__(self, module: ModuleOp) -> None:
        self._module, self._kernels = module, Kernels(ModuleOp([]))
        self._offers = dict[Hashable, Offer]()

    def offer(self, op: Launched) -> Offer:
        group, outside = group_of(op), dict[SSAValue, SSAValue]()
        if isinstance(op, FusionOp):
            outside.update(zip(op.block.args, op.operands, strict=True))
        operands = (outside.get(x, x) for x in group.inputs)
        constants = tuple(n for n, x in enumerate(operands) if _is_constant(x))
        with blaming(op), watched(Watch()):  # `ccuo-to-tile` explains the kernels that it makes.
            function = self._kernels.kernel_for(group, op)
        if (function, constants) not in self._offers:
            self._offers[function, constants] = Offer(function, constants, self._module)
        return self._offers[function, constants]

    def launches(self, ops: Sequence[Launched]) -> dict[Offer, list[Launched]]:
        found = defaultdict[Offer, list[Launched]](list)
        for op in ops:
            found[self.offer(op)].append(op)
        return found
