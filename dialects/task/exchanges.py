"""Tasks that move rows among devices. `program.exchanges` says what their tables mean."""

from collections.abc import Sequence
from typing import TypeAlias

from xdsl.dialects import func
from xdsl.dialects.builtin import I64, ArrayAttr, IntegerAttr, MemRefType, StringAttr, i64
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, prop_def, var_operand_def

from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ..program.exchanges import check_exchange, check_segments
from .ops import CopyOp, LaunchOp, QueuedOp, extent_of, require_writable
from .sizes import BindSizeOp


def device_behind(stream: str) -> str:
    """A device has the stream of its name, and `DEVICE.in` and `DEVICE.out`."""
    return stream.partition(".")[0]


@irdl_op_definition
class ExchangeOp(QueuedOp):
    """A whole all-to-all as one task, which reaches the memory of all its devices.

    The operands are their sources, outgoing tables, incoming tables and destinations.
    """

    name = "task.exchange"
    devices = prop_def(ArrayAttr[StringAttr])
    buffers = var_operand_def(MemRefType)
    assembly_format = "$devices `(` $buffers `)` (`on` $on^)? attr-dict `:` type($buffers)"

    def __init__(self, devices: ArrayAttr[StringAttr], buffers: Sequence[SSAValue]) -> None:
        super().__init__(operands=[buffers], properties={"devices": devices})

    @property
    def names(self) -> list[str]:
        """The names of its devices."""
        return [device.data for device in self.devices]

    @property
    def reads(self) -> Sequence[SSAValue]:
        """The sources and the tables."""
        return self.buffers[: -len(self.devices)]

    @property
    def writes(self) -> Sequence[SSAValue]:
        """The destinations."""
        return self.buffers[-len(self.devices) :]

    def verify_(self) -> None:
        check_exchange(self.names, list(map(spec_of, self.buffers)))
        extents = list(map(extent_of, self.buffers))
        for position, buffer in enumerate(self.writes, len(self.reads)):
            require_writable(buffer)
            if any(map(extents[position].overlaps, extents[:position])):
                raise TegulaError(f"writes operand {position} over another")


class TransferOp(QueuedOp):
    """One end of a message over the link with `peer`. Its segments are `table[entry]`."""

    rows = operand_def(MemRefType)
    table = operand_def(MemRefType)
    entry = prop_def(IntegerAttr[I64])
    peer = prop_def(StringAttr)

    def __init__(self, rows: SSAValue, table: SSAValue, entry: int, peer: str, stream: str) -> None:
        properties = {"entry": IntegerAttr(entry, i64), "peer": StringAttr(peer)}
        super().__init__(operands=[rows, table], properties=properties)
        self.stream = stream

    def verify_(self) -> None:
        check_segments(spec_of(self.rows), table := spec_of(self.table))
        if not 0 <= self.entry.value.data < table.shape[0]:
            raise TegulaError(f"names entry {self.entry.value.data} of a table of {table}")
        if not isinstance(self.parent_op(), func.FuncOp):
            raise TegulaError("cannot be in a branch or a loop")


_TYPES = "(`on` $on^)? attr-dict `:` type($rows) `,` type($table)"


@irdl_op_definition
class SendOp(TransferOp):
    """Sends the segments of rows that `table[entry]` lists over the link with `peer`.

    It ends when its last byte is in the link's buffer, and waits while that is full.
    """

    name = "task.send"
    assembly_format = f"$rows `by` $table `[` $entry `]` `to` $peer {_TYPES}"

    @property
    def reads(self) -> Sequence[SSAValue]:
        """The rows and the table."""
        return self.rows, self.table

    @property
    def writes(self) -> Sequence[SSAValue]:
        """Nothing."""
        return ()


@irdl_op_definition
class ReceiveOp(TransferOp):
    """Fills the segments of rows that `table[entry]` lists from the link with `peer`."""

    name = "task.receive"
    assembly_format = f"$rows `by` $table `[` $entry `]` `from` $peer {_TYPES}"

    @property
    def reads(self) -> Sequence[SSAValue]:
        """The table."""
        return (self.table,)

    @property
    def writes(self) -> Sequence[SSAValue]:
        """The rows."""
        return (self.rows,)

    def verify_(self) -> None:
        super().verify_()
        require_writable(self.rows)


Accessing: TypeAlias = LaunchOp | CopyOp | BindSizeOp | ExchangeOp | SendOp | ReceiveOp
"""The tasks that have `reads` and `writes`."""
