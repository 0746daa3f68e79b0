"""A core's calls of C++ kernels: what they touch, what they wait for, and how they fail."""

import os
import re
import signal
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np
from xdsl.dialects import func
from xdsl.ir import Operation

from .....dialects.aie.core_ports import CASCADE_BITS
from .....support.devices.npu import WORD_BYTES, Npu
from .....support.errors import TegulaError
from .....support.ir.locations import blaming, error_at, source_location
from .....support.tensors.elements import Array
from ...cpp import process as processes
from ...cpp.compiler import KernelLibrary
from ...cpp.cycles import CycleEstimate
from ...cpp.diagnostics import failing_line
from ...cpp.process import KernelEvent, KernelHost, KernelProcess, KernelReport
from ...cpp.signatures import packed, unpacked
from ..engine.events import fault
from ..engine.memory import Memory, MemRefView
from ..engine.ordering import Touch
from .connections import Connections, Waiting
from .work import CallWork, WorkLog

_MOST_RUNS = 32  # Of bytes in one buffer that the race check gets apart. The smallest gaps close.
_EVENTS_PER_REPORT = 16  # Which take as long to simulate.
_REACH = 1 << 35  # Of an index of 32 bits.
_SIGNALS: dict[int, str] = {
    signal.SIGSEGV: "it uses a bad pointer, or overflows the stack",
    signal.SIGABRT: "it aborts",
    signal.SIGILL: "a pointer is outside one of its own arrays, or it reaches a trap",
    signal.SIGFPE: "an integer division fails",
}


@dataclass(frozen=True)
class CppKernel:
    """A function of the design, the library that defines it, and those that that one needs."""

    function: func.FuncOp
    library: KernelLibrary
    needs: Sequence[KernelLibrary]

    @property
    def title(self) -> str:
        return f"the C++ kernel @{self.function.sym_name.data}"

    @cached_property
    def work(self) -> CallWork:
        return CallWork([self.title])

    @property
    def may_release(self) -> bool:
        used = (name for x in (self.library, *self.needs) for name in x.undefined.values())
        return any(name.startswith("tegula::runtime::release(") for name in used)


@dataclass
class _KernelCall:
    op: Operation
    kernel: CppKernel
    memories: Sequence[Memory]
    estimate: CycleEstimate


def _runs(marked: Array) -> list[tuple[int, int]]:
    """Where the stretches of true values start and stop."""
    count = np.count_nonzero(marked)
    if count in (0, marked.size):
        return [(0, marked.size)] if count else []
    edges = np.flatnonzero(np.diff(marked, prepend=False, append=False))
    starts, stops = edges[::2], edges[1::2]
    kept = np.sort(np.argsort(stops[:-1] - starts[1:], kind="stable")[: _MOST_RUNS - 1])
    return list(
        zip(starts[np.r_[0, kept + 1]].tolist(), stops[np.r_[kept, -1]].tolist(), strict=True)
    )


class CppCore:
    """One core's kernels, with their statics. The process starts at the first call."""

    def __init__(self, host: KernelHost, connections: Connections, npu: Npu, log: WorkLog) -> None:
        self._host, self._connections, self._npu, self._log = host, connections, npu, log
        self._process, self._engine = connections.process, connections.process.engine
        self._child: KernelProcess | None = None
        self._is_in_call = False
        self._loaded: set[KernelLibrary] = set()
        self._warned: set[Operation] = set()
        self._is_known = True
        """False once it has seen data that the run does not compute, which a static might keep."""

    def close(self) -> None:
        if self._child:
            self._child.close()
        self._child = None
        self._loaded.clear()

    def call(self, op: Operation, kernel: CppKernel, *arguments: Any) -> Waiting[Sequence[Any]]:
        if self._is_in_call:  # The core was reset.
            self.close()
        views = (x for x in arguments if isinstance(x, MemRefView))
        memories = list(dict.fromkeys(view.memory for view in views))
        call = _KernelCall(op, kernel, memories, CycleEstimate(self._npu, self._log.multiply_adds))
        with blaming(op):
            self._is_in_call = True
            child, report = self._begin(call, arguments)
            while True:
                report = self._past_complaints(child, call, report)
                self._take_back(child, call)
                self._log.add(kernel.work, self._process)
                if report.event == KernelEvent.RETURNED:
                    break
                yield call.estimate.take_cycles() + 1
                answer = yield from self._serve(op, report)
                self._lend(child, call)
                report = child.resume(answer)
        self._is_in_call = False
        yield call.estimate.take_cycles()
        results = unpacked(report.first % (1 << 64), op.result_types)
        return results if self._is_known else [None] * len(results)

    def _begin(
        self, call: _KernelCall, arguments: Sequence[Any]
    ) -> tuple[KernelProcess, KernelReport]:
        function = call.kernel.function
        if self._child is None:
            self._child = self._host.start()
            self._past_complaints(self._child, call, self._child.greeting)
        child = self._child
        for library in call.kernel.needs:
            if library not in self._loaded:
                self._loaded.add(library)
                self._past_complaints(child, call, child.load(self._host.path_of(library)))
        self._lend(child, call)
        words = [
            child.arena.address(x.memory) + x.start
            if isinstance(x, MemRefView)
            else packed(x, type)
            for x, type in zip(arguments, function.function_type.inputs, strict=True)
        ]
        path = self._host.path_of(call.kernel.library)
        return child, child.call(path, function.sym_name.data, words)

    def _lend(self, child: KernelProcess, call: _KernelCall) -> None:
        for memory in call.memories:
            child.arena.lend(memory, memory.data, memory.tile_address)

    def _take_back(self, child: KernelProcess, call: _KernelCall) -> None:
        footprints = {x: child.arena.take_back(x, x.data) for x in call.memories}
        if self._engine.settings.skips_data:
            self._is_known &= all(x.is_known or not own.read.any() for x, own in footprints.items())
        for memory, (read, written, has_overrun) in footprints.items():
            if has_overrun:
                raise fault(call.op, f"{call.kernel.title} writes outside {memory.title}")
            if not self._is_known and written.any():
                memory.is_known = False
            if monitor := self._engine.monitor:
                if (blank := read & (memory.written == 0)).any():
                    monitor.unwritten(self._process, call.op, memory, int(blank.argmax()))
                memory.written[written] = 0xFF
                for is_write, marked in enumerate((read, written)):
                    for low, high in _runs(marked):
                        touch = Touch(self._process, call.op, bool(is_write), low, high)
                        monitor.touch(memory, touch, monitor.stamp(self._process))

    def _serve(self, op: Operation, report: KernelReport) -> Waiting[bytes]:
        """Uses the port or the lock that the kernel has stopped at."""
        ends, (event, first, second, _, data) = self._connections, report
        received: bytes | None = b""
        if event == KernelEvent.CASCADE_PUT:
            yield from ends.cascade_out.put(data if self._is_known else None, op, self._process)
        elif event == KernelEvent.CASCADE_GET:
            received = yield from ends.cascade_in.get(op, self._process)
        elif event == KernelEvent.STREAM_PUT:
            word = first.to_bytes(WORD_BYTES, "little")
            yield from ends.send(word if self._is_known else None, WORD_BYTES, op)
        elif event == KernelEvent.STREAM_GET:
            received = yield from ends.receive(WORD_BYTES, op)
        elif second < 0:
            raise error_at(
                op, f"this kernel uses a lock with {second}, but only 0 or more is modelled"
            )
        elif event == KernelEvent.LOCK_RELEASE:
            ends.lock(first, op).release(second, op, self._process)
        else:
            is_exact = event == KernelEvent.LOCK_EQUAL
            yield from ends.acquire(ends.lock(first, op), second, op, is_exact=is_exact)
        self._is_known &= received is not None
        return (received or b"").ljust(CASCADE_BITS // 8, b"\0")

    def _past_complaints(
        self, child: KernelProcess, call: _KernelCall, report: KernelReport
    ) -> KernelReport:
        """The next report that is of a return or a wait. A read just outside a buffer goes on."""
        while True:
            call.estimate.add(report.counts)
            self._engine.idle_events += _EVENTS_PER_REPORT
            if not report.event.is_complaint:
                return report
            if report.event != KernelEvent.READ_AHEAD:
                raise self._failure(child, call, report)
            if call.op not in self._warned:
                self._warned.add(call.op)
                failure = self._failure(child, call, report)
                notes = [*failure.notes, "it gets garbage, which does no harm if it goes unused"]
                self._engine.hazards.report("out-of-bounds", call.op, failure.message, notes)
            report = child.resume()

    def _failure(
        self, child: KernelProcess, call: _KernelCall, report: KernelReport
    ) -> TegulaError:
        title = call.kernel.title
        text, _, frames = os.fsdecode(report.data).partition("\0")
        if missing := report.event == KernelEvent.EXITED and re.search(
            r"undefined symbol: (\w+)", text
        ):
            return _undefined(call, missing[1])
        line = failing_line(re.findall(r"^(\w+) (.+)$", frames, re.MULTILINE))
        notes = [f"{line}: the kernel was at this line"] if line else []
        if not (self._is_known and all(memory.is_known for memory in call.memories)):
            notes.append("this run does not compute all its data, so the kernel may have got zeros")
        return fault(call.op, f"{title} {_deed(child, call, report, text)}", notes)


def _undefined(call: _KernelCall, symbol: str) -> TegulaError:
    libraries = call.kernel.library, *call.kernel.needs
    name = next((x.undefined[symbol] for x in libraries if symbol in x.undefined), symbol)
    notes = [
        "give the file that defines it with another --kernels",
        "if it is a buffer of the design, pass it as an argument: its symbol is not modelled",
    ]
    message = f"{call.kernel.title} uses {name}, which no source defines"
    return TegulaError(message, source_location(call.op), notes)


def _deed(child: KernelProcess, call: _KernelCall, report: KernelReport, text: str) -> str:
    """What a kernel that complains has done."""
    event, first, second, *_ = report
    if event == KernelEvent.FAILED:
        return f"fails: {text}"
    if event == KernelEvent.TIMED_OUT:
        return f"does not return: it has run for {processes.MAX_SECONDS} s on the host"
    if event == KernelEvent.EXITED:
        return f"exits with status {first}" if first >= 0 else f"is killed by signal {-first}"
    if text:  # It has misused one of its own tables.
        return text
    address = second if event == KernelEvent.SIGNALLED else first
    memory = cast(Memory | None, child.arena.nearest(address))
    offset = address - child.arena.address(memory) if memory else _REACH
    if event == KernelEvent.SIGNALLED:
        if memory and first == signal.SIGSEGV and abs(offset) < _REACH:
            return f"accesses byte {offset} of {memory.title}, which has {memory.data.size}"
        return f"crashes: {_SIGNALS.get(first) or signal.strsignal(first)}"
    size, is_write = divmod(second, 2)
    verb = "writes" if is_write else "reads"
    if memory is None:
        return f"{verb} through a bad pointer"
    if event == KernelEvent.MISALIGNED:
        where = f"byte {offset} of {memory.title}"
        if memory.tile_address % size:
            where += f", at the address {memory.tile_address + offset:#x}"
        return f"{verb} a vector at {where}, which is no multiple of {size}"
    has = f"has {memory.data.size}" if memory in call.memories else "is no argument of this call"
    return f"{verb} bytes {offset} to {offset + size - 1} of {memory.title}, which {has}"
