"""Divides a graph between the host and a back end that links its own kernels."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.passes import ModulePass

from ...dialects.ccuo.ops import OperatorOp
from ...dialects.ccuo.region_ops import FusionOp
from ...dialects.program.module import DEVICE, TARGET
from ...support.ir.ir_types import spec_of
from ...support.ir.locations import error_at
from ...support.ir.records import get_text
from ...support.ir.rewriting import ops_in
from ...support.ir.watching import each_rewrite, explain
from ..loop.schedule_catalog import scheduled_by_users
from ..targets.gate import DEVICE_GATE, refuses
from ..targets.lookup import target_named


@dataclass(frozen=True)
class Negotiate(ModulePass):
    """Place on the target the operators that it declares, in their types. The host has the rest."""

    name = "negotiate"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = target_named(get_text(op, TARGET) or "cpu")
        if not target.takes_kernels:
            raise error_at(op, f"'{target.name}' links no kernels, so none can be placed on it")
        scheduled = scheduled_by_users(op)
        placed: list[OperatorOp] = []
        for each in ops_in(op, OperatorOp):
            contract, types = each.CONTRACT, target.types_of(each.CONTRACT)
            if not types or DEVICE in each.attributes or isinstance(each.parent_op(), FusionOp):
                continue
            typed = each.operands[contract.typed_operand] if each.operands else each.results[0]
            stays = f"this {contract.name} stays on the host"
            if (element := spec_of(typed).element) not in types:
                explain(each, f"{stays}: '{target.name}' does not declare it for {element}")
            elif contract.name in scheduled:
                explain(each, f"{stays}: it has a user's schedule")
            elif not refuses(op, DEVICE_GATE, [contract.name]):
                placed.append(each)
        for each in each_rewrite("place", placed):
            each.attributes[DEVICE] = StringAttr(target.device_name)
