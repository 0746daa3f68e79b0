"""Streams as OpenCL's in-order queues, with the staging of copies and the status of checks."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar

import numpy as np

from ...support.devices.interface import Blame, Launcher
from ...support.errors import TegulaError
from ...support.maths.shapes import round_up
from ...support.tensors.arrays import ALIGNMENT
from ...support.tensors.elements import Array
from .devices import pyopencl
from .launches import KernelLaunch, LoadedKernel, OpenClMemory
from .opencl import OpenClDevice

P = ParamSpec("P")
T = TypeVar("T")

_PAGE_WORDS, _WORD = 512, np.dtype(np.int64)
# Through pinned memory, 200 KB come back from an H100 in 13 us, and otherwise in 35. Larger copies
# go directly, since the host's own copy would not overlap with the transfer.
_MOST_STAGED_BYTES = 1 << 20
_SECONDS_PER_TICK = 1e-9
_MAPPING = "mapping"  # A queue that is always idle, so that no mapping waits for a kernel.


def driver_error(device: str, error: Exception) -> TegulaError:
    return TegulaError(f"the driver of '{device}' has failed: {error}")


def _reporting(
    method: Callable[Concatenate["OpenClQueues", P], T],
) -> Callable[Concatenate["OpenClQueues", P], T]:
    @functools.wraps(method)
    def call(queues: "OpenClQueues", /, *arguments: P.args, **options: P.kwargs) -> T:
        try:
            return method(queues, *arguments, **options)
        except pyopencl().Error as error:
            raise driver_error(queues.name, error) from None

    return call


class _Copy(NamedTuple):
    """One that is under way. pyopencl would wait for it if its event were dropped."""

    event: Any
    destination: Array | None = None
    staged: Array | None = None


class _StatusPage:
    """A word for each of some launches, and the host's copy of those."""

    def __init__(self, queue: Any) -> None:
        cl = pyopencl()
        self.words = _pinned(queue, _PAGE_WORDS * _WORD.itemsize).view(_WORD)
        self.words[:] = 0
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        self.buffer = cl.Buffer(queue.context, flags, hostbuf=np.zeros_like(self.words))
        self.launches: list[KernelLaunch] = []


def _pinned(queue: Any, size: int) -> Array:
    """Bytes of the host's that the device can reach by itself."""
    cl = pyopencl()
    buffer = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR, size)
    flags = cl.map_flags.READ | cl.map_flags.WRITE
    return cl.enqueue_map_buffer(queue, buffer, flags, 0, (size,), np.uint8)[0]


class OpenClQueues:
    """The `Queues` of an OpenCL device. After a failed check they are not used again.

    An event is recorded behind a read of the status, so that no check needs a wait of its own.
    """

    def __init__(self, device: OpenClDevice, timed: bool) -> None:
        self.name, self._context, self._cl = device.name, device.context, pyopencl()
        self._queues: dict[str, Any] = {}
        self._timed: list[Any] | None = [] if timed else None
        self._copies: list[_Copy] = []
        self._staging, self._staged_bytes = np.empty(0, np.uint8), 0
        self._pages: dict[str, list[_StatusPage]] = {}

    def _queue(self, stream: str) -> Any:
        if stream not in self._queues:
            profiling = self._cl.command_queue_properties.PROFILING_ENABLE
            properties = 0 if self._timed is None else profiling
            self._queues[stream] = self._cl.CommandQueue(self._context, properties=properties)
        return self._queues[stream]

    def _time(self, event: Any) -> Any:
        if self._timed is not None:
            self._timed.append(event)
        return event

    def _stage(self, array: Array) -> Array | None:
        """Room in pinned memory, which grows to what the copies between two waits need."""
        for copy in self._copies:
            if copy.destination is not None and np.may_share_memory(copy.destination, array):
                copy.event.wait()  # The host itself has a part in that copy, which comes first.
                self._deliver()
        start = self._staged_bytes
        if (end := start + round_up(array.size, ALIGNMENT)) > _MOST_STAGED_BYTES:
            return None
        if end > self._staging.size:
            self._staging = _pinned(self._queue(_MAPPING), min(2 * end, _MOST_STAGED_BYTES))
        self._staged_bytes = end
        return self._staging[start : start + array.size]

    def _deliver(self) -> None:
        """Finish the copies that the device has done."""
        done, waiting = self._cl.command_execution_status.COMPLETE, list[_Copy]()
        for copy in self._copies:
            if copy.event.command_execution_status > done:
                waiting.append(copy)
            elif copy.destination is not None and copy.staged is not None:
                copy.destination[:] = copy.staged
        self._copies = waiting
        if not waiting:
            self._staged_bytes = 0

    @_reporting
    def copy_in(self, stream: str, source: Array, memory: OpenClMemory, offset: int) -> None:
        if (staged := self._stage(source)) is not None:
            staged[:], source = source, staged
        queue, buffer = self._queue(stream), memory.buffer
        event = self._cl.enqueue_copy(queue, buffer, source, dst_offset=offset, is_blocking=False)
        self._copies.append(_Copy(self._time(event)))

    @_reporting
    def copy_out(self, stream: str, memory: OpenClMemory, offset: int, destination: Array) -> None:
        staged, queue = self._stage(destination), self._queue(stream)
        first = destination if staged is None else staged
        event = self._cl.enqueue_copy(
            queue, first, memory.buffer, src_offset=offset, is_blocking=False
        )
        self._copies.append(_Copy(self._time(event), destination, staged))

    @_reporting
    def copy(
        self,
        stream: str,
        memories: Sequence[OpenClMemory],
        offsets: Sequence[int],
        size: int,
        rows: int,
        strides: Sequence[int],
    ) -> None:
        where: dict[str, Any] = {
            "byte_count": size,
            "src_offset": offsets[0],
            "dst_offset": offsets[1],
        }
        if rows > 1:
            where = {"src_origin": offsets[:1], "dst_origin": offsets[1:], "region": (size, rows)}
            where |= {"src_pitches": strides[:1], "dst_pitches": strides[1:]}
        source, destination = (memory.buffer for memory in memories)
        self._time(self._cl.enqueue_copy(self._queue(stream), destination, source, **where))

    @_reporting
    def launcher(self, stream: str, kernel: LoadedKernel, blame: Blame) -> Launcher:
        pages = self._pages.setdefault(stream, [])
        if not pages or len(pages[-1].launches) == _PAGE_WORDS:
            pages.append(_StatusPage(self._queue(_MAPPING)))
        status = pages[-1].buffer, len(pages[-1].launches) * _WORD.itemsize
        own = KernelLaunch(kernel, self._queue(stream), status, blame, self._timed)
        if kernel.kernel.checks:
            pages[-1].launches.append(own)
        return own.launch

    @_reporting
    def record(self, stream: str) -> Any:
        queue = self._queue(stream)
        for page in self._pages.get(stream, ()):
            if page.launches:
                read = self._cl.enqueue_copy(queue, page.words, page.buffer, is_blocking=False)
                self._copies.append(_Copy(read))
        event = self._cl.enqueue_marker(queue)
        queue.flush()  # Or else another queue could wait for work that is never started.
        return event

    @_reporting
    def wait(self, stream: str, event: Any) -> None:
        self._cl.enqueue_barrier(self._queue(stream), [event])

    @_reporting
    def synchronize(self, events: Sequence[Any]) -> None:
        self._cl.wait_for_events(events)
        self._deliver()
        for stream, pages in self._pages.items():
            if any(page.launches and page.words.any() for page in pages):
                self.record(stream).wait()  # What was seen may be of a read that is under way.
                page = next(page for page in pages if page.words.any())
                first = int(np.flatnonzero(page.words)[0])
                raise page.launches[first].failure(int(page.words[first]))

    @_reporting
    def elapsed(self) -> float:
        assert self._timed is not None
        ticks = sum(event.profile.end - event.profile.start for event in self._timed)
        self._timed.clear()
        return ticks * _SECONDS_PER_TICK
