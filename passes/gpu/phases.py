"""The parts of a GPU's kernel: launches, and in each the phases that its threads share."""

from xdsl.dialects import func
from xdsl.dialects.builtin import IntegerAttr, ModuleOp
from xdsl.ir import Operation
from xdsl.utils.hints import isa

from ...dialects.program.module import DEVICE, TARGET
from ...dialects.task.ops import kernels
from ...dialects.tile.levels import first_lowered_op
from ...dialects.tile.loops import ForOp, loops_around
from ...support.devices.gpu import GPU, SUBGROUP, THREAD, Gpu
from ...support.ir.locations import error_at
from ...support.ir.records import get_text
from ..reserved_names import DISPLACED

THREADS = "gpu.threads"  # Of a loop over work-groups: the size of each.
_USUAL_THREADS = 256  # More would leave each thread too few registers.


def usual_threads(gpu: Gpu) -> int:
    return min(_USUAL_THREADS, gpu.max_threads)


def threads_for(items: int, gpu: Gpu, most: int | None = None) -> int:
    """A power of two, from one subgroup up to `most`, which by default is the usual size."""
    wanted = max(1 << max(items - 1, 0).bit_length(), gpu.subgroup_threads)
    return min(wanted, most or usual_threads(gpu))


def gpu_device(module: ModuleOp) -> str:
    """The name under which kernels are placed. Another back end may use these passes too."""
    return (get_text(module, TARGET) or GPU).removeprefix(DISPLACED)


def gpu_kernels(module: ModuleOp) -> list[func.FuncOp]:
    """Those that are placed on the GPU, and are still at the `tile` level."""
    placed = (x for x in kernels(module) if get_text(x, DEVICE) == gpu_device(module))
    return [kernel for kernel in placed if not first_lowered_op(kernel)]


def launches_of(kernel: func.FuncOp) -> list[ForOp]:
    """The loops over work-groups of a mapped kernel."""
    return [op for op in kernel.body.ops if isinstance(op, ForOp)]


def threads_asked(loop: ForOp) -> int | None:
    if (attribute := loop.attributes.get(THREADS)) is None:
        return None
    if not isa(attribute, IntegerAttr) or attribute.value.data < 1:
        raise error_at(loop, f"'{THREADS}' must be a positive integer, but is {attribute}")
    return attribute.value.data


def is_phase(op: Operation) -> bool:
    """Whether it is a loop whose iterations a work-group's threads share."""
    return isinstance(op, ForOp) and op.binding in (THREAD, SUBGROUP)


def phase_around(op: Operation) -> ForOp | None:
    """None at the level of the work-group, where all threads do the same."""
    return next(filter(is_phase, loops_around(op)), None)
