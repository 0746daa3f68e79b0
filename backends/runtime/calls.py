"""Calls of native kernels. A thread whose own stack is too small for them switches to another."""

import array
import ctypes
import functools
import mmap
import struct
import threading
from collections.abc import Callable, Sequence

from ...support.devices.cpu import host_cpu
from ...support.errors import TegulaError
from .failures import failed_check, launch_error
from .objects import Exports, linked, machine_code
from .report import Launch
from .stacks import STACK_BYTES, THIS_THREAD

_WORD, _POINTER = ctypes.c_int64, ctypes.c_void_p
_KERNEL = ctypes.CFUNCTYPE(_WORD, _POINTER, _POINTER)
_GUARD_BYTES = 1 << 20  # A kernel's frame could step over a single page.

# A function with fewer than four parameters ignores the others, which are all in registers.
# The frame pointer finds the way back. Unoptimised, since LLVM may drop a `stackrestore`.
_SWITCH_IR = """
define i64 @switch(ptr %top, ptr %function, ptr %a, ptr %b, ptr %c, ptr %d)
    noinline nounwind optnone "frame-pointer"="all" {
  %own = call ptr @llvm.stacksave()
  call void @llvm.stackrestore(ptr %top)
  %result = call i64 %function(ptr %a, ptr %b, ptr %c, ptr %d)
  call void @llvm.stackrestore(ptr %own)
  ret i64 %result
}
"""


@functools.cache
def _switch() -> Callable[..., int]:
    library = linked(machine_code(f'target triple = "{host_cpu().triple}"{_SWITCH_IR}'), ["switch"])
    library.detach()
    return ctypes.CFUNCTYPE(_WORD, *[_POINTER] * 6)(library["switch"])


class _SpareStack(threading.local):
    """A thread maps its own when it first needs it. Only the pages that are used take memory."""

    memory: mmap.mmap | None = None
    top = 0

    def mapped(self) -> mmap.mmap:
        memory = mmap.mmap(-1, _GUARD_BYTES + STACK_BYTES, flags=mmap.MAP_PRIVATE)
        bottom = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        ctypes.CDLL(None).mprotect(_POINTER(bottom), ctypes.c_size_t(_GUARD_BYTES), 0)
        self.memory, self.top = memory, bottom + len(memory)
        return memory


_SPARE = _SpareStack()


def on_spare_stack(function: object, a: object, b: object, c: object = 0, d: object = 0) -> int:
    """Call a native function of up to four words, which must not call back into Python."""
    # Held here too, since at exit Python drops the storage of daemon threads that still run.
    _memory = _SPARE.memory or _SPARE.mapped()
    return _switch()(_SPARE.top, function, a, b, c, d)


@functools.lru_cache(maxsize=256)
def _probed(image: bytes, symbol: str) -> int:
    """The status of a probe, which says whether an instruction is right on this machine."""
    library = linked(image, [symbol])
    probe = _KERNEL(library[symbol])
    return on_spare_stack(probe, None, None) if THIS_THREAD.has_small_stack else probe(None, None)


class LinkedCode:
    """Kernels in this process, by their number. The code is unloaded along with this object."""

    def __init__(self, exports: Exports, images: Sequence[bytes]) -> None:
        if reason := exports.cpu.why_not_here():
            raise TegulaError(f"code for {exports.cpu} cannot run here: {reason}")
        count, self.exports = exports.kernel_count, exports
        for number in range(count, len(images)):
            if status := _probed(images[number], exports.symbols[number]):
                raise self.failure(number, status)
        symbols = exports.symbols[:count]
        self._libraries = [linked(x, [name]) for x, name in zip(images, symbols, strict=False)]
        self.addresses: list[int] = [x[n] for x, n in zip(self._libraries, symbols, strict=True)]
        self._functions = list(map(_KERNEL, self.addresses))

    def call(self, kernel: int, arguments: Sequence[int]) -> None:
        """On this thread alone. `arguments` are buffers' addresses, scalars' bits, and sizes."""
        native, table = self._functions[kernel], array.array("Q", arguments).tobytes()
        call = functools.partial(on_spare_stack, native) if THIS_THREAD.has_small_stack else native
        if status := call(table, None):
            raise self.failure(kernel, status, arguments=arguments)

    def function(self, kernel: int, arguments: int) -> Callable[[Sequence[int]], None]:
        """The same for one kernel, a little sooner."""
        native, table_of = self._functions[kernel], struct.Struct(f"{arguments}Q").pack

        def call(addresses: Sequence[int]) -> None:
            if THIS_THREAD.has_small_stack:
                status = on_spare_stack(native, table_of(*addresses), None)
            else:
                status = native(table_of(*addresses), None)
            if status:
                raise self.failure(kernel, status, arguments=addresses)

        return call

    def failure(
        self, kernel: int, status: int, launch: Launch | None = None, arguments: Sequence[int] = ()
    ) -> TegulaError:
        sizes = dict(zip(self.exports.sizes_of(kernel)[::-1], arguments[::-1], strict=False))
        return launch_error(launch, *failed_check(self.exports.checks[kernel], status, sizes))
