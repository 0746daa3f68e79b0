"""The pass: replaces each kernel for the NPU by a runtime sequence of a design."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr, SymbolRefAttr
from xdsl.ir import Operation
from xdsl.rewriter import Rewriter

from ...dialects.program.module import DEVICE, symbol_names, target_npu
from ...dialects.program.npu_overlay import OVERLAY, Overlay
from ...dialects.task.ops import kernels, launches_by_callee
from ...dialects.tile.loops import ForOp
from ...dialects.tile.memory import BufferOp
from ...passes.aie.conversion import convert_ahead
from ...passes.conversion import Conversion, left_behind
from ...support.devices.npu import Npu
from ...support.ir.records import set_record
from ...support.ir.rewriting import fresh_name, ops_in
from ...support.ir.watching import as_one_rewrite, each_rewrite
from .dataflow import AXES, Dataflow
from .design import design_of
from .fabric import Fabric
from .overlay import lower_to_overlays

# It leaves most of L1 to a kernel that was not scheduled for an overlay.
_SMALL_OVERLAY = Overlay(row_bytes=1024, column_bytes=2048, result_bytes=1024)


def _configurations(placed: Sequence[func.FuncOp], npu: Npu) -> dict[Fabric, list[Dataflow]]:
    """Kernels with the same FIFOs share one. One that lacks the channels is given an overlay."""
    firsts: dict[Hashable, Fabric] = {}
    sharing: dict[Fabric, list[Dataflow]] = {}
    for kernel in (kernel for kernel in placed if OVERLAY not in kernel.attributes):
        fabric = Fabric(flow := Dataflow(kernel, npu), npu)
        if fabric.lacks_channels and not any(route.hops[1:] for route in flow.routes):
            set_record(kernel, OVERLAY, _SMALL_OVERLAY)
        else:
            sharing.setdefault(firsts.setdefault(fabric.signature, fabric), []).append(flow)
    return sharing


def _is_not_tile_ir(op: Operation) -> bool:
    is_own = op.dialect_name() in ("tile", "arith", "math")
    return not (is_own or isinstance(op, func.FuncOp | func.ReturnOp))


def is_for_npu(kernel: func.FuncOp) -> bool:
    bound = any(loop.binding in AXES for loop in ops_in(kernel, ForOp))
    staged = any(buffer.memory for buffer in ops_in(kernel, BufferOp))
    return bound or staged or DEVICE in kernel.attributes


@dataclass(frozen=True)
class TileToAie(Conversion):
    """Derive designs with object FIFOs from the kernels that are scheduled for the array."""

    name = "tile-to-aie"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if not (placed := list(filter(is_for_npu, kernels(op)))):
            return
        for kernel in placed:
            self._lower_statements(kernel)
        npu = target_npu(op)
        sharing = _configurations(placed, npu)
        if on_overlays := [kernel for kernel in placed if OVERLAY in kernel.attributes]:
            lower_to_overlays(op, on_overlays, self.added)
        launches, owners = launches_by_callee(op), {x.flow.kernel: x for x in sharing}
        for first in each_rewrite("design", owners):
            flows = sharing[owners[first]]
            with as_one_rewrite():
                device = design_of(owners[first], flows, npu, self.added)
            device.sym_name = name = StringAttr(fresh_name("array", symbol_names(op)))
            op.body.block.add_op(device)
            for kernel in (flow.kernel for flow in flows):
                for launch in launches.get(kernel, []):
                    launch.callee = SymbolRefAttr(name, [kernel.sym_name])
                Rewriter.erase_op(kernel)

    def _lower_statements(self, kernel: func.FuncOp) -> None:
        """Users' ops come first, since they may stand for copies or buffers."""
        with as_one_rewrite():
            convert_ahead(kernel, self.added, _is_not_tile_ir)
        if left := list(filter(_is_not_tile_ir, kernel.walk())):
            raise left_behind(f"'{self.name}'", left, self.how_to_lower)

    def lowers(self, op: Operation) -> bool:
        return isinstance(op, ForOp) and op.binding in AXES
