"""Questions about a kernel at any stage between `tile` and vector IR."""

from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Operation, SSAValue
from xdsl.utils.hints import isa

from ...support.ir.ir_types import is_buffer
from ..vector.accesses import STORES, users_of
from ..vector.grids import LAUNCH
from .instructions.op import InstructionOp
from .memory import StoreOp

SCRATCH = "tile.scratch"  # Of a kernel that nothing launches: how many last arguments are scratch.
PROVED = "tile.proved"  # Of a kernel between the steps of lowering: its marks are safe.
MAPPED = "tile.mapped"  # Of a kernel whose loops `map-threads` has fitted to work-groups.
_LOWER_OPS = ("memref.", "vector.", "scf.", "cf.", "affine.", LAUNCH, InstructionOp.name)


def is_mapped(kernel: Operation) -> bool:
    """Whether it runs on a grid of work-groups, whose threads compute one lane at a time."""
    return MAPPED in kernel.attributes


def is_for_gpu(kernel: Operation) -> bool:
    """Whether nothing else can run it. GPU IR that is written by hand need not say it is mapped."""
    return is_mapped(kernel) or any(op.name == LAUNCH for op in kernel.walk())


def first_lowered_op(kernel: Operation) -> Operation | None:
    """If there is one, the analyses of `tile` do not see all that the kernel does."""
    return next(filter(_is_opaque, kernel.walk()), None)


def _is_opaque(op: Operation) -> bool:
    """An op of another dialect, such as a user's, may do anything to a buffer that it is given."""
    if op.name.startswith(_LOWER_OPS):
        return True
    return not op.name.startswith(("tile.", "arith.", "math.")) and any(map(is_buffer, op.operands))


def is_written(buffer: SSAValue) -> bool:
    return any(_writes(op, buffer) for op in users_of(buffer))


def _writes(op: Operation, buffer: SSAValue) -> bool:
    if not isinstance(op, InstructionOp):
        return isinstance(op, StoreOp) or op.name in STORES
    written = op.arguments[op.instruction.nest.output].buffer
    return written is buffer or buffer not in op.operands  # The latter is through a view.


def scratch_count(kernel: Operation) -> int:
    count = kernel.attributes.get(SCRATCH)
    arguments = len(kernel.regions[0].blocks[0].args)
    return min(max(count.value.data, 0), arguments) if isa(count, IntegerAttr) else 0
