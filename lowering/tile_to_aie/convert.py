"""The pass: replaces each kernel for the NPU by a runtime sequence of a design."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr, SymbolRefAttr
from xdsl.ir import Operation
from xdsl.rewriter import Rewriter

from ...dialects.program.module import DEVICE, symbol_names, target_npu
from ...dialects.program.npu_overlay import OVERLAY
from ...dialects.task.ops import kernels, launches_by_callee
from ...dialects.tile.loops import ForOp
from ...dialects.tile.memory import BufferOp
from ...passes.aie.conversion import convert_ahead
from ...passes.conversion import Conversion, left_behind
from ...support.devices.npu import Npu
from ...support.ir.records import get_text
from ...support.ir.rewriting import fresh_name, ops_in
from ...support.ir.watching import as_one_rewrite, each_rewrite
from .configuration import Configuration
from .dataflow import AXES, FIFO_OWNER, Dataflow, refusal
from .design import design_of
from .overlay import lower_to_overlays


def _configurations(placed: Sequence[func.FuncOp], npu: Npu) -> dict[Configuration, list[Dataflow]]:
    """Kernels with the same FIFOs share one, and so do those that borrow them."""
    owners = {
        x.sym_name.data: Configuration(x, npu) for x in placed if FIFO_OWNER not in x.attributes
    }
    firsts: dict[Hashable, Configuration] = {}
    sharing: dict[Configuration, list[Dataflow]] = {}
    for kernel in placed:
        name = get_text(kernel, FIFO_OWNER) or kernel.sym_name.data
        if name not in owners:
            raise refusal(
                kernel, f"its '{FIFO_OWNER}' must name a kernel that has FIFOs of its own"
            )
        first = firsts.setdefault(owners[name].signature, owners[name])
        flow = Dataflow(kernel, npu) if FIFO_OWNER in kernel.attributes else owners[name].flow
        first.require_room(flow)
        sharing.setdefault(first, []).append(flow)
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
        if sharing_overlays := [kernel for kernel in placed if OVERLAY in kernel.attributes]:
            lower_to_overlays(op, sharing_overlays, self.added)
        placed = [kernel for kernel in placed if kernel not in sharing_overlays]
        launches, npu = launches_by_callee(op), target_npu(op)
        sharing = _configurations(placed, npu)
        owners = {configuration.flow.kernel: configuration for configuration in sharing}
        for first in each_rewrite("design", owners):
            flows = sharing[owners[first]]
            with as_one_rewrite():
                device = design_of(owners[first].fabric, flows, npu, self.added)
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
