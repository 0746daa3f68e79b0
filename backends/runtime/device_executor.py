"""Enqueues the steps that touch the memory of an `Accelerator`: its kernels, and copies."""

import functools
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

from ...support.devices.interface import Loader
from ...support.errors import TegulaError, crash
from ...support.maths.stream_ordering import HOST
from ...support.python.locks import new_lock
from ...support.sizes import evaluated
from ...support.tensors.arrays import raw_bytes
from .device_frames import DeviceFrame, LinkedDevice
from .device_memory import DeviceMemory, memory_of
from .failures import launch_error
from .frames import RunFrame
from .plan import Step
from .report import Timing

COPY = -1  # The `kernel` of a copy to, from or within the device.


class DeviceExecutor(LinkedDevice):
    """`code` is what the target `name` has compiled, and `choice` says which device is to run it.

    No device is needed until it is loaded, since the code may be meant for a file.
    """

    def __init__(
        self,
        name: str,
        code: bytes,
        load: Loader,
        choice: str | None = None,
        *,
        simulated: bool = False,
    ) -> None:
        self.name, self.code = name, code
        self._load, self._choice, self._simulated = load, choice, simulated
        self._lock = new_lock()
        self._loaded: tuple[DeviceMemory, Sequence[Any]] | None = None

    def loaded(self) -> tuple[DeviceMemory, Sequence[Any]]:
        """With the kernels. Raises an error if the code cannot run here."""
        with self._lock:
            if self._loaded is None:
                try:
                    device, kernels = self._load(self.code, self._choice)
                    self._loaded = memory_of(device), kernels
                except TegulaError:
                    raise
                except Exception as error:
                    raise crash(f"the back end '{self.name}'", error) from error
            return self._loaded

    @property
    def device_name(self) -> str | None:
        """That of the device, once the code is loaded on one."""
        return self._loaded and self._loaded[0].device.name

    def memory(self) -> DeviceMemory:
        memory = (self._loaded or self.loaded())[0]
        memory.require_own_process()
        return memory

    def run(self, steps: Sequence[Step], frame: RunFrame) -> list[Timing]:
        """Only a timed run waits, after each step."""
        assert isinstance(frame, DeviceFrame)
        if (key := (id(steps), frame.timed)) not in frame.prepared:
            frame.prepared[key] = [self._prepared(step, frame) for step in steps]
        if frame.timed:
            pairs = zip(steps, frame.prepared[key], strict=True)
            return [self._timed(step, enqueue, frame) for step, enqueue in pairs]
        for enqueue in frame.prepared[key]:
            enqueue()
        return []

    def _timed(self, step: Step, enqueue: Callable[[], None], frame: DeviceFrame) -> Timing:
        enqueue()
        frame.finish([step.launch.stream])
        return Timing(step.launch, frame.queues.elapsed(), self._simulated, on_device=True)

    def _prepared(self, step: Step, frame: DeviceFrame) -> Callable[[], None]:
        """It does not refer to the frame: in a cycle, the arenas would outlive their model."""
        if step.kernel == COPY:
            return _prepared_copy(step, frame)
        if step.kernel >= len(kernels := self.loaded()[1]):
            raise TegulaError(f"the code for '{self.name}' has no kernel {step.launch.kernel}")
        blame = functools.partial(launch_error, step.launch)
        launch = frame.queues.launcher(step.launch.stream, kernels[step.kernel], blame)
        own, memories, offsets, sizes = (
            picker(step.slots),
            frame.memories,
            frame.offsets,
            frame.sizes,
        )
        return lambda: launch(own(memories), own(offsets), sizes)


def picker(keys: Sequence[Any]) -> Callable[[Any], tuple[Any, ...]]:
    """`itemgetter`, which gives a tuple only for two keys or more."""
    return itemgetter(*keys) if len(keys) > 1 else lambda items: tuple([items[x] for x in keys])


def _prepared_copy(step: Step, frame: DeviceFrame) -> Callable[[], None]:
    (source, destination), stream, own = step.slots, step.launch.stream, picker(step.slots)
    queues, arrays, sizes = frame.queues, frame.arrays, frame.sizes
    memories, offsets = frame.memories, frame.offsets
    is_outward, size = frame.slots[destination].device == HOST, frame.slots[source].spec.nbytes

    def copy_out() -> None:
        if (array := arrays[destination]).size:
            queues.copy_out(stream, memories[source], offsets[source], raw_bytes(array))

    def copy_in() -> None:
        if (array := arrays[source]).size:
            queues.copy_in(stream, raw_bytes(array), memories[destination], offsets[destination])

    def copy_within() -> None:
        is_idle = memories[source] is memories[destination] and len({*own(offsets)}) == 1
        if not is_idle and (count := evaluated(size, sizes)):
            queues.copy(stream, own(memories), own(offsets), count, 1, (count, count))

    return copy_out if is_outward else copy_in if memories[source] is None else copy_within
