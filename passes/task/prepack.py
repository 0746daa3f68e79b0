"""Does at compile time the packing that a schedule asks for, where the operand is a weight.

A schedule stages an operand without knowing what it is. If the kernel starts by copying an argument
and then reads only the copy, a launch that passes a constant can pass the copy instead.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr, SymbolRefAttr
from xdsl.ir import BlockArgument
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.ccuo.constants import constant_attribute
from ...dialects.task.ops import ConstantOp, LaunchOp, launches_by_callee
from ...dialects.tile.copies import Copy, as_copy
from ...dialects.tile.interpreter import Interpreter
from ...dialects.tile.memory import BufferOp, StoreOp
from ...support.elements import empty
from ...support.ir_types import spec_of
from ...support.programs import symbol_names
from ...support.rewriting import fresh_name
from ...support.watching import each_rewrite
from ..loop.editing import insert_before


def _packings(kernel: func.FuncOp) -> dict[int, Copy]:
    """The copies that are an argument's only use and a buffer's only source, by argument."""
    found: dict[int, Copy] = {}
    for copy in filter(None, map(as_copy, kernel.body.block.ops)):
        source, packed = copy.load.buffer, copy.store.buffer
        writers = [use for use in packed.uses if isinstance(use.operation, StoreOp)]
        is_local = isinstance(packed.owner, BufferOp) and len(writers) == 1
        if isinstance(source, BlockArgument) and source.has_one_use() and is_local:
            found[source.index] = copy
    return found


def _packed(constant: ConstantOp, copy: Copy) -> ConstantOp:
    array = empty(spec_of(copy.store.buffer))
    array.fill(0)  # What tails leave out must not vary, for the weight's name is its hash.
    Interpreter({copy.load.buffer: constant.array, copy.store.buffer: array}).run(copy.loops[:1])
    return ConstantOp(constant_attribute(array), copy.store.buffer.type)


def _taking_packed(kernel: func.FuncOp, positions: tuple[int, ...], name: str) -> func.FuncOp:
    variant = kernel.clone()
    variant.sym_name = StringAttr(name)
    block, packings = variant.body.block, _packings(variant)
    for position in positions:
        buffer = packings[position].store.buffer.owner
        assert isinstance(buffer, BufferOp)
        Rewriter.erase_op(packings[position].loops[0])
        block.erase_arg(block.args[position])
        Rewriter.replace_op(buffer, [], [block.insert_arg(buffer.result.type, position)])
    variant.update_function_type()
    return variant


def prepack(kernel: func.FuncOp, launches: list[LaunchOp], names: set[str]) -> None:
    packings = _packings(kernel)
    by_weights: dict[tuple[int, ...], list[LaunchOp]] = {}
    for launch in launches:
        weights = tuple(n for n in packings if isinstance(launch.operands[n].owner, ConstantOp))
        by_weights.setdefault(weights, []).append(launch)
    unchanged = by_weights.pop((), None)
    for positions, group in by_weights.items():
        names.add(name := fresh_name(kernel.sym_name.data + "_packed", names))
        Rewriter.insert_op(_taking_packed(kernel, positions, name), InsertPoint.before(kernel))
        for launch in group:
            _pass_packed(launch, {position: packings[position] for position in positions}, name)
    if not unchanged:
        Rewriter.erase_op(kernel)


def _pass_packed(launch: LaunchOp, packings: dict[int, Copy], callee: str) -> None:
    launch.callee = SymbolRefAttr(callee)
    for position, copy in packings.items():
        plain = launch.operands[position].owner
        assert isinstance(plain, ConstantOp)
        insert_before(launch, packed := _packed(plain, copy))
        launch.operands[position] = packed.result
        if not plain.result.uses:
            Rewriter.erase_op(plain)


@dataclass(frozen=True)
class PrepackWeights(ModulePass):
    """Pack constant operands now, and take the packing out of their kernels."""

    name = "prepack-weights"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        launches, names = launches_by_callee(op), symbol_names(op)
        packing = (k for k in launches if isinstance(k, func.FuncOp) and _packings(k))
        for kernel in each_rewrite("kernel", packing):
            prepack(kernel, launches[kernel], names)
