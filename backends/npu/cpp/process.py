"""The child process in which one core's kernels run. The other side is host/main.cpp."""

import codecs
import functools
import os
import select
import struct
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Sequence
from contextlib import ExitStack
from enum import IntEnum, auto
from pathlib import Path
from typing import NamedTuple

from ....support.devices.npu import Npu
from ....support.errors import TegulaError
from .arena import ARENA_BYTES, Arena
from .compiler import KernelLibrary, host_program

MAX_SECONDS = 10
"""Of the host's time, that a kernel may run without returning or using a port."""

_LOAD, _CALL, _RESUME = range(3)
_HEADER = struct.Struct("<QqqQQ")
_COUNT = struct.Struct("<QQ")
_PIPE_BYTES = 1 << 16
_KEPT_OUTPUT = 1000  # Characters, in which the loader may say why the process ended.


class KernelEvent(IntEnum):
    """In the order of `Report` in host/main.cpp."""

    RETURNED = 0
    FAILED = auto()
    SIGNALLED = auto()
    TIMED_OUT = auto()
    OUTSIDE = auto()
    READ_AHEAD = auto()
    MISALIGNED = auto()
    CASCADE_PUT = auto()
    CASCADE_GET = auto()
    STREAM_PUT = auto()
    STREAM_GET = auto()
    LOCK_EQUAL = auto()
    LOCK_TAKE = auto()
    LOCK_RELEASE = auto()
    EXITED = auto()

    @property
    def is_complaint(self) -> bool:
        return self.FAILED <= self <= self.MISALIGNED or self == self.EXITED


class KernelReport(NamedTuple):
    """Why a kernel has stopped, and the work that it has done since it last did."""

    event: KernelEvent
    first: int
    second: int
    counts: Sequence[tuple[int, int]]
    data: bytes


class KernelHost:
    """The files and the processes of one design's kernels. All are gone once it is closed."""

    def __init__(self, npu: Npu) -> None:
        self._npu, self._resources = npu, ExitStack()
        self.close = weakref.finalize(self, self._resources.close)
        folder = tempfile.TemporaryDirectory(prefix="tegula-")
        self._folder = Path(self._resources.enter_context(folder))
        self._paths: dict[KernelLibrary, str] = {}

    def _written(self, name: str, binary: bytes) -> str:
        (path := self._folder / name).write_bytes(binary)
        path.chmod(0o700)
        return str(path)

    @functools.cached_property
    def _program(self) -> str:
        return self._written("kernels", host_program())

    def path_of(self, library: KernelLibrary) -> str:
        if library not in self._paths:
            self._paths[library] = self._written(f"{len(self._paths)}.so", library.binary)
        return self._paths[library]

    def start(self) -> "KernelProcess":
        try:
            process = KernelProcess(self._program, self._npu)
        except OSError as error:
            raise TegulaError(f"cannot start a process for the C++ kernels: {error}") from None
        self._resources.callback(process.close)
        return process


class KernelProcess:
    """Each command runs it until it next has something to report. It prints through Python."""

    def __init__(self, program: str, npu: Npu) -> None:
        with ExitStack() as own, ExitStack() as handed_over:
            file = handed_over.enter_context(tempfile.TemporaryFile())
            file.truncate(2 * ARENA_BYTES)
            (commands, self._commands), (self._reports, reports) = os.pipe(), os.pipe()
            for own_end, other_end in (self._commands, commands), (self._reports, reports):
                own.callback(os.close, own_end)
                handed_over.callback(os.close, other_end)
            shared = commands, reports, file.fileno()
            numbers = *shared, ARENA_BYTES, npu.timing.vector_bits // 8, MAX_SECONDS
            self._child = own.enter_context(
                subprocess.Popen(
                    [program, *map(str, numbers)],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    pass_fds=shared,
                )
            )
            own.callback(self._child.kill)
            self.arena = Arena(file.fileno())
            own.callback(self.arena.close)
            self.close = own.pop_all().close
        assert self._child.stdout
        self._program, self._output, self._printed = program, self._child.stdout.fileno(), ""
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._poll = select.poll()
        for end in (self._output, self._reports):
            self._poll.register(end, select.POLLIN)
        self.greeting = self._report()
        self.arena.base = self.greeting.first

    def load(self, path: str) -> KernelReport:
        """A library whose symbols others may use."""
        return self._command(_LOAD, os.fsencode(path) + b"\0")

    def call(self, path: str, name: str, arguments: Sequence[int]) -> KernelReport:
        words = struct.pack(f"<Q{len(arguments)}Q", len(arguments), *arguments)
        return self._command(_CALL, words + os.fsencode(f"{path}\0{name}\0"))

    def resume(self, answer: bytes = b"") -> KernelReport:
        return self._command(_RESUME, answer)

    def _command(self, command: int, payload: bytes) -> KernelReport:
        try:
            os.write(self._commands, _COUNT.pack(command, len(payload)) + payload)
        except BrokenPipeError:
            return self._exit()
        return self._report()

    def _report(self) -> KernelReport:
        message = b""
        while True:
            if self._output in dict(self._poll.poll()) and self._forward():
                continue
            if not (part := os.read(self._reports, _PIPE_BYTES)):
                return self._exit()
            message += part
            if len(message) >= _HEADER.size:
                event, first, second, kinds, size = _HEADER.unpack_from(message)
                if len(message) == (end := _HEADER.size + kinds * _COUNT.size) + size:
                    counts = list(_COUNT.iter_unpack(message[_HEADER.size : end]))
                    return KernelReport(KernelEvent(event), first, second, counts, message[end:])

    def _forward(self) -> bool:
        """False once the output has ended."""
        text = self._decoder.decode(data := os.read(self._output, _PIPE_BYTES))
        self._printed = (self._printed + text)[-_KEPT_OUTPUT:]
        if not text.startswith(f"{self._program}: "):  # The loader's complaint becomes an error.
            sys.stdout.write(text)
        return bool(data)

    def _exit(self) -> KernelReport:
        return KernelReport(KernelEvent.EXITED, self._child.wait(), 0, (), self._printed.encode())
