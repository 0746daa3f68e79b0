"""How a GPU's kernels are run for checking, which needs no GPU unless they are large.

Until `tile-to-gpu`, such a kernel means its loops one after another, which the host can run.
"""

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.rewriter import Rewriter

from ...dialects.program.module import DEVICE, TARGET
from ...dialects.task.ops import kernels
from ...dialects.tile.barrier import barriers_of, holds_barrier
from ...dialects.tile.levels import MAPPED, first_lowered_op, is_mapped
from ...dialects.tile.loops import ForOp
from ...dialects.tile.spaces import declared_in
from ...lowering.tile_to_vector import step_named
from ...passes.task.hoist_scratch import HoistScratch
from ...support.devices.gpu import WORKGROUP
from ...support.errors import TegulaError
from ...support.ir.records import get_text
from ...support.ir.rewriting import ops_in
from ...support.ir.watching import Watch
from ..registry import target_named
from ..single_pass import run_pass

TO_LAUNCHES = "tile-to-gpu"


def _for_gpu(module: ModuleOp) -> list[func.FuncOp]:
    has_grids = WORKGROUP in declared_in(module).bindings
    return [x for x in kernels(module) if is_mapped(x) or (has_grids and DEVICE in x.attributes)]


def has_gpu_ir(module: ModuleOp) -> bool:
    """Whether it has a kernel that only the interpreter or a GPU can run."""
    return any(is_mapped(kernel) and first_lowered_op(kernel) for kernel in kernels(module))


def has_barriers_in_loops(module: ModuleOp) -> bool:
    """Whether a kernel has the barriers of a GPU, though it still means its loops in order."""
    in_loops = (x for x in kernels(module) if is_mapped(x) and not first_lowered_op(x))
    return any(map(holds_barrier, in_loops))


def with_launches(module: ModuleOp) -> ModuleOp | None:
    """A copy whose threads run side by side and may race. None if `tile-to-gpu` refuses."""
    module = module.clone()
    try:
        for step in HoistScratch(), step_named(TO_LAUNCHES):
            run_pass(step, module, Watch())
    except TegulaError:
        return None
    return module


def move_to_host(module: ModuleOp) -> None:
    """Make the GPU's kernels the host's. None of them may be GPU IR yet."""
    for kernel in _for_gpu(module):
        for key in DEVICE, MAPPED:
            kernel.attributes.pop(key, None)
        for loop in ops_in(kernel, ForOp):
            loop.unroll = loop.instruction = None
            loop.bind = loop.bind if barriers_of(loop) else None
        for barrier in [op for op in kernel.walk() if op.name == "gpu.barrier"]:
            Rewriter.erase_op(barrier)


def has_device(module: ModuleOp) -> bool:
    """Whether this machine has one of the module's target."""
    name = get_text(module, TARGET)
    devices = target_named(name).devices if name else None
    try:
        return bool(devices and devices())
    except TegulaError:  # There is no driver.
        return False
