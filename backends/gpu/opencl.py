"""OpenCL's devices as this process uses them: one context for each, and programs that it builds."""

import functools
import hashlib
import os
import threading
import warnings
from contextlib import suppress
from typing import Any

from ...support.devices.gpu import GPU, NAMED_GPUS, ROUNDED_DIVIDE_SQRT
from ...support.devices.gpu_abi import GpuProgram
from ...support.devices.listing import choice_for, chosen_number
from ...support.errors import TegulaError
from ...support.python.forking import hold_across_forks
from ...support.storage.cache import kernel_cache
from .devices import POCL, description_of, found_devices, listing_of, platform_name, pyopencl
from .peak import PEAK_SOURCE, multiply_add_rate

_LOG_LINES = 12

_lock = threading.RLock()
hold_across_forks(_lock)


class OpenClDevice:
    """`handle` is pyopencl's device, `description` the compiler's view, and `listed` the user's."""

    def __init__(self, handle: Any) -> None:
        self.handle = handle
        self.description = description_of(handle)
        self.listed = listing_of(handle, self.description, functools.cache(self._peak))
        # PoCL has a cache of its own, and to give out a binary it compiles every kernel again.
        self.caches_binaries = platform_name(handle) != POCL
        self._context: Any = None
        self._process = os.getpid()
        # Without `-w`, some drivers write their warnings to standard error themselves.
        self._options = ["-w"]
        if self.description.offers(ROUNDED_DIVIDE_SQRT):
            self._options.append("-cl-fp32-correctly-rounded-divide-sqrt")

    @property
    def name(self) -> str:
        return self.listed.name

    @property
    def context(self) -> Any:
        """The one that all models share. It is made when it is first asked for."""
        self.require_own_process()
        with _lock:
            if self._context is None:
                cl = pyopencl()
                try:
                    self._context = cl.Context([self.handle])
                except cl.Error as error:
                    raise TegulaError(f"cannot use the device '{self.name}': {error}") from None
        return self._context

    def require_own_process(self) -> None:
        """A driver's threads do not survive a fork, so the child would wait for ever."""
        if os.getpid() != self._process:
            problem = "OpenCL cannot be used after a fork of a process that has used it"
            raise TegulaError(problem, notes=["start processes with multiprocessing's 'spawn'"])

    def require(self, program: GpuProgram) -> None:
        """Refuse a program that needs more than this device has."""
        limits = self.listed.limits
        lacks = [f"the feature {x}" for x in program.features if not self.description.offers(x)]
        for unit, most, needed in (
            ("threads", limits["threads"], program.threads),
            ("bytes of local memory", limits["local_bytes"], program.local_bytes),
        ):
            if needed > most:
                lacks.append(f"{needed} {unit} in a work-group, where it has {most}")
        if lacks:
            problem = f"the kernels need what {self.listed.identity} lacks"
            advice = "to run it here, compile it for this device and not for a description"
            raise TegulaError(f"{problem}: {'; '.join(lacks)}", notes=[advice])

    def build(self, source: str) -> Any:
        """A built `pyopencl.Program`, from the cache if this driver has built this text before."""
        cl, context, key = pyopencl(), self.context, self._key_of(source)
        cache = kernel_cache() if self.caches_binaries else None
        if cache and (binary := cache.get(key)):
            with suppress(cl.Error):  # The driver may have changed without a new version.
                return self._built(cl.Program(context, [self.handle], [binary]))
        try:
            program = self._built(cl.Program(context, source))
        except cl.Error as error:
            lines = [line for line in str(error).splitlines() if line.strip()]
            lines = [line for line in lines if "error" in line.lower()] or lines
            problem = f"the driver of {self.listed.identity} cannot build the kernels"
            raise TegulaError(problem, notes=lines[:_LOG_LINES]) from None
        if cache:
            with suppress(cl.Error):  # Not every driver gives its binaries out.
                cache.put(key, program.binaries[0])
        return program

    def _peak(self) -> tuple[str, float]:
        units, threads = self.description.compute_units, self.description.max_threads
        rate = multiply_add_rate(self.context, self.build(PEAK_SOURCE), units, threads)
        return "f32 FMA as measured on the whole device", rate

    def _key_of(self, source: str) -> str:
        forced = os.environ.get("PYOPENCL_BUILD_OPTIONS")
        driver = self.listed.identity, self.handle.version, self.handle.platform.version
        return hashlib.sha256(repr((driver, self._options, forced, source)).encode()).hexdigest()

    def _built(self, program: Any) -> Any:
        with _lock, warnings.catch_warnings():
            warnings.simplefilter("ignore", pyopencl().CompilerWarning)
            return program.build(self._options, cache_dir=False)


@functools.cache
def _devices() -> list[OpenClDevice]:
    return list(map(OpenClDevice, found_devices()))


def all_devices() -> list[OpenClDevice]:
    """From the best on. With none, an error says what to install."""
    with _lock:
        return _devices()


def chosen_device(given: str | int | None = None) -> OpenClDevice:
    """The device that is to run. A description names none, so it leaves the choice open."""
    choices = choice_for(GPU, given), choice_for(GPU)
    choice = next((each for each in choices if each not in NAMED_GPUS), None)
    devices = all_devices()
    return devices[chosen_number(GPU, [device.listed for device in devices], choice)]
