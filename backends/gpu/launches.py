"""Launches of OpenCL kernels, at the least cost to the host: only what has changed is set again."""

import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from ...support.devices.gpu_abi import MAX_SIZE, GpuKernel
from ...support.devices.interface import Blame
from ...support.errors import TegulaError
from ...support.sizes import names_in
from ...support.sizes.evaluation import evaluator
from ...support.sizes.text import parse_size
from ..runtime.device_executor import picker
from ..runtime.failures import failed_check
from .devices import pyopencl

_Grid: TypeAlias = tuple[int, tuple[int], tuple[int]]  # A function, its global and its local size.

_as_word = struct.Struct("q").pack


@dataclass(frozen=True, eq=False)
class OpenClMemory:
    """A driver may give a new buffer the handle of a freed one, so launches compare these."""

    buffer: Any


class LoadedKernel:
    """A kernel of a built `pyopencl.Program`. All its launches share this."""

    def __init__(self, program: Any, kernel: GpuKernel) -> None:
        self.program, self.kernel = program, kernel
        groups = [parse_size(str(launch.groups)) for launch in kernel.launches]
        self.names = [*kernel.sizes, *sorted(names_in(groups).difference(kernel.sizes))]
        self._groups = evaluator(groups)
        self._latest: tuple[Sequence[int] | None, list[_Grid]] = (
            None,
            [],
        )

    def grids(self, values: Sequence[int], blame: Blame) -> list[_Grid]:
        """At these values of the names: those of the functions that run."""
        if (latest := self._latest)[0] == values:
            return latest[1]
        counts = self._groups(dict(zip(self.names, values, strict=True)))
        if (largest := max((*values, *counts), default=0)) > MAX_SIZE:
            limit = f"a GPU's sizes and counts of work-groups may be up to {MAX_SIZE}"
            raise blame(f"{limit}, but this needs {largest}", None)
        pairs = enumerate(zip(counts, self.kernel.launches, strict=True))
        grids = [(n, (count * x.threads,), (x.threads,)) for n, (count, x) in pairs if count > 0]
        self._latest = values, grids
        return grids


class KernelLaunch:
    """One launch of a program. It has functions of its own, which keep their arguments.

    Its `status` is a buffer and an offset. Its events join `timed`, if that is given.
    """

    def __init__(
        self,
        loaded: LoadedKernel,
        queue: Any,
        status: tuple[Any, int],
        blame: Blame,
        timed: list[Any] | None,
    ) -> None:
        cl = pyopencl()
        self._loaded, self._queue, self._status = loaded, queue, status
        self._blame, self._timed = blame, timed
        self._enqueue, self._driver_error = cl.enqueue_nd_range_kernel, cl.Error
        self._functions: list[Any] = []
        self._values_in = picker(loaded.names)
        self._memories: Sequence[OpenClMemory | None] | None = None
        self._offsets: Sequence[int | None] | None = None
        self._values: Sequence[int] | None = None
        self._grids: list[_Grid] = []

    def launch(
        self, memories: Sequence[OpenClMemory], offsets: Sequence[int], sizes: Mapping[str, int]
    ) -> None:
        try:
            if memories != self._memories or offsets != self._offsets:
                self._set_buffers(memories, offsets)
            if (values := self._values_in(sizes)) != self._values:
                self._set_sizes(values, 2 * len(memories))
            for number, threads, group in self._grids:
                event = self._enqueue(self._queue, self._functions[number], threads, group)
                if self._timed is not None:
                    self._timed.append(event)
        except self._driver_error as error:
            raise self._blame(f"the driver cannot launch this kernel: {error}", None) from None

    def _create(self, buffers: int) -> None:
        kernel, (status, offset) = self._loaded.kernel, self._status
        create = pyopencl().Kernel
        self._functions = [create(self._loaded.program, x.symbol) for x in kernel.launches]
        for function in self._functions:
            function.set_arg(position := 2 * buffers + len(kernel.sizes), status)
            _set_word(function, position + 1, offset)

    def _set_buffers(self, memories: Sequence[OpenClMemory], offsets: Sequence[int]) -> None:
        if self._memories is None or self._offsets is None:
            self._create(len(memories))
            self._memories = self._offsets = (None,) * len(memories)
        for function in self._functions:
            if memories != self._memories:
                for number, memory in enumerate(memories):
                    if memory is not self._memories[number]:
                        function.set_arg(2 * number, memory.buffer)
            for number, offset in enumerate(offsets):
                if offset != self._offsets[number]:
                    _set_word(function, 2 * number + 1, offset)
        self._memories, self._offsets = memories, offsets

    def _set_sizes(self, values: Sequence[int], first: int) -> None:
        self._grids, old = self._loaded.grids(values, self._blame), self._values
        for number in range(len(self._loaded.kernel.sizes)):
            if old is None or values[number] != old[number]:
                for function in self._functions:
                    _set_word(function, first + number, values[number])
        self._values = values

    def failure(self, status: int) -> TegulaError:
        sizes = dict(zip(self._loaded.names, self._values or (), strict=True))
        return self._blame(*failed_check(self._loaded.kernel.checks, status, sizes))


def _set_word(function: Any, position: int, value: int) -> None:
    """`set_arg` first tries whether the value is a buffer or a sampler, which takes 12 us."""
    function._set_arg_buf(position, _as_word(value))
