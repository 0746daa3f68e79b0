"""The pass: replaces each kernel for the NPU by a runtime sequence of a design."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr, SymbolRefAttr
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ...dialects.aie.array import DeviceOp
from ...dialects.task.ops import kernels, launches_by_callee
from ...dialects.tile.loops import ForOp
from ...dialects.tile.memory import BufferOp
from ...support.devices.npu import Npu
from ...support.locations import inherit_location
from ...support.printer import to_text
from ...support.programs import DEVICE, symbol_names, target_npu
from ...support.rewriting import fresh_name, ops_in
from ...support.watching import each_rewrite
from .cores import CoreProgram, outline_compute
from .dataflow import AXES, Dataflow
from .fabric import Fabric
from .runtime import runtime_sequence


class _Configuration:
    """All of a design that stays loaded between dispatches."""

    def __init__(self, flow: Dataflow, fabric: Fabric, npu: Npu) -> None:
        stretches = outline_compute(flow)
        self.cores = [CoreProgram(flow, fabric, stretches, at) for at in fabric.places(AXES, {})]
        self.device = DeviceOp(npu.name)
        self.device.change(npu.changes)
        self.device.block.add_ops(fabric.tiles[position] for position in sorted(fabric.tiles))
        self.device.block.add_ops(stretch.function for stretch in stretches.values())
        self.device.block.add_ops([*fabric.ops, *(op for core in self.cores for op in core.ops)])


def _is_for_npu(kernel: func.FuncOp) -> bool:
    bound = any(loop.binding in AXES for loop in ops_in(kernel, ForOp))
    staged = any(buffer.memory for buffer in ops_in(kernel, BufferOp))
    return bound or staged or DEVICE in kernel.attributes


@dataclass(frozen=True)
class TileToAie(ModulePass):
    """Derive a design with object FIFOs from each kernel that is scheduled for the array."""

    name = "tile-to-aie"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        launches = launches_by_callee(op)
        loaded: dict[str, _Configuration] = {}
        placed = list(filter(_is_for_npu, kernels(op)))
        for kernel in each_rewrite("design", placed):
            npu = target_npu(op)
            flow = Dataflow(kernel, npu)
            fabric = Fabric(flow, npu)
            own = _Configuration(flow, fabric, npu)
            configuration = loaded.setdefault(to_text(own.device) if placed[1:] else "", own)
            device = configuration.device
            if device.sym_name is None:
                device.sym_name = StringAttr(fresh_name("array", symbol_names(op)))
                op.body.block.add_op(device)
            sequence = runtime_sequence(flow, fabric.channels, configuration.cores, npu)
            sequence.attributes.update(kernel.attributes)
            device.block.add_op(sequence)
            inherit_location(device, kernel.location)
            for launch in launches.get(kernel, []):
                launch.callee = SymbolRefAttr(device.sym_name, [kernel.sym_name])
            Rewriter.erase_op(kernel)

    def lowers(self, op: Operation) -> bool:
        return isinstance(op, ForOp) and op.binding in AXES
