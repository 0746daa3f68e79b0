"""The memory of an `Accelerator`: its accounts, its weights, and arrays that outlive a call."""

from __future__ import annotations

import gc
import math
import os
import weakref
from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

from ...support import units
from ...support.devices.interface import Accelerator, Queues
from ...support.errors import TegulaError
from ...support.maths.shapes import round_up
from ...support.python.locks import new_lock
from ...support.tensors.arrays import ALIGNMENT, address_of, empty, raw_bytes
from ...support.tensors.elements import Array, Shape, TensorSpec

_STREAM = "memory"  # Of the transfers that are no part of a program.
# The most that is kept for reuse, since a state may be made anew in each step.
_SPARE_BYTES, _SPARE_COUNT = 64 << 20, 256
_SIZE_BITS = 4  # Such memory has sizes of so many significant bits, so that it fits similar needs.


@dataclass(eq=False)
class DeviceAllocation:
    """The device's own `memory`, which is given back along with this object."""

    memory: Any
    source: Array | None = None
    """The weight that it holds, so that no other can come to have the same address."""


class DeviceMemory:
    """All that this process keeps on one device. A transfer has ended when its method returns.

    A finalizer may interrupt any code. So the accounts have no lock, and change in atomic steps.
    """

    def __init__(self, device: Accelerator) -> None:
        self.device, self._process = device, os.getpid()
        self._lock, self._queues = new_lock(), device.queues(False)
        self._taken: dict[object, int] = {}
        self._spares: dict[object, tuple[Any, int]] = {}
        self._weights = weakref.WeakValueDictionary[tuple[int, int], DeviceAllocation]()

    def require_own_process(self) -> None:
        """A driver's threads do not survive a fork, so the child would wait for ever."""
        if os.getpid() != self._process:
            problem = f"'{self.device.name}' was in use before this process was forked"
            notes = ["no driver survives a fork: start processes with multiprocessing's 'spawn'"]
            raise TegulaError(problem, notes=notes)

    def allocate(self, size: int, purpose: str, *, is_reused: bool = False) -> DeviceAllocation:
        """`purpose` is for messages. Memory that `is_reused` may be kept once it is given back."""
        self.require_own_process()
        size, limit = max(size, ALIGNMENT), self.device.max_allocation_bytes
        if size > limit:
            needs = f"{purpose} needs {units.size(size)} in one piece"
            raise TegulaError(f"{needs}, but '{self.device.name}' allows {units.size(limit)}")
        if is_reused := is_reused and size <= _SPARE_BYTES:
            size = min(round_up(size, 1 << size.bit_length() - _SIZE_BITS), limit)
        key, memory = (is_reused and self._spare(size)) or self._new(size, purpose)
        allocation = DeviceAllocation(memory)
        weakref.finalize(allocation, self._give_back, key, memory, is_reused).atexit = False
        return allocation

    def _spare(self, size: int) -> tuple[object, Any] | None:
        for key, (memory, own) in self._spares.copy().items():
            if own == size and self._spares.pop(key, None):
                return key, memory
        return None

    def _new(self, size: int, purpose: str) -> tuple[object, Any]:
        self.require_room(size, purpose)
        try:
            memory = self.device.allocate(size)
        except MemoryError:
            self._reclaim()
            try:
                memory = self.device.allocate(size)
            except MemoryError:
                raise self._shortage(size, purpose) from None
        self._taken[key := object()] = size
        return key, memory

    def require_room(self, size: int, purpose: str) -> None:
        """Some drivers promise more than they have, and fail only when it is used."""
        if size > self._free_bytes():
            self._reclaim()
            if size > self._free_bytes():
                raise self._shortage(size, purpose)

    def _free_bytes(self) -> int:
        return self.device.memory_bytes - sum(self._taken.copy().values())

    def _shortage(self, size: int, purpose: str) -> TegulaError:
        total, free = self.device.memory_bytes, self._free_bytes()
        needs = f"'{self.device.name}' has too little memory for {purpose} of {units.size(size)}"
        holds = f"this process holds {units.size(total - free)} of its {units.size(total)}"
        notes = ["other programs may hold the rest"] if size <= free else []
        return TegulaError(f"{needs}: {holds}", notes=notes)

    def _reclaim(self) -> None:
        gc.collect()
        self._trim_spares(0)

    def _give_back(self, key: object, memory: Any, is_reused: bool) -> None:
        if os.getpid() != self._process:
            return
        if is_reused:
            self._spares[key] = memory, self._taken[key]
            self._trim_spares(_SPARE_BYTES)
        else:
            self._free(key, memory)

    def _trim_spares(self, limit: int) -> None:
        """The oldest go first."""
        spares = self._spares.copy()
        total = sum(size for _, size in spares.values())
        for number, (key, (memory, size)) in enumerate(spares.items()):
            if total <= limit and len(spares) - number <= _SPARE_COUNT:
                return
            total -= size
            if self._spares.pop(key, None):
                self._free(key, memory)

    def _free(self, key: object, memory: Any) -> None:
        self.device.free(memory)
        del self._taken[key]

    @contextmanager
    def transferring(self) -> Generator[tuple[Queues, str]]:
        """Gives a stream, and waits for it at the end."""
        self.require_own_process()
        with self._lock:
            try:
                yield self._queues, _STREAM
            finally:
                self._queues.synchronize([self._queues.record(_STREAM)])

    def write(self, source: Array, memory: Any, offset: int = 0) -> None:
        if source.size:
            with self.transferring() as (queues, stream):
                queues.copy_in(stream, raw_bytes(source), memory, offset)

    def weights(self, arrays: list[Array]) -> list[DeviceAllocation]:
        """Each is uploaded once, however many programs use it, and has an allocation of its own."""
        keys = [(address_of(array), array.nbytes) for array in arrays]
        with self._lock:
            known = {key: found for key in keys if (found := self._weights.get(key))}
            self.require_room(sum(size for _, size in {*keys} - known.keys()), "weights")
            for key, array in zip(keys, arrays, strict=True):
                if key not in known:
                    allocation = self.allocate(array.nbytes, "a weight")
                    self.write(array, allocation.memory)
                    allocation.source = array
                    known[key] = self._weights[key] = allocation
        return [known[key] for key in keys]

    def empty(self, spec: TensorSpec) -> DeviceArray:
        allocation = self.allocate(spec.nbytes, f"an array of {spec}", is_reused=True)
        return DeviceArray(self, allocation, spec)

    def holding(self, array: Array) -> DeviceArray:
        copy = self.empty(TensorSpec.of(array))
        self.write(array, copy.allocation.memory)
        return copy


_MEMORIES: dict[int, DeviceMemory] = {}
_MEMORIES_LOCK = new_lock()


def memory_of(device: Accelerator) -> DeviceMemory:
    with _MEMORIES_LOCK:
        if id(device) not in _MEMORIES:
            _MEMORIES[id(device)] = DeviceMemory(device)
        return _MEMORIES[id(device)]


@dataclass(frozen=True, eq=False)
class DeviceArray:
    """A contiguous array at the start of an allocation."""

    home: DeviceMemory
    allocation: DeviceAllocation
    spec: TensorSpec

    @property
    def shape(self) -> Shape:
        return self.spec.shape

    def resized(self, shape: Shape) -> DeviceArray:
        """A copy, which may be longer or shorter along one axis. What it gains is undefined."""
        copy = self.home.empty(self.spec.reshaped(shape))
        if self.spec.count and copy.spec.count:
            pairs = enumerate(zip(self.shape, shape, strict=True))
            rows = math.prod(shape[: next((axis for axis, (a, b) in pairs if a != b), 0)])
            strides = self.spec.nbytes // rows, copy.spec.nbytes // rows
            memories = self.allocation.memory, copy.allocation.memory
            with self.home.transferring() as (queues, stream):
                queues.copy(stream, memories, (0, 0), min(strides), rows, strides)
        return copy

    def downloaded(self) -> Array:
        array = empty(self.spec)
        if array.size:
            with self.home.transferring() as (queues, stream):
                queues.copy_out(stream, self.allocation.memory, 0, raw_bytes(array))
        return array


Resident: TypeAlias = Array | DeviceArray
"""An array in the host's memory, or in a device's."""


def on_host(array: Resident) -> Array:
    return array.downloaded() if isinstance(array, DeviceArray) else array
