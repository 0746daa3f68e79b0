"""An OpenCL device as the runtime's `Accelerator`: its memory, and programs loaded on it."""

import functools
from collections.abc import Sequence
from typing import Any

from ...support.devices.gpu_abi import GpuProgram
from ...support.devices.interface import Accelerator, Queues
from ...support.python.locks import new_lock
from ...support.storage.plain_data import from_plain, parse_json
from .devices import pyopencl
from .launches import LoadedKernel, OpenClMemory
from .opencl import OpenClDevice, chosen_device
from .probes import require_passing
from .queues import OpenClQueues, driver_error

_LACK_OF_MEMORY = (
    "MEM_OBJECT_ALLOCATION_FAILURE",
    "OUT_OF_RESOURCES",
    "OUT_OF_HOST_MEMORY",
    "INVALID_BUFFER_SIZE",
)


class OpenClAccelerator:
    def __init__(self, device: OpenClDevice) -> None:
        self._device, self.name = device, device.listed.identity
        self.memory_bytes: int = device.handle.global_mem_size
        self.max_allocation_bytes: int = device.handle.max_mem_alloc_size
        self._queue = pyopencl().CommandQueue(device.context)

    def allocate(self, size: int) -> OpenClMemory:
        """A driver may put off the allocation until the first use, so this uses it at once."""
        cl = pyopencl()
        try:
            buffer = cl.Buffer(self._queue.context, cl.mem_flags.READ_WRITE, size)
            cl.enqueue_fill_buffer(self._queue, buffer, b"\0", 0, 1).wait()
        except cl.Error as error:
            if any(error.code == getattr(cl.status_code, name) for name in _LACK_OF_MEMORY):
                raise MemoryError from error
            raise driver_error(self.name, error) from None
        return OpenClMemory(buffer)

    def free(self, memory: OpenClMemory) -> None:
        memory.buffer.release()

    def queues(self, timed: bool) -> Queues:
        return OpenClQueues(self._device, timed)


_accelerator, _LOCK = functools.cache(OpenClAccelerator), new_lock()


def program_in(code: bytes) -> GpuProgram:
    return from_plain(GpuProgram, parse_json(code))


def load(code: bytes, choice: str | None) -> tuple[Accelerator, Sequence[Any]]:
    """`code` is a `GpuProgram` as JSON."""
    program, device = program_in(code), chosen_device(choice)
    device.require(program)
    for probe in program.probes:
        require_passing(probe, device)
    built = device.build(program.source)
    with _LOCK:
        accelerator = _accelerator(device)
    return accelerator, [LoadedKernel(built, kernel) for kernel in program.kernels]
