"""What a word does when it is written to a tile's address space, and what is read there.

The runtime sequence's raw commands and the tiles' control packets all come through here.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import Operation

from .....dialects.aie.flows import ChannelId
from .....dialects.aie.raw import RawWrite, channel_at, trace_channels
from .....dialects.aie.resources import BufferOp
from .....support.devices.npu import WORD_BYTES, Position
from .....support.devices.registers import WORD_MASK, Register, register_at
from .....support.errors import TegulaError
from .....support.python.lazy import cached_property
from ..engine.events import Activity, Process, fault
from ..machine import NpuMachine
from ..movement.dma import DmaTask
from .bd_table import BdTable
from .core_control import CoreControl
from .queues import TaskQueues
from .tile_contents import MemoryPlace, TileContents
from .token_routes import TokenRoutes

_ADDRESS_MASK = (1 << 48) - WORD_BYTES


class BusMaster(NamedTuple):
    """One that writes registers, with what it knows of the tasks that it has pushed."""

    process: Process
    queues: TaskQueues


class ArrayAddressSpace:
    def __init__(self, machine: NpuMachine) -> None:
        self._machine = machine
        self.contents = TileContents(machine)
        self.bds = BdTable(machine, self.contents)
        self.token_routes = TokenRoutes(machine.device, machine.engine.hazards)
        self._cores = {core.process.tile: CoreControl(core) for core in machine.cores}
        self._stored = defaultdict[Register, int](int)
        """The words of the registers that have no other place in the model."""
        self._in_reset: set[ChannelId] = set()

    @cached_property
    def _trace_channels(self) -> set[ChannelId]:
        return trace_channels(self._machine.device)

    def write(self, write: RawWrite, op: Operation, master: BusMaster) -> Activity:
        if isinstance(write.base, BufferOp):
            place = MemoryPlace(self._machine.values[write.base.result].memory, write.offset)
            place.store(write.words, write.mask, op, master.process)
            return
        for register, words in write.registers():
            match register.bank.role:
                case "memory":
                    self._write_memory(register, words, write.mask, op, master.process)
                case "bd":
                    yield from self.bds.write(register, words, write.mask, op, master.queues)
                case "ignored":
                    self._machine.engine.hazards.ignore_trace(op)
                case _:
                    word = self._value(register) & ~write.mask | words[0] & write.mask
                    yield from self._write_register(register, word, op, master)

    def add(self, target: RawWrite, amount: int, op: Operation, master: BusMaster) -> Activity:
        """To the 48 bits of an address in DRAM, or of two words that are taken to be one."""
        base, offset, process = target.base, target.offset, master.process
        if isinstance(base, BufferOp):
            memory = self._machine.values[base.result].memory
            places = [MemoryPlace(memory, offset + at) for at in (0, WORD_BYTES)]
        elif (register := register_at(base, offset)).bank.role == "memory":
            places = [self._word_at(base, offset + at)[0] for at in (0, WORD_BYTES)]
        else:
            yield from self.bds.move(register, amount, op, master.queues)
            return
        low, high = (place.load(op, process) or 0 for place in places)
        total = ((high << 32 | low) & _ADDRESS_MASK) + amount & _ADDRESS_MASK
        places[0].store([total & WORD_MASK], WORD_MASK, op, process)
        places[1].store([total >> 32], _ADDRESS_MASK >> 32, op, process)

    def read(self, tile: Position, offset: int, op: Operation, process: Process) -> int | None:
        """None is data that the run has skipped."""
        register = register_at(tile, offset)
        if register.bank.role == "memory":
            return self._word_at(tile, offset)[0].load(op, process)
        if register.bank.role == "lock":
            self.contents.lock(tile, register.number).observe(process)
            return self._value(register)
        raise TegulaError(f"reads {register}, but only reads of memory and locks are modelled")

    def read_for_core(self, core: Process, op: Operation, offset: int) -> int | None:
        """Over the processor bus, by which a core reaches its own tile's registers."""
        assert core.tile is not None
        enabled = (x for x in self._stored if x.bank.role == "processor_bus" and self._stored[x])
        if not any(register.tile == core.tile for register in enabled):
            notes = ["the runtime sequence must first set bit 0 of Core_Processor_Bus, at 0x32038"]
            raise fault(op, f"{core.title} hangs, since its processor bus is not enabled", notes)
        return self.read(core.tile, offset, op, core)

    def push(self, channel: ChannelId, task: DmaTask, master: BusMaster) -> Activity:
        if channel in self._in_reset:
            raise fault(task.op, f"{channel} is held in reset, so this task would be lost")
        yield from master.queues.push(channel, task)

    def _word_at(self, tile: Position, address: int) -> tuple[MemoryPlace, int]:
        """With the number of whole words from there to the end of its buffer."""
        place, room = self.contents.locate(tile, address)
        if place.byte % WORD_BYTES or room < WORD_BYTES:
            partly = f"which is only partly in {place.memory.title}"
            raise TegulaError(f"addresses the word at {address:#x} of {tile}, {partly}")
        return place, room // WORD_BYTES

    def _write_memory(
        self, first: Register, words: Sequence[int], mask: int, op: Operation, process: Process
    ) -> None:
        done = 0
        while done < len(words):
            place, room = self._word_at(first.tile, (first.word + done) * WORD_BYTES)
            place.store(words[done : done + room], mask, op, process)
            done += room

    def _value(self, register: Register) -> int:
        """What a masked write finds."""
        match register.bank.role:
            case "lock":
                return self.contents.lock(register.tile, register.number).value
            case "pad_value":
                return self.bds.pad_value(channel_at(register))
            case "core_control" if core := self._cores.get(register.tile):
                return register.bank.pack({"enable": core.is_enabled, "reset": core.is_in_reset})[0]
            case _:
                return self._stored[register]

    def _write_register(
        self, register: Register, word: int, op: Operation, master: BusMaster
    ) -> Activity:
        fields, tile = register.bank.unpack([word]), register.tile
        match register.bank.role:
            case "lock":
                self.contents.lock(tile, register.number).set(word, op, master.process)
            case "s2mm_queue" | "mm2s_queue":
                yield from self._start(channel_at(register), fields, op, master)
            case "pad_value":
                if not self._machine.npu.pad_value_bits:
                    raise TegulaError(f"writes {register}, which {self._machine.npu.name} lacks")
                self.bds.set_pad_value(channel_at(register), word)
            case "core_control" if core := self._cores.get(tile):
                core.write(op, master.process, enable=fields["enable"], reset=fields["reset"])
            case "core_control" if fields["enable"]:
                raise TegulaError(f"enables the core of {tile}, which has no 'aie.core'")
            case "s2mm_control" | "mm2s_control":
                self._stored[register] = word
                self.token_routes.set_id(channel_at(register), fields["controller_id"])
                self._hold_in_reset(channel_at(register), fields.get("reset", 0), op, master)
            case _:
                self._stored[register] = word

    def _start(
        self, channel: ChannelId, fields: dict[str, int], op: Operation, master: BusMaster
    ) -> Activity:
        if channel in self._trace_channels:
            self._machine.engine.hazards.ignore_trace(op)
            return
        first, runs, token = fields["bd_id"], fields["repeat_count"] + 1, fields["issue_token"]
        self.bds.require_fixed_id(channel.tile, first)
        task = self.bds.task(op, channel, first, runs, issues_token=bool(token))
        if token:
            self.token_routes.expect(channel)
        yield from self.push(channel, task, master)

    def _hold_in_reset(
        self, channel: ChannelId, reset: int, op: Operation, master: BusMaster
    ) -> None:
        if not reset:
            self._in_reset.discard(channel)
            return
        self._in_reset.add(channel)
        if not master.queues.reset(channel):
            notes = ["wait until it is idle, or waits for a lock"]
            raise fault(op, f"{channel} is reset in the middle of a transfer", notes)
