"""Enqueues the steps that touch the memory of an `Accelerator`: its kernels, and copies."""

import functools
from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import Any, TypeAlias

from ...support.devices.interface import Launcher, Loader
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

_Command: TypeAlias = tuple[Launcher, Sequence[Any], Sequence[int]]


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
        if (key := (id(steps), frame.mode.timed)) not in frame.prepared:
            frame.prepared[key] = _Commands(steps, [self._launcher(x, frame) for x in steps])
        commands: list[_Command] = frame.prepared[key].bound_to(frame.layout)
        if frame.mode.timed:
            return [self._timed(*pair, frame) for pair in zip(steps, commands, strict=True)]
        sizes = frame.sizes
        for enqueue, memories, offsets in commands:
            enqueue(memories, offsets, sizes)
        return []

    def _timed(self, step: Step, command: _Command, frame: DeviceFrame) -> Timing:
        enqueue, memories, offsets = command
        enqueue(memories, offsets, frame.sizes)
        frame.finish([step.launch.stream])
        return Timing(step.launch, frame.queues.elapsed(), self._simulated, on_device=True)

    def _launcher(self, step: Step, frame: DeviceFrame) -> Launcher:
        if step.kernel == COPY:
            return _copier(step, frame)
        if step.kernel >= len(kernels := self.loaded()[1]):
            raise TegulaError(f"the code for '{self.name}' has no kernel {step.launch.kernel}")
        blame = functools.partial(launch_error, step.launch)
        return frame.queues.launcher(step.launch.stream, kernels[step.kernel], blame)


class _Commands:
    """Some steps in one frame. Their buffers are looked up again only once a buffer has moved."""

    def __init__(self, steps: Sequence[Step], launchers: Sequence[Launcher]) -> None:
        self._steps = [(x, picker(step.slots)) for x, step in zip(launchers, steps, strict=True)]
        self._layout: object = None
        self._commands: list[_Command] = []

    def bound_to(self, layout: tuple[Sequence[Any], Sequence[int]]) -> list[_Command]:
        if layout is not self._layout:
            memories, offsets = layout
            self._commands = [(x, own(memories), own(offsets)) for x, own in self._steps]
            self._layout = layout
        return self._commands


def picker(keys: Sequence[Any]) -> Callable[[Any], tuple[Any, ...]]:
    """`itemgetter`, which gives a tuple only for two keys or more."""
    if len(keys) == 1:
        (key,) = keys
        return lambda items: (items[key],)
    return itemgetter(*keys) if keys else lambda _: ()


def _copier(step: Step, frame: DeviceFrame) -> Launcher:
    """It does not refer to the frame: in a cycle, the arenas would outlive their model."""
    (source, destination), stream = step.slots, step.launch.stream
    queues, arrays, size = frame.queues, frame.arrays, frame.slots[source].spec.nbytes

    def copy_out(memories: Sequence[Any], offsets: Sequence[int], _: Mapping[str, int]) -> None:
        if (array := arrays[destination]).size:
            queues.copy_out(stream, memories[0], offsets[0], raw_bytes(array))

    def copy_in(memories: Sequence[Any], offsets: Sequence[int], _: Mapping[str, int]) -> None:
        if (array := arrays[source]).size:
            queues.copy_in(stream, raw_bytes(array), memories[1], offsets[1])

    def copy(memories: Sequence[Any], offsets: Sequence[int], sizes: Mapping[str, int]) -> None:
        is_idle = memories[0] is memories[1] and offsets[0] == offsets[1]
        if not is_idle and (count := evaluated(size, sizes)):
            queues.copy(stream, memories, offsets, count, 1, (count, count))

    if frame.slots[destination].device == HOST:
        return copy_out
    return copy_in if frame.memories[source] is None else copy
