"""The pass: gives each tensor of a graph a buffer, and each op a launch, a view or a copy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, SymbolRefAttr
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass

from ...dialects.ccuo.constants import ConstantOp, constant_attribute
from ...dialects.ccuo.devices import CallOp, ExchangeOp
from ...dialects.ccuo.ops import OperatorOp
from ...dialects.ccuo.region_ops import FusionOp, IfOp, WhileOp, YieldOp, yielded_by
from ...dialects.program.module import DEVICE, functions, is_graph, updated_inputs
from ...dialects.task import control, exchanges
from ...dialects.task import ops as task
from ...dialects.task.workload import PRODUCTS
from ...support.ir.ir_types import memref_type, spec_of
from ...support.ir.locations import blaming, error_at, joint_location
from ...support.ir.records import set_record
from ...support.ir.rewriting import ops_in
from . import devices
from .kernels import HEIGHT, Group, Kernels, clear, push, zero
from .views import parts_of, view_offset

Buffers: TypeAlias = Sequence[SSAValue]


class _Bufferization:
    def __init__(self, function: func.FuncOp, kernels: Kernels, is_called: bool) -> None:
        self._function, self._kernels, self._is_called = function, kernels, is_called
        self._block = Block(arg_types=[memref_type(spec_of(arg)) for arg in function.args])
        self._buffers = dict[SSAValue, SSAValue](zip(function.args, self._block.args, strict=True))
        # For a tensor that is made as a part of a concatenation: that, and where in it.
        self._homes: dict[SSAValue, tuple[SSAValue, int]] = {}
        self._joined: set[Operation] = set()
        for op in function.walk():
            if (parts := parts_of(op)) and not parts.keys() & self._homes.keys():
                self._homes.update((part, (op.results[0], at)) for part, at in parts.items())
                self._joined.add(op)

    def run(self) -> None:
        function, entry = self._function, self._block
        self._lower_into(self._block, function.body)
        for tensor, buffer in self._buffers.items():
            buffer.name_hint = buffer.name_hint or tensor.name_hint
        function.body.erase_block(function.body.block, safe_erase=False)
        Region(entry).move_blocks(function.body)
        function.update_function_type()

    def _lower_into(self, block: Block, region: Region) -> None:
        """Further tasks go to `block` too."""
        self._block = block
        for op in region.ops:
            if not isinstance(op, YieldOp):
                with blaming(op):
                    self._lower(op)

    def _add(self, new: Operation, origin: Operation) -> Operation:
        new.location = origin.location
        self._block.add_op(new)
        return new

    def _allocate(self, like: SSAValue, origin: Operation) -> SSAValue:
        return self._add(task.AllocOp(spec_of(like)), origin).results[0]

    def _lower(self, op: Operation) -> None:
        match op:
            case ConstantOp():
                self._buffers[op.result] = self._constant(op)
            case _ if op in self._joined:
                pass
            case _ if (offset := view_offset(op)) is not None:
                self._view(op.results[0], op.operands[0], offset, op)
            case OperatorOp():
                inputs = list(dict.fromkeys(op.operands))
                group = Group([op], inputs, op.results, op.annotations)
                self._launch(op, group, [self._buffers[value] for value in inputs])
            case FusionOp():
                self._lower_fusion(op)
            case IfOp():
                self._lower_if(op)
            case WhileOp():
                self._lower_while(op)
            case CallOp():
                inputs = [self._buffers[value] for value in op.operands]
                outputs = devices.inline(op, inputs, self._block)
                self._buffers.update(zip(op.results, outputs, strict=True))
            case ExchangeOp():
                self._lower_exchange(op)
            case func.ReturnOp():
                self._return(op)
            case _:
                raise error_at(op, f"'{op.name}' cannot be part of a graph")

    def _constant(self, op: ConstantOp) -> SSAValue:
        inline = op.value.name == "dense"
        value = constant_attribute(op.array) if inline else op.value
        return self._add(task.ConstantOp(value, memref_type(spec_of(op.result))), op).results[0]

    def _lower_fusion(self, fusion: FusionOp) -> None:
        body = list(fusion.block.ops)[:-1]
        # Single numbers become literals of the kernel; other constants are passed to it.
        arrays = [op for op in body if isinstance(op, ConstantOp) and spec_of(op.result).count != 1]
        inputs = [*fusion.block.args, *(op.result for op in arrays)]
        reads = [*(self._buffers[x] for x in fusion.operands), *map(self._constant, arrays)]
        ops = [op for op in body if op not in arrays]
        self._launch(fusion, Group(ops, inputs, fusion.yielded, fusion.attributes), reads)

    def _launch(self, op: Operation, group: Group, reads: Sequence[SSAValue]) -> None:
        writes = self._results(op)
        if any(spec_of(result).count for result in op.results):
            kernel = self._kernels.kernel_for(group, op)
            launch = self._add(task.LaunchOp(SymbolRefAttr(kernel.sym_name), reads, writes), op)
            working = (x for x in group.ops if x.operands and x.name != "ccuo.reshape")
            launch.location = joint_location([op, *working])
            if self._is_called and (products := devices.products_in(group.ops, group.inputs)):
                set_record(launch, PRODUCTS, products)

    def _results(self, op: Operation) -> list[SSAValue]:
        return [self._memory_for(result, op) for result in op.results]

    def _memory_for(self, tensor: SSAValue, origin: Operation) -> SSAValue:
        whole, parts = tensor, list[SSAValue]()
        while whole not in self._buffers and whole in self._homes:
            parts.append(whole)
            whole, _ = self._homes[whole]
        if whole not in self._buffers:
            self._buffers[whole] = self._allocate(whole, origin)
        for part in reversed(parts):
            self._view(part, *self._homes[part], origin)
        return self._buffers[tensor]

    def _view(self, tensor: SSAValue, source: SSAValue, offset: int, origin: Operation) -> None:
        """A view is never of another, so that finding its root takes one step."""
        extent = task.extent_of(self._buffers[source])
        view = task.ViewOp(extent.memory, spec_of(tensor), extent.start + offset)
        self._buffers[tensor] = self._add(view, origin).results[0]

    def _assign(self, op: Operation, values: Sequence[SSAValue], to: Sequence[SSAValue]) -> None:
        """As if all at once: a value that is another destination is saved first."""
        pairs = [(self._buffers[value], buffer) for value, buffer in zip(values, to, strict=True)]
        copies: list[task.CopyOp] = []
        for source, destination in pairs:
            if task.root_of(source) is destination:
                continue
            if task.root_of(source) in to:
                self._add(task.CopyOp(source, source := self._allocate(source, op)), op)
            copies.append(task.CopyOp(source, destination))
        for copy in copies:
            self._add(copy, op)

    def _lower_if(self, op: IfOp) -> None:
        outer, results = self._block, self._results(op)
        branch = self._add(control.IfOp(self._buffers[op.condition]), op)
        for old, new in zip(op.regions, branch.regions, strict=True):
            self._lower_into(new.block, old)
            self._assign(op, yielded_by(old), results)
        self._block = outer

    def _lower_while(self, op: WhileOp) -> None:
        outer, results, parts = self._block, self._results(op), len(op.state)
        state, stacks = results[:parts], results[parts:]
        self._assign(op, op.state, state)
        self._buffers.update(zip(op.body.block.args, state, strict=True))
        heights = [self._add(task.AllocOp(HEIGHT), op).results[0] for _ in stacks]
        for stack, height in zip(stacks, heights, strict=True):
            self._launch_plain(op, clear, [], [stack, height])
        loop = self._add(control.WhileOp(state[0]), op)
        self._lower_into(loop.regions[0].block, op.body)
        yielded = yielded_by(op.body)
        for row, stack, height in zip(yielded[parts:], stacks, heights, strict=True):
            self._launch_plain(op, push, [self._buffers[row]], [stack, height])
        self._assign(op, yielded[:parts], state)
        self._block = outer

    def _lower_exchange(self, op: ExchangeOp) -> None:
        results = self._results(op)
        for rows, device in zip(results, op.devices, strict=True):
            if spec_of(rows).count:
                self._launch_plain(op, zero, [], [rows]).attributes[DEVICE] = device
        buffers = [*(self._buffers[value] for value in op.operands), *results]
        self._add(exchanges.ExchangeOp(op.devices, buffers), op)

    def _launch_plain(
        self, op: Operation, body: Callable[..., None], reads: Buffers, writes: Buffers
    ) -> Operation:
        kernel = self._kernels.plain(body, [spec_of(x) for x in (*reads, *writes)], op)
        return self._add(task.LaunchOp(SymbolRefAttr(kernel.sym_name), reads, writes), op)

    def _return(self, op: func.ReturnOp) -> None:
        """Each output gets memory of its own: that of the input which it updates, or new."""
        updated = {n: self._block.args[at] for n, at in updated_inputs(self._function).items()}
        outputs: list[SSAValue] = []
        for position, buffer in enumerate(self._buffers[operand] for operand in op.operands):
            root = task.root_of(buffer)
            is_own = isinstance(root.owner, task.AllocOp) and task.is_whole(buffer)
            if position in updated:
                outputs.append(updated[position])
            elif is_own and root not in map(task.root_of, outputs):
                outputs.append(buffer)
            else:
                outputs.append(self._allocate(buffer, op))
                self._add(task.CopyOp(buffer, outputs[-1]), op)
        self._assign(op, [op.operands[position] for position in updated], list(updated.values()))
        self._add(func.ReturnOp(*outputs), op)


@dataclass(frozen=True)
class CcuoToTile(ModulePass):
    """Bufferise each graph, and compose an unscheduled kernel for each fusion or operator."""

    name = "ccuo-to-tile"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        kernels = Kernels(op)
        called = {call.resolve() for call in ops_in(op, CallOp)}
        for function in sorted(filter(is_graph, functions(op)), key=lambda f: f not in called):
            if len(function.body.blocks) != 1:
                raise error_at(function, "a graph must have a single block")
            with blaming(function):
                _Bufferization(function, kernels, function in called).run()
        for function in called:
            op.body.block.erase_op(function)

    def lowers(self, op: Operation) -> bool:
        return op.dialect_name() == "ccuo"
