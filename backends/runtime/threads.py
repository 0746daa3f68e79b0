"""Runs native kernels: any number of launches in one call, with the thread pool's workers."""

import ctypes
import functools
import logging
import time
from array import array
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...support.devices.abi import FIRST_STEP
from .calls import LinkedCode, on_spare_stack
from .frames import RunFrame
from .objects import ObjectCode
from .plan import Step
from .report import Launch, Timing
from .stacks import THIS_THREAD
from .thread_pool import pool_of

_log = logging.getLogger("tegula")


class _Call(NamedTuple):
    kernel: int
    slots: Sequence[int]
    launch: Launch | None


class _Script:
    """Calls of kernels, as the table that the native runtime follows."""

    def __init__(self, code: LinkedCode, runtime: bytes, calls: Sequence[_Call], threads: int):
        self._code, self._pool, self._threads = code, pool_of(runtime), threads
        self._words = array("Q", [threads, max(len(call.slots) for call in calls)])
        self._calls: dict[int, _Call] = {}
        for call in calls:
            self._calls[len(self._words)] = call
            self._words.extend([code.addresses[call.kernel], len(call.slots), *call.slots])
        self._words.append(0)
        self._address = self._words.buffer_info()[0]

    def run(self, addresses: "array[int]") -> None:
        """The runtime comes back now and then, so that Ctrl-C stops a long run."""
        pool, position, status = self._pool, FIRST_STEP, ctypes.c_int64()
        if pool.threads < self._threads:
            pool.reserve(self._threads)
        table, outcome = addresses.buffer_info()[0], ctypes.byref(status)
        run = (
            functools.partial(on_spare_stack, pool.run) if THIS_THREAD.has_small_stack else pool.run
        )
        while position := run(self._address, table, position, outcome):
            if status:
                call = self._calls[position]
                arguments = [addresses[slot] for slot in call.slots]
                raise self._code.failure(call.kernel, status.value, call.launch, arguments)


def _for_this_process(code: ObjectCode) -> ObjectCode:
    """The code itself, unless only its fallback can run here."""
    cpu = code.exports.cpu
    if not (code.fallback and (reason := cpu.why_not_here())):
        return code
    if code.fallback().exports.cpu.why_not_here():
        return code
    _log.warning("%s, so code for %s runs more slowly than if it were compiled here", reason, cpu)
    return code.fallback()


class CpuExecutor:
    """Code for another machine is refused only when it is run, since it may be meant for a file."""

    def __init__(self, code: ObjectCode, threads: int) -> None:
        self.code, self._threads = code, threads
        self._scripts: dict[int, tuple[_Script, object]] = {}  # By the id of the object it holds.
        self._linked = None
        self.running = _for_this_process(code)
        if not self.running.exports.cpu.why_not_here():
            self.linked()

    def linked(self) -> LinkedCode:
        """Raises an error if the code cannot run here."""
        if self._linked is None:
            self._linked = LinkedCode(self.running.exports, self.running.kernels)
            pool_of(self.code.runtime)
        return self._linked

    def function(self, kernel: int, arguments: int) -> Callable[[Sequence[int]], None]:
        """One kernel, as a function of the addresses of its arguments."""
        if self._threads == 1:
            return self.linked().function(kernel, arguments)
        script = self._script([_Call(kernel, range(arguments), None)])
        return lambda addresses: script.run(array("Q", addresses))

    def run(self, steps: Sequence[Step], frame: RunFrame) -> list[Timing]:
        if frame.mode.timed:
            return [self._timed(step, frame) for step in steps]
        self._script_for(steps, steps).run(frame.addresses)
        return []

    def _timed(self, step: Step, frame: RunFrame) -> Timing:
        script, start = self._script_for(step, [step]), time.perf_counter()
        script.run(frame.addresses)
        return Timing(step.launch, time.perf_counter() - start, threads=self._threads)

    def _script_for(self, owner: object, steps: Sequence[Step]) -> _Script:
        if id(owner) not in self._scripts:
            calls = [_Call(step.kernel, step.slots + step.sizes, step.launch) for step in steps]
            self._scripts[id(owner)] = self._script(calls), owner
        return self._scripts[id(owner)][0]

    def _script(self, calls: Sequence[_Call]) -> _Script:
        return _Script(self.linked(), self.code.runtime, calls, self._threads)
