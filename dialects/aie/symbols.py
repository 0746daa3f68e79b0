"""Looks up the named things of one device."""

from typing import TypeVar

from xdsl.dialects.builtin import StringAttr, SymbolRefAttr
from xdsl.ir import Operation

from ...support.devices.npu import Position
from ...support.errors import TegulaError, suggestion
from .array import DeviceOp
from .attributes import Direction
from .dma import ShimAllocationOp
from .fifo import FifoOp
from .flows import ChannelId
from .tasks import Configure, ConfigureForOp, ConfigureOp

OpT = TypeVar("OpT", bound=Operation)


class Symbols:
    def __init__(self, device: DeviceOp) -> None:
        names = ((op.get_attr_or_prop("sym_name"), op) for op in device.walk() if op is not device)
        self._ops = {name.data: op for name, op in names if isinstance(name, StringAttr)}

    def __contains__(self, name: object) -> bool:
        return name in self._ops

    def add(self, name: str, op: Operation) -> None:
        self._ops[name] = op

    def find(self, symbol: SymbolRefAttr, kind: type[OpT]) -> OpT:
        name = symbol.root_reference.data
        if not isinstance(op := self._ops.get(name), kind):
            hint = suggestion(
                name, (n for n, known in self._ops.items() if isinstance(known, kind))
            )
            raise TegulaError(f"names {symbol}, which is no '{kind.name}' of this device{hint}")
        return op

    def shim_end(self, symbol: SymbolRefAttr) -> tuple[Position, Direction]:
        """The ShimTile and direction of an allocation, or of a FIFO that will become one."""
        fifo = self._ops.get(symbol.root_reference.data)
        if not isinstance(fifo, FifoOp):
            return self.find(symbol, ShimAllocationOp).channel[:2]
        shims = [(n, end) for n, end in enumerate(fifo.endpoints) if end.position.kind == "shim"]
        if len(shims) != 1:
            raise TegulaError(f"needs {symbol} to have one ShimTile, but it has {len(shims)}")
        number, end = shims[0]
        return end.position, Direction.S2MM if number else Direction.MM2S

    def channel_of(self, task: Configure) -> ChannelId:
        """Until a FIFO is lowered, its channel's number is taken to be 0."""
        if isinstance(task, ConfigureOp):
            return task.channel
        assert isinstance(task, ConfigureForOp)
        named = self._ops.get(task.symbol.root_reference.data)
        if isinstance(named, ShimAllocationOp):
            return named.channel
        return ChannelId(*self.shim_end(task.symbol), 0)
