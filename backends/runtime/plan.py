"""A `task` program as tables, and running it."""

import queue
from array import array as NativeArray
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal, Protocol

import numpy as np

from ...support.errors import TegulaError
from ...support.tensors.arrays import (
    address_of,
    aligned_bytes,
    allocated,
    from_bytes,
    poisoned,
    raw_bytes,
)
from ...support.tensors.elements import Array, TensorSpec
from .report import Launch, Timing

MAX_ARENA_BYTES = 1 << 40
EVENTS = ("task.record", "task.wait")  # The names of the steps that only order others.


@dataclass(frozen=True)
class Slot:
    """A buffer, which starts `offset` bytes into some memory.

    `where` is the device whose arena that is, or else its number among those of its kind. `fresh`
    memory is allocated for each run, as large as the first slot in it; the outputs are among that.
    """

    spec: TensorSpec
    kind: Literal["input", "constant", "arena", "fresh"]
    where: int | str
    offset: int = 0

    @property
    def end(self) -> int:
        return self.offset + self.spec.nbytes


def arena_sizes(slots: Sequence[Slot]) -> dict[str, int]:
    """In bytes, by device."""
    sizes: dict[str, int] = {}
    for slot in (slot for slot in slots if slot.kind == "arena"):
        sizes[str(slot.where)] = max(slot.end, sizes.get(str(slot.where), 0))
    return sizes


@dataclass(frozen=True)
class Step:
    """`kernel` is the executor's own number for what to run, and `slots` its arguments."""

    executor: "Executor"
    kernel: int
    slots: tuple[int, ...]
    launch: Launch
    nested: tuple["Step", ...] = ()
    """Those of a branch or a loop."""
    writes: int = 0
    """How many of the last `slots` it may write."""


@dataclass
class RunFrame:
    """The buffers of one run, by slot. Native code reads `addresses` in place."""

    addresses: "NativeArray[int]"
    arrays: dict[int, Array] = field(default_factory=dict[int, Array])
    timed: bool = False
    """Whether timings are wanted. If not, an executor need return none."""

    def place(self, number: int, slot: Slot, memory: Array) -> None:
        self.arrays[number] = from_bytes(memory, slot.spec)
        self.addresses[number] = memory.ctypes.data


class Executor(Protocol):
    def run(self, steps: Sequence[Step], frame: RunFrame) -> list[Timing]:
        """Run consecutive steps, which are the same object in every run.

        Several threads may call this at once, with different frames.
        """
        ...


class Routine:
    """Steps to run in order."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self.steps = steps
        self._stages = [list(run) for _, run in groupby(steps, lambda step: step.executor)]

    def __call__(self, frame: RunFrame) -> list[Timing]:
        return [t for steps in self._stages for t in steps[0].executor.run(steps, frame)]


def _launches(steps: Sequence[Step]) -> Iterator[Launch]:
    for step in steps:
        if step.nested:
            yield from _launches(step.nested)
        elif step.launch.kernel not in EVENTS:
            yield step.launch


@dataclass
class Plan:
    slots: Sequence[Slot]
    constants: Sequence[Array]
    routine: Routine
    outputs: Sequence[int]
    poisons: bool = False
    """Fill all buffers before each run, so that an element which is never written shows."""

    def __post_init__(self) -> None:
        if self.arena_bytes > MAX_ARENA_BYTES:
            limit = f"a run's buffers may take {MAX_ARENA_BYTES} bytes"
            raise TegulaError(f"{limit}, but these take {self.arena_bytes}")
        self._idle = queue.SimpleQueue[
            RunFrame
        ]()  # So each concurrent run has an arena of its own.
        self._per_run = [
            (number, slot, int(slot.where))
            for number, slot in enumerate(self.slots)
            if slot.kind in ("input", "fresh")
        ]
        returned = (self.slots[number] for number in self.outputs)
        self._updated = {int(slot.where) for slot in returned if slot.kind == "input"}

    @property
    def launches(self) -> list[Launch]:
        return list(_launches(self.routine.steps))

    @property
    def arena_bytes(self) -> int:
        return sum(arena_sizes(self.slots).values())

    @property
    def weight_bytes(self) -> int:
        return sum(constant.nbytes for constant in self.constants)

    def _new_frame(self) -> RunFrame:
        frame = RunFrame(NativeArray("Q", [0] * len(self.slots)))
        arenas = {device: aligned_bytes(n) for device, n in arena_sizes(self.slots).items()}
        constants = [raw_bytes(np.require(x, requirements="A")) for x in self.constants]
        for number, slot in enumerate(self.slots):
            if slot.kind == "arena":
                frame.place(number, slot, arenas[str(slot.where)][slot.offset :])
            elif slot.kind == "constant":
                frame.place(number, slot, constants[int(slot.where)][slot.offset :])
        return frame

    def run(self, inputs: Sequence[Array], timed: bool = False) -> tuple[list[Array], list[Timing]]:
        """The inputs must be contiguous. Those that an output updates are overwritten."""
        if self._updated:
            inputs = _safe_to_write(inputs, self._updated)
        try:
            frame = self._idle.get_nowait()
        except queue.Empty:
            frame = self._new_frame()
        frame.timed = timed
        fresh: dict[int, tuple[Array, int]] = {}
        for number, slot, where in self._per_run:
            if slot.kind == "input":
                array, address = inputs[where], address_of(inputs[where])
            elif where in fresh:
                array, address = fresh[where]
            else:
                array, address = fresh[where] = allocated(slot.spec)
            if array.shape != slot.spec.shape or array.dtype != slot.spec.element.dtype:
                array = from_bytes(raw_bytes(array)[slot.offset :], slot.spec)
            frame.arrays[number], frame.addresses[number] = array, address + slot.offset
        for number, slot in enumerate(self.slots) if self.poisons else ():
            if slot.kind in ("arena", "fresh"):
                poisoned(frame.arrays[number])
        timings = self.routine(frame)  # If it fails, a stream may still be using the frame.
        outputs = [frame.arrays[number] for number in self.outputs]
        for number, _, _ in self._per_run:
            del frame.arrays[number]
        self._idle.put(frame)
        return outputs, timings


def _safe_to_write(inputs: Sequence[Array], updated: Collection[int]) -> list[Array]:
    """With a copy for each updated input that is read-only, or shares memory with another."""
    unsafe = {number for number in updated if not inputs[number].flags.writeable}
    reach, furthest = 0, -1
    for address, number in sorted((address_of(x), n) for n, x in enumerate(inputs) if x.size):
        if address < reach:
            unsafe.update(n for n in (number, furthest) if n in updated)
        if address + inputs[number].nbytes > reach:
            reach, furthest = address + inputs[number].nbytes, number
    return [array.copy() if number in unsafe else array for number, array in enumerate(inputs)]
