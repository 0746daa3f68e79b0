"""Lowers one kernel apart from its module, as linking does where a cache does not have it."""

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, UnitAttr

from ...dialects.program.module import CPU, DEVICE, GPU_DESCRIPTION
from ...dialects.tile.levels import PROVED
from ...support.devices.cpu import Cpu
from ...support.devices.gpu import Gpu
from ...support.ir.records import set_record
from ...support.ir.watching import Watch, watched
from ...support.sizes.guards import assuming
from . import STEPS, step_named


def lowered(kernel: func.FuncOp, machine: Cpu | Gpu, *, trusts_marks: bool = True) -> func.FuncOp:
    """A copy that has been through all steps but the last, whose check a translator makes itself.

    For a GPU, the kernel must be mapped.
    """
    copy = kernel.clone()
    copy.attributes.pop(DEVICE, None)  # A simulated device runs the host's code.
    module = ModuleOp([copy])
    module.location = (kernel.parent_op() or kernel).location
    set_record(module, CPU if isinstance(machine, Cpu) else GPU_DESCRIPTION, machine)
    proof, *steps, _ = STEPS
    if trusts_marks and isinstance(machine, Cpu):
        copy.attributes[PROVED] = UnitAttr()
    with watched(Watch()), assuming(None):  # A guard would be lost where the code is cached.
        for name in steps if trusts_marks else (proof, *steps):
            step_named(name).apply(Context(), module)
    return copy
