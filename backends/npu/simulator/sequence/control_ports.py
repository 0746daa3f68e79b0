"""The tiles' control ports, which carry out the control packets that streams bring them.

A control packet is a stream header, a control header, and for a write its 1 to 4 words.
"""

from collections.abc import Generator

from xdsl.ir import Operation

from .....dialects.aie.attributes import Direction, PacketAttr
from .....dialects.aie.flows import CONTROL, ChannelId, PacketDestOp, PacketFlowOp
from .....dialects.aie.raw import READ_OPCODE, WRITE_OPCODE, RawWrite
from .....support.devices.npu import WORD_BYTES, Position
from .....support.devices.registers import BitField
from .....support.errors import DesignFault, TegulaError
from .....support.ir.locations import source_location
from ..engine.events import COMMAND_TIME, Activity, ControlProcess, Process, Wait
from ..machine import NpuMachine
from ..movement.descriptors import Packet
from ..movement.ports import WordPort
from .address_space import ArrayAddressSpace, BusMaster
from .queues import TaskQueues

# Of the control header, from mlir-aie's AIETargetNPU.cpp. Bit 31 makes the parity odd.
_ADDRESS, _MORE_WORDS = BitField(0, 0, 20), BitField(0, 20, 2)
_OPCODE, _ANSWER_ID = BitField(0, 22, 2), BitField(0, 24, 5)
_RANDOM = ["an argument that holds packets must be given, since one that is left out is random"]


def answer_read(
    machine: NpuMachine,
    space: ArrayAddressSpace,
    process: Process,
    op: Operation,
    target: tuple[Position, int],
    count: int,
    id: int,
) -> Activity:
    """Send `count` words from an offset in a tile out of its control port, as one packet."""
    tile, offset = target
    words = [space.read(tile, offset + n * WORD_BYTES, op, process) for n in range(count)]
    output = machine.channel(ChannelId(tile, Direction.MM2S, 0, CONTROL))
    if not output.send_packet:
        raise DesignFault(f"reads from {tile}, but no route leads from its TileControl port")
    yield from WordPort(output, process).send(words, op, Packet.of(PacketAttr((0, id)), output.id))


class _ControlPort:
    def __init__(self, machine: NpuMachine, space: ArrayAddressSpace, route: PacketDestOp) -> None:
        self._machine, self._space, self._op, self._tile = machine, space, route, route.channel.tile
        process = ControlProcess(f"the control unit of {self._tile}", self._tile, machine.engine)
        process.kind, process.work = "channel", (process, COMMAND_TIME)
        self._master = BusMaster(process, TaskQueues(machine.wiring, process))
        self._input = WordPort(machine.channel(route.channel), process)
        for lock in machine.locks:
            if lock.op.position == self._tile and not lock.releasers:
                lock.releasers.append(process)
        process.start(self._serve())

    def _serve(self) -> Activity:
        while True:
            try:
                yield from self._packet()
            except TegulaError as error:
                if error.place:
                    raise
                message = f"a control packet to {self._tile} {error.message}"
                raise type(error)(message, source_location(self._op), error.notes) from None

    def _word(self, *, is_first: bool = False) -> Generator[float | Wait, None, int]:
        if not is_first and self._input.at_packet_end:
            raise DesignFault("ends before all the words that it needs have come")
        words = yield from self._input.receive(1, self._op)
        if words is None:
            raise TegulaError("is data, which this run does not compute")
        return words[0]

    def _packet(self) -> Activity:
        yield from self._word(is_first=True)
        header = yield from self._word()
        offset, count, opcode = _ADDRESS.of(header), _MORE_WORDS.of(header) + 1, _OPCODE.of(header)
        if header.bit_count() % 2 == 0:
            raise DesignFault(
                f"has the header {header:#010x}, whose parity is not odd", notes=_RANDOM
            )
        if opcode not in (READ_OPCODE, WRITE_OPCODE):
            raise TegulaError(f"has the opcode {opcode}, which is not modelled", notes=_RANDOM)
        words: list[int] = []
        for _ in range(count if opcode == WRITE_OPCODE else 0):
            words.append((yield from self._word()))
        machine, space = self._machine, self._space
        if not self._input.at_packet_end and not machine.npu.batches_control_packets:
            why = f"{machine.npu.name} needs a BD for each packet"
            raise DesignFault(f"goes on after the words that its header counts, but {why}")
        if opcode == WRITE_OPCODE:
            yield from space.write(RawWrite(self._tile, offset, words), self._op, self._master)
        else:
            process, target, id = self._master.process, (self._tile, offset), _ANSWER_ID.of(header)
            yield from answer_read(machine, space, process, self._op, target, count, id)


def start_control_ports(machine: NpuMachine, space: ArrayAddressSpace) -> None:
    """Those that a route leads to."""
    flows = (op for op in machine.device.block.ops if isinstance(op, PacketFlowOp))
    ends = (end for op in flows if op.carries_data for end in op.body.ops)
    routes = {end.channel: end for end in ends if isinstance(end, PacketDestOp)}
    for channel, route in routes.items():
        if channel.bundle == CONTROL:
            _ControlPort(machine, space, route)
