"""How much a loop does, which decides whether threads are worth their cost."""

from xdsl.ir import Operation

from .loops import ForOp

# Scalar operations below which handing work to another core costs more than it saves.
MIN_THREADED_WORK = 32_768
# Iterations at a loop's end that may be tested one by one, so that its count stays fixed.
MAX_SKIPPED = 4096
# Of a threaded loop that is being lowered, if its work varies by call: that size, as text.
WORK = "tegula.work"


def work_in(op: Operation) -> int:
    """The number of scalar ops that one run of `op` executes, at most. It may be a size."""
    if not isinstance(op, ForOp):
        return 1
    return op.trips * sum(map(work_in, op.block.ops))
