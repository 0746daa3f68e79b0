"""The pass `inline`.

No later pass looks across a call, and fusion must see a whole graph. A kernel that a launch or an
NPU's core runs is not called by `func.call`, so it stays.
"""

from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import chain

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, NameLoc, NoneAttr, StringAttr, SymbolRefAttr, TensorType
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.ccuo.bindings import bound_in
from ...dialects.program.module import functions
from ...support.corrections.symbols import lookup
from ...support.ir.ir_types import spec_of
from ...support.ir.locations import error_at
from ...support.ir.rewriting import fresh_name, move, ops_in
from ...support.ir.size_attributes import change_sizes
from ...support.ir.watching import each_rewrite
from ...support.sizes import Size, evaluated, names_in

MAX_OPS = 500_000
"""Of a function with all its calls inlined. A few lines of nested calls can ask for billions."""


@dataclass(frozen=True)
class InlineCalls(ModulePass):
    """Replace each `func.call` with its callee's body, and erase the private callees."""

    name = "inline"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        calls = {function: _calls_in(function) for function in functions(op)}
        callees = {call: callee for own in calls.values() for call, callee in own.items()}
        if not callees:
            return
        order = _callees_first({caller: list(own.values()) for caller, own in calls.items()})
        sizes: dict[func.FuncOp, int] = {}
        for function in order:
            inlined = sum(sizes[callee] for callee in calls[function].values())
            sizes[function] = inlined + sum(1 for _ in function.walk())
            if inlined and sizes[function] > MAX_OPS:
                count = f"{sizes[function]} ops, of at most {MAX_OPS}"
                raise error_at(function, f"with its calls inlined, this function has {count}")
        for function in order:
            for call in each_rewrite(self.name, calls[function]):
                _inline(call, callees[call], function)
        named = {each.properties.get("callee") for each in op.walk()}
        for callee in dict.fromkeys(callees.values()):
            is_private = callee.sym_visibility == StringAttr("private")
            if is_private and SymbolRefAttr(callee.sym_name) not in named:
                Rewriter.erase_op(callee)


def _calls_in(caller: func.FuncOp) -> dict[func.CallOp, func.FuncOp]:
    """Those of functions with a body of one block. A pattern may yet lower any other."""
    found = ((call, lookup(call, call.callee)) for call in ops_in(caller, func.CallOp))
    return {call: f for call, f in found if isinstance(f, func.FuncOp) and len(f.body.blocks) == 1}


def _callees_first(callees: dict[func.FuncOp, list[func.FuncOp]]) -> list[func.FuncOp]:
    try:
        return list(TopologicalSorter(callees).static_order())
    except CycleError as error:
        cycle: list[func.FuncOp] = error.args[1][::-1]
        path = " calls ".join(f"@{function.sym_name.data}" for function in cycle)
        raise error_at(cycle[0], f"recursion cannot be inlined: {path}") from None


def _inline(call: func.CallOp, callee: func.FuncOp, caller: func.FuncOp) -> None:
    copy = callee.clone()
    _rename_bound_sizes(copy, caller)
    for argument, operand in zip(copy.args, call.operands, strict=True):
        argument.replace_all_uses_with(operand)
    *body, end = copy.body.block.ops
    results: list[SSAValue] = list(end.operands)
    for op in copy.body.walk():  # JAX only names the ops of a callee, and gives the call a line.
        if isinstance(op.location, NameLoc) and isinstance(op.location.location, NoneAttr):
            op.location = NameLoc(op.location.desc, call.location)
    move(body, InsertPoint.before(call))
    Rewriter.replace_op(call, [], results)
    copy.erase()


def _rename_bound_sizes(callee: func.FuncOp, caller: func.FuncOp) -> None:
    """A name is bound once in a function, so each call needs its own."""
    if not (bindings := bound_in(callee)):
        return
    given = (spec_of(x).shape for x in caller.args if isinstance(x.type, TensorType))
    taken = {*bound_in(caller), *names_in(chain(*given))}
    new_sizes: dict[str, int] = {}
    for name in taken.intersection(bindings):
        new = fresh_name(name, taken.union(bindings))
        taken.add(new)
        bindings[name].size_name, new_sizes[name] = StringAttr(new), Size.named(new)
    change_sizes(callee, lambda size: evaluated(size, new_sizes))
