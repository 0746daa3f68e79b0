"""The pass: replaces each kernel for the NPU by a runtime sequence of a design."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr, SymbolRefAttr
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ...dialects.aie.array import DeviceOp
from ...dialects.program.module import DEVICE, symbol_names, target_npu
from ...dialects.task.ops import kernels, launches_by_callee
from ...dialects.task.workload import INSTRUCTIONS, instructions_in
from ...dialects.tile.loops import ForOp
from ...dialects.tile.memory import BufferOp
from ...support.devices.npu import Npu
from ...support.ir.locations import inherit_location
from ...support.ir.records import get_text
from ...support.ir.rewriting import fresh_name, ops_in
from ...support.ir.watching import each_rewrite
from .configuration import Configuration
from .cores import Core
from .dataflow import AXES, GUEST, Dataflow, refusal
from .fabric import Fabric
from .multiplexing import guests_of
from .programs import Library, program_of
from .runtime_sequence import runtime_sequence, transfers_of


def _design(fabric: Fabric, flows: Sequence[Dataflow], npu: Npu) -> DeviceOp:
    """One configuration, with a runtime sequence for each of the kernels that share it."""
    library, guests = Library(), [guests_of(x, fabric.flow if x.is_guest else x) for x in flows]
    programs = [program_of(*each, library) for each in zip(flows, guests, strict=True)]
    distinct, counts = list(dict.fromkeys(programs)), max(len(x.sized_loops) for x in flows)
    own_bytes = max(flow.own_bytes for flow in flows)
    cores = [Core(fabric, at, distinct, counts, own_bytes) for at in fabric.places(AXES, {})]
    device = DeviceOp(npu.name)
    device.change(npu.changes)
    device.block.add_ops(fabric.tiles[position] for position in sorted(fabric.tiles))
    device.block.add_ops([*library.functions.values(), *fabric.ops])
    device.block.add_ops(op for core in cores for op in core.ops)
    for flow, own, program in zip(flows, guests, programs, strict=True):
        parameters = dict(enumerate(loop.trips for loop in flow.sized_loops))
        parameters |= {counts: distinct.index(program)} if distinct[1:] else {}
        working = [core for core in cores if core.place["columns"] < flow.extent("columns")]
        transfers = transfers_of(flow, fabric, own, npu)
        sequence = runtime_sequence(flow.kernel, working, parameters, transfers)
        sequence.attributes.update(flow.kernel.attributes)
        sequence.attributes[INSTRUCTIONS] = StringAttr(" ".join(instructions_in(flow.kernel)))
        inherit_location(sequence, flow.kernel.location)
        device.block.add_op(sequence)
    inherit_location(device, fabric.flow.kernel.location)
    return device


def _configurations(placed: Sequence[func.FuncOp], npu: Npu) -> dict[Configuration, list[Dataflow]]:
    """Kernels with the same FIFOs share one, with their guests."""
    owners = {x.sym_name.data: Configuration(x, npu) for x in placed if GUEST not in x.attributes}
    firsts: dict[Hashable, Configuration] = {}
    sharing: dict[Configuration, list[Dataflow]] = {}
    for kernel in placed:
        name = get_text(kernel, GUEST) or kernel.sym_name.data
        if name not in owners:
            raise refusal(kernel, f"its '{GUEST}' must name a kernel that has FIFOs of its own")
        first = firsts.setdefault(owners[name].signature, owners[name])
        flow = Dataflow(kernel, npu) if GUEST in kernel.attributes else owners[name].flow
        first.require_room(flow)
        sharing.setdefault(first, []).append(flow)
    return sharing


def is_for_npu(kernel: func.FuncOp) -> bool:
    bound = any(loop.binding in AXES for loop in ops_in(kernel, ForOp))
    staged = any(buffer.memory for buffer in ops_in(kernel, BufferOp))
    return bound or staged or DEVICE in kernel.attributes


@dataclass(frozen=True)
class TileToAie(ModulePass):
    """Derive designs with object FIFOs from the kernels that are scheduled for the array."""

    name = "tile-to-aie"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if not (placed := list(filter(is_for_npu, kernels(op)))):
            return
        launches, npu = launches_by_callee(op), target_npu(op)
        sharing = _configurations(placed, npu)
        owners = {configuration.flow.kernel: configuration for configuration in sharing}
        for first in each_rewrite("design", owners):
            flows = sharing[owners[first]]
            device = _design(owners[first].fabric, flows, npu)
            device.sym_name = name = StringAttr(fresh_name("array", symbol_names(op)))
            op.body.block.add_op(device)
            for kernel in (flow.kernel for flow in flows):
                for launch in launches.get(kernel, []):
                    launch.callee = SymbolRefAttr(name, [kernel.sym_name])
                Rewriter.erase_op(kernel)

    def lowers(self, op: Operation) -> bool:
        return isinstance(op, ForOp) and op.binding in AXES
