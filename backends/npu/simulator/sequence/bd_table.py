"""What each BD of the array holds, whichever kind of op wrote it. Every task is read from here.

A BD that a DMA program, a task or a memcpy wrote is put into words only when a raw write changes
it. Its address stays a place in a buffer until that field is overwritten.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from xdsl.ir import Operation

from .....dialects.aie import addressing
from .....dialects.aie.attributes import Direction, PacketAttr
from .....dialects.aie.bd import DmaBdOp
from .....dialects.aie.flows import DMA, ChannelId
from .....dialects.aie.sequence import MemcpyOp
from .....dialects.aie.tasks import Configure
from .....support.devices.npu import WORD_BYTES, Position
from .....support.devices.registers import LOCK_VALUES, Register, bank_of
from .....support.errors import DesignFault, TegulaError
from .....support.ir.ir_types import spec_of
from .....support.ir.locations import source_location
from ..engine.access import Access
from ..engine.events import Activity, fault
from ..engine.hazards import located
from ..machine import NpuMachine
from ..movement.descriptors import BdIteration, Descriptor, LockUse, Packet
from ..movement.dma import DmaTask
from ..movement.slots import BdSlot
from .bd_fields import BdShape, shape_fields, shape_of_fields
from .queues import TaskQueues
from .tile_contents import MemoryPlace, TileContents

_ADDRESS_FIELDS = "base_address", "base_address_high"


@dataclass(eq=False)
class _StoredBd:
    op: Operation
    """The latest that wrote it."""
    next: int | None = None
    descriptor: Descriptor | None = None
    """What it last meant to `channel`. There is none after a raw write."""
    channel: ChannelId | None = None
    words: list[int] | None = None
    place: MemoryPlace | None = None
    iteration: BdIteration | None = None


def _successors(task: DmaTask) -> list[int | None]:
    last = None if task.loops_to is None else task.bds[task.loops_to].id
    return [*(bd.id for bd in task.bds[1:]), last]


def _shape_as_written(bd: Descriptor, dimensions: int) -> BdShape:
    """mlir-aie gives a BD the dimensions of its op, unless they are one contiguous run."""
    access, op = bd.base, bd.op
    if access.padding:
        return BdShape(access.pattern, access.padding, access.length)
    if addressing.is_linear(access.pattern):
        return BdShape((), (), access.length)
    assert isinstance(op, DmaBdOp | MemcpyOp)
    written = op.dims if isinstance(op, DmaBdOp) else op.access[1][1:]
    dims = addressing.in_words(written, spec_of(op.buffer).element.size)
    if addressing.length(dims) < access.length:  # The outermost dimension goes on.
        dims = (access.pattern[0]._replace(size=0), *access.pattern[1:])
    elif len(dims) > dimensions:
        dims = access.pattern
    if len(dims) == 3 and isinstance(op.parent_op(), Configure):  # As for 'aiex.npu.writebd'.
        dims = (dims[0]._replace(size=0), *dims[1:])
    return BdShape(dims, (), access.length)


class BdTable:
    def __init__(self, machine: NpuMachine, contents: TileContents) -> None:
        self._machine, self._npu, self._contents = machine, machine.npu, contents
        self._entries: dict[BdSlot, _StoredBd] = {}
        loaded = [(id, x) for id, channel in machine.wiring.channels.items() for x in channel.tasks]
        pads = ((id, bd.base.pad_value) for id, task in loaded for bd in task.bds)
        self._pad_values = {id: value for id, value in pads if value}
        self._static = {bd.op for _, task in loaded for bd in task.bds}
        for id, task in loaded:
            self.hold(id, task)

    def hold(self, channel: ChannelId, task: DmaTask) -> None:
        """The BDs that an op other than a raw one has written."""
        for bd, following in zip(task.bds, _successors(task), strict=True):
            entry = _StoredBd(bd.op, following, bd, channel, iteration=bd.iteration)
            self._entries[channel.tile, bd.id] = entry
            if bd.base.padding and (value := self._pad_values.get(channel)):
                bd.pad_with(value)

    def pad_value(self, channel: ChannelId) -> int:
        return self._pad_values.get(channel, 0)

    def set_pad_value(self, channel: ChannelId, value: int) -> None:
        self._pad_values[channel] = value
        held = (x.descriptor for x in self._entries.values() if x.channel == channel)
        queued = (bd for task in self._machine.channel(channel).tasks for bd in task.bds)
        for bd in filter(None, (*held, *queued)):
            bd.pad_with(value)

    def task(
        self, op: Operation, channel: ChannelId, first: int, runs: int, *, issues_token: bool
    ) -> DmaTask:
        """The chain that begins at the BD `first`, as it is now."""
        bds: dict[int, Descriptor] = {}
        number: int | None = first
        while number is not None and number not in bds:
            bds[number] = self._descriptor(op, channel, number)
            number = self._entries[channel.tile, number].next
        loops_to = None if number is None else list(bds).index(number)
        return DmaTask(op, list(bds.values()), loops_to, runs, issues_token)

    def _descriptor(self, start: Operation, channel: ChannelId, number: int) -> Descriptor:
        entry, name = self._entries.get((channel.tile, number)), f"BD {number} of {channel.tile}"
        if number not in (ids := self._npu.bd_ids(channel.tile, channel.number)):
            only = f"BDs {ids.start} to {ids.stop - 1}"
            raise fault(start, f"this task needs {name}, but {channel} reaches only {only}")
        if entry is None:
            raise fault(start, f"this task needs {name}, which nothing has written")
        if entry.descriptor is None or entry.channel != channel:
            try:
                entry.descriptor = self._decode(entry, channel, number)
            except TegulaError as error:
                notes = [*error.notes, located(start, f"it is started here, on {channel}")]
                location = source_location(entry.op)
                raise type(error)(f"{name} {error.message}", location, notes) from None
            entry.channel = channel
        return entry.descriptor

    def require_fixed_id(self, tile: Position, number: int) -> None:
        """Before a raw op uses a BD by its number."""
        op = entry.op if (entry := self._entries.get((tile, number))) else None
        is_chosen = op in self._static and isinstance(op, DmaBdOp) and op.bd_id is None
        if is_chosen and self._contents.has_fifos(tile):
            why = "mlir-aie may number the BDs of a tile with FIFOs otherwise"
            raise TegulaError(f"uses BD {number} of {tile}, which is in a DMA program, but {why}")

    def write(
        self,
        register: Register,
        words: Sequence[int],
        mask: int,
        op: Operation,
        queues: TaskQueues,
    ) -> Activity:
        slot = register.tile, register.number
        self.require_fixed_id(*slot)
        old, new = self._entries.get(slot), self._written(register, words, mask, op)
        if old is None or (old.words, old.place) != (new.words, new.place):
            yield from self._await_readers(slot, op, queues)
            self._replace(slot, self._written(register, words, mask, op))  # It may have iterated.

    def point_at(
        self, register: Register, place: MemoryPlace | None, op: Operation, queues: TaskQueues
    ) -> Activity:
        """Give a ShimTile's BD an address in DRAM. There is no `place` for a missing argument."""
        yield from self._await_readers(slot := (register.tile, register.number), op, queues)
        self._replace(slot, replace(self._written(register, (), 0, op), place=place))

    def move(self, register: Register, bytes: int, op: Operation, queues: TaskQueues) -> Activity:
        """Add to the address in DRAM that a ShimTile's BD has."""
        bank = bank_of("shim", "bd")
        if register.bank is not bank or register.word != bank.fields["base_address"].word:
            raise TegulaError(
                f"adds to {register}, but only memory and DRAM addresses are modelled"
            )
        if (place := self._written(register, (), 0, op).place) is None:
            raise DesignFault(f"adds to {register}, which has no address in DRAM yet")
        if (byte := (place.byte + bytes) // WORD_BYTES * WORD_BYTES) < 0:
            raise DesignFault(f"moves {register} to byte {byte} of {place.memory.title}")
        yield from self.point_at(register, place._replace(byte=byte), op, queues)

    def _written(
        self, register: Register, words: Sequence[int], mask: int, op: Operation
    ) -> _StoredBd:
        """What the BD would hold after a write."""
        tile, bank, number, first = register
        entry = self._entries.get((tile, number)) or _StoredBd(op, words=[0] * bank.words)
        new, place = self._words(entry, tile).copy(), entry.place
        for at, word in enumerate(words, first):
            new[at] = new[at] & ~mask | word & mask
        for bits in filter(None, map(bank.fields.get, _ADDRESS_FIELDS)):
            if place and first <= bits.word < first + len(words) and mask & bits.mask:
                if bits.mask & ~mask:
                    raise TegulaError(f"changes only some bits of the address in {register}")
                place = None
        return _StoredBd(op, channel=entry.channel, words=new, place=place)

    def _readers(self, slot: BdSlot) -> Iterator[tuple[ChannelId, DmaTask]]:
        """The tasks that may yet load a BD."""
        for id, channel in self._machine.wiring.channels.items():
            for task in channel.tasks if id.tile == slot[0] and id.bundle == DMA else ():
                if task.loads_left and any(bd.id == slot[1] for bd in task.bds):
                    yield id, task

    def _await_readers(self, slot: BdSlot, op: Operation, queues: TaskQueues) -> Activity:
        channel = entry.channel if (entry := self._entries.get(slot)) else None
        if channel and all(task.loops_to is None for _, task in self._readers(slot)):
            yield from queues.rewrite(slot, channel, op)

    def _replace(self, slot: BdSlot, entry: _StoredBd) -> None:
        """A task that was not waited for, since it loops or is a DMA program's, gets the new BD."""
        tile, number = slot
        self._entries[slot] = entry
        for channel, task in self._readers(slot):
            message = f"BD {number} of {tile} is rewritten while {channel} may load it at any time"
            note = located(task.op, "it was started here; a load that has begun keeps the old BD")
            self._machine.engine.hazards.report("bd-rewritten", entry.op, message, [note])
            at = [bd.id for bd in task.bds].index(number)
            task.bds[at].successor = partial(self._reload, channel, task, at)

    def _reload(self, channel: ChannelId, task: DmaTask, at: int) -> Descriptor:
        new = self._descriptor(task.op, channel, number := task.bds[at].id)
        if self._entries[channel.tile, number].next != _successors(task)[at]:
            what = f"BD {number} of {channel.tile} gets another next BD while {channel} runs it"
            raise TegulaError(f"{what}, which is not modelled", source_location(new.op))
        return new

    def _words(self, entry: _StoredBd, tile: Position) -> list[int]:
        """With the step that its iteration has come to."""
        bank = bank_of(tile.kind, "bd")
        if entry.words is None:
            assert entry.descriptor
            base = entry.descriptor.base
            entry.place = MemoryPlace(base.memory, base.start * WORD_BYTES)
            entry.words = bank.pack(self._encode(entry.descriptor, tile, entry.next))
        if entry.iteration:
            current = {"iteration_current": entry.iteration.current}
            entry.words = bank.pack(bank.unpack(entry.words) | current)
        return entry.words

    def _encode(self, bd: Descriptor, tile: Position, following: int | None) -> dict[str, int]:
        dimensions = self._npu.limits(tile).dimensions
        fields = shape_fields(_shape_as_written(bd, dimensions), dimensions) | {"valid_bd": 1}
        if following is not None:
            fields |= {"use_next_bd": 1, "next_bd": following}
        if bd.iteration:
            fields["iteration_size"] = bd.iteration.size - 1
            fields["iteration_stride"] = bd.iteration.stride - 1
        if bd.packet:
            fields |= {"enable_packet": 1, "packet_id": bd.packet.id, "packet_type": bd.packet.type}
        if use := bd.acquire:
            fields |= {"lock_acq_enable": 1, "lock_acq_id": self._lock_field(use, tile)}
            fields["lock_acq_val"] = (use.amount if use.is_exact else -use.amount) % LOCK_VALUES
        if use := bd.release:
            fields |= {"lock_rel_id": self._lock_field(use, tile), "lock_rel_val": use.amount}
        return fields

    def _lock_field(self, use: LockUse, tile: Position) -> int:
        limits, side = self._npu.limits(tile), use.lock.op.position.column - tile.column
        skipped = (side + 1) * limits.locks if limits.neighbour_channels else 0
        return skipped + self._contents.number_of(use.lock)

    def _among_neighbours(self, channel: ChannelId, index: int, each: int) -> tuple[Position, int]:
        """A MemTile's DMA counts the west tile's bytes or locks, then its own, then the east's."""
        tile, limits = channel.tile, self._npu.limits(channel.tile)
        if not limits.neighbour_channels:
            return tile, index
        side, within = divmod(index, each)
        other = Position(tile.column + side - 1, tile.row)
        first = -self._npu.spare_columns
        if side > 2 or not first <= other.column < self._npu.columns:
            raise DesignFault(f"uses {other}, which it cannot reach", notes=[_own_range(each)])
        if other != tile and channel.number >= limits.neighbour_channels:
            raise DesignFault(
                f"uses {other}, which {channel} cannot reach", notes=[_own_range(each)]
            )
        return other, within

    def _lock_use(self, op: Operation, channel: ChannelId, field: int, amount: int) -> LockUse:
        locks = self._npu.limits(channel.tile).locks
        lock = self._contents.lock(*self._among_neighbours(channel, field, locks))
        takes = amount >= LOCK_VALUES // 2
        return LockUse(lock, op, LOCK_VALUES - amount if takes else amount, is_exact=not takes)

    def _place(self, entry: _StoredBd, channel: ChannelId, address: int, words: int) -> MemoryPlace:
        """Of the first of `words` that must all be in one buffer."""
        if place := entry.place:
            room = place.memory.data.size - place.byte
        elif channel.reaches_dram:
            advice = (
                "an 'aiex.npu.address_patch' must point it at an argument that the sequence has"
            )
            raise DesignFault(f"has no address in DRAM: {advice}")
        else:
            size = self._npu.limits(channel.tile).memory_bytes
            tile, byte = self._among_neighbours(channel, address * WORD_BYTES, size)
            place, room = self._contents.locate(tile, byte)
        if words * WORD_BYTES > room:
            reached = f"bytes {place.byte} to {place.byte + words * WORD_BYTES - 1}"
            end = place.byte + room - 1
            raise DesignFault(f"reaches {reached} of {place.memory.title}, which ends at {end}")
        return place

    def _decode(self, entry: _StoredBd, channel: ChannelId, number: int) -> Descriptor:
        op, words = entry.op, self._words(entry, channel.tile)
        fields = bank_of(channel.tile.kind, "bd").unpack(words)
        if not fields["valid_bd"]:
            raise DesignFault("is not marked as valid")
        shape, sends = shape_of_fields(fields), channel.direction == Direction.MM2S
        if shape.padding and not sends:
            raise TegulaError("has padding, which a MemTile adds only when it sends")
        if fields["suppress_tlast"] and sends and self._machine.channel(channel).send_packet:
            raise TegulaError("leaves its packet open (suppress_tlast), which is not modelled")
        size, current = fields["iteration_size"] + 1, fields["iteration_current"]
        if current >= size:
            raise TegulaError(f"is at step {current} of an iteration of {size}")
        if size > 1 and not entry.iteration:
            entry.iteration = BdIteration(size, fields["iteration_stride"] + 1, current)
        reach = shape.reach + (size - 1) * (fields["iteration_stride"] + 1)
        memory, byte = self._place(entry, channel, fields["base_address"], reach)
        access = Access(memory, byte // WORD_BYTES, shape.pattern, shape.padding)
        access = replace(access, pad_value=self.pad_value(channel), count=shape.length)
        info = PacketAttr((fields["packet_type"], fields["packet_id"]))
        packet = Packet.of(info, channel) if fields["enable_packet"] else None
        bd = Descriptor(op, number, access, packet=packet, iteration=entry.iteration)
        if fields["lock_acq_enable"]:
            bd.acquire = self._lock_use(op, channel, fields["lock_acq_id"], fields["lock_acq_val"])
        if fields["lock_rel_val"]:
            bd.release = self._lock_use(op, channel, fields["lock_rel_id"], fields["lock_rel_val"])
            if not bd.release.is_exact:
                raise TegulaError("releases a negative amount, which is not modelled")
            if (sender := self._machine.channel(channel)) not in bd.release.lock.releasers:
                bd.release.lock.releasers.append(sender)
        entry.next = fields["next_bd"] if fields["use_next_bd"] else None
        return bd


def _own_range(each: int) -> str:
    """A note on where a MemTile's own bytes or locks begin, of which each tile has `each`."""
    return f"a MemTile's DMA has its own tile's from {each:#x} on, after its west neighbour's"
