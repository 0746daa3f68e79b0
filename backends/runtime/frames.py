"""The memory of one run."""

from array import array as NativeArray
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import cast

import numpy as np

from ...support.maths.stream_ordering import HOST
from ...support.sizes import evaluated
from ...support.sizes.evaluation import FROM_INPUTS
from ...support.tensors.arrays import address_of, allocated, from_bytes, poisoned, raw_bytes
from ...support.tensors.elements import Array, TensorSpec
from .arenas import GrowingArena, HostArena
from .device_memory import Resident
from .placement import Placed, PlacedArena, Placement
from .slots import ArenaKey, Slot, sources_of


@dataclass(frozen=True)
class RunMode:
    """How a program is to run."""

    timed: bool = False
    """Whether timings are wanted. If not, an executor need return none."""
    timing_only: bool = False
    """A simulated NPU moves no data, so what depends on its results is not known."""
    strict: bool = False
    """A hazard in a dispatch of a simulated NPU is an error."""
    designs: dict[str, object] | None = None
    """The one that each stream's NPU has loaded, if several programs take turns on it."""


PLAIN, TIMED = RunMode(), RunMode(timed=True)


@dataclass
class RunFrame:
    """The buffers of one run, by slot. Native code reads `addresses` in place."""

    addresses: "NativeArray[int]"
    arrays: dict[int, Array] = field(default_factory=dict[int, Array])
    mode: RunMode = PLAIN
    sizes: dict[str, int] = field(default_factory=dict[str, int])
    """The names that have their values so far."""


class _Arrays(dict[int, Array]):
    """Makes a slot's array when it is asked for, since native code needs only its address.

    It keeps that until the slot is placed again, since a loop asks in each iteration.
    """

    def __init__(self, frame: "PlacedFrame") -> None:
        # Not the frame itself: in a cycle, the arenas would outlive their model.
        self._slots, self._addresses, self._sizes = frame.slots, frame.addresses, frame.sizes
        self._arenas, self._constants = frame.arenas, frame.constants
        self._sources = sources_of(frame.slots)
        self.lasting: dict[int, Array] = {}

    def __missing__(self, number: int) -> Array:
        array = self[number] = (
            self.lasting[number] if number in self.lasting else self._made(number)
        )
        return array

    def _made(self, number: int) -> Array:
        slot, source = self._slots[number], self._sources[number]
        if source is not None:
            memory = raw_bytes(self[source])[evaluated(slot.offset, self._sizes) :]
        elif slot.kind == "constant":
            memory = self._constants[int(slot.where)][slot.offset :]
        else:
            arena = self._arenas[slot.arena]
            memory = arena.memory[self._addresses[number] - arena.address :]
        array = from_bytes(memory, slot.spec_at(self._sizes))
        if source is None and not self._sizes:
            self.lasting[number] = array
        return array


class PlacedFrame(RunFrame):
    """One that places its buffers by the sizes of each run, and serves one run after another."""

    def __init__(
        self, slots: Sequence[Slot], constants: Sequence[Array], placements: Mapping[str, Placement]
    ) -> None:
        super().__init__(NativeArray("Q", [0] * len(slots)))
        self.slots, self._placements, self.poisons = slots, placements, False
        self.constants = [raw_bytes(np.require(x, requirements="A")) for x in constants]
        self.arenas = defaultdict[ArenaKey, HostArena](HostArena)
        self.arrays = self._arrays = _Arrays(self)
        self._latest: dict[str, tuple[dict[str, int], Placed]] = {}
        self._laid_out: dict[tuple[str, ArenaKey], tuple[object, Sequence[int]]] = {}
        self._inputs: list[tuple[int, int]] = []
        for number, (slot, source) in enumerate(zip(slots, sources_of(slots), strict=True)):
            if slot.kind == "constant":
                self.addresses[number] = address_of(self.constants[int(slot.where)]) + slot.offset
            elif slot.kind == "input" and source is None and slot.device == HOST:
                self._inputs.append((number, int(slot.where)))

    def begin(self, inputs: Sequence[Resident], sizes: Mapping[str, int]) -> None:
        arrays, addresses = self.arrays, self.addresses
        for number, position in self._inputs:
            array = arrays[number] = cast(Array, inputs[position])
            addresses[number] = address_of(array)
        if sizes:
            self.sizes.update(sizes)
        self._place(FROM_INPUTS)

    def bind(self, name: str, size: int) -> None:
        self.sizes[name] = size
        self._arrays.lasting.clear()
        for number in self._placements[name].own:
            self.arrays.pop(number, None)
        self._place(name)

    def _place(self, name: str) -> None:
        latest = self._latest.get(name)
        placed = latest[1] if latest and latest[0] == self.sizes else self._rearranged(name)
        for number, spec in placed.fresh:
            self._allocate(number, spec)
        self._place_views(placed.views)
        if self.poisons:
            for number in self._placements[name].own:
                if self.slots[number].kind in ("arena", "fresh", "stacked"):
                    self._poison(number)

    def _allocate(self, number: int, spec: TensorSpec) -> None:
        self.arrays[number], self.addresses[number] = allocated(spec)

    def _place_views(self, views: Sequence[tuple[int, int, int]]) -> None:
        addresses = self.addresses
        for number, source, offset in views:
            addresses[number] = addresses[source] + offset

    def _poison(self, number: int) -> None:
        poisoned(self.arrays[number])

    def _lay_out(self, name: str, placed: PlacedArena) -> None:
        key, height, members, offsets = placed
        (arena := self.arenas[key]).reserve(height)
        addresses, base = self.addresses, arena.address
        if self._laid_out.pop((name, key), None) != (base, offsets):
            for number, position in members:
                addresses[number] = base + offsets[position]
        self._laid_out[name, key] = base, offsets

    def _all_arenas(self) -> Iterable[GrowingArena]:
        return self.arenas.values()

    def _rearranged(self, name: str) -> Placed:
        """Sets what stays as it is while the sizes do."""
        placed, addresses = self._placements[name].at(self.sizes), self.addresses
        self._latest.pop(name, None)
        for arena in placed.arenas:
            self._lay_out(name, arena)
        for number, size in placed.sizes:
            addresses[number] = size
        self._latest[name] = dict(self.sizes), placed
        return placed

    def output(self, number: int) -> Resident:
        return self.arrays[number]

    def end(self) -> None:
        self.arrays.clear()
        if self.sizes:  # Without any, each run needs what the last one did.
            self.sizes.clear()
            for arena in self._all_arenas():
                if arena.trim():
                    self._latest.clear()
