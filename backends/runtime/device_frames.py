"""The memory and the queues of one run that uses an `Accelerator`."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from ...support.devices.interface import Queues
from ...support.maths.stream_ordering import HOST
from ...support.tensors.arrays import empty, poisoned
from ...support.tensors.elements import Array, TensorSpec
from .arenas import GrowingArena
from .device_memory import DeviceAllocation, DeviceArray, DeviceMemory, Resident
from .frames import PlacedFrame
from .placement import PlacedArena, Placement
from .slots import ArenaKey, Slot, sources_of


class LinkedDevice(ABC):
    """The executor of the steps that touch a device's memory, as a plan sees it."""

    @property
    @abstractmethod
    def device_name(self) -> str | None: ...

    @abstractmethod
    def memory(self) -> DeviceMemory:
        """Raises an error if this process cannot use the device."""


class _DeviceArena(GrowingArena):
    def __init__(self, memory: DeviceMemory) -> None:
        self._memory = memory
        self._nothing = memory.allocate(0, "the arena")
        super().__init__()

    def _allocate(self, size: int) -> None:
        self.allocation = self._memory.allocate(size, "the arena") if size else self._nothing


class DeviceFrame(PlacedFrame):
    """A slot that the device can use has an entry in `memories`, and one in `offsets`.

    Those are the slots in its memory, and those of the `uploaded` constants.
    """

    def __init__(
        self,
        slots: Sequence[Slot],
        constants: Sequence[Array],
        placements: Mapping[str, Placement],
        memory: DeviceMemory,
        uploaded: Collection[int],
    ) -> None:
        super().__init__(slots, constants, placements)
        self.memories: list[Any] = [None] * len(slots)
        self.offsets = [0] * len(slots)
        self.layout = self.memories[:], self.offsets[:]
        """A copy of both, which is the same object for as long as no buffer moves."""
        self.prepared: dict[tuple[int, bool], Any] = {}
        """What the executor keeps for some steps, timed or not."""
        self._memory, self._sources = memory, sources_of(slots)
        self._queues: dict[bool, Queues] = {}
        self._device_arenas: dict[ArenaKey, _DeviceArena] = {}
        self._held: dict[int, DeviceArray] = {}  # The inputs and the fresh buffers of this run.
        weights = memory.weights([self.constants[number] for number in uploaded])
        self._weights = dict[int | str, DeviceAllocation](zip(uploaded, weights, strict=True))
        self._resident: list[tuple[int, int]] = []
        for number, slot in enumerate(slots):
            if slot.kind == "constant" and slot.where in self._weights:
                self.memories[number] = self._weights[slot.where].memory
                self.offsets[number] = slot.offset
            elif slot.kind == "input" and slot.device != HOST and self._sources[number] is None:
                self._resident.append((number, int(slot.where)))

    @property
    def queues(self) -> Queues:
        """A device may be slower while it keeps times, so a timed run has its own."""
        if self.mode.timed not in self._queues:
            self._queues[self.mode.timed] = self._memory.device.queues(self.mode.timed)
        return self._queues[self.mode.timed]

    def finish(self, streams: Iterable[str]) -> None:
        """Wait for all that these streams have been given."""
        queues = self.queues
        if events := list(map(queues.record, streams)):
            queues.synchronize(events)

    def begin(self, inputs: Sequence[Resident], sizes: Mapping[str, int]) -> None:
        for number, position in self._resident:
            array = inputs[position]
            assert isinstance(array, DeviceArray)
            self._hold(number, array)
        super().begin(inputs, sizes)

    def _place(self, name: str) -> None:
        super()._place(name)
        memories, offsets = self.layout
        if offsets != self.offsets or not all(map(operator.is_, memories, self.memories)):
            self.layout = self.memories[:], self.offsets[:]

    def _hold(self, number: int, array: DeviceArray) -> None:
        self._held[number], self.memories[number] = array, array.allocation.memory

    def _allocate(self, number: int, spec: TensorSpec) -> None:
        if self.slots[number].device == HOST:
            super()._allocate(number, spec)
        else:
            self._hold(number, self._memory.empty(spec))

    def _place_views(self, views: Sequence[tuple[int, int, int]]) -> None:
        super()._place_views(views)
        memories, offsets = self.memories, self.offsets
        for number, source, offset in views:
            memories[number], offsets[number] = memories[source], offsets[source] + offset

    def _poison(self, number: int) -> None:
        if (slot := self.slots[number]).device == HOST:
            super()._poison(number)
        else:
            poison = poisoned(empty(slot.spec_at(self.sizes)))
            self._memory.write(poison, self.memories[number], self.offsets[number])

    def _lay_out(self, name: str, placed: PlacedArena) -> None:
        key, height, members, offsets = placed
        if key[-1] == HOST:
            super()._lay_out(name, placed)
            return
        if key not in self._device_arenas:
            self._device_arenas[key] = _DeviceArena(self._memory)
        (arena := self._device_arenas[key]).reserve(height)
        memory, last = arena.allocation.memory, self._laid_out.pop((name, key), None)
        if not (last and last[0] is memory and last[1] == offsets):
            for number, position in members:
                self.memories[number], self.offsets[number] = memory, offsets[position]
        self._laid_out[name, key] = memory, offsets

    def _all_arenas(self) -> Iterable[GrowingArena]:
        return *super()._all_arenas(), *self._device_arenas.values()

    def output(self, number: int) -> Resident:
        """One on the device is all of its root's bytes."""
        if (slot := self.slots[number]).device == HOST:
            return super().output(number)
        root = number
        while (source := self._sources[root]) is not None:
            root = source
        if root == number:
            return self._held[root]
        return DeviceArray(self._memory, self._held[root].allocation, slot.spec_at(self.sizes))

    def end(self) -> None:
        self._held.clear()
        super().end()
