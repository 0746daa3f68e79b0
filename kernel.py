"""For kernel authors: write loops, schedule them step by step, and call them on NumPy arrays."""

from .dialects.tile.dependence import Dependence
from .dialects.tile.instructions.record import Form, Instruction, Operand, Registers
from .driver.kernels import Kernel, empty, read, trace
from .driver.recipes import schedule
from .lowering.ccuo_to_tile.users_kernels import replace_with_kernel
from .lowering.from_python.arrays import Array
from .lowering.from_python.control import barrier, grid, loop, when
from .lowering.from_python.elementwise import erf
from .lowering.from_python.storing import buffer
from .lowering.to_llvm.intrinsics import Emitter, Vector, Window
from .passes.loop.editing import reindex
from .passes.loop.primitive import Primitive

__all__ = [
    "Array",
    "Dependence",
    "Emitter",
    "Form",
    "Instruction",
    "Kernel",
    "Operand",
    "Primitive",
    "Registers",
    "Vector",
    "Window",
    "barrier",
    "buffer",
    "empty",
    "erf",
    "grid",
    "loop",
    "read",
    "reindex",
    "replace_with_kernel",
    "schedule",
    "trace",
    "when",
]
