"""What all raw commands come down to: words that are written to a tile's address space."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...support.devices.npu import WORD_BYTES, Npu, Position
from ...support.devices.registers import (
    CONTROLLER_IDS,
    WORD_MASK,
    Register,
    RegisterBank,
    bank_of,
    register_at,
)
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from .array import DeviceOp, TileOp, device_of
from .attributes import Direction
from .bd_limits import within
from .flows import ChannelId, FlowOp, PacketDestOp, PacketFlowOp
from .resources import BufferOp
from .sequence import Command

WRITE_OPCODE, READ_OPCODE = 0, 1
MOST_CONTROL_WORDS = 4


class RawWrite(NamedTuple):
    """Words that follow each other from `offset` bytes into a tile's address space, or a buffer."""

    base: Position | BufferOp
    offset: int
    words: Sequence[int]
    mask: int = WORD_MASK

    def registers(self) -> Iterator[tuple[Register, Sequence[int]]]:
        """The words that go to each register of a tile, with the place of the first of them."""
        assert isinstance(self.base, Position)
        done = 0
        while done < len(self.words):
            register = register_at(self.base, self.offset + done * WORD_BYTES)
            words = self.words[done : done + register.bank.words - register.word]
            for word, value in enumerate(words if register.bank.fields else (), register.word):
                register._replace(word=word).check(value & self.mask)
            yield register, words
            done += len(words)


def check_tile(tile: Position, npu: Npu) -> Position:
    within("column", tile.column, 0, npu.columns - 1, npu.name)
    within("row", tile.row, 0, npu.rows - 1, npu.name)
    return tile


def queue_bank(channel: ChannelId) -> RegisterBank:
    is_sender = channel.direction == Direction.MM2S
    return bank_of(channel.tile.kind, "mm2s_queue" if is_sender else "s2mm_queue")


def control_bank(channel: ChannelId) -> RegisterBank:
    is_sender = channel.direction == Direction.MM2S
    return bank_of(channel.tile.kind, "mm2s_control" if is_sender else "s2mm_control")


def channel_at(register: Register) -> ChannelId:
    """The channel whose queue, control or pad value a register is."""
    direction = Direction.S2MM if register.bank.role.startswith("s2mm") else Direction.MM2S
    return ChannelId(register.tile, direction, register.number)


def controller_id(tile: TileOp) -> int:
    """The packet id of a tile's control port: its own, or the one that mlir-aie gives it."""
    return tile.controller_id.data[1] if tile.controller_id else CONTROLLER_IDS[tile.row.value.data]


def trace_channels(device: DeviceOp) -> set[ChannelId]:
    """Those that receive nothing but the hardware's trace."""
    fed: dict[bool, set[ChannelId]] = {True: set(), False: set()}
    for op in device.block.ops:
        if isinstance(op, FlowOp):
            fed[op.carries_data].add(op.channels[1])
        elif isinstance(op, PacketFlowOp):
            fed[op.carries_data].update(port.channel for port in op.ports(PacketDestOp))
    return fed[False] - fed[True]


def offset_in(bank: RegisterBank, channel: ChannelId) -> int:
    within("channel", channel.number, 0, bank.count - 1, str(channel.tile))
    return bank.offset_of(channel.number)


class RawOp(Command):
    """The base of the commands that write to a tile's address space."""

    def writes(self) -> list[RawWrite]:
        """What it writes, in order."""
        raise NotImplementedError

    @property
    def is_settled(self) -> bool:
        """Whether its numbers and its tile are known yet.

        :meta private:
        """
        return True

    def verify_(self) -> None:
        for write in self.writes() if self.is_settled else ():
            if isinstance(write.base, Position):
                check_tile(write.base, device_of(self).npu)
                list(write.registers())
                continue
            first, size = write.offset // WORD_BYTES, spec_of(write.base.result).nbytes
            if write.offset + len(write.words) * WORD_BYTES > size:
                words = f"words {first} to {first + len(write.words) - 1}"
                raise TegulaError(f"writes {words} of {write.base.title}, which has {size} bytes")
