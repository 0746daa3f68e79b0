"""Which of its arguments a runtime sequence reads and writes."""

import functools
from collections.abc import Iterator
from typing import cast

from xdsl.ir import Operation

from ...dialects.aie.array import device_of
from ...dialects.aie.attributes import Direction
from ...dialects.aie.bd import DmaBdOp
from ...dialects.aie.reconfiguration import DesignLoad, commands_of, windows_of
from ...dialects.aie.sequence import MemcpyOp, SequenceOp
from ...dialects.aie.symbols import Symbols
from ...dialects.aie.tasks import Configure


def argument_transfers(sequence: SequenceOp) -> Iterator[tuple[Operation, tuple[str, Direction]]]:
    """Each op that moves an argument, with the argument's name and the direction."""
    symbols_of, windows = functools.cache(Symbols), windows_of(sequence)
    commands = (op for op in commands_of(sequence) if not isinstance(op, DesignLoad))
    for op in (op for command in commands for op in command.walk()):
        if isinstance(op, MemcpyOp | DmaBdOp) and op.buffer in windows:
            symbols = symbols_of(device_of(op))
            if isinstance(op, MemcpyOp):
                _, direction = symbols.shim_end(op.metadata)
            else:
                direction = symbols.channel_of(cast(Configure, op.parent_op())).direction
            yield op, (f"arg{windows[op.buffer].argument.index}", direction)
