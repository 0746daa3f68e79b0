"""Which of its arguments a runtime sequence reads and writes."""

from collections.abc import Iterator
from typing import cast

from xdsl.ir import BlockArgument, Operation

from ...dialects.aie.array import device_of
from ...dialects.aie.attributes import Direction
from ...dialects.aie.bd import DmaBdOp
from ...dialects.aie.sequence import MemcpyOp, SequenceOp
from ...dialects.aie.symbols import Symbols
from ...dialects.aie.tasks import Configure


def argument_transfers(sequence: SequenceOp) -> Iterator[tuple[Operation, tuple[str, Direction]]]:
    """Each op that moves an argument, with the argument's name and the direction."""
    symbols = Symbols(device_of(sequence))
    for op in sequence.walk():
        if isinstance(op, MemcpyOp | DmaBdOp) and isinstance(op.buffer, BlockArgument):
            if isinstance(op, MemcpyOp):
                _, direction = symbols.shim_end(op.metadata)
            else:
                direction = symbols.channel_of(cast(Configure, op.parent_op())).direction
            yield op, (f"arg{op.buffer.index}", direction)
