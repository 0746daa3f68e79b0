"""Which of its arguments a runtime sequence reads and writes."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias, cast

from xdsl.ir import Operation

from ...dialects.aie.array import device_of
from ...dialects.aie.attributes import Direction
from ...dialects.aie.bd import DmaBdOp
from ...dialects.aie.flows import ChannelId
from ...dialects.aie.raw import RawOp, channel_at, trace_channels
from ...dialects.aie.raw_ops import AddressPatchOp
from ...dialects.aie.reconfiguration import DesignLoad, commands_of, windows_of
from ...dialects.aie.sequence import MemcpyOp, SequenceOp
from ...dialects.aie.symbols import Symbols
from ...dialects.aie.tasks import Configure
from ...support.devices.npu import Position
from ...support.devices.registers import bank_of

Transfer: TypeAlias = tuple[Operation, tuple[str, Direction]]


def argument_transfers(sequence: SequenceOp) -> Iterator[Transfer]:
    """Each op that moves an argument, with the argument's name and the direction."""
    symbols_of, windows, raw = functools.cache(Symbols), windows_of(sequence), _RawTransfers()
    commands = (op for op in commands_of(sequence) if not isinstance(op, DesignLoad))
    for op in (op for command in commands for op in command.walk()):
        if isinstance(op, RawOp):
            yield from raw.follow(op)
        elif isinstance(op, MemcpyOp | DmaBdOp) and op.buffer in windows:
            symbols = symbols_of(device_of(op))
            if isinstance(op, MemcpyOp):
                (tile, direction), id = symbols.shim_end(op.metadata), op.id
            else:
                channel = symbols.channel_of(cast(Configure, op.parent_op()))
                tile, direction, id = channel.tile, channel.direction, op.bd_id
            yield op, (name := f"arg{windows[op.buffer].argument.index}", direction)
            if id is not None:
                raw.bds[tile, id.value.data] = _ShimBd([0] * _BD.words, name)
    yield from raw.unpushed()


_BD = bank_of("shim", "bd")


@dataclass
class _ShimBd:
    words: list[int]
    argument: str | None = None


class _RawTransfers:
    """Follows raw writes to the ShimTiles' BDs and queues, as far as they concern arguments."""

    def __init__(self) -> None:
        self._for_traces = functools.cache(trace_channels)
        self.bds: dict[tuple[Position, int], _ShimBd] = {}
        self._patches: dict[str, Operation] = {}
        self._pushed: set[str] = set()

    def follow(self, op: RawOp) -> Iterator[Transfer]:
        for write in op.writes():
            is_shim = isinstance(write.base, Position) and write.base.kind == "shim"
            for register, words in write.registers() if is_shim else ():
                if register.bank is _BD:
                    slot = register.tile, register.number
                    bd = self.bds.setdefault(slot, _ShimBd([0] * _BD.words))
                    for at, word in enumerate(words, register.word):
                        bd.words[at] = bd.words[at] & ~write.mask | word & write.mask
                    if isinstance(op, AddressPatchOp):
                        bd.argument = f"arg{op.arg_idx.value.data}"
                        self._patches[bd.argument] = op
                elif register.bank.role in ("s2mm_queue", "mm2s_queue"):
                    first = register.bank.unpack(words)["bd_id"]
                    yield from self._push(op, channel_at(register), first)

    def _push(self, op: Operation, channel: ChannelId, number: int) -> Iterator[Transfer]:
        seen = set[int]()
        while number not in seen and (bd := self.bds.get((channel.tile, number))):
            seen.add(number)
            if bd.argument:
                self._pushed.add(bd.argument)
                if channel not in self._for_traces(device_of(op)):
                    yield op, (bd.argument, channel.direction)
            if (fields := _BD.unpack(bd.words))["use_next_bd"]:
                number = fields["next_bd"]

    def unpushed(self) -> Iterator[Transfer]:
        """A task or a control packet may start such a BD, in either direction."""
        for name, op in self._patches.items():
            if name not in self._pushed:
                yield from ((op, (name, direction)) for direction in Direction)
